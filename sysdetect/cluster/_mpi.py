"""A cluster report from the ranks of a running job."""

import glob
import json
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import attrs

from .._core.base.deadline import DEFAULT_TIMEOUT
from .._core.base.errors import InputError, SysdetectError
from .._core.base.groups import grouped
from .._core.detection.registry import usable_plugins
from .._core.model.answers import PhysicalDevice
from .._core.model.devices import Accelerator, shown_name
from .._core.model.machine import Machine
from .._core.model.plugin import Plugin, device_file_patterns, masks_of
from .._core.model.status import UNFINISHED, Finding
from .._core.probes.probes import max_age_of
from .._formats.snapshots.document import to_json
from .._placement.audit.checks import Running, check_placement, scope_of
from .._placement.audit.watching import memory_of, text_of
from .._placement.slurm import gpus_on_node, job_cpus
from .._placement.variables import is_pinned, threads_in
from .._queries.join import accelerators_of, cpu_of, cpus_near
from .._system import System, detect, detect_unmasked
from ._grouping import Grouping
from ._report import Rank, Report, UsedGpu
from ._shapes import NodeReader

if TYPE_CHECKING:
    from mpi4py import MPI
T = TypeVar("T")


class _Setting(NamedTuple):
    """What a rank knows before it talks to the others."""

    name: str
    sysroot: str | None
    masks: dict[str, str]
    # With a mask: the device files that it may open.
    device_files: list[str]
    cpus: tuple[int, ...] | None


class Answer(NamedTuple):
    """What one rank tells rank 0. Other ranks are named by their rank in the job."""

    name: str
    node_leader: int
    mask_leader: int | None
    cpus: tuple[int, ...] | None
    snapshot: str | None = None
    gpus: tuple[UsedGpu, ...] = ()
    failures: tuple[tuple[str, str | None], ...] = ()
    threads: int | None = None
    memory: tuple[tuple[int, int], ...] = ()
    # How many GPUs its scheduler gave the job here.
    gpu_count: int | None = None
    # Slurm's variables, which tell which CPUs the job was given.
    slurm_variables: tuple[tuple[str, str], ...] = ()


def gather(
    comm: "MPI.Intracomm",
    *,
    sysroot: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_age: float | None = None,
) -> Report:
    """Report on the nodes and ranks of a communicator. Every rank must call this, and gets the report.

    A rank with a sysroot stands for that machine, as a node named after the folder. A node that cannot be
    detected is a `Failure`. Any other error on one rank is raised on all, so that none is left waiting.
    """
    setting = _on_every_rank(comm, lambda: _look_around(sysroot, timeout))
    accepted_age = _on_every_rank(comm, lambda: max_age_of(max_age))
    answers = comm.gather(_answer(comm, setting, timeout, accepted_age))
    report: Report = comm.bcast(_on_every_rank(comm, lambda: answers and assemble(answers, timeout)))
    return report


def _on_every_rank(comm: "MPI.Intracomm", step: Callable[[], T]) -> T:
    try:
        result, error = step(), None
    except Exception as own:
        error = str(own) if isinstance(own, SysdetectError) else f"{type(own).__name__}: {own}"
        error = f"rank {comm.rank}: {error}"
    if errors := comm.allreduce([error] if error else [], op=lambda first, second: first or second):
        raise InputError(errors[0])
    return result


