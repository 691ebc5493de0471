"""The vendor-neutral records that plugins fill or extend, and the usual masks that select among them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import attrs

from ..base.groups import grouped, total
from ..base.record import Attr, Record, attr, record
from .peaks import matrix_rate_attr

# Stands in an entry for the device's place among the rank's own.
POSITION = "{position}"
# A shorter start of a UUID, such as "GPU-", selects nothing.
_SHORTEST_UUID = 5
_OF_VECTORS = "without matrix units, at `max_clock`, or at the data sheet's where no driver gives that"
_TOP_CLOCK = "the boost clock, which may lie above `peak_matrix_clock`"


@record
class Device(Record):
    """Anything that a plugin detects."""

    name: Attr[str | None] = attr("Product name")
    vendor: Attr[str | None] = attr("Vendor, as the hardware or its driver spells it")


@record
class PcieLink(Record):
    """A PCIe link, between a port and the device or switch that is plugged into it."""

    pci_address: Attr[str | None] = attr("What is plugged in")
    width: Attr[int | None] = attr("Lanes in use")
    generation: Attr[int | None] = attr("Generation in use")
    max_width: Attr[int | None] = attr("Lanes of what is plugged in")
    max_generation: Attr[int | None] = attr("Newest generation of what is plugged in")
    port_width: Attr[int | None] = attr("Lanes of the port")
    port_generation: Attr[int | None] = attr("Newest generation of the port")
    is_idle: Attr[bool | None] = attr(
        "Whether the card's driver has narrowed it to save power", optional=True
    )
    is_tunnel: Attr[bool | None] = attr(
        "Whether it runs through USB4 or Thunderbolt, so that its rate is nominal", optional=True
    )


@record
class Peripheral(Device):
    """A device with a place in the machine. Given its PCI address, the core finds the rest on the bus."""

    product_name: Attr[str | None] = attr(
        "What it is sold as, if `name` does not report that", scope="identity", optional=True
    )
    pci_address: Attr[str | None] = attr("PCI address, such as 0000:03:00.0", scope="identity")
    numa_node: Attr[int | None] = attr("NUMA node that it is attached to")
    local_cpus: Attr[tuple[int, ...] | None] = attr("CPUs nearest to it", unit="cpus")
    pci_host_bridge: Attr[str | None] = attr("Domain and bus of its host bridge: 0000:44", scope="identity")
    pci_path: Attr[tuple[str, ...] | None] = attr("The bridges above it, root port first", scope="identity")
    pci_bandwidths: Attr[tuple[int | None, ...] | None] = attr(
        "Bandwidth of the PCIe link of each of those bridges, and then of its own",
        unit="bytes/s",
        scope="live",
    )
    pcie_width: Attr[int | None] = attr("PCIe lanes in use", scope="live")
    pcie_generation: Attr[int | None] = attr("PCIe generation in use; a GPU's drops when idle", scope="live")
    pcie_links: Attr[tuple[PcieLink, ...] | None] = attr(
        "The PCIe links from the root port down to its slot", scope="live"
    )
    device_files: Attr[tuple[str, ...] | None] = attr(
        "Its own files in /dev, without those that all of its runtime's devices need", scope="identity"
    )


@record
class NetworkAdapter(Peripheral):
    """One port of a network adapter. Containers have their own, so the fingerprint leaves them out."""

    name: Attr[str | None] = attr("Its interface; for InfiniBand, its device and port", scope="identity")
    link_layer: Attr[str | None] = attr(
        "Such as Ethernet, InfiniBand, Omni-Path, Slingshot or EFA", headline="{}"
    )
    speed: Attr[int | None] = attr("Speed of the link, while it is up", unit="bits/s", headline="{}")
    is_up: Attr[bool | None] = attr("Whether the port can carry traffic", scope="software")
    interface: Attr[str | None] = attr("Its network interface, such as eth0 or ib0", scope="identity")
    rdma_name: Attr[str | None] = attr("Its RDMA device, such as mlx5_0", scope="identity", optional=True)
    rdma_port: Attr[int | None] = attr("Its port of that device, from 1", optional=True)
    bond_members: Attr[tuple[str, ...] | None] = attr(
        "The interfaces of a bonded RDMA device", scope="identity", optional=True
    )
    bond_speed: Attr[int | None] = attr(
        "That bond's speed when it has lost no member", unit="bits/s", optional=True
    )
    bond: Attr[str | None] = attr(
        "The Linux bond of which its interface is a member", scope="identity", optional=True
    )
    firmware_version: Attr[str | None] = attr(
        "Version of the firmware of its RDMA device", scope="software", optional=True
    )
    purpose: Attr[str | None] = attr(
        "`dpu` for a DPU's port, and `switches` for one that only manages a board's switches",
        scope="process",
        optional=True,
    )


@record
class Link(Record):
    """The direct links from an accelerator's card to one peer."""

    kind: Attr[str | None] = attr("Such as nvlink or xgmi")
    peer: Attr[str | None] = attr(
        "PCI address of the other end, if it shows one", scope="identity", optional=True
    )
    peer_kind: Attr[str | None] = attr("What is there: gpu, switch or cpu")
    count: Attr[int | None] = attr("Links that are up")
    bandwidth: Attr[int | None] = attr("Of them all, in one direction", unit="bytes/s")


