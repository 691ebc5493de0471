"""A machine as parts nested by their CPU sets, for the terminal tree and the picture."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

import attrs

from .._core.base.groups import alike, grouped
from .._core.base.text import humanize
from .._core.model.answers import Plan
from .._core.model.cpu import Cache, Cpu, NumaNode
from .._core.model.devices import Accelerator, NetworkAdapter
from .._core.model.pci import slot_of
from .._queries.completeness import require_all
from .._queries.join import cpu_of, cpus_near
from .._system import System
from .captions import Caption, captions_of, captions_of_unlisted_cards
from .links import Links
from .naming import cache_name, kind_name, memory_name, size_class

Kind = Literal["machine", "socket", "numa", "cache", "core", "bridge", "device"]


@attrs.define(slots=False, eq=False)
class Part:
    kind: Kind
    title: str
    cpus: tuple[int, ...] = ()
    number: int | None = None
    size: int | None = None
    children: list["Part"] = attrs.Factory(list)
    # Of a core: the caches that it shares with no other, outermost first; its kind on a hybrid chip.
    own_caches: tuple[str, ...] = ()
    core_kind: int | None = None
    unusable: tuple[int, ...] = ()
    caption: Caption | None = None
    # Of a node: its kind of memory, and its ratings. Of a bridge: its address.
    memory: str = ""
    notes: tuple[str, ...] = ()
    # Of a device, and of the machine: what describes their links.
    links: Links | None = None
    # Of a core or a device: the ranks that a plan gives it to. None without a plan.
    ranks: tuple[int, ...] | None = None
    # Of a core: its CPUs that the plan gives to no rank.
    idle: tuple[int, ...] = ()

    @cached_property
    def likeness(self) -> object:
        """A key that is equal for parts that may be folded. Those that hold devices never are."""
        if self.caption:
            links = self.links and self.links.likeness(self.caption.place.pci_address)
            return self.caption.likeness, self.caption.faults, links, self.ranks
        if self.holds_devices:
            return self
        inside = tuple(child.likeness for child in self.children)
        counts = (len(self.cpus), len(self.unusable), len(self.idle))
        own = (self.own_caches, self.memory, self.notes, self.ranks, counts)
        return self.kind, self.title, size_class(self.size), own, inside

    @cached_property
    def holds_devices(self) -> bool:
        return any(child.caption or child.holds_devices for child in self.children)

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()


def nest_machine(system: System, *, unfold: bool = False, plan: Plan | None = None) -> Part:
    """Nest a machine's parts. With `unfold`, bridges that lead to a single device are parts too."""
    require_all(system, Cpu, Accelerator, NetworkAdapter)
    cpu = cpu_of(system)
    captions = [*captions_of(system), *captions_of_unlisted_cards(system)]
    title, links = " ".join((cpu.name or "Machine").split()), Links(system, captions)
    machine = Part("machine", title, cpu.online_cpus or (), size=cpu.memory_size, links=links)
    _nest(machine, list(_parts_of(cpu)))
    homes = [part for part in machine.walk() if part.kind in ("socket", "numa")]
    for node in cpu.numa_nodes:
        if not node.cpus:
            home = _home_of(None, node.local_cpus or (), homes, machine)
            home.children.append(part := _node_part(node))
            homes.append(part)
    has_several_trees = len({caption.place.pci_host_bridge for caption in captions} - {None}) > 1
    by_home = grouped(captions, lambda c: _home_of(c.numa_node, cpus_near(system, c.place), homes, machine))
    for home, group in by_home.items():
        devices = [
            (_bridges_above(c, has_several_trees or unfold), Part("device", c.name, caption=c, links=links))
            for c in group
        ]
        home.children += _branches(devices, unfold)
    if plan:
        _mark_shares(machine, plan)
    return machine


def _mark_shares(machine: Part, plan: Plan) -> None:
    ranks_of = defaultdict[object, set[int]](set)
    for share in plan.ranks:
        for thing in (*share.cpus, *share.gpu_names, *share.nics):
            ranks_of[thing].add(share.rank)
    for part in machine.walk():
        if part.caption:
            names = (*map(str, part.caption.views), part.caption.place.pci_address)
            part.ranks = tuple(sorted({rank for name in names if name for rank in ranks_of[name]}))
        elif part.kind == "core":
            part.ranks = tuple(sorted({rank for number in part.cpus for rank in ranks_of[number]}))
            part.idle = tuple(number for number in part.cpus if not ranks_of[number])


def folded(parts: Iterable[Part], *, unfold: bool = False) -> list[list[Part]]:
    return alike(parts, lambda part: part if unfold else part.likeness)


def _bridges_above(caption: Caption, with_host_bridge: bool) -> list[tuple[str, str]]:
    """Name the bridges above a device. Below the root port, each switch has two ports on the way."""
    switches = [("PCIe switch", address) for address in (caption.place.pci_path or ())[1:-1:2]]
    host_bridge = caption.place.pci_host_bridge if with_host_bridge else None
    return [("Host bridge", host_bridge), *switches] if host_bridge else switches


