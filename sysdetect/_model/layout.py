"""The `Cpu` attributes that follow from a machine's parts, on any operating system."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from .._base.groups import grouped
from .cpu import Cache, Core, CoreKind, NumaNode, Socket

# The level of each headline cache, and the kind that it is not.
_HEADLINE_CACHES = {
    "l1i": (1, "data"),
    "l1d": (1, "instruction"),
    "l2": (2, "instruction"),
    "l3": (3, "instruction"),
}


def layout_of(
    sockets: Sequence[Socket],
    cores: Sequence[Core],
    kinds: Sequence[CoreKind],
    caches: Sequence[Cache],
    nodes: Sequence[NumaNode],
) -> dict[str, Any]:
    """The `Cpu` attributes of these parts. Any may be empty, for unknown. The fastest kind comes first."""
    return {
        "socket_count": len(sockets) or None,
        "numa_count": len(nodes) or None,
        "total_core_count": len(cores) or None,
        "cores_per_socket": _cores_per_socket(cores, sockets),
        "threads_per_core": max((len(core.cpus) for core in cores), default=None),
        "sockets": tuple(sockets),
        "cores": tuple(cores),
        "core_kinds": tuple(kinds),
        "caches": tuple(caches),
        "numa_nodes": tuple(nodes),
        **(_headline_caches(caches, kinds[0]) if kinds else {}),
    }


def _cores_per_socket(cores: Sequence[Core], sockets: Sequence[Socket]) -> int | None:
    socket_of = {cpu: index for index, socket in enumerate(sockets) for cpu in socket.cpus}
    counts = set(Counter(socket_of.get(core.cpus[0]) for core in cores).values())
    return counts.pop() if sockets and len(counts) == 1 else None


def _headline_caches(caches: Sequence[Cache], fastest: CoreKind) -> dict[str, int | None]:
    cpus, by_level = set(fastest.cpus), grouped(caches, attrgetter("level"))
    facts = {}
    for prefix, (level, other_kind) in _HEADLINE_CACHES.items():
        fitting = (c for c in by_level.get(level, ()) if c.kind != other_kind and not cpus.isdisjoint(c.cpus))
        if first := next(fitting, None):
            cache = next((c for c in chain([first], fitting) if c.size is not None), first)
            for name in ("size", "line_size", "line_count", "associativity"):
                facts[f"{prefix}_cache_{name}"] = getattr(cache, name)
    return facts
