"""Judging a running job from outside."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import InputError
from ..._core.base.groups import grouped
from ..._core.base.record import Attr, Record, attr, record
from ..._core.detection.registry import usable_plugins
from ..._core.detection.runner import Request
from ..._core.host.tree import Tree
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Accelerator
from ..._core.model.plugin import Plugin, masks_of
from ..._core.model.status import Finding
from ..._queries.completeness import require_all
from ..._queries.cpus import cores_of
from ..._queries.join import cpu_of
from ..._system import System, detect_in
from .. import slurm
from ..given_gpus import selected
from ..launchers import TORCHRUN
from ..planner.gpus import Gpu, visible_gpus
from ..variables import SHARE_GPUS, is_pinned, threads_in
from .checks import Running, check_placement, scope_of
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
    watched, plugins = watch(pids), usable_plugins(timeout)
    system = system or detect_unmasked(None, timeout)
    require_all(system, Cpu, Accelerator)
    cpu, gpus = cpu_of(system), visible_gpus(system)
    running, described = [], []
    for process in watched:
        if absent := format_ranges(set(process.cpus).difference(cpu.online_cpus or process.cpus)):
            raise InputError(f"process {process.pid} has CPUs {absent}, which that machine lacks")
        own = _gpus_of(process, gpus, plugins)
        running.append(_as_running(process, own))
        described.append(_describe(process, own, cpu))
    findings = [*check_placement(scope_of(system, running), running), *_on_rights(watched)]
    findings.sort(key=lambda finding: not finding.is_fault)
    return Audit(processes=tuple(described), findings=tuple(findings))


def detect_unmasked(sysroot: str | None, timeout: float, max_age: float = 0) -> System:
    """Detect a node with all the GPUs that its processes may have, whichever this one's masks show."""
    masks = masks_of(usable_plugins(timeout).values())
    unmasked = {name: value for name, value in os.environ.items() if name not in masks}
    environment = unmasked if sysroot is None else None
    request = Request.of_types(environment=environment, timeout=timeout, max_age=max_age)
    return detect_in(Tree(sysroot), request)


def _as_running(process: Watched, gpus: tuple[str, ...] | None) -> Running:
    return Running(
        number=process.pid,
        cpus=process.cpus,
        cpuset=process.cpuset,
        gpus=gpus,
        threads=tuple(_crowds(process)),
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


def _gpus_of(process: Watched, gpus: Sequence[Gpu], plugins: Mapping[str, Plugin]) -> tuple[str, ...] | None:
    if in_use := tuple(gpu.name for gpu in gpus if process.pid in (gpu.device.process_ids or ())):
        return in_use
    if (environment := process.environment) is None:
        return None if gpus else ()
    by_type = grouped(gpus, lambda gpu: gpu.type_name).items()
    seen = [gpu for name, own in by_type for gpu in _shown(own, plugins.get(name), environment)]
    of_share = environment.get(SHARE_GPUS, "").split(",")
    if shared := [gpu for gpu in seen if gpu.device.pci_address in of_share]:
        seen = shared
    elif seen and (rank := slurm.number_in(environment, TORCHRUN.local_rank)) is not None:
        seen = [seen[rank % len(seen)]]
    return tuple(gpu.name for gpu in seen)


def _shown(gpus: list[Gpu], plugin: Plugin | None, environment: Mapping[str, str]) -> list[Gpu]:
    """Apply a runtime's main mask, and then the first of its others that is set to a list."""
    variables = [*(gpus[0].device.mask_names or ())]
    if not gpus[0].has_runtime_order:  # Its masks name devices by their entries alone.
        return [gpu for gpu in gpus if all(_is_named(gpu, name, environment.get(name)) for name in variables)]
    main, *others = plugin.masks if plugin and plugin.masks else variables or [""]
    if (mask := environment.get(main)) is not None:
        of_step = environment.get("SLURM_STEP_GPUS", "")
        # In a cgroup of Slurm's, a mask counts only the GPUs that the task may open.
        if re.fullmatch(r"\d+(,\d+)*", of_step) and not {*mask.split(",")} <= {*of_step.split(",")}:
            gpus = _apply_mask(gpus, of_step)
        gpus = _apply_mask(gpus, mask)
    lists = [environment[name] for name in others if re.search(r"\d", environment.get(name, ""))]
    return _apply_mask(gpus, lists[0]) if lists else gpus


def _apply_mask(gpus: list[Gpu], mask: str) -> list[Gpu]:
    """An entry for a tile, such as 0.1, stands for its card."""
    cards = dict.fromkeys(re.sub(r"^(\d+)\.\d+$", r"\1", entry) for entry in mask.split(","))
    return [gpus[n] for n in selected(list(cards), [gpu.device for gpu in gpus])]


def _is_named(gpu: Gpu, variable: str, mask: str | None) -> bool:
    return mask is None or (gpu.device.mask_names or {}).get(variable) in mask.split(",")


def _on_rights(watched: Sequence[Watched]) -> Iterator[Finding]:
    if closed := [process.pid for process in watched if process.environment is None]:
        evidence = f"the variables and memory of processes {format_ranges(closed, 8)} cannot be read"
        step = "run the audit as their owner, or as root"
        yield Finding.note("the GPUs and memory of some processes are unknown", evidence, step)
