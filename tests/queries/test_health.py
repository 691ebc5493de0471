"""Weak PCIe links, and GPUs that have lost their links."""

import json
import re

import pytest

import sysdetect
from support import cli, detect_live, recording, trees
from support.adapters import adapter, address, bond, function, gpu, joined, link, switch
from support.drivers import install_nvidia
from support.fabric import NAMES
from support.systems import with_accelerators
from sysdetect import Accelerator, NetworkAdapter

NARROW, SLOWED = link(5, 4, (5, 16)), link(4, 16, (5, 16))


def below_switch(port_end, own_end, *, with_adapter=True):
    files, above = switch(port_end, own_end)
    return files | gpu(1, above=above) | (adapter(2, "InfiniBand", 400, above=above) if with_adapter else {})


LINKS = {
    "adapter": (adapter(1, "RoCE", 25, pcie=NARROW), [True], "x4 of x16"),
    "two ports": (joined(*(adapter(1, "RoCE", 25, pcie=NARROW, number=n) for n in (0, 1))), [True], "x4 of"),
    "unknown maker": (function(1, "1ed5:0100", "mtgpu", kind="0x030000", pcie=NARROW), [True], "x4 of x16"),
    "narrow slot": (adapter(1, "RoCE", 25, pcie=NARROW, slot=link(5, 4)), [], ""),
    "uplink": (below_switch(NARROW, NARROW), [True], "uplink of the switch 0000:f0:00.0"),
    "narrow root port": (below_switch(link(5, 4), NARROW), [], ""),
    "starved port": (adapter(1, "InfiniBand", 400, pcie=SLOWED), [True], "generation 4 of 5"),
    "fed port": (adapter(1, "InfiniBand", 200, pcie=SLOWED), [False], "generation 4 of 5"),
    "starved bond": (joined(bond(1, 200), function(1, "15b3:1021", "mlx5_core", pcie=SLOWED)), [True], "400"),
    "port that is down": (adapter(1, "RoCE", 400, pcie=SLOWED, is_up=False), [], ""),
    "sichek-122, older slot": (adapter(1, "InfiniBand", 400, pcie=SLOWED, slot=link(4)), [], ""),
    "sichek-122, uplink": (below_switch(SLOWED, SLOWED), [True], "generation 4 of 5"),
    "slow uplink of a GPU": (below_switch(SLOWED, SLOWED, with_adapter=False), [False], "generation 4 of 5"),
    "jan-183, idle GPU": (gpu(1, pcie=link(1, 16, (4, 16))), [], ""),
    "token": (gpu(1, "10de:2348", pcie=link(4, 1, (4, 16))), [], ""),
}


@pytest.mark.parametrize("name", LINKS)
def test_pcie_links(name, tree):
    files, faults, words = LINKS[name]
    found = [
        f for f in sysdetect.detect(sysroot=tree(trees.server() | files)).diagnose() if "PCIe" in f.summary
    ]
    assert [finding.is_fault for finding in found] == faults
    assert all(words in finding.evidence for finding in found)


@pytest.mark.parametrize("name", NAMES)
def test_the_recorded_links_are_healthy(name):
    findings = sysdetect.detect(sysroot=recording("fabric", name)).diagnose()
    assert [finding for finding in findings if finding.is_fault and "link" in finding.summary] == []


def test_each_peripheral_has_its_link_and_a_token_bounds_no_path(tree):
    files = gpu(1, "10de:2e12", pcie=link(1, 1)) | adapter(2, "RoCE", 200, pcie=link(5, 4))
    system = sysdetect.detect(sysroot=tree(trees.server() | files))
    (card,), (port,) = system.devices(Accelerator), system.devices(NetworkAdapter)
    assert [(each.pcie_generation, each.pcie_width) for each in (card, port)] == [(1, 1), (5, 4)]
    assert system.path(card, port).bandwidth == pytest.approx(4 * 3.938e9, rel=0.001)


