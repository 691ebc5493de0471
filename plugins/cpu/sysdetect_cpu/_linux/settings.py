"""The settings that a site can change, and that thus make equal machines run at different speeds.

The kernel answers each of these files from its own memory, so no read wakes a CPU.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sysdetect.plugin import Host, format_cpu_list

from .cpufreq import Policies
from .cpuinfo import CpuInfo
from .pages import HUGE_PAGES, huge_page_pools
from .parsers import parse_count, parse_word
from .topology import CPUS

# Bit 0 moves pages towards the CPUs that use them, and bit 1 moves hot pages into faster memory.
_BALANCING_MODES = {"0": "off", "1": "on", "2": "tiering", "3": "on+tiering"}


def read_settings(host: Host, cpuinfo: CpuInfo, policies: Policies) -> dict[str, Any]:
    driver = policies.driver()
    by_cpu: dict[str, Mapping[int, Any]] = {
        "governor": policies.governors(),
        "boost": policies.boosts(driver),
        "microcode": cpuinfo.microcodes(),
    }
    settings = {name: next(iter(values.values()), None) for name, values in by_cpu.items()}
    mixed = tuple(name for name, values in by_cpu.items() if len(set(values.values())) > 1)
    return settings | {
        **{name: None if name == "boost" else _describe_mix(by_cpu[name]) for name in mixed},
        "mixed_settings": mixed,
        "frequency_driver": driver,
        "smt_control": host.parse(f"{CPUS}/smt/control", parse_word),
        "transparent_huge_pages": host.parse("/sys/kernel/mm/transparent_hugepage/enabled", _parse_choice),
        "reserved_huge_pages": _read_reserved(host),
        "numa_balancing": host.parse("/proc/sys/kernel/numa_balancing", _parse_balancing),
    }


def _describe_mix(values: Mapping[int, str]) -> str:
    cpus = defaultdict(list)
    for cpu in sorted(values):
        cpus[values[cpu]].append(cpu)
    return "mixed: " + ", ".join(f"{value} ({format_cpu_list(own)})" for value, own in cpus.items())


def _read_reserved(host: Host) -> int | None:
    """Sum the bytes in the huge page pools of all page sizes."""
    sizes = []
    for pool, page_size in huge_page_pools(host).items():
        if (count := host.parse(f"{HUGE_PAGES}/{pool}/nr_hugepages", parse_count)) is None:
            return None
        # The count includes surplus pages, which come and go with the programs that use them.
        surplus = count and host.parse(f"{HUGE_PAGES}/{pool}/surplus_hugepages", parse_count)
        sizes.append(max(count - (surplus or 0), 0) * page_size)
    return sum(sizes) if sizes else None


def _parse_choice(text: str) -> str:
    """The chosen word of a list such as `always [madvise] never`."""
    return parse_word(text.partition("[")[2].rpartition("]")[0])


def _parse_balancing(text: str) -> str:
    return _BALANCING_MODES.get(text) or str(parse_count(text))
