"""hwloc's sets: 32-bit hexadecimal words, the highest first. Here a set is an integer's bits."""

import re
from collections.abc import Iterable
from functools import lru_cache

from ..._core.base.cpu_list import MAX_CPUS

_WORD = re.compile(r"(?:0x)?([0-9a-fA-F]{0,8})")
_BITS = re.compile("1")


# A core and each of its caches have one set.
@lru_cache(maxsize=1024)
def parse_bitmap(text: str) -> int:
    """Read a set. An empty word is zero, and the mark of an endless set is dropped."""
    words = text.removeprefix("0xf...f").lstrip(",").split(",")
    if len(words) > MAX_CPUS // 32:
        raise ValueError(f"a set goes beyond the limit of {MAX_CPUS} CPUs")
    mask = 0
    for place, word in enumerate(reversed(words)):
        if word:
            if not (match := _WORD.fullmatch(word)):
                raise ValueError(f"{word[:20]!r} is no word of a set")
            mask |= int(match[1] or "0", 16) << 32 * place
    return mask


def format_bitmap(mask: int) -> str:
    words = [mask >> shift & 0xFFFFFFFF for shift in range(0, mask.bit_length(), 32)] or [0]
    return ",".join(
        f"{word:#010x}" if word else "" if n else "0x0" for n, word in reversed([*enumerate(words)])
    )


def mask_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers) if 0 <= number < MAX_CPUS)


@lru_cache(maxsize=1024)
def members(mask: int) -> tuple[int, ...]:
    first = lowest(mask) if mask else 0
    return tuple(first + bit.start() for bit in _BITS.finditer(f"{mask >> first:b}"[::-1]))


def lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
