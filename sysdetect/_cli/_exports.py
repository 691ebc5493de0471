"""The subcommands that record and compare machines, and export them for builds and administrators' tools."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import click

from .._core.base.errors import InputError, NoDeviceError
from .._core.base.text import counted
from .._core.model.pci import GPU
from .._core.model.status import UNFINISHED
from .._formats.capture import pack_capture
from .._formats.exports import EXPORT_FORMS, write_export
from .._formats.exports.constants import LANGUAGES
from .._formats.exports.slurm import SlurmNode, describe_node, write_slurm_lines
from .._formats.snapshots.schema import snapshot_schema
from .._formats.writing import is_written_through
from .._output.differences import difference_lines, newly_known_note
from .._queries.compare import compare_with_baseline
from .._queries.completeness import require_finished
from .._queries.flags import GPU_COMPILERS, compiler_named, flags_for, targets_of
from .._queries.gpus import handle_named
from .._queries.requirements import Requirement, judge, read_requirements, reason_for_a_drain
from .._queries.values import ValuePath
from ._completion import complete_export, complete_file, complete_path
from ._source import Source, json_option, pass_source, wants_json
from ._streams import (
    answer,
    as_input,
    echo_json,
    echo_lines,
    end_with,
    is_stdout,
    note_input,
    tell,
    warn,
    write_output,
)


@click.command()
@json_option
@pass_source
def schema(source: Source) -> None:
    """Print the snapshot's JSON Schema."""
    echo_json(snapshot_schema(source.timeout))


@click.command()
@click.argument("first", metavar="A", shell_complete=complete_file)
@click.argument("second", metavar="[B]", shell_complete=complete_file, required=False)
@json_option
@pass_source
def diff(source: Source, first: str, second: str | None) -> None:
    """Say how snapshot B, or this machine, differs from A.

    Exits 1 if anything does. Live readings, identities, this process's limits and what A does not know
    are not compared.
    """
    saved = source.load(first) if second is None else source.load(first, second)
    other = source.afresh().system() if second is None else saved[1]
    differences, newly_known = compare_with_baseline(saved[0], other)
    if newly_known:
        warn(newly_known_note(first, newly_known))
    if wants_json():
        echo_json(differences)
    elif differences:
        echo_lines(difference_lines(differences))
    end_with(differences)


@click.command()
@click.argument("archive", metavar="FILE.tar.gz", shell_complete=complete_file)
@pass_source
def capture(source: Source, archive: str) -> None:
    """Pack the files that detection reads, for a bug report. - is stdout."""
    source.refuse_redirection("capture")
    if source.snapshot is not None:
        raise InputError("a snapshot holds no files to capture; leave out --from")
    if is_stdout(archive) and answer().isatty():
        raise InputError("a capture is binary, and stdout is a terminal; redirect it, or name a file")
    is_taken = archive != "-" and os.path.isfile(archive) and not is_written_through(archive)
    if is_taken and os.path.getsize(archive) and not archive.lower().endswith((".tar.gz", ".tgz")):
        reason = f"{archive} is there already, and is not named as a capture is"
        raise InputError(f"{reason}; end the name in .tar.gz")
    data, count, system = pack_capture(source.sysroot, source.timeout)
    write_output(archive, data)
    for name, handle in system.device_types.items():
        if handle.status in UNFINISHED:
            tell(f"the files of {name} may be incomplete: {handle.message}")
    warn(f"packed {count} files into {archive}; unpacked, it serves as a --sysroot")


@click.command()
@click.argument("form", type=click.Choice(EXPORT_FORMS))
@click.argument("texts", metavar="[PATH|SNAPSHOT]...", shell_complete=complete_export, nargs=-1)
@click.option(
    "--output",
    "-o",
    metavar="FILE",
    shell_complete=complete_file,
    default="-",
    help="Write to this file, and not to stdout.",
)
@pass_source
def export(source: Source, form: str, texts: tuple[str, ...], output: str) -> None:
    """Write the machine in another tool's form.

    c, fortran, cmake and env define the values that are named as for `get`, or else all that are stable.
    slurm gives the lines of slurm.conf and gres.conf, also for all the nodes of some snapshots.
    prometheus gives a file for the node exporter, and hwloc its XML.
    """
    if texts and form == "slurm":
        text, notes = write_slurm_lines(_describe_nodes(source, texts))
        write_output(output, text.encode())
        tell(*notes)
        return
    if texts and form not in LANGUAGES:
        raise click.UsageError(f"`export {form}` takes no path")
    paths = list(map(ValuePath.parse, texts))
    if form == "prometheus":
        source.refuse_redirection("export prometheus")
    asker = source.of_the_node() if form in ("prometheus", "slurm") else source
    system = asker.system_at(paths) if paths else asker.system()
    text, notes = write_export(form, system, paths, source.timeout, is_here=source.is_here)
    # A build goes by the time of its files.
    if form not in LANGUAGES or not _holds(output, text.encode()):
        write_output(output, text.encode())
    tell(*notes)
    named = {path.type_name for path in paths} & {*system.device_types, GPU}
    require_finished(handle_named(system, name) for name in sorted(named))


