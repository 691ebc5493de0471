"""The tree that is written: objects nested by their CPUs, with its distances, ratings and kinds."""

from collections.abc import Iterable, Iterator, Mapping
from xml.sax.saxutils import escape

from ..._core.base.cpu_list import format_ranges
from ..._core.base.text import printable
from ..._core.model.cpu import Cache, Cpu, NumaNode
from .infos import STAND_IN
from .read_cpu import CACHE_KINDS, KIND_NAME, MEMORY_SUBTYPES
from .topology import format_bitmap, lowest, mask_of, members

_MEMORY = ("NUMANode", "MemCache")
# HWLOC_DISTANCES_KIND_FROM_OS, and MEANS_LATENCY.
_LATENCIES = 5
# The flags of the memory attributes: it needs an initiator, and higher or lower is better.
_RATING_FLAGS = {"Bandwidth": 5, "Latency": 6}
_LAST_LEVELS = {"unified": 5, "data": 5, "instruction": 3}
_QUOTE = {'"': "&quot;"}


class XmlObject:
    """An element. An object's `cpus` is None if it is a device."""

    def __init__(self, tag: str, cpus: int | None = None, **attributes: object) -> None:
        self.tag, self.cpus, self.attributes = tag, cpus, attributes
        self.infos: dict[str, object] = {}
        self.children: list[XmlObject] = []
        self.text = ""
        # The NUMA nodes that are near it.
        self.nodes = 0

    def add(self, child: "XmlObject") -> "XmlObject":
        self.children.append(child)
        return child

    def walk(self) -> Iterator["XmlObject"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_memory(self) -> bool:
        return self.attributes.get("type") in _MEMORY

    def lines(self, indent: str = "") -> Iterator[str]:
        head = f"{indent}<{self.tag}{_attributes(self._all_attributes())}"
        infos = {name: value for name, value in self.infos.items() if value is not None}
        if self.text:
            yield f'{head} length="{len(self.text)}">{self.text}</{self.tag}>'
        elif not (infos or self.children):
            yield f"{head}/>"
        else:
            yield f"{head}>"
            yield from (f"{indent}  <info{_attributes({'name': n, 'value': v})}/>" for n, v in infos.items())
            for child in sorted(self.children, key=_order):
                yield from child.lines(indent + "  ")
            yield f"{indent}</{self.tag}>"

    def _all_attributes(self) -> dict[str, object]:
        if self.cpus is None:
            return self.attributes
        cpus, nodes = format_bitmap(self.cpus), format_bitmap(self.nodes)
        sets = {"cpuset": cpus, "complete_cpuset": cpus, "nodeset": nodes, "complete_nodeset": nodes}
        return {"type": None, "os_index": None, **sets, **self.attributes}


def new_object(kind: str, cpus: int | None = None, **attributes: object) -> XmlObject:
    return XmlObject("object", cpus, type=kind, **attributes)


def matrix(name: str, kind: int, ends: list[XmlObject], rows: list[list[int]], index: str) -> XmlObject:
    """Make a matrix, whose objects are named by their `os_index` or `gp_index`."""
    types = {end.attributes["type"] for end in ends}
    if len(types) == 1:
        names = [end.attributes[f"{index}_index"] for end in ends]
        shape = {"type": types.pop(), "nbobjs": len(ends), "kind": kind, "name": name, "indexing": index}
        table = XmlObject("distances2", None, **shape)
    else:
        names = [f"{end.attributes['type']}:{end.attributes['gp_index']}" for end in ends]
        table = XmlObject("distances2hetero", nbobjs=len(ends), kind=kind | 16, name=name)
    table.add(XmlObject("indexes")).text = "".join(f"{each} " for each in names)
    for row in rows:
        table.add(XmlObject("u64values")).text = "".join(f"{value} " for value in row)
    return table


def _order(node: XmlObject) -> tuple[int, int]:
    """hwloc wants memory first, and then siblings by their first CPU."""
    if node.cpus is None:
        return 3, 0
    return (0, lowest(node.nodes)) if node.is_memory else (1, lowest(node.cpus)) if node.cpus else (2, 0)


def _attributes(values: Mapping[str, object]) -> str:
    texts = {name: printable(value) for name, value in values.items() if value is not None}
    return "".join(f' {name}="{escape(text, _QUOTE)}"' for name, text in texts.items())


class CpuTree:
    def __init__(self, cpu: Cpu, places: Iterable[Iterable[int]], left_out: list[str]) -> None:
        """`places` are the sets of CPUs that devices are near."""
        self._cpu, self._left_out, self.online = cpu, left_out, mask_of(cpu.online_cpus or ())
        stand_in = NumaNode(id=0, cpus=members(self.online), memory_size=cpu.memory_size)
        self._nodes = cpu.numa_nodes or (stand_in,)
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
                    target = {"target_obj_gp_index": memory.attributes["gp_index"], "value": value}
                    target["initiator_cpuset"] = format_bitmap(memory.cpus)
                    table.add(XmlObject("memattr_value", None, target_obj_type="NUMANode", **target))
            if table.children:
                yield table

    def _parts(self, groups: list[Iterable[int]]) -> Iterator[XmlObject]:
        """List the parts outermost first, which settles the order of those that have the same CPUs."""
        cpu = self._cpu
        for socket in cpu.sockets:
            package = new_object("Package", mask_of(socket.cpus), os_index=socket.id)
            package.infos = {"CPUVendor": cpu.vendor, "CPUModel": cpu.name}
            if cpu.vendor and (cpu.architecture or "").startswith(("x86", "i686")):
                numbers = {"FamilyNumber": cpu.family, "ModelNumber": cpu.model, "Stepping": cpu.stepping}
                package.infos |= {f"CPU{name}": number for name, number in numbers.items()}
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
                listed = format_ranges(cpus, most=4)
                self._left_out.append(f"the {kind} of CPUs {listed}, which does not nest")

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
        size = node.memory_size
        memory = new_object("NUMANode", home.cpus, os_index=node.id, subtype=subtype, local_memory=size)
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
    at_and_above = own | above
    for child in part.children:
        if not child.is_memory:
            own |= _spread_nodes(child, at_and_above if child.cpus else 0)
    part.nodes = own | above
    return own
