"""A file's network ports, each once under both of its names."""

import re
from collections.abc import Iterator

from ..._core.base.record import merged
from ..._core.model.devices import NetworkAdapter
from .elements import Element, count
from .read_pci import Holder

# Our own infos, for what hwloc has none.
LINK_LAYER, SPEED, IS_UP = "SysdetectLinkLayer", "SysdetectSpeed", "SysdetectIsUp"
# The `osdev_type` of interfaces and of RDMA devices, up to version 2. Version 3 has a bit for each.
NETWORK, RDMA = 2, 3
_NETWORK_BIT, _RDMA_BIT = 16, 32
_PORT_STATE = re.compile(r"Port(\d{1,3})State")
_ACTIVE = ("4", "5")
_INFINIBAND_CLASSES = (0x0207, 0x0280, 0x0C06)
_CRAY, _AMAZON, _CASSINI_2 = 0x17DB, 0x1D0F, (0x1590, 0x0371)
_MAC_LAYERS = {6: "Ethernet", 20: "InfiniBand"}


def read_ports(holder: Holder, version: int) -> Iterator[NetworkAdapter]:
    kinds = {each: each.get("osdev_type", count) or 0 for each in holder.devices}
    rdma = [each for each, kind in kinds.items() if (kind & _RDMA_BIT if version > 2 else kind == RDMA)]
    interfaces = [
        each for each, kind in kinds.items() if (kind & _NETWORK_BIT if version > 2 else kind == NETWORK)
    ]
    interfaces = [each for each in interfaces if each not in rdma]
    # hwloc calls Slingshot's own device an interface.
    rdma += [each for each in interfaces if re.fullmatch(r"cxi\d+", _name(each))]
    interfaces = [each for each in interfaces if each not in rdma]
    for device in (each for each in rdma if not re.fullmatch(r"smi\d+", _name(each))):
        numbers = sorted(int(match[1]) for match in map(_PORT_STATE.fullmatch, device.infos) if match)
        for number in numbers or [1]:
            interface = next((each for each in interfaces if each.get("Port", count) in (None, number)), None)
            interfaces = [each for each in interfaces if each is not interface]
            yield _port(holder, interface, device, number)
    # Beside an InfiniBand port, a further interface is one of its partitions.
    yield from (
        _port(holder, each, None, 0) for each in interfaces if not rdma or _layer_of(each) != "InfiniBand"
    )


def _port(holder: Holder, interface: Element | None, rdma: Element | None, number: int) -> NetworkAdapter:
    own = {name.removeprefix(f"Port{number}"): text for name, text in rdma.infos.items()} if rdma else {}
    infos = own | (interface.infos if interface else {})
    layer = infos.get(LINK_LAYER) or _link_layer(holder, interface, rdma, infos.get("LID"))
    is_named_by_rdma = rdma and (not interface or layer in ("InfiniBand", "Omni-Path"))
    state, speed = infos.get(IS_UP) or infos.get("State"), infos.get(SPEED, "")
    port = NetworkAdapter(
        name=f"{_name(rdma)}:{number}" if is_named_by_rdma else _name(interface),
        link_layer=layer,
        speed=int(speed) if speed.isdecimal() and len(speed) < 20 else None,
        is_up=state in (*_ACTIVE, "True") if state else None,
        interface=_name(interface) or None,
        rdma_name=_name(rdma) or None,
        rdma_port=number or None,
    )
    return merged(port, holder.place)


def _link_layer(
    holder: Holder, interface: Element | None, rdma: Element | None, lid: str | None
) -> str | None:
    card = holder.card
    if card.vendor_id == _CRAY or (card.vendor_id, card.device_id) == _CASSINI_2:
        return "Slingshot"
    if _name(rdma).startswith(("hfi1", "opa")):
        return "Omni-Path"
    if rdma and card.vendor_id == _AMAZON:
        return "EFA"
    is_infiniband = rdma and card.class_code >> 8 in _INFINIBAND_CLASSES
    by_class = "InfiniBand" if is_infiniband else "Ethernet" if card.class_code >> 8 == 0x0200 else None
    # Only a subnet manager gives a port a number above 1, though Intel's RoCE ports say 1.
    has_lid = lid not in (None, "0x0", "0x1", "0xffff")
    return (None if is_infiniband and has_lid else _layer_of(interface)) or (
        "InfiniBand" if has_lid else by_class
    )


def _layer_of(interface: Element | None) -> str | None:
    return _MAC_LAYERS.get(interface.infos.get("Address", "").count(":") + 1) if interface else None


def _name(element: Element | None) -> str:
    return element.attributes.get("name", "") if element else ""
