"""A plan, as a table of its ranks."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType

from .._base.cpu_list import format_ranges
from .._base.groups import alike
from .._model.plan import Plan, Share
from .console import WARNING, styled, table
from .naming import listed


def _gpus(share: Share) -> str:
    types = alike((name.rpartition(".") for name in share.gpu_names), lambda parts: parts[0])
    return ", ".join(f"{own[0][0]} {format_ranges(int(index) for *_, index in own)}" for own in types)


_COLUMNS: dict[str, Callable[[Share], str]] = {
    "Rank": lambda share: str(share.rank),
    "Cores": lambda share: str(share.core_count),
    "CPUs": lambda share: format_ranges(share.cpus),
    "Nodes": lambda share: format_ranges(share.numa_nodes),
    "GPUs": _gpus,
    "Adapters": lambda share: listed(list(share.nic_names or share.nics), 3),
}


def plan(found: Plan) -> Iterator[RenderableType]:
    columns = {title: cells for title, cell in _COLUMNS.items() if any(cells := list(map(cell, found.ranks)))}
    yield table(zip(*columns.values(), strict=True), list(columns))
    yield from (styled(f"Note: {note}.", WARNING) for note in found.notes)
