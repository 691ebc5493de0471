"""How old a shared reply may be."""

import os

from .errors import InputError

VARIABLE = "SYSDETECT_MAX_AGE"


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
