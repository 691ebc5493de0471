"""The allowed cores, in pools of those that are alike to a rank."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._base.groups import grouped
from ..._model.cpu import Cache, CoreKind, Cpu, NumaNode, Socket
from ..cpus import allowed_cpus, cores_of

UNKNOWN = -1


class Slot(NamedTuple):
    """The allowed CPUs of one core, after the position of each part that it lies in."""

    socket: int
    node: int
    last_cache: int
    cpus: tuple[int, ...]
    kind: int


class Reach(NamedTuple):
    """The pools that a rank may draw on, by position: those of its GPUs' nodes, and of their sockets."""

    of_nodes: tuple[int, ...]
    of_sockets: tuple[int, ...]


class Pools:
    """The allowed cores, with a pool for each kind of core in each node of each socket."""

    def __init__(self, cpu: Cpu) -> None:
        top_level = max((cache.level for cache in cpu.caches), default=0)
        caches = [cache for cache in cpu.caches if cache.level == top_level]
        self._sockets, kinds = _positions(cpu.sockets), _positions(cpu.core_kinds)
        levels = (self._sockets, _positions(cpu.numa_nodes), _positions(caches))
        slots = []
        for core in cores_of(cpu, allowed_cpus(cpu)):
            socket, node, cache = (level.get(core[0], UNKNOWN) for level in levels)
            slots.append(Slot(socket, node, cache, core, kinds.get(core[0], 0)))
        self.slots = list(grouped(sorted(slots), lambda slot: (slot.socket, slot.node, slot.kind)).values())
        self.everywhere = tuple(range(len(self.slots)))
        self._pool_of = {n: pool for pool in self.everywhere for slot in self.slots[pool] for n in slot.cpus}

    def reach_of(self, near: Sequence[int]) -> Reach:
        """Find the reach of a rank whose GPUs are nearest to these CPUs, allowed or not."""
        of_nodes = sorted({self._pool_of[number] for number in near if number in self._pool_of})
        sockets = {self._sockets.get(number, UNKNOWN) for number in near}
        of_sockets = tuple(pool for pool in self.everywhere if self.slots[pool][0].socket in sockets)
        return Reach(tuple(of_nodes), of_sockets or self.everywhere)

    def size(self, pools: Iterable[int]) -> int:
        return sum(len(self.slots[pool]) for pool in pools)


def _positions(parts: Sequence[Socket | NumaNode | CoreKind | Cache]) -> dict[int, int]:
    return {number: position for position, part in reversed(list(enumerate(parts))) for number in part.cpus}
