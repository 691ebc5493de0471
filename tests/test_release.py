"""What was written against a release keeps working."""

import json
import re

import pytest

import sysdetect
from support import DATA, ROOT, cli, trees
from support.surface import surface
from support.systems import SAMPLES, loaded


@pytest.mark.parametrize("listing", sorted(DATA.glob("release-*/surface.txt")), ids=lambda p: p.parent.name)
def test_every_released_name_signature_and_option_stands_or_has_its_upgrade_step(listing):
    released, current = set(listing.read_text().splitlines()), set(surface())
    changes = (ROOT / "CHANGELOG.md").read_text()
    # A required argument may have gained a default.
    relaxed = {line.partition("=")[0] + "), required" for line in current}
    gone = (line.partition(":")[0].partition(".")[2] for line in released - current - relaxed)
    assert [name for name in gone if f"`{name}`" not in changes] == []
    # Nothing that was released has gained a part that callers must give.
    new_duties = [line for line in current - released if line.endswith(", required")]
    owners = [line.partition("(")[0] if "(" in line else line.rpartition(".")[0] for line in new_duties]
    assert released.isdisjoint(owners)


@pytest.mark.parametrize("has_plugins", [True, False])
def test_no_fingerprint_moves_without_an_upgrade_step(has_plugins, uninstall_plugins):
    if not has_plugins:
        uninstall_plugins()
    expected = dict(map(str.split, (DATA / "fingerprints.txt").read_text().splitlines()))
    assert {sample.name: sysdetect.load(sample).fingerprint for sample in SAMPLES} == expected


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_no_size_of_memory_moves_the_fingerprint_of_any_releases_snapshot(sample):
    def shrink(match):
        return f"{match[1]}{int(match[2]) * 97 // 100}"

    document = json.loads(sample.read_text())
    for name in {"cpu", "cuda", "rocm", "opencl", "vulkan"} & document["device_types"].keys():
        entry = json.dumps(document["device_types"][name])
        document["device_types"][name] = json.loads(re.sub(r'("memory_size": )(\d+)', shrink, entry))
    assert loaded(json.dumps(document)).fingerprint == sysdetect.load(sample).fingerprint


def test_a_masked_jobs_snapshot_of_an_earlier_release_is_its_machine():
    text = (DATA / "format-1/0.2-job-with-a-hidden-card.json").read_text()
    document = json.loads(text)
    cuda = document["device_types"]["cuda"]
    cuda["devices"], cuda["hidden_devices"] = cuda["hidden_devices"], cuda["devices"]
    cuda["devices"][0]["memory_size"] = cuda["hidden_devices"][0]["memory_size"]
    assert loaded(json.dumps(document)).diff(loaded(text)) == ()


@pytest.mark.parametrize("declaration", [{}, {"is_native": False}], ids=["0.1", "0.2"])
def test_a_saved_attribute_whose_name_the_core_took_later_is_renamed(declaration, tmp_path):
    saved = {"pci_address": "0000:01:00.0", "links": 4, "pci_path": [1], "available": "often"}
    entry = {"status": "ok", "devices": [saved], "declaration": {"extends": "Accelerator", **declaration}}
    loaded(json.dumps({"format": 1, "device_types": {"acme": entry}})).save(path := tmp_path / "s.json")
    assert cli("--from", path, "get", "acme.own_links", "acme.own_available").stdout == "4\noften\n"
    for command in ([], ["topology"], ["paths"], ["doctor"]):
        cli("--from", path, *command)


@pytest.mark.parametrize(
    ("extends", "name"), [("Accelerator", "luid"), ("NetworkAdapter", "firmware_version")]
)
def test_so_is_one_that_the_core_took_after_the_last_release(extends, name):
    entry = {"status": "ok", "devices": [{name: 7}], "declaration": {"extends": extends, "empty_mask": "-1"}}
    assert loaded(json.dumps({"format": 1, "device_types": {"acme": entry}})).get(f"acme.own_{name}") == 7


def test_a_plugins_own_type_for_a_name_of_the_cores_costs_that_attribute(plugin, tree, tmp_path):
    source = """
    @record
    class Card(Accelerator):
        links: Attr[int | None] = attr("Lanes")
        pci_path: Attr[str | None] = attr("Folder")

    @hookimpl
    def sysdetect_plugin():
        return Plugin(record=Card)

    @hookimpl
    def sysdetect_detect():
        return [Card(name="Rocket", pci_address="0000:01:00.0", links=4)]
    """
    plugin("acme", source)
    sysdetect.detect("acme", sysroot=tree(trees.card("0000:01:00.0"))).save(tmp_path / "s.json")
    (handle,) = sysdetect.load(tmp_path / "s.json").enum_dev_type()
    assert (handle.devices[0].name, handle.devices[0].links) == ("Rocket", None)
    assert "wrong type in links" in handle.problems[0]
