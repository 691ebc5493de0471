"""The subcommand that places a rank, and then becomes its command."""

import contextlib
import errno
import os
import signal
import sys
from typing import Any, NoReturn

import click

from .._core.base.errors import NoDeviceError
from .._placement.binding import bind_cpus, bind_memory
from .._placement.planner.policy import UnmetPolicyError, policy_of
from .._placement.processes import BINDING, announce
from .._placement.rank import detect_as_rank, fitted_to_this_machine, placement_of, read_rank, report_line
from .._placement.variables import share_variables
from .._queries.hardware import Hardware
from ._source import DEFAULTS, RANKS, Source, pass_source, policy_options
from ._streams import give_back_streams, tell, warn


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


def first_environment() -> dict[str, str]:
    """Ask before any plugin runs. Where the locale is C, Python has set LC_CTYPE, which this undoes."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8"):
        with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
            entries = (entry.partition("=") for entry in os.fsdecode(file.read()).split("\0"))
            del environment["LC_CTYPE"]
            environment |= {name: value for name, _, value in entries if name == "LC_CTYPE"}
    return environment


def exec_command(command: tuple[str, ...], environment: dict[str, str]) -> int:
    """Returns, with a shell's status, only if it cannot be started. Windows must wait for it instead."""
    give_back_streams()
    try:
        if sys.platform == "win32":
            import subprocess

            child = subprocess.Popen(command, env=environment)
            while True:
                with contextlib.suppress(KeyboardInterrupt):  # The console tells the command too.
                    return child.wait()
        else:
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that.
                signal.signal(number, signal.SIG_DFL)
            _execute(command, environment)
    except (OSError, ValueError) as error:
        warn(f"sysdetect: cannot run {command[0]!r}: {getattr(error, 'strerror', error)}")
        return 126 if command[0] and not isinstance(error, FileNotFoundError) else 127


def _execute(command: tuple[str, ...], environment: dict[str, str]) -> NoReturn:
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without #! runs, as it does under env and taskset. The shell refuses a foreign binary.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *command], environment)
