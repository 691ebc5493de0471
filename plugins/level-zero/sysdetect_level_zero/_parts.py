"""The GPUs that have matrix (XMX) units, and the parts whose data sheets we know."""

from collections.abc import Mapping
from typing import NamedTuple


class Architecture(NamedTuple):
    """Dense operations of one EU in a cycle."""

    matrix: Mapping[str, int]
    fp32: int | None = None
    fp64: int | None = None


XE_HPC = Architecture({"tf32": 256, "fp16": 512, "bf16": 512, "int8": 1024}, fp32=32, fp64=32)
# Its data sheets give the vector rate at another clock than the matrix rates.
XE_HPG = Architecture({"fp16": 128, "bf16": 128, "int8": 256})
XE2 = Architecture({"fp16": 256, "bf16": 256, "int8": 512}, fp32=32)

# Device ids are those of Intel's compute runtime. The Max 1550VG (0x0BD4) has its matrix units switched off.
BY_DEVICE_ID = {
    **dict.fromkeys((0x0B69, 0x0B6E, *range(0x0BD5, 0x0BDC)), XE_HPC),
    **dict.fromkeys(range(0x5690, 0x56C3), XE_HPG),
    **dict.fromkeys((0x64A0, *range(0xE202, 0xE224)), XE2),
}


class Part(NamedTuple):
    # A word of the driver's name for it.
    name: str
    device_ids: tuple[int, ...]
    architecture: Architecture
    # Of the whole card, as is the bandwidth.
    eu_count: int
    # At this clock its matrix rates come out as published. For Alchemist it is none of the card's.
    megahertz: int
    gigabytes_a_second: int | None
    source: str
    tile_count: int = 1


PARTS = (
    Part("Max 1550", (0x0BD5, 0x0BD6), XE_HPC, 1024, 1600, 3277, "Max Series product brief", tile_count=2),
    Part("Max 1100", (0x0BD9, 0x0BDA, 0x0BDB), XE_HPC, 448, 1550, 1229, "Max Series product brief"),
    # Its bandwidth depends on the size of its memory.
    Part("A770", (0x56A0,), XE_HPG, 512, 2000, None, "Intel's specifications"),
    Part("A750", (0x56A1,), XE_HPG, 448, 2000, 512, "Intel's specifications"),
    Part("B580", (0xE20B,), XE2, 160, 2850, 456, "Intel's specifications"),
    Part("B570", (0xE20C,), XE2, 144, 2750, 380, "Intel's specifications"),
)
