"""Bin packing: cutting items into shares of given sizes, so that few straddle the groups of the items.

The groups are the bins. An exact fit is tried first, and else first fit, in both orders of size.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import TypeVar

from ..._core.base.groups import grouped

T = TypeVar("T")


def even_sizes(total: int, count: int) -> list[int]:
    return [total // count + (number < total % count) for number in range(count)]


def pack(
    items: Sequence[T], sizes: Sequence[int], levels: Sequence[Callable[[T], Hashable]]
) -> list[list[T]]:
    """Cut items into shares, whose sizes add up to them. Levels tell an item's groups, outermost first."""
    if not levels or not items:
        rest = iter(items)
        return [list(islice(rest, size)) for size in sizes]
    groups = list(grouped(items, levels[0]).values())
    if len(groups) == 1:
        return pack(items, sizes, levels[1:])
    shares: dict[int, list[T]] = {}
    left_over: list[T] = []
    for group, members in zip(groups, _whole_shares(list(map(len, groups)), sizes), strict=True):
        own = [sizes[member] for member in members]
        *parts, spare = pack(group, [*own, len(group) - sum(own)], levels[1:])
        shares.update(zip(members, parts, strict=True))
        left_over += spare
    rest = iter(left_over)
    return [shares.get(member) or list(islice(rest, size)) for member, size in enumerate(sizes)]


def _whole_shares(rooms: list[int], sizes: Sequence[int]) -> list[list[int]]:
    """Choose the shares that lie wholly in each group."""
    members = [member for member, size in enumerate(sizes) if size]
    if exact := _exact_fit(rooms, sizes, members):
        return exact
    orders = (sorted(members, key=sizes.__getitem__, reverse=way) for way in (True, False))
    return max((_first_fit(rooms, sizes, order) for order in orders), key=lambda fit: sum(map(len, fit)))


def _exact_fit(rooms: list[int], sizes: Sequence[int], members: list[int]) -> list[list[int]] | None:
    """Fill every group exactly, if sizes differ by one at most. A range of counts of shares does it."""
    small = min(sizes[member] for member in members)
    counts, most = [-(-room // (small + 1)) for room in rooms], [room // small for room in rooms]
    fits = all(map(int.__le__, counts, most)) and sum(counts) <= len(members) <= sum(most)
    if not fits or max(sizes) > small + 1:
        return None
    for _ in range(len(members) - sum(counts)):
        counts[max(range(len(rooms)), key=lambda group: most[group] - counts[group])] += 1
    smalls, larges = (iter([m for m in members if sizes[m] == size]) for size in (small, small + 1))
    return [
        [*islice(larges, room - count * small), *islice(smalls, count * (small + 1) - room)]
        for room, count in zip(rooms, counts, strict=True)
    ]


def _first_fit(rooms: list[int], sizes: Sequence[int], order: list[int]) -> list[list[int]]:
    free, placed = list(rooms), [list[int]() for _ in rooms]
    for member in order:
        if (group := next((g for g, room in enumerate(free) if room >= sizes[member]), None)) is not None:
            free[group] -= sizes[member]
            placed[group].append(member)
    return placed
