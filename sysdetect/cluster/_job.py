"""Putting the ranks' answers together."""

import json
from collections import Counter
from typing import NamedTuple

import attrs

from .._core.model.answers import PhysicalDevice
from .._core.model.cpu import Cpu
from .._core.model.devices import shown_name
from .._core.model.status import Finding
from .._placement.audit.checks import Node, Running, check_placement
from .._placement.planner.gpus import plannable_gpus, visible_gpus
from .._queries.hardware import Hardware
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


def gpus_in(hardware: Hardware) -> tuple[UsedGpu, ...]:
    return tuple(
        UsedGpu(
            node="",
            id=_id_of(gpu),
            name=shown_name(gpu.combined),
            pci_address=gpu.pci_address,
            local_cpus=hardware.cpus_near(gpu.combined) or None,
        )
        for gpu in hardware.accelerators
    )


def _id_of(gpu: PhysicalDevice) -> str:
    card = gpu.uuid or gpu.pci_address or str(gpu.views[0])
    return card if gpu.partition is None else f"{card}/{gpu.partition}"


def _spare_gpus(hardware: Hardware) -> list[str]:
    usable = {gpu.name for gpu in plannable_gpus(hardware, visible_gpus(hardware), 1)}
    return [
        _id_of(g) for g in hardware.accelerators if str(g.views[0]) in usable and not g.combined.process_ids
    ]


def _running(rank: Rank, answer: Answer, cpu: Cpu) -> Running:
    cpus = rank.cpus or ()
    return Running(
        rank.rank, cpus, cpu.cpuset or (), rank.gpus, ((answer.threads or 0, cpus),), answer.memory
    )


def assemble(answers: list[Answer], timeout: float) -> Report:
    members: dict[int, list[int]] = {}
    for rank, answer in enumerate(answers):
        members.setdefault(answer.node_leader, []).append(rank)
    uses = Counter(answers[leader].name for leader in members)
    names = [a.name if uses[a.name] == 1 else f"{a.name}/{a.node_leader}" for a in answers]

    reader, grouping = NodeReader(timeout), Grouping()
    ranks: list[Rank] = []
    gpus: list[UsedGpu] = []
    findings: list[Finding] = []
    for leader, numbers in members.items():
        hardware = None
        if snapshot := answers[leader].snapshot:
            grouping.add(leader, node := reader.read(json.loads(snapshot)))
            hardware = node.hardware
        for reason, device_type in (failure for n in numbers for failure in answers[n].failures):
            grouping.fail(leader, reason, device_type)
        cpu = hardware.cpu if hardware else Cpu()
        unmasked = gpus_in(hardware) if hardware else ()
        seen = {
            n: answers[asker].gpus if (asker := answers[n].mask_leader) is not None else unmasked
            for n in numbers
        }
        node_ranks = [
            Rank(
                rank=n,
                node=names[n],
                cpus=answers[n].cpus or cpu.allowed_cpus,
                gpus=tuple(gpu.id for gpu in seen[n]),
            )
            for n in numbers
        ]
        node_gpus = [
            attrs.evolve(gpu, node=names[leader], ranks=tuple(r.rank for r in node_ranks if gpu.id in r.gpus))
            for gpu in {gpu.id: gpu for visible in seen.values() for gpu in visible}.values()
        ]
        ranks += node_ranks
        gpus += node_gpus
        near = {gpu.id: gpu.local_cpus or () for gpu in (*unmasked, *node_gpus)}
        is_all_used = 0 < (answers[leader].gpu_count or 0) <= len(node_gpus)
        spare = _spare_gpus(hardware) if hardware and not is_all_used else []
        running = [_running(rank, answers[rank.rank], cpu) for rank in node_ranks]
        findings += check_placement(Node(cpu, near, spare, "ranks", "rank", f"on {names[leader]}, "), running)
    return attrs.evolve(
        grouping.report(names),
        ranks=tuple(sorted(ranks, key=lambda rank: rank.rank)),
        gpus=tuple(gpus),
        findings=tuple(findings),
    )
