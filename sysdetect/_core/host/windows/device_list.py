"""Asking Windows for its PCI devices, as Device Manager does."""

import ctypes
import json
import sys
from ctypes import byref, wintypes

assert sys.platform == "win32"

from ...base.windows import system_library

_PRESENT_OF_ALL_CLASSES = 0x2 | 0x4
_HAS_PROBLEM = 0x400
_NO_MORE_ITEMS = 259
# SPDRP numbers. An instance id can hold a serial number, so none is asked for.
_TEXTS = {"description": 0x0, "hardware_ids": 0x1, "compatible_ids": 0x2, "service": 0x4, "class": 0x8}
_NUMBERS = {"bus": 0x15, "address": 0x1C}


class _Device(ctypes.Structure):
    """SP_DEVINFO_DATA."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("class_guid", wintypes.DWORD * 4),
        ("node", wintypes.DWORD),
        ("reserved", ctypes.c_size_t),
    )


def ask_devices() -> bytes:
    """As JSON. A card without a driver is in no class yet, so all classes are listed."""
    setup, configuration = system_library("setupapi.dll"), system_library("cfgmgr32.dll")
    setup.SetupDiGetClassDevsW.restype = ctypes.c_ssize_t
    if (handle := setup.SetupDiGetClassDevsW(None, "PCI", None, _PRESENT_OF_ALL_CLASSES)) == -1:
        raise ctypes.WinError(ctypes.get_last_error())
    listing, device = wintypes.HANDLE(handle), _Device(size=ctypes.sizeof(_Device))
    rows: list[dict[str, object]] = []

    def ask(number: int) -> bytes:
        buffer, size = ctypes.create_string_buffer(4096), wintypes.DWORD()
        arguments = (listing, byref(device), number, None, buffer, len(buffer), byref(size))
        return buffer.raw[: size.value] if setup.SetupDiGetDeviceRegistryPropertyW(*arguments) else b""

    try:
        while setup.SetupDiEnumDeviceInfo(listing, len(rows), byref(device)):
            row: dict[str, object] = {}
            rows.append(row)
            for name, number in _TEXTS.items():
                row[name] = ask(number).decode("utf-16-le", "replace").replace("\0", " ").strip() or None
            for name, number in _NUMBERS.items():
                row[name] = int.from_bytes(data, "little") if (data := ask(number)) else None
            status, problem = wintypes.ULONG(), wintypes.ULONG()
            has_failed = configuration.CM_Get_DevNode_Status(byref(status), byref(problem), device.node, 0)
            row["problem"] = problem.value if not has_failed and status.value & _HAS_PROBLEM else None
        if (code := ctypes.get_last_error()) != _NO_MORE_ITEMS:  # Half a list would say "no card".
            raise ctypes.WinError(code)
    finally:
        setup.SetupDiDestroyDeviceInfoList(listing)
    return json.dumps(rows, indent=1).encode()
