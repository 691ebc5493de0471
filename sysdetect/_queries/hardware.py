"""The one join of cards, devices and places, on which every query and view rests."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from .._core.base.groups import grouped
from .._core.base.record import merged
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, Link, LinkKind, NetworkAdapter, Peripheral, shown_name
from .._core.model.inventory import Inventory, devices_of
from .._core.model.pci import (
    ACCELERATOR_CLASS,
    COHERENT_CHIPS,
    DISPLAY_CLASS,
    PARAVIRTUAL_CHIPS,
    VENDORS,
    PciAddress,
    PciCard,
    distribution_of,
    is_of_class,
)
from .adapters import fabric_among
from .pcie_health import WeakLink, weak_links_of
from .physical import join_views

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

    def is_of_class(self, pci_class: int) -> bool:
        return self.on_bus is not None and is_of_class(self.on_bus.class_code, [pci_class])


class Hardware:
    """Each part is worked out at its first use."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.types = inventory.device_types

    @cached_property
    def cpu(self) -> Cpu:
        """The processors; a record without values if they were not detected."""
        return next(iter(devices_of(self.inventory, Cpu)), Cpu())

    @cached_property
    def physical_devices(self) -> tuple[PhysicalDevice, ...]:
        return join_views(self.types.values())

    @cached_property
    def accelerators(self) -> list[PhysicalDevice]:
        """The GPUs and other accelerators that this process gets, in the order of each maker's runtime."""
        found = [device for device in self.physical_devices if _is_hardware(device, self._is_native(device))]
        native = sorted(
            filter(self._is_native, found), key=lambda d: (d.views[0].type_name, d.views[0].index)
        )
        return native + [d for d in found if not self._is_native(d) and self.is_card_of_its_own(d.combined)]

    def is_card_of_its_own(self, device: Accelerator) -> bool:
        """Whether a device of a runtime such as OpenCL is neither the CPU nor a native runtime's card."""
        addresses, makers = self._of_native_runtimes
        return (
            device.kind != "cpu" and device.pci_address not in addresses and device.vendor_name not in makers
        )

    @cached_property
    def cards(self) -> list[Card]:
        """The cards in the bus's order, those that only a runtime knows of too."""
        placed = (d for d in self.physical_devices if d.pci_address and d.combined.kind != "cpu")
        offered = grouped(placed, lambda device: device.pci_address)
        cards = [self._card(on_bus, offered) for on_bus in self.inventory.host.pci_cards or ()]
        cards = [card for card in cards if card.is_known or _may_compute(card.on_bus)]
        on_bus = {card.device.pci_address for card in cards}
        cards += [Card(offered=devices) for address, devices in offered.items() if address not in on_bus]
        return sorted(cards, key=lambda card: PciAddress.parse(card.device.pci_address) or ())

    @cached_property
    def unlisted_cards(self) -> list[Card]:
        """The cards of which no type lists a device. Windows does not tell every card's address."""
        listed = {device.pci_address for device in devices_of(self.inventory, Peripheral)}

        def is_listed(card: Card) -> bool:
            address = card.device.pci_address
            return address in listed if address else any(handle.devices for handle in card.runtimes)

        return [
            card
            for card in self.cards
            if (card.is_known or card.is_of_class(ACCELERATOR_CLASS)) and not is_listed(card)
        ]

    @cached_property
    def adapters(self) -> dict[str, list[DeviceRef]]:
        """The ports of each network adapter, by its PCI address, in the bus's order."""
        ports = [
            (address, DeviceRef(handle.name, index, device))
            for handle in self.types.values()
            for index, device in enumerate(handle.devices)
            if isinstance(device, NetworkAdapter) and (address := PciAddress.parse(device.pci_address))
        ]
        by_address = grouped(ports, lambda port: port[0])
        return {str(address): [ref for _, ref in by_address[address]] for address in sorted(by_address)}

    @cached_property
    def fabric(self) -> dict[str, list[NetworkAdapter]]:
        """The ports that ranks talk through, by PCI address, in the bus's order."""
        every = (ref.device for refs in self.adapters.values() for ref in refs)
        ports = fabric_among(port for port in every if isinstance(port, NetworkAdapter))
        return grouped(ports, lambda port: str(port.pci_address))

    @cached_property
    def with_token_links(self) -> set[str | None]:
        """The addresses of the GPUs whose data does not cross their PCIe link."""
        cards = self.inventory.host.pci_cards or ()
        known = {card.pci_address for card in cards if (card.vendor_id, card.device_id) in COHERENT_CHIPS}
        # A POWER9's link has an address, and its GPUs' PCIe links are real.
        return known | {
            gpu.pci_address
            for gpu in devices_of(self.inventory, Accelerator)
            if gpu.pci_address and (gpu.integrated or any(_is_c2c(link) for link in gpu.links or ()))
        }

    @cached_property
    def weak_links(self) -> list[WeakLink]:
        """The PCIe links that are narrower or slower than they might be, faults or not."""
        devices = (d for handle in self.types.values() for d in (*handle.devices, *handle.hidden_devices))
        offered = (device.combined for device in self.physical_devices)
        places = [*offered, *(d for d in devices if isinstance(d, Peripheral))]
        # Of a chip that may not compute, such as a server's VGA, only a plain fault matters.
        known = {card.device.pci_address for card in self.cards}
        cards = [
            card
            for card in self.inventory.host.pci_cards or ()
            if card.pci_address in known or (card.link_width or 0) < (card.slot_link_width or 0)
        ]
        # Only a card's own record may tell its link, and only its runtime's what it is called.
        names = {place.pci_address: shown_name(place) for place in reversed(places) if shown_name(place)}
        cards = [attrs.evolve(c, product_name=names.get(c.pci_address) or shown_name(c)) for c in cards]
        on_bus = {card.pci_address for card in cards}
        places = [*cards, *(place for place in places if place.pci_address not in on_bus)]
        return list(weak_links_of(p for p in places if p.pci_address not in self.with_token_links))

    def faulty_links_above(self, place: Peripheral) -> list[WeakLink]:
        return [link for link in self.weak_links if link.finding.is_fault and place.pci_address in link.below]

    def place_of(self, device: Device | DeviceRef | PhysicalDevice) -> Peripheral | None:
        """Complete a device's place from the other views of its card. A plain `Device` has none."""
        if isinstance(device, PhysicalDevice):
            return device.combined
        own = device.device if isinstance(device, DeviceRef) else device
        return self._combined.get(id(own), own) if isinstance(own, Peripheral) else None

    def cpus_near(self, place: Peripheral | None) -> tuple[int, ...]:
        """The CPUs nearest to a place: its node's, narrowed by its own. Empty where nothing tells."""
        if place is None:
            return ()
        with_cpus = [node for node in self.cpu.numa_nodes if node.cpus]
        if (
            place.numa_node is None
            and with_cpus[1:]
            and {*(place.local_cpus or ())} >= {*(self.cpu.online_cpus or ())}
        ):
            return ()  # So the kernel lists a device whose place it does not know.
        of_node = next((node.cpus for node in self.cpu.numa_nodes if node.id == place.numa_node), ())
        return tuple(sorted({*of_node} & {*(place.local_cpus or ())})) or of_node or place.local_cpus or ()

    def noun_of(self, device: PhysicalDevice | Card, plain: str = "Compute") -> str:
        """What the output calls a device: GPU, its plugin's word such as NPU, or else the plain one."""
        if isinstance(device, Card) and not device.offered:
            handles, is_gpu = device.runtimes, device.is_of_class(DISPLAY_CLASS)
            is_gpu |= (device.is_known and not handles) or not all(declaration_of(h).noun for h in handles)
        else:
            physical = device.offered[0] if isinstance(device, Card) else device
            handles, is_gpu = [self.types[physical.views[0].type_name]], physical.combined.kind == "gpu"
        return "GPU" if is_gpu else next(filter(None, (declaration_of(h).noun for h in handles)), plain)

    def links_of(self, address: str | None) -> Sequence[Link]:
        """A card's links, whichever runtime tells them."""
        return self._links.get(address, ())

    def link_kind(self, kind: str | None) -> LinkKind:
        """What a kind of link is called, by its plugin's word or else by its own."""
        declared = (
            each for h in self.types.values() for each in declaration_of(h).links if each.kind == kind
        )
        name = kind if kind and kind.endswith("link") else f"{kind or ''} link".lstrip()
        plain = LinkKind(kind=kind, name=name, symbol=(kind or "")[:2].upper(), switches="links' switches")
        return merged(next(declared, plain), plain)

    def name_links(self, kind: str | None, count: int | None) -> str:
        """Count links in words, such as `6 NVLinks`."""
        name = self.link_kind(kind).name
        return f"1 {name}" if count == 1 else f"{count or ''} {name}s".lstrip()

    def linked_sets(self, addresses: Iterable[str]) -> list[list[str]]:
        """Group cards that links join, directly or through switches. Their peers come in, lone cards not."""
        sets: list[set[str]] = []
        switches = set()
        for address in filter(self.links_of, addresses):
            links = self.links_of(address)
            own_switches = {f"{link.kind} switch" for link in links if link.peer_kind == "switch"}
            reached = {address, *own_switches, *(k.peer for k in links if k.peer and k.peer_kind == "gpu")}
            touching = [each for each in sets if each & reached]
            sets = [*(each for each in sets if each not in touching), reached.union(*touching)]
            switches |= own_switches
        return sorted(sorted(each - switches) for each in sets)

    @cached_property
    def _links(self) -> dict[str | None, Sequence[Link]]:
        linked = (d for d in devices_of(self.inventory, Accelerator) if d.pci_address and d.links)
        return {device.pci_address: device.links or () for device in reversed(list(linked))}

    @cached_property
    def _combined(self) -> dict[int, Accelerator]:
        return {id(view.device): device.combined for device in self.physical_devices for view in device.views}

    @cached_property
    def _of_native_runtimes(self) -> tuple[set[str | None], set[str | None]]:
        """The addresses and the makers of the devices that native runtimes list, offered or hidden."""
        native = (handle for handle in self.types.values() if declaration_of(handle).is_native)
        devices = [d for h in native for d in (*h.devices, *h.hidden_devices) if isinstance(d, Accelerator)]
        return {d.pci_address for d in devices} - {None}, {d.vendor_name for d in devices} - {None}

    def _is_native(self, device: PhysicalDevice) -> bool:
        return declaration_of(self.types[device.views[0].type_name]).is_native

    def _card(self, on_bus: PciCard, offered: dict[str | None, list[PhysicalDevice]]) -> Card:
        address, vendor = on_bus.pci_address, VENDORS.get(on_bus.vendor_id or 0)
        hidden_by = [
            handle
            for handle in self.types.values()
            if address and any(getattr(d, "pci_address", None) == address for d in handle.hidden_devices)
        ]
        # A plugin that failed to load claims nothing, but the table of makers may name it.
        usual = vendor.plugin if vendor and is_of_class(on_bus.class_code, vendor.classes) else None
        names = dict.fromkeys((*on_bus.claimed_by, usual or ""))
        runtimes = [self.types[name] for name in names if name in self.types]
        # hwloc's XML has no type for a card that no runtime saw, though the plugin is there.
        is_served = runtimes or (self.inventory.host.origin and on_bus.claimed_by)
        missing = distribution_of(usual) if usual and not is_served else None
        return Card(on_bus, offered.get(address, ()), hidden_by, runtimes, missing)


def _is_hardware(device: PhysicalDevice, is_native: bool) -> bool:
    """Whether it is an accelerator, and neither a CPU nor an emulator on one, as OpenCL has them."""
    kind = device.combined.kind
    return kind == "gpu" or (kind != "cpu" and bool(is_native or device.pci_address))


def _is_c2c(link: Link) -> bool:
    return (link.kind, link.peer_kind, link.peer) == ("nvlink", "cpu", None)


def _may_compute(card: PciCard | None) -> bool:
    """Whether the class of an unknown maker's card says so. That of a server's VGA chip does not."""
    if card is None or (card.vendor_id, card.device_id) in PARAVIRTUAL_CHIPS:
        return False
    return is_of_class(card.class_code, (ACCELERATOR_CLASS, _3D_CONTROLLER))
