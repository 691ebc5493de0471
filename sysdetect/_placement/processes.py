"""This process, its ancestors and its fellow ranks, as far as they can be seen."""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .._core.base.cpu_list import format_cpu_list, parse_cpu_list
from .launchers import LAUNCHERS, Launcher, Process

if TYPE_CHECKING:
    import psutil

# `run` leaves this to its command: its launch, and the CPUs and masks that it was given, a line for each.
PLACED = "SYSDETECT_PLACED"
# From the moment of its binding, a rank's CPUs are no longer those that it was given.
_HAS_LOOKED, BINDING = "has looked", "being bound"
# How long to wait for ranks to appear, and for those that are there to come through their scripts.
_PATIENCE_POLLS, _SCRIPT_SECONDS = 50, 10.0
_POLL_SECONDS = 0.02
# A file in memory, with the variables that `bind` has set: /proc shows only those that a process began with.
_MARK = "sysdetect-share"
_MFD_CLOEXEC = 1
_MOST_MARK_BYTES = 1 << 20
_NAME = Path("/proc/self/comm")


def lineage(environment: Mapping[str, str]) -> list[Process]:
    """List this process and its ancestors, up to the first that is no launcher's rank."""
    if not _is_a_rank(environment):
        return [Process(environment)]
    import psutil

    process: psutil.Process | None = psutil.Process()
    found = [read_process(psutil.Process())._replace(environment=environment)]
    with contextlib.suppress(psutil.Error):
        while _is_a_rank(found[-1].environment) and process and (process := process.parent()):
            found.append(read_process(process))
    return found


def mark_of(launch_id: str, given: Process, masks: Mapping[str, str]) -> str:
    return "\n".join(
        [launch_id, format_cpu_list(given.cpus), *(f"{n}={value}" for n, value in masks.items())]
    )


def fellow_ranks(starter: Process, launcher: Launcher, launch_id: str, ranks: int) -> list[Process]:
    """Find what each rank of this node was given. Gives nothing unless all are seen within a moment."""
    import psutil

    found: dict[str, tuple[psutil.Process, Process]] = {}
    names, polls_left = list(map(str, range(ranks))), _PATIENCE_POLLS
    deadline = time.monotonic() + _SCRIPT_SECONDS
    with contextlib.suppress(psutil.Error):
        while starter.pid and polls_left and time.monotonic() < deadline:
            seen = set(found)
            for child in psutil.Process(starter.pid).children(recursive=True):
                process = read_process(child)
                seen.add(rank := process.environment.get(launcher.local_rank, ""))
                if (
                    rank not in found
                    and (given := _as_given(process, launch_id))
                    and _is_not_yet_bound(child, process)
                ):
                    found[rank] = child, given
            if found.keys() >= {*names}:
                _wait_until_all_have_looked([found[name] for name in names], deadline)
                return [found[name][1] for name in names]
            polls_left -= not seen >= {*names}
            time.sleep(_POLL_SECONDS)
    return []


def set_process_name(state: str) -> bool:
    """Tell the fellows how far this rank is, by its name on Linux, until it becomes its command."""
    try:
        _NAME.write_bytes(state.encode())
    except OSError:
        return False
    return True


@contextlib.contextmanager
def own_name_kept() -> Iterator[None]:
    """Undo what `set_process_name` does, for a process that stays the program that it is."""
    name = _NAME.read_bytes().removesuffix(b"\n") if _NAME.exists() else None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if name:
                _NAME.write_bytes(name)


def publish_variables(variables: Mapping[str, str]) -> None:
    """Let fellow ranks and `audit` see variables that this process sets for itself."""
    if sys.platform == "linux":
        import ctypes

        # conda's Python has no os.memfd_create, and glibc before 2.27 has none at all.
        with contextlib.suppress(OSError, AttributeError):
            known = _mark_path(os.getpid())
            marked = marked_variables(os.getpid()) | dict(variables)
            text = os.fsencode("".join(f"{name}={value}\0" for name, value in marked.items()))
            # A new file, as a forked child has its parent's.
            os.write(ctypes.CDLL(None).memfd_create(_MARK.encode(), _MFD_CLOEXEC), text)
            if known:
                os.close(int(os.path.basename(known)))


def marked_variables(pid: int) -> dict[str, str]:
    with contextlib.suppress(OSError):
        if (path := _mark_path(pid)) and stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                return variables_in(os.fsdecode(file.read(_MOST_MARK_BYTES)))
    return {}


def variables_in(text: str) -> dict[str, str]:
    """Parse variables in the form of /proc/PID/environ."""
    return {name: value for name, _, value in (entry.partition("=") for entry in text.split("\0")) if name}


def threads_of(pid: int | str) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def _mark_path(pid: int) -> str | None:
    for number in os.listdir(folder := f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"{folder}/{number}") == f"/memfd:{_MARK} (deleted)":
                return f"{folder}/{number}"
    return None


def _wait_until_all_have_looked(fellows: list[tuple["psutil.Process", Process]], deadline: float) -> None:
    """A short command could be gone before a slower rank has seen it, and the two would then disagree."""
    for child, given in fellows if sys.platform == "linux" and set_process_name(_HAS_LOOKED) else ():
        while given.command and _is_not_yet_bound(child, given, _HAS_LOOKED) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


def _is_not_yet_bound(child: "psutil.Process", as_read: Process, *later_states: str) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        is_marked = PLACED in marked_variables(child.pid) and PLACED not in as_read.environment
        is_same = tuple(child.cmdline()) == as_read.command
        return child.name() not in (BINDING, *later_states) and is_same and not is_marked
    return False


def _as_given(process: Process, launch_id: str) -> Process | None:
    """Tell what a rank had when it came to us: it still runs our program, or else has our mark."""
    mark, cpus, *masks = f"{process.environment.get(PLACED, '')}\n".split("\n")
    if mark != launch_id:
        # Up to the program's name, such as `python -m sysdetect`.
        length = len(sys.orig_argv) - len(sys.argv) + 1
        return process if process.command[:length] == tuple(sys.orig_argv[:length]) else None
    variables = {name: value for name, _, value in (mask.partition("=") for mask in masks)}
    with contextlib.suppress(ValueError):
        return Process(variables, parse_cpu_list(cpus))
    return None


def _is_a_rank(environment: Mapping[str, str]) -> bool:
    return any(launcher.local_rank in environment for launcher in LAUNCHERS)


def read_process(process: "psutil.Process") -> Process:
    import psutil

    # Another user's process keeps its variables to itself, and macOS has no affinity.
    names = [name for name in ("environ", "cpu_affinity", "cmdline") if hasattr(process, name)]
    try:
        told = process.as_dict(names)
    except psutil.Error:
        return Process({})
    cpus = tuple(sorted(told.get("cpu_affinity") or ()))
    # Read last, as `bind` leaves its mark before it binds.
    environment = (told["environ"] or {}) | marked_variables(process.pid)
    return Process(environment, cpus, tuple(told["cmdline"] or ()), process.pid)
