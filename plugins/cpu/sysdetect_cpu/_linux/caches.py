"""Cache instances."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import Literal

from sysdetect import Cache, Core
from sysdetect.plugin import Host

from .parsers import parse_count, parse_positive, parse_size
from .topology import CPUS, CpuSet, read_cpu_set

Kind = Literal["data", "instruction", "unified"]

_KINDS: dict[str, Kind] = {"Data": "data", "Instruction": "instruction", "Unified": "unified"}
_SHARING_FILES = ("shared_cpu_map", "shared_cpu_list")
# SPARC describes a CPU's private caches in files beside its `topology` folder.
_SPARC_CACHES: dict[str, tuple[int, Kind]] = {
    "l1_dcache": (1, "data"),
    "l1_icache": (1, "instruction"),
    "l2_cache": (2, "unified"),
}


def read_caches(host: Host, online: CpuSet, cores: list[Core], *, may_be_hybrid: bool) -> list[Cache]:
    """List the caches. Most of a detection's reads are here, so none repeats what an earlier one told."""
    reader = _IndexReader(host, set(online), may_be_hybrid)
    core_of = {cpu: core.cpus for core in cores for cpu in core.cpus}
    caches: dict[tuple[int, str, int], Cache] = {}
    done: set[int] = set()
    for cpu in online:
        if cpu in done:
            continue
        core = core_of.get(cpu, (cpu,))
        indices = tuple(host.listdir(f"{CPUS}/cpu{cpu}/cache", "index"))
        found = reader.read_new(cpu, indices, core) if indices else _read_sparc_caches(host, cpu, core)
        for cache in found:
            # Where one CPU's files are damaged, another that shares the cache tells more.
            key = (cache.level, cache.kind, cache.cpus[0])
            if key not in caches or _completeness(cache) > _completeness(caches[key]):
                caches[key] = cache
        # CPUs that share every L1 are threads of one core, and have no cache besides.
        first_level = [set(cache.cpus) for cache in found if cache.level == 1]
        if first_level and reader.has_read_all(cpu, indices):
            done |= set.intersection(*first_level)
    found = []
    for role, same in groupby(sorted(caches), lambda key: key[:2]):
        instances = [caches[key] for key in same]
        is_private = role[0] < 3 and all(cache.cpus == core_of.get(cache.cpus[0]) for cache in instances)
        found += instances if is_private else _checked_by_ids(host, instances, reader.index_of)
    return found


def _completeness(cache: Cache) -> tuple[int, bool]:
    return len(cache.cpus), cache.size is not None


def _checked_by_ids(
    host: Host, caches: list[Cache], index_of: Mapping[tuple[int, str, int], str]
) -> list[Cache]:
    """Check the masks of shared caches of one level and kind against their ids, and regroup if need be."""

    def id_of(cache: Cache, cpu: int) -> int | None:
        index = index_of.get((cache.level, cache.kind, cache.cpus[0]))
        return host.parse(f"{CPUS}/cpu{cpu}/cache/{index}/id", parse_count) if index else None

    # Kernels have got the masks wrong, as on six-core Ryzens.
    ids = []
    for cache in caches:
        if (first := id_of(cache, cache.cpus[0])) is None:
            return caches
        ids.append({first, id_of(cache, cache.cpus[-1])} - {None})
    if len(set().union(*ids)) == sum(map(len, ids)) == len(caches):
        return caches
    by_id: dict[int | None, dict[int, Cache]] = defaultdict(dict)
    for cache in caches:
        for cpu in cache.cpus:
            by_id[id_of(cache, cpu)][cpu] = cache
    # Ids that make several equal shares have not come about by a fault.
    are_sound = len(by_id) > 1 and None not in by_id and len(set(map(len, by_id.values()))) == 1
    used = "the ids are used" if are_sound else "the masks are used, and may be wrong"
    host.report(f"the sharing masks of the L{caches[0].level} caches contradict their ids; {used}")
    if not are_sound:
        return caches
    shares = [(share[min(share)], tuple(sorted(share))) for share in sorted(by_id.values(), key=min)]
    return [_cache(c.level, c.kind, cpus, c.size, c.line_size, c.associativity) for c, cpus in shares]


class _IndexReader:
    """A reader of `indexN` folders. N is no level, but means the same on CPUs with the same indices."""

    def __init__(self, host: Host, online: set[int], may_be_hybrid: bool) -> None:
        self._host = host
        self._online = online
        self._may_be_hybrid = may_be_hybrid
        # Without a mix of designs, caches of one index and size have equally many ways.
        self._ways: dict[object, int | None] = {}
        self._covered: dict[object, set[int]] = defaultdict(set)
        # The folder of each cache that was read, by its level, kind and first CPU.
        self.index_of: dict[tuple[int, str, int], str] = {}
        self._roles: dict[object, tuple[int, Kind, int | None]] = {}

    def read_new(self, cpu: int, indices: tuple[str, ...], core: CpuSet) -> list[Cache]:
        unread = [index for index in indices if cpu not in self._covered[indices, index]]
        return [cache for index in unread if (cache := self._read(cpu, indices, index, core))]

    def has_read_all(self, cpu: int, indices: tuple[str, ...]) -> bool:
        return all(cpu in self._covered[indices, index] for index in indices)

    def _read(self, cpu: int, indices: tuple[str, ...], index: str, core: CpuSet) -> Cache | None:
        host, folder = self._host, f"{CPUS}/cpu{cpu}/cache/{index}"
        size = host.parse(f"{folder}/size", parse_size)
        # One index of one size has one level, kind and line size. Its ways do differ between designs.
        shape = (indices, index, size)
        role = self._roles.get(shape) or _read_role(host, folder)
        if role is None:
            return None
        level, kind, line_size = role
        if line_size:
            self._roles[shape] = role
        if (cpus := read_cpu_set(host, folder, _SHARING_FILES, self._online)) is None:
            return None
        cpus = cpus or core  # Itanium leaves the mask of a core's own caches empty.
        if size:
            self._covered[indices, index].update(cpus)
        self.index_of[level, kind, cpus[0]] = index
        if self._may_be_hybrid or not self._ways.get(shape):
            self._ways[shape] = host.parse(f"{folder}/ways_of_associativity", parse_positive)
        return _cache(level, kind, cpus, size, line_size, self._ways[shape])


def _read_role(host: Host, folder: str) -> tuple[int, Kind, int | None] | None:
    level, kind = host.parse(f"{folder}/level", parse_positive), host.parse(f"{folder}/type", _parse_kind)
    return (
        (level, kind, host.parse(f"{folder}/coherency_line_size", parse_positive)) if level and kind else None
    )


def _read_sparc_caches(host: Host, cpu: int, core: CpuSet) -> list[Cache]:
    folder = f"{CPUS}/cpu{cpu}"
    return [
        _cache(level, kind, core, size, host.parse(f"{folder}/{name}_line_size", parse_positive), ways=None)
        for name, (level, kind) in _SPARC_CACHES.items()
        if (size := host.parse(f"{folder}/{name}_size", parse_size))
    ]


def _cache(
    level: int, kind: Kind, cpus: CpuSet, size: int | None, line_size: int | None, ways: int | None
) -> Cache:
    line_count = size // line_size if size and line_size else None
    return Cache(
        level=level,
        kind=kind,
        size=size,
        line_size=line_size,
        line_count=line_count,
        associativity=ways,
        cpus=cpus,
    )


def _parse_kind(text: str) -> Kind | None:
    if text not in _KINDS and text != "Unknown":
        raise ValueError(f"no such cache type: {text!r}")
    return _KINDS.get(text)
