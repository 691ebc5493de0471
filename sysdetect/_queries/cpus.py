"""Looking CPUs up by their place, and a place by its CPU."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import SupportsIndex, TypeVar

from .._core.base.cpu_list import format_ranges
from .._core.base.errors import InputError, NoDeviceError
from .._core.base.typed import as_integer
from .._core.model.answers import CpuPlace, Near, Numbers
from .._core.model.cpu import Cache, Core, CoreKind, Cpu, NumaNode, Socket
from .._system import System, once_per_system
from .fabric import name_of, peripheral_of
from .join import count_nodes_with_cpus, cpu_of, cpus_near, cpus_out_of_sight

P = TypeVar("P", Core, Socket, NumaNode, CoreKind)
Part = Core | NumaNode | Socket | Cache | CoreKind


def allowed_cpus(cpu: Cpu) -> tuple[int, ...]:
    if not (allowed := cpu.allowed_cpus or cpu.online_cpus):
        raise NoDeviceError("the numbers of the CPUs are unknown")
    return allowed


def cores_of(cpu: Cpu, numbers: Iterable[int]) -> list[tuple[int, ...]]:
    """Group CPUs by core. A CPU whose core is unknown stands alone."""
    first_of = {number: core.cpus[0] for core in cpu.cores for number in core.cpus}
    cores: dict[int, list[int]] = {}
    for number in sorted(numbers):
        cores.setdefault(first_of.get(number, number), []).append(number)
    return list(map(tuple, cores.values()))


def logical_cores(cpu: Cpu, within: Collection[int] | None = None) -> list[tuple[int, ...]]:
    """List cores as hwloc counts them: depth first, with each part's children by their first CPUs."""
    parts = [part.cpus for parts in (cpu.sockets, cpu.numa_nodes, cpu.caches) for part in parts]
    paths: dict[int, list[int]] = {}
    for cpus in sorted(parts, key=len, reverse=True):
        for number in cpus:
            paths.setdefault(number, []).append(cpus[0])
    cores = sorted((core.cpus for core in cpu.cores), key=lambda cpus: [*paths.get(cpus[0], ()), cpus[0]])
    allowed = set(within or cpu.online_cpus or ())
    return [own for cpus in cores if (own := tuple(number for number in cpus if number in allowed))]


def are_on_other_sockets(cpu: Cpu, first: Collection[int], second: Collection[int]) -> bool:
    """Whether two sets of CPUs are known to have no socket in common."""
    own, other = (
        {n for n, socket in enumerate(cpu.sockets) if not set(socket.cpus).isdisjoint(cpus)}
        for cpus in (first, second)
    )
    return bool(own and other) and own.isdisjoint(other)


def l3_caches(cpu: Cpu) -> list[Cache]:
    return sorted((c for c in cpu.caches if c.level == 3 and c.cpus), key=lambda cache: cache.cpus)


def cpus_where(
    system: System, numbers: Mapping[str, Numbers | None], near: Near | None, one_per_core: bool
) -> tuple[int, ...]:
    """`numbers` holds the wanted parts of each sort: node, socket, l3 and kind."""
    cpu = system.cpu
    by_id = {each.id: each for each in cpu.sockets if each.id is not None}
    sorts: dict[str, tuple[str, Mapping[int, Part]]] = {
        "node": ("NUMA node", {each.id: each for each in cpu.numa_nodes}),
        # Sockets without numbers of their own go by position, as in the views.
        "socket": ("socket", by_id if len(by_id) == len(cpu.sockets) else dict(enumerate(cpu.sockets))),
        "l3": ("L3 cache", dict(enumerate(l3_caches(cpu)))),
        "kind": ("core kind", dict(enumerate(cpu.core_kinds))),
    }
    found = set(allowed_cpus(cpu))
    for sort, wanted in numbers.items():
        if wanted is not None:
            found.intersection_update(_cpus_of(*sorts[sort], wanted))
    if near is not None:
        found.intersection_update(_cpus_of_device(system, near))
    if one_per_core and not cpu.cores:
        raise NoDeviceError("this machine's cores are unknown")
    return tuple(core[0] for core in cores_of(cpu, found)) if one_per_core else tuple(sorted(found))


def _cpus_of(what: str, parts: Mapping[int, Part], wanted: Numbers) -> Iterator[int]:
    if not parts:
        raise NoDeviceError(f"this machine's {what}s are unknown")
    # An array of NumPy's that has no dimension calls itself iterable, and is not.
    is_list = as_integer(wanted) is None and not isinstance(wanted, str)
    for given in wanted if is_list and isinstance(wanted, Iterable) else [wanted]:
        number = as_integer(given)
        if number is None or number not in parts:
            shown = given if number is None else number
            raise InputError(f"there is no {what} {shown!r}; this machine has {format_ranges(parts)}")
        yield from parts[number].cpus


def _cpus_of_device(system: System, near: Near) -> tuple[int, ...]:
    cpu, place = cpu_of(system), peripheral_of(system, near)
    if found := cpus_near(system, place):
        return found
    for node in cpu.numa_nodes:
        if node.id == place.numa_node:  # It has no CPUs, or none that is in sight.
            return node.local_cpus or ()
    if count_nodes_with_cpus(cpu) == 1 and len(cpu.sockets) < 2 and not cpus_out_of_sight(system):
        return allowed_cpus(cpu)
    raise NoDeviceError(f"the system does not report which CPUs are near {name_of(near)}")


def locate_cpu(system: System, given: SupportsIndex) -> CpuPlace:
    cpu, number = system.cpu, as_integer(given)
    if number is None or number not in (cpu.online_cpus or ()):
        shown = given if number is None else number
        online = format_ranges(cpu.online_cpus or ())
        raise InputError(f"CPU {shown!r} is not among the online ones, {online}")
    parts = _parts_by_cpu(system).get(number, [])
    return CpuPlace(
        cpu=number,
        core=_first_of(Core, parts),
        socket=_first_of(Socket, parts),
        numa_node=_first_of(NumaNode, parts),
        core_kind=_first_of(CoreKind, parts),
        caches=tuple(part for part in parts if isinstance(part, Cache)),
    )


@once_per_system
def _parts_by_cpu(system: System) -> dict[int, list[Part]]:
    cpu, found = system.cpu, defaultdict[int, list[Part]](list)
    for part in chain[Part](cpu.cores, cpu.sockets, cpu.numa_nodes, cpu.core_kinds, cpu.caches):
        for number in part.cpus:
            found[number].append(part)
    return found


def _first_of(kind: type[P], parts: Iterable[Part]) -> P | None:
    return next((part for part in parts if isinstance(part, kind)), None)
