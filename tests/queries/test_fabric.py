"""Paths, links and the PCI tree: on the recorded servers, and on made-up ones."""

import json
from itertools import combinations

import pytest

import sysdetect
from support import cli, detected, recording, trees, unpacked
from support.drivers import install_nvidia
from support.fabric import NAMES, answers, with_nvml
from sysdetect import Accelerator, NetworkAdapter, Peripheral
from sysdetect._core.detection.runner import Request
from sysdetect._core.host.tree import Tree
from sysdetect._formats.capture import _RecordingTree
from sysdetect._system import detect_in
from sysdetect.plugin import parse_cpu_list

every_machine = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(params=["sysroot", pytest.param("capture", marks=pytest.mark.thorough), "snapshot"])
def origin(request, name, tmp_path):
    """The options that make the command read the machine."""
    root = recording("fabric", name)
    if request.param == "capture":
        cli("--sysroot", root, "capture", tmp_path / "c.tar.gz")
        root = unpacked(tmp_path / "c.tar.gz")
    if request.param == "snapshot":
        detected("fabric", name).save(tmp_path / "s.json")
        return "--from", tmp_path / "s.json"
    return "--sysroot", root


def system_of(origin):
    return sysdetect.load(origin[1]) if origin[0] == "--from" else sysdetect.detect(sysroot=origin[1])


def paths_of(*origin):
    answer = json.loads(cli(*origin, "paths", "--json").stdout)
    return answer["devices"], {frozenset(path["between"]): path for path in answer["paths"]}


def pairs_in(table):
    return {frozenset((a, b)): value for a, row in table.items() for b, value in row.items()}


