"""Judging a running job from outside."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import InputError
from ..._core.base.record import Attr, Record, attr, record
from ..._core.detection.registry import usable_plugins
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Accelerator
from ..._core.model.status import Finding
from ..._queries.completeness import require_all
from ..._queries.cpus import cores_of
from ..._queries.join import cpu_of
from ..._system import System, detect_unmasked
from .. import slurm
from ..planner.gpus import visible_gpus
from ..variables import is_pinned, threads_in
from .checks import Running, check_placement, scope_of
from .seen_gpus import gpus_of
from .watching import Watched, watch


@record
class AuditedProcess(Record):
    """Where one process runs."""

    pid: Attr[int] = attr("Its id")
    name: Attr[str] = attr("Its program")
    cpus: Attr[tuple[int, ...]] = attr("CPUs that its threads may run on", unit="cpus")
    core_count: Attr[int] = attr("Their cores")
    thread_count: Attr[int] = attr("Its threads")
    busy_thread_count: Attr[int] = attr("Those that were running, or waiting to")
    gpus: Attr[tuple[str, ...] | None] = attr("The GPUs that it computes on, or else those that it sees")
    memory: Attr[Mapping[str, int] | None] = attr("Its private memory on each NUMA node", unit="bytes")


@record
class Audit(Record):
    """A job's processes on this node, and what is wrong with their places."""

    processes: Attr[tuple[AuditedProcess, ...]] = attr("Each process")
    findings: Attr[tuple[Finding, ...]] = attr("Faults first")


def audit_processes(pids: Sequence[int], system: System | None, timeout: float) -> Audit:
    """Judge running processes against a system, or else against this machine."""
    (watched, ended), plugins = watch(pids), usable_plugins(timeout)
    system = system or detect_unmasked(timeout=timeout)
    require_all(system, Cpu, Accelerator)
    cpu, gpus = cpu_of(system), visible_gpus(system)
    running, described = [], []
    for process in watched:
        if absent := format_ranges(set(process.cpus).difference(cpu.online_cpus or process.cpus)):
            raise InputError(f"process {process.pid} has CPUs {absent}, which that machine lacks")
        own = gpus_of(process, watched, gpus, plugins)
        running.append(_as_running(process, own, cpu))
        described.append(_describe(process, own, cpu))
    findings = [*check_placement(scope_of(system, running), running), *_on_rights(watched), *_on_ended(ended)]
    findings.sort(key=lambda finding: not finding.is_fault)
    return Audit(processes=tuple(described), findings=tuple(findings))


def _as_running(process: Watched, gpus: tuple[str, ...] | None, cpu: Cpu) -> Running:
    return Running(
        number=process.pid,
        cpus=process.cpus,
        cpuset=slurm.job_cpus(
            process.environment or {}, process.cpus, process.cpuset or cpu.online_cpus or ()
        ),
        gpus=gpus,
        threads=tuple(_crowds(process)),
        busy=tuple(process.busy),
        memory=tuple((process.memory or {}).items()),
        job_gpu_count=slurm.gpus_on_node(process.environment or {}),
    )


def _describe(process: Watched, gpus: tuple[str, ...] | None, cpu: Cpu) -> AuditedProcess:
    sizes = sorted((Counter(process.memory) + Counter(process.interleaved)).items())
    return AuditedProcess(
        pid=process.pid,
        name=process.name,
        cpus=process.cpus,
        core_count=len(cores_of(cpu, process.cpus)),
        thread_count=process.thread_count,
        busy_thread_count=len(process.busy),
        gpus=gpus,
        memory=None if process.memory is None else {str(node): size for node, size in sizes},
    )


def _crowds(process: Watched) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Count the busy threads within each one's CPUs; and those that OpenMP is told to start."""
    masks = {cpus: set(cpus) for cpus in (process.cpus, *process.busy)}
    for cpus, mask in masks.items():
        yield sum(masks[own] <= mask for own in process.busy), cpus
    # Pinned threads narrow the first one's mask before the others are there.
    environment = process.environment or {}
    if process.thread_count > 1 or not is_pinned(environment):
        yield threads_in(environment) or 0, process.cpus


def _on_ended(pids: Sequence[int]) -> Iterator[Finding]:
    if pids:
        evidence = f"there is no process {format_ranges(pids, 8)}"
        yield Finding.note(
            "some processes have ended", evidence, "if that is too early, look at their output"
        )


def _on_rights(watched: Sequence[Watched]) -> Iterator[Finding]:
    if closed := [process.pid for process in watched if process.environment is None]:
        evidence = f"the variables and memory of processes {format_ranges(closed, 8)} cannot be read"
        step = "run the audit as their owner, or as root"
        yield Finding.note("the GPUs and memory of some processes are unknown", evidence, step)
