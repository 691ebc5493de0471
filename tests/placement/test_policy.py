"""A policy's limits, memory and adapters in plans."""

import json
from itertools import product

import pytest
from hypothesis import given, strategies as st

import sysdetect
from support import RECORDINGS, adapters, cli, detected, recording, require, trees
from support.systems import document_of, gpu, loaded, with_accelerators, with_cpu
from sysdetect.plugin import parse_cpu_list


def machine(sockets=2, nodes=2, caches=2, cores=4, gpus=(), **more):
    """Each part holds so many of the next. A core's second thread is its first plus the number of cores."""
    total = sockets * nodes * caches * cores

    def parts(size):
        return [[*range(n, n + size), *range(total + n, total + n + size)] for n in range(0, total, size)]

    cpu = {
        "online_cpus": [*range(2 * total)],
        "cores": [{"cpus": cpus} for cpus in parts(1)],
        "caches": [{"level": 3, "kind": "unified", "cpus": cpus} for cpus in parts(cores)],
        "numa_nodes": [{"id": n, "cpus": cpus} for n, cpus in enumerate(parts(caches * cores))],
        "sockets": [{"cpus": cpus} for cpus in parts(nodes * caches * cores)],
    }
    devices = [gpu(mask_names={"M": str(n)}, **own) for n, own in enumerate(gpus)]
    return with_accelerators(json.loads(with_cpu(**cpu | more)), acme=devices)


def on_nodes(*nodes):
    return [{"numa_node": node} for node in nodes]


def cores(system, ranks, **policy):
    return [share.cpus for share in system.plan(ranks, threads_per_core=1, **policy).ranks]


def lists(text):
    return [parse_cpu_list(word) for word in text.split()]


@pytest.mark.parametrize(
    "reserve", ["core-per-l3", "0,4,8,12", " 16,20,8,12 ", [0, 4, 8, 12], range(0, 16, 4)]
)
def test_whole_cores_are_reserved(reserve):
    shares = machine(1).plan(2, reserve=reserve).ranks
    assert [share.cpus for share in shares] == lists("1-3,5-7,17-19,21-23 9-11,13-15,25-27,29-31")


def test_cores_that_the_site_has_hidden_are_not_reserved_twice():
    system = machine(1, 1, allowed_cpus=[1, 2, 3, 5, 6, 7])
    assert cores(system, 2, reserve="core-per-l3") == lists("1-3 5-7")


def test_each_gpu_has_its_own_l3_in_any_order():
    system = machine(1, 1, gpus=[{"numa_node": 0, "local_cpus": [*range(n, n + 4)]} for n in (4, 0)])
    assert cores(system, 2) == lists("4-7 0-3")
    assert cores(system, 4, cores_per_rank=1) == lists("4 5 0 1")
    assert cores(system, 1, cores_per_rank=2, gpus_per_rank=1) == lists("4-5")


def test_small_shares_move_in_beside_their_gpu():
    system = machine(gpus=on_nodes(1, 3))
    assert cores(system, 4, cores_per_rank=4) == lists("8-11 12-15 24-27 28-31")
    plan = system.plan(4, cores_per_rank=6)
    assert ([share.numa_nodes for share in plan.ranks], plan.notes) == ([(1,), (0,), (3,), (2,)], ())


def test_a_large_share_reaches_beyond_its_socket():
    plan = machine(gpus=on_nodes(0, 1)).plan(2, cores_per_rank=12)
    assert [share.core_count for share in plan.ranks] == [12, 12]
    assert "straddle sockets" in " ".join(plan.notes)


def test_few_gpus_a_rank_are_spread_over_the_machine():
    system = machine(gpus=on_nodes(0, 1, 2, 3))
    assert [s.environment["M"] for s in system.plan(2, gpus_per_rank=1).ranks] == ["0", "2"]
    (none, *_) = system.plan(4, gpus_per_rank=0).ranks
    assert (none.environment, none.gpus, none.device_index, none.core_count) == ({"M": "-1"}, (), None, 8)
    assert system.plan(2).ranks[1].device_indices == (0, 1)


