"""The facts of a host that belong to no device type."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial

from ..model.machine import Machine
from .files import Files

_SYSTEM_NAMES = {"windows": "Windows", "macos": "Darwin"}
_LONGEST_TEXT = 100
# What makers leave in the fields of the firmware that they do not fill.
_PLACEHOLDERS = ("to be filled by o.e.m.", "system product name", "default string", "not specified", "none")
_PRETTY_NAME = re.compile(r"""^PRETTY_NAME=(["']?)(.*?)\1\s*$""", re.MULTILINE)
_OTHER_LINES = r"(?m)^(?!PRETTY_NAME=).+\n?"
_WINDOWS_FIRMWARE = r"HARDWARE\DESCRIPTION\System\BIOS"
_MACOS_LIBRARY = "/usr/lib/libSystem.B.dylib"


def describe_machine(host: Files, *, is_live: bool) -> Machine:
    hostname = _uname()[1] if is_live else None
    if host.system == "linux":
        os_name, release = (host.read(f"/proc/sys/kernel/{name}") for name in ("ostype", "osrelease"))
    else:
        os_name = _SYSTEM_NAMES.get(host.system) or _uname()[0]
        release = _if_plausible(_ask(host, "/kernel-release.txt", lambda: _uname()[2]))
    product, bios_version = (
        None if (text or "").lower() in _PLACEHOLDERS else _if_plausible(text)
        for text in _read_firmware(host, is_live)
    )
    return Machine(
        hostname=hostname,
        os=os_name,
        distribution=_read_distribution(host) if host.system == "linux" else None,
        kernel=release,
        product=product,
        bios_version=bios_version,
    )


def _read_distribution(host: Files) -> str | None:
    """A capture keeps only this line, as the others can name a site's image and its addresses."""
    for path in ("/etc/os-release", "/usr/lib/os-release"):
        if match := _PRETTY_NAME.search(host.read(path, omit=_OTHER_LINES) or ""):
            return re.sub(r"\\(.)", r"\1", match[2])[:_LONGEST_TEXT] or None
    return None


def _read_firmware(host: Files, is_live: bool) -> tuple[str | None, str | None]:
    """The product's name and the BIOS's version. Serial numbers lie beside them, and are never read."""
    if host.system == "linux":
        product = _read_dmi(host, "product_name") or host.read("/sys/firmware/devicetree/base/model")
        return product, _read_dmi(host, "bios_version")
    if host.system == "windows":
        return (
            _ask(host, "/product-name.txt", partial(_firmware_value, "SystemProductName")),
            _ask(host, "/bios-version.txt", partial(_firmware_value, "BIOSVersion")),
        )
    if host.system != "macos":
        return None, None
    product = _ask(host, "/product-name.txt", _mac_model)
    if not (product or is_live):  # The output of `sysctl -a` is a sysroot by itself.
        match = re.search(r"^hw\.model: (.*)\n", host.read("/sysctl.txt") or "", re.MULTILINE)
        product = match[1].strip() if match else None
    return product, None


def _read_dmi(host: Files, name: str) -> str | None:
    return host.read(f"/sys/class/dmi/id/{name}") or host.read(f"/sys/devices/virtual/dmi/id/{name}")


def _ask(host: Files, path: str, function: Callable[[], str]) -> str:
    return (host.ask(path, lambda: function().encode()) or b"").decode(errors="replace").strip()


def _if_plausible(text: str | None) -> str | None:
    return text if text and len(text) <= _LONGEST_TEXT and text.isascii() and text.isprintable() else None


def _firmware_value(name: str) -> str:
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _WINDOWS_FIRMWARE) as key:
            value, _ = winreg.QueryValueEx(key, name)
        return value if isinstance(value, str) else ""
    raise OSError("this is not Windows")


def _mac_model() -> str:
    import ctypes

    if not (call := getattr(ctypes.CDLL(_MACOS_LIBRARY), "sysctlbyname", None)):
        raise OSError(f"{_MACOS_LIBRARY} has no sysctlbyname")
    buffer, size = ctypes.create_string_buffer(_LONGEST_TEXT + 1), ctypes.c_size_t(_LONGEST_TEXT)
    has_failed = call(b"hw.model", buffer, ctypes.byref(size), None, ctypes.c_size_t(0))
    return "" if has_failed else buffer.value.decode(errors="replace")


# The platform module would start programs, or ask WMI, which can stall.
if sys.platform == "win32":

    def _uname() -> tuple[str, ...]:
        import socket

        return "Windows", socket.gethostname(), ".".join(map(str, sys.getwindowsversion()[:3]))

else:

    def _uname() -> tuple[str, ...]:
        return tuple(os.uname())
