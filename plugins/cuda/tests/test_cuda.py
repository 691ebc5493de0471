"""The real loading code, on a stand-in driver that replays a recorded H200."""

import os
import re
import shutil
from functools import partial

import pytest

import sysdetect
from support import DATA, cli, detect_live, recording, trees
from support.drivers import CUDA, H200, NVML, build, h200, install_nvidia, logged_processes, uuid_of
from sysdetect import get_dev_attr
from sysdetect_cuda import _libraries

CARD = trees.card("0000:00:06.0")
NO_CARD = {"order": "", "nvmlDeviceGetCount": 0}
ATTRIBUTE_NUMBERS = {
    row["name"].removeprefix("CU_DEVICE_ATTRIBUTE_"): int(number)
    for number, row in H200["cuDeviceGetAttribute"].items()
}


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    return partial(install_nvidia, tmp_path, monkeypatch)


@pytest.fixture
def cuda(tree):
    return lambda files=None, **options: detect_live(tree(files or {}), "cuda", **options).device_types[
        "cuda"
    ]


def names(handle):
    return [device.name for device in handle.devices]


def attributes(**values):
    """Rows of the stand-in's table, by CUDA's names."""
    return {f"attribute.{ATTRIBUTE_NUMBERS[name]}": value for name, value in values.items()}


def part(name, capability, sms, megahertz, ratio=None):
    """The rows that make device 0 another part, in both libraries."""
    major, minor = capability
    rows = attributes(
        COMPUTE_CAPABILITY_MAJOR=major, COMPUTE_CAPABILITY_MINOR=minor, MULTIPROCESSOR_COUNT=sms,
        CLOCK_RATE=megahertz * 1000, SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO=ratio,
    )  # fmt: skip
    rows |= {"cuDeviceGetName": name, "nvmlDeviceGetName": name, "nvmlDeviceGetMaxClockInfo(1)": megahertz}
    rows |= {"nvmlDeviceGetCudaComputeCapability": f"{major} {minor}", "nvmlDeviceGetNumGpuCores": sms * 128}
    return h200(0, **rows)


def test_the_recorded_card(nvidia, cuda):
    nvidia()
    handle = cuda(trees.card("0000:00:06.0", numa_node=-1, local_cpulist="0-7"))
    assert (handle.status, handle.problems, handle.id, handle.vendor) == ("ok", (), 1, "NVIDIA")
    expected = {
        "name": "NVIDIA H200", "uuid": "GPU-0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9",
        "pci_address": "0000:00:06.0", "numa_node": None, "local_cpus": tuple(range(8)),
        "architecture": "Hopper", "compute_capability": (9, 0), "compute_unit_count": 132,
        "core_count": 16896, "memory_size": 150109880320, "total_memory_size": 150754820096,
        "memory_clock": 3_201_000_000, "memory_bus_width": 6016, "max_clock": 1_980_000_000,
        "l2_cache_size": 60 << 20, "shared_memory_per_block_optin": 232448, "max_threads_per_sm": 2048,
        "ecc_enabled": True, "integrated": False, "compute_mode": "default", "mig_enabled": False,
        "power_limit": 700.0, "max_pcie_generation": 5, "pcie_width": 16, "nvml_index": 0,
        "driver_version": "580.178.04", "cuda_version": "13.0", "supports_fp64": True, "runtime_id": 1,
        "runtime_name": "cuda", "vendor_name": "nvidia", "sources": ("cuda", "nvml"),
    }  # fmt: skip
    (gpu,) = handle.devices
    assert {name: getattr(gpu, name) for name in expected} == expected
    # The data sheet's figures.
    assert (gpu.peak_memory_bandwidth, gpu.peak_fp32_rate, gpu.peak_fp64_rate) == pytest.approx(
        (4.8e12, 67e12, 34e12), rel=0.02
    )


