"""PAPI's names for device types and their attributes. Those of devices' attributes stand on the records."""

from collections.abc import Callable, Sequence

from .._base.errors import InputError
from .device_type import DeviceType

_ALL = "PAPI_DEV_TYPE_ENUM__ALL"
_TYPE_NAMES = {
    "PAPI_DEV_TYPE_ENUM__FIRST": "cpu",
    **{
        f"PAPI_DEV_TYPE_{kind}__{name.upper()}": name
        for kind in ("ENUM", "ID")
        for name in ("cpu", "cuda", "rocm")
    },
}


def status_text(handle: DeviceType) -> str:
    return handle.message or "Device Initialized"


TYPE_ATTRIBUTES: dict[str, Callable[[DeviceType], object]] = {
    "PAPI_DEV_TYPE_ATTR__INT_PAPI_ID": lambda handle: handle.id,
    "PAPI_DEV_TYPE_ATTR__INT_VENDOR_ID": lambda handle: handle.vendor_id,
    "PAPI_DEV_TYPE_ATTR__CHAR_NAME": lambda handle: handle.vendor,
    "PAPI_DEV_TYPE_ATTR__INT_COUNT": lambda handle: handle.count,
    "PAPI_DEV_TYPE_ATTR__CHAR_STATUS": status_text,
}


def own_type_names(names: Sequence[str]) -> tuple[str, ...]:
    """Each name once, with PAPI's masks spelt our way. No name stands for every type."""
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"a device type is named by a string, not by {wrong[0]!r}")
    own = tuple(dict.fromkeys(_TYPE_NAMES.get(name, name) for name in names))
    return () if _ALL in own else own
