"""The subcommand that groups nodes, and how it ends as one rank of an MPI job."""

import contextlib
import ctypes
import os
import signal
import stat
import sys
import time

import click

from .._core.base.errors import InputError, SysdetectError
from .._output.cluster import render_cluster
from .._output.console import emit
from .._placement.launchers import launched_ranks
from ..cluster import Report, gather
from ..cluster._files import from_origins
from ._completion import complete_file
from ._source import Source, json_option, pass_source, wants_json
from ._streams import answer, as_input, echo_json, end_with, failure_status, last_steps, tell

_MOST_PASSED_OVER = 24
_EXIT_SECONDS = 10
_DELIVERY_SECONDS = 3


@click.command()
@click.argument("files", metavar="[FILE|FOLDER]...", shell_complete=complete_file, nargs=-1)
@json_option
@pass_source
def cluster(source: Source, files: tuple[str, ...]) -> None:
    """Group the nodes of an MPI job, or of snapshots.

    Run it under mpiexec or srun, or name snapshots: a file for each node, a folder of them, or pdsh's output.
    Exits 1 if nodes differ, fail or have a fault.
    """
    if not files:
        last_steps.append(end_job)
        source.refuse_redirection("cluster")
    if source.snapshot is not None and source.is_named:
        raise InputError("name the snapshots after `cluster`, not with --from")
    report = from_origins(map(as_input, files), source.timeout) if files else _gather_world(source)
    if report is None:
        return
    tell(*(f"skipped {line}" for line in report.passed_over[:_MOST_PASSED_OVER]))
    if rest := len(report.passed_over[_MOST_PASSED_OVER:]):
        tell(f"skipped {rest} more; see --json")
    if wants_json():
        echo_json(report)
    else:
        # Open MPI gives its ranks a terminal even when its own output goes to a file.
        emit(render_cluster(report), answer(), may_colour=bool(files))
    if unreadable := [failure.reason for failure in report.failures if files and not failure.device_type]:
        raise InputError(unreadable[0])
    end_with(len(report.groups) > 1 or report.failures or report.faults)


def _gather_world(source: Source) -> Report | None:
    """The report on rank 0, which alone prints."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The second: mpi4py is there, but no MPI library.
        reason = str(error).partition("\n")[0]
        lack = f"`cluster` needs mpi4py and an MPI library ({reason})"
        raise InputError(f"{lack}; run: pip install mpi4py") from None
    world, launched = MPI.COMM_WORLD, launched_ranks(os.environ)
    rank = world.rank
    try:
        if world.size == 1 and launched:
            library = MPI.get_vendor()[0]
            raise InputError(
                f"{launched} says that the launcher started several ranks, but MPI sees a world of one;"
                f" use the launcher of mpi4py's MPI library ({library}), or srun with the right --mpi option"
            )
        report = gather(world, sysroot=source.sysroot, timeout=source.timeout, max_age=source.max_age)
    except SysdetectError as error:  # All ranks have it, and one says it.
        status = failure_status(error) if rank == 0 else 2
        MPI.Finalize()
        raise SystemExit(status) from None
    except BaseException as error:  # This rank's alone, and the others are waiting.
        status = failure_status(error)
        _await_delivery()
        world.Abort(status)
    MPI.Finalize()
    return report if rank == 0 else None


def end_job(status: int) -> None:
    """Ends this process where the launcher needs more than its exit."""
    if sys.modules.get("mpi4py.MPI") and sys.platform != "win32":
        signal.alarm(_EXIT_SECONDS)  # A plugin's library may have an exit handler, and hang in it.
        ctypes.CDLL(None).exit(status)  # MPICH takes its leave of the launcher in an exit handler of C.
    if status < 2 or not launched_ranks(os.environ):
        return
    _await_delivery()
    # An error came before MPI was started, and MPICH's launcher would let the other ranks wait for ever.
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        with contextlib.suppress(KeyError, ValueError, OSError):
            os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())
    else:
        MPI.COMM_WORLD.Abort(status)


def _await_delivery() -> None:
    """MPICH's launcher drops what it has not yet read of our stderr when the job is aborted."""
    if sys.platform != "win32" and stat.S_ISFIFO(os.fstat(2).st_mode):
        import fcntl
        import termios

        deadline = time.monotonic() + _DELIVERY_SECONDS
        while any(fcntl.ioctl(2, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
            time.sleep(0.01)
