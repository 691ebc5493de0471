"""Describing ranks whose CPUs and GPUs are settled: their threads, memory, adapters and variables."""

from collections.abc import Collection, Iterable, Sequence

from ..._core.base.cpu_list import format_ranges
from ..._core.base.installation import how_to_install
from ..._core.model.answers import Share
from ..._core.model.cpu import Cpu, NumaNode
from ..._core.model.devices import NetworkAdapter, Peripheral
from ..._queries.fabric import adapters_of, fabric_of
from ..._queries.join import cpu_of
from ..._system import ALL_TYPES, System, devices_of
from .adapters import nic_variables, on_library, share_adapters
from .gpus import Gpu, indices_of, masks_for
from .limits import first_threads
from .policy import Policy, UnmetPolicyError
from .pools import CpuSet


class Shares:
    """The shares of one node's ranks. An empty set of CPUs is unknown."""

    def __init__(
        self, system: System, policy: Policy, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]]
    ) -> None:
        cpu = cpu_of(system)
        self._system, self._policy, self._cpu_sets, self._owned = system, policy, cpu_sets, owned
        self._core_of = {number: core.cpus for core in cpu.cores for number in core.cpus}
        node_of = {number: node.id for node in reversed(cpu.numa_nodes) for number in node.cpus}
        self._nodes = [sorted({node_of[number] for number in cpus if number in node_of}) for cpus in cpu_sets]
        at_node = {node.id: Peripheral(numa_node=node.id) for node in cpu.numa_nodes}
        anywhere = [Peripheral()]
        anchors: list[Iterable[Peripheral]] = [
            [gpu.device for gpu in own] or [at_node[node] for node in nodes] or anywhere
            for own, nodes in zip(owned, self._nodes, strict=True)
        ]
        self._adapters = share_adapters(cpu, fabric_of(system), anchors)
        if policy.nic and not fabric_of(system):
            raise UnmetPolicyError(
                f"cannot name adapters for {', '.join(policy.nic)}: {_why_no_adapter(system)}"
            )

    def describe(
        self, row: int, rank_count: int, visible: Sequence[Gpu], shown: Sequence[Gpu] | None, sharers: int = 1
    ) -> Share:
        """Describe one of so many ranks. It is to see the GPUs `shown`, or else keeps its masks.

        `sharers` counts the ranks that have its CPUs, if it is unbound.
        """
        cpu, policy, own = cpu_of(self._system), self._policy, self._owned[row]
        cpus = first_threads(cpu, self._cpu_sets[row], policy.threads_per_core)
        core_count = len({self._core_of.get(number, number) for number in cpus})
        threads = max((len(cpus) if policy.threads_per_core else core_count) // sharers, 1)
        ports = [port for address in self._adapters[row] for port in fabric_of(self._system)[address]]
        variables = {} if shown is None else masks_for(shown, visible)
        fabric = [port for own_ports in fabric_of(self._system).values() for port in own_ports]
        every = devices_of(self._system, NetworkAdapter) if policy.nic else ()
        notes: list[str] = []
        for library in policy.nic:
            # NCCL fails where the ranks of a node have different lists, and picks the nearest by itself.
            named = fabric if library == "nccl" else ports
            variables |= nic_variables(named, library)
            notes += on_library(named, every, library)
        if policy.pin_threads:
            variables |= {"OMP_PLACES": "cores" if threads == core_count else "threads"}
            variables |= {"OMP_PROC_BIND": "spread"}
        return Share(
            rank=row,
            cpus=cpus,
            core_count=core_count,
            threads=min(threads, max(int(cpu.cpu_quota / rank_count), 1)) if cpu.cpu_quota else threads,
            numa_nodes=tuple(self._nodes[row]),
            memory_policy="bind" if policy.memory == "hbm" else policy.memory,
            memory_nodes=memory_nodes(cpu, cpus, policy.memory) if policy.memory else (),
            gpus=tuple(gpu.device.pci_address for gpu in own),
            gpu_names=tuple(gpu.name for gpu in own),
            device_indices=indices_of(own, shown),
            nics=tuple(self._adapters[row]),
            nic_names=tuple(port.name for port in ports if port.name),
            environment=variables,
            notes=tuple(notes),
        )


def _why_no_adapter(system: System) -> str:
    if "net" not in system.device_types and ALL_TYPES in system.not_compared:
        return f"none was read from its file; if that shows one, {how_to_install('net')}"
    if "net" not in system.device_types:
        return f"no adapter was looked for; {how_to_install('net')}"
    return f"of this machine's {len(adapters_of(system))} adapters, 0 have a port that works"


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
