"""The subcommands that give the values of attributes."""

import contextlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import click

from .._base.cpu_list import parse_cpu_list
from .._base.errors import InputError, NoDeviceError, unknown_name
from .._base.record import Record, values_of
from .._detection.registry import installed, usable_plugins
from .._model.cpu import unset_limits
from .._model.device_type import DeviceType
from .._model.inventory import Machine
from .._model.papi import TYPE_ATTRIBUTES
from .._queries.completeness import require_finished
from .._queries.handles import as_index, descend, device_at, get_dev_attr, get_dev_type_attr
from .._system import System
from ._source import Source, json_option, pass_source
from ._streams import answer, echo_json, echo_lines, warn

_COMPLETION_SECONDS = 2
_COUNTING = ("count", "devices", "hidden_devices", "PAPI_DEV_TYPE_ATTR__INT_COUNT")
_Indices = tuple[int, ...]


class _Path(NamedTuple):
    text: str
    type_name: str
    device: Any
    steps: list[str]

    @classmethod
    def parse(cls, text: str) -> "_Path":
        type_name, *steps = text.split(".")
        index = as_index(steps.pop(0)) if steps and isinstance(as_index(steps[0]), int) else None
        return cls(text, type_name, index, steps)

    @property
    def is_of_the_system(self) -> bool:
        return self.type_name == "host" or self.text == "fingerprint"

    @property
    def needs_every_type(self) -> bool:
        """Whether it rests on every plugin, as the cards do, which plugins claim and name."""
        return self.text == "fingerprint" or (self.type_name, *self.steps[:1]) == ("host", "pci_cards")


def _complete_type(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in (*installed(), "host") if name.startswith(typed)]


def _complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    keys = {
        name: ("count", "status", *p.record._keys) for name, p in usable_plugins(_COMPLETION_SECONDS).items()
    }
    paths = [f"{name}.{key}" for name, own in (keys | {"host": tuple(Machine._keys)}).items() for key in own]
    return [path for path in (*paths, "fingerprint") if path.startswith(typed)]


@click.command()
@click.argument("names", metavar="[TYPE[.INDEX]|host]...", nargs=-1, shell_complete=_complete_type)
@click.option(
    "--unfold", is_flag=True, help="Show every device and part, and not one for all that are alike."
)
@json_option
@pass_source
def show(source: Source, names: tuple[str, ...], unfold: bool, as_json: bool) -> None:
    """Show every attribute, with its unit."""
    asked = [(name.partition(".")[0], _indices_in(name)) for name in names]
    types = [type_name for type_name, _ in asked]
    system = source.system() if "host" in types else source.system(*types)
    subjects = list(_subjects(system, asked))
    if as_json or source.as_json:
        echo_json(dict(entry for subject in subjects for entry in _entries(*subject)))
        return
    from .._output import console, show

    width, lines = console.width_of(answer()), list[Any]()
    for subject, indices in subjects:
        if isinstance(subject, Machine):
            lines += ["", *show.show_host(subject, width, unfold=unfold)]
        elif indices:
            lines += show.show_devices(subject, indices, width, unfold=unfold)
        else:
            lines += ["", *show.show_type(subject, width, unfold=unfold)]
    console.emit(lines[1:], answer())


def _indices_in(name: str) -> _Indices:
    """Read the indices of `rocm.1`, or of a heading such as `rocm.0-3,6`."""
    _, dot, rest = name.partition(".")
    if isinstance(index := as_index(rest), int):
        return (index,)
    with contextlib.suppress(ValueError):
        if (indices := parse_cpu_list(rest)) or not dot:
            return indices
    raise InputError(f"`show` takes TYPE, TYPE.INDEX or host, not {name!r}; for one attribute, use `get`")


def _subjects(
    system: System, asked: list[tuple[str, _Indices]]
) -> Iterator[tuple[Machine | DeviceType, _Indices]]:
    if not asked:
        yield from ((handle, ()) for handle in system.enum_dev_type())
        yield system.host, ()
    for type_name, indices in asked:
        if type_name == "host" and "host" not in system.device_types:
            if indices:
                raise InputError("the host has no index; write `show host`")
            yield system.host, ()
            continue
        for handle in system.enum_dev_type(type_name):
            for index in indices:
                device_at(handle, index)
            yield handle, indices


