"""Sharing out cores, GPUs and network adapters among ranks. docs/placement.md has the rules."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ..._core.base.cpu_list import MAX_CPUS
from ..._core.base.errors import InputError
from ..._core.base.text import counted
from ..._core.model.answers import Plan
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Accelerator, NetworkAdapter
from ..._queries.completeness import require_all
from ..._queries.cpus import allowed_cpus
from ..._queries.hardware import Hardware
from .cores import share_cores
from .gpus import Gpu, deal_by_cpus, deal_gpus, plannable_gpus, visible_gpus
from .limits import cut_dealt, reserved_cpus, without
from .notes import notes_on
from .policy import Policy
from .pools import CpuSet, Pools
from .shares import Shares


class Dealt(NamedTuple):
    """A plan, with the GPUs that it names."""

    plan: Plan
    visible: Sequence[Gpu]
    owned: Sequence[Sequence[Gpu]]


def plan(
    hardware: Hardware, cpu: Cpu, ranks: int, policy: Policy, gpus: Sequence[Gpu] | None = None
) -> Dealt:
    require_all(hardware, Accelerator, NetworkAdapter)
    if type(ranks) is not int or not 0 < ranks <= MAX_CPUS:
        raise InputError(f"a plan is for 1 to {MAX_CPUS} ranks, not {ranks!r}")
    pools = Pools(hardware, without(reserved_cpus(cpu, policy), allowed_cpus(cpu), "the job"))
    visible = visible_gpus(hardware) if gpus is None else gpus
    cpu_sets, owned = deal(hardware, pools, visible, ranks, policy)
    described = Shares(hardware, policy, cpu_sets, owned)
    shares = [described.of(rank, ranks, visible, own) for rank, own in enumerate(owned)]
    notes = notes_on(hardware, pools, cpu_sets, owned, policy)
    notes += tuple(dict.fromkeys(note for share in shares for note in share.notes))
    bare = [card for card in hardware.unlisted_cards if not (card.hidden_by or card.missing_plugin)]
    if hardware.inventory.host.origin and bare:
        notes += (f"no rank gets the {counted(len(bare), 'card')} that no runtime saw in hwloc's file",)
    shares = [attrs.evolve(share, notes=()) if share.notes else share for share in shares]
    return Dealt(Plan(ranks=tuple(shares), notes=notes), visible, owned)


def deal(
    hardware: Hardware, pools: Pools, visible: Sequence[Gpu], ranks: int, policy: Policy
) -> tuple[list[CpuSet], list[list[Gpu]]]:
    """Choose each rank's CPUs and devices. The cores follow the GPUs, and other accelerators the cores."""
    devices = plannable_gpus(hardware, visible, ranks, policy.gpus_per_rank)
    gpus = [gpu for gpu in devices if gpu.device.kind == "gpu"] or devices
    owned = [own[: policy.gpus_per_rank] for own in deal_gpus(hardware, pools, gpus, ranks)]
    cpu_sets = cores_for(pools, owned, policy)
    further = deal_by_cpus(hardware, cpu_sets, [device for device in devices if device not in gpus])
    return cpu_sets, [own + more for own, more in zip(owned, further, strict=True)]


def cores_for(pools: Pools, owned: Sequence[Sequence[Gpu]], policy: Policy) -> list[CpuSet]:
    cpu_sets = share_cores(pools, owned)
    return cut_dealt(pools, cpu_sets, owned, policy.cores_per_rank) if policy.cores_per_rank else cpu_sets
