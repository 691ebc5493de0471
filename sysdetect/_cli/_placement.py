"""The subcommands that tell where a job should run, and where it does."""

import os
from typing import Any

import click

from .._output.console import emit
from .._output.parts import nest_machine
from .._output.plan import render_audit, render_plan
from .._output.svg import draw_picture
from .._placement.audit import audit_processes
from .._placement.forms import LAUNCH_FORMS, write_launch_form
from .._placement.planner.policy import read_policy
from ._source import DEFAULTS, RANKS, Source, json_option, pass_source, policy_options, wants_json
from ._streams import answer, check_picture_name, echo_json, end_with, tell, write_output


@click.command(epilog=DEFAULTS)
@click.argument("ranks", type=RANKS)
@policy_options
@json_option
@click.option(
    "--format",
    "form",
    type=click.Choice(LAUNCH_FORMS),
    help="Print a launcher's options, Open MPI's rankfile, or a script that wraps a command.",
)
@click.option("--nodes", type=RANKS, metavar="N", help="Write the rankfile for the first N nodes of a job.")
@click.option("--output", "-o", metavar="FILE.svg", help="Draw the shares on the topology; - is stdout.")
@pass_source
def plan(
    source: Source, ranks: int, form: str | None, nodes: int | None, output: str | None, **keywords: Any
) -> None:
    """Share out cores, GPUs and adapters among the RANKS of this node."""
    if sum(map(bool, (wants_json(), form, output is not None))) > 1:
        raise click.UsageError("--json, --format and --output exclude each other")
    if nodes and form != "rankfile":
        raise click.UsageError("--nodes is for --format rankfile")
    check_picture_name(output)
    system = source.system()
    if form:
        policy = read_policy(keywords, os.environ)
        text, notes = write_launch_form(form, system, ranks, policy, nodes, is_here=source.is_here)
        write_output("-", os.fsencode(text))
        tell(*notes)
        return
    found = system.plan(ranks, **keywords)
    if wants_json():
        echo_json(found)
    elif output is not None:
        write_output(output, draw_picture(nest_machine(system, plan=found)).encode())
        tell(*found.notes)
    else:
        emit(render_plan(found), answer())


@click.command()
@click.argument("pids", metavar="PID...", type=click.IntRange(1, 1 << 31), nargs=-1, required=True)
@json_option
@pass_source
def audit(source: Source, pids: tuple[int, ...]) -> None:
    """Judge where the processes of a running job are, from outside.

    Exits 1 for shared cores or GPUs while others are idle, more threads than CPUs, or a GPU or memory on
    another socket.
    """
    found = audit_processes(pids, None if source.is_here else source.system(), source.timeout)
    if wants_json():
        echo_json(found)
    else:
        emit(render_audit(found), answer())
    end_with(any(finding.is_fault for finding in found.findings))
