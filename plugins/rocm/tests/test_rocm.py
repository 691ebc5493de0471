"""Recorded machines, made-up trees, and a stand-in HSA that the real rocminfo reads too."""

import json
import os
import re
import sys
import sysconfig
from functools import partial
from pathlib import Path

import pytest

import sysdetect
from support import (
    RECORDINGS,
    cli,
    detect_live,
    program,
    python,
    recording,
    recording_names,
    require,
    run,
    trees,
)
from support.drivers import install_hsa, logged_processes
from sysdetect import get_dev_attr
from sysdetect._core.probes.libraries import find_library
from sysdetect.testing import detect_with, write_tree

NODES = "/sys/class/kfd/kfd/topology/nodes"
HSA = "libhsa-runtime64.so.1"
THREE = trees.kfd({}, {}, {})


@pytest.fixture
def hsa(tmp_path, monkeypatch):
    return partial(install_hsa, tmp_path, monkeypatch)


@pytest.fixture
def rocm(tree):
    return lambda files=None, **options: detect_live(tree(files or {}), "rocm", **options).device_types[
        "rocm"
    ]


def recorded(name):
    return sysdetect.detect("rocm", sysroot=recording("rocm", name)).device_types["rocm"].devices


def with_variables(files, **variables):
    """A sysroot's process has its own environment."""
    environ = "".join(f"{name}_VISIBLE_DEVICES={value}\0" for name, value in variables.items())
    return detect_with("sysdetect_rocm", files | {"/proc/self/environ": environ})


@pytest.mark.parametrize("name", recording_names("rocm"))
def test_every_recorded_answer(name):
    devices = recorded(name)
    answers = json.loads((RECORDINGS / "rocm" / f"{name}.json").read_text())["devices"]
    assert [{key: getattr(d, key) for key in a} for d, a in zip(devices, answers, strict=True)] == answers
    assert [device.uuid is None for device in devices] == ["uuid" not in answer for answer in answers]


def test_peak_rates_match_the_data_sheets():
    by_target = {device.gfx_target: device for device in recorded("mixed-six-gpus")}
    mi300x, mi350x, mi210 = by_target["gfx942"], by_target["gfx950"], recorded("mi210-x8")[0]
    assert (mi300x.peak_memory_bandwidth, mi300x.peak_fp32_rate, mi300x.peak_fp64_rate) == pytest.approx(
        (5.3e12, 163.4e12, 81.7e12), rel=0.01
    )
    assert (mi350x.peak_fp64_rate, mi210.peak_fp64_rate) == pytest.approx((72.1e12, 22.6e12), rel=0.01)
    assert by_target["gfx1201"].peak_memory_bandwidth == pytest.approx(640e9, rel=0.01)
    assert mi210.peak_memory_bandwidth is None  # That recording has no memory banks.


def test_peak_rates_of_parts_without_a_recording():
    mi100 = {"gfx_target_version": 90008, "simd_count": 120 * 4, "max_engine_clk_fcompute": 1502}
    rx6900xt = {"gfx_target_version": 100300, "simd_count": 80 * 4, "max_engine_clk_fcompute": 2250}
    devices = with_variables(trees.kfd(mi100, rx6900xt)).devices
    assert [gpu.architecture for gpu in devices] == ["CDNA", "RDNA 2"]
    assert [(gpu.peak_fp32_rate, gpu.peak_fp64_rate) for gpu in devices] == [
        pytest.approx((23.1e12, 11.5e12), rel=0.01),
        pytest.approx((23.04e12, 1.44e12), rel=0.01),
    ]


def test_an_old_kernels_cards_are_known_by_their_pci_ids():
    targets = {0x738C: "gfx908", 0x740F: "gfx90a", 0x73BF: "gfx1030", 0x163F: "gfx1033", 0x74A1: None}
    files = trees.kfd(*({"gfx_target_version": 0, "device_id": number} for number in targets))
    assert {gpu.device_id: gpu.gfx_target for gpu in with_variables(files).devices} == targets


