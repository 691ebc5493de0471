"""A peripheral's place in the machine, from its PCI address: its node, its bridges and their links."""

import re
from posixpath import dirname
from typing import Any, TypeVar

from ..base.cpu_list import MAX_CPUS, parse_cpu_list
from ..base.record import copy_with, keys_of
from ..model.devices import Accelerator, PcieLink, Peripheral
from ..model.pci import PciAddress, PciCard, link_bandwidth
from ..model.plugin import Claim
from .files import Files, SharedFiles
from .link_states import is_idled, is_tunnel

P = TypeVar("P", bound=Peripheral)
_NODES = "/sys/devices/system/node"
DEVICES = "/sys/bus/pci/devices"
# The last host bridge counts: Intel's VMD opens a domain of its own below another.
_BELOW_HOST_BRIDGE = re.compile(r"(.*/pci([0-9a-f]{4,8}:[0-9a-f]{2}))/(.+)")
# By gigatransfers a second.
_GENERATIONS = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6}


def locate(files: SharedFiles, device: P, claim: Claim) -> P:
    """Spell a device's address as the kernel does, and place it. The bus overrules the detector."""
    node, cpus = device.numa_node, device.local_cpus
    address, place = PciAddress.parse(device.pci_address), dict[str, Any]()
    if address:
        of_card = claim if isinstance(device, Accelerator | PciCard) else None
        key = (address, of_card and (claim.own_switches, claim.switch_ids))
        place = files.once(key, place_in_tree, str(address), of_card)
        place = {name: value for name, value in place.items() if value is not None and _is_ours(device, name)}
        on_bus = files.parse(f"{DEVICES}/{address}/numa_node", int)
        # For -1 the kernel lists every CPU as local, and KFD links a GPU to node 0.
        if len(with_cpus := _nodes_with_cpus(files) if on_bus == -1 else []) > 1:
            return copy_with(device, pci_address=str(address), numa_node=None, local_cpus=None, **place)
        node = on_bus if on_bus is not None and 0 <= on_bus < MAX_CPUS else next(iter(with_cpus), node)
        cpus = files.parse(f"{DEVICES}/{address}/local_cpulist", parse_cpu_list) or cpus
    elif device.pci_address:
        files.report(f"{device.pci_address[:40]!r} is not a PCI address such as 0000:03:00.0")
    if node is None:
        node = _only_node(files)
    if not cpus and node is not None:
        cpus = files.parse(f"{_NODES}/node{node}/cpulist", parse_cpu_list)
    place |= {"pci_address": address and str(address), "numa_node": node, "local_cpus": cpus or None}
    return copy_with(device, **place)


def _is_ours(device: Peripheral, name: str) -> bool:
    """Whether the bus may fill an attribute. A plugin may have given its name another meaning."""
    own, core = keys_of(device)[name], keys_of(Peripheral)[name]
    is_told = name in ("pcie_width", "pcie_generation") and getattr(device, name) is not None
    return (own.type, own.scope) == (core.type, core.scope) and not is_told


def _only_node(files: Files) -> int | None:
    nodes = files.numbered(_NODES, "node")
    if len(nodes) == 1:
        return nodes[0]
    # A kernel built without NUMA treats the machine as node 0.
    return 0 if not files.exists(_NODES) and files.exists("/sys/devices/system/cpu/cpu0") else None


def _nodes_with_cpus(files: Files) -> list[int]:
    def has_cpus(node: int) -> bool:
        mask = files.read(f"{_NODES}/node{node}/cpumap") or ""  # An old kernel has only this.
        return bool(mask.strip("0,") or files.read(f"{_NODES}/node{node}/cpulist"))

    nodes = files.numbered(_NODES, "node")
    return list(filter(has_cpus, nodes)) if len(nodes) > 1 else nodes


