"""Rooflines as a picture: a panel for each processor, with logarithmic axes."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._core.base.text import humanize
from .._queries.roofline import Roof, Roofline
from .boxes import GAP, INK, LINE, Box, centred, document, flow, label, stack
from .roofline import rate_of, title_of

_WIDTH, _HEIGHT = 340, 300
_LEFT, _BELOW, _RIGHT = 58, 40, 232
_PANEL_WIDTH = _LEFT + _WIDTH + _RIGHT
_NOTE_LENGTH = 88
_GRID = "#e1e4e8"
# After Okabe and Ito's palette for colour-blind readers, and darker where text needs that.
_COLOURS = {"fp64": "#0072b2", "fp32": "#009e73", "tf32": "#b87d00", "fp16": "#d55e00", "bf16": "#d55e00"}
_COLOURS |= {"fp8": "#b5548a", "int8": "#b5548a", "fp4": "#4d4d4d"}
# Rates this close share a line.
_SAME_RATE = 1.02
_TERA = 10**12


class _Axis(NamedTuple):
    """From one power of ten to another."""

    first: int
    last: int
    length: float

    def place(self, value: float) -> float:
        return (math.log10(value) - self.first) / (self.last - self.first) * self.length

    def powers(self) -> range:
        return range(self.first, self.last + 1)


def draw_rooflines(rooflines: Sequence[Roofline]) -> str:
    ridges = [roof.ridge_point for each in rooflines for roof in each.roofs if roof.ridge_point]
    first = min(math.floor(math.log10(min(ridges, default=1) / 2)), -1)
    across = _Axis(first, max(math.ceil(math.log10(2 * max(ridges, default=1))), 2), _WIDTH)
    panels = [_panel(roofline, across) for roofline in rooflines if roofline.roofs]
    others = [stack([_heading(each), *_notes(each)], 0) for each in rooflines if not each.roofs]
    return document(stack([flow(panels, 2 * _PANEL_WIDTH + 2 * GAP, 2 * GAP), *others], 2 * GAP))


def _heading(roofline: Roofline) -> Box:
    return label(title_of(roofline), bold=True)


def _notes(roofline: Roofline) -> list[Box]:
    lines = (line for note in roofline.notes for line in textwrap.wrap(note, _NOTE_LENGTH))
    return [label(line, is_faint=True) for line in lines]


def _panel(roofline: Roofline, across: _Axis) -> Box:
    rates = [roof.rate / _TERA for roof in roofline.roofs]
    lowest = min(rates) / 10
    up = _Axis(math.floor(math.log10(lowest)), math.ceil(math.log10(1.2 * max(rates))), _HEIGHT)
    levels = _levels(roofline.roofs)
    parts = [*_axes(across, up), *_slope(roofline, across, up)]
    for level, label_y in zip(levels, _label_heights(levels, up), strict=True):
        parts += _ceiling(level, across, up, label_y)
    plot = Box(_WIDTH, _HEIGHT, "\n".join(parts))
    heading, notes = _heading(roofline), stack(_notes(roofline), 0)
    top = LINE + GAP
    drawing = heading.at(_LEFT, 0) + plot.at(_LEFT, top) + notes.at(_LEFT, top + _HEIGHT + _BELOW)
    width = max(_PANEL_WIDTH, _LEFT + heading.width, _LEFT + notes.width)
    return Box(width, top + _HEIGHT + _BELOW + notes.height, drawing)


def _axes(across: _Axis, up: _Axis) -> Iterator[str]:
    for power in across.powers():
        x = across.place(10**power)
        yield f'<path d="M{x:.1f} 0V{_HEIGHT}" stroke="{_GRID}"/>'
        yield centred(_power_of_ten(power), 2 * x, _HEIGHT + LINE)
    for power in up.powers():
        y = _HEIGHT - up.place(10**power)
        yield f'<path d="M0 {y:.1f}H{_WIDTH}" stroke="{_GRID}"/>'
        yield f'<text x="-{GAP}" y="{y + 4:.1f}" text-anchor="end">{_power_of_ten(power)}</text>'
    ticks = [f"M{place:.1f} {_HEIGHT}v-3" for place in _minor_ticks(across)]
    ticks += [f"M0 {_HEIGHT - place:.1f}h3" for place in _minor_ticks(up)]
    outline = f"M0 0H{_WIDTH}V{_HEIGHT}H0Z" + "".join(ticks)
    yield f'<path d="{outline}" fill="none" stroke="{INK}" stroke-width="0.7"/>'
    yield centred("Arithmetic intensity (FLOP/byte)", _WIDTH, _HEIGHT + 2 * LINE + 2)
    title = centred("Performance (TFLOP/s)", _HEIGHT, 0)
    yield f'<g transform="translate({12 - _LEFT} {_HEIGHT}) rotate(-90)">{title}</g>'


def _power_of_ten(power: int) -> str:
    return f"{10**power:g}"


def _minor_ticks(axis: _Axis) -> list[float]:
    return [axis.place(digit * 10**power) for power in axis.powers()[:-1] for digit in range(2, 10)]


def _slope(roofline: Roofline, across: _Axis, up: _Axis) -> Iterator[str]:
    """Draw the bandwidth's limit, from the edge of the plot to the highest ridge point."""
    if not roofline.memory_bandwidth:
        return
    terabytes = roofline.memory_bandwidth / _TERA
    start = max(10**across.first, 10**up.first / terabytes)
    end = roofline.roofs[-1].rate / roofline.memory_bandwidth
    (x1, y1), (x2, y2) = ((across.place(x), _HEIGHT - up.place(x * terabytes)) for x in (start, end))
    yield f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{INK}" stroke-width="1.8"/>'
    angle = math.degrees(math.atan2(y2 - y1, x2 - x1))
    text = centred(f"Memory {humanize(roofline.memory_bandwidth, 'bytes/s')}", 0, -GAP - 2)
    yield f'<g transform="translate({(x1 + x2) / 2:.1f} {(y1 + y2) / 2:.1f}) rotate({angle:.1f})">{text}</g>'