def test_a_weak_link_is_marked_and_reported_by_cluster(tree, tmp_path):
    for name, end in (("a", link()), ("b", link()), ("c", NARROW)):
        root = tree(trees.server() | below_switch(end, end) | adapter(3, "InfiniBand", 400))
        sysdetect.detect(sysroot=root).save(tmp_path / f"{name}.json")
    report = json.loads(cli("cluster", "--json", *sorted(tmp_path.glob("*.json")), status=1).stdout)
    assert [fault["nodes"] for fault in report["faults"]] == [["c"]]
    assert cli("--sysroot", root, "paths").stdout.splitlines()[1].split() == ["cuda.0", "X", "PIX", "PHB!"]
    cli("--sysroot", root, "topology", "--output", tmp_path / "m.svg")
    for text in (cli("--sysroot", root, "topology").stdout, (tmp_path / "m.svg").read_text()):
        assert text.count("weak PCIe uplink at 0000:f0:00.0") == 2


def cards(*wiring, kind="nvlink"):
    """Each card is its links that are down, and those that are up for each peer: a card, or `switch`."""

    def to(peer, count):
        far = {"peer": address(peer), "peer_kind": "gpu"} if type(peer) is int else {"peer_kind": peer}
        return {"kind": kind, "count": count, **far}

    return [
        {"name": "G", "kind": "gpu", "pci_address": address(n), "down_link_count": down}
        | {"links": [to(*each) for each in peers.items()]}
        for n, (down, peers) in enumerate(wiring)
    ]


@pytest.mark.parametrize("kind", ["nvlink", "xgmi", "xelink"])
@pytest.mark.parametrize(
    ("wiring", "at_fault"),
    [
        ([(0, {"switch": 18}), (18, {}), (18, {})], [1, 2]),
        ([(1, {"switch": 17}), (0, {"switch": 18}), (18, {})], [0, 2]),
        ([(3, {}), (1, {2: 1, 3: 1}), (1, {1: 1, 3: 1}), (1, {1: 1, 2: 1})], [0]),
        ([(2, {}), (1, {2: 1}), (1, {1: 1})], [0]),
        ([(4, {"cpu": 2}), (2, {2: 2, "cpu": 2}), (2, {1: 2, "cpu": 2})], [0]),
        ([(0, {1: 12}), (0, {0: 12}), (12, {}), (12, {})], []),
        ([(8, {1: 4}), (8, {0: 4}), (12, {})], []),
        ([(12, {}), (12, {})], []),
    ],
)
def test_a_card_without_links_is_judged_by_its_siblings(wiring, at_fault, kind):
    system = with_accelerators(acme=cards(*wiring, kind=kind))
    evidence = " ".join(finding.evidence for finding in system.diagnose() if finding.is_fault)
    named = re.findall(r"0000:\S+\.0", evidence)
    assert sorted(named) == list(map(address, at_fault))


def radeon(pcie, **files):
    folder = f"/sys/devices/pci0000:00/0000:00:00.1/{address(1)}"
    own = {f"{folder}/{name.replace('__', '/')}": text for name, text in files.items()}
    return function(1, "1002:744c", "amdgpu", kind="0x030000", pcie=pcie) | own


LEVELS = "0: 2.5GT/s, x{} 78Mhz {}\n1: 16.0GT/s, x16 623Mhz {}"


@pytest.mark.parametrize(
    ("width", "files", "is_fault"),
    [
        (1, {"pp_dpm_pcie": LEVELS.format(1, "*", "")}, False),
        (8, {"pp_dpm_pcie": LEVELS.format(8, "*", "")}, False),
        (1, {"power__runtime_status": "suspended"}, False),
        (1, {"pp_dpm_pcie": LEVELS.format(1, "", "*")}, True),
        pytest.param(4, {"pp_dpm_pcie": LEVELS.format(8, "*", "")}, True, id="narrower than its idle level"),
        pytest.param(4, {"pp_dpm_pcie": LEVELS.format(16, "*", "")}, True, id="idle at its full width"),
        (4, {"power__runtime_status": "active"}, True),
    ],
)
def test_a_link_that_its_driver_has_idled_is_no_fault(tree, width, files, is_fault):
    system = sysdetect.detect(sysroot=tree(trees.server() | radeon(link(1, width, (4, 16)), **files)))
    assert [finding.is_fault for finding in system.diagnose() if "PCIe" in finding.summary] == [is_fault]
    lanes = width if is_fault else 16
    assert system.host.pci_cards[0].pci_bandwidths[-1] == pytest.approx(lanes * 1.969e9, rel=0.001)


