"""A rank's share of its node, from its launch and the hardware alone.

What the user told the launcher stands, what it did unasked is ours to improve, and the rest follows.
Each rank works out the same table of all ranks' CPUs and GPUs, and takes its own row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from .._core.base.groups import grouped
from .._core.model.answers import Share
from .._queries.cpus import allowed_cpus, cores_of
from .._queries.join import cpu_of
from .._system import System
from .given_gpus import is_given_a_part, nearest_gpus, table_of_gpus
from .launch import Launch
from .planner import cores_for, deal
from .planner.cores import share_cores
from .planner.gpus import (
    Gpu,
    assign_evenly,
    deal_by_cpus,
    distance_table,
    plannable_gpus,
    require_gpus,
    visible_gpus,
)
from .planner.limits import drop_reserved, reserved_cpus, trim_launcher_cpus
from .planner.notes import notes_on, on_masks, on_nearness, on_shared_cores
from .planner.policy import Policy
from .planner.pools import CpuSet, Pools
from .planner.shares import Shares


class Placement(NamedTuple):
    share: Share
    gpus: Sequence[Gpu]


class _Table(NamedTuple):
    cpu_sets: Sequence[CpuSet]
    owned: Sequence[Sequence[Gpu]]
    row: int
    # The GPUs that the rank is to see, in order.
    shown: Sequence[Gpu]
    notes: tuple[str, ...]
    # The ranks of the node, with those of the launchers beside this one.
    rank_count: int


def place(system: System, launch: Launch, policy: Policy) -> Placement:
    """Raises `UnmetPolicyError`."""
    visible = visible_gpus(system)
    placed = [gpu for gpu in visible if str(gpu.index) in launch.placed_devices]
    table = _table(system, launch, placed or visible, policy)
    owned, row = list(table.owned), table.row
    if not {*owned[row]} <= {*table.shown}:  # The table was a guess, and the rank's own mask is none.
        owned[row] = table.shown
    rank, rank_count = launch.placed_as or (launch.rank, table.rank_count)
    is_kept = launch.keeps_gpus or placed or table.shown == visible
    shares = Shares(system, policy, table.cpu_sets, owned)
    share = shares.describe(row, rank_count, visible, None if is_kept else table.shown)
    notes = () if launch.placed_as else (*table.notes, *share.notes)
    return Placement(attrs.evolve(share, rank=rank, notes=notes), owned[row])


def _table(system: System, launch: Launch, gpus: Sequence[Gpu], policy: Policy) -> _Table:
    launch, gpus, beside = _within_outer(system, launch, gpus, policy)
    (whole_pool, given), reserved = _given_cpus(system, launch), reserved_cpus(cpu_of(system), policy)
    pools = Pools(system, pool := drop_reserved(reserved, whole_pool, "the job"))
    cpu_sets: Sequence[CpuSet] = [drop_reserved(reserved, cpus, f"rank {n}") for n, cpus in enumerate(given)]
    is_given = launch.has_own_gpus and launch.ranks > 1
    launch = launch._replace(
        has_own_gpus=is_given and (bool(launch.gpus_of_ranks) or is_given_a_part(system, gpus))
    )
    owned, row, shown = _settled_gpus(system, launch, gpus, bool(given), policy.gpus_per_rank)

    if not cpu_sets and owned is None:
        cpu_sets, owned = deal(system, pools, gpus, launch.ranks, policy)
        notes, shown = notes_on(system, pools, cpu_sets, owned, policy), owned[row]
    elif owned is not None and not cpu_sets:
        cpu_sets = cores_for(pools, owned, policy)
        notes = notes_on(system, pools, cpu_sets, owned, policy, needs_masks=False)
    else:
        if owned is None:
            owned = _gpus_for_cpus(system, launch, cpu_sets, gpus, policy.gpus_per_rank)
            notes, shown = tuple(on_masks([owned[row]] if launch.has_own_gpus else owned)), owned[row]
        elif launch.may_trade_cpus and len(owned) == len(cpu_sets) and all(owned):
            notes, cpu_sets = (), _swap_cpus_toward_gpus(system, cpu_sets, owned)
        else:
            notes, owned, row = (), _with_row_moved(owned, row, launch), launch.rank
        if policy.gpus_per_rank is not None:
            owned = _nearest_few(system, cpu_sets, owned, policy.gpus_per_rank)
            shown = shown if launch.picks_device and owned[row] else owned[row]
        cpu_sets = _split_shared_cpu_sets(system, cpu_sets, owned)
        notes = (*on_nearness(pools, cpu_sets, owned), *notes)
        if policy.cores_per_rank:
            cpu_sets = trim_launcher_cpus(pools, cpu_sets, owned, policy.cores_per_rank)
        notes = (*on_shared_cores(pools, cpu_sets), *notes)
    if launch.cpu_count and launch.cpu_count < len(pool) and not policy.cores_per_rank:
        cpu_sets = [
            _first_cores(system, cpus, len(cpus) * launch.cpu_count // len(pool)) for cpus in cpu_sets
        ]
    return _Table(cpu_sets, owned, row, shown, notes, launch.ranks * beside)


def _settled_gpus(
    system: System, launch: Launch, gpus: Sequence[Gpu], has_cpus: bool, each: int | None
) -> tuple[Sequence[Sequence[Gpu]] | None, int, Sequence[Gpu]]:
    """Find each rank's GPUs, where the launch leaves no choice; this rank's row; and what it is to see."""
    if launch.has_own_gpus:
        require_gpus(len(gpus), 1, each)
        if has_cpus and launch.has_nearest_gpus and not launch.picks_device:
            return None, launch.rank, gpus
        owned, row = table_of_gpus(system, launch, gpus)
        owned[row] = list(gpus) if {*owned[row]} == {*gpus} else owned[row]
        require_gpus(len({gpu for own in owned for gpu in own}), len(owned) if gpus else 0, each)
        # Ranks that have their CPUs keep the GPUs that are nearest to those.
        return (owned, row, gpus) if has_cpus else ([own[:each] for own in owned], row, gpus[:each])
    if gpus and launch.picks_device and each != 0:
        require_gpus(len(gpus), launch.ranks, each)
        # The first of each is the device of its rank.
        owned = [list(gpus[rank % len(gpus) :: launch.ranks][: each or 1]) for rank in range(launch.ranks)]
        return owned, launch.rank, gpus
    return None, launch.rank, gpus


def _within_outer(
    system: System, launch: Launch, gpus: Sequence[Gpu], policy: Policy
) -> tuple[Launch, Sequence[Gpu], int]:
    """Narrow a launch to its launcher's own share. Also counts the launchers that share the node."""
    if not (outer := launch.outer):
        return launch, gpus, 1
    if outer.ranks == 1:
        pool, cpu_sets = _given_cpus(system, outer)
        own, shown, count = cpu_sets[0] if cpu_sets else pool, gpus, 1
    else:
        to_deal = [] if launch.has_own_gpus or launch.keeps_gpus else gpus
        # The policy's numbers are for the innermost ranks.
        table = _table(system, outer, to_deal, Policy(reserve=policy.reserve))
        own, shown, count = table.cpu_sets[table.row], table.shown or gpus, table.rank_count
    # Each rank's device must stay visible.
    if launch.picks_device and len(shown) < launch.ranks <= len(gpus):
        shown = gpus
    if launch.cpus == launch.pool or not launch.are_cpus_asked:
        launch = launch._replace(cpus=own, pool=own)
    return launch, shown, count


