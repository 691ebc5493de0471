"""Core kinds: one for each efficiency class, with its name and clock."""

from collections import defaultdict
from collections.abc import Sequence

from sysdetect import CoreKind

from .._arm import Design
from .._names import INTEL_KINDS, clock_in_name
from .details import Details
from .records import GROUP_SIZE, CoreRecord, CpuSet

_MEGAHERTZ_BOUND = 1 << 32


def core_kinds_of(cores: Sequence[CoreRecord], details: Details, online: CpuSet) -> list[CoreKind]:
    """List one core kind for each efficiency class, with the highest class, which is the fastest, first."""
    classes: dict[int, list[CpuSet]] = defaultdict(list)
    for core in cores:
        classes[core.efficiency_class].append(core.cpus)
    is_intel_hybrid = 1 < len(classes) <= len(INTEL_KINDS) and details.text("vendor") == "GenuineIntel"
    kinds = []
    for rank, number in enumerate(sorted(classes, reverse=True)):
        cpus = tuple(sorted(cpu for core in classes[number] for cpu in core))
        designs = dict.fromkeys(design_of(midr).name for midr in read_midrs(details, cpus, online))
        name = INTEL_KINDS[rank] if is_intel_hybrid else " + ".join(filter(None, designs)) or None
        clock = _read_base_clock(details, cpus, online, is_fastest=rank == 0)
        kinds.append(CoreKind(name=name, cpus=cpus, core_count=len(classes[number]), base_clock=clock))
    return kinds


def read_midrs(details: Details, cpus: CpuSet, online: CpuSet) -> list[int]:
    """The identifying registers of these CPUs, on Arm."""
    return _values_of(cpus, online, details.numbers("midrs"))


def design_of(midr: int) -> Design:
    return Design(midr >> 24 & 0xFF, midr >> 4 & 0xFFF)


def _read_base_clock(details: Details, cpus: CpuSet, online: CpuSet, *, is_fastest: bool) -> int | None:
    if is_fastest and (named := clock_in_name(details.text("name"))):
        return named
    nominal = _values_of(cpus, online, details.numbers("nominal_megahertz", _MEGAHERTZ_BOUND))
    megahertz = max(nominal, default=None)
    # The registry's figure is measured at boot on one CPU, so it says nothing of a hybrid's kinds.
    if not megahertz and cpus == online:
        megahertz = details.number("boot_megahertz", _MEGAHERTZ_BOUND)
    return megahertz * 10**6 if megahertz else None


def _values_of(cpus: CpuSet, online: CpuSet, values: list[int] | None) -> list[int]:
    """Select these CPUs' values. Windows's running index surely follows our numbers only in a lone group."""
    if values and cpus == online:
        return list(filter(None, values))
    if not values or len(values) != len(online) or online[-1] >= GROUP_SIZE:
        return []
    return [value for cpu, value in zip(online, values, strict=True) if value and cpu in cpus]
