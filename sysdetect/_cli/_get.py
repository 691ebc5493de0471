"""The subcommands that give bare values, for scripts."""

import json
from typing import Any

import click

from .._core.base.cpu_list import format_cpu_list, parse_cpu_list
from .._core.base.errors import InputError, NoDeviceError, unknown_name
from .._core.base.installation import how_to_install
from .._core.base.record import Record, values_of
from .._core.handles import as_index
from .._core.model.pci import GPU
from .._queries.join import cpu_of, unlisted_cards_of
from .._queries.values import Value, ValuePath, values_at, why_none
from .._system import System
from ._completion import complete_path
from ._source import Source, json_option, pass_source, wants_json
from ._streams import echo_lines, end_with, tell

_CONDITIONS = ("node", "socket", "l3", "kind", "near")


@click.command()
@click.argument("texts", metavar="PATH...", nargs=-1, required=True, shell_complete=complete_path)
@json_option
@pass_source
def get(source: Source, texts: tuple[str, ...]) -> None:
    """Print bare values in base units, a line for each.

    PATH is TYPE[.INDEX].ATTRIBUTE, such as cpu.socket_count, gpu.count or cuda.1.name; or host.ATTRIBUTE;
    or fingerprint. A * for an index or an item, as in 'gpu.*.name', gives a line for each.
    """
    paths = list(map(ValuePath.parse, texts))
    system = source.system_at(paths)
    answers, lines, failures = dict[str, object](), list[str](), list[str]()
    for path in paths:
        try:
            found = _values(system, path)
        except NoDeviceError as error:
            if len(paths) == 1:
                raise
            found, answers[path.text] = [Value(path.text, None)], None
            failures.append(str(error))
        else:
            answers[path.text] = tuple(each.value for each in found) if path.is_several else found[0].value
            failures += [f"{each.path} {each.why}" for each in found if each.value is None]
        lines += ["" if each.value is None else _bare(each.value) for each in found]
    if wants_json():
        lines = [json.dumps(answers if len(paths) > 1 else answers[texts[0]], default=values_of)]
    echo_lines(lines)
    tell(*failures)
    if any(path.type_name == GPU for path in paths) and not failures:
        missing = dict.fromkeys(filter(None, (card.missing_plugin for card in unlisted_cards_of(system))))
        tell(*(f"a card is left out; {how_to_install(plugin)}" for plugin in missing))
    end_with(failures)


def _values(system: System, path: ValuePath) -> list[Value]:
    """Raises `NoDeviceError` unless there is a value to print."""
    found = values_at(system, path)
    if not found:
        raise NoDeviceError(why_none(system, path))
    if found[0].value is None and not path.is_several:
        raise NoDeviceError(f"{path.text} {found[0].why}")
    if path.steps[:1] == ["numa_nodes"] and path.steps[1:] and isinstance(at := as_index(path.steps[1]), int):
        ids = [node.id for node in cpu_of(system).numa_nodes]
        if ids[at : at + 1] not in ([at], []):
            tell(f"NUMA node ids have gaps here, so position {at} is NUMA node {ids[at]}")
    return found


def _bare(value: object) -> str:
    if isinstance(value, tuple) and not any(isinstance(item, Record | dict | tuple) for item in value):
        return " ".join(map(_bare, value))
    return value if isinstance(value, str) else json.dumps(value, default=values_of)


@click.command()
@click.argument("conditions", metavar="[CONDITION]...", nargs=-1)
@click.option("--one-per-core", is_flag=True, help="Leave out all but the first SMT thread of each core.")
@pass_source
def cpus(source: Source, conditions: tuple[str, ...], one_per_core: bool) -> None:
    """Print the allowed CPUs, in the form that taskset takes.

    The conditions are node=IDS, socket=IDS, l3=N, kind=N (0 is the fastest), which take lists such as 0,2-3;
    and near=DEVICE, such as cuda.0, mlx5_0 or a PCI address. Exits 1 if no CPU meets them all.
    """
    wanted: dict[str, Any] = {}
    for name, _, value in (condition.partition("=") for condition in conditions):
        if name not in _CONDITIONS:
            raise unknown_name("condition", name, _CONDITIONS)
        if name in wanted or not value.strip():
            raise InputError(f"write {name}= once, with a value")
        try:
            wanted[name] = value if name == "near" else parse_cpu_list(value)
        except ValueError:
            wanted[name] = as_index(value)
    system = source.system() if "near" in wanted else source.system("cpu")
    if not (found := system.cpus(**wanted, one_per_core=one_per_core)):
        raise NoDeviceError(f"no allowed CPU meets {' '.join(conditions)}")
    echo_lines([format_cpu_list(found)])
