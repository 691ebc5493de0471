"""NUMA nodes: their memory, what kind it is, and which CPUs are nearest to it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sysdetect import NumaNode
from sysdetect.plugin import Host, parse_cpu_list

from .parsers import MemInfo, parse_count, parse_meminfo
from .topology import CpuSet, CpuSets

_NODES = "/sys/devices/system/node"
_DAX = "/sys/bus/dax/devices"
_NVIDIA_GPUS = "/proc/driver/nvidia/gpus"
_GPU_NODE = r"(?m)^Node:\s*(\d{1,5})$"
# Memory that the firmware sets aside, and of which the system says no more.
_SET_ASIDE = "set aside"
_HBM_FACTOR = 2


def read_numa_nodes(sets: CpuSets) -> list[NumaNode]:
    host = sets.host
    nodes = {number: _read_node(sets, number) for number in host.numbered(_NODES, "node")}
    without_cpus = [number for number, node in nodes.items() if not node["cpus"]]
    gpus = _read_gpu_nodes(host, without_cpus) if without_cpus else {}
    for number in without_cpus:
        on_bus = f"/sys/bus/pci/devices/{gpus.get(number)}"
        of_gpu = gpus.get(number) and sets.read(on_bus, ("local_cpus", "local_cpulist"))
        nodes[number]["local_cpus"] = of_gpu or _nearest_cpus(host, number, nodes) or None
    kinds = _read_dax_kinds(host) | dict.fromkeys(gpus, "gpu") if len(nodes) > 1 else {}
    kinds |= _kinds_by_bandwidth(nodes, kinds)
    return [
        NumaNode(id=number, kind=None if kinds.get(number) == _SET_ASIDE else kinds.get(number), **node)
        for number, node in nodes.items()
    ]


def gpu_memory(nodes: Sequence[NumaNode]) -> int:
    return sum(node.memory_size or 0 for node in nodes if node.kind == "gpu")


def subtract_gpu_memory(available: int | None, nodes: Sequence[NumaNode]) -> int | None:
    """Subtract the free memory of GPU nodes, which the kernel counts as available too."""
    of_gpus = sum(node.free_memory or 0 for node in nodes if node.kind == "gpu")
    return None if available is None else max(available - of_gpus, 0)


def _read_node(sets: CpuSets, number: int) -> dict[str, Any]:
    host, folder = sets.host, f"{_NODES}/node{number}"
    cpus = sets.read(folder, ("cpumap", "cpulist")) or ()
    memory = host.parse(f"{folder}/meminfo", parse_meminfo) or MemInfo()
    node: dict[str, Any] = {
        "cpus": cpus,
        "local_cpus": cpus,
        "memory_size": memory.total,
        "free_memory": memory.unused,
        "distances": host.parse(f"{folder}/distance", _parse_distances),
    }
    if initiators := _initiators_folder(host, number):  # A rating of 0 is unknown.
        node["read_bandwidth"] = (host.parse(f"{initiators}/read_bandwidth", parse_count) or 0) << 20 or None
        node["read_latency"] = (host.parse(f"{initiators}/read_latency", parse_count) or 0) / 1e9 or None
    levels = host.listdir(f"{folder}/memory_side_cache", "index")
    sizes = (host.parse(f"{folder}/memory_side_cache/{level}/size", parse_count) for level in levels)
    return node | {"memory_side_cache_size": max(filter(None, sizes), default=None)}


def _initiators_folder(host: Host, number: int) -> str | None:
    """Find a node's initiators folder: access1 (CPUs alone), or else access0 (any initiator)."""
    # Older kernels have only access0.
    folders = (f"{_NODES}/node{number}/access{access}/initiators" for access in (1, 0))
    return next(filter(host.exists, folders), None)


def _nearest_cpus(host: Host, number: int, nodes: Mapping[int, Mapping[str, Any]]) -> CpuSet:
    folder = _initiators_folder(host, number)
    with_cpus = [other for other, node in nodes.items() if node["cpus"]]
    nearest = [other for other in host.numbered(folder, "node") if other in with_cpus] if folder else []
    if not nearest and len(row := nodes[number]["distances"] or ()) == len(nodes):
        distances = dict(zip(nodes, row, strict=True))
        least = min((distances[other] for other in with_cpus), default=None)
        nearest = [other for other in with_cpus if distances[other] == least]
    return tuple(sorted({cpu for other in nearest for cpu in nodes[other]["cpus"]}))


def _read_gpu_nodes(host: Host, candidates: list[int]) -> dict[int, str | None]:
    """The nodes that are a GPU's memory, each with that GPU's address if it is known."""
    found: dict[int, str | None] = {}
    for address in host.listdir(_NVIDIA_GPUS):
        match = re.search(_GPU_NODE, host.read(f"{_NVIDIA_GPUS}/{address}/numa_status") or "")
        if match and int(match[1]) in candidates:
            found[int(match[1])] = address
    # Grace Hopper has further nodes for MIG slices, and a container's /proc lists only its own GPUs.
    if found and set(found) <= set(
        own := host.parse(f"{_NODES}/has_generic_initiator", parse_cpu_list) or ()
    ):
        return dict.fromkeys(number for number in own if number in candidates) | found
    return found


def _read_dax_kinds(host: Host) -> dict[int, str]:
    kinds = {}
    for name in host.listdir(_DAX):
        folder = f"{_DAX}/{name}"
        # Under any other driver, the memory is a device and no node.
        if host.link_name(f"{folder}/driver") == "kmem":
            place = host.real_path(folder) or ""
            # CXL's persistent memory lies on an NVDIMM bus too.
            kind = "nvm" if "/ndbus" in place else "cxl" if "/ACPI0017:" in place else _SET_ASIDE
            if (number := host.parse(f"{folder}/target_node", int)) is not None:
                kinds[number] = kind
    return kinds


def _kinds_by_bandwidth(nodes: Mapping[int, Mapping[str, Any]], known: Mapping[int, str]) -> dict[int, str]:
    """Tell HBM from DRAM by read bandwidth, which is the only sign of HBM."""
    rates = {
        number: node["read_bandwidth"]
        for number, node in nodes.items()
        if node.get("read_bandwidth") and known.get(number) in (None, _SET_ASIDE)
    }
    # A slow node without CPUs, such as CXL's, does not make the others HBM.
    main = [number for number in rates if nodes[number]["cpus"] and number not in known]
    fast = [
        number for number in rates if main and rates[number] > _HBM_FACTOR * max(map(rates.__getitem__, main))
    ]
    return dict.fromkeys(main, "dram") | dict.fromkeys(fast, "hbm") if fast else {}


def _parse_distances(text: str) -> tuple[int, ...] | None:
    return tuple(map(parse_count, text.split())) or None