@given(
    st.tuples(*(st.integers(1, most) for most in (2, 3, 2, 4))),
    st.lists(st.integers(0, 5), max_size=6),
    st.integers(1, 9),
    st.integers(1, 9),
    st.sets(st.integers(0, 47), max_size=5),
)
def test_a_count_of_cores_is_met_exactly_or_refused(shape, gpu_nodes, ranks, count, reserved):
    total = shape[0] * shape[1] * shape[2] * shape[3]
    system = machine(*shape, gpus=on_nodes(*(node % (shape[0] * shape[1]) for node in gpu_nodes)))
    reserved = {core % total for core in reserved}
    if ranks * count > total - len(reserved):
        with pytest.raises(
            sysdetect.InputError, match=f"{ranks * count}, and {total - len(reserved)} |none of"
        ):
            system.plan(ranks, cores_per_rank=count, reserve=reserved)
        return
    shares = cores(system, ranks, cores_per_rank=count, reserve=reserved)
    assert list(map(len, shares)) == [count] * ranks
    assert len(set().union(*shares) - reserved) == count * ranks


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"cores_per_rank": 9}, "4 ranks of 9 cores need 36, and 32 can be used"),
        ({"gpus_per_rank": 2}, "4 ranks of 2 GPUs need 8, and 2 can be used"),
        ({"threads_per_core": 4}, "cannot bind 4 threads of each core: this machine's have 2"),
        ({"reserve": "60-70"}, "cannot reserve CPUs 64-70: this machine has 0-63"),
        ({"reserve": "0-31"}, "leave the job none of its CPUs, 0-63"),
        ({"memory": "hbm"}, "4 NUMA nodes, 0 are usable HBM"),
        ({"nic": "ucx"}, "install the net plugin"),
        ({"cores_per_rank": 0}, "cores-per-rank takes a number from 1"),
        ({"cores_per_rank": 1.5}, "not '1.5'"),
        ({"gpus_per_rank": True}, "not 'True'"),
        ({"reserve": "0-99999999"}, "reserve takes core-per-l3 or CPUs"),
        ({"memory": "local"}, "one of bind, prefer, interleave, hbm"),
        ({"nic": ["ucx", "mpi"]}, "some of ucx,nccl,ofi"),
        ({"core_per_rank": 1}, "did you mean 'cores_per_rank'"),
    ],
)
def test_a_policy_is_refused_with_the_numbers(policy, message):
    with pytest.raises(sysdetect.SysdetectError, match=message):
        machine(gpus=on_nodes(0, 3)).plan(4, **policy)


def test_a_site_sets_the_defaults(monkeypatch):
    for name, value in {"RESERVE": "core-per-l3", "CORES_PER_RANK": "2", "PIN_THREADS": "1"}.items():
        monkeypatch.setenv(f"SYSDETECT_{name}", value)
    system = machine(1, 1)
    assert cores(system, 2) == lists("1-2 5-6")
    assert cores(system, 2, reserve="none", cores_per_rank=3) == lists("0-2 4-6")
    assert system.plan(1).ranks[0].environment == {"OMP_PLACES": "cores", "OMP_PROC_BIND": "spread"}
    assert system.plan(1, pin_threads=False).ranks[0].environment == {}
    both = system.plan(1, threads_per_core=2).ranks[0]
    assert (both.threads, both.environment["OMP_PLACES"]) == (4, "threads")
    monkeypatch.setenv("SYSDETECT_MEMORY", "lots")
    assert "SYSDETECT_MEMORY takes" in cli("plan", 1, status=2).stderr


def test_memory_lies_on_nodes_that_have_some():
    nodes = [
        {"id": 0, "cpus": [0, 2], "memory_size": 0, "distances": [10, 30, 20, 12]},
        {"id": 1, "cpus": [1, 3]},
        {"id": 2, "kind": "hbm", "local_cpus": [0, 2]},
        {"id": 3, "kind": "gpu", "local_cpus": [1, 3]},
    ]
    system = machine(1, 2, 1, 1, numa_nodes=nodes)
    assert [(s.memory_policy, s.memory_nodes) for s in system.plan(2, memory="prefer").ranks] == [
        ("prefer", (1,))
    ] * 2
    assert system.plan(1, memory="hbm").ranks[0].memory_nodes == (2,)
    with pytest.raises(sysdetect.InputError, match="no HBM is known beside CPUs 1,3"):
        system.plan(2, memory="hbm")
    assert system.plan(1).ranks[0].memory_policy is None


