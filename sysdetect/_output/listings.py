"""The plain listings: the summary, `attrs`, `plugins`, `doctor` and `select`."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import RenderableType

from .._core.base.record import type_name
from .._core.base.text import counted
from .._core.detection.loading import Loaded
from .._core.detection.registry import Entry
from .._core.model.answers import DeviceRef
from .._core.model.device_type import Declaration
from .._core.model.status import Finding, Unavailable
from .._system import System
from .captions import caption_of
from .console import Cell, indented, styled, table
from .naming import FAULT, HEADING, QUIET, WARNING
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
            facts = filter(
                None, (type_name(key.type), key.unit, None if key.scope == "hardware" else key.scope)
            )
            yield indented(styled(path, "bold") + styled(f"  {', '.join(facts)}", QUIET))
            yield from (indented(indented(styled(line))) for line in (key.meaning, *key.papi) if line)


def render_plugins(
    entries: Iterable[Entry], outcomes: Mapping[str, Loaded | Unavailable]
) -> list[RenderableType]:
    rows: list[tuple[Cell, ...]] = []
    for entry in entries:
        loaded = outcomes[entry.name]
        state = "loaded" if isinstance(loaded, Loaded) else styled(f"{loaded.status}: {loaded}", WARNING)
        rows.append(
            (styled(entry.name, HEADING), entry.distribution, entry.point.value if entry.point else "", state)
        )
    return [table(rows, header=("type", "distribution", "module", "state"))]


def render_findings(found: tuple[Finding, ...]) -> Iterator[RenderableType]:
    for finding in found:
        label = styled("fault", FAULT) if finding.is_fault else styled("note ", WARNING)
        yield label + styled(f"  {finding.summary}", "bold")
        details = [(styled("seen", QUIET), finding.evidence), (styled("next", QUIET), finding.next_step)]
        yield from (indented(table(details)), "")
    faults = sum(finding.is_fault for finding in found)
    yield (
        styled(f"{counted(faults, 'fault')} found.", FAULT) if faults else styled("No fault found.", "green")
    )


def render_selection(system: System, refs: Iterable[DeviceRef]) -> Iterator[str]:
    """Write a line for each device, its first word being what `get` takes."""
    for ref in refs:
        caption = caption_of(system, ref)
        yield f"{ref}  {caption.name}" + (f"  {caption.headline}" if caption.headline else "")
