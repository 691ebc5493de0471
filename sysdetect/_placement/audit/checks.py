"""Judging the processes of one node, for `audit` and for `cluster`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._core.base.cpu_list import format_ranges
from ..._core.base.text import counted, humanize
from ..._core.model.cpu import Cpu
from ..._core.model.status import Finding
from ..._queries.cpus import are_on_other_sockets

_USE_RUN = "start each rank as `sysdetect run -- COMMAND`"
# Some memory of every process lies elsewhere, from before it was bound.
_MOST_FAR_PART, _MOST_FAR_BYTES = 0.25, 16 << 20


class Running(NamedTuple):
    """A process or rank, as far as it is known."""

    number: int
    cpus: tuple[int, ...]
    # The CPUs that its job may use.
    cpuset: tuple[int, ...] = ()
    # The GPUs that it uses, or else those that it sees.
    gpus: tuple[str, ...] = ()
    # For each set of threads that work, or are meant to: how many they are, and their CPUs.
    threads: tuple[tuple[int, tuple[int, ...]], ...] = ()
    # Its private bytes on each NUMA node.
    memory: tuple[tuple[int, int], ...] = ()


class Node(NamedTuple):
    cpu: Cpu
    # The nearest CPUs of each GPU, and the GPUs that the job could use.
    near: Mapping[str, tuple[int, ...]]
    spare_gpus: Collection[str]
    # What the evidence calls the processes, and one of them; and what it begins with.
    plural: str = "processes"
    singular: str = "process"
    place: str = ""


def check_placement(node: Node, running: Sequence[Running]) -> Iterator[Finding]:
    yield from _shared_cores(node, running)
    yield from _piled_gpus(node, running)
    for process in running:
        who = f"{node.place}{node.singular} {process.number}"
        yield from _crowded_threads(node, process, who)
        yield from _far_gpus(node, process, who, running)
        yield from _far_memory(node, process, who)


def _shared_cores(node: Node, running: Sequence[Running]) -> Iterator[Finding]:
    core_of = {number: core.cpus for core in node.cpu.cores for number in core.cpus}
    users = defaultdict(set)
    for process in running:
        for number in process.cpus:
            users[core_of.get(number, (number,))].add(process.number)
    if not (shared := {core: numbers for core, numbers in users.items() if len(numbers) > 1}):
        return
    sharing = set().union(*shared.values())
    cpus = format_ranges((number for core in shared for number in core), 8)
    evidence = f"{node.place}{node.plural} {format_ranges(sharing, 8)} share the cores of CPUs {cpus}"
    cpusets = (p.cpuset or node.cpu.online_cpus or () for p in running if p.number in sharing)
    if idle := {n for cpuset in cpusets for n in cpuset if core_of.get(n, (n,)) not in users}:
        evidence += f", and none has CPUs {format_ranges(idle, 8)}"
        yield Finding.fault(f"{node.plural} share cores while others are idle", evidence, _USE_RUN)
    else:
        yield Finding.note(f"{node.plural} share cores", evidence, _USE_RUN)


def _piled_gpus(node: Node, running: Sequence[Running]) -> Iterator[Finding]:
    idle = [gpu for gpu in node.spare_gpus if all(gpu not in process.gpus for process in running)]
    for gpus, count in Counter(frozenset(process.gpus) for process in running).items():
        if idle and 0 < len(gpus) < count:
            numbers = format_ranges((p.number for p in running if gpus == set(p.gpus)), 8)
            yield Finding.fault(
                f"{node.plural} share a GPU while others are idle",
                f"{node.place}{node.plural} {numbers} have {', '.join(sorted(gpus))},"
                f" and none has {', '.join(idle)}",
                _USE_RUN,
            )


def _crowded_threads(node: Node, process: Running, who: str) -> Iterator[Finding]:
    for count, cpus in [crowd for crowd in process.threads if crowd[0] > len(crowd[1]) > 0][:1]:
        yield Finding.fault(
            f"{node.plural} have more threads than CPUs",
            f"{who} has {count} threads for {counted(len(cpus), 'CPU')}, {format_ranges(cpus, 8)}",
            f"lower its number of threads or give it more CPUs; or unset OMP_NUM_THREADS, and {_USE_RUN}",
        )


def _far_gpus(node: Node, process: Running, who: str, running: Sequence[Running]) -> Iterator[Finding]:
    """Judge the nearest of its GPUs, as it may use only that one."""
    places = [node.near.get(gpu, ()) for gpu in process.gpus]
    near = {number for place in places for number in place}
    if not (process.cpus and places and all(places) and near.isdisjoint(process.cpus)):
        return
    evidence = (
        f"{who} runs on CPUs {format_ranges(process.cpus, 8)},"
        f" and its GPU is nearest to CPUs {format_ranges(near, 8)}"
    )
    if are_on_other_sockets(node.cpu, process.cpus, near):
        yield Finding.fault(f"{node.plural} have their GPUs on another socket", evidence, _USE_RUN)
        return
    # It is no loss if each of those cores serves just one process, whose own GPU is near it.
    holders = Counter(number for other in running for number in near.intersection(other.cpus))
    served = {n for p in running for gpu in p.gpus for n in {*node.near.get(gpu, ())}.intersection(p.cpus)}
    if not near <= served or max(holders.values()) > 1:
        yield Finding.note(f"{node.plural} sit far from their GPUs", evidence, _USE_RUN)


def _far_memory(node: Node, process: Running, who: str) -> Iterator[Finding]:
    beside = {
        each.id: each.cpus or each.local_cpus or () for each in node.cpu.numa_nodes if each.kind != "gpu"
    }
    far = {
        n: size
        for n, size in process.memory
        if are_on_other_sockets(node.cpu, process.cpus, beside.get(n, ()))
    }
    total = sum(size for _, size in process.memory)
    if (size := sum(far.values())) > max(total * _MOST_FAR_PART, min(_MOST_FAR_BYTES, total * 0.9)):
        yield Finding.fault(
            f"{node.plural} have their memory on another socket",
            f"{who} runs on CPUs {format_ranges(process.cpus, 8)}, and {humanize(size, 'bytes')} of its"
            f" {humanize(total, 'bytes')} lie on NUMA nodes {format_ranges(far)}",
            f"bind it before it allocates: {_USE_RUN}",
        )
