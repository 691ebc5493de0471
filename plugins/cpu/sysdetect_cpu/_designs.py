"""What one core of each design computes in a cycle. Adding a design is adding a row.

The width of the registers does not give the rate, and no feature flag does.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

# Names for the sources of the rows.
_KERNCRAFT = "Kerncraft's machine files"
_INSTLAT = "InstLatx64's measurements"
_CPUFP = "cpufp's measurements"
_VPU_COUNT = "vpu-count's list of Xeons"
_GUIDE = "the vendor's optimization guide"


class Pipes(NamedTuple):
    """A core's vector units. A multiply-add counts as two operations."""

    vector_bits: int
    fp64: int
    fp32: int


_ONE_128, _TWO_128, _FOUR_128 = Pipes(128, 4, 8), Pipes(128, 8, 16), Pipes(128, 16, 32)
HALF_256, FULL_256 = Pipes(256, 8, 16), Pipes(256, 16, 32)
_HALF_512, _FULL_512 = Pipes(512, 16, 32), Pipes(512, 32, 64)
_AMX = {"bf16": 1024, "int8": 2048}


class X86Design(NamedTuple):
    name: str
    family: int
    models: Container[int]
    # Those of its P-cores, and on a hybrid chip those of its E-cores and its low-power E-cores.
    pipes: tuple[Pipes, ...]
    source: str
    # What the processor's name must match, without case.
    named: str = ""
    matrix: Mapping[str, int] = {}


_ONE_FMA_UNIT = r"Bronze|Silver|Gold 5[12](?!22)|\bW-210[24]\b|\bD-21\d\d"
_TWO_FMA_UNITS = r"(Gold|Platinum) [A-Z]?\d|\bW-[23]\d{3}|\bi[79]-\d{4,5}X"

# The first row that fits counts. A guest may have a generic name, and then fits no row that needs a name.
# fmt: off
X86_DESIGNS = {
    "GenuineIntel": (
        X86Design("Core 2 to Westmere", 6, (15, 22, 23, 29, 26, 30, 31, 46, 37, 44, 47), (_ONE_128,), _GUIDE),
        X86Design("Sandy and Ivy Bridge", 6, (42, 45, 58, 62), (HALF_256,), _KERNCRAFT),
        X86Design("Haswell and Broadwell", 6, (60, 63, 69, 70, 61, 71, 79, 86), (FULL_256,), _KERNCRAFT),
        X86Design("Skylake to Comet Lake", 6, (78, 94, 142, 158, 165, 166), (FULL_256,), _INSTLAT),
        X86Design("Skylake-SP", 6, (85,), (_HALF_512,), _VPU_COUNT, _ONE_FMA_UNIT),
        X86Design("Skylake-SP", 6, (85,), (_FULL_512,), _VPU_COUNT, _TWO_FMA_UNITS),
        X86Design("Knights Landing", 6, (87,), (_FULL_512,), _GUIDE),
        X86Design("Cannon to Rocket Lake", 6, (102, 125, 126, 140, 141, 167), (_HALF_512,), _INSTLAT),
        X86Design("Ice Lake-SP", 6, (106,), (_FULL_512,), _INSTLAT),
        X86Design("Sapphire and Emerald Rapids", 6, (143, 207), (_HALF_512,), _VPU_COUNT, "Bronze", _AMX),
        X86Design("Sapphire and Emerald Rapids", 6, (143, 207), (_FULL_512,), _CPUFP, "", _AMX),
        X86Design("Granite Rapids", 6, (173,), (_FULL_512,), _GUIDE, "", _AMX | {"fp16": 1024}),
        X86Design("Alder and Raptor Lake", 6, (151, 154, 183, 186, 191), (FULL_256, HALF_256), _CPUFP),
        X86Design("Meteor Lake and Arrow Lake-U", 6, (170, 172, 181), (FULL_256, HALF_256), _CPUFP),
        X86Design("Arrow Lake-H", 6, (197,), (FULL_256, FULL_256, HALF_256), _CPUFP),
        X86Design("Arrow, Lunar and Panther Lake", 6, (198, 189, 204), (FULL_256,), _INSTLAT),
        X86Design("Gracemont and Crestmont", 6, (190, 175, 182), (HALF_256,), _CPUFP),
    ),
    "AuthenticAMD": (
        X86Design("K10", 16, range(256), (_ONE_128,), _GUIDE),
        # QEMU shows any later EPYC as this one, under a name without a number.
        X86Design("Zen", 23, range(0x30), (HALF_256,), _KERNCRAFT, r"\d{3}"),
        X86Design("Zen 2", 23, range(0x30, 0xB0), (FULL_256,), _INSTLAT),
        X86Design("Zen 3", 25, (*range(0x10), *range(0x20, 0x60)), (FULL_256,), _INSTLAT),
        X86Design("Zen 4", 25, (*range(0x10, 0x20), *range(0x60, 0xB0)), (_HALF_512,), _INSTLAT),
        X86Design("Turin and Granite Ridge", 26, (*range(0x20), *range(0x40, 0x50)), (_FULL_512,), _INSTLAT),
        X86Design("Strix, Krackan", 26, (*range(0x20, 0x30), *range(0x60, 0x70)), (_HALF_512,), _INSTLAT),
        X86Design("Strix Halo", 26, range(0x70, 0x80), (_FULL_512,), _INSTLAT),
    ),
}
# fmt: on


