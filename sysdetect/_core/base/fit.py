"""Whether a value is of its declared type, just as it is."""

import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache, partial
from itertools import chain
from operator import attrgetter, call
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from .frozen import FrozenDict
from .record import Record, type_name

MAX_DEPTH = 32
_LIMIT = 10**4300  # Python neither prints nor reads a longer number.

_SCALAR_TESTS: dict[type, Callable[[Any], bool]] = {
    bool: lambda value: type(value) is bool,
    str: lambda value: type(value) is str,
    int: lambda value: type(value) is int and abs(value) < _LIMIT,
    # JSON has no NaN or infinity, and writers may drop a float's ".0".
    float: lambda value: type(value) in (int, float) and abs(value) <= sys.float_info.max,
}


def fits(value: object, annotation: Any) -> bool:
    """Raises TypeError for a type that no attribute may have."""
    return test_for(annotation)(value)


def all_fit(values: Sequence[object], annotation: Any) -> bool:
    return _test_for_many(annotation)(values)


@cache
def test_for(annotation: Any) -> Callable[[Any], bool]:
    origin, args = get_origin(annotation), get_args(annotation)
    if annotation is Any or annotation in _SCALAR_TESTS:
        return _SCALAR_TESTS.get(annotation, _is_plain)
    if (choices := choices_of(annotation)) is not None:
        return lambda value: any(type(value) is type(choice) and value == choice for choice in choices)
    if (inner := optional_of(annotation)) is not None:
        test = test_for(inner)
        return lambda value: value is None or test(value)
    if origin is tuple and args[-1] is ...:
        test_all = _test_for_many(args[0])
        return lambda value: type(value) is tuple and test_all(value)
    if origin is tuple:
        tests = [*map(test_for, args)]
        return lambda row: type(row) is tuple and len(row) == len(args) and all(map(call, tests, row))
    if origin is Mapping and args[0] is str:
        test_all = _test_for_many(args[1])
        return lambda value: _is_object(value) and test_all([*value.values()])
    if _is_record(annotation):
        test_all = _test_for_many(annotation)
        return lambda item: test_all([item])
    raise TypeError(f"an attribute cannot have the type {type_name(annotation)}")


@cache
def _test_for_many(annotation: Any) -> Callable[[Sequence[Any]], bool]:
    """Test values column by column, which spares a call for each number of a machine's CPU sets."""
    if annotation in (str, bool):
        return partial(_are_of, annotation)
    if (choices := choices_of(annotation)) and len(kinds := {*map(type, choices)}) == 1:
        return lambda values: {*map(type, values)} <= kinds and {*values} <= {*choices}
    if annotation is int:
        return lambda values: _are_of(int, values) and sum(map(abs, values)) < _LIMIT
    if (inner := optional_of(annotation)) is not None:
        test_all = _test_for_many(inner)
        return lambda values: test_all([value for value in values if value is not None])
    if get_origin(annotation) is tuple and get_args(annotation)[-1] is ...:
        test_all = _test_for_many(get_args(annotation)[0])
        return lambda rows: _are_of(tuple, rows) and test_all([*chain.from_iterable(rows)])
    if _is_record(annotation):
        columns = [(attrgetter(name), _test_for_many(key.type)) for name, key in annotation._keys.items()]
        columns.append((attrgetter("_extra"), partial(_are_of, NoneType)))
        return lambda items: (
            not items
            or (_are_of(annotation, items) and all(test_all([*map(get, items)]) for get, test_all in columns))
        )
    test = test_for(annotation)
    return lambda values: all(map(test, values))


def _is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Record)


def _are_of(kind: type, values: Sequence[Any]) -> bool:
    return {*map(type, values)} <= {kind}


def optional_of(annotation: Any) -> Any:
    """The `T` of `T | None`, else None."""
    args = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType) and len(args) == 2 and NoneType in args:
        return args[args[0] is NoneType]
    return None


def choices_of(annotation: Any) -> tuple[Any, ...] | None:
    """The values of a `Literal` or a string enum, else None."""
    if isinstance(annotation, type) and issubclass(annotation, Enum) and issubclass(annotation, str):
        return tuple(annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else None


def _is_object(value: Any) -> bool:
    return type(value) is FrozenDict and all(type(name) is str for name in value)


def _is_plain(value: Any, depth: int = 0) -> bool:
    if value is None:
        return True
    if type(value) is tuple or _is_object(value):
        items = value if type(value) is tuple else value.values()
        return all(depth < MAX_DEPTH and _is_plain(item, depth + 1) for item in items)
    return any(test(value) for test in _SCALAR_TESTS.values())