def cxi(bus):
    at = adapters.address(bus)
    files = adapters.function(bus, "17db:0501", "cxi_ss1") | adapters.interface("hsn0", at, 200)
    return files | trees.port("cxi", "cxi3", at)


@pytest.mark.parametrize(
    ("files", "ucx", "nccl", "ofi"),
    [
        (
            adapters.adapter(8, "InfiniBand", 200) | adapters.adapter(16, "InfiniBand", 200),
            "hca8f0:1,hca16f0:1",
            "NCCL_IB_HCA==hca8f0:1,hca16f0:1",
            "FI_VERBS_DEVICE_NAME=hca8f0",
        ),
        (
            adapters.adapter(8, "RoCE", 100),
            "hca8f0:1",
            "NCCL_IB_HCA==hca8f0:1",
            "FI_VERBS_DEVICE_NAME=hca8f0",
        ),
        (adapters.adapter(8, "Ethernet", 25), "eth8f0", "NCCL_SOCKET_IFNAME==eth8f0", "FI_TCP_IFACE=eth8f0"),
        (cxi(8), "hsn0", "NCCL_SOCKET_IFNAME==hsn0", "FI_CXI_DEVICE_NAME=cxi3"),
        (adapters.adapter(8, "Unknown", 100, "1d0f:efa1", "efa"), "hca8f0:1", None, "FI_EFA_IFACE=hca8f0"),
    ],
)
def test_each_library_gets_its_own_spelling(tree, files, ucx, nccl, ofi):
    plan = sysdetect.detect(sysroot=tree(trees.server() | files)).plan(1, nic="ucx,nccl,ofi")
    settings = [f"{name}={value}" for name, value in plan.ranks[0].environment.items()]
    assert settings == [f"UCX_NET_DEVICES={ucx}", *filter(None, [nccl]), ofi]
    assert len(plan.notes) == (nccl is None)


@pytest.mark.parametrize(("other", "is_noted"), [("mlx5_10", True), ("mlx5_2", False)])
def test_libfabrics_prefixes_are_noted_only_where_one_name_begins_another(tree, other, is_noted):
    files = trees.server()
    for node, (bus, name) in enumerate({8: "mlx5_1", 16: other}.items()):
        files |= adapters.function(bus, "15b3:1021", "mlx5_core", node=node)
        files |= adapters.rdma(name, adapters.address(bus), 400)
    notes = sysdetect.detect(sysroot=tree(files)).plan(2, nic="ofi").notes
    assert any("prefix" in note for note in notes) is is_noted


def test_a_name_that_is_anothers_prefix_has_a_note(tree):
    files = trees.server()
    for bus, name, node in ((8, "mlx5_1", 0), (16, "mlx5_10", 1)):
        files |= adapters.function(bus, "15b3:1021", "mlx5_core", node=node)
        files |= adapters.rdma(name, adapters.address(bus), 200)
    system = with_accelerators(document_of(tree(files)))
    assert "prefix" in system.plan(2, nic="ofi").notes[0]
    assert system.plan(2, nic="nccl").notes == ()


def test_the_picture_colours_each_share():
    picture = cli(
        "--sysroot", recording("fabric", "summit-v100x6"), "plan", 6, "--reserve=0", "-o", "-"
    ).stdout
    assert all(picture.count(f">rank {rank}<") > 1 for rank in range(6))
    assert "given to no rank" in picture


