"""A rank's share of its node: from its launch, the hardware, and what its fellow ranks hold.

What the user told the launcher stands, and what it did unasked is ours to improve. A rank leaves the CPUs
that it was given only where every rank's holding is known.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from .._core.model.answers import Share
from .._system import System
from .holding import Holding, from_json, given_to, has_common_gpus, holding_of, known_cpu_sets, to_json
from .launch import Launch, Masks
from .partial import plan_for_some
from .planner.gpus import Gpu, visible_gpus
from .planner.job import Job, Layout
from .planner.layout import share_out
from .planner.policy import Policy
from .planner.pools import CpuSet
from .planner.shares import Shares

# Tells the other ranks of a launch one holding, and gives that of each rank that takes part.
Meet = Callable[[Launch, Any], Mapping[int, Any]]


class Placement(NamedTuple):
    share: Share
    gpus: Sequence[Gpu]


class _Seat(NamedTuple):
    """One rank's row of a layout."""

    layout: Layout
    row: int
    # The GPUs that the rank is to see, in order.
    shown: Sequence[Gpu]
    # The ranks of the node, with those of the launchers beside this one.
    rank_count: int
    # How many ranks must be assumed to use its CPUs, where it stays unbound.
    sharers: int


def place(system: System, launch: Launch, policy: Policy, meet: Meet) -> Placement:
    """Raises `UnmetPolicyError`."""
    visible = visible_gpus(system)
    placed = [gpu for gpu in visible if str(gpu.index) in launch.placed_devices]
    seat = _find_seat(system, launch, placed or visible, policy, meet)
    rank, rank_count = launch.placed_as or (launch.rank, seat.rank_count)
    is_kept = launch.keeps_gpus or placed or seat.shown == visible
    shares = Shares(system, policy, seat.layout.cpu_sets, seat.layout.owned)
    share = shares.describe(seat.row, rank_count, visible, None if is_kept else seat.shown, seat.sharers)
    notes = () if launch.placed_as else (*seat.layout.notes, *share.notes)
    return Placement(attrs.evolve(share, rank=rank, notes=notes), seat.layout.owned[seat.row])


def _find_seat(system: System, launch: Launch, gpus: Sequence[Gpu], policy: Policy, meet: Meet) -> _Seat:
    if not launch.outer:
        return _plan_seat(system, launch, gpus, policy, meet)
    outer = _find_outer_seat(system, launch, launch.outer, gpus, policy, meet)
    share = outer.layout.cpu_sets[outer.row]
    # Each rank's device must stay visible.
    if outer.shown and not (launch.picks_device and len(outer.shown) < launch.ranks <= len(gpus)):
        gpus = outer.shown
    limit = share if outer.rank_count > 1 else launch.outer.pool
    seat = _plan_seat(system, launch := _move_into(launch, share), gpus, policy, meet, limit)
    # To bind the ranks of a launcher that stays unbound could pile them on another launcher's.
    if outer.sharers > 1 and launch.cpus == share and not policy.needs_binding:
        layout = seat.layout._replace(cpu_sets=[share] * len(seat.layout.cpu_sets))
        seat = seat._replace(layout=layout, sharers=outer.sharers * launch.ranks)
    return seat._replace(rank_count=launch.ranks * outer.rank_count)


def _plan_seat(
    system: System, launch: Launch, gpus: Sequence[Gpu], policy: Policy, meet: Meet, limit: CpuSet = ()
) -> _Seat:
    """`limit` holds the CPUs beyond which no rank may be moved, if there is an outer launch."""
    own = holding_of(system, launch, gpus, policy)
    holdings, are_all = _gather_holdings(system, launch, gpus, own, policy, meet)
    if are_all:
        job = _make_job(launch, list(holdings.values()), limit)
        layout, row, is_unbound = share_out(system, job, policy), launch.rank, False
    else:
        layout, row, is_unbound = plan_for_some(system, launch, holdings, policy)
    shown = gpus if launch.picks_device and layout.owned[row] else layout.owned[row]
    return _Seat(layout, row, shown, launch.ranks, launch.ranks if is_unbound else 1)


def _find_outer_seat(
    system: System, launch: Launch, outer: Launch, gpus: Sequence[Gpu], policy: Policy, meet: Meet
) -> _Seat:
    """Find the share of the launcher itself. The policy's numbers are for the innermost ranks."""
    has_launchers_gpus = launch.masks in (Masks.COMMON, Masks.INHERITED) and not launch.keeps_gpus
    to_deal = gpus if has_launchers_gpus and outer.ranks > 1 else []
    return _find_seat(system, outer, to_deal, Policy(reserve=policy.reserve), meet)


def _move_into(launch: Launch, share: CpuSet) -> Launch:
    """Let a launcher's share take the place of its own CPUs."""
    if launch.is_bound or launch.cpus != launch.pool:
        return launch._replace(pool=share)
    return launch._replace(cpus=share, pool=share, cpus_of_ranks=[share] * len(launch.cpus_of_ranks))


def _gather_holdings(
    system: System, launch: Launch, gpus: Sequence[Gpu], own: Holding, policy: Policy, meet: Meet
) -> tuple[dict[int, Holding], bool]:
    """Work out the ranks' holdings where the variables settle them, and else ask. Tells if those are all."""
    if launch.ranks == 1:
        return {0: own}, True
    cpu_sets = known_cpu_sets(system, launch, own.given.cpus)
    # Where each program takes the GPU of its rank, only a trade can bring it nearer, and that needs all.
    wants_trade = launch.may_trade_cpus and own.given.keeps_gpus and len(set(cpu_sets)) > 1
    is_alike = has_common_gpus(system, launch) and not (launch.is_mixed and launch.place)
    if cpu_sets and is_alike and not wants_trade:
        rows = (given_to(system, launch, rank, cpus, gpus, policy) for rank, cpus in enumerate(cpu_sets))
        return {rank: own._replace(given=given, may_trade=False) for rank, given in enumerate(rows)}, True
    # The ranks of a task farm come and go, so what they hold now says nothing of those that follow.
    if cpu_sets and not launch.place:
        return {launch.rank: own}, False
    told = from_json(meet(launch, to_json(own)), (*own.given.gpus, *gpus))
    holdings = {rank: holding for rank, holding in told.items() if holding.terms == own.terms}
    return holdings, bool(launch.place) and len(holdings) == launch.ranks


def _make_job(launch: Launch, holdings: Sequence[Holding], limit: CpuSet) -> Job:
    ranks = [holding.given for holding in holdings]
    if all(holding.is_default for holding in holdings):
        pool = set[int]().union(*{holding.pool for holding in holdings})
        cpus = tuple(sorted(pool.intersection(limit or pool)))
        return Job([given._replace(cpus=cpus) for given in ranks], is_launched=True)
    is_lone_binding = launch.ranks == 1 and (launch.is_bound or ranks[0].cpus != holdings[0].pool)
    return Job(
        ranks,
        is_launched=True,
        is_bound=is_lone_binding or len({given.cpus for given in ranks}) > 1,
        may_trade_cpus=all(holding.may_trade for holding in holdings),
        cpu_count=launch.cpu_count,
    )
