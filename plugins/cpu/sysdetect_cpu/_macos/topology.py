"""Giving each part its CPUs, of which sysctl tells only how many.

The rule: CPUs are numbered from 0, slowest kind first, and within a kind each socket, cache and core takes
the next run of numbers. Where the counts make no equal runs, the part is not listed.
"""

from typing import Any

from sysdetect import Cache, Core, CoreKind, NumaNode, Socket
from sysdetect.plugin import layout_of

from .answers import Answers
from .caches import Shape, read_shapes
from .chip import Chip
from .counts import MOST_CPUS, Counts, Level

CpuSet = tuple[int, ...]


def read_layout(
    answers: Answers, chip: Chip, counts: Counts, memory: dict[str, Any], base_clock: int | None
) -> dict[str, Any]:
    groups = _assign_cpus(counts.levels or [Level("hw", counts.cores, counts.threads)])
    kinds, caches, headline = [], [], {}
    for level in counts.levels:
        name = answers.text(f"{level.prefix}.name")
        kinds.append(CoreKind(name=name, cpus=groups[level], core_count=level.cores, base_clock=base_clock))
        shapes = read_shapes(answers, chip, counts, level)
        caches += [cache for shape in shapes for cache in _caches(answers, shape, level, groups[level])]
        if level is counts.levels[0]:
            headline = {f"{s.name}_cache_{key}": value for s in shapes for key, value in s.figures.items()}
    caches.sort(key=lambda cache: (cache.level, cache.kind, cache.cpus))
    nodes = [NumaNode(id=0, cpus=tuple(range(counts.threads or 0)), **memory)]
    packages = answers.count("hw.packages", MOST_CPUS)
    layout = layout_of(_sockets(answers, packages, groups), _cores(answers, groups), kinds, caches, nodes)
    # Counts and sizes hold even for parts that cannot be given their CPUs.
    layout["total_core_count"] = counts.cores
    if not counts.threads:
        layout["socket_count"] = packages
    return layout | headline


def _assign_cpus(levels: list[Level]) -> dict[Level, CpuSet]:
    groups, first = {}, 0
    for level in reversed(levels):
        groups[level] = tuple(range(first, first + (level.threads or 0)))
        first += len(groups[level])
    return groups


def _runs(cpus: CpuSet, length: int) -> list[CpuSet]:
    return [cpus[start : start + length] for start in range(0, len(cpus), length)]


def _cores(answers: Answers, groups: dict[Level, CpuSet]) -> list[Core]:
    cores = []
    for level, cpus in groups.items():
        if not level.threads_per_core:
            if level.cores and cpus:
                answers.report(f"the cores' CPUs are unknown: {level.cores} cores share {len(cpus)} unevenly")
            return []
        cores += [Core(cpus=run) for run in _runs(cpus, level.threads_per_core)]
    return cores


def _sockets(answers: Answers, count: int | None, groups: dict[Level, CpuSet]) -> list[Socket]:
    if not count or not all(groups.values()):
        return []
    if any(len(cpus) % count or (level.cores or 0) % count for level, cpus in groups.items()):
        answers.report(f"sockets are unknown: hw.packages is {count}, which does not divide the cores")
        return []
    shares = [_runs(cpus, len(cpus) // count) for cpus in groups.values()]
    return [Socket(cpus=tuple(cpu for runs in shares for cpu in runs[index])) for index in range(count)]


def _caches(answers: Answers, shape: Shape, level: Level, cpus: CpuSet) -> list[Cache]:
    each = shape.cpus_each
    if not each or not cpus:
        cause = "sysctl does not report how many CPUs share one"
    elif len(cpus) % each or each % (level.threads_per_core or 1):
        cause = f"{each} CPUs to each does not fit the {len(cpus)} of their kind"
    else:
        return [Cache(level=shape.level, kind=shape.kind, cpus=r, **shape.figures) for r in _runs(cpus, each)]
    answers.report(f"L{shape.level} caches are not listed: {cause}")
    return []
