"""What the drivers' files tell: which device file belongs to which chip, and a few details."""

from collections.abc import Iterator
from typing import NamedTuple

from sysdetect.plugin import Host, PciAddress, known

from ._chips import VFIO_FILE, DeviceClass, Family
from ._device import NpuDevice

DEVICES = "/sys/bus/pci/devices"
# A driver whose entries are virtual may name the address in one of these files.
_ADDRESS_FILES = ("device/pci_addr", "board_location")
# The p100 has one of Blackhole's eight memory banks switched off.
_P100_MEMORY = 28 << 30


class Entry(NamedTuple):
    """A device in a folder of /sys/class."""

    folder: str
    number: int
    pci_address: str | None
    device_class: DeviceClass


def class_entries(host: Host, device_class: DeviceClass) -> Iterator[Entry]:
    name, prefix, _ = device_class
    for number in host.numbered(f"/sys/class/{name}", prefix):
        folder = f"/sys/class/{name}/{prefix}{number}"
        address = PciAddress.parse(host.link_name(f"{folder}/device"))
        for file in _ADDRESS_FILES:
            address = address or PciAddress.parse(host.read(f"{folder}/{file}"))
        yield Entry(folder, number, address and str(address), device_class)


def can_open(host: Host, path: str) -> bool:
    """A recording without /dev tells nothing against a chip."""
    return not host.denies(path) and (host.exists(path) or not host.exists("/dev"))


def device_files(host: Host, family: Family, address: str, entry: Entry | None) -> tuple[str, ...] | None:
    """Gives None where no file joins the chip to a number."""
    if family.device_file == VFIO_FILE:
        # Each function of a chip may have an IOMMU group of its own.
        functions = host.listdir(DEVICES, address[:-1])
        groups = (host.link_name(f"{DEVICES}/{function}/iommu_group") for function in functions)
        return tuple(map(VFIO_FILE.format, dict.fromkeys(filter(None, groups)))) or None
    if not entry:
        return None
    return ((entry.device_class.device_file or family.device_file).format(entry.number),)


def details(host: Host, family: Family, address: str, entry: Entry | None) -> NpuDevice:
    pci = f"{DEVICES}/{address}"
    if family.name == "intel-npu":
        return known(NpuDevice(max_clock=(host.parse(f"{pci}/npu_max_frequency_mhz", int) or 0) * 10**6))
    if family.name == "amd-xdna":
        return known(
            NpuDevice(board=host.read(f"{pci}/vbnv"), firmware_version=host.read(f"{pci}/fw_version"))
        )
    if family.name == "tenstorrent" and entry:
        board = host.read(f"{entry.folder}/tt_card_type") or ""
        return NpuDevice(
            board=None if board in ("", "unknown") else board,
            memory_size=_P100_MEMORY if board.startswith("p100") else None,
            firmware_version=host.read(f"{entry.folder}/tt_fw_bundle_ver") or None,
        )
    if family.name == "gaudi" and entry:
        # Its oldest driver has these files in the entry itself.
        folder = f"{entry.folder}/device" if host.exists(f"{entry.folder}/device/status") else entry.folder
        state = host.read(f"{folder}/status") or None
        return NpuDevice(
            module_id=host.parse(f"{folder}/module_id", int),
            state=state,
            available=state.lower() == "operational" if state else None,
        )
    return NpuDevice()
