"""A file's processors and memory, as a `Cpu`."""

from collections.abc import Iterator
from itertools import starmap
from operator import attrgetter, itemgetter
from typing import Any, Literal

import attrs

from ..._core.base.groups import total
from ..._core.model.cpu import SAME_KIND_RATIO, Cache, Core, CoreKind, Cpu, NumaNode, Socket, layout_of
from .infos import OF_LIMITS, STAND_IN, mark_untold, read_infos
from .topology import Element, Topology, count, mask_of, members, parse_bitmap

CACHE_KINDS: tuple[Literal["unified", "data", "instruction"], ...] = ("unified", "data", "instruction")
MEMORY_SUBTYPES = {"dram": "DRAM", "hbm": "HBM", "nvm": "NVM", "cxl": "CXL-DRAM", "gpu": "GPUMemory"}
_MEMORY_KINDS = {subtype: kind for kind, subtype in MEMORY_SUBTYPES.items()}
_MEMORY_KINDS |= {"MCDRAM": "hbm", "CXL-NVM": "nvm"}
# Our own info, which tells kinds apart whatever their clocks.
KIND_NAME = "SysdetectKind"


def read_cpu(topology: Topology) -> Cpu:
    root, online = topology.root, topology.online
    packages = _place(topology, "Package")
    sockets = [Socket(id=each.get("os_index", count), cpus=cpus) for each, cpus in packages]
    cores = [Core(id=each.get("os_index", count), cpus=cpus) for each, cpus in _place(topology, "Core")]
    caches = sorted(starmap(_read_cache, _place(topology, "Cache")), key=attrgetter("level", "kind"))
    nodes, kinds = _read_nodes(topology), _read_kinds(topology, cores)
    for part in (*sockets, *cores, *caches, *nodes, *kinds):
        mark_untold(part)
    layout = layout_of(sockets, cores, kinds or _assume_one_kind(caches, online), caches, nodes)
    layout["core_kinds"] = tuple(kinds)
    first = next(iter(topology.objects["Package"]), root)
    allowed = members(online & (root.mask("allowed_cpuset") or online))
    allowed_nodes = root.mask("allowed_nodeset")
    memory_size = total(node.memory_size for node in nodes if node.kind != "gpu") or None
    if any(STAND_IN in node.infos for node in topology.objects["NUMANode"]):
        layout |= {"numa_nodes": (), "numa_count": None}
    cpu = Cpu(
        name=(first.infos.get("CPUModel") or topology.infos.get("CPUModel", "")).strip() or None,
        vendor=first.infos.get("CPUVendor"),
        architecture=topology.infos.get("Architecture"),
        family=first.get("CPUFamilyNumber", count),
        vendor_id=first.get("CPUImplementer", _parse_hex),
        model=first.get("CPUModelNumber", count)
        or (kinds and kinds[0].model)
        or first.get("CPUPart", _parse_hex),
        stepping=first.get("CPUStepping", count),
        base_clock=kinds[0].base_clock if kinds else None,
        max_clock=kinds[0].max_clock if kinds else None,
        memory_size=memory_size,
        thread_count=online.bit_count(),
        online_cpus=members(online),
        offline_cpus=members(root.mask("complete_cpuset") & ~online),
        allowed_cpus=allowed,
        allowed_nodes=tuple(node.id for node in nodes if allowed_nodes >> node.id & 1),
        usable_cpu_count=len(allowed),
        **layout,
        **_read_page_sizes(topology),
    )
    return attrs.evolve(cpu, **read_infos(root, root.infos, Cpu, OF_LIMITS))


def _read_page_sizes(topology: Topology) -> dict[str, Any]:
    holders = (*topology.objects["NUMANode"], topology.root)
    sizes = {page.get("size", count) for holder in holders for page in holder.below("page_type")}
    ordered = sorted(filter(None, sizes))
    return {"page_size": min(ordered, default=None), "huge_page_sizes": tuple(ordered[1:]) or None}


def _parse_hex(text: str) -> int:
    return int(text[:18], 16)


def _assume_one_kind(caches: list[Cache], online: int) -> list[CoreKind]:
    """Without kinds, the caches can speak for the machine only if they are all alike."""
    sizes = {(cache.level, cache.kind, cache.size) for cache in caches}
    return [CoreKind(cpus=members(online))] if len(sizes) == len({size[:2] for size in sizes}) else []


