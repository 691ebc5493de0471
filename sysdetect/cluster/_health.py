"""What doctor finds wrong on each node, folded."""

from collections.abc import Sequence

from .._core.base.record import values_of
from .._core.model.status import UNFINISHED, Finding, Status
from .._queries.doctor import diagnose, status_finding
from .._system import System
from ._report import NodeFinding
from ._shapes import NodeSnapshot

_MOST_REMEMBERED = 64


class Health:
    def __init__(self) -> None:
        self._nodes: dict[Finding, list[int]] = {}
        # Each holds its shape's example, so that no other can get that id.
        self._known: dict[tuple[int, bytes], tuple[System, list[Finding]]] = {}

    def add(self, position: int, node: NodeSnapshot) -> None:
        if (key := (id(node.shape.example), node.diagnosed_values)) not in self._known:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            self._known[key] = node.shape.example, _troubles(node.system)
        for finding in self._known[key][1]:
            self._nodes.setdefault(finding, []).append(position)

    def findings(self, names: Sequence[str], *, are_faults: bool) -> tuple[NodeFinding, ...]:
        return tuple(
            NodeFinding(nodes=tuple(names[node] for node in dict.fromkeys(nodes)), **values_of(finding))
            for finding, nodes in self._nodes.items()
            if finding.is_fault is are_faults
        )


def _troubles(system: System) -> list[Finding]:
    """List a node's faults. That its process may open no GPU is a note, and a failure has a row already."""
    status_of = {status_finding(handle): handle.status for handle in system.device_types.values()}
    return [
        # Not a copy, as a later version's finding may hold more than a report has room for.
        Finding(summary=f.summary, evidence=f.evidence, next_step=f.next_step, is_fault=not is_closed)
        for f in diagnose(system)
        if (is_closed := status_of.get(f) is Status.NO_PERMISSION)
        or (f.is_fault and status_of.get(f) not in UNFINISHED)
    ]