def _branches(devices: list[tuple[list[tuple[str, str]], Part]], unfold: bool) -> Iterator[Part]:
    """Hang devices from their bridges. A bridge shows where it joins several cards or other bridges."""
    for group in alike(devices, lambda device: device[0][0] if device[0] else device[1]):
        bridges, device = group[0]
        if not bridges:
            yield device
            continue
        below = list(_branches([(above[1:], device) for above, device in group], unfold))
        slots = {slot_of(part.caption.place.pci_address) if part.caption else part for part in below}
        title, address = bridges[0]
        bridge = Part("bridge", title, children=below, notes=(address,))
        yield from [bridge] if unfold or len(slots) > 1 else below


def _node_part(node: NumaNode) -> Part:
    notes = (
        node.read_bandwidth and humanize(node.read_bandwidth, "bytes/s"),
        node.read_latency and humanize(node.read_latency, "seconds"),
        node.memory_side_cache_size and f"cached in {humanize(node.memory_side_cache_size, 'bytes')}",
    )
    texts, memory = tuple(str(note) for note in notes if note), memory_name(node.kind)
    return Part("numa", "NUMA node", node.cpus, node.id, node.memory_size, memory=memory, notes=texts)


def _parts_of(cpu: Cpu) -> Iterator[Part]:
    """List the CPU's parts outermost first, which settles the order of parts that have the same CPUs."""
    has_ids = all(socket.id is not None for socket in cpu.sockets)
    for position, socket in enumerate(cpu.sockets):
        yield Part("socket", "Socket", socket.cpus, socket.id if has_ids else position)
    yield from (_node_part(node) for node in cpu.numa_nodes if node.cpus)
    cores = [core.cpus for core in cpu.cores] or [(number,) for number in cpu.online_cpus or ()]
    own_caches: dict[tuple[int, ...], list[str]] = {cpus: [] for cpus in cores}
    core_of = {number: cpus for cpus in cores for number in cpus}
    for cache in sorted(cpu.caches, key=lambda cache: -cache.level):
        sharers = {core_of[number] for number in cache.cpus if number in core_of}
        if len(sharers) == 1:
            own_caches[sharers.pop()].append(_cache_title(cache))
        else:
            yield Part("cache", _cache_title(cache), cache.cpus)
    yield from _cores_of(cpu, own_caches)


def _cores_of(cpu: Cpu, own_caches: dict[tuple[int, ...], list[str]]) -> Iterator[Part]:
    kinds = cpu.core_kinds if len(cpu.core_kinds) > 1 else ()
    rank_of = {number: rank for rank, kind in enumerate(kinds) for number in kind.cpus}
    allowed = set(cpu.allowed_cpus or cpu.online_cpus or ())
    for cpus, caches in own_caches.items():
        rank = rank_of.get(min(cpus, default=-1))
        title = kind_name(cpu, rank) if rank is not None else "Core" if cpu.cores else "Thread"
        unusable = tuple(number for number in cpus if allowed and number not in allowed)
        titles = tuple(caches)
        # The kernel's core ids are left out, as people take them for CPU numbers.
        yield Part("core", title, cpus, own_caches=titles, core_kind=rank, unusable=unusable)


def _cache_title(cache: Cache) -> str:
    return f"{cache_name(cache)} {humanize(cache.size, 'bytes')}" if cache.size else cache_name(cache)


def _nest(machine: Part, parts: list[Part]) -> None:
    """Put each part into the smallest that holds its CPUs and is of another sort."""
    around: dict[int, list[tuple[Part, set[int]]]] = {}
    for part in sorted(parts, key=lambda part: -len(part.cpus)):
        cpus = set(part.cpus)
        holders = around.get(part.cpus[0], []) if cpus else []
        # Faulty firmware can give every NUMA node the same CPUs; those are siblings.
        is_twin = any(holder.title == part.title and held == cpus for holder, held in holders)
        around_it = (holder for holder, held in reversed(holders) if held >= cpus)
        fitting = (holder for holder in around_it if holder.title != part.title)
        next(fitting, machine).children.append(part)
        if part.kind != "core" and not is_twin:
            for number in cpus:
                around.setdefault(number, []).append((part, cpus))
    for part in machine.walk():
        part.children.sort(key=lambda child: (not child.cpus, child.cpus[:1]))


def _home_of(node: int | None, near: tuple[int, ...], homes: list[Part], machine: Part) -> Part:
    """Find a device's own NUMA node; or else the smallest part that holds all of its nearest CPUs."""
    if own_nodes := [part for part in homes if part.kind == "numa" and part.number == node]:
        return own_nodes[-1]
    online = set(near).intersection(machine.cpus)
    return next((part for part in reversed(homes) if online and online.issubset(part.cpus)), machine)
