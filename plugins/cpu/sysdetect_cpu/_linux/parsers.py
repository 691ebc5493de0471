"""The kernel's small text formats. Each parser raises ValueError for anything else."""

import re
from functools import lru_cache
from typing import NamedTuple

from sysdetect.plugin import MAX_CPUS, parse_cpu_list

_SIZE_SHIFTS = {"K": 10, "M": 20, "G": 30}
_WORD = re.compile(r"[\w.+-]{1,64}", re.ASCII)


class MemInfo(NamedTuple):
    total: int | None = None
    unused: int | None = None
    available: int | None = None


def parse_mask(text: str) -> tuple[int, ...]:
    """The CPUs of a hexadecimal mask such as `00000001,00000003`."""
    mask, cpus = int(text.replace(",", ""), 16), []
    if mask < 0 or mask.bit_length() > MAX_CPUS:
        raise ValueError(f"past the limit of {MAX_CPUS} CPUs")
    while mask:
        cpus.append(cpu := mask.bit_length() - 1)
        mask ^= 1 << cpu
    return tuple(cpus[::-1])


def parse_count(text: str) -> int:
    if not 0 <= (number := int(text)) < 1 << 64:
        raise ValueError("out of range")
    return number


@lru_cache(maxsize=32)
def parse_positive(text: str) -> int | None:
    """Parse a count, or return None for the 0 that the kernel writes when it does not know."""
    return parse_count(text) or None


@lru_cache(maxsize=32)
def parse_size(text: str) -> int | None:
    """Parse a size such as `32K` into bytes."""
    shift = _SIZE_SHIFTS.get(text[-1:], 0)
    return parse_count(text[:-1] if shift else text) << shift or None


def parse_spaced_list(text: str) -> tuple[int, ...]:
    """The CPUs of a list as cpufreq writes it: `0 1 2`."""
    return parse_cpu_list(",".join(text.split()))


def parse_word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise ValueError("it holds no single word")
    return text


def parse_meminfo(text: str) -> MemInfo:
    """Parse /proc/meminfo or a node's meminfo into sizes in bytes."""
    memory = MemInfo(*(_amount(text, label) for label in ("MemTotal:", "MemFree:", "MemAvailable:")))
    if memory.total is None:
        raise ValueError("it has no MemTotal")
    return memory


def _amount(text: str, label: str) -> int | None:
    digits, unit, _ = text.partition(label)[2].lstrip().partition(" kB")
    return int(digits) << 10 if unit and len(digits) < 20 and digits.isdecimal() else None
