"""Binding this process to a share's CPUs and memory."""

import contextlib
import errno
import os
import sys
from collections.abc import Sequence

from .._core.base.cpu_list import format_ranges
from .._core.base.errors import NoDeviceError
from .._core.model.answers import Share
from .._core.model.cpu import Cpu
from .planner.policy import UnmetPolicyError
from .planner.pools import GROUP_SIZE
from .processes import threads_of

# glibc has no wrapper for set_mempolicy, and libnuma is often absent.
_SET_MEMPOLICY = {"x86_64": 238, "ppc64le": 261, "ppc64": 261}
_SET_MEMPOLICY |= dict.fromkeys(("aarch64", "riscv64", "loongarch64"), 237)
_MODES = {"prefer": 1, "bind": 2, "interleave": 3}
_PREFER_MANY = 5
_HINTS = {errno.EPERM: "; a container needs CAP_SYS_NICE", errno.ENOSYS: "; this kernel knows no NUMA"}


def bind_cpus(cpus: Sequence[int], cpu: Cpu) -> None:
    """Bind every thread."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)
        bound: set[int] = set()
        # A thread that is not yet bound may start another meanwhile.
        for _ in range(3):
            for thread in set(threads_of("self")) - bound:
                with contextlib.suppress(OSError):  # It has ended, or is one of io_uring's.
                    os.sched_setaffinity(thread, cpus)
                bound.add(thread)
        return
    if sys.platform == "win32" and max(cpu.online_cpus or cpus) >= GROUP_SIZE:
        from .._core.base.windows import bind_to_group

        bind_to_group(cpus[0] // GROUP_SIZE, sum(1 << number % GROUP_SIZE for number in cpus))
        return
    import psutil

    if not (set_affinity := getattr(psutil.Process(), "cpu_affinity", None)):
        raise NoDeviceError("this system cannot bind a process to CPUs")
    set_affinity(list(cpus))


def bind_memory(share: Share) -> None:
    """Set the policy of the calling thread, and so of what it starts. Linux has no call for other threads."""
    if not (policy := share.memory_policy):
        return
    import ctypes
    import platform

    nodes = share.memory_nodes
    wish = f"cannot set the memory policy {policy} {format_ranges(nodes)}"
    number = _SET_MEMPOLICY.get(platform.machine()) if platform.system() == "Linux" else None
    if not number or ctypes.sizeof(ctypes.c_ulong) != 8:
        raise UnmetPolicyError(f"{wish}: only 64-bit Linux on x86, Arm, POWER, RISC-V and LoongArch has one")
    mask = (ctypes.c_ulong * (max(nodes) // 64 + 1))()
    for node in nodes:
        mask[node // 64] |= 1 << node % 64
    mode = _PREFER_MANY if policy == "prefer" and len(nodes) > 1 else _MODES[policy]
    # The kernel reads one bit less than it is told.
    bits = ctypes.c_ulong(64 * len(mask) + 1)
    if ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), ctypes.c_long(mode), mask, bits):
        code = ctypes.get_errno()
        hint = "; preferring several nodes needs Linux 5.15" if mode == _PREFER_MANY else ""
        raise UnmetPolicyError(f"{wish}: {os.strerror(code)}{_HINTS.get(code, hint)}")
