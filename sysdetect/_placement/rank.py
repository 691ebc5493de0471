"""From the calling process to its share: the steps that `run` and `bind` have in common."""

import contextlib
import glob
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, SupportsIndex

import attrs

from .._core.base.cpu_list import MAX_CPUS, format_cpu_list, format_ranges
from .._core.base.errors import InputError, NoDeviceError
from .._core.base.forks import ForkDelay
from .._core.base.typed import as_integer
from .._core.detection.registry import usable_plugins
from .._core.detection.runner import Request
from .._core.host.places import DEVICES
from .._core.host.tree import Tree
from .._core.model.answers import Share
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, NetworkAdapter
from .._core.model.machine import SAMPLE
from .._core.model.plugin import Plugin, is_native, masks_of
from .._core.model.status import Status
from .._core.probes.probes import VARIABLE, max_age_of
from .._queries.completeness import require_all
from .._queries.join import accelerators_of, cpu_of
from .._system import System, detect_in, devices_of, hidden_devices_of
from .binding import bind_cpus, bind_memory
from .launch import Launch, read_launch
from .launchers import Process
from .planner.policy import Policy, UnmetPolicyError
from .processes import lineage
from .share import Meet, Placement, place
from .threads import count_workers, has_users_threads
from .variables import OWN_THREADS, PLACED, THREADS, is_pinned, share_variables, threads_in

_FILES_OF_GPUS_OFF_THE_BUS = ("/dev/dri/renderD*", "/dev/mali*", "/dev/kgsl*")


class Rank(NamedTuple):
    """This process as its launcher left it."""

    lineage: list[Process]
    plugins: Mapping[str, Plugin]
    launch: Launch
    meet: Meet = lambda launch, holding: {launch.rank: holding}
    # Tells whether one of its fellows has checked in with other masks or another policy.
    is_mixed: Callable[[], bool] = lambda: False

    @property
    def rank_in_job(self) -> str | None:
        place = self.launch.place
        return self.lineage[0].environment.get(place.launcher.world_rank) if place else None


class Placed(NamedTuple):
    """What a command is to start with, and what is to be said about that."""

    environment: dict[str, str]
    notes: Sequence[str]
    report: str | None = None


@contextlib.contextmanager
def as_rank(
    environment: Mapping[str, str],
    rank: SupportsIndex | None,
    ranks: SupportsIndex | None,
    policy: Policy,
    keeps_gpus: bool,
    timeout: float,
) -> Iterator[Rank]:
    """Read this process's launch, and check in with its fellows for the block. Raises `UnknownPlaceError`."""
    told = None if rank is None and ranks is None else _check_rank(as_integer(rank), as_integer(ranks))
    plugins, processes = usable_plugins(timeout), lineage(environment, is_rank=bool(told))
    masks = masks_of(plugins.values())
    launch = read_launch(processes, masks, told)
    if keeps_gpus:
        launch = launch._replace(picks_device=launch.ranks > 1, keeps_gpus=True)
    if sys.platform != "linux" or (launch.ranks == 1 and not launch.outer):
        yield Rank(processes, plugins, launch)
        return
    with ForkDelay():
        from .meeting import attend  # type: ignore[attr-defined, unused-ignore]
    terms = [environment.get(name) for name in masks], policy.terms
    with attend(launch, terms, environment, timeout) as (meet, is_mixed):
        yield Rank(processes, plugins, launch, meet, is_mixed)


def _check_rank(rank: int | None, ranks: int | None) -> tuple[int, int]:
    if rank is None or ranks is None or not 0 <= rank < ranks <= MAX_CPUS:
        raise InputError("give both the rank and the number of ranks, the first below the second")
    return rank, ranks


def picks_its_own_gpu(command: Sequence[str]) -> bool:
    """DeepSpeed's programs work out their LOCAL_RANK by themselves, when MPI starts them."""
    return any(word.startswith("--deepspeed") for word in command)


