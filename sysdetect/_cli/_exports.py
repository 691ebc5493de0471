"""The subcommands that answer builds and administrators' tools, in the forms that those take."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from .._core.base.errors import InputError, NoDeviceError, SysdetectError
from .._queries.completeness import require_finished
from .._queries.hardware import Hardware
from .._queries.values import ValuePath
from ._source import Source, json_option, pass_source
from ._streams import echo_json, echo_lines, is_stdout, path_or_stdin, tell, write_output

if TYPE_CHECKING:
    from .._queries.requirements import Requirement

_LANGUAGES = ("c", "fortran", "cmake", "env")
_MOST_REQUIREMENT_BYTES = 1 << 20


@click.command()
@click.argument("form", type=click.Choice([*_LANGUAGES, "slurm", "prometheus", "hwloc"]))
@click.argument("texts", metavar="[PATH]...", nargs=-1)
@click.option("--output", "-o", metavar="FILE", default="-", help="Write to this file, and not to stdout.")
@pass_source
def export(source: Source, form: str, texts: tuple[str, ...], output: str) -> None:
    """Write the machine in another tool's form.

    c, fortran, cmake and env define the values that are named as for `get`, or else all that are steady.
    slurm gives the lines of slurm.conf and gres.conf, prometheus a file for the node exporter, hwloc its XML.
    """
    if texts and form not in _LANGUAGES:
        raise click.UsageError(f"`export {form}` takes no path")
    paths = list(map(ValuePath.parse, texts))
    asker = source.afresh() if form == "prometheus" else source
    hardware = (asker.system_at(paths) if paths else asker.system())._hardware
    text, notes = _exported(hardware, form, paths, source)
    # A build goes by the time of its files.
    if form not in _LANGUAGES or not _holds(output, text.encode()):
        write_output(output, text.encode())
    tell(*notes)
    require_finished(h for name, h in hardware.types.items() if any(p.type_name == name for p in paths))


def _exported(hardware: Hardware, form: str, paths: list[ValuePath], source: Source) -> tuple[str, list[str]]:
    from .._formats.exports import (
        constants,
        languages as c,
        languages as fortran,
        languages as scripts,
        prometheus,
        slurm,
    )

    if form == "prometheus":
        return prometheus.metrics(hardware), []
    if form == "slurm":
        lines, notes = slurm.slurm_lines(hardware, is_here=source.is_here)
        return "".join(f"{line}\n" for line in lines), notes
    if form == "hwloc":
        from .._formats.hwloc.writing import to_xml

        text, left_out = to_xml(hardware, source.timeout)
        return text, [f"left out {each}" for each in left_out]
    language = {"c": c.C, "fortran": fortran.FORTRAN, "cmake": scripts.CMAKE, "env": scripts.SHELL}[form]
    values = constants.named_values(hardware, paths) if paths else constants.usual_values(hardware)
    text, unfit = constants.written(values, language)
    return text, [f"left out {each}" for each in unfit]


def _holds(path: str, data: bytes) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if not is_stdout(path) and os.path.isfile(path) and os.path.getsize(path) == len(data):
            with open(path, "rb") as file:
                return file.read() == data
    return False


@click.command()
@click.argument("name", metavar="COMPILER[@VERSION]")
@click.argument("files", metavar="[SNAPSHOT]...", nargs=-1)
@pass_source
def flags(source: Source, name: str, files: tuple[str, ...]) -> None:
    """Print the flags that build for this machine, or for all the nodes of some snapshots.

    COMPILER is one such as gcc@12.2, clang, ifx, nvcc or hipcc. Without a version, it is run and asked.
    """
    from .._queries.flags import GPU_COMPILERS, flags_for, targets_of
    from ._compilers import compiler_named

    if files and not source.is_here:
        raise InputError("name the snapshots after the compiler, without --from or --sysroot")
    compiler, targets = compiler_named(name, source.timeout), set[str]()
    if not files:
        system = source.system() if compiler.name in GPU_COMPILERS else source.system("cpu")
        targets.update(targets_of(system._hardware, compiler))
    for file, hardware in _nodes_in(files, source.timeout):
        try:
            targets.update(targets_of(hardware, compiler))
        except NoDeviceError as error:
            raise NoDeviceError(f"in {file}, {error}") from None
    text, notes = flags_for(compiler, targets)
    echo_lines([text])
    tell(*notes)


def _nodes_in(files: tuple[str, ...], timeout: float) -> Iterator[tuple[str, Hardware]]:
    from .._formats.snapshots.files import interpret, name_of
    from ..cluster._files import contents
    from ..cluster._shapes import NodeReader

    reader = NodeReader(timeout)
    for origin, every in (entry for file in files for entry in contents(path_or_stdin(file), [], timeout)):
        yield from ((name_of(origin), interpret(origin, found, reader.read).hardware) for found in every)


@click.command()
@click.argument("texts", metavar="[REQUIREMENT]...", nargs=-1)
@click.option("--file", "-f", "files", metavar="FILE", multiple=True, help="Read one requirement a line.")
@json_option
@pass_source
def check(source: Source, texts: tuple[str, ...], files: tuple[str, ...], as_json: bool) -> None:
    """Test this node against requirements, and exit 1 if it misses one.

    A requirement is PATH OPERATOR VALUE, such as 'cuda.*.pcie_width=16', or N x CONDITION..., such as
    '2 x type=net is_up=true'. In a file, # begins a comment. An unknown value is a miss.
    """
    from .._core.base.text import counted
    from .._queries.requirements import Requirement, judge

    places = [("", Requirement.parse(text)) for text in texts]
    places += [each for file in files for each in _requirements_in(file)]
    if not places:
        raise InputError("there is no requirement to check")
    paths = [requirement.path for _, requirement in places if requirement.path]
    asker, verdicts = source.afresh(), []
    hardware = (asker.system_at(paths) if len(paths) == len(places) else asker.system())._hardware
    for place, requirement in places:
        with _at(place):
            verdicts.append(judge(hardware, requirement))
    missed = [verdict for verdict in verdicts if not verdict.is_met]
    if as_json or source.as_json:
        echo_json(tuple(verdicts))
    else:
        lines = [line for v in missed for line in (f"missed  {v.requirement}", *(f"  {t}" for t in v.found))]
        echo_lines([*lines, f"{len(verdicts) - len(missed)} of {counted(len(verdicts), 'requirement')} met."])
    click.get_current_context().exit(int(bool(missed)))


def _requirements_in(path: str) -> Iterator[tuple[str, "Requirement"]]:
    import json

    from .._queries.requirements import Requirement, without_comment

    try:
        with open(origin, "rb") if isinstance(origin := path_or_stdin(path), str) else origin as file:
            data = file.read(_MOST_REQUIREMENT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > _MOST_REQUIREMENT_BYTES:
        raise InputError(f"cannot read {path}: it is larger than the limit of 1 MiB")
    # A comment may be in any encoding.
    for number, line in enumerate(data.decode(json.detect_encoding(data), "replace").splitlines(), 1):
        with _at(place := f"{path}, line {number}: "):
            if text := without_comment(line):
                yield place, Requirement.parse(text)


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except SysdetectError as error:
        raise InputError(f"{place}{error}") from None
