"""Memory modules, from SMBIOS's memory devices as udev lists them, and the bandwidth of their channels."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sysdetect import MemoryModule

_KEYS = "SIZE|TYPE|LOCATOR|BANK_LOCATOR|DATA_WIDTH|SPEED_MTS|CONFIGURED_SPEED_MTS"
_LINE = rf"^E:MEMORY_DEVICE_(\d{{1,4}})_({_KEYS})=(.{{0,100}})"
# Serial numbers and asset tags are among these lines, which no capture may keep.
OTHER_LINES = rf"^(?!E:MEMORY_DEVICE_\d+_({_KEYS})=).*\n?"
# A hypervisor's invention, firmware chips, and persistent memory.
_NO_MODULE = r"RAM|ROM|Flash|F?E?EPROM|Logical non-volatile device"
_NO_TYPE = ("<OUT OF SPEC>", "Unknown", "Other")
_CHANNEL = r"(?i)channel[ _-]?([a-z]|\d+)(?![a-z])"
# What stands above a channel: a socket, a die or a controller.
_OWNER = r"(?i)(?<![a-z])(p|cpu|socket|proc|node|controller|i?mc)[ _-]?(\d+)"
_MOST_ON_A_CHANNEL = 3
# Some firmware counts the bits of ECC as data.
_WITHOUT_ECC = {72: 64, 80: 64, 36: 32, 40: 32}
_WIDEST_LPDDR_CHANNEL = 32

Slot = Mapping[str, str]


def parse_slots(text: str) -> list[Slot]:
    """List the fields of each slot that holds a module."""
    slots: dict[int, dict[str, str]] = defaultdict(dict)
    for number, key, value in re.findall(_LINE, text, re.MULTILINE):
        slots[int(number)][key] = value.strip()
    filled = (slot for _, slot in sorted(slots.items()) if _number(slot, "SIZE"))
    return [slot for slot in filled if not re.fullmatch(_NO_MODULE, slot.get("TYPE", ""))]


def memory_of(slots: Sequence[Slot], *, is_guest: bool) -> dict[str, Any]:
    """Give the `Cpu` attributes that follow from the slots."""
    channels = list(map(_channel_of, slots))
    # A hypervisor invents modules, also of real types, but it puts them on no channels.
    if not slots or (is_guest and not all(channels)):
        return {}
    modules = tuple(map(_module_of, slots))
    # Where the firmware gives two sockets' slots the same names, their channels cannot be told apart.
    are_distinct = len({module.locator for module in modules}) == len(modules)
    bandwidth = bandwidth_of(modules, channels) if are_distinct else None
    return {"memory_modules": modules, "peak_memory_bandwidth": bandwidth}


def bandwidth_of(modules: Sequence[MemoryModule], channels: Sequence[object]) -> int | None:
    """Add up the channels. The modules of one channel share it, and run at the speed of the slowest."""
    rates: dict[object, list[int]] = defaultdict(list)
    widths: dict[object, int] = {}
    for module, channel in zip(modules, channels, strict=True):
        # Some firmware gives the clock in the place of the transfers, which are twice as many.
        if not (channel and module.speed and module.data_width) or 2 * module.speed == module.rated_speed:
            return None
        rates[channel].append(module.speed * module.data_width // 8)
        widths[channel] = module.data_width
    if _are_misstated(modules[0], list(widths.values())):
        return None
    return sum(map(min, rates.values())) if max(map(len, rates.values())) <= _MOST_ON_A_CHANNEL else None


def _are_misstated(module: MemoryModule, widths: list[int]) -> bool:
    """Some laptops' firmware gives each narrow LPDDR channel the width of a DIMM. Old udev omits the type."""
    is_intel_client = "Controller" in (module.locator or "")
    may_be_lpddr = (module.type or "").startswith("LPDDR") or (is_intel_client and not module.type)
    return may_be_lpddr and len(widths) > 2 and max(widths) > _WIDEST_LPDDR_CHANNEL


def _module_of(slot: Slot) -> MemoryModule:
    width = _number(slot, "DATA_WIDTH")
    return MemoryModule(
        locator=_locator(slot) or None,
        size=_number(slot, "SIZE"),
        type=None if slot.get("TYPE") in _NO_TYPE else slot.get("TYPE"),
        speed=_number(slot, "CONFIGURED_SPEED_MTS") * 10**6 or None,
        rated_speed=_number(slot, "SPEED_MTS") * 10**6 or None,
        data_width=_WITHOUT_ECC.get(width, width) or None,
    )


def _channel_of(slot: Slot) -> tuple[object, ...] | None:
    locator = _locator(slot)
    channel = re.search(_CHANNEL, locator)
    return (*re.findall(_OWNER, locator), channel[1]) if channel else None


def _locator(slot: Slot) -> str:
    names = (slot.get("BANK_LOCATOR"), slot.get("LOCATOR"))
    return " ".join(name for name in names if name and name != "Not Specified")


def _number(slot: Slot, key: str) -> int:
    text = slot.get(key, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else 0
