"""The parts whose data sheets we know. Adding a part is adding a row.

The compute capability does not fix the matrix rate, and no driver tells it: an L40 has half of an L40S's.
"""

from collections.abc import Mapping
from typing import NamedTuple

# Dense operations of one SM in a cycle, with FP32 accumulation. Data sheets print the sparse double.
VOLTA = {"fp16": 1024}
TURING = {"fp16": 1024, "int8": 2048}
GA100 = {"fp64": 128, "tf32": 1024, "fp16": 2048, "bf16": 2048, "int8": 4096}
AMPERE = {"tf32": 512, "fp16": 1024, "bf16": 1024, "int8": 2048}
HALF_AMPERE = {"tf32": 256, "fp16": 512, "bf16": 512, "int8": 1024}
ADA = AMPERE | {"fp8": 2048}
HALF_ADA = HALF_AMPERE | {"fp8": 1024}
H800 = {"tf32": 2048, "fp16": 4096, "bf16": 4096, "fp8": 8192, "int8": 8192}
HOPPER = H800 | {"fp64": 256}
# Sources disagree on its FP64, FP4 and INT8.
GB300 = {"tf32": 4096, "fp16": 8192, "bf16": 8192, "fp8": 16384}
GB200 = GB300 | {"fp64": 128, "fp4": 32768, "int8": 16384}
RTX_BLACKWELL = ADA | {"fp4": 4096}

# All parts of these capabilities are alike, but for the exceptions below.
BY_CAPABILITY = {(7, 0): VOLTA, (8, 0): GA100, (10, 0): GB200, (10, 3): GB300}
# A GeForce RTX has half the floating-point rates, and the full ones in INT8 and FP4.
OF_GEFORCE = {
    (7, 5): {"fp16": 512, "int8": 2048},
    (8, 6): HALF_AMPERE | {"int8": 2048},
    (8, 9): HALF_ADA | {"int8": 2048},
    (12, 0): HALF_ADA | {"int8": 2048, "fp4": 4096},
}
# Mining and export parts, which are cut down by an unpublished amount, and what the driver cannot name.
EXCEPTIONS = r"\bCMP\b|Graphics Device|\b5090 ?D"


class Part(NamedTuple):
    # The driver's whole names, without "NVIDIA".
    names: tuple[str, ...]
    device_ids: tuple[int, ...]
    capability: tuple[int, int]
    sm_count: int
    per_cycle: Mapping[str, int]
    # The clock behind the data sheet's 16-bit rates.
    megahertz: int
    gigabytes_a_second: int | None
    source: str
    # The clock behind its FP64 and vector rates, where that is higher.
    top_megahertz: int | None = None


