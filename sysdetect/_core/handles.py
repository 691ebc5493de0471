"""Reading attributes from a handle: by typed key, by name or by PAPI's name."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, overload

from .base.errors import DetectionError, DeviceIndexError, NoDeviceError, UnknownNameError, unknown_name
from .base.record import Attr, Record, keys_of, values_of
from .model.cpu import PAPI_SERIES, Cpu
from .model.device_type import TYPE_ATTRIBUTES, DeviceType, declaration_of, own_type_names
from .model.devices import Device
from .model.inventory import Inventory
from .model.status import UNFINISHED

T = TypeVar("T")


def handles_named(inventory: Inventory, names: Sequence[str]) -> tuple[DeviceType, ...]:
    """The handles of these types, or of all if none is named."""
    names = own_type_names(names)
    for name in names:
        if name not in inventory.device_types:
            raise unknown_name("device type", name, inventory.device_types)
    return tuple(inventory.device_types[name] for name in names or inventory.device_types)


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
def get_dev_attr(handle: DeviceType, index: int, key: Attr[T]) -> T: ...
@overload
def get_dev_attr(handle: DeviceType, index: int, key: str) -> Any: ...
def get_dev_attr(handle: DeviceType, index: int, key: Attr[Any] | str) -> Any:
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


def device_at(handle: DeviceType, index: int) -> Device:
    if not handle.devices:
        raise _no_device(handle)
    return _item_at(handle.devices, index, handle.name)


def _no_device(handle: DeviceType) -> NoDeviceError:
    kind = DetectionError if handle.status in UNFINISHED else NoDeviceError
    return kind(f"no {handle.name} device ({handle.status}): {handle.message}")


def _item_at(items: Sequence[T], index: Any, what: str) -> T:
    if hasattr(index, "__index__") and 0 <= index < len(items):
        return items[int(index)]
    valid = {0: "it is empty", 1: "the only index is 0"}.get(len(items), f"use 0 to {len(items) - 1}")
    raise DeviceIndexError(f"{what} has no index {index!r}; {valid}")
