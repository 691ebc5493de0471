"""Judging the processes of one node, for `audit` and for `cluster`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._core.base.cpu_list import format_ranges
from ..._core.base.groups import grouped
from ..._core.base.text import counted, humanize
from ..._core.model.cpu import Cpu
from ..._core.model.status import Finding
from ..._queries.cpus import are_on_other_sockets
from ..._queries.join import cpu_of
from ..._system import System
from ..planner.gpus import plannable_gpus, visible_gpus

_USE_RUN = "start each rank as `sysdetect run -- COMMAND`"
_FEWER_THREADS = f"start fewer threads, or ask for more CPUs; or unset OMP_NUM_THREADS, and {_USE_RUN}"
# Some memory of every process lies elsewhere, from before it was bound.
_MOST_FAR_PART, _MOST_FAR_BYTES = 0.25, 16 << 20


class Running(NamedTuple):
    """A process or rank, as far as it is known."""

    number: int
    cpus: tuple[int, ...]
    # The CPUs that its job may use.
    cpuset: tuple[int, ...] = ()
    # The GPUs that it uses, or else those that it sees, by names such as cuda.0. None if that is unknown.
    gpus: tuple[str, ...] | None = ()
    # For each set of threads that work, or are meant to: how many they are, and their CPUs.
    threads: tuple[tuple[int, tuple[int, ...]], ...] = ()
    # Its private bytes on each NUMA node.
    memory: tuple[tuple[int, int], ...] = ()
    # How many GPUs the scheduler gave its job on this node.
    job_gpu_count: int | None = None
    # The CPUs of each thread that was seen to work.
    busy: tuple[tuple[int, ...], ...] = ()


class AuditScope(NamedTuple):
    cpu: Cpu
    # The nearest CPUs of each GPU, and the GPUs that the job could use.
    near: Mapping[str, tuple[int, ...]]
    spare_gpus: Collection[str]
    # What the evidence calls the processes, and one of them; and what it begins with.
    plural: str = "processes"
    singular: str = "process"
    place: str = ""


def scope_of(system: System, running: Sequence[Running]) -> AuditScope:
    """Describe the node on which processes are judged. The system must have been detected without masks."""
    gpus = visible_gpus(system)
    spare = [gpu.name for gpu in plannable_gpus(gpus, 1) if not gpu.device.process_ids]
    used = {name for process in running for name in process.gpus or ()}
    # A scheduler may have given the node's other GPUs to other jobs.
    is_all_used = all(0 < (process.job_gpu_count or 0) <= len(used) for process in running)
    if is_all_used or any(process.gpus is None for process in running):
        spare = []
    return AuditScope(cpu_of(system), {gpu.name: gpu.near for gpu in gpus}, spare)


def check_placement(scope: AuditScope, running: Sequence[Running]) -> Iterator[Finding]:
    yield from _shared_cores(scope, running)
    yield from _piled_gpus(scope, running)
    yield from _crowded_node(scope, running)
    for process in running:
        who = f"{scope.place}{scope.singular} {process.number}"
        yield from _crowded_threads(scope, process, who)
        yield from _far_gpus(scope, process, who, running)
        yield from _far_memory(scope, process, who)


def _shared_cores(scope: AuditScope, running: Sequence[Running]) -> Iterator[Finding]:
    core_of = {number: core.cpus for core in scope.cpu.cores for number in core.cpus}
    users = defaultdict(set)
    for process in running:
        for number in process.cpus:
            users[core_of.get(number, (number,))].add(process.number)
    if not (shared := {core: numbers for core, numbers in users.items() if len(numbers) > 1}):
        return
    sharing = set().union(*shared.values())
    cpus = format_ranges((number for core in shared for number in core), 8)
    evidence = f"{scope.place}{scope.plural} {format_ranges(sharing, 8)} share the cores of CPUs {cpus}"
    cpusets = (p.cpuset or scope.cpu.online_cpus or () for p in running if p.number in sharing)
    if idle := {n for cpuset in cpusets for n in cpuset if core_of.get(n, (n,)) not in users}:
        evidence += f", and none has CPUs {format_ranges(idle, 8)}"
        yield Finding.fault(f"{scope.plural} share cores while others are idle", evidence, _USE_RUN)
    else:
        yield Finding.note(f"{scope.plural} share cores", evidence, _USE_RUN)


def _piled_gpus(scope: AuditScope, running: Sequence[Running]) -> Iterator[Finding]:
    by_gpus = grouped(running, lambda process: frozenset(process.gpus or ()))
    idle = [gpu for gpu in scope.spare_gpus if all(gpu not in gpus for gpus in by_gpus)]
    for gpus, sharing in by_gpus.items():
        if idle and 0 < len(gpus) < len(sharing):
            numbers = format_ranges((process.number for process in sharing), 8)
            evidence = f"{scope.place}{scope.plural} {numbers} have {', '.join(sorted(gpus))}"
            evidence += f", and none has {', '.join(idle)}"
            yield Finding.fault(f"{scope.plural} share a GPU while others are idle", evidence, _USE_RUN)


def _crowded_node(scope: AuditScope, running: Sequence[Running]) -> Iterator[Finding]:
    """Find CPUs for which processes together have too many busy threads, though each has few enough."""
    counts = Counter((frozenset(cpus), process.number) for process in running for cpus in process.busy)
    masks = {cpus for cpus, _ in counts}
    for place in sorted(
        masks | {frozenset[int]().union(*masks)}, key=lambda cpus: (-len(cpus), sorted(cpus))
    ):
        inside = Counter[int]()
        for (cpus, number), count in counts.items():
            inside[number] += count if cpus <= place else 0
        if inside.total() > len(place) >= max(inside.values(), default=0):
            who = f"{scope.place}{scope.plural} {format_ranges(+inside, 8)}"
            room = f"{counted(len(place), 'CPU')}, {format_ranges(place, 8)}"
            evidence = f"{who} together have {inside.total()} busy threads for {room}"
            yield Finding.fault(f"{scope.plural} have more threads than CPUs", evidence, _FEWER_THREADS)
            return


def _crowded_threads(scope: AuditScope, process: Running, who: str) -> Iterator[Finding]:
    for count, cpus in [crowd for crowd in process.threads if crowd[0] > len(crowd[1]) > 0][:1]:
        evidence = f"{who} has {count} threads for {counted(len(cpus), 'CPU')}, {format_ranges(cpus, 8)}"
        yield Finding.fault(f"{scope.plural} have more threads than CPUs", evidence, _FEWER_THREADS)


def _far_gpus(scope: AuditScope, process: Running, who: str, running: Sequence[Running]) -> Iterator[Finding]:
    """Judge the nearest of its GPUs, as it may use only that one."""
    places = [scope.near.get(gpu, ()) for gpu in process.gpus or ()]
    near = {number for place in places for number in place}
    if not (process.cpus and places and all(places) and near.isdisjoint(process.cpus)):
        return
    job_cpus = process.cpuset or scope.cpu.online_cpus or tuple(near)
    evidence = f"{who} runs on CPUs {format_ranges(process.cpus, 8)}"
    evidence += f", and its GPU is nearest to CPUs {format_ranges(near, 8)}"
    if are_on_other_sockets(scope.cpu, job_cpus, near):
        step = "ask the scheduler for CPUs beside the GPUs, as with Slurm's --gres-flags=enforce-binding"
        yield Finding.note("the job was given no CPU on a GPU's socket", evidence, step)
        return
    if are_on_other_sockets(scope.cpu, process.cpus, near):
        yield Finding.fault(f"{scope.plural} have their GPUs on another socket", evidence, _USE_RUN)
        return
    # It is no loss if each of those cores serves just one process, whose own GPU is near it.
    holders = Counter(number for other in running for number in near.intersection(other.cpus))
    served = {n for p in running for gpu in p.gpus or () for n in {*scope.near.get(gpu, ())} & {*p.cpus}}
    if not near.intersection(job_cpus) <= served or max(holders.values(), default=0) > 1:
        yield Finding.note(f"{scope.plural} sit far from their GPUs", evidence, _USE_RUN)


def _far_memory(scope: AuditScope, process: Running, who: str) -> Iterator[Finding]:
    beside = {
        node.id: node.cpus or node.local_cpus or () for node in scope.cpu.numa_nodes if node.kind != "gpu"
    }
    far_ids = [node for node, cpus in beside.items() if are_on_other_sockets(scope.cpu, process.cpus, cpus)]
    far = {node: size for node, size in process.memory if node in far_ids}
    total = sum(size for _, size in process.memory)
    if (size := sum(far.values())) > max(total * _MOST_FAR_PART, min(_MOST_FAR_BYTES, total * 0.9)):
        yield Finding.fault(
            f"{scope.plural} have their memory on another socket",
            f"{who} runs on CPUs {format_ranges(process.cpus, 8)}, and {humanize(size, 'bytes')} of its"
            f" {humanize(total, 'bytes')} lie on NUMA nodes {format_ranges(far)}",
            f"bind it before it allocates: {_USE_RUN}",
        )