def test_memory_that_the_host_cannot_map_counts():
    files = trees.kfd({}) | {f"{NODES}/1/mem_banks/1/properties": f"heap_type 2\nsize_in_bytes {1 << 30}"}
    assert with_variables(files).devices[0].memory_size == 65 << 30


def test_recorded_partitions_fit_one_screen():
    assert [device.partition for device in recorded("mi308x-x8-partitioned")] == [0, 1, 2, 3] * 8
    assert (
        "8 x gfx942 in 32 partitions" in cli("--sysroot", recording("rocm", "mi308x-x8-partitioned")).stdout
    )


def test_the_recorded_apu():
    (apu,) = recorded("radeon-860m-apu")
    assert (apu.integrated, apu.vram_size, apu.l1_cache_size, apu.l2_cache_size) == (
        True,
        8 << 30,
        32 << 10,
        1 << 20,
    )


def test_an_apu_has_two_pools():
    pools = {"mem_info_vram_total": 512 << 20, "mem_info_gtt_total": 108 * 10**9}
    files = trees.kfd({"gfx_target_version": 110501}) | trees.card("0000:01:00.0", 0x1002, "amdgpu", **pools)
    (apu,) = with_variables(files).devices
    assert (apu.integrated, apu.vram_size, apu.gtt_size, apu.peak_memory_bandwidth) == (
        True,
        512 << 20,
        108 * 10**9,
        None,
    )


def test_apus_that_their_target_does_not_give_away():
    mi300a, mi300x = ({"gfx_target_version": 90402, "device_id": number} for number in (0x74A0, 0x74A1))
    kaveri = {"gfx_target_version": 70000, "cpu_cores_count": 4}
    devices = with_variables(trees.kfd(mi300a, mi300x, kaveri)).devices
    assert [gpu.integrated for gpu in devices] == [True, False, True]


def test_hsa_tells_of_an_apu_and_of_a_card_without_a_uuid(hsa, rocm):
    # The header's constant for an APU is 1, but the runtime uses it as a bit's index.
    hsa({"1.memory_properties": 2, "2.memory_properties": 0, "2.uuid": "GPU-XX"}, gpus=2)
    assert [(gpu.integrated, gpu.uuid) for gpu in rocm().devices] == [
        (True, "GPU-abc1000000000000"),
        (False, None),
    ]


def test_cache_figures_keep_their_meaning_when_hsa_answers(hsa, rocm):
    hsa({"2.xccs": 8}, gpus=2)  # It tells of 128-byte lines and 8 MiB of L2.
    caches = ("level 1\nsize 16\ncache_line_size 64", "level 2\nsize 4096\ncache_line_size 128")
    files = {f"{NODES}/1/caches/{n}/properties": f"type 9\n{cache}" for n, cache in enumerate(caches)}
    devices = rocm(trees.kfd({}, {}) | files).devices
    assert [(gpu.cache_line_size, gpu.l2_cache_size) for gpu in devices] == [(64, 4 << 20), (None, None)]


def test_cards_that_differ_only_in_their_pci_domain(hsa, rocm):
    hsa({"order": "21", "2.location": 0x100, "2.domain": 1}, gpus=2)
    devices = rocm(trees.kfd({}, {"location_id": 0x100, "domain": 1})).devices
    assert [(gpu.kfd_node, gpu.pci_address, gpu.papi_uid) for gpu in devices] == [
        (2, "0001:01:00.0", 0x1_0000_0100),
        (1, "0000:01:00.0", 0x100),
    ]


def test_a_partitions_index_in_the_top_bits_of_its_location():
    (gpu,) = with_variables(trees.kfd({"location_id": 0x3000_0200, "gfx_target_version": 90402})).devices
    assert (gpu.pci_address, gpu.partition) == ("0000:02:00.0", 3)


def test_an_unlisted_target_has_no_rates():
    (gpu,) = with_variables(trees.kfd({"gfx_target_version": 130000})).devices
    assert (gpu.gfx_target, gpu.compute_unit_count) == ("gfx1300", 104)
    assert (gpu.peak_fp32_rate, gpu.peak_memory_bandwidth, gpu.integrated) == (None, None, None)


