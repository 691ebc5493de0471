"""How requests and replies cross a probe's pipes. Each import here is paid for by every probe."""

from __future__ import annotations

import marshal
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_SIZE = 16 << 20
# A driver may write to any descriptor, and marshal must never be given damaged bytes.
_MARKER = b"sysdetect-reply:"
_HEADER_SIZE = len(_MARKER) + 8
_SCALARS = {type(None), bool, int, float, complex, str, bytes}


def pack(value: object) -> bytes:
    """Raises TypeError for what is not plain data."""
    data = marshal.dumps(_plain(value))
    return _MARKER + len(data).to_bytes(4) + crc32(data).to_bytes(4) + data


def unpack(received: bytearray, max_size: int = MAX_SIZE) -> Any:
    """The value in a tuple, or None until all of it has come. Raises ValueError if it is damaged.

    Drops whatever came before it.
    """
    start = received.find(_MARKER)
    del received[: start if start >= 0 else -len(_MARKER)]
    if len(received) < _HEADER_SIZE:
        return None
    size, checksum = (int.from_bytes(received[end - 4 : end]) for end in (_HEADER_SIZE - 4, _HEADER_SIZE))
    if size <= max_size and len(received) < _HEADER_SIZE + size:
        return None
    data = received[_HEADER_SIZE : _HEADER_SIZE + size]
    if not 0 < size <= max_size or crc32(data) != checksum:
        raise ValueError("damaged")
    return (marshal.loads(data),)


def _plain(value: Any) -> Any:
    """marshal refuses subclasses, and would take any buffer, such as a ctypes number, for bytes."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        return {_plain(name): _plain(item) for name, item in value.items()}
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(value if {*map(type, value)} <= _SCALARS else map(_plain, value))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if hasattr(value, "__index__"):  # Such as NumPy's integers.
        return value.__index__()
    raise TypeError(f"{type(value).__name__} is not plain data")
