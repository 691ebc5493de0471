"""The program that `testing.check_plugin` runs: RESULT_FILE REQUEST, the second being JSON."""

import errno
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from .._core.base.converter import convert, to_plain
from .._core.base.deadline import DEFAULT_TIMEOUT, deadline_after
from .._core.base.errors import Mismatch
from .._core.base.record import Record, keys_of, values_of
from .._core.detection.loading import Loaded, load_module
from .._core.detection.mistakes import as_unavailable
from .._core.detection.runner import Detection, Request, ask_detector
from .._core.host.bus import Bus
from .._core.host.places import DEVICES
from .._core.host.tree import Tree
from .._core.model.device_type import DeviceType
from .._core.model.devices import POSITION, Accelerator, Peripheral, has_answered
from .._core.model.pci import PciAddress
from .._core.model.status import Finding, Status, Unavailable
from .._core.probes.probes import Settings, stop_all
from .._system import detect_in
from .watch import Watch

_MOST_MISSING_FILES = 200
_SCALED_UNIT = re.compile(r"([kmgt]i?(b|bit|hz|w)|(kilo|mega|giga|tera|milli)\w+)(/s|ps)?", re.IGNORECASE)
_WHOLE_UNITS = ("bytes", "hertz", "bits", "bytes/s", "bits/s")


class _Machine(NamedTuple):
    """A sysroot, or this host if there is no root. With an environment, probes run."""

    root: str | None
    environment: Mapping[str, str] | None


class _AlteredTree(Tree):
    """A tree with other variables, or without one file. It notes the files that are read."""

    def __init__(self, root: str | None, variables: Mapping[str, str], missing: str | None = None) -> None:
        super().__init__(root)
        self._variables, self._missing = variables, missing
        self.files_read: list[str] = []

    def read(self, path: str, omit: str | None = None) -> bytes:
        if path == self._missing:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        data = super().read(path, omit)
        self.files_read.append(path)
        return data

    def getenv(self, name: str) -> str | None:
        return self._variables.get(name, super().getenv(name))


def _call_hooks(loaded: Loaded, tree: Tree, machine: _Machine) -> tuple[list[Any] | Unavailable, list[Any]]:
    """Give the hook's own answer and its hidden devices, before the core has mended them."""
    settings = Settings(environment=machine.environment, deadline=deadline_after(DEFAULT_TIMEOUT))
    detection = Detection("", lambda: loaded, Bus(tree), settings, DEFAULT_TIMEOUT)
    host = detection.open_host(loaded.plugin)
    outcome: list[Any] | Unavailable
    try:
        try:
            outcome = list(ask_detector(loaded, host))
        except Unavailable as error:
            outcome = error
        devices = tuple(outcome) if isinstance(outcome, list) else ()
        convert(tuple(loaded.hooks.sysdetect_diagnose(host=host, devices=devices) or ()), tuple[Finding, ...])
    except Exception as error:
        outcome = as_unavailable(error)
    finally:
        stop_all([detection.probes])
    return outcome, [each.device for each in detection.journal.hidden]


def _detect(
    loaded: Loaded, machine: _Machine, variables: Mapping[str, str], missing: str | None = None
) -> DeviceType:
    environment = None if machine.environment is None else {**machine.environment, **variables}
    request = Request(loaders={"": lambda: loaded}, environment=environment)
    return detect_in(_AlteredTree(machine.root, variables, missing), request).device_types[""]


def _mask_breaches(loaded: Loaded, machine: _Machine, devices: list[Accelerator]) -> Iterator[str]:
    plugin, is_native = loaded.plugin, loaded.declaration.is_native
    named = [device for device in devices if device.mask_names and has_answered(device)]
    entries = (pair for device in named for pair in (device.mask_names or {}).items())
    variables = sorted({name for name, entry in entries if POSITION not in entry})
    yield from (f"undeclared mask: {name} is not in masks" for name in variables if name not in plugin.masks)
    if is_native and plugin.masks and devices:
        empty = dict.fromkeys(variables or plugin.masks[:1], plugin.empty_mask)
        if _shown_under(loaded, machine, empty):
            yield f"ignores its mask: it lists devices under {empty}"
    for device in named[:2] + named[2:][-1:]:
        yield from _entry_breaches(loaded, machine, device)


