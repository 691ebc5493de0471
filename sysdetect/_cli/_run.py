"""The subcommand that places a rank, and then becomes its command."""

from typing import Any

import click

from .._base.errors import NoDeviceError
from .._placement.binding import bind_cpus, bind_memory
from .._placement.processes import BINDING, announce
from .._placement.rank import detect_as_rank, fitted_to_this_machine, placement_of, read_rank, report_line
from .._placement.variables import share_variables
from .._queries.hardware import Hardware
from .._queries.plan.policy import UnmetPolicyError, policy_of
from ._exec import exec_command, first_environment
from ._policy import DEFAULTS, RANKS, policy_options
from ._source import Source, pass_source
from ._streams import tell


@click.command(context_settings={"allow_interspersed_args": False}, epilog=DEFAULTS)
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@policy_options
@click.option("--report", is_flag=True, help="Print each rank's share on stderr.")
@click.option("--strict", is_flag=True, help="Fail where the command would run unplaced.")
@click.option(
    "--keep-gpus",
    is_flag=True,
    help="Leave all GPUs visible, for a program that takes the device of its rank.",
)
@click.option("--rank", type=click.IntRange(0), metavar="R", help="The local rank, if no launcher tells it.")
@click.option("--ranks", type=RANKS, metavar="N", help="The number of ranks on this node.")
@pass_source
def run(
    source: Source,
    command: tuple[str, ...],
    report: bool,
    strict: bool,
    keep_gpus: bool,
    rank: int | None,
    ranks: int | None,
    **keywords: Any,
) -> None:
    """Run a command on this rank's own cores and GPUs.

    Start it under any launcher, such as: srun -n 8 sysdetect run -- ./solver
    """
    policy = policy_of(keywords, environment := first_environment())
    # DeepSpeed's programs work out their LOCAL_RANK by themselves, when MPI starts them.
    keep_gpus |= any(word.startswith("--deepspeed") for word in command)
    own = read_rank(dict(environment), rank, ranks, keep_gpus, source.timeout)
    try:
        if source.is_here:
            hardware = Hardware(detect_as_rank(own, source.timeout, source.max_age))
        else:
            hardware = Hardware(fitted_to_this_machine(source.system(), own, source.timeout))
        share = placement_of(own, hardware, policy).share
        bind_memory(share)
        announce(BINDING)
        bind_cpus(share.cpus, hardware.cpu)
    except UnmetPolicyError:
        raise
    except Exception as error:  # No job should be lost to its wrapper.
        if strict:
            raise NoDeviceError(f"the command is not run, as it cannot be placed: {error}") from None
        tell(f"the command runs unplaced: {error}")
    else:
        environment |= {**share.environment, **share_variables(share)}
        tell(*share.notes if own.is_first else ())
        if report:
            tell(report_line(own, share, hardware.inventory.host.hostname or "this node"))
    click.get_current_context().exit(exec_command(command, environment))
