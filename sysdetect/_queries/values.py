"""The values that a path such as `cuda.*.memory_size` names, for `get`, `check` and the exports."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .._core.base.errors import InputError, NoDeviceError, UnknownNameError, unknown_name
from .._core.base.record import Attr, Record, keys_of, values_of
from .._core.handles import as_index, descend, get_dev_attr, get_dev_type_attr
from .._core.model.cpu import unset_limits
from .._core.model.device_type import PLAIN_KEY, TYPE_ATTRIBUTES, Declaration, DeviceType, declaration_of
from .._core.model.devices import Device
from .._core.model.machine import HOST_DECLARATION
from .._core.model.pci import GPU, KNOWN_TYPES
from .._system import System
from .completeness import require_finished
from .gpus import gpu_refs_of, handle_named

EVERY, UNKNOWN = "*", "is unknown"
_COUNTING = ("count", "devices", "hidden_devices", "PAPI_DEV_TYPE_ATTR__INT_COUNT")
_COUNT = Attr[int](name="count", type=int)


class AbsentNameError(UnknownNameError):
    """A mapping lacks a name. Its names are data, so the question may be right on another machine."""


class ValuePath(NamedTuple):
    text: str
    type_name: str
    device: int | str | None
    steps: list[str]

    @classmethod
    def parse(cls, text: str) -> "ValuePath":
        if not isinstance(text, str):
            raise InputError(f"a path is a string such as 'cpu.name', not {text!r}")
        type_name, *steps = text.split(".")
        has_index = steps and (steps[0] == EVERY or isinstance(as_index(steps[0]), int))
        path = cls(text, type_name, as_index(steps.pop(0)) if has_index else None, steps)
        if not (steps or text == "fingerprint"):
            raise InputError(f"{text!r} names no attribute; write TYPE[.INDEX].ATTRIBUTE, such as cpu.name")
        return path

    @property
    def is_of_the_system(self) -> bool:
        return self.type_name == "host" or self.text == "fingerprint"

    @property
    def needs_every_type(self) -> bool:
        """Whether it rests on every plugin, as the cards do, which plugins claim and name."""
        is_of_cards = self.type_name == GPU or (self.type_name, *self.steps[:1]) == ("host", "pci_cards")
        return is_of_cards or self.text == "fingerprint"

    @property
    def is_several(self) -> bool:
        return EVERY in (self.device, *self.steps)


class Value(NamedTuple):
    # With an index or a name in the place of each star.
    path: str
    value: Any
    key: Attr[Any] = PLAIN_KEY
    # What follows the path in a sentence, if the value is None.
    why: str = UNKNOWN
    device: Device | None = None


def values_at(system: System, path: ValuePath) -> list[Value]:
    """Raises as `get_dev_attr` does. A star over no device or an empty list gives no value."""
    key = key_at(system, path)
    if path.text == "fingerprint":
        from .fingerprint import fingerprint

        return [Value(path.text, fingerprint(system))]
    if path.is_of_the_system:
        return list(_below(Value("host", system.host, key), path.steps))
    handle, (name, *steps) = handle_named(system, path.type_name), path.steps
    if name in _COUNTING or path.device == EVERY:
        require_finished([handle])
    found: list[Value] = []
    for index in range(handle.count) if path.device == EVERY else [path.device]:
        text = ".".join(str(part) for part in (path.type_name, index, name) if part is not None)
        whole = _attribute(handle, index, name)
        device = handle.devices[index] if isinstance(index, int) and index < handle.count else None
        source = _own_type_of(system, handle, device)
        explained = steps[-1] if whole and steps and reason_for(source, steps[-1]) else name
        found += _below(Value(text, whole, key, why_unknown(source, explained), device), steps)
    return found


def _own_type_of(system: System, handle: DeviceType, device: Device | None) -> DeviceType:
    """One of `gpu`'s devices is explained by its own runtime, and not by another vendor's."""
    refs = gpu_refs_of(system) if device and handle.name not in system.device_types else ()
    return next((system.device_types[ref.type_name] for ref in refs if ref.device is device), handle)


def key_at(system: System, path: ValuePath) -> Attr[Any]:
    """Find a path's declaration. A wrong name is refused even where no device or item is there to lack it."""
    if path.is_of_the_system:
        return _key_within(HOST_DECLARATION, path.steps)
    handle, name = handle_named(system, path.type_name), path.steps[0]
    if name in _names_of_the_type(handle, path.device):
        return keys_of(DeviceType).get(name, PLAIN_KEY) if len(path.steps) == 1 else PLAIN_KEY
    if name.upper().startswith("PAPI_") or (declaration_of(handle).record is Device and not handle.devices):
        return PLAIN_KEY  # Or its plugin did not load, so that nobody knows its attributes.
    if name not in handle.attributes:
        known = [*handle.attributes, *sorted(_names_of_the_type(handle, path.device))]
        raise unknown_name(f"{handle.name} attribute", name, known)
    return _key_within(declaration_of(handle), path.steps)