def _entry_breaches(loaded: Loaded, machine: _Machine, device: Accelerator) -> Iterator[str]:
    mask = {name: entry.replace(POSITION, "0") for name, entry in (device.mask_names or {}).items()}
    shown = _shown_under(loaded, machine, mask)
    # This host's driver may be a stand-in, which need not know every entry.
    if (shown or machine.root) and list(map(_identity, shown)) != [_identity(device)]:
        yield f"ignores its mask: {mask} does not select just the device that has this mask name"


def _shown_under(loaded: Loaded, machine: _Machine, mask: Mapping[str, str]) -> list[Accelerator]:
    """List the devices that a mask leaves, of those that it can reach."""
    devices = [each for each in _detect(loaded, machine, mask).devices if isinstance(each, Accelerator)]
    if loaded.declaration.is_native and loaded.plugin.has_runtime_order:
        return devices
    # Without its runtime's order, a plugin can apply a mask only to the devices that have an entry in it.
    return [device for device in devices if mask.keys() & (device.mask_names or {})]


def _identity(device: Accelerator) -> object:
    return device.uuid, device.pci_address, device.partition, device.name


def _missing_file_breaches(loaded: Loaded, machine: _Machine, files: list[str]) -> Iterator[str]:
    """Take away each file in turn. Of files that differ only in their numbers, one stands for all."""
    for path in list({re.sub(r"\d+", "", path): path for path in files}.values())[:_MOST_MISSING_FILES]:
        handle = _detect(loaded, machine, {}, path)
        if handle.status is Status.FAILED and " raised " in handle.message:
            yield f"breaks without {path}: {handle.message}"


def main(result: str, request: str) -> None:
    module, roots, variables, is_thorough = json.loads(request)
    breaches: list[str] = []
    answers, watch, own_variables = [], Watch(module, breaches), dict(os.environ)
    with watch.during("probed at import"):
        loaded = load_module(import_module(module))
    environment = None if variables is None else own_variables | variables
    empty, *given = _Machine(roots[0], None), *(_Machine(root, environment) for root in roots[1:])
    for machine in (empty, _Machine(None, own_variables), *given):
        tree = _AlteredTree(machine.root, {})
        with watch.during("reaches the machine around host", is_sysroot=machine.environment is None):
            outcome, hidden = _call_hooks(loaded, tree, machine)
        if isinstance(outcome, Unavailable):
            if outcome.status is Status.FAILED:
                what = "absent hardware is not a status" if machine is empty else "failed"
                breaches.append(f"{what}: {outcome}\n{outcome.traceback}".rstrip())
            continue
        if machine is empty and outcome:
            breaches.append("absent hardware is not a status: an empty sysroot has devices")
        found = [text for each in outcome + hidden for text in value_breaches(each, loaded.plugin.record)]
        if found:
            breaches += found
            continue
        answers.append(repr(fixed_values(tuple(outcome))))
        # This host's driver may be a stand-in, or that of WSL, whose cards are not on the bus.
        on_bus = tree.list(DEVICES, "") if machine.root and tree.exists(DEVICES) else []
        breaches += identity_breaches(outcome + hidden, on_bus)
        if is_thorough:
            devices = _detect(loaded, machine, {}).devices if outcome else ()
            breaches += _mask_breaches(loaded, machine, [d for d in devices if isinstance(d, Accelerator)])
            breaches += _missing_file_breaches(loaded, machine, tree.files_read if machine.root else [])
    Path(result).write_text(json.dumps({"breaches": list(dict.fromkeys(breaches)), "answers": answers}))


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
        names = (name for name, key in keys_of(value).items() if key.scope != "live")
        return {name: fixed_values(getattr(value, name)) for name in names}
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
        is_no_count = isinstance(value, float | str) or (type(value) is int and value < 0)
        if key.unit in _WHOLE_UNITS and is_no_count:
            yield f"wrong unit: {name} is {value!r}, not a count of {key.unit} (unknown is None)"
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, Record):
                yield from _unit_breaches(part)


if __name__ == "__main__":
    main(*sys.argv[1:])
