"""Whether a value is of its declared type. Most are, and this spares a detection the import of cattrs."""

import operator
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from .record import FrozenDict, Record, is_record, keys_of, type_name, values_of

Test = Callable[[Any], bool]

MAX_DEPTH = 32
_LIMIT = 10**4300  # Python neither prints nor reads a longer number.
_SCALAR_TESTS: dict[type, Test] = {
    bool: lambda value: type(value) is bool,
    str: lambda value: type(value) is str,
    int: lambda value: type(value) is int and abs(value) < _LIMIT,
    # JSON has no NaN or infinity, and writers may drop a float's ".0".
    float: lambda value: type(value) in (int, float) and abs(value) <= sys.float_info.max,
}


def fits(value: object, annotation: Any) -> bool:
    """Tell whether a value has its declared type. Raises TypeError for a type that no attribute may have."""
    return _test_for(annotation)(value)


def as_integer(value: Any) -> int | None:
    """Take an integer of any library, such as NumPy's. Gives None for anything else, and for a bool."""
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def optional_of(annotation: Any) -> Any:
    """Give the `T` of `T | None`, else None."""
    args = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType) and len(args) == 2 and NoneType in args:
        return args[1] if args[0] is NoneType else args[0]
    return None


def choices_of(annotation: Any) -> tuple[Any, ...] | None:
    """Give the values of a `Literal` or a string enum, else None."""
    if isinstance(annotation, type) and issubclass(annotation, Enum) and issubclass(annotation, str):
        return tuple(annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else None


@cache
def _test_for(annotation: Any) -> Test:
    origin, args = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return _is_plain
    if annotation in _SCALAR_TESTS:
        return _SCALAR_TESTS[annotation]
    if (choices := choices_of(annotation)) is not None:
        return partial(_is_among, choices)
    if (inner := optional_of(annotation)) is not None:
        test = _test_for(inner)
        return lambda value: value is None or test(value)
    if origin is tuple and args[-1] is ...:
        test = _test_for(args[0])
        return lambda value: type(value) is tuple and all(map(test, value))
    if origin is tuple:
        return partial(_is_row, [_test_for(arg) for arg in args])
    if origin is Mapping and args[0] is str:
        test = _test_for(args[1])
        return lambda value: _is_object(value) and all(map(test, value.values()))
    if is_record(annotation):
        return partial(_is_record, annotation, [_test_for(key.type) for key in keys_of(annotation).values()])
    raise TypeError(f"an attribute cannot have the type {type_name(annotation)}")


def _is_among(choices: tuple[Any, ...], value: Any) -> bool:
    return any(type(value) is type(choice) and value == choice for choice in choices)


def _is_row(tests: list[Test], row: Any) -> bool:
    return type(row) is tuple and len(row) == len(tests) and all(map(operator.call, tests, row))


def _is_record(cls: type[Record], tests: list[Test], item: Any) -> bool:
    return type(item) is cls and _is_row(tests, tuple(values_of(item).values()))


def _is_object(value: Any) -> bool:
    return type(value) is FrozenDict and all(type(name) is str for name in value)


def _is_plain(value: Any, depth: int = 0) -> bool:
    if value is None:
        return True
    if type(value) is tuple or _is_object(value):
        items = value if type(value) is tuple else value.values()
        return all(depth < MAX_DEPTH and _is_plain(item, depth + 1) for item in items)
    return any(test(value) for test in _SCALAR_TESTS.values())
