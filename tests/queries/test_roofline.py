"""GPUs' matrix rates against their data sheets, and the roofline that is drawn from all peaks."""

import gzip
import json
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest

import sysdetect
from support import RECORDINGS, cli, detect_live, detected, level_zero as ze, require, trees
from support.drivers import h200, install_nvidia
from support.peaks import assert_as_published, matrix_rates_of, published, require_entry, x86
from support.systems import gpu, with_accelerators
from sysdetect._formats.snapshots.document import to_json

# Sources disagree on these, or AMD and NVIDIA publish none.
DISPUTED = {"NVIDIA B300 SXM6 AC": ("fp64", "fp4", "int8")}
EXPORT_PARTS = ("NVIDIA H20", "AMD Instinct MI308X")
INTEL_IDS = {"xe_hpc": 0xBD5, "xe_hpg": 0x56A0, "xe2_hpg": 0xE20B}


def made_by(maker):
    return pytest.mark.parametrize("entry", published("gpus.json", lambda entry: entry["maker"] == maker))


def check(device, entry):
    if entry["name"] in EXPORT_PARTS:
        assert matrix_rates_of(device) == {}
    else:
        assert_as_published(device, entry, DISPUTED.get(entry["name"], ()))
        assert device.peak_matrix_clock == pytest.approx(entry["boost_hz"], rel=0.005)


def megahertz_of(entry):
    return (entry["driver_max_hz"] or entry["boost_hz"] or 1980 * 10**6) // 10**6


