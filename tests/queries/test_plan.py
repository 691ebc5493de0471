"""Plans for particular machines: linked GPUs, adapters and masks."""

import json

import pytest

import sysdetect
from support import cli, detect_live, detected, level_zero, opencl, recording, trees
from support.drivers import h200, install_hsa, install_nvidia, uuid_of
from support.fabric import with_nvml
from support.systems import document_of, gpu, with_accelerators, with_cpu
from sysdetect._placement.planner.packing import pack
from sysdetect_cuda import CudaDevice
from sysdetect_cuda._mask import mask_entries


@pytest.fixture
def server(tree):
    return lambda *gpus, **files: with_accelerators(
        document_of(tree(trees.server() | files)), acme=list(gpus)
    )


def column(system, ranks, name):
    return [getattr(share, name) for share in system.plan(ranks).ranks]


def test_the_commands_answers(tmp_path):
    root = recording("fabric", "summit-v100x6")
    text = cli("--sysroot", root, "plan", 2).stdout
    assert text.splitlines()[2].split() == ["1", "21", "88-171", "8", "cuda.3-5", "mlx5_2:1,", "mlx5_3:1"]
    sysdetect.detect(sysroot=root).save(tmp_path / "s.json")
    live, saved = (
        cli(*how, "plan", 6, "--json").stdout
        for how in (("--sysroot", root), ("--from", tmp_path / "s.json"))
    )
    assert live == saved
    share = json.loads(live)["ranks"][5]
    assert (share["rank"], share["numa_nodes"], share["gpus"]) == (5, [8], ["0035:05:00.0"])
    assert "0 is not in the range" in cli("plan", 0, status=2).stderr


@pytest.mark.parametrize("ranks", [0, -1, 2.0, True, "2", 10**9])
def test_a_wrong_number_of_ranks(ranks, server):
    with pytest.raises(sysdetect.InputError, match="1 to 65536 ranks"):
        server().plan(ranks)


def test_ranks_follow_their_gpus_and_not_the_nodes_order(server):
    assert column(server(gpu(numa_node=1), gpu(numa_node=0)), 2, "numa_nodes") == [(1,), (0,)]
    assert column(server(gpu(numa_node=1)), 2, "cpus") == [(4, 5, 12, 13), (6, 7, 14, 15)]


def test_a_rank_has_a_core_near_each_of_its_gpus(server):
    plan = server(*(gpu(numa_node=node) for node in (0, 1, 1, 1, 1))).plan(2)
    assert sorted((len(share.gpus), share.numa_nodes) for share in plan.ranks) == [(2, (0, 1)), (3, (1,))]
    assert not any("far" in note for note in plan.notes)


def test_ranks_that_do_not_divide_go_to_both_sockets(server):
    system = server(*(gpu(numa_node=node) for node in (0, 0, 1, 1)))
    assert column(system, 6, "numa_nodes") == [(0,)] * 3 + [(1,)] * 3
    assert column(system, 16, "numa_nodes") == [(0,)] * 8 + [(1,)] * 8
    assert column(system, 10, "numa_nodes") == [(0,)] * 5 + [(1,)] * 5


def nest_machine(*nodes, gpus=()):
    """One socket. A node is a letter for each core: p for a fast one, e for a slow one."""
    cores = list(enumerate((node, kind) for node, kinds in enumerate(nodes) for kind in kinds))
    kinds = [[n for n, (_, its) in cores if its == kind] for kind in "pe"]
    cpu = with_cpu(
        online_cpus=[n for n, _ in cores],
        cores=[{"cpus": [n]} for n, _ in cores],
        core_kinds=[{"cpus": own, "core_count": len(own)} for own in kinds if own],
        numa_nodes=[{"id": i, "cpus": [n for n, (its, _) in cores if its == i]} for i in range(len(nodes))],
    )
    return with_accelerators(json.loads(cpu), acme=[gpu(numa_node=node) for node in gpus])


def test_odd_cores_go_to_ranks_of_their_own_node():
    system = nest_machine(*["p" * 14] * 4, gpus=[3, 3, 1, 1, 0, 0, 2, 2])
    assert column(system, 16, "numa_nodes") == [(node,) for node in (3, 1, 0, 2) for _ in range(4)]


