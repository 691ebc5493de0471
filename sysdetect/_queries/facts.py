"""A system as a tree of values, each marked with how it is compared."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from .._core.base.record import Attr, Record, present_values
from .._core.model.device_type import PLAIN_KEY, Declaration, declaration_of
from .._core.model.machine import HOST_DECLARATION
from .._core.model.status import Status
from .._system import System
from .machine_devices import Listed, machine_devices

Steps = tuple[Any, ...]

_COMPARED_SCOPES = ("hardware", "software")


class Fact(NamedTuple):
    """One value. The parts of a record are the attributes that it has, and those of a list its items."""

    value: Any
    form: Literal["exact", "approximate", "ignored", "record", "mapping", "list"] = "exact"
    parts: Mapping[Any, "Fact"] = {}
    key: Attr[Any] = PLAIN_KEY
    # The steps to it in the snapshot, where they differ from its step in the tree.
    source: Steps | None = None


class _Rules(NamedTuple):
    declaration: Declaration
    # The paths that are not compared, whatever their scope.
    skipped: Collection[str] = ()


def facts_of(system: System) -> Fact:
    host = present_values(system.host)
    if system.host.pci_cards is None:  # The bus was not read, as when types are named.
        host.pop("pci_cards", None)
    types = {}
    for name, handle in system.device_types.items():
        if (listed := machine_devices(system, handle)) is not None:
            skipped = {path.removeprefix(f"{name}.") for path in system.not_compared}
            rules = _Rules(declaration_of(handle), skipped)
            devices = {n: _device_fact(each, rules) for n, each in enumerate(listed)}
            status = Status.OK if listed else handle.status
            parts = {"status": Fact(status.value), "devices": Fact((), "list", devices, source=())}
            types[name] = Fact(handle, "record", parts)
    parts = {"host": _fact(host, _Rules(HOST_DECLARATION)), "device_types": Fact(None, "record", types)}
    return Fact(system, "record", parts)


def walk(fact: Fact, steps: Steps = (), source: Steps = ()) -> Iterator[tuple[Steps, Steps, Fact]]:
    """Give every fact, with the steps that lead to it in the tree, and with those in the snapshot."""
    yield steps, source, fact
    for step, part in fact.parts.items():
        yield from walk(part, (*steps, step), (*source, *((step,) if part.source is None else part.source)))


def _device_fact(listed: Listed, rules: _Rules) -> Fact:
    """Leave out what is unknown of a hidden device, and its name, which may be only the bus's."""
    fact = _fact(listed.device, rules)
    parts = {
        name: part
        for name, part in (fact.parts.items() if listed.steps else ())
        if not listed.is_hidden or part.form == "ignored" or (part.value not in (None, ()) and name != "name")
    }
    return fact._replace(parts=parts, source=listed.steps or ())


def _fact(value: Any, rules: _Rules, path: str = "") -> Fact:
    declaration = rules.declaration
    key = declaration.key(path)
    if key.scope not in _COMPARED_SCOPES or path in rules.skipped:
        return Fact(value, "ignored", key=key)
    if not _has_parts(value):
        return Fact(value, "approximate" if key.approximate and type(value) is int else "exact", key=key)
    if type(value) is tuple:
        return Fact(value, "list", {n: _fact(item, rules, path) for n, item in enumerate(value)}, key)
    values = present_values(value) if isinstance(value, Record) else value
    parts = {name: _fact(part, rules, declaration.below(path, name)) for name, part in values.items()}
    return Fact(value, "mapping" if declaration.holds_mapping(path) else "record", parts, key)


def _has_parts(value: object) -> bool:
    """Whether a value holds a record, which is a dict where its plugin is missing."""
    return any(map(_has_parts, value)) if type(value) is tuple else isinstance(value, Record | dict)
