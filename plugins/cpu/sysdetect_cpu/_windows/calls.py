"""The questions to Windows. Nothing is judged here, so that a capture shows what the system said."""

import ctypes
import json
import struct
import sys
from collections.abc import Callable
from ctypes import POINTER, byref, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from functools import cache, partial
from typing import Any

from .records import GROUP_SIZE, MAX_BUFFER_SIZE, cpus_of
from .smbios import list_memory_devices

# Type checkers for other systems stop here.
assert sys.platform == "win32"

import winreg

_PROCESSORS = r"HARDWARE\DESCRIPTION\System\CentralProcessor"
_FIRMWARE = r"HARDWARE\DESCRIPTION\System\BIOS"

_SEARCH_SYSTEM32 = 0x800
_THIS_PROCESS, _THIS_THREAD = -1, -2
_INSUFFICIENT_BUFFER = 122
_ALL_RELATIONS = 0xFFFF
_ALL_GROUPS = 0xFFFF
_JOB_LIMITS, _JOB_GROUPS, _JOB_CPU_RATE, _JOB_MEMORY_USAGE = 9, 14, 15, 28
_PROCESSOR_POWER = 11
_SMBIOS = int.from_bytes(b"RSMB", "big")
# Windows has at most 32 groups, and has numbered about 90 features.
_MOST_GROUPS = 64
_MOST_CPUS = _MOST_GROUPS * GROUP_SIZE
_MOST_FEATURES = 128

_LENGTH = POINTER(c_uint32)
# Each returns 32 bits, or nothing.
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "CallNtPowerInformation": (c_int, c_void_p, c_uint32, c_void_p, c_uint32),
    "GetActiveProcessorCount": (c_uint16,),
    "GetLargePageMinimum": (),
    "GetLogicalProcessorInformationEx": (c_int, c_void_p, _LENGTH),
    "GetNumaAvailableMemoryNodeEx": (c_uint16, POINTER(c_uint64)),
    "GetNumaHighestNodeNumber": (_LENGTH,),
    "GetProcessAffinityMask": (c_void_p, POINTER(c_size_t), POINTER(c_size_t)),
    "GetProcessDefaultCpuSets": (c_void_p, POINTER(c_uint32), c_uint32, _LENGTH),
    "GetProcessGroupAffinity": (c_void_p, POINTER(c_uint16), POINTER(c_uint16)),
    "GetSystemCpuSetInformation": (c_void_p, c_uint32, _LENGTH, c_void_p, c_uint32),
    "GetSystemFirmwareTable": (c_uint32, c_uint32, c_void_p, c_uint32),
    "GetSystemInfo": (c_void_p,),
    "GetThreadGroupAffinity": (c_void_p, c_void_p),
    "GlobalMemoryStatusEx": (c_void_p,),
    "IsProcessInJob": (c_void_p, c_void_p, POINTER(c_int)),
    "IsProcessorFeaturePresent": (c_uint32,),
    "IsWow64Process2": (c_void_p, POINTER(c_uint16), POINTER(c_uint16)),
    "K32GetProcessMemoryInfo": (c_void_p, c_void_p, c_uint32),
    "QueryInformationJobObject": (c_void_p, c_int, c_void_p, c_uint32, _LENGTH),
}


def ask_records() -> bytes:
    if ctypes.sizeof(c_void_p) < 8:
        raise OSError("a 32-bit process sees at most 32 CPUs of each group; run a 64-bit Python")
    length = c_uint32()
    # The first call only gives the length, and a CPU may be added before the second.
    for _ in range(4):
        buffer = ctypes.create_string_buffer(min(length.value, MAX_BUFFER_SIZE))
        length.value = len(buffer)
        if _function("GetLogicalProcessorInformationEx")(_ALL_RELATIONS, buffer, byref(length)):
            return buffer.raw[: length.value]
        if ctypes.get_last_error() != _INSUFFICIENT_BUFFER:
            break
    raise _failure("GetLogicalProcessorInformationEx")


