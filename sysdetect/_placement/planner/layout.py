"""The planner's steps, for `plan` and `run` alike: the GPUs, then the cores, then other accelerators."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._core.base.groups import grouped
from ..._core.base.text import counted
from ..._queries.join import cpu_of
from ..._system import System
from .gpus import Gpu, deal_gpus, plannable_gpus
from .job import Job, Layout
from .limits import choose_cores, drop_reserved, keep_first_cores, reserved_cpus
from .matching import deal_by_cpus, keep_nearest_gpus, trade_cpu_sets
from .notes import notes_on, on_masks
from .policy import Policy, UnmetPolicyError
from .pools import CpuSet, Pools


class _Group(NamedTuple):
    """Ranks that were given the same devices."""

    ranks: list[int]
    gpus: list[Gpu]
    # The other accelerators of a node that has GPUs.
    others: list[Gpu]
    is_kept: bool


def share_out(system: System, job: Job, policy: Policy) -> Layout:
    """Raises `UnmetPolicyError`."""
    cpu_sets = _drop_reserved(system, job, policy)
    pools = Pools(system, set[int]().union(*set(cpu_sets)))
    groups = _group_by_gpus(job, policy.gpus_per_rank)
    owned = _deal_gpus(system, pools, groups, cpu_sets if job.is_bound else None)
    if job.may_trade_cpus and all(owned):
        cpu_sets = trade_cpu_sets(system, cpu_sets, owned)
    if (each := policy.gpus_per_rank) is not None:
        owned = (
            keep_nearest_gpus(system, cpu_sets, owned, each) if job.is_bound else [o[:each] for o in owned]
        )
    cpu_sets = _cut_cpus(pools, cpu_sets, owned, policy.cores_per_rank, is_bound=job.is_bound)
    for group in groups:
        dealt = deal_by_cpus(system, [cpu_sets[rank] for rank in group.ranks], group.others)
        for rank, others in zip(group.ranks, dealt, strict=True):
            owned[rank] = [*owned[rank], *others]

    notes = notes_on(system, pools, job, Layout(cpu_sets, owned), policy)
    notes += tuple(on_masks([owned[rank] for group in groups if not group.is_kept for rank in group.ranks]))
    if job.cpu_count and not policy.cores_per_rank:
        cpu_sets = keep_first_cores(pools, cpu_sets, job.cpu_count)
    return Layout(cpu_sets, owned, notes)


def _drop_reserved(system: System, job: Job, policy: Policy) -> Sequence[CpuSet]:
    reserved = reserved_cpus(cpu_of(system), policy)
    if not job.is_bound:
        return [drop_reserved(reserved, job.ranks[0].cpus, "the job")] * len(job.ranks)
    return [drop_reserved(reserved, given.cpus, f"rank {rank}") for rank, given in enumerate(job.ranks)]


def _group_by_gpus(job: Job, each: int | None) -> list[_Group]:
    count, groups = len(job.ranks), []
    by_gpus = grouped(range(count), lambda rank: (job.ranks[rank].gpus, job.ranks[rank].keeps_gpus))
    if len(by_gpus) > 1:  # A refusal is to have the whole node's numbers.
        plannable_gpus(list(dict.fromkeys(gpu for gpus, _ in by_gpus for gpu in gpus)), count, each)
    for (gpus, keeps_gpus), ranks in by_gpus.items():
        if each is None and (keeps_gpus or len(ranks) == 1 < count):
            groups.append(_Group(ranks, [gpu for gpu in gpus if not gpu.device.is_spare], [], is_kept=True))
        else:
            devices = plannable_gpus(gpus, len(ranks), each)
            first = [gpu for gpu in devices if gpu.device.kind == "gpu"] or devices
            groups.append(_Group(ranks, first, [gpu for gpu in devices if gpu not in first], is_kept=False))
    return groups


def _deal_gpus(
    system: System, pools: Pools, groups: Sequence[_Group], bindings: Sequence[CpuSet] | None
) -> list[list[Gpu]]:
    """Bound ranks get the GPUs that are nearest, and others get them in order."""
    owned: dict[int, list[Gpu]] = {}
    for ranks, gpus, _, is_kept in groups:
        if is_kept:
            dealt = [gpus] * len(ranks)
        elif bindings:
            dealt = deal_by_cpus(system, [bindings[rank] for rank in ranks], gpus)
        else:
            dealt = deal_gpus(pools, gpus, len(ranks))
        owned.update(zip(ranks, dealt, strict=True))
    return [owned[rank] for rank in range(len(owned))]


def _cut_cpus(
    pools: Pools,
    cpu_sets: Sequence[CpuSet],
    owned: Sequence[Sequence[Gpu]],
    count: int | None,
    *,
    is_bound: bool,
) -> list[CpuSet]:
    """Divide each set of CPUs among the ranks that have it, with `count` cores for each if that is given."""
    if not is_bound:
        return choose_cores(pools, owned, count)
    shares = list(cpu_sets)
    for cpus, ranks in grouped(range(len(cpu_sets)), cpu_sets.__getitem__).items():
        if count and (each := len(pools.slots_of(cpus)) // len(ranks)) < count:
            left = f"the launcher left rank {ranks[0]} {counted(each, 'core')}"
            raise UnmetPolicyError(f"each rank needs {count} cores, and {left}")
        if count or len(ranks) > 1:
            # Without a count, no part of a binding may stay idle for being far from the GPUs.
            is_one_socket = len(pools.sockets_of(cpus)) == 1
            guides = [owned[rank] if count or is_one_socket else [] for rank in ranks]
            for rank, own in zip(ranks, choose_cores(pools.within(cpus), guides, count), strict=True):
                shares[rank] = own
    return shares
