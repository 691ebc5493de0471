"""The options that `plan` and `run` have in common."""

from collections.abc import Callable

import click

from .._base.cpu_list import MAX_CPUS

RANKS = click.IntRange(1, MAX_CPUS)
_POLICY = {
    "--reserve CPUS": "Leave out the cores of these CPUs; core-per-l3 is the first of each L3.",
    "--cores-per-rank N": "Give each rank the first N of its nearest cores.",
    "--gpus-per-rank N": "Give each rank N GPUs of its own.",
    "--threads-per-core N": "Bind only the first N threads of each core.",
    "--memory POLICY": "bind, prefer or interleave over the rank's nodes; hbm binds to the HBM beside them.",
    "--nic LIBRARIES": "Set the variables of ucx, nccl or ofi to the rank's adapters.",
}
DEFAULTS = (
    "A variable such as SYSDETECT_RESERVE gives an option's default, and the value none sets that aside."
)


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    pin = "Set OMP_PLACES and OMP_PROC_BIND."
    command = click.option("--pin-threads/--no-pin-threads", default=None, help=pin)(command)
    for words, text in reversed(_POLICY.items()):
        command = click.option(words.split()[0], metavar=words.split()[1], help=text)(command)
    return command
