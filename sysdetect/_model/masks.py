"""The usual kind of mask: a list of indices, UUIDs or PCI addresses, joined by commas."""

from collections.abc import Sequence

from .devices import Accelerator

# Stands in an entry for the device's place among the rank's own.
POSITION = "{position}"
# A shorter start of a UUID, such as "GPU-", selects nothing.
_SHORTEST_UUID = 5


def parse_mask(mask: str, devices: Sequence[Accelerator]) -> list[int]:
    """The indices that a mask selects. The list ends at an entry that is invalid, repeated or ambiguous."""
    chosen: list[int] = []
    for entry in map(str.strip, mask.lower().split(",")):
        matches = [index for index, device in enumerate(devices) if _selects(entry, index, device)]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def _selects(entry: str, index: int, device: Accelerator) -> bool:
    if entry.isdecimal() and entry.lstrip("0") == str(index).lstrip("0"):
        return True
    is_uuid = len(entry) >= _SHORTEST_UUID and (device.uuid or "").lower().startswith(entry)
    return is_uuid or entry == device.pci_address
