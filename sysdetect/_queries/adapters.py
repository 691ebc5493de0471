"""The network adapters, and which of their ports are the fabric: the one rule for plans and for `paths`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from .._core.base.groups import alike, grouped
from .._core.model.answers import DeviceRef
from .._core.model.devices import NetworkAdapter
from .._core.model.pci import PciAddress, link_bandwidth
from .._system import System, once_per_system

_RDMA_LAYERS = ("InfiniBand", "Omni-Path", "Slingshot", "EFA")
# Servers seldom give a port more than this many times the PCIe bandwidth that it needs.
_MOST_HEADROOM = 4
_RAILS_PER_FRONT_END = 4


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
    """Take the RDMA ports, if any works, and of those the fastest kind."""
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
        return any(
            _card_count(rails) >= least and 2 * speed_of(rails[0]) >= speed_of(kind[0]) for rails in kinds
        )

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
