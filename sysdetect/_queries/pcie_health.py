"""The PCIe links that have trained below what their ends can do."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from .._core.base.groups import alike, grouped
from .._core.base.text import humanize
from .._core.model.devices import Accelerator, NetworkAdapter, PcieLink, Peripheral, shown_name
from .._core.model.pci import COHERENT_CHIPS, PciCard, link_bandwidth, placed_name, slot_of
from .._core.model.status import Finding
from .._system import System, devices_of, hidden_devices_of, once_per_system
from .join import cards_of, physical_devices_of


class WeakLink(NamedTuple):
    # Of its lower end.
    pci_address: str
    # Such as `x4 of x16`.
    shortfall: str
    finding: Finding
    # The addresses of the peripherals whose traffic crosses it.
    below: frozenset[str | None]


@once_per_system
def weak_links_of(system: System) -> list[WeakLink]:
    """List the PCIe links that are narrower or slower than they might be, faults or not."""
    places = (place for place in _places_of(system) if place.pci_address not in gpus_bypassing_pcie(system))
    accelerators = (*devices_of(system, Accelerator), *hidden_devices_of(system, Accelerator))
    idle = {device.pci_address for device in accelerators if device.is_link_idle}
    crossings = [(link, place) for place in places for link in _links_of(place) if not link.is_tunnel]
    by_link = alike(crossings, lambda crossing: slot_of(crossing[0].pci_address))
    judged = (_judge_link(group[0][0], [place for _, place in group], idle) for group in by_link)
    return list(filter(None, judged))


def faulty_links_above(system: System, place: Peripheral) -> list[WeakLink]:
    faulty = (link for link in weak_links_of(system) if link.finding.is_fault)
    return [link for link in faulty if place.pci_address in link.below]


@once_per_system
def gpus_bypassing_pcie(system: System) -> set[str | None]:
    """Find the addresses of the GPUs whose data does not cross their PCIe link."""
    cards = system.host.pci_cards or ()
    addresses = {card.pci_address for card in cards if (card.vendor_id, card.device_id) in COHERENT_CHIPS}
    for gpu in devices_of(system, Accelerator):
        # A POWER9's link to the CPU has an address, and its GPUs' PCIe links are real.
        ends = [(link.kind, link.peer_kind, link.peer) for link in gpu.links or ()]
        if gpu.pci_address and (gpu.integrated or ("nvlink", "cpu", None) in ends):
            addresses.add(gpu.pci_address)
    return addresses


def _places_of(system: System) -> list[Peripheral]:
    """List all that has a link. Only a card's own record may tell that, and only its runtime's its name."""
    devices: list[Peripheral] = [device.combined for device in physical_devices_of(system)]
    for handle in system.device_types.values():
        devices += [d for d in (*handle.devices, *handle.hidden_devices) if isinstance(d, Peripheral)]
    names = {device.pci_address: shown_name(device) for device in reversed(devices) if shown_name(device)}
    computing = {card.device.pci_address for card in cards_of(system)}
    cards = [
        attrs.evolve(card, product_name=names.get(card.pci_address, shown_name(card)))
        for card in system.host.pci_cards or ()
        # Of a chip that may not compute, such as a server's VGA, only a plain fault matters.
        if card.pci_address in computing or (card.link_width or 0) < (card.slot_link_width or 0)
    ]
    on_bus = {card.pci_address for card in cards}
    return [*cards, *(device for device in devices if device.pci_address not in on_bus)]


def _judge_link(link: PcieLink, below: Sequence[Peripheral], idle_cards: set[str | None]) -> WeakLink | None:
    """Of several views of one device below the link, the first names it."""
    addresses = frozenset(place.pci_address for place in below)
    is_own, where = _links_of(below[0])[-1] == link, placed_name(below[0])
    if not is_own:
        more = f" and {len(addresses) - 1} more" if len(addresses) > 1 else ""
        where = f"the uplink of the switch {link.pci_address}, above {where}{more},"
    is_card = is_own and any(isinstance(place, PciCard) for place in below)
    if is_own and below[0].pci_address in idle_cards:
        link = attrs.evolve(link, is_idle=True)
    found = _judge_width(link, where, is_own, is_card) or _judge_generation(link, where, is_own, below)
    return found and WeakLink(str(link.pci_address), *found, addresses)


def _links_of(place: Peripheral) -> Sequence[PcieLink]:
    if not (isinstance(place, PciCard) and place.link_width):
        return place.pcie_links or ()
    # A card's own widths are known also in a tree without bridges, and in snapshots before 0.3.
    *above, own = place.pcie_links or [PcieLink(pci_address=place.pci_address)]
    width, most, slot = place.link_width, place.max_link_width, place.slot_link_width
    return [*above, attrs.evolve(own, width=width, max_width=most, port_width=slot)]


def _judge_width(link: PcieLink, where: str, is_own: bool, is_card: bool) -> tuple[str, Finding] | None:
    if not (link.width and link.max_width and link.width < link.max_width):
        return None
    shortfall = f"x{link.width} of x{link.max_width}"
    summary = f"a PCIe link is narrower than its {'card' if is_own else 'switch'}'s maximum"
    evidence = f"{where} runs at {shortfall}"
    is_fault = is_card
    if link.port_width:
        evidence += f"; its {'slot' if is_own else 'port'} has x{link.port_width}"
        is_fault = link.width < link.port_width
    if is_fault and link.is_idle:
        step = "nothing, unless it stays narrow under load"
        return shortfall, Finding.note("an idle card saves power on a narrow PCIe link", evidence, step)
    if is_fault:
        step = "reseat the card or its riser" if is_own else "reseat the switch's cable or riser"
        return shortfall, Finding.fault(summary, evidence, f"{step}, or have the board checked")
    if is_card:
        return shortfall, Finding.note(summary, evidence, "use a wider slot if transfers matter")
    return None


def _judge_generation(
    link: PcieLink, where: str, is_own: bool, below: Sequence[Peripheral]
) -> tuple[str, Finding] | None:
    """Judge a link by the ports that it feeds. An idle GPU or adapter slows its own to save power."""
    both = min(link.max_generation or 0, link.port_generation or 0)
    ports = [place for place in below if isinstance(place, NetworkAdapter) and place.is_up is not False]
    if not (link.generation and link.generation < both) or (is_own and not ports):
        return None
    shortfall = f"generation {link.generation} of {both}"
    # Virtual functions share their card's ports, of which it seldom has more than two.
    cards = grouped(ports, lambda port: port.pcie_links and slot_of(port.pcie_links[-1].pci_address))
    needed = sum(sum(sorted(port.speed or 0 for port in own)[-2:]) for own in cards.values())
    carried = 8 * (link_bandwidth(link.generation, link.width) or 0)
    is_fault = 0 < carried < needed
    evidence = f"{where} runs at {shortfall}"
    if is_fault:
        rates = f"{humanize(carried, 'bits/s')} of its ports' {humanize(needed, 'bits/s')}"
        evidence += f", which carries {rates}"
    step = "reseat the card or its riser, and look at the slot's generation in the firmware's settings"
    summary = "a PCIe link is slower than both of its ends"
    return shortfall, Finding(summary=summary, evidence=evidence, next_step=step, is_fault=is_fault)
