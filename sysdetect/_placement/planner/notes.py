"""Which rules a plan breaks, and why."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import ceil

from ..._core.base.cpu_list import format_ranges
from ..._core.base.groups import grouped
from ..._core.base.text import counted
from ..._queries.join import cpu_of, unlisted_cards_of
from ..._system import System
from .gpus import Gpu
from .policy import Policy
from .pools import AllowedCore, Pools

CpuSets = Sequence[Collection[int]]
Owned = Sequence[Sequence[Gpu]]

_VGA_CLASS = 0x0300


def notes_on(
    system: System, pools: Pools, cpu_sets: CpuSets, owned: Owned, policy: Policy, *, needs_masks: bool = True
) -> tuple[str, ...]:
    cores = [pools.slots_of(cpus) for cpus in cpu_sets]
    return (
        *_on_cores(system, pools, len(cores)),
        *_on_missing_plugins(system),
        *_on_gpus(owned),
        *on_nearness(pools, cpu_sets, owned, is_cut=bool(policy.cores_per_rank)),
        *(() if policy.cores_per_rank else _on_balance(pools, cores)),
        *_on_straddling(pools, cores, owned),
        *(on_masks(owned) if needs_masks else ()),
    )


def _on_cores(system: System, pools: Pools, ranks: int) -> Iterator[str]:
    cores, cpu = pools.size(pools.everywhere), cpu_of(system)
    if ranks > cores:
        yield f"there are more ranks ({ranks}) than cores ({cores}), so ranks share cores"
    if not cpu.cores:
        yield "the cores are unknown, so each CPU counts as one"
    if cpu.cpu_quota and cpu.cpu_quota < min(cores, ranks):
        yield f"a quota holds all {ranks} ranks to the time of {cpu.cpu_quota:g} CPUs"


def on_shared_cores(pools: Pools, cpu_sets: CpuSets) -> Iterator[str]:
    users = Counter(slot for cpus in cpu_sets for slot in pools.slots_of(cpus))
    if ranks := [
        n for n, cpus in enumerate(cpu_sets) if any(users[slot] > 1 for slot in pools.slots_of(cpus))
    ]:
        yield f"ranks {format_ranges(ranks)} share cores, as the launcher gave them no whole ones"


def _on_missing_plugins(system: System) -> Iterator[str]:
    for plugin, cards in grouped(unlisted_cards_of(system), lambda card: card.missing_plugin).items():
        # One card with a display is most often a desktop's or laptop's own.
        if plugin and (cards[1:] or not cards[0].is_of_class(_VGA_CLASS)):
            yield f"no rank gets the {counted(len(cards), 'card')} whose plugin is missing; install {plugin}"


def note_unseen_cards(system: System) -> Iterator[str]:
    if cards := [
        c for c in unlisted_cards_of(system) if c.has_untold_driver and not (c.hidden_by or c.missing_plugin)
    ]:
        yield f"no rank gets the {counted(len(cards), 'card')} that no runtime saw in hwloc's file"


def _on_gpus(owned: Owned) -> Iterator[str]:
    uses = Counter(gpu for own in owned for gpu in own if gpu.device.kind == own[0].device.kind)
    for counts, what in ((map(len, owned), "ranks have {} GPUs"), (uses.values(), "GPUs have {} ranks")):
        if len(different := set(counts)) > 1:
            yield f"{what.format(_span(different))}, as {len(owned)} ranks and {len(uses)} GPUs do not divide"


def on_nearness(pools: Pools, cpu_sets: CpuSets, owned: Owned, *, is_cut: bool = False) -> Iterator[str]:
    """Name the ranks that are far from a GPU. Another node of its socket will do, once its own is taken."""
    near = {gpu: pools.node_cpus(gpu.near) for own in owned for gpu in own}
    well_used: set[int] = set()
    for cpus, own in zip(cpu_sets, owned, strict=True):
        well_used.update(*(near[gpu].intersection(cpus) for gpu in own))
    # Cut shares leave cores idle that are too few for one more rank.
    misused = set[int]().union(*cpu_sets if is_cut else near.values()) - well_used
    far = defaultdict(list)
    for rank, (cpus, own) in enumerate(zip(cpu_sets, owned, strict=True)):
        for place in _distant_places(pools, cpus, [near[gpu] for gpu in own]):
            if why := _why_far(pools, cpus, place, misused):
                far[why].append(rank)
    for why, ranks in far.items():
        yield f"{_ranks(ranks, 'is', 'are each')} far from a GPU: {why}"
    if not all(near.values()) and pools.node_count > 1:
        yield "the system does not tell which CPUs are near each GPU"


def _distant_places(pools: Pools, cpus: Collection[int], places: list[set[int]]) -> list[set[int]]:
    """Pick the known places of a rank's GPUs in which it has no CPU, unless it has too few cores for all."""
    distant = [place for place in places if place and place.isdisjoint(cpus)]
    is_beside_one = any(not place.isdisjoint(cpus) for place in places)
    return [] if distant and is_beside_one and len(pools.slots_of(cpus)) < len(places) else distant


