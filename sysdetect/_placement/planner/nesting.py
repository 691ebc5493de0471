"""Moving shares of one size that straddle sockets, NUMA nodes or caches into single ones, if all fit."""

from collections import Counter
from collections.abc import Sequence

from ..._core.base.groups import grouped
from .gpus import Gpu
from .pools import AllowedCore, CpuSet, Pools, cpus_of_cores

# How many of a core's first fields name a part.
_SOCKET, _NODE, _CACHE = 1, 2, 3

Share = Sequence[AllowedCore]
Part = tuple[object, ...]


def choose_parts(
    pools: Pools, shares: Sequence[Share], owned: Sequence[Sequence[Gpu]]
) -> dict[CpuSet, list[int]]:
    """Give the CPUs of each part and the ranks to plan there; or nothing, if no move would do."""
    near = [pools.slots_of(pools.node_cpus(n for gpu in own for n in gpu.near)) for own in owned]
    for depth in (_SOCKET, _NODE, _CACHE):
        # A core beside each GPU counts for more than keeping within one node.
        if any(len(_parts_of(slots, min(depth, _NODE))) > 1 for slots in near):
            return {}
        has_straddlers = any(len(_parts_of(share, depth)) > 1 for share in shares)
        if has_straddlers and (chosen := _move_straddlers(pools, shares, near, depth)):
            return chosen
    return {}


def _move_straddlers(
    pools: Pools, shares: Sequence[Share], near: Sequence[Share], depth: int
) -> dict[CpuSet, list[int]]:
    parts = grouped((slot for slots in pools.slots for slot in slots), lambda slot: _part_of(slot, depth))
    spans = [_parts_of(share, depth) for share in shares]
    part_of = {rank: next(iter(span)) for rank, span in enumerate(spans) if len(span) == 1}
    loads = Counter(part_of.values())
    for rank in (rank for rank in range(len(shares)) if len(spans[rank]) > 1):
        share, beside = shares[rank], _parts_of(near[rank], depth)
        roomy = [slots[0] for part, slots in parts.items() if loads[part] < len(slots) // len(share)]
        if not (options := [slot for slot in roomy if _may_move(share, near[rank], slot, depth)]):
            return {}
        nearest_first = [_part_of(slot, depth) for slot in pools.nearest_to(share[0], options)]
        part_of[rank] = min(nearest_first, key=lambda p: (p not in beside, p not in spans[rank], loads[p]))
        loads[part_of[rank]] += 1
    by_part = grouped(range(len(shares)), part_of.__getitem__)
    return {cpus_of_cores(parts[part]): ranks for part, ranks in by_part.items()}


def _may_move(share: Share, near: Share, target: AllowedCore, depth: int) -> bool:
    """A rank keeps to its GPU's socket, and does not leave its node for the sake of a cache."""
    if depth == _CACHE:
        return _parts_of(share, _NODE) == {_part_of(target, _NODE)}
    return not near or near[0].socket == target.socket


def _part_of(slot: AllowedCore, depth: int) -> Part:
    return *slot[:depth], slot.group


def _parts_of(slots: Share, depth: int) -> set[Part]:
    return {_part_of(slot, depth) for slot in slots}
