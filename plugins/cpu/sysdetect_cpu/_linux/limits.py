"""The limits on what this process may use, as opposed to what the machine has."""

import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sysdetect.plugin import Host, parse_cpu_list

from .cgroups import Cgroups
from .parsers import parse_count
from .topology import CPUS, CpuSet

# v2, v1, and both v1 forms without the prefix; what is in effect comes before what was asked for.
_CPUSET_FILES = ("cpuset.cpus.effective", "cpuset.effective_cpus", "effective_cpus", "cpuset.cpus", "cpus")
_NODE_FILES = ("cpuset.mems.effective", "cpuset.effective_mems", "effective_mems", "cpuset.mems", "mems")
# Above `memory.high` a group is not killed, but throttled to a crawl.
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
# The file of a group's usage, and the line of memory.stat with its inactive file cache.
_USAGE_V2, _USAGE_V1 = ("memory.current", "inactive_file"), ("memory.usage_in_bytes", "total_inactive_file")
_CONTROLLERS = {"cpuset": "cpuset", "cpu_quota": "cpu", "memory_limit": "memory"}
_INHERITED_MEMORY_LIMIT = r"hierarchical_memory_limit (\d+)"
_OTHER_STATUS_LINES = r"^(?!Cpus_allowed_list|Mems_allowed_list|Pid:|NSpid:).*\n?"
# For no limit, v1 writes the largest multiple of the page size.
_UNLIMITED = 1 << 62
# A 32-bit kernel writes the most pages that it can count.
_UNLIMITED_ON_32_BITS = ((1 << 31) - 1) * 4096


class Process(NamedTuple):
    affinity: CpuSet | None = None
    id: int | None = None
    nodes: tuple[int, ...] | None = None


def read_process(host: Host) -> Process:
    process = host.parse("/proc/self/status", _parse_status, omit=_OTHER_STATUS_LINES) or Process()
    if sys.platform == "linux" and host.is_live:
        return Process(tuple(sorted(os.sched_getaffinity(0))), os.getpid(), process.nodes)
    return process


def read_limits(host: Host, online: CpuSet, process: Process, free_memory: int | None) -> dict[str, Any]:
    cgroups = Cgroups(host, process.id)
    groups = {name: cgroups.group(controller) for name, controller in _CONTROLLERS.items()}
    # For each file that is there: its limit, infinity for none, or None if it cannot be read.
    readings: dict[str, list[Any]] = {
        "cpuset": _read_lists(host, groups["cpuset"].folders, _CPUSET_FILES),
        "cpu_quota": _read_quotas(host, groups["cpu_quota"].folders),
        "memory_limit": _read_memory_limits(host, groups["memory_limit"].folders),
    }
    cpuset = next(filter(None, readings["cpuset"]), None)
    limits = {"cpuset": cpuset, **{name: _lowest(readings[name]) for name in ("cpu_quota", "memory_limit")}}
    if cgroups.is_member and (lost := [name for name, group in groups.items() if not group.is_found]):
        host.report(
            f"no mount shows this process's own cgroup, so a limit may be missed ({', '.join(lost)})",
            "mount the cgroup file system in the container, or size the work by hand",
            explains=" ".join(lost).replace("memory_limit", "memory_limit usable_memory"),
        )
    unset = (
        n for n, limit in limits.items() if limit is None and groups[n].is_found and None not in readings[n]
    )

    allowed = set(online)
    for name, mask in (("affinity mask", process.affinity), ("cpuset", cpuset)):
        if mask and allowed.isdisjoint(mask):
            host.report(f"the {name} leaves no CPU, which cannot be, so it is not applied")
        elif mask:
            allowed.intersection_update(mask)
    quota, memory = limits["cpu_quota"], groups["memory_limit"]
    if (cgroups.is_member and not memory.is_found) or None in readings["memory_limit"]:
        free_memory = None  # A limit may be missed.
    return limits | {
        "usable_memory": _usable_memory(host, memory.folders if limits["memory_limit"] else [], free_memory),
        "affinity": process.affinity,
        "allowed_cpus": tuple(sorted(allowed)),
        "allowed_nodes": process.nodes
        or next(filter(None, _read_lists(host, groups["cpuset"].folders, _NODE_FILES)), None),
        "isolated_cpus": _read_isolated(host, groups["cpuset"].folders),
        "unset_limits": tuple(unset),
        "usable_cpu_count": min(len(allowed), math.ceil(quota)) if quota else len(allowed),
    }


