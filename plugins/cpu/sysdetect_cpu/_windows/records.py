"""The buffer of GetLogicalProcessorInformationEx(RelationAll), in its 64-bit layout."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from sysdetect.plugin import MAX_CPUS

CpuSet = tuple[int, ...]

GROUP_SIZE = 64
# Windows runs on at most 2,048 CPUs, whose records take a third of this.
MAX_BUFFER_SIZE = 2 << 20

_CORE, _NODE, _CACHE, _PACKAGE, _GROUPS, _WHOLE_NODE = 0, 1, 2, 3, 4, 6
_HEADER = struct.Struct("<II")
# Each record's fields up to its list, whose length is the last of them.
_PROCESSOR_FIELDS = struct.Struct("<9xB20xH")
_NODE_FIELDS = struct.Struct("<8xI18xH")
_CACHE_FIELDS = struct.Struct("<8xBBHII18xH")
_GROUPS_FIELDS = struct.Struct("<10xH20x")
_MASK = struct.Struct("<QH6x")
_GROUP = struct.Struct("<xB38xQ")


class CoreRecord(NamedTuple):
    cpus: CpuSet
    efficiency_class: int


class NodeRecord(NamedTuple):
    cpus: CpuSet
    id: int


class CacheRecord(NamedTuple):
    cpus: CpuSet
    level: int
    ways: int
    line_size: int
    size: int
    type: int


class Records(NamedTuple):
    active: list[CpuSet]
    packages: list[CpuSet]
    cores: list[CoreRecord]
    nodes: list[NodeRecord]
    caches: list[CacheRecord]


def cpus_of(group: int, mask: int) -> CpuSet:
    return tuple(GROUP_SIZE * group + bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def parse_records(buffer: bytes) -> Records:
    """Parse the buffer, or raise ValueError. Dies, modules and relations of later systems are skipped."""
    if len(buffer) > MAX_BUFFER_SIZE:
        raise ValueError(f"it is larger than the limit of {MAX_BUFFER_SIZE >> 20} MiB")
    records = Records([], [], [], [], [])
    for offset, relation, record in _split(buffer):
        try:
            _add(records, relation, record)
        except ValueError as error:
            raise ValueError(f"the record at byte {offset} {error}") from None
    return records


def _split(buffer: bytes) -> Iterator[tuple[int, int, bytes]]:
    offset = 0
    while left := len(buffer) - offset:
        if left < _HEADER.size:
            raise ValueError(f"it ends within the header of the record at byte {offset}")
        relation, size = _HEADER.unpack_from(buffer, offset)
        if not _HEADER.size <= size <= left:
            raise ValueError(f"the record at byte {offset} gives its size as {size}, with {left} bytes left")
        yield offset, relation, buffer[offset : offset + size]
        offset += size


def _add(records: Records, relation: int, record: bytes) -> None:
    if relation == _CORE:
        records.cores.append(CoreRecord(*_unpack_with_cpus(record, _PROCESSOR_FIELDS)))
    elif relation == _PACKAGE:
        records.packages.append(_unpack_with_cpus(record, _PROCESSOR_FIELDS)[0])
    elif relation in (_NODE, _WHOLE_NODE):
        records.nodes.append(NodeRecord(*_unpack_with_cpus(record, _NODE_FIELDS)))
    elif relation == _CACHE:
        records.caches.append(CacheRecord(*_unpack_with_cpus(record, _CACHE_FIELDS)))
    elif relation == _GROUPS:
        records.active.append(_active_cpus(record))


def _unpack_with_cpus(record: bytes, fields: struct.Struct) -> tuple[Any, ...]:
    values, masks = _unpack(record, fields, _MASK)
    # The group of an empty mask is undefined.
    return _cpus_of_masks([(group, mask) for mask, group in masks if mask]), *values


def _active_cpus(record: bytes) -> CpuSet:
    _, groups = _unpack(record, _GROUPS_FIELDS, _GROUP)
    for group, (count, mask) in enumerate(groups):
        if count != mask.bit_count():
            raise ValueError(f"counts {count} CPUs in group {group}, whose mask has {mask.bit_count()}")
    return _cpus_of_masks([(group, mask) for group, (_, mask) in enumerate(groups)])


def _unpack(
    record: bytes, fields: struct.Struct, entry: struct.Struct
) -> tuple[list[int], list[tuple[int, ...]]]:
    if len(record) < fields.size + entry.size:
        raise ValueError(f"has {len(record)} bytes, too few for its kind")
    *values, count = fields.unpack_from(record)
    # Older systems give a node or cache one mask, and leave the count at 0.
    end = fields.size + max(count, 1) * entry.size
    if end > len(record):
        raise ValueError(f"counts {count} groups, which its {len(record)} bytes cannot hold")
    return values, list(entry.iter_unpack(record[fields.size : end]))


def _cpus_of_masks(masks: list[tuple[int, int]]) -> CpuSet:
    if (last := max((group for group, _ in masks), default=0)) >= MAX_CPUS // GROUP_SIZE:
        raise ValueError(f"names group {last}, beyond the limit of {MAX_CPUS:,} CPUs")
    return tuple(sorted({cpu for group, mask in masks for cpu in cpus_of(group, mask)}))
