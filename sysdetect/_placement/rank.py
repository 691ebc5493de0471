"""From the calling process to its share: the steps that `run` and `bind` have in common."""

import glob
import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

import attrs

from .._core.base.cpu_list import MAX_CPUS, format_cpu_list, format_ranges
from .._core.base.errors import InputError
from .._core.detection.registry import usable_plugins
from .._core.detection.runner import Request, detect_in
from .._core.host.places import DEVICES
from .._core.host.tree import Tree
from .._core.model.answers import Share
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, NetworkAdapter
from .._core.model.inventory import Inventory
from .._core.model.plugin import Plugin, is_native
from .._core.model.status import Status
from .._core.probes.probes import VARIABLE, max_age_of
from .._queries.completeness import require_all
from .._queries.hardware import Hardware
from .launch import Launch, given_masks, has_users_threads, read_launch
from .planner.policy import Policy
from .processes import PLACED, Process, fellow_ranks, lineage, mark_of
from .share import Placement, place
from .variables import OWN_THREADS, THREADS, is_pinned, threads_in

_FILES_OF_GPUS_OFF_THE_BUS = ("/dev/dri/renderD*", "/dev/mali*", "/dev/kgsl*")


class Rank(NamedTuple):
    """This process as its launcher left it."""

    lineage: list[Process]
    plugins: Mapping[str, Plugin]
    launch: Launch

    @property
    def is_first(self) -> bool:
        """Whether it speaks for the job."""
        launcher, environment = self.launch.launcher, self.lineage[0].environment
        return self.launch.rank == 0 and (not launcher or environment.get(launcher.world_rank, "0") == "0")


def read_rank(
    environment: Mapping[str, str], rank: int | None, ranks: int | None, keeps_gpus: bool, timeout: float
) -> Rank:
    """Raises `UnknownPlaceError`. Call it before detecting, while the fellow ranks are still there."""
    told = (
        (rank, ranks) if type(rank) is int and type(ranks) is int and 0 <= rank < ranks <= MAX_CPUS else None
    )
    if not told and (rank, ranks) != (None, None):
        raise InputError("give both the rank and the number of ranks, the first below the second")
    plugins, processes = usable_plugins(timeout), lineage(environment)
    launch = read_launch(processes, _masks_of(plugins), fellow_ranks, told)
    if keeps_gpus:
        launch = launch._replace(picks_device=launch.ranks > 1, keeps_gpus=True)
    return Rank(processes, plugins, launch)


def _masks_of(plugins: Mapping[str, Plugin]) -> list[str]:
    return list(dict.fromkeys(mask for plugin in plugins.values() for mask in plugin.masks))


def detect_as_rank(rank: Rank, timeout: float, max_age: float | None) -> Inventory:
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


def _detect_some(request: Request, names: Collection[str]) -> Inventory:
    request = request._replace(
        loaders={name: load for name, load in request.loaders.items() if name in names}
    )
    inventory = detect_in(Tree(), request)
    is_late = any(handle.status is Status.TIMED_OUT for handle in inventory.device_types.values())
    # Time spent waiting for another rank's probe must not cost this one its place.
    if is_late and (request.max_age or request.is_rank):
        return detect_in(Tree(), request._replace(max_age=0, is_rank=False))
    return inventory


def _may_have_other_gpus(inventory: Inventory) -> bool:
    cards, handles = inventory.host.pci_cards, inventory.device_types.values()
    devices = [d for h in handles for d in (*h.devices, *h.hidden_devices) if isinstance(d, Accelerator)]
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


def fitted_to_this_machine(told: Inventory, rank: Rank, timeout: float) -> Inventory:
    """Take a snapshot or a sysroot for this machine, with this process's own limits. Raises if it is not."""
    tree = Tree()
    here = Hardware(detect_in(tree, Request.of_types("cpu", environment=os.environ, timeout=timeout)))
    there = Hardware(told)
    layouts = [
        [[part.cpus for part in parts] for parts in (h.cpu.cores, h.cpu.numa_nodes)] for h in (here, there)
    ]
    if layouts[0] != layouts[1]:
        raise InputError("the machine that it was given has other cores or NUMA nodes than this one")
    for gpu in (device.combined for device in there.accelerators):
        masks = gpu.mask_names or {}
        if gpu.pci_address and not tree.exists(f"{DEVICES}/{gpu.pci_address}"):
            raise InputError(
                f"the machine that it was given has a GPU at {gpu.pci_address}, and this one has none"
            )
        if gpu.uuid in masks.values() and told.host.hostname != here.inventory.host.hostname:
            raise InputError("the machine that it was given is another host, whose GPUs have other UUIDs")
        if set_here := masks.keys() & rank.lineage[0].environment.keys():
            raise InputError(f"only this machine's drivers can tell what {min(set_here)} leaves")
    return attrs.evolve(told, device_types={**told.device_types, **here.types})


def placement_of(rank: Rank, hardware: Hardware, policy: Policy) -> Placement:
    """Work out this process's share, with every variable that goes with it."""
    launch, own = rank.launch, rank.lineage[0]
    require_all(hardware, Cpu, Accelerator, *[NetworkAdapter] * bool(policy.nic))
    share, gpus = place(hardware, launch, policy)
    variables, notes = dict(share.environment), share.notes
    if len(launch.pool) < launch.ranks and is_pinned(own.environment):
        notes += ("OMP_PROC_BIND may have bound the launcher itself; set it only for the ranks' command",)
    if launch.id and not launch.placed_as:
        variables[PLACED] = mark_of(launch.id, own, given_masks(own.environment, _masks_of(rank.plugins)))
    if launch.launcher:
        variables |= {name: own.environment.get(name, value) for name, value in launch.launcher.settings}
    if not has_users_threads(rank.lineage):
        variables |= dict.fromkeys((THREADS, OWN_THREADS), str(share.threads))
    else:
        share = attrs.evolve(share, threads=threads_in(own.environment) or share.threads)
    return Placement(attrs.evolve(share, environment=variables, notes=notes), gpus)


def report_line(rank: Rank, share: Share, hostname: str) -> str:
    launch = rank.launch
    in_job = rank.lineage[0].environment.get(launch.launcher.world_rank) if launch.launcher else None
    count = launch.placed_as[1] if launch.placed_as else launch.ranks
    gpus = [" ".join(filter(None, pair)) for pair in zip(share.gpu_names, share.gpus, strict=True)]
    facts = {
        "cores": f"{share.core_count} (CPUs {format_cpu_list(share.cpus)})",
        "nodes": format_ranges(share.numa_nodes),
        "GPUs": ", ".join(gpus),
        "adapters": ", ".join(share.nic_names or share.nics),
        "threads": share.threads,
    }
    if share.memory_policy:
        facts["memory"] = f"{share.memory_policy} {format_ranges(share.memory_nodes)}"
    who = f"{hostname} rank {share.rank} of {count}" + (f" ({in_job} of the job)" if in_job else "")
    return f"{who}: " + "; ".join(f"{name} {value or 'none'}" for name, value in facts.items())