@record
class LinkKind(Record):
    """What the output calls one kind of link."""

    kind: Attr[str | None] = attr("The word in `Link.kind`")
    name: Attr[str | None] = attr("One such link, such as NVLink")
    symbol: Attr[str | None] = attr("Its letters in the matrix of `paths`")
    switches: Attr[str | None] = attr("Its switches, such as NVSwitches")


@record
class Accelerator(Peripheral):
    """A compute device, as one runtime sees it."""

    kind: Attr[Literal["gpu", "cpu", "other"] | None] = attr("What does the work")
    available: Attr[bool | None] = attr(
        "Whether programs can use it; not if it does not answer or refuses them", scope="software"
    )
    uuid: Attr[str | None] = attr("Unique id; partitions of one card may share it", scope="identity")
    luid: Attr[str | None] = attr(
        "On Windows and WSL, its adapter's id until the next boot: eight bytes in hexadecimal",
        scope="identity",
        optional=True,
    )
    partition: Attr[int | None] = attr(
        "Which partition or slice of its card it is, if the card is split", optional=True
    )
    # It follows from other attributes, so it can stay out of the fingerprints that sites have stored.
    compiler_target: Attr[str | None] = attr("What to compile for, such as sm_90 or gfx942", scope="software")
    compute_unit_count: Attr[int | None] = attr("Compute units", headline="{} compute units")
    max_clock: Attr[int | None] = attr("Top clock of the compute units", unit="hertz")
    memory_size: Attr[int | None] = attr(
        "Memory that the runtime offers", unit="bytes", approximate=True, headline="{}"
    )
    free_memory: Attr[int | None] = attr("Its memory that is free now", unit="bytes", scope="live")
    is_link_idle: Attr[bool | None] = attr(
        "Whether it saves power now in a state that may narrow its PCIe link", scope="live", optional=True
    )
    process_ids: Attr[tuple[int, ...] | None] = attr(
        "The processes that compute on it now, by their ids outside any container", scope="live"
    )
    integrated: Attr[bool | None] = attr("Whether its memory is the host's, and so not to be added to it")
    memory_clock: Attr[int | None] = attr("Top memory clock, as the driver reports it", unit="hertz")
    memory_bus_width: Attr[int | None] = attr("Width of the memory bus", unit="bits")
    peak_memory_bandwidth: Attr[int | None] = attr(
        "Theoretical memory bandwidth", unit="bytes/s", derived=True, headline="{}"
    )
    peak_fp32_rate: Attr[int | None] = attr(
        f"Theoretical single-precision rate, {_OF_VECTORS}", unit="flop/s", derived=True, headline="{} FP32"
    )
    peak_fp64_rate: Attr[int | None] = attr(
        f"Theoretical double-precision rate, {_OF_VECTORS}", unit="flop/s", derived=True
    )
    peak_matrix_fp64_rate: Attr[int | None] = matrix_rate_attr("fp64", _TOP_CLOCK)
    peak_matrix_tf32_rate: Attr[int | None] = matrix_rate_attr("tf32")
    peak_matrix_fp16_rate: Attr[int | None] = matrix_rate_attr("fp16")
    peak_matrix_bf16_rate: Attr[int | None] = matrix_rate_attr("bf16")
    peak_matrix_fp8_rate: Attr[int | None] = matrix_rate_attr("fp8")
    peak_matrix_fp4_rate: Attr[int | None] = matrix_rate_attr("fp4")
    peak_matrix_int8_rate: Attr[int | None] = matrix_rate_attr("int8")
    peak_matrix_clock: Attr[int | None] = attr(
        "Clock of the 16-bit matrix rates: the data sheet's for a known part, and otherwise `max_clock`",
        unit="hertz",
        derived=True,
        optional=True,
    )
    supports_fp64: Attr[bool | None] = attr("Whether it computes in double precision")
    links: Attr[tuple[Link, ...] | None] = attr(
        "Its card's links other than PCIe; unknown if the driver does not report them", optional=True
    )
    down_link_count: Attr[int | None] = attr("Such links that are down", scope="software", optional=True)
    mask_names: Attr[Mapping[str, str] | None] = attr(
        "For each variable that masks its runtime, the entry that selects it", scope="process"
    )
    tile_mask_names: Attr[tuple[str, ...] | None] = attr(
        "The entries that each select one of its tiles, if it has several", scope="process", optional=True
    )
    is_spare: Attr[bool | None] = attr(
        "Whether it is hidden only because its runtime gives a process one such device",
        scope="process",
        optional=True,
    )
    lacks_device_file: Attr[bool | None] = attr(
        "Whether it is hidden only as its device file is absent for no known reason, as a dead card's may be",
        scope="process",
        optional=True,
    )
    driver_version: Attr[str | None] = attr("Version of its driver", scope="software")
    runtime_id: Attr[int | None] = attr("OpenMP's foreign-runtime id")
    runtime_name: Attr[str | None] = attr("OpenMP's foreign-runtime name")
    vendor_name: Attr[str | None] = attr("OpenMP's name for the hardware's vendor, such as nvidia or amd")


