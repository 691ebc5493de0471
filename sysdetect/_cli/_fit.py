"""The subcommand that checks builds against the GPUs."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import click
from attrs import asdict

from .._core.model.pci import GPU
from .._queries.fit.judging import fits_of, is_good
from .._queries.fit.packages import active_environment
from .._queries.fit.reading import Build, read_environment, read_subject
from .._queries.gpus import handle_named
from ._completion import complete_file
from ._source import Source, json_option, pass_source, wants_json
from ._streams import answer, echo_json, end_with, tell


@click.command()
@click.argument("subjects", metavar="[PACKAGE|FILE]...", nargs=-1, shell_complete=complete_file)
@click.option(
    "--python",
    metavar="PATH",
    shell_complete=complete_file,
    help="Find packages in this environment, or in this interpreter's. [default: the active one]",
)
@json_option
@pass_source
def fit(source: Source, subjects: tuple[str, ...], python: str | None) -> None:
    """Say whether a build holds code for each GPU.

    Without an argument, it checks each installed package that holds GPU code. Nothing is imported or run.
    Exits 0 if every verdict is native or jit.
    """
    source.mention_redirection()
    python = python or active_environment()
    # The drivers start in other processes, and meanwhile this one can read the files.
    builds = ThreadPoolExecutor(1).submit(_read_builds, subjects, python)
    system = source.system()
    fits = [each for build in builds.result() for each in fits_of(system, build)]
    if wants_json():
        echo_json([asdict(each) for each in fits])
    elif fits:
        from .._output.console import emit
        from .._output.findings import render_fits

        emit(render_fits(fits), answer())
    if not system.gpus:
        tell(
            handle_named(system, GPU).message,
            "to check against another machine, name its snapshot with --from",
        )
    elif not fits:
        tell(f"no package in {python or sys.prefix} holds GPU code; name another environment with --python")
    end_with(not is_good(fits, may_be_unknown=not subjects))


def _read_builds(subjects: tuple[str, ...], python: str | None) -> list[Build]:
    builds = [read_subject(subject, python) for subject in subjects] if subjects else read_environment(python)
    import_module(".._output.findings", __package__)  # There is time left for rich too.
    return builds