def _look_around(sysroot: str | os.PathLike[str] | None, timeout: float) -> _Setting:
    plugins = usable_plugins(timeout)
    if sysroot is not None:
        try:
            return _Setting(os.path.basename(os.path.abspath(sysroot)), os.fspath(sysroot), {}, [], None)
        except FileNotFoundError:
            reason = f"the sysroot {os.fspath(sysroot)!r} is relative to a folder that is gone"
            raise InputError(reason) from None
    masks = {name: os.environ[name] for name in masks_of(plugins.values()) if name in os.environ}
    cpus = tuple(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else None
    device_files = _open_device_files(plugins.values()) if masks else []
    return _Setting(socket.gethostname(), None, masks, device_files, cpus)


def _answer(comm: "MPI.Intracomm", setting: _Setting, timeout: float, max_age: float) -> Answer:
    node_leader, mask_leader = _elect_leaders(comm, setting)
    answer = Answer(setting.name, node_leader, mask_leader, setting.cpus)
    if setting.sysroot is None:
        answer = answer._replace(
            # OpenMP pins the calling thread, whose mask then says nothing of the others.
            threads=None if is_pinned(os.environ) else threads_in(os.environ),
            memory=tuple(memory_of(text_of(os.getpid(), "numa_maps") or "")[0].items()),
            gpu_count=gpus_on_node(os.environ),
            slurm_variables=tuple(pair for pair in os.environ.items() if pair[0].startswith("SLURM_CPU")),
        )
    try:
        if comm.rank == node_leader:
            node = detect_unmasked(sysroot=setting.sysroot, timeout=timeout, max_age=max_age)
            answer = answer._replace(snapshot=to_json(node))
        if comm.rank == mask_leader:
            names = [name for name, p in usable_plugins(timeout).items() if issubclass(p.record, Accelerator)]
            system = detect(*names, timeout=timeout, max_age=max_age)
            failures = [(h.message, h.name) for h in system.device_types.values() if h.status in UNFINISHED]
            answer = answer._replace(gpus=gpus_in(system), failures=tuple(failures))
    except Exception as error:
        answer = answer._replace(failures=((str(error), None),))
    return answer


def _elect_leaders(comm: "MPI.Intracomm", setting: _Setting) -> tuple[int, int | None]:
    """Choose the rank that detects this node, and the one that asks what this rank's masks let through."""
    from mpi4py import MPI

    node, access = (setting.name, setting.sysroot), (setting.masks, setting.device_files)
    neighbours = comm.Split_type(MPI.COMM_TYPE_SHARED)
    others = neighbours.allgather((comm.rank, node, access))
    neighbours.Free()
    node_leader = min(rank for rank, its_node, _ in others if its_node == node)
    mask_leader = min(rank for rank, *its in others if its == [node, access])
    return node_leader, mask_leader if setting.masks else None


def _open_device_files(plugins: Iterable[Plugin]) -> list[str]:
    """List the device files that this rank may open, by which Slurm gives equal masks different GPUs."""
    patterns = {"/dev/*", *(pattern for plugin in plugins for pattern in device_file_patterns(plugin))}
    paths = {path for pattern in patterns for path in glob.glob(pattern)}
    return sorted(path for path in paths if os.access(path, os.W_OK) and not os.path.islink(path))


def gpus_in(system: System) -> tuple[UsedGpu, ...]:
    return tuple(
        UsedGpu(
            node="",
            id=_id_of(gpu),
            name=shown_name(gpu.combined),
            pci_address=gpu.pci_address,
            local_cpus=cpus_near(system, gpu.combined) or None,
        )
        for gpu in accelerators_of(system)
    )


def _id_of(gpu: PhysicalDevice) -> str:
    card = gpu.uuid or gpu.pci_address or str(gpu.views[0])
    return card if gpu.partition is None else f"{card}/{gpu.partition}"


def assemble(answers: list[Answer], timeout: float) -> Report:
    members = grouped(range(len(answers)), lambda rank: answers[rank].node_leader)
    uses = Counter(answers[leader].name for leader in members)
    names = [a.name if uses[a.name] == 1 else f"{a.name}/{a.node_leader}" for a in answers]
    reader, grouping = NodeReader(timeout), Grouping()
    ranks: list[Rank] = []
    gpus: list[UsedGpu] = []
    findings: list[Finding] = []
    for leader, numbers in members.items():
        system = System(host=Machine(), device_types={})
        if snapshot := answers[leader].snapshot:
            node = reader.read(json.loads(snapshot))
            grouping.add(leader, node)
            system = node.system
        for reason, device_type in (failure for rank in numbers for failure in answers[rank].failures):
            grouping.fail(leader, reason, device_type)
        node_ranks, node_gpus = _describe_node(system, names[leader], numbers, answers)
        ranks += node_ranks
        gpus += node_gpus
        findings += _audit_node(system, node_ranks, node_gpus, answers)
    ranks.sort(key=lambda rank: rank.rank)
    report = grouping.report(names)
    return attrs.evolve(report, ranks=tuple(ranks), gpus=tuple(gpus), findings=tuple(findings))


def _describe_node(
    system: System, name: str, numbers: list[int], answers: list[Answer]
) -> tuple[list[Rank], list[UsedGpu]]:
    """List a node's ranks, and the GPUs that they see. Ranks of one mask have their leader's answer."""
    unmasked, ranks, gpus = gpus_in(system), list[Rank](), dict[str, UsedGpu]()
    for number in numbers:
        answer = answers[number]
        seen = unmasked if answer.mask_leader is None else answers[answer.mask_leader].gpus
        cpus = answer.cpus or cpu_of(system).allowed_cpus
        ranks.append(Rank(rank=number, node=name, cpus=cpus, gpus=tuple(gpu.id for gpu in seen)))
        gpus |= {gpu.id: gpu for gpu in seen}
    users = {gpu: tuple(rank.rank for rank in ranks if gpu in rank.gpus) for gpu in gpus}
    return ranks, [attrs.evolve(gpu, node=name, ranks=users[gpu.id]) for gpu in gpus.values()]


def _audit_node(
    system: System, ranks: list[Rank], gpus: list[UsedGpu], answers: list[Answer]
) -> Iterator[Finding]:
    names = {_id_of(gpu): str(gpu.views[0]) for gpu in accelerators_of(system)}
    cpu, running = cpu_of(system), []
    for rank in ranks:
        answer, cpus = answers[rank.rank], rank.cpus or ()
        own, threads = tuple(names.get(gpu, gpu) for gpu in rank.gpus), ((answer.threads or 0, cpus),)
        cpuset = job_cpus(dict(answer.slurm_variables), cpus, cpu.cpuset or cpu.online_cpus or ())
        running.append(Running(rank.rank, cpus, cpuset, own, threads, answer.memory, answer.gpu_count))
    scope = scope_of(system, running)
    # A MIG slice may show only under a mask, and so has no name on the node.
    near = {**{gpu.id: gpu.local_cpus or () for gpu in gpus}, **scope.near}
    scope = scope._replace(near=near, plural="ranks", singular="rank", place=f"on {ranks[0].node}, ")
    return check_placement(scope, running)
