"""With `run`, no bound ranks come to share a core, no GPU is lost, and no requested binding is cut.

That holds over random launches, whichever ranks are missing, late or unable to meet.
"""

import random
from itertools import combinations
from typing import NamedTuple

import attrs
import pytest

from support.launchers import place_all
from sysdetect import Accelerator, Core, Cpu, DeviceType, Machine, NumaNode, PciCard, Socket, System
from sysdetect._placement.launch import read_launch
from sysdetect._placement.launchers import Process

MASK = "CUDA_VISIBLE_DEVICES"


class Rank(NamedTuple):
    cpus: tuple[int, ...]
    gpus: list[int]
    system: System
    lineage: list[Process]


def make_machine(chance):
    """Two sockets of two nodes, and GPUs on any of them. Each two CPUs are one core."""
    size = 2 * chance.choice([2, 3, 4])
    cpus = tuple(range(4 * size))
    cpu = Cpu(
        online_cpus=cpus,
        cores=tuple(Core(cpus=cpus[n : n + 2]) for n in cpus[::2]),
        numa_nodes=tuple(NumaNode(id=n, cpus=cpus[n * size :][:size]) for n in range(4)),
        sockets=tuple(Socket(cpus=cpus[n * 2 * size :][: 2 * size]) for n in range(2)),
    )
    nodes = chance.choices(range(4), k=chance.choice([1, 2, 4, 6]))
    return cpu, [
        Accelerator(kind="gpu", pci_address=f"0000:0{n}:00.0", numa_node=node) for n, node in enumerate(nodes)
    ]


def system_with(cpu, cards, own, entries):
    devices = [
        attrs.evolve(cards[n], mask_names={MASK: entry}) for n, entry in zip(own, entries, strict=True)
    ]
    hidden = [card for n, card in enumerate(cards) if n not in own]
    on_bus = [
        PciCard(class_code=0x30200, pci_address=c.pci_address, numa_node=c.numa_node, claimed_by=("gpus",))
        for c in cards
    ]
    handles = {
        "processor": DeviceType(name="processor", count=1, status="ok", message="", devices=(cpu,)),
        "gpus": DeviceType(
            name="gpus", count=0, status="ok", message="", devices=devices, hidden_devices=hidden
        ),
    }
    return System(host=Machine(pci_cards=on_bus), device_types=handles)


def choose_cpus(chance, cpu, count, binding):
    if binding == "none":
        return [chance.choice([cpu.online_cpus, cpu.sockets[1].cpus])] * count
    if binding == "blocks":
        size = len(cpu.cores) // count * 2
        return chance.sample([cpu.online_cpus[n * size :][:size] for n in range(count)], count)
    parts = chance.choice([cpu.cores, cpu.numa_nodes, cpu.sockets])
    return [parts[rank % len(parts)].cpus for rank in range(count)]


def choose_gpus(chance, card_count, count):
    every = list(range(card_count))
    order = chance.sample(every, card_count)
    return chance.choice(
        [
            [every] * count,
            [sorted(order[: chance.randint(1, card_count)])] * count,
            [[order[rank % card_count]] for rank in range(count)],
            [sorted(chance.sample(every, chance.randint(1, max(card_count - 1, 1)))) for _ in range(count)],
        ]
    )


