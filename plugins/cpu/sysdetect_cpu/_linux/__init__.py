"""One `Cpu` from the files of /sys and /proc."""

from typing import Any

from sysdetect import Cpu, NumaNode, Status
from sysdetect.plugin import Host, Unavailable, layout_of

from .._arm import Design
from .caches import read_caches
from .cpufreq import Policies
from .cpuinfo import PRIVATE, CpuInfo
from .identity import read_designs, read_identity
from .kinds import read_core_kinds
from .limits import read_limits, read_process
from .memory import gpu_memory, read_numa_nodes, subtract_gpu_memory
from .modules import read_modules
from .numbering import Numbering, read_numbering
from .pages import read_sizes
from .parsers import MemInfo, parse_meminfo
from .settings import read_settings
from .sockets import sockets_of
from .topology import CPUS, CpuSets, read_cores, read_packages, report_crossings

# Old kernels count reserved memory, such as a crash kernel's, in the nodes alone.
_MOST_NODE_EXCESS = 1.3
# They put no cores with different L1 or L2 into one machine: AMD's dense cores differ only in their L3.
_VENDORS_OF_EQUAL_CORES = ("AuthenticAMD", "IBM")


def detect(host: Host) -> Cpu:
    text = host.read("/proc/cpuinfo", omit=PRIVATE)
    cpuinfo = CpuInfo(text or "")
    if text is not None and (damage := cpuinfo.damage()):
        host.report(f"/proc/cpuinfo is garbled: {damage}")
    memory = host.parse("/proc/meminfo", parse_meminfo) or MemInfo()
    process = read_process(host)
    numbering = read_numbering(host, cpuinfo.cpus(), process.affinity)
    designs = read_designs(host, cpuinfo, numbering)
    online = numbering.online or (process.affinity if host.is_live else None)
    if not online:
        raise Unavailable(Status.NO_DEVICE, f"neither {CPUS} nor /proc/cpuinfo lists a CPU")
    policies = Policies(host, online)
    if numbering.fits_folders:
        layout = _read_layout(host, numbering, policies, cpuinfo, designs, memory)
    else:
        layout = _layout_without_sysfs(host, numbering, memory.total)
    numbering = numbering._replace(online=online)
    identity = read_identity(host, cpuinfo, layout.get("core_kinds", ()), designs, numbering)
    free_memory = subtract_gpu_memory(memory.available, layout.get("numa_nodes", ()))
    return Cpu(
        thread_count=len(online),
        online_cpus=online,
        offline_cpus=numbering.offline,
        free_memory=free_memory,
        **layout,
        **read_settings(host, cpuinfo, policies),
        **read_limits(host, online, process, free_memory),
        **read_sizes(host, identity["architecture"], identity.get("flags")),
        **read_modules(host, is_guest=bool(identity["virtualized"])),
        **identity,
    )


def _read_layout(
    host: Host,
    numbering: Numbering,
    policies: Policies,
    cpuinfo: CpuInfo,
    designs: dict[int, Design],
    memory: MemInfo,
) -> dict[str, Any]:
    online = numbering.online
    sets = CpuSets(host, online)
    cores, packages = read_cores(sets), read_packages(sets)
    identity = cpuinfo.identity()
    # Intel's hybrid chips are for desktops and laptops.
    has_equal_cores = identity["vendor"] in _VENDORS_OF_EQUAL_CORES or "Xeon" in (identity["name"] or "")
    caches = read_caches(sets, cores, may_be_hybrid=not has_equal_cores)
    names = {cpu: name for cpu, design in designs.items() if (name := design.name)}
    names = names or (cpuinfo.riscv_designs() if numbering.fits_cpuinfo else {})
    kinds = read_core_kinds(host, policies, cores, caches, designs, names, identity)
    # A kernel built without NUMA has no node folders, and treats the machine as node 0.
    nodes = read_numa_nodes(sets) or [
        NumaNode(id=0, cpus=online, local_cpus=online, memory_size=memory.total, free_memory=memory.unused)
    ]
    sockets = sockets_of(host, packages, cpuinfo, cores, kinds, nodes)
    report_crossings(host, sockets, caches, nodes)
    managed = _machines_memory(host, numbering, memory.total, nodes) or 0
    return {
        "memory_size": max(managed - gpu_memory(nodes), 0) or None,
        **layout_of(sockets, cores, kinds, caches, nodes),
    }


def _machines_memory(
    host: Host, numbering: Numbering, listed: int | None, nodes: list[NumaNode]
) -> int | None:
    """Return the machine's total memory. Under lxcfs, /proc/meminfo lists the container's limit instead."""
    node_sizes = [node.memory_size for node in nodes]
    in_nodes = None if None in node_sizes else sum(filter(None, node_sizes))
    if not (listed and in_nodes):
        return listed or in_nodes
    if in_nodes > listed * _MOST_NODE_EXCESS:
        host.report("/proc/meminfo lists far less memory than the NUMA nodes, as under lxcfs; theirs is used")
        return in_nodes
    return listed if numbering.fits_cpuinfo else in_nodes


def _layout_without_sysfs(host: Host, numbering: Numbering, memory_size: int | None) -> dict[str, Any]:
    if not numbering.fits_cpuinfo:  # psutil would count in the same renumbered files.
        return {"memory_size": memory_size}
    host.report(
        f"sockets, caches and NUMA nodes are unknown: {CPUS} describes no CPU",
        explains="*socket* *cache* numa_* *core*",
    )
    if not host.is_live:
        return {"memory_size": memory_size}
    from .._portable import read_counts

    return read_counts() | ({"memory_size": memory_size} if memory_size else {})
