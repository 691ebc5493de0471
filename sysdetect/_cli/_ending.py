"""How the command ends: its exit status after an error, and its last steps."""

from collections.abc import Callable

from .._base.errors import NoDeviceError
from .._model.status import Shortage
from ._streams import warn

# What the process must do as it ends, given its exit status.
last_steps: list[Callable[[int], None]] = []


def failure_status(error: BaseException) -> int:
    """Say what went wrong. Ctrl-C and a closed pipe end quietly, as a shell reports their signals."""
    if isinstance(error, KeyboardInterrupt):
        return 130
    if isinstance(error.__cause__ or error, BrokenPipeError):
        return 141
    if isinstance(error, OSError):
        warn(f"sysdetect: {Shortage.from_error(error) or f'cannot write the answer: {error.strerror}'}")
    else:
        warn(f"sysdetect: {'out of memory' if isinstance(error, MemoryError) else error}")
    return 1 if isinstance(error, NoDeviceError) else 2
