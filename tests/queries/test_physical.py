"""Telling which runtimes' devices are one piece of hardware."""

import pickle

import pytest

import sysdetect
from support import cli, opencl as icd
from support.drivers import install_hsa, install_nvidia, uuid_of
from support.plugins import detector
from support.systems import gpu, with_accelerators

A, B = "0000:01:00.0", "0000:02:00.0"
HALVES = [gpu(uuid="1", partition=number) for number in (0, 1)]


@pytest.mark.parametrize(
    ("first", "second", "indices"),
    [
        pytest.param([gpu(uuid="GPU-AA-BB")], [gpu(uuid="aabb")], [(0, 0)], id="by UUID"),
        pytest.param(
            [gpu(pci_address=A), gpu(pci_address=B)],
            [gpu(pci_address=B)],
            [(0, None), (1, 0)],
            id="by address",
        ),
        pytest.param(
            [gpu(pci_address=A, uuid="1")],
            [gpu(pci_address=A, uuid="2")],
            [(0, 0)],
            id="a card with two UUIDs",
        ),
        pytest.param(
            [gpu(uuid="1", pci_address=A)],
            [gpu(uuid="1", pci_address=B)],
            [(0, None), (None, 0)],
            id="two slots",
        ),
        pytest.param([gpu(uuid="00-00")], [gpu(uuid="00-00")], [(0, None), (None, 0)], id="a placeholder"),
        pytest.param([gpu()], [gpu()], [(0, None), (None, 0)], id="never by name"),
        pytest.param(HALVES, [gpu(uuid="1")] * 2, [(0, 0), (1, 1)], id="partitions in order"),
        pytest.param(HALVES, [gpu(uuid="1")], [(0, None), (1, None)], id="partitions under a mask"),
        pytest.param([gpu(luid="0a")], [gpu(luid="0A", uuid="2")], [(0, 0)], id="by LUID"),
        pytest.param(
            [gpu(pci_address=A, uuid="MIG-1"), gpu(pci_address=A, uuid="MIG-2")],
            [gpu(pci_address=A, uuid="2")],
            [(0, None), (1, 0)],
            id="slices by UUID",
        ),
        pytest.param(
            [gpu(pci_address=A, uuid="MIG-1", partition=0)],
            [gpu(pci_address=A, uuid="2")],
            [(0, None)],
            id="a slice and its sibling",
        ),
    ],
)
def test_physical_devices(first, second, indices):
    devices = with_accelerators(first=first, second=second).physical_devices
    assert [(device.indices.get("first"), device.indices.get("second")) for device in devices] == indices


def test_a_card_under_two_drivers_of_one_runtime():
    (device,) = with_accelerators(cl=[gpu(pci_address=A, driver_version=v) for v in "12"]).physical_devices
    assert [str(view) for view in device.views] == ["cl.0", "cl.1"]


def test_cards_seen_through_two_runtimes_are_shown_once(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    install_hsa(tmp_path, monkeypatch)
    uuids = (bytes.fromhex(uuid_of(0).replace("-", "")), b"abc1000000000000")
    devices = [icd.device("twin", 4, "cl_khr_device_uuid", UUID_KHR=uuid) for uuid in uuids]
    icd.register(tmp_path, monkeypatch, both=icd.standin(tmp_path, monkeypatch, *devices))
    summary = cli().stdout
    assert "NVIDIA H200 (cuda.0, opencl.0, 0000:00:06.0)" in summary
    assert "AMD Instinct MI210 (rocm.0, opencl.1, 0000:01:00.0)" in summary
    assert "twin" not in summary
    assert [line.split()[0] for line in cli("select").stdout.splitlines()] == ["cuda.0", "rocm.0"]


@pytest.mark.parametrize("has_plugins", [True, False])
def test_the_native_runtime_speaks_first_even_without_rates(plugin, tmp_path, uninstall_plugins, has_plugins):
    for name, maker, rate in (("portable", None, 1), ("zeta", 0x1234, None)):
        source = f"@hookimpl\ndef sysdetect_plugin(): return Plugin(record=Accelerator, vendor_id={maker})\n"
        plugin(
            name, source + detector(f"return [Accelerator(name={name!r}, uuid='1', peak_fp32_rate={rate})]")
        )
    system = sysdetect.detect("portable", "zeta")
    if not has_plugins:
        system.save(tmp_path / "s.json")
        uninstall_plugins()
        system = sysdetect.load(tmp_path / "s.json")
    assert [device.name for device in system.physical_devices] == ["zeta"]


def test_rocm_is_native_in_a_snapshot_that_does_not_say(uninstall_plugins):
    uninstall_plugins()
    (device,) = with_accelerators(opencl=[gpu(uuid="1")], rocm=[gpu(uuid="1")]).physical_devices
    assert str(device.views[0]) == "rocm.0"


def test_a_physical_device_is_a_value_whose_text_does_not_repeat_its_views():
    view = sysdetect.DeviceRef("cuda", 0, sysdetect.Accelerator(name="H100"))
    place = dict.fromkeys(("name", "uuid", "pci_address", "partition", "numa_node", "local_cpus"))
    device = sysdetect.PhysicalDevice(views=(view,), combined=view.device, **place)
    assert {device, pickle.loads(pickle.dumps(device))} == {device}
    assert device != sysdetect.PhysicalDevice(views=(view,), **place)
    assert repr(device).startswith("PhysicalDevice(views=(DeviceRef(type_name='cuda', index=0, device=")
    assert repr(device).count("H100") == 1
    with pytest.raises(AttributeError):
        device.name = "H200"
