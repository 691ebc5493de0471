"""The PCIe links that have trained below what their ends can do."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from .._core.base.groups import alike, grouped
from .._core.base.text import humanize
from .._core.model.devices import NetworkAdapter, PcieLink, Peripheral
from .._core.model.pci import PciCard, link_bandwidth, placed_name
from .._core.model.status import Finding

_RESEAT = "look again under load, as idle links may narrow; then reseat the card or its riser"


class WeakLink(NamedTuple):
    # Of its lower end.
    pci_address: str
    # Such as `x4 of x16`.
    shortfall: str
    finding: Finding
    # The addresses of the peripherals whose traffic crosses it.
    below: frozenset[str | None]


def weak_links_of(places: Iterable[Peripheral]) -> Iterator[WeakLink]:
    """Judge each link once. Of several views of one device, the first names it."""
    crossings = [(link, place) for place in places for link in _links_of(place)]
    for group in alike(crossings, lambda crossing: (crossing[0].pci_address or "")[:-2]):
        link, below = group[0][0], [place for _, place in group]
        is_own = _links_of(below[0])[-1] == link
        more = len({place.pci_address for place in below}) - 1
        where = placed_name(below[0])
        if not is_own:
            where = f"the uplink of the switch {link.pci_address}, above {where}"
            where += f" and {more} more," if more else ","
        is_card = is_own and any(isinstance(place, PciCard) for place in below)
        if found := _of_width(link, where, is_own, is_card) or _of_generation(link, where, is_own, below):
            yield WeakLink(str(link.pci_address), *found, frozenset(place.pci_address for place in below))


def _links_of(place: Peripheral) -> Sequence[PcieLink]:
    if not (isinstance(place, PciCard) and place.link_width):
        return place.pcie_links or ()
    # A card's own widths are known also in a tree without bridges, and in snapshots before 0.3.
    *above, own = place.pcie_links or [PcieLink(pci_address=place.pci_address)]
    width, most, slot = place.link_width, place.max_link_width, place.slot_link_width
    return [*above, attrs.evolve(own, width=width, max_width=most, port_width=slot)]


def _of_width(link: PcieLink, where: str, is_own: bool, is_card: bool) -> tuple[str, Finding] | None:
    if not (link.width and link.max_width and link.width < link.max_width):
        return None
    shortfall = f"x{link.width} of x{link.max_width}"
    summary = f"a PCIe link is narrower than its {'card' if is_own else 'switch'}'s maximum"
    evidence = f"{where} runs at {shortfall}"
    evidence += f"; its {'slot' if is_own else 'port'} has x{link.port_width}" if link.port_width else ""
    if link.width < link.port_width if link.port_width else is_card:
        step = _RESEAT if is_own else "reseat the switch's cable or riser, or have the board checked"
        return shortfall, Finding.fault(summary, evidence, step)
    return (
        (shortfall, Finding.note(summary, evidence, "use a wider slot if transfers matter"))
        if is_card
        else None
    )


def _of_generation(
    link: PcieLink, where: str, is_own: bool, below: Sequence[Peripheral]
) -> tuple[str, Finding] | None:
    """Judge a link by the ports that it feeds. An idle GPU or adapter slows its own to save power."""
    both = min(link.max_generation or 0, link.port_generation or 0)
    ports = [place for place in below if isinstance(place, NetworkAdapter) and place.is_up is not False]
    if not (link.generation and link.generation < both) or (is_own and not ports):
        return None
    shortfall = f"generation {link.generation} of {both}"
    # Virtual functions share their card's ports, of which it seldom has more than two.
    cards = grouped(ports, lambda port: port.pcie_links and (port.pcie_links[-1].pci_address or "")[:-2])
    needed = sum(sum(sorted(port.speed or 0 for port in own)[-2:]) for own in cards.values())
    carried = 8 * (link_bandwidth(link.generation, link.width) or 0)
    is_fault = 0 < carried < needed
    evidence = f"{where} runs at {shortfall}"
    if is_fault:
        evidence += (
            f", which carries {humanize(carried, 'bits/s')} of its ports' {humanize(needed, 'bits/s')}"
        )
    step = "reseat the card or its riser, and look at the slot's generation in the firmware's settings"
    summary = "a PCIe link is slower than both of its ends"
    return shortfall, Finding(summary=summary, evidence=evidence, next_step=step, is_fault=is_fault)
