"""Which GPUs a plan uses, which each rank gets, and the masks that show it those alone."""

from collections import Counter
from collections.abc import Hashable, Sequence
from operator import itemgetter
from typing import Any

from ..._base.groups import grouped
from ..._model.masks import POSITION
from ..hardware import Hardware
from ..physical import PhysicalDevice
from .packing import even_sizes, pack
from .pools import Pools, Reach


def plannable_gpus(hardware: Hardware) -> list[PhysicalDevice]:
    """List the accelerators that a plan deals out. An integrated one counts only where there is no other."""
    return [gpu for gpu in hardware.accelerators if not gpu.combined.integrated] or hardware.accelerators


def ranks_per_gpu(pools: Pools, reaches: list[Reach], ranks: int) -> list[int]:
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


def gpus_per_rank(
    hardware: Hardware, gpus: Sequence[PhysicalDevice], reaches: list[Reach], ranks: int
) -> list[list[int]]:
    """Deal GPUs to fewer ranks. Linked ones stay together; then those of a socket, node, port and card."""
    sets = hardware.linked_sets(filter(None, (gpu.pci_address for gpu in gpus)))
    # Unlinked cards are one set, for the later levels to cut.
    set_of = {address: n for n, addresses in enumerate(sets) if addresses[1:] for address in addresses}
    places: list[tuple[Hashable, ...]] = [
        (set_of.get(at or ""), reach.of_sockets, gpu.numa_node, (gpu.combined.pci_path or ())[:1], at)
        for reach, gpu, at in zip(reaches, gpus, (gpu.pci_address for gpu in gpus), strict=True)
    ]
    rows: list[tuple[Any, ...]] = [(number, *place) for number, place in enumerate(places)]
    levels = [itemgetter(column) for column in range(1, len(rows[0]))]
    return sorted(
        sorted(row[0] for row in share) for share in pack(rows, even_sizes(len(gpus), ranks), levels)
    )


def masks_for(
    hardware: Hardware, own: Sequence[PhysicalDevice], gpus: Sequence[PhysicalDevice]
) -> dict[str, str]:
    """Make the variables that show a rank its own GPUs, and none of the others."""
    # An empty value would not hide a runtime: Windows drops it, and some take it for no mask.
    empty = {
        variable: hardware.types[gpu.views[0].type_name]._declaration.empty_mask
        for gpu in gpus
        for variable in gpu.combined.mask_names or ()
    }
    entries = grouped(
        (pair for gpu in own for pair in (gpu.combined.mask_names or {}).items()), itemgetter(0)
    )
    return {
        variable: ",".join(entry.replace(POSITION, str(n)) for n, (_, entry) in enumerate(entries[variable]))
        if variable in entries
        else empty[variable]
        for variable in sorted(empty)
    }
