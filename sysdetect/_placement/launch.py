"""Reading what a launcher gave a rank, and what of that the user asked for, into one record."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from . import slurm
from .launchers import HYDRA, OPEN_MPI, SRUN, LocalRank, Process, UnknownPlaceError, innermost_rank
from .planner.pools import CpuSet
from .variables import DEVICE_INDICES, PLACED

_OPEN_MPI_SETTING = (
    r"(OMPI|PRTE)_MCA_(hwloc_\w*(binding_policy|cpu_set|cpu_list|bind_to)"
    r"|rmaps_\w*(mapping_policy|cpus_per)|.*rank_?file)"
)
_OPEN_MPI_OPTION = r"--?(bind-?to|map-?by|rankfile|rf|cpu-set|cpu-list|cpus-per-\w+)(=(.*))?"
_OPEN_MPI_HAS_BOUND = "OMPI_MCA_orte_bound_at_launch"
# These only say how many ranks a node gets.
_PLAIN_MAPPING = r"(?i)(ppr:\d+:)?(node|slot)?(:(no)?(oversubscribe|span|local))*"
_INTEL_SETTINGS = tuple(f"I_MPI_PIN_{name}" for name in ("DOMAIN", "PROCESSOR", "ORDER", "CELL", "UNIT"))
# mpiexec hands its option on to each node's proxy, with a number below 0 if it was not given.
_HYDRA_GPUS = r"--gpus-per-proc \d"
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish")
_SHELL_OPTIONS_WITH_VALUES = ("-o", "+o", "-O", "+O", "--rcfile", "--init-file")


class Masks(Enum):
    """What a rank's variables say of the GPUs that the other ranks see."""

    # All ranks see the same ones.
    COMMON = auto()
    # This rank has the launcher's own mask, but a script may have changed another's.
    INHERITED = auto()
    UNKNOWN = auto()
    # They are likely to see others.
    SEPARATE = auto()
    # The user has asked the launcher for each rank's.
    ASKED = auto()


class Launch(NamedTuple):
    """One rank among those that one launcher started on this node. What is empty is unknown."""

    rank: int = 0
    ranks: int = 1
    # The process that is the rank, and the launcher's own child, which is that or a script above it.
    process: Process = Process({})
    task: Process = Process({})
    place: LocalRank | None = None
    # Tells this launch from the others on the node, where `can_meet` is true.
    id: str = ""
    can_meet: bool = False
    # The CPUs that the rank has, and those of the launcher or the step.
    cpus: CpuSet = ()
    pool: CpuSet = ()
    cpus_of_ranks: Sequence[CpuSet] = ()
    # Whether the launcher says that it has bound the rank, even if to its own CPUs.
    is_bound: bool = False
    # Whether the user asked for the rank's CPUs. None: only their shape can tell.
    are_cpus_asked: bool | None = True
    # Whether the ranks may trade their CPUs, as the launcher chose which gets which.
    may_trade_cpus: bool = False
    # How many CPUs and GPUs the job was given, where no mask tells which.
    cpu_count: int | None = None
    gpu_count: int | None = None
    masks: Masks = Masks.COMMON
    # Whether another rank is known to have other masks or another policy, whatever the variables say.
    is_mixed: bool = False
    # Whether its program takes the device of its rank, and whether the user wants no mask changed.
    picks_device: bool = False
    keeps_gpus: bool = False
    # Where an outer `run` has placed this very rank: as which of how many, and its devices' indices.
    placed_as: tuple[int, int] | None = None
    placed_devices: tuple[str, ...] = ()
    # The launch of which the launcher itself is a rank.
    outer: "Launch | None" = None

    @property
    def mark(self) -> str:
        """What `run` leaves in a variable, so that a second call knows that this rank has its share."""
        return f"{self.rank} of {self.id}"


def read_launch(
    lineage: Sequence[Process], masks: Collection[str], told: tuple[int, int] | None = None
) -> Launch:
    """Read the launch of a lineage's first process. `told` is a rank and a number of ranks, by the user."""
    try:
        place = innermost_rank(lineage)
    except UnknownPlaceError:
        if not told:
            raise
        place = None
    launch = _read_place(place, lineage, masks) if place else Launch(process=lineage[0])
    if not told or (place and told == (launch.placed_as or (launch.rank, launch.ranks))):
        return launch
    if place and told[1] == launch.ranks:
        is_own_binding = len(launch.cpus) < len(launch.pool) and launch.are_cpus_asked
        picks_device = lineage[0].environment.get("LOCAL_RANK") == str(told[0])
        return launch if is_own_binding else launch._replace(rank=told[0], picks_device=picks_device)
    return _read_told(told, lineage, masks, launch)


