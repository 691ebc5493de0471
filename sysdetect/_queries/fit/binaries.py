"""The sections and needed libraries of ELF and PE files, and of the members of static libraries."""

import contextlib
import os
import struct
from collections.abc import Iterator

from ..._core.base.errors import InputError
from ..._core.model.builds import Binary, OpenFile, Section

_ELF, _PE, _ARCHIVE = b"\x7fELF", b"MZ", b"!<arch>\n"
# The rest of the identification: 64 bits, little-endian. No other host has GPU code that a plugin reads.
_ELF_64 = _ELF + b"\x02\x01"
_ELF_SECTION = struct.Struct("<II16xQQI20x")
_ET_REL, _SHT_DYNAMIC, _SHT_NOBITS, _SHN_XINDEX, _DT_NEEDED = 1, 6, 8, 0xFFFF, 1
_COFF_MACHINES = (b"\x64\x86", b"\x64\xaa")
_BIG_COFF = b"\0\0\xff\xff\x02\0"
_PE32_PLUS = 0x20B
_LONGEST_NAME = 256
# A compiler can give each function several of these.
_ORDINARY = (b".text", b".rela", b".data.", b".rodata.", b".bss", b".group", b".gcc_except", b".debug")

_ADVICE = {b"PK": "; install or unpack it first", b"!<thin>": "; name the members of this thin archive"}

_Sections = dict[str, list[Section]]


class NotBinaryError(InputError):
    """The file is of another kind, such as a script."""


@contextlib.contextmanager
def open_binary(path: str) -> Iterator[Binary]:
    """Read a file's table of sections. Their contents can be read until the block ends."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise NotBinaryError(f"{path} is not a regular file; for a package, give its name and --python")
        with open(path, "rb", buffering=0) as stream:
            yield _read(Section(OpenFile(path, stream), 0, os.fstat(stream.fileno()).st_size))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read(file: Section) -> Binary:
    start, sections = file.read_up_to(0, 8), _Sections()
    if start.startswith(_PE):
        return _read_pe(file)
    if start == _ARCHIVE:
        for member in _members_of(file):
            _add_object(member, sections)
        return Binary(sections=sections, is_linked=False)
    if not start.startswith((_ELF, _BIG_COFF, *_COFF_MACHINES)):
        advice = next((text for magic, text in _ADVICE.items() if start.startswith(magic)), "")
        raise NotBinaryError(f"{file.file.name} is no program or library of Linux or Windows{advice}")
    needed = _add_object(file, sections)
    is_linked = start.startswith(_ELF) and file.unpack("<H", 16)[0] != _ET_REL
    return Binary(sections=sections, needed=needed, is_linked=is_linked)


def _members_of(archive: Section) -> Iterator[Section]:
    offset = len(_ARCHIVE)
    while offset < archive.size:
        name, size, end = archive.unpack("16s32x10s2s", offset)
        if end != b"`\n" or not size.strip().isdigit():
            raise archive.damaged(f"no member begins at offset {offset}")
        member = archive.part(offset + 60, int(size))
        if name.rstrip() not in (b"/", b"//", b"/SYM64/"):  # The tables of symbols and of names.
            yield member
        offset += 60 + member.size + member.size % 2


def _add_object(file: Section, sections: _Sections) -> tuple[str, ...]:
    """Add the sections of an ELF or COFF file, and give the libraries that it needs."""
    start = file.read_up_to(0, 6)
    if start == _ELF_64:
        return _add_elf(file, sections)
    if start == _BIG_COFF:
        count, symbols, symbol_count = file.unpack("<III", 44)
        _add_coff(file, file.read(56, count * 40), symbols + symbol_count * 20, sections)
    elif start.startswith(_COFF_MACHINES):
        count, symbols, symbol_count = file.unpack("<H4xII", 2)
        _add_coff(file, file.read(20, count * 40), symbols + symbol_count * 18, sections)
    return ()


def _add_elf(file: Section, sections: _Sections) -> tuple[str, ...]:
    table, count, names_index = file.unpack("<Q12xHH", 40)
    if not table:
        return ()
    # Numbers that do not fit in 16 bits are in the first entry.
    *_, large_count, large_index = file.unpack(_ELF_SECTION.format, table)
    headers = list(_ELF_SECTION.iter_unpack(file.read(table, (count or large_count) * _ELF_SECTION.size)))
    file.file.spend(len(headers) // 8)

    def contents_of(index: int) -> Section:
        if not 0 < index < len(headers) or not headers[index][3]:
            raise file.damaged("a table of names is missing")
        return file.part(*headers[index][2:4])

    name_table = contents_of(large_index if names_index == _SHN_XINDEX else names_index)
    names, needed = name_table.read(0, name_table.size), []
    for name_offset, kind, offset, size, link in headers[1:]:
        if names.startswith(_ORDINARY, name_offset):
            continue
        section = file.part(0, 0) if kind == _SHT_NOBITS else file.part(offset, size)
        _add(sections, names[name_offset : name_offset + _LONGEST_NAME], section)
        if kind == _SHT_DYNAMIC:
            entries = struct.iter_unpack("<qQ", section.read(0, section.size // 16 * 16))
            needed += [_text_at(contents_of(link), value) for tag, value in entries if tag == _DT_NEEDED]
    return tuple(needed)


def _add_coff(file: Section, table: bytes, long_names: int, sections: _Sections) -> None:
    file.file.spend(len(table) // 40 // 8)
    for name, size, offset in struct.iter_unpack("<8s8xII16x", table):
        if (number := name[1:].rstrip(b"\0")).isdigit() and name.startswith(b"/"):
            name = file.read_up_to(long_names + int(number), _LONGEST_NAME)
        if offset and not name.startswith(_ORDINARY):
            _add(sections, name, file.part(offset, size))


def _read_pe(file: Section) -> Binary:
    (header,) = file.unpack("<I", 0x3C)
    signature, count, optional_size, magic = file.unpack("<4s2xH12xH2xH", header)
    if signature != b"PE\0\0":
        raise file.damaged("its PE header is missing")
    table = file.read(header + 24 + optional_size, count * 40)
    (imports,) = file.unpack("<I", header + 24 + (120 if magic == _PE32_PLUS else 104))
    sections, by_address = _Sections(), {}
    for name, used_size, address, size, offset in struct.iter_unpack("<8sIIII16x", table):
        by_address[address] = file.part(offset, size).part(0, min(size, used_size or size))
        _add(sections, name, by_address[address])
    return Binary(sections=sections, needed=tuple(_imports_of(file, by_address, imports)))


def _imports_of(file: Section, by_address: dict[int, Section], address: int) -> Iterator[str]:
    def locate(address: int) -> tuple[Section, int]:
        file.file.spend(len(by_address) // 8)
        for start, section in by_address.items():
            if start <= address < start + section.size:
                return section, address - start
        raise file.damaged("its table of imports lies in no section")

    if address:
        table, offset = locate(address)
        while name_address := table.unpack("<12xI4x", offset)[0]:
            yield _text_at(*locate(name_address))
            offset += 20


def _add(sections: _Sections, name: bytes, section: Section) -> None:
    section.file.spend(2)
    sections.setdefault(_text(name), []).append(section)


def _text_at(section: Section, offset: int) -> str:
    return _text(section.read_up_to(offset, _LONGEST_NAME))


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
