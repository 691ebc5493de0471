"""A file's PCI tree: where its devices are, its cards, and its network ports."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, NamedTuple

import attrs

from ..._core.base.groups import grouped
from ..._core.base.record import keys_of, merged
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Device, NetworkAdapter, PcieLink, Peripheral
from ..._core.model.pci import THUNDERBOLT_BRIDGES, PciAddress, PciCard, is_of_class, link_bandwidth
from ..._core.model.plugin import Plugin
from .infos import OF_CARDS, OF_PORTS, mark_untold, matches_name, read_infos
from .topology import Element, Topology, amount, count, members

_PCI_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):([0-9a-f]{4})\]", re.IGNORECASE)
_BUSES = re.compile(r"([0-9a-f]{4,8}):\[([0-9a-f]{2})-", re.IGNORECASE)
_SLINGSHOT_DEVICE = re.compile(r"cxi\d+")
# The `osdev_type` of interfaces and of RDMA devices, up to version 2. Version 3 has a bit for each.
NETWORK_TYPE, RDMA_TYPE = 2, 3
_NETWORK_BIT, _RDMA_BIT = 16, 32
INTERFACE, RDMA_DEVICE = "an interface", "an RDMA device"
# A NUMA node and CPUs, either of which may be unknown.
_Home = tuple[int | None, tuple[int, ...] | None]
_PORT_STATE = re.compile(r"Port(\d{1,3})State")
_ACTIVE = ("4", "5")
_INFINIBAND_CLASSES = (0x0207, 0x0280, 0x0C06)
_ETHERNET_CLASS = 0x0200
_MAC_LAYERS = {6: "Ethernet", 20: "InfiniBand"}


class Holder(NamedTuple):
    """A PCI function with its OS devices, or the OS devices of one thing that the file shows on no bus."""

    element: Element
    # Without an address and of class 0, where it is on no bus.
    card: PciCard
    devices: list[Element]

    @property
    def place(self) -> Peripheral:
        return merged(Peripheral(), self.card)


def holders_of(topology: Topology, cpu: Cpu) -> list[Holder]:
    """List them in the bus's order."""
    locate_home = cache(partial(_locate_home, topology, cpu))
    holders = []
    for element in topology.objects["PCIDev"]:
        kind, vendor_id, device_id = element.get("pci_type", _parse_type) or (0, 0, 0)
        card = PciCard(
            class_code=kind << 8,
            vendor_id=vendor_id or None,
            device_id=device_id or None,
            product_name=element.infos.get("PCIDevice") or None,
            pci_address=element.get("pci_busid", _parse_address),
            **_read_place(topology, element, locate_home),
        )
        if own := read_infos(element, element.infos, PciCard, OF_CARDS):
            card = attrs.evolve(card, **own)
        devices = [child for child in element.children if child.type == "OSDev"]
        holders.append(Holder(element, mark_untold(card, *own.keys() & {"driver"}), devices))
    holders.sort(key=lambda holder: PciAddress.parse(holder.card.pci_address) or ())
    for devices in _group_loose_devices(topology):
        card = PciCard(class_code=0, **_read_place(topology, devices[0], locate_home))
        holders.append(Holder(devices[0], card, devices))
    return holders


def role_of(device: Element, version: int) -> str:
    """Tell what an OS device is: an `INTERFACE`, an `RDMA_DEVICE`, or else the start of its name."""
    kind, name = device.get("osdev_type", count) or 0, device.attributes.get("name", "")
    # hwloc calls Slingshot's own device an interface.
    if (kind & _RDMA_BIT if version > 2 else kind == RDMA_TYPE) or _SLINGSHOT_DEVICE.fullmatch(name):
        return RDMA_DEVICE
    if kind & _NETWORK_BIT if version > 2 else kind == NETWORK_TYPE:
        return INTERFACE
    return re.split(r"\d", name, maxsplit=1)[0]


def _group_loose_devices(topology: Topology) -> Iterator[list[Element]]:
    """Group the OS devices that hang from no PCI function, as all do in a file of `lstopo --filter pci:none`.

    Those of one function stand together, so a further one of the same role begins the next group.
    """
    for parent, devices in grouped(topology.objects["OSDev"], topology.parents.get).items():
        # Where the file has functions, a device that hangs from a bridge has been misplaced.
        is_bridge_in_place = parent and parent.type == "Bridge" and not topology.objects["PCIDev"]
        if not (is_bridge_in_place or (parent and "cpuset" in parent.attributes)):
            continue
        group: dict[str, Element] = {}
        for device in devices:
            role = role_of(device, topology.version)
            if role in group:
                yield list(group.values())
                group = {}
            group[role] = device
        yield list(group.values())


