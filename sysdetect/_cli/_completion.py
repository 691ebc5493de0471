"""What the shell completes: files, types, and paths of attributes."""

import glob
import re

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

from .._core.base.record import keys_of
from .._core.detection.registry import installed, usable_plugins
from .._core.model.devices import Accelerator
from .._core.model.machine import Machine
from .._core.model.pci import GPU
from .._formats.snapshots.samples import NAMES, PREFIX

_SECONDS = 2


@add_completion_class
class _Bash(BashComplete):
    """Where we offer nothing, bash completes file names as it does for any command."""

    source_template = BashComplete.source_template.replace("-o nosort", "-o nosort -o default")

    def get_completion_args(self) -> tuple[list[str], str]:
        """bash makes three words of sample:laptop."""
        before, typed = super().get_completion_args()
        *before, typed = re.sub(r"\bsample\0:\0?", PREFIX, "\0".join([*before, typed])).split("\0")
        self._is_after_colon = typed.startswith(PREFIX)
        return before, typed

    def format_completion(self, item: CompletionItem) -> str:
        text = super().format_completion(item)
        return text.replace(PREFIX, "", 1) if self._is_after_colon else text


def complete_file(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """Hand over to the shell's own completion."""
    return [CompletionItem(typed, type="file")]


def complete_snapshot(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    samples = [PREFIX + name for name in NAMES if typed and (PREFIX + name).startswith(typed)]
    if samples and not glob.glob(f"{glob.escape(typed)}*"):
        return [CompletionItem(sample) for sample in samples]
    return complete_file(ctx, param, typed)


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
