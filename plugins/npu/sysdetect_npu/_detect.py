"""The chips on the bus, and which of them this process has. sysfs shows a container all, and /dev its own."""

from collections.abc import Iterator, Sequence
from functools import partial

from sysdetect import PciCard
from sysdetect.plugin import Host, merged

from ._chips import ACCEL_CLASS, ACCEL_FILE, FAMILIES, TPU_V2_OR_V3, TPUS_BY_SUBSYSTEM, Family, family_of
from ._device import NpuDevice, any_of
from ._files import DEVICES, Entry, can_open, class_entries, details, device_files
from ._masks import apply_masks
from ._rockchip import find_rockchip_npus, is_rockets

_parse_id = partial(int, base=16)
_OF_LAPTOPS = {driver for family in FAMILIES if family.is_integrated for driver in family.drivers}


def detect(host: Host) -> list[NpuDevice]:
    cards = [
        (family, card) for card in host.pci_cards() if (family := family_of(card.vendor_id, card.device_id))
    ]
    offered: list[NpuDevice] = []
    for family in FAMILIES:
        if own := [card for its, card in cards if its is family]:
            offered += _of_family(host, family, own)
    for device in (*find_rockchip_npus(host), *_other_members(host, {card.pci_address for _, card in cards})):
        if _is_open(host, device):
            offered.append(device)
        else:
            host.add_hidden(device)
    return apply_masks(host, sorted(offered, key=lambda device: device.pci_address or "~"))


def _is_open(host: Host, device: NpuDevice) -> bool:
    return all(can_open(host, path) for path in device.device_files or ())


def _of_family(host: Host, family: Family, cards: Sequence[PciCard]) -> list[NpuDevice]:
    entries = {e.pci_address: e for each in reversed(family.classes) for e in class_entries(host, each)}
    offered, unjoined = [], []
    for card in cards:
        device = _device(host, family, card, entry := entries.get(card.pci_address))
        if not (entry or _is_driven(family, card)):
            host.add_hidden(merged(NpuDevice(available=False), device))
        elif not device.device_files:
            unjoined.append(device)
        elif _is_open(host, device):
            offered.append(device)
        else:
            host.add_hidden(device)
    if not unjoined:
        return offered
    taken = {path for device in offered for path in device.device_files or ()}
    taken |= {ACCEL_FILE.format(e.number) for e in class_entries(host, ACCEL_CLASS) if e.pci_address}
    return offered + _judge_by_counting(host, family, unjoined, taken)


def _is_driven(family: Family, card: PciCard) -> bool:
    return (
        card.driver in family.drivers if family.drivers else card.driver not in (None, "vfio-pci", "pci-stub")
    )


def _device(host: Host, family: Family, card: PciCard, entry: Entry | None) -> NpuDevice:
    address, chip = str(card.pci_address), family.chips[card.device_id or 0]
    if family.name == "tpu" and card.device_id == TPU_V2_OR_V3:
        chip = TPUS_BY_SUBSYSTEM.get(
            host.parse(f"{DEVICES}/{address}/subsystem_device", _parse_id) or 0, chip
        )
    # Trainium2 shows its cores in pairs, unless it is told otherwise.
    is_paired = chip.model == "Trainium2" and host.getenv("NEURON_LOGICAL_NC_CONFIG") != "1"
    is_counted = family.name == "neuron" and chip.core_count and chip.model != "Trainium3"
    by_table = NpuDevice(
        name=chip.model,
        vendor=family.vendor,
        family=family.name,
        vendor_id=card.vendor_id,
        device_id=card.device_id,
        pci_address=address,
        driver=card.driver,
        integrated=family.is_integrated,
        memory_size=chip.memory_gib and chip.memory_gib << 30,
        core_count=chip.core_count,
        logical_core_count=(chip.core_count or 0) >> is_paired if is_counted else None,
        device_files=device_files(host, family, address, entry)
        if entry or _is_driven(family, card)
        else None,
    )
    return merged(details(host, family, address, entry), by_table)


def _judge_by_counting(
    host: Host, family: Family, chips: list[NpuDevice], taken: set[str]
) -> list[NpuDevice]:
    """Judge chips that no file joins to their device files, by how many of those this process can open."""
    folder, _, prefix = family.device_file.removesuffix("{}").rpartition("/")
    every = map(family.device_file.format, host.numbered(folder, prefix))
    files = [path for path in every if path not in taken and not host.denies(path)]
    # Any driver's device may have a file in those two folders.
    if len(chips) == len(files) == 1 and folder not in ("/dev/accel", "/dev/vfio"):
        return [merged(chips[0], NpuDevice(device_files=(files[0],)))]
    if len(files) >= len(chips) or not host.exists("/dev"):
        return chips
    if files:
        host.report(
            f"this process has {len(files)} of the {len(chips)} {family.name} chips, and no file shows which",
            "to learn their places, ask the vendor's tool",
        )
        chips = [any_of(chips)] * len(chips)
    for chip in chips[len(files) :]:
        host.add_hidden(chip)
    return [merged(chip, NpuDevice(device_files=(path,))) for chip, path in zip(chips, files, strict=False)]


def _other_members(host: Host, known: set[str | None]) -> Iterator[NpuDevice]:
    """List what else is in the kernel's accel class. One that is on no PCI bus is a part of its SoC."""
    for entry in class_entries(host, ACCEL_CLASS):
        if entry.pci_address in known if entry.pci_address else not host.exists(f"{entry.folder}/device"):
            continue
        if is_rockets(host, entry):
            continue
        driver, path = host.link_name(f"{entry.folder}/device/driver"), ACCEL_FILE.format(entry.number)
        is_on_chip = "/platform/" in (host.real_path(f"{entry.folder}/device") or "")
        product_name = entry.pci_address and host.product_name(entry.pci_address)
        yield NpuDevice(
            name=product_name or driver or f"accel{entry.number}",
            pci_address=entry.pci_address,
            driver=driver,
            integrated=True if (is_on_chip and not entry.pci_address) or driver in _OF_LAPTOPS else None,
            device_files=(path,),
        )
