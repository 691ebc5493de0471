"""Mesa's lavapipe under the real loader, and published cards on a stand-in."""

import glob
import json
from functools import partial

import pytest

import sysdetect
from support import RECORDINGS, cli, require
from support.drivers import install_nvidia, install_vulkan, uuid_of
from support.vulkan import check_against_vulkaninfo
from sysdetect.testing import check_plugin

VERSION_1_3 = 1 << 22 | 3 << 12
NVIDIA = {"apiVersion": VERSION_1_3, "vendorID": 0x10DE, "deviceType": 2, "deviceName": "NVIDIA H200"}


def vulkan():
    return sysdetect.detect("vulkan").device_types["vulkan"]


@pytest.fixture
def lavapipe(monkeypatch):
    require(files := glob.glob("/usr/share/vulkan/icd.d/lvp_icd*.json"), "lavapipe (mesa-vulkan-drivers)")
    monkeypatch.setenv("VK_ICD_FILENAMES", ":".join(files))


@pytest.fixture
def install(tmp_path, monkeypatch):
    return partial(install_vulkan, tmp_path, monkeypatch)


def test_lavapipe_agrees_with_vulkaninfo_and_is_a_cpu(lavapipe):
    (device,) = vulkan().devices
    check_against_vulkaninfo([device])
    assert (device.kind, device.memory_size, sysdetect.detect().plan(1).ranks[0].gpus) == ("cpu", None, ())


def test_it_conforms(lavapipe):
    check_plugin("sysdetect_vulkan")


@pytest.mark.usefixtures("lavapipe")  # It brings the real loader.
def test_the_real_loader_without_a_driver_is_no_fault(monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "/none.json")
    assert_no_device_and_no_fault("no Vulkan driver is installed")


def test_the_real_loader_without_a_device_is_no_fault(monkeypatch):
    require(files := glob.glob("/usr/share/vulkan/icd.d/radeon_icd*.json"), "RADV (mesa-vulkan-drivers)")
    if glob.glob("/sys/bus/pci/drivers/amdgpu/*:*"):
        pytest.skip("this machine has an AMD GPU")
    monkeypatch.setenv("VK_ICD_FILENAMES", ":".join(files))
    assert_no_device_and_no_fault("no Vulkan driver has a device")


def assert_no_device_and_no_fault(reason):
    system = sysdetect.detect("vulkan")
    handle = system.device_types["vulkan"]
    assert (handle.devices, handle.status, handle.message) == ((), "no_device", reason)
    assert not system.diagnose()


@pytest.mark.parametrize(
    ("name", "driver_id", "packed", "version", "units"),
    [
        ("rtx4070-windows", 4, 551 << 22 | 61 << 14, "551.61.0.0", "shaderSMCount"),
        ("rx9070xt-radv", 3, 26 << 22 | 1 << 12 | 99, "26.1.99", "activeComputeUnitCount"),
        ("m3max-moltenvk", 14, 10207, "1.2.7", None),
    ],
)
def test_a_published_card(install, name, driver_id, packed, version, units):
    require((file := RECORDINGS / f"accelerators/vulkan-{name}.json").exists(), "the machines in ../shared")
    export = json.loads(file.read_text())
    told = {key: value for part in export["properties"].values() for key, value in part.items()}
    told |= told.pop("limits") | {"driverID": driver_id, "driverVersion": packed, "deviceType": 2}
    # The export's own list is cut short.
    extensions = [*export["extensions"], "VK_NV_shader_sm_builtins", "VK_AMD_shader_core_properties2"]
    portability = {"extensions": "VK_KHR_portability_enumeration"} if driver_id == 14 else {}
    install(told | {"extensions": " ".join(extensions)}, **portability)
    (device,) = vulkan().devices
    assert (device.driver_name, device.driver_version) == (told["driverName"], version)
    assert (device.subgroup_size, device.compute_unit_count) == (told["subgroupSize"], told.get(units))
    assert device.max_allocation_size == told["maxMemoryAllocationSize"]
    assert device.shared_memory_per_workgroup == told["maxComputeSharedMemorySize"]
    assert device.pci_address == (f"0000:{told['pciBus']:02x}:00.0" if "pciBus" in told else None)
    assert device.supports_cooperative_matrix == ("VK_KHR_cooperative_matrix" in extensions)
    assert (device.memory_size, device.free_memory) == (12 << 30, 9 << 30)


