"""The subcommands that give the values of attributes."""

import contextlib
from collections.abc import Iterator
from typing import Any

import click

from .._core.base.cpu_list import parse_cpu_list
from .._core.base.errors import InputError, NoDeviceError
from .._core.base.record import Record, keys_of, values_of
from .._core.detection.registry import installed, usable_plugins
from .._core.handles import as_index, device_at
from .._core.model.device_type import DeviceType
from .._core.model.inventory import Machine
from .._queries.hardware import Hardware
from .._queries.values import Value, ValuePath, values_at, why_none
from .._system import System
from ._source import Source, json_option, pass_source
from ._streams import answer, echo_json, echo_lines, warn

_COMPLETION_SECONDS = 2
_Indices = tuple[int, ...]


def _complete_type(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in (*installed(), "host") if name.startswith(typed)]


def _complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    keys = {
        name: ("count", "status", *keys_of(p.record))
        for name, p in usable_plugins(_COMPLETION_SECONDS).items()
    }
    paths = [
        f"{name}.{key}" for name, own in (keys | {"host": tuple(keys_of(Machine))}).items() for key in own
    ]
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
    from .._formats.snapshots.document import entry_of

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
    or fingerprint. A * for an index or an item, as in 'cuda.*.name', gives a line for each.
    """
    paths = list(map(ValuePath.parse, texts))
    hardware = source.system_at(paths)._hardware
    answers, lines, failures = dict[str, object](), list[str](), list[str]()
    for path in paths:
        try:
            found = _values(hardware, path)
        except NoDeviceError as error:
            if len(paths) == 1:
                raise
            found, answers[path.text] = [Value(path.text, None)], None
            failures.append(f"sysdetect: {error}")
        else:
            answers[path.text] = tuple(each.value for each in found) if path.is_several else found[0].value
            failures += [f"sysdetect: {each.path} {each.why}" for each in found if each.value is None]
        lines += ["" if each.value is None else _bare(each.value) for each in found]
    if as_json or source.as_json:
        lines = [_as_json(answers if len(paths) > 1 else answers[texts[0]])]
    echo_lines(lines)
    if failures:
        warn(*failures)
        click.get_current_context().exit(1)


def _values(hardware: Hardware, path: ValuePath) -> list[Value]:
    """Raises `NoDeviceError` unless there is a value to print."""
    found = values_at(hardware, path)
    if not found:
        raise NoDeviceError(why_none(hardware, path))
    if found[0].value is None and not path.is_several:
        raise NoDeviceError(f"{path.text} {found[0].why}")
    if path.steps[:1] == ["numa_nodes"] and path.steps[1:] and isinstance(at := as_index(path.steps[1]), int):
        ids = [node.id for node in hardware.cpu.numa_nodes]
        if ids[at : at + 1] not in ([at], []):
            warn(f"sysdetect: node ids have gaps here, so position {at} is node {ids[at]}")
    return found


def _bare(value: object) -> str:
    if isinstance(value, tuple) and not any(isinstance(item, Record | dict | tuple) for item in value):
        return " ".join(map(_bare, value))
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: object) -> str:
    if type(value) is int:  # The usual answer, which spares the import.
        return str(value)
    import json

    return json.dumps(value, default=values_of)
