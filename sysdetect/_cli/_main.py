"""The command itself: its options, its subcommands and its default answer."""

import contextlib
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click

from .._core.base.errors import SysdetectError
from .._system import System
from ._help import EXAMPLES, EXIT_STATUSES, TASKS, call_meant_by, write_section
from ._source import ask_for_json, current_source, json_option, source_options, wants_json
from ._streams import answer, echo_lines, failure_status, quiet_plugins

# The module of each subcommand. Only the one that is called is imported, so `get` and `run` pay for no rich.
_MODULES = {
    **dict.fromkeys(("get", "cpus"), "._get"),
    **dict.fromkeys(("show", "attrs", "plugins", "doctor", "select"), "._views"),
    **dict.fromkeys(("topology", "paths", "roofline", "plan", "audit"), "._views"),
    **dict.fromkeys(("schema", "diff", "capture", "export", "flags", "check"), "._exports"),
    "fit": "._fit",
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            if args == ["help"]:
                click.echo(ctx.get_help(), answer())
                ctx.exit()
            args = [args[1], "--help"] if args[0] == "help" else call_meant_by(args)
        return super().resolve_command(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_section(formatter, "Examples", EXAMPLES)
        for task, commands in TASKS.items():
            write_section(formatter, task, commands, width=max(map(len, _MODULES)))
        records = filter(None, (option.get_help_record(ctx) for option in self.get_params(ctx)))
        write_section(formatter, "Options", dict(records))
        formatter.write_paragraph()
        formatter.write_text(f"The first four options also go after a command. {EXIT_STATUSES}")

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
@source_options
@json_option
@click.option(
    "--format",
    "form",
    metavar="FORM",
    type=click.Choice(["summary", "json", "papi"]),
    help="The form of the report: summary, json or papi.",
)
@click.version_option(package_name="sysdetect", message="sysdetect %(version)s")
@click.pass_context
def main(ctx: click.Context, form: str | None) -> None:
    """Detect a machine's CPUs, memory, GPUs and network adapters."""
    command = ctx.invoked_subcommand
    if wants_json() and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} exclude each other")
    form = "json" if wants_json() else form
    ask_for_json(ctx, None, form == "json")
    if not command:
        quiet_plugins()
        _report(current_source().system(), form)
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