def test_a_ranks_kinds_of_core_lie_together():
    assert column(nest_machine("pppeeee", "pppeeee"), 4, "numa_nodes") == [(0,), (0,), (1,), (1,)]
    system = sysdetect.detect("cpu", sysroot=recording("cpu", "nvidia-dgx-gb10"))
    for ranks in range(2, 21, 2):  # CPUs 0-9 have one L3, and 10-19 the other.
        assert all(own[0] // 10 == own[-1] // 10 for own in column(system, ranks, "cpus")), ranks


def test_a_far_rank_is_told_with_its_cause(server):
    barred = server(gpu(numa_node=0), gpu(numa_node=1), **{"/proc/self/status": "Cpus_allowed_list: 0-3"})
    assert column(barred, 2, "core_count") == [2, 2]
    assert "rank 1 is far from a GPU: the job may use no CPU near it" in barred.plan(2).notes
    assert (
        "ranks 4-5 are each far from a GPU: its socket has too few cores"
        in server(gpu(numa_node=0)).plan(6).notes
    )


def test_kinds_of_core_are_shared_alike(tree):
    system = sysdetect.detect("cpu", sysroot=tree(trees.hybrid()))
    assert column(system, 2, "cpus") == [(*range(6), *range(12, 16)), (*range(6, 12), *range(16, 20))]


@pytest.mark.parametrize(
    ("rooms", "sizes", "whole"),
    [([9, 9, 9], [3] * 3 + [2] * 9, 12), ([8, 8], [6, 5, 5], 2), ([6, 6, 2, 2], [4, 3, 3, 3, 3], 4)],
)
def test_few_shares_straddle(rooms, sizes, whole):
    items = [(group, number) for group, room in enumerate(rooms) for number in range(room)]
    shares = pack(items, sizes, [lambda item: item[0]])
    assert (list(map(len, shares)), sorted(item for share in shares for item in share)) == (sizes, items)
    assert sum(len({group for group, _ in share}) == 1 for share in shares) == whole


def test_linked_gpus_stay_together(server, tmp_path, monkeypatch):
    def card(number):
        links = [{"kind": "nvlink", "peer_kind": "gpu", "peer": f"0000:0{number ^ 2}:00.0"}]
        return gpu(pci_address=f"0000:0{number}:00.0", numa_node=0, links=links)

    assert column(server(*map(card, range(4))), 2, "gpu_names") == [
        ("acme.0", "acme.2"),
        ("acme.1", "acme.3"),
    ]
    nodes = column(with_nvml("dgx2h-v100x16", tmp_path, monkeypatch), 4, "numa_nodes")
    assert nodes == [(0,), (0,), (1,), (1,)]


def test_which_devices_count(server):
    shared, emulated = gpu(integrated=True), {"name": "PoCL", "kind": "cpu"}
    assert column(server(shared, gpu(), emulated), 2, "gpu_names") == [("acme.1",)] * 2
    assert column(server(emulated, shared), 1, "gpu_names") == [("acme.1",)]
    assert "no mask is known to select acme.0" in server(gpu()).plan(2).notes[-1]


def test_a_card_that_its_own_runtime_hides_is_left_out(tree):
    own, hidden = (gpu(pci_address=f"0000:0{number}:00.0") for number in (1, 2))
    native = {"status": "ok", "devices": [own], "hidden_devices": [hidden]}
    document = document_of(tree(trees.server()))
    document["device_types"]["acme"] = native | {"declaration": {"extends": "Accelerator", "is_native": True}}
    assert column(with_accelerators(document, other=[own, hidden]), 2, "gpu_names") == [("acme.0",)] * 2


def adapters(*ports):
    """Each is an address, a node, and whether it is RDMA and up."""
    files = {}
    for number, (address, node, is_rdma, is_up) in enumerate(ports):
        files |= trees.on_bus(address, bridge=address[:7], numa_node=node)
        files |= trees.port("net", f"eth{number}", address, operstate="up" if is_up else "down")
        state = {"ports__1__link_layer": "Ethernet", "ports__1__state": "4: ACTIVE" if is_up else "1: DOWN"}
        files |= trees.port("infiniband", f"mlx5_{number}", address, **state) if is_rdma else {}
    return files


def test_adapters(server):
    def names(ranks, *ports):
        return ["+".join(own) for own in column(server(**adapters(*ports)), ranks, "nic_names")]

    a, b, c = ("0000:10:00.0", 0), ("0000:20:00.0", 0), ("0000:80:00.0", 1)
    assert names(2, (*a, False, True), (*b, False, True), (*c, False, True)) == ["eth0+eth1", "eth2"]
    assert names(4, (*a, False, True), (*b, False, True), (*c, False, True)) == [
        "eth0",
        "eth1",
        "eth2",
        "eth2",
    ]
    assert names(2, (*a, False, True), (*c, True, True)) == ["eth1", "eth1"]
    assert names(2, (*a, False, True), (*c, True, False)) == ["eth0", "eth0"]


def test_a_gpus_adapter_is_the_one_on_its_switch(tree):
    files = trees.server()
    for number in (1, 2):
        top, nic = (f"0000:00:0{number}.0", f"0000:{number}0:00.0"), f"0000:{number}3:00.0"
        files |= trees.on_bus(*top, f"0000:{number}1:01.0", nic, numa_node=0)
        files |= trees.port("net", f"eth{number}", nic)
        card = {"class": "0x030200", "vendor": "0x10de", "numa_node": 0}
        files |= trees.on_bus(*top, f"0000:{number}1:00.0", f"0000:{5 - number}0:00.0", **card)
        files[f"/proc/driver/nvidia/gpus/0000:{5 - number}0:00.0/information"] = "Model: A"
    assert column(sysdetect.detect(sysroot=tree(files)), 2, "nic_names") == [("eth2",), ("eth1",)]


def seen_by_each_rank(root, ranks, monkeypatch, name="pci_address"):
    found = []
    for share in detect_live(root).plan(ranks).ranks:
        with monkeypatch.context() as patch:
            for variable, value in share.environment.items():
                patch.setenv(variable, value)
            devices = detect_live(root, "cuda", "rocm").devices(sysdetect.Accelerator)
        assert tuple(device.pci_address for device in devices) == share.gpus
        found.append([getattr(device, name) for device in devices])
    return found


@pytest.fixture
def machine(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    return lambda files=None: tree(trees.server() | (files or {}))


def test_cudas_mask_within_another(machine, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, cards=4, libraries=["libnvidia-ml.so.1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert seen_by_each_rank(machine(), 2, monkeypatch, "uuid") == [[f"GPU-{uuid_of(n)}"] for n in (3, 1)]


@pytest.mark.parametrize("unique", [True, False])
@pytest.mark.parametrize(
    ("masks", "nodes"),
    [
        ({}, [[1, 2], [3, 4]]),
        ({"ROCR_VISIBLE_DEVICES": "3,1"}, [[4], [2]]),
        ({"ROCR_VISIBLE_DEVICES": "1,2,3", "HIP_VISIBLE_DEVICES": "2,0"}, [[4], [2]]),
        ({"CUDA_VISIBLE_DEVICES": "2,3"}, [[3], [4]]),
    ],
)
def test_rocms_masks_within_others(masks, nodes, unique, machine, monkeypatch, without_hsa):
    for variable, value in masks.items():
        monkeypatch.setenv(variable, value)
    root = machine(trees.kfd(*[{} if unique else {"unique_id": 5}] * 4))
    assert seen_by_each_rank(root, 2, monkeypatch, "kfd_node") == nodes


def test_cudas_mask_on_amd_cards_is_renumbered(machine, monkeypatch, without_hsa):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    (masks,) = column(detect_live(machine(trees.kfd({}, {}))), 1, "environment")
    assert masks["CUDA_VISIBLE_DEVICES"] == masks["HIP_VISIBLE_DEVICES"] == "0"


def test_two_makers_in_one_machine(machine, tmp_path, monkeypatch, without_hsa):
    install_nvidia(tmp_path, monkeypatch, libraries=["libnvidia-ml.so.1"])
    root = machine(trees.kfd({}) | trees.card("0000:00:06.0"))
    assert seen_by_each_rank(root, 2, monkeypatch, "vendor") == [["NVIDIA"], ["AMD"]]
    assert seen_by_each_rank(root, 1, monkeypatch, "vendor") == [["NVIDIA", "AMD"]]


def test_an_ordinal_for_opencl_is_renumbered(machine, tmp_path, monkeypatch):
    install_hsa(tmp_path, monkeypatch, gpus=2)
    monkeypatch.setenv("GPU_DEVICE_ORDINAL", "0,1")
    assert column(detect_live(machine(trees.kfd({}, {}))), 2, "environment")[1] == {
        "GPU_DEVICE_ORDINAL": "0",
        "HIP_VISIBLE_DEVICES": "0",
        "ROCR_VISIBLE_DEVICES": "GPU-abc2000000000000",
    }


def test_each_partition_is_a_device(tree):
    document = document_of(recording("rocm", "mi308x-x8-partitioned"))
    document["device_types"]["cpu"] = document_of(tree(trees.server()))["device_types"]["cpu"]
    count = len(document["device_types"]["rocm"]["devices"])
    masks = [own["ROCR_VISIBLE_DEVICES"] for own in column(with_accelerators(document), count, "environment")]
    assert len(set(masks)) == count > 8


def test_shared_cores_are_those_where_more_ranks_want_to_be():
    assert column(nest_machine("pp", "pp", gpus=[1, 1, 1, 0, 0]), 5, "numa_nodes") == [(1,)] * 3 + [(0,)] * 2


def test_a_quota_is_told_where_threads_cannot_fit_it():
    system = with_accelerators(json.loads(with_cpu(online_cpus=[0, 1], cpu_quota=1.5)))
    assert ["quota" in " ".join(system.plan(ranks).notes) for ranks in (1, 2)] == [False, True]


def test_equal_shares_that_divide_the_nodes_keep_within_them():
    plan = detected("fabric", "xe8640-h100x4").plan(8)
    # The GPUs are on nodes 3, 1, 7 and 5.
    assert [share.numa_nodes for share in plan.ranks] == [(node,) for node in (3, 2, 1, 0, 7, 6, 5, 4)]
    assert ({share.core_count for share in plan.ranks}, plan.notes) == ({14}, ())


@pytest.mark.parametrize(
    ("name", "ranks", "notes"),
    [
        ("xe8640-h100x4", 3, ["ranks have 1 to 2 GPUs", "ranks have 28 to 56 cores"]),
        ("summit-v100x6", 3, ["rank 0 straddles sockets"]),
        ("summit-v100x6", 8, ["GPUs have 1 to 2 ranks"]),
        *(("summit-v100x6", ranks, []) for ranks in (1, 2, 6, 12)),
        *(("xe8640-h100x4", ranks, []) for ranks in (1, 2, 4, 16)),
    ],
)
def test_each_broken_rule_has_its_note(name, ranks, notes):
    found = [note for note in detected("fabric", name).plan(ranks).notes if not note.startswith("no mask")]
    assert [note.partition(",")[0] for note in found] == notes


def test_a_windows_share_keeps_within_a_processor_group():
    document = json.loads(with_cpu(online_cpus=[*range(86)], cores=[{"cpus": [n]} for n in range(86)]))
    system = with_accelerators(document | {"host": {"os": "Windows"}})
    for ranks in range(1, 90, 4):
        assert all(own[0] // 64 == own[-1] // 64 for own in column(system, ranks, "cpus"))
    assert column(system, 4, "core_count") == [22, 21, 21, 22]
    assert system.plan(1).notes == ("22 cores are idle, as a share keeps within a processor group",)


def test_an_unusable_gpu_is_in_no_plan_and_is_not_offered(server):
    system = server(gpu(available=False), gpu(available=True), gpu())
    assert column(system, 2, "gpu_names") == [("acme.1",), ("acme.2",)]
    assert [[ref.index for ref in refs] for refs in (system.select(), system.select(available=False))] == [
        [1, 2],
        [0],
    ]


def test_tiles_go_one_to_a_rank_under_either_hierarchy(machine, tmp_path, monkeypatch):
    level_zero.install(tmp_path, monkeypatch, *[level_zero.MAX_1550] * 2)
    expected = {("FLAT", 4): "0 1 2 3", ("COMPOSITE", 4): "0.0 0.1 1.0 1.1", ("COMPOSITE", 2): "0 1"}
    for (hierarchy, ranks), masks in expected.items():
        monkeypatch.setenv("ZE_FLAT_DEVICE_HIERARCHY", hierarchy)
        found = column(detect_live(machine()), ranks, "environment")
        assert [each["ZE_AFFINITY_MASK"] for each in found] == masks.split()


def test_mig_slices_that_cuda_does_not_offer_go_to_other_ranks(machine, tmp_path, monkeypatch):
    table = h200(0, nvmlDeviceGetMigMode="1 1", nvmlDeviceGetMaxMigDeviceCount=7)
    for number in (1, 2, 3):
        address = {"cuDeviceGetPCIBusId": "0000:00:06.0"}
        table |= h200(number, nvmlDeviceGetUUID=f"MIG-{uuid_of(number)}", **address) | {
            f"0.slice.{number - 1}": number
        }
    install_nvidia(tmp_path, monkeypatch, table | {"order": "1"})
    for ranks in (1, 2, 3):
        masks = [
            each["CUDA_VISIBLE_DEVICES"] for each in column(detect_live(machine()), ranks, "environment")
        ]
        assert masks == [f"MIG-{uuid_of(number + 1)}" for number in range(ranks)]


@pytest.mark.parametrize(
    ("order", "entries"), [("01", ["0", "1"]), ("10", [f"GPU-{uuid_of(n)}" for n in (1, 0)])]
)
def test_cards_have_numbers_where_cuda_and_nvml_count_alike(order, entries, machine, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"order": order}, cards=2)
    assert [
        each["CUDA_VISIBLE_DEVICES"] for each in column(detect_live(machine()), 2, "environment")
    ] == entries


def test_masks_of_two_views_and_of_a_runtime_without_a_gpu():
    first, second = ([gpu(uuid="a", mask_names={"A": name})] for name in ("first", "second"))
    document = json.loads(with_cpu(online_cpus=[0, 1]))
    system = with_accelerators(document, a=first, b=[*second, gpu(mask_names={"B": "7"})])
    assert column(system, 2, "environment") == [{"A": "first", "B": "-1"}, {"A": "-1", "B": "7"}]


def test_an_adapter_on_another_node():
    def chosen(*nodes):
        rows = [[10, 32, 12], [32, 10, 32], [12, 32, 10]]
        numa_nodes = [{"id": n, "cpus": [n], "distances": row} for n, row in enumerate(rows)]
        document = json.loads(with_cpu(online_cpus=[0, 1, 2], allowed_cpus=[0], numa_nodes=numa_nodes))
        ports = [
            {"name": f"eth{n}", "pci_address": f"0000:0{n}:00.0", "numa_node": node}
            for n, node in enumerate(nodes)
        ]
        document["device_types"]["net"] = {"status": "ok", "devices": ports}
        return column(with_accelerators(document), 1, "nic_names")

    assert chosen(1, 2) == chosen(1, None) == [("eth1",)]


def test_a_card_that_only_opencl_shows(machine, tmp_path, monkeypatch, without_hsa):
    facts = {"VENDOR": "Advanced Micro Devices, Inc.", "UUID_KHR": b"abc9000000000000"}
    card = opencl.device("gfx90a", extensions="cl_khr_device_uuid", **facts)
    driver = {f"{tmp_path}/amd.icd": str(opencl.standin(tmp_path, monkeypatch, card))}
    assert column(detect_live(machine(driver)), 1, "environment") == [
        {"ROCR_VISIBLE_DEVICES": "GPU-abc9000000000000"}
    ]
    assert column(detect_live(machine(driver | trees.kfd({}))), 1, "gpu_names") == [("rocm.0",)]


def test_unequal_cards_without_uuids_have_no_known_ordinal():
    cards = [CudaDevice(name="A"), CudaDevice(name="B")]
    assert mask_entries(None, cards, is_cudas_order=False) == [None, None]
    assert mask_entries(None, cards, is_cudas_order=True) == ["0", "1"]
    assert mask_entries("3,1", cards, is_cudas_order=False) == ["3", "1"]


def test_cards_whose_plugin_is_missing_are_named(tree, uninstall_plugins):
    uninstall_plugins("cpu")
    root = tree(trees.server() | trees.card("0000:4e:00.0") | trees.card("0000:5f:00.0"))
    note = "no rank gets the 2 cards whose plugin is missing; install the cuda plugin"
    assert [text.partition(":")[0] for text in sysdetect.detect(sysroot=root).plan(2).notes] == [note]
    assert "needs the cuda plugin" in " ".join(cli("--sysroot", root).stdout.split())
