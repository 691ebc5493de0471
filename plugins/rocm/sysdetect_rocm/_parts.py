"""The matrix units of each target, and the parts whose data sheets we know. Adding a part is adding a row."""

from typing import NamedTuple

# Dense operations of one CU in a cycle, from AMD's matrix instruction calculator and ROCm's documentation.
_CDNA3 = {"fp64": 256, "tf32": 1024, "fp16": 2048, "bf16": 2048, "fp8": 4096, "int8": 4096}
_RDNA3 = {"fp16": 512, "bf16": 512, "int8": 512}
_RDNA4 = {"fp16": 1024, "bf16": 1024, "fp8": 2048, "int8": 2048}
PER_CYCLE = {
    "gfx908": {"fp16": 1024, "bf16": 512, "int8": 1024},
    "gfx90a": {"fp64": 256, "fp16": 1024, "bf16": 1024, "int8": 1024},
    "gfx942": _CDNA3,
    "gfx950": {"fp64": 128, "fp16": 4096, "bf16": 4096, "fp8": 8192, "fp4": 16384, "int8": 8192},
    **dict.fromkeys(("gfx1100", "gfx1101", "gfx1102", "gfx1103"), _RDNA3),
    **dict.fromkeys(("gfx1150", "gfx1151", "gfx1152", "gfx1153"), _RDNA3),
    **dict.fromkeys(("gfx1200", "gfx1201"), _RDNA4),
}
# An export part, for which AMD publishes no rate.
EXPORT_NAME, EXPORT_DEVICE_IDS = "MI308", (0x74A2, 0x74A8, 0x74B6, 0x74BC)
# Several parts have each of these ids, and only their CUs tell them apart.
SHARED_DEVICE_IDS = (0x740C, 0x744C, 0x7550)


class Part(NamedTuple):
    # How the driver's name for it ends.
    name: str
    device_ids: tuple[int, ...]
    target: str
    cu_count: int
    # The data sheet's boost clock. For a Radeon, the kernel gives a lower one.
    megahertz: int
    gigabytes_a_second: int
    source: str


# Device ids are those of libdrm's amdgpu.ids. The driver shows each die of an MI250 as a GPU, and so do we.
PARTS = (
    Part("MI100", (0x738C, 0x738E), "gfx908", 120, 1502, 1229, "MI100 data sheet"),
    Part("MI210", (0x740F,), "gfx90a", 104, 1700, 1638, "MI210 data sheet"),
    Part("MI250", (0x740C,), "gfx90a", 104, 1700, 1638, "MI200 data sheet"),
    Part("MI250X", (0x7408, 0x740C), "gfx90a", 110, 1700, 1638, "MI200 data sheet"),
    Part("MI300A", (0x74A0, 0x74B4), "gfx942", 228, 2100, 5325, "MI300A data sheet"),
    Part("MI300X", (0x74A1, 0x74A9, 0x74B5, 0x74BD), "gfx942", 304, 2100, 5325, "MI300X data sheet"),
    Part("MI325X", (0x74A5,), "gfx942", 304, 2100, 6000, "MI325X data sheet"),
    Part("MI350X", (0x75A0, 0x75B0), "gfx950", 256, 2200, 8000, "MI350X data sheet"),
    Part("MI355X", (0x75A3, 0x75B3), "gfx950", 256, 2400, 8000, "MI355X data sheet"),
    Part("RX 7900 XTX", (0x744C,), "gfx1100", 96, 2500, 960, "AMD's specifications"),
    Part("RX 7900 XT", (0x744C,), "gfx1100", 84, 2400, 800, "AMD's specifications"),
    Part("RX 9070 XT", (0x7550,), "gfx1201", 64, 2970, 640, "AMD's specifications"),
    Part("RX 9070", (0x7550,), "gfx1201", 56, 2520, 640, "AMD's specifications"),
    Part("AI PRO R9700", (), "gfx1201", 64, 2920, 640, "AMD's specifications"),
)
