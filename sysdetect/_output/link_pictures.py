"""A panel for each set of GPUs that links join."""

from collections.abc import Iterator
from itertools import combinations

from .._queries.links import group_by_links
from .boxes import GAP, Box, bar, centred, frame, label, stack
from .links import Bundle, Links
from .parts import Part

_STROKE = 'fill="none" stroke="#2f8f46" stroke-width="1.6"'
_ARC_STEP = 13
_STUB = 16


def link_pictures(machine: Part, fill: str) -> Iterator[Box]:
    if not (links := machine.links):
        return
    addresses = {part.caption.place.pci_address for part in machine.walk() if part.caption}
    for members in group_by_links(links.system, sorted(filter(None, addresses))):
        yield _panel(links, {address: links.bundles_of(address) for address in members}, fill)


def _panel(links: Links, cards: dict[str, list[Bundle]], fill: str) -> Box:
    """Draw GPUs in a row: arcs above join them directly, and stubs lead to switches or the CPU."""
    names = [links.name_of([address]) for address in cards]
    chip_width = max(bar(name, 0).width for name in names)
    middles = {address: n * (chip_width + GAP) + chip_width / 2 for n, address in enumerate(cards)}
    arcs, top, notes = _draw_arcs(cards, middles, chip_width + GAP)
    chips = [bar(name, chip_width, fill) for name in names]
    drawing = "".join(
        chip.at(x - chip_width / 2, top) for chip, x in zip(chips, middles.values(), strict=True)
    )
    row = Box(len(cards) * (chip_width + GAP) - GAP, top + chips[0].height, arcs + drawing)
    others = [
        (middles[own], bundle) for own, bundles in cards.items() for bundle in bundles if not bundle.peers
    ]
    notes += dict.fromkeys(f"{bundle.name} to {bundle.far_end}" for _, bundle in others)
    heading = stack([label("Links", bold=True), *(label(note, is_faint=True) for note in notes)], 0)
    return frame(stack([heading, _add_stubs(row, others, top)], GAP / 2), "#ffffff")


def _draw_arcs(
    cards: dict[str, list[Bundle]], middles: dict[str, float], step: float
) -> tuple[str, float, list[str]]:
    """Give the drawing of the direct links, its height, and the notes that name them."""
    direct = {(own, peer): b for own, bundles in cards.items() for b in bundles for peer in b.peers}
    pairs = ((a, b, direct.get((a, b)) or direct.get((b, a))) for a, b in combinations(cards, 2))
    arcs = [(middles[a], middles[b], bundle) for a, b, bundle in pairs if bundle]
    kinds = sorted({bundle.name for *_, bundle in arcs})
    top = max((_ARC_STEP * (right - left) / step for left, right, _ in arcs), default=-GAP) + GAP
    drawing = ""
    for left, right, bundle in arcs:
        rise = _ARC_STEP * (right - left) / step
        curve = f"M{left:g} {top:g}Q{(left + right) / 2:g} {top - 2 * rise:g} {right:g} {top:g}"
        drawing += f'<path d="{curve}" {_STROKE}/>'
        if len(kinds) > 1:
            drawing += centred(str(bundle.count or "?"), left + right, top - rise + 3)
    return drawing, top, [f"each arc: {kinds[0]}"] if len(kinds) == 1 else kinds


def _add_stubs(row: Box, bundles: list[tuple[float, Bundle]], top: float) -> Box:
    """Join a row of GPUs, each given by its middle, to the switches and the CPU."""
    boxes = [row]
    for peer_kind in ("switch", "cpu"):
        if joined := {middle: bundle for middle, bundle in bundles if bundle.peer_kind == peer_kind}:
            # Below the switches, the CPU would seem to hang from them.
            is_above = len(boxes) > 1
            length = _STUB + top if is_above else _STUB
            stubs = "".join(f'<path d="M{middle:g} 0v{length:g}" {_STROKE}/>' for middle in joined)
            title = next(iter(joined.values())).far_end.removeprefix("the ")
            pair = [Box(row.width, _STUB, stubs), bar(title, row.width)]
            boxes = pair[::-1] + boxes if is_above else boxes + pair
    return stack(boxes, 0)
