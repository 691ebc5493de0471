"""The subcommand that places a rank, and then becomes its command."""

import contextlib
import errno
import os
import signal
import sys
from typing import Any, NoReturn

import click

from .._placement.planner.policy import read_policy
from .._placement.processes import variables_in
from .._placement.rank import (
    Rank,
    as_rank,
    bind_for_command,
    detect_as_rank,
    fit_to_this_machine,
    picks_its_own_gpu,
)
from .._system import System
from ._completion import complete_file
from ._source import DEFAULTS, RANKS, Source, pass_source, policy_options
from ._streams import give_back_streams, tell, warn


@click.command(context_settings={"allow_interspersed_args": False}, epilog=DEFAULTS)
@click.argument("command", metavar="-- COMMAND...", shell_complete=complete_file, nargs=-1, required=True)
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
    environment = _first_environment()
    policy = read_policy(keywords, environment)
    keep_gpus = keep_gpus or picks_its_own_gpu(command)
    with as_rank(environment, rank, ranks, policy, keep_gpus, source.timeout) as own:
        placed = bind_for_command(own, command, policy, lambda: _read_system(source, own), is_strict=strict)
    tell(*placed.notes)
    if report and placed.report:
        tell(placed.report)
    click.get_current_context().exit(_become(command, placed.environment))


def _read_system(source: Source, rank: Rank) -> System:
    if source.is_here:
        return detect_as_rank(rank, source.timeout, source.max_age)
    return fit_to_this_machine(source.system(), rank, source.timeout)


def _first_environment() -> dict[str, str]:
    """Return the environment that this process began with. Where the locale is C, Python has set LC_CTYPE."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8"):
        with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
            first = variables_in(os.fsdecode(file.read()))
            del environment["LC_CTYPE"]
            environment |= {name: value for name, value in first.items() if name == "LC_CTYPE"}
    return environment


def _become(command: tuple[str, ...], environment: dict[str, str]) -> int:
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
