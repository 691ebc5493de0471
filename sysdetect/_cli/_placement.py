"""The subcommands that tell where work should run, and where it does."""

import os
from typing import Any

import click

from .._core.base.cpu_list import format_cpu_list, parse_cpu_list
from .._core.base.errors import InputError, NoDeviceError, unknown_name
from .._core.handles import as_index
from .._system import System
from ._layout import check_picture_name
from ._source import DEFAULTS, RANKS, Source, json_option, pass_source, policy_options
from ._streams import answer, echo_json, echo_lines, tell, write_output

_CONDITIONS = ("node", "socket", "l3", "kind", "near")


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


@click.command(epilog=DEFAULTS)
@click.argument("ranks", type=RANKS)
@policy_options
@json_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["srun", "pals", "rankfile", "sh"]),
    help="Print a launcher's options, Open MPI's rankfile, or a script that wraps a command.",
)
@click.option("--nodes", type=RANKS, metavar="N", help="Write the rankfile for the first N nodes of a job.")
@click.option("--output", "-o", metavar="FILE.svg", help="Draw the shares on the topology; - is stdout.")
@pass_source
def plan(
    source: Source,
    ranks: int,
    as_json: bool,
    form: str | None,
    nodes: int | None,
    output: str | None,
    **policy: Any,
) -> None:
    """Share out cores, GPUs and adapters among the RANKS of this node."""
    if sum(map(bool, (as_json or source.as_json, form, output is not None))) > 1:
        raise click.UsageError("--json, --format and --output exclude each other")
    if nodes and form != "rankfile":
        raise click.UsageError("--nodes is for --format rankfile")
    check_picture_name(output)
    system = source.system()
    if form:
        _print_for_launch(system, ranks, policy, form, nodes, is_here=source.is_here)
        return
    found = system.plan(ranks, **policy)
    if as_json or source.as_json:
        echo_json(found)
    elif output is not None:
        from .._output import parts, svg

        write_output(output, svg.picture(parts.machine_of(system._hardware, plan=found)).encode())
        tell(*found.notes)
    else:
        from .._output import console, plan

        console.emit(plan.plan(found), answer())


def _print_for_launch(
    system: System, ranks: int, keywords: dict[str, Any], form: str, nodes: int | None, *, is_here: bool
) -> None:
    from .._placement import forms as portable
    from .._placement.forms import options, script
    from .._placement.planner import plan
    from .._placement.planner.policy import policy_of

    gpus = portable.numbered_gpus(hardware := system._hardware, os.environ if is_here else ())
    dealt = plan(hardware, system.cpu, ranks, policy_of(keywords, os.environ), gpus)
    if form == "sh":
        write_output("-", os.fsencode(script.script(dealt, hardware)))
        missing: list[str] = []
    else:
        writers = {
            "srun": lambda: options.srun_options(dealt, system.cpu),
            "pals": lambda: options.pals_options(dealt),
            "rankfile": lambda: options.rankfile(dealt, system.cpu, nodes),
        }
        text, missing = writers[form]()
        echo_lines(text.splitlines())
    tell(*dealt.plan.notes)
    if missing:
        tell(f"the {form} form cannot set {', '.join(missing)}; --format sh sets the whole plan")


@click.command()
@click.argument("pids", metavar="PID...", type=click.IntRange(1, 1 << 31), nargs=-1, required=True)
@json_option
@pass_source
def audit(source: Source, pids: tuple[int, ...], as_json: bool) -> None:
    """Judge where the processes of a running job are, from outside.

    Exits 1 for shared cores or GPUs while others are idle, more threads than CPUs, or a GPU or memory on
    another socket.
    """
    from .._core.detection.registry import usable_plugins
    from .._core.detection.runner import Request, detect_in
    from .._core.host.tree import Tree
    from .._core.model.cpu import Cpu
    from .._core.model.devices import Accelerator
    from .._placement import audit
    from .._placement.audit import watching
    from .._queries.completeness import require_all
    from .._queries.hardware import Hardware

    watched, plugins = watching.watch(pids), usable_plugins(source.timeout)
    masks = {mask for plugin in plugins.values() for mask in plugin.masks}
    unmasked = {name: value for name, value in os.environ.items() if name not in masks}
    request = Request.of_types(environment=unmasked, timeout=source.timeout)
    hardware = Hardware(detect_in(Tree(), request) if source.is_here else source.system())
    require_all(hardware, Cpu, Accelerator)
    found = audit.audit(hardware, plugins, watched)
    if as_json or source.as_json:
        echo_json(found)
    else:
        from .._output import console, plan

        console.emit(plan.audit(found), answer())
    click.get_current_context().exit(int(any(finding.is_fault for finding in found.findings)))
