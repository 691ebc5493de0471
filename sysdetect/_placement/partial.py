"""Placing ranks that do not know what all of their fellows hold.

Whichever of them meet, in however many groups, no bound ranks come to share a core and no GPU is lost. A
bound rank stays within its CPUs. An unbound one takes its row of a plan that every rank works out alike, or
stays unbound. A group deals among itself only the GPUs that its ranks would each have had alone.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import attrs

from .._core.base.cpu_list import format_ranges
from .._core.base.record import merged
from .._core.model.devices import Accelerator
from .._queries.join import cpu_of, cpus_near
from .._system import System
from .holding import Holding, has_common_gpus
from .launch import Launch
from .planner.gpus import Gpu, plannable_gpus
from .planner.job import Given, Job, Layout
from .planner.layout import share_out
from .planner.limits import drop_reserved, reserved_cpus
from .planner.matching import deal_by_cpus
from .planner.policy import Policy
from .planner.pools import CpuSet, Pools


def plan_for_some(
    system: System, launch: Launch, holdings: Mapping[int, Holding], policy: Policy
) -> tuple[Layout, int, bool]:
    """Give a layout of these ranks, this one's row in it, and whether it stays unbound."""
    own, row = holdings[launch.rank], list(holdings).index(launch.rank)
    plan_on = cache(lambda cpus: _plan_by_cards(system, launch, cpus, policy))
    rows = {
        rank: each.given._replace(cpus=plan_on(each.given.cpus)[rank]) if each.is_unbound else each.given
        for rank, each in holdings.items()
    }
    job = Job(_settle_gpus(system, launch, rows, policy), is_launched=True, is_bound=True)
    cpu_sets, owned, _ = share_out(system, job, policy)
    stays_unbound = own.is_unbound and not (
        policy.needs_binding or _is_beside(system, cpu_sets[row], owned[row])
    )
    if stays_unbound:
        free = drop_reserved(reserved_cpus(cpu_of(system), policy), own.given.cpus, "the job")
        cpu_sets = [free if n == row else cpus for n, cpus in enumerate(cpu_sets)]
    notes = [_explain(launch, holdings)] if stays_unbound or own.is_default else []
    return Layout(cpu_sets, owned, tuple(notes)), row, stays_unbound


def _plan_by_cards(system: System, launch: Launch, cpus: CpuSet, policy: Policy) -> Sequence[CpuSet]:
    """Plan as if the ranks had the bus's cards in order. All ranks see those, whatever their masks."""
    pools, cards = Pools(system, cpus), []
    for card in system.host.pci_cards or ():
        near = cpus_near(system, card)
        if card.claimed_by and not (near and pools.sockets_of(near).isdisjoint(pools.sockets_of(cpus))):
            cards.append(Gpu(str(card.pci_address), merged(Accelerator(), card), near))
    job = Job([Given(cpus, tuple(cards[: launch.gpu_count]))] * launch.ranks, cpu_count=launch.cpu_count)
    return share_out(system, job, policy._replace(gpus_per_rank=None)).cpu_sets


def _settle_gpus(system: System, launch: Launch, rows: Mapping[int, Given], policy: Policy) -> list[Given]:
    own = rows[launch.rank]
    is_common = has_common_gpus(system, launch) and all(given.gpus == own.gpus for given in rows.values())
    if own.keeps_gpus or not is_common:
        return [own._replace(keeps_gpus=True)] if len(rows) == 1 else list(rows.values())
    by_number = _deal_by_number(
        system, plannable_gpus(own.gpus, launch.ranks, policy.gpus_per_rank), launch.ranks
    )
    owned = [by_number[rank] for rank in rows]
    if launch.place:  # In a task farm, a later task of the same number may come alone.
        owned = deal_by_cpus(
            system, [given.cpus for given in rows.values()], [g for gpus in owned for g in gpus]
        )
    return [Given(given.cpus, tuple(gpus), True) for given, gpus in zip(rows.values(), owned, strict=True)]


def _deal_by_number(system: System, devices: Sequence[Gpu], ranks: int) -> list[list[Gpu]]:
    gpus = [
        attrs.evolve(g, device=attrs.evolve(g.device, is_spare=None)) if g.device.is_spare else g
        for g in devices
    ]
    # A rank or two beyond the GPUs are often servers at either end, and in turn each other rank gets its own.
    if 0 < len(gpus) < ranks and ranks % len(gpus):
        return [[gpus[rank % len(gpus)]] for rank in range(ranks)]
    return deal_by_cpus(system, [()] * ranks, gpus)


def _is_beside(system: System, cpus: CpuSet, gpus: Sequence[Gpu]) -> bool:
    pools = Pools(system, cpus)
    sockets = pools.sockets_of(number for gpu in gpus for number in gpu.near)
    return not sockets or pools.sockets_of(cpus) == sockets


def _explain(launch: Launch, holdings: Mapping[int, Holding]) -> str:
    if not launch.place:
        return "a rank stays unbound where its GPUs are not those that a plan gives its number"
    absent = format_ranges(set(range(launch.ranks)) - holdings.keys(), 8)
    return f"some ranks keep the launcher's CPUs, as nothing shows what these ranks hold: {absent}"
