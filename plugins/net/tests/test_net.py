"""Network adapters, on made-up files. The recorded ones are with the tests of paths."""

import json

import pytest

import sysdetect
from support import DATA, adapters, cli, trees
from support.trees import on_bus, port
from sysdetect.testing import check_plugin, detect_with

CARD = "0000:3b:00.0"


def rdma(name, address, number=1, **files):
    return port(
        "infiniband", name, address, **{f"ports__{number}__{key}": value for key, value in files.items()}
    )


def ports(files):
    handle = detect_with("sysdetect_net", on_bus(CARD) | files)
    assert handle.problems == ()
    return [(a.name, a.interface, a.rdma_name, a.link_layer, a.is_up, a.speed) for a in handle.devices]


def test_conformance():
    check_plugin("sysdetect_net", trees.network())


def test_the_example_plugins_snapshot_has_no_difference(tree):
    saved = sysdetect.load(DATA / "format-1/third-party.json")
    today = sysdetect.detect("net", sysroot=tree(trees.network()))
    assert [d.name for d in saved.device_types["net"].devices] == [
        d.name for d in today.device_types["net"].devices
    ]
    assert [difference for difference in saved.diff(today) if difference.path.startswith("net")] == []


def test_two_ports_of_one_function_and_a_partition():
    files = rdma("mlx4_0", CARD, 1, link_layer="InfiniBand", state="1: DOWN", rate="10 Gb/sec (4X SDR)")
    files |= rdma("mlx4_0", CARD, 2, link_layer="InfiniBand", state="4: ACTIVE", rate="56 Gb/sec (4X FDR)")
    files |= port("net", "ib0", CARD, type=32, dev_id="0x1", operstate="down") | port(
        "net", "ib1", CARD, type=32
    )
    assert ports(files | port("net", "ib1.8001", CARD, type=32)) == [
        ("mlx4_0:1", "ib1", "mlx4_0", "InfiniBand", False, None),
        ("mlx4_0:2", "ib0", "mlx4_0", "InfiniBand", True, 56 * 10**9),
    ]


def test_roce_is_one_port_under_its_interfaces_name():
    files = port("net", "eth0", CARD, type=1, operstate="up", speed=100000)
    files |= port("net", "eth1", CARD, type=1, dev_port=1, operstate="unknown", carrier=0, speed=-1)
    files |= rdma("mlx5_0", CARD, link_layer="Ethernet", state="4: ACTIVE", rate="40 Gb/sec (4X QDR)")
    files |= rdma("rxe0", None, link_layer="Ethernet", gid_attrs__ndevs__0="eth1")
    assert ports(files | rdma("rxe1", None, link_layer="Ethernet", gid_attrs__ndevs__0="lo")) == [
        ("eth0", "eth0", "mlx5_0", "Ethernet", True, 100 * 10**9),
        ("eth1", "eth1", "rxe0", "Ethernet", False, None),
    ]


ROCE = {"link_layer": "Ethernet", "state": "4: ACTIVE"}


def test_switchdev_representors_are_no_ports():
    files = trees.card(CARD, 0x15B3, "mlx5_core", 0x020000) | port("net", "p0", CARD, phys_port_name="p0")
    files |= rdma("mlx5_0", CARD, **ROCE, gid_attrs__ndevs__0="p0") | rdma("mlx5_0", CARD, 5, **ROCE)
    for number, name in enumerate(("pf0vf0", "c1pf0", "pf0sf12"), 2):
        files |= port("net", f"eth{number}", CARD, phys_port_name=name)
        files |= rdma("mlx5_0", CARD, number, **ROCE, gid_attrs__ndevs__0=f"eth{number}")
    assert ports(files) == [("p0", "p0", "mlx5_0", "Ethernet", True, None)]


@pytest.mark.parametrize("above", ["eth0", "bond0"])
def test_roce_stays_with_its_hardware_below_a_synthetic_interface_or_a_bond(above):
    files = port("net", "eth0", None, device__class_id="synthetic") | port("net", "bond0", None, type=1)
    files |= port("net", "eth1", CARD) | rdma("mlx5_0", CARD, **ROCE, gid_attrs__ndevs__0=above)
    files |= rdma("a_soft_one", None, **ROCE, gid_attrs__ndevs__0="eth1")
    assert [row[:3] for row in ports(files)] == [("eth0", "eth0", None), ("eth1", "eth1", "mlx5_0")]


