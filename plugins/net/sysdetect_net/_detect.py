"""One adapter for each port, under both of its names."""

from collections.abc import Sequence

from sysdetect import Attr, Finding, NetworkAdapter
from sysdetect.plugin import Host, PciAddress, attr, record

from ._bonds import Bond, bond_of, read_bonds
from ._makers import layer_and_purpose
from ._ports import INTERFACES, Port, firmware_of, read_interfaces, read_rdma_ports

ASK_FOR_ACCESS = "ask the scheduler or container for that RDMA device, or for access to its file"

# An interface and its RDMA port. Either may be missing.
_Pair = tuple[Port | None, Port | None]


@record
class Adapter(NetworkAdapter):
    """One port of a network adapter, as Linux shows it."""

    driver: Attr[str | None] = attr("Kernel driver", scope="software")


def detect(host: Host) -> tuple[list[Adapter], list[Adapter]]:
    """List the adapters that this process can use, and those that are closed to it."""
    usable, closed = [], []
    for interface, rdma, bond in _list_ports(host):
        adapter, path = _adapter(host, interface, rdma, bond), rdma and rdma.device_file
        if not (path and (host.denies(path) or (host.is_live and not host.exists(path)))):
            usable.append(adapter)
            continue
        closed.append(adapter)
        host.report(f"this process cannot open {path}, the file of {adapter.rdma_name}", ASK_FOR_ACCESS)
        if interface and adapter.link_layer == "Ethernet":  # It still carries sockets.
            usable.append(_adapter(host, interface, None, bond))
    return usable, closed


def bond_findings(host: Host, adapters: Sequence[Adapter]) -> list[Finding]:
    rdma_names = {adapter.interface: adapter.rdma_name for adapter in adapters}
    is_bonded = (a.bond_members or host.exists(f"{INTERFACES}/{a.interface}/master") for a in adapters)
    bonds = read_bonds(host, read_interfaces(host)) if any(is_bonded) else []
    return [bond.finding(rdma_names.get(bond.port.name)) for bond in bonds if bond.lost]


def _list_ports(host: Host) -> list[tuple[Port | None, Port | None, Bond | None]]:
    """Pair interfaces with RDMA ports. Ethernet comes first, then InfiniBand, then the rest."""
    interfaces = read_interfaces(host)
    rdma_of, infiniband, others = _match_rdma_ports(host, interfaces)
    as_one = {
        m: bond for bond in read_bonds(host, interfaces) if _is_one(bond, rdma_of) for m in bond.members
    }
    ethernet: list[tuple[Port | None, Port | None, Bond | None]] = []
    # An InfiniBand partition's interface, such as ib0.8001, is no port of its own.
    seen = {(port.device, port.number) for port in rdma_of}
    for interface in interfaces:
        if interface.link_layer == "InfiniBand":
            if (interface.device, interface.number) not in seen:
                seen.add((interface.device, interface.number))
                others.append((interface, None))
        elif not (bond := as_one.get(interface)):
            ethernet.append((interface, rdma_of.get(interface), None))
        elif interface in rdma_of:
            ethernet.append((bond.port._replace(device=interface.device), rdma_of[interface], bond))
    return ethernet + [(*pair, None) for pair in infiniband + others]


def _match_rdma_ports(
    host: Host, interfaces: Sequence[Port]
) -> tuple[dict[Port, Port], list[_Pair], list[_Pair]]:
    """Find each interface's RDMA port, the InfiniBand ports, and the other ports that have no interface."""
    named = {interface.name: interface for interface in interfaces}
    placed = {_place(interface): interface for interface in reversed(interfaces)}
    rdma_of: dict[Port, Port] = {}
    infiniband: list[_Pair] = []
    others: list[_Pair] = []
    # Hardware has the first claim to an interface, before Soft-RoCE; and of that, a port that names it.
    for port in sorted(read_rdma_ports(host), key=lambda p: (not p.device, p.interface not in named)):
        own, beside = named.get(port.interface or ""), placed.get(_place(port))
        # On Hyper-V, a port names the synthetic interface above its own, which is on no PCI bus.
        candidates = (own, beside) if own and own.device == port.device else (beside, own)
        interface = next((each for each in candidates if each and each not in rdma_of), None)
        if interface:
            rdma_of[interface] = port
        if port.link_layer == "InfiniBand":
            infiniband.append((interface, port))
        elif port.device and not (interface or _is_representor(host, port)):
            others.append((None, port))
    return rdma_of, infiniband, others


def _place(port: Port) -> object:
    return port.device, port.number, port.link_layer


def _is_one(bond: Bond, rdma_of: dict[Port, Port]) -> bool:
    """Whether a card has bonded its ports in hardware, so that one RDMA device drives them all."""
    slots = {(member.device or "").rpartition(".")[0] for member in bond.members}
    rdma = [rdma_of[member] for member in bond.members if member in rdma_of]
    is_roce = len(rdma) == 1 and rdma[0].device is not None and rdma[0].link_layer == "Ethernet"
    return is_roce and len(bond.members) > 1 and len(slots) == 1


def _is_representor(host: Host, port: Port) -> bool:
    """Whether it is a further port of an mlx5 function, which in switchdev mode lists one for each client."""
    return port.number > 1 and host.link_name(f"{port.device}/driver") == "mlx5_core"


def _adapter(host: Host, interface: Port | None, rdma: Port | None, bond: Bond | None) -> Adapter:
    # An InfiniBand port works while its interface is down, and an Ethernet port is its interface.
    ports = list(
        filter(None, (rdma, interface) if rdma and rdma.link_layer == "InfiniBand" else (interface, rdma))
    )
    first = ports[0]
    is_up = next((port.is_up for port in ports if port.is_up is not None), None)
    driver = first.device and host.link_name(f"{first.device}/driver")
    link_layer, purpose = layer_and_purpose(host, first.device, driver, first.link_layer)
    return Adapter(
        name=f"{first.name}:{first.number}" if first is rdma else first.name,
        link_layer=link_layer,
        # A port that is down still names a rate.
        speed=None if is_up is False else next(filter(None, (port.speed for port in ports)), None),
        is_up=is_up,
        interface=interface.name if interface else None,
        rdma_name=rdma.name if rdma else None,
        rdma_port=rdma.number if rdma else None,
        bond_members=bond and tuple(member.name for member in bond.members),
        bond_speed=bond and bond.full_speed,
        bond=bond_of(host, interface.name) if interface else None,
        firmware_version=firmware_of(host, rdma) if rdma else None,
        purpose=purpose,
        device_files=(rdma.device_file,) if rdma and rdma.device_file else None,
        driver=driver,
        # A virtio adapter, or a subfunction, sits one step below its PCI device.
        pci_address=next(filter(PciAddress.parse, (first.device or "").split("/")[:-3:-1]), None),
    )
