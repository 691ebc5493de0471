"""The GPUs and network adapters of a machine, their names, and the path between any two peripherals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse, takewhile
from typing import NamedTuple

from .._core.base.errors import InputError, unknown_name
from .._core.base.groups import alike, grouped, total
from .._core.handles import device_at
from .._core.model.answers import NEAREST_FIRST, DevicePath, DeviceRef, Near
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, Device, Link, NetworkAdapter, Peripheral
from .._core.model.pci import GPU, KNOWN_TYPES, PciAddress, link_bandwidth
from .._system import System, devices_of, hidden_devices_of, once_per_system
from .completeness import require_all
from .gpus import handle_named
from .join import cards_of, place_of
from .links import links_of
from .pcie_health import faulty_links_above, gpus_bypassing_pcie

_RDMA_LAYERS = ("InfiniBand", "Omni-Path", "Slingshot", "EFA")
# Servers seldom give a port more than this many times the PCIe bandwidth that it needs.
_MOST_HEADROOM = 4
_RAILS_PER_FRONT_END = 4


class Endpoint(NamedTuple):
    """A card or an adapter, once for its PCI address. No type lists a card without `refs`."""

    device: Peripheral
    refs: Sequence[DeviceRef]

    @property
    def is_adapter(self) -> bool:
        return isinstance(self.device, NetworkAdapter)


def endpoints_of(system: System) -> list[Endpoint]:
    """List the cards and then the adapters, each in the bus's order."""
    require_all(system, Accelerator, NetworkAdapter)
    cards = [
        Endpoint(card.device, [v for each in card.offered for v in each.views])
        for card in cards_of(system)
        if card.device.pci_address and card.device.pci_address not in adapters_of(system)
    ]
    adapters = adapters_of(system).values()
    return cards + [Endpoint(peripheral_of(system, refs[0]), refs) for refs in adapters]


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
    if _tunnels_above(first) != _tunnels_above(second):
        return None
    shared = _shared_bridges(first, second)
    on_the_way: list[int | None] = []
    for end in (end for end in (first, second) if end.pci_address not in gpus_bypassing_pcie(system)):
        bandwidths = end.pci_bandwidths or ()
        if not any(bandwidths[-2:]):  # Either end of its own link tells; a virtual function does not.
            return None
        on_the_way += bandwidths[min(shared, max(len(bandwidths) - 2, 0)) :]
    return min(filter(None, on_the_way), default=None)


def _tunnels_above(end: Peripheral) -> list[str | None]:
    return [link.pci_address for link in end.pcie_links or () if link.is_tunnel]


@once_per_system
def adapters_of(system: System) -> dict[str, list[DeviceRef[NetworkAdapter]]]:
    """List the ports of each network adapter, by its PCI address, in the bus's order."""
    ports = defaultdict(list)
    for handle in system.device_types.values():
        for index, device in enumerate(handle.devices):
            if isinstance(device, NetworkAdapter) and (address := PciAddress.parse(device.pci_address)):
                ports[address].append(DeviceRef(handle.name, index, device))
    return {str(address): ports[address] for address in sorted(ports)}


@once_per_system
def fabric_of(system: System) -> dict[str, list[NetworkAdapter]]:
    """List the ports that ranks talk through, by PCI address, in the bus's order."""
    ports = _choose_fabric(ref.device for refs in adapters_of(system).values() for ref in refs)
    return grouped(ports, lambda port: str(port.pci_address))


def _choose_fabric(every: Iterable[NetworkAdapter]) -> list[NetworkAdapter]:
    """Take the RDMA ports, if any works, and of those the fastest group of one link layer and speed.

    A few fast ports beside many that are half as fast are a storage network. Only root sees the mark of a
    port that manages NVSwitches; for other users its low speed drops it. A tie goes to what is not Ethernet,
    then to the group with more cards, and then to one that is no DPU.
    """
    working = [port for port in every if port.is_up is not False and port.purpose != "switches"]
    ports = [port for port in working if port.rdma_name or port.link_layer in _RDMA_LAYERS] or working
    fastest = max((_told_speed(port) for port in ports), default=0)

    def speed_of(port: NetworkAdapter) -> int:
        bound = _told_speed(port) or _pcie_bound(port)
        # A silent port is likely to be as fast as its siblings, where its link allows just that.
        return fastest if fastest < bound <= fastest * _MOST_HEADROOM else bound

    def merit(kind: Sequence[NetworkAdapter]) -> tuple[object, ...]:
        first = kind[0]
        return speed_of(first), first.link_layer in _RDMA_LAYERS, _card_count(kind), first.purpose is None

    def is_beside_rails(kind: Sequence[NetworkAdapter]) -> bool:
        least = _card_count(kind) + 1 if kind[0].purpose else _card_count(kind) * _RAILS_PER_FRONT_END
        fast_enough = (rails for rails in kinds if 2 * speed_of(rails[0]) >= speed_of(kind[0]))
        return any(_card_count(rails) >= least for rails in fast_enough)

    kinds = alike(ports, lambda port: (speed_of(port), port.link_layer, port.purpose, not port.bond_members))
    return max(filterfalse(is_beside_rails, kinds), key=merit, default=[])


def _card_count(ports: Iterable[NetworkAdapter]) -> int:
    """Count buses, as a card's virtual functions take many slots of one."""
    return len({(port.pci_address or "").rpartition(":")[0] for port in ports})


def _told_speed(port: NetworkAdapter) -> int:
    """A bond that has lost a member is still on its network."""
    return port.bond_speed or port.speed or 0


def _pcie_bound(port: NetworkAdapter) -> int:
    """The bits a second that a port's PCIe link carries when it is healthy; 0 if nothing tells."""
    for link in (port.pcie_links or ())[-1:]:
        generation = min(link.max_generation or 0, link.port_generation or 0) or link.generation
        width = min(link.max_width or 0, link.port_width or 0) or link.width
        return 8 * (link_bandwidth(generation, width) or 0)
    return 8 * min(filter(None, (port.pci_bandwidths or ())[-2:]), default=0)


def peripheral_of(system: System, near: Near) -> Peripheral:
    if not (place := place_of(system, _named(system, near) if isinstance(near, str) else near)):
        raise InputError(f"{name_of(near)} is no peripheral, so it has no place in the machine")
    return place


def name_of(near: Near) -> str:
    return str(near if isinstance(near, str | DeviceRef) else getattr(near, "name", None) or "the device")


def _named(system: System, text: str) -> Device:
    type_name, dot, index = text.partition(".")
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
    if type_name not in {*system.device_types, *KNOWN_TYPES, GPU} and not dot:
        require_all(system, NetworkAdapter)
        raise unknown_name("device", text, [*system.device_types, *sorted(ports)])
    if dot and not (index.isdecimal() and len(index) < 10):
        raise InputError(f"write a device as TYPE.INDEX, such as cuda.0, not {text!r}")
    return device_at(handle_named(system, type_name), int(index or 0))


def _at_address(system: System, address: str) -> Peripheral:
    listed = (*devices_of(system, Peripheral), *hidden_devices_of(system, Peripheral))
    for device in (*listed, *(system.host.pci_cards or ())):
        if device.pci_address == address:
            return device
    require_all(system, Peripheral)
    raise InputError(f"no card or adapter was detected at {address}")
