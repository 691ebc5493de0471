"""The record of a machine's processors and of their parts, and the counts that follow from those."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Literal

from ..base.groups import grouped
from ..base.record import Attr, Record, attr, record
from .devices import Device
from .peaks import matrix_rate_attr

_PAPI = "PAPI_DEV_ATTR__CPU_"
# Cores are of one kind if their clocks or capacities are within this ratio. Favoured cores, and dies with
# stacked cache, differ by up to a tenth; dense cores by a third.
SAME_KIND_RATIO = 1.2
_BASE_CLOCK = "the base clock, which cores can boost past"
# The level of each headline cache, and the kind that it is not.
_HEADLINE_CACHES = {
    "l1i": (1, "data"),
    "l1d": (1, "instruction"),
    "l2": (2, "instruction"),
    "l3": (3, "instruction"),
}


@record
class Socket(Record):
    """One physical package."""

    id: Attr[int | None] = attr("The system's number for it; numbers may have gaps", scope="identity")
    cpus: Attr[tuple[int, ...]] = attr("Its online CPUs", unit="cpus")


@record
class Core(Record):
    """One core."""

    id: Attr[int | None] = attr(
        "The system's number for it, which may repeat between sockets or dies", scope="identity"
    )
    cpus: Attr[tuple[int, ...]] = attr("Its online SMT threads", unit="cpus")


@record
class CoreKind(Record):
    """The cores of one design."""

    name: Attr[str | None] = attr("Name of the design, where the system reports it")
    cpus: Attr[tuple[int, ...]] = attr("CPUs of this kind", unit="cpus")
    core_count: Attr[int | None] = attr("Cores of this kind")
    base_clock: Attr[int | None] = attr("Nominal clock", unit="hertz")
    max_clock: Attr[int | None] = attr("Top clock of its fastest core", unit="hertz")
    model: Attr[int | None] = attr("On Arm, its part number", derived=True)
    vector_bits: Attr[int | None] = attr("Widest vectors that programs can use", unit="bits", derived=True)
    fp64_flops_per_cycle: Attr[int | None] = attr(
        "Double-precision operations of one core in a cycle; a multiply-add counts twice", derived=True
    )
    fp32_flops_per_cycle: Attr[int | None] = attr("The same in single precision", derived=True)


@record
class Cache(Record):
    """One cache instance."""

    level: Attr[int] = attr("Level, 1 being nearest to the core")
    kind: Attr[Literal["data", "instruction", "unified"]] = attr("What it holds")
    size: Attr[int | None] = attr("Size", unit="bytes")
    line_size: Attr[int | None] = attr("Line size", unit="bytes")
    line_count: Attr[int | None] = attr("Lines")
    associativity: Attr[int | None] = attr("Ways")
    cpus: Attr[tuple[int, ...]] = attr("CPUs that share it", unit="cpus")


@record
class NumaNode(Record):
    """One NUMA node. It may have no CPUs, or no memory."""

    id: Attr[int] = attr("The kernel's number for it; numbers may have gaps")
    cpus: Attr[tuple[int, ...]] = attr("Its online CPUs", unit="cpus")
    memory_size: Attr[int | None] = attr("Its memory", unit="bytes", approximate=True)
    free_memory: Attr[int | None] = attr(
        "Its unused memory; on Linux, the file cache counts as used", unit="bytes", scope="live"
    )
    distances: Attr[tuple[int, ...] | None] = attr("Distance to each node in turn; 10 is local")
    kind: Attr[str | None] = attr("dram, hbm, nvm, cxl or gpu; unknown where nothing sets it apart")
    local_cpus: Attr[tuple[int, ...] | None] = attr(
        "Its own CPUs, or else those that the firmware lists as nearest", unit="cpus", scope="software"
    )
    read_bandwidth: Attr[int | None] = attr(
        "The firmware's rating, from those CPUs", unit="bytes/s", optional=True
    )
    read_latency: Attr[float | None] = attr(
        "The firmware's rating, from those CPUs", unit="seconds", optional=True
    )
    memory_side_cache_size: Attr[int | None] = attr(
        "Faster memory that caches it", unit="bytes", optional=True
    )


@record
class MemoryModule(Record):
    """One memory module, or one soldered package."""

    locator: Attr[str | None] = attr("The firmware's name for its slot", scope="identity")
    size: Attr[int | None] = attr("Size", unit="bytes", scope="software")
    type: Attr[str | None] = attr("Such as DDR5 or LPDDR5", scope="software")
    speed: Attr[int | None] = attr("Speed at which it runs", unit="transfers/s", scope="software")
    rated_speed: Attr[int | None] = attr("Speed that it is sold for", unit="transfers/s", scope="software")
    data_width: Attr[int | None] = attr("Width of its bus, without ECC", unit="bits", scope="software")


def _node_of_each_thread(cpu: "Cpu") -> list[int | None]:
    node_of = {number: node.id for node in reversed(cpu.numa_nodes) for number in node.cpus}
    return [node_of.get(number) for number in cpu.online_cpus or ()]


# For these names, PAPI's index counts nodes or threads in the place of devices.
PAPI_SERIES: dict[str, Callable[["Cpu"], Sequence[int | None]]] = {
    _PAPI + "UINT_NUMA_MEM_SIZE": lambda cpu: [
        node.memory_size and node.memory_size >> 20 for node in cpu.numa_nodes
    ],
    _PAPI + "UINT_THR_PER_NUMA": lambda cpu: [len(node.cpus) for node in cpu.numa_nodes],
    _PAPI + "UINT_THR_NUMA_AFFINITY": _node_of_each_thread,
}


def _cache(meaning: str, level: str, figure: str) -> Any:
    """Declare one figure of a cache, by PAPI's names for both."""
    name = {"L1I": "L1 instruction", "L1D": "L1 data"}.get(level, level[:2])
    unit = "bytes" if figure.endswith("SIZE") else None
    return attr(f"{meaning} {name} cache", unit=unit, papi=f"{_PAPI}UINT_{level}_CACHE_{figure}")