def _read_isolated(host: Host, folders: list[str]) -> CpuSet | None:
    """Join the CPUs of the boot parameter isolcpus with those of cgroup v2's isolated partitions."""
    lists = [host.parse(f"{CPUS}/isolated", parse_cpu_list)]
    for folder in folders:
        # Only the top group has this list, and only since Linux 6.8.
        lists.append(host.parse(f"{folder}/cpuset.cpus.isolated", parse_cpu_list))
        if host.read(f"{folder}/cpuset.cpus.partition") == "isolated":
            lists.append(host.parse(f"{folder}/cpuset.cpus.effective", parse_cpu_list))
    known = [cpus for cpus in lists if cpus is not None]
    return tuple(sorted(set[int]().union(*known))) if known else None


def _parse_status(text: str) -> Process:
    fields = {name: value.split() for name, _, value in (line.partition(":") for line in text.splitlines())}
    # The last of NSpid's numbers is the one in the process's own namespace, which cgroups show it.
    ids = fields.get("NSpid") or fields.get("Pid")
    cpus, nodes = (parse_cpu_list("".join(fields.get(f"{of}_allowed_list", ()))) for of in ("Cpus", "Mems"))
    return Process(cpus or None, parse_count(ids[-1]) if ids else None, nodes or None)


def _read_present(host: Host, paths: Iterable[str], parse: Callable[[str], Any]) -> list[Any]:
    return [host.parse(path, parse) for path in paths if host.exists(path)]


def _lowest(readings: list[Any]) -> Any:
    return min((limit for limit in readings if limit not in (None, math.inf)), default=None)


def _read_lists(host: Host, folders: list[str], names: tuple[str, ...]) -> list[CpuSet | None]:
    return _read_present(host, (f"{folder}/{name}" for folder in folders for name in names), parse_cpu_list)


def _read_quotas(host: Host, folders: list[str]) -> list[float | None]:
    quotas = _read_present(host, (f"{folder}/cpu.max" for folder in folders), _parse_cpu_max)
    for folder in folders:
        for runtime in _read_present(host, [f"{folder}/cpu.cfs_quota_us"], _parse_limit):
            period = 1 if runtime == math.inf else host.parse(f"{folder}/cpu.cfs_period_us", parse_count)
            quotas.append(runtime / period if runtime and period else None)
    return quotas


def _read_memory_limits(host: Host, folders: list[str]) -> list[float | None]:
    limits = _read_present(
        host, (f"{folder}/{name}" for folder in folders for name in _MEMORY_FILES), _parse_limit
    )
    # Under v1, this also tells of parents that a container cannot see.
    return limits + _read_present(host, (f"{folder}/memory.stat" for folder in folders[:1]), _parse_inherited)


def _usable_memory(host: Host, folders: list[str], free_memory: int | None) -> int | None:
    """Find the least room, of the machine and of each group that has a limit."""
    limits = {folder: _lowest(_read_memory_limits(host, [folder])) for folder in folders}
    rooms = [free_memory, *(_room_in(host, folder, limit) for folder, limit in limits.items() if limit)]
    return None if None in rooms else min(room for room in rooms if room is not None)


def _room_in(host: Host, folder: str, limit: int) -> int | None:
    """The kernel drops inactive file cache before it enforces a limit, so that counts as free."""
    usage_file, cache_line = _USAGE_V2 if host.exists(f"{folder}/{_USAGE_V2[0]}") else _USAGE_V1
    if (usage := host.parse(f"{folder}/{usage_file}", parse_count)) is None:
        host.explain("usable_memory", "a cgroup has a memory limit, and does not report its usage")
        return None
    cache = re.search(rf"^{cache_line} (\d{{1,19}})$", host.read(f"{folder}/memory.stat") or "", re.MULTILINE)
    return max(limit - max(usage - (int(cache[1]) if cache else 0), 0), 0)


def _parse_cpu_max(text: str) -> float:
    runtime_text, period_text = text.split()
    runtime, period = _parse_limit(runtime_text), parse_count(period_text)
    if not (runtime and period):
        raise ValueError("a quota or period of 0")
    return runtime / period


def _parse_inherited(text: str) -> float:
    match = re.search(_INHERITED_MEMORY_LIMIT, text)
    return _parse_limit(match[1]) if match else math.inf


def _parse_limit(text: str) -> float:
    if text in ("max", "-1"):
        return math.inf
    limit = parse_count(text)
    return math.inf if limit >= _UNLIMITED or limit == _UNLIMITED_ON_32_BITS else limit