def test_a_port_that_names_an_interface_of_its_function_gets_that_one():
    files = port("net", "eth0", CARD) | port("net", "eth1", CARD)
    files |= rdma("qedr0", CARD, **ROCE, gid_attrs__ndevs__0="eth1")
    assert [row[:3] for row in ports(files)] == [("eth0", "eth0", None), ("eth1", "eth1", "qedr0")]


def test_the_empty_copy_of_a_speed_is_no_problem():
    assert ports(port("net", "eth0", CARD, speed="")) == [("eth0", "eth0", None, "Ethernet", None, None)]


@pytest.mark.parametrize(
    ("up", "mode", "gigabits"),
    [
        ((1, 1), "802.3ad 4", 200),
        ((0, 1), "802.3ad 4", 100),
        ((1, 1), "active-backup 1", 100),
        ((0, 0), "802.3ad 4", 0),
    ],
)
def test_a_bonded_roce_device_is_one_port(up, mode, gigabits):
    handle = detect_with("sysdetect_net", adapters.bond(1, 100, up, mode))
    (port,) = handle.devices
    assert (port.name, port.rdma_name, port.bond_members) == ("bond1", "mlx5_bond1", ("eth1f0", "eth1f1"))
    assert (port.is_up, port.speed) == (any(up), gigabits * 10**9 or None)
    assert [("eth1f0" in f.evidence, f.is_fault) for f in handle.findings] == [(True, True)] * (not all(up))


def test_a_plain_bond_keeps_its_ports_and_notes_a_member_that_is_not_aggregated():
    files = adapters.bond(1, 25, has_rdma=False) | {"/sys/class/net/eth1f1/bonding_slave/state": "backup"}
    handle = detect_with("sysdetect_net", files)
    assert [port.name for port in handle.devices] == ["eth1f0", "eth1f1"]
    assert [("lost eth1f1" in f.evidence, f.is_fault) for f in handle.findings] == [(True, False)]


def test_slingshot_omni_path_and_planes():
    files = adapters.adapter(1, "Ethernet", 200, "17db:0501", "cxi_ss1") | port(
        "cxi", "cxi3", adapters.address(1)
    )
    files |= adapters.adapter(2, "InfiniBand", 100, "8086:24f0", "hfi1") | adapters.adapter(
        3, "InfiniBand", 800
    )
    files |= adapters.rdma("smi0", adapters.address(3), 200)
    assert [row[2:4] for row in ports(files)] == [
        ("cxi3", "Slingshot"),
        ("hca2f0", "Omni-Path"),
        ("hca3f0", "InfiniBand"),
    ]


def test_either_list_alone():
    files = trees.card("0000:10:1b.0", 0x1D0F, "efa", 0x020000) | port(
        "net", "ib0", CARD, type=32, speed=65535
    )
    files |= rdma(
        "rdmap16s27", "0000:10:1b.0", link_layer="Unknown", state="4: ACTIVE", rate="100 Gb/sec (4X EDR)"
    )
    assert ports(files) == [
        ("rdmap16s27:1", None, "rdmap16s27", "EFA", True, 100 * 10**9),
        ("ib0", "ib0", None, "InfiniBand", None, None),
    ]


@pytest.mark.parametrize("rate", ["inf Gb/sec", "nan", "fast", ""])
def test_a_garbled_rate_costs_only_itself(rate):
    handle = detect_with(
        "sysdetect_net", on_bus(CARD) | rdma("mlx5_0", CARD, link_layer="InfiniBand", rate=rate)
    )
    assert (handle.devices[0].speed, "rate is garbled" in handle.problems[0]) == (None, True)


@pytest.mark.parametrize(
    ("changed", "paths"),
    [
        (port("net", "enx001122", CARD, operstate="up", speed=25000), []),
        (port("net", "eth0", CARD, operstate="up", speed=1000), ["net.speed"]),
        (port("net", "eth0", CARD, operstate="down"), ["net.speed", "net.is_up"]),
        ({}, ["net.status", "net.count"]),
    ],
)
def test_a_port_tells_nodes_apart_but_changes_no_fingerprint(changed, paths, tree, tmp_path):
    usual, files = port("net", "eth0", CARD, operstate="up", speed=25000), []
    for name, adapter in zip("abc", (usual, usual, changed), strict=True):
        files.append(tmp_path / f"{name}.json")
        sysdetect.detect(sysroot=tree(trees.server() | on_bus(CARD) | adapter)).save(files[-1])
    groups = json.loads(cli("cluster", "--json", *files, status=int(bool(paths))).stdout)["groups"]
    assert [difference["path"] for difference in groups[-1]["differences"]] == paths
    assert len({sysdetect.load(file).fingerprint for file in files}) == 1
