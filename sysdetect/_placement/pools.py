"""Giving each worker of a pool of processes a share of its own."""

import contextlib
import os
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from typing import SupportsIndex

from .._core.base.cpu_list import MAX_CPUS
from .._core.base.errors import InputError
from .._core.base.typed import as_integer
from .._core.detection.registry import usable_plugins
from .._queries.join import cpu_of
from .in_process import has_other_threads, machine_to_bind_on, shares_of_workers, take_share
from .launch import Launch, Masks
from .launchers import Process
from .planner.policy import read_policy
from .rank import Rank, placement_of

# A worker that ends may hold its seat for a moment after its replacement has started.
_MOST_WAIT_SECONDS = 5
_POLL_SECONDS = 0.02


class PoolInitializer:
    """Detects and checks the plan in the parent, where an error reaches the user. Workers get it pickled."""

    def __init__(self, workers: SupportsIndex, timeout: float, keywords: Mapping[str, object]) -> None:
        if not (count := as_integer(workers)) or not 0 < count <= MAX_CPUS:
            raise InputError(f"a pool has 1 to {MAX_CPUS} workers, not {workers!r}")
        self._workers, self._timeout, self._parent = count, timeout, os.getpid()
        self._policy = read_policy(keywords, os.environ)
        alone = Rank([Process(dict(os.environ))], usable_plugins(timeout), Launch())
        self._system = machine_to_bind_on(alone, timeout, None)
        placement_of(self._as_rank(0), self._system, self._policy)
        descriptor, self._seats = tempfile.mkstemp(prefix="sysdetect-pool-")
        os.close(descriptor)
        weakref.finalize(self, _remove, self._seats, self._parent)

    def __call__(self) -> None:
        if os.getpid() == self._parent:
            raise InputError(
                "pool_initializer is for pools of processes; threads share their process's place"
            )
        placement = placement_of(self._as_rank(self._take_seat()), self._system, self._policy)
        share = take_share(
            placement, self._system, self._policy, self._timeout, had_threads=has_other_threads()
        )
        shares_of_workers[os.getpid()] = share

    def _as_rank(self, seat: int) -> Rank:
        """The workers divide what the parent had when it asked, whichever process has started them."""
        own, cpus = Process(dict(os.environ)), cpu_of(self._system).allowed_cpus or ()
        launch = Launch(seat, self._workers, own, own, cpus=cpus, pool=cpus, masks=Masks.COMMON)
        return Rank([own], {}, launch._replace(cpus_of_ranks=[cpus] * self._workers))

    def _take_seat(self) -> int:
        """Lock the first free byte of the file. The system frees it however this process ends."""
        descriptor = os.open(self._seats, os.O_RDWR)
        deadline = time.monotonic() + _MOST_WAIT_SECONDS
        while time.monotonic() < deadline:
            for seat in range(self._workers):
                with contextlib.suppress(BlockingIOError, PermissionError):
                    _lock_byte(descriptor, seat)
                    return seat
            time.sleep(_POLL_SECONDS)
        os.close(descriptor)
        raise InputError(
            f"this pool has more workers than the {self._workers} that pool_initializer was given"
        )


def _lock_byte(descriptor: int, place: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, place, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker has a copy of the initializer.
        with contextlib.suppress(OSError):
            os.remove(path)