class NamedDesign(NamedTuple):
    # A pattern for the whole name of a kind of core.
    name: str
    pipes: Pipes
    source: str


# The Cortex-A510 and A520 are left out, since two of those cores may share one vector unit.
ARM_DESIGNS = (
    NamedDesign(r"Arm Cortex-A(53|55|57|72|73)", _ONE_128, _GUIDE),
    NamedDesign(r"Arm Cortex-A(76|77|78|710|715|720|725)(AE|C)?", _TWO_128, _CPUFP),
    NamedDesign(r"Arm Cortex-X[1-4]C?", _FOUR_128, _GUIDE),
    NamedDesign(r"Arm Cortex-X925", Pipes(128, 24, 48), _GUIDE),
    NamedDesign(r"Arm Neoverse-N[123]|Microsoft Azure Cobalt 100", _TWO_128, _GUIDE),
    NamedDesign(r"Arm Neoverse-V1", FULL_256, _GUIDE),
    NamedDesign(r"Arm Neoverse-V[23](AE)?", _FOUR_128, _GUIDE),
    NamedDesign(r"Ampere AmpereOne( A)?|(Cavium|Broadcom) ThunderX2", _TWO_128, _GUIDE),
    NamedDesign(r"Fujitsu A64FX", _FULL_512, _GUIDE),
    NamedDesign(r"HiSilicon Kunpeng-920 .*", Pipes(128, 4, 16), _CPUFP),
    NamedDesign(r"Qualcomm Oryon", _FOUR_128, _CPUFP),
    # macOS names a kind only by its level, which is put after the chip's name here.
    NamedDesign(r"Apple .* (Firestorm|Avalanche)|Apple M[1-4]( \w+)? Performance", _FOUR_128, _CPUFP),
    NamedDesign(r"Apple .* (Icestorm|Blizzard)|Apple M[12]( \w+)? Efficiency", _TWO_128, _CPUFP),
)
# A POWER core of eight threads is two of four, since POWER9. The name ends in the threads that it has.
# An "architected" name may hide a later design, and fewer than eight threads may be switched off from eight.
POWER_DESIGNS = (
    NamedDesign(r"POWER8(E|NVL)?(?! \(architected)\b.*", _TWO_128, _GUIDE),
    NamedDesign(r"POWER9(?! \(architected).* SMT[124]", _TWO_128, _GUIDE),
    NamedDesign(r"POWER9(?! \(architected).* SMT8", _FOUR_128, _GUIDE),
    NamedDesign(r"(POWER10|Power11).* SMT8", Pipes(128, 32, 64), _GUIDE),
)
