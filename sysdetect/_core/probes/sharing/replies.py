"""The shared replies of one type, in one detection. Whatever goes wrong with them is a miss."""

import contextlib
import fcntl
import os
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ...base.forks import ForkDelay, close_own, own_descriptors
from ...model.status import Status
from ..failures import ProbeError
from ..probe import DependsOn
from ..wire import pack, unpack

assert sys.platform == "linux"

# Below the assertion, since on other systems a type checker finds these modules empty.
from .folder import Folder  # noqa: E402
from .key import describe_files, describe_process, key_of  # noqa: E402

_POLL_SECONDS = 0.01
# Counted after the name, which is the second field.
_START_FIELD = 19
# The holder may be stopped, or one of its probes may hang while the others answer. So a waiter keeps this
# share of its time to ask for itself, if that is enough for a driver to start.
_SHARE_KEPT = 0.25
_LEAST_SECONDS_KEPT = 1.0


class Replies:
    """Without a max age it serves a rank, which takes only what other ranks were told since its own start."""

    def __init__(self, environment: Mapping[str, str], max_age: float | None, deadline: float) -> None:
        self._folder = Folder(environment)
        self._max_age = max_age
        self._deadline = deadline
        self._process: object = None
        self._files = cache(describe_files)  # A type's probes mostly depend on the same files.
        # Named after the type's first probe, so that processes with other answers do not wait for each other.
        self._lock_name = ""
        self._has_had_its_turn = False
        self._held: list[int] = []
        self._fresh: dict[str, bytes] = {}
        # Of the oldest reply that was taken.
        self.age: float | None = None

    def key_of(
        self,
        function: Callable[..., object],
        args: tuple[object, ...],
        environment: Mapping[str, str | None],
        depends_on: DependsOn,
    ) -> str | None:
        try:
            self._process = self._process or (describe_process(), self._max_age is None)
            key = key_of(self._process, self._files, function, args, environment, depends_on)
        except (OSError, ValueError):
            return None
        self._lock_name = self._lock_name or f"{key}.lock"
        return key

    def find(self, key: str) -> tuple[Any] | None:
        """The reply, in a tuple."""
        try:
            data, file_age = self._folder.read(key)
            ((own_key, moment, reply),) = unpack(bytearray(data))
            # Neither clock is enough: one can be set, and the other differs between containers.
            ages = (_now() - moment, file_age)
            max_age = _now() - _own_start() if self._max_age is None else self._max_age
        except (OSError, ValueError, TypeError, EOFError):
            return None
        if own_key != key or ages[0] < 0 or max(ages) > max_age:
            return None
        self.age = max(*ages, self.age or 0)
        return (reply,)

    def await_turn(self) -> None:
        """Take the type's lock, or else wait for its holder, and for no later one."""
        if self._has_had_its_turn:
            return
        self._has_had_its_turn = True
        with contextlib.suppress(OSError):
            with ForkDelay():
                descriptor = self._folder.open(self._lock_name, os.O_RDWR | os.O_CREAT)
                own_descriptors.add(descriptor)
            try:
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    self._held.append(descriptor)
                else:
                    self._wait_for(descriptor)
            finally:
                if descriptor not in self._held:
                    _close(descriptor)

    def note(self, key: str, reply: object) -> None:
        """Pack a reply at once, since the plugin may change the value."""
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            self._fresh[key] = pack((key, _now(), reply))

    def keep(self) -> None:
        with contextlib.suppress(OSError):
            for key, data in self._fresh.copy().items():
                self._folder.write(key, data)

    def release(self) -> None:
        """The file goes first, so that a newcomer's lock is not the one that others wait for."""
        with contextlib.suppress(IndexError):  # The caller's thread may be here too, at the deadline.
            descriptor = self._held.pop()
            with contextlib.suppress(OSError):
                self._folder.remove(self._lock_name, descriptor)
            _close(descriptor)

    def _wait_for(self, descriptor: int) -> None:
        # A rank that has waited in vain detects again, with a deadline of its own.
        kept = 0 if self._max_age is None else (self._deadline - time.monotonic()) * _SHARE_KEPT
        with ForkDelay(0):
            while not _try_lock(descriptor, fcntl.LOCK_SH):
                left = self._deadline - time.monotonic()
                if kept >= _LEAST_SECONDS_KEPT and left < kept:
                    return
                if left < 0:
                    reason = "another process was still asking the driver at the deadline"
                    raise ProbeError(
                        Status.TIMED_OUT, reason, "allow a longer timeout, or set the max age to 0"
                    )
                time.sleep(_POLL_SECONDS)


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _own_start() -> float:
    """Read when this process began, on the clock of `_now`."""
    with open("/proc/self/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[_START_FIELD]) / os.sysconf("SC_CLK_TCK")


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _close(descriptor: int) -> None:
    with contextlib.suppress(OSError):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork in C may have a copy.
        finally:
            close_own(descriptor)
