"""The one join of cards, devices and places, on which every query and view rests."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.base.groups import grouped
from .._core.base.record import is_absent
from .._core.model import pci
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, Peripheral
from .._core.model.pci import PciAddress, PciCard
from .._system import ALL_TYPES, System, devices_of, once_per_system
from .combined import combine
from .identity import Identities, identify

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
def identities_of(system: System) -> Identities:
    is_windows = system.host.os == "Windows"
    cards = (
        card for card in system.host.pci_cards or () if pci.is_of_class(card.class_code, pci.CARD_CLASSES)
    )
    # hwloc's XML does not tell a card's driver.
    running = [c for c in cards if is_absent(c, "driver") or not _lacks_any_driver(c, is_windows)]
    real = [card for card in running if (card.vendor_id, card.device_id) not in pci.PARAVIRTUAL_CHIPS]
    return identify(list(system.device_types.values()), real)


def _lacks_any_driver(card: PciCard, is_windows: bool) -> bool:
    """Whether no runtime can have a card. A driver that is wrong for CUDA may still serve Vulkan."""
    if is_windows:
        return bool(pci.driver_fault(card, is_windows=True))
    return card.driver in (None, *pci.RESERVING_DRIVERS)


@once_per_system
def physical_devices_of(system: System) -> tuple[PhysicalDevice, ...]:
    return tuple(map(combine, identities_of(system).devices))


@once_per_system
def accelerators_of(system: System) -> list[PhysicalDevice]:
    """List the GPUs and other accelerators that this process gets, in the order of each maker's runtime."""
    native, others = [], []
    for device in physical_devices_of(system):
        if device.combined.kind == "cpu":
            continue
        if declaration_of(system.device_types[device.views[0].type_name]).is_native:
            native.append(device)
        # OpenCL also has emulators on the CPU, which are of another kind and on no bus.
        elif device.combined.kind == "gpu" or device.pci_address:
            others.append(device)
    native.sort(key=lambda device: (device.views[0].type_name, device.views[0].index))
    return native + others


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
    masked = {id(view.device) for view in identities_of(system).masked}
    listed = {device.pci_address for device in devices_of(system, Peripheral) if id(device) not in masked}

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


def noun_of(system: System, device: PhysicalDevice | Card) -> str:
    """Choose what the output calls a device: GPU, its plugin's word such as NPU, or else Compute."""
    if isinstance(device, Card) and not device.offered:
        nouns = [declaration_of(handle).noun for handle in device.runtimes]
        is_gpu = device.is_of_class(pci.DISPLAY_CLASS) or (device.is_known and not (nouns and all(nouns)))
    else:
        physical = device.offered[0] if isinstance(device, Card) else device
        nouns = [declaration_of(system.device_types[physical.views[0].type_name]).noun]
        is_gpu = physical.combined.kind == "gpu"
    return "GPU" if is_gpu else next(filter(None, nouns), "Compute")


@once_per_system
def _combined_by_id(system: System) -> dict[int, Accelerator]:
    return {id(view.device): each.combined for each in physical_devices_of(system) for view in each.views}


def _card(system: System, on_bus: PciCard, offered: Sequence[PhysicalDevice]) -> Card:
    address, vendor, types = on_bus.pci_address, pci.VENDORS.get(on_bus.vendor_id or 0), system.device_types
    hidden = ((handle, device) for handle in types.values() for device in handle.hidden_devices)
    hidden_by = [handle for handle, d in hidden if address and getattr(d, "pci_address", None) == address]
    # A plugin that failed to load claims nothing, but the table of makers may name it.
    usual = vendor.plugin if vendor and pci.is_of_class(on_bus.class_code, vendor.classes) else ""
    runtimes = [types[name] for name in dict.fromkeys((*on_bus.claimed_by, usual)) if name in types]
    is_served = runtimes or (on_bus.claimed_by and ALL_TYPES in system.not_compared)
    missing_plugin = usual if usual and not is_served else None
    return Card(on_bus, offered, hidden_by, runtimes, missing_plugin)


def _may_compute(card: PciCard | None) -> bool:
    """Tell whether the class of an unknown maker's card says so. That of a server's VGA chip does not."""
    if card is None or (card.vendor_id, card.device_id) in pci.PARAVIRTUAL_CHIPS:
        return False
    return pci.is_of_class(card.class_code, (pci.ACCELERATOR_CLASS, _3D_CONTROLLER))
