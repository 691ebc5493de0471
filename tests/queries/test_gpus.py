"""The GPUs of a machine: each once, under its right name, in every answer."""

import json
import re

import attrs
import pytest
from hypothesis import given, settings, strategies as st

import sysdetect
from support import ROOT, cli, trees
from support.drivers import install_nvidia
from support.plugins import detector
from support.systems import document_of, gpu, loaded
from sysdetect import DetectionError, NoDeviceError
from sysdetect_cuda import CudaDevice

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
MAKERS = {NVIDIA: "NVIDIA", AMD: "AMD", INTEL: "Intel"}
RUNTIMES = {NVIDIA: "cuda", AMD: "rocm", INTEL: "level_zero"}
A, B = "0000:01:00.0", "0000:02:00.0"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return document_of(sysdetect.testing.write_tree(tmp_path_factory.mktemp("server"), trees.server()))


def on_bus(address, vendor_id=NVIDIA, device_id=1, driver="its own"):
    ids = {"vendor_id": vendor_id, "device_id": device_id, "class_code": 0x030000}
    return {"name": "card", "pci_address": address, "driver": driver, **ids}


def machine(server, cards=(), hidden=None, **types):
    """Those of the types that have a maker's name are native, and `hidden` has what their masks hide."""
    entries = {"cpu": server["device_types"]["cpu"]}
    for name, devices in types.items():
        masked = (hidden or {}).get(name, [])
        entries[name] = {
            "status": "ok" if devices else "hidden" if masked else "no_device",
            "devices": devices,
            "hidden_devices": masked,
            "vendor_id": next((maker for maker, runtime in RUNTIMES.items() if runtime == name), None),
            "declaration": {"extends": "Accelerator", "is_native": name in RUNTIMES.values()},
        }
    host = server["host"] | {"pci_cards": list(cards), "hostname": "node"}
    return loaded(json.dumps(server | {"host": host, "device_types": entries}))


def test_a_gpu_is_its_runtimes_record_with_the_other_views_values(server):
    seen_by_vulkan = gpu("NVIDIA H200", pci_address=A, free_memory=7, memory_size=5)
    software = {"name": "llvmpipe", "kind": "cpu"}
    system = machine(
        server, cuda=[gpu("NVIDIA H200", pci_address=A, memory_size=9)], vulkan=[software, seen_by_vulkan]
    )
    (only,) = system.gpus
    assert (type(only), only.memory_size, only.free_memory) == (CudaDevice, 9, 7)
    assert (system.get("gpu.count"), system.get("gpu.*.free_memory")) == (1, (7,))


def test_gpus_follow_their_runtimes_order_and_not_the_bus(server):
    system = machine(server, cuda=[gpu("second", pci_address=B), gpu("first", pci_address=A)])
    assert [each.name for each in system.gpus] == ["second", "first"]


def test_without_a_gpu_it_is_empty_and_get_says_why(tree):
    root = tree(trees.server())
    assert sysdetect.detect(sysroot=root).gpus == ()
    assert cli("--sysroot", root, "get", "gpu.count").stdout == "0\n"
    assert "no GPU was found" in cli("--sysroot", root, "get", "gpu.name", status=1).stderr


@pytest.mark.parametrize("words", [("get", "gpu.count"), ("show", "gpu"), ("export", "env", "gpu.count")])
def test_after_a_failed_detection_it_is_refused(tmp_path, monkeypatch, words):
    install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "crash"})
    with pytest.raises(DetectionError, match="cuda was not detected"):
        _ = sysdetect.detect().gpus
    assert "cuda was not detected" in cli(*words, status=1).stderr


def test_gpu_is_a_name_in_every_command(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, cards=2)
    assert cli("get", "gpu.count", "gpu.*.name", "gpu.1.warp_size").stdout.splitlines() == [
        *("2", "NVIDIA H200", "NVIDIA H200", "32")
    ]
    assert "gpu  2 devices" in cli("show", "gpu").stdout
    cli("check", "gpu.*.memory_size>=80GiB", "2 x type=gpu")
    assert "gpu.1 " not in cli("check", "gpu.0.memory_size>=1TiB", status=1).stdout
    assert "SYSDETECT_GPU_COUNT=2" in cli("export", "env").stdout
    assert 'sysdetect_devices{type="gpu"} 2' in cli("export", "prometheus").stdout


def test_an_installed_type_called_gpu_wins(plugin):
    plugin("gpu", detector("return [Widget(name='own', size=3)]"))
    assert cli("get", "gpu.size").stdout == "3\n"


