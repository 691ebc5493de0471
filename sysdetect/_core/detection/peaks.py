"""Asking a plugin's tables for the peaks of devices, whether those were detected or read from a file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ..base.record import keys_of
from ..model.devices import Device, Peripheral
from ..model.pci import PciCard
from ..model.peaks import Explain
from .loading import Loaded, as_unavailable, check_value


def knows_peaks(loaded: Loaded) -> bool:
    return bool(loaded.hooks.sysdetect_add_peaks.get_hookimpls())


def add_peaks(
    loaded: Loaded, devices: Sequence[Device], cards: Iterable[PciCard], explain: Explain
) -> list[Device]:
    """Give the devices with their peaks. A hook that fails costs only those."""
    card_at = {card.pci_address: card for card in cards if card.pci_address}
    addresses = [device.pci_address if isinstance(device, Peripheral) else None for device in devices]
    counts = Counter(filter(None, addresses))
    rated = []
    for device, address in zip(devices, addresses, strict=True):
        place = {"card": card_at.get(address or ""), "partition_count": counts[address or ""] or 1}
        try:
            answer = loaded.hooks.sysdetect_add_peaks(device=device, explain=explain, **place)
            rated.append(device if answer is None else _checked(answer, device))
        except Exception as error:
            explain("peak_*", as_unavailable(error).reason)
            rated.append(device)
    return rated


def _checked(answer: Any, device: Device) -> Device:
    if not isinstance(answer, Device) or type(answer) is not type(device):
        raise TypeError(f"sysdetect_add_peaks gave {type(answer).__name__}, not {type(device).__name__}")
    before = vars(device)
    for name, key in keys_of(answer).items():
        if (value := getattr(answer, name)) is not before.get(name):
            check_value(value, key.type, name)
    return answer
