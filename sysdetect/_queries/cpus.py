"""Looking CPUs up by their place, and a place by its CPU."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from .._base.cpu_list import format_ranges
from .._base.errors import InputError, NoDeviceError
from .._model.cpu import Core, CoreKind, Cpu, NumaNode, Socket
from .._model.devices import Device
from .._model.inventory import Inventory
from .._model.plan import CpuPlace
from .handles import device_at, handles_named
from .hardware import Hardware
from .physical import DeviceRef, PhysicalDevice

P = TypeVar("P", Core, Socket, NumaNode, CoreKind)
Near = Device | DeviceRef | PhysicalDevice | str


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


def cpus_where(
    hardware: Hardware,
    cpu: Cpu,
    node: int | None,
    socket: int | None,
    kind: int | None,
    near: Near | None,
    one_per_core: bool,
) -> tuple[int, ...]:
    found = set(allowed_cpus(cpu))
    if node is not None:
        found.intersection_update(_cpus_of("NUMA node", node, {each.id: each for each in cpu.numa_nodes}))
    if socket is not None:
        by_id = {each.id: each for each in cpu.sockets if each.id is not None}
        # Sockets without numbers of their own go by position, as in the views.
        sockets = by_id if len(by_id) == len(cpu.sockets) else dict(enumerate(cpu.sockets))
        found.intersection_update(_cpus_of("socket", socket, sockets))
    if kind is not None:
        found.intersection_update(_cpus_of("core kind", kind, dict(enumerate(cpu.core_kinds))))
    if near is not None:
        found.intersection_update(_cpus_of_device(hardware, near))
    if one_per_core and not cpu.cores:
        raise NoDeviceError("this machine's cores are unknown")
    return tuple(core[0] for core in cores_of(cpu, found)) if one_per_core else tuple(sorted(found))


def _cpus_of(what: str, number: int, parts: Mapping[int, NumaNode | Socket | CoreKind]) -> tuple[int, ...]:
    if not parts:
        raise NoDeviceError(f"this machine's {what}s are unknown")
    if type(number) is not int or number not in parts:
        raise InputError(f"there is no {what} {number!r}; this machine has {format_ranges(parts)}")
    return parts[number].cpus


def _cpus_of_device(hardware: Hardware, near: Near) -> tuple[int, ...]:
    cpu = hardware.cpu
    place = hardware.place_of(_device_named(hardware.inventory, near) if isinstance(near, str) else near)
    name = near if isinstance(near, str | DeviceRef) else getattr(near, "name", None) or "the device"
    if place is None:
        raise InputError(f"{name} is no peripheral, so no CPU is nearer to it than another")
    if found := hardware.cpus_near(place):
        return found
    if sum(bool(node.cpus) for node in cpu.numa_nodes) == 1 and len(cpu.sockets) < 2:
        return allowed_cpus(cpu)
    raise NoDeviceError(f"the system does not tell which CPUs are near {name}")


def _device_named(inventory: Inventory, text: str) -> Device:
    type_name, dot, index = text.partition(".")
    if dot and not (index.isdecimal() and len(index) < 10):
        raise InputError(f"write a device as TYPE.INDEX, such as cuda.0, not {text!r}")
    (handle,) = handles_named(inventory, [type_name])
    return device_at(handle, int(index or 0))


def place_of(cpu: Cpu, number: int) -> CpuPlace:
    if type(number) is not int or number not in (cpu.online_cpus or ()):
        raise InputError(
            f"CPU {number!r} is not among the online ones, {format_ranges(cpu.online_cpus or ())}"
        )
    return CpuPlace(
        cpu=number,
        core=_holding(cpu.cores, number),
        socket=_holding(cpu.sockets, number),
        numa_node=_holding(cpu.numa_nodes, number),
        core_kind=_holding(cpu.core_kinds, number),
        caches=tuple(cache for cache in cpu.caches if number in cache.cpus),
    )


def _holding(parts: Sequence[P], number: int) -> P | None:
    return next((part for part in parts if number in part.cpus), None)
