"""What runs in the child interpreters. It creates no context. The layouts are ze_api.h's and zes_api.h's."""

from __future__ import annotations

import os
from ctypes import (
    Structure,
    addressof,
    c_char,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)

from sysdetect.driver import Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

_GPUS_ONLY = 1


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint32) for name in names.split()]


class _Typed(Structure):
    """The start of every structure."""

    _fields_: ClassVar[Any] = (("stype", c_uint32), ("next", c_void_p))
    STYPE = 0

    def __init__(self) -> None:
        super().__init__(self.STYPE)


class _Driver(_Typed):
    STYPE = 0x1
    _fields_ = (("uuid", c_uint8 * 16), ("version", c_uint32))


class _EuCount(_Typed):
    STYPE = 0x10005
    _fields_ = _words("total")


class _Device(_Typed):
    STYPE = 0x3
    _fields_ = (
        *_words("type vendor_id device_id flags subdevice_id mhz"),
        ("max_allocation_size", c_uint64),
        *_words(
            "contexts priority threads_per_eu simd_width eus_per_subslice subslices_per_slice slice_count"
        ),
        ("timer_resolution", c_uint64),
        ("timestamp_bits", c_uint32 * 2),
        ("uuid", c_uint8 * 16),
        ("name", c_char * 256),
        ("eus", _EuCount),  # No part of it, but chained to it.
    )

    def __init__(self) -> None:
        super().__init__()
        self.eus = _EuCount()
        self.next = addressof(self.eus)


class _Compute(_Typed):
    STYPE = 0x4
    _fields_ = (
        ("group_size", c_uint32),
        ("group_dim", c_uint32 * 3),
        ("group_count", c_uint32 * 3),
        *_words("shared_memory subgroup_size_count"),
        ("subgroup_sizes", c_uint32 * 8),
    )


class _Module(_Typed):
    STYPE = 0x5
    _fields_ = (*_words("spirv flags fp16 fp32 fp64 arguments_size printf_size"), ("uuid", c_uint8 * 16))


class _Memory(_Typed):
    STYPE = 0x7
    _fields_ = (*_words("flags mhz bus_width"), ("size", c_uint64), ("name", c_char * 256))


class _Cache(_Typed):
    STYPE = 0x9
    _fields_ = (("flags", c_uint32), ("size", c_size_t))


_PCI_FIELDS = (("address", c_uint32 * 4), ("generation", c_int32), ("width", c_int32), ("bandwidth", c_int64))


class _Pci(_Typed):
    STYPE = 0x10008
    _fields_ = _PCI_FIELDS


class _SysmanPci(_Typed):
    STYPE = 0x2
    _fields_ = (*_PCI_FIELDS, ("has_counters", c_uint8 * 3))


class _MemoryModule(_Typed):
    STYPE = 0xB
    _fields_ = (
        *(("type", c_uint32), ("is_on_tile", c_uint8), *_words("tile location")),
        *(("physical_size", c_uint64), ("bus_width", c_int32), ("channels", c_int32)),
    )


class _MemoryState(_Typed):
    STYPE = 0x1E
    _fields_ = (("health", c_uint32), ("free", c_uint64), ("size", c_uint64))


class _Ecc(_Typed):
    STYPE = 0x26
    _fields_ = _words("state pending_state pending_action")


class _PortId(Structure):
    _fields_ = (*_words("fabric attachment"), ("number", c_uint8))


class _Speed(Structure):
    _fields_ = (("bit_rate", c_int64), ("width", c_int32))


class _Port(_Typed):
    STYPE = 0x6
    _fields_ = (
        *(("model", c_char * 256), ("is_on_tile", c_uint8), ("tile", c_uint32)),
        *(("id", _PortId), ("max_rx", _Speed), ("max_tx", _Speed)),
    )


class _PortState(_Typed):
    STYPE = 0x19
    _fields_ = (*_words("status issues failures"), ("remote", _PortId), ("rx", _Speed), ("tx", _Speed))


def ask_core(loader: str) -> dict[str, Any]:
    ze = Library(loader)
    status, drivers = _start(ze)
    return {"status": status, "drivers": [_driver(ze, driver) for driver in drivers]}


def ask_sysman(loader: str) -> list[dict[str, Any]]:
    """List the cards, or none if Sysman does not start. Its two ways of starting must not be mixed."""
    ze = Library(loader)
    if os.environ.get("ZES_ENABLE_SYSMAN") == "1":
        listing, (_, drivers) = "zeDeviceGet", _start(ze)
    else:
        listing, drivers = "zesDeviceGet", _handles(ze, "zesDriverGet") if ze.call("zesInit", 0) == 0 else []
    cards = [_card(ze, card) for driver in drivers for card in _handles(ze, listing, driver)]
    return [card for card in cards if card["pci"]]


def _start(ze: Library) -> tuple[int | None, list[int]]:
    # After a failed start, the loader crashes in any further call.
    status = ze.call("zeInit", _GPUS_ONLY)
    return status, _handles(ze, "zeDriverGet") if status == 0 else []


def _handles(ze: Library, function: str, *args: int) -> list[int]:
    return ze.get_list(function, *args, of=c_void_p) or []


def _driver(ze: Library, driver: int) -> dict[str, Any]:
    devices = ze.get_list("zeDeviceGet", driver, of=c_void_p)
    return {
        "properties": ze.get("zeDriverGetProperties", driver, _Driver),
        "api_version": ze.get("zeDriverGetApiVersion", driver, c_uint32),
        "devices": devices and [_device(ze, device) for device in devices],
    }


def _device(ze: Library, device: int, *, is_tile: bool = False) -> dict[str, Any]:
    tiles = [] if is_tile else _handles(ze, "zeDeviceGetSubDevices", device)
    return {
        "properties": ze.get("zeDeviceGetProperties", device, _Device),
        "compute": ze.get("zeDeviceGetComputeProperties", device, _Compute),
        "module": ze.get("zeDeviceGetModuleProperties", device, _Module),
        "memories": ze.get_list("zeDeviceGetMemoryProperties", device, of=_Memory),
        "caches": ze.get_list("zeDeviceGetCacheProperties", device, of=_Cache),
        "pci": ze.get("zeDevicePciGetPropertiesExt", device, _Pci),
        "tiles": [_device(ze, tile, is_tile=True) for tile in tiles],
    }


def _card(ze: Library, card: int) -> dict[str, Any]:
    ports = ze.get_list("zesDeviceEnumFabricPorts", card, of=c_void_p)
    return {
        "pci": ze.get("zesDevicePciGetProperties", card, _SysmanPci),
        "ecc": ze.get("zesDeviceGetEccState", card, _Ecc),
        "memories": [
            (ze.get("zesMemoryGetProperties", m, _MemoryModule), ze.get("zesMemoryGetState", m, _MemoryState))
            for m in _handles(ze, "zesDeviceEnumMemoryModules", card)
        ],
        "ports": ports
        and [
            (ze.get("zesFabricPortGetProperties", p, _Port), ze.get("zesFabricPortGetState", p, _PortState))
            for p in ports
        ],
    }