def test_the_readmes_example_prints_each_gpu_once(server, monkeypatch, capsys):
    views = [gpu("NVIDIA H100", pci_address=A), {"name": "a CPU", "kind": "cpu"}]
    system = machine(server, cuda=views[:1], opencl=views, vulkan=views)
    monkeypatch.setattr(sysdetect, "detect", lambda: system)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["H100"]


@pytest.mark.parametrize(
    ("cards", "types", "count"),
    [
        pytest.param(
            [on_bus(A)],
            {"cuda": [gpu(pci_address=A)], "webgpu": [gpu("NVIDIA H200"), gpu("NVIDIA H200/PCIe/SSE2")]},
            1,
            id="a runtime without identities",
        ),
        pytest.param(
            [on_bus(A), on_bus(B, INTEL)],
            {"cuda": [gpu(pci_address=A)], "webgpu": [gpu("NVIDIA H200"), gpu("Intel(R) UHD 770")]},
            2,
            id="and a card that only it serves",
        ),
        pytest.param(
            [on_bus(A)],
            {"cuda": [gpu(pci_address=A)], "vulkan": [gpu("Mali-G610", vendor="Arm", integrated=True)]},
            2,
            id="a chip's own GPU beside a card",
        ),
        pytest.param(
            [],
            {
                "cuda": [gpu("Orin", uuid="1", integrated=True)],
                "vulkan": [gpu("NVIDIA Tegra Orin", uuid="2")],
            },
            1,
            id="a Jetson",
        ),
        pytest.param(
            [], {"opencl": [gpu("Mali-G610", vendor="ARM")], "vulkan": [gpu(vendor="Arm")]}, 1, id="a phone"
        ),
        pytest.param(
            [],
            {
                "opencl": [gpu("Apple M1", vendor="Apple", vendor_id=0x1027F00)],
                "vulkan": [gpu("Apple M1", vendor="Apple", vendor_id=0x106B, uuid="1")],
            },
            1,
            id="a maker with two ids",
        ),
        pytest.param(
            [], {"cuda": [gpu(uuid="1")], "webgpu": [gpu("NVIDIA H200")] * 2}, 1, id="repeats without a bus"
        ),
        pytest.param(
            [on_bus(A, AMD), on_bus(B, AMD)],
            {"vulkan": [gpu(pci_address=A)], "webgpu": [gpu("AMD Radeon")] * 2},
            1,
            id="a twin that a container lacks",
        ),
        pytest.param([], {"opencl": [gpu("Microsoft Basic Render Driver")]}, 0, id="a renderer in software"),
        pytest.param(
            [on_bus(A, AMD)], {"vulkan": [gpu(pci_address=A, uuid="1")] * 3}, 1, id="a driver's repeats"
        ),
        pytest.param(
            [on_bus(A), on_bus(B, driver="vfio-pci")],
            {"cuda": [gpu(pci_address=A)], "webgpu": [gpu("NVIDIA H200")]},
            1,
            id="a card that a guest has",
        ),
    ],
)
def test_one_rule_of_identity(server, cards, types, count):
    assert len(machine(server, cards, **types).gpus) == count


@pytest.mark.parametrize("vague", ["gfx1100", "Radeon RX 7900 XT/7900 XTX/7900 GRE", "AMD Radeon Graphics"])
def test_the_most_exact_name_is_shown(server, vague):
    exact = "AMD Radeon RX 7900 XTX"
    system = machine(server, rocm=[gpu(vague, pci_address=A)], vulkan=[gpu(exact, pci_address=A)])
    assert (system.gpus[0].name, exact in system.summary(), vague in system.summary()) == (exact, True, False)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("Radeon 8060S Graphics", "AMD Radeon Graphics"),
        ("Intel(R) Arc(TM) Graphics", "Intel(R) Graphics (LNL)"),
    ],
)
def test_a_vaguer_name_does_not_replace_the_runtimes_own(server, own, other):
    assert machine(server, rocm=[gpu(own, uuid="1")], vulkan=[gpu(other, uuid="1")]).gpus[0].name == own


def test_select_knows_both_names_of_a_gpu(server):
    system = machine(server, rocm=[gpu("gfx1100", uuid="1")], vulkan=[gpu("Radeon RX 7900 XTX", uuid="1")])
    assert [str(system.select(text)[0]) for text in ("name~7900", "name=gfx1100")] == ["rocm.0"] * 2
    with pytest.raises(NoDeviceError):
        system.select("name!=Radeon RX 7900 XTX")


