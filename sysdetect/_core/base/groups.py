"""Grouping and adding up."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def alike(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    return list(grouped(items, key).values())


def total(numbers: Iterable[int | None]) -> int | None:
    """Add numbers. The sum is unknown if any of them is."""
    listed = list(numbers)
    return None if None in listed else sum(filter(None, listed))
