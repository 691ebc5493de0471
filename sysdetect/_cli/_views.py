"""The subcommands that show people one machine, and where a job should run on it or does."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import click
from attrs import asdict

from .._core.base.cpu_list import parse_cpu_list
from .._core.base.errors import InputError, NoDeviceError
from .._core.detection.loading import Loaded
from .._core.detection.registry import entries_named, installed, load_each
from .._core.handles import as_index, device_at
from .._core.model.device_type import Declaration, DeviceType, declaration_of, entry_of
from .._core.model.devices import Accelerator, shown_name
from .._core.model.machine import Machine
from .._core.model.pci import GPU
from .._output import listings
from .._output.console import emit, width_of
from .._output.findings import render_findings
from .._output.parts import nest_machine
from .._output.paths import render_paths
from .._output.roofline import render_rooflines
from .._output.roofline_svg import draw_rooflines
from .._output.show import show_devices, show_host, show_type
from .._output.svg import draw_picture
from .._output.tree import render_tree
from .._placement.audit import audit_processes
from .._placement.forms import LAUNCH_FORMS, write_launch_form
from .._placement.planner.policy import read_policy
from .._queries.completeness import require_finished
from .._queries.conditions import Condition
from .._queries.fabric import endpoints_of
from .._queries.gpus import gpu_refs_of, handle_named
from .._queries.roofline import rooflines_of
from .._system import System
from ._completion import complete_condition, complete_file, complete_type
from ._help import type_meant_by
from ._source import DEFAULTS, RANKS, Source, json_option, pass_source, policy_options, wants_json
from ._streams import answer, check_picture_name, echo_json, echo_lines, end_with, tell, warn, write_output

_Indices = tuple[int, ...]
_picture_option = partial(click.option, "--output", "-o", metavar="FILE.svg", shell_complete=complete_file)


@click.command()
@click.argument("names", metavar="[TYPE[.INDEX]|gpu|host]...", nargs=-1, shell_complete=complete_type)
@click.option(
    "--unfold", is_flag=True, help="Show every device and part, and not one for all that are alike."
)
@json_option
@pass_source
def show(source: Source, names: tuple[str, ...], unfold: bool) -> None:
    """Show every attribute, with its unit."""
    asked = [(type_meant_by(name.partition(".")[0]), _indices_in(name)) for name in names]
    types = [type_name for type_name, _ in asked]
    system = source.system() if {"host", GPU}.intersection(types) else source.system(*types)
    subjects = list(_subjects(system, asked))
    if GPU in types and GPU not in system.device_types:
        require_finished([handle_named(system, GPU)])
    if wants_json():
        echo_json(dict(entry for subject in subjects for entry in _entries(*subject)))
        return
    width, lines = width_of(answer()), list[Any]()
    for subject, indices in subjects:
        if isinstance(subject, Machine):
            lines += ["", *show_host(subject, width, unfold=unfold)]
            continue
        refs = () if subject.name in system.device_types else gpu_refs_of(system)
        if indices:
            lines += show_devices(subject, indices, width, unfold=unfold, refs=refs)
        else:
            lines += ["", *show_type(subject, width, unfold=unfold, refs=refs)]
    emit(lines[1:], answer())


def _indices_in(name: str) -> _Indices:
    """Read the indices of `rocm.1`, or of a heading such as `rocm.0-3,6`."""
    _, dot, rest = name.partition(".")
    if isinstance(index := as_index(rest), int):
        return (index,)
    with contextlib.suppress(ValueError):
        if (indices := parse_cpu_list(rest)) or not dot:
            return indices
    raise InputError(f"`show` takes TYPE, TYPE.INDEX or host, not {name!r}; for one attribute, use `get`")


def _subjects(
    system: System, asked: list[tuple[str, _Indices]]
) -> Iterator[tuple[Machine | DeviceType, _Indices]]:
    if not asked:
        yield from ((handle, ()) for handle in system.enum_dev_type())
        yield system.host, ()
    for type_name, indices in asked:
        if type_name == "host" and "host" not in system.device_types:
            if indices:
                raise InputError("the host has no index; write `show host`")
            yield system.host, ()
            continue
        for handle in [handle_named(system, GPU)] if type_name == GPU else system.enum_dev_type(type_name):
            for index in indices:
                device_at(handle, index)
            yield handle, indices


def _entries(subject: Machine | DeviceType, indices: _Indices) -> list[tuple[str, object]]:
    if isinstance(subject, Machine):
        return [("host", subject)]
    if indices:
        return [(f"{subject.name}.{index}", subject.devices[index]) for index in indices]
    return [(subject.name, entry_of(subject))]


@click.command()
@click.argument("types", metavar="[TYPE]...", nargs=-1, shell_complete=complete_type)
@pass_source
def attrs(source: Source, types: tuple[str, ...]) -> None:
    """List the attributes of each type, with their units and meanings."""
    declarations: dict[str, Declaration | str] = {}
    if types == (GPU,) and GPU not in installed():
        declarations[GPU] = Declaration.of(Accelerator)
    elif source.snapshot is not None:
        for handle in source.system().enum_dev_type(*types):
            declarations[handle.name] = declaration_of(handle)
    else:
        for name, outcome in load_each(entries_named(types), source.timeout).items():
            declarations[name] = outcome.declaration if isinstance(outcome, Loaded) else str(outcome)
    emit(listings.render_attributes(declarations), answer())


@click.command()
@pass_source
def plugins(source: Source) -> None:
    """List the installed plugins."""
    entries = entries_named(())
    emit(listings.render_plugins(entries, load_each(entries, source.timeout)), answer())


@click.command()
@json_option
@pass_source
def doctor(source: Source) -> None:
    """Say why a GPU or a core is missing.

    Exits 1 for a fault only, and not for a deliberate limit.
    """
    source.mention_redirection()
    findings = source.afresh().system().diagnose()
    if wants_json():
        echo_json(findings)
    else:
        emit(render_findings(findings), answer())
    end_with(any(finding.is_fault for finding in findings))


@click.command()
@click.argument("conditions", metavar="[CONDITION]...", nargs=-1, shell_complete=complete_condition)
@json_option
@pass_source
def select(source: Source, conditions: tuple[str, ...]) -> None:
    """List the accelerators that meet conditions, best first.

    For example: supports_fp64=true 'memory_size>=16GiB' vendor_name=amd name~H100 type=cuda near_cpu=0
    near_node=1
    """
    system = source.system_for([Condition.parse(text).name for text in conditions])
    try:
        refs = system.select(*conditions)
    except NoDeviceError as error:
        warn(*f"sysdetect: {error}".split("\n"))
        end_with(error)
    if wants_json():
        echo_json([{"type": ref.type_name, "index": ref.index, "device": ref.device} for ref in refs])
    else:
        echo_lines(listings.render_selection(system, refs))


@click.command()
@_picture_option(help="Write a picture in the place of the tree; - is stdout.")
@click.option("--unfold", is_flag=True, help="Show every part, and not one for all that are alike.")
@pass_source
def topology(source: Source, output: str | None, unfold: bool) -> None:
    """Draw sockets, NUMA nodes, caches, cores, PCIe switches, devices and their links."""
    check_picture_name(output)
    machine = nest_machine(source.system(), unfold=unfold)
    if output is None:
        emit([render_tree(machine, unfold=unfold)], answer())
    else:
        write_output(output, draw_picture(machine, unfold=unfold).encode())


@click.command()
@json_option
@pass_source
def paths(source: Source) -> None:
    """Show how each pair of GPUs and network adapters is connected."""
    system = source.system()
    if not wants_json():
        emit(render_paths(system, width_of(answer())), answer())
        return
    ends = endpoints_of(system)
    devices = [
        {
            "pci_address": end.device.pci_address,
            "kind": "adapter" if end.is_adapter else "gpu",
            "name": shown_name(end.device),
            "listed_as": [str(ref) for ref in end.refs],
            "numa_node": end.device.numa_node,
            "local_cpus": end.device.local_cpus,
        }
        for end in ends
    ]
    pairs = combinations((end.device for end in ends), 2)
    echo_json({"devices": devices, "paths": [system.path(*pair) for pair in pairs]})


@click.command()
@json_option
@_picture_option(help="Write a picture in the place of the tables; - is stdout.")
@pass_source
def roofline(source: Source, output: str | None) -> None:
    """Show each processor's peak rates, memory bandwidth and ridge points.

    The figures come from data sheets and the hardware's description. Nothing is measured.
    """
    check_picture_name(output)
    if output == "-" and wants_json():
        raise InputError("--json and `--output -` would both write to stdout")
    rooflines = rooflines_of(source.system(), source.timeout)
    if output is not None:
        write_output(output, draw_rooflines(rooflines).encode())
    if wants_json():
        echo_json([asdict(each) for each in rooflines])
    elif output is None:
        emit(render_rooflines(rooflines), answer())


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
@click.option(
    "--nodes", type=RANKS, metavar="N", help="Write srun's options or the rankfile for N compute nodes."
)
@_picture_option(help="Draw the shares on the topology; - is stdout.")
@pass_source
def plan(
    source: Source, ranks: int, form: str | None, nodes: int | None, output: str | None, **keywords: Any
) -> None:
    """Divide cores, GPUs and adapters among the RANKS of one compute node."""
    if sum(map(bool, (wants_json(), form, output is not None))) > 1:
        raise click.UsageError("--json, --format and --output exclude each other")
    if nodes and form not in ("srun", "rankfile"):
        raise click.UsageError("--nodes is for --format srun and --format rankfile")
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
        emit(listings.render_plan(found), answer())


@click.command()
@click.argument("pids", metavar="PID...", type=click.IntRange(1, 1 << 31), nargs=-1, required=True)
@json_option
@pass_source
def audit(source: Source, pids: tuple[int, ...]) -> None:
    """Check where the processes of a running job are, from outside.

    Exits 1 for shared cores or GPUs while others are idle, more threads than CPUs, or a GPU or memory on
    another socket.
    """
    source.refuse_redirection("audit")
    found = audit_processes(pids, None if source.is_here else source.system(), source.timeout)
    if wants_json():
        echo_json(found)
    else:
        emit(listings.render_audit(found), answer())
    end_with(any(finding.is_fault for finding in found.findings))
