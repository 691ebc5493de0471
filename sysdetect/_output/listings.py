"""The plain listings: the summary, `attrs`, `plugins`, `select`, a plan and an audit."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from rich.console import RenderableType

from .._core.base.cpu_list import format_ranges
from .._core.base.record import type_name
from .._core.base.text import humanize, listed
from .._core.detection.loading import Loaded
from .._core.detection.registry import Entry
from .._core.model.answers import DeviceRef, Plan, Share
from .._core.model.device_type import Declaration
from .._core.model.status import Unavailable
from .._placement.audit import Audit, AuditedProcess
from .._system import System
from .captions import caption_of
from .console import Cell, indented, styled, table
from .findings import render_findings
from .naming import HEADING, QUIET, WARNING, name_devices
from .summary import summary_rows


def render_summary(system: System) -> list[RenderableType]:
    return [table((styled(row.label, HEADING), styled(row.text, row.style)) for row in summary_rows(system))]


def render_attributes(declarations: Mapping[str, Declaration | str]) -> Iterator[RenderableType]:
    """List each type's attributes. A string in the place of a declaration says why there is none."""
    for position, (name, declaration) in enumerate(declarations.items()):
        if position:
            yield ""
        yield styled(name, HEADING)
        if isinstance(declaration, str):
            yield indented(styled(declaration, WARNING))
            continue
        for path, key in declaration.keys.items():
            if key.name == "*":
                continue
            scope = None if key.scope == "hardware" else key.scope
            facts = filter(None, (type_name(key.type), key.unit, scope, "derived" if key.derived else None))
            yield indented(styled(path, "bold") + styled(f"  {', '.join(facts)}", QUIET))
            yield from (indented(indented(styled(line))) for line in (key.meaning, *key.papi) if line)


def render_plugins(
    entries: Iterable[Entry], outcomes: Mapping[str, Loaded | Unavailable]
) -> list[RenderableType]:
    rows: list[tuple[Cell, ...]] = []
    for entry in entries:
        loaded = outcomes[entry.name]
        state = "loaded" if isinstance(loaded, Loaded) else styled(f"{loaded.status}: {loaded}", WARNING)
        module = entry.point.value if entry.point else ""
        rows.append((styled(entry.name, HEADING), entry.distribution, module, state))
    return [table(rows, header=("type", "distribution", "module", "state"))]


def render_selection(system: System, refs: Iterable[DeviceRef]) -> Iterator[str]:
    """Write a line for each device, its first word being what `get` takes."""
    for ref in refs:
        caption = caption_of(system, ref)
        yield f"{ref}  {caption.name}" + (f"  {caption.headline}" if caption.headline else "")


_COLUMNS: dict[str, Callable[[Share], str]] = {
    "Rank": lambda share: str(share.rank),
    "Cores": lambda share: str(share.core_count),
    "CPUs": lambda share: format_ranges(share.cpus),
    "NUMA nodes": lambda share: format_ranges(share.numa_nodes),
    "Memory": lambda share: f"{share.memory_policy or ''} {format_ranges(share.memory_nodes)}".strip(),
    "GPUs": lambda share: name_devices(share.gpu_names),
    "Adapters": lambda share: listed(list(share.nic_names or share.nics), 3),
}


def render_plan(found: Plan) -> Iterator[RenderableType]:
    columns = {title: cells for title, cell in _COLUMNS.items() if any(cells := list(map(cell, found.ranks)))}
    yield table(zip(*columns.values(), strict=True), list(columns))
    yield from (styled(f"Note: {note}.", WARNING) for note in found.notes)


def render_audit(found: Audit) -> Iterator[RenderableType]:
    yield table(map(_row_of, found.processes), ("PID", "Name", "Cores", "CPUs", "Threads", "GPUs", "Memory"))
    yield from ("", *render_findings(found.findings))


def _row_of(process: AuditedProcess) -> tuple[str, ...]:
    sizes = (
        f"{humanize(size, 'bytes')} on NUMA node {node}" for node, size in (process.memory or {}).items()
    )
    return (
        str(process.pid),
        process.name,
        str(process.core_count),
        format_ranges(process.cpus),
        f"{process.thread_count}, {process.busy_thread_count} busy",
        "unknown" if process.gpus is None else name_devices(process.gpus) or "none",
        ", ".join(sizes) or "unknown",
    )
