"""Which GPUs a plan uses, which each rank gets, and the masks that show it those alone."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from math import inf
from operator import itemgetter
from typing import Any

import attrs

from ..._core.base.groups import grouped
from ..._core.base.text import counted
from ..._core.model.device_type import declaration_of
from ..._core.model.devices import POSITION, Accelerator
from ..._queries.join import accelerators_of, cpu_of, cpus_near
from ..._queries.links import group_by_links
from ..._system import System
from .packing import even_sizes, pack
from .policy import UnmetPolicyError
from .pools import NearbyPools, Pools


@attrs.frozen(eq=False)
class Gpu:
    """What a plan deals out: an accelerator, or a part of one."""

    # Its path for `get`.
    name: str
    device: Accelerator
    near: tuple[int, ...]
    empty_mask: str = "-1"
    has_runtime_order: bool = True

    @property
    def type_name(self) -> str:
        return self.name.partition(".")[0]

    @property
    def index(self) -> int | None:
        """Its number in the runtime of the detecting process, if that offers it."""
        return int(number) if (number := self.name.partition(".")[2]).isdecimal() else None


def visible_gpus(system: System) -> list[Gpu]:
    """List the accelerators in their runtimes' order, usable or not. An integrated NPU is for no rank."""
    devices = (d for d in accelerators_of(system) if d.combined.kind == "gpu" or not d.combined.integrated)
    return [gpu_of(system, str(device.views[0]), device.combined) for device in devices]


def gpu_of(system: System, name: str, device: Accelerator) -> Gpu:
    declaration = declaration_of(system.device_types[name.partition(".")[0]])
    return Gpu(name, device, cpus_near(system, device), declaration.empty_mask, declaration.has_runtime_order)


def plannable_gpus(system: System, gpus: Sequence[Gpu], ranks: int, each: int | None = None) -> list[Gpu]:
    """Choose what so many ranks can use, and refuse if each cannot have so many to itself."""
    usable = _usable_gpus(system, gpus, ranks, each or 1) if each != 0 else []
    require_gpus(sum(gpu.device.kind == "gpu" for gpu in usable) or len(usable), ranks, each)
    return usable


def require_gpus(count: int, ranks: int, each: int | None) -> None:
    if each and ranks * each > count:
        wish = f"{counted(ranks, 'rank')} of {counted(each, 'GPU')} need {ranks * each}"
        hint = "; without that policy, ranks share them" if 0 < count < ranks else ""
        raise UnmetPolicyError(f"{wish}, and {count} can be used{hint}")


def _usable_gpus(system: System, gpus: Sequence[Gpu], ranks: int, each: int) -> list[Gpu]:
    """An integrated GPU counts only where there is no other."""
    usable = [gpu for gpu in gpus if gpu.device.available is not False]
    usable = [gpu for gpu in usable if not gpu.device.integrated] or usable
    spares = [
        gpu_of(system, f"{handle.name}.hidden_devices.{index}", device)
        for handle in system.device_types.values()
        for index, device in enumerate(handle.hidden_devices)
        if isinstance(device, Accelerator) and device.is_spare and device.available is not False
    ]
    if spares:  # No rank could use two of them.
        spares.sort(key=lambda gpu: (gpu.device.partition or 0, gpu.device.pci_address or ""))
        return [*usable, *spares][:ranks]
    return [tile for gpu in usable for tile in _tiles_of(gpu)] if ranks * each > len(usable) else usable


def _tiles_of(gpu: Gpu) -> Iterator[Gpu]:
    if not (gpu.device.tile_mask_names and gpu.device.mask_names):
        yield gpu
        return
    for number, entry in enumerate(gpu.device.tile_mask_names):
        masks = dict.fromkeys(gpu.device.mask_names, entry)
        tile = attrs.evolve(gpu.device, partition=number, mask_names=masks, tile_mask_names=None)
        yield attrs.evolve(gpu, device=tile)


def deal_gpus(system: System, pools: Pools, gpus: Sequence[Gpu], ranks: int) -> list[list[Gpu]]:
    """Deal GPUs evenly, in their runtimes' order."""
    reaches = [pools.reach_of(gpu.near) for gpu in gpus]
    if not gpus:
        return [[]] * ranks
    if ranks < len(gpus):
        return [[gpus[n] for n in own] for own in _gpus_per_rank(system, gpus, reaches, ranks)]
    counts = _ranks_per_gpu(pools, reaches, ranks)
    return [[gpu] for gpu, count in zip(gpus, counts, strict=True) for _ in range(count)]