def test_looking_up_by_several_numbers_and_by_names():
    system = detected("fabric", "summit-v100x6")
    first, second = (node.cpus for node in system.cpu.numa_nodes[:2])
    assert system.cpus(node=[0, 8]) == first + second
    assert system.cpus(l3=1) == tuple(range(8, 16))
    for name in ("mlx5_2", "mlx5_2:1", "0035:05:00.0"):
        assert system.cpus(near=name) == second
    ask = ("--sysroot", recording("fabric", "summit-v100x6"))
    assert cli(*ask, "cpus", "l3=0,2", "node=0,8").stdout == "0-7,16-23\n"
    assert "did you mean 'mlx5_" in cli(*ask, "cpus", "near=mlx5_9", status=2).stderr
    assert "at 0000:4e:00.0" in cli(*ask, "cpus", "near=4e:00.0", status=2).stderr
    lines = cli(*ask, "select", "type=net", "near=cuda.4").stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["mlx5_2:1", "mlx5_3:1"]
    assert "socket" in cli(*ask, "select", "type=net", "name=mlx5_0:1", "near=cuda.4", status=1).stderr


def test_nccl_gets_one_list_on_all_ranks(tree):
    files = adapters.adapter(8, "InfiniBand", 200) | adapters.adapter(16, "InfiniBand", 200, node=1)
    plan = sysdetect.detect(sysroot=tree(trees.server() | files)).plan(2, nic="ucx,nccl")
    assert [list(share.environment.values()) for share in plan.ranks] == [
        [own, "=hca8f0:1,hca16f0:1"] for own in ("hca8f0:1", "hca16f0:1")
    ]


def test_socket_libraries_get_a_bond_and_not_its_members(tree):
    files = trees.server() | adapters.bond(8, 25, has_rdma=False)
    for share in sysdetect.detect(sysroot=tree(files)).plan(2, nic="ucx,nccl,ofi").ranks:
        assert list(share.environment.values()) == ["bond8", "=bond8", "bond8"]


@pytest.mark.parametrize(
    "name", ["azure-hbv4", "cascadelake-2lm-v3", "quartz-broadwell", "ray-p100x4-v1", "thunderx2-v1"]
)
def test_ranks_of_a_given_size_keep_within_a_node_wherever_all_can(name):
    require((path := RECORDINGS / f"hwloc/{name}.xml.gz").exists(), "the machines in ../shared")
    system = sysdetect.load(path)
    sizes = [len(system.cpus(node=node.id, one_per_core=True)) for node in system.cpu.numa_nodes]
    for ranks, count in product([*range(3, 9), 10, 12, 16], [2, 4, 6, 8, 12, 16]):
        if ranks <= sum(size // count for size in sizes):
            shares = system.plan(ranks, cores_per_rank=count).ranks
            assert {(len(share.numa_nodes), share.core_count) for share in shares} == {(1, count)}
            cpus = [cpu for share in shares for cpu in share.cpus]
            assert len(cpus) == len(set(cpus))


def test_a_rank_that_outgrows_its_gpus_socket_has_a_note():
    system = detected("fabric", "xe8640-h100x4")
    assert system.plan(1, gpus_per_rank=1, cores_per_rank=56).notes == ()
    (note,) = system.plan(1, gpus_per_rank=1, cores_per_rank=64).notes
    assert note.startswith("rank 0 has cores on another socket")
    (note,) = system.plan(2, cores_per_rank=8).notes
    assert note == "ranks 0-1 straddle NUMA nodes, as their GPUs do"


def test_on_a_hybrid_chip_the_weakest_share_is_as_strong_as_it_can_be():
    kinds = [{"cpus": [*range(8)]}, {"cpus": [*range(8, 24)]}]
    system = loaded(
        with_cpu(online_cpus=[*range(24)], cores=[{"cpus": [n]} for n in range(24)], core_kinds=kinds)
    )

    def counts(plan):
        return sorted(
            (sum(n < 8 for n in share.cpus), sum(n >= 8 for n in share.cpus)) for share in plan.ranks
        )

    assert (counts(system.plan(16)), system.plan(16).notes) == ([(0, 2)] * 8 + [(1, 0)] * 8, ())
    assert counts(system.plan(4)) == [(2, 4)] * 4
    assert "different kinds of core" in system.plan(16, cores_per_rank=1).notes[0]
