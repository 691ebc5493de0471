"""What runs in the child interpreters, one for each driver. It creates no context."""

from __future__ import annotations

import sys
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p, create_string_buffer

from sysdetect.driver import Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # For each condition, the number of each query by its name.
    Plan = dict[str, dict[str, int]]

_VERSIONS = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0")
_PLATFORM_VERSION, _PLATFORM_EXTENSIONS = 0x0901, 0x0904
_DEVICE_TYPE, _DEVICE_VERSION, _DEVICE_EXTENSIONS = 0x1000, 0x102F, 0x1030
_GPU, _CUSTOM, _ALL = 1 << 2, 1 << 4, 0xFFFFFFFF
_DEVICE_NOT_FOUND = -1
_MOST_HANDLES = 4096
_MAX_ANSWER_SIZE = 1 << 20
# Asking for the size first would not do: AMD then gives one of its two free-memory figures, and Wine crashes.
_FIRST_BUFFER_SIZE = 1024


def ask_driver(loader: str, driver: str, platform_plan: Plan, device_plan: Plan) -> dict[str, Any]:
    """The platforms that the loader finds. The environment has narrowed it to one driver."""
    opencl = Library(loader)
    _, handles = _handles(opencl, "clGetPlatformIDs")
    platforms = [_platform(opencl, handle, platform_plan, device_plan) for handle in handles]
    return {"platforms": platforms, "load_error": None if handles else _load_error(driver)}


def _load_error(driver: str) -> str | None:
    """Find why a driver does not load, since the loader skips it in silence."""
    try:
        Library(driver)
    except ImportError as error:
        return str(error)
    return None


def query(opencl: Library, function: str, handle: int, number: int) -> bytes | None:
    def answer(room: int) -> bytes | None:
        buffer = create_string_buffer(room)
        size = opencl.get(function, handle, number, c_size_t(room), buffer, c_size_t)
        return None if size is None or size > room else buffer.raw[:size]

    if (short := answer(_FIRST_BUFFER_SIZE)) is not None:
        return short
    size = opencl.get(function, handle, number, c_size_t(0), None, c_size_t)
    return answer(size) if size and _FIRST_BUFFER_SIZE < size <= _MAX_ANSWER_SIZE else None


def _platform(opencl: Library, handle: int, platform_plan: Plan, device_plan: Plan) -> dict[str, Any]:
    traits = _traits(opencl, "clGetPlatformInfo", handle, _PLATFORM_VERSION, _PLATFORM_EXTENSIONS)
    status, devices = _handles(opencl, "clGetDeviceIDs", handle, c_uint64(_ALL))
    if "1.2" in traits:  # "All" leaves out the custom devices.
        devices += _handles(opencl, "clGetDeviceIDs", handle, c_uint64(_CUSTOM))[1]
    return {
        "answers": _follow(platform_plan, traits, opencl, "clGetPlatformInfo", handle),
        "error": None if status in (0, _DEVICE_NOT_FOUND) else status,
        "devices": [_device(opencl, device, device_plan) for device in dict.fromkeys(devices)],
    }


def _device(opencl: Library, handle: int, plan: Plan) -> dict[str, bytes]:
    traits = _traits(opencl, "clGetDeviceInfo", handle, _DEVICE_VERSION, _DEVICE_EXTENSIONS)
    if int.from_bytes(query(opencl, "clGetDeviceInfo", handle, _DEVICE_TYPE) or b"", sys.byteorder) & _GPU:
        traits.add("gpu")
    return _follow(plan, traits, opencl, "clGetDeviceInfo", handle)


def _traits(
    opencl: Library, function: str, handle: int, version_query: int, extensions_query: int
) -> set[str]:
    version, extensions = (
        (query(opencl, function, handle, number) or b"").partition(b"\0")[0].decode(errors="replace").split()
        for number in (version_query, extensions_query)
    )
    own = version[1] if len(version) > 1 and version[1][0].isdigit() else "1.0"
    return {"1.0", *extensions, *(v for v in _VERSIONS if v <= own), *(["before-2.0"] if own < "2.0" else [])}


def _follow(plan: Plan, traits: set[str], opencl: Library, function: str, handle: int) -> dict[str, bytes]:
    answers: dict[str, bytes | None] = {}
    for condition, numbers in plan.items():
        if any(traits.issuperset(option.split("&")) for option in condition.split("|")):
            answers |= {name: query(opencl, function, handle, number) for name, number in numbers.items()}
    return {name: answer for name, answer in answers.items() if answer is not None}


def _handles(opencl: Library, function: str, *args: object) -> tuple[int | None, list[int]]:
    """The status of a listing call, and the handles that it gave, each once."""
    count = c_uint(0)
    status = opencl.call(function, *args, 0, None, byref(count))
    size = min(count.value, _MOST_HANDLES)
    handles = opencl.get(function, *args, size, c_void_p * size, None) if status == 0 and size else None
    return status, [handle for handle in dict.fromkeys(handles or ()) if handle]
