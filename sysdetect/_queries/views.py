"""Telling which devices of different runtimes are views of the same piece of hardware."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

import attrs

from .._core.base.groups import grouped
from .._core.base.record import merged
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator
from .._core.model.pci import slot_of


class _View(NamedTuple):
    ref: DeviceRef[Accelerator]
    uuid: str | None
    pci_address: str | None
    is_partition: bool
    is_native: bool


_Group = list[_View]


def join_views(handles: Iterable[DeviceType]) -> tuple[PhysicalDevice, ...]:
    """Join the types' accelerators by UUID or address. Devices of one driver are never joined."""
    by_driver: dict[object, list[_View]] = defaultdict(list)
    for handle in handles:
        is_native = declaration_of(handle).is_native
        for index, device in enumerate(handle.devices):
            if isinstance(device, Accelerator):
                ref, is_partition = DeviceRef(handle.name, index, device), device.partition is not None
                view = _View(ref, _bare_uuid(device.uuid), device.pci_address, is_partition, is_native)
                by_driver[handle.name, device.driver_version].append(view)
    groups: list[_Group] = []
    for views in by_driver.values():
        candidates = list(groups)
        for identity in (attrgetter("uuid"), attrgetter("pci_address")):
            views, candidates = _join(views, candidates, identity)
        groups.extend([view] for view in views)
    return tuple(map(_physical_device, groups))


def _join(
    views: list[_View], groups: list[_Group], identity: Callable[[_View], str | None]
) -> tuple[list[_View], list[_Group]]:
    """Add views to the groups of the same identity, and return the views and groups that are left."""
    for shared, new in grouped(views, identity).items():
        old = [group for group in groups if shared in map(identity, group)]
        if shared and _are_the_same(new, [group[0] for group in old]):
            for view, group in zip(new, old, strict=True):
                group.append(view)
            views = [view for view in views if identity(view) != shared]
            groups = [group for group in groups if shared not in map(identity, group)]
    return views, groups


def _are_the_same(new: list[_View], old: list[_View]) -> bool:
    """Tell whether two runtimes' views of one identity can be paired in their order."""
    # Partitions share an identity. Runtimes list them in one order, but a mask may hide some.
    if len(new) != len(old):
        return False
    pairs = list(zip(new, old, strict=True))
    # Some runtimes number partitions in the function of the address.
    if any(_contradict(slot_of(one.pci_address), slot_of(other.pci_address)) for one, other in pairs):
        return False
    # Two drivers may make up different UUIDs for a whole card, but slices differ by theirs.
    is_whole_card = len(pairs) == 1 and not (new[0].is_partition or old[0].is_partition)
    return is_whole_card or not any(_contradict(one.uuid, other.uuid) for one, other in pairs)


def _contradict(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def _bare_uuid(uuid: str | None) -> str | None:
    digits = (uuid or "").lower().removeprefix("gpu-").removeprefix("mig-").replace("-", "")
    return digits if digits.strip("0") else None


def _physical_device(views: _Group) -> PhysicalDevice:
    refs = tuple(view.ref for view in sorted(views, key=lambda view: not view.is_native))
    devices = [ref.device for ref in refs]
    # Of two runtimes that read one variable, the native one knows best.
    masks = {name: entry for device in reversed(devices) for name, entry in (device.mask_names or {}).items()}
    # A later view's product name must not displace the name that an earlier one gives.
    named = next((device for device in devices if device.product_name or device.name), Accelerator())
    combined = merged(Accelerator(), *devices)
    combined = attrs.evolve(combined, mask_names=masks or None, product_name=named.product_name)
    names = ("name", "uuid", "pci_address", "partition", "numa_node", "local_cpus")
    return PhysicalDevice(views=refs, combined=combined, **{name: getattr(combined, name) for name in names})