def require_type(system: System, name: str) -> None:
    """A file may lack a type that is no typo, as hwloc's XML of a machine without GPUs does."""
    if name in KNOWN_TYPES and name not in system.device_types:
        raise NoDeviceError(f"this description of the machine has no {name} device")


def lacks_readings(system: System, attributes: Collection[str]) -> bool:
    """Tell whether a shared reply has left one of these attributes unknown, as it does those that waver."""
    for handle in (handle for handle in system.device_types.values() if handle.age):
        live = [name for name in attributes if declaration_of(handle).key(name).scope == "live"]
        if any(getattr(device, name, None) in (None, ()) for device in handle.devices for name in live):
            return True
    return False


def reason_for(handle: DeviceType, name: str) -> str | None:
    """Find the reason that a type's source gave for leaving an attribute unknown."""
    reasons = (handle.reasons or {}).items()
    return next((text for pattern, text in reasons if fnmatchcase(name, pattern)), None)


def why_unknown(handle: DeviceType, name: str) -> str:
    if any(name in unset_limits(device) for device in handle.devices):
        return "is not set: there is no such limit"
    if reason := reason_for(handle, name):
        return f"is unknown ({reason})"
    if handle.problems:
        return f"is unknown; `sysdetect show {handle.name}` lists what went wrong in its detection"
    return UNKNOWN


def why_none(system: System, path: ValuePath) -> str:
    """Explain a path whose stars stand for nothing."""
    if not (path.is_of_the_system or (handle := handle_named(system, path.type_name)).devices):
        return f"no {handle.name} device: {handle.message}"
    return f"{path.text} names the items of an empty list"


def _key_within(declaration: Declaration, steps: Sequence[str]) -> Attr[Any]:
    place = ""
    for step in steps:
        prefix = f"{place}." if place else ""
        parts = [key.name for path, key in declaration.keys.items() if path == prefix + key.name]
        if step == "count" and step not in parts:
            return _COUNT
        if declaration.holds_mapping(place) or not (step == EVERY or isinstance(as_index(step), int)):
            # Without its plugin, a snapshot declares only some attributes.
            if step not in parts and EVERY not in parts and declaration.key(place).type is not Any:
                raise unknown_name("part", step, parts)
            place = declaration.below(place, step)
    # The items of a mapping have its unit.
    return declaration.key(place.removesuffix(".*"))


def _names_of_the_type(handle: DeviceType, index: object) -> set[str]:
    """Without an index, `count` and `status` are the type's, and others device 0's."""
    names = {*keys_of(DeviceType), *TYPE_ATTRIBUTES} - {"name"} if index is None else set()
    return names - ({"vendor", "vendor_id"} & handle.attributes.keys()) if handle.devices else names


def _attribute(handle: DeviceType, index: Any, name: str) -> Any:
    if name in _names_of_the_type(handle, index):
        return get_dev_type_attr(handle, name)
    return get_dev_attr(handle, index or 0, name)


def _below(start: Value, steps: Sequence[str]) -> Iterator[Value]:
    if not steps or start.value is None:
        yield start._replace(path=".".join([start.path, *steps]))
        return
    whole, (step, *rest) = start.value, steps
    if step == EVERY and isinstance(whole, tuple | Mapping | Record):
        parts = parts_of(whole)
    elif isinstance(whole, Mapping) and step not in whole:
        raise AbsentNameError(*unknown_name("part", step, whole).args)
    else:
        parts = {step: descend(whole, [step])}
    for name, part in parts.items():
        yield from _below(start._replace(path=f"{start.path}.{name}", value=part), rest)


def parts_of(whole: tuple[Any, ...] | Mapping[str, Any] | Record) -> Mapping[str, Any]:
    if isinstance(whole, tuple):
        return {str(index): item for index, item in enumerate(whole)}
    return values_of(whole) if isinstance(whole, Record) else whole
