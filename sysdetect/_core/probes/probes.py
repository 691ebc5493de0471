"""The probes of one type in one detection: starting them, sharing their replies, and ending them."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..base.errors import InputError
from ..base.forks import ForkDelay
from ..base.trace import Trace
from ..model.status import Unavailable
from .probe import DependsOn, Probe

T = TypeVar("T")
_STOP_SECONDS = 0.2
VARIABLE = "SYSDETECT_MAX_AGE"


class Settings(NamedTuple):
    """What the caller asks of every probe. Under a sysroot there is no environment."""

    environment: Mapping[str, str] | None
    deadline: float
    isolate: bool = True
    max_age: float = 0
    # Whether to share with the processes that run beside this one, in the place of a max age.
    is_rank: bool = False


class Probes:
    def __init__(self, settings: Settings, trace: Trace | None = None) -> None:
        self.settings = settings
        # Set once the detector has only to wait.
        self.is_waiting = threading.Event()
        # The live attributes that hold in spite of a shared reply.
        self.kept_readings: set[str] = set()
        self._trace = trace
        self._started: list[Probe[Any]] = []
        self._is_stopped = False
        self._replies: Any = None  # A `Replies`, which only Linux has.

    @property
    def age(self) -> float | None:
        """The age of the oldest shared reply that was taken."""
        return self._replies.age if self._replies else None

    @property
    def errors(self) -> list[Unavailable]:
        return [probe._outcome for probe in self._started if isinstance(probe._outcome, Unavailable)]

    def start(
        self,
        function: Callable[..., T],
        args: tuple[object, ...],
        changes: Mapping[str, str | None],
        depends_on: DependsOn | None,
    ) -> Probe[T]:
        # Listed first, so that `stop_all` ends it from now on.
        self._started.append(probe := Probe[T](self._trace, function, args))
        variables = {**(self.settings.environment or {}), **changes}
        if not self.settings.isolate:
            probe._call_here()
        elif not (depends_on and self._share(probe, variables, depends_on)):
            if self._is_stopped:
                probe._decide(probe._outcome)
            else:
                probe._start(variables, self.settings.deadline)
                self.is_waiting.set()
        return probe

    def finish_sharing(self, *, keep: bool) -> None:
        """Let the waiting processes go on, with this one's replies if they are worth keeping."""
        if self._replies:
            if keep:
                self._replies.keep()
            self._replies.release()

    def _share(self, probe: Probe[T], variables: Mapping[str, str | None], depends_on: DependsOn) -> bool:
        """Decide the probe by another process's reply, if there is one. Else note its own when it comes."""
        settings = self.settings
        if sys.platform != "linux" or not (settings.max_age or settings.is_rank):
            return False
        with ForkDelay():
            from .sharing.replies import Replies  # type: ignore[attr-defined, unused-ignore]
        max_age = None if settings.is_rank else settings.max_age
        self._replies = self._replies or Replies(settings.environment or {}, max_age, settings.deadline)
        replies = self._replies
        if not (key := replies.key_of(probe._function, probe._args, variables, depends_on)):
            return False
        if not (found := replies.find(key)):
            self.is_waiting.set()
            try:
                replies.await_turn()
            except Unavailable as error:
                probe._decide(error)
                return True
            found = replies.find(key)
        if found:
            self.kept_readings.update(depends_on.keeps)
            probe._decide(found[0], "a shared reply")
        else:
            probe._on_reply = partial(replies.note, key)
        return bool(found)


def stop_all(every: Iterable[Probes]) -> None:
    """End the probes that still run."""
    running = []
    for probes in every:
        probes._is_stopped = True
        running += probes._started
        probes.finish_sharing(keep=False)
    for probe in running:
        probe._stopping.set()
    deadline = time.monotonic() + _STOP_SECONDS
    for probe in running:
        probe._wait(max(deadline - time.monotonic(), 0))


def max_age_of(given: float | None) -> float:
    """In seconds: the argument, or else the variable."""
    value = (os.environ.get(VARIABLE, "").strip() or 0) if given is None else given
    try:
        if (seconds := float(value)) >= 0:
            return seconds
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{VARIABLE if given is None else 'the max age'} must be 0 or more seconds, not {value!r}"
    )
