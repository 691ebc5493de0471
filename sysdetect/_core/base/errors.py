"""The errors that callers can catch, and the one that names a wrong value's place."""

import reprlib
from collections.abc import Iterable

_LEAST_LIKENESS = 0.7
_MOST_LISTED = 10


class SysdetectError(Exception):
    """The base of every error that sysdetect raises."""


class UnknownNameError(SysdetectError, LookupError):
    """No device type or attribute has this name."""


class DeviceIndexError(SysdetectError, IndexError):
    """The index is not that of a device."""


class NoDeviceError(SysdetectError, LookupError):
    """The question was right, but no device answers to it. The message says why."""


class DetectionError(NoDeviceError):
    """The answer would rest on a type that failed or timed out."""


class InputError(SysdetectError, ValueError):
    """A file, sysroot, condition or argument cannot be used."""


def near_name(name: str, known: Iterable[str]) -> str | None:
    """Find the right name for a wrong one that is a slip of the hand."""
    import difflib

    spellings = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name[:100].lower(), spellings, n=1, cutoff=_LEAST_LIKENESS)
    return spellings[near[0]] if near else None


def unknown_name(what: str, name: object, known: Iterable[str]) -> UnknownNameError:
    """The error for a wrong name: with a right one that is near, or else with all, if they are few."""
    wrong, names = str(name)[:100].lower(), list(dict.fromkeys(known))
    longer = (right for right in names if len(wrong) > 1 and wrong in right.lower())
    if near := near_name(wrong, names) or min(longer, key=len, default=None):
        hint = f"; did you mean {near!r}?"
    else:
        hint = f"; there are {', '.join(names)}" if 0 < len(names) <= _MOST_LISTED else ""
    return UnknownNameError(f"unknown {what} {name!r}{hint}")


class Mismatch(Exception):
    """A value is not of its declared type. Its arguments are the steps to its place, and then the reason."""

    @classmethod
    def of(cls, expected: str, value: object) -> "Mismatch":
        return cls(f"expected {expected}, found {reprlib.repr(value)}")

    def __str__(self) -> str:
        return ": ".join(filter(None, (".".join(map(str, self.args[:-1])), str(self.args[-1]))))
