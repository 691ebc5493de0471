"""Cache instances."""

from collections import defaultdict
from typing import Literal, NamedTuple

from sysdetect import Cache, Core
from sysdetect.plugin import Host

from .parsers import parse_count, parse_positive, parse_size
from .topology import CPUS, CpuSet, CpuSets

Kind = Literal["data", "instruction", "unified"]

_KINDS: dict[str, Kind] = {"Data": "data", "Instruction": "instruction", "Unified": "unified"}
_SHARING_FILES = ("shared_cpu_map", "shared_cpu_list")
# SPARC describes a CPU's private caches in files beside its `topology` folder.
_SPARC_CACHES: dict[str, tuple[int, Kind]] = {
    "l1_dcache": (1, "data"),
    "l1_icache": (1, "instruction"),
    "l2_cache": (2, "unified"),
}


class _Shape(NamedTuple):
    level: int
    kind: Kind
    size: int | None
    line_size: int | None


# A cache's CPUs, its shape, its ways, and the name of its folder if it has one.
_Found = tuple[CpuSet, _Shape, int | None, str | None]


def read_caches(sets: CpuSets, cores: list[Core], *, may_be_hybrid: bool) -> list[Cache]:
    """List the caches. Most of a detection's reads are here, so none repeats what an earlier one told."""
    reader = _Reader(sets, may_be_hybrid)
    core_of = {cpu: cpus for core in cores if (cpus := core.cpus) for cpu in cpus}
    done: set[int] = set()
    for cpu in sets.online:
        if cpu not in done:
            done.update(reader.read_new(cpu, core_of.get(cpu) or (cpu,)))
    caches: list[Cache] = []
    for (level, _), by_first in sorted(reader.found.items()):
        found = [by_first[first] for first in sorted(by_first)]
        if level >= 3 or any(cpus != core_of.get(cpus[0]) for cpus, _, _, _ in found):
            found = _check_against_ids(sets.host, level, found)
        caches += map(_cache, found)
    return caches


class _Index:
    """The `indexN` folders of one N. It is no level, but means the same on CPUs with the same indices."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.covered: set[int] = set()
        # One index of one size has one level, kind and line size. Its ways do differ between designs.
        self.shapes: dict[int | None, _Shape] = {}
        self.ways: dict[int | None, int | None] = {}


class _Reader:
    def __init__(self, sets: CpuSets, may_be_hybrid: bool) -> None:
        self._sets, self._host, self._may_be_hybrid = sets, sets.host, may_be_hybrid
        self._indices: dict[tuple[str, ...], list[_Index]] = {}
        # By level and kind, and then by first CPU.
        self.found: dict[tuple[int, Kind], dict[int, _Found]] = defaultdict(dict)

    def read_new(self, cpu: int, core: CpuSet) -> set[int]:
        """Read those of a CPU's caches that are not yet known. Gives the CPUs that have no others."""
        folder = f"{CPUS}/cpu{cpu}/cache"
        names = tuple(self._host.listdir(folder, "index"))
        if names not in self._indices:
            self._indices[names] = list(map(_Index, names))
        new = [] if names else _read_sparc_caches(self._host, cpu, core)
        has_read_all = True
        for index in self._indices[names]:
            if cpu not in index.covered:
                if found := self._read(f"{folder}/{index.name}", index, core):
                    new.append(found)
                has_read_all &= cpu in index.covered
        for found in new:
            cpus, shape, _, _ = found
            known = self.found[shape.level, shape.kind]
            # Where one CPU's files are damaged, another that shares the cache tells more.
            if cpus[0] not in known or _completeness(found) > _completeness(known[cpus[0]]):
                known[cpus[0]] = found
        # CPUs that share every L1 are threads of one core, and have no cache besides.
        first_level = [cpus for cpus, shape, _, _ in new if shape.level == 1]
        return set(first_level[0]).intersection(*first_level[1:]) if first_level and has_read_all else set()

    def _read(self, folder: str, index: _Index, core: CpuSet) -> _Found | None:
        host = self._host
        size = host.parse(f"{folder}/size", parse_size)
        if not (shape := index.shapes.get(size) or _read_shape(host, folder, size)):
            return None
        if shape.line_size:
            index.shapes[size] = shape
        if (cpus := self._sets.read(folder, _SHARING_FILES)) is None:
            return None
        cpus = cpus or core  # Itanium leaves the mask of a core's own caches empty.
        if size:
            index.covered.update(cpus)
        if self._may_be_hybrid or not index.ways.get(size):
            index.ways[size] = host.parse(f"{folder}/ways_of_associativity", parse_positive)
        return cpus, shape, index.ways[size], index.name


def _completeness(found: _Found) -> tuple[int, bool]:
    cpus, shape, _, _ = found
    return len(cpus), shape.size is not None


def _check_against_ids(host: Host, level: int, caches: list[_Found]) -> list[_Found]:
    """Check the masks of shared caches of one level and kind against their ids, and regroup if need be."""

    def id_of(index: str | None, cpu: int) -> int | None:
        return host.parse(f"{CPUS}/cpu{cpu}/cache/{index}/id", parse_count) if index else None

    # Kernels have got the masks wrong, as on six-core Ryzens.
    ids = []
    for cpus, _, _, index in caches:
        if (first := id_of(index, cpus[0])) is None:
            return caches
        ids.append({first, id_of(index, cpus[-1])} - {None})
    if len(set().union(*ids)) == sum(map(len, ids)) == len(caches):
        return caches
    by_id: dict[int | None, dict[int, tuple[_Shape, int | None]]] = defaultdict(dict)
    for cpus, shape, ways, index in caches:
        for cpu in cpus:
            by_id[id_of(index, cpu)][cpu] = shape, ways
    # Ids that make several equal shares have not come about by a fault.
    are_sound = len(by_id) > 1 and None not in by_id and len(set(map(len, by_id.values()))) == 1
    used = "the ids are used" if are_sound else "the masks are used, and may be wrong"
    host.report(f"the sharing masks of the L{level} caches contradict their ids; {used}")
    if not are_sound:
        return caches
    return [(tuple(sorted(share)), *share[min(share)], None) for share in sorted(by_id.values(), key=min)]


def _read_shape(host: Host, folder: str, size: int | None) -> _Shape | None:
    level, kind = host.parse(f"{folder}/level", parse_positive), host.parse(f"{folder}/type", _parse_kind)
    if not (level and kind):
        return None
    return _Shape(level, kind, size, host.parse(f"{folder}/coherency_line_size", parse_positive))


def _read_sparc_caches(host: Host, cpu: int, core: CpuSet) -> list[_Found]:
    folder = f"{CPUS}/cpu{cpu}"
    return [
        (
            core,
            _Shape(level, kind, size, host.parse(f"{folder}/{name}_line_size", parse_positive)),
            None,
            None,
        )
        for name, (level, kind) in _SPARC_CACHES.items()
        if (size := host.parse(f"{folder}/{name}_size", parse_size))
    ]


def _cache(found: _Found) -> Cache:
    cpus, (level, kind, size, line_size), ways, _ = found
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
