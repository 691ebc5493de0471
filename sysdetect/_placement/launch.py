"""Reading what a launcher gave a rank, and what of that the user asked for, into one record."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from . import slurm
from .launchers import (
    HYDRA,
    OPEN_MPI,
    SRUN,
    TORCHRUN,
    Launcher,
    LocalRank,
    Process,
    UnknownPlaceError,
    innermost_rank,
)
from .planner.pools import CpuSet
from .processes import PLACED
from .variables import DEVICE_INDICES, OWN_THREADS, THREADS

Fellows = Callable[[Process, Launcher, str, int], list[Process]]

_STEP_GPUS = "SLURM_STEP_GPUS"
_OPEN_MPI_SETTING = (
    r"(OMPI|PRTE)_MCA_(hwloc_\w*(binding_policy|cpu_set|cpu_list|bind_to)"
    r"|rmaps_\w*(mapping_policy|cpus_per)|.*rank_?file)"
)
_OPEN_MPI_OPTION = r"--?(bind-?to|map-?by|rankfile|rf|cpu-set|cpu-list|cpus-per-\w+)(=(.*))?"
# These only say how many ranks a node gets.
_PLAIN_MAPPING = r"(?i)(ppr:\d+:)?(node|slot)?(:(no)?(oversubscribe|span|local))*"
_INTEL_SETTINGS = tuple(f"I_MPI_PIN_{name}" for name in ("DOMAIN", "PROCESSOR", "ORDER", "CELL", "UNIT"))
# mpiexec hands its option on to each node's proxy, with a number below 0 if it was not given.
_HYDRA_GPUS = r"--gpus-per-proc (\d+)"


class Launch(NamedTuple):
    """One rank among those that one launcher started on this node. What is empty is unknown."""

    rank: int = 0
    ranks: int = 1
    launcher: Launcher | None = None
    # Tells this launch from the others on the node.
    id: str = ""
    # The CPUs that the rank has, and those that all of the ranks may have together.
    cpus: CpuSet = ()
    pool: CpuSet = ()
    cpus_of_ranks: Sequence[CpuSet] = ()
    # Whether the user asked for the rank's CPUs. None: only their shape can tell.
    are_cpus_asked: bool | None = True
    # Whether the ranks may trade their CPUs, as the launcher chose which gets which.
    may_trade_cpus: bool = False
    # How many CPUs the job was given, where no mask tells which.
    cpu_count: int | None = None
    # Whether other ranks may see other GPUs; and then each rank's mask, of so many GPUs in all.
    has_own_gpus: bool = False
    gpus_of_ranks: Sequence[tuple[str, ...]] = ()
    gpu_count: int | None = None
    # Whether the rank's GPUs are just those that are near its CPUs, which its neighbours may have too.
    has_nearest_gpus: bool = False
    # Whether its program takes the device of its rank, and whether the user wants no mask changed.
    picks_device: bool = False
    keeps_gpus: bool = False
    # Where an outer `run` has placed this very rank: as which of how many, and its devices' indices.
    placed_as: tuple[int, int] | None = None
    placed_devices: tuple[str, ...] = ()
    # The launch of which the launcher itself is a rank.
    outer: "Launch | None" = None


def read_launch(
    lineage: Sequence[Process], masks: Collection[str], fellows: Fellows, told: tuple[int, int] | None = None
) -> Launch:
    """Read the launch of a lineage's first process. `told` is a rank and a number of ranks, by the user."""
    try:
        place = innermost_rank(lineage)
    except UnknownPlaceError:
        if not told:
            raise
        place = None
    own = lineage[0]
    launch = _launch_at(place, lineage, masks, fellows) if place else Launch()
    is_bound = len(launch.cpus) < len(launch.pool) and launch.are_cpus_asked
    if not told or (place and told[1] == launch.ranks and (told[0] == launch.rank or is_bound)):
        return launch
    # Nothing tells what the others were given, but a single GPU is likely to be this rank's own.
    has_one_gpu = any(re.fullmatch(r"[^,]*\d[^,]*", own.environment.get(name, "")) for name in masks)
    alone = Launch(*told, id=f"process {os.getpid()} as {told}", has_own_gpus=has_one_gpu)
    if placed := _as_placed(alone, own):
        return placed
    return (
        alone
        if launch.are_cpus_asked
        else alone._replace(cpus=launch.cpus, pool=launch.pool, are_cpus_asked=launch.are_cpus_asked)
    )


