"""What the shell completes: files, types, and paths of attributes."""

import re

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

from .._core.base.record import keys_of
from .._core.detection.registry import installed, usable_plugins
from .._core.model.devices import Accelerator
from .._core.model.machine import Machine
from .._core.model.pci import GPU

_SECONDS = 2


@add_completion_class
class _Bash(BashComplete):
    """Where we offer nothing, bash completes file names as it does for any command."""

    source_template = BashComplete.source_template.replace("-o nosort", "-o nosort -o default")


def complete_file(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """Hand over to the shell's own completion."""
    return [CompletionItem(typed, type="file")]


def complete_type(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in dict.fromkeys((*installed(), GPU, "host")) if name.startswith(typed)]


def complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    names = _attribute_names()
    indexed = re.match(r"(\w+)\.(\d+|\*)\.", typed)
    if indexed:
        paths = [f"{indexed[0]}{name}" for name in names.get(indexed[1], ())]
    else:
        paths = [
            f"{type_name}.{name}" for type_name, own in names.items() for name in ("count", "status", *own)
        ]
        paths += [*(f"host.{name}" for name in keys_of(Machine)), "fingerprint"]
    return [path for path in paths if path.startswith(typed)]


def complete_condition(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    names = {name for type_name, own in _attribute_names().items() if type_name != "cpu" for name in own}
    return sorted(name for name in (*names, "type", "near_cpu", "near_node") if name.startswith(typed))


def complete_export(
    ctx: click.Context, param: click.Parameter, typed: str
) -> list[str] | list[CompletionItem]:
    return (complete_file if ctx.params.get("form") == "slurm" else complete_path)(ctx, param, typed)


def _attribute_names() -> dict[str, list[str]]:
    records = {GPU: Accelerator} | {name: plugin.record for name, plugin in usable_plugins(_SECONDS).items()}
    return {name: list(keys_of(record)) for name, record in records.items()}
