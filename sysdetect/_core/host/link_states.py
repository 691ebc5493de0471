"""The PCIe links whose figures mislead: those that a driver has idled, and tunnels."""

import re

from ..model.devices import PcieLink
from ..model.pci import THUNDERBOLT_BRIDGES
from .files import Files

# A line of amdgpu's pp_dpm_pcie, such as `0: 2.5GT/s, x1 310Mhz *`. The star marks the level in use.
_POWER_LEVEL = re.compile(r"(?m)^\d+: [^,\n]+, x(\d{1,2})\b[^*\n]*(\*?)")


def is_idled(files: Files, card_folder: str, link: PcieLink) -> bool:
    """Tell whether a card's link is narrow because its driver saves power."""
    if not (link.width and link.max_width and link.width < link.max_width):
        return False
    # Reading the power levels would wake a sleeping card.
    if files.read(f"{card_folder}/power/runtime_status") == "suspended":
        return True
    levels = _POWER_LEVEL.findall(files.read(f"{card_folder}/pp_dpm_pcie") or "")
    widest = max((int(width) for width, _ in levels), default=0)
    return any(star and int(width) <= link.width < widest for width, star in levels)


def is_tunnel(files: Files, bridge_folder: str, link: PcieLink) -> bool:
    """Tell whether the link above a bridge runs through USB4 or Thunderbolt, whose ends all say 2.5 GT/s."""
    if link.generation != 1:
        return False
    if files.read(f"{bridge_folder}/removable") == "removable":
        return True
    # Before Linux 5.14, and where the firmware does not mark external ports, only the chip tells.
    ids = files.read(f"{bridge_folder}/vendor"), files.read(f"{bridge_folder}/device")
    return ids in {(f"{vendor:#06x}", f"{device:#06x}") for vendor, device in THUNDERBOLT_BRIDGES}
