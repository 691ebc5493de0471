"""SYSDETECT_TRACE: a line on stderr for each file, library and probe that a detection asks."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from functools import partial

from .text import printable

# Takes what was done, and when it began.
Trace = Callable[[str, float], None]


def trace_for(type_name: str) -> Trace | None:
    return None if os.environ.get("SYSDETECT_TRACE", "") in ("", "0") else partial(_write, type_name)


def trace_lines(trace: Trace | None, text: str, began: float) -> None:
    """Write a traceback or a probe's output."""
    if trace:
        for line in text.splitlines():
            trace(f"| {line}", began)


def _write(type_name: str, what: str, began: float) -> None:
    line = printable(f"sysdetect: {(time.monotonic() - began) * 1000:9.3f} ms  {type_name}: {what}")
    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be missing or closed.
        sys.stderr.write(f"{line}\n")