def _launch_at(
    place: LocalRank, lineage: Sequence[Process], masks: Collection[str], fellows: Fellows
) -> Launch:
    own, launcher = lineage[0], place.launcher
    starter = lineage[place.depth] if place.depth < len(lineage) else Process({})
    launch_id = f"{launcher.name} {starter.pid}"
    if placed := _as_placed(Launch(place.rank, place.ranks, launcher, launch_id), own):
        return placed
    copied, task = own.environment.get("LOCAL_RANK"), lineage[place.depth - 1]
    launch = Launch(
        place.rank,
        place.ranks,
        launcher,
        launch_id,
        cpus=own.cpus,
        pool=tuple(sorted({*starter.cpus, *own.cpus})),
        picks_device=launcher.picks_device
        or (copied == str(place.rank) != starter.environment.get("LOCAL_RANK")),
        outer=_outer_launch(lineage[place.depth :], masks, fellows),
    )
    others = cache(lambda: fellows(starter, launcher, launch_id, place.ranks) if place.ranks > 1 else [own])
    launch = _with_cpus(launch, own, task, lineage[place.depth :], others)
    return _with_gpus(launch, own, task, starter, masks, others) if place.ranks > 1 else launch


def _as_placed(launch: Launch, own: Process) -> Launch | None:
    """A share that this very rank has already must not be cut again."""
    if own.environment.get(PLACED, "").partition("\n")[0] != launch.id:
        return None
    alone = Launch(0, 1, launch.launcher, launch.id, own.cpus, own.cpus, [own.cpus])
    devices = tuple(own.environment.get(DEVICE_INDICES, "").split(","))
    return alone._replace(placed_as=(launch.rank, launch.ranks), placed_devices=devices)


def _outer_launch(lineage: Sequence[Process], masks: Collection[str], fellows: Fellows) -> Launch | None:
    try:
        place = innermost_rank(lineage) if lineage else None
    except UnknownPlaceError:
        return None
    # Of `srun --pty`, only one task runs.
    if not place or (place.launcher is SRUN and "SLURM_PTY_PORT" in lineage[0].environment):
        return None
    # The outer ranks are launchers, and not ours to look at.
    return _launch_at(place, lineage, masks, lambda *_: [])


def _with_cpus(
    launch: Launch,
    own: Process,
    task: Process,
    starters: Sequence[Process],
    others: Callable[[], list[Process]],
) -> Launch:
    environment = own.environment
    if launch.launcher is SRUN:
        if cpu_masks := slurm.cpu_masks(environment, launch.ranks):
            launch = launch._replace(pool=tuple(sorted(set().union(*cpu_masks))))
            if cpu_masks[launch.rank] == own.cpus:
                return launch._replace(
                    cpus_of_ranks=cpu_masks, may_trade_cpus=slurm.has_chosen_masks(environment)
                )
        elif "none" in environment.get("SLURM_CPU_BIND_TYPE", ""):
            launch = launch._replace(cpu_count=slurm.number_in(environment, "SLURM_CPUS_ON_NODE"))
    elif launch.launcher is OPEN_MPI:
        launch = launch._replace(are_cpus_asked=task.cpus != own.cpus or _has_asked_open_mpi(own, starters))
    elif launch.launcher is HYDRA and "I_MPI_PIN_INFO" in environment:
        is_pinned = environment["I_MPI_PIN_INFO"].split(",") == list(map(str, own.cpus))
        is_told = any(name.startswith(_INTEL_SETTINGS) for name in environment)
        launch = launch._replace(are_cpus_asked=not is_pinned or is_told)
    if launch.are_cpus_asked is False or launch.cpus == launch.pool:
        return launch
    return launch._replace(cpus_of_ranks=[other.cpus for other in others()])


