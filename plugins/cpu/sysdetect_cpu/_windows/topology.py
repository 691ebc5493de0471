"""Sockets, cores, caches and nodes. Parts that do not add up are all left out: some would miscount."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from sysdetect import Cache, Core, NumaNode, Socket
from sysdetect.plugin import Host

from .details import Details
from .records import CacheRecord, CpuSet, Records

Kind = Literal["data", "instruction", "unified"]

_KINDS: dict[int, Kind] = {0: "unified", 1: "instruction", 2: "data"}
# A trace cache holds no bytes to count, and the last type is Windows's own "unknown".
_OTHER_TYPES = (3, 4)
_FULLY_ASSOCIATIVE = 0xFF
_HIGHEST_LEVEL = 7


def online_cpus_of(records: Records) -> CpuSet:
    """Return the online CPUs, or raise ValueError if the records are cut or garbled."""
    # Only the record of groups shows that no whole package was cut off.
    if not records.active:
        raise ValueError("it ends without the record of processor groups")
    online, *others = records.active
    if others or not online:
        raise ValueError("it lists the processor groups twice" if others else "its groups hold no CPU")
    parts = ([core.cpus for core in records.cores], records.packages, [node.cpus for node in records.nodes])
    if not any(set().union(*shares) == set(online) for shares in parts):
        raise ValueError(f"no cores, packages or nodes add up to the {len(online)} CPUs of its groups")
    return online


def sockets_of(host: Host, records: Records, online: CpuSet) -> list[Socket]:
    return [Socket(cpus=cpus) for cpus in _check_shares(host, "sockets", records.packages, online)]


def cores_of(host: Host, records: Records, online: CpuSet) -> list[Core]:
    shares = [core.cpus for core in records.cores]
    return [Core(cpus=cpus) for cpus in _check_shares(host, "cores", shares, online)]


def nodes_of(host: Host, records: Records, online: CpuSet, details: Details) -> list[NumaNode]:
    # A node that spans groups may come as one record for each.
    members: dict[int, set[int]] = defaultdict(set)
    for node in records.nodes:
        members[node.id].update(node.cpus)
    nodes = {number: tuple(sorted(members[number])) for number in sorted(members)}
    if not _check_shares(host, "NUMA nodes", list(filter(None, nodes.values())), online):
        return []
    # Windows tells a node's free memory, but not its size.
    if len(nodes) == 1:
        size, free = (
            details.number("memory_size") or None,
            dict.fromkeys(nodes, details.number("free_memory")),
        )
    else:
        size, free = None, dict(enumerate(details.numbers("free_memory_of_nodes") or ()))
    return [NumaNode(id=n, cpus=cpus, memory_size=size, free_memory=free.get(n)) for n, cpus in nodes.items()]


def caches_of(host: Host, records: Records, online: CpuSet) -> list[Cache]:
    roles: dict[tuple[int, Kind], dict[CacheRecord, None]] = defaultdict(dict)
    for cache in records.caches:
        if cache.type in _KINDS and 1 <= cache.level <= _HIGHEST_LEVEL:
            roles[cache.level, _KINDS[cache.type]][cache] = None
        elif cache.type not in _OTHER_TYPES:
            host.report("a cache is left out: its record gives a level or type that does not exist")
    caches: list[Cache] = []
    for (level, kind), same in sorted(roles.items()):
        shares = [cache.cpus for cache in same]
        # Beyond the L1, a core may go without, as Intel's low-power cores do without the L3.
        if _check_shares(host, f"L{level} {kind} caches", shares, online, must_cover=level == 1):
            caches += (_cache(cache, kind) for cache in sorted(same))
    return caches


def _cache(record: CacheRecord, kind: Kind) -> Cache:
    line_count = (record.size // record.line_size or None) if record.line_size else None
    return Cache(
        level=record.level,
        kind=kind,
        size=record.size or None,
        line_size=record.line_size or None,
        line_count=line_count,
        associativity=line_count if record.ways == _FULLY_ASSOCIATIVE else record.ways or None,
        cpus=record.cpus,
    )


def _check_shares(
    host: Host, what: str, shares: Sequence[CpuSet], online: CpuSet, *, must_cover: bool = True
) -> list[CpuSet]:
    if flaw := _flaw(shares, set(online), must_cover):
        host.report(f"{what} are unknown: in Windows's records, {flaw}")
        return []
    return sorted(shares)


def _flaw(shares: Sequence[CpuSet], online: set[int], must_cover: bool) -> str | None:
    unplaced = set(online)
    for cpus in shares:
        if not cpus:
            return "one of them has no CPU"
        for cpu in cpus:
            if cpu not in unplaced:
                return f"CPU {cpu} is in two of them" if cpu in online else f"CPU {cpu} is in no group"
            unplaced.remove(cpu)
    return f"CPU {min(unplaced)} is in none of them" if must_cover and unplaced else None
