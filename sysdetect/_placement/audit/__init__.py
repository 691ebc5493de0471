"""Judging a running job from outside."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import InputError
from ..._core.base.groups import grouped
from ..._core.base.record import Attr, Record, attr, record
from ..._core.model.plugin import Plugin
from ..._core.model.status import Finding
from ..._queries.cpus import cores_of
from ..._queries.hardware import Hardware
from .. import slurm
from ..given_gpus import selected
from ..launchers import TORCHRUN
from ..planner.gpus import Gpu, plannable_gpus, visible_gpus
from ..variables import SHARE_GPUS, is_pinned, threads_in
from .checks import Node, Running, check_placement
from .watching import Watched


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


def audit(hardware: Hardware, plugins: Mapping[str, Plugin], watched: Sequence[Watched]) -> Audit:
    cpu, gpus = hardware.cpu, visible_gpus(hardware)
    for process in watched:
        if absent := set(process.cpus).difference(cpu.online_cpus or process.cpus):
            raise InputError(
                f"process {process.pid} has CPUs {format_ranges(absent)}, which that machine lacks"
            )
    owned = [_gpus_of(process, gpus, plugins) for process in watched]
    running = [
        Running(
            number=process.pid,
            cpus=process.cpus,
            cpuset=process.cpuset,
            gpus=own or (),
            threads=tuple(_crowds(process)),
            memory=tuple((process.memory or {}).items()),
        )
        for process, own in zip(watched, owned, strict=True)
    ]
    spare = [gpu.name for gpu in plannable_gpus(hardware, gpus, 1) if not gpu.device.process_ids]
    # Slurm may have given the node's other GPUs to other jobs.
    counts = [slurm.number_in(process.environment or {}, "SLURM_GPUS_ON_NODE") for process in watched]
    is_all_used = all(counts) and len({name for own in owned for name in own or ()}) >= max(
        filter(None, counts)
    )
    node = Node(cpu, {gpu.name: gpu.near for gpu in gpus}, () if is_all_used or None in owned else spare)
    findings = [*check_placement(node, running), *_on_rights(watched)]
    return Audit(
        processes=tuple(
            AuditedProcess(
                pid=process.pid,
                name=process.name,
                cpus=process.cpus,
                core_count=len(cores_of(cpu, process.cpus)),
                thread_count=process.thread_count,
                busy_thread_count=len(process.busy),
                gpus=own,
                memory=None if process.memory is None else _all_memory(process),
            )
            for process, own in zip(watched, owned, strict=True)
        ),
        findings=tuple(sorted(findings, key=lambda finding: not finding.is_fault)),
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
    if shared := [
        gpu for gpu in seen if gpu.device.pci_address in environment.get(SHARE_GPUS, "").split(",")
    ]:
        seen = shared
    elif seen and (rank := slurm.number_in(environment, TORCHRUN.local_rank)) is not None:
        seen = [seen[rank % len(seen)]]
    return tuple(gpu.name for gpu in seen)


def _shown(gpus: list[Gpu], plugin: Plugin | None, environment: Mapping[str, str]) -> list[Gpu]:
    """Apply a runtime's main mask, and then the first of its others that is set to a list."""
    named = [*(gpus[0].device.mask_names or ())]
    if not gpus[0].has_runtime_order:  # Its masks name devices by their entries alone.
        return [gpu for gpu in gpus if all(_is_named(gpu, name, environment.get(name)) for name in named)]
    main, *others = plugin.masks if plugin and plugin.masks else named or [""]
    lists = [environment[name] for name in others if re.search(r"\d", environment.get(name, ""))]
    first, of_step = environment.get(main), environment.get("SLURM_STEP_GPUS", "").split(",")
    # In a cgroup of Slurm's, a mask counts only the GPUs that the task may open.
    if first and all(map(str.isdecimal, of_step)) and not {*first.split(",")} <= {*of_step}:
        gpus = [gpus[n] for n in selected(of_step, [gpu.device for gpu in gpus])]
    for mask in [first, *lists[:1]]:
        if mask is not None:
            cards = dict.fromkeys(re.sub(r"^(\d+)\.\d+$", r"\1", entry) for entry in mask.split(","))
            gpus = [gpus[n] for n in selected(list(cards), [gpu.device for gpu in gpus])]
    return gpus


def _is_named(gpu: Gpu, variable: str, mask: str | None) -> bool:
    return mask is None or (gpu.device.mask_names or {}).get(variable) in mask.split(",")


def _all_memory(process: Watched) -> dict[str, int]:
    sizes = Counter(process.memory) + Counter(process.interleaved)
    return {str(node): size for node, size in sorted(sizes.items())}


def _on_rights(watched: Sequence[Watched]) -> Iterator[Finding]:
    if closed := [process.pid for process in watched if process.environment is None]:
        yield Finding.note(
            "the GPUs and memory of some processes are unknown",
            f"the variables and memory of processes {format_ranges(closed, 8)} cannot be read",
            "run the audit as their owner, or as root",
        )
