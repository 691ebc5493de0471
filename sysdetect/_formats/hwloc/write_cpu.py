"""A `Cpu` as hwloc's tree, with its distances, ratings and kinds."""

from collections.abc import Iterable, Iterator

from ..._core.base.cpu_list import format_ranges
from ..._core.model.cpu import Cache, Cpu, NumaNode
from .bitmaps import format_bitmap, lowest, mask_of, members
from .infos import STAND_IN
from .objects import XmlObject, matrix, new_object
from .read_cpu import CACHE_KINDS, KIND_NAME, MEMORY_SUBTYPES

# HWLOC_DISTANCES_KIND_FROM_OS, and MEANS_LATENCY.
_LATENCIES = 5
# The flags of the memory attributes: it needs an initiator, and higher or lower is better.
_RATING_FLAGS = {"Bandwidth": 5, "Latency": 6}
_LAST_LEVELS = {"unified": 5, "data": 5, "instruction": 3}


class CpuTree:
    def __init__(self, cpu: Cpu, places: Iterable[Iterable[int]], left_out: list[str]) -> None:
        """`places` are the sets of CPUs that devices are near."""
        self._cpu, self._left_out, self.online = cpu, left_out, mask_of(cpu.online_cpus or ())
        self._nodes = cpu.numa_nodes or (
            NumaNode(id=0, cpus=members(self.online), memory_size=cpu.memory_size),
        )
        self.root = new_object("Machine", self.online, os_index=0)
        self._innermost = dict.fromkeys(members(self.online), self.root)
        self._parents: dict[XmlObject, XmlObject] = {}
        self._nest(self._parts([*(node.cpus or node.local_cpus or () for node in self._nodes), *places]))
        self._memories = [self._add_memory(node) for node in self._nodes]
        _spread_nodes(self.root, 0)
        # A node without memory is in no process's set, and hwloc would drop it.
        allowed = [n.id for n in self._nodes if not n.memory_size or n.id in (cpu.allowed_nodes or [n.id])]
        self.root.attributes |= {
            "complete_cpuset": format_bitmap(self.online | mask_of(cpu.offline_cpus or ())),
            "allowed_cpuset": format_bitmap(self.online & mask_of(cpu.allowed_cpus or ()) or self.online),
            "allowed_nodeset": format_bitmap(mask_of(allowed) or self.root.nodes),
        }

    def home_of(self, cpus: Iterable[int]) -> XmlObject:
        """Find the outermost of the smallest objects that hold these CPUs."""
        mask = mask_of(cpus) & self.online
        home = self._innermost[lowest(mask)] if mask else self.root
        while (parent := self._parents.get(home)) and (mask & ~(home.cpus or 0) or parent.cpus == home.cpus):
            if parent is self.root and parent.cpus == home.cpus:
                break
            home = parent
        return home

    def tables(self) -> Iterator[XmlObject]:
        """Give what follows the tree. The objects must have their numbers by now."""
        rows = [list(node.distances or ()) for node in self._nodes]
        if len(rows) > 1 and all(len(row) == len(rows) for row in rows):
            yield matrix("NUMALatency", _LATENCIES, self._memories, rows, "os")
        yield from self._ratings("Bandwidth", [(node.read_bandwidth or 0) >> 20 for node in self._nodes])
        yield from self._ratings("Latency", [round((node.read_latency or 0) * 1e9) for node in self._nodes])
        for rank, kind in enumerate(reversed(self._cpu.core_kinds)):
            if cpus := mask_of(kind.cpus) & self.online:
                element = XmlObject("cpukind", cpuset=format_bitmap(cpus), forced_efficiency=rank)
                clocks = {"FrequencyMaxMHz": kind.max_clock, "FrequencyBaseMHz": kind.base_clock}
                element.infos = {name: clock and round(clock / 10**6) for name, clock in clocks.items()}
                element.infos[KIND_NAME] = f"{rank}:{kind.name or ''}"
                yield element

    def _ratings(self, name: str, values: list[int]) -> Iterator[XmlObject]:
        for title in (name, f"Read{name}"):
            table = XmlObject("memattr", name=title, flags=_RATING_FLAGS[name])
            for memory, value in zip(self._memories, values, strict=True):
                if value and memory.cpus:
                    target, cpus = memory.attributes["gp_index"], format_bitmap(memory.cpus)
                    table.add(
                        XmlObject(
                            "memattr_value",
                            target_obj_type="NUMANode",
                            target_obj_gp_index=target,
                            value=value,
                            initiator_cpuset=cpus,
                        )
                    )
            if table.children:
                yield table

    def _parts(self, groups: list[Iterable[int]]) -> Iterator[XmlObject]:
        """List the parts outermost first, which settles the order of those that have the same CPUs."""
        cpu = self._cpu
        for socket in cpu.sockets:
            package = new_object("Package", mask_of(socket.cpus), os_index=socket.id)
            package.infos = {"CPUVendor": cpu.vendor, "CPUModel": cpu.name}
            if cpu.vendor and (cpu.architecture or "").startswith(("x86", "i686")):
                package.infos |= {
                    "CPUFamilyNumber": cpu.family,
                    "CPUModelNumber": cpu.model,
                    "CPUStepping": cpu.stepping,
                }
            yield package
        taken = {self.online, *(mask_of(socket.cpus) & self.online for socket in cpu.sockets)}
        masks = dict.fromkeys(mask_of(cpus) & self.online for cpus in groups)
        yield from (new_object("Group", mask) for mask in masks if mask not in taken)
        for cache in sorted(cpu.caches, key=lambda cache: (-cache.level, cache.kind == "instruction")):
            if 0 < cache.level <= _LAST_LEVELS[cache.kind]:
                yield _cache(cache)
            else:
                self._left_out.append(f"the L{cache.level} {cache.kind} caches, for which hwloc has no type")
        yield from (new_object("Core", mask_of(core.cpus), os_index=core.id) for core in cpu.cores)
        yield from (new_object("PU", 1 << number, os_index=number) for number in members(self.online))

    def _nest(self, parts: Iterable[XmlObject]) -> None:
        """Put each part into the smallest that holds it. One that straddles others has no place in a tree."""
        for part in sorted(parts, key=lambda part: -((part.cpus or 0) & self.online).bit_count()):
            part.cpus = (part.cpus or 0) & self.online
            cpus, kind = members(part.cpus), part.attributes["type"]
            holders = {self._innermost[number] for number in cpus}
            if len(holders) == 1 and not self._is_within(holder := holders.pop(), kind):
                self._parents[holder.add(part)] = holder
                self._innermost |= dict.fromkeys(cpus, part)
            elif cpus and kind != "Group":
                self._left_out.append(
                    f"the {kind} of CPUs {format_ranges(cpus, most=4)}, which does not nest"
                )

    def _is_within(self, holder: XmlObject | None, kind: object) -> bool:
        while holder and (kind == "Group" or holder.attributes["type"] != kind):
            holder = self._parents.get(holder)
        return holder is not None

    def _add_memory(self, node: NumaNode) -> XmlObject:
        near = node.cpus or node.local_cpus or ()
        home = self.home_of(near) if near else self.root.add(new_object("Group", 0))
        if node.cpus and home.cpus != mask_of(near) & self.online:
            self._left_out.append(f"the CPUs of NUMA node {node.id}, which do not nest with the other parts")
        elif any(other.id < node.id and other.cpus == node.cpus != () for other in self._nodes):
            self._left_out.append(f"that NUMA node {node.id} owns the CPUs which it shares with another")
        if size := node.memory_side_cache_size:
            shape = {"depth": 1, "cache_linesize": 0, "cache_associativity": 0, "cache_type": 0}
            home = home.add(new_object("MemCache", home.cpus, cache_size=size, **shape))
        subtype = MEMORY_SUBTYPES.get(node.kind or "")
        memory = new_object(
            "NUMANode", home.cpus, os_index=node.id, subtype=subtype, local_memory=node.memory_size
        )
        memory.infos[STAND_IN] = None if self._cpu.numa_nodes else True
        memory.nodes = mask_of([node.id])
        home.nodes |= memory.nodes
        return home.add(memory)


def _cache(cache: Cache) -> XmlObject:
    return new_object(
        f"L{cache.level}iCache" if cache.kind == "instruction" else f"L{cache.level}Cache",
        mask_of(cache.cpus),
        cache_size=cache.size or 0,
        depth=cache.level,
        cache_linesize=cache.line_size or 0,
        cache_associativity=cache.associativity or 0,
        cache_type=CACHE_KINDS.index(cache.kind),
    )


def _spread_nodes(part: XmlObject, above: int) -> int:
    """Give each part the nodes above it, at it and below it. Returns the last two."""
    own = part.nodes
    for child in part.children:
        own |= child.nodes if child.is_memory else 0
    below = [
        _spread_nodes(child, (above | own) if child.cpus else 0)
        for child in part.children
        if not child.is_memory
    ]
    for nodes in below:
        own |= nodes
    part.nodes = own | above
    return own
