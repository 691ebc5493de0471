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


def unknown_name(what: str, name: object, known: Iterable[str]) -> UnknownNameError:
    """The error for a wrong name: with a right one that is near, or else with all, if they are few."""
    import difflib

    wrong, spellings = str(name)[:100].lower(), {candidate.lower(): candidate for candidate in known}
    longer = sorted((right for right in spellings if len(wrong) > 1 and wrong in right), key=len)
    if near := difflib.get_close_matches(wrong, spellings, n=1, cutoff=_LEAST_LIKENESS) or longer:
        hint = f"; did you mean {spellings[near[0]]!r}?"
    else:
        hint = f"; there are {', '.join(spellings.values())}" if 0 < len(spellings) <= _MOST_LISTED else ""
    return UnknownNameError(f"unknown {what} {name!r}{hint}")


class Mismatch(Exception):
    """A value is not of its declared type. Its arguments are the steps to its place, and then the reason."""

    @classmethod
    def of(cls, expected: str, value: object) -> "Mismatch":
        return cls(f"expected {expected}, found {reprlib.repr(value)}")

    def __str__(self) -> str:
        return ": ".join(filter(None, (".".join(map(str, self.args[:-1])), str(self.args[-1]))))
