"""A cluster report for people. Its length follows the kinds of node, not their number."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.host_list import fold_host_names
from .._core.base.text import counted, listed
from ..cluster import Report
from ..cluster._report import NodeFinding
from .console import indented, styled, table
from .differences import difference_lines
from .naming import FAULT, HEADING, QUIET, WARNING

_MOST_ROWS = 16


def render_cluster(report: Report) -> Iterator[RenderableType]:
    nodes = {node for group in report.groups for node in group.nodes} | {f.node for f in report.failures}
    totals = f"{counted(len(nodes), 'node')} in {counted(len(report.groups), 'group')}"
    yield styled(f"{totals}, {counted(len(report.ranks), 'rank')}" if report.ranks else totals, "bold")
    yield from _render_groups(report)
    for failures in alike(report.failures, lambda failure: (failure.device_type, failure.reason)):
        first = failures[0]
        yield from _heading("Failed", FAULT, _fold_names(failure.node for failure in failures))
        yield indented(styled(f"{first.device_type}: {first.reason}" if first.device_type else first.reason))
    for same in alike((*report.faults, *report.notes), lambda finding: (finding.summary, finding.is_fault)):
        yield from _render_findings(same)
    undetected = report.undetected or {}
    for names in alike(undetected, undetected.get):
        yield from _heading("Note", WARNING, _fold_names(undetected[names[0]]))
        yield indented(styled(f"did not detect {', '.join(names)} (not compared)"))
    yield from _render_job(report)


def _render_groups(report: Report) -> Iterator[RenderableType]:
    for position, group in enumerate(report.groups):
        if not report.has_majority:
            label, style = "Group", WARNING
        elif position:
            label, style = "Outlier", WARNING
        else:
            label, style = "Majority" if report.groups[1:] else "Alike", HEADING
        yield from _heading(label, style, f"{counted(len(group.nodes), 'node')}: {_fold_names(group.nodes)}")
        lines = difference_lines(group.differences) if position else [group.description]
        yield from (indented(styled(line)) for line in lines)


def _render_findings(same: list[NodeFinding]) -> Iterator[RenderableType]:
    label, style = ("Fault", FAULT) if same[0].is_fault else ("Note", WARNING)
    yield from _heading(label, style, same[0].summary)
    yield from (indented(styled(f"{_fold_names(f.nodes)}: {f.evidence}")) for f in same[:_MOST_ROWS])
    steps = dict.fromkeys(finding.next_step for finding in same[:_MOST_ROWS])
    yield from (*_rest(len(same)), *(indented(styled(f"next: {step}", QUIET)) for step in steps))


def _render_job(report: Report) -> Iterator[RenderableType]:
    rows = [(g.node, g.pci_address or g.id, str(g.name), format_ranges(g.ranks)) for g in report.gpus]
    if rows:
        yield from ("", table(rows[:_MOST_ROWS], header=("node", "GPU", "name", "ranks")), *_rest(len(rows)))
    for findings in alike(report.findings, lambda finding: finding.summary):
        yield from _heading("Placement", WARNING, findings[0].summary)
        yield from (indented(styled(finding.evidence)) for finding in findings[:_MOST_ROWS])
        yield from (*_rest(len(findings)), indented(styled(f"next: {findings[0].next_step}", QUIET)))


def _heading(label: str, style: str, text: str) -> list[RenderableType]:
    return ["", styled(label, style) + styled(f"  {text}")]


def _rest(rows: int) -> list[RenderableType]:
    return [styled(f"and {rows - _MOST_ROWS} more: see --json", QUIET)] if rows > _MOST_ROWS else []


def _fold_names(names: Iterable[str]) -> str:
    return listed(fold_host_names(names), _MOST_ROWS)