def _levels(roofs: Sequence[Roof]) -> list[list[Roof]]:
    """Gather the roofs that share a line and a label, lowest first."""
    levels: list[list[Roof]] = []
    for roof in roofs:
        last = levels[-1][0] if levels else None
        if last and last.units == roof.units and roof.rate <= _SAME_RATE * last.rate:
            levels[-1].append(roof)
        else:
            levels.append([roof])
    return levels


def _label_heights(levels: Sequence[list[Roof]], up: _Axis) -> list[float]:
    """Put each label beside its line, and move those apart that would touch."""
    heights = [_HEIGHT - up.place(level[0].rate / _TERA) for level in levels]
    for index in reversed(range(len(heights) - 1)):
        heights[index] = max(heights[index], heights[index + 1] + LINE - 2)
    return heights


def _ceiling(level: list[Roof], across: _Axis, up: _Axis, label_y: float) -> Iterator[str]:
    roof, colour = level[0], _COLOURS[level[0].precision]
    x = across.place(roof.ridge_point) if roof.ridge_point else 0
    y = _HEIGHT - up.place(roof.rate / _TERA)
    # Dashes keep vector and matrix roofs apart in print, and where both have one rate.
    style = 'stroke-width="1.8"' if roof.units == "vector" else 'stroke-width="1.8" stroke-dasharray="6 3"'
    yield f'<path d="M{x:.1f} {y:.1f}H{_WIDTH}" stroke="{colour}" {style}/>'
    yield f'<path d="M{_WIDTH} {y:.1f}L{_WIDTH + 8} {label_y:.1f}" stroke="{colour}" stroke-width="0.7"/>'
    if roof.ridge_point:
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.6" fill="{colour}"/>'
    precisions = ", ".join(each.precision.upper() for each in level)
    text = f"{precisions} {roof.units}: {rate_of(roof)}"
    yield f'<text x="{_WIDTH + 11}" y="{label_y + 4:.1f}" fill="{colour}">{text}</text>'
