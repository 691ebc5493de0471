"""Why a GPU or a core is missing."""

import json

import pytest

import sysdetect
from support import cli, trees
from support.drivers import install_nvidia
from support.plugins import detector
from support.systems import document_of, gpu, loaded, with_accelerators

A, B = "0000:01:00.0", "0000:02:00.0"


def findings_of(root, *types):
    """With only these plugins installed."""
    document = document_of(root)
    document["device_types"] = {name: document["device_types"][name] for name in types}
    return with_accelerators(document).diagnose()


@pytest.mark.parametrize(
    ("files", "words", "is_fault"),
    [
        (trees.card(A), "install the cuda plugin", False),
        (trees.card(A, driver=None), "bound to no driver", True),
        (trees.card(A, driver="nouveau"), "bound to nouveau", True),
        (trees.card(A, 0x1002, "vfio-pci"), "load the amdgpu driver", True),
        (trees.card(A, 0x1DA3, "habanalabs", 0x120000), "no plugin knows", False),
        (trees.card(A, current_link_width=4, max_link_width=16, slot_width=16), "x4 of x16", True),
        (trees.card(A, current_link_width=8, max_link_width=16, slot_width=8), "its slot has x8", False),
        (trees.cgroup_v2("/", {"cpu.max": "150000 100000"}), "start 2 workers", False),
        (trees.cgroup_v2("/", {"cpuset.cpus.effective": "0-3"}), "cpuset allows 0-3", False),
        (trees.cgroup_v2("/", {"memory.max": "1073741824"}), "1 GiB of 16 GiB", False),
        ({"/proc/self/status": "Cpus_allowed_list: 2"}, "affinity mask allows 2", False),
        ({"/proc/meminfo": "?"}, "/proc/meminfo is garbled", False),
    ],
)
def test_each_finding_of_the_core(tree, files, words, is_fault):
    findings = findings_of(tree(trees.server() | files), "cpu")
    assert [finding.is_fault for finding in findings if words in repr(finding)] == [is_fault]
    assert any(finding.is_fault for finding in findings) == is_fault


def test_a_healthy_server_with_a_vga_chip(tree):
    chips = trees.card(A, 0x1A03, None, 0x030000, current_link_width=1, max_link_width=2)
    chips |= trees.card("0000:03:00.0", 0x1002, None, 0x030000, device="0x515e")
    root = tree(trees.server() | chips | trees.card(B, class_code=0x040300, driver=None))
    assert cli("--sysroot", root, "doctor").stdout == "No fault found.\n"


@pytest.mark.parametrize(
    ("table", "mask", "words", "status"),
    [
        ({}, None, "No fault found", 0),
        ({}, "", "unset CUDA_VISIBLE_DEVICES", 0),
        ({"cuInit.status": 803}, None, "mismatch", 1),
        ({"nvmlInit_v2.status": 18}, None, "mismatch", 1),
        ({"cuInit.status": 800}, None, "permission", 1),
        ({"cuInit.does": "crash"}, None, "SIGSEGV", 1),
        ({"cuInit.does": "hang"}, None, "timed out", 1),
    ],
)
def test_doctor_on_a_driver_and_on_its_snapshot(tmp_path, monkeypatch, table, mask, words, status):
    install_nvidia(tmp_path, monkeypatch, table)
    if mask is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    live = cli("--timeout", 2, "doctor", status=status).stdout
    assert words in live
    sysdetect.detect(timeout=2).save(tmp_path / "s.json")
    assert cli("--from", tmp_path / "s.json", "doctor", status=status).stdout == live


def test_a_cards_unused_second_function_is_no_fault(tree):
    files = trees.card("0000:00:02.0", 0x8086, "i915") | trees.card("0000:00:02.1", 0x8086, None)
    assert "02.1" not in cli("--sysroot", tree(files), "doctor").stdout


def test_a_plugin_adds_findings(plugin):
    finding = "Finding(summary='too hot', evidence=devices[0].name, next_step='wait', is_fault=True)"
    source = "@hookimpl\ndef sysdetect_detect(): return [Widget(name='w')]\n"
    plugin("widget", f"{source}@hookimpl\ndef sysdetect_diagnose(devices): yield {finding}")
    first = json.loads(cli("doctor", "--json", status=1).stdout)[0]
    assert first == {"summary": "widget: too hot", "evidence": "w", "next_step": "wait", "is_fault": True}


def test_faults_come_before_notes(tree):
    files = trees.server() | {"/proc/meminfo": "?"} | trees.card(A) | trees.card(B, driver=None)
    assert [finding.is_fault for finding in findings_of(tree(files), "cpu")] == [True, False, False]


def test_a_reason_is_never_taken_for_a_next_step(plugin, tmp_path):
    body = "host.report('a. Next: b'); host.report('c', 'd. Next: e')"
    body += "; raise Unavailable('failed', 'f. Next: g')"
    plugin("widget", detector(body))
    system = sysdetect.detect("widget")
    system.save(tmp_path / "s.json")
    for findings in (system.diagnose(), sysdetect.load(tmp_path / "s.json").diagnose()):
        assert [finding.evidence for finding in findings] == ["f. Next: g", "a. Next: b", "c"]
        assert findings[2].next_step == "d. Next: e"


def test_a_snapshot_that_holds_only_the_joined_text():
    entry = {"status": "failed", "message": "it broke. Next: mend it", "problems": ["odd"], "devices": []}
    first, second = loaded(json.dumps({"format": 1, "device_types": {"acme": entry}})).diagnose()
    assert (first.evidence, first.next_step, second.evidence) == ("it broke", "mend it", "odd")


@pytest.mark.parametrize(
    ("device_id", "integrated", "is_fault"),
    [("0x1234", False, True), ("0x1234", True, False), ("0x2e12", None, False)],
)
def test_an_integrated_gpus_link_is_not_judged(tree, device_id, integrated, is_fault):
    root = tree(trees.card(A, device=device_id, current_link_width=1, max_link_width=16))
    system = with_accelerators(document_of(root), cuda=[gpu("Named", pci_address=A, integrated=integrated)])
    assert [f.evidence for f in system.diagnose() if f.is_fault] == (
        [f"Named at {A} runs at x1 of x16"] if is_fault else []
    )
