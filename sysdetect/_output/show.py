"""Every attribute, with its unit. What is alike stands once."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.record import Attr, Record, keys_of, values_of
from .._core.base.text import counted, humanize, humanize_attribute, printable
from .._core.model.answers import DeviceRef
from .._core.model.cpu import unset_limits
from .._core.model.device_type import Declaration, DeviceType, declaration_of
from .._core.model.devices import Device, shown_name
from .._core.model.machine import HOST_DECLARATION, Machine
from .console import indented, split_command, styled, table
from .naming import HEADING, QUIET, WARNING, name_devices

Values = Mapping[str, Any]

_MOST_SINGLE_ROWS = 8
_MOST_SINGLE_SETS = 4
_GAP = 2
_CPU_LIST = re.compile(r"[-,\d]+")


def show_type(
    handle: DeviceType, width: int, *, unfold: bool, refs: Sequence[DeviceRef] = ()
) -> Iterator[RenderableType]:
    outcome = counted(handle.count, "device") if handle.devices else handle.message
    text, command = split_command(outcome, indent=len(handle.name) + _GAP)
    yield table([(styled(handle.name, HEADING), text)])
    yield from command
    notes = [f"problem: {problem}" for problem in handle.problems]
    for devices in alike(handle.hidden_devices, shown_name):
        places = dict.fromkeys(filter(None, (getattr(device, "pci_address", None) for device in devices)))
        notes.append(f"hidden: {len(devices)} x {shown_name(devices[0]) or 'unnamed'} {' '.join(places)}")
    yield from (indented(styled(note, WARNING)) for note in notes)
    yield from show_devices(handle, range(handle.count), width, unfold=unfold, refs=refs)


def show_devices(
    handle: DeviceType, indices: Sequence[int], width: int, *, unfold: bool, refs: Sequence[DeviceRef] = ()
) -> Iterator[RenderableType]:
    """Show a sheet for each model, with an empty line above it. `refs` names the devices of `gpu`."""
    sheet = _Sheet(declaration_of(handle), width, unfold, list(handle.reasons or ()))
    for same in alike(indices, lambda n: n if unfold else _model_of(handle.devices[n])):
        heading = styled(f"{handle.name}.{format_ranges(same)}", HEADING)
        if refs:
            heading += styled(f"  {name_devices(str(refs[index]) for index in same)}", QUIET)
        yield from (Text(), heading)
        yield from sheet.lines({index: _values_of(handle.devices[index]) for index in same})


def show_host(host: Machine, width: int, *, unfold: bool) -> Iterator[RenderableType]:
    yield styled("host", HEADING)
    yield from _Sheet(HOST_DECLARATION, width, unfold, []).lines({0: values_of(host)})


def _values_of(device: Device) -> Values:
    return values_of(device) | dict.fromkeys(unset_limits(device), "no limit")


def _model_of(device: Device) -> object:
    """Identify a device's model. An adapter's name is no part of that, being its port's."""
    return device.vendor, device.name if keys_of(device)["name"].scope == "hardware" else None


