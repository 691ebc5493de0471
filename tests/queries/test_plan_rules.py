"""The rules of a plan, on every recorded machine, with random cpusets."""

import json
import random
from collections import Counter
from functools import cache
from operator import le

import pytest

from support import detected, recording, recording_names
from support.fabric import NAMES, answers
from support.systems import document_of, gpu, with_accelerators
from sysdetect import Accelerator, NetworkAdapter
from sysdetect._formats.snapshots.document import to_json
from sysdetect.plugin import parse_cpu_list

MACHINES = [(kind, name) for kind in ("cpu", "rocm") for name in recording_names(kind)]
MACHINES += [("fabric", name) for name in NAMES]


def spread(numbers):
    return max(numbers) - min(numbers)


def check(system, ranks):
    plan, cpu = system.plan(ranks), system.cpu
    allowed = set(cpu.allowed_cpus)
    cores = {frozenset(core.cpus) & allowed for core in cpu.cores} - {frozenset()}
    cores = cores or {frozenset([number]) for number in allowed}
    core_of = {number: core for core in cores for number in core}
    owned = [{core_of[number] for number in share.cpus} for share in plan.ranks]
    node_of = {number: node.id for node in reversed(cpu.numa_nodes) for number in node.cpus}
    users = Counter(core for own in owned for core in own)
    assert [share.rank for share in plan.ranks] == list(range(ranks))
    for share, own in zip(plan.ranks, owned, strict=True):
        assert own
        assert (set(share.cpus), share.core_count) == (set().union(*own), len(own))
        assert share.numa_nodes == tuple(sorted({node_of[n] for n in share.cpus if n in node_of}))
    assert max(users.values()) == -(-ranks // len(cores))
    assert any("share cores" in note for note in plan.notes) == (ranks > len(cores))

    devices = {f"{h.name}.{n}": d for h in system.enum_dev_type() for n, d in enumerate(h.devices)}
    gpus = {name: device for name, device in devices.items() if isinstance(device, Accelerator)}
    if gpus:
        uses = Counter(name for share in plan.ranks for name in share.gpu_names)
        assert (uses.keys(), uses.total()) == (gpus.keys(), max(ranks, len(gpus)))
        assert spread(uses.values()) <= 1
        assert spread([len(share.gpus) for share in plan.ranks]) <= 1
        assert ranks != len(gpus) or [share.gpu_names for share in plan.ranks] == [(name,) for name in gpus]
    check_cores(cpu, plan, cores, owned, gpus)
    ports = [port for port in system.devices(NetworkAdapter) if port.is_up is not False and port.pci_address]
    ports = [port for port in ports if port.rdma_name] or ports
    for share in plan.ranks:
        assert bool(share.nics) == bool(ports)
        assert set(share.nics) <= {port.pci_address for port in ports}
    return plan


def check_cores(cpu, plan, cores, owned, gpus):
    def cpus_near(gpu):
        return {node.id: node.cpus for node in cpu.numa_nodes}.get(gpu.numa_node) or gpu.local_cpus or ()

    @cache
    def within(numbers):
        return frozenset(core for core in cores if not core.isdisjoint(numbers))

    homes, bounds = [], []
    for share in plan.ranks:
        near = {number for name in share.gpu_names for number in cpus_near(gpus[name])}
        sockets = [number for s in cpu.sockets if near & set(s.cpus) for number in s.cpus]
        homes.append(within(frozenset(near) or cpu.online_cpus))
        bounds.append(within(tuple(sockets) or cpu.online_cpus))
    is_far = [not home & own for home, own in zip(homes, owned, strict=True)]
    # Another node of the socket is no cause for a note, once ranks that are near have all of the GPU's.
    taken = set().union(*(home & own for home, own in zip(homes, owned, strict=True)))
    is_moved = [
        home and home <= taken and own <= bound for home, own, bound in zip(homes, owned, bounds, strict=True)
    ]
    assert all(map(le, is_far, map(bool, is_moved))) or any("far from a GPU" in note for note in plan.notes)
    # Where every node has a core for each rank that wants it, nothing excuses a far rank.
    if any(len(home) < sum(bool(home & other) or not other for other in homes) for home in {*homes}):
        return
    is_within_nodes = len(set(map(len, owned))) == 1 and all(len(s.numa_nodes) == 1 for s in plan.ranks)
    assert not any(is_far) or (is_within_nodes and all(map(le, is_far, map(bool, is_moved))))
    assert all(own <= bound for own, bound in zip(owned, bounds, strict=True))
    assert set().union(*owned) == set().union(*bounds)
    if len(cpu.core_kinds) > 1 and len({*homes}) == 1:
        # No share is so much stronger than another that it could give up a core and still be stronger.
        worth = {core: 0.6**n for n, kind in enumerate(cpu.core_kinds) for core in within(kind.cpus)}
        strengths = [sum(map(worth.get, own)) for own in owned]
        for own, strength in zip(owned, strengths, strict=True):
            assert strength - min(map(worth.get, own)) <= min(strengths) + 1e-9
    if len(cpu.core_kinds) < 2:
        for bound in set(bounds):
            assert spread([len(own) for own, its in zip(owned, bounds, strict=True) if its == bound]) <= 1
        for size, bound in set(zip(map(len, owned), bounds, strict=True)):
            assert all(len(other) <= size + 1 or len(other & bound) <= 1 for other in owned)
    l3s = [cache for cache in cpu.caches if cache.level == 3]
    for parts in (cpu.numa_nodes, l3s) if not gpus and len(cpu.core_kinds) < 2 else ():
        groups = {within(part.cpus) for part in parts} - {frozenset()}
        is_even = len(set(map(len, groups))) == 1 and sum(map(len, groups)) == len(cores)
        if is_even and len(owned) % len(groups) == 0:
            assert all(any(own <= group for group in groups) for own in owned)


@pytest.mark.parametrize(("kind", "name"), MACHINES)
@pytest.mark.parametrize("step", [8, pytest.param(1, marks=pytest.mark.thorough)])
def test_the_rules_hold(kind, name, step):
    document, chance = json.loads(to_json(detected(kind, name))), random.Random(name)
    if not document["device_types"]["cpu"]["devices"]:  # Only its GPUs were recorded.
        document["device_types"]["cpu"] = document_of(recording("cpu", "x86_64-epyc_7451"))["device_types"][
            "cpu"
        ]
    cpu = document["device_types"]["cpu"]["devices"][0]
    whole = with_accelerators(document)
    for ranks in {1, 2, 3, 4, *range(step, 65, step)}:
        check(whole, ranks)
    for _ in range(24 // step):
        online = cpu["online_cpus"]
        start, size = chance.randrange(len(online)), chance.randint(1, len(online))
        cpu["allowed_cpus"] = sorted(chance.choice([chance.sample(online, size), online[start:][:size]]))
        nodes = (
            chance.choices(cpu["numa_nodes"], k=chance.randrange(7))
            if kind == "cpu" and cpu["numa_nodes"]
            else []
        )
        added = [gpu(numa_node=node["id"], local_cpus=node["local_cpus"]) for node in nodes]
        system = with_accelerators(document, acme=added)
        for ranks in (chance.randint(1, 8), chance.randint(1, 64)):
            assert check(system, ranks) == system.plan(ranks)


@pytest.mark.parametrize("name", ["summit-v100x6", "xe8640-h100x4"])
def test_beside_hwloc_distrib(name):
    system, recorded = detected("fabric", name), answers(name)
    cpus_of = {node["id"]: set(parse_cpu_list(node["local_cpus"])) for node in recorded["memory_nodes"]}
    near = {address: cpus_of[recorded["pci_devices"][address]["numa_node"]] for address in recorded["gpus"]}
    far_of_theirs = 0
    for ranks, theirs in recorded["hwloc_distrib"].items():
        plan = system.plan(int(ranks))
        far = [
            sum(
                any(near[gpu].isdisjoint(own) for gpu in s.gpus)
                for s, own in zip(plan.ranks, sets, strict=True)
            )
            for sets in ([share.cpus for share in plan.ranks], map(parse_cpu_list, theirs))
        ]
        print(f"{name}, {ranks} ranks: {far[0]} of ours are far from a GPU, and {far[1]} of hwloc's")
        # Four nodes have a GPU, and hold half of the cores.
        assert far[0] == (int(ranks) // 2 if name == "xe8640-h100x4" and int(ranks) % 8 == 0 else 0)
        far_of_theirs += far[1]
    assert far_of_theirs or name == "summit-v100x6"
