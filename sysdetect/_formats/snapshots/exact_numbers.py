"""Keeping large ids exact. jq and JavaScript hold numbers as doubles, so each stands as a text too."""

from collections.abc import Iterable, Iterator
from typing import Any

KEY = "exact_numbers"
_FIRST_INEXACT, _BEYOND_DOUBLES = 2**53, 2**1000


def with_exact_numbers(entry: dict[str, Any]) -> dict[str, Any]:
    numbers = sorted({holder[step] for holder, step in _large_numbers(entry) if type(holder[step]) is int})
    return entry | {KEY: list(map(str, numbers))} if numbers else entry


def restore_numbers(entry: dict[str, Any], exact: Iterable[int]) -> None:
    """Put back, in place, each number that was rounded."""
    numbers = {number for number in exact if abs(number) < _BEYOND_DOUBLES}
    by_double = {float(number): number for number in numbers}
    for holder, step in _large_numbers(entry) if numbers else ():
        if type(value := holder[step]) is float or value not in numbers:
            holder[step] = by_double.get(float(value), value)


def _large_numbers(holder: Any) -> Iterator[tuple[Any, Any]]:
    for step, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list | tuple):
            yield from _large_numbers(value)
        elif type(value) in (int, float) and _FIRST_INEXACT <= abs(value) < _BEYOND_DOUBLES:
            yield holder, step
