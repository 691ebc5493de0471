"""What a gfx target means. What is not listed is unknown."""

from typing import NamedTuple


class Target(NamedTuple):
    """A target's architecture, with its vector operations for each compute unit and clock."""

    architecture: str
    fp32_rate: int
    fp64_rate: int | None
    # Transfers for each reported memory clock: 2 for HBM2, 4 for HBM3, 16 for GDDR6.
    memory_factor: int | None
    is_apu: bool = False


# An APU's target does not tell DDR from LPDDR, so it has no memory factor.
TARGETS = {
    "gfx803": Target("GCN 4", 128, 8, None),
    "gfx900": Target("GCN 5", 128, 8, 2),
    "gfx906": Target("GCN 5", 128, None, 2),  # FP64 is 64 on Instinct cards and 32 on the Radeon VII.
    "gfx908": Target("CDNA", 128, 64, 2),
    "gfx90a": Target("CDNA 2", 128, 128, 2),
    "gfx942": Target("CDNA 3", 256, 128, 4),
    "gfx950": Target("CDNA 4", 256, 128, 4),
    **dict.fromkeys(("gfx902", "gfx90c"), Target("GCN 5", 128, 8, None, is_apu=True)),
    **dict.fromkeys(("gfx1010", "gfx1012"), Target("RDNA", 128, 8, 16)),
    **dict.fromkeys(("gfx1030", "gfx1031", "gfx1032", "gfx1034"), Target("RDNA 2", 128, 8, 16)),
    **dict.fromkeys(("gfx1033", "gfx1035", "gfx1036"), Target("RDNA 2", 128, 8, None, is_apu=True)),
    **dict.fromkeys(("gfx1100", "gfx1101", "gfx1102"), Target("RDNA 3", 256, None, 16)),
    "gfx1103": Target("RDNA 3", 256, None, None, is_apu=True),
    **dict.fromkeys(
        ("gfx1150", "gfx1151", "gfx1152", "gfx1153"), Target("RDNA 3.5", 256, None, None, is_apu=True)
    ),
    **dict.fromkeys(("gfx1200", "gfx1201"), Target("RDNA 4", 256, None, 16)),
}
# The MI300A and its virtual function: an APU that shares its target with discrete cards.
APU_DEVICE_IDS = {0x74A0, 0x74B4}

# The first and last PCI device id of the chips that amdgpu drives for graphics alone.
_RANGES_WITHOUT_KFD = (
    (0x6600, 0x666F),  # Oland, Bonaire, Hainan
    (0x6780, 0x67BF),  # Tahiti; and Hawaii, which KFD takes only as an experiment
    (0x6800, 0x683F),  # Pitcairn, Cape Verde
    (0x6900, 0x6907),  # Topaz
    (0x9830, 0x985F),  # Kabini, Mullins
    (0x98E4, 0x98E4),  # Stoney
)
DEVICE_IDS_WITHOUT_KFD = tuple(n for first, last in _RANGES_WITHOUT_KFD for n in range(first, last + 1))
# Kernels before 5.15 name no target. The first and last PCI device id of each chip that they knew.
_DEVICE_ID_RANGES = {
    "gfx700": ((0x1304, 0x131D),),
    "gfx701": ((0x67A0, 0x67BE),),
    "gfx801": ((0x9870, 0x9877),),
    "gfx802": ((0x6920, 0x6939),),
    "gfx803": ((0x67C0, 0x67FF), (0x694C, 0x694F), (0x6980, 0x699F), (0x6FDF, 0x6FDF), (0x7300, 0x730F)),
    "gfx900": ((0x6860, 0x687F),),
    "gfx902": ((0x15D8, 0x15D8), (0x15DD, 0x15DD)),
    "gfx904": ((0x69A0, 0x69AF),),
    "gfx906": ((0x66A0, 0x66AF),),
    "gfx908": ((0x7388, 0x7390),),
    "gfx90a": ((0x7408, 0x7410),),
    "gfx90c": ((0x15E7, 0x15E7), (0x1636, 0x1638), (0x164C, 0x164C)),
    "gfx1010": ((0x7310, 0x731F),),
    "gfx1011": ((0x7360, 0x7362),),
    "gfx1012": ((0x7340, 0x7347),),
    "gfx1030": ((0x73A0, 0x73BF),),
    "gfx1031": ((0x73C0, 0x73DF),),
    "gfx1032": ((0x73E0, 0x73FF),),
    "gfx1033": ((0x163F, 0x163F),),
    "gfx1034": ((0x7420, 0x743F),),
    "gfx1035": ((0x164D, 0x164D), (0x1681, 0x1681)),
}


def target_name(version: int | None, device_id: int | None) -> str | None:
    """Name a target by KFD's `gfx_target_version`: 90010 is gfx90a."""
    if version:
        return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    for name, ranges in _DEVICE_ID_RANGES.items():
        if any(first <= (device_id or 0) <= last for first, last in ranges):
            return name
    return None
