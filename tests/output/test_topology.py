"""The tree and the picture."""

import re
from xml.etree import ElementTree

import pytest

import sysdetect
from support import cli, trees
from support.fabric import answers, with_nvml
from support.systems import document_of, gpu, with_accelerators
from sysdetect._output.boxes import Box, flow


def test_topology(tree, tmp_path, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "ascii")
    document = document_of(
        tree(trees.server(3, 8) | trees.cgroup_v2("/", {"cpuset.cpus.effective": "1-23,25-47"}))
    )
    cards = [gpu("Big", memory_size=1 << 30, local_cpus=[8 * n, 8 * n + 1]) for n in (1, 1, 2, 2)]
    with_accelerators(document, acme=[*cards, gpu("Loose")]).save(path := tmp_path / "s.json")
    assert cli("--from", path, "topology").stdout.splitlines() == [
        "Example CPU @ 2.50GHz, 16 GiB  CPUs 0-47",
        "+-- Socket 0  CPUs 0-7,24-31",
        "|   `-- NUMA node 0, 5.333 GiB",
        "|       `-- L3 16 MiB",
        "|           +-- Core, 2 threads  CPUs 0,24  unusable",
        "|           |     L2 1 MiB, L1d 32 KiB, L1i 32 KiB",
        "|           `-- 7 x Core, 2 threads  CPUs 1-7,25-31",
        "+-- Socket 1  CPUs 8-15,32-39",
        "|   `-- NUMA node 1, 5.333 GiB",
        "|       +-- L3 16 MiB",
        "|       |   `-- 8 x Core, 2 threads",
        "|       `-- 2 x Big  acme.0-1",
        "|             1 GiB",
        "+-- Socket 2  CPUs 16-23,40-47",
        "|   `-- NUMA node 2, 5.333 GiB",
        "|       +-- L3 16 MiB",
        "|       |   `-- 8 x Core, 2 threads",
        "|       `-- 2 x Big  acme.2-3",
        "`-- Loose  acme.4",
    ]
    cli("--from", path, "topology", "--output", tmp_path / "picture.svg")
    labels = list(ElementTree.parse(tmp_path / "picture.svg").getroot().itertext())
    assert [
        labels.count(label) for label in ("Socket 2", "8 cores", "Big", "not usable by this process")
    ] == [1, 2, 4, 1]


def test_a_device_hangs_from_the_smallest_part_that_holds_its_place(tree, tmp_path, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "ascii")
    document = document_of(tree(trees.server(2, 2)))
    cards = [gpu("Between", local_cpus=[0, 2]), gpu("Second", numa_node=1)]
    with_accelerators(document, acme=cards).save(path := tmp_path / "s.json")
    lines = cli("--from", path, "topology").stdout.splitlines()
    assert [line.partition("  acme")[0] for line in lines if "acme" in line] == [
        "|       `-- Second",
        "`-- Between",
    ]


@pytest.mark.parametrize(
    ("name", "links", "strokes"),
    [
        ("xe8640-h100x4", "6 NVLinks to each of cuda.1-3", 6),
        ("summit-v100x6", "2 NVLinks between any two of cuda.3-5", 6),
        ("dgx2h-v100x16", "6 NVLinks to the NVSwitches", 16),
    ],
)
def test_a_gpu_server(name, links, strokes, tmp_path, monkeypatch):
    with_nvml(name, tmp_path, monkeypatch).save(path := tmp_path / "s.json")
    recorded = answers(name)
    for width in (80, 60):
        monkeypatch.setenv("COLUMNS", str(width))
        tree = cli("--from", path, "topology").stdout
        assert links in tree
        assert "PCIe switch" in tree
        assert all(len(line) <= width and line[0] in "|`├│└ " for line in tree.splitlines()[2:])
    node, found = None, {}
    unfolded = cli("--from", path, "topology", "--unfold").stdout
    for number, address in re.findall(r"NUMA node (\d+)|(\w{4}:\w\w:\w\w\.\d)", unfolded):
        node = found[address] = int(number) if number else node
    for address in (*recorded["gpus"], *recorded["nics"]):
        assert found[address] == recorded["pci_devices"][address]["numa_node"]
    assert unfolded.count("Core") == sysdetect.load(path).cpu.total_core_count
    picture = ElementTree.fromstring(cli("--from", path, "topology", "--output", "-").stdout)
    assert len(picture.findall(".//{*}path")) == strokes


def test_arcs_of_two_kinds_each_have_their_count_written_on_them(tree, tmp_path):
    addresses = [f"0000:0{n}:00.0" for n in (1, 2, 3)]
    links = [{"kind": "nvlink", "peer_kind": "gpu", "peer": addresses[n], "count": n} for n in (1, 2)]
    cards = [gpu(pci_address=address, links=links * (address == addresses[0])) for address in addresses]
    with_accelerators(document_of(tree(trees.server())), acme=cards).save(path := tmp_path / "s.json")
    picture = cli("--from", path, "topology", "--output", "-").stdout
    arcs = re.findall(r'd="M\S+ (\S+)Q(\S+) (\S+) [^>]+><text x="(\S+)" y="(\S+)"[^>]*>(\d)<', picture)
    assert [arc[-1] for arc in arcs] == ["1", "2"]
    for foot, middle, control, x, baseline, _ in (map(float, arc) for arc in arcs):
        # A quadratic curve peaks halfway to its control point, and a digit stands above its baseline.
        assert x == middle
        assert 0 < baseline - (foot + control) / 2 < 6


def test_boxes_that_just_fill_a_row_stay_in_it():
    boxes = [Box(10, 5, "")] * 2
    assert [flow(boxes, room, gap=2).width for room in (22, 21)] == [22, 10]
