"""Telling which devices of different runtimes are the same piece of hardware."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import attrs

from .._core.base.record import merged
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator
from .._core.model.pci import PciAddress


class _View(NamedTuple):
    ref: DeviceRef[Accelerator]
    uuid: str | None
    pci_address: str | None
    is_partition: bool
    is_native: bool


def join_views(handles: Iterable[DeviceType]) -> tuple[PhysicalDevice, ...]:
    """Join the types' accelerators by UUID or address. Devices of one driver are never joined."""
    by_driver: dict[object, list[_View]] = defaultdict(list)
    for handle in handles:
        for index, device in enumerate(handle.devices):
            if isinstance(device, Accelerator):
                ref = DeviceRef(handle.name, index, device)
                is_partition, is_native = device.partition is not None, declaration_of(handle).is_native
                view = _View(ref, _bare_uuid(device.uuid), device.pci_address, is_partition, is_native)
                by_driver[handle.name, device.driver_version].append(view)
    groups: list[list[_View]] = []
    for views in by_driver.values():
        candidates = list(groups)
        for identity in (lambda view: view.uuid, lambda view: view.pci_address):
            views, candidates = _join(views, candidates, identity)
        groups.extend([view] for view in views)
    return tuple(map(_physical_device, groups))


def _join(
    views: list[_View], groups: list[list[_View]], identity: Callable[[_View], str | None]
) -> tuple[list[_View], list[list[_View]]]:
    """Add views to the groups of the same identity, and return the views and groups that are left."""
    for shared in set(filter(None, map(identity, views))):
        new = [view for view in views if identity(view) == shared]
        old = [group for group in groups if shared in map(identity, group)]
        # Partitions share an identity. Runtimes list them in one order, but a mask may hide some.
        if len(new) != len(old):
            continue
        pairs = list(zip(new, old, strict=True))
        is_whole_card = len(pairs) == 1 and not (new[0].is_partition or old[0][0].is_partition)
        # Two drivers may make up different UUIDs for a whole card, but slices differ by theirs.
        if is_whole_card or all(len({view.uuid, group[0].uuid} - {None}) < 2 for view, group in pairs):
            if any(len({_slot(view), _slot(group[0])} - {None}) > 1 for view, group in pairs):
                continue
            for view, group in pairs:
                group.append(view)
            views = [view for view in views if identity(view) != shared]
            groups = [group for group in groups if shared not in map(identity, group)]
    return views, groups


def _slot(view: _View) -> PciAddress | None:
    """The address without its function, in which some runtimes number partitions."""
    address = PciAddress.parse(view.pci_address)
    return address and address.slot


def _bare_uuid(uuid: str | None) -> str | None:
    digits = (uuid or "").lower().removeprefix("gpu-").removeprefix("mig-").replace("-", "")
    return digits if digits.strip("0") else None


def _physical_device(views: list[_View]) -> PhysicalDevice:
    refs = tuple(view.ref for view in sorted(views, key=lambda view: not view.is_native))
    devices = [ref.device for ref in refs]
    # Of two runtimes that read one variable, the native one knows best.
    masks = {name: entry for device in reversed(devices) for name, entry in (device.mask_names or {}).items()}
    # A later view's product name must not displace the name that an earlier one gives.
    named = next((device for device in devices if device.product_name or device.name), Accelerator())
    combined = attrs.evolve(
        merged(Accelerator(), *devices), mask_names=masks or None, product_name=named.product_name
    )
    names = ("name", "uuid", "pci_address", "partition", "numa_node", "local_cpus")
    return PhysicalDevice(views=refs, combined=combined, **{name: getattr(combined, name) for name in names})
