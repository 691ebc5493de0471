"""What is known of the PCI bus, and of makers: enough to name a card whose plugin is not installed."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ..base.record import Attr, attr, record
from .devices import Peripheral, shown_name
from .status import Finding

DISPLAY_CLASS, ACCELERATOR_CLASS, CO_PROCESSOR_CLASS = 0x03, 0x12, 0x0B40
# A function of another class is a card only if a plugin claims it.
CARD_CLASSES = (DISPLAY_CLASS, ACCELERATOR_CLASS)
RESERVING_DRIVERS = ("vfio-pci", "pci-stub")
# Kernel drivers that keep a card from its compute runtime, unless its plugin says otherwise, and why.
BLOCKING_DRIVERS = {"nouveau": "which does not serve CUDA"}
BLOCKING_DRIVERS |= dict.fromkeys(RESERVING_DRIVERS, "which reserves it for a virtual machine")
# Bytes a second in one lane, less the line code, by generation.
LANE_RATES = {1: 250e6, 2: 500e6, 3: 1e9 * 128 / 130}
LANE_RATES |= {4: 2e9 * 128 / 130, 5: 4e9 * 128 / 130, 6: 8e9 * 242 / 256}
_NO_DRIVER_CODE, _DISABLED_CODE = 28, 22
_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])", re.IGNORECASE)


class Vendor(NamedTuple):
    name: str
    plugin: str
    kernel_driver: str
    # The PCI classes of its GPUs.
    classes: tuple[int, ...] = (0x03,)
    other_names: tuple[str, ...] = ()


# By PCI vendor id.
VENDORS = {
    0x10DE: Vendor("NVIDIA", "cuda", "nvidia"),
    0x1002: Vendor("AMD", "rocm", "amdgpu", (0x03, 0x12), ("Advanced Micro Devices", "ATI", "Radeon")),
    0x8086: Vendor("Intel", "level_zero", "i915 or xe"),
}
# Where a type's name is taken, this one stands for the GPUs of all types.
GPU = "gpu"
# The types whose plugin an error can name.
KNOWN_TYPES = {"opencl", "vulkan", "npu", "net", *(vendor.plugin for vendor in VENDORS.values())}
# GH200, GB200, GB300 and GB10 reach their CPU over C2C. Their PCIe link is a token, and carries no data.
COHERENT_CHIPS = {(0x10DE, chip) for chip in (0x2342, 0x2345, 0x2348, 0x2941, 0x31C2, 0x2E12)}
# ATI's ES1000 and Rage XL, which have AMD's vendor id and only ever drove a server's console.
SERVER_VGA_CHIPS = {(0x1002, 0x515E), (0x1002, 0x4752)}
# The switches in Intel's controllers of Thunderbolt 3 to 5: Alpine, Titan, Goshen and Barlow Ridge.
THUNDERBOLT_BRIDGES = {(0x8086, chip) for chip in (0x1576, 0x1578, 0x15C0, 0x15D3, 0x15DA)}
THUNDERBOLT_BRIDGES |= {(0x8086, chip) for chip in (0x15E7, 0x15EA, 0x15EF, 0x0B26, 0x5786, 0x57A4)}
# WSL2's paravirtual 3D controllers, each a second face of a GPU that Windows drives.
PARAVIRTUAL_CHIPS = {(0x1414, 0x008A), (0x1414, 0x008E)}


def maker_of(vendor_id: int | None) -> str | None:
    return VENDORS[vendor_id].name if vendor_id in VENDORS else None


def card_name(vendor_id: int | None, device_id: int | None, maker: str | None) -> str:
    """Name a card of which only the ids are known."""
    ids = ":".join("?" if number is None else f"{number:04x}" for number in (vendor_id, device_id))
    return f"{maker or 'PCI'} card {ids}"


class PciAddress(NamedTuple):
    """A PCI address, which prints as the kernel spells it: `0000:3b:00.0`."""

    domain: int
    bus: int
    device: int
    function: int = 0

    @classmethod
    def parse(cls, text: str | None) -> "PciAddress | None":
        """Read an address in capitals, with a padded domain or with none. Gives None for other text."""
        match = _ADDRESS.fullmatch(text or "")
        return cls(*(int(part, 16) for part in match.groups("0"))) if match else None

    @property
    def slot(self) -> "PciAddress":
        """The address of function 0, which all functions of a card share."""
        return self._replace(function=0)

    def __str__(self) -> str:
        return f"{self.domain:04x}:{self.bus:02x}:{self.device:02x}.{self.function}"


@record
class PciCard(Peripheral):
    """A display controller, accelerator or claimed card on the PCI bus, offered by a runtime or not."""

    vendor_id: Attr[int | None] = attr("PCI vendor id")
    device_id: Attr[int | None] = attr("PCI device id")
    class_code: Attr[int] = attr("PCI class, subclass and interface")
    driver: Attr[str | None] = attr(
        "Kernel driver that it is bound to; on Windows, its service", scope="software"
    )
    problem_code: Attr[int | None] = attr(
        "On Windows, the code of its problem in Device Manager", scope="software", optional=True
    )
    link_width: Attr[int | None] = attr("PCIe lanes in use", scope="live")
    max_link_width: Attr[int | None] = attr("PCIe lanes that the card has")
    slot_link_width: Attr[int | None] = attr("PCIe lanes of the port that it is plugged into")
    claimed_by: Attr[tuple[str, ...]] = attr("The types whose plugins claim it", scope="process")
    wanted_drivers: Attr[tuple[str, ...]] = attr(
        "The Linux drivers that its runtime needs one of, if its plugin declares them", scope="process"
    )


def is_of_class(class_code: int, classes: Collection[int]) -> bool:
    """Each of the classes is one byte, or two with its subclass."""
    return class_code >> 16 in classes or (class_code > 0xFFFF and class_code >> 8 in classes)


def link_bandwidth(generation: int | None, width: int | None) -> int | None:
    return round(LANE_RATES[generation] * width) if generation in LANE_RATES and width else None


def slot_of(address: str | None) -> PciAddress | None:
    """Drop the function of an address, in which a card's ports or partitions differ."""
    parsed = PciAddress.parse(address)
    return parsed and parsed.slot


