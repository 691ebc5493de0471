"""GPUs on the systems other than Linux. test_wine.py has what needs Windows's own calls."""

import json

import pytest

import sysdetect
from support.opencl import device, standin, uint
from support.windows import desktop, sysroot
from sysdetect_opencl import _detect

RTX_4090 = {
    "description": "NVIDIA GeForce RTX 4090",
    "hardware_ids": r"PCI\VEN_10DE&DEV_2684&SUBSYS_167C10DE PCI\VEN_10DE&DEV_2684&CC_030000",
    "service": "nvlddmkm",
    "bus": 0x41,
    "address": 2 << 16 | 1,
}
NETWORK_CARD = {"hardware_ids": r"PCI\VEN_8086&DEV_15F3&CC_020000", "service": "e2fexpress"}


@pytest.fixture
def windows(tmp_path):
    def detect(devices):
        root = sysroot(tmp_path, desktop())
        if devices is not None:
            (root / "pci-devices.json").write_text(
                devices if isinstance(devices, str) else json.dumps(devices)
            )
        return sysdetect.detect(sysroot=root)

    return detect


@pytest.fixture
def become(monkeypatch):
    return lambda system: monkeypatch.setattr("sysdetect._core.host.tree._live_system", lambda: system)


def test_windows_lists_its_cards(windows):
    system = windows([NETWORK_CARD, RTX_4090])
    (card,) = system.host.pci_cards
    assert (card.pci_address, card.product_name) == ("0000:41:02.1", "NVIDIA GeForce RTX 4090")
    assert [gpu.product_name for gpu in system.device_types["cuda"].devices] == [card.product_name]
    assert system.device_types["rocm"].message == "no AMD GPU was found"
    assert not any(finding.is_fault for finding in system.diagnose())


@pytest.mark.parametrize(
    ("changes", "address"),
    [({"bus": 0x141}, "0001:41:02.1"), ({"bus": None}, None), ({"address": 0xFFFFFFFF}, None)],
)
def test_a_cards_address(windows, changes, address):
    assert [card.pci_address for card in windows([RTX_4090 | changes]).host.pci_cards] == [address]


@pytest.mark.parametrize(
    ("changes", "evidence", "step"),
    [
        ({"service": None, "problem": 28}, "has no driver in Device Manager", "install the NVIDIA display"),
        ({"service": "BasicDisplay"}, "Microsoft Basic Display Adapter", "install the NVIDIA display"),
        ({"problem": 22}, "is disabled (code 22)", "enable it"),
        ({"problem": 43}, "problem code 43", "restart Windows"),
    ],
)
def test_doctor_speaks_windows(windows, changes, evidence, step):
    faults = [finding for finding in windows([RTX_4090 | changes]).diagnose() if finding.is_fault]
    assert faults
    assert all(evidence in fault.evidence and step in fault.next_step for fault in faults)


@pytest.mark.parametrize(
    "devices", [None, "[{", "7", "{}", '""', [[]], [RTX_4090 | {"bus": "one"}], [RTX_4090 | {"bus": -1}]]
)
def test_without_the_list_nobody_says_no_card(windows, devices):
    system = windows(devices)
    assert system.host.pci_cards is None
    for name in ("cuda", "rocm"):
        handle = system.device_types[name]
        assert "were not listed" in handle.message
        assert any("pci-devices.json is garbled" in text for text in handle.problems) == (devices is not None)


def test_macos_has_no_cuda_or_rocm(become):
    become("macos")
    messages = [handle.message for handle in sysdetect.enum_dev_type("cuda", "rocm")]
    assert messages == ["CUDA does not run on macos", "ROCm does not run on macos"]


def test_a_bsd_is_not_said_to_have_no_card(become):
    become("freebsd")
    cuda, rocm = sysdetect.enum_dev_type("cuda", "rocm")
    assert "were not listed" in cuda.message
    assert rocm.message == "ROCm does not run on freebsd"


def test_a_macs_gpu_comes_through_the_framework(become, tmp_path, monkeypatch):
    become("macos")
    gpu = device("Apple M2", VENDOR="Apple", VENDOR_ID=uint(0x1027F00))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(standin(tmp_path, monkeypatch, gpu, name="Apple")))
    monkeypatch.setitem(_detect._SYSTEM_LOADERS, "macos", "libOpenCL.so.1")
    (found,) = sysdetect.enum_dev_type("opencl")[0].devices
    assert (found.name, found.kind, found.integrated) == ("Apple M2", "gpu", True)
