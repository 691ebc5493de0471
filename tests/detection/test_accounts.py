"""The example accelerator gets all that a GPU gets, from its declaration alone."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import sysdetect
from support import COMMAND, ROOT, cli, detect_live, run, trees, unpacked
from support.drivers import build
from sysdetect._core.detection.accounts import Evidence, Verdict, judge_cards
from sysdetect._core.host.bus import Bus, Claims
from sysdetect._core.host.files import Journal
from sysdetect._core.host.tree import Tree
from sysdetect._core.probes.probes import Probes, Settings
from sysdetect.plugin import Claim, Host, Plugin
from sysdetect.testing import check_plugin

EXAMPLE = ROOT / "examples/sysdetect-acme"
MASK = "ACME_VISIBLE_DEVICES"
A, B, C, D = ADDRESSES = [f"0000:0{bus}:00.0" for bus in (1, 2, 3, 4)]


@pytest.fixture(autouse=True)
def acme(tmp_path, monkeypatch):
    (info := tmp_path / "sysdetect_acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sysdetect-acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sysdetect]\nacme = sysdetect_acme\n")
    for folder in (tmp_path, EXAMPLE):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    shutil.copy(build(EXAMPLE / "standin.c"), tmp_path / "libacme.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("ACME_STANDIN", "01020304")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))


def server(drivers=("acme",) * 4, open_files=range(4)):
    """Two sockets, with the first two cards on the second."""
    files = trees.server() | {f"/dev/acme{number}": "" for number in open_files}
    for number, (address, driver) in enumerate(zip(ADDRESSES, drivers, strict=False)):
        files |= trees.card(address, 0x1F99, driver, 0x0B4000, numa_node=1 - number // 2)
    return files


def faults(system):
    return [finding.evidence for finding in system.diagnose() if finding.is_fault]


def hidden(system):
    return [device.pci_address for device in system.device_types["acme"].hidden_devices]


def test_it_is_listed_selected_joined_and_placed(tree, tmp_path):
    (system := detect_live(tree(server()))).save(saved := tmp_path / "s.json")
    assert (system.diagnose(), [str(ref) for ref in system.select("tile_count=64", near_node=0)]) == (
        (),
        ["acme.2", "acme.3"],
    )
    assert "4 x Acme A1 (acme.0-3" in cli("--from", saved).stdout
    matrix = cli("--from", saved, "paths").stdout
    assert (matrix.split()[:3], "AL4" in matrix, "4 AcmeLinks" in matrix) == (
        ["acme.0", "acme.1", "acme.2"],
        True,
        True,
    )
    shares = system.plan(2).ranks
    assert [(share.numa_nodes, share.environment) for share in shares] == [
        ((1,), {MASK: "0,1"}),
        ((0,), {MASK: "2,3"}),
    ]


@pytest.mark.parametrize(
    ("variables", "open_files", "third"),
    [
        ({}, range(3), Verdict.MISSING),
        ({}, range(2), Verdict.CLOSED),
        ({MASK: "0,1"}, range(3), Verdict.MASKED),
        ({MASK: "0,1,2"}, range(3), Verdict.MISSING),
    ],
)
def test_each_card_gets_one_verdict(tree, variables, open_files, third):
    claim = Claim(vendor_id=0x1F99, kernel_drivers=("acme",), device_file="/dev/acme{}")
    plugin = Plugin(record=sysdetect.Accelerator, claims=(claim,), masks=(MASK,))
    bus, journal = Bus(Tree(tree(server(["acme", "acme", "acme", None], open_files)))), Journal()
    host = Host(bus, journal, Probes(Settings(variables, deadline=0)), plugin)
    offered = [sysdetect.Accelerator(pci_address=address) for address in (A, B)]
    accounts = judge_cards(Evidence(Claims.read(plugin, bus, journal), journal, host, offered, (), 0))
    verdicts = {card.pci_address: verdict for card, verdict in accounts.verdicts.items()}
    assert verdicts == {A: Verdict.LISTED, B: Verdict.LISTED, C: third, D: Verdict.UNDRIVEN}
    assert journal.problems == {}


@pytest.mark.parametrize(
    ("files", "buses", "status", "words", "is_fault"),
    [
        (trees.server(), "", "no_device", "no Acme NPU was found", False),
        (server([None]), "", "no_driver", f"at {A} is bound to no driver", True),
        (server(["other"]), "", "no_driver", "bound to other, which its runtime does not work with", True),
        (
            server(["acme"]),
            None,
            "no_driver",
            f"there is no libacme.so.1 for the Acme NPU at {A}. Next: install acme",
            True,
        ),
        (server(["acme"]), "", "no_driver", "Acme's runtime does not list", True),
        (server(["acme"]), "--", "failed", "was given answers", True),
        (server(open_files=()) | {"/.dockerenv": ""}, None, "no_permission", "not open any NPU", False),
        (server() | {"/.singularity.d/env": ""}, None, "no_permission", "not open any NPU", False),
    ],
)
def test_each_cause_has_its_status_and_one_finding(tree, monkeypatch, files, buses, status, words, is_fault):
    monkeypatch.setenv(*("LD_LIBRARY_PATH", "") if buses is None else ("ACME_STANDIN", buses))
    system = detect_live(tree(files))
    handle = system.device_types["acme"]
    assert (handle.status, words in handle.message) == (status, True), handle.message
    assert len(faults(system)) == is_fault + (status == "failed")


@pytest.mark.parametrize(("mode", "is_fault"), [(0o666, False), (0o000, True)])
def test_a_users_lack_of_rights_is_a_fault_and_a_schedulers_limit_is_none(tree, monkeypatch, mode, is_fault):
    root = tree(server(["acme"], [0]))
    (root / "dev/acme0").chmod(mode)
    monkeypatch.setenv("ACME_STANDIN", "")
    monkeypatch.setattr(os, "access", lambda path, mode: "acme0" not in str(path))  # Root is never refused.
    system = detect_live(root)
    assert (system.device_types["acme"].status, hidden(system), bool(faults(system))) == (
        "no_permission",
        [A],
        is_fault,
    )


@pytest.mark.parametrize(
    ("buses", "open_files", "expected_hidden", "expected_faults"),
    [
        ("0102", range(2), [C, D], []),
        ("0102----", range(2), [C, D], []),
        ("010204", range(4), [], [f"Acme's runtime does not list the Acme NPU at {C}"]),
        ("01--0304", range(4), [], [f"Acme's runtime's device 1 does not answer at {B}"]),
        ("0102", range(3), [], [f"Acme's runtime does not list at least 1 of the Acme NPUs at {C}, {D}"]),
    ],
)
def test_closed_cards_are_hidden_and_lost_ones_are_faults(
    tree, monkeypatch, buses, open_files, expected_hidden, expected_faults
):
    monkeypatch.setenv("ACME_STANDIN", buses)
    system = detect_live(tree(server(open_files=open_files)))
    assert (hidden(system), faults(system)) == (expected_hidden, expected_faults)


@pytest.mark.parametrize("mask", ["0", "-1"])
@pytest.mark.parametrize("buses", ["010203", "010203--"])
def test_a_mask_hides_no_loss(tree, monkeypatch, buses, mask):
    whole = detect_live(root := tree(server()))
    monkeypatch.setenv("ACME_STANDIN", buses)
    monkeypatch.setenv(MASK, mask)
    system = detect_live(root)
    assert [D in fault for fault in faults(system)] == [True]
    assert ("acme.count", 4, 3) in [(d.path, d.before, d.after) for d in whole.diff(system)]


@pytest.mark.parametrize("library", [True, False])
def test_a_container_that_cannot_use_the_card_that_it_was_given(tree, monkeypatch, library):
    monkeypatch.setenv("ACME_STANDIN" if library else "LD_LIBRARY_PATH", "")
    system = detect_live(tree(server(open_files=[1]) | {"/.dockerenv": ""}))
    assert (system.device_types["acme"].status, len(faults(system))) == ("no_driver", 1)


@pytest.mark.parametrize(
    ("mask", "shown"),
    [("2,0", [C, A]), (f"1,{D}", [B, D]), ("3,3,1", [D]), ("0,7,1", [A]), ("-1", []), ("", [])],
)
def test_a_mask_limits_the_process_and_leaves_the_machine_as_it_is(tree, monkeypatch, mask, shown):
    whole = detect_live(root := tree(server()))
    monkeypatch.setenv(MASK, mask)
    system = detect_live(root)
    handle = system.device_types["acme"]
    assert [device.pci_address for device in handle.devices] == shown
    assert (hidden(system), faults(system)) == (sorted({*ADDRESSES} - {*shown}), [])
    assert MASK in (handle.problems[0] if shown else handle.message)
    assert (system.fingerprint, system.diff(whole), whole.diff(system)) == (whole.fingerprint, (), ())


def test_a_mask_that_only_the_driver_applies_explains_the_other_cards(plugin, tree, monkeypatch):
    source = f"""
    @hookimpl
    def sysdetect_plugin():
        return Plugin(record=Accelerator, claims=(Claim(vendor_id=0x1F98),), masks=("OTHER_MASK",))

    @hookimpl
    def sysdetect_detect():
        return [Accelerator(name="One", pci_address="{B}")]
    """
    plugin("other", source)
    root = tree(trees.card(A, 0x1F98, "x", 0x120000) | trees.card(B, 0x1F98, "x", 0x120000))
    for mask, hidden_count in (("1", 1), ("0,1", 0)):
        monkeypatch.setenv("OTHER_MASK", mask)
        system = detect_live(root, "other")
        assert (len(system.device_types["other"].hidden_devices), len(faults(system))) == (
            hidden_count,
            1 - hidden_count,
        )


def test_a_capture_lists_its_cards(tree, tmp_path):
    cli("--sysroot", tree(server(["acme", None])), "capture", tmp_path / "c.tar.gz")
    system = sysdetect.detect(sysroot=unpacked(tmp_path / "c.tar.gz"))
    assert [(d.name, d.kind, d.numa_node) for d in system.device_types["acme"].devices] == [
        ("Acme card 1f99:1234", "other", 1)
    ]
    assert faults(system) == [f"Acme card 1f99:1234 at {B} is bound to no driver"]


def test_replies_are_shared_until_its_library_or_a_variable_changes(tmp_path, monkeypatch):
    def is_shared():
        return sysdetect.enum_dev_type("acme", max_age=600)[0].age > 0

    assert [is_shared(), is_shared()] == [False, True]
    os.utime(tmp_path / "libacme.so.1", (0, 0))
    assert [is_shared(), is_shared()] == [False, True]
    monkeypatch.setenv("ACME_STANDIN", "01")
    assert not is_shared()


def test_run_sets_its_mask():
    show = (sys.executable, "-c", f"import os; print(os.environ['{MASK}'])")
    assert run(*COMMAND, "run", "--rank", 1, "--ranks", 2, "--", *show).stdout == "2,3\n"


def test_the_link_of_a_card_with_its_own_switch_is_that_of_its_slot(tree):
    files, chain = trees.server(), ["0000:00:01.0", "0000:10:00.0", "0000:11:00.0", A]
    for depth, (vendor, width) in enumerate([(0x8086, 4), (0x1F99, 4), (0x1F99, 16), (0x1F99, 16)], 1):
        values = {"vendor": hex(vendor), "current_link_width": width, "max_link_width": 16}
        files |= trees.on_bus(*chain[:depth], **values, **({"class": "0x0b4000"} if depth == 4 else {}))
    files[f"/sys/devices/pci0000:00/{'/'.join(chain)}/driver"] = Path("/sys/bus/pci/drivers/acme")
    assert [text for text in faults(sysdetect.detect(sysroot=tree(files))) if "x4 of x16" in text]


def test_beside_gpus_it_follows_the_cores(tree, tmp_path):
    detect_live(tree(server())).save(saved := tmp_path / "s.json")
    document = json.loads(saved.read_text())
    gpus = [{"name": "GPU", "kind": "gpu", "numa_node": node} for node in (0, 1)]
    document["device_types"]["cuda"] |= {"status": "ok", "devices": gpus}
    saved.write_text(json.dumps(document))
    assert [share.gpu_names for share in sysdetect.load(saved).plan(2).ranks] == [
        ("cuda.0", "acme.2", "acme.3"),
        ("cuda.1", "acme.0", "acme.1"),
    ]


def test_it_conforms():
    check_plugin("sysdetect_acme", server(), environment={})


def test_the_trace_names_files_libraries_and_probes(monkeypatch):
    assert run(*COMMAND, "get", "acme.count").stderr == ""
    monkeypatch.setenv("SYSDETECT_TRACE", "1")
    result = run(*COMMAND, "get", "acme.count")
    told = [line.partition(" ms  ")[2] for line in result.stderr.splitlines()]
    assert {"acme: library libacme.so.1", "acme: probe ask libacme.so.1: answered"} <= set(told)
    assert (result.stdout, "host: read /proc/sys/kernel/osrelease" in told) == ("4\n", True)
    assert "acme" not in run(*COMMAND, "get", "host.kernel", "host.os").stderr
