"""What a plugin declares: its record, and the runtime and the cards that it speaks for."""

from collections.abc import Iterable, Mapping

import attrs

from ..base.record import Attr, Record, attr, copy_with, is_absent, record
from . import pci
from .devices import Accelerator, Device, LinkKind
from .pci import PciCard
from .status import Status

_BRIDGE_CLASS = 0x0604


@record
class Claim(Record):
    """The PCI cards that a runtime serves. A card must match each of the first five fields that is given."""

    vendor_id: Attr[int | None] = attr("Their PCI vendor id")
    device_ids: Attr[tuple[int, ...]] = attr("Their PCI device ids")
    classes: Attr[tuple[int, ...]] = attr("Their PCI classes, such as 0x03, or with the subclass, 0x0B40")
    slot: Attr[str | None] = attr("Their address without its function, such as 0000:00:02")
    bound_to: Attr[str | None] = attr("The Linux driver that they are bound to")
    vendor: Attr[str | None] = attr("Their vendor, if it is not the plugin's")
    kernel_drivers: Attr[tuple[str, ...]] = attr("The Linux drivers that the runtime works with")
    device_file: Attr[str | None] = attr("Each card's own device file, with {} for its number")
    own_switches: Attr[int | None] = attr("Most PCIe switches of its vendor on one card; 1 if not given")
    switch_ids: Attr[tuple[tuple[int, int], ...]] = attr("Ids of such switches' ports under another vendor's")
    is_optional: Attr[bool | None] = attr("Whether it is no fault if the runtime does not list them")

    def admits_class(self, class_code: int) -> bool:
        usual = () if self.device_ids else (*pci.CARD_CLASSES, pci.CO_PROCESSOR_CLASS)
        if classes := self.classes or usual:
            return pci.is_of_class(class_code, classes)
        return not pci.is_of_class(class_code, [_BRIDGE_CLASS])

    def matches(self, card: PciCard) -> bool:
        return (
            self.vendor_id in (None, card.vendor_id)
            and self.admits_class(card.class_code)
            and (not self.device_ids or card.device_id in self.device_ids)
            and (card.pci_address or "").startswith(self.slot or "")
            and self.bound_to in (None, card.driver)
        )


@record
class HwlocBackend(Record):
    """The OS devices under which one of hwloc's back ends shows a runtime's devices."""

    name: Attr[str | None] = attr("Their names, with # for a number and * for any text, such as cuda#")
    subtype: Attr[str | None] = attr("The back end's name, such as CUDA")
    is_monitor: Attr[bool | None] = attr("Whether hwloc calls them GPUs, and not co-processors")
    infos: Attr[Mapping[str, str] | None] = attr("For each of their infos, the attribute that it holds")
    mask_names: Attr[Mapping[str, str] | None] = attr("A device's entry in each mask; # is its number")
    matrix: Attr[str | None] = attr("What the names of its matrices of links begin with, such as NVLink")
    pci_ids: Attr[tuple[str, ...]] = attr(
        "Of ports: the ids of their functions, such as 17db:0501 or 1d0f:ef*"
    )
    values: Attr[Mapping[str, str] | None] = attr("Of ports: the attributes that their name or ids imply")
    is_ignored: Attr[bool | None] = attr("Of ports: whether OS devices of this name are ignored")


