"""Sharing out cores, GPUs and network adapters among ranks. docs/placement.md has the rules."""

from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex

import attrs

from ..._core.base.cpu_list import MAX_CPUS
from ..._core.base.errors import InputError
from ..._core.base.typed import as_integer
from ..._core.model.answers import Plan
from ..._core.model.devices import Accelerator, NetworkAdapter
from ..._queries.completeness import require_all
from ..._queries.cpus import allowed_cpus
from ..._system import System
from .gpus import Gpu, spare_gpus, visible_gpus
from .job import Given, Job
from .layout import share_out
from .notes import note_unseen_cards
from .policy import Policy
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
    visible = visible_gpus(system) if gpus is None else gpus
    everything = Given(allowed_cpus(cpu), (*visible, *spare_gpus(system)))
    cpu_sets, owned, notes = share_out(system, Job([everything] * ranks), policy)
    described = Shares(system, policy, cpu_sets, owned)
    shares = [described.describe(rank, ranks, visible, own) for rank, own in enumerate(owned)]
    notes += tuple(dict.fromkeys(note for share in shares for note in share.notes))
    notes += tuple(note_unseen_cards(system))
    shares = [attrs.evolve(share, notes=()) if share.notes else share for share in shares]
    return Assignment(Plan(ranks=tuple(shares), notes=notes), visible, owned)
