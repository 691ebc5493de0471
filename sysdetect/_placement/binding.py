"""Placing the calling process."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from .._base.errors import InputError, NoDeviceError
from .._base.max_age import VARIABLE, max_age_of
from .._detection.registry import usable_plugins
from .._detection.runner import Request, detect_in
from .._host.pci_tree import DEVICES
from .._host.tree import Tree
from .._model.cpu import Cpu
from .._model.devices import Accelerator
from .._model.inventory import Inventory
from .._model.status import Status
from .._queries.completeness import require_all
from .._queries.hardware import Hardware
from .._queries.plan.pools import GROUP_SIZE
from .launch import OWN_THREADS, THREADS, Launch, given_masks, has_users_threads, read_launch
from .processes import BINDING, PLACED, Process, announce, fellow_ranks, lineage, mark_of
from .share import Placement, place


class Rank(NamedTuple):
    """This process as its launcher left it."""

    lineage: list[Process]
    masks: list[str]
    launch: Launch

    @property
    def is_first(self) -> bool:
        """Whether it speaks for the job."""
        launcher, environment = self.launch.launcher, self.lineage[0].environment
        return self.launch.rank == 0 and (not launcher or environment.get(launcher.world_rank, "0") == "0")


def read_rank(environment: Mapping[str, str], told: tuple[int, int] | None, timeout: float) -> Rank:
    """Raises `UnknownPlaceError`. Call it before detecting, while the fellow ranks are still there."""
    masks = list(dict.fromkeys(mask for plugin in usable_plugins(timeout).values() for mask in plugin.masks))
    processes = lineage(environment)
    return Rank(processes, masks, read_launch(processes, masks, fellow_ranks, told))


def detect_as_rank(launch: Launch, timeout: float, max_age: float | None) -> Inventory:
    """Detect this machine. Ranks that start together share their probes, unless the user says otherwise."""
    age, is_told = max_age_of(max_age), max_age is not None or bool(os.environ.get(VARIABLE, "").strip())
    is_rank = launch.ranks > 1 and not is_told
    request = Request.of_types(environment=dict(os.environ), timeout=timeout, max_age=age, is_rank=is_rank)
    inventory = detect_in(Tree(), request)
    # Time spent waiting for another rank's probe must not cost this one its place.
    if (age or is_rank) and any(h.status is Status.TIMED_OUT for h in inventory.device_types.values()):
        return detect_in(Tree(), attrs.evolve(request, max_age=0, is_rank=False))
    return inventory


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


def take_share(rank: Rank, hardware: Hardware) -> tuple[Placement, dict[str, str]]:
    """Bind this process, and give the variables that go with its share."""
    launch, own, notes = rank.launch, rank.lineage[0], []
    require_all(hardware, Cpu, Accelerator)
    placement = place(hardware, launch)
    if len(launch.pool) < launch.ranks and own.environment.get("OMP_PROC_BIND", "false").lower() != "false":
        notes.append("OMP_PROC_BIND may have bound the launcher itself; set it only for the ranks' command")
    _bind(placement.share.cpus, hardware)
    variables = dict(placement.share.environment)
    if launch.launcher:
        variables[PLACED] = mark_of(launch.id, own, given_masks(own.environment, rank.masks))
        variables |= {name: own.environment.get(name, value) for name, value in launch.launcher.settings}
    if not has_users_threads(rank.lineage):
        variables |= dict.fromkeys((THREADS, OWN_THREADS), str(placement.threads))
    return placement._replace(notes=(*placement.notes, *notes)), variables


def _bind(cpus: Sequence[int], hardware: Hardware) -> None:
    if sys.platform == "linux":
        announce(BINDING)
        os.sched_setaffinity(0, cpus)
        return
    if sys.platform == "win32" and max(hardware.cpu.online_cpus or cpus) >= GROUP_SIZE:
        from .._base.windows import bind_to_group

        bind_to_group(cpus[0] // GROUP_SIZE, sum(1 << number % GROUP_SIZE for number in cpus))
        return
    import psutil

    if not (set_affinity := getattr(psutil.Process(), "cpu_affinity", None)):
        raise NoDeviceError("this system cannot bind a process to CPUs")
    set_affinity(list(cpus))
