"""The known launchers, and which of them started a process, as which rank of how many on its node."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from .._core.base.cpu_list import MAX_CPUS
from .._core.base.errors import InputError
from . import slurm

_FLUX_SECONDS = 30
# mpiexec's come first: inside a Slurm job, it may start its own helpers with srun.
_WORLD_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_SLURM_WORLD_SIZES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
_OF_TORCH, _OF_PMIX, _OF_PALS = ("MASTER_ADDR", "MASTER_PORT"), ("PMIX_NAMESPACE",), ("PALS_APID",)


class Launcher(NamedTuple):
    name: str
    local_rank: str
    local_size: str
    world_rank: str
    # Its processes that start ranks.
    starters: tuple[str, ...] = ()
    # The variables that tell one of its launches from every other on a node.
    job_variables: tuple[str, ...] = ()
    # Whether its programs take the device of their local rank.
    picks_device: bool = False
    # What keeps its library from binding a rank again.
    settings: tuple[tuple[str, str], ...] = ()


TORCHRUN = Launcher("torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK", (), _OF_TORCH, picks_device=True)
OPEN_MPI = Launcher(
    "Open MPI",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "OMPI_COMM_WORLD_RANK",
    ("orted", "prted", "prterun", "mpirun", "mpiexec"),
    _OF_PMIX,
)
# Intel MPI's mpiexec is MPICH's too.
HYDRA = Launcher("mpiexec", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_RANK", ("hydra_pmi_proxy",))
# These two tell no local size as such.
FLUX = Launcher(
    "Flux", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", ("flux-shell",), ("FLUX_JOB_ID",)
)
SRUN = Launcher(
    "srun",
    "SLURM_LOCALID",
    "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_PROCID",
    ("slurmstepd:",),
    slurm.STEP_VARIABLES,
)

# Where the process tree does not tell which is the innermost, the earlier one is.
LAUNCHERS = (
    TORCHRUN,
    Launcher("DeepSpeed", "LOCAL_RANK", "LOCAL_SIZE", "RANK", (), _OF_TORCH, picks_device=True),
    Launcher(
        "jsrun",
        "JSM_NAMESPACE_LOCAL_RANK",
        "JSM_NAMESPACE_LOCAL_SIZE",
        "JSM_NAMESPACE_RANK",
        ("jsmd",),
        _OF_PMIX,
    ),
    OPEN_MPI,
    Launcher(
        "MVAPICH",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "MV2_COMM_WORLD_LOCAL_SIZE",
        "MV2_COMM_WORLD_RANK",
        ("mpispawn", "hydra_pmi_proxy"),
        settings=(("MV2_ENABLE_AFFINITY", "0"),),
    ),
    HYDRA,
    Launcher("PALS", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_RANKID", ("palsd",), _OF_PALS),
    Launcher("PALS", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", "PMI_RANK", ("palsd",), _OF_PALS),
    FLUX,
    SRUN,
)


class Process(NamedTuple):
    environment: Mapping[str, str]
    cpus: tuple[int, ...] = ()
    command: tuple[str, ...] = ()
    pid: int = 0

    @property
    def program(self) -> str:
        return os.path.basename(self.command[0].partition(" ")[0]) if self.command else ""


class UnknownPlaceError(InputError):
    """The process is one of several on its node, and nothing tells which of how many."""


class LocalRank(NamedTuple):
    launcher: Launcher
    rank: int
    ranks: int
    # How far up the lineage the launcher's own process is; its length, if that cannot be seen.
    depth: int


def innermost_rank(lineage: Sequence[Process]) -> LocalRank | None:
    """Find the launcher whose variables begin nearest to the first process. Raises `UnknownPlaceError`."""
    environment, depths = lineage[0].environment, _find_launchers(lineage)
    places = []
    for launcher, depth in depths.items():
        if numbers := _read_numbers(launcher, environment):
            places.append(LocalRank(launcher, *numbers, depth))
    places = [
        _renumber_virtual(place, lineage) for place in places if not _repeats_srun(place, places, lineage)
    ]
    # Scripts often copy a launcher's rank into LOCAL_RANK, which starts no ranks of its own.
    if "TORCHELASTIC_RUN_ID" not in environment:
        real = {(place.rank, place.ranks) for place in places if not place.launcher.picks_device}
        places = [p for p in places if not (p.launcher.picks_device and (p.rank, p.ranks) in real)]
    for launcher, depth in depths.items():
        is_outer = places and (launcher.picks_device or depth >= places[0].depth)
        if not is_outer:
            _require_size(launcher, environment)
    return places[0] if places else None


def _repeats_srun(place: LocalRank, places: Sequence[LocalRank], lineage: Sequence[Process]) -> bool:
    """Slurm's MPI plugins copy its numbers into other launchers' variables, such as PALS's on a Cray."""
    is_seen = any(process.program in place.launcher.starters for process in lineage)
    return place.launcher is not SRUN and place._replace(launcher=SRUN) in places and not is_seen


