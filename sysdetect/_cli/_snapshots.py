"""The subcommands that record and compare machines."""

import os

import click

from .._core.base.errors import InputError
from .._core.model.status import UNFINISHED
from .._formats.capture.archive import pack_capture
from .._formats.snapshots.schema import snapshot_schema
from .._formats.writing import is_written_through
from .._output.differences import difference_lines, newly_known_note
from .._queries.compare import compare_with_baseline
from ._source import Source, json_option, pass_source, wants_json
from ._streams import answer, echo_json, echo_lines, end_with, is_stdout, tell, warn, write_output


@click.command()
@json_option
@pass_source
def schema(source: Source) -> None:
    """Print the snapshot's JSON Schema."""
    echo_json(snapshot_schema(source.timeout))


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="[B]", required=False)
@json_option
@pass_source
def diff(source: Source, first: str, second: str | None) -> None:
    """Say how snapshot B, or this machine, differs from A.

    Exits 1 if anything does. Live readings, identities, this process's limits and what A does not know
    are not compared.
    """
    systems = (
        [*source.load(first), source.afresh().system()] if second is None else source.load(first, second)
    )
    differences, newly_known = compare_with_baseline(*systems)
    if newly_known:
        warn(newly_known_note(first, newly_known))
    if wants_json():
        echo_json(differences)
    elif differences:
        echo_lines(difference_lines(differences))
    end_with(differences)


@click.command()
@click.argument("archive", metavar="FILE.tar.gz")
@pass_source
def capture(source: Source, archive: str) -> None:
    """Pack the files that detection reads, for a bug report. - is stdout."""
    if source.snapshot is not None:
        raise InputError("a snapshot holds no files to capture; leave out --from")
    if is_stdout(archive) and answer().isatty():
        raise InputError("a capture is binary, and stdout is a terminal; redirect it, or name a file")
    is_taken = archive != "-" and os.path.isfile(archive) and not is_written_through(archive)
    if is_taken and os.path.getsize(archive) and not archive.lower().endswith((".tar.gz", ".tgz")):
        raise InputError(
            f"{archive} is there already, and is not named as a capture is; end the name in .tar.gz"
        )
    data, count, system = pack_capture(source.sysroot, source.timeout)
    write_output(archive, data)
    for name, handle in system.device_types.items():
        if handle.status in UNFINISHED:
            tell(f"the files of {name} may be incomplete: {handle.message}")
    warn(f"packed {count} files into {archive}; unpacked, it serves as a --sysroot")
