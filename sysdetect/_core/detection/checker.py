"""Taking in a plugin's devices: checking each value, and adding what the bus tells."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import attrs

from ..base.errors import Mismatch
from ..base.record import Attr, keys_of, merged
from ..base.typed import choices_of, optional_of
from ..host.bus import Bus
from ..host.files import Journal
from ..host.host import Host
from ..model.devices import Device, Peripheral
from ..model.machine import core_record_of
from ..model.pci import PciCard
from ..model.plugin import Claim, claim_on
from ..model.status import Shortage, Status, Unavailable
from ..probes.probes import Probes
from .accounts import own_files
from .loading import Loaded, check_value
from .peaks import add_peaks, knows_peaks


class DeviceChecker:
    def __init__(self, host: Host, bus: Bus, journal: Journal, probes: Probes, loaded: Loaded) -> None:
        self._host, self._bus, self._journal, self._probes = host, bus, journal, probes
        self._loaded, self.plugin, self._hooks = loaded, loaded.plugin, loaded.hooks

    def accept(self, given: Iterable[Any]) -> tuple[Device, ...]:
        """Complete the devices that a plugin gave. Raises `Unavailable` for one of another record."""
        plugin, devices = self.plugin, []
        for index, device in enumerate(self.until_the_deadline(given)):
            if type(device) is not plugin.record:
                found, wanted = type(device).__name__, plugin.record.__name__
                raise Unavailable(Status.FAILED, f"sysdetect_detect gave {found} in the place of {wanted}")
            device = merged(device, plugin.common) if plugin.common else device
            device = self._drop_wrong_values(index, device)
            if self._probes.age is not None:
                device = self._drop_readings(device)
            devices.append(self._place(device) if isinstance(device, Peripheral) else device)
        return tuple(self._add_peaks(devices))

    def from_bus(self, card: PciCard) -> Device:
        """Make a device of a card that no driver lists, with what the plugin's files add."""
        record = self.plugin.record
        card = self._bus.placed(self._journal, card, [self.plugin])
        told = self._hooks.sysdetect_describe_card(host=self._host, card=card)
        product_name = card.product_name or self._host.product_name(str(card.pci_address))
        plain = Peripheral(name=card.name, product_name=product_name, pci_address=card.pci_address)
        if told and told.name:
            plain = Peripheral(pci_address=card.pci_address)
        return self.accept([merged(told or record(), plain)])[0]

    def until_the_deadline(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._journal.check_open()
            yield item

    def _add_peaks(self, devices: list[Device]) -> list[Device]:
        if not (devices and knows_peaks(self._loaded)):
            return devices
        cards = self._bus.claimed_cards(self._journal, self.plugin) if self.plugin.claims else None
        return add_peaks(self._loaded, devices, cards or (), self._host.explain)

    def _drop_wrong_values(self, index: int, device: Device) -> Device:
        values, keys = {}, keys_of(device)
        for name, value in vars(device).items():
            if name not in keys or value is keys[name].default:
                continue
            try:
                for annotation in _types_of(keys[name]):
                    value = check_value(value, annotation, name)
                values[name] = value
            except Exception as error:
                if shortage := Shortage.from_error(error):
                    raise shortage from None
                what = error if isinstance(error, Mismatch) else f"{name}: {type(error).__name__}"
                self._host.report(f"device {index} has a value of the wrong type in {what}", explains=name)
        return type(device)(**values)

    def _drop_readings(self, device: Device) -> Device:
        """Drop the values that waver, which are of no use from a moment ago."""
        readings = {name: key.default for name, key in keys_of(device).items() if key.scope == "live"}
        dropped = {name: value for name, value in readings.items() if name not in self._probes.kept_readings}
        return attrs.evolve(device, **dropped)  # type: ignore[arg-type]

    def _place(self, device: Peripheral) -> Peripheral:
        device = self._bus.locate(self._journal, device, self._claim_at(device.pci_address))
        if not (address := device.pci_address):
            return device
        if device.device_files is None and self._host.system == "linux":
            patterns = dict.fromkeys(claim.device_file for claim in self.plugin.claims if claim.device_file)
            if files := [path for pattern in patterns for path in own_files(self._host, address, pattern)]:
                device = attrs.evolve(device, device_files=tuple(files))
        if not (device.name or device.product_name):
            device = attrs.evolve(device, product_name=self._host.product_name(address))
        return device

    def _claim_at(self, address: str | None) -> Claim:
        """Find the claim on a card, but only if it may tell of switches on board, as this reads the bus."""
        if any(claim.own_switches is not None or claim.switch_ids for claim in self.plugin.claims):
            for card in self._bus.claimed_cards(self._journal, self.plugin) or ():
                if card.pci_address == address:
                    return claim_on(card, self.plugin) or Claim()
        return Claim()


@cache
def _types_of(key: Attr[Any]) -> tuple[Any, ...]:
    """List an attribute's type, and the core's for that name, since the core computes with its own."""
    of_core = keys_of(core_record_of(key.owner)).get(key.name)
    if not of_core or of_core.type == key.type or choices_of(optional_of(of_core.type)):
        return (key.type,)
    return key.type, of_core.type
