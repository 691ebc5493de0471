"""The kernel's two lists of ports: network interfaces, and the ports of RDMA devices."""

import re
from typing import NamedTuple

from sysdetect.plugin import Host

from ._makers import PLANE

INTERFACES = "/sys/class/net"
_RDMA_DEVICES = "/sys/class/infiniband"
_VERBS = "/sys/class/infiniband_verbs"
_SLINGSHOT_DEVICES = "/sys/class/cxi"
# By ARPHRD number.
_LINK_LAYERS = {"1": "Ethernet", "32": "InfiniBand"}
_DOWN_STATES = ("down", "lowerlayerdown", "notpresent", "dormant", "testing")
# -1, as old kernels and drivers print it.
_UNKNOWN_SPEEDS = (0xFFFF, 0xFFFFFFFF)
_ACTIVE_STATES = ("4", "5")
# The `phys_port_name` of a switchdev representor: a card's inner switch's port to one of its functions.
_REPRESENTOR = r"(c\d+)?pf\d+([vs]f\d+)?"


class Port(NamedTuple):
    name: str
    # The folder of its hardware; None for software, such as Soft-RoCE.
    device: str | None
    # From 1, within that hardware.
    number: int
    link_layer: str | None
    speed: int | None
    is_up: bool | None
    # Of a RoCE port: the interface that it says it belongs to.
    interface: str | None = None
    # Of an RDMA port: the file that a program opens, if sysfs names one.
    device_file: str | None = None


def read_interfaces(host: Host) -> list[Port]:
    """List the interfaces that have hardware, and so no bridges, tunnels or VLANs."""
    ports = []
    for name in host.listdir(INTERFACES):
        folder = f"{INTERFACES}/{name}"
        device = host.real_path(f"{folder}/device")
        if device and not re.fullmatch(_REPRESENTOR, host.read(f"{folder}/phys_port_name") or ""):
            # Before Linux 3.15, dev_id told the ports of one function apart.
            index = host.parse(f"{folder}/dev_port", int) or host.parse(f"{folder}/dev_id", _parse_dev_id)
            ports.append(read_interface(host, name, device, (index or 0) + 1))
    return ports


def read_interface(host: Host, name: str, device: str | None, number: int) -> Port:
    folder = f"{INTERFACES}/{name}"
    link_layer = _LINK_LAYERS.get(host.read(f"{folder}/type") or "1")
    speed = host.parse(f"{folder}/speed", _parse_megabits)
    return Port(name, device, number, link_layer, speed, _is_up(host, folder))


def read_rdma_ports(host: Host) -> list[Port]:
    files = {host.read(f"{_VERBS}/{n}/ibdev"): f"/dev/infiniband/{n}" for n in host.listdir(_VERBS, "uverbs")}
    ports = [
        Port(
            name,
            host.real_path(f"{_SLINGSHOT_DEVICES}/{name}/device"),
            1,
            "Ethernet",
            None,
            None,
            None,
            f"/dev/{name}",
        )
        for name in host.listdir(_SLINGSHOT_DEVICES, "cxi")
    ]
    # Slingshot's verbs driver shows the same port again.
    of_slingshot = {port.device for port in ports} - {None}
    for name in (name for name in host.listdir(_RDMA_DEVICES) if not re.fullmatch(rf"{PLANE}\d+", name)):
        device = host.real_path(f"{_RDMA_DEVICES}/{name}/device")
        for number in () if device in of_slingshot else host.numbered(f"{_RDMA_DEVICES}/{name}/ports"):
            folder = f"{_RDMA_DEVICES}/{name}/ports/{number}"
            layer, state = host.read(f"{folder}/link_layer"), host.read(f"{folder}/state")
            port = Port(
                name,
                device,
                number,
                link_layer=layer if layer in _LINK_LAYERS.values() else None,
                speed=host.parse(f"{folder}/rate", _parse_rate),
                is_up=state.partition(":")[0] in _ACTIVE_STATES if state else None,
                interface=host.read(f"{folder}/gid_attrs/ndevs/0") if layer == "Ethernet" else None,
                device_file=files.get(name),
            )
            ports.append(port)
    return ports


def firmware_of(host: Host, port: Port) -> str | None:
    version = host.read(f"{_RDMA_DEVICES}/{port.name}/fw_ver")
    # A driver without firmware, such as EFA's, says 0.0.0.0.
    return version if version and version.strip("0.") else None


def _is_up(host: Host, folder: str) -> bool | None:
    state = host.read(f"{folder}/operstate")
    if state == "up" or state in _DOWN_STATES:
        return state == "up"
    return {"1": True, "0": False}.get(host.read(f"{folder}/carrier") or "")


def _parse_dev_id(text: str) -> int:
    return int(text, 16)


def _parse_megabits(text: str) -> int | None:
    # The file of a port that is down cannot be read, so a copy of it is empty.
    megabits = int(text or 0)
    return megabits * 10**6 if 0 < megabits < 2**32 and megabits not in _UNKNOWN_SPEEDS else None


def _parse_rate(text: str) -> int | None:
    """Read the bits a second from a text such as `200 Gb/sec (4X HDR)`."""
    if not 0 <= (gigabits := float(text.partition(" ")[0])) < 10**6:
        raise ValueError("no port has that rate")
    return round(gigabits * 10**9) or None
