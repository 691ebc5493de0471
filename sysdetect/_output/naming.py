"""How the output folds, names and emphasises a machine's parts. Styles are spelt as rich spells them."""

from collections.abc import Iterable

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.text import humanize
from .._core.model.cpu import Cache, Cpu

HEADING = "bold cyan"
WARNING = "yellow"
FAULT = "bold red"
QUIET = "dim"


def cache_name(cache: Cache) -> str:
    return f"L{cache.level}{'' if cache.kind == 'unified' else cache.kind[0]}"


def kind_name(cpu: Cpu, rank: int) -> str:
    by_rank = "performance" if rank == 0 else "efficiency" if rank == len(cpu.core_kinds) - 1 else "mid-range"
    return cpu.core_kinds[rank].name or f"{by_rank} core"


def memory_name(kind: str | None) -> str:
    return "GPU memory" if kind == "gpu" else (kind or "").upper()


def size_class(size: int | None) -> int:
    """Classify a NUMA node's size. Equal nodes differ by what the firmware and kernel keep."""
    return (3 * (size or 0) // 2).bit_length()


def size_span(sizes: Iterable[int | None]) -> str:
    """Give the range of sizes, as in `31.4 GiB to 31.5 GiB`, or nothing if none is known."""
    known = sorted(size for size in sizes if size is not None)
    return " to ".join(dict.fromkeys(humanize(size, "bytes") for size in known[:1] + known[-1:]))


def times(count: int, name: str) -> str:
    return f"{count} x {name}" if count > 1 else name


def name_devices(names: Iterable[str], most: int | None = None) -> str:
    """Fold names such as cuda.0 and cuda.1 into `cuda.0-1`, which `show` also takes."""
    types = alike((name.rpartition(".") for name in names), lambda parts: parts[0])
    return ", ".join(f"{own[0][0]}.{format_ranges((int(n) for *_, n in own), most)}" for own in types)
