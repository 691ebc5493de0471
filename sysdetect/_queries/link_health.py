"""The links between accelerators that are down, and whether that is by design."""

from collections.abc import Iterator, Sequence

from .._core.base.groups import alike
from .._core.model.devices import Accelerator, Link, shown_name
from .._core.model.status import Finding
from .hardware import Hardware

_RESET = "look at the kernel log and reset the GPU; if it stays down, have the board checked"


def down_link_findings(hardware: Hardware) -> Iterator[Finding]:
    offered = {card.device.pci_address: card.offered[0].combined for card in hardware.cards if card.offered}
    # A mask does not change the wiring, so the cards that it hides are siblings too.
    hidden = (device for handle in hardware.types.values() for device in handle.hidden_devices)
    cards = {d.pci_address: d for d in hidden if isinstance(d, Accelerator) and d.pci_address} | offered
    for model in alike((card for card in cards.values() if card.links is not None), lambda card: card.name):
        linked = [card for card in model if _to_peers(card)]
        cut = [card for card in model if card.down_link_count and not _to_peers(card)]
        cut = cut if linked and _are_wired_to(linked, cut) else []
        for card in cut:
            lost = hardware.name_links(_to_peers(linked[0])[0].kind, card.down_link_count)
            evidence = f"{shown_name(card)} at {card.pci_address} has {lost} down, and none up to another GPU"
            yield Finding.fault("a GPU has lost all its links", evidence, _RESET)
        # What the others lack is then the far ends of its links.
        if not (cut and not _has_switches(linked) and _down(linked) <= _down(cut)):
            others = (card for card in model if card not in cut and card.links and card.down_link_count)
            yield from (_of_some_links(hardware, card, linked) for card in others)


def _to_peers(card: Accelerator) -> list[Link]:
    return [link for link in card.links or () if link.peer_kind != "cpu"]


def _down(cards: Sequence[Accelerator]) -> int:
    return sum(card.down_link_count or 0 for card in cards)


def _has_switches(cards: Sequence[Accelerator]) -> bool:
    return any(link.peer_kind == "switch" for card in cards for link in card.links or ())


def _are_wired_to(linked: Sequence[Accelerator], cut: Sequence[Accelerator]) -> bool:
    """Whether the cards without a link ought to have some, to judge by their siblings."""
    # A pair may have fewer bridges than it takes. In a mesh, the others lack just what the cut card does.
    are_pairs = all(len(card.links or ()) == 1 for card in linked)
    is_far_end = len(cut) == 1 and _down(linked) == _down(cut)
    is_named = {link.peer for card in linked for link in _to_peers(card)} & {c.pci_address for c in cut}
    return _has_switches(linked) or bool(is_named) or is_far_end or (_down(linked) > 0 and not are_pairs)


def _of_some_links(hardware: Hardware, card: Accelerator, linked: Sequence[Accelerator]) -> Finding:
    links, down = card.links or (), card.down_link_count
    # Cards in slots have more links than their bridges carry, and then all lack as many.
    is_by_design = all(link.peer_kind == "gpu" for link in links) and all(
        other.down_link_count == down for other in linked
    )
    up = sum(link.count or 1 for link in links)
    return Finding(
        summary="a GPU's link is down",
        evidence=f"{shown_name(card)} at {card.pci_address} has"
        f" {hardware.name_links(links[0].kind, down)} down, and {up} up",
        next_step="fit the other bridges, if the cards take more" if is_by_design else _RESET,
        is_fault=not is_by_design,
    )