def make_launch(chance):
    """Give each rank as its launcher leaves it, and whether their CPUs are a binding that the user wants."""
    (cpu, cards), count = make_machine(chance), chance.randint(2, 6)
    launcher = chance.choice(["srun", "Open MPI", "mpiexec"])
    binding = chance.choice(["none", "blocks", "parts", *["default"] * (launcher == "Open MPI")])
    cpu_sets, gpu_sets = choose_cpus(chance, cpu, count, binding), choose_gpus(chance, len(cards), count)
    pool = cpu_sets[0] if binding == "none" or chance.random() < 0.2 else cpu.online_cpus
    is_starter_seen, has_cgroup, ranks = chance.random() < 0.8, chance.random() < 0.5, []
    for rank, (cpus, gpus) in enumerate(zip(cpu_sets, gpu_sets, strict=True)):
        entries = [str(n) for n in (range(len(gpus)) if launcher == "srun" and has_cgroup else gpus)]
        variables = {MASK: ",".join(entries)}
        if launcher == "srun":
            variables |= step_variables(rank, cpu_sets, gpu_sets)
        elif launcher == "mpiexec":
            variables |= {"MPI_LOCALRANKID": str(rank), "MPI_LOCALNRANKS": str(count)}
        else:
            variables |= {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": str(count)}
            variables |= {"OMPI_MCA_orte_bound_at_launch": "1"} if binding != "none" else {}
            variables |= {"OMPI_MCA_hwloc_base_binding_policy": binding} if binding != "default" else {}
        # Only Open MPI binds its ranks outside its own CPUs.
        starter = Process(
            {"A": "b"}, pool if launcher == "Open MPI" or binding == "none" else cpu.online_cpus, pid=9
        )
        lineage = [Process(variables, cpus), *[starter] * is_starter_seen]
        ranks.append(Rank(cpus, gpus, system_with(cpu, cards, gpus, entries), lineage))
    return ranks, binding in ("blocks", "parts")


def step_variables(rank, cpu_sets, gpu_sets):
    variables = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_ID": "0",
        "SLURM_LOCALID": str(rank),
        "SLURM_STEP_TASKS_PER_NODE": str(len(cpu_sets)),
        "SLURM_CPU_BIND_TYPE": "mask_cpu:",
        "SLURM_CPU_BIND_LIST": ",".join(hex(sum(1 << n for n in cpus)) for cpus in cpu_sets),
        "SLURM_GPUS_ON_NODE": str(len(set().union(*gpu_sets))),
    }
    is_bound = any(gpus != gpu_sets[0] for gpus in gpu_sets)
    return variables | ({"SLURMD_TRES_BIND": "gpu:mask_gpu:1"} if is_bound else {})


def choose_groups(chance, count):
    """Split the ranks that use `run` into those that meet. A late rank is alone, as is one in a container."""
    if chance.random() < 0.3:
        return [list(range(count))]
    fates = chance.choices(["missing", "alone", "here", "there"], [1, 1, 4, 1], k=count)
    together = [[rank for rank in range(count) if fates[rank] == place] for place in ("here", "there")]
    return [*filter(None, together), *([rank] for rank in range(count) if fates[rank] == "alone")]


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(8, 40))]
)
def test_the_floor_holds(seed):
    for number in range(40):
        chance = random.Random(f"{seed} {number}")
        ranks, is_asked = make_launch(chance)
        groups = choose_groups(chance, len(ranks))
        shares = place_all([(rank.system, read_launch(rank.lineage, [MASK])) for rank in ranks], groups)
        after = [
            (share.cpus, seen_gpus(rank, share)) if any(n in group for group in groups) else rank[:2]
            for n, (rank, share) in enumerate(zip(ranks, shares, strict=True))
        ]
        # Two groups that see neither each other nor their launcher take a common socket for a binding.
        is_split = sum(len(group) > 1 for group in groups) > 1 and len(ranks[0].lineage) == 1
        seems_bound = is_split and ranks[0].cpus != ranks[0].system.cpu.online_cpus
        check_floor([rank[:2] for rank in ranks], after, is_asked, seems_bound)


def seen_gpus(rank, share):
    entries = rank.lineage[0].environment[MASK].split(",")
    return [rank.gpus[entries.index(e)] for e in share.environment.get(MASK, ",".join(entries)).split(",")]


def check_floor(before, after, is_asked, seems_bound):
    (old_cpus, old_gpus), (new_cpus, new_gpus) = zip(*before, strict=True), zip(*after, strict=True)
    assert set().union(*new_gpus) == set().union(*old_gpus)
    is_crowded = any(2 * old_cpus.count(cpus) > len(cpus) for cpus in old_cpus)
    for first, second in combinations(range(len(before)), 2):
        if set(new_cpus[first]) & set(new_cpus[second]):
            # They shared before, and either one has not been bound any tighter, or there is no room.
            assert set(old_cpus[first]) & set(old_cpus[second])
            is_one_as_it_was = new_cpus[first] == old_cpus[first] or new_cpus[second] == old_cpus[second]
            assert is_one_as_it_was or is_crowded or seems_bound or len(set(old_cpus)) > 1
    if is_asked and len(set(old_cpus)) > 1:
        assert set().union(*new_cpus) == set().union(*old_cpus)
        if len(set(old_cpus)) == len(old_cpus):
            assert sorted(new_cpus) == sorted(old_cpus)
