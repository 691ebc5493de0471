"""A type's devices as the machine has them, whatever this process is given. Comparisons rest on these."""

from typing import NamedTuple

from .._core.base.record import copy_with, keys_of, merged
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, NetworkAdapter, has_answered
from .._core.model.pci import PciAddress
from .._core.model.status import Status
from .._system import System
from .join import is_card_of_its_own, physical_devices_of

_LISTS = ("devices", "hidden_devices")


class Listed(NamedTuple):
    device: Device
    # Its list in the handle and its index there. A view that the type would have of a hidden card has none.
    steps: tuple[str, int] | None

    @property
    def is_hidden(self) -> bool:
        return self.steps is None or self.steps[0] != "devices"


def machine_devices(system: System, handle: DeviceType) -> list[Listed] | None:
    """List a type's offered and hidden devices, accelerators in the bus's order. None if it cannot tell."""
    listed = [Listed(d, (name, n)) for name in _LISTS for n, d in enumerate(getattr(handle, name))]
    declaration = declaration_of(handle)
    if not listed and (handle.is_withheld or handle.status is Status.HIDDEN):
        return None
    if issubclass(declaration.record, NetworkAdapter):
        return _ports(listed)
    if not issubclass(declaration.record, Accelerator):
        return listed
    listed = [part for each in listed if has_answered(each.device) for part in _parts(system, handle, each)]
    if not (declaration.is_native or handle.hidden_devices):
        if (unseen := _views_of_hidden_cards(system, handle)) is None:
            return None
        listed += unseen
    return sorted(listed, key=_bus_order)


def _views_of_hidden_cards(system: System, handle: DeviceType) -> list[Listed] | None:
    """OpenCL does not tell what a mask hides. It has as many views of a hidden card as of an offered one."""
    # Vulkan obeys no such mask, and lists those cards itself.
    own = {device.pci_address for device in handle.devices if isinstance(device, Accelerator)} - {None}
    unseen = []
    for runtime in system.device_types.values():
        hidden = [device for device in runtime.hidden_devices if isinstance(device, Accelerator)]
        if not hidden:
            continue
        if not runtime.devices:
            return None
        siblings = (each for each in physical_devices_of(system) if each.views[0].type_name == runtime.name)
        view_count = sum(view.type_name == handle.name for each in siblings for view in each.views)
        places = [Accelerator(pci_address=d.pci_address, partition=d.partition) for d in hidden]
        for _ in range(view_count // len(runtime.devices)):
            unseen += [Listed(place, None) for place in places if place.pci_address not in own]
    return unseen


def devices_of_cards(system: System, handle: DeviceType) -> list[Device]:
    """List each card's devices once, by its native runtime. A closed one takes its model's figures."""
    listed = machine_devices(system, handle) or [Listed(d, ("devices", 0)) for d in handle.devices]
    if not declaration_of(handle).is_native:
        own = (each.device for each in listed if each.steps)
        return [d for d in own if not isinstance(d, Accelerator) or is_card_of_its_own(system, d)]
    return [
        _like_its_model(system, handle, each.device) if each.is_hidden else each.device for each in listed
    ]


def _ports(listed: list[Listed]) -> list[Listed]:
    """List ports in the bus's order. A closed RoCE device and its offered interface are one."""
    ports = [(each, each.device) for each in listed if isinstance(each.device, NetworkAdapter)]
    closed = {port.interface for each, port in ports if each.is_hidden} - {None}
    ports.sort(key=lambda pair: (PciAddress.parse(pair[1].pci_address) or (), pair[1].rdma_port or 0))
    return [each for each, port in ports if each.is_hidden or port.interface not in closed]


def _bus_order(listed: Listed) -> tuple[object, ...]:
    device = listed.device
    if isinstance(device, Accelerator) and (address := PciAddress.parse(device.pci_address)):
        return 0, address, device.partition or 0
    return (1,)


def _parts(system: System, handle: DeviceType, listed: Listed) -> list[Listed]:
    """Split a closed card as an offered one of its model is split, since only its driver would tell."""
    card = listed.device
    if not (listed.is_hidden and isinstance(card, Accelerator)):
        return [listed]
    if card.memory_size or card.partition is not None:
        return [listed]
    twins = _twins(system, handle, card)
    parts = [twin.partition for twin in twins if twin.pci_address == twins[0].pci_address]
    return [Listed(copy_with(card, partition=n), listed.steps) for n in parts if n is not None] or [listed]


def _twins(system: System, handle: DeviceType, device: Accelerator) -> list[Accelerator]:
    """List the offered devices of a device's model. Without the bus, any may be."""
    cards = system.host.pci_cards or ()
    chips = {card.pci_address: (card.vendor_id, card.device_id) for card in cards}
    offered = [other for other in handle.devices if isinstance(other, Accelerator) and has_answered(other)]
    of_chip = [other for other in offered if chips.get(other.pci_address) == chips.get(device.pci_address)]
    return [other for other in offered if other.name == device.name] or of_chip


def _like_its_model(system: System, handle: DeviceType, device: Device) -> Device:
    """Replace a device that is known only in part by an offered one of its model, put in its place."""
    if not isinstance(device, Accelerator):
        return device
    twins = _twins(system, handle, device)
    facts = [name for name, key in keys_of(device).items() if key.scope == "hardware"]
    if not twins or all(getattr(device, n) == getattr(merged(device, twins[0]), n) for n in facts):
        return device
    own = {name: getattr(device, name) for name in ("numa_node", "local_cpus", "partition", "links")}
    return copy_with(twins[0], **{name: value for name, value in own.items() if value is not None})
