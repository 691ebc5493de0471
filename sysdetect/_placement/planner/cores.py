"""Which cores each rank gets.

Take one socket of two nodes with four cores each, so two pools, and three ranks. Ranks 0 and 1 have a GPU on
node 0, and rank 2 one on node 1.

1. A bipartite matching counts the cores. Each rank first gets one core of its GPU's node. The
   poorest rank then takes one more, there while it can: 2, 2 and 2. Node 0 is now full, and the last two
   cores are on node 1, where rank 2 takes one and rank 0 the other: {0: 2, 1: 1}, {0: 2} and {1: 3}.
2. Ranks of equal reach, here 0 and 1, form a group. `pack` cuts each pool among the groups.
3. `pack` cuts each group's cores among its ranks, along sockets, nodes and last-level caches.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter

from ..._core.base.groups import alike, grouped
from .gpus import Gpu
from .packing import pack
from .pools import AllowedCore, NearbyPools, Pools, cpus_of_cores

_LEVELS = [attrgetter(name) for name in ("socket", "node", "last_cache")]
# By rank: its number of cores in each pool.
Quotas = list[Counter[int]]


def share_cores(pools: Pools, owned: Sequence[Sequence[Gpu]]) -> list[tuple[int, ...]]:
    """Choose the CPUs of ranks that have these GPUs."""
    reach_of = cache(lambda *gpus: pools.reach_of(number for gpu in gpus for number in gpu.near))
    reaches = [reach_of(*own) for own in owned]
    gpu_nodes = [sorted({reach_of(gpu).of_nodes for gpu in own} - {()}) for own in owned]
    if pools.group_count > 1:
        reaches = pools.within_groups(reaches)
        gpu_nodes = [[reach.of_nodes] if reach.of_nodes else [] for reach in reaches]
    shares = _share_slots(pools, reaches, gpu_nodes)
    if stock := _cut_whole_nodes(pools, shares):
        shares = _deal_nearest(pools, reaches, stock) or shares
    for ranks in grouped(range(len(owned)), reaches.__getitem__).values():
        _follow_gpu_order(shares, ranks, owned)
    return list(map(cpus_of_cores, shares))


def _follow_gpu_order(
    shares: list[list[AllowedCore]], ranks: list[int], owned: Sequence[Sequence[Gpu]]
) -> None:
    """GPUs of one node may each have an L3 of their own, in another order than that of their ranks."""
    by_place = sorted(ranks, key=lambda rank: min((gpu.near[:1] for gpu in owned[rank]), default=()))
    if by_place != ranks and len({slot.node for rank in ranks for slot in shares[rank]}) == 1:
        for rank, share in zip(by_place, sorted(shares[rank] for rank in ranks), strict=True):
            shares[rank] = share


def _cut_whole_nodes(pools: Pools, shares: list[list[AllowedCore]]) -> list[list[list[AllowedCore]]] | None:
    """Cut each pool into shares again, where equal ones divide it exactly and some still straddle nodes."""
    size, used = len(shares[0]), {slot for share in shares for slot in share}
    if all(len({slot.node for slot in share}) == 1 for share in shares):
        return None
    stock = [list(filter(used.__contains__, slots)) for slots in pools.slots]
    are_equal = set(map(len, shares)) == {size} and len({slot.kind for slot in used}) == 1
    if not are_equal or any(len(slots) % size for slots in stock):
        return None
    return [pack(slots, [size] * (len(slots) // size), _LEVELS) for slots in stock]


def _deal_nearest(
    pools: Pools, reaches: list[NearbyPools], stock: list[list[list[AllowedCore]]]
) -> list[list[AllowedCore]] | None:
    """Give each GPU's own node to its ranks, and then the nearest that is left. None if a rank gets none."""
    dealt: dict[int, list[AllowedCore]] = {}
    for is_second_round in (False, True):
        for rank, reach in enumerate(reaches):
            free = [pool for pool in (reach.of_sockets if is_second_round else reach.of_nodes) if stock[pool]]
            if free and rank not in dealt:
                home = (reach.of_nodes or free)[0]
                dealt[rank] = stock[min(free, key=partial(pools.distance, home))].pop(0)
    return [dealt[rank] for rank in range(len(reaches))] if len(dealt) == len(reaches) else None