def test_a_virtual_function_keeps_its_address_and_a_lone_partition_does_not():
    files = trees.kfd({"location_id": 0x0111}, {"location_id": 0x0202, "gfx_target_version": 90402})
    places = [(gpu.pci_address, gpu.partition) for gpu in with_variables(files).devices]
    assert places == [("0000:01:02.1", None), ("0000:02:00.0", 2)]


@pytest.mark.parametrize(
    ("variables", "nodes"),
    [
        ({"ROCR": "1", "HIP": "0"}, [2]),
        ({"ROCR": "2, 0,2,1"}, [3, 1]),
        ({"ROCR": "gpu-ABC2,7,0"}, [2]),
        ({"ROCR": "0,GPU-abc"}, [1]),
        ({"HIP": "2,2,0,x,1"}, [3, 1]),
        ({"HIP": "GPU-abc2000000000000"}, [2]),
        ({"HIP": "GPU-abc3,GPU-abc,GPU-ABC2,1"}, [3, 1]),
        ({"HIP": "0,abc2"}, [1]),
        ({"HIP": ' "2,GPU-abc1" '}, [3, 1]),
        ({"HIP": '""', "CUDA": '"1"'}, [2]),
        ({"CUDA": "1"}, [2]),
        ({"CUDA": "1", "HIP": "2"}, [3]),
    ],
)
def test_masks(variables, nodes):
    handle = with_variables(THREE, **variables)
    assert [gpu.kfd_node for gpu in handle.devices] == nodes
    assert "_VISIBLE_DEVICES" in handle.problems[0]


@pytest.mark.parametrize(
    ("variables", "blamed"),
    [
        ({"ROCR": "1", "HIP": "1"}, "HIP"),
        ({"ROCR": ""}, "ROCR"),
        ({"CUDA": ""}, "CUDA"),
        ({"ROCR": '"0"'}, "ROCR"),
        ({"HIP": "'0'"}, "HIP"),
        ({"HIP": '"0",1'}, "HIP"),
    ],
)
def test_the_mask_that_hides_all_is_named(variables, blamed):
    handle = with_variables(THREE, **variables)
    assert handle.status == "hidden"
    assert handle.message.startswith(f"{blamed}_VISIBLE_DEVICES")


def test_a_first_partition_alone_is_known_by_its_cards_mode():
    files = trees.kfd({"gfx_target_version": 90402})
    for mode, partition in (("CPX", 0), ("SPX", None), ("UNKNOWN", None)):
        card = trees.card("0000:01:00.0", 0x1002, "amdgpu", current_compute_partition=mode)
        assert with_variables(files | card).devices[0].partition == partition


@pytest.mark.parametrize(
    ("version", "function", "mode"), [(120500, 2, None), (120500, 0, "DPX"), (130100, 1, "QPX")]
)
def test_a_lone_partition_of_a_later_chip(version, function, mode):
    files = trees.kfd({"gfx_target_version": version, "location_id": 0x100 | function})
    card = trees.card("0000:01:00.0", 0x1002, "amdgpu", current_compute_partition=mode) if mode else {}
    (gpu,) = with_variables(files | card).devices
    assert (gpu.pci_address, gpu.partition) == ("0000:01:00.0", function)


@pytest.mark.parametrize(
    ("mode", "closed", "share"),
    [
        ("CPX", (), 1 / 4),
        ("CPX", ("/dev/dri/renderD130", "/dev/dri/renderD131"), 1 / 4),
        ("QPX", (f"{NODES}/3/properties", f"{NODES}/4/properties"), 1 / 4),
        ("CPX", (f"{NODES}/3/properties", f"{NODES}/4/properties"), None),
        ("CPX", (f"{NODES}/3/",), None),
    ],
)
def test_a_partition_has_its_share_of_the_bandwidth(hsa, rocm, mode, closed, share):
    hsa({"hsa_init.status": 0x1008})
    files = trees.kfd(
        *({"gfx_target_version": 90402, "location_id": 0x100 | n, "unique_id": 1} for n in range(4))
    )
    files[f"{NODES}/1/mem_banks/0/properties"] = "heap_type 1\nwidth 8192\nmem_clk_max 1300"
    card = trees.card("0000:01:00.0", 0x1002, "amdgpu", current_compute_partition=mode)
    handle = rocm(without(files, *closed) | card)
    # The data sheet gives a whole MI300X 5.3 TB/s.
    assert handle.devices[0].peak_memory_bandwidth == (share and pytest.approx(5.3e12 * share, rel=0.01))
    assert ("share of the memory bandwidth" in str(handle.problems)) == (share is None)