@attrs.frozen(kw_only=True)
class Plugin:
    """What a plugin detects. Building it must touch no hardware.

    record: the class of its devices.
    interface: the oldest plugin interface that it works with.
    id, vendor, vendor_id: the type's attributes; the last two default to those of its first device.
        A plugin that gives either, or `claims`, is a native runtime, and speaks first for a card.
    title, noun: what messages call the runtime and one of its devices.
    common: the values that all of its devices have, as one record.
    claims: the PCI cards that it serves; the first claim that matches a card counts. Without any, a plugin
        of accelerators claims the cards of its `vendor_id`.
    libraries: for each system that the runtime runs on, the names that its library may have.
    packages: the Python packages that its probes import, by the names that they are imported by.
    device_files: patterns for the device files that all cards need, such as /dev/kfd.
    masks: environment variables that hide or reorder its devices, the main one first.
    empty_mask: the value with which a mask hides them all.
    has_runtime_order: False if a device's index here need not be the one that its runtime gives it.
    variables: the prefixes of the other variables that steer its driver.
    links: the kinds of link between its cards.
    hwloc: the back ends that show its devices in hwloc's XML, the one with its own numbers first.
    next_steps: what to try for the statuses no_driver, no_permission and failed.
    papi_report: the label and attribute of each line of a device in `--format papi`.
    """

    record: type[Device]
    interface: int = 1
    id: int | None = None
    vendor: str | None = None
    vendor_id: int | None = None
    title: str | None = None
    noun: str | None = None
    common: Device | None = None
    claims: tuple[Claim, ...] = ()
    libraries: Mapping[str, tuple[str, ...]] | None = None
    packages: tuple[str, ...] = ()
    device_files: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    empty_mask: str = "-1"
    has_runtime_order: bool = True
    variables: tuple[str, ...] = ()
    links: tuple[LinkKind, ...] = ()
    hwloc: tuple[HwlocBackend, ...] = ()
    next_steps: Mapping[Status, str] | None = None
    papi_report: tuple[tuple[str, str], ...] = ()


def is_native(plugin: Plugin) -> bool:
    return plugin.vendor is not None or plugin.vendor_id is not None or bool(plugin.claims)


def claims_of(plugin: Plugin) -> tuple[Claim, ...]:
    if plugin.claims or plugin.vendor_id is None or not issubclass(plugin.record, Accelerator):
        return plugin.claims
    return (Claim(vendor_id=plugin.vendor_id),)


def claim_on(card: PciCard, plugin: Plugin) -> Claim | None:
    return next((claim for claim in claims_of(plugin) if claim.matches(card)), None)


def cards_among(functions: Iterable[PciCard], plugins: Mapping[str, Plugin]) -> tuple[PciCard, ...]:
    """Pick the cards among a bus's functions, in its order, and name each one's maker and claimants."""
    cards: list[PciCard] = []
    for function in functions:
        claims = {name: claim for name, plugin in plugins.items() if (claim := claim_on(function, plugin))}
        is_card = claims or pci.is_of_class(function.class_code, pci.CARD_CLASSES)
        if not is_card or (function.vendor_id, function.device_id) in pci.SERVER_VGA_CHIPS:
            continue
        if cards and _is_second_function(function, cards[-1]):
            continue
        name, claim = next(iter(claims.items()), ("", Claim()))
        maker = claim.vendor or pci.maker_of(function.vendor_id) or (plugins[name].vendor if claims else None)
        card = copy_with(
            function,
            name=pci.card_name(function.vendor_id, function.device_id, maker),
            vendor=maker,
            claimed_by=tuple(filter(None, claims)),
            wanted_drivers=() if claim.is_optional else claim.kernel_drivers,
        )
        cards.append(card)
    return tuple(cards)


def _is_second_function(function: PciCard, card: PciCard) -> bool:
    """Tell whether it is a further function of a card, which is meant to have no driver here."""
    is_unused = not is_absent(function, "driver") and function.driver in (None, *pci.BLOCKING_DRIVERS)
    slot = pci.slot_of(function.pci_address)
    return is_unused and slot is not None and slot == pci.slot_of(card.pci_address)


def masks_of(plugins: Iterable[Plugin]) -> list[str]:
    return list(dict.fromkeys(mask for plugin in plugins for mask in plugin.masks))


def device_file_patterns(plugin: Plugin) -> tuple[str, ...]:
    of_cards = (claim.device_file.format("*") for claim in plugin.claims if claim.device_file)
    return tuple(dict.fromkeys((*plugin.device_files, *of_cards)))


@attrs.frozen(kw_only=True)
class DependsOn:
    """What one probe's answer depends on, beyond what its plugin declares. Processes may then share it.

    libraries: the names or paths of the libraries that it opens.
    variables: the prefixes of the variables that steer the driver, such as "CUDA_".
    device_files: patterns for the files that the driver may open, such as "/dev/nvidia*".
    keeps: the live attributes that a shared reply does not make unknown, such as those read from files.
    """

    libraries: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    device_files: tuple[str, ...] = ()
    keeps: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        # Taken letter by letter, a name would leave its file out of the key.
        if any(isinstance(names, str) for names in attrs.astuple(self)):
            raise TypeError("DependsOn takes tuples of names, not one name")
