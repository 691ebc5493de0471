"""How many cores of each pool a rank gets. Ranks take one at a time, the poorest first."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence

from .pools import NearbyPools

# By rank: its number of cores in each pool.
Quotas = list[Counter[int]]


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


def add_the_rest(room: list[int], pools: set[int], reaches: list[NearbyPools], quotas: Quotas) -> None:
    """Share out the pools of one kind of core."""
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
        (sum(count for pool, count in quota.items() if pool in pools), quota.total(), False, rank)
        for rank, quota in enumerate(quotas)
    )
    left = sum(room[pool] for pool in pools)
    while queue and left:
        of_kind, in_all, has_waited, rank = heapq.heappop(queue)
        if not has_waited and not any(room[pool] for pool in reaches[rank].of_nodes if pool in pools):
            # Of equally poor ranks, those that can stay in their GPUs' nodes go first.
            heapq.heappush(queue, (of_kind, in_all, True, rank))
        elif matching.claim(rank):
            heapq.heappush(queue, (of_kind + 1, in_all + 1, has_waited, rank))
            left -= 1
    matching.add_to(quotas)
