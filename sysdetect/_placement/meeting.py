"""Where the ranks of one launch on one node tell each other what they hold, and agree on who takes part.

A meeting is a file in the folder of shared probes. Each process appends lines of JSON to it:

    {"seat": 7, "rank": 0, "call": "9f", "terms": "c2"}   It has checked in.
    {"seat": 7, "holding": ...}       It has detected what it holds.
    {"seats": [7, 4], "time": 12.5}   These seats take part. Of two claims to a seat, the first counts.

A seat is a random number. Its process locks that byte of the file, so a seat counts only while its process
waits, and no later launch can take it up. Whatever goes wrong here leaves a rank alone.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from .._core.base.forks import ForkDelay, close_own, own_descriptors
from .._core.probes import sharing
from .launch import Launch
from .share import Meet

assert sys.platform == "linux"

# How long to wait for a further rank to check in.
_PATIENCE_SECONDS = 3.0
_POLL_SECONDS = 0.02
_MOST_BYTES = 1 << 20
_FAILURES = (OSError, ValueError, LookupError, TypeError)


class _Seat(NamedTuple):
    rank: int
    # These stand for its command line, and for its masks and policy.
    call: str
    terms: str
    holding: Any = None


class _Decision(NamedTuple):
    seats: dict[int, _Seat]
    time: float
    # If its one seat came too late for an earlier decision, the time of that.
    missed: float | None

    @property
    def holdings(self) -> dict[int, Any]:
        return {seat.rank: seat.holding for seat in self.seats.values()}


class _Meeting:
    """Its calls raise one of `_FAILURES` if the folder or the file cannot be used."""

    def __init__(self, launch: Launch, inner: Launch | None, environment: Mapping[str, str]) -> None:
        """`inner` is given where the rank is a launcher, for which each of its own ranks speaks."""
        self._launch, self._inner = launch, inner
        self._number = int.from_bytes(os.urandom(6))
        self._call = _digest(launch.process.command)
        # The seats that no decision has taken, and those of them whose processes have left.
        self._open: dict[int, _Seat] = {}
        self._gone: set[int] = set()
        self._decisions: list[_Decision] = []
        self._bytes_read = 0
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        name = _digest((boot, launch.id))
        with ForkDelay():
            self._file = sharing.Folder(environment).open_log(f"{name}.meeting")
            own_descriptors.add(self._file)

    def check_in(self, terms: object) -> None:
        if os.fstat(self._file).st_size > _MOST_BYTES:
            with contextlib.suppress(OSError):  # Only if no seat is taken.
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.ftruncate(self._file, 0)
                fcntl.lockf(self._file, fcntl.LOCK_UN)
        fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self._number)
        self._append(seat=self._number, rank=self._launch.rank, call=self._call, terms=_digest(terms))

    def has_other_terms(self) -> bool:
        """Tell whether a rank is here with other masks or another policy, as in an MPMD launch."""
        self._read_news()
        terms = self._open[self._number].terms
        return any(seat.terms != terms and self._is_taken(number) for number, seat in self._open.items())

    def agree(self, holding: object, timeout: float) -> dict[int, Any]:
        """Tell what this rank holds. Gives the holding of each rank that takes part, and all get the same."""
        self._append(seat=self._number, holding=holding)
        deadline, last_arrival, arrived = sharing.now() + timeout, sharing.now(), set[int]()
        task_began = sharing.start_of(self._launch.task.pid)
        while not (decision := self._find_own()):
            if newcomers := {seat.rank for seat in self._open.values()} - arrived:
                arrived, last_arrival = arrived | newcomers, sharing.now()
            has_lost_patience = sharing.now() > last_arrival + _PATIENCE_SECONDS
            if missed := self._find_missed(task_began):
                self._append(seats=[self._number], time=sharing.now(), missed=missed.time)
            elif seats := self._choose_seats(has_lost_patience, is_out_of_time=sharing.now() > deadline):
                self._append(seats=seats, time=sharing.now())
            else:
                time.sleep(_POLL_SECONDS)
        return (self._find_standing(decision, task_began) or decision).holdings

    def leave(self) -> None:
        close_own(self._file)

    def _find_own(self) -> _Decision | None:
        """Find the decision on this seat; or for a launcher, the first on any of its ranks' seats."""
        self._read_news()
        began = sharing.start_of(self._inner.task.pid) if self._inner else inf
        for decision in self._decisions:
            if self._number in decision.seats or (
                decision.time >= began and self._launch.rank in decision.holdings
            ):
                return decision
        return None

    def _choose_seats(self, has_lost_patience: bool, *, is_out_of_time: bool) -> list[int]:
        """Name a seat for each rank that takes part, or none while more are worth waiting for."""
        rank, ranks = self._launch.rank, self._launch.ranks
        may_all_have_told = len({seat.rank for seat in self._open.values() if seat.holding}) == ranks
        if not (may_all_have_told or has_lost_patience or is_out_of_time):
            return []
        waiting = {number: seat for number, seat in self._open.items() if self._is_taken(number)}
        told = {seat.rank: number for number, seat in reversed(waiting.items()) if seat.holding}
        is_one_detecting = any(seat.rank not in told for seat in waiting.values())
        if len(told) == ranks or is_out_of_time or (has_lost_patience and not is_one_detecting):
            return list((told | {rank: self._number}).values())
        return []

    def _is_taken(self, number: int) -> bool:
        """Tell whether a seat's process still waits."""
        if number not in self._gone and number != self._number:
            with contextlib.suppress(PermissionError, BlockingIOError):  # Its process holds the lock.
                fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, number)
                self._gone.add(number)
        return number not in self._gone

    def _find_missed(self, task_began: float) -> _Decision | None:
        """Find a decision on this very command that was made without this rank, while its script ran.

        To wait now would be to meet the others at their next command.
        """
        own = [each for each in self._decisions if self._launch.rank in each.holdings]
        settled = {*(each.time for each in own), *(each.missed for each in own)}
        for decision in self._decisions:
            is_open = decision.time >= task_began and decision.time not in settled and not decision.missed
            if is_open and any(seat.call == self._call for seat in decision.seats.values()):
                return decision
        return None

    def _find_standing(self, partial: _Decision, task_began: float) -> _Decision | None:
        """Find what all ranks decided at this script's earlier command, which the absent still follow."""
        for decision in reversed(self._decisions):
            holdings = decision.holdings
            if decision.time >= task_began and len(holdings) == self._launch.ranks:
                is_unchanged = all(holdings[rank] == own for rank, own in partial.holdings.items())
                return decision if is_unchanged else None
        return None

    def _read_news(self) -> None:
        for entry in self._new_entries():
            if "rank" in entry:
                self._open[entry["seat"]] = _Seat(entry["rank"], entry["call"], entry["terms"])
            elif "holding" in entry:
                self._open[entry["seat"]] = self._open[entry["seat"]]._replace(holding=entry["holding"])
            elif self._open.keys() >= set(entry["seats"]):
                seats = {number: self._open.pop(number) for number in entry["seats"]}
                self._decisions.append(_Decision(seats, entry["time"], entry.get("missed")))

    def _new_entries(self) -> Iterator[dict[str, Any]]:
        data = os.pread(self._file, os.fstat(self._file).st_size - self._bytes_read, self._bytes_read)
        whole = data[: data.rfind(b"\n") + 1]
        self._bytes_read += len(whole)
        return map(json.loads, whole.splitlines())

    def _append(self, **entry: object) -> None:
        line = f"{json.dumps(entry)}\n".encode()
        if os.write(self._file, line) < len(line):
            raise OSError("the disk is full")


