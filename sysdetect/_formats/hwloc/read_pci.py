"""Where a file's devices are, and its cards."""

import re
from typing import NamedTuple

from ..._core.base.record import merged
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Peripheral
from ..._core.model.pci import PciAddress, PciCard
from .bitmaps import members
from .elements import Element, amount
from .topology import Topology

_PCI_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):([0-9a-f]{4})\]", re.IGNORECASE)
_BUSES = re.compile(r"([0-9a-f]{4,8}):\[([0-9a-f]{2})-", re.IGNORECASE)


class Holder(NamedTuple):
    """A PCI function with its OS devices, or an OS device that is on no bus."""

    element: Element
    # Without an address and of class 0, where it is on no bus.
    card: PciCard
    devices: list[Element]

    @property
    def place(self) -> Peripheral:
        return merged(Peripheral(), self.card)


def holders_of(topology: Topology, cpu: Cpu) -> list[Holder]:
    """List them in the bus's order. An OS device that hangs from a bridge is of no known function."""
    holders = []
    for element in topology.objects["PCIDev"]:
        kind, vendor_id, device_id = element.get("pci_type", _parse_type) or (0, 0, 0)
        card = PciCard(
            class_code=kind << 8,
            vendor_id=vendor_id or None,
            device_id=device_id or None,
            product_name=element.infos.get("PCIDevice") or None,
            pci_address=element.get("pci_busid", _parse_address),
        )
        devices = [child for child in element.children if child.type == "OSDev"]
        holders.append(Holder(element, merged(card, _place(topology, cpu, element)), devices))
    holders.sort(key=lambda holder: PciAddress.parse(holder.card.pci_address) or ())
    loose = (
        each for each in topology.objects["OSDev"] if "cpuset" in topology.parents.get(each, each).attributes
    )
    return holders + [
        Holder(each, merged(PciCard(class_code=0), _place(topology, cpu, each)), [each]) for each in loose
    ]


def _place(topology: Topology, cpu: Cpu, element: Element) -> Peripheral:
    above = list(topology.ancestors(element))
    cpus = members(next(filter(None, map(topology.cpus_of, above)), topology.online))
    nodes = [node.id for node in cpu.numa_nodes if not set(cpus).isdisjoint(node.cpus)]
    bridges = [each for each in reversed(above) if each.type == "Bridge"]
    path = [each for each in bridges if "pci_busid" in each.attributes]
    host_bridge = next((each.get("bridge_pci", _parse_buses) for each in bridges if each not in path), None)
    speeds = [round((each.get("pci_link_speed", amount) or 0) * 10**9) or None for each in (*path, element)]
    return Peripheral(
        numa_node=nodes[0] if len(nodes) == 1 else None,
        local_cpus=cpus,
        pci_host_bridge=host_bridge,
        pci_path=tuple(str(each.get("pci_busid", _parse_address)) for each in path) if host_bridge else None,
        pci_bandwidths=tuple(speeds) if any(speeds) else None,
    )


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
