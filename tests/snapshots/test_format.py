"""What is saved comes back whole, in this release and in every later one."""

import json
import sys

import jsonschema
import pytest
from hypothesis import given, settings, strategies as st

import sysdetect
from support import DATA, cli, detected, recording, recording_names, unpacked
from support.drivers import install_nvidia
from support.plugins import GOOD
from support.systems import SAMPLES, gpu, is_within, loaded, with_accelerators, with_cpu
from sysdetect import InputError, get_dev_attr
from sysdetect._formats.snapshots.document import to_json
from sysdetect_cuda import CudaDevice

MACHINES = [("cuda", "h200"), *((kind, name) for kind in ("cpu", "rocm") for name in recording_names(kind))]


VIEWS = ("", "show", "attrs", "topology", "doctor", "select", "--format papi", "--json")


plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def schema():
    document = json.loads(cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(document)
    return jsonschema.Draft202012Validator(document)


def places(value):
    """Every container and key in a document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(("kind", "name"), MACHINES)
def test_a_recording_round_trips_through_a_snapshot(kind, name, tmp_path, schema):
    system = detected(kind, name)
    system.save(path := tmp_path / "s.json")
    schema.validate(json.loads(path.read_text()))
    reloaded = sysdetect.load(path)
    assert (reloaded, reloaded.fingerprint, to_json(reloaded)) == (
        system,
        system.fingerprint,
        path.read_text(),
    )


@pytest.mark.parametrize(
    ("kind", "name"),
    [pytest.param(*pair, marks=[pytest.mark.thorough] * bool(n % 8)) for n, pair in enumerate(MACHINES)],
)
def test_a_recording_round_trips_through_a_capture(kind, name, tmp_path):
    cli("--sysroot", recording(kind, name), "capture", tmp_path / "c.tar.gz")
    assert cli("--sysroot", unpacked(tmp_path / "c.tar.gz"), "--json").stdout == to_json(detected(kind, name))


def test_there_are_samples():
    assert len(SAMPLES) >= 3


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_format_1_opens_whole(sample, schema):
    document = json.loads(sample.read_text())
    schema.validate(document)
    assert is_within(document, json.loads(to_json(sysdetect.load(sample))))


def test_a_snapshot_answers_alike_without_its_plugins(tmp_path, monkeypatch, uninstall_plugins):
    install_nvidia(tmp_path, monkeypatch, cards=2)
    system = sysdetect.detect()
    system.save(path := tmp_path / "s.json")
    assert get_dev_attr(sysdetect.load(path).enum_dev_type("cuda")[0], 1, CudaDevice.warp_size) == 32
    views = [view.split() for view in VIEWS if view not in ("attrs", "show")]
    with_plugins = [cli("--from", path, *view).stdout for view in views]
    uninstall_plugins()
    assert [cli("--from", path, *view).stdout for view in views] == with_plugins
    reloaded = sysdetect.load(path)
    assert type(reloaded.device_types["cuda"].devices[0]) is sysdetect.Accelerator
    assert get_dev_attr(reloaded.device_types["cuda"], 1, "PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_Z") == 64
    assert (reloaded.fingerprint, reloaded.diff(system)) == (system.fingerprint, ())
    assert "139.8 GiB (150109880320 bytes)" in cli("--from", path, "show", "cuda").stdout


@settings(max_examples=50)
@given(
    name=st.text().map("x-{}".format) | st.sampled_from(["__class__", "_extra", "_keys", "self"]),
    value=plain_data,
)
def test_unknown_keys_survive_at_every_level(name, value):
    document = json.loads((DATA / "format-1/hybrid-container.json").read_text())
    cpu = document["device_types"]["cpu"]
    document["device_types"]["future"] = {"status": "ok", "devices": [{name: value}]}
    for place in (document, document["host"], cpu, cpu["devices"][0], cpu["devices"][0]["caches"][0]):
        place[name] = value
    system = loaded(json.dumps(document))
    assert is_within(document, json.loads(to_json(system)))
    for handle in system.enum_dev_type("cpu", "future"):
        assert json.dumps(get_dev_attr(handle, 0, name)) == json.dumps(value)


@given(st.data(), plain_data | st.sampled_from([-1, 0, 10**400, [], [-5, 10**30], "", {}]))
def test_any_damage_is_refused_or_shown(tmp_path_factory, data, value):
    document = json.loads(data.draw(st.sampled_from(SAMPLES)).read_text())
    spots = list(places(document))
    container, key = spots[data.draw(st.randoms(use_true_random=False)).randrange(len(spots))]
    container[key] = value
    (path := tmp_path_factory.mktemp("damaged") / "s.json").write_text(json.dumps(document))
    try:
        sysdetect.load(path)
    except InputError:
        return
    for view in (*VIEWS, f"topology -o {path}.svg", f"diff {SAMPLES[0]}"):
        assert cli("--from", path, *view.split(), status=None).exit_code in (0, 1), view


def test_loading_imports_nothing_that_the_file_names():
    entry = {"status": "ok", "devices": [{}], "declaration": {"extends": "antigravity.Device"}}
    system = loaded(json.dumps({"format": 1, "device_types": {"antigravity": entry, "this": entry}}))
    assert [handle.count for handle in system.enum_dev_type()] == [1, 1]
    assert not {"antigravity", "this"} & sys.modules.keys()


def test_the_schema_refuses_a_wrong_type(schema):
    assert schema.is_valid(json.loads(with_cpu(socket_count=2)))
    assert not schema.is_valid(json.loads(with_cpu(socket_count="2")))


def test_an_unrelated_plugin_of_the_same_name_does_not_read_the_devices(plugin):
    plugin("widget", GOOD)
    assert len(with_accelerators(widget=[gpu()]).physical_devices) == 1
