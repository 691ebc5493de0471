"""The chips that are known, by their PCI ids. A maker's network cards, disks and consoles are not here."""

from collections.abc import Mapping
from typing import NamedTuple


class Chip(NamedTuple):
    model: str
    # The published figures for one chip, where its id settles them.
    memory_gib: int | None = None
    core_count: int | None = None


class DeviceClass(NamedTuple):
    """A folder of /sys/class whose entries have the numbers of device files."""

    name: str
    entry_prefix: str
    # Where this driver names its files otherwise than the rest of its family.
    device_file: str | None = None


class Family(NamedTuple):
    """Chips of one maker that share a driver."""

    name: str
    vendor: str
    vendor_id: int
    chips: Mapping[int, Chip]
    device_file: str
    # Empty where the driver has gone by several names.
    drivers: tuple[str, ...] = ()
    classes: tuple[DeviceClass, ...] = ()
    is_integrated: bool = False
    # Only to spare reading the hundreds of other functions that a processor's maker has on the bus.
    pci_classes: tuple[int, ...] = ()


ACCEL_CLASS, ACCEL_FILE, VFIO_FILE = DeviceClass("accel", "accel"), "/dev/accel/accel{}", "/dev/vfio/{}"
# One device id stands for two TPUs, which the subsystem's id tells apart.
TPU_V2_OR_V3 = 0x0027
TPUS_BY_SUBSYSTEM = {0x004E: Chip("TPU v2", 16, 2), 0x004F: Chip("TPU v3", 32, 2)}

_OLD_TPUS = {TPU_V2_OR_V3: Chip("TPU v2 or v3", None, 2), 0x005E: Chip("TPU v4", 32, 2)}
_TPUS = {
    0x0063: Chip("TPU v5e", 16, 1),
    0x0062: Chip("TPU v5p", 95, 2),
    0x006F: Chip("TPU v6e", 32, 1),
    0x0076: Chip("TPU 7x", 192, 2),
}
_NEURON = {
    **dict.fromkeys(range(0x7064, 0x7068), Chip("Inferentia", 8, 4)),
    0x7164: Chip("Trainium", 32, 2),
    0x7264: Chip("Inferentia2", 32, 2),
    0x7364: Chip("Trainium2", 96, 8),
    **dict.fromkeys((0x7564, 0x7565), Chip("Trainium3", 144, 8)),
}
_GAUDI = {
    **dict.fromkeys((0x1000, 0x1010), Chip("Gaudi", 32)),
    0x1020: Chip("Gaudi2", 96),
    **dict.fromkeys((0x1060, 0x1063), Chip("Gaudi3", 128)),
}
# Each id covers variants with other memories.
_ASCEND = {0xD100: "310", 0xD500: "310P", 0xD801: "910", 0xD802: "910B", 0xD803: "910C"}
_TENSTORRENT = {0xFACA: Chip("Grayskull"), 0x401E: Chip("Wormhole", 12), 0xB140: Chip("Blackhole", 32)}
_INTEL = {0x7D1D: "Meteor", 0xAD1D: "Arrow", 0x643E: "Lunar", 0xB03E: "Panther", 0xFD3E: "Wildcat"}
_INTEL |= {0xD71D: "Nova"}
_XDNA = {
    0x1502: Chip("XDNA NPU (Phoenix, Hawk Point)"),
    0x17F0: Chip("XDNA 2 NPU (Strix/Krackan/Strix Halo)"),
    # The id after each pair is that of a virtual function, as a guest sees it.
    **dict.fromkeys((0x17F1, 0x17F2, 0x17F3, 0x1B0A, 0x1B0B, 0x1B0C), Chip("XDNA NPU")),
}

FAMILIES = (
    # Their driver is no member of today's accel class, and names its files otherwise.
    Family("tpu", "Google", 0x1AE0, _OLD_TPUS, "/dev/accel{}", classes=(ACCEL_CLASS,)),
    Family("tpu", "Google", 0x1AE0, _TPUS, VFIO_FILE, ("vfio-pci",)),
    Family(
        "neuron", "AWS", 0x1D0F, _NEURON, "/dev/neuron{}", classes=(DeviceClass("neuron_device", "neuron"),)
    ),
    Family(
        "gaudi",
        "Intel",
        0x1DA3,
        _GAUDI,
        ACCEL_FILE,
        ("habanalabs",),
        (ACCEL_CLASS, DeviceClass("habanalabs", "hl", "/dev/hl{}")),
    ),
    Family(
        "ascend",
        "Huawei",
        0x19E5,
        {n: Chip(f"Ascend {name}") for n, name in _ASCEND.items()},
        "/dev/davinci{}",
    ),
    Family(
        "tenstorrent",
        "Tenstorrent",
        0x1E52,
        _TENSTORRENT,
        "/dev/tenstorrent/{}",
        ("tenstorrent",),
        (DeviceClass("tenstorrent", "tenstorrent!"),),
    ),
    Family(
        "intel-npu",
        "Intel",
        0x8086,
        {number: Chip(f"{name} Lake NPU") for number, name in _INTEL.items()},
        ACCEL_FILE,
        ("intel_vpu",),
        (ACCEL_CLASS,),
        is_integrated=True,
        pci_classes=(0x12, 0x0B),
    ),
    Family(
        "amd-xdna",
        "AMD",
        0x1022,
        _XDNA,
        ACCEL_FILE,
        ("amdxdna",),
        (ACCEL_CLASS,),
        is_integrated=True,
        pci_classes=(0x11, 0x12),
    ),
    Family(
        "hailo",
        "Hailo",
        0x1E60,
        {0x2864: Chip("Hailo-8"), 0x45C4: Chip("Hailo-10H")},
        "/dev/hailo{}",
        # The second is that of driver 5.3 and later.
        classes=(DeviceClass("hailo_chardev", "hailo"), DeviceClass("hailo1x", "h1x-", "/dev/h1x-{}")),
    ),
)


def family_of(vendor_id: int | None, device_id: int | None) -> Family | None:
    return next((each for each in FAMILIES if each.vendor_id == vendor_id and device_id in each.chips), None)
