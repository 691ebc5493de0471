"""A baseline outlives the release, and the plugins, that made it."""

import json
import sys

import pytest

import sysdetect
from support import DATA, cli, trees
from support.plugins import detector
from support.systems import document_of, gpu, loaded, with_accelerators
from sysdetect._formats.snapshots.document import to_json

SWITCH = """
from collections.abc import Mapping

@record
class Port(Record):
    speed: Attr[int | None] = attr("", unit="bits/s")
    heat: Attr[int | None] = attr("", scope="live")

@record
class Widget(Device):
    ports: Attr[Mapping[str, Port] | None] = attr("")
"""


@pytest.fixture
def server(tree):
    root = tree(trees.server())
    return lambda: document_of(root)


def cpu_of(document):
    return document["device_types"]["cpu"]["devices"][0]


def paths(before, after):
    before, after = (loaded(json.dumps(side)) for side in (before, after))
    return [difference.path for difference in before.diff(after)]


def test_an_absent_attribute_is_not_compared_at_any_depth(server):
    old, new = server(), server()
    del cpu_of(old)["stepping"], cpu_of(old)["numa_nodes"], cpu_of(old)["caches"][3]["size"]
    new["host"]["kernel"] = "6.1"
    del old["host"]["kernel"]
    cpu_of(new)["cores"][0]["unheard_of"] = 1
    saved_again = json.loads(to_json(loaded(json.dumps(old))))
    assert saved_again == old
    assert paths(old, new) == paths(new, old) == []
    assert (loaded(json.dumps(old)).cpu.stepping, loaded(json.dumps(old)).cpu.numa_nodes) == (None, ())


def test_a_value_may_become_known_but_not_unknown(server, tmp_path):
    vague, exact = server(), server()
    cpu_of(vague)["stepping"] = cpu_of(vague)["caches"][0]["size"] = None
    assert paths(vague, exact) == []
    assert paths(exact, vague) == ["cpu.stepping", "cpu.caches.0.size"]
    with_accelerators(vague).save(tmp_path / "old")
    with_accelerators(exact, acme=[gpu()]).save(tmp_path / "new")
    result = cli("diff", tmp_path / "old", tmp_path / "new")
    assert result.stdout == ""
    assert result.stderr.endswith("old does not know them: acme, cpu.stepping, cpu.caches.*.size\n")


def test_a_type_that_only_one_side_detected(server):
    without, with_gpu = with_accelerators(server()), with_accelerators(server(), acme=[gpu()])
    assert without.diff(with_gpu) == ()
    assert [(d.path, d.after) for d in with_gpu.diff(without)] == [
        ("acme.status", "no_device"),
        ("acme.count", 0),
    ]
    empty = server()
    empty["device_types"]["acme"] = {"status": "no_driver", "devices": []}
    assert with_accelerators(empty).diff(without) == ()
    assert [d.path for d in with_accelerators(empty).diff(with_gpu)] == ["acme.status", "acme.count"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("", "scope='live'"), ("", "approximate=True"), ("scope='identity'", ""), ("approximate=True", "")],
)
def test_a_fingerprint_does_not_move_with_the_plugin(plugin, tmp_path, old, new):
    def install(details):
        source = f"@record\nclass Widget(Device):\n    size: Attr[int | None] = attr('', {details})\n"
        plugin("widget", source + detector("return [Widget(size=1000003)]"))

    install(old)
    (system := sysdetect.detect("widget")).save(tmp_path / "s.json")
    install(new)
    sys.path.remove(next(folder for folder in sys.path[1:] if folder.startswith(str(tmp_path))))
    assert sysdetect.detect("widget").fingerprint != system.fingerprint
    assert sysdetect.load(tmp_path / "s.json").fingerprint == system.fingerprint


@pytest.mark.parametrize("has_plugin", [True, False])
def test_the_scopes_of_a_record_inside_a_mapping(plugin, monkeypatch, has_plugin, uninstall_plugins):
    body = "return [Widget(ports={n: Port(speed=s, heat=h) for n, s, h in eval(host.getenv('PORTS'))})]"
    plugin("widget", SWITCH + detector(body))
    systems = []
    for ports in ([("a", 1, 40)], [("a", 1, 70)], [("a", 2, 40)], [("a", 1, 40), ("b", 1, 40)]):
        monkeypatch.setenv("PORTS", repr(ports))
        systems.append(sysdetect.detect("widget"))
    if not has_plugin:
        uninstall_plugins()
    usual, *others = (loaded(to_json(system)) for system in systems)
    assert usual.fingerprint == systems[0].fingerprint
    assert [other.fingerprint == usual.fingerprint for other in others] == [True, False, False]
    found = [[(d.path, d.unit) for d in usual.diff(other)] for other in others]
    assert found == [[], [("widget.ports.a.speed", "bits/s")], [("widget.ports.b", None)]]


def test_a_released_snapshot_of_such_a_mapping(plugin):
    plugin("switch", SWITCH + detector("return []"))
    text = (DATA / "format-1/mapping-of-records.json").read_text()
    assert loaded(text).diff(loaded(text.replace('"heat": 40', '"heat": 70'))) == ()
    assert loaded(text).fingerprint == loaded(text.replace('"heat": 40', '"heat": 70')).fingerprint


def test_a_bus_that_the_baseline_did_not_read_is_a_note(tree, tmp_path):
    root = tree(trees.server() | trees.card("0000:01:00.0"))
    sysdetect.detect("cpu", sysroot=root).save(tmp_path / "old")
    assert "host.pci_cards" in cli("--sysroot", root, "diff", tmp_path / "old").stderr


def widgets(device, *attributes):
    declaration = {"extends": "Device", "attributes": attributes}
    entry = {"status": "ok", "devices": [device], "declaration": declaration}
    return {"format": 1, "device_types": {"widget": entry}}


def test_either_side_s_scope_leaves_an_attribute_out():
    fixed, live = widgets({"heat": 40}), widgets({"heat": 70}, {"name": "heat", "scope": "live"})
    assert paths(fixed, live) == paths(live, fixed) == []


def test_the_names_of_plain_data_are_compared_at_any_depth():
    both, one = (
        widgets({"notes": {"a": inner}}, {"name": "notes.*"}) for inner in ({"b": 1, "c": 2}, {"b": 1})
    )
    assert paths(both, one) == ["widget.notes.a.c"]


def test_a_new_attribute_of_a_record_in_a_row_moves_no_fingerprint(plugin):
    source = SWITCH.replace("Mapping[str, Port]", "tuple[str, Port]") + detector(
        "return [Widget(ports=('a', Port()))]"
    )
    plugin("widget", source)
    document = json.loads(to_json(sysdetect.detect("widget")))
    del document["device_types"]["widget"]["devices"][0]["ports"][1]["speed"]
    without_plugin = json.dumps(document)
    with_plugin = loaded(without_plugin).fingerprint
    sys.path.pop(0)
    assert loaded(without_plugin).fingerprint == with_plugin