@pytest.mark.parametrize(("state", "brand", "is_fault"), [(8, 5, False), (0, 5, True), (8, 14, True)])
def test_nvml_tells_of_a_geforce_that_idles(tree, tmp_path, monkeypatch, state, brand, is_fault):
    places = {"0.cuDeviceGetPCIBusId": address(1), "0.nvmlDeviceGetPciInfo_v3": address(1)}
    states = {"0.nvmlDeviceGetPerformanceState": state, "0.nvmlDeviceGetBrand": brand}
    install_nvidia(tmp_path, monkeypatch, places | states)
    findings = detect_live(tree(trees.server() | gpu(1, pcie=link(1, 2, (4, 8))))).diagnose()
    assert [finding.is_fault for finding in findings if "PCIe" in finding.summary] == [is_fault]


def below_tunnel(end, **bridge):
    above = ("0000:00:1f.0", address(0xF0))
    files = trees.on_bus(above[0], **end) | trees.on_bus(*above, **end, **bridge)
    return trees.server() | files | gpu(1, above=above, pcie=link(4, 4)) | adapter(2, "RoCE", 25)


@pytest.mark.parametrize(
    ("end", "bridge", "bandwidth"),
    [
        (link(1, 1, (4, 4)), {"vendor": "0x1b21", "device": "0x2463", "removable": "removable"}, None),
        (link(1, 4), {"vendor": "0x8086", "device": "0x15ef"}, None),
        pytest.param(link(1, 4), {"vendor": "0x10b5", "device": "0x8608"}, 10**9, id="an old switch"),
    ],
)
def test_a_tunnels_nominal_rate_is_not_its_speed(tree, end, bridge, bandwidth):
    system = sysdetect.detect(sysroot=tree(below_tunnel(end, **bridge)))
    assert system.path(address(1), address(2)).bandwidth == bandwidth
    assert min(filter(None, system.gpus[0].pci_bandwidths)) == pytest.approx(bandwidth or 7.877e9, rel=0.001)
    assert [finding for finding in system.diagnose() if "PCIe" in finding.summary] == []


def test_a_tunnel_in_lstopos_file(tree, tmp_path):
    root = tree(below_tunnel(link(1, 4), vendor="0x8086", device="0x15ef"))
    sysdetect.detect(sysroot=root).export_hwloc(file := tmp_path / "node.xml")
    bridge = f'pci_busid="{address(0xF0)}"'
    told = f'{bridge} pci_type="0604 [8086:15ef] [0000:0000] 06" pci_link_speed="1.0"'
    file.write_text(re.sub(f'{bridge} pci_type="[^"]*"( pci_link_speed="[^"]*")?', told, file.read_text()))
    assert sysdetect.load(file).path(address(1), address(2)).bandwidth is None


def test_one_finding_covers_all_cards_that_it_is_true_of(tree):
    files = joined(*(function(bus, "10de:2330", "nouveau", kind="0x030200") for bus in (1, 2, 3)))
    files |= function(4, "10de:2684", "nouveau", kind="0x030000")
    (fault,) = sysdetect.detect(sysroot=tree(trees.server() | files)).diagnose()
    assert fault.evidence == (
        f"NVIDIA card 10de:2330 at each of {address(1)}, {address(2)} and {address(3)} is bound to nouveau,"
        f" which does not serve CUDA; NVIDIA card 10de:2684 at {address(4)} is bound to nouveau,"
        " which does not serve CUDA"
    )
