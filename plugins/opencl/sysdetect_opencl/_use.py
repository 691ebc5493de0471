"""From a detected device to a running kernel. All but `pick_device` load drivers into this process."""

import contextlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import sysdetect
from sysdetect import NoDeviceError, SysdetectError, System

from ._device import OpenCLDevice
from ._loader import only_drivers

if TYPE_CHECKING:
    import pyopencl

_DEVICE_UUID = 0x106A


class BuildError(SysdetectError):
    """A program did not build. The message holds the compiler's log."""


def pick_device(*conditions: str, require_fp64: bool = False, system: System | None = None) -> OpenCLDevice:
    """The best device that is available and builds programs, a GPU first; of a system, or detected afresh.

    Conditions are those of `System.select`. `NoDeviceError` says why each device was passed over.
    """
    wanted = ["type=opencl", "available=true", *conditions, *(["supports_fp64=true"] if require_fp64 else [])]
    best = (system or sysdetect.detect("opencl")).select(*wanted, compiler_available=True)[0].device
    assert isinstance(best, OpenCLDevice)
    return best


def to_pyopencl(device: OpenCLDevice) -> "pyopencl.Device":
    """The very same device, as pyopencl's object."""
    import pyopencl

    # A loader opens all drivers of its folder, and a bad one would crash us. conda's reads another folder.
    drivers = device.loader_drivers
    with only_drivers(drivers) if drivers else contextlib.nullcontext(), contextlib.suppress(pyopencl.Error):
        for platform in pyopencl.get_platforms():
            name, version = platform.name.strip(), platform.version.strip()
            if (name, version) == (device.platform_name, device.platform_version):
                devices = platform.get_devices()
                if "custom" in (device.device_types or ()):  # "All" leaves these out.
                    devices += platform.get_devices(pyopencl.device_type.CUSTOM)
                for index, candidate in enumerate(devices):
                    if _is_same(device, candidate, index):
                        return candidate
    raise NoDeviceError(f"pyopencl does not list {device.name} of {device.platform_name} to this process")


def open_queue(device: OpenCLDevice) -> "pyopencl.CommandQueue":
    """A profiling queue in a new context of just this device. The context is `queue.context`."""
    import pyopencl

    target = to_pyopencl(device)
    profiling = pyopencl.command_queue_properties.PROFILING_ENABLE
    return pyopencl.CommandQueue(pyopencl.Context([target]), target, properties=profiling)


def build_options(device: OpenCLDevice) -> list[str]:
    """Defines such as VENDOR_NVIDIA and HAS_FP64; without doubles, constants are single precision."""
    options = [f"-DVENDOR_{(device.vendor_name or 'unknown').upper()}=1"]
    options.append("-DHAS_FP64=1" if device.supports_fp64 else "-cl-single-precision-constant")
    if device.supports_fp16:
        options.append("-DHAS_FP16=1")
    return options


def build_program(
    queue: "pyopencl.CommandQueue", source: str, *, header: str = "", options: Iterable[str] = ()
) -> "pyopencl.Program":
    """Build for a queue's device, with a header put first. The log counts lines from the source's start."""
    import pyopencl

    program = pyopencl.Program(queue.context, f"{header}\n#line 1\n{source}")
    try:
        program.build(list(options), devices=[queue.device])
    except pyopencl.Error as error:
        raise BuildError(f"the program does not build for {queue.device.name}:\n{error}") from error
    return program


def _is_same(device: OpenCLDevice, candidate: "pyopencl.Device", index: int) -> bool:
    uuid = (device.properties or {}).get("CL_DEVICE_UUID_KHR")
    if candidate.name.strip() != (device.name or ""):
        return False
    # Partitions share a UUID, and a mask that changed since the detection shifts the indices.
    return index == device.index_in_platform and (
        uuid is None or _uuid_of(candidate) == uuid.replace("-", "")
    )


def _uuid_of(candidate: "pyopencl.Device") -> str:
    """Ask for a UUID, which pyopencl cannot, through the loader that it has mapped."""
    from pyopencl import _cl

    from sysdetect.driver import Library

    from ._probe import query

    # On Windows a library's handle does not reach its dependencies. Any loader can pass a device's call on.
    loader = Library("OpenCL.dll" if sys.platform == "win32" else _cl.__file__)
    return (query(loader, "clGetDeviceInfo", candidate.int_ptr, _DEVICE_UUID) or b"").hex()