def test_each_limit_is_read_from_the_attribute_of_its_name(nvidia, cuda):
    sources = {
        "max_threads_per_block": "MAX_THREADS_PER_BLOCK", "warp_size": "WARP_SIZE", "max_pitch": "MAX_PITCH",
        "shared_memory_per_block": "SHARED_MEMORY_PER_BLOCK", "constant_memory_size": "TOTAL_CONSTANT_MEMORY",
        "registers_per_block": "REGISTERS_PER_BLOCK", "compute_unit_count": "MULTIPROCESSOR_COUNT",
        "texture_alignment": "TEXTURE_ALIGNMENT", "surface_alignment": "SURFACE_ALIGNMENT",
        "memory_bus_width": "GLOBAL_MEMORY_BUS_WIDTH", "l2_cache_size": "L2_CACHE_SIZE",
        "copy_engine_count": "ASYNC_ENGINE_COUNT", "max_texture_1d": "MAXIMUM_TEXTURE1D_WIDTH",
        "shared_memory_per_block_optin": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
        "shared_memory_per_sm": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
        **{f"max_{x}_per_sm": f"MAX_{x.upper()}_PER_MULTIPROCESSOR" for x in ("threads", "blocks")},
        "registers_per_sm": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    }  # fmt: skip
    tuples = {
        "max_block_dim": "MAX_BLOCK_DIM X Y Z",
        "max_grid_dim": "MAX_GRID_DIM X Y Z",
        "max_texture_2d": "MAXIMUM_TEXTURE2D WIDTH HEIGHT",
        "max_texture_3d": "MAXIMUM_TEXTURE3D WIDTH HEIGHT DEPTH",
        "max_layered_texture_1d": "MAXIMUM_TEXTURE1D_LAYERED WIDTH LAYERS",
        "max_layered_texture_2d": "MAXIMUM_TEXTURE2D_ARRAY WIDTH HEIGHT NUMSLICES",
        "compute_capability": "COMPUTE_CAPABILITY MAJOR MINOR",
    }
    # Many of the H200's values are equal, so here each attribute answers with its own number.
    nvidia(h200(0, **attributes(**ATTRIBUTE_NUMBERS)), libraries=[CUDA])
    expected = {field: ATTRIBUTE_NUMBERS[name] for field, name in sources.items()}
    for field, words in tuples.items():
        stem, *ends = words.split()
        expected[field] = tuple(ATTRIBUTE_NUMBERS[f"{stem}_{end}"] for end in ends)
    (gpu,) = cuda().devices
    assert {field: getattr(gpu, field) for field in expected} == expected


def test_each_flag_is_read_from_the_attribute_of_its_name(nvidia, cuda):
    sources = {
        "can_overlap_copies": "GPU_OVERLAP", "kernel_time_limit": "KERNEL_EXEC_TIMEOUT",
        "integrated": "INTEGRATED", "can_map_host_memory": "CAN_MAP_HOST_MEMORY",
        "concurrent_kernels": "CONCURRENT_KERNELS", "ecc_enabled": "ECC_ENABLED",
        "unified_addressing": "UNIFIED_ADDRESSING", "managed_memory": "MANAGED_MEMORY",
        "compute_preemption": "COMPUTE_PREEMPTION_SUPPORTED", "cooperative_launch": "COOPERATIVE_LAUNCH",
    }  # fmt: skip
    table, cleared = {}, dict.fromkeys(ATTRIBUTE_NUMBERS, 0)
    for number, name in enumerate(sources.values()):
        table |= h200(number, **attributes(**cleared | {name: 1}))
    nvidia(table, cards=len(sources), libraries=[CUDA])
    found = [[field for field in sources if getattr(gpu, field)] for gpu in cuda().devices]
    assert found == [[field] for field in sources]


def test_peak_rates_match_the_published_ones(nvidia, cuda):
    # Compute capability, SMs and boost MHz; then architecture, cores, and FP32 and FP64 TFLOP/s.
    parts = {
        "M40": (5, 2, 24, 1112, "Maxwell", 3072, 6.832, 0.2135),
        "P100 SXM2": (6, 0, 56, 1480, "Pascal", 3584, 10.61, 5.304),
        "P40": (6, 1, 30, 1531, "Pascal", 3840, 11.76, 0.3674),
        "V100 PCIe": (7, 0, 80, 1380, "Volta", 5120, 14.13, 7.066),
        "T4": (7, 5, 40, 1590, "Turing", 2560, 8.141, 0.2544),
        "A100": (8, 0, 108, 1410, "Ampere", 6912, 19.49, 9.746),
        "A40": (8, 6, 84, 1740, "Ampere", 10752, 37.42, 0.59),
        "L40S": (8, 9, 142, 2520, "Ada Lovelace", 18176, 91.61, 1.43),
        "RTX 5090": (12, 0, 170, 2407, "Blackwell", 21760, 104.8, 1.637),
    }
    table = {}
    for number, (name, (major, minor, sms, megahertz, *_)) in enumerate(parts.items()):
        rows = attributes(COMPUTE_CAPABILITY_MAJOR=major, COMPUTE_CAPABILITY_MINOR=minor)
        rows |= attributes(MULTIPROCESSOR_COUNT=sms, CLOCK_RATE=megahertz * 1000)
        table |= h200(number, cuDeviceGetName=name, **rows)
    nvidia(table, cards=len(parts), libraries=[CUDA])
    for gpu, row in zip(cuda().devices, parts.values(), strict=True):
        assert (gpu.architecture, gpu.core_count) == row[4:6], gpu.name
        teraflops = (gpu.peak_fp32_rate / 1e12, gpu.peak_fp64_rate / 1e12)
        assert teraflops == pytest.approx(row[6:], rel=0.01), gpu.name


