"""A policy's limits on CPUs: reserved cores, cores for each rank, and threads for each core."""

from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

from ..._core.base.cpu_list import format_ranges
from ..._core.base.groups import grouped
from ..._core.base.text import counted
from ..._core.model.cpu import Cpu
from ..._queries.cpus import cores_of, l3_caches
from .cores import share_cores
from .gpus import Gpu
from .nesting import choose_parts
from .policy import Policy, UnmetPolicyError
from .pools import AllowedCore, CpuSet, Pools, cpus_of_cores


def reserved_cpus(cpu: Cpu, policy: Policy) -> set[int]:
    """These do not depend on what is allowed, so reserving them twice is harmless."""
    if isinstance(policy.reserve, str):
        if not (named := {min(cache.cpus) for cache in l3_caches(cpu)}):
            raise UnmetPolicyError(f"cannot reserve a {policy.reserve}: no L3 cache is known on this machine")
    else:
        named, present = set(policy.reserve), {*(cpu.online_cpus or ()), *(cpu.offline_cpus or ())}
        if absent := named - present:
            has = format_ranges(present, 8)
            raise UnmetPolicyError(f"cannot reserve CPUs {format_ranges(absent, 8)}: this machine has {has}")
    return named.union(*(core.cpus for core in cpu.cores if not named.isdisjoint(core.cpus)))


def drop_reserved(reserved: set[int], cpus: CpuSet, whose: str) -> CpuSet:
    if cpus and reserved.issuperset(cpus):
        raise UnmetPolicyError(f"the reserved cores leave {whose} none of its CPUs, {format_ranges(cpus, 8)}")
    return tuple(number for number in cpus if number not in reserved)


def first_threads(cpu: Cpu, cpus: CpuSet, count: int | None) -> CpuSet:
    if not count:
        return cpus
    if not cpu.cores:
        raise UnmetPolicyError("cannot choose each core's threads: this machine's cores are unknown")
    if count > (most := max(len(core.cpus) for core in cpu.cores)):
        raise UnmetPolicyError(f"cannot bind {count} threads of each core: this machine's have {most}")
    return tuple(sorted(number for core in cores_of(cpu, cpus) for number in core[:count]))


def keep_first_cores(pools: Pools, cpu_sets: Sequence[CpuSet], cpu_count: int) -> list[CpuSet]:
    """Cut shares to so many CPUs in all. Slurm reserves the last cores, and without a cgroup hides none."""
    total, shares = sum(len(slot.cpus) for slots in pools.slots for slot in slots), []
    for cpus in cpu_sets:
        cores = sorted(pools.slots_of(cpus), key=lambda slot: slot.cpus)
        shares.append(cpus_of_cores(cores[: max(len(cores) * cpu_count // total, 1)]))
    return shares


def choose_cores(pools: Pools, owned: Sequence[Sequence[Gpu]], count: int | None) -> list[CpuSet]:
    """Choose the CPUs of ranks that have these GPUs: all of the pools' cores, or `count` for each rank."""
    cpu_sets = share_cores(pools, owned)
    if not count:
        return cpu_sets
    shares = _trim(pools, cpu_sets, owned, count)
    cpu_sets = list(map(cpus_of_cores, shares))
    for cpus, ranks in choose_parts(pools, shares, owned).items():
        inside = choose_cores(pools.within(cpus), [owned[rank] for rank in ranks], count)
        for rank, own in zip(ranks, inside, strict=True):
            cpu_sets[rank] = own
    return cpu_sets


def _trim(
    pools: Pools, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]], count: int
) -> list[list[AllowedCore]]:
    """Give each rank just so many cores: the nearest of its share, or of those that the others leave."""
    if count * len(cpu_sets) > (total := pools.size(pools.everywhere)):
        raise UnmetPolicyError(
            f"{counted(len(cpu_sets), 'rank')} of {counted(count, 'core')} need {count * len(cpu_sets)},"
            f" and {total} can be used"
        )
    dealt = [sorted(pools.slots_of(cpus), key=_by_kind) for cpus in cpu_sets]
    shares = [
        (_beside(pools, slots, own) if any(gpu.near for gpu in own) else slots)[:count]
        for slots, own in zip(dealt, owned, strict=True)
    ]
    free = {slot for slots in pools.slots for slot in slots}.difference(*shares)

    def top_up(share: list[AllowedCore], candidates: Iterable[AllowedCore]) -> None:
        share += list(islice(filter(free.__contains__, candidates), count - len(share)))
        free.difference_update(share)

    for share, slots, own in zip(shares, dealt, owned, strict=True):
        # A rank moves in beside its GPU only if all of its cores fit there.
        near = _beside(pools, _in_group(free, slots[0]), own) if len(share) < count else []
        top_up(share, near if len(share) + len(near) >= count else slots)
    for rank, (share, slots) in enumerate(zip(shares, dealt, strict=True)):
        if len(share) < count:
            top_up(share, pools.nearest_to(slots[0], _in_group(free, slots[0])))
        if len(share) < count:
            raise UnmetPolicyError(
                f"rank {rank} needs {count} cores, and its processor group has {len(share)}"
            )
    return _close_up(pools, shares)


def _beside(pools: Pools, slots: Iterable[AllowedCore], own: Sequence[Gpu]) -> list[AllowedCore]:
    """List the cores that lie in the GPUs' nodes, nearest first, and for each GPU in turn."""
    slots, queues = sorted(slots), []
    for near in map(set, dict.fromkeys(gpu.near for gpu in own)):
        of_node = pools.node_cpus(near)
        inside = ((slot.kind, slot.cpus[0] not in near, slot) for slot in slots if slot.cpus[0] in of_node)
        queues.append([slot for *_, slot in sorted(inside)])
    return list(dict.fromkeys(slot for turn in zip_longest(*queues) for slot in turn if slot))


def _close_up(pools: Pools, shares: list[list[AllowedCore]]) -> list[list[AllowedCore]]:
    """Move the shares within each last-level cache to its first cores. Their distances stay as they are."""
    rank_of = {slot: rank for rank, share in enumerate(shares) for slot in share}
    moved: list[list[AllowedCore]] = [[] for _ in shares]
    for slots in pools.slots:
        for cache in grouped(slots, lambda slot: slot.last_cache).values():
            ranks = [rank_of[slot] for slot in cache if slot in rank_of]
            for rank, slot in zip(sorted(ranks, key=ranks.index), cache, strict=False):
                moved[rank].append(slot)
    return moved


def _in_group(slots: Iterable[AllowedCore], home: AllowedCore) -> list[AllowedCore]:
    return [slot for slot in slots if slot.group == home.group]


def _by_kind(slot: AllowedCore) -> int:
    return slot.kind
