"""What runs in the child interpreter."""

from ctypes import Structure, c_char, c_uint32, c_uint64
from typing import Any

from sysdetect.driver import Library


class Info(Structure):
    _fields_ = (
        ("name", c_char * 64),
        ("address", c_char * 16),
        ("peer", c_char * 16),
        ("memory_size", c_uint64),
        ("tile_count", c_uint32),
        ("link_count", c_uint32),
    )


def ask(library: str) -> list[dict[str, Any] | None]:
    acme = Library(library)
    count = acme.get("acmeGetCount", c_uint32)  # A ctypes class stands for an output argument.
    return [acme.get("acmeGetInfo", index, Info) for index in range(count or 0)]
