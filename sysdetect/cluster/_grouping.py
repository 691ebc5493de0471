"""Sorting nodes into groups, in which no two nodes differ.

Nodes that know the same attributes and agree on them make a batch, of which few are kept
however many nodes there are. Batches that know different attributes, and agree on the rest, share a group.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from .._core.base.errors import DetectionError
from .._core.base.record import copy_with, values_of
from .._core.base.text import counted, humanize
from .._core.model.answers import Difference
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, shown_name
from .._core.model.status import UNFINISHED, Finding, Status
from .._queries.compare import Fact, changes, is_about_equal, walk
from .._queries.doctor import diagnose, status_finding
from .._queries.fingerprint import fingerprint
from .._queries.join import accelerators_of, cpus_out_of_sight
from .._system import System, devices_of, hidden_devices_of
from ._report import Failure, NodeFinding, NodeGroup, Report
from ._shapes import NodeSnapshot

_MOST_REMEMBERED = 64


class _Batch:
    def __init__(self, first: NodeSnapshot) -> None:
        self.first = first
        self.nodes: list[int] = []
        # Alike nodes may lack different cards. A cloud's addresses are random, so few examples are kept.
        self.by_addresses: dict[object, tuple[NodeSnapshot | None, list[int]]] = {}
        # Being about equal is not transitive, so a newcomer is held against both ends of each range.
        self._lowest = [first] * len(first.approximate)
        self._highest = list(self._lowest)

    def admits(self, node: NodeSnapshot) -> bool:
        return all(
            is_about_equal(end.approximate[place], number)
            for place, number in enumerate(node.approximate)
            for end in (self._lowest[place], self._highest[place])
        )

    def add(self, position: int, node: NodeSnapshot) -> None:
        self.nodes.append(position)
        has_room = node.addresses in self.by_addresses or len(self.by_addresses) < _MOST_REMEMBERED
        key, example = (node.addresses, node) if has_room else (None, None)
        self.by_addresses.setdefault(key, (example, []))[1].append(position)
        for place, number in enumerate(node.approximate):
            if number < self._lowest[place].approximate[place]:
                self._lowest[place] = node
            elif number > self._highest[place].approximate[place]:
                self._highest[place] = node

    def witnesses(self) -> list[NodeSnapshot]:
        """List the few nodes that stand for all: what differs from any node differs from one of these."""
        return list(dict.fromkeys((self.first, *self._lowest, *self._highest)))


_Group = list[_Batch]


class Grouping:
    """Groups nodes as they come, by position, since names are settled only when all have been seen."""

    def __init__(self) -> None:
        # By outline, and then by exact values.
        self._batches: dict[int, dict[int, list[_Batch]]] = defaultdict(dict)
        self._failures: dict[tuple[int, str | None], str] = {}
        self._health = Health()

    def add(self, position: int, node: NodeSnapshot) -> None:
        batches = self._batches[node.shape.outline].setdefault(node.shape.exact, [])
        batch = next((batch for batch in batches if batch.admits(node)), None)
        if batch is None:
            batches.append(batch := _Batch(node))
        batch.add(position, node)
        self.add_findings(position, node)

    def add_findings(self, position: int, node: NodeSnapshot) -> None:
        self._health.add(position, node)
        for handle in node.shape.example.device_types.values():
            if handle.status in UNFINISHED:
                self.fail(position, handle.message, handle.name)

    def fail(self, position: int, reason: str, device_type: str | None = None) -> None:
        self._failures.setdefault((position, device_type), reason)

    def report(self, names: Sequence[str]) -> Report:
        groups = sorted(self._groups(names), key=lambda group: (-_size(group), min(_nodes(group))))
        reported = [
            NodeGroup(
                nodes=tuple(names[node] for node in sorted(nodes)),
                description=_describe(group[0].first.system),
                fingerprint=_fingerprint(min(group, key=lambda batch: batch.nodes[0]).first.system),
                differences=differences,
            )
            for group in groups
            for differences, nodes in _split_by_devices(groups[0], group)
        ]
        return Report(
            groups=tuple(sorted(reported, key=lambda group: -len(group.nodes))),
            has_majority=len(groups) == 1 or (len(groups) > 1 and _size(groups[0]) > _size(groups[1])),
            failures=tuple(
                Failure(node=names[node], device_type=type_name, reason=reason)
                for (node, type_name), reason in self._failures.items()
            ),
            faults=self._health.findings(names, are_faults=True),
            notes=self._health.findings(names, are_faults=False),
            undetected=_undetected([batch for group in groups for batch in group], names),
        )

    def _groups(self, names: Sequence[str]) -> list[_Group]:
        """Join batches into groups, starting with those that know most. Ties go by name, and not by file."""

        def precedence(group: _Group) -> tuple[int, str]:
            return -_size(group), min(names[node] for node in _nodes(group))

        by_outline = [[b for alike in same.values() for b in alike] for same in self._batches.values()]
        by_outline.sort(key=lambda batches: (-_knowledge(batches[0]), precedence(batches)))
        groups: list[_Group] = []
        for batches in by_outline:
            earlier = sorted(groups, key=precedence)
            for batch in sorted(batches, key=lambda batch: precedence([batch])):
                candidates = groups if _is_partial(batch) else earlier
                if group := next((group for group in candidates if _agree(group, batch)), None):
                    group.append(batch)
                else:
                    groups.append([batch])
        # A group may have outgrown another since a batch chose between them.
        choosers = [group for group in groups if len(group) > 1]
        while _move_one(choosers, sorted(groups, key=precedence)):
            choosers = groups = [group for group in groups if group]
        return groups


def _fingerprint(system: System) -> str | None:
    try:
        return fingerprint(system)
    except DetectionError:
        return None


def _nodes(group: _Group) -> list[int]:
    return [node for batch in group for node in batch.nodes]


def _size(group: _Group) -> int:
    return sum(len(batch.nodes) for batch in group)


def _knowledge(batch: _Batch) -> int:
    return sum(fact.form != "ignored" for *_, fact in walk(batch.first.facts))


def _pairs(first: _Group, second: _Group) -> Iterator[tuple[Fact, Fact]]:
    for one, other in product(first, second):
        yield from ((a.facts, b.facts) for a, b in product(one.witnesses(), other.witnesses()))


def _is_partial(batch: _Batch) -> bool:
    """Batches of one outline differ from each other, unless they show different parts of their machines."""
    return bool(cpus_out_of_sight(batch.first.shape.example))


def _agree(group: _Group, batch: _Batch) -> bool:
    outlines = {other.first.shape.outline for other in group}
    if not _is_partial(batch) and batch.first.shape.outline in outlines:
        return False
    return not any(any(changes(*pair)) for pair in _pairs(group, [batch]))


def _move_one(sources: list[_Group], largest_first: list[_Group]) -> bool:
    for source in sources:
        for batch in source:
            rest = _size(source) - len(batch.nodes)
            for group in largest_first:
                if group is not source and _size(group) > rest and _agree(group, batch):
                    source.remove(batch)
                    group.append(batch)
                    return True
    return False


def _differences(first: _Group, second: _Group) -> tuple[Difference, ...]:
    """List the differences of the first two nodes that have any."""
    found = (tuple(change.difference for change in changes(*pair)) for pair in _pairs(first, second))
    return next(filter(None, found), ())


def _split_by_devices(first: _Group, group: _Group) -> list[tuple[tuple[Difference, ...], list[int]]]:
    """Give a group's differences from the first, apart for the nodes on which they concern other devices."""
    differences = () if group is first else _differences(first, group)
    variants = [variant for batch in group for variant in batch.by_addresses.values()]
    if len(variants) == 1 or not any(map(_devices_in, differences)):
        return [(differences, _nodes(group))]
    unnamed = tuple(copy_with(each, device=None, gone=(), new=()) for each in differences)
    split: dict[object, tuple[tuple[Difference, ...], list[int]]] = {}
    for example, nodes in variants:
        found = changes(first[0].first.facts, example.facts) if example else ()
        own = tuple(change.difference for change in found) or unnamed
        split.setdefault(frozenset(filter(None, map(_devices_in, own))), (own, []))[1].extend(nodes)
    return list(split.values())


def _devices_in(difference: Difference) -> tuple[str, ...]:
    return tuple(filter(None, (difference.device, *difference.gone, *difference.new)))


def _undetected(batches: list[_Batch], names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    lacking = {
        name: sorted(_nodes([batch for batch in batches if name not in batch.first.system.device_types]))
        for name in sorted({name for batch in batches for name in batch.first.system.device_types})
    }
    return {name: tuple(names[node] for node in nodes) for name, nodes in lacking.items() if nodes}


def _describe(system: System) -> str:
    parts = []
    for cpu in devices_of(system, Cpu):
        parts.append(" ".join((cpu.name or "unknown CPU").split()))
        if cpu.thread_count:
            parts.append(counted(cpu.thread_count, "thread"))
        if cpu.memory_size:
            parts.append(humanize(cpu.memory_size, "bytes"))
    offered = (device.combined for device in accelerators_of(system))
    gpus = Counter(map(shown_name, (*offered, *hidden_devices_of(system, Accelerator))))
    return ", ".join([*parts, *(f"{count} x {name}" for name, count in gpus.items())]) or "no devices"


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
