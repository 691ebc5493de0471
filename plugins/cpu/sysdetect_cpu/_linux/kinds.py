"""Core kinds. Cores are of one kind unless their design, own caches or speed clearly differ."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise

from sysdetect import Cache, Core, CoreKind
from sysdetect.plugin import SAME_KIND_RATIO, Host, parse_cpu_list

from .._arm import Design
from .._names import INTEL_KINDS
from .clocks import parse_clock, read_base_clock, read_table_clocks
from .cpufreq import Policies
from .cpuinfo import Identity
from .parsers import parse_positive, parse_spaced_list
from .topology import CPUS, CpuSet

# For each core, by its first CPU: a value that differs between kinds.
Sign = Mapping[int, object]

# Intel's hybrid chips have one performance-monitoring unit for each kind. The fastest comes first.
_INTEL_KINDS = dict(zip(("cpu_core", "cpu_atom", "cpu_lowpower"), INTEL_KINDS, strict=True))


def read_core_kinds(
    host: Host,
    policies: Policies,
    cores: list[Core],
    caches: list[Cache],
    designs: Mapping[int, Design],
    design_names: Mapping[int, str],
    identity: Identity,
) -> list[CoreKind]:
    """List the core kinds, fastest first. `designs` is for Arm chips, and `design_names` for any chip."""
    members = {core.cpus[0]: core.cpus for core in cores} or {cpu: (cpu,) for cpu in policies.online}
    clocks = _read_each(host, members, lambda cpu: f"{policies.folder_of(cpu)}/cpuinfo_max_freq", parse_clock)
    capacities = _read_each(host, members, lambda cpu: f"{CPUS}/cpu{cpu}/cpu_capacity", parse_positive)
    cache_sizes = _own_cache_sizes(caches)
    outside_l3 = _outside_l3(members, caches) if identity["vendor"] == "GenuineIntel" else set()
    names = design_names or _read_intel_kinds(host, outside_l3)

    signs: list[Sign] = [
        names,
        _speed_tiers(clocks),
        _speed_tiers(capacities),
        {first: first in outside_l3 for first in members},
    ]
    kinds = _group_cores(host, members, [*signs, *cache_sizes.values()], caches)
    # A measure that some kind lacks would put that kind last.
    classes = {cpu: rank for cpu, design in designs.items() if (rank := design.speed_class) is not None}
    parts = {cpu: design.part for cpu, design in designs.items()}
    measures: list[Mapping[int, int]] = [
        {first: names.get(first) == "P-core" for first in members},
        {first: first not in outside_l3 for first in members},
        *(capacities, classes, clocks, parts),
        {first: len(cpus) for first, cpus in members.items()},
        cache_sizes[1, "data"],
    ]
    measures = [measure for measure in measures if all(measure.keys() & firsts for firsts in kinds)]
    if kinds[1:]:
        kinds.sort(key=lambda firsts: [max(m[f] for f in firsts if f in m) for m in measures], reverse=True)

    is_amd = identity["vendor"] == "AuthenticAMD"

    def kind_of(firsts: list[int]) -> CoreKind:
        nominal, top = None, max(clocks.get(first, 0) for first in firsts) or None
        if top:
            nominal, top = read_table_clocks(host, firsts[0], top, identity["flags"] or ())
        # Some kernels scale each AMD core's clock by its place in the order of favoured cores.
        if top and is_amd and top > min(clocks.get(first, top) for first in firsts) * SAME_KIND_RATIO:
            host.report(
                "the top clock is unknown: cpufreq lists widely different ones for equal cores",
                explains="max_clock",
            )
            top = None
        return CoreKind(
            name=next(filter(None, map(names.get, firsts)), None),
            cpus=tuple(sorted(cpu for first in firsts for cpu in members[first])),
            core_count=len(firsts) if cores else None,
            base_clock=read_base_clock(host, firsts[0]) or (None if identity["base_clock"] else nominal),
            max_clock=top,
            model=next(filter(None, map(parts.get, firsts)), None),
        )

    return list(map(kind_of, kinds))


def _group_cores(
    host: Host, members: Mapping[int, CpuSet], signs: list[Sign], caches: list[Cache]
) -> list[list[int]]:
    """Group cores by their signs. One that lacks a sign neither stands apart nor merges the others."""
    signs = [sign for sign in signs if len({*map(sign.get, members)} - {None}) > 1]
    if not signs:
        return [sorted(members)]
    kinds: dict[tuple[object, ...], list[int]] = defaultdict(list)
    incomplete: list[int] = []  # A core may lack a sign because its file is garbled.
    for first in members:
        values = tuple(sign.get(first) for sign in signs)
        (incomplete if None in values else kinds[values]).append(first)
    for first in incomplete:
        own = tuple(sign.get(first) for sign in signs)
        fitting = [firsts for values, firsts in kinds.items() if all(map(_may_equal, own, values))]
        (_nearest_kind(host, first, fitting, caches) if fitting else kinds[own]).append(first)
    return [sorted(firsts) for firsts in kinds.values()]


def _may_equal(first: object, second: object) -> bool:
    return first is None or second is None or first == second


def _nearest_kind(host: Host, first: int, kinds: list[list[int]], caches: list[Cache]) -> list[int]:
    """Pick a core's kind: one with which it shares a clock or an L2, or else the nearest by CPU number."""
    if len(kinds) > 1:
        mates = {cpu for cache in caches if cache.level == 2 and first in cache.cpus for cpu in cache.cpus}
        mates.update(host.parse(f"{CPUS}/cpu{first}/cpufreq/related_cpus", parse_spaced_list) or ())
        kinds = [firsts for firsts in kinds if not mates.isdisjoint(firsts)] or kinds
    if len(kinds) > 1:
        host.report("a core's own files do not report its kind, so it is counted with the cores next to it")
    return min(kinds, key=lambda firsts: min(abs(other - first) for other in firsts))