def _read_place(
    topology: Topology, element: Element, locate_home: Callable[[Element], _Home]
) -> dict[str, Any]:
    above = list(topology.ancestors(element))
    node, cpus = locate_home(next((each for each in above if "cpuset" in each.attributes), topology.root))
    bridges = [each for each in reversed(above) if each.type == "Bridge"]
    path = [each for each in bridges if "pci_busid" in each.attributes]
    host_bridge = next((each.get("bridge_pci", _parse_buses) for each in bridges if each not in path), None)
    speeds = [round((each.get("pci_link_speed", amount) or 0) * 10**9) or None for each in (*path, element)]
    addresses = [str(each.get("pci_busid", _parse_address)) for each in path]
    tunnels = [n for n in range(1, len(path)) if _ends_a_tunnel(path[n], speeds[n])]
    for n in tunnels:
        speeds[n - 1] = speeds[n] = None
    links = tuple(PcieLink(pci_address=addresses[n], is_tunnel=True) for n in tunnels)
    return {
        **({"pcie_links": links} if links else {}),
        "numa_node": node,
        "local_cpus": cpus,
        "pci_host_bridge": host_bridge,
        "pci_path": tuple(addresses) if host_bridge else None,
        "pci_bandwidths": tuple(speeds) if any(speeds) else None,
    }


def _ends_a_tunnel(bridge: Element, speed: int | None) -> bool:
    if not speed or speed > (link_bandwidth(generation=1, width=4) or 0):
        return False
    _, *ids = bridge.get("pci_type", _parse_type) or (0, 0, 0)
    return tuple(ids) in THUNDERBOLT_BRIDGES


def _locate_home(topology: Topology, cpu: Cpu, home: Element) -> _Home:
    """Find the node and the CPUs of what hangs from an object, which may lie outside the file's job."""
    cpus, nodeset = members(topology.cpus_of(home)), home.mask("nodeset")
    if not cpus:
        nodes = [node.id for node in cpu.numa_nodes if nodeset >> node.id & 1 and node.kind in (None, "dram")]
        # A job that may not use a node's memory lacks the node's own object too.
        ids = nodes if nodeset else members(home.mask("complete_nodeset"))
        return ids[0] if len(ids) == 1 else None, members(home.mask("complete_cpuset")) or None
    nodes = [node.id for node in cpu.numa_nodes if not set(cpus).isdisjoint(node.cpus)]
    if _has_nodes_out_of_sight(topology, home):
        return None, None if home is topology.root else cpus
    return nodes[0] if len(nodes) == 1 else None, cpus


def _has_nodes_out_of_sight(topology: Topology, home: Element) -> bool:
    """Tell whether an object also holds nodes whose CPUs the file lacks, so that a device may be on those."""
    lacking = home.mask("complete_cpuset") & ~topology.online
    for node in topology.objects["NUMANode"]:
        above = list(topology.ancestors(node))
        if home in above and not topology.cpus_of(node):
            # `lstopo --restrict` forgets the CPUs, but only such a node has none inside a package.
            if node.mask("complete_cpuset") or any(each.type in ("Package", "Socket") for each in above):
                return True
        elif topology.cpus_of(node):
            lacking &= ~node.mask("complete_cpuset")
    # Where the job may not use their memory either, the nodes themselves are gone.
    return bool(lacking and home.mask("complete_nodeset") & ~home.mask("nodeset"))


def _parse_type(text: str) -> tuple[int, ...]:
    if not (match := _PCI_TYPE.match(text)):
        raise ValueError("it is no class with ids")
    return tuple(int(part, 16) for part in match.groups())


def _parse_address(text: str) -> str:
    if not (address := PciAddress.parse(text)):
        raise ValueError("it is no PCI address")
    return str(address)


def _parse_buses(text: str) -> str:
    if not (match := _BUSES.match(text)):
        raise ValueError("it is no range of buses")
    return f"{match[1]}:{match[2]}".lower()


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
        has_subtype = any(device.attributes.get("subtype", "") == backend.subtype for device in devices)
        if has_name or has_subtype or any(fnmatchcase(ids, pattern) for pattern in backend.pci_ids):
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
