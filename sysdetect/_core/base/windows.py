"""The calls of Windows that Python does not wrap. Each library is an instance of our own, and no caller's."""

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_SEARCH_SYSTEM32 = 0x800
_EXTENDED_LIMITS, _KILL_ON_CLOSE, _DIE_ON_EXCEPTION = 9, 0x2000, 0x400
_VIRTUAL_TERMINAL = 0x4
_GROUPS = 14  # JobObjectGroupInformationEx
_THIS_PROCESS = -1


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _GroupAffinity(ctypes.Structure):
    _fields_ = (("mask", ctypes.c_size_t), ("group", wintypes.WORD), ("reserved", wintypes.WORD * 3))


def system_library(name: str) -> ctypes.WinDLL:
    return ctypes.WinDLL(name, use_last_error=True, winmode=_SEARCH_SYSTEM32)


_kernel = system_library("kernel32.dll")
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


def system_folder() -> str:
    """System32. A variable could name another folder."""
    buffer = ctypes.create_unicode_buffer(wintypes.MAX_PATH)
    _checked(_kernel.GetSystemDirectoryW(buffer, len(buffer)))
    return buffer.value


def new_job() -> int:
    """Its processes end when its handle closes, as it does with the caller; and a crash opens no dialog."""
    job = _checked(_kernel.CreateJobObjectW(None, None))
    limits = _Limits(flags=_KILL_ON_CLOSE | _DIE_ON_EXCEPTION)
    _kernel.SetInformationJobObject(
        wintypes.HANDLE(job), _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
    )
    return job


def add_to_job(job: int, process: int) -> None:
    _checked(_kernel.AssignProcessToJobObject(wintypes.HANDLE(job), wintypes.HANDLE(process)))


def bind_to_group(group: int, mask: int) -> None:
    """Bind this process and its children within any processor group, which only a job can do."""
    job, affinity = _checked(_kernel.CreateJobObjectW(None, None)), _GroupAffinity(mask, group)
    size = ctypes.sizeof(affinity)
    _checked(_kernel.SetInformationJobObject(wintypes.HANDLE(job), _GROUPS, ctypes.byref(affinity), size))
    add_to_job(job, _THIS_PROCESS)


def end_job(job: int) -> None:
    _kernel.TerminateJobObject(wintypes.HANDLE(job), 1)


def enable_colours(console: int) -> bool:
    """An old console would show the escape codes as text."""
    handle, mode = wintypes.HANDLE(console), wintypes.DWORD()
    is_console = _kernel.GetConsoleMode(handle, ctypes.byref(mode))
    return bool(is_console and _kernel.SetConsoleMode(handle, mode.value | _VIRTUAL_TERMINAL))


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
