"""The variables by which UCX, NCCL and libfabric are told a rank's adapters."""

from collections.abc import Collection, Iterator, Sequence

from ..._model.devices import NetworkAdapter

# These have an RDMA name, but no verbs that UCX's or NCCL's own transports can use.
_OFI_ONLY = {"Slingshot": "FI_CXI_DEVICE_NAME", "EFA": "FI_EFA_IFACE"}


def nic_variables(ports: Sequence[NetworkAdapter], library: str) -> dict[str, str]:
    """Gives nothing where the library's name for a port is unknown. The ports are of one kind."""
    layer, devices = ports[0].link_layer or "", [port.rdma_name for port in ports]
    with_ports = [port.rdma_name and f"{port.rdma_name}:{port.rdma_port or 1}" for port in ports]
    interfaces = [port.interface for port in ports]
    has_verbs = all(devices) and layer not in _OFI_ONLY
    if library == "ucx":
        variable, names = "UCX_NET_DEVICES", with_ports if has_verbs or layer == "EFA" else interfaces
    elif library == "nccl":
        variable, names = ("NCCL_IB_HCA", with_ports) if has_verbs else ("NCCL_SOCKET_IFNAME", interfaces)
    elif has_verbs or layer in _OFI_ONLY:
        variable, names = _OFI_ONLY.get(layer, "FI_VERBS_DEVICE_NAME"), devices
    else:
        variable, names = "FI_TCP_IFACE", interfaces[:1]
    if not all(names):
        return {}
    # Without the sign, NCCL takes each name for a prefix, and mlx5_1 would bring mlx5_10.
    return {variable: "=" * (library == "nccl") + ",".join(dict.fromkeys(map(str, names)))}


def on_libraries(
    ports: Sequence[NetworkAdapter], every: Collection[NetworkAdapter], libraries: Collection[str]
) -> Iterator[str]:
    for library in libraries:
        if not (variables := nic_variables(ports, library)):
            kind = ports[0].link_layer or "network"
            yield f"no variable is set for {library}, as its name for these {kind} ports is unknown"
        names = variables.get("FI_VERBS_DEVICE_NAME", "").split(",")
        others = {port.rdma_name or "" for port in every}.difference(names)
        if any(name and other.startswith(name) for name in names for other in others):
            yield "libfabric takes each name for a prefix, so some ranks can use more than their own adapters"
