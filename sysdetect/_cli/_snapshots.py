"""The subcommands that record and compare machines."""

import os

import click

from .._core.base.errors import InputError
from .._core.model.status import UNFINISHED
from .._formats.writing import is_written_through
from ._source import Source, json_option, pass_source
from ._streams import answer, echo_json, echo_lines, is_stdout, last_steps, path_or_stdin, warn, write_output

_MOST_PASSED_OVER = 24


@click.command()
@pass_source
def schema(source: Source) -> None:
    """Print the snapshot's JSON Schema."""
    from .._formats.snapshots.schema import snapshot_schema

    document = snapshot_schema(source.timeout)
    echo_json(document)


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="[B]", required=False)
@json_option
@pass_source
def diff(source: Source, first: str, second: str | None, as_json: bool) -> None:
    """Say how snapshot B, or this machine, differs from A.

    Exits 1 if anything does. Live readings, identities, this process's limits and what A does not know
    are not compared.
    """
    from .._output.differences import difference_lines, newly_known_note
    from .._queries.compare import compare_with_baseline

    baseline, other = (
        source.load(first, second) if second is not None else (*source.load(first), source.afresh().system())
    )
    differences, newly_known = compare_with_baseline(baseline._hardware, other._hardware)
    if newly_known:
        warn(newly_known_note(first, newly_known))
    if as_json or source.as_json:
        echo_json(differences)
    elif differences:
        echo_lines(difference_lines(differences))
    click.get_current_context().exit(int(bool(differences)))


@click.command()
@click.argument("archive", metavar="FILE.tar.gz")
@pass_source
def capture(source: Source, archive: str) -> None:
    """Pack the files that detection reads, for a bug report. - is stdout."""
    from .._formats.capture.archive import capture

    if source.snapshot is not None:
        raise InputError("a snapshot holds no files to capture; leave out --from")
    if is_stdout(archive) and answer().isatty():
        raise InputError("a capture is binary, and stdout is a terminal; redirect it, or name a file")
    is_taken = archive != "-" and os.path.isfile(archive) and not is_written_through(archive)
    if is_taken and os.path.getsize(archive) and not archive.lower().endswith((".tar.gz", ".tgz")):
        raise InputError(
            f"{archive} is there already, and is not named as a capture is; end the name in .tar.gz"
        )
    data, count, inventory = capture(source.sysroot, source.timeout)
    write_output(archive, data)
    for name, handle in inventory.device_types.items():
        if handle.status in UNFINISHED:
            warn(f"sysdetect: the files of {name} may be incomplete: {handle.message}")
    warn(f"packed {count} files into {archive}; unpacked, it serves as a --sysroot")


@click.command()
@click.argument("files", metavar="[FILE|FOLDER]...", nargs=-1)
@json_option
@pass_source
def cluster(source: Source, files: tuple[str, ...], as_json: bool) -> None:
    """Group the nodes of an MPI job, or of snapshots.

    Run it under mpiexec or srun, or name snapshots: a file for each node, a folder of them, or pdsh's output.
    Exits 1 if nodes differ, fail or have a fault.
    """
    from ..cluster._files import from_origins
    from ._job import end_job, gather_world

    if not files:
        last_steps.append(end_job)
    if source.snapshot is not None:
        raise InputError("name the snapshots after `cluster`, not with --from")
    report = from_origins(map(path_or_stdin, files), source.timeout) if files else gather_world(source)
    if report is None:
        return
    for line in report.passed_over[:_MOST_PASSED_OVER]:
        warn(f"sysdetect: passed over {line}")
    if rest := len(report.passed_over[_MOST_PASSED_OVER:]):
        warn(f"sysdetect: passed over {rest} more; see --json")
    if as_json or source.as_json:
        echo_json(report)
    else:
        from .._output.cluster import cluster_report
        from .._output.console import emit

        # Open MPI gives its ranks a terminal even when its own output goes to a file.
        emit(cluster_report(report), answer(), may_colour=bool(files))
    if unreadable := [failure.reason for failure in report.failures if files and not failure.device_type]:
        raise InputError(unreadable[0])
    click.get_current_context().exit(int(len(report.groups) > 1 or bool(report.failures or report.faults)))
