"""A fallback on psutil and py-cpuinfo. They know no sockets or NUMA, and their caches are wrong."""

import mmap
import os
import platform
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import psutil

from sysdetect import Cpu
from sysdetect.plugin import Host

from ._names import PAPI_VENDOR_IDS

T = TypeVar("T")

# On Apple silicon, psutil may give gigahertz in the place of megahertz.
_LOWEST_MEGAHERTZ = 100
# Beyond one Windows processor group, an affinity mask covers only the process's own group.
_GROUP_SIZE = 64


def detect(host: Host) -> Cpu:
    host.report(
        f"sockets, caches and NUMA nodes are unknown: only psutil and py-cpuinfo answer on {host.system}",
        explains="*socket* *cache* numa_* *core*",
    )
    threads = _attempt(psutil.cpu_count)
    online = tuple(range(threads)) if threads else None
    mask: list[int] | None = (
        _attempt(lambda: getattr(psutil.Process(), "cpu_affinity", list)())
        if threads and threads <= _GROUP_SIZE
        else None
    )
    affinity = tuple(sorted(mask)) if mask else None
    megahertz = _attempt(lambda: getattr(psutil.cpu_freq(), "max", 0)) or 0
    info = _attempt(_ask_cpuinfo) or {}
    # There it runs machine code for them, and gives some that the CPU lacks.
    flags = () if host.system == "windows" else info.get("flags", ())
    return Cpu(
        name=info.get("brand_raw") or None,
        vendor=info.get("vendor_id_raw") or None,
        vendor_id=PAPI_VENDOR_IDS.get(info.get("vendor_id_raw", "")),
        architecture=platform.machine() or None,
        family=info.get("family"),
        model=info.get("model"),
        stepping=info.get("stepping"),
        flags=tuple(sorted(flags)) or None,
        max_clock=round(megahertz * 10**6) if megahertz >= _LOWEST_MEGAHERTZ else None,
        thread_count=threads,
        online_cpus=online,
        affinity=affinity,
        allowed_cpus=affinity or online,
        usable_cpu_count=len(affinity) if affinity else threads,
        free_memory=_attempt(lambda: psutil.virtual_memory().available),
        page_size=mmap.PAGESIZE,
        **read_counts(),
    )


def read_counts() -> dict[str, Any]:
    return {
        "total_core_count": _attempt(lambda: psutil.cpu_count(logical=False)),
        "memory_size": _attempt(lambda: psutil.virtual_memory().total),
    }


def _ask_cpuinfo() -> dict[str, Any]:
    # py-cpuinfo starts `sys.executable`, which in a frozen or embedded Python is the application.
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable).lower().startswith("python"):
        return {}
    import cpuinfo

    return dict(cpuinfo.get_cpu_info())


def _attempt(ask: Callable[[], T]) -> T | None:
    """Return the call's result, or None if it fails. Each call is missing, or raises, on some system."""
    try:
        return ask()
    except Exception:
        return None