def test_nvml_tells_the_present_state_and_not_the_pending_or_best_one(nvidia, cuda):
    state = {
        "nvmlDeviceGetEccMode": "0 1", "nvmlDeviceGetMigMode": "0 1", "nvmlDeviceGetComputeMode": 3,
        "nvmlDeviceGetCurrPcieLinkGeneration": 1, "nvmlDeviceGetCurrPcieLinkWidth": 8,
    }  # fmt: skip
    nvidia(h200(0, **state) | {"nvmlSystemGetCudaDriverVersion": 12040}, libraries=[NVML])
    expected = {
        "ecc_enabled": False, "mig_enabled": False, "compute_mode": "exclusive_process", "pcie_generation": 1,
        "pcie_width": 8, "max_pcie_generation": 5, "max_pcie_width": 16, "cuda_version": "12.4",
        "max_clock": 1_980_000_000, "local_cpus": tuple(range(16)),
    }  # fmt: skip
    (gpu,) = cuda().devices
    assert {name: getattr(gpu, name) for name in expected} == expected


def test_a_card_that_nothing_has_opened_has_no_uuid_in_a_sysroot(tree):
    information = "Model: \t\t Tesla T4\nGPU UUID: \t GPU-????????-????-????-????-????????????"
    root = tree(CARD | {"/proc/driver/nvidia/gpus/0000:00:06.0/information": information})
    (gpu,) = sysdetect.detect("cuda", sysroot=root).device_types["cuda"].devices
    assert (gpu.name, gpu.uuid) == ("Tesla T4", None)


def test_papis_names_and_report(nvidia, cuda):
    nvidia()
    uid = 5381
    for byte in b"GPU-0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9":
        uid = ((uid << 5) + uid + byte) & 0xFFFFFFFFFFFFFFFF
    numbers = {
        "WARP_SIZE": 32, "THR_PER_BLK": 1024, "BLK_PER_SM": 32, "SHM_PER_BLK": 49152, "SHM_PER_SM": 233472,
        "SM_COUNT": 132, "BLK_DIM_X": 1024, "BLK_DIM_Y": 1024, "BLK_DIM_Z": 64, "GRD_DIM_X": 2147483647,
        "GRD_DIM_Y": 65535, "GRD_DIM_Z": 65535, "COMP_CAP_MAJOR": 9, "COMP_CAP_MINOR": 0, "MULTI_KERNEL": 1,
        "MAP_HOST_MEM": 1, "MEMCPY_OVERLAP": 1, "UNIFIED_ADDR": 1, "MANAGED_MEM": 1,
    }  # fmt: skip
    expected = {"ULONG_UID": uid, "CHAR_DEVICE_NAME": "NVIDIA H200"} | {
        f"UINT_{k}": v for k, v in numbers.items()
    }
    handle = cuda()
    assert {name: get_dev_attr(handle, 0, f"PAPI_DEV_ATTR__CUDA_{name}") for name in expected} == expected
    block = cli("--format", "papi").stdout.partition(f"{'Vendor':38}: NVIDIA\n")[2].partition("\n\n")[0]
    values = [line[40:] for line in block.splitlines()]
    limits = [
        "32",
        "1024",
        "32",
        "49152",
        "233472",
        "1024",
        "1024",
        "64",
        "2147483647",
        "65535",
        "65535",
        "132",
    ]
    assert values == ["0", str(uid), "NVIDIA H200", *limits, *["yes"] * 5, "9.0"]


def test_the_caller_never_initialises_cuda(nvidia, cuda):
    log = nvidia()
    assert cuda().count == 1
    processes = logged_processes(log, "cuInit") + logged_processes(log, "nvmlInit_v2")
    assert len(processes) == 2
    assert os.getpid() not in processes
    with open("/proc/self/maps") as maps:
        assert str(log.parent) not in maps.read()


def test_a_cpu_question_and_a_sysroot_touch_no_driver(nvidia):
    log = nvidia()
    sysdetect.detect("cpu")
    (gpu,) = sysdetect.detect(sysroot=recording("cuda", "h200")).device_types["cuda"].devices
    assert not log.exists()
    assert (gpu.pci_address, gpu.local_cpus, gpu.driver_version) == (
        "0000:00:06.0",
        tuple(range(16)),
        "580.178.04",
    )
    assert gpu.compute_unit_count is None


