"""Matching GPUs to sets of CPUs that are settled, at the least total distance."""

from collections.abc import Collection, Sequence
from math import inf

from ..._core.base.groups import grouped
from ..._queries.join import cpu_of
from ..._system import System
from .gpus import Gpu
from .pools import CpuSet


def deal_by_cpus(system: System, cpu_sets: Sequence[CpuSet], gpus: Sequence[Gpu]) -> list[list[Gpu]]:
    """Deal GPUs evenly. Ties keep the order of the CPUs, and that of the ranks has no say."""
    if not gpus:
        return [[]] * len(cpu_sets)
    order = sorted(range(len(cpu_sets)), key=cpu_sets.__getitem__)
    distances = _distance_table(system, [cpu_sets[rank] for rank in order], [gpu.near for gpu in gpus])
    owned: list[list[Gpu]] = [[] for _ in order]
    if len(gpus) <= len(cpu_sets):
        for rank, column in zip(order, assign_evenly(distances), strict=True):
            owned[rank].append(gpus[column])
    else:
        for gpu, row in zip(gpus, assign_evenly(list(zip(*distances, strict=True))), strict=True):
            owned[order[row]].append(gpu)
    return owned


def keep_nearest_gpus(
    system: System, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]], count: int
) -> list[list[Gpu]]:
    kept = []
    for cpus, own in zip(cpu_sets, owned, strict=True):
        (distances,) = _distance_table(system, [cpus], [gpu.near for gpu in own])
        nearest = sorted(range(len(own)), key=distances.__getitem__)[:count]
        kept.append([own[n] for n in sorted(nearest)])
    return kept


def trade_cpu_sets(
    system: System, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]]
) -> Sequence[CpuSet]:
    """Deal the same CPU sets again, if that brings ranks nearer to their GPUs."""
    gpus = list(dict.fromkeys(gpu for own in owned for gpu in own))
    table = _distance_table(system, cpu_sets, [gpu.near for gpu in gpus])
    distances = [dict(zip(gpus, row, strict=True)) for row in table]
    # Ranks with the same GPUs are one column, which keeps the matching small.
    groups = list(grouped(range(len(owned)), lambda rank: tuple(owned[rank])).values())
    if len(set(map(len, groups))) > 1:
        groups = [[rank] for rank in range(len(owned))]
    costs = [[sum(row[gpu] for gpu in owned[group[0]]) for group in groups] for row in distances]
    columns = assign_evenly(costs)
    before = sum(costs[rank][column] for column, group in enumerate(groups) for rank in group)
    if sum(costs[row][column] for row, column in enumerate(columns)) >= before:
        return cpu_sets
    takers = [iter(group) for group in groups]
    traded = {next(takers[column]): cpus for column, cpus in zip(columns, cpu_sets, strict=True)}
    return [traded[rank] for rank in range(len(cpu_sets))]


def _distance_table(
    system: System, cpu_sets: Sequence[Collection[int]], places: Sequence[Collection[int]]
) -> list[list[int]]:
    """Rate each set of CPUs against each place: 0 if they meet, 1 within a node, and more beyond it."""
    cpu = cpu_of(system)
    levels = [
        {number: part for part, cpus in enumerate(parts) for number in cpus}
        for parts in ([node.cpus for node in cpu.numa_nodes], [socket.cpus for socket in cpu.sockets])
    ]

    def parts_of(cpus: Collection[int]) -> list[set[int | None]]:
        return [set(cpus), *({level.get(number) for number in cpus} for level in levels)]

    # One rank beyond its socket must cost more than all others beyond their nodes.
    step, targets = max(len(cpu_sets), len(places)) + 1, list(map(parts_of, places))
    return [
        [
            sum(step**n for n, pair in enumerate(zip(own, other, strict=True)) if pair[0].isdisjoint(pair[1]))
            for other in targets
        ]
        for own in map(parts_of, cpu_sets)
    ]


def assign_evenly(costs: Sequence[Sequence[int]]) -> list[int]:
    """Give each row a column at the least total cost, so that the columns' counts differ by one at most.

    This is a minimum-cost flow by successive shortest paths. Each row in turn takes the cheapest way into a
    column with room, and may push earlier rows on to other columns.
    """
    rows, columns = len(costs), len(costs[0])
    # Below the costs, a small one for straying from the diagonal settles ties.
    scale = rows * columns**2 + 1
    prices = [
        [cost * scale + (column - row * columns // rows) ** 2 for column, cost in enumerate(own)]
        for row, own in enumerate(costs)
    ]
    overload = rows * max(map(max, prices)) + 1
    members: list[list[int]] = [[] for _ in range(columns)]
    for row in range(rows):
        best: list[float] = list(prices[row])
        came_by: list[tuple[int, int] | None] = [None] * columns
        waiting = list(range(columns))
        while waiting:
            source = waiting.pop()
            for other in members[source]:
                for target, price in enumerate(prices[other]):
                    if (cost := best[source] - prices[other][source] + price) < best[target]:
                        best[target], came_by[target] = cost, (other, source)
                        if target not in waiting:
                            waiting.append(target)
        extra = [
            0 if len(m) < rows // columns else overload if len(m) == rows // columns else inf for m in members
        ]
        column = min(range(columns), key=lambda column: best[column] + extra[column])
        while move := came_by[column]:
            members[move[1]].remove(move[0])
            members[column].append(move[0])
            column = move[1]
        members[column].append(row)
    column_of = {row: column for column, own in enumerate(members) for row in own}
    return [column_of[row] for row in range(rows)]
