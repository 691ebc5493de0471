"""The snapshot's JSON Schema, derived from the declarations of the installed plugins."""

from collections.abc import Mapping
from typing import Any, get_args, get_origin

from ..._core.base.record import Attr, Record, keys_of
from ..._core.base.typed import choices_of, optional_of
from ..._core.detection.registry import usable_plugins
from ..._core.model.device_type import DeviceType
from ..._core.model.machine import Machine
from .declarations import StoredDeclaration
from .document import FORMAT
from .exact_numbers import KEY

_DEVICE_LISTS = ("devices", "hidden_devices")
_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean"}


def snapshot_schema(timeout: float) -> dict[str, Any]:
    """Unknown keys and types are allowed throughout, since that is how the format grows."""
    entry = _schema_of(DeviceType)
    del entry["properties"]["name"], entry["properties"]["count"]
    for name in _DEVICE_LISTS:
        entry["properties"][name]["items"] = {"type": "object"}
    entry["properties"]["declaration"] = _schema_of(StoredDeclaration)
    entry["properties"][KEY] = _schema_of(tuple[str, ...])
    entry["required"] = ["status", "devices"]
    any_type = {"$ref": "#/$defs/device_type"}
    installed_types = {
        name: {**any_type, "properties": {key: {"items": _schema_of(plugin.record)} for key in _DEVICE_LISTS}}
        for name, plugin in usable_plugins(timeout).items()
    }
    properties = {
        "format": {"const": FORMAT},
        "host": _schema_of(Machine),
        "device_types": {"type": "object", "properties": installed_types, "additionalProperties": any_type},
        "not_compared": _schema_of(tuple[str, ...]),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sysdetect snapshot",
        "type": "object",
        "required": ["format", "device_types"],
        "properties": properties,
        "$defs": {"device_type": entry},
    }


def _schema_of(annotation: Any) -> dict[str, Any]:
    args = get_args(annotation)
    if annotation is Any:
        return {}
    if annotation in _SCALARS:
        return {"type": _SCALARS[annotation]}
    if (inner := optional_of(annotation)) is not None:
        return {"anyOf": [_schema_of(inner), {"type": "null"}]}
    if (choices := choices_of(annotation)) is not None:
        return {"enum": choices}
    if get_origin(annotation) is Mapping:
        return {"type": "object", "additionalProperties": _schema_of(args[1])}
    if get_origin(annotation) is tuple and args[-1] is ...:
        return {"type": "array", "items": _schema_of(args[0])}
    if get_origin(annotation) is tuple:
        items = [_schema_of(item) for item in args]
        return {"type": "array", "prefixItems": items, "minItems": len(args), "maxItems": len(args)}
    assert issubclass(annotation, Record)
    return {
        "type": "object",
        "required": [name for name, key in keys_of(annotation).items() if key.is_required],
        "properties": {name: _property(key) for name, key in keys_of(annotation).items()},
    }


def _property(key: Attr[Any]) -> dict[str, Any]:
    return {"description": key.meaning + (f" ({key.unit})" if key.unit else ""), **_schema_of(key.type)}
