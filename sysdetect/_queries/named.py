"""Finding a peripheral by what people call it: cuda.0, mlx5_0, eth0 or its PCI address."""

from .._core.base.errors import InputError, unknown_name
from .._core.handles import device_at, handles_named
from .._core.model.answers import DeviceRef, Near
from .._core.model.devices import Device, NetworkAdapter, Peripheral
from .._core.model.inventory import devices_of
from .._core.model.pci import KNOWN_TYPES, PciAddress
from .completeness import require_all
from .hardware import Hardware


def peripheral_of(hardware: Hardware, near: Near) -> Peripheral:
    if not (place := hardware.place_of(_named(hardware, near) if isinstance(near, str) else near)):
        raise InputError(f"{name_of(near)} is no peripheral, so it has no place in the machine")
    return place


def name_of(near: Near) -> str:
    return str(near if isinstance(near, str | DeviceRef) else getattr(near, "name", None) or "the device")


def _named(hardware: Hardware, text: str) -> Device:
    inventory, (type_name, dot, index) = hardware.inventory, text.partition(".")
    ports = {
        name: port
        for port in reversed(devices_of(inventory, NetworkAdapter))
        for name in (*(port.bond_members or ()), port.rdma_name, port.interface, port.name)
        if name
    }
    if text in ports:
        return ports[text]
    if address := PciAddress.parse(text):
        return _at_address(hardware, str(address))
    if type_name not in {*inventory.device_types, *KNOWN_TYPES} and not dot:
        require_all(hardware, NetworkAdapter)
        raise unknown_name("device", text, [*inventory.device_types, *sorted(ports)])
    if dot and not (index.isdecimal() and len(index) < 10):
        raise InputError(f"write a device as TYPE.INDEX, such as cuda.0, not {text!r}")
    (handle,) = handles_named(inventory, [type_name])
    return device_at(handle, int(index or 0))


def _at_address(hardware: Hardware, address: str) -> Peripheral:
    hidden = (device for handle in hardware.types.values() for device in handle.hidden_devices)
    known = (*devices_of(hardware.inventory, Peripheral), *hidden, *(hardware.inventory.host.pci_cards or ()))
    for device in known:
        if isinstance(device, Peripheral) and device.pci_address == address:
            return device
    require_all(hardware, Peripheral)
    raise InputError(f"no card or adapter was detected at {address}")
