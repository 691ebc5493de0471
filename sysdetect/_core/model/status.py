"""How a detection ended, and what is said about it."""

import errno
from enum import StrEnum
from typing import NamedTuple

from ..base.errors import SysdetectError
from ..base.record import Attr, Record, attr, record

BEFORE_NEXT_STEP = ". Next: "
_MAX_TEXT_LENGTH = 4000


class Status(StrEnum):
    """The outcome of detecting one device type."""

    OK = "ok"
    NO_DEVICE = "no_device"
    NO_DRIVER = "no_driver"
    HIDDEN = "hidden"
    NO_PERMISSION = "no_permission"
    FAILED = "failed"
    TIMED_OUT = "timed_out"


# After these, nothing is known of the type's devices.
UNFINISHED = (Status.FAILED, Status.TIMED_OUT)


class Advice(NamedTuple):
    """A reason, and the step to try. As one text, it is a type's message or one of its problems."""

    reason: str
    next_step: str | None = None

    @classmethod
    def of(cls, reason: object, next_step: object = None) -> "Advice":
        """Make plain, bounded text of whatever a plugin gave."""
        return cls(_text(reason), _text(next_step) if next_step else None)

    def __str__(self) -> str:
        return f"{self.reason}{BEFORE_NEXT_STEP}{self.next_step}" if self.next_step else self.reason


class Unavailable(SysdetectError):
    """Raised by a detector or a probe that has no device to give."""

    # Of the exception that it stands for, if there was one.
    traceback = ""

    def __init__(self, status: Status, reason: str, next_step: str | None = None) -> None:
        super().__init__(status, reason, next_step)
        if Status(status) is Status.OK:
            raise ValueError("a detector that has devices returns them")
        self.status = Status(status)
        self.reason = reason
        self.next_step = next_step

    def __str__(self) -> str:
        return str(Advice.of(self.reason, self.next_step))


class Shortage(Unavailable):
    """The calling process lacks descriptors or processes. This overrules whatever the plugin concludes."""

    @classmethod
    def from_error(cls, error: BaseException) -> "Shortage | None":
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            reason = "this process has no free file descriptor (too many open files)"
            return cls(Status.FAILED, reason, "close some files, or raise the limit (ulimit -n)")
        return None


class NoRuntime(Unavailable):
    """A probe was asked for under a sysroot, where the type then fares as if its library were missing."""


@record
class Finding(Record):
    """One thing that `sysdetect doctor` has to say."""

    summary: Attr[str] = attr("What was found")
    evidence: Attr[str] = attr("What shows it")
    next_step: Attr[str] = attr("What to try")
    is_fault: Attr[bool] = attr("Whether something is broken, and not merely limited or absent")

    @classmethod
    def fault(cls, summary: str, evidence: str, next_step: str) -> "Finding":
        return cls(summary=summary, evidence=evidence, next_step=next_step, is_fault=True)

    @classmethod
    def note(cls, summary: str, evidence: str, next_step: str) -> "Finding":
        return cls(summary=summary, evidence=evidence, next_step=next_step, is_fault=False)


def _text(value: object) -> str:
    text = str.__str__(str(value))  # Not of a subclass, whose methods would run in the caller.
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}..."


def add_reason(reasons: dict[str, str], attributes: str, reason: str) -> None:
    """Note why the attributes of some patterns are unknown. The first reason for a pattern stays."""
    for pattern in Advice.of(attributes).reason.split():
        reasons.setdefault(pattern, Advice.of(reason).reason)