def _read_told(
    told: tuple[int, int], lineage: Sequence[Process], masks: Collection[str], inherited: Launch
) -> Launch:
    """Such ranks may start at any time, as in a task farm. They meet only to divide a binding."""
    own, parent = lineage[0], lineage[1] if lineage[1:] else Process({})
    launch = Launch(*told, own, own, id=f"{told[1]} children of {parent.pid}", can_meet=bool(parent.pid))
    if placed := _as_placed(launch):
        return placed
    lists = _gpu_lists(own.environment, masks)
    is_inherited = lists == _gpu_lists(parent.environment, masks)
    # A single GPU is likely to be this rank's own, and every rank's mask to be as long.
    count = len(next(iter(lists.values()), ()))
    launch = launch._replace(
        cpus=own.cpus,
        pool=parent.cpus or own.cpus,
        masks=Masks.COMMON if is_inherited and count != 1 else _judge_order(lists),
        gpu_count=count * launch.ranks or None,
        picks_device=own.environment.get("LOCAL_RANK") == str(launch.rank),
    )
    if launch.cpus == launch.pool and len(inherited.cpus) > len(launch.cpus):  # In the shell of `srun --pty`.
        launch = launch._replace(cpus=inherited.cpus, pool=inherited.cpus)
    if not inherited.are_cpus_asked:  # A launcher's default binding is no limit.
        launch = launch._replace(pool=own.cpus, outer=inherited._replace(rank=0, ranks=1))
    return launch._replace(cpus_of_ranks=[launch.cpus] * launch.ranks if launch.cpus == launch.pool else ())


def _read_place(place: LocalRank, lineage: Sequence[Process], masks: Collection[str]) -> Launch:
    own, task, launcher = lineage[0], lineage[place.depth - 1], place.launcher
    starter = lineage[place.depth] if place.depth < len(lineage) else Process({})
    job = [own.environment[name] for name in launcher.job_variables if name in own.environment]
    # A process that hides its variables may be a container's, and then is one of this rank alone.
    if job and not (starter.environment or starter.program in launcher.starters):
        starter = Process({})
    # Slurm can run several nodes on one host.
    words = (launcher.name, place.ranks, starter.pid, *job, own.environment.get("SLURMD_NODENAME", ""))
    launch = Launch(place.rank, place.ranks, own, task, place, " ".join(map(str, words)))
    if placed := _as_placed(launch):
        return placed
    has_copied_rank = (
        own.environment.get("LOCAL_RANK") == str(place.rank) != starter.environment.get("LOCAL_RANK")
    )
    launch = launch._replace(
        can_meet=bool(starter.pid or job),
        cpus=own.cpus,
        pool=starter.cpus,
        picks_device=launcher.picks_device or has_copied_rank,
        outer=_read_outer(lineage[place.depth :], masks),
    )
    if launcher is not SRUN:
        return _read_binding(launch, starter)._replace(masks=_judge_masks(launch, starter, masks))
    launch = _read_step(launch, starter, masks)
    return _read_terminal(launch, lineage[1 : place.depth]) if slurm.has_terminal(own.environment) else launch


def _as_placed(launch: Launch) -> Launch | None:
    """A share that this very rank has already must not be cut again."""
    own = launch.process
    if own.environment.get(PLACED) != launch.mark:
        return None
    devices = tuple(own.environment.get(DEVICE_INDICES, "").split(","))
    return _alone_on(launch, own.cpus)._replace(placed_as=(launch.rank, launch.ranks), placed_devices=devices)


def _alone_on(launch: Launch, cpus: CpuSet) -> Launch:
    alone = Launch(0, 1, launch.process, launch.task, launch.place, launch.id)
    return alone._replace(cpus=cpus, pool=cpus, is_bound=True)


def _read_outer(lineage: Sequence[Process], masks: Collection[str]) -> Launch | None:
    try:
        place = innermost_rank(lineage) if lineage else None
    except UnknownPlaceError:
        return None
    return _read_place(place, lineage, masks) if place else None


def _read_binding(launch: Launch, starter: Process) -> Launch:
    """Read how a launcher other than srun has bound the rank."""
    environment, launcher = launch.process.environment, launch.place and launch.place.launcher
    if launcher is OPEN_MPI:
        is_asked = launch.task.cpus != launch.cpus or _has_asked_open_mpi(environment, starter)
        return launch._replace(are_cpus_asked=is_asked, is_bound=_OPEN_MPI_HAS_BOUND in environment)
    if launcher is HYDRA and "I_MPI_PIN_INFO" in environment:
        is_pinned = environment["I_MPI_PIN_INFO"].split(",") == list(map(str, launch.cpus))
        is_told = any(name.startswith(_INTEL_SETTINGS) for name in environment)
        return launch._replace(are_cpus_asked=not is_pinned or is_told)
    if launcher and launcher.picks_device and launch.cpus == (launch.pool or launch.cpus):
        return launch._replace(pool=launch.cpus, cpus_of_ranks=[launch.cpus] * launch.ranks)
    return launch