def deal_by_cpus(system: System, cpu_sets: Sequence[Sequence[int]], gpus: Sequence[Gpu]) -> list[list[Gpu]]:
    """Deal GPUs evenly to ranks whose CPUs are settled. The order of the ranks has no say in it."""
    order = sorted(range(len(cpu_sets)), key=lambda rank: tuple(cpu_sets[rank]))
    matched = match_gpus(system, [cpu_sets[rank] for rank in order], [gpu.near for gpu in gpus])
    return [[gpus[n] for n in own] for _, own in sorted(zip(order, matched, strict=True))]


def _ranks_per_gpu(pools: Pools, reaches: list[NearbyPools], ranks: int) -> list[int]:
    """Count each GPU's ranks. Those that do not divide evenly go where the most cores are left for each."""
    counts = [ranks // len(reaches)] * len(reaches)
    loads = Counter[tuple[int, ...]]()
    for reach in reaches:
        loads.update(dict.fromkeys(reach, counts[0]))

    def merit(gpu: int) -> tuple[float, ...]:
        in_nodes, in_sockets = (pools.size(place) / (loads[place] + 1) for place in reaches[gpu])
        return -counts[gpu], in_nodes >= 1 and in_sockets >= 1, in_sockets, in_nodes

    for _ in range(ranks % len(reaches)):
        counts[best := max(range(len(reaches)), key=merit)] += 1
        loads.update(set(reaches[best]))
    return counts


def _gpus_per_rank(
    system: System, gpus: Sequence[Gpu], reaches: list[NearbyPools], ranks: int
) -> list[list[int]]:
    """Deal GPUs to fewer ranks. Linked ones stay together; then those of a socket, node, port and card."""
    devices = [gpu.device for gpu in gpus]
    sets = group_by_links(system, filter(None, (device.pci_address for device in devices)))
    # Unlinked cards are one set, for the later levels to cut.
    set_of = {address: n for n, addresses in enumerate(sets) if addresses[1:] for address in addresses}
    rows: list[tuple[Any, ...]] = []
    for n, (reach, device) in enumerate(zip(reaches, devices, strict=True)):
        address, root_port = device.pci_address, (device.pci_path or ())[:1]
        rows.append((n, set_of.get(address or ""), reach.of_sockets, device.numa_node, root_port, address))
    # Nodes with adjacent numbers are neighbours, whereas a runtime's numbers may go back and forth.
    rows.sort(key=lambda row: gpus[row[0]].near[:1])
    levels = [itemgetter(column) for column in range(1, len(rows[0]))]
    shares = pack(rows, even_sizes(len(gpus), ranks), levels)
    return sorted(sorted(row[0] for row in share) for share in shares)


def masks_for(own: Sequence[Gpu], gpus: Sequence[Gpu]) -> dict[str, str]:
    """Make the variables that show a rank its own GPUs, and none of the others."""
    # An empty value would not hide a runtime: Windows drops it, and some take it for no mask.
    masks = {variable: gpu.empty_mask for gpu in gpus for variable in gpu.device.mask_names or ()}
    pairs = (pair for gpu in own for pair in (gpu.device.mask_names or {}).items())
    for variable, entries in grouped(pairs, itemgetter(0)).items():
        masks[variable] = ",".join(entry.replace(POSITION, str(n)) for n, (_, entry) in enumerate(entries))
    # Any value would hide from a rank its own device for which no entry is known.
    unnamed = {(gpu.type_name, gpu.device.vendor) for gpu in own if not gpu.device.mask_names}
    siblings = (gpu for gpu in gpus if (gpu.type_name, gpu.device.vendor) in unnamed)
    unset = {variable for gpu in siblings for variable in gpu.device.mask_names or ()}
    return {variable: masks[variable] for variable in sorted(masks.keys() - unset)}


def indices_of(own: Sequence[Gpu], shown: Sequence[Gpu] | None) -> tuple[int, ...]:
    """Number a rank's GPUs as its runtimes will, under masks that show it these, or under those it has."""

    def index_of(gpu: Gpu) -> int | None:
        if shown is None or not gpu.device.mask_names:
            return gpu.index if gpu.has_runtime_order else None
        return [other for other in shown if other.type_name == gpu.type_name].index(gpu)

    return tuple(index for index in map(index_of, own) if index is not None)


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
