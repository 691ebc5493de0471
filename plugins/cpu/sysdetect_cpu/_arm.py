"""Arm core designs, by the implementer and part fields of the MIDR register."""

import re
from typing import NamedTuple

# fmt: off
VENDORS = {
    0x41: "Arm", 0x42: "Broadcom", 0x43: "Cavium", 0x44: "DEC", 0x46: "Fujitsu", 0x48: "HiSilicon",
    0x49: "Infineon", 0x4D: "Freescale", 0x4E: "NVIDIA", 0x50: "APM", 0x51: "Qualcomm", 0x53: "Samsung",
    0x56: "Marvell", 0x61: "Apple", 0x66: "Faraday", 0x69: "Intel", 0x6D: "Microsoft", 0x70: "Phytium",
    0xC0: "Ampere",
}
_PARTS = {
    0x41: {
        0x810: "ARM810", 0x920: "ARM920", 0x922: "ARM922", 0x926: "ARM926", 0x940: "ARM940", 0x946: "ARM946",
        0x966: "ARM966", 0xA20: "ARM1020", 0xA22: "ARM1022", 0xA26: "ARM1026", 0xB02: "ARM11 MPCore",
        0xB36: "ARM1136", 0xB56: "ARM1156", 0xB76: "ARM1176",
        0xC05: "Cortex-A5", 0xC07: "Cortex-A7", 0xC08: "Cortex-A8", 0xC09: "Cortex-A9", 0xC0D: "Cortex-A17",
        0xC0E: "Cortex-A17", 0xC0F: "Cortex-A15", 0xD01: "Cortex-A32", 0xD02: "Cortex-A34",
        0xD03: "Cortex-A53", 0xD04: "Cortex-A35", 0xD05: "Cortex-A55", 0xD06: "Cortex-A65",
        0xD07: "Cortex-A57", 0xD08: "Cortex-A72", 0xD09: "Cortex-A73", 0xD0A: "Cortex-A75",
        0xD0B: "Cortex-A76", 0xD0D: "Cortex-A77", 0xD0E: "Cortex-A76AE", 0xD41: "Cortex-A78",
        0xD42: "Cortex-A78AE", 0xD43: "Cortex-A65AE", 0xD46: "Cortex-A510", 0xD47: "Cortex-A710",
        0xD4B: "Cortex-A78C", 0xD4D: "Cortex-A715", 0xD80: "Cortex-A520", 0xD81: "Cortex-A720",
        0xD87: "Cortex-A725", 0xD88: "Cortex-A520AE", 0xD89: "Cortex-A720AE", 0xD8F: "Cortex-A320",
        0xD44: "Cortex-X1", 0xD48: "Cortex-X2", 0xD4C: "Cortex-X1C", 0xD4E: "Cortex-X3", 0xD82: "Cortex-X4",
        0xD85: "Cortex-X925", 0xD8A: "C1-Nano", 0xD8B: "C1-Pro", 0xD8C: "C1-Ultra", 0xD90: "C1-Premium",
        0xD0C: "Neoverse-N1", 0xD40: "Neoverse-V1", 0xD49: "Neoverse-N2", 0xD4A: "Neoverse-E1",
        0xD4F: "Neoverse-V2", 0xD83: "Neoverse-V3AE", 0xD84: "Neoverse-V3", 0xD8E: "Neoverse-N3",
        0xC14: "Cortex-R4", 0xC15: "Cortex-R5", 0xC17: "Cortex-R7", 0xC18: "Cortex-R8", 0xD13: "Cortex-R52",
        0xD14: "Cortex-R82AE", 0xD15: "Cortex-R82", 0xD16: "Cortex-R52+",
        0xC20: "Cortex-M0", 0xC21: "Cortex-M1", 0xC23: "Cortex-M3", 0xC24: "Cortex-M4", 0xC27: "Cortex-M7",
        0xC60: "Cortex-M0+", 0xD20: "Cortex-M23", 0xD21: "Cortex-M33", 0xD22: "Cortex-M55",
        0xD23: "Cortex-M85", 0xD24: "Cortex-M52",
    },
    0x42: {0x00F: "Brahma-B15", 0x100: "Brahma-B53", 0x516: "ThunderX2"},
    0x43: {
        0x0A0: "ThunderX", 0x0A1: "ThunderX", 0x0A2: "ThunderX 81XX", 0x0A3: "ThunderX 83XX",
        0x0AF: "ThunderX2", 0x0B0: "OcteonTX2", 0x0B1: "OcteonTX2 98XX", 0x0B2: "OcteonTX2 96XX",
        0x0B3: "OcteonTX2 95XX", 0x0B4: "OcteonTX2 95XXN", 0x0B5: "OcteonTX2 95XXMM",
        0x0B6: "OcteonTX2 95XXO", 0x0B8: "ThunderX3",
    },
    0x44: {0xA10: "SA110", 0xA11: "SA1100"},
    0x46: {0x001: "A64FX", 0x003: "MONAKA"},
    0x48: {
        0xD01: "Kunpeng-920 (TaiShan-v110)", 0xD02: "TaiShan-v120", 0xD40: "Cortex-A76", 0xD41: "Cortex-A77",
    },
    0x4E: {0x000: "Denver", 0x003: "Denver 2", 0x004: "Carmel", 0x010: "Olympus"},
    0x50: {0x000: "X-Gene"},
    0x51: {
        0x001: "Oryon", 0x002: "Oryon V3", 0x00F: "Scorpion", 0x02D: "Scorpion", 0x04D: "Krait",
        0x06F: "Krait", 0x201: "Kryo Silver", 0x205: "Kryo Gold", 0x211: "Kryo Silver",
        0x800: "Kryo 2xx Gold", 0x801: "Kryo 2xx Silver", 0x802: "Kryo 3xx Gold", 0x803: "Kryo 3xx Silver",
        0x804: "Kryo 4xx Gold", 0x805: "Kryo 4xx Silver", 0xC00: "Falkor", 0xC01: "Saphira",
    },
    0x53: {0x001: "Exynos M1", 0x002: "Exynos M3", 0x003: "Exynos M4", 0x004: "Exynos M5"},
    0x56: {0x131: "Feroceon 88FR131", 0x581: "PJ4", 0x584: "PJ4B-MP"},
    # Part 0 is left out: Apple's hypervisor gives it to every guest.
    0x61: {
        0x001: "A7 Cyclone", 0x002: "A8 Typhoon", 0x003: "A8X Typhoon", 0x004: "A9 Twister",
        0x005: "A9 Twister", 0x006: "A10 Hurricane", 0x007: "A10X Hurricane", 0x008: "A11 Monsoon",
        0x009: "A11 Mistral", 0x00B: "A12 Vortex", 0x00C: "A12 Tempest", 0x00F: "M9 Tempest",
        0x010: "A12X Vortex", 0x011: "A12X Tempest", 0x012: "A13 Lightning", 0x013: "A13 Thunder",
        0x020: "A14 Icestorm", 0x021: "A14 Firestorm", 0x026: "M10 Thunder", 0x030: "A15 Blizzard",
        0x031: "A15 Avalanche", 0x036: "A16 Sawtooth", 0x037: "A16 Everest",
        0x022: "M1 Icestorm", 0x023: "M1 Firestorm", 0x024: "M1 Pro Icestorm", 0x025: "M1 Pro Firestorm",
        0x028: "M1 Max Icestorm", 0x029: "M1 Max Firestorm", 0x032: "M2 Blizzard", 0x033: "M2 Avalanche",
        0x034: "M2 Pro Blizzard", 0x035: "M2 Pro Avalanche", 0x038: "M2 Max Blizzard",
        0x039: "M2 Max Avalanche",
    },
    0x66: {0x526: "FA526", 0x626: "FA626"},
    0x69: {
        0x200: "i80200", 0x210: "PXA250A", 0x212: "PXA210A", 0x242: "i80321-400", 0x243: "i80321-600",
        0x290: "PXA250B or PXA26x", 0x292: "PXA210B", 0x2C2: "i80321-400-B0", 0x2C3: "i80321-600-B0",
        0x2D0: "PXA250C, PXA255 or PXA26x", 0x2D2: "PXA210C", 0x411: "PXA27x", 0x41C: "IXP425-533",
        0x41D: "IXP425-400", 0x41F: "IXP425-266", 0x682: "PXA32x", 0x683: "PXA930 or PXA935",
        0x688: "PXA30x", 0x689: "PXA31x", 0xB11: "SA1110", 0xC12: "IXP1200",
    },
    0x6D: {0xD49: "Azure Cobalt 100"},
    0x70: {
        0x303: "FTC310", 0x660: "FTC660", 0x661: "FTC661", 0x662: "FTC662", 0x663: "FTC663", 0x664: "FTC664",
        0x862: "FTC862",
    },
    0xC0: {0xAC3: "AmpereOne", 0xAC4: "AmpereOne A"},
}
# fmt: on

# The class of a design among those that it can share a chip with. The rest are big cores, of class 0.
_CLASSES = {
    r"Cortex-A(32|34|35|320)": -2,
    r"Cortex-A(5|7|53|55|510|520|520AE)|C1-Nano|FTC310|.* Silver": -1,
    r".* (Mistral|Tempest|Thunder|Icestorm|Blizzard|Sawtooth)": -1,
    r"Cortex-X.*|C1-Premium|Exynos M.|Denver.*": 1,
    r"C1-Ultra": 2,
}


class Design(NamedTuple):
    implementer: int
    part: int

    @property
    def name(self) -> str | None:
        """The vendor and core name, or None for the zeros with which a hypervisor hides the design."""
        known = _PARTS.get(self.implementer, {}).get(self.part)
        if not (known or (self.implementer and self.part)):
            return None
        vendor = VENDORS.get(self.implementer, f"Arm implementer {self.implementer:#x}")
        return f"{vendor} {known or f'part {self.part:#x}'}"

    @property
    def speed_class(self) -> int | None:
        if not (known := _PARTS.get(self.implementer, {}).get(self.part)):
            return None
        return next((rank for pattern, rank in _CLASSES.items() if re.fullmatch(pattern, known)), 0)