@record
class Cpu(Device):
    """The machine's processors as a whole. The cache attributes describe the fastest core kind."""

    name: Attr[str | None] = attr("Model name", papi=_PAPI + "CHAR_NAME")
    vendor_id: Attr[int | None] = attr("PAPI's vendor number; on Arm, the implementer code")
    architecture: Attr[str | None] = attr("Instruction set, such as x86_64 or aarch64")
    # It follows the flags and archspec's version, so it must stay out of the fingerprint.
    microarchitecture: Attr[str | None] = attr(
        "What to compile for, by archspec's name; older than the chip if a guest hides a feature",
        scope="software",
    )
    family: Attr[int | None] = attr("Family; on Arm, the architecture version", papi=_PAPI + "UINT_FAMILY")
    model: Attr[int | None] = attr("Model; on Arm, the part number", papi=_PAPI + "UINT_MODEL")
    stepping: Attr[int | None] = attr("Stepping or revision", papi=_PAPI + "UINT_STEPPING")
    flags: Attr[tuple[str, ...] | None] = attr(
        "Feature flags that the system lists, sorted, in Linux's spelling", scope="software"
    )
    base_clock: Attr[int | None] = attr("Nominal clock of the fastest core kind", unit="hertz")
    max_clock: Attr[int | None] = attr("Top clock of the fastest core kind", unit="hertz")
    virtualized: Attr[bool | None] = attr("Whether it runs under a hypervisor")
    hypervisor: Attr[str | None] = attr("Name of the hypervisor", scope="software", optional=True)
    memory_size: Attr[int | None] = attr(
        "Memory that the system manages, less that of GPUs", unit="bytes", approximate=True
    )
    free_memory: Attr[int | None] = attr(
        "How much of that programs could have without swapping", unit="bytes", scope="live"
    )
    usable_memory: Attr[int | None] = attr(
        "What this process can still allocate, given the free memory and its cgroups or job object",
        unit="bytes",
        scope="live",
    )
    page_size: Attr[int | None] = attr("Size of an ordinary page", unit="bytes", scope="software")
    huge_page_sizes: Attr[tuple[int, ...] | None] = attr(
        "Sizes of the huge pages that the system offers, smallest first", unit="bytes", scope="software"
    )

    vector_bits: Attr[int | None] = attr("Widest vectors that programs can use", unit="bits", derived=True)
    peak_fp64_rate: Attr[int | None] = attr(
        f"Double-precision rate of all cores, at {_BASE_CLOCK}", unit="flop/s", derived=True
    )
    peak_fp32_rate: Attr[int | None] = attr(
        f"Single-precision rate of all cores, at {_BASE_CLOCK}", unit="flop/s", derived=True
    )
    peak_matrix_fp64_rate: Attr[int | None] = matrix_rate_attr("fp64", _BASE_CLOCK)
    peak_matrix_tf32_rate: Attr[int | None] = matrix_rate_attr("tf32", _BASE_CLOCK)
    peak_matrix_fp16_rate: Attr[int | None] = matrix_rate_attr("fp16", _BASE_CLOCK)
    peak_matrix_bf16_rate: Attr[int | None] = matrix_rate_attr("bf16", _BASE_CLOCK)
    peak_matrix_fp8_rate: Attr[int | None] = matrix_rate_attr("fp8", _BASE_CLOCK)
    peak_matrix_fp4_rate: Attr[int | None] = matrix_rate_attr("fp4", _BASE_CLOCK)
    peak_matrix_int8_rate: Attr[int | None] = matrix_rate_attr("int8", _BASE_CLOCK)
    peak_matrix_clock: Attr[int | None] = attr(
        f"Clock of the matrix rates: {_BASE_CLOCK}", unit="hertz", derived=True, optional=True
    )
    peak_memory_bandwidth: Attr[int | None] = attr(
        "Of all sockets: from the filled channels, or else the firmware's rating",
        unit="bytes/s",
        derived=True,
    )

    governor: Attr[str | None] = attr("What sets the clock, such as performance", scope="software")
    frequency_driver: Attr[str | None] = attr("cpufreq's driver, such as intel_pstate", scope="software")
    boost: Attr[bool | None] = attr("Whether cores may run above their nominal clock", scope="software")
    smt_control: Attr[str | None] = attr(
        "The kernel's SMT switch: on, off, forceoff, notsupported, notimplemented or a count of threads",
        scope="software",
    )
    microcode: Attr[str | None] = attr("Microcode revision, as Linux prints it", scope="software")
    mixed_settings: Attr[tuple[str, ...]] = attr(
        "Which of governor, boost and microcode differ between CPUs; boost is then None",
        scope="software",
        optional=True,
    )
    transparent_huge_pages: Attr[str | None] = attr("always, madvise or never", scope="software")
    reserved_huge_pages: Attr[int | None] = attr(
        "Memory set aside as huge pages of any size", unit="bytes", scope="software"
    )
    numa_balancing: Attr[str | None] = attr(
        "Whether the kernel moves pages between nodes: off, on, tiering or on+tiering", scope="software"
    )

    socket_count: Attr[int | None] = attr("Sockets", papi=_PAPI + "UINT_SOCKET_COUNT")
    numa_count: Attr[int | None] = attr("NUMA nodes, with or without CPUs", papi=_PAPI + "UINT_NUMA_COUNT")
    total_core_count: Attr[int | None] = attr("Cores in all sockets")
    cores_per_socket: Attr[int | None] = attr(
        "Cores in each socket; unknown if sockets differ", papi=_PAPI + "UINT_CORE_COUNT"
    )
    thread_count: Attr[int | None] = attr(
        "Online CPUs, SMT threads included", papi=_PAPI + "UINT_THREAD_COUNT"
    )
    threads_per_core: Attr[int | None] = attr("Most online SMT threads in one core")
    online_cpus: Attr[tuple[int, ...] | None] = attr("Every online CPU", unit="cpus")
    offline_cpus: Attr[tuple[int, ...] | None] = attr(
        "CPUs that are present but switched off", unit="cpus", scope="software"
    )
    isolated_cpus: Attr[tuple[int, ...] | None] = attr(
        "CPUs that the scheduler uses only for processes pinned to them", unit="cpus", scope="software"
    )

    l1i_cache_size: Attr[int | None] = _cache("Size of one", "L1I", "SIZE")
    l1i_cache_line_size: Attr[int | None] = _cache("Line size of that", "L1I", "LINE_SIZE")
    l1i_cache_line_count: Attr[int | None] = _cache("Lines in that", "L1I", "LINE_COUNT")
    l1i_cache_associativity: Attr[int | None] = _cache("Ways of that", "L1I", "ASSOC")
    l1d_cache_size: Attr[int | None] = _cache("Size of one", "L1D", "SIZE")
    l1d_cache_line_size: Attr[int | None] = _cache("Line size of that", "L1D", "LINE_SIZE")
    l1d_cache_line_count: Attr[int | None] = _cache("Lines in that", "L1D", "LINE_COUNT")
    l1d_cache_associativity: Attr[int | None] = _cache("Ways of that", "L1D", "ASSOC")
    l2_cache_size: Attr[int | None] = _cache("Size of one", "L2U", "SIZE")
    l2_cache_line_size: Attr[int | None] = _cache("Line size of that", "L2U", "LINE_SIZE")
    l2_cache_line_count: Attr[int | None] = _cache("Lines in that", "L2U", "LINE_COUNT")
    l2_cache_associativity: Attr[int | None] = _cache("Ways of that", "L2U", "ASSOC")
    l3_cache_size: Attr[int | None] = _cache("Size of one", "L3U", "SIZE")
    l3_cache_line_size: Attr[int | None] = _cache("Line size of that", "L3U", "LINE_SIZE")
    l3_cache_line_count: Attr[int | None] = _cache("Lines in that", "L3U", "LINE_COUNT")
    l3_cache_associativity: Attr[int | None] = _cache("Ways of that", "L3U", "ASSOC")
    affinity: Attr[tuple[int, ...] | None] = attr("The caller's affinity mask", unit="cpus", scope="process")
    cpuset: Attr[tuple[int, ...] | None] = attr("CPUs of the caller's cpuset", unit="cpus", scope="process")
    allowed_cpus: Attr[tuple[int, ...] | None] = attr(
        "Online CPUs that both affinity and cpuset allow", unit="cpus", scope="process"
    )
    allowed_nodes: Attr[tuple[int, ...] | None] = attr(
        "Ids of the NUMA nodes whose memory the caller's cpuset allows", scope="process"
    )
    cpu_quota: Attr[float | None] = attr(
        "Lowest CPU-time limit of the caller's cgroups or job, in CPUs", scope="process"
    )
    memory_limit: Attr[int | None] = attr(
        "Lowest memory limit of the caller's cgroups or job, hard or throttling",
        unit="bytes",
        scope="process",
    )
    unset_limits: Attr[tuple[str, ...]] = attr(
        "Which of cpuset, cpu_quota and memory_limit are None since there is no such limit",
        scope="process",
        optional=True,
    )
    usable_cpu_count: Attr[int | None] = attr(
        "Workers to start: the allowed CPUs, or the quota rounded up if that is less", scope="process"
    )

    sockets: Attr[tuple[Socket, ...]] = attr("Sockets, by first CPU")
    cores: Attr[tuple[Core, ...]] = attr("Cores, by first CPU")
    core_kinds: Attr[tuple[CoreKind, ...]] = attr("Core kinds, fastest first; one unless the CPU is hybrid")
    caches: Attr[tuple[Cache, ...]] = attr("Every cache instance, by level, kind and CPUs")
    numa_nodes: Attr[tuple[NumaNode, ...]] = attr(
        "NUMA nodes in order of id; where ids have gaps, a position is no id", papi=tuple(PAPI_SERIES)
    )
    # A container does not see them, so they stay out of the fingerprint.
    memory_modules: Attr[tuple[MemoryModule, ...] | None] = attr(
        "The filled memory slots, in the firmware's order", scope="software"
    )


