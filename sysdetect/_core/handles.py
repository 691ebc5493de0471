"""Reading attributes from a handle: by typed key, by name or by PAPI's name."""

from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar, overload

import attrs

from .base.deadline import DEFAULT_TIMEOUT
from .base.errors import DetectionError, DeviceIndexError, NoDeviceError, UnknownNameError, unknown_name
from .base.record import Attr, Record, keys_of, values_of
from .base.typed import as_integer
from .detection.loading import Loaded, check_value
from .detection.registry import installed, load_each
from .model.cpu import PAPI_SERIES, Cpu
from .model.device_type import (
    TYPE_ATTRIBUTES,
    Declaration,
    DeviceType,
    TypeMask,
    declaration_of,
    declare,
    own_type_names,
)
from .model.devices import Device
from .model.status import UNFINISHED

T = TypeVar("T")


def handles_named(
    handles: Mapping[str, DeviceType], wanted: Sequence[str | TypeMask]
) -> tuple[DeviceType, ...]:
    """Pick the handles of these types, or all if none is named."""
    names = own_type_names(wanted)
    for name in names:
        if name not in handles:
            raise unknown_name("device type", name, handles)
    return tuple(handles[name] for name in names or handles)


def adopt(handle: DeviceType) -> DeviceType:
    """Complete a handle that a user made or changed, as a detection would have. Raises `Mismatch`."""
    lists, place = {}, ("device_types", handle.name)
    for name in ("devices", "hidden_devices"):
        devices = []
        for index, device in enumerate(getattr(handle, name) or ()):
            record = type(device) if isinstance(device, Device) else Device
            devices.append(check_value(device, record, *place, name, index))
        lists[name] = tuple(devices)
    bare = check_value(attrs.evolve(handle, devices=(), hidden_devices=()), DeviceType, *place)
    whole: DeviceType = attrs.evolve(bare, count=len(lists["devices"]), **lists)
    return declare(whole, _declaration_for(whole))


def _declaration_for(handle: DeviceType) -> Declaration:
    """Take the word of the installed plugin of that name, if the devices are of its record."""
    entry = installed().get(handle.name)
    loaded = load_each([entry], DEFAULT_TIMEOUT)[handle.name] if entry else None
    devices = (*handle.devices, *handle.hidden_devices)
    if isinstance(loaded, Loaded) and all(type(device) is loaded.plugin.record for device in devices):
        return loaded.declaration
    return declaration_of(handle)


@overload
def get_dev_type_attr(handle: DeviceType, key: Attr[T]) -> T: ...
@overload
def get_dev_type_attr(handle: DeviceType, key: str) -> Any: ...
def get_dev_type_attr(handle: DeviceType, key: Attr[Any] | str) -> Any:
    """One attribute of a device type, such as `"count"`, `DeviceType.status` or PAPI's name for one."""
    if isinstance(key, Attr):
        return _by_key(handle, key)
    if key in TYPE_ATTRIBUTES:
        return TYPE_ATTRIBUTES[key](handle)
    if key not in keys_of(DeviceType):
        raise unknown_name("type attribute", key, [*keys_of(DeviceType), *TYPE_ATTRIBUTES])
    return getattr(handle, key)


@overload
def get_dev_attr(handle: DeviceType, index: SupportsIndex, key: Attr[T]) -> T: ...
@overload
def get_dev_attr(handle: DeviceType, index: SupportsIndex, key: str) -> Any: ...
def get_dev_attr(handle: DeviceType, index: SupportsIndex, key: Attr[Any] | str) -> Any:
    """One attribute of one device, or None if it is unknown. A PAPI name takes PAPI's unit and index."""
    if isinstance(key, Attr):
        return _by_key(device_at(handle, index), key)
    if key in PAPI_SERIES and isinstance(cpu := device_at(handle, 0), Cpu):
        return _item_at(PAPI_SERIES[key](cpu), index, key)
    keys = declaration_of(handle).keys
    if key in keys and keys[key].name == key:
        return values_of(device_at(handle, index)).get(key)
    for declared in keys.values():
        if key in declared.papi:
            value = get_dev_attr(handle, index, declared.name)
            if len(declared.papi) > 1 and isinstance(value, tuple):
                value = dict(zip(declared.papi, value, strict=False)).get(key)
            return int(value) if isinstance(value, bool) else value
    if not handle.devices and declaration_of(handle).record is Device:
        raise _no_device(handle)  # Its plugin did not load, so nobody knows its attributes.
    papi_names = [name for declared in keys.values() for name in declared.papi]
    raise unknown_name(f"{handle.name} attribute", key, [*handle.attributes, *papi_names])


def descend(value: Any, path: Sequence[str]) -> Any:
    """The part of a value that indices and names lead to, as in `numa_nodes.0.cpus`."""
    for step in path:
        if isinstance(value, Record):
            value = values_of(value)
        if value is None:
            break
        if isinstance(value, tuple) and step == "count":
            value = len(value)
        elif isinstance(value, tuple):
            value = _item_at(value, as_index(step), "the list")
        elif isinstance(value, Mapping) and step in value:
            value = value[step]
        else:
            raise unknown_name("part", step, value if isinstance(value, Mapping) else ())
    return value


def as_index(text: str) -> int | str:
    """The number that a step of a path spells, else the step itself."""
    return int(text) if len(text) < 20 and text.removeprefix("-").isdecimal() else text


def _by_key(item: Record, key: Attr[T]) -> Any:
    if not isinstance(item, key.owner):
        raise UnknownNameError(f"{key.owner.__name__}.{key.name} is not a key of {type(item).__name__}")
    return getattr(item, key.name, None)


def device_at(handle: DeviceType, index: SupportsIndex) -> Device:
    if not handle.devices:
        raise _no_device(handle)
    return _item_at(handle.devices, index, handle.name)


def _no_device(handle: DeviceType) -> NoDeviceError:
    kind = DetectionError if handle.status in UNFINISHED else NoDeviceError
    return kind(f"no {handle.name} device: {handle.message}")


def _item_at(items: Sequence[T], index: object, what: str) -> T:
    if (number := as_integer(index)) is not None and 0 <= number < len(items):
        return items[number]
    valid = {0: "it is empty", 1: "the only index is 0"}.get(len(items), f"use 0 to {len(items) - 1}")
    raise DeviceIndexError(f"{what} has no index {index!r}; {valid}")
