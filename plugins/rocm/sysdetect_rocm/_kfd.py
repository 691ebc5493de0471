"""The kernel's KFD topology, which needs no ROCm install."""

import re
from collections import defaultdict
from typing import NamedTuple

from sysdetect.plugin import Host, known, merged

from ._device import RocmDevice
from ._gpu import Gpu
from ._links import links_of
from ._targets import target_name

NODES = "/sys/class/kfd/kfd/topology/nodes"

_LINE = re.compile(r"^(\w+) (\d{1,20})\s*$", re.MULTILINE)
_VRAM_HEAPS = (1, 2)
_DATA_CACHE = 1
_HAS_MEMORY_ECC = 1 << 20  # HSA_CAP_MEM_EDCSUPPORTED
# Each cache of each compute unit has a folder. The shared levels come last.
_CACHES_AT_EACH_END = 16


class Topology(NamedTuple):
    """The GPU nodes in order: those that this process may use, and those whose render node is closed."""

    gpus: list[Gpu]
    closed: list[Gpu]
    # A device cgroup makes a node's files unreadable, so nothing tells which card it is.
    unreadable_count: int


def read_topology(host: Host) -> Topology:
    nodes = {number: _properties(host, f"{NODES}/{number}") for number in host.numbered(NODES)}
    cpu_nodes = [number for number, node in nodes.items() if node.get("cpu_cores_count")]
    gpus, closed, denied = [], [], []
    for number, node in nodes.items():
        if not node:
            denied.append(str(number))
        elif node.get("simd_count") and _is_render_node_closed(host, node):
            denied.append(str(number))
            closed.append(_read_gpu(host, number, nodes, cpu_nodes))
        elif node.get("simd_count"):
            gpus.append(_read_gpu(host, number, nodes, cpu_nodes))
    if denied:
        problem = f"KFD nodes that this process may not open are skipped: {', '.join(denied)}"
        host.report(problem, "give the container or job those GPUs")
    return Topology(gpus, closed, len(denied) - len(closed))


def _properties(host: Host, folder: str) -> dict[str, int]:
    return {name: int(value) for name, value in _LINE.findall(host.read(f"{folder}/properties") or "")}


def _is_render_node_closed(host: Host, node: dict[str, int]) -> bool:
    if not node.get("drm_render_minor"):
        return False
    path = f"/dev/dri/renderD{node['drm_render_minor']}"
    return host.denies(path) or (host.is_live and not host.exists(path))


def _uuid(node: dict[str, int]) -> str | None:
    return f"GPU-{node['unique_id']:016x}" if node.get("unique_id") else None


def _read_gpu(host: Host, number: int, nodes: dict[int, dict[str, int]], cpu_nodes: list[int]) -> Gpu:
    folder, node = f"{NODES}/{number}", nodes[number]
    banks = [_properties(host, f"{folder}/mem_banks/{bank}") for bank in host.numbered(f"{folder}/mem_banks")]
    banks = [bank for bank in banks if bank.get("heap_type") in _VRAM_HEAPS] or [{}]
    simds, caches = node.get("simd_per_cu", 0), _read_caches(host, folder)
    told = RocmDevice(
        sources=("kfd",),
        gfx_target=target_name(node.get("gfx_target_version"), node.get("device_id")),
        uuid=_uuid(node),
        device_files=(f"/dev/dri/renderD{node['drm_render_minor']}",)
        if node.get("drm_render_minor")
        else None,
        device_id=node.get("device_id"),
        xcc_count=node.get("num_xcc", 1),
        # Not from array_count, which includes the units that are fused off.
        compute_unit_count=simds and node["simd_count"] // simds,
        simd_per_compute_unit=simds,
        wavefront_size=node.get("wave_front_size"),
        max_waves_per_compute_unit=node.get("max_waves_per_simd", 0) * simds,
        shared_memory_per_workgroup=node.get("lds_size_in_kb", 0) << 10,
        max_clock=node.get("max_engine_clk_fcompute", 0) * 10**6,
        memory_size=sum(bank.get("size_in_bytes", 0) for bank in banks),
        memory_bus_width=banks[0].get("width"),
        memory_clock=banks[0].get("mem_clk_max", 0) * 10**6,
        ecc_enabled=bool(node["capability"] & _HAS_MEMORY_ECC) if "capability" in node else None,
        integrated=number in cpu_nodes or None,  # Old APUs are one node with their CPU.
        l1_cache_size=caches[1].get("size", 0) << 10,
        l2_cache_size=caches[2].get("size", 0) << 10,
        l3_cache_size=caches[3].get("size", 0) << 10,
        cache_line_size=caches[1].get("cache_line_size"),
    )
    io_links = [
        _properties(host, f"{folder}/io_links/{link}") for link in host.numbered(f"{folder}/io_links")
    ]
    # KFD has a node for each NUMA node, numbered alike, and links a GPU directly to its own.
    numa_node = next((link["node_to"] for link in io_links if link.get("node_to") in cpu_nodes), None)
    place = RocmDevice(kfd_node=number, numa_node=numa_node)
    device = merged(place, known(told), links_of(node, io_links, nodes))
    return Gpu(node.get("domain"), node.get("location_id"), device)


def _read_caches(host: Host, folder: str) -> dict[int, dict[str, int]]:
    """Read the first data cache of each level."""
    numbers = host.numbered(f"{folder}/caches")
    ends = dict.fromkeys(numbers[:_CACHES_AT_EACH_END] + numbers[-_CACHES_AT_EACH_END:])
    caches = [_properties(host, f"{folder}/caches/{number}") for number in reversed(ends)]
    return defaultdict(
        dict, {cache.get("level", 0): cache for cache in caches if cache.get("type", 0) & _DATA_CACHE}
    )