def _place(topology: Topology, kind: str) -> list[tuple[Element, tuple[int, ...]]]:
    """List the objects of one kind that have CPUs, by those."""
    placed, taken = [], 0
    for element in topology.objects[kind]:
        if "cpuset" not in element.attributes:
            raise element.refusal(f"a {kind} has no cpuset")
        mask = topology.cpus_of(element)
        if kind != "Cache" and taken & mask:
            raise element.refusal(f"a {kind} has CPUs of another")
        taken |= mask
        if mask:
            placed.append((element, members(mask)))
    return sorted(placed, key=itemgetter(1))


def _read_cache(element: Element, cpus: tuple[int, ...]) -> Cache:
    if not (level := element.get("depth", count)):
        raise element.refusal("a cache has no depth")
    size, line = element.get("cache_size", count), element.get("cache_linesize", count)
    lines, ways = size // line if size and line else None, element.get("cache_associativity", int)
    return Cache(
        level=level,
        kind=element.get("cache_type", _parse_cache_kind) or "unified",
        size=size or None,
        line_size=line or None,
        line_count=lines,
        associativity=lines if ways == -1 else ways or None,
        cpus=cpus,
    )


def _parse_cache_kind(text: str) -> Literal["unified", "data", "instruction"]:
    if text not in ("0", "1", "2"):
        raise ValueError("it is no kind of cache")
    return CACHE_KINDS[int(text)]


def _read_nodes(topology: Topology) -> list[NumaNode]:
    ids = _number_nodes(topology)
    if not ids and (size := topology.root.get("local_memory", count)):
        return [NumaNode(id=0, cpus=members(topology.online), memory_size=size)]
    near = {element: topology.cpus_of(element) for element in ids}
    sizes = {element: element.get("local_memory", count) for element in ids}
    # hwloc writes no size for a node that has no memory, and none at all if it knows none.
    is_sized = any(sizes.values())
    own, distances = _own_cpus(near), _read_distances(topology, list(ids))
    bandwidths, latencies = (_ratings(topology, name, near) for name in ("Bandwidth", "Latency"))
    return [
        NumaNode(
            id=number,
            cpus=members(own[element]),
            memory_size=sizes[element] or 0 if is_sized else sizes[element],
            distances=distances.get(element),
            kind=_kind_of_memory(element),
            local_cpus=members(near[element]) or None,
            read_bandwidth=bandwidths.get(element, 0) << 20 or None,
            read_latency=latencies.get(element, 0) / 10**9 or None,
            memory_side_cache_size=_memory_side_cache(topology, element),
        )
        for element, number in ids.items()
    ]


def _number_nodes(topology: Topology) -> dict[Element, int]:
    """Give each node's id, in the order of those."""
    allowed, by_id = topology.root.mask("allowed_nodeset"), dict[int, Element]()
    for element in topology.objects["NUMANode"]:
        if (number := element.get("os_index", count) or 0) >= 2**16:
            raise element.refusal(f"there is no NUMA node {number}")
        if number in by_id:
            raise element.refusal(f"there are two NUMA nodes {number}")
        # As hwloc does, pass over the empty nodes of version 1 that no process may use.
        if topology.version > 1 or not allowed or allowed >> number & 1 or element.get("local_memory", count):
            by_id[number] = element
    return {by_id[number]: number for number in sorted(by_id)}


def _kind_of_memory(node: Element) -> str | None:
    return _MEMORY_KINDS.get(node.attributes.get("subtype") or node.infos.get("Type", ""))


def _own_cpus(near: dict[Element, int]) -> dict[Element, int]:
    """A node's set is only that of the CPUs near it. They belong to the closest node of ordinary memory."""
    own, taken = {}, 0
    for node in sorted(near, key=lambda n: (_kind_of_memory(n) not in (None, "dram"), near[n].bit_count())):
        own[node] = 0 if near[node] & taken or _kind_of_memory(node) == "gpu" else near[node]
        taken |= own[node]
    return own


def _read_distances(topology: Topology, nodes: list[Element]) -> dict[Element, tuple[int, ...]]:
    """Give each node's distances, if the file has them all."""
    matrix = topology.matrix("NUMALatency")
    if not (matrix and {*matrix.objects} >= {*nodes}):
        return {}
    places = {element: place for place, element in enumerate(matrix.objects)}
    return {node: tuple(matrix.rows[places[node]][places[other]] for other in nodes) for node in nodes}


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


def _read_kinds(topology: Topology, cores: list[Core]) -> list[CoreKind]:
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
            model=group[0].get("CPUPart", _parse_hex),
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
    names = ("FrequencyMaxMHz", "LinuxCapacity")
    pairs = [[each.get(name, count) or 0 for each in (first, second)] for name in names]
    if told := [pair for pair in pairs if all(pair)]:
        return all(max(pair) <= SAME_KIND_RATIO * min(pair) for pair in told)
    return _strength(first) == _strength(second)
