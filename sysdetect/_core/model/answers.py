"""The records that queries answer with: differences, physical devices, paths, places and plans."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypedDict

import attrs

from ..base.record import Attr, Record, attr, record
from .cpu import Cache, Core, CoreKind, NumaNode, Socket
from .devices import Accelerator, Device

if TYPE_CHECKING:  # Checkers know this module. With the default, a bare `DeviceRef` is a whole annotation.
    from typing_extensions import TypeVar

    D = TypeVar("D", bound=Device, default=Device, covariant=True)
else:
    from typing import TypeVar

    D = TypeVar("D", bound=Device, covariant=True)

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
class Difference(Record):
    """One fact that two systems disagree on."""

    path: Attr[str] = attr("The fact, spelt as for `sysdetect get`")
    before: Attr[Any] = attr("Its value in the first system")
    after: Attr[Any] = attr("Its value in the second")
    unit: Attr[str | None] = attr("Its unit")
    device: Attr[str | None] = attr("The name and address of the device that it is a fact of")
    gone: Attr[tuple[str, ...]] = attr(
        "For a count, the name and address of each device that only the first has"
    )
    new: Attr[tuple[str, ...]] = attr("The same of each that only the second has")


@attrs.frozen
class DeviceRef(Generic[D]):
    """A device, with its type and its index there."""

    type_name: str
    index: int
    device: D

    def __str__(self) -> str:
        return f"{self.type_name}.{self.index}"


@attrs.frozen(kw_only=True)
class PhysicalDevice:
    """A card, or one partition of a card, with each runtime's view of it, the native runtime's first."""

    views: tuple[DeviceRef[Accelerator], ...]
    name: str | None
    uuid: str | None
    pci_address: str | None
    partition: int | None
    numa_node: int | None
    local_cpus: tuple[int, ...] | None
    # Each attribute of an accelerator, from the first view that knows it.
    combined: Accelerator = attrs.field(default=Accelerator(), repr=False)

    @property
    def indices(self) -> Mapping[str, int]:
        """The device's index in each device type."""
        return {view.type_name: view.index for view in reversed(self.views)}


# Whatever names a peripheral in a question.
Near = Device | DeviceRef | PhysicalDevice | str
# One integer or several, NumPy's too.
Numbers = SupportsIndex | Iterable[SupportsIndex]


@record
class DevicePath(Record):
    """The way between two peripherals."""

    between: Attr[tuple[str | None, str | None]] = attr("Their PCI addresses")
    pcie: Attr[str | None] = attr("PIX, PXB, PHB, NODE or SYS, as in nvidia-smi; X for a device and itself")
    link: Attr[str | None] = attr("Kind of the links that join them beside PCIe, if any are known")
    link_count: Attr[int | None] = attr("Number of those links; through switches, that of the end with fewer")
    bandwidth: Attr[int | None] = attr("Of those links, or else `pcie_bandwidth`", unit="bytes/s")
    pcie_bandwidth: Attr[int | None] = attr("Of the narrowest PCIe link on the way", unit="bytes/s")
    weak_links: Attr[tuple[str, ...]] = attr("The PCIe links on the way that are faults, by their lower ends")
    is_fabric: Attr[bool | None] = attr("Whether the adapters at its ends are of the fabric, if it has any")


@record
class CpuPlace(Record):
    """The parts of the machine that one CPU belongs to."""

    cpu: Attr[int] = attr("The CPU's number")
    core: Attr[Core | None] = attr("Its core")
    socket: Attr[Socket | None] = attr("Its socket")
    numa_node: Attr[NumaNode | None] = attr("Its NUMA node")
    core_kind: Attr[CoreKind | None] = attr("The kind of its core")
    caches: Attr[tuple[Cache, ...]] = attr("The caches that it uses, nearest first")


class PolicyKeywords(TypedDict, total=False):
    """None takes the site's default, from a variable such as SYSDETECT_RESERVE. "none" sets that aside."""

    reserve: str | Iterable[SupportsIndex] | None
    cores_per_rank: SupportsIndex | str | None
    gpus_per_rank: SupportsIndex | str | None
    threads_per_core: SupportsIndex | str | None
    memory: str | None
    nic: str | Iterable[str] | None
    pin_threads: bool | None


@record
class Share(Record):
    """One rank's part of a plan."""

    rank: Attr[int] = attr("Its local rank")
    cpus: Attr[tuple[int, ...]] = attr("The CPUs that it is bound to", unit="cpus")
    core_count: Attr[int] = attr("Its cores")
    threads: Attr[int | None] = attr("The threads that it should start")
    numa_nodes: Attr[tuple[int, ...]] = attr("Ids of those cores' NUMA nodes")
    memory_policy: Attr[str | None] = attr("bind, prefer or interleave; None leaves its policy as it is")
    memory_nodes: Attr[tuple[int, ...]] = attr("Ids of the NUMA nodes of that policy")
    gpus: Attr[tuple[str | None, ...]] = attr("PCI addresses of its GPUs; partitions share their card's")
    gpu_names: Attr[tuple[str, ...]] = attr("The same GPUs as the planning process numbers them: cuda.2")
    device_indices: Attr[tuple[int, ...]] = attr("The same GPUs as its own runtime numbers them")
    nics: Attr[tuple[str, ...]] = attr("PCI addresses of its network adapters")
    nic_names: Attr[tuple[str, ...]] = attr("Names of their ports that are not down")
    environment: Attr[Mapping[str, str]] = attr(
        "The masks that show it just its GPUs, and the variables that the policy asks for"
    )
    notes: Attr[tuple[str, ...]] = attr("From `bind`: which rules could not be kept, and why")

    @property
    def device_index(self) -> int | None:
        """The first of `device_indices`, or None for a rank without a GPU."""
        return self.device_indices[0] if self.device_indices else None


@record
class Plan(Record):
    """A node's cores, GPUs and network adapters, shared out among ranks."""

    ranks: Attr[tuple[Share, ...]] = attr("Each rank's share, in order")
    notes: Attr[tuple[str, ...]] = attr("Which rules could not be kept, and why")
