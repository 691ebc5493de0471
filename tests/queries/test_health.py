"""Weak PCIe links, and GPUs that have lost their links."""

import json

import pytest

import sysdetect
from support import cli, recording, trees
from support.adapters import adapter, address, bond, function, gpu, joined, link, switch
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
    assert cli("--sysroot", root, "paths").stdout.splitlines()[1].split() == ["GPU0", "X", "PIX", "PHB!"]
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
    named = [f.evidence.split()[2] for f in system.diagnose() if f.is_fault]
    assert sorted(named) == list(map(address, at_fault))
