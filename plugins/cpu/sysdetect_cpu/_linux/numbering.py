"""The online CPUs, by the numbers that a process can be pinned with.

In a container, lxcfs renumbers /proc/cpuinfo from 0, but not the affinity mask. It either renumbers
`online` too, or cuts that to the cpuset.
"""

from typing import NamedTuple

from sysdetect.plugin import MAX_CPUS, Host, parse_cpu_list

from .topology import CPUS, CpuSet


class Numbering(NamedTuple):
    online: CpuSet
    offline: CpuSet | None = None
    # Whether the folders of sysfs, and the blocks of /proc/cpuinfo, go by those numbers.
    fits_folders: bool = True
    fits_cpuinfo: bool = True


def read_numbering(host: Host, in_cpuinfo: CpuSet, affinity: CpuSet | None) -> Numbering:
    folders = [cpu for cpu in host.numbered(CPUS, "cpu") if cpu < MAX_CPUS]
    listed = host.parse(f"{CPUS}/online", parse_cpu_list) or ()
    # A CPU that cannot be taken offline has no file of its own.
    unlisted = [cpu for cpu in sorted({*folders} - {*listed}) if host.read(f"{CPUS}/cpu{cpu}/online") != "0"]
    if not listed:
        online = tuple(unlisted) or in_cpuinfo
    elif hidden := _running_cpus(host, unlisted):
        online = tuple(sorted({*hidden, *{*listed}.intersection(folders)}))
        host.report(
            f"{CPUS}/online lists {len(listed)} of the {len(online)} running CPUs, as under lxcfs;"
            " the CPUs' own folders are used"
        )
        return Numbering(online, tuple(sorted({*folders} - {*online})), fits_cpuinfo=False)
    else:
        online = listed
    if affinity and online and _names_unlisted_cpus(host, affinity, online, folders):
        host.report(
            f"sockets, caches and NUMA nodes are unknown: the affinity mask names CPUs that {CPUS}"
            " or /proc/cpuinfo does not, as under lxcfs",
            explains="*socket* *cache* numa_* *core*",
        )
        return Numbering(affinity, fits_folders=False, fits_cpuinfo=False)
    if not (online and online[0] in folders):
        return Numbering(online, fits_folders=False)
    is_renumbered = (
        0 < len(in_cpuinfo) <= len(online) and in_cpuinfo != online and _starts_at_zero(in_cpuinfo)
    )
    return Numbering(online, tuple(sorted({*folders} - {*online})), fits_cpuinfo=not is_renumbered)


def _starts_at_zero(cpus: CpuSet) -> bool:
    return cpus == tuple(range(len(cpus)))


def _running_cpus(host: Host, cpus: list[int]) -> list[int]:
    """Select the running CPUs by their `topology` folder, which the kernel adds when a CPU starts."""
    offline = _read_offline(host) if cpus else set()
    return [cpu for cpu in cpus if cpu not in offline and host.exists(f"{CPUS}/cpu{cpu}/topology")]


def _names_unlisted_cpus(host: Host, affinity: CpuSet, online: CpuSet, folders: list[int]) -> bool:
    """Check whether the affinity mask names CPUs that the system does not list."""
    unknown = set(affinity).difference(online, folders)
    # A recorded mask may name offline CPUs too, and one that restricts nothing names every possible CPU.
    return bool(unknown) and not set(affinity) >= set(online) and not unknown <= _read_offline(host)


def _read_offline(host: Host) -> set[int]:
    return set(host.parse(f"{CPUS}/offline", parse_cpu_list) or ())
