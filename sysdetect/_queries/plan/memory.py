"""Which NUMA nodes a rank's memory policy names."""

from collections.abc import Collection

from ..._base.cpu_list import format_ranges
from ..._model.cpu import Cpu, NumaNode
from .policy import UnmetPolicyError


def memory_nodes(cpu: Cpu, cpus: Collection[int], policy: str) -> tuple[int, ...]:
    """The nodes of these CPUs, or for `hbm` the fast memory beside them."""
    own = [node for node in cpu.numa_nodes if not set(node.cpus).isdisjoint(cpus)]
    usable = [n for n in cpu.numa_nodes if n.memory_size != 0 and n.id in (cpu.allowed_nodes or [n.id])]
    if not (own and usable):
        raise UnmetPolicyError("cannot set a memory policy: this machine's NUMA nodes are unknown")
    if policy != "hbm":
        return tuple(sorted({(node if node in usable else _nearest(cpu, node, usable)).id for node in own}))
    fast = [node for node in usable if node.kind == "hbm"]
    if beside := [node.id for node in fast if not set(node.local_cpus or node.cpus).isdisjoint(cpus)]:
        return tuple(beside)
    raise UnmetPolicyError(
        f"no HBM is known beside CPUs {format_ranges(cpus, 8)};"
        f" of this machine's {len(cpu.numa_nodes)} NUMA nodes, {len(fast)} are usable HBM"
    )


def _nearest(cpu: Cpu, node: NumaNode, usable: list[NumaNode]) -> NumaNode:
    """Stand in for a node without memory. One with CPUs is plain memory, and comes first."""
    distances = dict(zip((other.id for other in cpu.numa_nodes), node.distances or (), strict=False))
    return min(
        usable, key=lambda other: (not other.cpus, distances.get(other.id, 0), abs(other.id - node.id))
    )
