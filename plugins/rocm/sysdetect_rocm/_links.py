"""A GPU's xGMI links, from the `io_links` of its KFD node."""

from collections.abc import Mapping, Sequence

from sysdetect import Link

from ._device import RocmDevice
from ._gpu import address_of

Properties = Mapping[str, int]

_XGMI = 11
# The kernel weighs each hop with 15, and adds 13 at either end on cards of several dies.
_HOP_WEIGHT, _DIE_WEIGHT = 15, 13
_HEAVIEST_DIRECT = _HOP_WEIGHT + 2 * _DIE_WEIGHT


def links_of(own: Properties, io_links: Sequence[Properties], nodes: Mapping[int, Properties]) -> RocmDevice:
    """Read a GPU's links. They stay unknown if the kernel lists none at all, not even PCIe's."""
    if not any(io_links):
        return RocmDevice()
    links: dict[object, Link] = {}
    reached = {_card_of(own)}
    for link in io_links:
        target = nodes.get(link.get("node_to", -1), {})
        is_cpu = bool(target.get("cpu_cores_count"))
        peer = None if is_cpu else _card_of(target)
        if link.get("type") != _XGMI or (peer and peer in reached):  # Each partition of a card is listed.
            continue
        reached.add(peer)
        if _is_direct(link):
            links[peer or link.get("node_to")] = _read_link(link, peer, is_cpu=is_cpu)
    hive = {_card_of(node) for node in nodes.values() if node.get("hive_id") == (own.get("hive_id") or -1)}
    return RocmDevice(
        links=tuple(sorted(links.values(), key=lambda link: (link.peer_kind, link.peer or ""))),
        down_link_count=len(hive - reached - {None}) if all(io_links) else None,
    )


def _is_direct(link: Properties) -> bool:
    weight = link.get("weight", 0)
    is_several_hops = weight > _HOP_WEIGHT and weight % _HOP_WEIGHT == 0
    return weight <= _HEAVIEST_DIRECT and not is_several_hops


def _read_link(link: Properties, peer: str | None, *, is_cpu: bool) -> Link:
    one = link.get("min_bandwidth", 0)
    whole = link.get("max_bandwidth", 0)
    return Link(
        kind="xgmi",
        peer=peer,
        peer_kind="cpu" if is_cpu else "gpu",
        count=whole // one if one and whole >= one else None,
        bandwidth=whole * 10**6 or None,
    )


def _card_of(node: Properties) -> str | None:
    """Find the address of a node's card, unless the node is closed to this process."""
    if not (node.get("simd_count") and "location_id" in node):
        return None
    return str(address_of(node.get("domain"), node["location_id"]).slot)
