"""Faults on nodes that are alike, and folders of snapshots."""

import gzip
import json
import lzma
import os

import attrs
import pytest

import sysdetect
from support import COMMAND, adapters, cli, mpich, run, trees
from support.systems import SAMPLES, document_of
from sysdetect._core.base.record import keys_within, present_values
from sysdetect._queries.doctor import UNREAD_NAMES
from sysdetect._queries.join import physical_devices_of
from sysdetect.cluster import from_files


def server(width=16, address="0000:3b:00.0"):
    link = {"current_link_width": width, "max_link_width": 16, "slot_width": 16}
    return trees.server(1, 1) | trees.card(address, **link)


@pytest.fixture
def fleet(tree, tmp_path):
    (folder := tmp_path / "fleet").mkdir()

    def save(**nodes):
        for name, files in nodes.items():
            sysdetect.detect(sysroot=tree(files)).save(folder / f"{name}.json")
        return folder

    return save


def test_a_narrow_link_is_a_fault_of_its_nodes(fleet):
    folder = fleet(n1=server(), n2=server(8), n3=server(8), n4=server(), n5=server(8, "0000:5e:00.0"))
    text = " ".join(cli("cluster", folder, status=1).stdout.split())
    assert text.startswith("5 nodes in 1 group")
    assert text.count("Fault a PCIe link is narrower") == text.count("next: reseat the card") == 1
    faults = json.loads(cli("cluster", "--json", folder, status=1).stdout)["faults"]
    assert [(fault["nodes"], fault["evidence"].partition(" at ")[2]) for fault in faults] == [
        (["n2", "n3"], "0000:3b:00.0 runs at x8 of x16; its slot has x16"),
        (["n5"], "0000:5e:00.0 runs at x8 of x16; its slot has x16"),
    ]
    assert f"n[2-3]: {faults[0]['evidence']}" in text
    assert "Fault" not in cli("cluster", folder / "n1.json", folder / "n4.json").stdout


def test_each_node_has_the_evidence_of_its_own_names(fleet):
    def node(name):
        pcie = adapters.link(5, 4, (5, 16))
        files = adapters.function(1, "15b3:1021", "mlx5_core", pcie=pcie)
        return trees.server(1, 1) | files | adapters.interface(name, adapters.address(1), 100)

    faults = from_files([fleet(n1=node("eth0"), n2=node("eth7"), n3=node("eth0"))]).faults
    assert [(fault.nodes, fault.evidence.split()[0]) for fault in faults] == [
        (("n1", "n3"), "eth0"),
        (("n2",), "eth7"),
    ]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_doctor_reads_none_of_the_values_that_cluster_leaves_out(sample, monkeypatch):
    system = sysdetect.load(sample)
    expected = attrs.evolve(system).diagnose()
    physical_devices_of(system)  # The join asks only whether two UUIDs are equal.
    records = {type(device) for handle in system.device_types.values() for device in handle.devices}
    keys = [key for cls in (*records, sysdetect.Machine) for key in keys_within(cls).values()]
    for key in keys:
        if key.name in UNREAD_NAMES and key.scope not in ("hardware", "software"):
            trap = property(lambda _, key=key: pytest.fail(f"doctor reads {key}"), lambda *_: None)
            monkeypatch.setattr(key.owner, key.name, trap)
    # Copying a record reads all of its values, and judges none.
    monkeypatch.setattr(attrs, "evolve", lambda item, **changes: type(item)(**present_values(item) | changes))
    assert system.diagnose() == expected


@pytest.mark.parametrize(
    ("status", "label", "exit_status"),
    [("no_permission", "Note", 0), ("no_driver", "Fault", 1), ("failed", "Failed", 1)],
)
def test_rights_are_no_fault_of_the_node(status, label, exit_status, tree, tmp_path):
    document = document_of(tree(server()))
    document["device_types"]["cuda"] = {"status": status, "message": "the reason", "devices": []}
    (tmp_path / "n1.json").write_text(json.dumps(document))
    _, _, section = cli("cluster", tmp_path / "n1.json", status=exit_status).stdout.split("\n\n")
    assert (section.split()[0], "the reason" in section) == (label, True)


def test_under_mpi(tree):
    ranks = [(":", "-n", 1, *COMMAND, "--sysroot", tree(server(width)), "cluster") for width in (16, 4)]
    text = run(mpich(), *ranks[0][1:], *ranks[1], status=1).stdout
    assert "x4 of x16" in " ".join(text.split())


def test_a_folder_as_it_is_really_kept(fleet, tmp_path):
    folder = fleet(n1=server())
    data = (folder / "n1.json").read_bytes()
    (folder / "old").mkdir()
    for name, content in {
        "n2.json.gz": gzip.compress(data),
        "n3.txt": data,
        "README": b"Hi",
        "._n1.json": b"?",
    }.items():
        (folder / name).write_bytes(content)
    assert [group.nodes for group in from_files([folder]).groups] == [("n1", "n2", "n3")]
    (folder / "n4.json").write_text("")
    assert "n4.json" in cli("cluster", folder, status=2).stderr
    assert "the folder holds no file" in cli("cluster", folder / "old", status=2).stderr


def test_a_finding_of_a_later_version(tree, tmp_path):
    document = document_of(tree(server()))
    finding = {"summary": "hot\x1b[2J", "evidence": "99 C", "next_step": "cool it", "is_fault": True}
    for number in (1, 2):
        document["device_types"]["cpu"]["findings"] = [finding | {"sensor": {"ids": [number]}}]
        (tmp_path / f"n{number}.json").write_text(json.dumps(document))
    text = cli("cluster", tmp_path / "n1.json", tmp_path / "n2.json", status=1).stdout
    assert "Fault  cpu: hot\\x1b[2J\n  n[1-2]: 99 C\n" in text


def test_what_lies_beside_the_snapshots(fleet):
    folder = fleet(n1=server())
    data = (folder / "n1.json").read_bytes()
    others = {"jobid": b"4711\n", "job.meta": b'{"id": 4711}', "old.xz": lzma.compress(data), "job.err": b""}
    for name, content in others.items():
        (folder / name).write_bytes(content)
    os.mkfifo(folder / "pipe.json")
    assert cli("cluster", folder).stdout.startswith("1 node in 1 group")
    (folder / "n2.out").write_bytes(data[:500])
    (folder / "n3.JSON").write_bytes(b"")
    (folder / "n4.json").symlink_to("gone")
    lines = [b"n5: " + line for line in data.splitlines(keepends=True)]
    (folder / "pdsh.log").write_bytes(b"".join(lines) + b"pdsh@login: n6: ssh exited with exit code 255\n")
    report = from_files([folder])
    assert [failure.node for failure in report.failures] == ["n2", "n3", "n4", "n6"]
    assert report.groups[0].nodes == ("n1", "n5")


def test_a_folder_without_suffixes_has_only_nodes(fleet):
    folder = fleet(n1=server())
    (folder / "n1.json").rename(folder / "n1")
    (folder / "n2").write_text("bash: sysdetect: command not found\n")
    assert [failure.node for failure in from_files([folder]).failures] == ["n2"]


def test_a_fault_does_not_spread_to_a_node_with_the_same_bus(tree, tmp_path):
    document = document_of(tree(server()))
    (tmp_path / "n1.json").write_text(json.dumps(document))
    document["host"]["pci_cards"][0] |= {"max_link_width": 32, "slot_link_width": 32}
    (tmp_path / "n2.json").write_text(json.dumps(document))
    report = from_files([tmp_path / "n1.json", tmp_path / "n2.json"])
    assert [fault.nodes for fault in report.faults] == [("n2",)]