def _given_cpus(system: System, launch: Launch) -> tuple[CpuSet, Sequence[CpuSet]]:
    """Find the CPUs that the ranks have together; and each rank's own, if those stand."""
    cpu = cpu_of(system)
    limit = set(cpu.online_cpus or ()).intersection(cpu.cpuset or cpu.online_cpus or ())
    own = tuple(number for number in launch.cpus if number in limit) or allowed_cpus(cpu)
    pool = tuple(number for number in launch.pool if number in limit) or own
    is_asked = launch.are_cpus_asked
    if is_asked is None:  # Open MPI's own binding is to one core, node or socket.
        parts = (part.cpus for parts in (cpu.cores, cpu.numa_nodes, cpu.sockets) for part in parts)
        is_asked = len(own) > 1 and all({*own} != {*cpus}.intersection(pool) for cpus in parts)
    if launch.ranks == 1 and launch.cpus_of_ranks and is_asked:
        return pool, [own]
    if own == pool or not is_asked:
        return pool, ()
    table = [tuple(number for number in cpus if number in limit) for cpus in launch.cpus_of_ranks]
    if table and all(table) and table[launch.rank] == own:
        return (own, ()) if len(set(table)) == 1 else (pool, table)
    # The others cannot be seen. If shares like this one fill the pool, those are theirs.
    cores, size = cores_of(cpu, pool), len(cores_of(cpu, own))
    blocks = [tuple(sorted(sum(cores[n : n + size], ()))) for n in range(0, len(cores), size)]
    if len(blocks) == launch.ranks and own in blocks:
        blocks.remove(own)
        blocks.insert(launch.rank, own)
        return pool, blocks
    return pool, [own if rank == launch.rank else () for rank in range(launch.ranks)]


