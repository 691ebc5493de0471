"""Rooflines as tables, and the words that their picture shares."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from .._core.base.text import humanize
from .._queries.roofline import Roof, Roofline
from .console import indented, styled, table
from .naming import name_devices


def title_of(roofline: Roofline) -> str:
    if not roofline.indices:
        return roofline.name
    each = "each of " if len(roofline.indices) > 1 else ""
    return f"{roofline.name} ({each}{name_devices(roofline.devices)})"


def rate_of(roof: Roof) -> str:
    return humanize(roof.rate, "op/s" if roof.precision == "int8" else "flop/s")


def render_rooflines(rooflines: Iterable[Roofline]) -> Iterator[RenderableType]:
    for position, roofline in enumerate(rooflines):
        if position:
            yield ""
        yield styled(title_of(roofline), "bold")
        if roofline.memory_bandwidth:
            yield indented(styled(f"Memory bandwidth {humanize(roofline.memory_bandwidth, 'bytes/s')}"))
        if roofline.roofs:
            columns = {title: cells for title, cells in _columns(roofline.roofs).items() if any(cells)}
            yield indented(table(zip(*columns.values(), strict=True), list(columns)))
        yield from (indented(styled(note)) for note in roofline.notes)


def _columns(roofs: tuple[Roof, ...]) -> dict[str, list[str]]:
    return {
        "Roof": [f"{roof.precision.upper()} {roof.units}" for roof in roofs],
        "Peak": list(map(rate_of, roofs)),
        "At clock": [humanize(roof.clock, "hertz") if roof.clock else "" for roof in roofs],
        "Ridge point": list(map(_ridge_of, roofs)),
    }


def _ridge_of(roof: Roof) -> str:
    operations = "OP" if roof.precision == "int8" else "FLOP"
    if not roof.ridge_point:
        return ""
    return f"{roof.ridge_point:.{1 if roof.ridge_point >= 1 else 3}f} {operations}/byte"
