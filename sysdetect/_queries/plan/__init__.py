"""Sharing out cores, GPUs and network adapters among ranks. docs/placement.md has the rules."""

from collections.abc import Iterator
from functools import cache

from ..._base.cpu_list import MAX_CPUS, format_ranges
from ..._base.errors import InputError
from ..._model.cpu import Cpu
from ..._model.devices import Peripheral
from ..._model.plan import Plan, Share
from ..cpus import allowed_cpus
from ..hardware import Hardware
from ..physical import PhysicalDevice
from .adapters import share_adapters, usable_ports
from .cores import share_cores
from .gpus import gpus_per_rank, masks_for, ranks_per_gpu
from .matching import match_gpus
from .pools import UNKNOWN, Pools


def plan(hardware: Hardware, cpu: Cpu, accelerators: list[PhysicalDevice], ranks: int) -> Plan:
    if type(ranks) is not int or not 0 < ranks <= MAX_CPUS:
        raise InputError(f"a plan is for 1 to {MAX_CPUS} ranks, not {ranks!r}")
    # Where there are GPUs and other accelerators, the cores follow the GPUs, and the others the cores.
    gpus = [device for device in accelerators if device.combined.kind == "gpu"] or accelerators
    others = [] if gpus is accelerators else [d for d in accelerators if d.combined.kind != "gpu"]
    pools, near = Pools(cpu), [hardware.cpus_near(gpu.combined) for gpu in gpus]
    reach_of = cache(lambda *own: pools.reach_of([number for gpu in own for number in near[gpu]]))
    reaches = [reach_of(gpu) for gpu in range(len(gpus))]
    if not gpus:
        owned: list[list[int]] = [[]] * ranks
    elif ranks < len(gpus):
        owned = gpus_per_rank(hardware, gpus, reaches, ranks)
    else:
        owned = [
            [gpu] for gpu, count in enumerate(ranks_per_gpu(pools, reaches, ranks)) for _ in range(count)
        ]
    gpu_nodes = [sorted({reaches[gpu].of_nodes for gpu in own} - {()}) for own in owned]
    cores = share_cores(pools, [reach_of(*own) for own in owned], gpu_nodes)
    cpu_sets = [tuple(sorted(number for slot in slots for number in slot.cpus)) for slots in cores]
    nodes = [sorted({slot.node for slot in slots}) for slots in cores]

    ports = usable_ports(hardware)
    if gpus:
        adapters = share_adapters(cpu, ports, [gpu.combined for gpu in gpus], owned)
    else:  # The last place serves cores whose node is unknown.
        places = [*(Peripheral(numa_node=node.id) for node in cpu.numa_nodes), Peripheral()]
        adapters = share_adapters(cpu, ports, places, nodes)
    further = match_gpus(hardware, cpu_sets, others) if others else [[]] * ranks
    devices = [
        [*(gpus[n] for n in own), *(others[n] for n in more)]
        for own, more in zip(owned, further, strict=True)
    ]
    shares = tuple(
        Share(
            rank=rank,
            cpus=cpu_sets[rank],
            core_count=len(cores[rank]),
            numa_nodes=tuple(cpu.numa_nodes[node].id for node in nodes[rank] if node != UNKNOWN),
            gpus=tuple(device.pci_address for device in own),
            gpu_names=tuple(str(device.views[0]) for device in own),
            nics=tuple(adapters[rank]),
            nic_names=tuple(port.name for nic in adapters[rank] for port in ports[nic] if port.name),
            environment=masks_for(hardware, own, accelerators),
        )
        for rank, own in enumerate(devices)
    )
    notes = [
        *_core_notes(cpu, pools.size(pools.everywhere), ranks),
        *_nearness_notes(cpu, shares, owned, near),
    ]
    if unnamed := [str(device.views[0]) for device in accelerators if not device.combined.mask_names]:
        notes.append(f"no mask is known to select {', '.join(unnamed)}, so each rank must pick its own")
    return Plan(ranks=shares, notes=tuple(notes))


def _core_notes(cpu: Cpu, cores: int, ranks: int) -> Iterator[str]:
    if ranks > cores:
        yield f"there are more ranks ({ranks}) than cores ({cores}), so ranks share cores"
    if not cpu.cores:
        yield "the cores are unknown, so each CPU counts as one"
    if cpu.cpu_quota and cpu.cpu_quota < cores:
        yield f"a quota holds all {cores} cores to the time of {cpu.cpu_quota:g} CPUs"


def _nearness_notes(
    cpu: Cpu, shares: tuple[Share, ...], owned: list[list[int]], near: list[tuple[int, ...]]
) -> Iterator[str]:
    allowed, places = set(allowed_cpus(cpu)), list(map(set, near))
    far: dict[str, set[int]] = {}
    for share, own in zip(shares, owned, strict=True):
        for place in (places[gpu] for gpu in own):
            if place and place.isdisjoint(share.cpus):
                barred = "the cpuset or affinity allows no CPU near it"
                why = barred if place.isdisjoint(allowed) else "its node has too few cores"
                far.setdefault(why, set()).add(share.rank)
    for why, ranks in far.items():
        who = f"ranks {format_ranges(ranks)} are each" if len(ranks) > 1 else f"rank {min(ranks)} is"
        yield f"{who} far from a GPU: {why}"
    if not all(near) and sum(bool(node.cpus) for node in cpu.numa_nodes) > 1:
        yield "the system does not tell which CPUs are near each GPU"
