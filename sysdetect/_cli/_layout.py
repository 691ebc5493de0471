"""The subcommands that show how a machine's parts are joined."""

from itertools import combinations

import click

from .._core.base.errors import InputError
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, NetworkAdapter, shown_name
from .._formats.writing import is_written_through
from .._queries.completeness import require_all
from ._source import Source, json_option, pass_source
from ._streams import answer, echo_json, write_output


def check_picture_name(path: str | None) -> None:
    if path is not None and not (path.lower().endswith(".svg") or path == "-" or is_written_through(path)):
        raise InputError(f"the picture is an SVG file, so its name must end in .svg: {path!r}")


@click.command()
@click.option(
    "--output", "-o", metavar="FILE.svg", help="Write a picture in the place of the tree; - is stdout."
)
@click.option("--unfold", is_flag=True, help="Show every part, and not one for all that are alike.")
@pass_source
def topology(source: Source, output: str | None, unfold: bool) -> None:
    """Draw sockets, NUMA nodes, caches, cores, PCIe switches, devices and their links."""
    from .._output import console, parts, svg, tree

    check_picture_name(output)
    hardware = source.system()._hardware
    require_all(hardware, Cpu, Accelerator, NetworkAdapter)
    machine = parts.machine_of(hardware, unfold=unfold)
    if output is None:
        console.emit([tree.tree(machine, unfold=unfold)], answer())
    else:
        write_output(output, svg.picture(machine, unfold=unfold).encode())


@click.command()
@json_option
@pass_source
def paths(source: Source, as_json: bool) -> None:
    """Show how each pair of GPUs and network adapters is joined."""
    from .._queries.fabric import endpoints_of, path_between

    hardware = source.system()._hardware
    if not (as_json or source.as_json):
        from .._output import console, paths

        console.emit(paths.paths(hardware, console.width_of(answer())), answer())
        return
    ends = endpoints_of(hardware)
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
    echo_json({"devices": devices, "paths": [path_between(hardware, *pair) for pair in pairs]})
