"""Which ports are the fabric."""

import json
import tarfile

import pytest

import sysdetect
from support import cli, detect_live, recording, trees
from support.adapters import (
    MACHINES,
    adapter,
    address,
    each,
    function,
    gpu,
    interface,
    joined,
    link,
    rdma,
)
from sysdetect import NetworkAdapter


def system_of(tree, *parts):
    return sysdetect.detect("cpu", "cuda", "net", sysroot=tree(joined(trees.server(), *parts)))


@pytest.mark.parametrize("name", MACHINES)
def test_the_fabric(name, tree):
    files, buses = MACHINES[name]
    system, expected = system_of(tree, files), list(map(address, buses))
    assert [port.pci_address for port in system.fabric_ports()] == expected
    assert list(system.plan(1).ranks[0].nics) == expected


def test_speed_counts_before_nearness_and_paths_shows_the_choice(tree):
    files = gpu(1) | adapter(2, "RoCE", 25) | adapter(3, "InfiniBand", 200, node=1)
    assert system_of(tree, files).plan(1).ranks[0].nics == (address(3),)
    root = tree(trees.server() | files)
    assert "give ranks these adapters: hca3f0:1\n" in cli("--sysroot", root, "paths").stdout
    paths = json.loads(cli("--sysroot", root, "paths", "--json").stdout)["paths"]
    assert [path["is_fabric"] for path in paths] == [False, True, False]


def test_each_rank_on_tioga_has_its_nodes_slingshot_port():
    system = sysdetect.detect(sysroot=recording("fabric", "tioga-mi250x"))
    ports = {p.numa_node: p for p in system.devices(NetworkAdapter) if p.name.startswith("hsi")}
    assert {port.link_layer for port in ports.values()} == {"Slingshot"}
    for share in system.plan(8).ranks:
        assert share.nics == tuple(ports[node].pci_address for node in share.numa_nodes)


def test_32_efa_devices_are_all_used(tree):
    efa = [adapter(16 + n, "Unknown", 100, "1d0f:efa1", "efa", node=n // 16) for n in range(32)]
    gpus = [gpu(1 + n, node=n // 4) for n in range(8)]
    plan = system_of(tree, *efa, *gpus, adapter(9, "Ethernet", None, "1d0f:ec20", "ena")).plan(8)
    assert [share.nics for share in plan.ranks] == [
        tuple(map(address, range(first, first + 4))) for first in range(16, 48, 4)
    ]


def test_both_halves_of_a_sparks_port_go_to_its_rank(tree):
    halves = [adapter(b, "RoCE", 200, number=f, is_up=not f, pcie=link(5, 4)) for b in (2, 3) for f in (0, 1)]
    system = system_of(tree, gpu(1, "10de:2e12"), adapter(4, "Ethernet", 10), *halves)
    assert system.plan(1).ranks[0].nics == (address(2), address(3))


def test_a_capture_keeps_only_the_mark_of_vital_product_data(tree, tmp_path):
    cli("--sysroot", tree(trees.server() | MACHINES["NVSwitches"][0]), "capture", tmp_path / "c.tar.gz")
    with tarfile.open(tmp_path / "c.tar.gz") as archive:
        kept = [archive.extractfile(member).read() for member in archive if member.name.endswith("/vpd")]
    assert kept == [b"SMDL=SW_MNG"]


def test_sichek_98_the_data_ports_of_a_multi_plane_card(tree):
    files = function(1, "15b3:1023", "mlx5_core") | rdma("roce0", address(1), 200, "Ethernet", is_up=False)
    for plane in range(4):
        files |= interface(f"p{plane}", address(1), 200)
        files |= rdma("roce0", address(1), 200, "Ethernet", 3 * plane + 3, gid_attrs__ndevs__0=f"p{plane}")
    assert [port.rdma_port for port in system_of(tree, files).fabric_ports()] == [3, 6, 9, 12]


@pytest.mark.parametrize("layer", ["RoCE", "InfiniBand"])
def test_nccl_2428_a_closed_rdma_device_is_hidden(layer, tree):
    files = trees.server() | each([1, 2], layer, 200) | {"/dev/infiniband/uverbs1": ""}
    assert not detect_live(tree(files), "net").device_types["net"].hidden_devices
    files |= {f"/sys/class/infiniband_verbs/uverbs{bus}/ibdev": f"hca{bus}f0" for bus in (2, 1)}
    other = {"/dev/infiniband/uverbs2": ""}
    whole, system = (detect_live(tree(files | more), "cpu", "net") for more in (other, {}))
    handle = system.device_types["net"]
    assert [port.rdma_name for port in handle.hidden_devices] == ["hca2f0"]
    assert [port.rdma_name for port in handle.devices] == ["hca1f0", None][: 1 + (layer == "RoCE")]
    assert system.plan(1).ranks[0].nics == (address(1),)
    assert [f.is_fault for f in system.diagnose() if "/dev/infiniband/uverbs2" in f.evidence] == [False]
    assert whole.diff(system) == ()


def test_a_job_without_any_rdma_device_is_no_fault(tree):
    files = adapter(1, "InfiniBand", 200) | {"/sys/class/infiniband_verbs/uverbs0/ibdev": "hca1f0"}
    system = detect_live(tree(files), "net")
    assert system.device_types["net"].is_withheld
    assert not any(finding.is_fault for finding in system.diagnose())


def test_the_legend_of_paths_explains_a_weak_link_only_where_one_shows(tree):
    for width, is_weak in ((16, False), (4, True)):
        files = trees.server() | gpu(1) | adapter(2, "InfiniBand", 400, pcie=link(5, width, (5, 16)))
        assert ("through a weak PCIe link" in cli("--sysroot", tree(files), "paths").stdout) == is_weak
