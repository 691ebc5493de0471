"""Snapshots: a system as JSON, and back. docs/snapshots.md states the format and how it may grow."""

import json
from collections.abc import Mapping
from types import GenericAlias
from typing import Any

from ..._core.base.converter import convert, to_plain
from ..._core.base.errors import Mismatch
from ..._core.base.record import copy_with, keep_undeclared, undeclared_values
from ..._core.model.device_type import Declaration, DeviceType, declaration_of, declare, entry_of
from ..._core.model.devices import Device
from ..._core.model.machine import Machine
from ..._core.model.status import UNFINISHED
from ..._system import System
from .declarations import InstalledDeclarations, restore, store
from .exact_numbers import with_exact_numbers
from .migrate import find_uncompared, migrate_document, rename_taken_attributes

FORMAT = 1
_ONE_LINE_WIDTH = 140


def to_json(system: System) -> str:
    return dump(_document_of(system))


def to_document(system: System) -> dict[str, Any]:
    """Give the snapshot as a reader of its JSON would have it."""
    document: dict[str, Any] = json.loads(json.dumps(to_plain(_document_of(system))))
    return document


def _document_of(system: System) -> dict[str, Any]:
    types = {name: _stored(handle) for name, handle in system.device_types.items()}
    document = {"format": FORMAT, "host": system.host, "device_types": types}
    if system.not_compared:
        document["not_compared"] = system.not_compared
    return {**document, **undeclared_values(system)}


def _stored(handle: DeviceType) -> dict[str, Any]:
    declaration, entry = declaration_of(handle), entry_of(handle)
    is_unfinished = handle.status in UNFINISHED and declaration.record is not Device
    if handle.devices or handle.hidden_devices or declaration.stored or is_unfinished:
        entry["declaration"] = declaration.stored or store(declaration)
    plain: dict[str, Any] = to_plain(entry)
    return with_exact_numbers(plain)


def dump(value: object) -> str:
    """Indented JSON in which a CPU set, or a small record such as a cache, takes one line."""
    return _lay_out(to_plain(value), "") + "\n"


def _lay_out(value: Any, indent: str) -> str:
    text, inner = json.dumps(value), indent + "  "
    if isinstance(value, dict) and len(text) > _ONE_LINE_WIDTH:
        lines = [f"{inner}{json.dumps(name)}: {_lay_out(item, inner)}" for name, item in value.items()]
    elif isinstance(value, tuple | list) and any(isinstance(item, dict) for item in value):
        lines = [inner + _lay_out(item, inner) for item in value]
    else:
        return text
    return text[0] + "\n" + ",\n".join(lines) + "\n" + indent + text[-1]


def to_system(document: object, declarations: InstalledDeclarations) -> System:
    if not isinstance(document, dict) or "format" not in document:
        raise Mismatch('not a sysdetect snapshot: it has no "format"')
    migrate_document(document)
    document = dict(document)
    version = convert(document.pop("format"), int, "format")
    if version > FORMAT:
        reason = f"format {version} is newer than this sysdetect reads ({FORMAT})"
        raise Mismatch(f"{reason}; upgrade sysdetect from its repository")
    if version < 1:
        raise Mismatch(f"format {version} does not exist")
    host = convert(document.pop("host", {}), Machine, "host")
    handles = _read_types(document.pop("device_types", None), declarations)
    uncompared = convert(document.pop("not_compared", ()), tuple[str, ...], "not_compared")
    uncompared = uncompared or find_uncompared(host, handles)
    system = System(host=host, device_types=handles, not_compared=uncompared)
    return keep_undeclared(system, convert(document, Mapping[str, Any]))


def _read_types(entries: object, declarations: InstalledDeclarations) -> dict[str, DeviceType]:
    if not isinstance(entries, dict):
        raise Mismatch("device_types", *Mismatch.of("an object", entries).args)
    installed, handles = declarations.of(entries), {}
    for name, entry in entries.items():
        try:
            handles[name] = _read_type(name, entry, installed[name])
        except Mismatch as error:
            raise Mismatch("device_types", name, *error.args) from None
    return handles


def _read_type(name: str, entry: object, installed: Declaration | None) -> DeviceType:
    if not isinstance(entry, dict):
        raise Mismatch.of("an object", entry)
    rename_taken_attributes(name, entry)
    declaration = restore(name, installed, entry.get("declaration"))
    kind = GenericAlias(tuple, (declaration.record, ...))
    names = ("devices", *entry.keys() & {"hidden_devices"})
    lists = {key: convert(entry.get(key), kind, key) for key in names}
    rest = {key: value for key, value in entry.items() if key not in (*lists, "declaration")}
    values = {"message": "", **rest, "name": name, "count": len(lists["devices"])}
    handle: DeviceType = convert(values, DeviceType)
    return declare(copy_with(handle, **lists), declaration)
