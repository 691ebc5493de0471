"""Cores and packages. Groups come from sibling masks: ids repeat, or are -1."""

from collections import Counter

from sysdetect import Cache, Core, NumaNode, Socket
from sysdetect.plugin import Host, parse_cpu_list

from .parsers import parse_count, parse_mask

CPUS = "/sys/devices/system/cpu"

CpuSet = tuple[int, ...]

# Each mask is followed by the list that says the same. Masks lead, as old kernels have nothing else
# and Bulldozer's lists are wrong.
_CORE_FILES = ("thread_siblings", "thread_siblings_list", "core_cpus", "core_cpus_list")
_SOCKET_FILES = ("core_siblings", "core_siblings_list", "package_cpus", "package_cpus_list")


def read_cpu_set(host: Host, folder: str, names: tuple[str, ...], online: set[int]) -> CpuSet | None:
    """The online CPUs of the first of these files that can be read."""
    for name in names:
        cpus = host.parse(f"{folder}/{name}", parse_cpu_list if name.endswith("list") else parse_mask)
        if cpus is not None:
            return cpus if online.issuperset(cpus) else tuple([cpu for cpu in cpus if cpu in online])
    return None


def read_cores(host: Host, online: CpuSet) -> list[Core]:
    groups = _read_groups(host, online, _CORE_FILES, "cores")
    return [Core(id=_read_id(host, cpus[0], "core_id"), cpus=cpus) for cpus in groups]


def read_packages(host: Host, online: CpuSet) -> list[Socket]:
    """List the kernel's packages, which on some machines are not sockets."""
    groups = _read_groups(host, online, _SOCKET_FILES, "sockets")
    return [Socket(id=_read_id(host, cpus[0], "physical_package_id"), cpus=cpus) for cpus in groups]


def _read_groups(host: Host, online: CpuSet, names: tuple[str, ...], what: str) -> list[CpuSet]:
    """Groups that hold each CPU once, or none if some CPU's group is unknown: a part would miscount."""
    if len(online) == 1:  # A kernel that is built for one CPU has no such files.
        return [online]
    online_set = set(online)
    groups, unplaced = [], set(online)
    for cpu in online:
        if cpu in unplaced:
            siblings = read_cpu_set(host, f"{CPUS}/cpu{cpu}/topology", names, online_set)
            if siblings and cpu in siblings:
                if not unplaced.issuperset(siblings):
                    host.report(
                        f"{what} are unknown: the siblings of CPU {cpu} contradict those of another",
                        "detect again, if CPUs were being switched on or off",
                    )
                    return []
                groups.append(siblings)
                unplaced.difference_update(siblings)
    if unplaced:
        host.report(f"{what} are unknown: sysfs names no siblings for CPU {min(unplaced)}")
        return []
    return sorted(groups)


def _read_id(host: Host, cpu: int, name: str) -> int | None:
    return host.parse(
        f"{CPUS}/cpu{cpu}/topology/{name}", lambda text: None if text == "-1" else parse_count(text)
    )


def report_crossings(host: Host, sockets: list[Socket], caches: list[Cache], nodes: list[NumaNode]) -> None:
    """Report sockets or L3 caches that cross NUMA nodes. Real parts nest; nothing tells which is wrong."""
    third = [cache.cpus for cache in caches if cache.level == 3]
    in_sockets, in_nodes = [socket.cpus for socket in sockets], [node.cpus for node in nodes]
    for name, parts in (("sockets", in_sockets), ("L3 caches", third)):
        if _overlap_without_nesting(parts, in_nodes):
            host.report(f"the {name} and the NUMA nodes overlap without nesting, so either may be wrong")


def _overlap_without_nesting(parts: list[CpuSet], others: list[CpuSet]) -> bool:
    """Check whether a part shares CPUs with one of `others`, though each has some that the other lacks."""
    other_of = {cpu: index for index, cpus in enumerate(others) for cpu in cpus}
    for cpus in parts:
        shares = Counter(other_of[cpu] for cpu in cpus if cpu in other_of)
        if len(shares) > 1 and any(count < len(others[index]) for index, count in shares.items()):
            return True
    return False
