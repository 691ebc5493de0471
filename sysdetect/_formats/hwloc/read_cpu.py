"""A file's processors and memory, as a `Cpu`."""

from collections.abc import Iterator
from typing import Literal

import attrs

from ..._core.base.groups import total
from ..._core.model.cpu import Cache, Core, CoreKind, Cpu, NumaNode, Socket, layout_of
from .bitmaps import mask_of, members, parse_bitmap
from .elements import Element, count
from .topology import Topology

CACHE_KINDS: tuple[Literal["unified", "data", "instruction"], ...] = ("unified", "data", "instruction")
MEMORY_SUBTYPES = {"dram": "DRAM", "hbm": "HBM", "nvm": "NVM", "cxl": "CXL-DRAM", "gpu": "GPUMemory"}
_MEMORY_KINDS = {subtype: kind for kind, subtype in MEMORY_SUBTYPES.items()}
_MEMORY_KINDS |= {"MCDRAM": "hbm", "CXL-NVM": "nvm"}
# Our own info, which tells kinds apart whatever their clocks.
KIND_NAME = "SysdetectKind"
# Cores of one design are binned up to this far apart, as the CPU plugin too assumes.
_SAME_KIND = 1.2


def read_cpu(topology: Topology) -> Cpu:
    root, online = topology.root, topology.online
    sockets = [
        Socket(id=each.get("os_index", count), cpus=cpus) for each, cpus in _placed(topology, "Package")
    ]
    cores = [Core(id=each.get("os_index", count), cpus=cpus) for each, cpus in _placed(topology, "Core")]
    caches = sorted(
        (_cache(each, cpus) for each, cpus in _placed(topology, "Cache")), key=lambda c: (c.level, c.kind)
    )
    nodes, kinds = _nodes(topology), _kinds(topology, cores)
    # Without kinds, the caches can speak for the machine only if they are all alike.
    is_uniform = len({(c.level, c.kind, c.size) for c in caches}) == len({(c.level, c.kind) for c in caches})
    assumed = [CoreKind(cpus=members(online))] if is_uniform else []
    layout = layout_of(sockets, cores, kinds or assumed, caches, nodes)
    layout["core_kinds"] = tuple(kinds)
    first = next(iter(topology.objects["Package"]), root)
    allowed = members(online & (root.mask("allowed_cpuset") or online))
    allowed_nodes = root.mask("allowed_nodeset")
    return Cpu(
        name=(first.infos.get("CPUModel") or topology.infos.get("CPUModel", "")).strip() or None,
        vendor=first.infos.get("CPUVendor"),
        architecture=topology.infos.get("Architecture"),
        family=first.get("CPUFamilyNumber", count),
        model=first.get("CPUModelNumber", count),
        stepping=first.get("CPUStepping", count),
        base_clock=kinds[0].base_clock if kinds else None,
        max_clock=kinds[0].max_clock if kinds else None,
        memory_size=total(node.memory_size for node in nodes if node.kind != "gpu") or None,
        thread_count=online.bit_count(),
        online_cpus=members(online),
        offline_cpus=members(root.mask("complete_cpuset") & ~online),
        allowed_cpus=allowed,
        allowed_nodes=tuple(node.id for node in nodes if allowed_nodes >> node.id & 1),
        usable_cpu_count=len(allowed),
        **layout,
    )


def _placed(topology: Topology, kind: str) -> list[tuple[Element, tuple[int, ...]]]:
    taken = 0
    for each in topology.objects[kind]:
        if "cpuset" not in each.attributes:
            raise each.refusal(f"a {kind} has no cpuset")
        if kind != "Cache" and taken & topology.cpus_of(each):
            raise each.refusal(f"a {kind} has CPUs of another")
        taken |= topology.cpus_of(each)
    found = ((each, members(topology.cpus_of(each))) for each in topology.objects[kind])
    return sorted((pair for pair in found if pair[1]), key=lambda pair: pair[1])


def _cache(element: Element, cpus: tuple[int, ...]) -> Cache:
    size, line, level = (element.get(name, count) for name in ("cache_size", "cache_linesize", "depth"))
    if not level:
        raise element.refusal("a cache has no depth")
    lines, ways = size // line if size and line else None, element.get("cache_associativity", int)
    return Cache(
        level=level,
        kind=element.get("cache_type", _cache_kind) or "unified",
        size=size or None,
        line_size=line or None,
        line_count=lines,
        associativity=lines if ways == -1 else ways or None,
        cpus=cpus,
    )


def _cache_kind(text: str) -> Literal["unified", "data", "instruction"]:
    if text not in ("0", "1", "2"):
        raise ValueError("it is no kind of cache")
    return CACHE_KINDS[int(text)]


