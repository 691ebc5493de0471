"""The plugin interface: its hooks, and holding a plugin and what it gives to them."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, get_args

import attrs
import pluggy

from ..base.errors import near_name
from ..base.forks import ForkDelay
from ..base.record import Attr, freeze, is_record, keys_of, keys_within, lacks_decorator
from ..base.typed import fits
from ..host.host import Host
from ..model.builds import Binary, GpuCode
from ..model.device_type import Declaration
from ..model.devices import Device
from ..model.pci import PciCard
from ..model.peaks import Explain
from ..model.plugin import Plugin, is_native
from ..model.status import Finding, Status, Unavailable

# Raised when plugins gain something that an older core would not honour.
INTERFACE = 1
hookimpl = pluggy.HookimplMarker("sysdetect")
_hookspec = pluggy.HookspecMarker("sysdetect")
_CHECKED_APART = ("record", "common", "next_steps")
_KEY_DETAILS = ("meaning", "unit", "scope", "approximate", "derived", "optional", "headline", "papi")
_SYSTEMS = ("linux", "windows", "macos")


class Hooks:
    """A plugin implements the first two, and names only the arguments that it wants."""

    @_hookspec(firstresult=True)
    def sysdetect_plugin(self) -> Plugin | None:
        """Describe the device type."""

    @_hookspec(firstresult=True)
    def sysdetect_detect(self, host: Host) -> Iterable[Device] | None:
        """Give the devices that this process can use, or raise `Unavailable` with the reason."""

    @_hookspec(firstresult=True)
    def sysdetect_describe_card(self, host: Host, card: PciCard) -> Device | None:
        """Give what files tell of a claimed card that the driver does not list to this process."""

    @_hookspec(firstresult=True)
    def sysdetect_add_peaks(
        self, device: Device, card: PciCard | None, partition_count: int, explain: Explain
    ) -> Device | None:
        """Give a device with the peaks that a table knows. It may come from hwloc's XML, so read no file.

        `partition_count` is the number of devices that are in sight on its card.
        """

    @_hookspec(firstresult=True)
    def sysdetect_diagnose(self, host: Host, devices: tuple[Device, ...]) -> Iterable[Finding] | None:
        """Give findings for `doctor`. Runs after each detection, so that snapshots hold them."""

    @_hookspec(firstresult=True)
    def sysdetect_read_code(self, binary: Binary) -> GpuCode | None:
        """For `fit`: describe this runtime's code in a file, or give None if there is none."""

    @_hookspec(firstresult=True)
    def sysdetect_started_devices(self) -> Sequence[str] | None:
        """For `bind`, in the caller: None while its runtime has not yet read the masks. Start nothing.

        Else give the PCI addresses of the devices as that runtime counts them, or none if it does not tell.
        """


class Loaded(NamedTuple):
    """A plugin that is ready to be called."""

    plugin: Plugin
    declaration: Declaration
    hooks: pluggy.HookRelay


def check_value(value: object, annotation: Any, *place: object) -> Any:
    """Hold a plugin's value to its type. The converter mends a list for a tuple, or raises `Mismatch`."""
    if fits(value, annotation):
        return value
    with ForkDelay():
        from ..base.converter import convert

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
        raise Unavailable(Status.FAILED, reason, "upgrade sysdetect from its repository")
    _check_hooks(module, manager)
    manager.add_hookspecs(Hooks)
    manager.check_pending()
    _check_record(plugin.record)
    _check_arguments(plugin)
    declaration = Declaration.of(
        plugin.record,
        is_native=is_native(plugin),
        papi_report=plugin.papi_report,
        links=plugin.links,
        noun=plugin.noun,
        empty_mask=plugin.empty_mask,
        has_runtime_order=plugin.has_runtime_order,
    )
    return Loaded(plugin, declaration, manager.hook)


def _check_record(record: object) -> None:
    if not (isinstance(record, type) and issubclass(record, Device)):
        raise Unavailable(Status.FAILED, f"the plugin's record, {record!r}, is not a Device class")
    declared = {path: key for path, key in keys_within(record).items() if key.owner is not object}
    own_keys = {p: key for p, key in declared.items() if not key.owner.__module__.startswith("sysdetect.")}
    for annotation in (record, *(key.type for key in own_keys.values())):
        _check_decorators(annotation)
    for path, key in own_keys.items():
        fits(None, key.type)  # Raises for a type that no attribute may have.
        for name in _KEY_DETAILS:
            check_value(getattr(key, name), getattr(attrs.fields(Attr), name).type, path, name)
    # Any value can be unknown: in an older snapshot, or where a detector gave the wrong type.
    if required := [name for name, key in keys_of(record).items() if key.is_required]:
        raise Unavailable(Status.FAILED, f"declare {record.__name__}.{min(required)} with `| None`")


def _check_hooks(module: object, manager: pluggy.PluginManager) -> None:
    """Refuse a hook that would be passed over in silence, as it is misspelt or lacks its decorator."""
    names = [name for name in vars(Hooks) if name.startswith("sysdetect_")]
    for name in vars(manager.hook).keys() - names:
        if near := near_name(name, names):
            raise Unavailable(
                Status.FAILED, f"the plugin has a typo: there is no hook {name}; did you mean {near}?"
            )
    for name in names:
        if callable(getattr(module, name, None)) and not hasattr(manager.hook, name):
            raise Unavailable(Status.FAILED, f"the plugin's hook {name} lacks the decorator @hookimpl")
        allowed = list(inspect.signature(getattr(Hooks, name)).parameters)[1:]
        implementations = getattr(manager.hook, name).get_hookimpls() if hasattr(manager.hook, name) else ()
        if wrong := [each for hook in implementations for each in hook.argnames if each not in allowed]:
            reason = (
                f"the plugin's hook {name} has the argument {wrong[0]}, which this sysdetect does not pass"
            )
            raise Unavailable(Status.FAILED, reason, f"use only these names: {', '.join(allowed) or 'none'}")


def _check_decorators(annotation: Any) -> None:
    """Refuse a record that `@record` has not seen, since its own fields would be lost in silence."""
    for cls in filter(lacks_decorator, annotation.__mro__ if is_record(annotation) else ()):
        reason = f"the plugin's class {cls.__name__} lacks the decorator @record"
        raise Unavailable(Status.FAILED, reason, "import `record` from sysdetect.plugin, and use no other")
    for part in get_args(annotation):
        _check_decorators(part)


def _check_arguments(plugin: Plugin) -> None:
    for field in attrs.fields(Plugin):
        value = getattr(plugin, field.name)
        if field.name not in _CHECKED_APART and value is not field.default:
            check_value(freeze(value), field.type, field.name)
    steps = {str(status): step for status, step in (plugin.next_steps or {}).items()}
    check_value(freeze(steps), Mapping[str, str], "next_steps")
    for system in plugin.libraries or ():
        if system not in _SYSTEMS and system.lower() in _SYSTEMS:
            reason = f"the plugin has a typo: `libraries` names {system!r}; did you mean {system.lower()!r}?"
            raise Unavailable(Status.FAILED, reason)
    if any(not (claim.device_file or "{}").endswith("{}") for claim in plugin.claims):
        raise Unavailable(Status.FAILED, "a claim's device_file must end in {}, which stands for its number")
