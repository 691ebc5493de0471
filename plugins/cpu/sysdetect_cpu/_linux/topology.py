"""Cores and packages. Groups come from sibling masks: ids repeat, or are -1."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from sysdetect import Cache, Core, NumaNode, Socket
from sysdetect.plugin import Host, parse_cpu_list

from .parsers import parse_count, parse_mask

CPUS = "/sys/devices/system/cpu"

CpuSet = tuple[int, ...]

# Each mask is followed by the list that says the same. Masks lead, as old kernels have nothing else
# and Bulldozer's lists are wrong.
_CORE_FILES = ("thread_siblings", "thread_siblings_list", "core_cpus", "core_cpus_list")
_SOCKET_FILES = ("core_siblings", "core_siblings_list", "package_cpus", "package_cpus_list")


class CpuSets:
    """A reader of the kernel's CPU sets, which it cuts to the online CPUs."""

    def __init__(self, host: Host, online: CpuSet) -> None:
        self.host, self.online = host, online
        online_set = set(online)

        def parser(parse: Callable[[str], CpuSet]) -> Callable[[str], CpuSet]:
            # A core and its caches all have the same mask.
            return cache(lambda text: tuple(filter(online_set.__contains__, parse(text))))

        self._parse_mask, self._parse_list = parser(parse_mask), parser(parse_cpu_list)

    def read(self, folder: str, names: tuple[str, ...]) -> CpuSet | None:
        """Read the first of these files that can be read."""
        for name in names:
            parse = self._parse_list if "list" in name else self._parse_mask
            if (cpus := self.host.parse(f"{folder}/{name}", parse)) is not None:
                return cpus
        return None


def read_cores(sets: CpuSets) -> list[Core]:
    groups = _read_groups(sets, _CORE_FILES, "cores")
    return [Core(id=_read_id(sets.host, cpus[0], "core_id"), cpus=cpus) for cpus in groups]


def read_packages(sets: CpuSets) -> list[Socket]:
    """List the kernel's packages, which on some machines are not sockets."""
    groups = _read_groups(sets, _SOCKET_FILES, "sockets")
    return [Socket(id=_read_id(sets.host, cpus[0], "physical_package_id"), cpus=cpus) for cpus in groups]


def _read_groups(sets: CpuSets, names: tuple[str, ...], what: str) -> list[CpuSet]:
    """Groups that hold each CPU once, or none if some CPU's group is unknown: a part would miscount."""
    host, online = sets.host, sets.online
    if len(online) == 1:  # A kernel that is built for one CPU has no such files.
        return [online]
    groups, unplaced = [], set(online)
    for cpu in online:
        if cpu in unplaced:
            siblings = sets.read(f"{CPUS}/cpu{cpu}/topology", names)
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
    return host.parse(f"{CPUS}/cpu{cpu}/topology/{name}", _parse_id)


def _parse_id(text: str) -> int | None:
    return None if text == "-1" else parse_count(text)


def report_crossings(host: Host, sockets: list[Socket], caches: list[Cache], nodes: list[NumaNode]) -> None:
    """Report sockets or L3 caches that cross NUMA nodes. Real parts nest; nothing tells which is wrong."""
    third = [each.cpus for each in caches if each.level == 3]
    in_sockets, in_nodes = [socket.cpus for socket in sockets], [node.cpus for node in nodes]
    for name, parts in (("sockets", in_sockets), ("L3 caches", third)):
        if _overlap_without_nesting(parts, in_nodes):
            host.report(f"the {name} and the NUMA nodes overlap without nesting, so either may be wrong")


def _overlap_without_nesting(parts: list[CpuSet], others: list[CpuSet]) -> bool:
    """Check whether a part shares CPUs with one of `others`, though each has some that the other lacks."""
    other_of = {cpu: index for index, cpus in enumerate(others) for cpu in cpus}
    for cpus in parts:
        shares = Counter(map(other_of.__getitem__, filter(other_of.__contains__, cpus)))
        if len(shares) > 1 and any(count < len(others[index]) for index, count in shares.items()):
            return True
    return False