def nvidia_answers(name, target, sm_count, megahertz, number=0):
    numbers = {"75": target // 10, "76": target % 10, "16": sm_count, "13": 1000 * megahertz}
    changes = {f"attribute.{key}": value for key, value in numbers.items()}
    return h200(number, cuDeviceGetName=name, nvmlDeviceGetName=name, **changes)


@pytest.fixture
def nvidia(tree, tmp_path, monkeypatch):
    def detect(*card):
        install_nvidia(tmp_path, monkeypatch, nvidia_answers(*card))
        return detect_live(tree({}), "cuda").device_types["cuda"]

    return detect


def xml(name):
    require((RECORDINGS / "hwloc").exists(), "the recorded machines in ../shared/machines")
    return RECORDINGS / f"hwloc/{name}.xml.gz"


@made_by("NVIDIA")
def test_each_published_nvidia_part(entry, nvidia):
    require_entry(entry)
    target = int(entry["target"].removeprefix("sm_"))
    check(nvidia(entry["name"], target, entry["compute_units"], megahertz_of(entry)).devices[0], entry)


@made_by("AMD")
def test_each_published_amd_part(entry, tree):
    require_entry(entry)
    major, minor, step = re.fullmatch(r"gfx(\d+)(\d)(\w)", entry["target"]).groups()
    properties = {"gfx_target_version": int(major) * 10000 + int(minor) * 100 + int(step, 16), "device_id": 1}
    properties |= {"simd_count": 4 * entry["compute_units"], "max_engine_clk_fcompute": megahertz_of(entry)}
    files = trees.kfd(properties) | trees.card("0000:01:00.0", 0x1002, "amdgpu", product_name=entry["name"])
    check(sysdetect.detect("rocm", sysroot=tree(files)).gpus[0], entry)


@made_by("Intel")
def test_each_published_intel_part(entry, tree, tmp_path, monkeypatch):
    require_entry(entry)
    card = {
        "name": entry["name"],
        "deviceId": INTEL_IDS[entry["target"]],
        "numTotalEUs": entry["compute_units"],
    }
    ze.install(tmp_path, monkeypatch, ze.ARC_B580 | card | {"coreClockRate": megahertz_of(entry)})
    check(detect_live(tree({}), "level_zero").gpus[0], entry)


@pytest.mark.parametrize(
    ("card", "teraflops"),
    [
        # The white papers' figures, of parts that no table lists.
        (("NVIDIA GeForce RTX 3080", 86, 68, 1710), 59.5),
        (("NVIDIA GeForce RTX 4080", 89, 76, 2505), 97.5),
        (("NVIDIA A800-SXM4-80GB", 80, 108, 1410), 312),
        # A seventh of 98 of the card's 108 SMs.
        (("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 80, 14, 1410), 312 * 14 / 108),
    ],
)
def test_the_architecture_or_the_brand_settles_other_parts(card, teraflops, nvidia):
    assert nvidia(*card).devices[0].peak_matrix_fp16_rate == pytest.approx(teraflops * 1e12, rel=0.01)


@pytest.mark.parametrize(
    ("card", "reason"),
    [
        (("NVIDIA L20", 89, 92, 2520), "is no known part"),
        (("NVIDIA H20-3e", 90, 78, 1980), "is no known part"),
        (("NVIDIA GeForce RTX 5090 D", 120, 170, 2407), "is no known part"),
        (("NVIDIA GeForce GTX 1660", 75, 22, 1785), "is no known part"),
        (("NVIDIA CMP 170HX", 80, 70, 1410), "is no known part"),
        (("NVIDIA Graphics Device", 80, 70, 1410), "is no known part"),
        (("Tesla P100-SXM2-16GB", 60, 56, 1480), "has no tensor cores"),
    ],
)
def test_the_rest_are_unknown_with_the_reason(card, reason, nvidia):
    handle = nvidia(*card)
    assert matrix_rates_of(handle.devices[0]) == {}
    assert f"{card[0]} {reason}" in cli("get", "gpu.peak_matrix_bf16_rate", status=1).stderr


@pytest.mark.parametrize(
    ("name", "fp16", "bandwidth"),
    [
        ("xe8640-h100x4", 989.4e12, 3.35e12),
        ("aws-p5-h100x8", 989.4e12, 3.35e12),
        ("aws-g4dn-t4x8", 65e12, 320e9),
        ("sierra-v100x4-v1", 125e12, 900e9),
        ("tioga-mi250x", 191.5e12, 1.6384e12),
        ("tuolumne-mi300a-spx", 980.6e12, 5.3e12),
        ("tuolumne-mi300a-cpx", 980.6e12 / 6, 5.3e12 / 6),
        ("max1550-x4-handmade", 832e12, 3.2768e12),
    ],
)
def test_a_known_card_of_hwlocs_xml_has_its_rates(name, fp16, bandwidth):
    for card in sysdetect.load(xml(name)).gpus:
        assert (card.peak_matrix_fp16_rate, card.peak_memory_bandwidth) == pytest.approx(
            (fp16, bandwidth), 0.01
        )


def test_a_sysroots_card_is_known_by_its_device_id(tree):
    cards = trees.card("0000:01:00.0", device="0x26b5") | trees.card("0000:02:00.0", device="0x2329")
    l40, h20 = sysdetect.detect(sysroot=tree(trees.server() | cards)).gpus
    assert (l40.peak_matrix_bf16_rate, l40.peak_fp32_rate) == pytest.approx((181e12, 90.5e12), 0.01)
    assert matrix_rates_of(h20) == {}
    assert {card.peak_matrix_fp16_rate for card in detected("rocm", "mi308x-x8-partitioned").gpus} == {None}


def test_some_of_a_cards_partitions_do_not_pass_for_all(tmp_path):
    text = gzip.decompress(xml("tuolumne-mi300a-cpx").read_bytes()).decode()
    (path := tmp_path / "job.xml").write_text(re.sub(r'name="rsmi([2-9]|\d\d)"', 'name="other"', text))
    assert [card.peak_matrix_fp16_rate for card in sysdetect.load(path).gpus] == [None, None]


def test_a_known_card_that_no_runtime_lists_has_its_roofline():
    _, a100 = json.loads(cli("--from", xml("aws-p4d-a100x8"), "roofline", "--json").stdout)
    assert (a100["roofs"][-1]["rate"], a100["memory_bandwidth"]) == pytest.approx((624e12, 1555e9), 0.01)


def test_what_a_table_gives_is_never_compared(tree, tmp_path):
    system = sysdetect.detect(sysroot=tree(x86("AMD EPYC 9654 @ 2.40GHz", 25, 17) | trees.kfd({})))
    document = json.loads(to_json(system))
    for name, attribute in (
        ("cpu", "peak_fp64_rate"),
        ("rocm", "peak_matrix_fp16_rate"),
        ("rocm", "peak_fp32_rate"),
    ):
        document["device_types"][name]["devices"][0][attribute] *= 2
    (tmp_path / "corrected.json").write_text(json.dumps(document))
    corrected = sysdetect.load(tmp_path / "corrected.json")
    assert (corrected.fingerprint, corrected.diff(system)) == (system.fingerprint, ())


def test_select_ranks_by_the_matrix_rate_or_by_the_rate_that_is_asked_for():
    h100 = gpu(
        "H100", pci_address="0000:01:00.0", peak_fp32_rate=67 * 10**12, peak_matrix_fp16_rate=989 * 10**12
    )
    l40s = gpu(
        "L40S", pci_address="0000:02:00.0", peak_fp32_rate=92 * 10**12, peak_matrix_fp16_rate=362 * 10**12
    )
    system = with_accelerators(acme=[l40s, h100])

    def names(*conditions):
        return [ref.device.name for ref in system.select(*conditions)]

    assert names() == ["H100", "L40S"]
    assert names("peak_fp32_rate>0") == ["L40S", "H100"]
    assert names("peak_matrix_fp16_rate>=500TFLOP/s") == ["H100"]


def test_a_hook_that_fails_costs_only_the_peaks(plugin):
    plugin(
        "acme",
        """
@hookimpl
def sysdetect_detect():
    return [Widget(name="One")]

@hookimpl
def sysdetect_add_peaks():
    raise KeyError("row")
""",
    )
    handle = sysdetect.detect("acme").device_types["acme"]
    assert handle.devices[0].name == "One"
    assert "the plugin raised KeyError: 'row'" in handle.reasons["peak_*"]


def test_the_command_gives_each_distinct_processor_once():
    cpu, h100 = json.loads(cli("--from", xml("xe8640-h100x4"), "roofline", "--json").stdout)
    assert (cpu["memory_bandwidth"], [roof["ridge_point"] for roof in cpu["roofs"]]) == (None, [None, None])
    assert (h100["name"], h100["indices"]) == ("NVIDIA H100 80GB HBM3", [0, 1, 2, 3])
    ridges = {(roof["precision"], roof["units"]): roof["ridge_point"] for roof in h100["roofs"]}
    assert ridges["bf16", "matrix"] == pytest.approx(989.4 / 3.352, 1e-3)
    assert re.search(
        r"BF16 matrix +989.4 TFLOP/s +1.83 GHz +295.2 FLOP/byte",
        cli("--from", xml("xe8640-h100x4"), "roofline").stdout,
    )


def test_the_picture_labels_each_roof_on_logarithmic_axes():
    root = ElementTree.fromstring(cli("--from", xml("xe8640-h100x4"), "roofline", "-o", "-").stdout)
    texts = ["".join(each.itertext()) for each in root.iterfind(".//{*}text")]
    assert {"FP16, BF16 matrix: 989.4 TFLOP/s", "FP64 vector: 13.62 TFLOP/s", "Memory 3.352 TB/s"} <= {*texts}
    # Each of these ridge points has twice the intensity and rate of the one before.
    dots = [(float(each.get("cx")), float(each.get("cy"))) for each in root.iterfind(".//{*}circle")][-3:]
    steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(dots)]
    assert steps[0] == pytest.approx(steps[1], abs=0.2)
    assert steps[0][0] > 0 > steps[0][1]


def test_a_name_stays_text_and_odd_figures_are_drawn(tmp_path):
    odd = gpu("<b>\x1b[2J", peak_fp32_rate=1, peak_fp64_rate=-5, peak_memory_bandwidth=10**30)
    (path := tmp_path / "odd.json").write_text(to_json(with_accelerators(acme=[odd])))
    assert "\x1b" not in cli("--from", path, "roofline").stdout
    root = ElementTree.fromstring(cli("--from", path, "roofline", "-o", "-").stdout)
    assert "<b>" in "".join(root.itertext())