def placed_name(card: Peripheral) -> str:
    return f"{shown_name(card)} at {card.pci_address}" if card.pci_address else str(shown_name(card))


def driver_fault(card: PciCard, *, is_windows: bool) -> Finding | None:
    """Decide whether a card lacks a working driver. Statuses and `doctor` both rest on this."""
    where = placed_name(card)
    if is_windows:
        trouble = _trouble_on_windows(card)
        return trouble and Finding.fault("a card has no working driver", f"{where} {trouble[0]}", trouble[1])
    vendor = VENDORS.get(card.vendor_id or 0)
    usual = vendor.kernel_driver if vendor and is_of_class(card.class_code, vendor.classes) else None
    names = " or ".join(card.wanted_drivers) or usual
    wanted = f"the {names} driver" if names else f"{card.vendor or 'its vendor'}'s driver"
    if card.driver is None:
        next_step = f"install and load {wanted}; dmesg shows why one did not bind"
        return Finding.fault("a card has no kernel driver", f"{where} is bound to no driver", next_step)
    if card.driver in card.wanted_drivers or not (card.wanted_drivers or card.driver in BLOCKING_DRIVERS):
        return None
    why = BLOCKING_DRIVERS.get(card.driver, "which its runtime does not work with")
    evidence, next_step = f"{where} is bound to {card.driver}, {why}", f"unbind it and load {wanted}"
    return Finding.fault(f"a card is bound to {card.driver}", evidence, f"to use it here, {next_step}")


def _trouble_on_windows(card: PciCard) -> tuple[str, str] | None:
    """A card's state in Device Manager's words, and the next step."""
    install = f"install {f'the {card.vendor}' if card.vendor else 'its'} display driver"
    if card.driver == "BasicDisplay":
        return "runs as a Microsoft Basic Display Adapter", install
    if card.problem_code == _DISABLED_CODE:
        return "is disabled (code 22)", "enable it in Device Manager"
    if card.driver is None or card.problem_code == _NO_DRIVER_CODE:
        return "has no driver in Device Manager", install
    if card.problem_code:
        state = f"has the problem code {card.problem_code} in Device Manager"
        return state, f"restart Windows, and if that does not help, re{install}"
    return None
