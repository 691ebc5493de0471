"""The short description of a device that the summary, the topology and `select` share."""

from collections.abc import Iterable
from typing import Any

import attrs

from .._core.base.cpu_list import format_ranges
from .._core.base.record import values_of
from .._core.base.text import counted, humanize, listed, rounded, shorten
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, Device, NetworkAdapter, Peripheral, shown_name
from .._core.model.pci import slot_of
from .._queries.combined import completed_record
from .._queries.join import cpu_of, noun_of, physical_devices_of, place_of, unlisted_cards_of
from .._queries.pcie_health import faulty_links_above
from .._system import System
from .naming import name_devices, times


@attrs.frozen(kw_only=True)
class Caption:
    """A physical accelerator, another device, or a card on the bus that no plugin lists."""

    category: str
    name: str
    figures: tuple[str, ...] = ()
    # Of an accelerator: its driver, its runtime's version and its target.
    software: tuple[str, ...] = ()
    # Equal for devices that may be folded into one line.
    likeness: tuple[object, ...] = ()
    views: tuple[DeviceRef, ...] = ()
    # A plain `Device` has none; a plugin's own attribute of such a name may mean anything.
    place: Peripheral = Peripheral()
    # Unknown on a machine of one node, where it says nothing.
    numa_node: int | None = None
    # A port's second name.
    alias: str | None = None
    # The PCIe links above it that are faults.
    faults: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        return ", ".join(self.figures)

    @property
    def is_adapter(self) -> bool:
        return isinstance(self.place, NetworkAdapter)

    @property
    def runs_on_the_cpu(self) -> bool:
        return isinstance(self.place, Accelerator) and self.place.kind == "cpu"

    @property
    def is_partition(self) -> bool:
        return isinstance(self.place, Accelerator) and self.place.partition is not None


def captions_of(system: System) -> list[Caption]:
    """Describe every device but the CPU, each once, and accelerators first."""
    devices = sorted(physical_devices_of(system), key=lambda device: device.combined.kind != "gpu")
    captions = [caption_of(system, device) for device in devices]
    for handle in system.device_types.values():
        for index, device in enumerate(handle.devices):
            if not isinstance(device, Accelerator | Cpu):
                captions.append(caption_of(system, DeviceRef(handle.name, index, device)))
    return captions


def captions_of_unlisted_cards(system: System) -> list[Caption]:
    return [
        Caption(category="PCI", name=shown_name(card) or "", likeness=(card.name,), **_place(system, card))
        for card in (each.device for each in unlisted_cards_of(system))
    ]


def caption_of(system: System, device: PhysicalDevice | DeviceRef) -> Caption:
    views = device.views if isinstance(device, PhysicalDevice) else (device,)
    first, place = views[0], _place(system, place_of(system, device))
    values = values_of(completed_record(device) if isinstance(device, PhysicalDevice) else first.device)
    shown = {
        key: values[name]
        for name, key in system.device_types[first.type_name].attributes.items()
        if key.headline and values.get(name) is not None
    }
    whole = place.get("place", first.device)
    name = shown_name(whole) or "unnamed device"
    texts = {
        key: (key.headline or "").replace("{}", humanize(value, key.unit)) for key, value in shown.items()
    }
    software = _software_of(whole, [text for key, text in texts.items() if key.scope == "software"])
    figures = [text for text in texts.values() if text not in software]
    if isinstance(first.device, NetworkAdapter):
        return _of_adapter(first.device, name, figures, views=views, **place)
    if isinstance(whole, Accelerator) and whole.kind == "gpu" and whole.integrated:
        figures.insert(0, "integrated")
    if isinstance(whole, Accelerator) and whole.kind == "cpu":
        figures.insert(0, "software on the CPU")
    if isinstance(whole, Accelerator) and whole.available is False:
        figures.insert(0, "unusable")
    numbers = [rounded(v) if key.approximate and type(v) is int else str(v) for key, v in shown.items()]
    return Caption(
        category=noun_of(system, device) if isinstance(device, PhysicalDevice) else first.type_name,
        name=name,
        figures=tuple(figures),
        software=software,
        likeness=(name, "unusable" in figures, *software, *numbers, *(view.type_name for view in views)),
        views=views,
        **place,
    )


def _software_of(device: Device, headlines: list[str]) -> tuple[str, ...]:
    if not isinstance(device, Accelerator):
        return ()
    driver = device.driver_version and f"driver {shorten(device.driver_version, 24)}"
    target = device.compiler_target if device.compiler_target != shown_name(device) else None
    return tuple(filter(None, (driver, *headlines, target)))


def _of_adapter(adapter: NetworkAdapter, name: str, shown: list[str], **place: Any) -> Caption:
    """Describe a port. Each has a name of its own, so ports are alike by all else."""
    figures = tuple(shown)
    if adapter.link_layer == "Ethernet" and adapter.rdma_name:
        figures += ("RDMA",)
    if adapter.is_up is False:
        figures += ("down",)
    alias = adapter.rdma_name if name == adapter.interface else adapter.interface
    return Caption(category="Network", name=name, figures=figures, likeness=figures, alias=alias, **place)


def _place(system: System, place: Peripheral | None) -> dict[str, Any]:
    has_several_nodes = len(cpu_of(system).numa_nodes) != 1
    if not place:
        return {}
    node = place.numa_node if has_several_nodes else None
    return {"place": place, "numa_node": node, "faults": describe_weak_links(system, place)}


def describe_weak_links(system: System, place: Peripheral) -> tuple[str, ...]:
    """Name the faulty links above a device, as in `weak PCIe link: x4 of x16`."""
    texts = []
    for link in faulty_links_above(system, place):
        own_link = place.pcie_links[-1] if place.pcie_links else link
        is_own = slot_of(link.pci_address) == slot_of(own_link.pci_address)
        texts.append(f"weak PCIe {'link' if is_own else f'uplink at {link.pci_address}'}: {link.shortfall}")
    return tuple(texts)


def describe_names(captions: list[Caption], most: int = 3) -> str:
    """Name alike devices, as in `4 x NVIDIA H200`, or `eth0, eth1`."""
    if captions[0].is_adapter:
        return listed([caption.name for caption in captions], most)
    if not captions[0].is_partition:
        return times(len(captions), captions[0].name)
    count = len({caption.place.pci_address for caption in captions})
    return f"{times(count, captions[0].name)} in {counted(len(captions), 'partition')}"


def describe_indices(captions: Iterable[Caption], *, only_first: bool = False) -> str:
    """List devices by type, as in `cuda.0-7, opencl.0-7`."""
    views = (view for caption in captions for view in caption.views[: 1 if only_first else None])
    return name_devices(map(str, views), most=4)


def describe_place(captions: list[Caption]) -> str:
    """Say where devices are, as in `0000:03:00.0, NUMA node 1`."""
    addresses = {caption.place.pci_address for caption in captions}
    nodes = {caption.numa_node for caption in captions if caption.numa_node is not None}
    parts = [addresses.pop() if len(addresses) == 1 else None]
    if nodes:
        parts.append(f"NUMA {'nodes' if len(nodes) > 1 else 'node'} {format_ranges(nodes, most=4)}")
    return ", ".join(filter(None, parts))
