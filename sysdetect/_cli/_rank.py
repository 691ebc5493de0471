"""Taking one rank's share of the node, and becoming its command."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from .._base.errors import NoDeviceError
from .._base.max_age import max_age_of
from .._base.record import replaced
from .._model.status import UNFINISHED
from .._queries.cpus import allowed_cpus, cores_of
from .._queries.plan import plan
from .._queries.plan.gpus import plannable_gpus
from .._system import System
from ._launchers import TORCHRUN, Launch, Origin, has_bound_cpus, has_given_gpus, origin_of
from ._source import Source
from ._streams import give_back_streams, warn

_MAX_AGE = 60


def first_environment() -> dict[str, str]:
    """Ask before any plugin runs. Where the locale is C, Python has set LC_CTYPE, which this undoes."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8"):
        with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
            entries = (entry.partition("=") for entry in os.fsdecode(file.read()).split("\0"))
            del environment["LC_CTYPE"]
            environment |= {name: value for name, _, value in entries if name == "LC_CTYPE"}
    return environment


def take_share(source: Source, launch: Launch, keep_gpus: bool) -> dict[str, str]:
    """Bind this process, and give the variables to set."""
    system = source._replace(max_age=max_age_of(source.max_age, _MAX_AGE)).system()
    _check_complete(system)
    rank, ranks, launcher = launch
    cpu, gpus = system.cpu, plannable_gpus(system._hardware)
    allowed, origin = allowed_cpus(cpu), origin_of(launcher) if launcher else Origin()
    masks = {name for gpu in gpus for name in gpu.combined.mask_names or ()}
    if ranks > 1 and has_given_gpus(launcher, origin, masks, len(gpus)):
        gpus = []  # Each rank sees others, and all must still come to one plan.
    elif launcher is TORCHRUN:
        gpus = gpus[:ranks]  # Its programs take the device of their rank.
    speaks = rank == 0 and (not launcher or os.environ.get(launcher.world_rank, "0") == "0")

    if launcher and has_bound_cpus(launcher, origin, allowed, cpu.cpuset or cpu.online_cpus or ()):
        whole = plan(system._hardware, replaced(cpu, allowed_cpus=cpu.online_cpus), gpus, ranks)
        cores = len(cores_of(cpu, allowed))
        notes: Sequence[str] = [
            f"{launcher.name} has bound the ranks, so they keep their CPUs, which may be far from their GPUs;"
            f" pass {launcher.no_binding} to have them placed"
        ]
    else:
        whole = plan(system._hardware, cpu, gpus, ranks)
        cores, notes = whole.ranks[rank].core_count, whole.notes
        _bind(whole.ranks[rank].cpus)
    for note in notes if speaks else ():
        warn(f"sysdetect: {note}")
    variables = {} if keep_gpus or launcher is TORCHRUN else dict(whole.ranks[rank].environment)
    return variables | {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(cores)}


def _check_complete(system: System) -> None:
    """A rank that lacks a maker's GPUs would come to another plan than its neighbours."""
    for handle in system.device_types.values():
        if handle.status in UNFINISHED:
            if handle._declaration.is_native:
                raise NoDeviceError(f"{handle.name} was not detected: {handle.message}")
            warn(f"sysdetect: the plan leaves {handle.name} out: {handle.message}")


def _bind(cpus: Sequence[int]) -> None:
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)
        return
    import psutil

    if not (set_affinity := getattr(psutil.Process(), "cpu_affinity", None)):
        raise NoDeviceError("this system cannot bind a process to CPUs")
    set_affinity(list(cpus))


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