def ask_details() -> bytes:
    questions: dict[str, Callable[[], object]] = {
        "name": partial(_value, rf"{_PROCESSORS}\0", "ProcessorNameString"),
        "vendor": partial(_value, rf"{_PROCESSORS}\0", "VendorIdentifier"),
        "identifier": partial(_value, rf"{_PROCESSORS}\0", "Identifier"),
        "boot_megahertz": partial(_value, rf"{_PROCESSORS}\0", "~MHz"),
        "update_revision": _update_revision,
        "midrs": _midrs,
        "nominal_megahertz": _nominal_megahertz,
        "system_maker": partial(_value, _FIRMWARE, "SystemManufacturer"),
        "system_product": partial(_value, _FIRMWARE, "SystemProductName"),
        "native_machine": _native_machine,
        "process_architecture": _process_architecture,
        "features": lambda: list(filter(_function("IsProcessorFeaturePresent"), range(_MOST_FEATURES))),
        "memory_size": lambda: _memory_status()[1],
        "free_memory": lambda: _memory_status()[2],
        "free_memory_of_nodes": _free_memory_of_nodes,
        "page_size": _page_size,
        "large_page_size": lambda: _function("GetLargePageMinimum")(),
        "affinity_mask": _affinity_mask,
        "process_groups": _process_groups,
        "thread_group": _thread_group,
        "default_cpu_sets": _default_cpu_sets,
        "is_in_job": _is_in_job,
        "job_cpus": _job_cpus,
        # The flags and the rate.
        "job_cpu_rate": lambda: struct.unpack("<II", _query_job(_JOB_CPU_RATE, 8)),
        # The flags, the limit of each process, and that of all together.
        "job_memory": lambda: struct.unpack("<16xI92xQQ16x", _query_job(_JOB_LIMITS, 144)),
        "job_memory_usage": lambda: struct.unpack("<Q8x", _query_job(_JOB_MEMORY_USAGE, 16))[0],
        "process_memory_usage": _committed_memory,
    }
    answers: dict[str, object] = {}
    failures = {}
    for key, ask in questions.items():
        if key.startswith("job_") and answers.get("is_in_job") is False:
            continue
        try:
            answers[key] = ask()
        except (OSError, struct.error) as error:
            failures[key] = " ".join(str(error).split())[:200]
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in {**answers, "failures": failures}.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def ask_memory_devices() -> bytes:
    read_table = _function("GetSystemFirmwareTable")
    buffer = ctypes.create_string_buffer(min(read_table(_SMBIOS, 0, None, 0), MAX_BUFFER_SIZE))
    # A machine need not have such tables, and then has no modules to list.
    length = read_table(_SMBIOS, 0, buffer, len(buffer))
    return list_memory_devices(buffer.raw[:length]).encode()


@cache
def _library(name: str) -> ctypes.WinDLL:
    """Load a private DLL instance, since signatures set on `ctypes.windll` would change the caller's."""
    return ctypes.WinDLL(name, use_last_error=True, winmode=_SEARCH_SYSTEM32)


def _has(name: str) -> bool:
    return hasattr(_library("kernel32"), name)


def _function(name: str, library: str = "kernel32") -> Callable[..., int]:
    try:
        function = _library(library)[name]
    except AttributeError:
        raise OSError(f"{library}.dll has no {name}") from None
    function.argtypes, function.restype = _ARGUMENTS[name], c_uint32
    return function


def _call(name: str, *arguments: object) -> None:
    if not _function(name)(*arguments):
        raise _failure(name)


def _failure(name: str) -> OSError:
    code = ctypes.get_last_error()
    return OSError(f"{name} failed with error {code} ({ctypes.FormatError(code).strip().rstrip('.')})")


def _raw_value(key: str, name: str) -> object:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
            return winreg.QueryValueEx(opened, name)[0]
    except FileNotFoundError:
        return None


def _value(key: str, name: str) -> str | int | None:
    """Read a text or integer from the registry, or return None if it is absent or of another type."""
    value = _raw_value(key, name)
    return value if isinstance(value, str | int) else None


def _update_revision() -> int | None:
    value = _raw_value(rf"{_PROCESSORS}\0", "Update Revision")
    return int.from_bytes(value, "little") if isinstance(value, bytes) and len(value) <= 8 else None


def _midrs() -> list[str | int]:
    """Each Arm CPU's MIDR_EL1, which the registry names by the register's encoding."""
    midrs: list[str | int] = []
    while len(midrs) < _MOST_CPUS and (midr := _value(rf"{_PROCESSORS}\{len(midrs)}", "CP 4000")) is not None:
        midrs.append(midr)
    return midrs


def _nominal_megahertz() -> list[int]:
    """Read each CPU's clock without boost, which Windows calls MaxMhz."""
    entry = struct.Struct("<4xI16x")
    buffer = ctypes.create_string_buffer(_function("GetActiveProcessorCount")(_ALL_GROUPS) * entry.size)
    ask = _function("CallNtPowerInformation", "powrprof")
    if status := ask(_PROCESSOR_POWER, None, 0, buffer, len(buffer)):
        raise OSError(f"CallNtPowerInformation failed with status {status:#x}")
    return [megahertz for (megahertz,) in entry.iter_unpack(buffer.raw)]


