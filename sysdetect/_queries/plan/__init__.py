"""Sharing out cores, GPUs and network adapters among ranks. docs/placement.md has the rules."""

from collections.abc import Iterable, Sequence

from ..._base.cpu_list import MAX_CPUS
from ..._base.errors import InputError
from ..._base.units import counted
from ..._model.cpu import Cpu
from ..._model.devices import Peripheral
from ..._model.plan import Plan, Share
from ..cpus import allowed_cpus
from ..hardware import Hardware
from .adapters import share_adapters
from .cores import share_cores
from .gpus import Gpu, deal_by_cpus, deal_gpus, masks_for, plannable_gpus, visible_gpus
from .notes import notes_on
from .pools import Pools

CpuSet = tuple[int, ...]


def plan(hardware: Hardware, cpu: Cpu, ranks: int) -> Plan:
    if type(ranks) is not int or not 0 < ranks <= MAX_CPUS:
        raise InputError(f"a plan is for 1 to {MAX_CPUS} ranks, not {ranks!r}")
    pools, visible = Pools(hardware, allowed_cpus(cpu)), visible_gpus(hardware)
    cpu_sets, owned = deal(hardware, pools, plannable_gpus(hardware, visible, ranks), ranks)
    shares = shares_of(hardware, cpu_sets, owned, visible)
    notes = notes_on(hardware, pools, cpu_sets, owned)
    if hardware.inventory.host.origin and (bare := [c for c in hardware.unlisted_cards if not c.hidden_by]):
        notes += (f"no rank gets the {counted(len(bare), 'card')} that no runtime saw in hwloc's file",)
    return Plan(ranks=shares, notes=notes)


def deal(
    hardware: Hardware, pools: Pools, devices: Sequence[Gpu], ranks: int
) -> tuple[list[CpuSet], list[list[Gpu]]]:
    """Choose each rank's CPUs and devices. The cores follow the GPUs, and other accelerators the cores."""
    gpus = [gpu for gpu in devices if gpu.device.kind == "gpu"] or devices
    owned = deal_gpus(hardware, pools, gpus, ranks)
    cpu_sets = share_cores(pools, owned)
    further = deal_by_cpus(hardware, cpu_sets, [device for device in devices if device not in gpus])
    return cpu_sets, [own + more for own, more in zip(owned, further, strict=True)]


def shares_of(
    hardware: Hardware, cpu_sets: Sequence[CpuSet], owned: Sequence[Sequence[Gpu]], visible: Sequence[Gpu]
) -> tuple[Share, ...]:
    """Describe the ranks that have these CPUs and GPUs, and give them the nearest adapters."""
    cpu, ports = hardware.cpu, hardware.fabric
    node_of = {number: node.id for node in reversed(cpu.numa_nodes) for number in node.cpus}
    core_of = {number: core.cpus for core in cpu.cores for number in core.cpus}
    nodes = [sorted({node_of[number] for number in cpus if number in node_of}) for cpus in cpu_sets]
    at_node = {node.id: Peripheral(numa_node=node.id) for node in cpu.numa_nodes}
    anywhere = [Peripheral()]
    anchors: list[Iterable[Peripheral]] = [
        [gpu.device for gpu in own] or [at_node[node] for node in own_nodes] or anywhere
        for own, own_nodes in zip(owned, nodes, strict=True)
    ]
    adapters = share_adapters(cpu, ports, anchors)
    return tuple(
        Share(
            rank=rank,
            cpus=cpus,
            core_count=len({core_of.get(number, number) for number in cpus}),
            numa_nodes=tuple(nodes[rank]),
            gpus=tuple(gpu.device.pci_address for gpu in own),
            gpu_names=tuple(gpu.name for gpu in own),
            nics=tuple(adapters[rank]),
            nic_names=tuple(port.name for nic in adapters[rank] for port in ports[nic] if port.name),
            environment=masks_for(own, visible),
        )
        for rank, (cpus, own) in enumerate(zip(cpu_sets, owned, strict=True))
    )