@every_machine
def test_recorded_paths_and_xgmi_links(name, origin):
    expected, (devices, paths) = answers(name), paths_of(*origin)
    if "gpus" in expected:
        assert [device["pci_address"] for device in devices] == [*expected["gpus"], *expected.get("nics", ())]
    if "paths" in expected:
        assert {pair: path["pcie"] for pair, path in paths.items()} == pairs_in(expected["paths"])
    links = pairs_in(expected.get("xgmi_links", {}))
    assert {pair: (p["link"], p["link_count"], p["bandwidth"]) for pair, p in paths.items() if p["link"]} == {
        pair: ("xgmi", link["max_bandwidth"] // link["min_bandwidth"], link["max_bandwidth"] * 10**6)
        for pair, link in links.items()
    }
    functions = expected.get("pci_devices", {})
    for pair, path in paths.items():
        ways = [{address, *functions[address]["upstream"]} for address in pair if address in functions]
        rates = (
            [functions[each].get("link_bandwidth") for each in set.symmetric_difference(*ways)]
            if ways
            else []
        )
        narrowest = min(filter(None, rates), default=None)
        assert path["pcie_bandwidth"] == (narrowest and pytest.approx(narrowest * 1e9, rel=0.005))


@every_machine
def test_recorded_adapters_places_and_memory(name, origin):
    expected, system = answers(name), system_of(origin)
    if "nics" in expected:
        adapters = {adapter.pci_address: adapter for adapter in system.devices(NetworkAdapter)}
        assert len(adapters) == len(system.devices(NetworkAdapter))
        assert adapters.keys() == expected["nics"].keys()
        for address, nic in expected["nics"].items():
            adapter = adapters[address]
            assert ([adapter.interface], adapter.rdma_name) == (nic["net"], next(iter(nic["rdma"]), None))
            assert adapter.is_up == nic.get("rdma_active", adapter.is_up)
            assert "rate" not in nic or adapter.speed == int(nic["rate"].split()[0]) * 10**9
    for device in (*system.devices(Peripheral), *system.host.pci_cards):
        if function := expected.get("pci_devices", {}).get(device.pci_address):
            place = (device.pci_host_bridge, list(device.pci_path), device.numa_node)
            assert place == (function["host_bridge"], function["upstream"], function["numa_node"])
    if "memory_nodes" in expected:
        kinds = {"DRAM": "dram", "HBM": "hbm", "NVM": "nvm", "GPUMemory": "gpu", None: None}
        for node, recorded in zip(system.cpu.numa_nodes, expected["memory_nodes"], strict=True):
            ratings = recorded.get("hmat", {})
            assert (node.id, node.kind, node.memory_size) == (
                recorded["id"], kinds[recorded["kind"]], recorded["memory_size"]
            )  # fmt: skip
            assert node.local_cpus == parse_cpu_list(recorded["local_cpus"])
            assert node.memory_side_cache_size == recorded.get("memory_side_cache_size")
            assert (node.read_bandwidth or 0) == ratings.get("read_bandwidth", 0) * 2**20
            assert (node.read_latency or 0) == pytest.approx(ratings.get("read_latency", 0) * 1e-9)
        of_host = [node["memory_size"] for node in expected["memory_nodes"] if node["kind"] != "GPUMemory"]
        assert system.cpu.memory_size == pytest.approx(sum(of_host), rel=0.03)


@pytest.mark.parametrize("name", ["dgx2h-v100x16", "summit-v100x6", "xe8640-h100x4"])
def test_recorded_nvlinks(name, tmp_path, monkeypatch):
    system = with_nvml(name, tmp_path, monkeypatch)
    gpus = system.devices(Accelerator)
    found = {gpu.pci_address: {link.peer: link.count for link in gpu.links} for gpu in gpus}
    assert found == answers(name)["nvlinks"]
    assert not [finding for finding in system.diagnose() if "link" in finding.summary]
    if name.startswith("dgx"):  # NVIDIA's manual shows NV6 between any two.
        assert {
            (path.link, path.link_count) for path in (system.path(*p) for p in combinations(gpus, 2))
        } == {("nvlink", 6)}


def test_summits_published_matrix(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    with_nvml("summit-v100x6", tmp_path, monkeypatch).save(snapshot := tmp_path / "s.json")
    published = answers("summit-v100x6")["nvidia_smi"]
    order = [device["pci_address"] for device in paths_of("--from", snapshot)[0]]
    rows = [
        line.split()[1:] for line in cli("--from", snapshot, "paths").stdout.splitlines()[1 : len(order) + 1]
    ]
    places = [order.index(address) for address in published["order"]]
    assert [[rows[row][column] for column in places] for row in places] == published["matrix"]


def link(card, number, **answers):
    return {f"{card}.nvmlDeviceGetNvLink{name}({number})": value for name, value in answers.items()}


def test_a_link_that_is_down_is_a_fault_and_one_that_sleeps_is_not(tmp_path, monkeypatch):
    changes = link(1, 0, State=0) | link(2, 0, State=0) | {"2.field.165.0": 2}
    system = with_nvml("xe8640-h100x4", tmp_path, monkeypatch, changes)
    assert [gpu.down_link_count for gpu in system.devices(Accelerator)] == [0, 1, 0, 0]
    (finding,) = [finding for finding in system.diagnose() if finding.is_fault]
    assert "0000:5f:00.0 has 1 NVLink down, and 17 up" in finding.evidence


def test_a_link_whose_traffic_is_disabled_is_down(tmp_path, monkeypatch):
    system = with_nvml("xe8640-h100x4", tmp_path, monkeypatch, {"2.field.165.7": 3})
    assert [gpu.down_link_count for gpu in system.devices(Accelerator)] == [0, 0, 1, 0]


def test_a_superchip_keep_only_its_cpu_left_is_cut_off(tmp_path, monkeypatch):
    changes = {key: value for number in range(18) for key, value in link(0, number, State=0).items()}
    changes |= {"0.field.170.0": 1, "0.field.171.0": 1, "0.field.172.0": 45000}
    findings = with_nvml("xe8640-h100x4", tmp_path, monkeypatch, changes).diagnose()
    assert [f.is_fault for f in findings if f.summary == "a GPU has lost all its links"] == [True]


def test_cards_that_all_lack_the_same_bridges_are_no_fault(tmp_path, monkeypatch):
    changes = {key: value for card in range(6) for key, value in link(card, 5, State=0).items()}
    findings = [
        f
        for f in with_nvml("summit-v100x6", tmp_path, monkeypatch, changes).diagnose()
        if "link" in f.summary
    ]
    assert [(finding.is_fault, finding.evidence.count(".0")) for finding in findings] == [(False, 6)]


@pytest.mark.parametrize(
    ("version", "told", "gigabytes"),
    [
        (1, {}, 120),
        (2, {}, 150),
        (6, {}, 150),
        (7, {}, 300),
        (8, {}, None),
        (8, {90: 100000}, 600),
        (4, {164: 14000}, 84),
        (6, {164: 26562}, 150),
        (7, {90: 53125}, 300),
    ],
)
def test_a_links_version_or_speed_gives_its_bandwidth(version, told, gigabytes, tmp_path, monkeypatch):
    changes = {key: value for number in range(18) for key, value in link(0, number, Version=version).items()}
    changes |= {f"0.field.{field}.{number}": speed for field, speed in told.items() for number in range(18)}
    system = with_nvml("xe8640-h100x4", tmp_path, monkeypatch, changes)
    path = system.path(*system.devices(Accelerator)[:2])
    assert (path.link_count, path.bandwidth) == (6, gigabytes and gigabytes * 10**9)


def test_peers_that_the_driver_does_not_name(tmp_path, monkeypatch):
    changes = link(0, 0, RemoteDeviceType=None) | link(0, 6, State=1, RemotePciInfo_v2="00000000:36:00.0")
    changes |= link(0, 7, State=1, RemoteDeviceType=255, RemotePciInfo_v2="FFFFFFFF:FF:FF.0")
    changes |= {"0.field.170.0": 2, "0.field.171.0": 1, "0.field.172.0": 45000, "0.field.171.1": 0}
    gpu = with_nvml("dgx2h-v100x16", tmp_path, monkeypatch, changes).devices(Accelerator)[0]
    found = {(link.peer_kind, link.peer): link.bandwidth for link in gpu.links}
    assert found.keys() >= {("switch", "0000:61:00.0"), ("gpu", "0000:36:00.0"), ("switch", None)}
    assert (found["cpu", None], gpu.down_link_count) == (45 * 10**9, 1)


def test_a_lone_grace_hopper_has_no_link_down(tmp_path, monkeypatch):
    changes = {k: v for card in range(4) for n in range(18) for k, v in link(card, n, State=0).items()}
    changes |= {"0.field.170.0": 1, "0.field.171.0": 1, "0.field.172.0": 45000}
    system = with_nvml("xe8640-h100x4", tmp_path, monkeypatch, changes)
    assert [link.peer_kind for link in system.devices(Accelerator)[0].links] == ["cpu"]
    assert not [finding for finding in system.diagnose() if "link" in finding.summary]


def test_a_peer_of_which_nothing_is_told_is_no_switch(tmp_path, monkeypatch):
    silent = {"RemoteDeviceType": None, "RemotePciInfo_v2": None}
    system = with_nvml("summit-v100x6", tmp_path, monkeypatch, link(0, 0, **silent) | link(5, 0, **silent))
    first, *_, last = system.devices(Accelerator)
    assert (None, None) in [(link.peer_kind, link.peer) for link in first.links]
    assert system.path(first, last).link is None


def test_an_unsupported_query_leaves_links_unknown(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    (handle,) = sysdetect.enum_dev_type("cuda")
    assert (handle.devices[0].links, handle.devices[0].down_link_count, handle.problems) == (None, None, ())


def xgmi(node, number, target, weight=15, most=100000):
    text = f"type 11\nnode_to {target}\nweight {weight}\nmin_bandwidth 50000\nmax_bandwidth {most}"
    return {f"/sys/class/kfd/kfd/topology/nodes/{node}/io_links/{number}/properties": text}


def test_xgmi_to_the_cpu_over_two_hops_and_down(tree):
    files = (
        trees.kfd(*[{"hive_id": 7}] * 4, {})
        | xgmi(1, 0, 0, most=0)
        | xgmi(1, 1, 2)
        | xgmi(1, 2, 3, weight=30)
    )
    system = sysdetect.detect(sysroot=tree(files))
    first, *_, apart = system.devices(Accelerator)
    assert [(link.peer_kind, link.peer, link.count, link.bandwidth) for link in first.links] == [
        ("cpu", None, None, None),
        ("gpu", "0000:02:00.0", 2, 100 * 10**9),
    ]
    assert (first.down_link_count, apart.links, apart.down_link_count) == (1, (), 0)
    assert any(f.is_fault and "3 xGMI links down" in f.evidence for f in system.diagnose())


def test_partitions_of_a_card_count_once():
    root = recording("rocm", "mi308x-x8-partitioned")
    devices, paths = paths_of("--sysroot", root)
    assert len(devices) == 8 < len(sysdetect.detect("rocm", sysroot=root).devices(Accelerator))
    assert {path["link"] for path in paths.values()} == {"xgmi"}


GPU = {"class": "0x030200", "vendor": "0x10de"}


def speeds(now, most, lanes=16):
    return {"current_link_speed": now, "max_link_speed": most, "current_link_width": lanes}


def test_an_idle_card_counts_at_the_speed_that_both_ends_reach(tree):
    files = trees.on_bus("0000:00:01.0", **speeds("2.5 GT/s", "16 GT/s"))
    files |= trees.on_bus("0000:00:01.0", "0000:01:00.0", **GPU, **speeds("2.5 GT/s", "32.0 GT/s PCIe"))
    files |= trees.on_bus("0000:00:02.0", **GPU, **speeds("Unknown", "Unknown", 0))
    files |= trees.on_bus("0000:00:03.0", **{"class": "0x030000", "vendor": "0x1a03"})
    system = sysdetect.detect(sysroot=(root := tree(files)))
    unlinked, _, idle = system.host.pci_cards
    assert idle.pci_bandwidths == pytest.approx([31.5e9] * 2, rel=0.001)
    assert (system.path(unlinked, idle).pcie, system.path(unlinked, idle).bandwidth) == ("PHB", None)
    assert [device["pci_address"] for device in paths_of("--sysroot", root)[0]] == [
        "0000:00:02.0",
        "0000:01:00.0",
    ]


def test_a_path_between_unknown_nodes_is_unknown(tree):
    files = trees.server() | trees.on_bus("0000:00:02.0", **GPU, numa_node=-1)
    files |= trees.on_bus("0000:00:0e.0", "pci10000:e0", "10000:e0:06.0", "10000:e1:00.0", **GPU, numa_node=1)
    system = sysdetect.detect(sysroot=(root := tree(files)))
    first, behind_vmd = system.host.pci_cards
    assert (behind_vmd.pci_host_bridge, behind_vmd.pci_path) == ("10000:e0", ("10000:e0:06.0",))
    assert system.path(first, behind_vmd).pcie is None
    assert "does not report" in cli("--sysroot", root, "paths").stdout
    with pytest.raises(sysdetect.InputError, match="is no peripheral"):
        system.path(first, system.cpu)


def test_eight_gpus_and_64_adapters_fit_a_terminal(tree):
    files = trees.server()
    for gpu in range(8):
        switch, node = (
            (f"0000:{gpu}0:01.0", f"0000:{gpu}1:00.0"),
            {"numa_node": gpu // 4, "bridge": f"0000:{gpu}0"},
        )
        files |= trees.on_bus(*switch, f"0000:{gpu}2:00.0", f"0000:{gpu}3:00.0", **GPU, **node)
        for nic in range(8):
            address = f"0000:{gpu}{4 + nic:x}:00.0"
            files |= trees.on_bus(*switch, f"0000:{gpu}2:0{nic + 1}.0", address, **node)
            files |= trees.port("net", f"eth{8 * gpu + nic}", address)
    lines = cli("--sysroot", root := tree(files), "paths").stdout.splitlines()
    assert len(lines) < 45
    assert ["eth8+7", "NODE", "PIX", "NODE", "NODE", "SYS", "SYS", "SYS", "SYS"] in map(str.split, lines)
    assert len(paths_of("--sysroot", root)[1]) == 72 * 71 // 2
    assert len(cli("--sysroot", root, "topology").stdout.splitlines()) < 60
    assert len(cli("--sysroot", root).stdout.splitlines()) < 24


@pytest.mark.parametrize("layout", ["flat", "two ports a card", "a host bridge each"])
def test_many_adapters_share_lines_in_a_virtual_machine(layout, tree):
    files = trees.server()
    for gpu in range(8):
        files |= trees.on_bus(f"0000:{gpu}0:1f.0", bridge=f"0000:{gpu}0", **GPU, numa_node=gpu // 4)
        for nic in range(8):
            address = {
                "flat": f"0000:{gpu}0:0{nic}.0",
                "two ports a card": f"0000:{gpu}0:0{nic // 2}.{nic % 2}",
                "a host bridge each": f"01{gpu}{nic}:00:00.0",
            }[layout]
            files |= trees.on_bus(address, bridge=address[:7], numa_node=gpu // 4)
            files |= trees.port("net", f"eth{8 * gpu + nic}", address, operstate="up" if nic else "down")
    text = cli("--sysroot", tree(files), "paths").stdout
    rows = [line.split()[:6] for line in text.splitlines()]
    assert len(rows) < 50
    if layout == "a host bridge each":
        assert ["eth32+31", "SYS", "SYS", "SYS", "SYS", "NODE"] in rows
    else:
        assert ["eth8+7", "NODE", "PHB", "NODE", "NODE", "SYS"] in rows
        assert "eth8, eth9, eth10 and 5 more (1 down)" in text


def test_a_line_of_adapters_shows_the_farthest_of_their_paths(tree):
    files = trees.server()
    for number in range(10):
        address = f"0000:00:0{number // 2}.{number % 2}"
        files |= trees.on_bus(address, numa_node=0) | trees.port("net", f"eth{number}", address)
    text = cli("--sysroot", tree(files), "paths").stdout
    assert text.splitlines()[1].split() == ["eth0+9", "PHB"]


def test_the_types_read_each_link_once_between_them(monkeypatch):
    paths, read = [], Tree.read
    monkeypatch.setattr(Tree, "read", lambda tree, path, omit=None: paths.append(path) or read(tree, path))
    sysdetect.detect(sysroot=recording("fabric", "xe8640-h100x4"))
    of_links = [path for path in paths if path.endswith("_link_speed")]
    assert len(of_links) == len(set(of_links)) > 20


def test_a_cpu_question_reads_no_pci():
    tree = _RecordingTree(str(recording("fabric", "xe8640-h100x4")))
    assert detect_in(tree, Request.of_types("cpu")).device_types["cpu"].devices
    assert not [path for path in (*tree.files, *tree.seen, *tree.links) if "pci" in path]
