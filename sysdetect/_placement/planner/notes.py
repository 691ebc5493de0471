"""Which rules a plan breaks, and why."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import ceil

from ..._core.base.cpu_list import format_ranges
from ..._core.base.groups import grouped
from ..._core.base.installation import how_to_install
from ..._core.base.text import counted
from ..._queries.join import cpu_of, unlisted_cards_of
from ..._system import System
from .gpus import Gpu
from .job import Job, Layout
from .policy import Policy
from .pools import AllowedCore, Pools

Cores = Sequence[Sequence[AllowedCore]]
Owned = Sequence[Sequence[Gpu]]

_VGA_CLASS = 0x0300


def notes_on(system: System, pools: Pools, job: Job, layout: Layout, policy: Policy) -> tuple[str, ...]:
    """A binding that stands is the user's choice, so only its grave faults get a note."""
    cores, owned = [pools.slots_of(cpus) for cpus in layout.cpu_sets], layout.owned
    if job.is_bound:
        return *_on_shared_cores(cores), *_on_nearness(pools, job, layout)
    were_dealt = all(given.gpus == job.ranks[0].gpus and not given.keeps_gpus for given in job.ranks)
    return (
        *_on_cores(system, pools, len(cores)),
        *_on_missing_plugins(system),
        *(_on_gpus(owned) if were_dealt else ()),
        *_on_nearness(pools, job, layout),
        *(_on_kinds(cores) if policy.cores_per_rank else _on_balance(pools, cores)),
        *_on_straddling(pools, cores, owned),
    )


def _on_cores(system: System, pools: Pools, ranks: int) -> Iterator[str]:
    cores, cpu = pools.size(pools.everywhere), cpu_of(system)
    if ranks > cores:
        yield f"there are more ranks ({ranks}) than cores ({cores}), so ranks share cores"
    if not cpu.cores:
        yield "the cores are unknown, so each CPU counts as one"
    if cpu.cpu_quota and cpu.cpu_quota < min(cores, ranks):
        yield f"a quota holds all {ranks} ranks to the time of {cpu.cpu_quota:g} CPUs"


def _on_shared_cores(cores: Cores) -> Iterator[str]:
    users = Counter(slot for own in cores for slot in own)
    if ranks := [rank for rank, own in enumerate(cores) if any(users[slot] > 1 for slot in own)]:
        yield f"ranks {format_ranges(ranks)} share cores, as the launcher gave them none of their own"


def _on_missing_plugins(system: System) -> Iterator[str]:
    for plugin, cards in grouped(unlisted_cards_of(system), lambda card: card.missing_plugin).items():
        # One card with a display is most often a desktop's or laptop's own.
        if plugin and (cards[1:] or not cards[0].is_of_class(_VGA_CLASS)):
            lack = f"no rank gets the {counted(len(cards), 'card')} whose plugin is missing"
            yield f"{lack}; {how_to_install(plugin)}"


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


def _on_nearness(pools: Pools, job: Job, layout: Layout) -> Iterator[str]:
    """Name the ranks that are far from a GPU. Another node of its socket will do, once its own is taken."""
    rows = list(zip(layout.cpu_sets, layout.owned, strict=True))
    near = {gpu: pools.node_cpus(gpu.near) for own in layout.owned for gpu in own}
    well_used = {number for cpus, own in rows for gpu in own for number in near[gpu].intersection(cpus)}
    misused = set[int]().union(*layout.cpu_sets) - well_used
    far, strays = defaultdict(list), []
    for rank, (cpus, own) in enumerate(rows):
        places = [near[gpu] for gpu in own]
        reasons = [
            _why_far(pools, job, cpus, place, misused) for place in _distant_places(pools, cpus, places)
        ]
        for why in filter(None, reasons):
            far[why].append(rank)
        is_judged = own and all(places) and not (any(reasons) or job.is_bound)
        if is_judged and pools.sockets_of(cpus) - pools.sockets_of(set[int]().union(*places)):
            strays.append(rank)
    for why, ranks in far.items():
        yield f"{_ranks(ranks, 'is', 'are each')} far from a GPU: {why}"
    if strays:
        yield f"{_ranks(strays, 'has', 'each have')} cores on another socket, as its GPUs' socket has too few"
    if not all(near.values()) and pools.node_count > 1:
        yield "the system does not report which CPUs are near each GPU"


def _distant_places(pools: Pools, cpus: Collection[int], places: list[set[int]]) -> list[set[int]]:
    """Pick the known places of a rank's GPUs in which it has no CPU, unless it has too few cores for all."""
    distant = [place for place in places if place and place.isdisjoint(cpus)]
    is_beside_one = any(not place.isdisjoint(cpus) for place in places)
    return [] if distant and is_beside_one and len(pools.slots_of(cpus)) < len(places) else distant


def _why_far(pools: Pools, job: Job, cpus: Collection[int], place: set[int], misused: set[int]) -> str | None:
    is_on_its_socket = not pools.sockets_of(cpus).isdisjoint(pools.sockets_of(place))
    if job.is_bound:
        return None if is_on_its_socket else "the launcher has bound it to another socket"
    if not pools.slots_of(place):
        return None if is_on_its_socket and job.is_launched else "the job may use no CPU near it"
    if not misused.isdisjoint(place):
        return "other ranks have the CPUs near it"
    return None if is_on_its_socket else "its socket has too few cores"


def _on_kinds(cores: Cores) -> Iterator[str]:
    if len({tuple(sorted(slot.kind for slot in own)) for own in cores}) > 1:
        yield "ranks have different kinds of core, as there are too few of the fastest kind"


def _on_balance(pools: Pools, cores: Cores) -> Iterator[str]:
    cause = "each keeps to its GPUs' sockets"
    if pools.group_count > 1:
        cause = "a share keeps within a processor group"
    used, strengths = set[AllowedCore]().union(*cores), [sum(slot.strength for slot in own) for own in cores]
    if max(strengths) - min(strengths) > max(slot.strength for slot in used):
        yield f"ranks have {_span(list(map(len, cores)))} cores, as {cause}"
    sockets = {slot.socket for slot in used}
    if idle := sum(slot.socket in sockets and slot not in used for slots in pools.slots for slot in slots):
        yield f"{idle} cores are idle, as {cause}"


def _on_straddling(pools: Pools, cores: Cores, owned: Owned) -> Iterator[str]:
    """Name the ranks that lie in more sockets, nodes or caches than their size needs."""
    told: set[int] = set()
    for level, parts in (("socket", "sockets"), ("node", "NUMA nodes"), ("last_cache", "last-level caches")):
        sizes = Counter(getattr(slot, level) for slots in pools.slots for slot in slots)
        straddlers = defaultdict(list)
        for rank, own in enumerate(cores):
            spanned = {getattr(slot, level) for slot in own}
            # A large share must span caches, and one more does no harm.
            is_strict = level != "last_cache" or len(own) <= min(sizes.values())
            needed = ceil(len(own) / min(sizes[part] for part in spanned))
            if is_strict and len(spanned) > needed and rank not in told:
                told.add(rank)
                firsts = (slot for gpu in owned[rank] for slot in pools.slots_of(gpu.near)[:1])
                straddlers[len({getattr(slot, level) for slot in firsts}) > 1].append(rank)
        for do_gpus_straddle, ranks in straddlers.items():
            where = " beside their GPUs" if any(gpu.near for own in owned for gpu in own) else ""
            why = "their GPUs do" if do_gpus_straddle else f"{len(cores)} shares do not fit into them{where}"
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