def test_a_mask_is_not_blamed_for_other_causes(hsa, rocm, monkeypatch):
    hsa({"mask:0,1": "1"}, gpus=2)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0,1")
    (problem,) = rocm(trees.kfd({}, {})).problems
    assert "lists 1 of the 2 GPUs" in problem
    hsa()
    assert rocm(without(THREE, "/dev/dri")).status == "no_permission"


def test_an_old_hsa_hides_no_card(hsa, rocm, monkeypatch):
    files = trees.kfd({"gfx_target_version": 120001}, {})
    hsa({"order": "2"}, gpus=2)
    handle = rocm(files)
    assert [(gpu.kfd_node, gpu.sources) for gpu in handle.devices] == [(2, ("kfd", "hsa")), (1, ("kfd",))]
    assert re.search(f"/{HSA} lists 1 of the 2 .* gfx1201", handle.problems[0])
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert [gpu.kfd_node for gpu in rocm(files).devices] == [2]
    hsa({"order": ""})
    handle = rocm(files)
    assert ([gpu.kfd_node for gpu in handle.devices], handle.findings[0].is_fault) == ([1], True)


def test_the_callers_mask_does_not_leak_into_a_sysroot(monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    assert detect_with("sysdetect_rocm", THREE).count == 3


def test_hsa_applies_its_mask_and_we_apply_hips(hsa, rocm, monkeypatch):
    hsa({"mask:2,1": "32"}, gpus=3)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,1")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    (gpu,) = rocm(THREE).devices
    assert (gpu.kfd_node, gpu.name, gpu.sources, gpu.numa_node) == (
        2,
        "AMD Instinct MI210",
        ("kfd", "hsa"),
        0,
    )
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    assert rocm(THREE).status == rocm().status == "hidden"


def test_rocminfo_reads_the_same_from_the_standin(hsa, rocm, tmp_path):
    hsa()
    (tmp_path / "lsmod").write_text("#!/bin/sh\necho amdgpu\n")
    (tmp_path / "lsmod").chmod(0o755)
    report = run(
        program("rocminfo", "rocminfo"), env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    ).stdout
    agent = report.partition("Agent 2")[2]

    def all_of(label):
        return [text.strip() for text in re.findall(rf"^ *{re.escape(label)}:? +(.*)", agent, re.MULTILINE)]

    def numbers(label):
        return [int(re.match(r"\d+", text)[0]) for text in all_of(label)]

    (gpu,) = rocm().devices
    assert [gpu.gfx_target, gpu.name, gpu.uuid] == all_of("Name") + all_of("Marketing Name") + all_of("Uuid")
    expected = {
        "Chip ID": gpu.device_id, "Compute Unit": gpu.compute_unit_count,
        "SIMDs per CU": gpu.simd_per_compute_unit, "Wavefront Size": gpu.wavefront_size,
        "Max Waves Per CU": gpu.max_waves_per_compute_unit, "Max Clock Freq. (MHz)": gpu.max_clock // 10**6,
        "BDFID": gpu.papi_uid,
        "Workgroup Max Size:": gpu.max_workgroup_size, "L1": gpu.l1_cache_size >> 10,
        "L2": gpu.l2_cache_size >> 10,
    }  # fmt: skip
    assert {label: numbers(label)[0] for label in expected} == expected
    assert list(zip(*map(numbers, "xyz"), strict=True)) == [gpu.max_workgroup_dim, gpu.max_grid_dim]
    assert numbers("Size")[1:] == [gpu.memory_size >> 10, gpu.shared_memory_per_workgroup >> 10]
    assert (gpu.sources, gpu.pci_address, gpu.peak_memory_bandwidth) == (
        ("hsa",),
        "0000:01:00.0",
        1_638_400_000_000,
    )


def test_papis_names_and_report(hsa, rocm):
    hsa()
    numbers = {
        "WAVEFRONT_SIZE": 64, "SIMD_PER_CU": 4, "WORKGROUP_SIZE": 1024, "WAVE_PER_CU": 32,
        "SHM_PER_WG": 65536, "WG_DIM_X": 1024, "WG_DIM_Y": 512, "WG_DIM_Z": 256, "GRD_DIM_X": 2**32 - 1,
        "GRD_DIM_Y": 65535, "GRD_DIM_Z": 65534, "CU_COUNT": 104, "COMP_CAP_MAJOR": 9, "COMP_CAP_MINOR": 0,
    }  # fmt: skip
    expected = {"ULONG_UID": 0x100, "CHAR_DEVICE_NAME": "gfx90a"} | {
        f"UINT_{k}": v for k, v in numbers.items()
    }
    handle = rocm()
    assert {name: get_dev_attr(handle, 0, f"PAPI_DEV_ATTR__ROCM_{name}") for name in expected} == expected
    block = cli("--format", "papi").stdout.partition(f"{'Vendor':38}: AMD/ATI\n")[2].partition("\n\n")[0]
    assert [line[40:] for line in block.splitlines()] == [
        "0",
        "gfx90a",
        *map(str, list(numbers.values())[:12]),
        "9.0",
    ]


def test_hip_is_asked_only_for_what_is_missing(hsa, rocm):
    log = hsa(with_hip=True)
    rocm()
    assert logged_processes(log, "hipDeviceGetAttribute") == []
    hsa({"1.bus_width": None, "1.memory_mhz": 0}, with_hip=True)
    (gpu,) = rocm().devices
    assert (gpu.memory_bus_width, gpu.memory_clock, gpu.sources) == (4096, 1_600_000_000, ("hsa", "hip"))


def test_libraries_under_rocm_path(hsa, rocm, tmp_path, monkeypatch):
    hsa({"1.bus_width": None}, with_hip=True)
    (tmp_path / "rocm/lib").mkdir(parents=True)
    (tmp_path / "libhsa-runtime64.so.1").rename(tmp_path / "rocm/lib/libhsa-runtime64.so.1")
    (tmp_path / "libamdhip64.so.6").rename(tmp_path / "rocm/lib/libamdhip64.so.7")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    assert rocm().devices[0].memory_bus_width == 4096


def test_the_rank_of_installs(tmp_path, monkeypatch):
    require(find_library([HSA], (), {}), f"{HSA} (libhsa-runtime-dev)")
    ranked = [f"{root}/lib/{HSA}" for root in ("named", "module", "site-packages/_rocm_sdk_core")]
    ranked += ["site-packages/torch/lib/libhsa-runtime64.so"]
    ranked += [f"{root}/lib/{HSA}" for root in ("conda", "opt/rocm", "opt/rocm-10.0.0", "opt/rocm-6.4.1")]
    write_tree(tmp_path, dict.fromkeys((f"/{path}" for path in ranked), "no library"))
    system = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
    monkeypatch.setenv("ROCM_PATH", f"{tmp_path}/named")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{system}/:{tmp_path}/module/lib")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setattr(sys, "prefix", f"{tmp_path}/conda")
    monkeypatch.setattr("sysdetect_rocm._libraries._OPT", f"{tmp_path}/opt")
    for path in ranked:
        # The library that does not load is named.
        assert f"{tmp_path}/{path}:" in detect_live(tmp_path, "rocm").device_types["rocm"].problems[0]
        (tmp_path / path).unlink()


def test_the_hip_of_another_install_is_not_asked(hsa, rocm, tmp_path, monkeypatch):
    hsa({"1.bus_width": None}, with_hip=True)
    (tmp_path / "rocm/lib").mkdir(parents=True)
    (tmp_path / HSA).rename(tmp_path / "rocm/lib" / HSA)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    assert rocm().devices[0].sources == ("hsa",)


@pytest.mark.parametrize("table", [{"hsa_init.does": "crash"}, {"hsa_init.status": 0x1008}])
def test_kfd_alone_answers_when_hsa_fails(hsa, rocm, table):
    hsa(table)
    handle = rocm(THREE)
    assert [gpu.sources for gpu in handle.devices] == [("kfd",)] * 3
    assert [finding.is_fault for finding in handle.findings] == [True, False]
    assert "resources" not in str(handle.problems)


def test_an_overridden_target_is_a_finding(hsa, rocm, monkeypatch):
    hsa({"1.target": "gfx1030"})
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    handle = rocm(trees.kfd({}))
    assert handle.devices[0].gfx_target == "gfx90a"
    assert "10.3.0" in handle.findings[0].evidence


def test_a_denied_node_is_skipped_and_mentioned(tree):
    root = tree(THREE)
    # Root can read any file, but nobody can read a folder.
    (root / NODES[1:] / "2/properties").unlink()
    (root / NODES[1:] / "2/properties").mkdir()
    (handle,) = sysdetect.enum_dev_type("rocm", sysroot=root)
    assert [gpu.kfd_node for gpu in handle.devices] == [1, 3]
    assert "may not open are skipped: 2" in handle.problems[-1]


def on_the_bus(*buses, **attributes):
    cards = (trees.card(f"0000:{bus:02x}:00.0", 0x1002, "amdgpu", **attributes) for bus in buses)
    return {path: text for card in cards for path, text in card.items()}


@pytest.mark.parametrize(
    ("by_hsa", "by_kernel", "names"),
    [
        ("", "", ("gfx90a", "AMD Instinct MI210")),
        ("", "Board", ("Board", "Board")),
        ("AMD Radeon Graphics", "Board", ("AMD Radeon Graphics", "Board")),
        ("Marketed", "", ("Marketed", None)),
    ],
)
def test_product_names(hsa, rocm, by_hsa, by_kernel, names):
    hsa({"1.product": by_hsa})
    files = trees.kfd({}) | on_the_bus(1, device="0x740f", product_name=by_kernel)
    (gpu,) = rocm(
        files | {"/usr/share/misc/pci.ids": "1002  AMD\n\t740f  Aldebaran [Instinct MI210]\n"}
    ).devices
    assert (gpu.name, gpu.product_name) == names


def test_a_card_that_left_kfd_is_a_fault_and_its_siblings_are_unchanged(tree, tmp_path):
    cards = on_the_bus(1, 2, 3)
    # The kernel renumbers the nodes that remain.
    first, second, third = ({"location_id": n << 8, "unique_id": n, "simd_count": 4 * n} for n in (1, 2, 3))
    before, after = tree(trees.kfd(first, second, third) | cards), tree(trees.kfd(second, third) | cards)
    cli("--sysroot", before, "doctor")
    report = cli("--sysroot", after, "doctor", status=1).stdout
    assert set(re.findall(r"0000:\S+", report)) == {"0000:01:00.0"}
    differences = sysdetect.detect("rocm", sysroot=before).diff(sysdetect.detect("rocm", sysroot=after))
    assert [difference.path for difference in differences] == ["rocm.count"]


@pytest.mark.parametrize(
    ("closed", "fourth", "blamed"),
    [
        ("/dev/dri/renderD129", {}, []),
        (f"{NODES}/2/properties", {}, []),
        ("/dev/dri/renderD129", on_the_bus(4), ["04"]),
        (f"{NODES}/2/properties", on_the_bus(4), ["02", "04"]),
        ("/none", on_the_bus(4, device="0x6611"), []),  # Oland, in the Radeon R7 240
        ("/none", on_the_bus(4, device="0x98e4"), []),  # Stoney
        ("/none", on_the_bus(4, device="0x67df"), ["04"]),  # Polaris
        ("/none", trees.card("0001:01:00.0", 0x1002, "amdgpu"), ["01"]),
        (NODES, {}, ["01", "02", "03"]),
    ],
)
def test_which_cards_count_as_lost(hsa, tree, closed, fourth, blamed):
    hsa({"hsa_init.status": 0x1008})
    system = detect_live(tree(without(THREE, closed) | on_the_bus(1, 2, 3) | fourth), "rocm")
    faults = [finding.evidence for finding in system.diagnose() if finding.is_fault]
    assert re.findall(r":(..):00\.0", str(faults)) == blamed


def test_a_later_partition_or_a_node_without_a_domain_stands_for_its_card():
    files = trees.kfd({"location_id": 0x102, "gfx_target_version": 90402}, {"domain": "none"})
    assert with_variables(files | on_the_bus(1) | trees.card("0003:02:00.0", 0x1002, "amdgpu")).findings == ()


def test_a_radeons_link_is_that_of_its_own_switch(tree):
    files, folder = trees.kfd({"location_id": 0x300}), "/sys/devices/pci0000:00"
    for bus, vendor, width in ((0, 0x1022, 8), (1, 0x1002, 8), (2, 0x1002, 16), (3, 0x1002, 16)):
        folder += f"/0000:0{bus}:00.0"
        values = {"vendor": hex(vendor), "class": "0x030000" if bus == 3 else "0x060400"}
        values |= {"current_link_width": str(width), "max_link_width": "16"}
        files |= {f"{folder}/{name}": value for name, value in values.items()}
    files["/sys/bus/pci/devices/0000:03:00.0"] = Path(folder)
    assert "x8 of x16" in cli("--sysroot", tree(files), "doctor", status=1).stdout


def without(files, *paths):
    return {path: text for path, text in files.items() if not path.startswith(paths)}


@pytest.mark.parametrize(
    ("files", "table", "status", "words"),
    [
        ({}, {"hsa_init.status": 0x1008}, "no_device", "no AMD GPU"),
        (trees.card("0000:03:00.0", 0x1002, None), {"hsa_init.status": 0x1008}, "no_driver", "0000:03:00.0"),
        (
            trees.card("0000:03:00.0", 0x1002, "radeon"),
            {"hsa_init.status": 0x1008},
            "no_device",
            "does not list",
        ),
        (on_the_bus(3, device="0x6611"), {"hsa_init.status": 0x1008}, "no_device", "does not list"),
        (without(THREE, "/dev/kfd"), {"hsa_init.status": 0x1008}, "no_permission", "--device /dev/kfd"),
        (without(THREE, "/dev/dri"), {"order": ""}, "no_permission", "may not open any GPU"),
        ({}, {"hsa_init.does": "crash"}, "failed", "SIGSEGV"),
    ],
)
def test_each_cause_has_its_status(hsa, rocm, files, table, status, words):
    hsa(table)
    handle = rocm(files)
    assert handle.status == status
    assert words in handle.message


def test_a_user_outside_the_render_group(hsa, rocm, monkeypatch):
    hsa({"hsa_init.status": 0x1008})
    monkeypatch.setattr(
        os, "access", lambda path, mode: not path.endswith("/dev/kfd")
    )  # Root is never refused.
    handle = rocm(THREE)
    assert handle.status == "no_permission"
    assert "render group" in handle.message


def test_the_real_libraries_without_a_card():
    for name in ("libhsa-runtime64.so.1", "libamdhip64.so.5"):
        require(find_library([name], (), {}), f"{name} (libhsa-runtime-dev, libamdhip64-dev)")
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has an AMD GPU")
    result = run(sys.executable, "-m", "sysdetect", "get", "rocm.status")
    assert (result.stdout, result.stderr) == ("no_device\n", "")
    result = python("from sysdetect_rocm._probe import ask_hip; print(ask_hip('libamdhip64.so.5', 1))")
    assert (result.stdout, result.stderr) == ("[(None, None)]\n", "")
