"""The links between accelerators, such as NVLink: whom they join, and whether one that is down is a fault."""

from collections.abc import Iterable, Iterator, Sequence

from .._core.base.groups import alike
from .._core.base.record import merged
from .._core.model.device_type import declaration_of
from .._core.model.devices import Accelerator, Link, LinkKind
from .._core.model.pci import placed_name
from .._core.model.status import Finding
from .._system import System, devices_of, hidden_devices_of, once_per_system
from .join import cards_of

_RESET = "look at the kernel log and reset the GPU; if it stays down, have the board checked"


def links_of(system: System, address: str | None) -> Sequence[Link]:
    """Give a card's links, whichever runtime tells them."""
    return _links_by_address(system).get(address, ())


def link_kind_of(system: System, kind: str | None) -> LinkKind:
    """Tell what a kind of link is called, by its plugin's word or else by its own."""
    declared = (each for handle in system.device_types.values() for each in declaration_of(handle).links)
    name = kind if kind and kind.endswith("link") else f"{kind or ''} link".lstrip()
    plain = LinkKind(kind=kind, name=name, symbol=(kind or "")[:2].upper(), switches="links' switches")
    return merged(next((each for each in declared if each.kind == kind), plain), plain)


def name_links(system: System, kind: str | None, count: int | None) -> str:
    """Count links in words, such as `6 NVLinks`."""
    name = link_kind_of(system, kind).name
    return f"1 {name}" if count == 1 else f"{count or ''} {name}s".lstrip()


def group_by_links(system: System, addresses: Iterable[str]) -> list[list[str]]:
    """Group cards that links join, directly or through switches. Their peers come in, lone cards not."""
    sets: list[set[str]] = []
    switches = set()
    for address in addresses:
        if not (links := links_of(system, address)):
            continue
        own_switches = {f"{link.kind} switch" for link in links if link.peer_kind == "switch"}
        peers = {link.peer for link in links if link.peer and link.peer_kind == "gpu"}
        reached = {address, *own_switches, *peers}
        touching = [each for each in sets if each & reached]
        sets = [*(each for each in sets if each not in touching), reached.union(*touching)]
        switches |= own_switches
    return sorted(sorted(each - switches) for each in sets)


def judge_down_links(system: System) -> Iterator[Finding]:
    # A mask does not change the wiring, so the cards that it hides are siblings too.
    cards = {card.pci_address: card for card in hidden_devices_of(system, Accelerator) if card.pci_address}
    offered = (card.offered[0].combined for card in cards_of(system) if card.offered)
    cards |= {str(card.pci_address): card for card in offered}
    told = (card for card in cards.values() if card.links is not None)
    for model in alike(told, lambda card: card.name):
        yield from _judge_model(system, model)


@once_per_system
def _links_by_address(system: System) -> dict[str | None, Sequence[Link]]:
    devices = reversed(devices_of(system, Accelerator))
    return {device.pci_address: device.links for device in devices if device.pci_address and device.links}


def _judge_model(system: System, cards: Sequence[Accelerator]) -> Iterator[Finding]:
    linked = [card for card in cards if _links_to_peers(card)]
    cut = [card for card in cards if card.down_link_count and not _links_to_peers(card)]
    if not (linked and _should_be_linked(cut, linked)):
        cut = []
    for card in cut:
        lost = name_links(system, _links_to_peers(linked[0])[0].kind, card.down_link_count)
        evidence = f"{placed_name(card)} has {lost} down, and none up to another GPU"
        yield Finding.fault("a GPU has lost all its links", evidence, _RESET)
    if cut and not _has_switches(linked) and _count_down(linked) <= _count_down(cut):
        return  # What the others lack is the far ends of those links.
    for card in cards:
        if card not in cut and card.links and card.down_link_count:
            yield _judge_some_links(system, card, linked)


def _links_to_peers(card: Accelerator) -> list[Link]:
    return [link for link in card.links or () if link.peer_kind != "cpu"]


def _count_down(cards: Sequence[Accelerator]) -> int:
    return sum(card.down_link_count or 0 for card in cards)


def _has_switches(cards: Sequence[Accelerator]) -> bool:
    return any(link.peer_kind == "switch" for card in cards for link in card.links or ())


def _should_be_linked(cut: Sequence[Accelerator], linked: Sequence[Accelerator]) -> bool:
    """Tell whether the cards without a link ought to have some, to judge by their siblings."""
    peers = {link.peer for card in linked for link in _links_to_peers(card)}
    if _has_switches(linked) or any(card.pci_address in peers for card in cut):
        return True
    # In a mesh, the others lack just what the cut card does. A pair may have fewer bridges than it takes.
    if len(cut) == 1 and _count_down(linked) == _count_down(cut):
        return True
    are_pairs = all(len(card.links or ()) == 1 for card in linked)
    return _count_down(linked) > 0 and not are_pairs


def _judge_some_links(system: System, card: Accelerator, linked: Sequence[Accelerator]) -> Finding:
    links, down = card.links or (), card.down_link_count
    # Cards in slots have more links than their bridges carry, and then all lack as many.
    is_direct = all(link.peer_kind == "gpu" for link in links)
    is_by_design = is_direct and all(other.down_link_count == down for other in linked)
    up = sum(link.count or 1 for link in links)
    return Finding(
        summary="a GPU's link is down",
        evidence=f"{placed_name(card)} has {name_links(system, links[0].kind, down)} down, and {up} up",
        next_step="fit the other bridges, if the cards take more" if is_by_design else _RESET,
        is_fault=not is_by_design,
    )
