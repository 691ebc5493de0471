"""A file's network ports, each once under both of its names."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import attrs

from ..._core.base.groups import grouped
from ..._core.base.record import keys_of, merged
from ..._core.model.devices import Device, NetworkAdapter
from ..._core.model.pci import PciCard, is_of_class
from ..._core.model.plugin import Plugin
from .elements import Element, count
from .infos import OF_PORTS, matches_name, read_infos
from .read_pci import INTERFACE, RDMA_DEVICE, Holder, role_of

_PORT_STATE = re.compile(r"Port(\d{1,3})State")
_ACTIVE = ("4", "5")
_INFINIBAND_CLASSES = (0x0207, 0x0280, 0x0C06)
_ETHERNET_CLASS = 0x0200
_MAC_LAYERS = {6: "Ethernet", 20: "InfiniBand"}


def read_ports(holder: Holder, plugin: Plugin, version: int) -> Iterator[Device]:
    ignored = [backend for backend in plugin.hwloc if backend.is_ignored]
    devices = (each for each in holder.devices if not any(matches_name(backend, each) for backend in ignored))
    by_role = grouped(devices, lambda device: role_of(device, version))
    interfaces, rdma_devices = by_role.get(INTERFACE, []), by_role.get(RDMA_DEVICE, [])
    for rdma in rdma_devices:
        numbers = sorted(int(match[1]) for match in map(_PORT_STATE.fullmatch, rdma.infos) if match)
        for number in numbers or [1]:
            yield _read_port(holder, plugin, _take_interface(holder, interfaces, number), rdma, number)
    for interface in interfaces:
        # Beside an InfiniBand port, a further interface is one of its partitions.
        if not (rdma_devices and _layer_by_address(interface) == "InfiniBand"):
            yield _read_port(holder, plugin, interface, None, 0)


def _take_interface(holder: Holder, interfaces: list[Element], number: int) -> Element | None:
    """Take out the interface of an RDMA port. Within one function, one that names no port will do."""
    numbers = (number, None) if holder.card.pci_address else (number,)
    for interface in interfaces:
        if interface.get("Port", count) in numbers:
            interfaces.remove(interface)
            return interface
    return None


def _read_port(
    holder: Holder, plugin: Plugin, interface: Element | None, rdma: Element | None, number: int
) -> Device:
    devices = [each for each in (rdma, interface) if each]
    infos = {name.removeprefix(f"Port{number}"): text for name, text in rdma.infos.items()} if rdma else {}
    infos |= interface.infos if interface else {}
    values: dict[str, Any] = {
        "link_layer": _guess_layer(holder.card, interface, rdma, infos.get("LID")),
        "is_up": infos["State"] in _ACTIVE if infos.get("State") else None,
        "interface": _name(interface),
        "rdma_name": _name(rdma),
        "rdma_port": number or None,
    }
    values |= _implied_values(plugin, holder.card, devices)
    values |= read_infos(devices[0], infos, NetworkAdapter, OF_PORTS)
    is_named_by_rdma = rdma and (not interface or values["link_layer"] in ("InfiniBand", "Omni-Path"))
    values["name"] = f"{_name(rdma)}:{number}" if is_named_by_rdma else _name(interface)
    return attrs.evolve(merged(plugin.record(), holder.place), **values)


def _implied_values(plugin: Plugin, function: PciCard, devices: list[Element]) -> dict[str, str]:
    """Ask the plugin's back ends what a port's names and ids imply."""
    ids, values = f"{function.vendor_id or 0:04x}:{function.device_id or 0:04x}", dict[str, str]()
    for backend in reversed(plugin.hwloc):
        has_name = any(matches_name(backend, device) for device in devices)
        if has_name or any(fnmatchcase(ids, pattern) for pattern in backend.pci_ids):
            values |= backend.values or {}
    return {name: value for name, value in values.items() if name in keys_of(plugin.record)}


def _guess_layer(
    function: PciCard, interface: Element | None, rdma: Element | None, lid: str | None
) -> str | None:
    is_infiniband = rdma is not None and is_of_class(function.class_code, _INFINIBAND_CLASSES)
    # Only a subnet manager gives a port a number above 1, though Intel's RoCE ports say 1.
    has_lid = lid not in (None, "0x0", "0x1", "0xffff")
    if is_infiniband and has_lid:
        return "InfiniBand"
    if interface and (layer := _layer_by_address(interface)):
        return layer
    if is_infiniband or has_lid:
        return "InfiniBand"
    return "Ethernet" if is_of_class(function.class_code, [_ETHERNET_CLASS]) else None


def _layer_by_address(interface: Element) -> str | None:
    return _MAC_LAYERS.get(interface.infos.get("Address", "").count(":") + 1)


def _name(element: Element | None) -> str | None:
    return element.attributes.get("name") or None if element else None
