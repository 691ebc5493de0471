"""The command as one rank of an MPI job."""

import contextlib
import ctypes
import os
import signal
import stat
import sys
import time

from .._core.base.errors import InputError, SysdetectError
from .._placement.slurm import is_step
from ..cluster import Report, gather
from ._source import Source
from ._streams import failure_status

# mpiexec's come first: inside a Slurm job, it may start its own helpers with srun.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_EXIT_SECONDS = 10
_DELIVERY_SECONDS = 3


def gather_world(source: Source) -> Report | None:
    """The report on rank 0, which alone prints."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The second: mpi4py is there, but no MPI library.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"`cluster` needs mpi4py and an MPI library ({reason}); run: pip install mpi4py"
        ) from None
    world, launched = MPI.COMM_WORLD, launched_ranks()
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
    if status < 2 or not launched_ranks():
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


def launched_ranks() -> str | None:
    """The variable that shows this process to be one of several ranks, with its value."""
    names = list(_SIZE_VARIABLES)
    if is_step(os.environ):
        names += ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]
    for name in names:
        if (size := os.environ.get(name, "")).isdecimal():
            return f"{name}={size}" if int(size) > 1 else None
    # PMIx tells a rank, but no size.
    return None if (rank := os.environ.get("PMIX_RANK", "0")) == "0" else f"PMIX_RANK={rank}"
