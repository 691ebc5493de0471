"""A plan and an audit, as tables of their processes."""

from collections.abc import Callable, Iterable, Iterator

from rich.console import RenderableType

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.text import humanize
from .._core.model.answers import Plan, Share
from .._placement.audit import Audit, AuditedProcess
from .console import styled, table
from .listings import render_findings
from .naming import WARNING, listed


def _gpus(names: Iterable[str]) -> str:
    types = alike((name.rpartition(".") for name in names), lambda parts: parts[0])
    return ", ".join(f"{own[0][0]} {format_ranges(int(index) for *_, index in own)}" for own in types)


_COLUMNS: dict[str, Callable[[Share], str]] = {
    "Rank": lambda share: str(share.rank),
    "Cores": lambda share: str(share.core_count),
    "CPUs": lambda share: format_ranges(share.cpus),
    "Nodes": lambda share: format_ranges(share.numa_nodes),
    "Memory": lambda share: f"{share.memory_policy or ''} {format_ranges(share.memory_nodes)}".strip(),
    "GPUs": lambda share: _gpus(share.gpu_names),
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
    sizes = (f"{humanize(size, 'bytes')} on node {node}" for node, size in (process.memory or {}).items())
    return (
        str(process.pid),
        process.name,
        str(process.core_count),
        format_ranges(process.cpus),
        f"{process.thread_count}, {process.busy_thread_count} busy",
        "unknown" if process.gpus is None else _gpus(process.gpus) or "none",
        ", ".join(sizes) or "unknown",
    )
