"""The topology as a picture."""

from collections.abc import Iterator
from colorsys import hls_to_rgb
from itertools import combinations

from .._core.base.cpu_list import format_ranges
from .._core.base.text import humanize
from .._queries.links import group_by_links
from .boxes import (
    GAP,
    LINE,
    Box,
    bar,
    centred,
    document,
    flow,
    frame,
    label,
    rectangle,
    stack,
)
from .captions import Caption, describe_indices
from .links import Bundle, Links
from .parts import Part, folded

_MAX_WIDTH = 1180
_MOST_ALIKE = 3
_MOST_COLUMNS = 4
_PLURALS = {"socket": "sockets", "numa": "nodes", "cache": "groups", "core": "cores", "device": "devices"}
_LEAST_COLUMN = 262
_FILLS = {
    "machine": "#ffffff",
    "socket": "#eceff3",
    "numa": "#dcefe0",
    "cache": "#ffffff",
    "bridge": "#f7f7f2",
    "device": "#eadff5",
    "adapter": "#fdf0c8",
    "adapter that is down": "#e4e4e4",
    "weak": "#f9c6c0",
}
_CORE_FILLS = ("#bcd9f5", "#fbdcae", "#f6c9d4", "#d9d3b4")
_IDLE, _SHARED = "#d5d8dc", "#fffbe6"
_UNUSABLE = "url(#unusable)"
_HATCH = (
    '<defs><pattern id="unusable" width="5" height="5" patternUnits="userSpaceOnUse" '
    'patternTransform="rotate(45)"><rect width="5" height="5" fill="#fff"/>'
    '<rect width="2" height="5" fill="#f0a8a8"/></pattern></defs>'
)
_STROKE = 'fill="none" stroke="#2f8f46" stroke-width="1.6"'
_ARC_STEP = 13
_STUB = 16


def draw_picture(machine: Part, *, unfold: bool = False) -> str:
    links = list(link_pictures(machine, _FILLS["device"]))
    below = [flow(links, _MAX_WIDTH)] if links else []
    box = stack([_draw(machine, _MAX_WIDTH, unfold), *below, *_legend(machine)], GAP + 2)
    return document(box, _HATCH)


def _draw(part: Part, room: float, unfold: bool) -> Box:
    if part.kind == "core":
        return _core(part)
    if part.caption:
        return _device(part.caption, part.ranks)
    if part.kind == "cache":
        inside = _children(part, room, unfold)
        return stack([bar(part.title, inside.width), inside], GAP / 2)
    size = "" if part.size is None else humanize(part.size, "bytes")
    notes = [f"{size} {part.memory}".strip(), *part.notes]
    if part.cpus or part.kind == "numa":
        notes.insert(1, f"CPUs {format_ranges(part.cpus, most=4)}" if part.cpus else "no CPUs")
    lines = [label(_title(part), bold=True, note=", ".join(filter(None, notes)))]
    if lines[0].width > room - 2 * GAP or (part.kind == "numa" and part.notes):
        lines = [label(_title(part), bold=True, note=notes[0]), *_notes(notes[1:], room - 2 * GAP)]
    below = [_children(part, room - 2 * GAP, unfold)] if part.children else []
    return frame(stack([stack(lines, 0), *below], GAP / 2), _FILLS[part.kind])


def _notes(notes: list[str], room: float) -> list[Box]:
    lines: list[str] = []
    for note in filter(None, notes):
        if lines and label(f"{lines[-1]}, {note}").width <= room:
            lines[-1] += f", {note}"
        else:
            lines.append(note)
    return [label(line, is_faint=True) for line in lines]


def _device(caption: Caption, ranks: tuple[int, ...] | None) -> Box:
    facts = list(caption.figures) if caption.views else ["no plugin lists it"]
    place = [describe_indices([caption]), caption.place.pci_address or ""]
    name = label(caption.name, bold=True, note=caption.alias or "")
    room = max(name.width, _LEAST_COLUMN - 8 * GAP)
    kind = "adapter that is down" if getattr(caption.place, "is_up", None) is False else "adapter"
    faults = [label(part, bold=True) for fault in caption.faults for part in fault.split(": ")]
    fill = _FILLS[kind if caption.is_adapter else "device"] if ranks is None else _share_fill(ranks)
    lines = [name, *_notes(place, room), *_notes(facts, room), *faults, *_rank_label(ranks)]
    return frame(stack(lines, 0), _FILLS["weak"] if faults else fill)


def _share_fill(ranks: tuple[int, ...]) -> str:
    """A rank's colour. Hues a golden angle apart set any number of neighbours apart."""
    if len(ranks) != 1:
        return _SHARED if ranks else _IDLE
    colour = hls_to_rgb(0.58 + ranks[0] * 0.382, 0.8, 0.75)
    return "#" + "".join(f"{round(255 * part):02x}" for part in colour)