def test_ordinals_follow_the_environment_of_each_call(nvidia, cuda, monkeypatch):
    table = {"order": "10", "order:PCI_BUS_ID": "01", "mask:1": "0"}
    nvidia(table | h200(0, cuDeviceGetName="Slow", nvmlDeviceGetPowerManagementLimit=70000), cards=2)
    assert [(d.name, d.nvml_index, d.power_limit) for d in cuda().devices] == [
        ("NVIDIA H200", 1, 700),
        ("Slow", 0, 70),
    ]
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert names(cuda()) == ["Slow", "NVIDIA H200"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    handle = cuda()
    assert names(handle) == ["Slow"]
    assert "CUDA_VISIBLE_DEVICES='1' hides 1 of 2 GPUs: 0000:00:07.0" in handle.problems[0]


@pytest.mark.parametrize("line", (DATA / "h200-visible-devices.txt").read_text().splitlines())
def test_without_libcuda_the_mask_is_read_as_the_real_driver_reads_it(nvidia, cuda, monkeypatch, line):
    mask, count = re.fullmatch(r".(.*). cuInit \d+ count (.*)", line).groups()
    for place, text in {
        "<uuid>": uuid_of(0),
        "<uuid prefix>": uuid_of(0)[:8],
        "<UUID IN UPPER CASE>": uuid_of(0).upper(),
    }.items():
        mask = mask.replace(place, text)
    nvidia(libraries=[NVML])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert cuda().status == ("ok" if count == "1" else "hidden")


def test_without_libcuda_an_invalid_index_ends_the_list(nvidia, cuda, monkeypatch):
    nvidia(cards=3, libraries=[NVML])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0,-1,1")
    assert [device.nvml_index for device in cuda().devices] == [2, 0]


def test_without_libcuda_an_ambiguous_uuid_ends_the_list(nvidia, cuda, monkeypatch):
    nvidia(h200(1, nvmlDeviceGetUUID=f"GPU-{uuid_of(0)[:-1]}0"), cards=3, libraries=[NVML])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"2,GPU-{uuid_of(0)[:8]}")
    assert [device.nvml_index for device in cuda().devices] == [2]


def test_a_mask_that_repeats_a_device_is_blamed_for_error_101(nvidia, cuda, monkeypatch):
    nvidia({"cuInit.status": 101})  # As the recorded driver answers this mask.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,0")
    handle = cuda(CARD)
    assert handle.status == "hidden"
    assert "CUDA_VISIBLE_DEVICES" in handle.message
    assert "0,0" in handle.message
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert cuda(CARD).status == "failed"


@pytest.mark.parametrize("libraries", [(CUDA, NVML), (NVML,)])
def test_a_mig_slice_has_its_own_memory_and_a_parent(nvidia, cuda, monkeypatch, libraries):
    table = h200(
        0, nvmlDeviceGetMigMode="1 1", nvmlDeviceGetMaxMigDeviceCount=7, nvmlDeviceGetMemoryInfo=40 << 30
    )
    for place, number in enumerate((1, 2)):
        table |= h200(
            number,
            nvmlDeviceGetUUID=f"MIG-{uuid_of(number)}",
            nvmlDeviceGetMemoryInfo=20 << 30,
            nvmlDeviceGetAttributes_v2=60,
            cuDeviceTotalMem_v2=20 << 30,
            cuDeviceGetPCIBusId="0000:00:06.0",
            **{"attribute.16": 60},
        ) | {f"0.slice.{place}": number}
    nvidia(table | {f"mask:MIG-{uuid_of(2)}": "2"}, libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"MIG-{uuid_of(2)}")
    (gpu,) = cuda().devices
    assert (gpu.uuid, gpu.parent_uuid, gpu.partition) == (f"MIG-{uuid_of(2)}", f"GPU-{uuid_of(0)}", 1)
    assert (gpu.memory_size, gpu.total_memory_size, gpu.compute_unit_count) == (20 << 30, 20 << 30, 60)
    assert (gpu.pci_address, gpu.mig_enabled) == ("0000:00:06.0", True)
    assert f"hides 1 of 2 GPUs: MIG-{uuid_of(1)}" in cuda().problems[-1]


def test_an_old_drivers_slice_does_not_get_its_parents_memory(nvidia, cuda):
    nvidia(h200(0, nvmlDeviceGetMigMode="1 1", cuDeviceTotalMem_v2=20 << 30))
    (gpu,) = cuda().devices
    assert (gpu.memory_size, gpu.total_memory_size, gpu.parent_uuid) == (20 << 30, None, f"GPU-{uuid_of(0)}")


def test_without_libcuda_a_lost_card_does_not_shift_the_mask(nvidia, cuda, monkeypatch):
    nvidia({"0.lost": 15}, cards=3, libraries=[NVML])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [device.nvml_index for device in cuda().devices] == [1]


@pytest.mark.parametrize(("closed", "status"), [("nvidia0", "hidden"), ("nvidiactl", "no_permission")])
def test_another_jobs_closed_card_is_no_lack_of_permission(nvidia, cuda, monkeypatch, closed, status):
    nvidia()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setattr(os, "access", lambda path, mode: not path.endswith(closed))  # Root is never refused.
    assert cuda({f"/dev/nvidia{name}": "" for name in ("0", "1", "ctl")}).status == status