def _describe_nodes(source: Source, files: tuple[str, ...]) -> Iterator[SlurmNode]:
    # These bring cattrs, which this machine's lines do not need.
    from .._formats.snapshots.files import name_of
    from ..cluster._files import nodes_in

    if source.is_named:
        raise InputError("name the snapshots after `export slurm`, without --from or --sysroot")
    for origin, label, system in nodes_in(map(as_input, files), source.timeout):
        if isinstance(origin, str | os.PathLike):
            note_input(origin)
        try:
            yield describe_node(system, label)
        except NoDeviceError as error:
            raise NoDeviceError(f"for {system.host.hostname or label or name_of(origin)}, {error}") from None


def _holds(path: str, data: bytes) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if not is_stdout(path) and os.path.isfile(path) and os.path.getsize(path) == len(data):
            return Path(path).read_bytes() == data
    return False


@click.command()
@click.argument("name", metavar="COMPILER[@VERSION]")
@click.argument("files", metavar="[SNAPSHOT]...", shell_complete=complete_file, nargs=-1)
@pass_source
def flags(source: Source, name: str, files: tuple[str, ...]) -> None:
    """Print the flags that build for this machine, or for all the nodes of some snapshots.

    COMPILER is one such as gcc@12.2, clang, ifx, nvcc or hipcc. Without a version, it is run and asked.
    """
    if files and source.is_named:
        raise InputError("name the snapshots after the compiler, without --from or --sysroot")
    compiler = compiler_named(name, source.timeout)
    if files:
        from ..cluster._files import targets_in  # It brings cattrs, which this machine's flags do not need.

        targets = targets_in(map(as_input, files), compiler, source.timeout)
    else:
        system = source.system() if compiler.name in GPU_COMPILERS else source.system("cpu")
        targets = targets_of(system, compiler)
    text, notes = flags_for(compiler, targets)
    echo_lines([text])
    tell(*notes)


@click.command()
@click.argument("texts", metavar="[REQUIREMENT]...", shell_complete=complete_path, nargs=-1)
@click.option(
    "--file",
    "-f",
    "files",
    metavar="FILE",
    shell_complete=complete_file,
    multiple=True,
    help="Read one requirement a line.",
)
@json_option
@pass_source
def check(source: Source, texts: tuple[str, ...], files: tuple[str, ...]) -> None:
    """Test this node against requirements, and exit 1 if it misses one.

    A requirement is PATH OPERATOR VALUE, such as 'cuda.*.pcie_width=16', or N x CONDITION..., such as
    '2 x type=net is_up=true'; 0 x asks for none. In a file, # begins a comment. An unknown value is a miss.
    The GPUs that a mask hides count too.
    """
    source.refuse_redirection("check")
    requirements = list(map(Requirement.parse, texts))
    for file in files:
        requirements += read_requirements(as_input(file), file)
    if not requirements:
        raise InputError("there is no requirement to check")
    paths, asker = [each.path for each in requirements if each.path], source.of_the_node()
    system = asker.system_at(paths) if len(paths) == len(requirements) else asker.system()
    verdicts = [judge(system, requirement) for requirement in requirements]
    missed = [verdict for verdict in verdicts if not verdict.is_met]
    if wants_json():
        echo_json(verdicts)
    else:
        lines = []
        for verdict in missed:
            lines += [f"missed  {verdict.requirement}", *(f"  {text}" for text in verdict.found)]
        lines.append(f"{len(verdicts) - len(missed)} of {counted(len(verdicts), 'requirement')} met.")
        echo_lines([*lines, *map(reason_for_a_drain, missed[:1])])
    end_with(missed)