def _entries(subject: Machine | DeviceType, indices: _Indices) -> list[tuple[str, object]]:
    from .._snapshots.document import entry_of

    if isinstance(subject, Machine):
        return [("host", subject)]
    if indices:
        return [(f"{subject.name}.{index}", subject.devices[index]) for index in indices]
    return [(subject.name, entry_of(subject, declared=False))]


@click.command()
@click.argument("texts", metavar="PATH...", nargs=-1, required=True, shell_complete=_complete_path)
@json_option
@pass_source
def get(source: Source, texts: tuple[str, ...], as_json: bool) -> None:
    """Print bare values in base units, a line for each.

    PATH is TYPE[.INDEX].ATTRIBUTE, such as cpu.socket_count, cuda.1.name or cuda.count; or host.ATTRIBUTE;
    or fingerprint.
    """
    paths = list(map(_Path.parse, texts))
    if wrong := [path.text for path in paths if not (path.steps or path.text == "fingerprint")]:
        raise InputError(f"{wrong[0]!r} names no attribute; write TYPE[.INDEX].ATTRIBUTE, such as cpu.name")
    if any(path.needs_every_type for path in paths):
        system = source.system_for([path.steps[0] for path in paths if path.steps])
    elif types := [path.type_name for path in paths if not path.is_of_the_system]:
        system = source.system_for([path.steps[0] for path in paths], *types)
    else:
        system = source.host_alone()
    values, failures = {}, []
    for path in paths:
        try:
            values[path.text] = _value(system, path)
        except NoDeviceError as error:
            if len(paths) == 1:
                raise
            values[path.text] = None
            failures.append(f"sysdetect: {error}")
    if as_json or source.as_json:
        echo_lines([_as_json(values if len(paths) > 1 else values[texts[0]])])
    else:
        echo_lines("" if values[text] is None else _bare(values[text]) for text in texts)
    if failures:
        warn(*failures)
        click.get_current_context().exit(1)


def _value(system: System, path: _Path) -> Any:
    why = "is unknown"
    if path.is_of_the_system:
        value = descend(system.host, path.steps) if path.steps else system.fingerprint
    else:
        handle, (name, *steps) = system.enum_dev_type(path.type_name)[0], path.steps
        if name in _COUNTING:
            require_finished([handle])
        value = descend(whole := _attribute(handle, path.device, name), steps)
        if name == "numa_nodes" and steps:
            _note_position(whole, as_index(steps[0]))
        if any(name in unset_limits(device) for device in handle.devices):
            why = "is not set: there is no such limit"
        elif reasons := [
            text for pattern, text in (handle.reasons or {}).items() if fnmatchcase(name, pattern)
        ]:
            why = f"is unknown ({reasons[0]})"
        elif handle.problems:
            why = f"is unknown; `sysdetect show {handle.name}` lists what went wrong in its detection"
    if value is None:
        raise NoDeviceError(f"{path.text} {why}")
    return value


def _attribute(handle: DeviceType, index: Any, name: str) -> Any:
    """Get an attribute. Without an index, `count` and `status` are the type's, and others device 0's."""
    of_type = {*DeviceType._keys, *TYPE_ATTRIBUTES} - {"name"} if index is None else set()
    if handle.devices:
        of_type -= {"vendor", "vendor_id"} & handle.attributes.keys()
    if name in of_type:
        return get_dev_type_attr(handle, name)
    if handle.devices and name not in handle.attributes and not name.upper().startswith("PAPI_"):
        raise unknown_name(f"{handle.name} attribute", name, [*handle.attributes, *sorted(of_type)])
    return get_dev_attr(handle, index or 0, name)


def _note_position(nodes: Any, position: Any) -> None:
    if (
        isinstance(position, int)
        and nodes
        and (number := getattr(nodes[position], "id", position)) != position
    ):
        warn(f"sysdetect: node ids have gaps here, so position {position} is node {number}")


def _bare(value: object) -> str:
    if isinstance(value, tuple) and not any(isinstance(item, Record | dict | tuple) for item in value):
        return " ".join(map(_bare, value))
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: object) -> str:
    if type(value) is int:  # The usual answer, which spares the import.
        return str(value)
    import json

    return json.dumps(value, default=values_of)


COMMANDS = (show, get)
