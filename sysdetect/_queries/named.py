"""Finding a peripheral by what people call it: cuda.0, mlx5_0, eth0 or its PCI address."""

from .._core.base.errors import InputError, unknown_name
from .._core.handles import device_at, handles_named
from .._core.model.answers import DeviceRef, Near
from .._core.model.devices import Device, NetworkAdapter, Peripheral
from .._core.model.pci import KNOWN_TYPES, PciAddress
from .._system import System, devices_of, hidden_devices_of
from .completeness import require_all
from .join import place_of


def peripheral_of(system: System, near: Near) -> Peripheral:
    if not (place := place_of(system, _named(system, near) if isinstance(near, str) else near)):
        raise InputError(f"{name_of(near)} is no peripheral, so it has no place in the machine")
    return place


def name_of(near: Near) -> str:
    return str(near if isinstance(near, str | DeviceRef) else getattr(near, "name", None) or "the device")


def _named(system: System, text: str) -> Device:
    system, (type_name, dot, index) = system, text.partition(".")
    ports = {
        name: port
        for port in reversed(devices_of(system, NetworkAdapter))
        for name in (*(port.bond_members or ()), port.rdma_name, port.interface, port.name)
        if name
    }
    if text in ports:
        return ports[text]
    if address := PciAddress.parse(text):
        return _at_address(system, str(address))
    if type_name not in {*system.device_types, *KNOWN_TYPES} and not dot:
        require_all(system, NetworkAdapter)
        raise unknown_name("device", text, [*system.device_types, *sorted(ports)])
    if dot and not (index.isdecimal() and len(index) < 10):
        raise InputError(f"write a device as TYPE.INDEX, such as cuda.0, not {text!r}")
    (handle,) = handles_named(system.device_types, [type_name])
    return device_at(handle, int(index or 0))


def _at_address(system: System, address: str) -> Peripheral:
    listed = (*devices_of(system, Peripheral), *hidden_devices_of(system, Peripheral))
    for device in (*listed, *(system.host.pci_cards or ())):
        if device.pci_address == address:
            return device
    require_all(system, Peripheral)
    raise InputError(f"no card or adapter was detected at {address}")