@contextlib.contextmanager
def attend(
    launch: Launch, terms: object, environment: Mapping[str, str], timeout: float
) -> Iterator[tuple[Meet, Callable[[], bool]]]:
    """Check in at a launch and at those around it, before it is known whether their ranks need to meet.

    Gives the call that meets, and the one that tells whether a rank of this launch has other `terms`.
    """
    meetings: dict[str, _Meeting] = {}

    def meet(launch: Launch, holding: object) -> Mapping[int, Any]:
        with contextlib.suppress(*_FAILURES):
            return meetings[launch.id].agree(holding, timeout)
        return {launch.rank: holding}

    def is_mixed() -> bool:
        with contextlib.suppress(*_FAILURES):
            return meetings[launch.id].has_other_terms()
        return False

    with contextlib.ExitStack() as stack:
        for inner, each in pairwise([None, *_with_outer_launches(launch)]):
            if each and each.ranks > 1 and each.can_meet:
                with contextlib.suppress(*_FAILURES):
                    meeting = _Meeting(each, inner, environment)
                    stack.callback(meeting.leave)
                    meeting.check_in(terms)
                    meetings[each.id] = meeting
        yield meet, is_mixed


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _with_outer_launches(launch: Launch | None) -> Iterator[Launch]:
    while launch:
        yield launch
        launch = launch.outer
