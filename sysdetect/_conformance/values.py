"""Checks of the devices that a plugin gives, before the core has mended them."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from .._core.base.converter import convert, to_plain
from .._core.base.errors import Mismatch
from .._core.base.record import Record, keys_of, values_of
from .._core.model.devices import POSITION, Accelerator, Peripheral
from .._core.model.pci import PciAddress

_SCALED_UNIT = re.compile(r"([kmgt]i?(b|bit|hz|w)|(kilo|mega|giga|tera|milli)\w+)(/s|ps)?", re.IGNORECASE)
_WHOLE_UNITS = ("bytes", "hertz", "bits", "bytes/s", "bits/s")


def value_breaches(device: Record, record: type[Record]) -> Iterator[str]:
    try:
        if type(device) is not record:
            raise Mismatch.of(record.__name__, device)
        convert(device, record)
    except Mismatch as error:
        yield f"wrong type: {error}"
        return
    copy = values_of(convert(json.loads(json.dumps(to_plain(device))), record))
    changed = [name for name, value in values_of(device).items() if copy[name] != value]
    yield from (f"changed by a JSON round trip: {name} (use tuples, not lists)" for name in changed)
    yield from _unit_breaches(device)


def identity_breaches(devices: Sequence[Record], on_bus: Collection[str]) -> Iterator[str]:
    """Check addresses, UUIDs and mask names. An empty bus tells nothing."""
    for text in filter(None, (device.pci_address for device in devices if isinstance(device, Peripheral))):
        if not (address := PciAddress.parse(text)):
            yield f"wrong address: {text!r} is not a PCI address such as 0000:03:00.0"
        elif on_bus and str(address) not in on_bus:
            yield f"wrong address: {text} is not on the bus"
    yield from _repeated_names([device for device in devices if isinstance(device, Accelerator)])


def _repeated_names(accelerators: Sequence[Accelerator]) -> Iterator[str]:
    # The partitions of one card may share its UUID.
    cards = {(d.uuid, d.pci_address if d.partition is not None else n) for n, d in enumerate(accelerators)}
    uuids = Counter(uuid for uuid, _ in cards if uuid)
    yield from (f"two devices have one UUID: {uuid}" for uuid, count in uuids.items() if count > 1)
    entries = Counter(pair for device in accelerators for pair in (device.mask_names or {}).items())
    for (variable, entry), count in entries.items():
        if count > 1 and POSITION not in entry:
            yield f"two devices have one mask name: {variable}={entry}"


def fixed_values(value: Any) -> Any:
    """Make a value plain, without its live readings or those of its parts."""
    if isinstance(value, Record):
        return {
            n: fixed_values(getattr(value, n)) for n, key in keys_of(value).items() if key.scope != "live"
        }
    if isinstance(value, Mapping):
        return {name: fixed_values(part) for name, part in value.items()}
    return tuple(map(fixed_values, value)) if isinstance(value, tuple) else value


def _unit_breaches(item: Record) -> Iterator[str]:
    for name, key in keys_of(item).items():
        value = getattr(item, name)
        if key.unit and _SCALED_UNIT.fullmatch(key.unit):
            yield f"wrong unit: {name} is declared in {key.unit}, not in a base unit"
        if key.unit == "cpus" and value and (list(value) != sorted(set(value)) or value[0] < 0):
            yield f"wrong unit: {name} is not a sorted set of CPUs"
        if key.unit in _WHOLE_UNITS and (
            isinstance(value, float | str) or (type(value) is int and value < 0)
        ):
            yield f"wrong unit: {name} is {value!r}, not a count of {key.unit} (unknown is None)"
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, Record):
                yield from _unit_breaches(part)
