"""Whether a value is of its declared type. Most are, and this spares a detection the import of cattrs."""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache, partial
from itertools import chain
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from .record import FrozenDict, Record, is_record, keys_of, type_name, undeclared_values

# Tests a whole column of values at once, which spares a call for each number of a machine's CPU sets.
Test = Callable[[Sequence[Any]], bool]

MAX_DEPTH = 32
_LIMIT = 10**4300  # Python neither prints nor reads a longer number.
_SCALAR_TESTS: dict[type, Test] = {
    bool: lambda values: _are_of(values, bool),
    str: lambda values: _are_of(values, str),
    int: lambda values: _are_of(values, int) and max(map(abs, values), default=0) < _LIMIT,
    # JSON has no NaN or infinity, and writers may drop a float's ".0".
    float: lambda values: _are_of(values, int, float) and all(abs(n) <= sys.float_info.max for n in values),
}


def fits(value: object, annotation: Any) -> bool:
    """Tell whether a value has its declared type. Raises TypeError for a type that no attribute may have."""
    return _test_for(annotation)([value])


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
        return lambda values: all(map(_is_plain, values))
    if annotation in _SCALAR_TESTS:
        return _SCALAR_TESTS[annotation]
    if (choices := choices_of(annotation)) is not None:
        return partial(_are_among, choices)
    if (inner := optional_of(annotation)) is not None:
        test = _test_for(inner)
        return lambda values: test([value for value in values if value is not None])
    if origin is tuple and args[-1] is ...:
        test = _test_for(args[0])
        return lambda rows: _are_of(rows, tuple) and test(list(chain.from_iterable(rows)))
    if origin is tuple:
        return partial(_are_rows, [_test_for(arg) for arg in args])
    if origin is Mapping and args[0] is str:
        test = _test_for(args[1])
        return lambda rows: all(_is_object(row) and test(list(row.values())) for row in rows)
    if is_record(annotation):
        tests = {name: _test_for(key.type) for name, key in keys_of(annotation).items()}
        return partial(_are_records, annotation, tests)
    raise TypeError(f"an attribute cannot have the type {type_name(annotation)}")


def _are_of(values: Sequence[Any], *types: type) -> bool:
    return set(map(type, values)).issubset(types)


def _are_among(choices: tuple[Any, ...], values: Sequence[Any]) -> bool:
    typed_choices = [(type(choice), choice) for choice in choices]
    return all((type(value), value) in typed_choices for value in values)


def _are_rows(tests: list[Test], rows: Sequence[Any]) -> bool:
    have_shape = all(type(row) is tuple and len(row) == len(tests) for row in rows)
    return have_shape and all(map(operator.call, tests, zip(*rows, strict=True)))


def _are_records(cls: type[Record], tests: dict[str, Test], items: Sequence[Any]) -> bool:
    if not _are_of(items, cls) or any(map(undeclared_values, items)):
        return False
    return not items or all(test(list(map(operator.attrgetter(name), items))) for name, test in tests.items())


def _is_object(value: Any) -> bool:
    return type(value) is FrozenDict and _are_of(list(value), str)


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) is tuple or _is_object(value):
        items = value if type(value) is tuple else value.values()
        return all(depth < MAX_DEPTH and _is_plain(item, depth + 1) for item in items)
    return value is None or (type(value) in _SCALAR_TESTS and _SCALAR_TESTS[type(value)]([value]))
