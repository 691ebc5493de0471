"""A card's NVLinks, gathered by the peer that they lead to."""

from collections.abc import Mapping, Sequence
from typing import Any

from sysdetect import Link
from sysdetect.plugin import Host, PciAddress, sum_links

from ._device import CudaDevice

# nvmlIntNvLinkDeviceType_t.
_PEER_KINDS = {0: "gpu", 1: "cpu", 2: "switch"}
# Bytes a second in one direction, by nvmlNvlinkVersion_t: 1.0, then 2.0 to 4.0, then 5.0.
_RATES = {1: 20 * 10**9, **dict.fromkeys(range(2, 7), 25 * 10**9), 7: 50 * 10**9}
_GA102_RATE = 14_062 * 10**6
_BRIDGE_CLASS = "0x0680"
_BRIDGE_MAKERS = {"0x10de": "switch", "0x1014": "cpu"}
_LAST_DEVICE_NUMBER = 0x1F


def links_of(host: Host, card: Mapping[str, Any], cards: Sequence[Mapping[str, Any]]) -> CudaDevice:
    """Read a card's links. They stay unknown if the driver answered for none."""
    if not (card["nvlinks"] or card["c2c_links"]):
        return CudaDevice()
    gpus = [str(PciAddress.parse(other["pci"]["bus_id"])) for other in cards if other.get("pci")]
    links = [_read_nvlink(host, card, link, gpus) for link in card["nvlinks"] if link]
    for is_up, megabytes in card["c2c_links"]:
        if is_up:
            links.append(Link(kind="nvlink", peer_kind="cpu", bandwidth=(megabytes or 0) * 10**6 or None))
    down = sum(is_up == 0 for is_up, _ in card["c2c_links"])
    # A lone Grace Hopper is wired to its CPU only, and its other links are no siblings of those.
    if not links or any(any(other.get("nvlinks", ())) for other in cards):
        down += card["nvlinks"].count(None)
    return CudaDevice(links=sum_links(links), down_link_count=down)


def _read_nvlink(host: Host, card: Mapping[str, Any], link: Mapping[str, Any], gpus: Sequence[str]) -> Link:
    address = PciAddress.parse(link["bus_id"])
    # For a switch that a virtual machine hides, the address is all ones.
    peer = str(address) if address and any(address) and address.device <= _LAST_DEVICE_NUMBER else None
    kind = _PEER_KINDS.get(link["type"])
    if link["bus_id"] is not None and not kind:
        kind = "gpu" if peer and peer in gpus else _kind_on_bus(host, peer)
    return Link(kind="nvlink", peer=peer, peer_kind=kind, bandwidth=_rate(card, link))


def _rate(card: Mapping[str, Any], link: Mapping[str, Any]) -> int | None:
    told = (link["megabytes"] or 0) * 10**6
    usual = _GA102_RATE if tuple(card["capability"] or ()) == (8, 6) else _RATES.get(link["version"])
    # Most cards tell the rate on the wire, which is up to a sixteenth more than that of the data.
    return usual if usual and (not told or usual <= told <= usual * 1.07) else told or None


def _kind_on_bus(host: Host, peer: str | None) -> str | None:
    """Tell a peer's kind by the bus, since older drivers do not."""
    if peer is None:
        return "switch"
    class_code, maker = (
        host.read(f"/sys/bus/pci/devices/{peer}/{name}") or "" for name in ("class", "vendor")
    )
    if class_code.startswith(_BRIDGE_CLASS):
        return _BRIDGE_MAKERS.get(maker)
    return "gpu" if class_code.startswith("0x03") else None