def _rank_label(ranks: tuple[int, ...] | None) -> list[Box]:
    if ranks is None:
        return []
    text = f"{'ranks' if len(ranks) > 1 else 'rank'} {format_ranges(ranks, most=3)}"
    return [label(text, bold=True) if ranks else label("no rank", is_faint=True)]


def _title(part: Part) -> str:
    return part.title if part.number is None else f"{part.title} {part.number}"


def _children(part: Part, room: float, unfold: bool) -> Box:
    """Lay out a part's children. The first and last of many alike ones stand for all."""
    groups = folded(part.children, unfold=unfold)
    # Parts that hold devices stand side by side, in order, so that each is a column.
    columns = [child for child in part.children if child.holds_devices]
    if columns and len(part.children) <= _MOST_COLUMNS:
        groups = [[child] for child in part.children]
    alike_count = sum(child.kind == columns[0].kind for child in part.children) if columns else 1
    side_by_side = min(alike_count, room // _LEAST_COLUMN)
    is_outer = any(child.kind == "socket" and _node_count(child) > 1 for child in part.children)
    inner_room = room if is_outer else (room + GAP) / max(side_by_side, 1) - GAP
    rows: dict[bool, list[Box]] = {False: [], True: []}
    for group in groups:
        shown = group if len(group) <= _MOST_ALIKE else group[:: len(group) - 1]
        boxes = [_draw(child, inner_room, unfold) for child in shown]
        if len(group) > _MOST_ALIKE:
            count = f"{len(group)} {_PLURALS[group[0].kind]}"
            is_beside = boxes[0].width + boxes[1].width + label(count).width + 3 * GAP <= room
            boxes.insert(1, _ellipsis(count, boxes[0], is_beside))
            boxes = [flow(boxes, room) if is_beside else stack(boxes, GAP)]
        rows[group[0].kind in ("device", "bridge")] += boxes
    return stack([flow(boxes, room) for boxes in rows.values() if boxes], GAP)


def _node_count(part: Part) -> int:
    return sum(inner.kind == "numa" and bool(inner.cpus) for inner in part.walk())


def _core(core: Part) -> Box:
    fills = dict.fromkeys(core.idle, _IDLE) | dict.fromkeys(core.unusable, _UNUSABLE)
    threads = [bar(str(number), 0, fills.get(number, "#ffffff")) for number in core.cpus]
    width = max(label(title).width + 2 * GAP for title in (_title(core), *core.own_caches))
    rows = [label(_title(core)), flow(threads, max(width, 130), GAP / 2), *_rank_label(core.ranks)]
    inside = stack(rows, 1)
    body = frame(inside, _core_fill(core.core_kind) if core.ranks is None else _share_fill(core.ranks), width)
    return stack([*(bar(cache, body.width) for cache in core.own_caches), body], GAP / 2)


def _core_fill(kind: int | None) -> str:
    return _CORE_FILLS[(kind or 0) % len(_CORE_FILLS)]


def _ellipsis(count: str, neighbour: Box, is_beside: bool) -> Box:
    width, height = (label(count).width + GAP, neighbour.height) if is_beside else (neighbour.width, 2 * LINE)
    middle = height / 2
    dots = "".join(f'<circle cx="{width / 2 + x:g}" cy="{middle - 7:g}" r="1.7"/>' for x in (-8, 0, 8))
    return Box(width, height, dots + centred(count, width, middle + 12))


def _legend(machine: Part) -> Iterator[Box]:
    cores = [part for part in machine.walk() if part.kind == "core"]
    kinds = sorted({(core.core_kind, core.title) for core in cores if core.core_kind is not None})
    keys = [(_core_fill(kind), title) for kind, title in kinds if cores[0].ranks is None]
    if cores:
        keys.append(("#ffffff", "CPU number"))
    if any(core.idle for core in cores):
        keys.append((_IDLE, "given to no rank"))
    if any(len(part.ranks or ()) > 1 for part in machine.walk()):
        keys.append((_SHARED, "shared by ranks"))
    if any(core.unusable for core in cores):
        keys.append((_UNUSABLE, "not usable by this process"))
    if keys:
        swatches = [(Box(LINE, LINE, rectangle(LINE, LINE, fill)), label(title)) for fill, title in keys]
        yield flow([flow(pair, _MAX_WIDTH) for pair in swatches], _MAX_WIDTH, 2 * GAP)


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
    drawing = "".join(chip.at(n * (chip_width + GAP), top) for n, chip in enumerate(chips))
    row = Box(len(cards) * (chip_width + GAP) - GAP, top + chips[0].height, arcs + drawing)
    others = [(middles[own], bundle) for own in cards for bundle in cards[own] if not bundle.peers]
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
