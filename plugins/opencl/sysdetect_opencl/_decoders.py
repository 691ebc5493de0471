"""From the bytes of an OpenCL answer to a value, spelt as `clinfo --raw` spells it."""

import struct
import sys
from collections.abc import Callable, Mapping
from typing import Any

from sysdetect.plugin import PciAddress

Decoder = Callable[[bytes], Any]

_PCIE_TOPOLOGY = 1


def text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace").strip()


def number(data: bytes) -> int:
    """Decode a number of whatever width the driver answered with."""
    if len(data) not in (4, 8):
        raise ValueError(f"a number of {len(data)} bytes")
    return int.from_bytes(data, sys.byteorder)


def flag(data: bytes) -> bool:
    return bool(number(data))


def sizes(data: bytes) -> tuple[int, ...]:
    return _items("N", data)


def uints(data: bytes) -> tuple[int, ...]:
    return _items("I", data)


def named_versions(data: bytes) -> tuple[str, ...]:
    return tuple(f"{text(name)}:{version:#x}" for version, name in struct.iter_unpack("I64s", data))


def luid(data: bytes) -> str:
    return "-".join(part.hex() for part in struct.unpack("2s6s", data))


def pci_bus_info(data: bytes) -> str:
    return f"PCI-E, {PciAddress(*struct.unpack('4I', data))}"


def amd_topology(data: bytes) -> str:
    """Decode AMD's address. It holds no PCI domain, and clinfo writes 0 there."""
    kind, *place = struct.unpack("I17x3B", data)
    return f"PCI-E, {PciAddress(0, *place)}" if kind == _PCIE_TOPOLOGY else "(n/a)"


def bits(pattern: str, names: str, ignoring: int = 0) -> Decoder:
    """The names of a bit field, from bit 0 up. A bit without a name is shown as its number."""
    known = {1 << place: pattern.format(name) for place, name in enumerate(names.split())}

    def decode(data: bytes) -> tuple[str, ...]:
        value = number(data) & ~ignoring
        return tuple(known.get(1 << n, hex(1 << n)) for n in range(value.bit_length()) if value >> n & 1)

    return decode


def choice(names: Mapping[int, str]) -> Decoder:
    return lambda data: names.get(number(data), hex(number(data)))


def choices(code: str, names: Mapping[int, str]) -> Decoder:
    """A list of enum values, each of the width of a `struct` code."""
    return lambda data: tuple(names.get(item, hex(item)) for item in _items(code, data))


def _items(code: str, data: bytes) -> tuple[int, ...]:
    return tuple(item for (item,) in struct.iter_unpack(code, data))
