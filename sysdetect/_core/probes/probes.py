"""A type's driver probes: functions that run where they cannot crash, hang or alter the caller."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from ..base.deadline import start_thread
from ..base.errors import InputError
from ..base.forks import ForkDelay
from ..base.trace import Trace, trace_lines
from ..model.plugin import DependsOn
from ..model.status import Status, Unavailable
from .failures import ProbeError, failure_of

if TYPE_CHECKING:
    from .process import ProbeProcess

T = TypeVar("T")
_STOP_SECONDS = 0.2
VARIABLE = "SYSDETECT_MAX_AGE"
# A process that is stuck inside a driver may never die.
_REAP_SECONDS = 0.3


class Settings(NamedTuple):
    """What the caller asks of every probe. Under a sysroot there is no environment."""

    environment: Mapping[str, str] | None
    deadline: float
    isolate: bool = True
    max_age: float = 0
    # Whether to share with the processes that run beside this one, in the place of a max age.
    is_rank: bool = False


class Probe(Generic[T]):
    """A probe that has been started. `Host.probe` makes them."""

    def __init__(self, trace: Trace | None, function: Callable[..., T], args: tuple[object, ...]) -> None:
        self._trace, self._function, self._args = trace, function, args
        self._began = time.monotonic()
        self._outcome: T | Unavailable = Unavailable(Status.FAILED, "the probe was interrupted")
        self._stopping = threading.Event()
        self._decided = threading.Event()
        self._watcher: threading.Thread | None = None
        self._reap_deadline = 0.0
        self._on_reply: Callable[[T], None] = lambda reply: None

    def result(self) -> T:
        """Wait for the function's value. Raises `Unavailable` if it raised, crashed or timed out."""
        self._wait()
        if isinstance(self._outcome, Unavailable):
            raise self._outcome
        return self._outcome

    def _decide(self, outcome: T | Unavailable, source: str = "answered") -> None:
        self._outcome = outcome
        if self._trace:
            libraries = "".join(f" {arg}" for arg in self._args if isinstance(arg, str))
            result = outcome.reason if isinstance(outcome, Unavailable) else source
            self._trace(f"probe {self._function.__name__}{libraries}: {result}", self._began)
            if isinstance(outcome, Unavailable):
                trace_lines(self._trace, outcome.traceback, self._began)
        self._decided.set()

    def _call_here(self) -> None:
        from .child import blame

        try:
            self._outcome = self._function(*self._args)
        except Exception as error:
            self._outcome = failure_of(*blame(error))
        finally:
            self._decide(self._outcome)

    def _start(self, environment: Mapping[str, str | None], deadline: float) -> None:
        try:
            with ForkDelay():
                from .process import ProbeProcess  # Here, so that a CPU question does not pay for it.

                process = ProbeProcess(self._function, self._args, environment, deadline)
        except BaseException as error:
            self._decide(error if isinstance(error, Unavailable) else self._outcome)
            if not isinstance(error, Unavailable):
                raise
        else:
            self._watcher = start_thread(partial(self._watch, process))

    def _wait(self, most_seconds: float | None = None) -> None:
        with ForkDelay(0):
            self._decided.wait(most_seconds)
            if self._watcher:
                self._watcher.join(max(self._reap_deadline - time.monotonic(), 0))

    def _watch(self, process: "ProbeProcess") -> None:
        try:
            self._outcome = reply = process.await_reply(self._stopping)
            self._on_reply(reply)
        except Unavailable as error:
            self._outcome = error
        except (MemoryError, OSError) as error:
            reason = f"this process could not take the probe's reply: {error!r}"
            self._outcome = ProbeError(Status.FAILED, reason)
        finally:
            process.child.kill()
            self._reap_deadline = time.monotonic() + _REAP_SECONDS
            trace_lines(self._trace, process.output.decode(errors="replace"), self._began)
            self._decide(self._outcome)
            process.child.reap()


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
            from .sharing import Replies  # type: ignore[attr-defined, unused-ignore]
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
            probe._decide(found[0], "a cached result")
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