def _renumber_virtual(place: LocalRank, lineage: Sequence[Process]) -> LocalRank:
    """With --virtual-local-rank, torchrun gives every worker LOCAL_RANK=0 and a mask of one GPU."""
    environment = lineage[0].environment
    rank, nodes, size = (
        slurm.number_in(environment, name) for name in ("RANK", "GROUP_WORLD_SIZE", "WORLD_SIZE")
    )
    if place.launcher is not TORCHRUN or place.rank or not rank:
        return place
    is_told = any(
        re.fullmatch("--virtual.local.rank", word) for process in lineage for word in process.command
    )
    has_one_gpu = any(
        name.endswith("_VISIBLE_DEVICES") and "," not in value for name, value in environment.items()
    )
    # A node's workers have consecutive ranks. Where nodes are alike, a true first worker is a multiple.
    is_virtual = is_told or (has_one_gpu and size == place.ranks * (nodes or 0))
    return place._replace(rank=rank % place.ranks) if is_virtual else place


def launched_ranks(environment: Mapping[str, str]) -> str | None:
    """Give the variable that shows this process to be one of several ranks of a job, with its value."""
    names = [*_WORLD_SIZES, *(_SLURM_WORLD_SIZES if slurm.is_step(environment) else ())]
    for name in names:
        if (size := environment.get(name, "")).isdecimal():
            return f"{name}={size}" if int(size) > 1 else None
    # PMIx tells a rank, but no size.
    rank = environment.get("PMIX_RANK", "0")
    return None if rank == "0" else f"PMIX_RANK={rank}"


def _find_launchers(lineage: Sequence[Process]) -> dict[Launcher, int]:
    """Find the launchers whose variables are set, innermost first, each with its depth in the lineage."""
    environment, programs = lineage[0].environment, [*(process.program for process in lineage), ""]
    present = [each for each in LAUNCHERS if environment.get(each.local_rank)]
    present = [each for each in present if each is not SRUN or slurm.is_step(environment)]
    depths = {each: _depth_of(each, lineage) for each in present}
    order = sorted(depths, key=lambda each: (depths[each], programs[depths[each]] not in each.starters))
    return {launcher: depths[launcher] for launcher in order}


def _require_size(launcher: Launcher, environment: Mapping[str, str]) -> None:
    is_several = launcher is FLUX or environment[launcher.local_rank] not in ("0", "-1")
    alike = (other for other in LAUNCHERS if other.local_rank == launcher.local_rank)
    if is_several and not any(_read_numbers(other, environment) for other in alike):
        raise _unknown(f"{launcher.local_rank} makes this one of several ranks here, but not of how many")


def _depth_of(launcher: Launcher, lineage: Sequence[Process]) -> int:
    """Find the launcher's own process. Scripts between it and us are of the rank, and have its variables."""
    names = (launcher.local_rank, launcher.local_size)
    own = [lineage[0].environment.get(name) for name in names]
    for depth, process in enumerate(lineage[1:], 1):
        if [process.environment.get(name) for name in names] != own or process.program in launcher.starters:
            return depth
    return len(lineage)


def _read_numbers(launcher: Launcher, environment: Mapping[str, str]) -> tuple[int, int] | None:
    rank, size = environment[launcher.local_rank], environment.get(launcher.local_size)
    if launcher is SRUN:
        size = slurm.local_size(environment)
    elif launcher is FLUX and size and (nodes := environment.get("FLUX_JOB_NNODES")) != "1":
        job, task = environment.get("FLUX_JOB_ID"), environment.get(FLUX.world_rank)
        size = "1" if nodes == size else _size_by_task_map(job, task)
    if not size:
        return None
    are_numbers = rank.isdecimal() and size.isdecimal() and len(rank + size) < 20
    if not (are_numbers and int(rank) < int(size) <= MAX_CPUS):
        raise _unknown(f"{launcher.local_rank} and {launcher.local_size} give rank {rank} of {size}")
    return int(rank), int(size)


@cache
def _size_by_task_map(job: str | None, rank: str | None) -> str | None:
    """Ask Flux. Each block of its map is a first node, a number of nodes, tasks for each, and repeats."""
    import json
    import subprocess

    with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError):
        command = ["flux", "job", "taskmap", str(job)]
        text = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=_FLUX_SECONDS)
        nodes = []
        for first, count, each, repeats in json.loads(text):
            nodes += [node for node in range(first, first + count) for _ in range(each)] * repeats
        return str(nodes.count(nodes[int(str(rank))]))
    return None


def _unknown(reason: str) -> UnknownPlaceError:
    return UnknownPlaceError(f"{reason}; pass --rank and --ranks, for this node")
