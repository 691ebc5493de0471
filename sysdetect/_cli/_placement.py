"""The subcommands that tell where work should run, and put it there."""

from typing import Any

import click

from .._base.cpu_list import MAX_CPUS, format_cpu_list
from .._base.errors import InputError, NoDeviceError, unknown_name
from .._queries.handles import as_index
from ._source import Source, json_option, pass_source
from ._streams import answer, echo_json, echo_lines, warn

_CONDITIONS = ("node", "socket", "kind", "near")
_RANKS = click.IntRange(1, MAX_CPUS)


@click.command()
@click.argument("conditions", metavar="[CONDITION]...", nargs=-1)
@click.option("--one-per-core", is_flag=True, help="Leave out all but the first SMT thread of each core.")
@pass_source
def cpus(source: Source, conditions: tuple[str, ...], one_per_core: bool) -> None:
    """Print the allowed CPUs, in the form that taskset takes.

    The conditions are node=ID, socket=ID, kind=N (0 is the fastest) and near=TYPE.INDEX. Exits 1 if no CPU
    meets them all.
    """
    wanted: dict[str, Any] = {}
    for name, _, value in (condition.partition("=") for condition in conditions):
        if name not in _CONDITIONS:
            raise unknown_name("condition", name, _CONDITIONS)
        if name in wanted or not value:
            raise InputError(f"write {name}= once, with a value")
        wanted[name] = value if name == "near" else as_index(value)
    system = source.system() if "near" in wanted else source.system("cpu")
    if not (found := system.cpus(**wanted, one_per_core=one_per_core)):
        raise NoDeviceError(f"no allowed CPU meets {' '.join(conditions)}")
    echo_lines([format_cpu_list(found)])


@click.command()
@click.argument("ranks", type=_RANKS)
@json_option
@pass_source
def plan(source: Source, ranks: int, as_json: bool) -> None:
    """Share out cores, GPUs and adapters among the RANKS of this node."""
    found = source.system().plan(ranks)
    if as_json or source.as_json:
        echo_json(found)
    else:
        from .._output import console, plan

        console.emit(plan.plan(found), answer())


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--keep-gpus",
    is_flag=True,
    help="Leave all GPUs visible, for a program that takes the device of its rank.",
)
@click.option("--rank", type=click.IntRange(0), metavar="R", help="The local rank, if no launcher tells it.")
@click.option("--ranks", type=_RANKS, metavar="N", help="The number of ranks on this node.")
@pass_source
def run(
    source: Source, command: tuple[str, ...], keep_gpus: bool, rank: int | None, ranks: int | None
) -> None:
    """Run a command on this rank's own cores and GPUs.

    Start it under any launcher, such as: srun -n 8 sysdetect run -- ./solver
    """
    from .._placement.binding import detect_as_rank, fitted_to_this_machine, read_rank, take_share
    from .._queries.hardware import Hardware
    from ._exec import exec_command, first_environment

    if (rank is None) != (ranks is None) or (rank or 0) >= (ranks or 1):
        raise InputError("give both --rank and --ranks, the first below the second")
    environment = first_environment()
    own = read_rank(environment, (rank or 0, ranks) if ranks else None, source.timeout)
    # DeepSpeed's programs work out their LOCAL_RANK by themselves, when MPI starts them.
    if keep_gpus or any(word.startswith("--deepspeed") for word in command):
        own = own._replace(launch=own.launch._replace(picks_device=own.launch.ranks > 1, keeps_gpus=True))
    try:
        if source.sysroot is None and source.snapshot is None:
            system = detect_as_rank(own.launch, source.timeout, source.max_age)
        else:
            system = fitted_to_this_machine(source.system(), own, source.timeout)
        placement, variables = take_share(own, Hardware(system))
        environment |= variables
        for note in placement.notes if own.is_first else ():
            warn(f"sysdetect: {note}")
    except Exception as error:  # No job should be lost to its wrapper.
        warn(f"sysdetect: the command runs unplaced: {error}")
    click.get_current_context().exit(exec_command(command, environment))


COMMANDS = (cpus, plan, run)
