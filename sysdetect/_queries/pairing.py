"""Which device of one system is which of another's, and which are gone or new."""

from collections import Counter
from collections.abc import Sequence

from .._core.model.devices import Accelerator, Device, Peripheral, shown_name

_Names = tuple[str, ...]


def pair_devices(old: Sequence[Device], new: Sequence[Device]) -> list[tuple[int, int]]:
    """Pair devices by position; or by identity, where a card has come or gone and its siblings have moved."""
    by_position = [(index, index) for index in range(min(len(old), len(new)))]
    return by_position if len(old) == len(new) else _pair_by_identity(old, new) or by_position


def name_unpaired(old: Sequence[Device], new: Sequence[Device]) -> tuple[_Names, _Names]:
    """Name the devices that only one side has, or only their models if nothing tells which they are."""
    pairs = _pair_by_identity(old, new)
    if pairs is None:
        before, after = (Counter(shown_name(device) or "a device" for device in side) for side in (old, new))
        return tuple((before - after).elements()), tuple((after - before).elements())
    paired = dict(pairs)
    gone = (device for index, device in enumerate(old) if index not in paired)
    added = (device for index, device in enumerate(new) if index not in paired.values())
    return tuple(map(name_of, gone)), tuple(map(name_of, added))


def _pair_by_identity(old: Sequence[Device], new: Sequence[Device]) -> list[tuple[int, int]] | None:
    """Find each device of the shorter list in the longer. A boot without one card may renumber the rest."""
    for identity in (_uuid_of, _place_of):
        before, after = (
            {identity(device): index for index, device in enumerate(side)} for side in (old, new)
        )
        shared = [key for key in before if key in after and key is not None]
        if len(shared) == min(len(old), len(new)):
            return [(before[key], after[key]) for key in shared]
    return None


def _uuid_of(device: Device) -> object:
    return (device.uuid, device.partition) if isinstance(device, Accelerator) and device.uuid else None


def _place_of(device: Device) -> object:
    if isinstance(device, Peripheral) and device.pci_address:
        return device.pci_address, getattr(device, "partition", None), getattr(device, "rdma_port", None)
    return None


def name_of(device: Device) -> str:
    address = device.pci_address if isinstance(device, Peripheral) else None
    return " at ".join(filter(None, (shown_name(device), address))) or "a device"
