"""A driver probe: a function that runs where it cannot crash, hang or alter the caller."""

import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

import attrs

from ..base.deadline import start_thread
from ..base.forks import ForkDelay
from ..base.trace import Trace
from ..model.status import Status, Unavailable
from .failures import ProbeError, failure_of

if TYPE_CHECKING:
    from .process import ProbeProcess
T = TypeVar("T")
# A process that is stuck inside a driver may never die.
_REAP_SECONDS = 0.3


@attrs.frozen(kw_only=True)
class DependsOn:
    """What one probe's answer depends on, beyond what its plugin declares. Processes may then share it.

    libraries: the names or paths of the libraries that it opens.
    variables: the prefixes of the variables that steer the driver, such as "CUDA_".
    device_files: patterns for the files that the driver may open, such as "/dev/nvidia*".
    keeps: the live attributes that a shared reply does not make unknown, such as those read from files.
    """

    libraries: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    device_files: tuple[str, ...] = ()
    keeps: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        # Taken letter by letter, a name would leave its file out of the key.
        if any(isinstance(names, str) for names in attrs.astuple(self)):
            raise TypeError("DependsOn takes tuples of names, not one name")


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
            self._outcome = ProbeError(
                Status.FAILED, f"this process could not take the probe's reply: {error!r}"
            )
        finally:
            process.child.kill()
            self._reap_deadline = time.monotonic() + _REAP_SECONDS
            self._decide(self._outcome)
            process.child.reap()