# Names and device ids are those of the supported GPUs in NVIDIA's open kernel modules, and of pci.ids.
# fmt: off
PARTS = (
    Part(("Tesla V100-SXM2-16GB", "Tesla V100-SXM2-32GB"), (0x1DB1, 0x1DB5), (7, 0), 80, VOLTA, 1530, 900,
         "V100 data sheet"),
    Part(("Tesla V100-PCIE-16GB", "Tesla V100-PCIE-32GB"), (0x1DB4, 0x1DB6), (7, 0), 80, VOLTA, 1380, 900,
         "V100 data sheet"),
    Part(("Tesla V100S-PCIE-32GB",), (0x1DF6,), (7, 0), 80, VOLTA, 1597, 1134, "V100 data sheet"),
    Part(("Tesla T4",), (0x1EB8,), (7, 5), 40, TURING, 1590, 320, "T4 data sheet"),
    Part(("TITAN RTX",), (0x1E02,), (7, 5), 72, TURING, 1770, 672, "GA102 white paper"),
    Part(("A100-SXM4-40GB",), (0x20B0,), (8, 0), 108, GA100, 1410, 1555, "A100 data sheet"),
    Part(("A100-PCIE-40GB",), (0x20B1, 0x20F1), (8, 0), 108, GA100, 1410, 1555, "A100 data sheet"),
    Part(("A100-SXM4-80GB",), (0x20B2,), (8, 0), 108, GA100, 1410, 2039, "A100 data sheet"),
    Part(("A100 80GB PCIe",), (0x20B5,), (8, 0), 108, GA100, 1410, 1935, "A100 data sheet"),
    Part(("A30",), (0x20B7,), (8, 0), 56, GA100, 1440, 933, "A30 data sheet"),
    Part(("A10",), (0x2236,), (8, 6), 72, AMPERE, 1695, 600, "A10 data sheet"),
    Part(("A10G",), (0x2237,), (8, 6), 80, HALF_AMPERE, 1710, 600, "A10G data sheet"),
    Part(("A40",), (0x2235,), (8, 6), 84, AMPERE, 1740, 696, "GA102 white paper"),
    Part(("RTX A6000",), (0x2230,), (8, 6), 84, AMPERE, 1800, 768, "GA102 white paper"),
    Part(("RTX A5000",), (0x2231,), (8, 6), 64, AMPERE, 1695, 768, "RTX A5000 data sheet"),
    Part(("RTX A4000",), (0x24B0,), (8, 6), 48, AMPERE, 1560, 448, "RTX A4000 data sheet"),
    Part(("GeForce RTX 3090",), (0x2204,), (8, 6), 82, OF_GEFORCE[8, 6], 1695, 936, "GA102 white paper"),
    Part(("L4",), (0x27B8,), (8, 9), 58, ADA, 2040, 300, "L4 data sheet"),
    Part(("L40",), (0x26B5,), (8, 9), 142, HALF_ADA, 2490, 864, "L40 data sheet"),
    Part(("L40S",), (0x26B9,), (8, 9), 142, ADA, 2520, 864, "L40S data sheet"),
    Part(("RTX 6000 Ada Generation",), (0x26B1,), (8, 9), 142, ADA, 2505, 960, "RTX 6000 Ada data sheet"),
    Part(("GeForce RTX 4090",), (0x2684,), (8, 9), 128, OF_GEFORCE[8, 9], 2520, 1008, "Ada white paper"),
    Part(("H100 80GB HBM3",), (0x2330,), (9, 0), 132, HOPPER, 1830, 3352, "H100 white paper", 1980),
    Part(("H100 PCIe",), (0x2331,), (9, 0), 114, HOPPER, 1620, 2039, "H100 white paper", 1755),
    Part(("H100 NVL",), (0x2321,), (9, 0), 132, HOPPER, 1545, 3938, "H100 data sheet", 1785),
    Part(("H200",), (0x2335,), (9, 0), 132, HOPPER, 1830, 4800, "H200 data sheet", 1980),
    Part(("H200 NVL",), (0x233B,), (9, 0), 132, HOPPER, 1545, 4800, "H200 data sheet", 1785),
    Part(("GH200 120GB", "GH200 480GB"), (0x2342,), (9, 0), 132, HOPPER, 1830, 4000, "GH200 data sheet",
         1980),
    Part(("GH200 144G HBM3e",), (0x2348,), (9, 0), 132, HOPPER, 1830, 4900, "GH200 data sheet", 1980),
    Part(("H800",), (0x2324,), (9, 0), 132, H800, 1830, 3352, "H800 data sheet", 1980),
    # No clock is published for these two. This one gives the data sheet's 2250 TFLOP/s.
    Part(("B200",), (0x2901, 0x2909), (10, 0), 148, GB200, 1856, 7700, "HGX B200 data sheet", 1965),
    Part(("B300 SXM6 AC",), (0x3182,), (10, 3), 148, GB300, 1856, 7700, "HGX B300 data sheet", 2032),
    Part(("GeForce RTX 5090",), (0x2B85,), (12, 0), 170, OF_GEFORCE[12, 0], 2407, 1792,
         "RTX Blackwell white paper"),
    Part(("RTX PRO 6000 Blackwell Workstation Edition",), (0x2BB1,), (12, 0), 188, RTX_BLACKWELL, 2617, 1792,
         "RTX PRO Blackwell white paper"),
)
# fmt: on
