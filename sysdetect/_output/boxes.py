"""SVG boxes, each of which knows its size and how to draw itself."""

import math
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from .._core.base.text import shorten

FONT_SIZE = 11
LINE = 15
GAP = 6
INK, _EDGE, _FAINT = "#1f2933", "#7b8794", "#52606d"
_BAR = 19
# Wide enough for DejaVu Sans, the widest font that viewers commonly fall back on.
_CHARACTER_WIDTH, _CAPITAL_WIDTH = 6.3, 8.2


class Box(NamedTuple):
    width: float
    height: float
    drawing: str

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:g} {y:g})">{self.drawing}</g>\n'


def label(text: str, *, bold: bool = False, is_faint: bool = False, note: str = "") -> Box:
    line, note = shorten(text, 90), shorten(note, 200)
    drawing = f'<tspan font-weight="bold">{escape(line)}</tspan>' if bold else escape(line)
    width = _width_of(line) * (1.14 if bold else 1)
    if note:
        drawing += f'<tspan dx="{2 * GAP}" fill="{_FAINT}">{escape(note)}</tspan>'
        width += 2 * GAP + _width_of(note)
    colour = f' fill="{_FAINT}"' if is_faint else ""
    return Box(round(width), LINE, f'<text y="{FONT_SIZE + 0.5}"{colour}>{drawing}</text>')


def _width_of(text: str) -> float:
    return math.fsum(_CAPITAL_WIDTH if character.isupper() else _CHARACTER_WIDTH for character in text)


def centred(text: str, width: float, baseline: float) -> str:
    return f'<text x="{width / 2:g}" y="{baseline:g}" text-anchor="middle">{escape(shorten(text, 90))}</text>'


def rectangle(width: float, height: float, fill: str) -> str:
    outline = f'stroke="{_EDGE}" stroke-width="0.7"'
    return f'<rect width="{width:g}" height="{height:g}" rx="3" fill="{fill}" {outline}/>'


def bar(text: str, least_width: float, fill: str = "#ffffff") -> Box:
    width = max(least_width, label(text).width + GAP + 2, _BAR)
    return Box(width, _BAR, rectangle(width, _BAR, fill) + centred(text, width, 13.5))


def frame(inside: Box, fill: str, least_width: float = 0) -> Box:
    width, height = max(inside.width + 2 * GAP, least_width), inside.height + 2 * GAP
    return Box(width, height, rectangle(width, height, fill) + inside.at(GAP, GAP))


def stack(boxes: list[Box], gap: float) -> Box:
    drawing, y = "", 0.0
    for box in boxes:
        drawing += box.at(0, y)
        y += box.height + gap
    return Box(max((box.width for box in boxes), default=0), max(y - gap, 0), drawing)


def flow(boxes: Iterable[Box], room: float, gap: float = GAP) -> Box:
    """Side by side, in as many rows as it takes."""
    rows: list[Box] = []
    for box in boxes:
        if rows and (x := rows[-1].width + gap) + box.width <= room:
            rows[-1] = Box(x + box.width, max(rows[-1].height, box.height), rows[-1].drawing + box.at(x, 0))
        else:
            rows.append(box)
    return stack(rows, gap)


def document(box: Box, definitions: str = "") -> str:
    width, height = round(box.width + 2 * GAP), round(box.height + 2 * GAP)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="{FONT_SIZE}" fill="{INK}">\n{definitions}\n'
        f'<rect width="{width}" height="{height}" fill="#fff"/>\n{box.at(GAP, GAP)}</svg>\n'
    )
