"""The one join of cards, devices and places, on which every query and view rests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import attrs

from .._core.base.groups import grouped
from .._core.base.record import is_absent, merged
from .._core.model import pci
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, Peripheral
from .._core.model.pci import PciAddress, PciCard
from .._system import ALL_TYPES, System, devices_of, once_per_system

_3D_CONTROLLER = 0x0302


class Card(NamedTuple):
    """A card that may compute, with all that the bus and the runtimes tell of it."""

    on_bus: PciCard | None = None
    # What this process gets of it: the whole card, or partitions.
    offered: Sequence[PhysicalDevice] = ()
    # The types that list it among their hidden devices, and those whose plugins claim it.
    hidden_by: Sequence[DeviceType] = ()
    runtimes: Sequence[DeviceType] = ()
    # The distribution that would report it, if that is not installed.
    missing_plugin: str | None = None

    @property
    def device(self) -> Peripheral:
        return self.offered[0].combined if self.offered else self.on_bus or Peripheral()

    @property
    def is_known(self) -> bool:
        """Whether more than its PCI class says that it computes."""
        is_claimed = self.on_bus and self.on_bus.claimed_by
        return bool(self.offered or self.runtimes or self.missing_plugin or is_claimed)

    @property
    def has_untold_driver(self) -> bool:
        """Whether its source could not tell which kernel driver has it, as hwloc's XML cannot."""
        return self.on_bus is not None and is_absent(self.on_bus, "driver")

    def is_of_class(self, pci_class: int) -> bool:
        return self.on_bus is not None and pci.is_of_class(self.on_bus.class_code, [pci_class])


@once_per_system
def cpu_of(system: System) -> Cpu:
    """Give the processors, or a record without values if they were not detected."""
    return next(iter(devices_of(system, Cpu)), Cpu())


@once_per_system
def physical_devices_of(system: System) -> tuple[PhysicalDevice, ...]:
    return join_views(system.device_types.values())


@once_per_system
def accelerators_of(system: System) -> list[PhysicalDevice]:
    """List the GPUs and other accelerators that this process gets, in the order of each maker's runtime."""
    native, others = [], []
    for device in physical_devices_of(system):
        kind = device.combined.kind
        if declaration_of(system.device_types[device.views[0].type_name]).is_native:
            if kind != "cpu":
                native.append(device)
        # OpenCL also has emulators on the CPU, which are of another kind and on no bus.
        elif (kind == "gpu" or device.pci_address) and is_card_of_its_own(system, device.combined):
            others.append(device)
    native.sort(key=lambda device: (device.views[0].type_name, device.views[0].index))
    return native + others


def is_card_of_its_own(system: System, device: Accelerator) -> bool:
    """Tell whether a device of a runtime such as OpenCL is neither the CPU nor a native runtime's card."""
    addresses, makers = _native_addresses_and_makers(system)
    return device.kind != "cpu" and device.pci_address not in addresses and device.vendor_name not in makers


@once_per_system
def cards_of(system: System) -> list[Card]:
    """List the cards in the bus's order, those that only a runtime knows of too."""
    placed = (d for d in physical_devices_of(system) if d.pci_address and d.combined.kind != "cpu")
    offered = grouped(placed, lambda device: device.pci_address)
    cards = [_card(system, each, offered.get(each.pci_address, ())) for each in system.host.pci_cards or ()]
    cards = [card for card in cards if card.is_known or _may_compute(card.on_bus)]
    on_bus = {card.device.pci_address for card in cards}
    cards += [Card(offered=devices) for address, devices in offered.items() if address not in on_bus]
    return sorted(cards, key=lambda card: PciAddress.parse(card.device.pci_address) or ())


@once_per_system
def unlisted_cards_of(system: System) -> list[Card]:
    """List the cards of which no type lists a device. Windows does not tell every card's address."""
    listed = {device.pci_address for device in devices_of(system, Peripheral)}

    def is_listed(card: Card) -> bool:
        address = card.device.pci_address
        return address in listed if address else any(handle.devices for handle in card.runtimes)

    computing = (
        card for card in cards_of(system) if card.is_known or card.is_of_class(pci.ACCELERATOR_CLASS)
    )
    return [card for card in computing if not is_listed(card)]


def place_of(system: System, device: Device | DeviceRef | PhysicalDevice) -> Peripheral | None:
    """Complete a device's place from the other views of its card. A plain `Device` has none."""
    if isinstance(device, PhysicalDevice):
        return device.combined
    own = device.device if isinstance(device, DeviceRef) else device
    return _combined_by_id(system).get(id(own), own) if isinstance(own, Peripheral) else None


