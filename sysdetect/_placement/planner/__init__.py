"""Sharing out cores, GPUs and network adapters among ranks. docs/placement.md has the rules."""

from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex

import attrs

from ..._core.base.cpu_list import MAX_CPUS
from ..._core.base.errors import InputError
from ..._core.base.fit import as_integer
from ..._core.model.answers import Plan
from ..._core.model.devices import Accelerator, NetworkAdapter
from ..._queries.completeness import require_all
from ..._queries.cpus import allowed_cpus
from ..._system import System
from .cores import share_cores
from .gpus import Gpu, deal_by_cpus, deal_gpus, plannable_gpus, visible_gpus
from .limits import drop_reserved, reserved_cpus, trim_planned_cpus
from .notes import note_unseen_cards, notes_on
from .policy import Policy
from .pools import CpuSet, Pools
from .shares import Shares


class Assignment(NamedTuple):
    """A plan, with the GPUs that it names."""

    plan: Plan
    visible: Sequence[Gpu]
    owned: Sequence[Sequence[Gpu]]


def assign(
    system: System, rank_count: SupportsIndex, policy: Policy, gpus: Sequence[Gpu] | None = None
) -> Assignment:
    """Plan for so many ranks, with all GPUs that the process sees or with those given."""
    cpu, ranks = system.cpu, as_integer(rank_count)
    require_all(system, Accelerator, NetworkAdapter)
    if ranks is None or not 0 < ranks <= MAX_CPUS:
        raise InputError(f"a plan is for 1 to {MAX_CPUS} ranks, not {rank_count!r}")
    pools = Pools(system, drop_reserved(reserved_cpus(cpu, policy), allowed_cpus(cpu), "the job"))
    visible = visible_gpus(system) if gpus is None else gpus
    cpu_sets, owned = deal(system, pools, visible, ranks, policy)
    described = Shares(system, policy, cpu_sets, owned)
    shares = [described.describe(rank, ranks, visible, own) for rank, own in enumerate(owned)]
    notes = notes_on(system, pools, cpu_sets, owned, policy)
    notes += tuple(dict.fromkeys(note for share in shares for note in share.notes))
    notes += tuple(note_unseen_cards(system))
    shares = [attrs.evolve(share, notes=()) if share.notes else share for share in shares]
    return Assignment(Plan(ranks=tuple(shares), notes=notes), visible, owned)


def deal(
    system: System, pools: Pools, visible: Sequence[Gpu], ranks: int, policy: Policy
) -> tuple[list[CpuSet], list[list[Gpu]]]:
    """Choose each rank's CPUs and devices. The cores follow the GPUs, and other accelerators the cores."""
    devices = plannable_gpus(system, visible, ranks, policy.gpus_per_rank)
    gpus = [gpu for gpu in devices if gpu.device.kind == "gpu"] or devices
    owned = [own[: policy.gpus_per_rank] for own in deal_gpus(system, pools, gpus, ranks)]
    cpu_sets = cores_for(pools, owned, policy)
    further = deal_by_cpus(system, cpu_sets, [device for device in devices if device not in gpus])
    return cpu_sets, [own + more for own, more in zip(owned, further, strict=True)]


def cores_for(pools: Pools, owned: Sequence[Sequence[Gpu]], policy: Policy) -> list[CpuSet]:
    cpu_sets = share_cores(pools, owned)
    if not policy.cores_per_rank:
        return cpu_sets
    return trim_planned_cpus(pools, cpu_sets, owned, policy.cores_per_rank)
