"""The headers of CUDA's fat binaries. NVIDIA does not document them; the tests compare with cuobjdump."""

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
# Where it is compressed, only its unpacked size shows that. Machine code of version 1.8 has more notes.
_EMPTY_SIZES = {PTX: 80, SASS: 1700}
_EMPTY_SIZE_SINCE_1_8 = 2600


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


def read_units(sections: Iterable[Section]) -> Counter[Unit]:
    """Count the units that hold functions, by their targets."""
    units, seen = Counter[Unit](), dict[Target, Target]()
    for section in sections:
        for body in _bodies_in(section):
            unit, has_functions = set(), False
            for target, is_code in _entries_in(body):
                unit.add(seen.setdefault(target, target))
                has_functions |= is_code
                if len(seen) > _MOST_TARGETS:
                    raise section.damaged(f"it names more than {_MOST_TARGETS} CUDA targets")
            if has_functions:
                units[frozenset(unit)] += 1
    return units


def _bodies_in(section: Section) -> Iterator[Section]:
    offset = 0
    while (offset := section.skip_padding(offset)) < section.size:
        magic, header_size, size = section.unpack("<I2xHQ", offset)
        if magic != _MAGIC or header_size < _UNIT_HEADER:
            raise section.damaged(f"no CUDA fat binary begins at offset {section.start + offset}")
        yield section.part(offset + header_size, size)
        offset += header_size + size


def _entries_in(body: Section) -> Iterator[tuple[Target, bool]]:
    offset = 0
    while offset < body.size:
        kind, header_size, size, minor, major, number, flags, unpacked_size = body.unpack(
            "<H2xIQ8xHHI8xQ8xQ", offset
        )
        if header_size < _ENTRY_HEADER or not size:
            raise body.damaged(f"no CUDA code begins at offset {body.start + offset}")
        payload = body.part(offset + header_size, size)
        suffix = "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else ""
        if flags & _COMPRESSED and kind == SASS and (major, minor) >= (1, 8):
            is_code = unpacked_size > _EMPTY_SIZE_SINCE_1_8
        elif flags & _COMPRESSED:
            is_code = unpacked_size > _EMPTY_SIZES.get(kind, 0)
        else:
            is_code = size >= _SURELY_CODE or _has_mark(payload, kind)
        yield Target(kind, number, suffix, (major, minor)), is_code
        offset += header_size + size


def _has_mark(payload: Section, kind: int) -> bool:
    data = payload.read(0, payload.size)
    return kind not in _MARKS or any(mark in data for mark in _MARKS[kind])
