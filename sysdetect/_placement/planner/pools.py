"""The allowed cores, in pools of those that are alike to a rank."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._core.base.groups import grouped
from ..._core.model.cpu import Cache, CoreKind, NumaNode, Socket
from ..._queries.cpus import cores_of
from ..._queries.join import cpu_of
from ..._system import System

CpuSet = tuple[int, ...]

UNKNOWN = -1
# Windows numbers its CPUs as 64 * group + bit.
GROUP_SIZE = 64
# A rough figure: a core of the next slower kind does over half as much work, so that two outdo one.
_SLOWER_KIND = 0.6


class AllowedCore(NamedTuple):
    """The allowed CPUs of one core, after the position of each part that it lies in."""

    socket: int
    node: int
    last_cache: int
    cpus: tuple[int, ...]
    kind: int
    # Its processor group, on Windows.
    group: int

    @property
    def strength(self) -> int:
        """Its speed, as a percentage of a core of the fastest kind."""
        return round(100 * _SLOWER_KIND**self.kind)


class NearbyPools(NamedTuple):
    """The pools that a rank may draw on, by position: those of its GPUs' nodes, and of their sockets."""

    of_nodes: tuple[int, ...]
    of_sockets: tuple[int, ...]


class Pools:
    """Some CPUs as cores, with a pool for each kind of core in each node of each socket."""

    def __init__(self, system: System, allowed: Iterable[int]) -> None:
        cpu, has_groups = cpu_of(system), system.host.os == "Windows"
        top_level = max((cache.level for cache in cpu.caches), default=0)
        caches = [cache for cache in cpu.caches if cache.level == top_level]
        self._numa_nodes, self._nodes = cpu.numa_nodes, _positions(cpu.numa_nodes)
        self._sockets, kinds = _positions(cpu.sockets), _positions(cpu.core_kinds)
        levels, slots = (self._sockets, self._nodes, _positions(caches)), []
        for core in cores_of(cpu, allowed):
            socket, node, cache = (level.get(core[0], UNKNOWN) for level in levels)
            group = core[0] // GROUP_SIZE if has_groups else 0
            slots.append(AllowedCore(socket, node, cache, core, kinds.get(core[0], 0), group))
        self.node_count = sum(bool(node.cpus) for node in cpu.numa_nodes)
        self._fill(slots)

    def within(self, cpus: Iterable[int]) -> "Pools":
        """Make the pools of some of these CPUs."""
        narrowed, kept = copy.copy(self), set(cpus)
        slots = self.slots_of(kept)
        narrowed._fill([slot._replace(cpus=tuple(n for n in slot.cpus if n in kept)) for slot in slots])
        return narrowed

    def _fill(self, slots: list[AllowedCore]) -> None:
        self.slots = list(grouped(sorted(slots), lambda s: (s.socket, s.node, s.kind, s.group)).values())
        self.everywhere = tuple(range(len(self.slots)))
        self.group_count = len({slot.group for slot in slots})
        self._slot_of = {number: slot for slot in slots for number in slot.cpus}
        self._pool_of = {n: pool for pool in self.everywhere for slot in self.slots[pool] for n in slot.cpus}

    def reach_of(self, near: Iterable[int]) -> NearbyPools:
        """Find the reach of a rank whose GPUs are nearest to these CPUs, allowed or not."""
        numbers = self.node_cpus(near)
        of_nodes = sorted({self._pool_of[number] for number in numbers if number in self._pool_of})
        sockets = self.sockets_of(numbers)
        of_sockets = tuple(pool for pool in self.everywhere if self.slots[pool][0].socket in sockets)
        return NearbyPools(tuple(of_nodes), of_sockets or self.everywhere)

    def within_groups(self, reaches: Sequence[NearbyPools]) -> list[NearbyPools]:
        """Narrow each reach to one processor group: a near one, with the most cores left for each rank."""
        by_group = grouped(self.everywhere, lambda pool: self.slots[pool][0].group)
        loads, chosen = Counter[int](), []
        for reach in reaches:
            groups = sorted({self.slots[pool][0].group for pool in reach.of_nodes or reach.of_sockets})
            chosen.append(
                best := max(groups, key=lambda group: self.size(by_group[group]) / (loads[group] + 1))
            )
            loads[best] += 1
        narrowed = {}
        for reach, ranks in grouped(range(len(reaches)), reaches.__getitem__).items():
            for rank, group in zip(ranks, sorted(chosen[rank] for rank in ranks), strict=True):
                narrowed[rank] = NearbyPools(
                    *(tuple(p for p in pools if p in by_group[group]) for pools in reach)
                )
        return [narrowed[rank] for rank in range(len(reaches))]

    def size(self, pools: Iterable[int]) -> int:
        return sum(len(self.slots[pool]) for pool in pools)

    def slots_of(self, cpus: Iterable[int]) -> list[AllowedCore]:
        return sorted({self._slot_of[number] for number in cpus if number in self._slot_of})

    def sockets_of(self, cpus: Iterable[int]) -> set[int]:
        """Find the sockets of CPUs, allowed or not."""
        return {self._sockets.get(number, UNKNOWN) for number in cpus}

    def node_cpus(self, cpus: Iterable[int]) -> set[int]:
        """Widen CPUs to their whole nodes."""
        numbers = set(cpus)
        nodes = {self._nodes[number] for number in numbers if number in self._nodes}
        return numbers.union(*(self._numa_nodes[node].cpus for node in nodes))

    def nearest_to(self, home: AllowedCore, slots: Iterable[AllowedCore]) -> list[AllowedCore]:
        """Sort cores by their distance from one core."""
        distances = [self.distance(self._pool_of[home.cpus[0]], pool) for pool in self.everywhere]
        return sorted(slots, key=lambda s: (s.socket != home.socket, distances[self._pool_of[s.cpus[0]]], s))

    def distance(self, first: int, second: int) -> tuple[int, int]:
        """Rate two pools by the firmware's distance of their nodes, and then by their numbers."""
        own, other = self.slots[first][0].node, self.slots[second][0].node
        distances = dict(enumerate(self._numa_nodes[own].distances or ())) if own != UNKNOWN else {}
        return distances.get(other, 0), abs(own - other)


def cpus_of_cores(slots: Iterable[AllowedCore]) -> CpuSet:
    return tuple(sorted(number for slot in slots for number in slot.cpus))


def _positions(parts: Sequence[Socket | NumaNode | CoreKind | Cache]) -> dict[int, int]:
    return {number: position for position, part in reversed(list(enumerate(parts))) for number in part.cpus}
