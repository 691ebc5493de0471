"""Mesa's lavapipe under the real loader, and published cards on a stand-in."""

import glob
import json
import shutil

import pytest

import sysdetect
from support import RECORDINGS, cli, require
from support.drivers import build, install_nvidia, require_header, uuid_of, write_table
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
    def install(*devices, **table):
        require_header("vulkan/vulkan_core.h", "libvulkan-dev")
        shutil.copy(build("vulkan.c"), tmp_path / "libvulkan.so.1")
        table |= {f"{n}.{key}": value for n, device in enumerate(devices) for key, value in device.items()}
        monkeypatch.setenv("VULKAN_STANDIN", write_table(tmp_path / "vk", table | {"count": len(devices)}))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))

    return install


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
    assert (device.memory_size, device.free_memory) == (12 << 30, 11 << 30)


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
