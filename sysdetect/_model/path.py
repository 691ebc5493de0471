"""How two peripherals are joined."""

from .._base.record import Attr, Record, attr, record

# nvidia-smi's classes, nearest first.
PCIE_CLASSES = {
    "PIX": "one PCIe switch, or one card",
    "PXB": "several PCIe switches",
    "PHB": "one host bridge",
    "NODE": "two host bridges of one NUMA node",
    "SYS": "two NUMA nodes",
}
# An unknown path may be near, which one between two nodes is not.
NEAREST_FIRST = ("X", "PIX", "PXB", "PHB", "NODE", None, "SYS")


@record
class DevicePath(Record):
    """The way between two peripherals."""

    between: Attr[tuple[str | None, str | None]] = attr("Their PCI addresses")
    pcie: Attr[str | None] = attr("PIX, PXB, PHB, NODE or SYS, as in nvidia-smi; X for a device and itself")
    link: Attr[str | None] = attr("Kind of the links that join them beside PCIe, if any are known")
    link_count: Attr[int | None] = attr("Those links; through switches, all that the poorer end has")
    bandwidth: Attr[int | None] = attr("Of those links, or else `pcie_bandwidth`", unit="bytes/s")
    pcie_bandwidth: Attr[int | None] = attr("Of the narrowest PCIe link on the way", unit="bytes/s")
    weak_links: Attr[tuple[str, ...]] = attr("The PCIe links on the way that are faults, by their lower ends")
    is_fabric: Attr[bool | None] = attr("Whether the adapters at its ends are of the fabric, if it has any")
