"""Findings and verdicts, each with its evidence and next step."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from .._core.base.groups import alike
from .._core.base.text import counted
from .._core.model.builds import Fit
from .._core.model.status import BEFORE_NEXT_STEP, Finding
from .console import indented, split_command, styled, table
from .naming import FAULT, QUIET, WARNING, name_devices


def render_findings(found: tuple[Finding, ...]) -> Iterator[RenderableType]:
    for finding in found:
        label = styled("fault", FAULT) if finding.is_fault else styled("note ", WARNING)
        yield label + styled(f"  {finding.summary}", "bold")
        yield from (*_details(finding.evidence, finding.next_step), "")
    faults = sum(finding.is_fault for finding in found)
    total = f"{counted(faults, 'fault')} found."
    yield styled(total, FAULT) if faults else styled("No fault found.", "green")


def render_fits(fits: Iterable[Fit]) -> Iterator[RenderableType]:
    for position, same in enumerate(alike(fits, lambda fit: (fit.subject, fit.device_name, fit.reason))):
        fit = same[0]
        style = {"native": "green", "jit": "green", "unknown": WARNING}.get(fit.verdict, FAULT)
        gpus = f"{name_devices(each.device for each in same)} ({fit.device_name or 'unnamed'})"
        if position:
            yield ""
        yield styled(fit.verdict, style) + styled(f"  {fit.subject} on {gpus}", "bold")
        reason, _, next_step = fit.reason.partition(BEFORE_NEXT_STEP)
        yield from _details(reason, next_step)


def _details(evidence: str, next_step: str) -> Iterator[RenderableType]:
    step, command = split_command(next_step, indent=8)
    rows = (("seen", evidence), ("next", step))
    yield indented(table((styled(label, QUIET), text) for label, text in rows if text))
    yield from command