def _why_far(pools: Pools, cpus: Collection[int], place: set[int], misused: set[int]) -> str | None:
    if not (slots := pools.slots_of(place)):
        return "the job may use no CPU near it"
    if any(slot.cpus[0] in misused for slot in slots):
        return "other ranks have the CPUs near it"
    if len({slot.socket for slot in (*slots, *pools.slots_of(cpus))}) > 1:
        return "its socket has too few cores"
    return None


def _on_balance(pools: Pools, cores: Sequence[Sequence[AllowedCore]]) -> Iterator[str]:
    cause = "each keeps to its GPUs' sockets"
    if pools.group_count > 1:
        cause = "a share keeps within a processor group"
    if max(sizes := list(map(len, cores))) > min(sizes) + 1:
        yield f"ranks have {_span(sizes)} cores, as {cause}"
    used = {slot for own in cores for slot in own}
    sockets = {slot.socket for slot in used}
    if idle := sum(slot.socket in sockets and slot not in used for slots in pools.slots for slot in slots):
        yield f"{idle} cores are idle, as {cause}"


def _on_straddling(pools: Pools, cores: Sequence[Sequence[AllowedCore]], owned: Owned) -> Iterator[str]:
    """Name the ranks that lie in more sockets, nodes or caches than their size needs."""
    told: set[int] = set()
    for level, parts in (("socket", "sockets"), ("node", "NUMA nodes"), ("last_cache", "last-level caches")):
        sizes = Counter(getattr(slot, level) for slots in pools.slots for slot in slots)
        ranks = []
        for rank, own in enumerate(cores):
            spanned = {getattr(slot, level) for slot in own}
            # A large share must span caches, and one more does no harm.
            is_strict = level != "last_cache" or len(own) <= min(sizes.values())
            needed = ceil(len(own) / min(sizes[part] for part in spanned))
            if is_strict and len(spanned) > needed and rank not in told:
                ranks.append(rank)
        if ranks:
            told.update(ranks)
            have_several = level == "socket" and all(len(owned[rank]) > 1 for rank in ranks)
            why = "their GPUs do" if have_several else f"{len(cores)} shares do not fit into them"
            yield f"{_ranks(ranks, 'straddles', 'straddle')} {parts}, as {why}"


def on_masks(owned: Owned) -> Iterator[str]:
    if unnamed := dict.fromkeys(gpu.name for own in owned for gpu in own if not gpu.device.mask_names):
        named = (
            ", ".join(unnamed) if len(unnamed) < 5 else f"{next(iter(unnamed))} and {len(unnamed) - 1} more"
        )
        yield f"no mask is known to select {named}, so each rank must pick its own"


def _ranks(ranks: Collection[int], singular: str, plural: str) -> str:
    return (
        f"ranks {format_ranges(ranks)} {plural}" if len(set(ranks)) > 1 else f"rank {min(ranks)} {singular}"
    )


def _span(counts: Collection[int]) -> str:
    return f"{min(counts)} to {max(counts)}"
