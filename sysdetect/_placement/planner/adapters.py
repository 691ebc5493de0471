"""Which network adapters each rank gets, and the variables that name them to a library."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from ..._core.base.groups import grouped
from ..._core.model.cpu import Cpu
from ..._core.model.devices import NetworkAdapter, Peripheral
from ..._queries.fabric import farness
from .packing import even_sizes, pack

# These have an RDMA name, but no verbs that UCX's or NCCL's own transports can use.
_OFI_ONLY = {"Slingshot": "FI_CXI_DEVICE_NAME", "EFA": "FI_EFA_IFACE"}
_VERBS_DEVICE = "FI_VERBS_DEVICE_NAME"


def share_adapters(
    cpu: Cpu, ports: dict[str, list[NetworkAdapter]], anchors: Sequence[Iterable[Peripheral]]
) -> list[list[str]]:
    """Give each rank the adapters nearest to each of its anchors: its GPUs, or else its nodes."""

    def nearest(anchor: Peripheral) -> tuple[str, ...]:
        ties = grouped(ports, lambda address: farness(cpu, anchor, ports[address][0]))
        return tuple(ties[min(ties)]) if ties else ()

    places = {id(anchor): anchor for own in anchors for anchor in own}
    tied_at = {key: nearest(anchor) for key, anchor in places.items()}
    claims = dict.fromkeys((tied_at[id(anchor)], rank) for rank, own in enumerate(anchors) for anchor in own)
    shares: list[set[str]] = [set() for _ in anchors]
    for tied, claimants in grouped(claims, lambda claim: claim[0]).items():
        if len(tied) >= len(claimants):
            parts = pack(tied, even_sizes(len(tied), len(claimants)), ())
        else:
            parts = [list(tied[n * len(tied) // len(claimants) :][:1]) for n in range(len(claimants))]
        for (_, rank), part in zip(claimants, parts, strict=True):
            shares[rank].update(part)
    return list(map(sorted, shares))


def nic_variables(ports: Sequence[NetworkAdapter], library: str) -> dict[str, str]:
    """Gives nothing where the library's name for a port is unknown. The ports are of one kind."""
    layer, devices = ports[0].link_layer or "", [port.rdma_name for port in ports]
    with_ports = [port.rdma_name and f"{port.rdma_name}:{port.rdma_port or 1}" for port in ports]
    # A bond's members have no address.
    interfaces = [port.bond or port.interface for port in ports]
    has_verbs = all(devices) and layer not in _OFI_ONLY
    if library == "ucx":
        variable, names = "UCX_NET_DEVICES", with_ports if has_verbs or layer == "EFA" else interfaces
    elif library == "nccl":
        variable, names = ("NCCL_IB_HCA", with_ports) if has_verbs else ("NCCL_SOCKET_IFNAME", interfaces)
    elif layer in _OFI_ONLY:
        variable, names = _OFI_ONLY[layer], devices
    elif has_verbs:  # Before libfabric 2.6, the whole value is one prefix.
        variable, names = _VERBS_DEVICE, devices[:1]
    else:
        variable, names = "FI_TCP_IFACE", interfaces[:1]
    if not all(names):
        return {}
    # Without the sign, NCCL takes each name for a prefix, and mlx5_1 would bring mlx5_10.
    sign = "=" if library == "nccl" else ""
    return {variable: sign + ",".join(dict.fromkeys(map(str, names)))}


def on_library(
    ports: Sequence[NetworkAdapter], every: Collection[NetworkAdapter], library: str
) -> Iterator[str]:
    if not (variables := nic_variables(ports, library)):
        kind = ports[0].link_layer or "network"
        yield f"no variable is set for {library}, as its name for these {kind} ports is unknown"
    if name := variables.get(_VERBS_DEVICE):
        others = {port.rdma_name or "" for port in every} - {port.rdma_name for port in ports}
        if any(other.startswith(name) for other in others):
            yield "libfabric takes a name for a prefix, so some ranks can use more than their own adapters"
