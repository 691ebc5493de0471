"""This process and its ancestors, as far as they can be seen, and the variables that `bind` has set."""

import contextlib
import os
import stat
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .launchers import LAUNCHERS, Process

if TYPE_CHECKING:
    import psutil

# A file in memory, with the variables that `bind` has set: /proc shows only those that a process began with.
_MARK = "sysdetect-share"
_MFD_CLOEXEC = 1
_MOST_MARK_BYTES = 1 << 20


def lineage(environment: Mapping[str, str], *, is_rank: bool) -> list[Process]:
    """List this process and its ancestors, up to the first that is no launcher's rank.

    `is_rank` says that this one is a rank even without a launcher's variables.
    """
    if not (is_rank or _is_a_rank(environment)):
        return [Process(environment)]
    import psutil

    process: psutil.Process | None = psutil.Process()
    found = [read_process(psutil.Process())._replace(environment=environment)]
    with contextlib.suppress(psutil.Error):
        while process and (process := process.parent()):
            found.append(read_process(process))
            if not _is_a_rank(found[-1].environment):
                break
    return found


def publish_variables(variables: Mapping[str, str]) -> None:
    """Let `audit`, and any ranks that this process launches, see variables that it sets for itself."""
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