@pytest.mark.parametrize(
    ("library", "driver_version", "warp_size"), [(CUDA, None, 32), (NVML, "580.178.04", None)]
)
def test_either_library_alone_lists_devices(nvidia, cuda, library, driver_version, warp_size):
    nvidia(libraries=[library])
    (gpu,) = cuda().devices
    assert (gpu.name, gpu.pci_address, gpu.compute_unit_count) == ("NVIDIA H200", "0000:00:06.0", 132)
    assert (gpu.peak_memory_bandwidth, gpu.driver_version, gpu.warp_size) == (
        4_814_304_000_000,
        driver_version,
        warp_size,
    )


@pytest.mark.parametrize("libraries", [(CUDA, NVML), (NVML,)])
def test_a_gpu_that_shares_the_hosts_memory(nvidia, cuda, libraries):
    nvidia(h200(0, nvmlDeviceGetMemoryInfo=None, **{"attribute.18": 1}), libraries=libraries)
    (gpu,) = cuda().devices
    assert (gpu.integrated, gpu.total_memory_size, gpu.power_limit, gpu.peak_memory_bandwidth) == (
        True,
        None,
        700,
        None,
    )


def test_zero_and_failed_attributes_and_new_parts_are_unknown(nvidia, cuda):
    nvidia(h200(0, **{"attribute.36": 0, "attribute.38": None, "attribute.75": 99}), libraries=[CUDA])
    (gpu,) = cuda().devices
    assert (gpu.memory_clock, gpu.peak_memory_bandwidth, gpu.l2_cache_size, gpu.peak_fp32_rate) == (None,) * 4
    assert (gpu.warp_size, gpu.compute_capability) == (32, (99, 0))


def test_a_lost_gpu_keeps_its_ordinal(nvidia, cuda):
    nvidia({"1.lost": 15}, cards=3)
    handle = cuda()
    assert [device.nvml_index for device in handle.devices] == [0, None, 2]
    assert [finding.is_fault for finding in handle.findings] == [True]


@pytest.mark.parametrize("does", ["crash", "hang"])
def test_a_broken_nvml_costs_only_what_nvml_knows(nvidia, cuda, does):
    nvidia({"nvmlInit_v2.does": does})
    handle = cuda(timeout=2)
    assert (handle.devices[0].warp_size, handle.devices[0].power_limit) == (32, None)
    assert "NVML's facts are missing" in handle.problems[0]


MISMATCH = {"cuInit.status": 803, "nvmlInit_v2.status": 18}
MODULE = {"/proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue"}


@pytest.mark.parametrize(
    ("table", "libraries", "files", "status", "words"),
    [
        ({}, (), {}, "no_device", "no NVIDIA GPU"),
        (NO_CARD | {"nvmlInit_v2.status": 9}, (CUDA, NVML), {}, "no_device", "no NVIDIA GPU"),
        ({}, (), trees.card("0000:00:06.0", driver=None), "no_driver", "0000:00:06.0 is bound to no driver"),
        ({}, (), trees.card("0000:00:06.0", driver="nouveau"), "no_driver", "bound to nouveau"),
        ({}, (), CARD, "no_driver", "there is no libcuda.so.1"),
        ({"cuInit.status": 34}, (CUDA, NVML), CARD, "no_driver", "stub"),
        ({"cuInit.status": 800}, (CUDA,), CARD, "no_permission", "permission"),
        ({"cuInit.status": 802}, (CUDA,), CARD, "no_driver", "nvidia-fabricmanager"),
        ({"cuInit.status": 803}, (CUDA,), CARD, "no_driver", "mismatch"),
        ({"cuInit.status": 804}, (CUDA,), CARD, "no_driver", "cuda-compat"),
        (
            MISMATCH,
            (CUDA, NVML),
            CARD | MODULE,
            "no_driver",
            "mismatch: the loaded kernel module is 550.54.15",
        ),
        (MISMATCH, (NVML,), CARD, "no_driver", "mismatch"),
        ({"order": "", "nvmlInit_v2.status": 4}, (CUDA, NVML), CARD, "no_permission", "permission"),
        ({"order": "", "0.lost": 15}, (CUDA, NVML), CARD, "failed", "was given answers"),
        ({"order": "", "nvmlInit_v2.status": 9}, (CUDA, NVML), CARD, "no_driver", "/dev/nvidiactl"),
        ({"cuInit.status": 101}, (CUDA, NVML), CARD, "failed", "error 101"),
        (h200(0, nvmlDeviceGetMigMode="1 1"), (NVML,), CARD, "no_driver", "create an instance"),
        (
            {"cuInit.status": 999},
            (CUDA, NVML),
            CARD,
            "failed",
            "error 999. Next: if the machine has been sus",
        ),
        ({"cuInit.status": 999}, (CUDA,), CARD, "failed", "rmmod nvidia_uvm; modprobe nvidia_uvm"),
        ({"order": "", "nvmlInit_v2.status": 999}, (CUDA, NVML), CARD, "no_driver", "container, restart it"),
        ({"nvmlInit_v2.does": "hang"}, (NVML,), CARD, "timed_out", "deadline"),
    ],
)
def test_each_cause_has_its_status_and_next_step(nvidia, cuda, table, libraries, files, status, words):
    nvidia(table, libraries=libraries)
    handle = cuda(files, timeout=2)
    assert (handle.status, handle.devices) == (status, ())
    assert words in handle.message
    assert ("Next: " in handle.message) == (status != "no_device")


