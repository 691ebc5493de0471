"""Ranks of one node that get in each other's way, or sit far from their GPUs."""

from collections import defaultdict
from collections.abc import Iterator

from .._base.cpu_list import format_ranges
from .._model.cpu import Cpu
from .._model.status import Finding
from ._report import Rank, UsedGpu

_USE_RUN = "start each rank as `sysdetect run -- COMMAND`"


def check_placement(ranks: list[Rank], gpus: list[UsedGpu], cpu: Cpu) -> Iterator[Finding]:
    core_of = {number: core.cpus for core in cpu.cores for number in core.cpus}
    users = defaultdict(set)
    for rank in ranks:
        for number in rank.cpus or ():
            users[core_of.get(number, (number,))].add(rank.rank)
    if shared := {core: numbers for core, numbers in users.items() if len(numbers) > 1}:
        sharing = format_ranges(set().union(*shared.values()))
        cpus = format_ranges(number for core in shared for number in core)
        yield Finding.note(
            "ranks share cores",
            f"on {ranks[0].node}, ranks {sharing} share the cores of CPUs {cpus}",
            _USE_RUN,
        )
    near = {gpu.id: set(gpu.local_cpus or ()) for gpu in gpus}
    for rank in ranks:
        places = [near[gpu] for gpu in rank.gpus]
        if rank.cpus and places and all(place and place.isdisjoint(rank.cpus) for place in places):
            better = format_ranges(set().union(*places))
            yield Finding.note(
                "ranks sit far from their GPUs",
                f"on {rank.node}, rank {rank.rank} runs on CPUs {format_ranges(rank.cpus)},"
                f" and its GPU is nearest to CPUs {better}",
                _USE_RUN,
            )
