"""Matching ranks whose cores are settled with the GPUs nearest to them."""

from collections.abc import Collection, Sequence
from math import inf

from ..._queries.join import cpu_of
from ..._system import System


def match_gpus(
    system: System, cpu_sets: Sequence[Collection[int]], gpus: Sequence[Collection[int]]
) -> list[list[int]]:
    """Deal GPUs, given by their nearest CPUs, evenly and at the least total distance. Ties keep the order."""
    if not gpus:
        return [[]] * len(cpu_sets)
    distances = distance_table(system, cpu_sets, gpus)
    if len(gpus) <= len(cpu_sets):
        return [[gpu] for gpu in assign_evenly(distances)]
    owners = assign_evenly(list(zip(*distances, strict=True)))
    return [[gpu for gpu, owner in enumerate(owners) if owner == rank] for rank in range(len(cpu_sets))]


def distance_table(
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
