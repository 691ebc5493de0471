"""CPU sets in the kernel's list form, such as `0-23,48-71`."""

import operator
from collections.abc import Iterable
from itertools import groupby
from typing import SupportsIndex

# Eight times the most that Linux can be built for.
MAX_CPUS = 65536


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """The sorted CPU numbers of a list. Raises ValueError if it is garbled or past 65536 CPUs."""
    cpus: list[int] = []
    for part in text.split(",", MAX_CPUS) if text.strip() else ():
        start, dash, end = part.partition("-")
        first, last = int(start), int(end if dash else start)
        if last < first:
            raise ValueError("a CPU range runs backwards")
        if last >= MAX_CPUS or len(cpus) + last - first >= MAX_CPUS:
            raise ValueError(f"past the limit of {MAX_CPUS} CPUs")
        cpus.extend(range(first, last + 1))
    return tuple(sorted(set(cpus)))


def runs_of(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    runs = [list(run) for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])]
    return [(run[0][1], run[-1][1]) for run in runs]


def format_ranges(numbers: Iterable[int], most: int | None = None) -> str:
    """Numbers in list form. A long list is cut to `most` ranges by leaving out its middle."""
    parts = [str(first) if first == last else f"{first}-{last}" for first, last in runs_of(numbers)]
    if most and len(parts) > most + 1:
        parts[most - 1 : -1] = ["..."]
    return ",".join(parts)


def format_cpu_list(cpus: Iterable[SupportsIndex]) -> str:
    """CPU numbers in the kernel's list form."""
    return format_ranges(map(operator.index, cpus))
