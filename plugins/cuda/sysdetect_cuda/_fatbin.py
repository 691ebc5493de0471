"""The headers of CUDA's fat binaries. NVIDIA does not document them; the tests compare with cuobjdump."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sysdetect.plugin import Section

PTX, SASS, LTO = 1, 2, 8

_MAGIC = 0xBA55ED50
_UNIT_HEADER, _ENTRY_HEADER = 16, 64
_SPECIFIC, _FAMILY, _COMPRESSED = 0x100000, 0x200000, 0x2000 | 0x8000
_MOST_TARGETS = 256
# Code without a function, as nvcc's link step adds, is smaller than this.
_SURELY_CODE = 4096
# It lacks these words.
_MARKS = {PTX: (b".entry", b".func"), SASS: (b".text.",)}
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d\d)\.")


class Target(NamedTuple):
    """What one entry was compiled for: sm_90a has the number 90 and the suffix a."""

    kind: int
    number: int
    suffix: str
    version: tuple[int, int]

    def __str__(self) -> str:
        prefix = {PTX: "compute", SASS: "sm", LTO: "lto"}.get(self.kind, f"kind{self.kind}")
        return f"{prefix}_{self.number}{self.suffix}"


# The targets of one source file.
Unit = frozenset[Target]


def read_units(sections: Iterable[Section], releases: set[int]) -> Counter[Unit]:
    """Count the units that hold functions, by their targets. Adds the major CUDA releases that they name."""
    units, seen = Counter[Unit](), dict[Target, Target]()
    for section in sections:
        for body in _bodies_in(section):
            unit, has_functions = set(), False
            for target, is_code in _entries_in(body, releases):
                unit.add(seen.setdefault(target, target))
                has_functions |= is_code
                if len(seen) > _MOST_TARGETS:
                    raise section.damaged(f"it names more than {_MOST_TARGETS} CUDA targets")
            if has_functions:
                units[frozenset(unit)] += 1
    return units


def _entries_in(body: Section, releases: set[int]) -> Iterator[tuple[Target, bool]]:
    offset = 0
    while offset < body.size:
        fields = body.unpack("<H2xIQ8xHHI8xQ8xQ", offset)
        kind, header_size, size, minor, major, number, flags, unpacked_size = fields
        if header_size < _ENTRY_HEADER or not size:
            raise body.damaged(f"no CUDA code begins at offset {body.start + offset}")
        payload = body.part(offset + header_size, size)
        suffix = "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else ""
        target = Target(kind, number, suffix, (major, minor))
        if flags & _COMPRESSED:
            yield target, unpacked_size > _empty_size_of(target)
        elif size < _SURELY_CODE:
            data = payload.read(0, size)
            releases.update(map(int, _RELEASE.findall(data)))
            yield target, kind not in _MARKS or any(mark in data for mark in _MARKS[kind])
        else:
            yield target, True
        offset += header_size + size


def _empty_size_of(target: Target) -> int:
    """Give the most that compressed code without a function unpacks to. Version 1.8 has more notes."""
    if target.kind == SASS:
        return 2600 if target.version >= (1, 8) else 1700
    return 80 if target.kind == PTX else 0


def _bodies_in(section: Section) -> Iterator[Section]:
    offset = 0
    while (offset := section.skip_padding(offset)) < section.size:
        magic, header_size, size = section.unpack("<I2xHQ", offset)
        if magic != _MAGIC or header_size < _UNIT_HEADER:
            raise section.damaged(f"no CUDA fat binary begins at offset {section.start + offset}")
        yield section.part(offset + header_size, size)
        offset += header_size + size
