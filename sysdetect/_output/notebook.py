"""A system as a notebook shows it."""

from html import escape

from .._core.base.errors import SysdetectError
from .._system import System
from .parts import nest_machine
from .svg import draw_picture


def to_html(system: System) -> str:
    summary = f"<pre>{escape(system.summary())}</pre>"
    try:
        picture = draw_picture(nest_machine(system, unfold=False))
    except SysdetectError:  # The summary says why there is no CPU to draw.
        return summary
    return f'{summary}\n<div style="overflow-x: auto">{picture}</div>'