def _has_asked_open_mpi(own: Process, starters: Sequence[Process]) -> bool | None:
    """Tell a user's binding from Open MPI's own. Version 5 shows its options only on the node of mpirun."""
    choices = [value for name, value in own.environment.items() if re.match(_OPEN_MPI_SETTING, name)]
    program, words = (starters[0].program, starters[0].command) if starters else ("", ())
    for word, following in pairwise(words) if program == "prterun" else ():
        if option := re.fullmatch(_OPEN_MPI_OPTION, word):
            choices.append(option[3] or following)
    if not all(re.fullmatch(_PLAIN_MAPPING, choice) for choice in choices):
        return True
    return None if {"PRTE_LAUNCHED", "OMPI_MCA_orte_bound_at_launch"} & own.environment.keys() else True


def _with_gpus(
    launch: Launch,
    own: Process,
    task: Process,
    starter: Process,
    masks: Collection[str],
    others: Callable[[], list[Process]],
) -> Launch:
    environment = own.environment
    lists = [name for name in masks if re.search(r"\d|^$", environment.get(name, "none"))]
    changed = [name for name in lists if environment[name] != starter.environment.get(name)]
    # A script may have given this rank the very mask that the launcher has, and the others another.
    if not (lists := changed or (lists if task is not own else [])):
        return launch
    entries = tuple(environment[lists[0]].split(","))
    if launch.launcher is SRUN:
        count, (kind, value) = (
            slurm.number_in(environment, "SLURM_GPUS_ON_NODE"),
            slurm.gpu_binding(environment),
        )
        of_step = environment.get(_STEP_GPUS, environment[lists[0]]).split(",")
        if len(of_step) < count if count else kind not in ("", "none"):
            table = slurm.gpus_of_tasks(kind, value, launch.ranks, count or launch.ranks * len(entries))
            told = [tuple(map(str, gpus)) for gpus in table]
            # A step does not tell which of the node's GPUs it has, so its tasks look at each other.
            return launch._replace(
                has_own_gpus=True,
                gpus_of_ranks=_entries_of(others(), _STEP_GPUS) or told,
                gpu_count=count,
                has_nearest_gpus=kind in ("closest", ""),
            )
        if count == len(entries):
            return launch
    elif option := re.search(_HYDRA_GPUS, " ".join(starter.command)):
        each = int(option[1])
        told = [tuple(str(rank * each + n) for n in range(each)) for rank in range(launch.ranks)]
        return launch._replace(has_own_gpus=True, gpus_of_ranks=told)
    # A mask that a program has set for itself does not show from outside.
    if (seen := _entries_of(others(), lists[0])) and seen[launch.rank] == entries:
        return launch._replace(has_own_gpus=len(set(seen)) > 1, gpus_of_ranks=seen)
    # Nothing tells the others' masks. Those that a script of the rank has set are likely to differ.
    is_of_a_script = environment[lists[0]] != task.environment.get(lists[0])
    return launch._replace(has_own_gpus=bool(changed) and (len(entries) == 1 or is_of_a_script))


def _entries_of(ranks: Sequence[Process], variable: str) -> list[tuple[str, ...]]:
    return [tuple(rank.environment.get(variable, "").split(",")) for rank in ranks]


def given_masks(environment: Mapping[str, str], masks: Collection[str]) -> dict[str, str]:
    """Pick the variables that fellow ranks may ask about."""
    return {name: environment[name] for name in (*masks, _STEP_GPUS) if name in environment}


def has_users_threads(lineage: Sequence[Process]) -> bool:
    """Whether OMP_NUM_THREADS is the user's. torchrun sets it to 1 where it was started without it."""
    environment = lineage[0].environment
    if environment.get(THREADS) in (None, "", environment.get(OWN_THREADS)):
        return False
    if environment[THREADS] != "1" or "TORCHELASTIC_RUN_ID" not in environment:
        return True
    above = (
        p for p in lineage if p.environment.get(TORCHRUN.local_rank) != environment.get(TORCHRUN.local_rank)
    )
    return THREADS in next(above, lineage[0]).environment
