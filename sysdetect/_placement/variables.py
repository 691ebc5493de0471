"""The variables that tell a command its share."""

from collections.abc import Mapping

from .._core.base.cpu_list import format_cpu_list
from .._core.base.record import keys_of
from .._core.model.answers import Share

THREADS = "OMP_NUM_THREADS"
# Holds the number of threads where it was we who chose it.
OWN_THREADS = "SYSDETECT_THREADS"
# The policy's own variables have the plain prefix.
_PREFIX = "SYSDETECT_SHARE_"
PLACED = "SYSDETECT_PLACED"
DEVICE_INDICES = f"{_PREFIX}DEVICE_INDICES"
SHARE_GPUS = f"{_PREFIX}GPUS"


def share_variables(share: Share) -> dict[str, str]:
    """An empty list is set too, so that no value of an outer share is left."""
    variables = {}
    for name, key in keys_of(Share).items():
        if name not in ("environment", "notes"):
            items = value if isinstance(value := getattr(share, name), tuple) else (value,)
            text = ",".join("" if item is None else str(item) for item in items)
            variables[_PREFIX + name.upper()] = format_cpu_list(items) if key.unit == "cpus" else text
    return variables


def threads_in(environment: Mapping[str, str]) -> int | None:
    """Read OMP_NUM_THREADS. Of a list for nested levels, the first counts."""
    first = environment.get(THREADS, "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and len(first) < 10 else None


def is_pinned(environment: Mapping[str, str]) -> bool:
    default = "true" if "OMP_PLACES" in environment else "false"
    return environment.get("OMP_PROC_BIND", default).lower() != "false"