def _nodes(topology: Topology) -> list[NumaNode]:
    allowed, ids = topology.root.mask("allowed_nodeset"), dict[Element, int]()
    for element in topology.objects["NUMANode"]:
        if (number := element.get("os_index", count) or 0) >= 2**16:
            raise element.refusal(f"there is no NUMA node {number}")
        if number in ids.values():
            raise element.refusal(f"there are two NUMA nodes {number}")
        # As hwloc does, pass over the empty nodes of version 1 that no process may use.
        if topology.version > 1 or not allowed or allowed >> number & 1 or element.get("local_memory", count):
            ids[element] = number
    near = {element: topology.cpus_of(element) for element in ids}
    kinds = {e: _MEMORY_KINDS.get(e.attributes.get("subtype") or e.infos.get("Type", "")) for e in ids}
    # A node's set is only that of the CPUs near it. They belong to the closest node of ordinary memory.
    own, taken = {}, 0
    for element in sorted(ids, key=lambda e: (kinds[e] not in (None, "dram"), near[e].bit_count(), ids[e])):
        own[element] = 0 if near[element] & taken or kinds[element] == "gpu" else near[element]
        taken |= own[element]
    order, matrix = sorted(ids, key=ids.__getitem__), topology.matrix("NUMALatency")
    places = {element: n for n, element in enumerate(matrix.objects if matrix else ())}
    rows = matrix.rows if matrix and places.keys() >= ids.keys() else None
    bandwidths, latencies = (_ratings(topology, name, near) for name in ("Bandwidth", "Latency"))
    nodes = [
        NumaNode(
            id=ids[element],
            cpus=members(own[element]),
            memory_size=element.get("local_memory", count),
            distances=tuple(rows[places[element]][places[other]] for other in order) if rows else None,
            kind=kinds[element],
            local_cpus=members(near[element]) or None,
            read_bandwidth=bandwidths.get(element, 0) << 20 or None,
            read_latency=latencies.get(element, 0) / 10**9 or None,
            memory_side_cache_size=_memory_side_cache(topology, element),
        )
        for element in order
    ]
    # hwloc writes no size for a node that has no memory, and none at all if it knows none.
    is_sized = any(node.memory_size for node in nodes)
    if not nodes and (size := topology.root.get("local_memory", count)):
        return [NumaNode(id=0, cpus=members(topology.online), memory_size=size)]
    return [attrs.evolve(node, memory_size=node.memory_size or 0) if is_sized else node for node in nodes]


def _memory_side_cache(topology: Topology, node: Element) -> int | None:
    parent = topology.parents.get(node)
    return parent.get("cache_size", count) if parent and parent.type == "MemCache" else None


def _ratings(topology: Topology, name: str, near: dict[Element, int]) -> dict[Element, int]:
    """Each node's rating for reading, as seen from the CPUs near it."""
    nodes = {element.attributes.get("gp_index"): element for element in near}
    tables = {table.attributes.get("name"): table for table in topology.top.below("memattr")}
    found = {}
    for value in table.children if (table := tables.get(f"Read{name}") or tables.get(name)) else ():
        node = nodes.get(value.attributes.get("target_obj_gp_index", ""))
        if node and near[node] & (value.get("initiator_cpuset", parse_bitmap) or near[node]):
            found[node] = value.get("value", count) or 0
    return found


def _kinds(topology: Topology, cores: list[Core]) -> list[CoreKind]:
    groups: list[list[Element]] = []
    for element in sorted(topology.top.below("cpukind"), key=_strength, reverse=True):
        if group := next((group for group in groups if _is_one_kind(group[0], element)), None):
            group.append(element)
        elif topology.cpus_of(element):
            groups.append([element])
    masks = [mask_of(cpu for each in group for cpu in members(topology.cpus_of(each))) for group in groups]
    if sum(masks) != topology.online:  # hwloc knows the kinds of only some cores.
        return []
    return [
        CoreKind(
            name=group[0].infos.get(KIND_NAME, "").partition(":")[2] or None,
            cpus=members(mask),
            core_count=sum(mask >> core.cpus[0] & 1 for core in cores) or None,
            base_clock=max(_clocks(group, "FrequencyBaseMHz")) or None,
            max_clock=max(_clocks(group, "FrequencyMaxMHz")) or None,
        )
        for group, mask in zip(groups, masks, strict=True)
    ]


def _clocks(group: list[Element], name: str) -> Iterator[int]:
    return ((element.get(name, count) or 0) * 10**6 for element in group)


def _strength(kind: Element) -> tuple[int, ...]:
    is_big = kind.infos.get("CoreType") == "IntelCore"
    return kind.get("forced_efficiency", int) or 0, is_big, kind.get("FrequencyMaxMHz", count) or 0


def _is_one_kind(first: Element, second: Element) -> bool:
    if any(first.infos.get(name) != second.infos.get(name) for name in ("CoreType", "CPUPart", KIND_NAME)):
        return False
    pairs = [
        [each.get(name, count) or 0 for each in (first, second)]
        for name in ("FrequencyMaxMHz", "LinuxCapacity")
    ]
    if told := [pair for pair in pairs if all(pair)]:
        return all(max(pair) <= _SAME_KIND * min(pair) for pair in told)
    return _strength(first) == _strength(second)
