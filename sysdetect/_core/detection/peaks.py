"""Asking a plugin's tables for the peaks of devices, whether those were detected or read from a file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ..base.record import keys_of, merged
from ..model.devices import Accelerator, Device, Peripheral
from ..model.pci import PciCard
from ..model.peaks import Explain
from ..model.plugin import claim_on
from .loading import Loaded, check_value
from .mistakes import as_unavailable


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


def peaks_of_card(
    plugins: Iterable[Loaded], card: PciCard, name: str | None, explain: Explain
) -> Accelerator:
    """Ask the plugin that claims a card for the peaks of the whole card, which its runtime does not list."""
    for loaded in plugins:
        if knows_peaks(loaded) and claim_on(card, loaded.plugin):
            stand_in = merged(loaded.plugin.record(), Accelerator(name=name, pci_address=card.pci_address))
            return merged(Accelerator(), *add_peaks(loaded, [stand_in], [card], explain))
    return Accelerator(name=name)


def _checked(answer: Any, device: Device) -> Device:
    if not isinstance(answer, Device) or type(answer) is not type(device):
        raise TypeError(f"sysdetect_add_peaks gave {type(answer).__name__}, not {type(device).__name__}")
    before = vars(device)
    for name, key in keys_of(answer).items():
        if (value := getattr(answer, name)) is not before.get(name):
            check_value(value, key.type, name)
    return answer