def _share_slots(
    pools: Pools, reaches: list[NearbyPools], gpu_nodes: list[list[tuple[int, ...]]]
) -> list[list[AllowedCore]]:
    """Choose each rank's cores, given the reach of all its GPUs together and the pools of each one's node."""
    places = _places_for_ranks(pools, reaches)
    room, kinds = list(map(len, places)), [slots[0].kind for slots in places]
    quotas, reaches = first_cores(room, kinds, reaches, gpu_nodes)
    strengths = [slots[0].strength for slots in places]
    for _, of_kind in sorted(grouped(pools.everywhere, kinds.__getitem__).items()):
        add_the_rest(room, set(of_kind), reaches, quotas, strengths)

    # Ranks of one reach are a group. It takes its cores together, and then cuts them along nodes and caches.
    groups = grouped(range(len(reaches)), reaches.__getitem__)
    taken: dict[NearbyPools, dict[int, list[AllowedCore]]] = {reach: {} for reach in groups}
    for pool, slots in enumerate(places):
        sizes = [sum(quotas[rank].get(pool, 0) for rank in group) for group in groups.values()]
        for reach, part in zip(groups, pack(slots, [*sizes, room[pool]], _LEVELS), strict=False):
            if part:
                taken[reach][pool] = part
    shares: dict[int, list[AllowedCore]] = {}
    for reach, group in groups.items():
        cut = _cut(taken[reach], [quotas[rank] for rank in group], gpu_nodes[group[0]])
        shares.update(zip(group, cut, strict=True))
    return [shares[rank] for rank in range(len(reaches))]


def _cut(
    taken: dict[int, list[AllowedCore]], quotas: Quotas, gpu_nodes: list[tuple[int, ...]]
) -> list[list[AllowedCore]]:
    """Cut a group's cores into shares, in order. Each has a quota's count of each kind, near each GPU."""
    shares: list[list[AllowedCore]] = [[] for _ in quotas]
    counts: list[tuple[int, ...]] = [() for _ in quotas]
    for pools in alike(taken, lambda pool: (taken[pool][0].kind, *(pool in own for own in gpu_nodes))):
        sizes = [sum(count for pool, count in quota.items() if pool in pools) for quota in quotas]
        parts = pack([slot for pool in pools for slot in taken[pool]], sizes, _LEVELS)
        shares = _join(shares, counts, parts) if any(shares) else parts
        counts = [(*own, size) for own, size in zip(counts, sizes, strict=True)]
    return sorted(map(sorted, shares))


def _join(
    shares: list[list[AllowedCore]], counts: list[tuple[int, ...]], parts: list[list[AllowedCore]]
) -> list[list[AllowedCore]]:
    """Add a part to each rank's share. Equal shares trade ranks, as do equal parts, to lie together."""
    waiting = grouped(range(len(shares)), lambda rank: (counts[rank], len(parts[rank])))
    sizes = sorted(set(map(len, parts)))
    joined: dict[int, list[AllowedCore]] = {}
    loose = list(zip(counts, shares, strict=True))
    for depth in reversed(range(len(_LEVELS) + 1)):
        stock = grouped(parts, partial(_size_and_place, depth=depth))
        unmatched = []
        for count, share in loose:
            _, place = _size_and_place(share, depth)
            if fits := [size for size in sizes if waiting.get((count, size)) and stock.get((size, place))]:
                _, size = max((len(waiting[count, size]), size) for size in fits)
                joined[waiting[count, size].pop()] = share + stock[size, place].pop(0)
            else:
                unmatched.append((count, share))
        loose, parts = unmatched, [part for own in stock.values() for part in own]
    return [joined[rank] for rank in range(len(shares))]


def _size_and_place(slots: list[AllowedCore], depth: int) -> tuple[int, frozenset[object]]:
    """Count cores, and name their sockets, nodes or caches. At depth 0, all places are one."""
    return len(slots), frozenset(slot[:depth] for slot in slots if depth)


def _places_for_ranks(pools: Pools, reaches: list[NearbyPools]) -> list[list[AllowedCore]]:
    """List each pool's cores. With more ranks than cores, one stands once for each rank that it takes."""
    each, extra = divmod(len(reaches), pools.size(pools.everywhere))
    if not each:
        return pools.slots
    shortfall = [float(-each * len(slots)) for slots in pools.slots]
    for reach, group in grouped(reaches, lambda reach: reach).items():
        size = pools.size(wanted := reach.of_nodes or reach.of_sockets)
        for pool in wanted:
            shortfall[pool] += len(group) * len(pools.slots[pool]) / size
    by_need = sorted(
        (n - shortfall[pool], slot) for pool in pools.everywhere for n, slot in enumerate(pools.slots[pool])
    )
    with_one_more = {slot for _, slot in by_need[:extra]}
    return [[slot for slot in slots for _ in range(each + (slot in with_one_more))] for slots in pools.slots]


