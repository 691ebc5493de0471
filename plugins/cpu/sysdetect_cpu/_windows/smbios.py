"""SMBIOS's memory devices, written as udev lists them. Serial numbers and all other tables are left out."""

import struct
from collections.abc import Iterator

# Windows puts the version and the length before the tables.
_HEADER_SIZE = 8
_MEMORY_DEVICE, _END = 17, 127
# The fields up to the extended speeds of SMBIOS 3.3. An older table is shorter, and reads as zeros there.
_FIELDS = struct.Struct("<10xHH2xBBB2xH5xIH50xII")
_UNKNOWN = 0xFFFF
_SEE_EXTENDED_SIZE, _IN_KIBIBYTES = 0x7FFF, 0x8000
# fmt: off
_TYPES = {
    0x03: "DRAM", 0x07: "RAM", 0x08: "ROM", 0x09: "Flash", 0x0A: "EEPROM", 0x0B: "FEPROM", 0x0C: "EPROM",
    0x0F: "SDRAM", 0x12: "DDR", 0x13: "DDR2", 0x14: "DDR2 FB-DIMM", 0x18: "DDR3", 0x1A: "DDR4", 0x1B: "LPDDR",
    0x1C: "LPDDR2", 0x1D: "LPDDR3", 0x1E: "LPDDR4", 0x1F: "Logical non-volatile device", 0x20: "HBM",
    0x21: "HBM2", 0x22: "DDR5", 0x23: "LPDDR5", 0x24: "HBM3", 0x25: "MRDIMM",
}
# fmt: on


def list_memory_devices(tables: bytes) -> str:
    devices = (_fields_of(body, texts) for body, texts in _structures(tables) if body[0] == _MEMORY_DEVICE)
    return "".join(
        f"E:MEMORY_DEVICE_{number}_{key}={value}\n"
        for number, fields in enumerate(devices)
        for key, value in fields.items()
        if value
    )


def _structures(tables: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    """Give the fixed part and the texts of each structure, until the end or the first that is cut."""
    start = _HEADER_SIZE
    while start + 4 <= len(tables) and tables[start] != _END and tables[start + 1] >= 4:
        texts_start = start + tables[start + 1]
        if (end := tables.find(b"\0\0", texts_start)) < 0:
            return
        yield tables[start:texts_start], tables[texts_start:end].split(b"\0")
        start = end + 2


def _fields_of(body: bytes, texts: list[bytes]) -> dict[str, object]:
    values = _FIELDS.unpack_from(body.ljust(_FIELDS.size, b"\0"))
    width, size, locator, bank, kind, rated, extended_size, speed, extended_rated, extended_speed = values

    def text(number: int) -> str:
        raw = texts[number - 1] if 0 < number <= len(texts) else b""
        return " ".join(raw.decode(errors="replace").split())

    return {
        "SIZE": _size_in_bytes(size, extended_size),
        "TYPE": _TYPES.get(kind),
        "LOCATOR": text(locator),
        "BANK_LOCATOR": text(bank),
        "DATA_WIDTH": None if width == _UNKNOWN else width,
        "SPEED_MTS": extended_rated if rated == _UNKNOWN else rated,
        "CONFIGURED_SPEED_MTS": extended_speed if speed == _UNKNOWN else speed,
    }


def _size_in_bytes(size: int, extended_mebibytes: int) -> int | None:
    if size == _UNKNOWN:
        return None
    if size == _SEE_EXTENDED_SIZE:
        return extended_mebibytes << 20
    return (size - _IN_KIBIBYTES) << 10 if size & _IN_KIBIBYTES else size << 20
