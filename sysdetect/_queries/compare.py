"""How two systems differ, as trees of values. An attribute that either lacks is not compared."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from .._core.base.record import Attr, Record, copy_with, is_absent, keys_of, present_values
from .._core.model.answers import Difference
from .._core.model.cpu import Cpu
from .._core.model.device_type import PLAIN_KEY, Declaration, declaration_of
from .._core.model.devices import Device, Peripheral
from .._core.model.machine import HOST_DECLARATION
from .._core.model.status import UNFINISHED, Status
from .._system import ALL_TYPES, System
from .completeness import require_finished
from .join import cpu_of, cpus_out_of_sight
from .machine_devices import Listed, machine_devices
from .pairing import differ_in_cards, name_of, name_unpaired, pair_devices

Steps = tuple[Any, ...]
_COMPARED_SCOPES = ("hardware", "software")
# The kernel's memory total differs by some MiB between equal machines; one DIMM of 32 is 3%.
_TOLERANCE_PERCENT = 1
_OF_THE_MODEL = ("name", "vendor", "architecture", "family", "model", "stepping")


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
            rules = _Rules(declaration_of(handle), {p.removeprefix(f"{name}.") for p in system.not_compared})
            devices = {n: _device_fact(each, rules) for n, each in enumerate(listed)}
            status = Status.OK if listed else handle.status
            parts = {"status": Fact(status.value), "devices": Fact((), "list", devices, source=())}
            types[name] = Fact(handle, "record", parts)
    rules = _Rules(HOST_DECLARATION, {path.removeprefix("host.") for path in system.not_compared})
    return Fact(system, "record", {"host": _fact(host, rules), "device_types": Fact(None, "record", types)})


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
    if key.scope not in _COMPARED_SCOPES or key.derived or path in rules.skipped:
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


class Change(NamedTuple):
    difference: Difference
    was_unknown: bool = False


class Comparison(NamedTuple):
    differences: tuple[Difference, ...]
    # The paths and types that only the second side knows. An upgrade finds more, so they are no differences.
    newly_known: tuple[str, ...]


def compare_with_baseline(baseline: System, other: System) -> Comparison:
    old, new = baseline.device_types, other.device_types
    # Two failures are not equal hardware.
    require_finished(handle for name, handle in new.items() if name in old and old[name].status in UNFINISHED)
    found = list(changes(facts_of(baseline), facts_of(other)))
    differences = [change.difference for change in found if not change.was_unknown]
    for name, handle in old.items():
        if handle.devices and name not in new and ALL_TYPES not in other.not_compared:
            differences += [
                Difference(path=f"{name}.status", before=handle.status.value, after=Status.NO_DEVICE.value),
                _count_difference(f"{name}.count", handle.devices, ()),
            ]
    newly_known = [name for name in new if name not in old]
    if baseline.host.pci_cards is None and other.host.pci_cards:
        newly_known.append("host.pci_cards")
    newly_known += [change.difference.path for change in found if change.was_unknown]
    return Comparison(tuple(differences), tuple(newly_known))


def changes(before: Fact, after: Fact) -> Iterator[Change]:
    """Compare the hosts, and the types that both sides detected."""
    unseen = _unseen_paths(before.value, after.value)
    may_omit_values = ALL_TYPES in (*before.value.not_compared, *after.value.not_compared)
    for change in _all_changes(before, after):
        path, values = change.difference.path, (change.difference.before, change.difference.after)
        is_unknown = None in values or (fnmatchcase(path, "cpu.*.count") and 0 in values)
        if not (may_omit_values and is_unknown) and not any(fnmatchcase(path, each) for each in unseen):
            yield change


def _unseen_paths(*sides: System) -> list[str]:
    """Give patterns for the paths that differ only because one side describes a part of the machine."""
    cpus = [cpu_of(side) for side in sides]
    present = {frozenset((*(cpu.online_cpus or ()), *(cpu.offline_cpus or ()))) for cpu in cpus}
    show_other_parts = len(present) == 1 and cpus[0].online_cpus != cpus[1].online_cpus
    if show_other_parts and any(map(cpus_out_of_sight, sides)):
        of_parts = (f"cpu.{name}*" for name in keys_of(Cpu) if name not in _OF_THE_MODEL)
        return [*of_parts, "*.local_cpus", "*.numa_node"]
    # Programs that use hwloc see no instruction caches, unless they ask.
    other_counts = {sum(cache.kind != "instruction" for cache in cpu.caches) for cpu in cpus}
    if any(is_absent(cpu, "l1i_cache_size") for cpu in cpus) and len(other_counts) == 1:
        return ["cpu.caches.count"]
    return []


def _all_changes(before: Fact, after: Fact) -> Iterator[Change]:
    yield from _changes(before.parts["host"], after.parts["host"], "host")
    old, new = before.parts["device_types"].parts, after.parts["device_types"].parts
    for name in old:
        if name in new:
            yield from _type_changes(old[name], new[name], name)


def is_about_equal(first: int, second: int) -> bool:
    return 100 * abs(first - second) <= _TOLERANCE_PERCENT * max(abs(first), abs(second))


def _type_changes(before: Fact, after: Fact, name: str) -> Iterator[Change]:
    yield from _changes(before.parts["status"], after.parts["status"], f"{name}.status")
    old, new = (side.parts["devices"].parts for side in (before, after))
    old_devices, new_devices = ([fact.value for fact in side.values()] for side in (old, new))
    if differ_in_cards(old_devices, new_devices):
        yield Change(_count_difference(f"{name}.count", old_devices, new_devices))
    for index, other in pair_devices(old_devices, new_devices):
        path = ".".join(map(str, (name, *(old[index].source or ())))).replace(".devices.", ".")
        yield from _part_changes(old[index], new[other], name if len(old) == len(new) == 1 else path)


def _count_difference(path: str, old: Sequence[Device], new: Sequence[Device]) -> Difference:
    gone, added = name_unpaired(old, new)
    return Difference(path=path, before=len(old), after=len(new), gone=gone, new=added)


def _part_changes(before: Fact, after: Fact, path: str) -> Iterator[Change]:
    """Compare two items of a list, and name the device if they are one."""
    for change in _changes(before, after, path):
        if isinstance(after.value, Peripheral):
            change = change._replace(difference=copy_with(change.difference, device=name_of(after.value)))
        yield change


def _changes(before: Fact, after: Fact, path: str) -> Iterator[Change]:
    forms = {before.form, after.form}
    if "ignored" in forms or (before.value in (None, ()) and after.value in (None, ())):
        return
    if forms <= {"record", "mapping"}:
        for name in {**before.parts, **after.parts}:
            if name in before.parts and name in after.parts:
                yield from _changes(before.parts[name], after.parts[name], f"{path}.{name}")
            elif "mapping" in forms:  # A mapping's names are data: a port that came or went is a difference.
                values = (side.value for side in (before, after))
                old, new = (value.get(name) if isinstance(value, dict) else None for value in values)
                if old != new:
                    yield Change(Difference(path=f"{path}.{name}", before=old, after=new))
    elif "list" in forms:
        yield from _list_changes(before, after, path)
    elif before.value != after.value and not _waver(before, after):
        unit = after.key.unit or before.key.unit
        difference = Difference(path=path, before=before.value, after=after.value, unit=unit)
        yield Change(difference, was_unknown=before.value is None)


def _list_changes(before: Fact, after: Fact, path: str) -> Iterator[Change]:
    old, new = (len(side.value) if type(side.value) is tuple else None for side in (before, after))
    if old != new:
        items = None if None in (old, new) else (*before.value, *after.value)
        if items and all(isinstance(item, Peripheral) for item in items):
            yield Change(_count_difference(f"{path}.count", before.value, after.value))
        else:
            yield Change(Difference(path=f"{path}.count", before=old, after=new), before.value is None)
        return
    for index in range(old or 0):
        first, second = (side.parts.get(index) or Fact(side.value[index]) for side in (before, after))
        yield from _part_changes(first, second, f"{path}.{index}")


def _waver(before: Fact, after: Fact) -> bool:
    are_numbers = type(before.value) is type(after.value) is int
    is_approximate = "approximate" in (before.form, after.form)
    return are_numbers and is_approximate and is_about_equal(before.value, after.value)