class _Sheet(NamedTuple):
    declaration: Declaration
    width: int
    unfold: bool
    # Patterns of the attributes that are unknown for a reason.
    explained: list[str]

    def lines(self, devices: Mapping[int, Values]) -> Iterator[RenderableType]:
        """Show what the devices share, then what each has of its own, and then their lists and mappings."""
        names = dict.fromkeys(name for values in devices.values() for name in values)
        columns = {name: {n: values.get(name) for n, values in devices.items()} for name in names}
        lists = {name: own for name, own in columns.items() if _holds_only(_is_record_list, own)}
        mappings = {name: own for name, own in columns.items() if _holds_only(_is_mapping, own)}
        yield from self._plain({n: own for n, own in columns.items() if n not in lists | mappings}, "", 2)
        for name, own in (lists | mappings).items():
            yield from (Text(), styled(f"  {name}", "bold"))
            if name in lists:
                yield from self._records(name, own)
            else:
                held: dict[int, Values] = {n: value or {} for n, value in own.items()}
                parts = dict.fromkeys(part for mapping in held.values() for part in mapping)
                yield from self._plain({p: {n: m.get(p) for n, m in held.items()} for p in parts}, name, 4)

    def _plain(self, columns: dict[str, dict[int, Any]], path: str, indent: int) -> Iterator[RenderableType]:
        shared, own = [], {}
        for name, values in columns.items():
            key = self.declaration.key(self.declaration.below(path, name))
            first, *others = values.values()
            if not self._applies(key, values.values()):
                continue
            if all(repr(other) == repr(first) for other in others):
                shared.append((name, _with_unit(first, key)))
            else:
                own[name] = [_short(value, key) for value in values.values()]
        room = self.width - indent - _widest([name for name, _ in shared])
        # A value with a word that is too long for its column goes below, where the terminal may wrap it.
        wide = [(name, value) for name, value in shared if _widest(_wrapped(value, room)) > room + _GAP]
        if rows := [(name, _cell(value, room)) for name, value in shared if (name, value) not in wide]:
            yield indented(table(rows), indent)
        for name, value in wide:
            yield styled(" " * indent + name)
            for line in _wrapped(value, self.width - indent - _GAP):
                yield Text(" " * (indent + _GAP) + line, overflow="ignore")
        if own:
            if shared:
                yield Text()
            yield from self._tables(list(map(str, next(iter(columns.values())))), own, indent)

    def _records(self, path: str, lists: dict[int, Any]) -> Iterator[RenderableType]:
        """Tabulate lists of records. A row's label is its position, and its device if their lists differ."""
        rows: dict[str, list[Values]] = {}
        kinds = alike(lists, lambda device: repr(lists[device]))
        for devices in kinds:
            listed = lists[devices[0]] or ()
            items = [values_of(item) if isinstance(item, Record) else item for item in listed]
            items = items if self.unfold else [self._without_readings_of_parts(path, item) for item in items]
            is_folded = not self.unfold and len(items) * len(kinds) > _MOST_SINGLE_ROWS
            likeness = [self._likeness(path, item) if is_folded else n for n, item in enumerate(items)]
            for positions in alike(range(len(items)), likeness.__getitem__):
                owner = f"{format_ranges(devices)}: " if kinds[1:] else ""
                rows[owner + format_ranges(positions, most=2)] = [items[n] for n in positions]
        names = dict.fromkeys(name for items in rows.values() for item in items for name in item)
        columns = {}
        for name in names:
            key = self._key(path, name)
            cells = [[item.get(name) for item in items] for items in rows.values()]
            if self._applies(key, (value for cell in cells for value in cell)):
                columns[name] = [_merged(cell, key) for cell in cells]
        yield from self._tables(list(rows), columns, 4)

    def _applies(self, key: Attr[Any], values: Iterable[object]) -> bool:
        if not key.optional or any(value not in (None, ()) for value in values):
            return True
        return any(fnmatchcase(key.name, pattern) for pattern in self.explained if pattern != "*")

    def _without_readings_of_parts(self, path: str, item: Values) -> Values:
        """Drop what would be a table within a cell, such as a card's PCIe links."""
        tables = [name for name, value in item.items() if value and _is_record_list(value)]
        dropped = [name for name in tables if self._key(path, name).scope == "live"]
        return {name: value for name, value in item.items() if name not in dropped}

    def _likeness(self, path: str, item: Values) -> object:
        keys = {name: self._key(path, name) for name in item}
        return repr([item[n] for n, key in keys.items() if key.scope != "identity" and key.unit != "cpus"])

    def _key(self, path: str, name: str) -> Attr[Any]:
        return self.declaration.key(f"{path}.{name}")

    def _tables(
        self, labels: list[str], columns: dict[str, list[str]], indent: int
    ) -> Iterator[RenderableType]:
        """Tabulate columns, in as many tables as the width needs. Each has the labels."""
        room = self.width - indent - _widest(labels)
        parts: list[list[str]] = []
        for title in columns:
            if not parts or sum(_widest([name, *columns[name]]) for name in (*parts[-1], title)) > room:
                parts.append([])
            parts[-1].append(title)
        for position, titles in enumerate(parts):
            cells = ([_cell(text, room) for text in columns[title]] for title in titles)
            rows = zip(labels, *cells, strict=True)
            if position:
                yield Text()
            yield indented(table(rows, ("", *titles)), indent)


def _widest(texts: Sequence[str]) -> int:
    return max((cell_len(printable(text)) for text in texts), default=0) + _GAP


def _wrapped(text: str, room: int) -> list[str]:
    """Wrap text without splitting a word, as rich would. A list of CPUs may break after a comma."""
    is_list, line = _CPU_LIST.fullmatch(text), printable(text)
    spaced = line.replace(",", ", ") if is_list else line
    lines = textwrap.wrap(spaced, max(room, 1), break_long_words=False, break_on_hyphens=False)
    return [line.replace(" ", "") if is_list else line for line in lines]


def _cell(text: str, room: int) -> Text:
    return Text("\n".join(_wrapped(text, room)), QUIET if text == "unknown" else "")


def _holds_only(is_of_the_kind: Callable[[object], bool], column: Mapping[int, Any]) -> bool:
    """Whether all values are of one kind, which a plugin need not keep to. Empty ones go with any."""
    filled = [value for value in column.values() if value not in (None, (), {})]
    return bool(filled) and all(map(is_of_the_kind, filled))


def _is_record_list(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, Record | dict) for item in value)


def _is_mapping(value: object) -> bool:
    return isinstance(value, Mapping)


def _merged(values: list[Any], key: Attr[Any]) -> str:
    """Make one cell for several alike rows, with all of their CPUs, numbers or names."""
    if key.unit == "cpus" and all(isinstance(value, tuple) for value in values):
        if len(sets := dict.fromkeys(humanize(value, "cpus") for value in values)) <= _MOST_SINGLE_SETS:
            return "; ".join(sets)
        sizes = format_ranges(map(len, values))
        return f"{humanize(tuple(number for value in values for number in value), 'cpus')} ({sizes} each)"
    if key.scope == "identity" and all(type(value) is int and value >= 0 for value in values):
        return format_ranges(values)
    return ", ".join(dict.fromkeys(_short(value, key) for value in values))


def _short(value: Any, key: Attr[Any]) -> str:
    return "-" if value is None and key.optional else humanize_attribute(value, key)


def _with_unit(value: Any, key: Attr[Any]) -> str:
    """Add the exact size where the short one is rounded."""
    short = "none known" if value is None and key.optional else humanize_attribute(value, key)
    is_size = type(value) is int and key.unit == "bytes" and value >= 1024
    is_rounded = is_size and ("." in short or value % 1024)
    return f"{short} ({value} bytes)" if is_rounded else short
