"""Asking the kernel, and writing its answers as `sysctl -a` does."""

import ctypes
import errno
import os
import struct
from collections.abc import Callable, Iterator

from .counts import MOST_LEVELS
from .flags import ARM_KEYS, X86_KEYS
from .memory import FREE_PAGE_KEYS

_LIBRARY = "/usr/lib/libSystem.B.dylib"
# The longest answer, a list of x86 features, has at most 512 bytes.
_BUFFER_SIZE = 4096
# EINVAL is the kernel's answer for a cache that the chip lacks.
_ABSENT = (errno.ENOENT, errno.EINVAL)

# Only these are asked, so a capture holds no host name or serial number.
# fmt: off
_TEXTS = ("hw.model", "machdep.cpu.brand_string", "machdep.cpu.vendor", *X86_KEYS)
_NUMBERS = (
    "hw.ncpu", "hw.activecpu", "hw.logicalcpu", "hw.physicalcpu", "hw.packages", "hw.nperflevels",
    "hw.memsize", "hw.cputype", "hw.cpu64bit_capable", "hw.cpufrequency",
    "hw.cacheconfig", "hw.cachelinesize", "hw.l1icachesize", "hw.l1dcachesize", "hw.l2cachesize",
    "hw.l3cachesize", "machdep.cpu.cache.L2_associativity",
    "machdep.cpu.family", "machdep.cpu.model", "machdep.cpu.stepping", "machdep.cpu.microcode_version",
    *FREE_PAGE_KEYS,
    "kern.hv_vmm_present", "sysctl.proc_translated", "hw.optional.arm64", "hw.optional.x86_64", *ARM_KEYS,
)
_LEVEL_NUMBERS = (
    "physicalcpu", "logicalcpu", "l1icachesize", "l1dcachesize", "l2cachesize", "cpusperl2", "l3cachesize",
    "cpusperl3",
)
# fmt: on


def ask() -> bytes:
    """Dump the keys as `sysctl -a` does. A refused key gets a line too, so a capture shows the problem."""
    read = _load()
    lines, refusals = [], []
    for name, render in _questions():
        try:
            lines.append(f"{name}: {render(read(name))}\n")
        except OSError as error:
            if error.errno not in _ABSENT:
                refusals.append((name, error.strerror))
    if not lines:
        raise OSError(f"sysctlbyname failed: {refusals[0][1] if refusals else 'it knows none of the keys'}")
    return "".join([*lines, *(f"sysctl: {name}: {reason}\n" for name, reason in refusals)]).encode()


def _questions() -> Iterator[tuple[str, Callable[[bytes], str]]]:
    yield from ((name, _text) for name in _TEXTS)
    yield from ((name, _numbers) for name in _NUMBERS)
    for level in range(MOST_LEVELS):
        yield f"hw.perflevel{level}.name", _text
        yield from ((f"hw.perflevel{level}.{name}", _numbers) for name in _LEVEL_NUMBERS)


def _load() -> Callable[[str], bytes]:
    try:
        call = ctypes.CDLL(_LIBRARY, use_errno=True).sysctlbyname
    except AttributeError as error:
        raise OSError(f"{_LIBRARY} has no sysctlbyname") from error
    size_type, pointer = ctypes.c_size_t, ctypes.c_void_p
    call.argtypes = (ctypes.c_char_p, pointer, ctypes.POINTER(size_type), pointer, size_type)
    call.restype = ctypes.c_int
    buffer = ctypes.create_string_buffer(_BUFFER_SIZE)

    def read(name: str) -> bytes:
        size = size_type(_BUFFER_SIZE)
        if call(name.encode(), buffer, ctypes.byref(size), None, 0) != 0:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))
        return buffer.raw[: size.value]

    return read


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace").replace("\n", " ")


def _numbers(data: bytes) -> str:
    """Format a value as decimal text. Only its length tells an int from a quad, or an array of quads."""
    if len(data) == 4:
        return str(struct.unpack("=i", data)[0])
    if not data or len(data) % 8:
        raise OSError(errno.EPROTO, f"{len(data)} bytes are no number")
    return " ".join(str(number) for (number,) in struct.iter_unpack("=q", data))
