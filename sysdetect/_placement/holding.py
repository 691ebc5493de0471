"""What one rank holds, and how it tells the others: all that the planner needs of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.base.cpu_list import format_cpu_list, parse_cpu_list
from .._core.base.record import freeze
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator
from .._queries.cpus import allowed_cpus
from .._queries.join import cpu_of
from .._system import System, hidden_devices_of
from .launch import Launch, Masks
from .planner.gpus import Gpu, spare_gpus
from .planner.job import Given
from .planner.policy import Policy
from .planner.pools import CpuSet

_OF_IDENTITY = ("pci_address", "uuid", "partition")
_OF_PLACE = ("numa_node", "pci_host_bridge", "pci_path")
_OF_USE = ("kind", "available", "integrated", "is_spare", "mask_names", "tile_mask_names")


class Holding(NamedTuple):
    given: Given
    # The CPUs of its launcher or step, with its own.
    pool: CpuSet
    # Whether its CPUs are no binding; a binding that nobody asked for; or one that it may trade.
    is_unbound: bool
    is_default: bool
    may_trade: bool
    # Its policy and its count of cores. Ranks that differ in these would plan differently.
    terms: str


def holding_of(system: System, launch: Launch, gpus: Sequence[Gpu], policy: Policy) -> Holding:
    cpu = cpu_of(system)
    cpus = _keep_usable(cpu, launch.cpus) or allowed_cpus(cpu)
    pool = tuple(sorted({*_keep_usable(cpu, launch.pool), *cpus}))
    has_launchers_cpus = bool(launch.pool) and cpus == pool
    return Holding(
        given=given_to(system, launch, launch.rank, cpus, gpus, policy),
        pool=pool,
        is_unbound=(has_launchers_cpus or _has_everything(cpu, launch)) and not launch.is_bound,
        is_default=_is_default(cpu, launch, cpus, pool),
        may_trade=launch.may_trade_cpus,
        terms=repr((policy.terms, len(cpu.cores))),
    )


def given_to(
    system: System, launch: Launch, rank: int, cpus: CpuSet, gpus: Sequence[Gpu], policy: Policy
) -> Given:
    if launch.masks is Masks.ASKED:
        return Given(cpus, tuple(gpus), keeps_gpus=True)
    if launch.picks_device and gpus:
        # The first is the device of its rank.
        picked = gpus[rank % len(gpus) :: launch.ranks][: policy.gpus_per_rank or 1]
        return Given(cpus, tuple(picked), keeps_gpus=True)
    return Given(cpus, (*gpus, *spare_gpus(system)) if gpus else ())


def known_cpu_sets(system: System, launch: Launch, own: CpuSet) -> Sequence[CpuSet]:
    """List every rank's CPUs, if this one can tell without asking."""
    cpu = cpu_of(system)
    if launch.cpus_of_ranks:
        usable = {cpus: _keep_usable(cpu, cpus) or own for cpus in set(launch.cpus_of_ranks)}
        return [usable[cpus] for cpus in launch.cpus_of_ranks]
    return [own] * launch.ranks if _has_everything(cpu, launch) and not launch.is_bound else ()


def has_common_gpus(system: System, launch: Launch) -> bool:
    """Tell whether the other ranks see this one's GPUs. If no variable says, they do where it sees all."""
    if launch.masks in (Masks.INHERITED, Masks.UNKNOWN):
        hidden = hidden_devices_of(system, Accelerator)
        return all(device.is_spare or device.available is False for device in hidden)
    return launch.masks is Masks.COMMON


def _keep_usable(cpu: Cpu, cpus: CpuSet) -> CpuSet:
    limit = set(cpu.online_cpus or ()).intersection(cpu.cpuset or cpu.online_cpus or ())
    return tuple(number for number in cpus if number in limit)


def _has_everything(cpu: Cpu, launch: Launch) -> bool:
    """A container's cpuset may be one rank's own, unless the launcher is seen to have it too."""
    everything = cpu.cpuset if cpu.cpuset and launch.pool == launch.cpus else cpu.online_cpus
    return not launch.cpus or set(launch.cpus).issuperset(everything or ())


def _is_default(cpu: Cpu, launch: Launch, cpus: CpuSet, pool: CpuSet) -> bool:
    if launch.are_cpus_asked is not None:
        return not launch.are_cpus_asked
    # Open MPI's own binding is to one core, node or socket.
    parts = (set(part.cpus) for parts in (cpu.cores, cpu.numa_nodes, cpu.sockets) for part in parts)
    return len(cpus) == 1 or set(cpus) in (part.intersection(pool) for part in parts)


def to_json(holding: Holding) -> dict[str, Any]:
    cpus, gpus, keeps_gpus = holding.given
    given = [format_cpu_list(cpus), list(map(_describe, gpus)), keeps_gpus]
    return holding._asdict() | {"given": given, "pool": format_cpu_list(holding.pool)}


def from_json(told: Mapping[int, Any], own_gpus: Iterable[Gpu]) -> dict[int, Holding]:
    """Read some ranks' holdings. Each GPU is one object in them all: this process's own, if it has it."""
    known = {_identity(_describe(gpu)): gpu for gpu in own_gpus}

    def find_gpu(gpu: Mapping[str, Any]) -> Gpu:
        if (identity := _identity(gpu)) not in known:
            device = Accelerator(**freeze(gpu["device"]))
            known[identity] = Gpu(gpu["name"], device, parse_cpu_list(gpu["near"]), linked_set=gpu["set"])
        return known[identity]

    holdings = {}
    for rank, values in sorted(told.items()):
        cpus, gpus, keeps_gpus = values["given"]
        given = Given(parse_cpu_list(cpus), tuple(map(find_gpu, gpus)), keeps_gpus)
        holdings[rank] = Holding(**values | {"given": given, "pool": parse_cpu_list(values["pool"])})
    return holdings


def _describe(gpu: Gpu) -> dict[str, Any]:
    device = {name: getattr(gpu.device, name) for name in (*_OF_IDENTITY, *_OF_PLACE, *_OF_USE)}
    return {"name": gpu.name, "near": format_cpu_list(gpu.near), "set": gpu.linked_set, "device": device}


def _identity(gpu: Mapping[str, Any]) -> object:
    """A GPU's index and mask entry may count within one process's own GPUs, so they are the last resort."""
    address, uuid, partition = (gpu["device"][name] for name in _OF_IDENTITY)
    return (address, uuid, partition) if address or uuid else repr(gpu["device"]["mask_names"] or gpu["name"])