def place_in_tree(files: SharedFiles, address: str, claim: Claim | None) -> dict[str, Any]:
    """Read the attributes of a `Peripheral`, where sysfs has a tree. Only a card has a `claim`."""
    own_folder = folder_of(files, address)
    if not (match := _BELOW_HOST_BRIDGE.fullmatch(own_folder)):
        return {}
    top, host_bridge, steps = match[1], match[2], match[3].split("/")
    folders = {step: "/".join([top, *steps[:n]]) for n, step in enumerate(steps, 1) if PciAddress.parse(step)}
    states = [_read_state(files, folder, "current") for folder in folders.values()]
    bandwidths = [link_bandwidth(*state) for state in states]
    ports_on_card = own_folder.count("/") - outer_link(files, own_folder, claim).count("/")
    # A link has two ends, and so every second function from the slot upwards is the lower end of one.
    in_slot = len(folders) - 1 - ports_on_card
    chain = list(folders.items())
    links = []
    for n in reversed(range(in_slot, 0, -2) or range(in_slot + 1)):
        link = _read_link(files, *chain[n], states[n] if all(states[n]) or not n else states[n - 1])
        if n == in_slot and claim and is_idled(files, own_folder, link):
            link = copy_with(link, is_idle=True)
        elif n < in_slot and is_tunnel(files, chain[n][1], link):
            link = copy_with(link, is_tunnel=True)
            bandwidths[n - 1] = bandwidths[n] = None
        links.append(link)
    own = links[-1] if links else PcieLink()
    if claim and (rated := _rate_under_load(own)):
        bandwidths[max(in_slot - 1, 0) :] = [rated] * len(bandwidths[max(in_slot - 1, 0) :])
    return {
        "pci_host_bridge": host_bridge,
        "pci_path": tuple(folders)[:-1],
        "pci_bandwidths": tuple(bandwidths) if any(bandwidths) else None,
        "pcie_width": own.width,
        "pcie_generation": own.generation,
        "pcie_links": tuple(links) if any(link.width for link in links) else None,
    }


def _rate_under_load(link: PcieLink) -> int | None:
    """An idle card slows its link down, and may narrow it, so what both ends can reach counts."""
    generation = min(link.max_generation or 0, link.port_generation or 0)
    width = min(link.max_width or 0, link.port_width or 0) if link.is_idle else link.width
    return link_bandwidth(generation, width)


def folder_of(files: SharedFiles, address: str) -> str:
    """A function's folder, which lies in that of the bridge above it."""
    link = f"{DEVICES}/{address}"
    return files.once(link, Files.real_path, link) or link


def outer_link(files: Files, folder: str, claim: Claim | None) -> str:
    """The folder of the function that is plugged into the slot.

    Many cards have a switch of their own maker's on board, and the link inside it tells nothing.
    """
    vendor_id, claim = files.parse(f"{folder}/vendor", parse_hexadecimal), claim or Claim()
    for _ in range(1 if claim.own_switches is None else claim.own_switches):
        # A switch is a downstream and an upstream port, with the slot's port above them.
        ports = (dirname(folder), upstream := dirname(dirname(folder)))
        ids = (read_ids(files, port) for port in ports)
        is_own = all(pair[0] == vendor_id or pair in claim.switch_ids for pair in ids)
        if not (is_own and files.exists(f"{dirname(upstream)}/vendor")):
            break
        folder = upstream
    return folder


def read_ids(files: Files, folder: str) -> tuple[int | None, int | None]:
    """Read a function's vendor id and device id."""
    vendor_id = files.parse(f"{folder}/vendor", parse_hexadecimal)
    return vendor_id, files.parse(f"{folder}/device", parse_hexadecimal)


def parse_hexadecimal(text: str) -> int:
    if len(text) > 10:
        raise ValueError("too long for a PCI id")
    return int(text, 16)


def parse_lanes(text: str) -> int | None:
    # A device without a link, such as an integrated GPU, says 0, 63 or 255.
    return int(text) if 1 <= int(text) <= 32 else None


def _read_link(files: Files, address: str, folder: str, state: tuple[int | None, int | None]) -> PcieLink:
    if not any(state):
        return PcieLink(pci_address=address)
    own, port = (_read_state(files, end, "max") for end in (folder, dirname(folder)))
    return PcieLink(
        pci_address=address,
        generation=state[0],
        width=state[1],
        max_generation=own[0],
        max_width=own[1],
        port_generation=port[0],
        port_width=port[1],
    )


def _read_state(files: Files, folder: str, which: str) -> tuple[int | None, int | None]:
    """Read a link's `current` or `max` generation and width."""
    generation = files.parse(f"{folder}/{which}_link_speed", _parse_generation)
    return generation, files.parse(f"{folder}/{which}_link_width", parse_lanes)


def _parse_generation(text: str) -> int | None:
    """Read `8 GT/s`, `8.0 GT/s PCIe` or `Unknown`."""
    return None if text.startswith("Unknown") else _GENERATIONS.get(float(text.partition(" ")[0]))
