"""A digest of the hardware. Sites store it, so a change to its rule needs an upgrade step."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from .._core.base.record import Record, present_values, values_of
from .._core.model.device_type import Declaration, declaration_of
from .._core.model.devices import Accelerator, Device, has_answered
from .._core.model.machine import HOST_DECLARATION
from .._system import System
from .completeness import lists_adapters, require_all_but_adapters
from .join import physical_devices_of
from .machine_devices import bus_order, whole_machine


def fingerprint(system: System) -> str:
    require_all_but_adapters(system)
    types, whole = {}, whole_machine(system)
    for name, handle in system.device_types.items():
        if not lists_adapters(handle) and (devices := _devices_of_cards(whole, name)):
            types[name] = _columns(sorted(devices, key=bus_order), declaration_of(handle), "")
    facts = {"host": _columns([system.host], HOST_DECLARATION, ""), "types": types}
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=present_values).encode()).hexdigest()[:32]


def _devices_of_cards(system: System, type_name: str) -> list[Device]:
    """List a type's devices, less its views of the CPU and of the cards that another runtime speaks for."""
    handle = system.device_types[type_name]
    if declaration_of(handle).is_native:
        return list(filter(has_answered, handle.devices))
    first = {id(each.views[0].device) for each in physical_devices_of(system) if each.combined.kind != "cpu"}
    return [device for device in handle.devices if not isinstance(device, Accelerator) or id(device) in first]


def _columns(items: Iterable[Any], declaration: Declaration, path: str) -> dict[str, Any]:
    """Records as plain data: a list for each attribute of the hardware scope."""
    rows = [values_of(item) if isinstance(item, Record) else item for item in items]
    columns: dict[str, Any] = {"": len(rows)}
    for name in set().union(*rows):
        inner = declaration.below(path, name)
        key, column = declaration.key(inner), [row.get(name) for row in rows]
        sample = next((value for value in column if value is not None and value != ()), None)
        # An unknown value counts as an absent one, so that a new attribute alone changes nothing.
        # However an approximate one were rounded, equal machines could lie on either side of a step.
        if sample is None or key.scope != "hardware" or key.approximate or key.derived:
            continue
        if _records_in(sample):
            column = [
                _columns(found, declaration, inner) if (found := _records_in(value)) else value
                for value in column
            ]
        columns[name] = column
    return columns


def _records_in(value: object) -> tuple[Any, ...]:
    """The value as a list of records or mappings, if it is one or a list of them."""
    items = value if type(value) is tuple else (value,)
    return items if all(isinstance(item, Record | dict) for item in items) else ()
