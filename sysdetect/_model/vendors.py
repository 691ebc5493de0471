"""All that the core knows of makers: enough to name a card whose plugin is not installed."""

from .._base.frozen import Struct


class Vendor(Struct):
    name: str
    plugin: str
    kernel_driver: str
    # The PCI classes of its GPUs.
    classes: tuple[int, ...] = (0x03,)


# By PCI vendor id.
VENDORS = {
    0x10DE: Vendor("NVIDIA", "cuda", "nvidia"),
    0x1002: Vendor("AMD", "rocm", "amdgpu", (0x03, 0x12)),
    0x8086: Vendor("Intel", "level_zero", "i915 or xe"),
}
# The types whose plugin an error can name.
KNOWN_TYPES = {"opencl", "vulkan", "npu", "net", *(vendor.plugin for vendor in VENDORS.values())}
# GH200, GB200, GB300 and GB10 reach their CPU over C2C. Their PCIe link is a token, and carries no data.
COHERENT_CHIPS = {(0x10DE, chip) for chip in (0x2342, 0x2345, 0x2348, 0x2941, 0x31C2, 0x2E12)}
# ATI's ES1000 and Rage XL, which have AMD's vendor id and only ever drove a server's console.
SERVER_VGA_CHIPS = {(0x1002, 0x515E), (0x1002, 0x4752)}
# WSL2's paravirtual 3D controllers, each a second face of a GPU that Windows drives.
PARAVIRTUAL_CHIPS = {(0x1414, 0x008A), (0x1414, 0x008E)}


def distribution_of(type_name: str) -> str:
    return f"sysdetect-{type_name.replace('_', '-')}"


def maker_of(vendor_id: int | None) -> str | None:
    return VENDORS[vendor_id].name if vendor_id in VENDORS else None


def card_name(vendor_id: int | None, device_id: int | None, maker: str | None) -> str:
    """Name a card of which only the ids are known."""
    ids = ":".join("?" if number is None else f"{number:04x}" for number in (vendor_id, device_id))
    return f"{maker or 'PCI'} card {ids}"
