"""Saying how a probe failed, and whose fault that is."""

import sys

from ..model.status import Status, Unavailable

CHECK_LOG = {
    "win32": "look at the System log in Event Viewer",
    "darwin": "look at the crash reports in Console",
}.get(sys.platform, "look at the kernel log (dmesg)")
_CHECK_DRIVER = f"{CHECK_LOG}, and reinstall the driver if this repeats"
_TAIL_SIZE = 400


class ProbeError(Unavailable):
    """A probe failed, and not through its driver."""


def driver_failure(status: Status, what: str, output: bytes | bytearray) -> Unavailable:
    next_step = _CHECK_DRIVER if status is Status.FAILED else f"allow a longer timeout; {_CHECK_DRIVER}"
    return Unavailable(status, _with_output(f"the driver probe {what}", output), next_step)


def failure_of(culprit: str, text: str, traceback: str, output: bytes | bytearray = b"") -> Unavailable:
    """For an exception in a probe's function."""
    if culprit == "crash":
        return driver_failure(Status.FAILED, f"crashed with an {text}", output)
    if culprit == "library":
        return Unavailable(Status.NO_DRIVER, f"a library does not load: {text}", "reinstall the driver")
    next_step = "upgrade the plugin, or report this to its authors"
    if culprit == "import":
        next_step = "install that package; the plugin's authors should declare it in `Plugin(packages=...)`"
    failure = ProbeError(Status.FAILED, _with_output(f"the plugin's probe {text}", output), next_step)
    failure.traceback = traceback
    return failure


def tail_of(output: bytes | bytearray) -> str:
    return " ".join(output[-_TAIL_SIZE:].decode(errors="replace").split())


def _with_output(reason: str, output: bytes | bytearray) -> str:
    tail = tail_of(output)
    return f"{reason}; its last output: {tail}" if tail else reason
