"""Turning a plugin's exception into a status that tells its author what is wrong, and where."""

import contextlib
import inspect
import re
import sys
import threading
import time
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from ..base.errors import Mismatch, near_name
from ..base.forks import ForkDelay
from ..base.record import attr
from ..base.trace import trace_for, trace_lines
from ..base.tracebacks import place_of, traceback_of
from ..host.host import Host
from ..model.plugin import Plugin
from ..model.status import Advice, Shortage, Status, Unavailable

_UNKNOWN_ARGUMENT = (
    r"(Plugin|attr|(?:Host|Files)\.\w+)(?:\.__init__)?\(\) got an unexpected keyword argument '(\w+)'"
)
_UNKNOWN_IMPORT = r"cannot import name '(\w+)' from '(sysdetect(?:\.\w+)?)'"


def as_unavailable(error: BaseException) -> Unavailable:
    """Turn an exception into a status of plain text, so that none of the plugin's code runs later."""
    # Without threads, plugins run in the caller's, and there this is the user's Ctrl-C.
    if type(error) is KeyboardInterrupt and threading.current_thread() is threading.main_thread():
        raise error
    name = type.__dict__["__name__"].__get__(type(error))  # Past a metaclass of the plugin's.
    with contextlib.suppress(BaseException), ForkDelay():
        if isinstance(error, Unavailable):
            plain = Unavailable(error.status, *Advice.of(error.reason, error.next_step))
            plain.traceback = str(error.traceback)
            return plain
        if shortage := Shortage.from_error(error):
            return shortage
        failure = Unavailable(Status.FAILED, *_describe(error, name))
        failure.traceback = traceback_of(error)
        trace_lines(trace_for("plugin"), failure.traceback, time.monotonic())
        return failure
    return Unavailable(Status.FAILED, f"the plugin raised {name}")


def _describe(error: BaseException, name: str) -> Advice:
    text, place = Advice.of(error).reason, place_of(error)
    if isinstance(error, Mismatch):
        return Advice(f"the plugin gave a value of the wrong type: {text}")
    if not (unknown := _unknown_name_in(error, text)):
        return Advice.of(f"the plugin raised {name}{text and ': '}{text}{place}")
    wrong, owner, known = unknown
    if near := near_name(wrong, known):
        return Advice.of(f"the plugin has a typo{place}: {owner} has no {wrong!r}; did you mean {near!r}?")
    # A newer plugin fails at its first new name or argument, before it can state its interface.
    reason = f"the plugin uses {wrong!r} of {owner}, which this sysdetect does not have{place}"
    return Advice.of(reason, "upgrade sysdetect from its repository")


def _unknown_name_in(error: BaseException, text: str) -> tuple[str, str, Iterable[str]] | None:
    """Find the name of our interface that an error is about, its owner, and the names that this has."""
    if isinstance(error, TypeError) and (match := re.match(_UNKNOWN_ARGUMENT, text)):
        method = match[1].partition(".")[2]
        function: Any = getattr(Host, method) if method else {"Plugin": Plugin, "attr": attr}[match[1]]
        return match[2], f"Host.{method}" if method else match[1], inspect.signature(function).parameters
    if isinstance(error, ImportError) and (match := re.match(_UNKNOWN_IMPORT, text)):
        return match[1], match[2], getattr(sys.modules[match[2]], "__all__", ())
    if isinstance(error, AttributeError) and error.name:
        if isinstance(error.obj, Host):
            return error.name, "Host", [name for name in dir(Host) if not name.startswith("_")]
        if isinstance(error.obj, ModuleType) and error.obj.__name__.partition(".")[0] == "sysdetect":
            return error.name, error.obj.__name__, getattr(error.obj, "__all__", ())
    return None
