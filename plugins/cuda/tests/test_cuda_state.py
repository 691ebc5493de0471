"""Settings, free memory, and the cards that are kept from the process."""

import json
import os

import pytest

import sysdetect
from support import cli, detect_live, trees
from support.drivers import CUDA, H200, h200, install_nvidia, uuid_of

BUS = trees.card("0000:00:06.0", numa_node=0) | trees.card("0000:00:07.0", numa_node=1)
FREE = "nvmlDeviceGetMemoryInfo.free"


def test_free_memory_finds_the_idle_card(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {f"0.{FREE}": 0, "0.nvmlDeviceGetPersistenceMode": 0}, cards=2)
    busy, idle = (before := sysdetect.detect("cuda")).device_types["cuda"].devices
    assert (busy.free_memory, idle.free_memory) == (0, H200["nvml"]["nvmlDeviceGetMemoryInfo"]["free"])
    assert (busy.persistence_mode, idle.persistence_mode) == (False, True)
    for _ in range(2):  # The second could have a cached result.
        assert cli("--max-age", 60, "select", "free_memory>=20GiB").stdout.split()[::99] == ["cuda.1"]
    install_nvidia(tmp_path, monkeypatch, cards=2)
    after = sysdetect.detect("cuda")
    assert [difference.path for difference in before.diff(after)] == ["cuda.0.persistence_mode"]
    assert before.fingerprint == after.fingerprint


def test_without_nvml_they_are_unknown(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, libraries=[CUDA])
    (gpu,) = sysdetect.detect("cuda").device_types["cuda"].devices
    assert (gpu.free_memory, gpu.persistence_mode) == (None, None)


@pytest.mark.parametrize(
    ("mask", "status", "hidden"), [("1", "ok", [0]), ("", "hidden", [0, 1]), ("0,1", "ok", [])]
)
def test_a_masks_cards(mask, status, hidden, tree, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {f"mask:{mask}": mask.replace(",", "")}, cards=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    detect_live(tree(BUS), "cuda").save(tmp_path / "s.json")
    (handle,) = sysdetect.load(tmp_path / "s.json").enum_dev_type()
    assert (handle.status, handle.count) == (status, 2 - len(hidden))
    assert [(gpu.uuid, gpu.numa_node, gpu.compute_capability) for gpu in handle.hidden_devices] == [
        (f"GPU-{uuid_of(number)}", number, (9, 0)) for number in hidden
    ]
    assert json.loads(cli("--from", tmp_path / "s.json", "get", "cuda.hidden_devices.count").stdout) == len(
        hidden
    )


def test_a_card_that_the_scheduler_closes(tree, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    system = detect_live(tree(BUS | {"/proc/driver/nvidia/gpus/0000:00:07.0/information": "Model: Other"}))
    (hidden,) = system.device_types["cuda"].hidden_devices
    assert (hidden.name, hidden.pci_address, hidden.numa_node) == ("Other", "0000:00:07.0", 1)
    (finding,) = [finding for finding in system.diagnose() if "0000:00:07.0 is" in finding.evidence]
    assert (finding.summary, finding.is_fault) == ("a card is hidden from this process", False)


@pytest.mark.parametrize(
    "table", [{"1.nvmlDeviceGetMemoryInfo.status": 15, "order": "0"}, {"cuInit.status": 803}]
)
def test_a_broken_card_is_not_hidden(table, tree, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, table, cards=2)
    system = detect_live(tree(BUS), "cuda")
    assert system.diagnose()[0].is_fault
    assert system.device_types["cuda"].hidden_devices == ()


def test_a_mask_is_not_blamed_for_a_card_that_it_names(tree, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"mask:0,1": "0"}, cards=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    (handle,) = detect_live(tree(BUS), "cuda").enum_dev_type()
    assert (handle.count, handle.hidden_devices) == (1, ())


@pytest.mark.parametrize(("closed", "hidden"), [("nvidia1", ["0000:00:07.0"]), ("nothing", [])])
def test_a_card_that_did_not_start_is_not_hidden(closed, hidden, tree, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith(closed))
    (handle,) = detect_live(tree(BUS | {"/dev/nvidia0": "", "/dev/nvidia1": ""}), "cuda").enum_dev_type()
    assert [gpu.pci_address for gpu in handle.hidden_devices] == hidden


@pytest.mark.parametrize(("cards", "mask"), [(0, None), (0, "NoDevFiles"), (1, None), (1, "0")])
def test_a_jobs_share_is_no_fault_of_its_node(cards, mask, tree, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"mask:0": "0"} if cards else {"cuInit.status": 100}, cards=cards)
    closed = ("nvidia0", "nvidia1")[cards:]
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith(closed))
    if mask:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    files = trees.server(1, 1) | BUS | {"/dev/nvidia0": "", "/dev/nvidia1": "", "/dev/nvidiactl": ""}
    (system := detect_live(tree(files))).save(tmp_path / "n1.json")
    assert len(system.device_types["cuda"].hidden_devices) == 2 - cards
    assert ("Note" in cli("cluster", tmp_path / "n1.json").stdout) == (cards == 0)


def test_a_slice_needs_three_device_files(tmp_path, monkeypatch, tree):
    table = {"0.nvmlDeviceGetMinorNumber": 2, "0.nvmlDeviceGetMigMode": "1 1", "0.slice.0": 1, "order": "1"}
    table |= h200(1, nvmlDeviceGetGpuInstanceId=7, nvmlDeviceGetComputeInstanceId=0)
    install_nvidia(tmp_path, monkeypatch, table | {"0.nvmlDeviceGetMaxMigDeviceCount": 7})
    folder = "/proc/driver/nvidia/capabilities/gpu2/mig/gi7"
    files = {
        f"{folder}/access": "DeviceFileMinor: 336\nDeviceFileMode: 292",
        f"{folder}/ci0/access": "DeviceFileMinor: 337",
    }
    (device,) = detect_live(tree(files), "cuda").device_types["cuda"].devices
    assert device.device_files == ("/dev/nvidia2", *(f"/dev/nvidia-caps/nvidia-cap{n}" for n in (336, 337)))
