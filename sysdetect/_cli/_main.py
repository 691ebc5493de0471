"""The command itself: its options, its subcommands and its default answer."""

import contextlib
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click

from .._core.base.deadline import DEFAULT_TIMEOUT
from .._core.base.errors import SysdetectError
from .._system import System, redirection
from ._source import Source, ask_for_json, json_option, wants_json
from ._streams import answer, echo_lines, failure_status, quiet_plugins

# The module of each subcommand. Only the one that is called is imported, so `get` and `run` pay for no rich.
_MODULES = {
    **dict.fromkeys(("get", "cpus"), "._get"),
    **dict.fromkeys(("show", "attrs", "plugins", "doctor", "fit", "select"), "._views"),
    **dict.fromkeys(("topology", "paths", "roofline", "plan", "audit"), "._views"),
    **dict.fromkeys(("schema", "diff", "capture", "export", "flags", "check"), "._exports"),
    "run": "._run",
    "cluster": "._cluster",
}


class _Group(click.Group):
    """Gives Ctrl-C and a closed pipe their own statuses. click would exit 1, which is a negative answer."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # click suggests a name for a wrong one from among the commands that are added.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            self.add_command(getattr(import_module(_MODULES[name], __package__), name))
        return self.commands.get(cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failures_reported(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failures_reported(ctx):
            return super().invoke(ctx)


@contextlib.contextmanager
def _failures_reported(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except (SysdetectError, OSError, MemoryError, KeyboardInterrupt) as error:
        ctx.exit(failure_status(error))


@click.group(
    cls=_Group, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@json_option
@click.option(
    "--format", "form", type=click.Choice(["summary", "json", "papi"]), help="Form of the whole report."
)
@click.option("--sysroot", metavar="DIR", help="Read another machine's files, and load no driver.")
@click.option(
    "--from",
    "snapshot",
    metavar="FILE",
    help="Read a snapshot, hwloc's XML or sample:NAME; - is standard input. [default: SYSDETECT_FROM]",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="Deadline for all plugins together.",
)
@click.option(
    "--max-age",
    metavar="SECONDS",
    type=float,
    help="Accept the drivers' replies to other processes, up to this age. [default: SYSDETECT_MAX_AGE, or 0]",
)
@click.version_option(package_name="sysdetect", message="sysdetect %(version)s")
@click.pass_context
def main(
    ctx: click.Context,
    form: str | None,
    sysroot: str | None,
    snapshot: str | None,
    timeout: float,
    max_age: float | None,
) -> None:
    """Show this machine's CPUs, caches, NUMA nodes and accelerators.

    Exit status: 0 answered, 1 a negative answer, 2 a wrong call or unreadable input.
    """
    command = ctx.invoked_subcommand
    if sysroot is not None and snapshot is not None:
        raise click.UsageError("--sysroot and --from exclude each other")
    if wants_json() and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} exclude each other")
    form = "json" if wants_json() else form
    ask_for_json(ctx, None, form == "json")
    source = Source(sysroot, snapshot, timeout, max_age)
    if source.is_here and (redirected := redirection()):
        source = source._replace(snapshot=redirected, is_redirected=True)
    ctx.obj = source
    if not command:
        quiet_plugins()
        _report(source.system(), form)
    elif form and form not in (option.name for option in main.commands[command].params):
        raise click.UsageError(f"`{command}` has no {form} form")


def _report(system: System, form: str | None) -> None:
    if form == "json":
        from .._formats.snapshots.document import to_json

        click.echo(to_json(system), answer(), nl=False)
    elif form == "papi":
        from .._output.papi import papi_report

        echo_lines(papi_report(system))
    else:
        from .._output.console import emit
        from .._output.listings import render_summary

        emit(render_summary(system), answer())