def cpus_near(system: System, place: Peripheral | None) -> tuple[int, ...]:
    """Find the CPUs nearest to a place: its node's, narrowed by its own. Empty where nothing tells."""
    if place is None:
        return ()
    cpu, own = cpu_of(system), place.local_cpus or ()
    if place.numa_node is None:
        # The kernel lists every CPU for a device whose place it does not know.
        return () if count_nodes_with_cpus(cpu) > 1 and {*own}.issuperset(cpu.online_cpus or ()) else own
    of_node = next((node.cpus for node in cpu.numa_nodes if node.id == place.numa_node), ())
    return tuple(sorted({*of_node}.intersection(own))) or of_node or own


def count_nodes_with_cpus(cpu: Cpu) -> int:
    return sum(bool(node.cpus) for node in cpu.numa_nodes)


def cpus_out_of_sight(system: System) -> tuple[int, ...]:
    """List the CPUs that are called offline, and may only have been outside the job that described them."""
    return cpu_of(system).offline_cpus or () if "cpu.offline_cpus" in system.not_compared else ()


def noun_of(system: System, device: PhysicalDevice | Card, plain: str = "Compute") -> str:
    """Choose what the output calls a device: GPU, its plugin's word such as NPU, or else the plain one."""
    if isinstance(device, Card) and not device.offered:
        nouns = [declaration_of(handle).noun for handle in device.runtimes]
        is_gpu = device.is_of_class(pci.DISPLAY_CLASS) or (device.is_known and not (nouns and all(nouns)))
    else:
        physical = device.offered[0] if isinstance(device, Card) else device
        nouns = [declaration_of(system.device_types[physical.views[0].type_name]).noun]
        is_gpu = physical.combined.kind == "gpu"
    return "GPU" if is_gpu else next(filter(None, nouns), plain)


@once_per_system
def _combined_by_id(system: System) -> dict[int, Accelerator]:
    return {id(view.device): each.combined for each in physical_devices_of(system) for view in each.views}


@once_per_system
def _native_addresses_and_makers(system: System) -> tuple[set[str | None], set[str | None]]:
    native = (handle for handle in system.device_types.values() if declaration_of(handle).is_native)
    devices = [d for h in native for d in (*h.devices, *h.hidden_devices) if isinstance(d, Accelerator)]
    return {d.pci_address for d in devices} - {None}, {d.vendor_name for d in devices} - {None}


def _card(system: System, on_bus: PciCard, offered: Sequence[PhysicalDevice]) -> Card:
    address, vendor, types = on_bus.pci_address, pci.VENDORS.get(on_bus.vendor_id or 0), system.device_types
    hidden = ((handle, device) for handle in types.values() for device in handle.hidden_devices)
    hidden_by = [handle for handle, d in hidden if address and getattr(d, "pci_address", None) == address]
    # A plugin that failed to load claims nothing, but the table of makers may name it.
    usual = vendor.plugin if vendor and pci.is_of_class(on_bus.class_code, vendor.classes) else ""
    runtimes = [types[name] for name in dict.fromkeys((*on_bus.claimed_by, usual)) if name in types]
    is_served = runtimes or (on_bus.claimed_by and ALL_TYPES in system.not_compared)
    missing_plugin = pci.distribution_of(usual) if usual and not is_served else None
    return Card(on_bus, offered, hidden_by, runtimes, missing_plugin)


def _may_compute(card: PciCard | None) -> bool:
    """Tell whether the class of an unknown maker's card says so. That of a server's VGA chip does not."""
    if card is None or (card.vendor_id, card.device_id) in pci.PARAVIRTUAL_CHIPS:
        return False
    return pci.is_of_class(card.class_code, (pci.ACCELERATOR_CLASS, _3D_CONTROLLER))


class _View(NamedTuple):
    ref: DeviceRef[Accelerator]
    uuid: str | None
    pci_address: str | None
    # The PCIe port above it, where its own address is unknown.
    port: str | None
    is_partition: bool
    is_native: bool


_Group = list[_View]


def join_views(handles: Iterable[DeviceType]) -> tuple[PhysicalDevice, ...]:
    """Join the types' accelerators by UUID, address or port. Devices of one driver are never joined."""
    by_driver: dict[object, list[_View]] = defaultdict(list)
    for handle in handles:
        is_native = declaration_of(handle).is_native
        for index, device in enumerate(handle.devices):
            if isinstance(device, Accelerator):
                ref, is_partition = DeviceRef(handle.name, index, device), device.partition is not None
                port = device.pci_path[-1] if device.pci_path and not device.pci_address else None
                view = _View(ref, _bare_uuid(device.uuid), device.pci_address, port, is_partition, is_native)
                by_driver[handle.name, device.driver_version].append(view)
    groups: list[_Group] = []
    for views in by_driver.values():
        candidates = list(groups)
        for identity in map(attrgetter, ("uuid", "pci_address", "port")):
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
    if any(_contradict(pci.slot_of(one.pci_address), pci.slot_of(other.pci_address)) for one, other in pairs):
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