def bind_for_command(
    rank: Rank,
    command: Sequence[str],
    policy: Policy,
    read_system: Callable[[], System],
    *,
    is_strict: bool,
) -> Placed:
    """Bind this process, which is to become a command."""
    environment = dict(rank.lineage[0].environment)
    try:
        system = read_system()
        share = placement_of(rank, system, policy).share
        bind_memory(share)
        bind_cpus(share.cpus, cpu_of(system))
    except UnmetPolicyError:
        raise
    except Exception as error:  # No job should be lost to its wrapper.
        if is_strict:
            raise NoDeviceError(f"the command is not run, as it cannot be placed: {error}") from None
        return Placed(environment, [f"the command runs without placement: {error}"])
    environment |= {**share.environment, **share_variables(share)}
    if THREADS in share.environment:
        del environment[THREADS], environment[OWN_THREADS]
        if workers := count_workers(command):
            environment |= dict.fromkeys((THREADS, OWN_THREADS), str(max((share.threads or 1) // workers, 1)))
    speaks_for_the_job = rank.launch.rank == 0 and rank.rank_in_job in (None, "0")
    report = _describe_share(rank, share, system.host.hostname or "this node")
    return Placed(environment, share.notes if speaks_for_the_job else (), report)


def detect_as_rank(rank: Rank, timeout: float, max_age: float | None) -> System:
    """Detect this machine. Ranks that start together share their probes, unless the user says otherwise."""
    age, is_told = max_age_of(max_age), max_age is not None or bool(os.environ.get(VARIABLE, "").strip())
    is_rank = rank.launch.ranks > 1 and not is_told
    request = Request.of_types(environment=dict(os.environ), timeout=timeout, max_age=age, is_rank=is_rank)
    # Runtimes such as OpenCL and Vulkan matter only for a GPU that no native runtime has.
    later = {
        name for name, p in rank.plugins.items() if issubclass(p.record, Accelerator) and not is_native(p)
    }
    first = _detect_some(request, request.loaders.keys() - later)
    if not (later and _may_have_other_gpus(first)):
        return first
    types = {**first.device_types, **_detect_some(request._replace(reads_bus=False), later).device_types}
    return attrs.evolve(first, device_types={name: types[name] for name in request.loaders})


def _detect_some(request: Request, names: Collection[str]) -> System:
    request = request._replace(
        loaders={name: load for name, load in request.loaders.items() if name in names}
    )
    system = detect_in(Tree(), request)
    is_late = any(handle.status is Status.TIMED_OUT for handle in system.device_types.values())
    # Time spent waiting for another rank's probe must not cost this one its place.
    if is_late and (request.max_age or request.is_rank):
        return detect_in(Tree(), request._replace(max_age=0, is_rank=False))
    return system


def _may_have_other_gpus(system: System) -> bool:
    cards = system.host.pci_cards
    devices = (*devices_of(system, Accelerator), *hidden_devices_of(system, Accelerator))
    addresses = {device.pci_address for device in devices} - {None}
    # WSL's one controller stands for the GPUs of all makers.
    if (
        cards is None
        or any(card.pci_address not in addresses for card in cards)
        or os.path.exists("/dev/dxg")
    ):
        return True
    # A GPU off the bus is a part of its SoC, and counts only where there is no other.
    return all(device.kind != "gpu" for device in devices) and any(map(glob.glob, _FILES_OF_GPUS_OFF_THE_BUS))


def fit_to_this_machine(told: System, rank: Rank, timeout: float) -> System:
    """Take a snapshot or a sysroot for this machine, with this process's own limits. Raises if it is not."""
    tree, given = Tree(), "the machine that it was given"
    if told.host.origin == SAMPLE:
        raise InputError(f"{given} is a made-up sample")
    here = detect_in(tree, Request.of_types("cpu", environment=os.environ, timeout=timeout))
    if _layout(cpu_of(here)) != _layout(cpu_of(told)):
        raise InputError(f"{given} has other cores or NUMA nodes than this one")
    for gpu in (device.combined for device in accelerators_of(told)):
        masks = gpu.mask_names or {}
        if gpu.pci_address and not tree.exists(f"{DEVICES}/{gpu.pci_address}"):
            raise InputError(f"{given} has a GPU at {gpu.pci_address}, and this one has none")
        if gpu.uuid in masks.values() and told.host.hostname != here.host.hostname:
            raise InputError(f"{given} is another host, whose GPUs have other UUIDs")
        if set_here := masks.keys() & rank.lineage[0].environment.keys():
            raise InputError(f"only this machine's drivers can work out what {min(set_here)} leaves")
    return attrs.evolve(told, device_types={**told.device_types, **here.device_types})


def _layout(cpu: Cpu) -> object:
    return [core.cpus for core in cpu.cores], [node.cpus for node in cpu.numa_nodes]


def placement_of(rank: Rank, system: System, policy: Policy) -> Placement:
    """Work out this process's share, with every variable that goes with it."""
    launch, own = rank.launch._replace(is_mixed=rank.is_mixed()), rank.lineage[0]
    require_all(system, Cpu, Accelerator)
    if policy.nic:
        require_all(system, NetworkAdapter)
    share, gpus = place(system, launch, policy, rank.meet)
    variables, notes = dict(share.environment), share.notes
    if 0 < len(launch.pool) < launch.ranks and is_pinned(own.environment):
        notes += ("OMP_PROC_BIND may have bound the launcher itself; set it only for the ranks' command",)
    if launch.id and not launch.placed_as:
        variables[PLACED] = launch.mark
    if launch.place:
        variables |= {
            name: own.environment.get(name, value) for name, value in launch.place.launcher.settings
        }
    if not has_users_threads(rank.lineage):
        variables |= dict.fromkeys((THREADS, OWN_THREADS), str(share.threads))
    else:
        share = attrs.evolve(share, threads=threads_in(own.environment) or share.threads)
    return Placement(attrs.evolve(share, environment=variables, notes=notes), gpus)


def _describe_share(rank: Rank, share: Share, hostname: str) -> str:
    launch, in_job = rank.launch, rank.rank_in_job
    count = launch.placed_as[1] if launch.placed_as else launch.ranks
    gpus = [" ".join(filter(None, pair)) for pair in zip(share.gpu_names, share.gpus, strict=True)]
    facts = {
        "cores": f"{share.core_count} (CPUs {format_cpu_list(share.cpus)})",
        "NUMA nodes": format_ranges(share.numa_nodes),
        "GPUs": ", ".join(gpus),
        "adapters": ", ".join(share.nic_names or share.nics),
        "threads": share.threads,
    }
    if share.memory_policy:
        facts["memory"] = f"{share.memory_policy} {format_ranges(share.memory_nodes)}"
    who = f"{hostname} local rank {share.rank} of {count}" + (f" (global rank {in_job})" if in_job else "")
    return f"{who}: " + "; ".join(f"{name} {value or 'none'}" for name, value in facts.items())
