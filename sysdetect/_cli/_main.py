"""The command itself: its options, its subcommands and its default answer."""

import contextlib
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click

from .._core.base.deadline import DEFAULT_TIMEOUT
from .._core.base.errors import SysdetectError
from ._source import Source, json_option
from ._streams import answer, echo_lines, failure_status, quiet_plugins

# The subcommands that can answer in JSON.
_WITH_JSON = (
    "show",
    "get",
    "schema",
    "doctor",
    "select",
    "paths",
    "plan",
    "audit",
    "check",
    "diff",
    "cluster",
)
# The module of each subcommand. Only the one that is called is imported.
_MODULES = {
    **dict.fromkeys(("show", "get"), "._values"),
    **dict.fromkeys(("attrs", "plugins", "doctor", "select"), "._machine"),
    **dict.fromkeys(("topology", "paths"), "._layout"),
    **dict.fromkeys(("cpus", "plan", "audit"), "._placement"),
    "run": "._run",
    **dict.fromkeys(("export", "flags", "check"), "._exports"),
    **dict.fromkeys(("schema", "diff", "capture", "cluster"), "._snapshots"),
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
@click.option("--from", "snapshot", metavar="FILE", help="Read a saved snapshot; - is standard input.")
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
    as_json: bool,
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
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} exclude each other")
    form = "json" if as_json else form
    if command and form and not (form == "json" and command in _WITH_JSON):
        raise click.UsageError(f"`{command}` has no {form} form")
    ctx.obj = source = Source(sysroot, snapshot, timeout, as_json=form == "json", max_age=max_age)
    if command:
        return
    quiet_plugins()
    if form == "json":
        from .._formats.snapshots.document import to_json

        click.echo(to_json(source.system()), answer(), nl=False)
    elif form == "papi":
        from .._output.papi import papi_report

        echo_lines(papi_report(source.system()))
    else:
        from .._output.console import emit
        from .._output.listings import summary

        emit(summary(source.system()._hardware), answer())
