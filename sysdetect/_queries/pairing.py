"""Which device of one system is which of another's, and which are gone or new."""

from collections import Counter
from collections.abc import Sequence

from .._core.model.devices import Accelerator, Device, Peripheral, shown_name

_Names = tuple[str, ...]


def pair_devices(old: Sequence[Device], new: Sequence[Device]) -> list[tuple[int, int]]:
    """Pair devices by position; or by identity, where a card has come or gone and its siblings have moved."""
    by_position = [(index, index) for index in range(min(len(old), len(new)))]
    if not differ_in_cards(old, new):
        return by_position
    return _pair_by_identity(old, new) or by_position


def differ_in_cards(old: Sequence[Device], new: Sequence[Device]) -> bool:
    """Tell whether a card has come or gone. With equal counts, one may have come and another gone."""
    return len(old) != len(new) or bool(_pair_around_a_swap(old, new))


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


def _pair_around_a_swap(old: Sequence[Device], new: Sequence[Device]) -> list[tuple[int, int]] | None:
    """Pair by slot, if one machine has kept some cards in their slots, and has others in other slots.

    Only UUIDs show that it is one machine. Equal machines may number their buses differently.
    """
    uuids = [set(map(_uuid_of, side)) - {None} for side in (old, new)]
    before, after = ({_place_of(device): index for index, device in enumerate(side)} for side in (old, new))
    if uuids[0] == uuids[1] or None in before or None in after or before.keys() == after.keys():
        return None
    pairs = [(before[place], after[place]) for place in before if place in after]
    has_kept_one = any(_uuid_of(old[first]) == _uuid_of(new[second]) is not None for first, second in pairs)
    return pairs if has_kept_one else None


def _pair_by_identity(old: Sequence[Device], new: Sequence[Device]) -> list[tuple[int, int]] | None:
    """Find each device of the shorter list in the longer. A boot without one card may renumber the rest."""
    for identity in (_uuid_of, _place_of):
        before, after = (
            {identity(device): index for index, device in enumerate(side)} for side in (old, new)
        )
        shared = [key for key in before if key in after and key is not None]
        if len(shared) == min(len(old), len(new)):
            return [(before[key], after[key]) for key in shared]
    return _pair_around_a_swap(old, new)


def _uuid_of(device: Device) -> object:
    return (device.uuid, device.partition) if isinstance(device, Accelerator) and device.uuid else None


def _place_of(device: Device) -> object:
    if isinstance(device, Peripheral) and device.pci_address:
        return device.pci_address, getattr(device, "partition", None), getattr(device, "rdma_port", None)
    return None


def name_of(device: Device) -> str:
    address = device.pci_address if isinstance(device, Peripheral) else None
    return " at ".join(filter(None, (shown_name(device), address))) or "a device"
