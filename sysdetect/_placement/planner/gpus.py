"""Which GPUs a plan uses, which each rank gets, and the masks that show it those alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import attrs

from ..._core.base.groups import grouped
from ..._core.base.text import counted
from ..._core.model.device_type import declaration_of
from ..._core.model.devices import POSITION, Accelerator
from ..._queries.join import accelerators_of, cpus_near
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
    # Stands for the cards that links join to it, if there are any.
    linked_set: str | None = None

    @property
    def type_name(self) -> str:
        return self.name.partition(".")[0]

    @property
    def index(self) -> int | None:
        """Its number in the runtime of the detecting process, if that offers it."""
        return int(number) if (number := self.name.partition(".")[2]).isdecimal() else None


def visible_gpus(system: System) -> list[Gpu]:
    """List the accelerators in their runtimes' order, usable or not. An integrated NPU is for no rank."""
    devices = [d for d in accelerators_of(system) if d.combined.kind == "gpu" or not d.combined.integrated]
    sets = group_by_links(system, filter(None, (device.pci_address for device in devices)))
    set_of = {address: addresses[0] for addresses in sets if addresses[1:] for address in addresses}
    return [_gpu_of(system, str(d.views[0]), d.combined, set_of.get(d.pci_address or "")) for d in devices]


def spare_gpus(system: System) -> list[Gpu]:
    """List the devices that are hidden only because their runtime gives a process just one of them."""
    return [
        _gpu_of(system, f"{handle.name}.hidden_devices.{index}", device, None)
        for handle in system.device_types.values()
        for index, device in enumerate(handle.hidden_devices)
        if isinstance(device, Accelerator) and device.is_spare
    ]


def _gpu_of(system: System, name: str, device: Accelerator, linked_set: str | None) -> Gpu:
    declared = declaration_of(system.device_types[name.partition(".")[0]])
    near = cpus_near(system, device)
    return Gpu(name, device, near, declared.empty_mask, declared.has_runtime_order, linked_set)


def plannable_gpus(gpus: Sequence[Gpu], ranks: int, each: int | None = None) -> list[Gpu]:
    """Choose what so many ranks can use, and refuse if each cannot have so many to itself."""
    usable = _usable_gpus(gpus, ranks, each or 1) if each != 0 else []
    _require_gpus(sum(gpu.device.kind == "gpu" for gpu in usable) or len(usable), ranks, each)
    return usable


def _require_gpus(count: int, ranks: int, each: int | None) -> None:
    if each and ranks * each > count:
        wish = f"{counted(ranks, 'rank')} of {counted(each, 'GPU')} need {ranks * each}"
        hint = "; without that policy, ranks share them" if 0 < count < ranks else ""
        raise UnmetPolicyError(f"{wish}, and {count} can be used{hint}")


def _usable_gpus(gpus: Sequence[Gpu], ranks: int, each: int) -> list[Gpu]:
    """An integrated GPU counts only where there is no other."""
    working = [gpu for gpu in gpus if gpu.device.available is not False]
    usable = [gpu for gpu in working if not gpu.device.is_spare]
    usable = [gpu for gpu in usable if not gpu.device.integrated] or usable
    if spares := [gpu for gpu in working if gpu.device.is_spare]:  # No rank could use two of them.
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


def deal_gpus(pools: Pools, gpus: Sequence[Gpu], ranks: int) -> list[list[Gpu]]:
    """Deal GPUs evenly, in their runtimes' order."""
    reaches = [pools.reach_of(gpu.near) for gpu in gpus]
    if not gpus:
        return [[]] * ranks
    if ranks < len(gpus):
        return [[gpus[n] for n in own] for own in _gpus_per_rank(gpus, reaches, ranks)]
    counts = _ranks_per_gpu(pools, reaches, ranks)
    return [[gpu] for gpu, count in zip(gpus, counts, strict=True) for _ in range(count)]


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


def _gpus_per_rank(gpus: Sequence[Gpu], reaches: list[NearbyPools], ranks: int) -> list[list[int]]:
    """Deal GPUs to fewer ranks. Linked ones stay together; then those of a socket, node, port and card."""
    rows: list[tuple[Any, ...]] = []
    for n, (reach, gpu) in enumerate(zip(reaches, gpus, strict=True)):
        device, root_port = gpu.device, (gpu.device.pci_path or ())[:1]
        rows.append((n, gpu.linked_set, reach.of_sockets, device.numa_node, root_port, device.pci_address))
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