def test_a_driver_of_vulkan_1_0_is_asked_nothing_newer(install):
    install(NVIDIA | {"apiVersion": 1 << 22})
    (device,) = vulkan().devices
    assert (device.api_version, device.uuid, device.subgroup_size) == ("1.0.0", None, None)


@pytest.mark.parametrize(
    ("table", "status"),
    [
        ({"vkEnumeratePhysicalDevices.status": -3}, "no_device"),
        ({}, "no_device"),
        ({"vkCreateInstance.status": -1}, "failed"),
        ({"vkCreateInstance.does": "crash"}, "failed"),
    ],
)
def test_statuses(install, table, status):
    install(**table)
    assert vulkan().status == status


def test_it_is_one_card_with_cudas_view_whatever_a_mask_hides(install, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"mask:1": "1"}, cards=2)
    place = {"extensions": "VK_EXT_pci_bus_info", "pciDevice": 6}
    install(NVIDIA | {"uuid": uuid_of(1).replace("-", "")} | place | {"pciDevice": 7}, NVIDIA | place)
    whole = sysdetect.detect()
    assert [d.indices for d in whole.physical_devices] == [{"cuda": 0, "vulkan": 1}, {"cuda": 1, "vulkan": 0}]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    masked = sysdetect.detect()
    assert (whole.diff(masked), whole.fingerprint) == ((), masked.fingerprint)
    assert masked.plan(1).ranks[0].gpus == ("0000:00:07.0",)
    assert cli("select", "kind=gpu").stdout.split()[0] == "cuda.0"


@pytest.mark.parametrize(
    ("vendor_id", "heaps", "mib"),
    [
        pytest.param(0x1002, "16384 -8192 49152", 65536, id="one memory in two heaps"),
        pytest.param(0x1002, "7936 -16000 256", 8192, id="a window that was taken out of the rest"),
        pytest.param(0x1002, "16368 -16000 256", 16368, id="a window on the rest"),
        pytest.param(0x1002, "256 -3072 256", 512, id="a small APU"),
        pytest.param(0x8086, "5832 -24000 256", 6088, id="an Arc without a resizable BAR"),
        pytest.param(0x10DE, "46068 -90000 32768", 46068, id="NVIDIA's large window"),
        pytest.param(0x5143, "11200 4095", 11200, id="a phone's protected heap"),
    ],
)
def test_heaps_count_whole_and_never_twice(install, vendor_id, heaps, mib):
    install(NVIDIA | {"vendorID": vendor_id, "heaps": heaps, "extensions": "VK_EXT_memory_budget"})
    (device,) = vulkan().devices
    assert (device.memory_size, device.free_memory) == (mib << 20, 3 * mib << 18)


@pytest.mark.parametrize(
    ("name", "product_name"),
    [
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", "AMD Radeon RX 7900 XTX"),
        ("Microsoft Direct3D12 (Intel(R) Arc(TM) A770 Graphics)", "Intel(R) Arc(TM) A770 Graphics"),
        ("NVIDIA GeForce RTX 4070", None),
    ],
)
def test_the_product_name_lacks_the_drivers_words(install, name, product_name):
    install(NVIDIA | {"deviceName": name})
    assert [(device.name, device.product_name) for device in vulkan().devices] == [(name, product_name)]


def test_a_layer_over_direct3d_joins_cuda_by_its_luid(install, tmp_path, monkeypatch):
    luids = ["a1b2000000000000", "c3d4000000000000"]
    install_nvidia(tmp_path, monkeypatch, {"0.luid": luids[0], "1.luid": luids[1], "mask:1": "1"}, cards=2)
    install(*(NVIDIA | {"driverID": 23, "uuid": f"{n}f" * 16, "luid": luids[1 - n]} for n in (0, 1)))
    whole = sysdetect.detect("cuda", "vulkan")
    assert [d.indices for d in whole.physical_devices] == [{"cuda": 0, "vulkan": 1}, {"cuda": 1, "vulkan": 0}]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [gpu.luid for gpu in sysdetect.detect("cuda", "vulkan").gpus] == luids[1:]


def test_a_luid_that_is_not_valid_is_unknown(install):
    install(NVIDIA | {"luid": "a1b2000000000000", "luid_is_invalid": 1})
    assert vulkan().devices[0].luid is None
