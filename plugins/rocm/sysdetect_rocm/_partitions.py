"""Which card a GPU is, or is a part of. The kernel puts a partition's index into its location."""

from typing import NamedTuple

from sysdetect.plugin import Host, PciAddress

from ._gpu import Gpu

# gfx94x, gfx95x and gfx125x. Any other chip that splits is known by its mode or its siblings.
_CAPABILITIES_THAT_SPLIT = {(9, 4), (9, 5), (12, 5)}
# CPX makes a partition of each die, and cards differ in their dies.
_PARTITIONS_BY_MODE = {"DPX": 2, "TPX": 3, "QPX": 4, "CPX": None}


class Peers(NamedTuple):
    """The GPUs whose location is known, also those that are masked or closed."""

    gpus: list[Gpu]
    are_all: bool


class Place(NamedTuple):
    address: PciAddress
    partition: int | None = None
    # The equal parts of the card, if the files tell.
    part_count: int | None = 1


def find_place(host: Host, gpu: Gpu, capability: tuple[int, int] | None, peers: Peers) -> Place:
    card, index = gpu.address.slot, _index(gpu)
    uuid = gpu.device.uuid
    siblings = [g for g in peers.gpus if (g.address.slot, g.device.uuid) == (card, uuid)]
    can_split = capability in _CAPABILITIES_THAT_SPLIT
    # A job that holds only the first partition sees no sibling, but the card's mode tells.
    mode = host.read(f"/sys/bus/pci/devices/{card}/current_compute_partition") or ""
    has_siblings = (can_split or uuid is not None) and len(siblings) > 1
    if not (mode in _PARTITIONS_BY_MODE or has_siblings or (can_split and index > 0)):
        return Place(gpu.address)
    sees_all = has_siblings and peers.are_all
    sees_all &= sorted(map(_index, siblings)) == list(range(len(siblings)))
    return Place(card, index, _PARTITIONS_BY_MODE.get(mode) or (len(siblings) if sees_all else None))


def _index(gpu: Gpu) -> int:
    """Read a partition's index from the function's bits, or with some drivers from the top four."""
    return (gpu.location or 0) >> 28 or gpu.address.function
