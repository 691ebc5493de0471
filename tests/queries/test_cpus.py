"""Looking up CPUs by their place."""

import json

import pytest

import sysdetect
from support import cli, recording, trees
from support.fabric import answers
from support.systems import document_of, gpu, loaded, with_accelerators, with_cpu
from sysdetect.plugin import parse_cpu_list


def cpus(root, *words, status=0):
    result = cli("--sysroot", root, "cpus", *words, status=status)
    return result.stderr if status else result.stdout.strip()


def test_conditions_narrow_the_allowed_cpus(tree):
    root = tree(trees.server() | {"/proc/self/status": "Cpus_allowed_list: 1-5,8-9"})
    assert cpus(root) == "1-5,8-9"
    assert cpus(root, "node=0") == "1-3,8-9"
    assert cpus(root, "socket=1") == "4-5"
    assert cpus(root, "node=0", "--one-per-core") == "1-3,8"
    assert "no allowed CPU meets node=0 socket=1" in cpus(root, "node=0", "socket=1", status=1)
    assert cpus(tree(trees.hybrid()), "kind=0", "--one-per-core") == "0,2,4,6,8,10"


def test_numbers_are_the_systems_own():
    root = recording("fabric", "summit-v100x6")
    nodes = {node["id"]: node["local_cpus"] for node in answers("summit-v100x6")["memory_nodes"]}
    assert cpus(root, "node=8") == cpus(root, "near=cuda.3") == cpus(root, "socket=8") == nodes[8]
    assert "there is no NUMA node 1; this machine has 0,8" in cpus(root, "node=1", status=2)
    result = cli("--sysroot", root, "get", "cpu.numa_nodes.1.cpus")
    assert tuple(map(int, result.stdout.split())) == parse_cpu_list(nodes[8])
    assert "position 1 is NUMA node 8" in result.stderr


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("nodes=0", "did you mean 'node'"),
        ("node=x", "there is no NUMA node 'x'"),
        ("node", "with a value"),
        ("kind=-1", "there is no core kind -1"),
        ("near=cpu.0", "is no peripheral"),
        ("near=cuda.x", "TYPE.INDEX"),
        ("near=cdua.0", "did you mean 'cuda'"),
    ],
)
def test_a_wrong_condition(word, cause, tree):
    assert cause in cpus(tree(trees.server()), word, status=2)


def test_near_a_device(tree):
    system = with_accelerators(
        document_of(tree(trees.server())),
        acme=[gpu(uuid="a", numa_node=1), gpu(numa_node=5, local_cpus=[0, 1]), gpu()],
        other=[gpu(uuid="a")],
    )
    first = system.device_types["acme"].devices[0]
    for near in (first, "acme", "other.0", system.physical_devices[0], system.physical_devices[0].views[1]):
        assert system.cpus(near=near, one_per_core=True) == (4, 5, 6, 7)
    assert system.cpus(near="acme.1") == (0, 1)
    with pytest.raises(sysdetect.NoDeviceError, match=r"does not report which CPUs are near acme\.2"):
        system.cpus(near="acme.2")
    assert with_accelerators(document_of(tree(trees.server(1, 1))), a=[gpu()]).cpus(near="a.0") == (0, 1)


def test_what_is_unknown_is_not_guessed():
    system = loaded(with_cpu(online_cpus=[0, 1]))
    for condition in ({"socket": 0}, {"one_per_core": True}):
        with pytest.raises(sysdetect.NoDeviceError, match="are unknown"):
            system.cpus(**condition)


def test_a_cpus_place(tree):
    system = sysdetect.detect("cpu", sysroot=tree(trees.server()))
    place = system.cpu_place(13)
    assert (place.core.cpus, place.numa_node.id, place.socket.cpus[0]) == ((5, 13), 1, 4)
    assert [(cache.level, len(cache.cpus)) for cache in place.caches] == [(1, 2), (1, 2), (2, 2), (3, 8)]
    assert sysdetect.detect("cpu", sysroot=tree(trees.hybrid())).cpu_place(12).core_kind.core_count == 8
    with pytest.raises(sysdetect.InputError, match="CPU 16 is not among the online ones, 0-15"):
        system.cpu_place(16)


@pytest.mark.parametrize(
    ("files", "nodes"),
    [
        (trees.cgroup_v2("/job", {"job/cpuset.mems.effective": "1", "cpuset.mems.effective": "0-1"}), [1]),
        ({"/proc/self/status": "Mems_allowed_list:\t0"}, [0]),
        ({}, None),
    ],
)
def test_allowed_nodes(files, nodes, tree):
    text = cli("--sysroot", tree(trees.server() | files), "--json").stdout
    assert json.loads(text)["device_types"]["cpu"]["devices"][0]["allowed_nodes"] == nodes
