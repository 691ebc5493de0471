"""The headers of Clang's offload bundles, plain or compressed, in which HIP stores its code."""

import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterator

from sysdetect.plugin import Section

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC, _COMPRESSED_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
# For each version of a compressed bundle: the layout of its total and unpacked sizes, and its header's size.
_COMPRESSED_HEADERS = {2: ("<II", 24), 3: ("<QQ", 32)}
_ZLIB, _ZSTD = 0, 1
_MOST_ENTRIES, _LONGEST_NAME = 256, 200
_LONGEST_HEADER = 32 + _MOST_ENTRIES * (24 + _LONGEST_NAME)
_CHUNK = 8192
# Such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-. The host's entry has no target.
_TARGET = re.compile(r"-((?:gfx[\w-]+|amdgcnspirv)(?::\w+[+-])*)$", re.ASCII)


class UnknownFormatError(Exception):
    """A bundle is compressed in a way that is not known here."""


def bundles_in(section: Section) -> Iterator[frozenset[str]]:
    """Give the targets of each bundle. There is one for each source file."""
    offset = 0
    while (offset := section.skip_padding(offset)) < section.size:
        rest = section.part(offset, section.size - offset)
        is_compressed = rest.read_up_to(0, 4) == _COMPRESSED_MAGIC
        targets, size = _read_compressed(rest) if is_compressed else _read_header(rest, rest.read, rest.size)
        yield targets
        offset += size


def _read_header(place: Section, read: Callable[[int, int], bytes], room: int) -> tuple[frozenset[str], int]:
    """Give a bundle's targets and its size."""
    magic, count = struct.unpack("<24sQ", read(0, 32))
    if magic != _MAGIC or not 0 < count <= _MOST_ENTRIES:
        raise place.damaged(f"no HIP bundle begins at offset {place.start}")
    targets, offset, end = set(), 32, 0
    for _ in range(count):
        start, size, name_size = struct.unpack("<QQQ", read(offset, 24))
        if name_size > _LONGEST_NAME or start + size > room:
            raise place.damaged(f"an entry lies outside the HIP bundle at offset {place.start}")
        if size and (match := _TARGET.search(read(offset + 24, name_size).decode(errors="replace"))):
            targets.add(match[1])
        offset += 24 + name_size
        end = max(end, start + size, offset)
    return frozenset(targets), end


def _read_compressed(rest: Section) -> tuple[frozenset[str], int]:
    version, method = rest.unpack("<HH", 4)
    if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
        raise UnknownFormatError(f"version {version}, method {method}")
    layout, header_size = _COMPRESSED_HEADERS[version]
    size, unpacked_size = rest.unpack(layout, 8)
    start = _unpack_start(rest.part(header_size, size - header_size), method, unpacked_size)

    def read(offset: int, size: int) -> bytes:
        if offset + size > len(start):
            raise rest.damaged(f"the HIP bundle at offset {rest.start} unpacks to too little")
        return start[offset : offset + size]

    return _read_header(rest, read, unpacked_size)[0], size


def _unpack_start(packed: Section, method: int, unpacked_size: int) -> bytes:
    unpacker = zstd.ZstdDecompressor() if method == _ZSTD else zlib.decompressobj()
    wanted, start = min(unpacked_size, _LONGEST_HEADER), b""
    packed.file.spend(wanted // _CHUNK)
    for offset in range(0, packed.size, _CHUNK):
        if len(start) >= wanted or unpacker.eof:
            break
        try:
            start += unpacker.decompress(packed.read_up_to(offset, _CHUNK), wanted - len(start))
        except (zstd.ZstdError, zlib.error) as error:
            raise packed.damaged(f"a HIP bundle does not unpack ({error})") from None
    return start
