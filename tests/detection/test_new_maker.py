"""A plugin for a maker that the core has never heard of is as good as ours."""

import json

import pytest

import sysdetect
from support import cli, trees, windows
from support.systems import document_of, loaded

ACME, A, B = 0x1F99, "0000:01:00.0", "0000:02:00.0"
_SOURCE = """
@hookimpl
def sysdetect_plugin():
    return Plugin(record=Accelerator, vendor="Acme", vendor_id={vendor_id})

@hookimpl
def sysdetect_detect(host):
    if host.system != "linux":
        raise host.why_no_gpu({vendor_id}, "acme.dll")
    cards = host.pci_cards({vendor_id})
    if any(card.driver == "broken" for card in cards):
        raise Unavailable(Status.NO_DRIVER, "its driver is broken")
    return [
        Accelerator(name="Rocket", kind="gpu", pci_address=card.pci_address, mask_names={{"ACME": str(n)}})
        for n, card in enumerate(cards)
        if card.driver == "acme"
    ]
"""


@pytest.fixture
def acme(plugin):
    return lambda vendor_id=ACME: plugin("acme", _SOURCE.format(vendor_id=vendor_id))


def card(address, driver, vendor=ACME, **attributes):
    """As a display controller, like a server's VGA chip."""
    return trees.card(address, vendor, driver, 0x030000, **attributes)


def test_without_the_plugin_its_cards_are_not_judged(tree):
    root = tree(trees.server() | card(A, None))
    assert all(A not in cli("--sysroot", root, *command).stdout for command in ([], ["doctor"]))


@pytest.mark.parametrize("is_installed", [True, False])
def test_doctor_paths_and_the_summary_know_its_cards(acme, tree, tmp_path, uninstall_plugins, is_installed):
    acme()
    files = trees.server() | card(A, "acme", current_link_width=4, max_link_width=16) | card(B, None)
    sysdetect.detect(sysroot=tree(files)).save(saved := tmp_path / "s.json")
    if not is_installed:
        uninstall_plugins()
    unbound, narrow = (finding for finding in sysdetect.load(saved).diagnose() if finding.is_fault)
    assert unbound.evidence == f"Acme card 1f99:1234 at {B} is bound to no driver"
    assert unbound.next_step.startswith("install and load Acme's driver")
    assert narrow.evidence == f"Rocket at {A} runs at x4 of x16"
    devices = json.loads(cli("--from", saved, "paths", "--json").stdout)["devices"]
    assert [device["pci_address"] for device in devices] == [A, B]
    assert f"Acme card 1f99:1234 at {B}: no runtime" in cli("--from", saved).stdout


def test_its_status_explains_a_card_that_it_does_not_list(acme, tree):
    acme()
    findings = sysdetect.detect(sysroot=tree(trees.server() | card(A, "broken"))).diagnose()
    assert [finding.evidence for finding in findings] == ["its driver is broken"]


def test_it_is_the_native_runtime(acme, plugin, tree):
    acme()
    view = f"Accelerator(name='Other', kind='gpu', pci_address='{A}', mask_names={{'ACME': 'wrong'}})"
    source = "@hookimpl\ndef sysdetect_plugin(): return Plugin(record=Accelerator)\n"
    plugin("aaa", f"{source}@hookimpl\ndef sysdetect_detect(): return [{view}]")
    system = sysdetect.detect(sysroot=tree(trees.server() | card(A, "acme")))
    assert [str(view) for view in system.physical_devices[0].views] == ["acme.0", "aaa.0"]
    assert system.plan(1).ranks[0].environment == {"ACME": "0"}


def test_it_may_take_the_place_of_one_of_ours(acme, tree):
    acme(0x8086)
    document = document_of(tree(trees.server() | card(A, "other", 0x8086)))
    for name, advice in (("level_zero", []), ("acme", ["install the level_zero plugin"])):
        del document["device_types"][name]
        steps = [finding.next_step for finding in loaded(json.dumps(document)).diagnose()]
        assert [step.partition(":")[0] for step in steps if step.startswith("install the")] == advice


def test_a_cpus_vendor_number_claims_no_card(tree):
    assert A not in cli("--sysroot", tree(trees.server() | card(A, None, vendor=1)), "doctor").stdout


def test_windows_names_the_maker(acme, tmp_path):
    acme()
    root = windows.sysroot(tmp_path / "root", windows.desktop())
    (root / "pci-devices.json").write_text("[]")
    assert sysdetect.detect("acme", sysroot=root).device_types["acme"].message == "no Acme GPU was found"


@pytest.mark.parametrize(("name", "folder"), [("level_zero", "level-zero"), ("opencl", "opencl")])
def test_a_missing_plugin_is_named_by_its_path(uninstall_plugins, name, folder):
    uninstall_plugins()
    with pytest.raises(sysdetect.SysdetectError, match=f"install the {name} plugin.*plugins/{folder}`$"):
        sysdetect.detect(name)
