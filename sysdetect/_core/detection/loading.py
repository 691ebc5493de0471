"""Holding a plugin, and what it gives, to the interface."""

import contextlib
import inspect
import re
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

import pluggy

from ..base.errors import Mismatch
from ..base.fit import all_fit, fits
from ..base.forks import ForkDelay
from ..base.frozen import Struct, frozen
from ..base.record import Attr, keys_within
from ..model.device_type import Declaration
from ..model.devices import Device
from ..model.plugin import Plugin, is_native
from ..model.status import Advice, Shortage, Status, Unavailable
from .hooks import INTERFACE, Hooks

_CHECKED_APART = ("common", "next_steps")
_KEY_DETAILS = ("meaning", "unit", "scope", "approximate", "headline", "papi")
# A newer plugin fails at its first new name or argument, before it can state its interface.
_NEWER = (
    r"(Plugin|attr|Host\.\w+)(?:\(\) got an unexpected keyword argument| has no attribute) ('\w+')"
    r"|cannot import name ('\w+') from '(sysdetect(?:\.\w+)?)'"
)


class Loaded(Struct):
    """A plugin that is ready to be called."""

    plugin: Plugin
    declaration: Declaration
    hooks: pluggy.HookRelay


class _Manager(pluggy.PluginManager):
    """Passes over what cannot be a hook, on which pluggy would spend a third of its time."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        if inspect.ismodule(plugin) and not inspect.isroutine(vars(plugin).get(name)):
            return None
        return super().parse_hookimpl_opts(plugin, name)

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> pluggy.HookspecOpts | None:
        return None if name.startswith("__") else super().parse_hookspec_opts(module_or_class, name)


def conformed(value: object, annotation: Any, *place: object) -> Any:
    """Hold a plugin's value to its type. The converter mends a list for a tuple, or raises `Mismatch`."""
    if fits(value, annotation):
        return value
    with ForkDelay():
        from ..base.converter import convert

    return convert(value, annotation, *place)


@cache
def load_module(module: object) -> Loaded:
    """Check a plugin's hooks and description. Each has a manager of its own, so that it fails alone."""
    manager = _Manager("sysdetect")
    manager.register(module)
    for required in ("sysdetect_plugin", "sysdetect_detect"):
        if not hasattr(manager.hook, required):
            raise Unavailable(Status.FAILED, f"the plugin has no hook {required}, marked with @hookimpl")
    # Asked before the hooks are checked, since a newer plugin may have hooks that are unknown here.
    plugin = next(iter(manager.hook.sysdetect_plugin()), None)
    if not isinstance(plugin, Plugin):
        raise Unavailable(Status.FAILED, f"sysdetect_plugin returned {type(plugin).__name__}, not a Plugin")
    if plugin.interface > INTERFACE:
        reason = f"the plugin needs interface {plugin.interface}, and this sysdetect has {INTERFACE}"
        raise Unavailable(Status.FAILED, reason, "upgrade sysdetect")
    manager.add_hookspecs(Hooks)
    manager.check_pending()
    _check_description(plugin)
    declaration = Declaration.of(
        plugin.record,
        is_native=is_native(plugin),
        **{
            name: getattr(plugin, name)
            for name in ("papi_report", "links", "noun", "empty_mask", "has_runtime_order")
        },
    )
    return Loaded(plugin, declaration, manager.hook)


def _check_description(plugin: Plugin) -> None:
    if not (isinstance(plugin.record, type) and issubclass(plugin.record, Device)):
        raise Unavailable(Status.FAILED, f"the plugin's record, {plugin.record!r}, is not a Device class")
    own_keys = {
        path: key
        for path, key in keys_within(plugin.record)
        if key._owner is not object and not key._owner.__module__.startswith("sysdetect.")
    }
    for annotation in dict.fromkeys(key.type for key in own_keys.values()):
        fits(None, annotation)  # Raises for a type that no attribute may have.
    # Any value can be unknown: in an older snapshot, or where a detector gave the wrong type.
    if required := plugin.record._keys.keys() - plugin.record._defaults.keys():
        raise Unavailable(Status.FAILED, f"declare {plugin.record.__name__}.{min(required)} with `| None`")
    for name, default in Plugin._defaults.items():
        if name not in _CHECKED_APART and (value := getattr(plugin, name)) is not default:
            conformed(frozen(value), Plugin._types[name], name)
    steps = {str(status): step for status, step in (plugin.next_steps or {}).items()}
    conformed(frozen(steps), Mapping[str, str], "next_steps")
    if any(not (claim.device_file or "{}").endswith("{}") for claim in plugin.claims):
        raise Unavailable(Status.FAILED, "a claim's device_file must end in {}, which stands for its number")
    for name in _KEY_DETAILS:
        annotation, column = Attr._types[name], [getattr(key, name) for key in own_keys.values()]
        if not all_fit(column, annotation):
            for path, value in zip(own_keys, column, strict=True):
                conformed(value, annotation, path, name)


def as_unavailable(error: BaseException) -> Unavailable:
    """Turn an exception into a status of plain text, so that none of the plugin's code runs later."""
    # Without threads, plugins run in the caller's, and there this is the user's Ctrl-C.
    if type(error) is KeyboardInterrupt and threading.current_thread() is threading.main_thread():
        raise error
    name = type.__dict__["__name__"].__get__(type(error))  # Past a metaclass of the plugin's.
    with contextlib.suppress(BaseException):
        if isinstance(error, Unavailable):
            return Unavailable(error.status, *Advice.of(error.reason, error.next_step))
        if shortage := Shortage.from_error(error):
            return shortage
        text = Advice.of(error).reason
        if isinstance(error, TypeError | ImportError) and (match := re.match(_NEWER, text)):
            lacking = f"{match[3]} of {match[4]}" if match[3] else f"{match[2]} of {match[1]}"
            reason = f"the plugin uses {lacking}, which this sysdetect does not have"
            return Unavailable(Status.FAILED, reason, "upgrade sysdetect")
        if isinstance(error, Mismatch):
            return Unavailable(Status.FAILED, f"the plugin gave a value of the wrong type: {text}")
        if text:
            return Unavailable(Status.FAILED, f"the plugin raised {name}: {text}")
    return Unavailable(Status.FAILED, f"the plugin raised {name}")
