"""Holding a plugin, and what it gives, to the interface."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import attrs
import pluggy

from .._base.fit import choices_of, fits, optional_of
from .._base.forks import ForkDelay
from .._base.frozen import frozen
from .._base.record import Attr, keys_within
from .._model.device_type import Declaration
from .._model.devices import Device
from .._model.inventory import core_record_of
from .._model.plugin import Plugin, is_native
from .._model.status import Status, Unavailable
from .hooks import INTERFACE, Hooks

_CHECKED_APART = ("record", "common", "next_steps")
_DESCRIPTION = {name: kind for name, kind in get_type_hints(Plugin).items() if name not in _CHECKED_APART}
_KEY_DETAILS = {
    field.name: field.type for field in attrs.fields(Attr) if field.name not in ("name", "_owner", "type")
}


class Loaded(NamedTuple):
    """A plugin that is ready to be called."""

    plugin: Plugin
    declaration: Declaration
    hooks: pluggy.HookRelay
    # For each attribute of its devices, the types that a value must fit.
    value_types: dict[str, list[Any]]


def conformed(value: object, annotation: Any, *place: object) -> Any:
    """Hold a plugin's value to its type. The converter mends a list for a tuple, or raises `Mismatch`."""
    if fits(value, annotation):
        return value
    with ForkDelay():
        from .._base.converter import convert

    return convert(value, annotation, *place)


@cache
def load_module(module: object) -> Loaded:
    """Check a plugin's hooks and description. Each has a manager of its own, so that it fails alone."""
    manager = pluggy.PluginManager("sysdetect")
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
    return Loaded(plugin, declaration, manager.hook, _value_types(plugin.record))


def _check_description(plugin: Plugin) -> None:
    if not (isinstance(plugin.record, type) and issubclass(plugin.record, Device)):
        raise Unavailable(Status.FAILED, f"the plugin's record, {plugin.record!r}, is not a Device class")
    fits(None, plugin.record)  # Raises for a type that no attribute may have.
    # Any value can be unknown: in an older snapshot, or where a detector gave the wrong type.
    if required := plugin.record._keys.keys() - plugin.record._defaults.keys():
        raise Unavailable(Status.FAILED, f"declare {plugin.record.__name__}.{min(required)} with `| None`")
    for name, annotation in _DESCRIPTION.items():
        conformed(frozen(getattr(plugin, name)), annotation, name)
    steps = {str(status): step for status, step in (plugin.next_steps or {}).items()}
    conformed(frozen(steps), Mapping[str, str], "next_steps")
    if any(not (claim.device_file or "{}").endswith("{}") for claim in plugin.claims):
        raise Unavailable(Status.FAILED, "a claim's device_file must end in {}, which stands for its number")
    for path, key in keys_within(plugin.record):
        if not key._owner.__module__.startswith("sysdetect."):
            for name, annotation in _KEY_DETAILS.items():
                conformed(getattr(key, name), annotation, path, name)


def _value_types(record: type[Device]) -> dict[str, list[Any]]:
    """List the types of each attribute. The core computes with its own, so their types always hold too."""
    types = {name: [key.type] for name, key in record._keys.items()}
    for name, key in core_record_of(record)._keys.items():
        if key.type not in types[name] and not choices_of(optional_of(key.type)):
            types[name].append(key.type)
    return types
