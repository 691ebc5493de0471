"""Memory modules without root: from udev's database, or else from the memory controllers' driver, EDAC."""

import re
from typing import Any

from sysdetect import MemoryModule
from sysdetect.plugin import Host

from .._modules import OTHER_LINES, bandwidth_of, memory_of, parse_slots
from .parsers import parse_count

_UDEV = "/run/udev/data/+dmi:id"
_CONTROLLERS = "/sys/devices/system/edac/mc"


def read_modules(host: Host, *, is_guest: bool) -> dict[str, Any]:
    memory = memory_of(host.parse(_UDEV, parse_slots, omit=OTHER_LINES) or (), is_guest=is_guest)
    if memory.get("peak_memory_bandwidth"):
        return memory
    modules, channels = _read_edac(host)
    if listed := memory.get("memory_modules"):
        # The two sources list in different orders, which does not matter if the modules run alike.
        are_alike = len({(module.speed, module.data_width) for module in listed}) == 1
        if are_alike and len(listed) == len(modules):
            memory["peak_memory_bandwidth"] = bandwidth_of(listed, channels)
        return memory
    if not modules:
        hidden = (
            "a guest's modules are invented" if is_guest else "neither udev's database nor EDAC lists them"
        )
        host.explain("memory_modules", hidden)
    return {"memory_modules": tuple(modules) or None}


def _read_edac(host: Host) -> tuple[list[MemoryModule], list[object]]:
    """List the modules, and the channel of each. A driver that lists ranks does not tell the modules."""
    modules, channels = [], list[object]()
    for controller in host.numbered(_CONTROLLERS, "mc"):
        for number in host.numbered(f"{_CONTROLLERS}/mc{controller}", "dimm"):
            folder = f"{_CONTROLLERS}/mc{controller}/dimm{number}"
            if not (mebibytes := host.parse(f"{folder}/size", parse_count)):
                continue
            location = (host.read(f"{folder}/dimm_location") or "")[:100]
            channel = re.match(r".*channel \d+", location)
            channels.append(channel and (controller, channel[0]))
            kind = _parse_type(host.read(f"{folder}/dimm_mem_type") or "")
            locator = f"mc{controller} {location}".strip()
            modules.append(MemoryModule(locator=locator, size=mebibytes << 20, type=kind))
    return modules, channels


def _parse_type(text: str) -> str | None:
    """Spell a type such as `Registered-DDR4` or `Low-Power-DDR4-RAM` as SMBIOS does."""
    match = re.search(r"(DDR|HBM)\d?", text)
    return ("LP" if text.startswith("Low-Power") else "") + match[0] if match else None
