"""The subcommands that ask about one machine."""

import click

from .._core.base.errors import NoDeviceError
from .._core.detection.loading import Loaded
from .._core.detection.registry import entries_named, load_each
from .._core.model.device_type import Declaration, declaration_of
from ._source import Source, json_option, pass_source
from ._streams import answer, echo_json, echo_lines, warn


@click.command()
@click.argument("types", metavar="[TYPE]...", nargs=-1)
@pass_source
def attrs(source: Source, types: tuple[str, ...]) -> None:
    """List what can be asked."""
    from .._output import console, listings

    declarations: dict[str, Declaration | str]
    if source.snapshot is not None:
        declarations = {
            handle.name: declaration_of(handle) for handle in source.system().enum_dev_type(*types)
        }
    else:
        loaded = load_each(entries_named(types), source.timeout)
        declarations = {
            name: p.declaration if isinstance(p, Loaded) else str(p) for name, p in loaded.items()
        }
    console.emit(listings.attributes(declarations), answer())


@click.command()
@pass_source
def plugins(source: Source) -> None:
    """List the installed plugins."""
    from .._output import console, listings

    outcomes = load_each(entries_named(()), source.timeout)
    console.emit(listings.plugins(entries_named(()), outcomes), answer())


@click.command()
@json_option
@pass_source
def doctor(source: Source, as_json: bool) -> None:
    """Say why a GPU or a core is missing.

    Exits 1 for a fault only, and not for a deliberate limit.
    """
    from .._output import console, listings

    findings = source.afresh().system().diagnose()
    if as_json or source.as_json:
        echo_json(findings)
    else:
        console.emit(listings.findings(findings), answer())
    click.get_current_context().exit(int(any(finding.is_fault for finding in findings)))


@click.command()
@click.argument("conditions", metavar="[CONDITION]...", nargs=-1)
@json_option
@pass_source
def select(source: Source, conditions: tuple[str, ...], as_json: bool) -> None:
    """List the accelerators that meet conditions, best first.

    For example: supports_fp64=true 'memory_size>=16GiB' vendor_name=amd name~H100 type=cuda near_cpu=0
    near_node=1
    """
    from .._output import listings
    from .._queries.conditions import Condition

    system = source.system_for([Condition.parse(text).name for text in conditions])
    try:
        refs = system.select(*conditions)
    except NoDeviceError as error:
        warn(*f"sysdetect: {error}".split("\n"))
        click.get_current_context().exit(1)
    if as_json or source.as_json:
        echo_json([{"type": ref.type_name, "index": ref.index, "device": ref.device} for ref in refs])
    else:
        echo_lines(listings.selection(system._hardware, refs))
