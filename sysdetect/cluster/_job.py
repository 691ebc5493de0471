"""Putting the ranks' answers together."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from .._core.base.groups import grouped
from .._core.model.answers import PhysicalDevice
from .._core.model.devices import shown_name
from .._core.model.machine import Machine
from .._core.model.status import Finding
from .._placement.audit.checks import Running, check_placement, scope_of
from .._queries.join import accelerators_of, cpu_of, cpus_near
from .._system import System
from ._grouping import Grouping
from ._report import Rank, Report, UsedGpu
from ._shapes import NodeReader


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
    return attrs.evolve(
        grouping.report(names), ranks=tuple(ranks), gpus=tuple(gpus), findings=tuple(findings)
    )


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
    running = []
    for rank in ranks:
        answer, cpus = answers[rank.rank], rank.cpus or ()
        own, threads = tuple(names.get(gpu, gpu) for gpu in rank.gpus), ((answer.threads or 0, cpus),)
        cpuset = cpu_of(system).cpuset or ()
        running.append(Running(rank.rank, cpus, cpuset, own, threads, answer.memory, answer.gpu_count))
    scope = scope_of(system, running)
    # A MIG slice may show only under a mask, and so has no name on the node.
    near = {**{gpu.id: gpu.local_cpus or () for gpu in gpus}, **scope.near}
    scope = scope._replace(near=near, plural="ranks", singular="rank", place=f"on {ranks[0].node}, ")
    return check_placement(scope, running)