def _has_asked_open_mpi(environment: Mapping[str, str], starter: Process) -> bool | None:
    """Tell a user's binding from Open MPI's own. Version 5 shows its options only on the node of mpirun."""
    choices = [value for name, value in environment.items() if re.match(_OPEN_MPI_SETTING, name)]
    for word, following in pairwise(starter.command) if starter.program == "prterun" else ():
        if option := re.fullmatch(_OPEN_MPI_OPTION, word):
            choices.append(option[3] or following)
    if not all(re.fullmatch(_PLAIN_MAPPING, choice) for choice in choices):
        return True
    return None if {"PRTE_LAUNCHED", _OPEN_MPI_HAS_BOUND} & environment.keys() else True


def _read_step(launch: Launch, starter: Process, masks: Collection[str]) -> Launch:
    environment = launch.process.environment
    launch = launch._replace(gpu_count=slurm.gpus_on_node(environment))
    if cpu_masks := slurm.cpu_masks(environment, launch.ranks):
        launch = launch._replace(pool=slurm.step_cpus(environment))
        if cpu_masks[launch.rank] == launch.cpus:
            launch = launch._replace(cpus_of_ranks=cpu_masks, is_bound=launch.ranks == 1)
            launch = launch._replace(may_trade_cpus=slurm.has_chosen_masks(environment))
    elif "none" in environment.get("SLURM_CPU_BIND_TYPE", ""):
        launch = launch._replace(cpu_count=slurm.number_in(environment, "SLURM_CPUS_ON_NODE"))
        if launch.cpus == launch.pool or len(launch.cpus) == launch.cpu_count:
            launch = launch._replace(pool=launch.cpus, cpus_of_ranks=[launch.cpus] * launch.ranks)
    return launch._replace(masks=_judge_step_masks(launch, starter, masks))


def _read_terminal(launch: Launch, ancestors: Sequence[Process]) -> Launch:
    """Of `srun --pty`, the other tasks read an empty input. A shell ends at that, and other programs may."""
    if launch.rank == 0 and any(map(_is_interactive_shell, ancestors)):
        return _alone_on(launch, launch.pool if launch.may_trade_cpus else launch.cpus)
    masks = Masks.ASKED if launch.masks is Masks.ASKED else Masks.SEPARATE
    return launch._replace(cpus_of_ranks=(), is_bound=True, masks=masks)


def _is_interactive_shell(process: Process) -> bool:
    options = process.command[1:]
    words = (word for before, word in pairwise(process.command) if before not in _SHELL_OPTIONS_WITH_VALUES)
    has_no_script = all(word.startswith(("-", "+")) for word in words) and "-c" not in options
    return process.program.removeprefix("-") in _SHELLS and (has_no_script or "-i" in options)


def _judge_step_masks(launch: Launch, starter: Process, masks: Collection[str]) -> Masks:
    """Under a device cgroup Slurm numbers each task's GPUs from 0, so only the lengths of its lists tell."""
    environment, count = launch.process.environment, launch.gpu_count
    lists, kind = _gpu_lists(environment, masks), slurm.gpu_binding(environment)
    entries = next(iter(lists.values()), [])
    of_task = slurm.task_gpus(environment) or entries
    has_a_part = 0 < len(of_task) < count if count else kind not in ("", "none")
    if kind == "closest" and launch.cpus != launch.pool:
        return Masks.SEPARATE
    if has_a_part or kind in ("map_gpu", "mask_gpu"):
        return Masks.SEPARATE if kind in ("", "closest") else Masks.ASKED
    if len(entries) == count and _judge_order(lists) is Masks.UNKNOWN:
        return Masks.COMMON
    return _judge_masks(launch, starter, masks)


def _judge_masks(launch: Launch, starter: Process, masks: Collection[str]) -> Masks:
    lists = _gpu_lists(launch.process.environment, masks)
    if re.search(_HYDRA_GPUS, " ".join(starter.command)):
        return Masks.ASKED
    if not starter.environment or lists != _gpu_lists(starter.environment, masks):
        return _judge_order(lists)
    # Such a program keeps its whole mask, so a wrong guess loses no GPU.
    return Masks.COMMON if launch.picks_device and launch.task is launch.process else Masks.INHERITED


def _judge_order(lists: Mapping[str, Sequence[str]]) -> Masks:
    """A script may show each rank all GPUs, with its own one first."""
    numbers = ([int(entry[:9]) for entry in entries if entry.isdecimal()] for entries in lists.values())
    return Masks.UNKNOWN if all(own == sorted(own) for own in numbers) else Masks.SEPARATE


def _gpu_lists(environment: Mapping[str, str], masks: Collection[str]) -> dict[str, list[str]]:
    """Split those masks that are lists of devices, and not patterns."""
    names = (name for name in masks if re.search(r"\d|^$", environment.get(name, "none")))
    return {name: environment[name].split(",") for name in names}
