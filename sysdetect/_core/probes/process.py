"""A probe's interpreter, as its caller sees it."""

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ..model.status import Shortage, Status
from . import child
from .failures import ProbeError, driver_failure, failure_of, tail_of
from .wire import pack, unpack

if sys.platform == "win32":
    from .windows import Child
else:
    from .posix import Child

# It imports the child's program and does not run it as a script, which inside a zipapp it could not.
_BOOTSTRAP = (
    f"import sys; sys.path.append(sys.argv[1]); from {child.__name__} import main; main(int(sys.argv[2]))"
)
_MOST_OUTPUT = 1 << 16


class ProbeProcess:
    """Raises `Unavailable` if it cannot be started."""

    def __init__(
        self,
        function: Callable[..., object],
        args: tuple[object, ...],
        environment: Mapping[str, str | None],
        deadline: float,
    ) -> None:
        if obstacle := _obstacle():
            next_step = "pass isolate=False to load drivers into this process"
            raise ProbeError(Status.FAILED, f"the driver probe was skipped, as {obstacle}", next_step)
        self._deadline = deadline
        # The end of what it has printed.
        self.output = bytearray()
        request = _request(function, args, deadline)
        # PYTHONPATH would come before the standard library; the child adds the request's folders after it.
        variables = {name: value for name, value in environment.items() if value is not None}
        variables.pop("PYTHONPATH", None)
        try:
            self.child = Child(["-P", "-S", "-c", _BOOTSTRAP, _root_of(child)], variables, request)
        except OSError as error:
            raise Shortage.from_error(error) or _not_started(str(error)) from error

    def await_reply(self, stopping: threading.Event) -> Any:
        """The reply alone decides success: the exit status and the end of a pipe can both mislead."""
        reply, output = bytearray(), self.output
        while time.monotonic() < self._deadline and not stopping.is_set():
            end, has_more = self.child.describe_end(), self.child.receive(reply, output)
            del output[:-_MOST_OUTPUT]
            if has_more and (answer := _unpacked(reply, output)):
                value, error = answer
                if error:
                    raise failure_of(error[0], error[1], error[2], output)
                return value
            if end and not has_more:
                if not reply:
                    raise _not_started(f"its interpreter {end}: {tail_of(output)}")
                raise driver_failure(Status.FAILED, end, output)
        if not reply:
            reason = "the probe had not begun by the deadline"
            raise ProbeError(Status.TIMED_OUT, reason, "allow a longer timeout")
        raise driver_failure(Status.TIMED_OUT, "did not answer before the deadline", output)


def _request(function: Callable[..., object], args: tuple[object, ...], deadline: float) -> bytes:
    module = sys.modules[function.__module__]
    if module.__name__ == "__main__" or getattr(module, function.__name__, None) is not function:
        raise TypeError("a probe must be a top-level function of an importable module")
    folders = [folder for folder in sys.path if isinstance(folder, str) and os.path.isabs(folder)]
    search_path = [*folders, _root_of(module), _root_of(child)]
    path, seconds = getattr(module, "__file__", None) or "", deadline - time.monotonic()
    return pack((module.__name__, path, function.__name__, args, search_path, seconds))


def _root_of(module: ModuleType) -> str:
    """The folder or archive that a module was imported from. `sys.path` may name a zipapp relatively."""
    steps = module.__name__.count(".") + (2 if hasattr(module, "__path__") else 1)
    return os.path.abspath(os.path.join(getattr(module, "__file__", None) or os.sep, *[os.pardir] * steps))


def _obstacle() -> str | None:
    # There `sys.executable` is the application, which would start itself without end.
    if getattr(sys, "frozen", False) or "__compiled__" in globals():
        return "this is a frozen application"
    if not os.path.basename(sys.executable or "").lower().startswith(("python", "pypy", "platform-python")):
        return "this Python is embedded in another program"
    return None


def _not_started(cause: str) -> Shortage:
    next_step = f"check that this process may start {sys.executable}, within its limits"
    return Shortage(Status.FAILED, f"the probe could not be started: {' '.join(cause.split())}", next_step)


def _unpacked(reply: bytearray, output: bytearray) -> Any:
    try:
        message = unpack(reply)
    except ValueError:
        raise driver_failure(Status.FAILED, "sent a reply that is not plain data", output) from None
    return message and message[0]
