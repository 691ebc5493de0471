"""A type's devices as the machine has them, whatever this process is given. Comparisons rest on these."""

from typing import NamedTuple

import attrs

from .._core.base.record import (
    copy_with,
    is_absent,
    keep_undeclared,
    keys_of,
    merged,
    undeclared_values,
    values_of,
)
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, NetworkAdapter, Peripheral, has_answered
from .._core.model.pci import PciAddress, driver_fault
from .._core.model.status import Status
from .._system import System, once_per_system
from .join import physical_devices_of

_LISTS = ("devices", "hidden_devices")
_OF_THE_PLACE = ("numa_node", "local_cpus", "partition", "links")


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
    return sorted(_on_their_cards(system, handle, listed), key=lambda each: bus_order(each.device))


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


@once_per_system
def whole_machine(system: System) -> System:
    """Give the system that a process would find to which no mask, scheduler or container hides a card.

    A type that had hidden devices is in the bus's order. A closed one has the figures of one of its model.
    """
    handles = {name: _with_hidden_devices(system, handle) for name, handle in system.device_types.items()}
    is_unchanged = all(handles[name] is handle for name, handle in system.device_types.items())
    return system if is_unchanged else attrs.evolve(system, device_types=handles)


@once_per_system
def machine_to_judge(system: System) -> System:
    """Give the whole machine for a health check, where a card that may be dead does not count."""
    handles = dict(system.device_types)
    for name, handle in system.device_types.items():
        kept = tuple(d for d in handle.hidden_devices if not getattr(d, "lacks_device_file", None))
        if len(kept) < len(handle.hidden_devices):
            handles[name] = copy_with(handle, hidden_devices=kept)
    return whole_machine(attrs.evolve(system, device_types=handles))


def _with_hidden_devices(system: System, handle: DeviceType) -> DeviceType:
    # That this user may open no device at all is a fault of the node's.
    is_refused = handle.status is Status.NO_PERMISSION and not handle.is_withheld
    if is_refused or issubclass(declaration_of(handle).record, NetworkAdapter):
        return handle
    is_windows = system.host.os == "Windows"
    cards = (card for card in system.host.pci_cards or () if not is_absent(card, "driver"))
    undriven = {card.pci_address for card in cards if driver_fault(card, is_windows=is_windows)} - {None}

    def is_out_of_order(device: Device) -> bool:
        return getattr(device, "pci_address", None) in undriven or getattr(device, "available", None) is False

    every = machine_devices(system, handle) or ()
    listed = [each for each in every if not (each.is_hidden and is_out_of_order(each.device))]
    if not any(each.is_hidden for each in listed):
        return handle
    devices = [_like_its_model(system, handle, e.device) if e.is_hidden else e.device for e in listed]
    devices += [device for device in handle.devices if not has_answered(device)]
    outcome = {"status": Status.OK, "message": "", "is_withheld": None}
    return copy_with(handle, devices=tuple(devices), count=len(devices), hidden_devices=(), **outcome)


def _ports(listed: list[Listed]) -> list[Listed]:
    """List ports in the bus's order. A closed RoCE device and its offered interface are one."""
    ports = [(each, each.device) for each in listed if isinstance(each.device, NetworkAdapter)]
    closed = {port.interface for each, port in ports if each.is_hidden} - {None}
    ports.sort(key=lambda pair: (PciAddress.parse(pair[1].pci_address) or (), pair[1].rdma_port or 0))
    return [each for each, port in ports if each.is_hidden or port.interface not in closed]


def bus_order(device: Device) -> tuple[object, ...]:
    """Sorts accelerators by their addresses, and leaves other devices in their order after them."""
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
    """Give a hidden device that is known only in part the hardware facts of an offered one of its model."""
    if not isinstance(device, Accelerator):
        return device
    if device.is_spare:
        device = copy_with(device, is_spare=None)
    twins = _twins(system, handle, device)
    if not twins:
        return device
    # By the handle's keys, which a snapshot has also where its plugin is missing.
    declaration, told = declaration_of(handle), values_of(device)
    facts = {n: value for n, value in values_of(twins[0]).items() if declaration.key(n).scope == "hardware"}
    known = (name for name, value in facts.items() if value is not None and not declaration.key(name).derived)
    if all(told.get(name) is not None for name in known):
        return device
    # The twin's links are as many, and lead to other peers.
    facts["links"] = twins[0].links and tuple(copy_with(link, peer=None) for link in twins[0].links)
    own = {name: value for name in _OF_THE_PLACE if (value := getattr(device, name)) is not None}
    record = device if type(device) is type(twins[0]) else merged(type(twins[0])(), device)
    declared = {name: value for name, value in facts.items() if name in keys_of(record)}
    copy = copy_with(record, **declared | own, product_name=twins[0].product_name)
    undeclared = {name: value for name, value in facts.items() if name not in declared}
    return keep_undeclared(copy, {**undeclared_values(record), **undeclared})


def _on_their_cards(system: System, handle: DeviceType, listed: list[Listed]) -> list[Listed]:
    """Place the devices of which a runtime knows only how many it has, on as many cards of one model."""
    addresses = [getattr(each.device, "pci_address", None) for each in listed]
    claimed = (card for card in system.host.pci_cards or () if handle.name in card.claimed_by)
    free = [card for card in claimed if card.pci_address not in addresses]
    nameless = [each for each, at in zip(listed, addresses, strict=True) if not at]
    has_hidden = any(each.is_hidden for each in nameless)
    if not has_hidden or len(free) != len(nameless) or len({card.device_id for card in free}) != 1:
        return listed
    place_names = keys_of(Peripheral).keys() - {*keys_of(Device), "product_name", "device_files"}
    placed = (
        each._replace(device=copy_with(each.device, **{name: getattr(card, name) for name in place_names}))
        for each, card in zip(nameless, free, strict=True)
    )
    return [*(each for each, at in zip(listed, addresses, strict=True) if at), *placed]