def shown_name(device: Device) -> str | None:
    """A device's name for people."""
    if isinstance(device, NetworkAdapter):
        return device.name or device.product_name
    return (device.product_name if isinstance(device, Peripheral) else None) or device.name


def has_answered(device: Device) -> bool:
    """Whether a device is more than a place in its runtime's list."""
    if not isinstance(device, Accelerator) or device.available is not False:
        return True
    return bool(device.name or device.uuid or device.pci_address)


def sum_links(links: Iterable[Link]) -> tuple[Link, ...]:
    """Gather single links into one `Link` for each peer. A bandwidth is unknown if that of any link is."""
    by_peer = grouped(links, lambda link: (link.kind, link.peer_kind, link.peer))
    return tuple(
        attrs.evolve(each[0], count=len(each), bandwidth=total(link.bandwidth for link in each))
        for _, each in sorted(by_peer.items(), key=lambda item: str(item[0]))
    )


def parse_mask(mask: str, devices: Sequence[Accelerator]) -> list[int]:
    """The indices that a mask selects. The list ends at an entry that is invalid, repeated or ambiguous."""
    chosen: list[int] = []
    for entry in map(str.strip, mask.lower().split(",")):
        matches = [index for index, device in enumerate(devices) if _selects(entry, index, device)]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def _selects(entry: str, index: int, device: Accelerator) -> bool:
    if entry.isdecimal() and entry.lstrip("0") == str(index).lstrip("0"):
        return True
    is_uuid = len(entry) >= _SHORTEST_UUID and (device.uuid or "").lower().startswith(entry)
    return is_uuid or entry == device.pci_address


def format_uuid(octets: Iterable[int]) -> str:
    """Sixteen bytes in their own order, as clinfo prints them. Raises ValueError for any other number."""
    if len(digits := bytes(octets).hex()) != 32:
        raise ValueError(f"a UUID of {len(digits) // 2} bytes")
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