def _outside_l3(members: Mapping[int, CpuSet], caches: list[Cache]) -> set[int]:
    """Find Intel's low-power cores, which have an L2 but no share in the chip's one L3."""
    single_threaded = {first for first, cpus in members.items() if len(cpus) == 1}
    if not single_threaded or len(third := [cache for cache in caches if cache.level == 3]) != 1:
        return set()
    with_l2 = {cpu for cache in caches if cache.level == 2 and len(cache.cpus) > 1 for cpu in cache.cpus}
    return (with_l2 & single_threaded) - set(third[0].cpus)


def _read_intel_kinds(host: Host, outside_l3: set[int]) -> dict[int, str]:
    names = {
        cpu: name
        for unit, name in _INTEL_KINDS.items()
        for cpu in host.parse(f"/sys/devices/{unit}/cpus", parse_cpu_list) or ()
    }
    # One unit serves Meteor Lake's two kinds of E-core, and Lunar Lake has only the low-power kind.
    atoms = {cpu for cpu, name in names.items() if name == _INTEL_KINDS["cpu_atom"]}
    return names | dict.fromkeys(atoms & outside_l3, _INTEL_KINDS["cpu_lowpower"])


def _read_each(
    host: Host,
    members: Mapping[int, CpuSet],
    file_of: Callable[[int], str],
    parse: Callable[[str], int | None],
) -> dict[int, int]:
    """Each core's value, from the first of its threads that has one."""
    # Most machines have no such file for any CPU, which two of them are enough to show.
    if not any(host.exists(file_of(cpu)) for cpu in (min(members), max(members))):
        return {}
    values = {}
    for first, cpus in members.items():
        for cpu in cpus:
            if value := host.parse(file_of(cpu), parse):
                values[first] = value
                break
    return values


def _own_cache_sizes(caches: list[Cache]) -> dict[tuple[int, str], dict[int, int]]:
    """Each CPU's L1 and L2 sizes. L3 belongs to the die, and may vary among cores of one kind."""
    sizes: dict[tuple[int, str], dict[int, int]] = defaultdict(dict)
    for cache in caches:
        if (level := cache.level) <= 2 and (size := cache.size):
            own = sizes[level, cache.kind]
            for cpu in cache.cpus:
                own[cpu] = size
    return sizes


def _speed_tiers(values: Mapping[int, int]) -> dict[int, int]:
    """Map each CPU to the number of wide gaps below its value."""
    steps = [high for low, high in pairwise(sorted(set(values.values()))) if high > low * SAME_KIND_RATIO]
    return {cpu: bisect(steps, value) for cpu, value in values.items()}