def test_a_mask_is_blamed_only_where_there_is_a_card(nvidia, cuda, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    nvidia()
    handle = cuda()
    assert handle.status == "hidden"
    assert "unset CUDA_VISIBLE_DEVICES" in handle.message
    nvidia(NO_CARD)
    assert cuda().status == "no_device"


def test_a_library_that_does_not_load(tmp_path, nvidia, cuda):
    nvidia(libraries=())
    (tmp_path / CUDA).write_text("an empty mount")
    handle = cuda(CARD)
    assert handle.status == "no_driver"
    assert "does not load" in handle.problems[0]


def test_no_child_starts_without_a_driver(cuda, monkeypatch):
    monkeypatch.delattr("subprocess.Popen")
    assert cuda().status == "no_device"


def test_a_prohibited_gpu_is_a_finding(nvidia, cuda):
    nvidia(h200(0, **{"attribute.20": 2}))
    assert "prohibited" in cuda().findings[0].evidence


# The rates are the published ones. No H800's ratio is recorded: 64 is its data sheet's 67 to 1.
@pytest.mark.parametrize(
    ("library", "rows", "teraflops"),
    [
        (CUDA, part("NVIDIA H800", (9, 0), 132, 1980, ratio=64), 1),
        (CUDA, part("NVIDIA H20", (9, 0), 78, 1980, ratio=2), None),
        (CUDA, part("NVIDIA Graphics Device", (9, 0), 132, 1980, ratio=2), 34),
        (CUDA, part("Tesla K40m", (3, 5), 15, 745, ratio=3), 1.43),
        (CUDA, part("NVIDIA B300", (10, 3), 148, 2032, ratio=64), 1.25),
        (CUDA, part("NVIDIA A40", (8, 6), 84, 1740, ratio=32), 0.59),
        (NVML, part("NVIDIA H100 80GB HBM3", (9, 0), 132, 1980), 34),
        (NVML, part("NVIDIA H800", (9, 0), 132, 1980), None),
        (NVML, part("NVIDIA Graphics Device", (9, 0), 132, 1980), None),
    ],
)
def test_the_fp64_rate_is_the_parts_own_or_unknown(nvidia, cuda, library, rows, teraflops):
    nvidia(rows, libraries=[library])
    handle = cuda()
    assert handle.devices[0].peak_fp64_rate == (teraflops and pytest.approx(teraflops * 1e12, rel=0.05))
    assert any("FP64 rate" in problem for problem in handle.problems) == (teraflops is None)


@pytest.mark.parametrize("library", [CUDA, NVML])
@pytest.mark.parametrize(
    ("capability", "architecture", "cores"), [((8, 8), "Ampere", None), ((10, 7), "Rubin", 1280)]
)
def test_a_part_without_published_units_has_no_rate(nvidia, cuda, library, capability, architecture, cores):
    nvidia(part("New", capability, 10, 1000), libraries=[library])
    handle = cuda()
    (gpu,) = handle.devices
    assert (gpu.architecture, gpu.core_count, gpu.peak_fp64_rate) == (architecture, cores, None)
    assert (gpu.peak_fp32_rate is None) == (cores is None)
    assert "rate" in handle.problems[-1]


@pytest.mark.parametrize("brand", [5, 13, None], ids=["GeForce", "workstation", "no brand"])
def test_nvmls_clock_ceiling_makes_no_rate(nvidia, cuda, brand):
    table = part("NVIDIA GeForce RTX 4090", (8, 9), 128, 2520, ratio=64)
    table |= {"0.nvmlDeviceGetBrand": brand, "0.nvmlDeviceGetMaxClockInfo(1)": 3105}
    nvidia(table, libraries=[NVML])
    handle = cuda()
    (gpu,) = handle.devices
    assert (gpu.core_count, gpu.max_clock, gpu.peak_fp32_rate, gpu.peak_fp64_rate) == (
        16384,
        None,
        None,
        None,
    )
    assert "rated clock" in handle.problems[-1]
    nvidia(table)
    assert cuda().devices[0].peak_fp32_rate == pytest.approx(82.6e12, rel=0.01)


@pytest.mark.parametrize("flaw", ["empty", "no functions"])
@pytest.mark.parametrize(("broken", "faults"), [(CUDA, [True]), (NVML, [])])
def test_only_an_unusable_libcuda_is_a_fault(tmp_path, nvidia, cuda, flaw, broken, faults):
    nvidia()
    if flaw == "empty":
        (tmp_path / broken).write_text("")
    else:
        shutil.copy(build("nvidia.c", "-fvisibility=hidden"), tmp_path / broken)
    handle = cuda()
    assert (handle.count, [finding.is_fault for finding in handle.findings]) == (1, faults)
    assert broken in handle.problems[0]


# As the stub of CUDA 13.2 answers.
STUB = {"nvmlInit_v2.status": 9, "nvmlErrorString": "libnvidia-ml.so in GDK package is a stub library"}


@pytest.mark.parametrize(
    ("table", "libraries", "status", "is_stub"),
    [
        (STUB, (CUDA, NVML), "ok", True),
        (STUB, (NVML,), "no_driver", True),
        (STUB | {"mask:0": ""}, (CUDA, NVML), "hidden", True),
        (STUB | {"nvmlErrorString": None}, (CUDA, NVML), "ok", True),
        (STUB | {"nvmlErrorString": "Driver Not Loaded"}, (NVML,), "no_driver", False),
    ],
)
def test_a_stub_nvml_is_named(nvidia, cuda, monkeypatch, table, libraries, status, is_stub):
    nvidia({"mask:0": "0"} | table, libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    handle = cuda(CARD)
    assert (handle.status, "stub" in " ".join(handle.problems)) == (status, is_stub)


def test_gkes_driver_is_found_off_the_loaders_path(tmp_path, nvidia, cuda, monkeypatch):
    assert _libraries.GKE_FOLDER == "/usr/local/nvidia/lib64"
    monkeypatch.setattr(_libraries, "GKE_FOLDER", str(tmp_path))
    nvidia()
    assert cuda().problems == ()
    monkeypatch.delenv("LD_LIBRARY_PATH")
    handle = cuda()
    assert handle.devices[0].sources == ("cuda", "nvml")
    assert [(f.is_fault, f.next_step) for f in handle.findings] == [
        (True, f"add {tmp_path} to LD_LIBRARY_PATH")
    ]


PCI_IDS = {"/usr/share/misc/pci.ids": "10de  NVIDIA Corporation\n\t2330  GH100 [H100 SXM5 80GB]\n"}
H100 = trees.card("0000:00:06.0", device="0x2330") | PCI_IDS


@pytest.mark.parametrize("libraries", [(CUDA, NVML), (NVML,)])
@pytest.mark.parametrize("name", ["Orin (nvgpu)", "NVIDIA Thor"])
def test_a_jetson_is_one_integrated_gpu_with_a_whole_uuid(nvidia, cuda, monkeypatch, libraries, name):
    rows = {"nvmlDeviceGetName": name, "nvmlDeviceGetUUID": uuid_of(0), "nvmlDeviceGetPciInfo_v3": None}
    mask = f"GPU-{uuid_of(0)[:8]}"
    nvidia(h200(0, **rows, **attributes(INTEGRATED=1)) | {f"mask:{mask}": "0"}, libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    (gpu,) = cuda().devices
    assert (gpu.uuid, gpu.nvml_index, gpu.integrated) == (f"GPU-{uuid_of(0)}", 0, True)


@pytest.mark.parametrize("garbage", [b"\xf8\x95\xa0\x81\x8e", b"\x01\x1b["])
@pytest.mark.parametrize(("libraries", "name"), [((CUDA,), None), ((NVML,), None), ((CUDA, NVML), "Good")])
def test_a_name_that_is_not_text_is_unknown(tmp_path, nvidia, cuda, garbage, libraries, name):
    table = h200(0, cuDeviceGetName="GARBAGE", nvmlDeviceGetName=name or "GARBAGE")
    nvidia(table | {"nvmlSystemGetDriverVersion": "GARBAGE"}, libraries=libraries)
    rows = tmp_path / "nvidia.table"
    rows.write_bytes(rows.read_bytes().replace(b"GARBAGE", garbage))
    handle = cuda(H100)
    (gpu,) = handle.devices
    assert (gpu.name, gpu.driver_version) == (name, None)
    assert gpu.product_name == (None if name else "NVIDIA H100 SXM5 80GB")
    assert any("no readable name" in problem for problem in handle.problems) == (name is None)


@pytest.mark.parametrize(
    ("files", "model", "expected"),
    [
        (H100, None, ("NVIDIA card 10de:2330", "NVIDIA H100 SXM5 80GB", None)),
        (H100, "Unknown", ("Unknown", "NVIDIA H100 SXM5 80GB", None)),
        (H100, "NVIDIA H100 80GB HBM3", ("NVIDIA H100 80GB HBM3", None, None)),
        (trees.card("0000:00:06.0", device="0x2e12"), None, ("NVIDIA card 10de:2e12", None, True)),
        ({}, "NVIDIA GB10", ("NVIDIA GB10", None, True)),
        ({}, "NVIDIA GB200", ("NVIDIA GB200", None, None)),
    ],
)
def test_what_files_tell_of_a_card(tree, files, model, expected):
    information = (
        {"/proc/driver/nvidia/gpus/0000:00:06.0/information": f"Model: \t\t {model}"} if model else {}
    )
    (gpu,) = sysdetect.detect("cuda", sysroot=tree(files | information)).device_types["cuda"].devices
    assert (gpu.name, gpu.product_name, gpu.integrated) == expected


THREE_CARDS = CARD | trees.card("0000:00:07.0") | trees.card("0000:00:08.0")


@pytest.mark.parametrize("loss", ["0.lost", "0.nvmlDeviceGetMemoryInfo.status"])
@pytest.mark.parametrize("mask", [None, "0,1,2"])
def test_a_lost_card_is_a_fault_at_its_address_and_no_masks_doing(nvidia, tree, monkeypatch, loss, mask):
    nvidia({loss: 15, "order": "12", "mask:0,1,2": "12"}, cards=3)
    if mask:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    (finding,) = detect_live(tree(THREE_CARDS), "cuda").diagnose()
    assert (finding.evidence, finding.is_fault) == (
        "NVML cannot open its GPU 0 at 0000:00:06.0 (error 15)",
        True,
    )


@pytest.mark.parametrize(("libraries", "shown"), [((CUDA, NVML), "01"), ((CUDA, NVML), "1"), ((NVML,), "")])
def test_beside_a_lost_card_a_mask_hides_only_working_ones(nvidia, cuda, monkeypatch, libraries, shown):
    nvidia({"0.lost": 15, "mask:0,1": shown}, cards=3, libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert "hides 1 of 3 GPUs: 0000:00:08.0." in cuda().problems[-1]


@pytest.mark.parametrize("libraries", [(CUDA, NVML), (NVML,)])
@pytest.mark.parametrize(
    ("mask", "status"), [("1", "failed"), (f"GPU-{uuid_of(1)}", "failed"), ("", "hidden")]
)
def test_asking_for_a_lost_card_is_not_hiding_the_rest(nvidia, cuda, monkeypatch, libraries, mask, status):
    nvidia({"1.lost": 15}, cards=2, libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert cuda().status == status


@pytest.mark.parametrize("libraries", [(CUDA, NVML), (CUDA,)])
def test_a_mask_that_names_every_card_hides_none(nvidia, cuda, monkeypatch, libraries):
    nvidia({"mask:0,1,2": "12"}, cards=3, libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    files = (
        THREE_CARDS
        | trees.card("0000:00:09.0", driver="vfio-pci")
        | {f"/dev/nvidia{n}": "" for n in range(3)}
    )
    (problem,) = cuda(files).problems
    assert re.match("CUDA does not list .* at 0000:00:06.0", problem)
    assert "CUDA_VISIBLE_DEVICES" not in problem


def test_an_address_of_zeros_is_none(nvidia, cuda):
    nvidia(h200(0, cuDeviceGetPCIBusId="0000:00:00.0"), libraries=[CUDA])
    assert cuda().devices[0].pci_address is None


@pytest.mark.parametrize(
    ("marker", "mode", "is_told_to_restart"),
    [("/.dockerenv", 0o666, True), ("/run/.containerenv", 0o666, True), ("/.dockerenv", 0o400, False)],
)
def test_a_running_container_that_has_lost_its_gpus(
    nvidia, tree, monkeypatch, marker, mode, is_told_to_restart
):
    nvidia({"order": "", "nvmlInit_v2.status": 999})
    root = tree(CARD | {marker: "", "/dev/nvidiactl": "", "/dev/nvidia0": ""})
    (root / "dev/nvidiactl").chmod(mode)
    allowed = os.access
    monkeypatch.setattr("os.access", lambda path, how: "/dev/nvidia" not in str(path) and allowed(path, how))
    (fault,) = (finding for finding in detect_live(root, "cuda").diagnose() if finding.is_fault)
    assert ("device cgroup" in fault.evidence) == ("restart the" in fault.next_step) == is_told_to_restart
