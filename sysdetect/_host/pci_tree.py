"""A PCI function's place below its host bridge, and the links on the way."""

import re
from typing import Any

from .._model.pci import PciAddress
from .._model.plugin import Claim
from .files import Files

DEVICES = "/sys/bus/pci/devices"

# The last host bridge counts: Intel's VMD opens a domain of its own below another.
_BELOW_HOST_BRIDGE = re.compile(r"(.*/pci([0-9a-f]{4,8}:[0-9a-f]{2}))/(.+)")
# Bytes a second in one lane, by gigatransfers a second, less the line code.
_LANE_RATES = {2.5: 250e6, 5: 500e6, 8: 1e9 * 128 / 130, 16: 2e9 * 128 / 130, 32: 4e9 * 128 / 130}
_LANE_RATES[64] = 8e9 * 242 / 256


def place_in_tree(files: Files, address: str, claim: Claim | None) -> dict[str, Any]:
    """Read the attributes of a `Peripheral`, where sysfs has a tree. Only a card has a `claim`."""
    if not (match := _BELOW_HOST_BRIDGE.fullmatch(files.real_path(f"{DEVICES}/{address}") or "")):
        return {}
    top, host_bridge, steps = match[1], match[2], match[3].split("/")
    folders = {
        step: "/".join([top, *steps[: n + 1]]) for n, step in enumerate(steps) if PciAddress.parse(step)
    }
    bandwidths = [_bandwidth(files, folder) for folder in folders.values()]
    if claim:
        link = outer_link(files, address, claim)
        # An idle card slows its link down, so the speed that both ends can reach counts.
        rates = [files.parse(f"{end}/max_link_speed", _parse_lane_rate) for end in (link, f"{link}/..")]
        if all(rates) and (rated := _bandwidth(files, link, min(filter(None, rates)))):
            ends = min(link.count("/..") + 2, len(bandwidths))
            bandwidths[-ends:] = [rated] * ends
    return {
        "pci_host_bridge": host_bridge,
        "pci_path": tuple(folders)[:-1],
        "pci_bandwidths": tuple(bandwidths) if any(bandwidths) else None,
    }


def outer_link(files: Files, address: str, claim: Claim) -> str:
    """The folder of the function that is plugged into the slot.

    Many cards have a switch of their own maker's on board, and the link inside it tells nothing.
    """
    folder = f"{DEVICES}/{address}"
    vendor_id = files.parse(f"{folder}/vendor", parse_hexadecimal)
    for _ in range(1 if claim.own_switches is None else claim.own_switches):
        # A switch is a downstream and an upstream port, with the slot's port above them.
        ports = [f"{folder}/..", f"{folder}/../.."]
        ids = [read_ids(files, port.removeprefix(f"{DEVICES}/")) for port in ports]
        is_own = all(pair[0] == vendor_id or pair in claim.switch_ids for pair in ids)
        if not (is_own and files.exists(f"{folder}/../../../vendor")):
            break
        folder = ports[1]
    return folder


def read_ids(files: Files, address: str) -> tuple[int | None, int | None]:
    """Read a function's vendor id and device id."""
    vendor_id = files.parse(f"{DEVICES}/{address}/vendor", parse_hexadecimal)
    return vendor_id, files.parse(f"{DEVICES}/{address}/device", parse_hexadecimal)


def parse_hexadecimal(text: str) -> int:
    if len(text) > 10:
        raise ValueError("too long for a PCI id")
    return int(text, 16)


def parse_lanes(text: str) -> int | None:
    # A device without a link, such as an integrated GPU, says 0, 63 or 255.
    return int(text) if 1 <= int(text) <= 32 else None


def _bandwidth(files: Files, folder: str, lane_rate: float | None = None) -> int | None:
    lane_rate = lane_rate or files.parse(f"{folder}/current_link_speed", _parse_lane_rate)
    lanes = lane_rate and files.parse(f"{folder}/current_link_width", parse_lanes)
    return round(lane_rate * lanes) if lane_rate and lanes else None


def _parse_lane_rate(text: str) -> float | None:
    """Read the bytes a second of one lane from `8 GT/s`, `8.0 GT/s PCIe` or `Unknown`."""
    return None if text.startswith("Unknown") else _LANE_RATES.get(float(text.partition(" ")[0]))
