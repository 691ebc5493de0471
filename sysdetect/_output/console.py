"""Tables and trees on stdout. All text goes in as `Text`, which rich never reads as markup."""

import contextlib
import locale
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

import click
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from .._core.base.text import printable

_USUAL_WIDTH = 80

Cell = str | Text


def styled(text: object, style: str = "") -> Text:
    # As a span, the style does not spread to text that is added later.
    return Text.assemble((printable(text), style))


def table(rows: Iterable[Sequence[Cell]], header: Sequence[str] = ()) -> Table:
    """Align columns without rules. A cell that is too long wraps."""
    grid = Table(
        box=None, show_header=bool(header), header_style="bold", padding=(0, 2, 0, 0), pad_edge=False
    )
    cells = [[cell if isinstance(cell, Text) else styled(cell) for cell in row] for row in rows]
    for title in header or [""] * len(cells[0] if cells else ()):
        grid.add_column(styled(title), overflow="fold")
    for row in cells:
        grid.add_row(*row)
    return grid


def indented(part: RenderableType, columns: int = 2) -> Padding:
    return Padding(part, (0, 0, 0, columns), expand=False)


def split_command(text: str, indent: int) -> tuple[str, list[Text]]:
    """Give a command that ends a text an unbroken line of its own, so that it can be copied."""
    if not (match := re.fullmatch(r"(.*:) `([^`]+)`", text)):
        return text, []
    return match[1], [Text(" " * indent + printable(match[2]), overflow="ignore", no_wrap=True)]


def width_of(stream: TextIO) -> int:
    """Measure a stream's terminal. rich would ask descriptor 1, which is stderr by now."""
    if (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns):
        return int(columns)
    with contextlib.suppress(OSError, ValueError):  # The second is Windows's word for a pipe.
        # Windows measures only the standard descriptors.
        descriptor = 2 if sys.platform == "win32" and stream.isatty() else stream.fileno()
        return os.get_terminal_size(descriptor).columns or _USUAL_WIDTH
    return _USUAL_WIDTH


def emit(parts: Iterable[RenderableType], stream: TextIO, *, may_colour: bool = True) -> None:
    has_colour = may_colour and stream.isatty() and not os.environ.get("NO_COLOR")
    if has_colour and sys.platform == "win32":
        import msvcrt

        from .._core.base.windows import enable_colours

        has_colour = enable_colours(msvcrt.get_osfhandle(stream.fileno()))
    console = Console(
        file=stream,
        legacy_windows=False,
        color_system="auto" if has_colour else None,
        force_terminal=has_colour,
        width=width_of(stream),
    )
    # On Windows, whoever reads a pipe decodes it by a code page of their own.
    is_unicode = stream.isatty() if sys.platform == "win32" else "utf" in locale.getencoding().lower()
    options = console.options.copy()
    options.encoding = "utf-8" if is_unicode else "ascii"  # By this rich picks a tree's guides.
    with console.capture() as capture:
        for part in parts:
            console.print(Segments(console.render(part or Text(), options)), crop=False)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()), stream, color=has_colour)
