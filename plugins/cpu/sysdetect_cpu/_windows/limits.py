"""The limits on this process: its affinity, its default CPU sets, and those of its job object."""

import math
from typing import Any

from sysdetect.plugin import MAX_CPUS, Host

from .details import Details
from .records import GROUP_SIZE, CpuSet, cpus_of

_GROUP_BOUND = MAX_CPUS // GROUP_SIZE
# JOB_OBJECT_CPU_RATE_CONTROL_*
_RATE_ENABLED, _RATE_IS_WEIGHT, _HARD_CAP, _RATE_IS_RANGE = 0x1, 0x2, 0x4, 0x10
_WHOLE_MACHINE = 10_000
# JOB_OBJECT_LIMIT_*
_PROCESS_MEMORY, _JOB_MEMORY = 0x100, 0x200
# KILL_ON_JOB_CLOSE and SILENT_BREAKAWAY_OK, which the launchers of venv and pip set for a job of their own.
_OF_LAUNCHERS = 0x3000


def read_limits(host: Host, details: Details, online: CpuSet) -> dict[str, Any]:
    is_free = details.truth("is_in_job") is False
    affinity, cpu_sets = _read_affinity(host, details, online), details.numbers("default_cpu_sets", MAX_CPUS)
    # Each is its limit, infinity for none, or None if it is unknown.
    readings: dict[str, Any] = {
        "cpuset": None if cpu_sets is None else tuple(sorted(set(cpu_sets))) or math.inf,
        "cpu_quota": math.inf if is_free else _read_quota(details, len(online)),
        "memory_limit": math.inf if is_free else _read_memory_limit(details),
    }
    flags = (details.numbers("job_memory", length=3) or (0,))[0]
    if (
        not is_free
        and flags & _OF_LAUNCHERS == _OF_LAUNCHERS
        and readings["cpu_quota"] == readings["memory_limit"] == math.inf
    ):
        problem = (
            "the CPU and memory limits are unknown: the job of Python's launcher hides any job around it"
        )
        host.report(problem, "start the base Python's own python.exe", explains="cpu_quota memory_limit")
        readings |= {"cpu_quota": None, "memory_limit": None}
    limits = {name: None if limit == math.inf else limit for name, limit in readings.items()}

    allowed = set(online)
    # Where the two conflict, Windows obeys the affinity.
    for name, mask in (("affinity mask", affinity), ("default CPU set", limits["cpuset"])):
        if mask and allowed.isdisjoint(mask):
            host.report(f"the {name} leaves no CPU, so it is not applied")
        elif mask:
            allowed.intersection_update(mask)
    quota = limits["cpu_quota"]
    return limits | {
        "affinity": affinity,
        "allowed_cpus": tuple(sorted(allowed)),
        "unset_limits": tuple(name for name, limit in readings.items() if limit == math.inf),
        "usable_cpu_count": min(len(allowed), math.ceil(quota)) if quota else len(allowed),
    }


def _read_affinity(host: Host, details: Details, online: CpuSet) -> CpuSet | None:
    """Read the process's affinity. The mask covers one group, and is 0 once threads are moved to several."""
    if (mask := details.number("affinity_mask")) is None:
        return None
    if online[-1] < GROUP_SIZE:
        return cpus_of(0, mask) or None
    # From Windows 11 on, a process that nobody has pinned is in every group.
    if not (groups := set(details.numbers("process_groups", _GROUP_BOUND) or ())):
        return None
    cpus = {cpu for cpu in online if cpu // GROUP_SIZE in groups}
    if mask:
        own = min(groups) if len(groups) == 1 else details.number("thread_group", _GROUP_BOUND)
        if own is None:
            return None
        cpus.difference_update(cpus_of(own, ~mask & (1 << GROUP_SIZE) - 1))
    if len(groups) > 1 and details.truth("is_in_job") and (of_job := details.numbers("job_cpus", MAX_CPUS)):
        cpus.intersection_update(of_job)
    if not cpus:
        host.report(
            "the affinity is unknown: the process's groups and masks leave no CPU", explains="affinity"
        )
    return tuple(sorted(cpus)) or None


def _read_quota(details: Details, cpu_count: int) -> float | None:
    if (control := details.numbers("job_cpu_rate", 1 << 32, length=2)) is None:
        return None
    flags, value = control
    # A weight, or a rate without a cap, holds nothing back while the machine has time to spare.
    if not flags & _RATE_ENABLED or flags & _RATE_IS_WEIGHT or not flags & (_HARD_CAP | _RATE_IS_RANGE):
        return math.inf
    rate = value >> 16 if flags & _RATE_IS_RANGE else value
    if not 0 < rate <= _WHOLE_MACHINE:
        details.report_garbled(f"job_cpu_rate allows {rate} of {_WHOLE_MACHINE} cycles")
        return None
    return math.inf if rate == _WHOLE_MACHINE else rate * cpu_count / _WHOLE_MACHINE


def _read_memory_limit(details: Details) -> float | None:
    if (answer := details.numbers("job_memory", length=3)) is None:
        return None
    flags, *sizes = answer
    limits = [size for flag, size in zip((_PROCESS_MEMORY, _JOB_MEMORY), sizes, strict=True) if flags & flag]
    if 0 in limits:
        details.report_garbled("job_memory sets a limit of 0 bytes")
        return None
    return min(limits, default=math.inf)


def read_usable_memory(details: Details, limits: dict[str, Any]) -> int | None:
    """Find the least room: of the machine, of the job as a whole, and of this process within the job."""
    rooms = [details.number("free_memory")]
    if limits["memory_limit"]:
        flags, *sizes = details.numbers("job_memory", length=3) or (0, 0, 0)
        usages = {_PROCESS_MEMORY: "process_memory_usage", _JOB_MEMORY: "job_memory_usage"}
        for (flag, key), size in zip(usages.items(), sizes, strict=True):
            if flags & flag:
                usage = details.number(key)
                rooms.append(None if usage is None else max(size - usage, 0))
    elif "memory_limit" not in limits["unset_limits"]:
        return None
    return None if None in rooms else min(room for room in rooms if room is not None)
