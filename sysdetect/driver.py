"""Calling a vendor's C library from a probe. Importing this costs a probe nothing but ctypes."""

from __future__ import annotations

import ctypes
import os
import sys

TYPE_CHECKING = False  # Importing typing would add a third to a probe's start-up.
if TYPE_CHECKING:
    from typing import Any

__all__ = ["Library"]

_MOST_ITEMS = 4096


class _LoadError(ImportError):
    """Tells a driver that does not load from a plugin's own failed import."""


class Library:
    """A shared library whose functions return 0 for success.

    Raises ImportError if it does not load, which makes the probe's status `no_driver`.
    """

    # What the last function returned, or None if the library lacked it.
    last_status: int | None = None

    def __init__(self, name: str) -> None:
        try:
            self._library = ctypes.CDLL(name)
        except OSError as error:
            raise _LoadError(str(error), name=name) from None

    @classmethod
    def if_loaded(cls, *names: str) -> Library | None:
        """The first of these libraries that this process has loaded already."""
        return next((cls(name) for name in names if _is_loaded(name)), None)

    def has(self, function: str) -> bool:
        """Whether the library has a function. An older driver may lack it, or its name may be misspelt."""
        return hasattr(self._library, function)

    def call(self, function: str, *args: object) -> int | None:
        """A function's status, or None if the library lacks it. An int may be a 64-bit handle."""
        target = getattr(self._library, function, None)
        self.last_status = None if target is None else int(target(*map(_widened, args)))
        return self.last_status

    def text(self, function: str, *args: object) -> str | None:
        """What a function returns as a `const char *`, or None if that is NULL or the function is missing."""
        if not self.has(function):
            return None
        target = self._library[function]  # A new object, so that `call` still takes its result for a status.
        target.restype = ctypes.c_char_p
        result: bytes | None = target(*map(_widened, args))
        return None if result is None else result.decode(errors="replace")

    def get(self, function: str, *args: object) -> Any:
        """What a function writes to its output arguments, or None if it fails or is missing.

        A ctypes class among the arguments stands for a pointer to an output of that type. Character
        arrays come back as text, other arrays as tuples, structures as dicts; several outputs as a tuple.
        A structure's `__init__` sets the fields that the function reads, such as its type or size.
        """
        status, values = self._with_outputs(function, args)
        return values if status == 0 else None

    def fill(self, function: str, *args: object) -> Any:
        """As `get`, for a function that returns nothing. Gives None only if it is missing."""
        status, values = self._with_outputs(function, args)
        return None if status is None else values

    def _with_outputs(self, function: str, args: tuple[object, ...]) -> tuple[int | None, Any]:
        outputs = {place: arg() for place, arg in enumerate(args) if isinstance(arg, type)}
        passed = [ctypes.byref(outputs[place]) if place in outputs else arg for place, arg in enumerate(args)]
        status, values = self.call(function, *passed), tuple(map(_plain, outputs.values()))
        return status, values[0] if len(values) == 1 else values

    def get_list(self, function: str, *args: object, of: Any) -> list[Any] | None:
        """The items of a function that ends in `uint32_t *count, T *items`; None if it fails or is missing.

        It is called for the count, and then for the items. Each is made and comes back as an output of `get`.
        """
        count = ctypes.c_uint32(0)
        # Some libraries tell the count along with an error for the missing room.
        status = self.call(function, *args, ctypes.byref(count), None)
        if not count.value:
            return [] if status == 0 else None
        if count.value > _MOST_ITEMS:
            raise ValueError(f"{function} claims {count.value} items")
        # An array runs no `__init__` of its own accord.
        items = (of * count.value)()
        outputs = [of.from_buffer(items, place * ctypes.sizeof(of)) for place in range(count.value)]
        for output in outputs:
            output.__init__()
        if self.call(function, *args, ctypes.byref(count), items) != 0:
            return None
        return [_plain(output) for output in outputs[: count.value]]


def _is_loaded(name: str) -> bool:
    """Asking loads nothing."""
    if sys.platform == "win32":
        return bool(ctypes.WinDLL("kernel32").GetModuleHandleW(name))
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _widened(arg: object) -> object:
    """ctypes cuts every int to a C int, and takes neither a float nor an integer of NumPy's."""
    if isinstance(arg, float):
        return ctypes.c_double(arg)
    if hasattr(arg, "__index__") and not hasattr(arg, "__len__"):
        arg = arg.__index__()
    if not isinstance(arg, int) or -(1 << 31) <= arg < 1 << 31:
        return arg
    return ctypes.c_size_t(arg) if 0 < arg < 1 << 32 else ctypes.c_uint64(arg)


def _plain(output: Any) -> Any:
    if isinstance(output, ctypes.Structure):
        return {field[0]: _plain(getattr(output, field[0])) for field in output._fields_}
    value = getattr(output, "value", output)
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return tuple(value) if isinstance(value, ctypes.Array) else value