def test_a_masked_card_stays_hidden_in_a_narrow_selection_and_an_export(server, tmp_path):
    masked, offered = gpu("NVIDIA L4", pci_address=A), gpu("NVIDIA H200", pci_address=B)
    views = {"cuda": [offered], "vulkan": [masked, offered], "webgpu": [gpu("NVIDIA L4"), gpu("NVIDIA H200")]}
    system = machine(server, [on_bus(A, device_id=2), on_bus(B)], {"cuda": [masked]}, **views)
    assert list(map(str, system.select("type=webgpu"))) == ["webgpu.1"]
    system.export_hwloc(tmp_path / "node.xml")
    assert [each.pci_address for each in sysdetect.load(tmp_path / "node.xml").gpus] == [B]


def test_the_summary_says_that_a_gpu_is_integrated(server):
    devices = [gpu("large", pci_address=A, integrated=False), gpu("small", pci_address=B, integrated=True)]
    before, _, after = machine(server, rocm=devices).summary().partition("small")
    assert ("integrated" in before, "integrated" in after) == (False, True)


@attrs.frozen
class Card:
    maker: int
    model: int
    is_masked: bool


@attrs.frozen
class Runtime:
    """One that serves the cards of several makers."""

    makers: frozenset
    identities: frozenset
    repeats: int
    obeys_masks: bool


MAKER_SETS = st.frozensets(st.sampled_from(list(MAKERS)))
CARDS = st.builds(Card, st.sampled_from(list(MAKERS)), st.integers(1, 2), st.booleans())
IDENTITY_SETS = st.frozensets(st.sampled_from(["pci_address", "uuid", "luid"]))
OTHER_RUNTIMES = st.builds(Runtime, MAKER_SETS, IDENTITY_SETS, st.integers(1, 3), st.booleans())


def view_of(number, card, identities):
    known = {"pci_address": f"0000:{number + 1:02x}:00.0", "uuid": f"{number + 1}f", "luid": f"e{number}"}
    name = f"{MAKERS[card.maker]} M{card.model}"
    return gpu(name, vendor=MAKERS[card.maker], integrated=False, **{key: known[key] for key in identities})


def count_in_summary(system):
    lines = (re.search(r"(?:(\d+) x )?\w+ M\d( \(|$)", line) for line in system.summary().splitlines())
    return sum(int(match[1] or 1) for match in lines if match)


@settings(max_examples=300)
@given(st.lists(CARDS, max_size=5), MAKER_SETS, st.lists(OTHER_RUNTIMES, max_size=3), st.randoms())
def test_all_answers_agree_on_random_machines(server, tmp_path_factory, cards, native, others, random):
    cards = [attrs.evolve(card, is_masked=card.is_masked and card.maker in native) for card in cards]
    types, hidden = {RUNTIMES[maker]: [] for maker in native}, {RUNTIMES[maker]: [] for maker in native}
    for number, card in enumerate(cards):
        if card.maker in native:
            own = view_of(number, card, ("pci_address", "uuid", "luid"))
            (hidden if card.is_masked else types)[RUNTIMES[card.maker]].append(own)
    for index, runtime in enumerate(others):
        served = [(n, card) for n, card in enumerate(cards) if card.maker in runtime.makers]
        shown = [(n, card) for n, card in served if not (card.is_masked and runtime.obeys_masks)]
        views = [view_of(*each, runtime.identities) for each in shown] * runtime.repeats
        views.append({"name": "software", "kind": "cpu"})
        types[f"other{index}"] = random.sample(views, len(views))
    bus = [on_bus(f"0000:{n + 1:02x}:00.0", card.maker, card.model) for n, card in enumerate(cards)]
    system = machine(server, bus, hidden, **types)

    seen = [card for card in cards if card.maker in native.union(*(each.makers for each in others))]
    usable = [card for card in seen if not card.is_masked]
    assert len(system.gpus) == count_in_summary(system) == len(usable)
    of_runtimes = sorted(each.pci_address for each in system.gpus if each.vendor in map(MAKERS.get, native))
    assert of_runtimes == sorted(view["pci_address"] for m in native for view in types[RUNTIMES[m]])
    try:
        selected = system.select("kind=gpu")
    except NoDeviceError:
        selected = ()
    assert sorted(ref.device.vendor for ref in selected) == sorted(MAKERS[card.maker] for card in usable)
    dealt = [name for share in system.plan(max(len(usable), 1)).ranks for name in share.gpus]
    assert len(dealt) == len(usable)
    system.save(file := tmp_path_factory.getbasetemp() / "random.json")
    # A card that no runtime lists lacks its plugin, and then the lines are refused.
    lines = cli("--from", file, "export", "slurm", status=int(seen != cards)).stdout
    assert lines.count("Name=gpu") == (len(cards) if seen == cards else 0)
