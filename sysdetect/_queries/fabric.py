"""The GPUs and network adapters of a machine, and the path between any two peripherals."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from .._core.base.groups import total
from .._core.model.answers import NEAREST_FIRST, DevicePath, DeviceRef, Near
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, Link, NetworkAdapter, Peripheral
from .._core.model.pci import PciAddress
from .._system import System
from .adapters import adapters_of, fabric_of
from .completeness import require_all
from .join import cards_of, noun_of
from .links import links_of
from .named import peripheral_of
from .pcie_health import faulty_links_above, gpus_bypassing_pcie


class Endpoint(NamedTuple):
    """A card or an adapter, once for its PCI address. No type lists a card without `refs`."""

    noun: str
    device: Peripheral
    refs: Sequence[DeviceRef]

    @property
    def is_adapter(self) -> bool:
        return isinstance(self.device, NetworkAdapter)


def endpoints_of(system: System) -> list[Endpoint]:
    """List the cards and then the adapters, each in the bus's order."""
    require_all(system, Accelerator, NetworkAdapter)
    cards = [
        Endpoint(noun_of(system, card, "ACC"), card.device, [v for each in card.offered for v in each.views])
        for card in cards_of(system)
        if card.device.pci_address and card.device.pci_address not in adapters_of(system)
    ]
    return cards + [
        Endpoint("NIC", peripheral_of(system, refs[0]), refs) for refs in adapters_of(system).values()
    ]


def path_between(system: System, one: Near, other: Near) -> DevicePath:
    first, second = (peripheral_of(system, end) for end in (one, other))
    over_pcie = _pcie_bandwidth(system, first, second)
    adapters = [end for end in (first, second) if isinstance(end, NetworkAdapter)]
    # A link above both ends is not on the way.
    weak = {*faulty_links_above(system, first)} ^ {*faulty_links_above(system, second)}
    links = _links_between(system, first.pci_address, second.pci_address)
    return DevicePath(
        between=(first.pci_address, second.pci_address),
        pcie="X" if one is other or first is second else pcie_class(first, second),
        link=links[0].kind if links else None,
        link_count=total(link.count for link in links),
        bandwidth=total(link.bandwidth for link in links) if links else over_pcie,
        pcie_bandwidth=over_pcie,
        weak_links=tuple(sorted(link.pci_address for link in weak)),
        is_fabric=all(end.pci_address in fabric_of(system) for end in adapters) if adapters else None,
    )


def _links_between(system: System, first: str | None, second: str | None) -> list[Link]:
    if first == second or None in (first, second):
        return []
    own, other = links_of(system, first), links_of(system, second)
    # A mask may hide one end from the driver, while the other still names it.
    direct = [link for link in own if link.peer == second] or [link for link in other if link.peer == first]
    switched = [[link for link in links if link.peer_kind == "switch"] for links in (own, other)]
    if all(switched) and switched[0][0].kind == switched[1][0].kind:
        return direct + min(switched, key=lambda links: total(link.count for link in links) or 0)
    return direct


def pcie_class(first: Peripheral, second: Peripheral) -> str | None:
    """Classify a path as nvidia-smi does. Gives None where the tree or the nodes are not known."""
    own, other = (PciAddress.parse(end.pci_address) for end in (first, second))
    if own and other and own.slot == other.slot:
        return "PIX"
    if shared := _shared_bridges(first, second):
        # Below a switch's upstream port, each end has just its downstream port.
        return "PIX" if max(len(end.pci_path or ()) for end in (first, second)) <= shared + 1 else "PXB"
    are_placed = first.pci_host_bridge and second.pci_host_bridge
    if are_placed and first.pci_host_bridge == second.pci_host_bridge:
        return "PHB"
    if first.numa_node is None or second.numa_node is None:
        return None
    return "SYS" if first.numa_node != second.numa_node else "NODE" if are_placed else None


def farness(cpu: Cpu, start: Peripheral, end: Peripheral) -> tuple[int, int]:
    """Rate a path by its class, and then by the firmware's distance between its nodes."""
    if start.numa_node is None or end.numa_node is None:
        return NEAREST_FIRST.index(pcie_class(start, end)), 0
    row = next((node.distances for node in cpu.numa_nodes if node.id == start.numa_node), None)
    distances = dict(zip((node.id for node in cpu.numa_nodes), row or (), strict=False))
    return NEAREST_FIRST.index(pcie_class(start, end) or "NODE"), distances.get(end.numa_node, 0)


def _shared_bridges(first: Peripheral, second: Peripheral) -> int:
    pairs = zip(first.pci_path or (), second.pci_path or (), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _pcie_bandwidth(system: System, first: Peripheral, second: Peripheral) -> int | None:
    shared = _shared_bridges(first, second)
    on_the_way: list[int | None] = []
    for end in (end for end in (first, second) if end.pci_address not in gpus_bypassing_pcie(system)):
        bandwidths = end.pci_bandwidths or ()
        if not any(bandwidths[-2:]):  # Either end of its own link tells; a virtual function does not.
            return None
        on_the_way += bandwidths[min(shared, max(len(bandwidths) - 2, 0)) :]
    return min(filter(None, on_the_way), default=None)