def unset_limits(device: Device) -> tuple[str, ...]:
    return device.unset_limits if isinstance(device, Cpu) else ()


def layout_of(
    sockets: Sequence[Socket],
    cores: Sequence[Core],
    kinds: Sequence[CoreKind],
    caches: Sequence[Cache],
    nodes: Sequence[NumaNode],
) -> dict[str, Any]:
    """The `Cpu` attributes of these parts. Any may be empty, for unknown. The fastest kind comes first."""
    return {
        "socket_count": len(sockets) or None,
        "numa_count": len(nodes) or None,
        "total_core_count": len(cores) or None,
        "cores_per_socket": _cores_per_socket(cores, sockets),
        "threads_per_core": max((len(core.cpus) for core in cores), default=None),
        "sockets": tuple(sockets),
        "cores": tuple(cores),
        "core_kinds": tuple(kinds),
        "caches": tuple(caches),
        "numa_nodes": tuple(nodes),
        **(_headline_caches(caches, kinds[0]) if kinds else {}),
    }


def _cores_per_socket(cores: Sequence[Core], sockets: Sequence[Socket]) -> int | None:
    socket_of = {cpu: index for index, socket in enumerate(sockets) for cpu in socket.cpus}
    counts = set(Counter(socket_of.get(core.cpus[0]) for core in cores).values())
    return counts.pop() if sockets and len(counts) == 1 else None


def _headline_caches(caches: Sequence[Cache], fastest: CoreKind) -> dict[str, int | None]:
    cpus, by_level = set(fastest.cpus), grouped(caches, attrgetter("level"))
    facts = {}
    for prefix, (level, other_kind) in _HEADLINE_CACHES.items():
        fitting = (c for c in by_level.get(level, ()) if c.kind != other_kind and not cpus.isdisjoint(c.cpus))
        if first := next(fitting, None):
            cache = next((c for c in chain([first], fitting) if c.size is not None), first)
            for name in ("size", "line_size", "line_count", "associativity"):
                facts[f"{prefix}_cache_{name}"] = getattr(cache, name)
    return facts
