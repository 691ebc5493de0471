"""A PCI function's place below its host bridge, and the links on the way."""

import re
from posixpath import dirname
from typing import Any

from .._model.devices import PcieLink
from .._model.pci import PciAddress, link_bandwidth
from .._model.plugin import Claim
from .files import Files, SharedFiles

DEVICES = "/sys/bus/pci/devices"

# The last host bridge counts: Intel's VMD opens a domain of its own below another.
_BELOW_HOST_BRIDGE = r"(.*/pci([0-9a-f]{4,8}:[0-9a-f]{2}))/(.+)"
# By gigatransfers a second.
_GENERATIONS = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6}


def place_in_tree(files: SharedFiles, address: str, claim: Claim | None) -> dict[str, Any]:
    """Read the attributes of a `Peripheral`, where sysfs has a tree. Only a card has a `claim`."""
    own_folder = folder_of(files, address)
    if not (match := re.fullmatch(_BELOW_HOST_BRIDGE, own_folder)):
        return {}
    top, host_bridge, steps = match[1], match[2], match[3].split("/")
    folders = {
        step: "/".join([top, *steps[: n + 1]]) for n, step in enumerate(steps) if PciAddress.parse(step)
    }
    states = [_read_state(files, folder, "current") for folder in folders.values()]
    bandwidths = [link_bandwidth(*state) for state in states]
    ports_on_card = own_folder.count("/") - outer_link(files, own_folder, claim).count("/")
    # A link has two ends, and so every second function from the slot upwards is the lower end of one.
    in_slot = len(folders) - 1 - ports_on_card
    chain = list(folders.items())
    links = [
        _read_link(files, *chain[n], states[n] if all(states[n]) or not n else states[n - 1])
        for n in reversed(range(in_slot, 0, -2) or range(in_slot + 1))
    ]
    own = links[-1] if links else PcieLink()
    # An idle card slows its link down, so the speed that both ends can reach counts.
    if claim and (rated := link_bandwidth(min(own.max_generation or 0, own.port_generation or 0), own.width)):
        bandwidths[max(in_slot - 1, 0) :] = [rated] * len(bandwidths[max(in_slot - 1, 0) :])
    return {
        "pci_host_bridge": host_bridge,
        "pci_path": tuple(folders)[:-1],
        "pci_bandwidths": tuple(bandwidths) if any(bandwidths) else None,
        "pcie_width": own.width,
        "pcie_generation": own.generation,
        "pcie_links": tuple(links) if any(link.width for link in links) else None,
    }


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
