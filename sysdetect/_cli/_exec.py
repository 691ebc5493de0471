"""Becoming a rank's command."""

import contextlib
import errno
import os
import signal
import sys
from typing import NoReturn

from ._streams import give_back_streams, warn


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
