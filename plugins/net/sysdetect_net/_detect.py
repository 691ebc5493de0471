"""One adapter for each port, under both of its names."""

from sysdetect import Attr, NetworkAdapter
from sysdetect.plugin import Host, PciAddress, attr, record

from ._ports import Port, read_interfaces, read_rdma_ports


@record
class Adapter(NetworkAdapter):
    """One port of a network adapter, as Linux shows it."""

    driver: Attr[str | None] = attr("Kernel driver", scope="software")


def detect(host: Host) -> list[Adapter]:
    """List interfaces, then InfiniBand ports, then the rest. Snapshots are compared by this order."""
    interfaces = read_interfaces(host)
    named = {interface.name: interface for interface in interfaces}
    placed = {_place(interface): interface for interface in reversed(interfaces)}
    rdma_of: dict[Port, Port] = {}
    infiniband, others = [], []
    # Hardware has the first claim to an interface, before Soft-RoCE.
    for port in sorted(read_rdma_ports(host), key=lambda port: not port.device):
        own, beside = named.get(port.interface or ""), placed.get(_place(port))
        # On Hyper-V, a port names the synthetic interface above its own, which is on no PCI bus.
        candidates = (own, beside) if own and own.device == port.device else (beside, own)
        interface = next((each for each in candidates if each and each not in rdma_of), None)
        if interface:
            rdma_of[interface] = port
        if port.link_layer == "InfiniBand":
            infiniband.append(_adapter(host, interface, port))
        elif port.device and not (interface or _is_representor(host, port)):
            others.append(_adapter(host, None, port))
    ethernet = []
    # An InfiniBand partition's interface, such as ib0.8001, is no port of its own.
    seen = {(port.device, port.number) for port in rdma_of}
    for interface in interfaces:
        if interface.link_layer != "InfiniBand":
            ethernet.append(_adapter(host, interface, rdma_of.get(interface)))
        elif (interface.device, interface.number) not in seen:
            seen.add((interface.device, interface.number))
            others.append(_adapter(host, interface, None))
    return ethernet + infiniband + others


def _place(port: Port) -> object:
    return port.device, port.number, port.link_layer


def _is_representor(host: Host, port: Port) -> bool:
    """Whether it is a further port of an mlx5 function, which in switchdev mode lists one for each client."""
    return port.number > 1 and host.link_name(f"{port.device}/driver") == "mlx5_core"


def _adapter(host: Host, interface: Port | None, rdma: Port | None) -> Adapter:
    # An InfiniBand port works while its interface is down, and an Ethernet port is its interface.
    ports = list(
        filter(None, (rdma, interface) if rdma and rdma.link_layer == "InfiniBand" else (interface, rdma))
    )
    first = ports[0]
    is_up = next((port.is_up for port in ports if port.is_up is not None), None)
    driver = first.device and host.link_name(f"{first.device}/driver")
    return Adapter(
        name=f"{first.name}:{first.number}" if first is rdma else first.name,
        link_layer="EFA" if driver == "efa" else first.link_layer,
        # A port that is down still names a rate.
        speed=None if is_up is False else next(filter(None, (port.speed for port in ports)), None),
        is_up=is_up,
        interface=interface.name if interface else None,
        rdma_name=rdma.name if rdma else None,
        rdma_port=rdma.number if rdma else None,
        driver=driver,
        # A virtio adapter, or a subfunction, sits one step below its PCI device.
        pci_address=next(filter(PciAddress.parse, (first.device or "").split("/")[:-3:-1]), None),
    )
