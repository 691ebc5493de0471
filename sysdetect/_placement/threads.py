"""Whose choice OMP_NUM_THREADS is, and for how many processes it is meant."""

import os
import re
from collections.abc import Sequence

from .launchers import TORCHRUN, Process
from .variables import OWN_THREADS, THREADS

_LAUNCH_COMMAND = re.compile(
    r"(mpirun|mpiexec)([._].+)?|[sajp]run|jsrun|(orte|prte|osh)run|torchrun|torch\.distributed\.(run|launch)"
)
# These are also ordinary words, such as a model's or a folder's name, so they count only as a command.
_LAUNCH_BY_A_WORD = re.compile(
    r"(^|[;&|] ?|(^| )(-c|-m|--|exec|env|time|run|\w+=\S*) )(\S*/)?(parallel|deepspeed) "
    r"|(^|[ /])(flux (run|mini)|accelerate launch) "
)
# These launchers do not bind, and count the workers of one node.
_WORKER_COUNT = re.compile(r" --(?:nproc[-_]per[-_]node|num_gpus)[= ]([1-9]\d{0,5})\b")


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


def count_workers(command: Sequence[str]) -> int | None:
    """Count the processes that a command will divide its share among. None if only its launcher knows."""
    line = " ".join(command)
    has_launcher = any(_LAUNCH_COMMAND.fullmatch(os.path.basename(word)) for word in line.split())
    if not (has_launcher or _LAUNCH_BY_A_WORD.search(line)):
        return 1
    return int(match[1]) if (match := _WORKER_COUNT.search(line)) else None