def _native_machine() -> int | None:
    """Return the real machine type. GetNativeSystemInfo would give an emulated process the emulated one."""
    if not _has("IsWow64Process2"):
        return None
    process, native = c_uint16(), c_uint16()
    _call("IsWow64Process2", _THIS_PROCESS, byref(process), byref(native))
    return native.value


def _process_architecture() -> int:
    information = (c_uint16 * 24)()
    _function("GetSystemInfo")(information)
    return int(information[0])


def _page_size() -> int:
    information = (c_uint32 * 12)()
    _function("GetSystemInfo")(information)
    return int(information[1])


def _committed_memory() -> int:
    """What a job's limit for each process counts: PROCESS_MEMORY_COUNTERS's PagefileUsage."""
    counters = (c_uint64 * 9)()
    _call("K32GetProcessMemoryInfo", _THIS_PROCESS, counters, ctypes.sizeof(counters))
    return int(counters[7])


def _memory_status() -> list[int]:
    """MEMORYSTATUSEX: its length and the load, all physical memory, what is available of that, and more."""
    status = (c_uint64 * 8)()
    status[0] = ctypes.sizeof(status)
    _call("GlobalMemoryStatusEx", status)
    return list(status)


def _free_memory_of_nodes() -> list[int]:
    """List each NUMA node's free memory, by node number."""
    highest = c_uint32()
    _call("GetNumaHighestNodeNumber", byref(highest))
    sizes = [c_uint64() for _ in range(min(highest.value + 1, _MOST_CPUS))]
    for number, size in enumerate(sizes):
        _call("GetNumaAvailableMemoryNodeEx", number, byref(size))
    return [size.value for size in sizes]


def _affinity_mask() -> int:
    process, system = c_size_t(), c_size_t()
    _call("GetProcessAffinityMask", _THIS_PROCESS, byref(process), byref(system))
    return process.value


def _process_groups() -> list[int]:
    count, groups = c_uint16(_MOST_GROUPS), (c_uint16 * _MOST_GROUPS)()
    _call("GetProcessGroupAffinity", _THIS_PROCESS, byref(count), groups)
    return list(groups[: count.value])


def _thread_group() -> int:
    affinity = (c_uint16 * 8)()
    _call("GetThreadGroupAffinity", _THIS_THREAD, affinity)
    return int(affinity[4])


def _default_cpu_sets() -> list[int]:
    """List the process's default CPU sets as CPU numbers. A system that lacks the call has no such sets."""
    if not _has("GetProcessDefaultCpuSets"):
        return []
    count, ids = c_uint32(), (c_uint32 * _MOST_CPUS)()
    _call("GetProcessDefaultCpuSets", _THIS_PROCESS, ids, len(ids), byref(count))
    if not count.value:
        return []
    cpus = _cpus_by_set_id()
    if unknown := set(ids[: count.value]) - cpus.keys():
        raise OSError(f"GetSystemCpuSetInformation does not list CPU set {min(unknown)}")
    return sorted(cpus[number] for number in ids[: count.value])


def _cpus_by_set_id() -> dict[int, int]:
    length, buffer = c_uint32(), ctypes.create_string_buffer(_MOST_CPUS * 64)
    _call("GetSystemCpuSetInformation", buffer, len(buffer), byref(length), _THIS_PROCESS, 0)
    entry, cpus, offset = struct.Struct("<IIIHB"), {}, 0
    while offset < length.value:
        size, kind, number, group, index = entry.unpack_from(buffer, offset)
        if kind == 0:
            cpus[number] = GROUP_SIZE * group + index
        offset += max(size, entry.size)
    return cpus


def _is_in_job() -> bool:
    answer = c_int()
    _call("IsProcessInJob", _THIS_PROCESS, None, byref(answer))
    return bool(answer.value)


def _job_cpus() -> list[int]:
    entry = struct.Struct("<QH6x")
    # Entries that Windows does not fill stay empty masks.
    masks = entry.iter_unpack(_query_job(_JOB_GROUPS, _MOST_GROUPS * entry.size))
    return [cpu for mask, group in masks for cpu in cpus_of(group, mask)]


def _query_job(information_class: int, size: int) -> bytes:
    """Query this process's job object. Of nested jobs, Windows shows only the innermost."""
    buffer = ctypes.create_string_buffer(size)
    _call("QueryInformationJobObject", None, information_class, buffer, size, byref(c_uint32()))
    return buffer.raw
