"""Which launcher started a process, and as which rank of how many on its node."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from .._core.base.cpu_list import MAX_CPUS
from .._core.base.errors import InputError
from . import slurm
from .launchers import FLUX, LAUNCHERS, SRUN, Launcher
from .processes import Process

_FLUX_SECONDS = 30


class UnknownPlaceError(InputError):
    """The process is one of several on its node, and nothing tells which of how many."""


class Place(NamedTuple):
    launcher: Launcher
    rank: int
    ranks: int
    # How far up the lineage the launcher's own process is; its length, if that cannot be seen.
    depth: int


def innermost_place(lineage: Sequence[Process]) -> Place | None:
    """Find the launcher whose variables begin nearest to the first process. Raises `UnknownPlaceError`."""
    environment = lineage[0].environment
    present = [each for each in LAUNCHERS if environment.get(each.local_rank)]
    present = [each for each in present if each is not SRUN or slurm.is_step(environment)]
    depths = {launcher: _depth_of(launcher, lineage) for launcher in present}
    programs = [*(process.program for process in lineage), ""]
    present.sort(key=lambda launcher: (depths[launcher], programs[depths[launcher]] not in launcher.starters))
    places = [Place(each, *pair, depths[each]) for each in present if (pair := _numbers(each, environment))]
    # Scripts often copy a launcher's rank into LOCAL_RANK, which starts no ranks of its own.
    if "TORCHELASTIC_RUN_ID" not in environment:
        real = {place[1:3] for place in places if not place.launcher.picks_device}
        places = [place for place in places if not (place.launcher.picks_device and place[1:3] in real)]
    for launcher in present:
        is_outer = places and (launcher.picks_device or depths[launcher] >= places[0].depth)
        is_several = launcher is FLUX or environment[launcher.local_rank] not in ("0", "-1")
        if is_several and not (is_outer or _has_size(launcher, environment)):
            raise _unknown(f"{launcher.local_rank} makes this one of several ranks here, but not of how many")
    return places[0] if places else None


def _has_size(launcher: Launcher, environment: Mapping[str, str]) -> bool:
    return any(_numbers(other, environment) for other in LAUNCHERS if other.local_rank == launcher.local_rank)


def _depth_of(launcher: Launcher, lineage: Sequence[Process]) -> int:
    """Find the launcher's own process. Scripts between it and us are of the rank, and have its variables."""
    names = (launcher.local_rank, launcher.local_size)
    own = [lineage[0].environment.get(name) for name in names]
    for depth, process in enumerate(lineage[1:], 1):
        if [process.environment.get(name) for name in names] != own or process.program in launcher.starters:
            return depth
    return len(lineage)


def _numbers(launcher: Launcher, environment: Mapping[str, str]) -> tuple[int, int] | None:
    rank, size = environment[launcher.local_rank], environment.get(launcher.local_size)
    if launcher is SRUN:
        size = slurm.local_size(environment)
    elif launcher is FLUX and size and (nodes := environment.get("FLUX_JOB_NNODES")) != "1":
        job, task = environment.get("FLUX_JOB_ID"), environment.get(FLUX.world_rank)
        size = "1" if nodes == size else _size_by_task_map(job, task)
    if not size:
        return None
    if not (
        rank.isdecimal() and size.isdecimal() and len(rank + size) < 20 and int(rank) < int(size) <= MAX_CPUS
    ):
        raise _unknown(f"{launcher.local_rank} and {launcher.local_size} tell of rank {rank} of {size}")
    return int(rank), int(size)


@cache
def _size_by_task_map(job: str | None, rank: str | None) -> str | None:
    """Ask Flux. Each block of its map is a first node, a number of nodes, tasks for each, and repeats."""
    import json
    import subprocess

    with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError):
        command = ["flux", "job", "taskmap", str(job)]
        text = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=_FLUX_SECONDS)
        nodes = [
            node
            for first, count, each, repeats in json.loads(text)
            for _ in range(repeats)
            for node in range(first, first + count)
            for _ in range(each)
        ]
        return str(nodes.count(nodes[int(str(rank))]))
    return None


def _unknown(reason: str) -> UnknownPlaceError:
    return UnknownPlaceError(f"{reason}; pass --rank and --ranks, for this node")