def _gpus_for_cpus(
    system: System, launch: Launch, cpu_sets: Sequence[CpuSet], gpus: Sequence[Gpu], each: int | None
) -> Sequence[Sequence[Gpu]]:
    if gpus and launch.has_own_gpus and launch.has_nearest_gpus:
        owned = nearest_gpus(system, launch, cpu_sets, gpus)
        require_gpus(len(owned[launch.rank]), 1, each)
        require_gpus(len({gpu for own in owned for gpu in own}), len(owned), each)
        return owned
    usable = plannable_gpus(system, gpus, launch.ranks, each)
    # Without the others' CPUs, only the order of the ranks keeps their GPUs apart.
    return deal_by_cpus(system, cpu_sets if all(cpu_sets) else [()] * launch.ranks, usable)


def _nearest_few(
    system: System, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]], each: int
) -> list[list[Gpu]]:
    kept = []
    for cpus, own in zip(cpu_sets, owned, strict=True):
        (distances,) = distance_table(system, [cpus], [gpu.near for gpu in own])
        nearest = sorted(range(len(own)), key=lambda n: (own[n].device.kind != "gpu", distances[n]))
        kept.append([own[n] for n in sorted(nearest[:each])])
    return kept


def _swap_cpus_toward_gpus(
    system: System, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]]
) -> Sequence[CpuSet]:
    """Deal the same CPU sets again, if that brings ranks nearer to their GPUs."""
    gpus = list(dict.fromkeys(gpu for own in owned for gpu in own))
    distances = [
        dict(zip(gpus, row, strict=True)) for row in distance_table(system, cpu_sets, [g.near for g in gpus])
    ]
    groups = list(grouped(range(len(owned)), lambda rank: tuple(owned[rank])).values())
    if len(set(map(len, groups))) > 1:
        groups = [[rank] for rank in range(len(owned))]
    costs = [[sum(row[gpu] for gpu in owned[group[0]]) for group in groups] for row in distances]
    columns = assign_evenly(costs)
    before = sum(costs[rank][column] for column, group in enumerate(groups) for rank in group)
    if sum(costs[row][column] for row, column in enumerate(columns)) >= before:
        return cpu_sets
    takers = [iter(group) for group in groups]
    return [
        cpus
        for _, cpus in sorted(
            (next(takers[column]), cpus) for column, cpus in zip(columns, cpu_sets, strict=True)
        )
    ]


def _with_row_moved(owned: Sequence[Sequence[Gpu]], row: int, launch: Launch) -> Sequence[Sequence[Gpu]]:
    """Make a table by rank. Where its rows are not the ranks', only this rank's GPUs are known."""
    if row == launch.rank and len(owned) == launch.ranks:
        return owned
    return [owned[row] if rank == launch.rank else [] for rank in range(launch.ranks)]


def _split_shared_cpu_sets(
    system: System, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]]
) -> list[CpuSet]:
    """Share out each CPU set that several ranks were given."""
    shares = list(cpu_sets)
    for cpus, ranks in grouped(range(len(cpu_sets)), cpu_sets.__getitem__).items():
        if cpus and len(ranks) > 1:
            parts = share_cores(Pools(system, cpus), [owned[rank] if all(owned) else [] for rank in ranks])
            for rank, own in zip(ranks, parts, strict=True):
                shares[rank] = own
    return shares


def _first_cores(system: System, cpus: CpuSet, count: int) -> CpuSet:
    """Keep the first cores of a share. Slurm reserves the last ones, and without a cgroup hides none."""
    cores = cores_of(cpu_of(system), cpus)
    return tuple(sorted(sum(cores[: max(count // len(cores[0]), 1)], ()))) if cores else ()
