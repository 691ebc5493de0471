"""Where a file's devices are, and its cards."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import attrs

from ..._core.base.groups import grouped
from ..._core.base.record import merged
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Peripheral
from ..._core.model.pci import PciAddress, PciCard
from .bitmaps import members
from .elements import Element, amount, count
from .infos import OF_CARDS, mark_untold, read_infos
from .topology import Topology

_PCI_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):([0-9a-f]{4})\]", re.IGNORECASE)
_BUSES = re.compile(r"([0-9a-f]{4,8}):\[([0-9a-f]{2})-", re.IGNORECASE)

_SLINGSHOT_DEVICE = re.compile(r"cxi\d+")
# The `osdev_type` of interfaces and of RDMA devices, up to version 2. Version 3 has a bit for each.
NETWORK_TYPE, RDMA_TYPE = 2, 3
_NETWORK_BIT, _RDMA_BIT = 16, 32
INTERFACE, RDMA_DEVICE = "an interface", "an RDMA device"

# A NUMA node and CPUs, either of which may be unknown.
_Home = tuple[int | None, tuple[int, ...] | None]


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
    return {
        "numa_node": node,
        "local_cpus": cpus,
        "pci_host_bridge": host_bridge,
        "pci_path": tuple(str(each.get("pci_busid", _parse_address)) for each in path)
        if host_bridge
        else None,
        "pci_bandwidths": tuple(speeds) if any(speeds) else None,
    }


def _locate_home(topology: Topology, cpu: Cpu, home: Element) -> _Home:
    """Find the node and the CPUs of what hangs from an object, which may lie outside the file's job."""
    cpus, nodeset = members(topology.cpus_of(home)), home.mask("nodeset")
    if not cpus:
        nodes = [node.id for node in cpu.numa_nodes if nodeset >> node.id & 1 and node.kind in (None, "dram")]
        return nodes[0] if len(nodes) == 1 else None, members(home.mask("complete_cpuset")) or None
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
