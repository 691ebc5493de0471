"""Settings, free memory, and the cards that are kept from the process."""

import pytest

from support import cli, detect_live, trees
from support.drivers import install_hsa
from sysdetect.testing import detect_with

NODES = "/sys/class/kfd/kfd/topology/nodes"
READINGS = {
    "mem_info_vram_total": 64 << 30,
    "mem_info_vram_used": 4 << 30,
    "hwmon/hwmon3/power1_cap": 300 * 10**6,
}


def state(node, **files):
    card = trees.card("0000:01:00.0", 0x1002, "amdgpu", **files)
    (gpu,) = detect_with("sysdetect_rocm", trees.kfd(node) | card).devices
    return gpu.free_memory, gpu.power_limit, gpu.ecc_enabled


def test_the_kernels_files():
    assert state({"capability": 0x00100280}, **READINGS) == (60 << 30, 300.0, True)
    assert state({"capability": 0x04000280}, **READINGS, **{"power/runtime_status": "suspended"})[1:] == (
        None,
        False,
    )
    assert state({"gfx_target_version": 110003}, **READINGS)[0] is None
    assert state({}) == (None, None, None)


@pytest.mark.parametrize(("mask", "status", "hidden"), [("1", "ok", [1, 3]), ("", "hidden", [1, 2, 3])])
def test_a_masks_cards(mask, status, hidden, tree, monkeypatch, without_hsa):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", mask)
    (handle,) = detect_live(tree(trees.kfd({}, {}, {})), "rocm").enum_dev_type()
    assert (handle.status, [gpu.kfd_node for gpu in handle.hidden_devices]) == (status, hidden)


def test_cards_that_rights_close(tree, without_hsa):
    files = (
        trees.kfd({}, {}, {}) | {f"{NODES}/3/properties": ""} | trees.card("0000:03:00.0", 0x1002, "amdgpu")
    )
    del files["/dev/dri/renderD129"]
    (handle,) = detect_live(tree(files), "rocm").enum_dev_type()
    assert [(gpu.pci_address, gpu.gfx_target) for gpu in handle.hidden_devices] == [
        ("0000:02:00.0", "gfx90a"),
        ("0000:03:00.0", None),
    ]


@pytest.mark.parametrize("given", [0, 1])
def test_a_jobs_share_is_no_fault_of_its_node(given, tree, tmp_path, monkeypatch):
    install_hsa(tmp_path, monkeypatch, gpus=given)
    files = trees.server(1, 1) | trees.kfd({}, {})
    for number in (1, 2):
        files |= trees.card(f"0000:0{number}:00.0", 0x1002, "amdgpu")
    files |= {f"{NODES}/{number}/properties": "" for number in (1, 2)[given:]}
    (system := detect_live(tree(files))).save(tmp_path / "n1.json")
    assert (system.device_types["rocm"].count, len(system.device_types["rocm"].hidden_devices)) == (
        given,
        2 - given,
    )
    assert ("Note" in cli("cluster", tmp_path / "n1.json").stdout) == (given == 0)
    assert f"hidden: {2 - given} x AMD" in cli("--from", tmp_path / "n1.json", "show", "rocm").stdout