class _Matching:
    """A bipartite matching of claimants to pools, by augmenting paths.

    A claimant whose pools are full moves another that has a choice, so the order of asking is harmless.
    """

    def __init__(self, room: list[int], cost: Callable[[int, int], tuple[int, ...]]) -> None:
        self.options: dict[int, Sequence[int]] = {}
        self.holders = [Counter[int]() for _ in room]
        self._room, self._cost = room, cost
        self._full: set[int] = set()

    def claim(self, claimant: int) -> bool:
        """Take one more core out of its options."""
        tried = set(self._full)
        if not (is_granted := self._take(claimant, tried)):
            self._full = tried  # No later move can free these either.
        return is_granted

    def _take(self, claimant: int, tried: set[int]) -> bool:
        pools = [pool for pool in self.options[claimant] if pool not in tried]
        if free := [pool for pool in pools if self._room[pool]]:
            best = min(free, key=lambda pool: self._cost(claimant, pool))
            self._room[best] -= 1
            self.holders[best][claimant] += 1
            return True
        tried.update(pools)
        for pool in pools:
            for other, count in self.holders[pool].items():
                if count and self._take(other, tried):
                    self.holders[pool][other] -= 1
                    self.holders[pool][claimant] += 1
                    return True
        return False

    def add_to(self, quotas: Quotas) -> None:
        """Add the cores that each claimant holds to its quota."""
        for pool, holders in enumerate(self.holders):
            for claimant, count in (+holders).items():
                quotas[claimant][pool] += count


def first_cores(
    room: list[int], kinds: list[int], reaches: list[NearbyPools], gpu_nodes: list[list[tuple[int, ...]]]
) -> tuple[Quotas, list[NearbyPools]]:
    """Give each rank a core out of `room`, as near as can be; then one in each further node of its GPUs.

    Also gives what is left of each reach.
    """
    matching = _Matching(room, lambda _, pool: (kinds[pool], -room[pool]))
    anywhere = tuple(range(len(room)))
    tiers = (
        [(own[0] if own else (), reach) for own, reach in zip(gpu_nodes, reaches, strict=True)],
        [(reach.of_nodes, reach) for reach in reaches],
        [(reach.of_sockets, NearbyPools((), reach.of_sockets)) for reach in reaches],
        [(anywhere, NearbyPools((), anywhere))] * len(reaches),
    )
    granted: dict[int, NearbyPools] = {}
    for tier in tiers:
        for rank, (pools, reach) in enumerate(tier):
            if pools and rank not in granted:
                matching.options[rank] = pools
                if matching.claim(rank):
                    granted[rank] = reach
    further = [(rank, of_nodes) for rank, own in enumerate(gpu_nodes) for of_nodes in own[1:]]
    for claimant, (_, of_nodes) in enumerate(further, len(reaches)):
        matching.options[claimant] = of_nodes
        matching.claim(claimant)
    quotas = [Counter[int]() for _ in reaches]
    matching.add_to(quotas + [quotas[rank] for rank, _ in further])
    return quotas, [granted[rank] for rank in range(len(reaches))]


def add_the_rest(
    room: list[int], pools: set[int], reaches: list[NearbyPools], quotas: Quotas, strengths: list[int]
) -> None:
    """Share out the pools of one kind of core. Each core goes to the rank whose share is the weakest."""
    gpu_nodes = {pool for reach in set(reaches) for pool in reach.of_nodes}

    def cost(rank: int, pool: int) -> tuple[int, ...]:
        """Prefer the nodes of the rank's GPUs; or else few pools, which no other rank needs."""
        if pool in reaches[rank].of_nodes:
            return 0, -room[pool]
        is_held = bool(quotas[rank][pool] or matching.holders[pool][rank])
        return 1, pool in gpu_nodes, not is_held, -room[pool]

    matching = _Matching(room, cost)
    options = {reach: [pool for pool in reach.of_sockets if pool in pools] for reach in set(reaches)}
    matching.options = {rank: options[reach] for rank, reach in enumerate(reaches)}
    queue = sorted(
        (sum(count * strengths[pool] for pool, count in quota.items()), False, rank)
        for rank, quota in enumerate(quotas)
    )
    left = sum(room[pool] for pool in pools)
    while queue and left:
        strength, has_waited, rank = heapq.heappop(queue)
        if not has_waited and not any(room[pool] for pool in reaches[rank].of_nodes if pool in pools):
            # Of equally poor ranks, those that can stay in their GPUs' nodes go first.
            heapq.heappush(queue, (strength, True, rank))
        elif matching.claim(rank):
            heapq.heappush(queue, (strength + strengths[min(pools)], has_waited, rank))
            left -= 1
    matching.add_to(quotas)
