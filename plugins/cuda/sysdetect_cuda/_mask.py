"""CUDA_VISIBLE_DEVICES as the driver reads it, for when there is no libcuda to apply it."""

import re
from collections.abc import Sequence

from ._answers import Card
from ._device import CudaDevice

# As strtol does, the driver reads a number and ignores what follows it.
_INDEX = r"\s*([+-]?\d{1,9})"


def apply_mask(mask: str | None, cards: Sequence[Card]) -> list[CudaDevice]:
    """List the visible devices in order."""
    if mask is None:
        return [device for card in cards for device in card.devices]
    visible: dict[int, tuple[CudaDevice, bool]] = {}
    for entry in mask.split(","):
        if not (devices := _by_uuid(entry, cards) if is_uuid(entry) else _by_index(entry, cards)):
            break
        if id(devices[0]) in visible:
            # The driver refuses a list that repeats an index or a UUID.
            if visible[id(devices[0])][1] == is_uuid(entry):
                return []
            break
        # A card in MIG mode stands for its first slice.
        visible[id(devices[0])] = devices[0], is_uuid(entry)
    return [device for device, _ in visible.values()]


def is_uuid(entry: str) -> bool:
    return entry.upper().startswith(("GPU-", "MIG-"))


def repeats_an_entry(mask: str) -> bool:
    entries = [
        int(match[1]) if (match := re.match(_INDEX, entry)) else entry.upper() for entry in mask.split(",")
    ]
    return len(set(entries)) < len(entries)


def _by_index(entry: str, cards: Sequence[Card]) -> Sequence[CudaDevice]:
    match = re.match(_INDEX, entry)
    return cards[int(match[1])].devices if match and 0 <= int(match[1]) < len(cards) else ()


def _by_uuid(entry: str, cards: Sequence[Card]) -> Sequence[CudaDevice]:
    matches = [
        card.devices if device is card.whole else [device]
        for card in cards
        for device in (card.whole, *card.slices)
        if len(entry) > len("GPU-") and (device.uuid or "").upper().startswith(entry.upper())
    ]
    return matches[0] if len(matches) == 1 else ()


def mask_entries(mask: str | None, devices: list[CudaDevice], *, is_cudas_order: bool) -> list[str | None]:
    """Find what selects each device in a new mask. Numbers are best, since many programs read no UUIDs."""
    # CUDA numbers the fastest card first, and equal ones as the bus does.
    is_ordered = is_cudas_order or mask is not None or len({device.name for device in devices}) == 1
    entries = list(map(str, range(len(devices)))) if mask is None else mask.split(",")
    present = dict(enumerate(map(str.strip, entries))) if is_ordered else {}
    # The user's own entries mean what they meant. Ours must mean the same to NVML, which follows the bus.
    addresses = [device.pci_address for device in devices if device.pci_address]
    is_plain = mask is not None or (
        addresses == sorted(addresses) and all(d.nvml_index in (None, n) for n, d in enumerate(devices))
    )
    if is_plain and not any(device.mig_enabled or " MIG " in (device.name or "") for device in devices):
        return [present.get(ordinal) or device.uuid for ordinal, device in enumerate(devices)]
    return [device.uuid or present.get(ordinal) for ordinal, device in enumerate(devices)]
