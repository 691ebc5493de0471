"""The shared machines, and made-up ones with what those lack."""

import json
from pathlib import Path

import pytest

import sysdetect
from support import RECORDINGS, cli, detect_live, detected, recording, recording_names, trees
from sysdetect.plugin import parse_cpu_list
from sysdetect.testing import check_plugin

NAMES = [name for name in recording_names("accelerators") if not name.startswith("vulkan")]
GAUDI, TENSTORRENT = "HABANA_VISIBLE_MODULES", "TT_VISIBLE_DEVICES"


@pytest.mark.parametrize("name", NAMES)
def test_a_shared_machine(name):
    system = detected("accelerators", name)
    answers = json.loads((RECORDINGS / f"accelerators/{name}.json").read_text())["devices"]
    answers = [each for each in answers if not each["family"].endswith(("gpu", "unknown"))]
    handle = system.device_types["npu"]
    for device, answer in zip((*handle.devices, *handle.hidden_devices), answers, strict=True):
        own = vars(device) | {"id": f"{device.vendor_id:04x}:{device.device_id:04x}"}
        answer["local_cpus"] = (
            parse_cpu_list(answer["local_cpus"]) if "local_cpus" in answer else own["local_cpus"]
        )
        same = (answer.keys() & own.keys()) - {"board"}
        assert {key: own[key] for key in same} == {key: answer[key] for key in same}
        assert (answer["model"] in device.name, (device.board or "").startswith(answer.get("board", ""))) == (
            True,
        ) * 2
        assert "device_node" not in answer or device.device_files == (answer["device_node"],)
        assert device.integrated == (answer["family"] in ("intel-npu", "amd-xdna"))
    # That board's drivers were not recorded.
    assert bool(handle.hidden_devices) == name.startswith("hailo")
    assert not answers or name.startswith("hailo") or not any(f.is_fault for f in system.diagnose())


def chip(bus, ids, driver, kind=0x120000, function=0, **files):
    vendor, device = (int(part, 16) for part in ids.split(":"))
    return trees.card(f"0000:{bus:02x}:00.{function}", vendor, driver, kind, device=f"{device:#06x}", **files)


def member(name, bus, **files):
    """An entry of /sys/class, such as accel/accel0."""
    return trees.port(*name.split("/"), f"0000:{bus:02x}:00.0", **files)


def gaudis(**changes):
    files = trees.server()
    for number, module in enumerate((2, 3, 0, 1)):
        facts = {"module_id": module, "status": "Operational", "numa_node": number // 2}
        files |= chip(number + 1, "1da3:1060", "habanalabs", **facts | (changes if number == 0 else {}))
        files |= member(f"accel/accel{3 - number}", number + 1) | {f"/dev/accel/accel{3 - number}": ""}
    return files


def tenstorrents():
    files = trees.server()
    for bus, number in ((1, 10), (2, 9)):
        files |= chip(bus, "1e52:b140", "tenstorrent") | {f"/dev/tenstorrent/{number}": ""}
        files |= member(f"tenstorrent/tenstorrent!{number}", bus, tt_card_type="p100a")
    return files


def trainiums(*numbers):
    chips = {
        k: v for bus in range(1, 5) for k, v in chip(bus, "1d0f:7364", "neuron-driver", 0x088000).items()
    }
    return trees.server() | chips | {"/dev/null": ""} | {f"/dev/neuron{number}": "" for number in numbers}


def npus(root):
    return detect_live(root, "npu").device_types["npu"]


def test_it_conforms():
    machines = [recording("accelerators", name) for name in ("tpu-v6e-x8", "trainium2-x16", "gaudi2-x1")]
    check_plugin("sysdetect_npu", gaudis(), tenstorrents(), trainiums(1, 2), *machines)


def test_a_makers_other_products_are_no_accelerators(tree):
    others = chip(1, "1ae0:0042", "gve", 0x020000) | chip(2, "1d0f:8061", "nvme", 0x010802)
    others |= chip(3, "19e5:1711", "hibmc-drm", 0x030000) | chip(4, "8086:7d19", "intel-ipu6", 0x048000)
    handle = npus(tree(others | {"/dev/vfio/7": ""}))
    assert (handle.status, handle.hidden_devices) == ("no_device", ())


def test_a_tpu_of_several_functions_is_one_chip(tree):
    files = {}
    for group, (bus, function) in enumerate([(1, 0), (1, 1), (2, 0), (2, 1)]):
        files |= chip(bus, "1ae0:0076", "vfio-pci", function=function) | {f"/dev/vfio/{group}": ""}
        address = f"0000:{bus:02x}:00.{function}"
        files[f"/sys/devices/pci0000:00/port-{address}/{address}/iommu_group"] = Path(f"/groups/{group}")
        files[f"/groups/{group}/type"] = ""
    system = sysdetect.detect(sysroot=tree(files))
    assert system.get("npu.*.device_files") == (
        ("/dev/vfio/0", "/dev/vfio/1"),
        ("/dev/vfio/2", "/dev/vfio/3"),
    )
    assert system.diagnose() == ()


@pytest.mark.parametrize(("driver", "words"), [(None, "bound to no driver"), ("vfio-pci", "virtual machine")])
@pytest.mark.parametrize("has_others", [False, True])
def test_a_chip_without_its_driver_is_hidden_and_a_fault(tree, driver, words, has_others):
    system = sysdetect.detect(sysroot=tree((gaudis() if has_others else {}) | chip(9, "1da3:1020", driver)))
    assert system.get("npu.hidden_devices.*.name") == ("Gaudi2",)
    assert system.get("npu.status") == ("ok" if has_others else "no_driver")
    (fault,) = system.diagnose()
    assert (fault.is_fault, words in fault.evidence) == (True, True)


def test_a_chip_without_its_device_file_is_hidden_and_a_note(tree):
    files = gaudis()
    del files["/dev/accel/accel3"]
    system = sysdetect.detect(sysroot=tree(files))
    assert system.get("npu.hidden_devices.*.pci_address") == ("0000:01:00.0",)
    assert [(f.is_fault, "0000:01:00.0" in f.evidence) for f in system.diagnose()] == [(False, True)]


def test_a_container_has_some_chips_whose_places_are_unknown(tree):
    handle = npus(root := tree(trainiums(1, 3)))
    assert [(d.name, d.pci_address, d.device_files) for d in handle.devices] == [
        ("Trainium2", None, (f"/dev/neuron{number}",)) for number in (1, 3)
    ]
    assert (len(handle.hidden_devices), "has 2 of the 4 neuron chips" in handle.problems[0]) == (2, True)
    assert not any(finding.is_fault for finding in detect_live(root).diagnose())
    none = npus(tree(trainiums()))
    assert (none.is_withheld, len(none.hidden_devices)) == (True, 4)


def test_other_members_of_the_accel_class(tree):
    files = (
        chip(1, "17cb:a100", "qaic")
        | member("accel/accel0", 1)
        | {"/dev/accel/accel0": "", "/dev/accel/accel1": ""}
    )
    files |= {"/sys/class/accel/accel1/device": Path("/sys/devices/platform/npu")}
    files |= {"/sys/devices/platform/npu/driver": Path("/sys/ethosu"), "/sys/ethosu/bind": ""}
    assert [(d.family, d.driver, d.pci_address, d.integrated) for d in npus(tree(files)).devices] == [
        (None, "qaic", "0000:01:00.0", None),
        (None, "ethosu", None, True),
    ]


def test_a_pci_card_below_a_platform_bus_is_not_integrated(tree):
    """A Raspberry Pi's PCIe controller is a platform device, and so is in the path of each card."""
    folder = "/sys/devices/platform/axi/1000110000.pcie/pci0000:00/0000:00:00.0/0000:01:00.0"
    files = {
        f"{folder}/class": "0x120000",
        # A chip of a known family would not be judged by its path.
        f"{folder}/vendor": "0x17cb",
        f"{folder}/device": "0xa100",
        f"{folder}/driver": Path("/sys/bus/pci/drivers/qaic"),
        "/sys/bus/pci/devices/0000:01:00.0": Path(folder),
        "/dev/accel/accel0": "",
    }
    (device,) = npus(tree(files | member("accel/accel0", 1))).devices
    assert (device.driver, device.pci_address, device.integrated) == ("qaic", "0000:01:00.0", None)


def test_masks_only_where_a_file_joins_the_numbers(tree):
    def plan(files, ranks):
        return sysdetect.detect(sysroot=tree(files)).plan(ranks)

    assert [share.environment for share in plan(gaudis(), 2).ranks] == [{GAUDI: "2,3"}, {GAUDI: "0,1"}]
    assert plan(tenstorrents(), 2).ranks[1].environment == {TENSTORRENT: "0000:02:00.0"}
    unmasked = plan(trainiums(*range(4)), 2)
    assert [(s.environment, len(s.gpus), s.device_index) for s in unmasked.ranks] == [({}, 2, None)] * 2
    assert "no mask is known" in " ".join(unmasked.notes)
    laptop = plan(trees.server() | chip(1, "8086:643e", "intel_vpu") | member("accel/accel0", 1), 1)
    assert (laptop.ranks[0].gpus, laptop.notes) == ((), ())


@pytest.mark.parametrize(
    ("files", "variable", "mask", "buses"),
    [
        (gaudis(), GAUDI, "0, 3", [2, 3]),
        (tenstorrents(), TENSTORRENT, "0", [1]),
        (tenstorrents(), TENSTORRENT, "1", [2]),
        (tenstorrents(), TENSTORRENT, "01:00.0", [1]),
        (tenstorrents(), TENSTORRENT, "", []),
    ],
)
def test_a_users_mask(tree, monkeypatch, files, variable, mask, buses):
    monkeypatch.setenv(variable, mask)
    handle = npus(tree(files))
    assert [int(device.pci_address[5:7], 16) for device in handle.devices] == buses
    assert variable in handle.message + "".join(handle.problems)


def test_what_the_drivers_files_tell(tree):
    root = tree(gaudis(status="Malfunction"))
    assert "is 'Malfunction'" in " ".join(cli("--sysroot", root, "doctor", status=1).stdout.split())
    assert len(sysdetect.detect(sysroot=root).plan(1).ranks[0].gpus) == 3
    assert [(d.board, d.memory_size) for d in npus(tree(tenstorrents())).devices] == [("p100a", 28 << 30)] * 2
    assert (
        "Name=npu Type=gaudi3 File=/dev/accel/accel3 Cores=0-3"
        in cli("--sysroot", root, "export", "slurm").stdout
    )


def test_doctor_blames_no_runtime_for_chips_that_only_a_count_tells_apart(tree):
    findings = detect_live(tree(trainiums(1, 2))).diagnose()
    assert [f.summary for f in findings if "chips" in f.evidence or "PCI bus" in f.evidence] == [
        "npu: the detection is incomplete"
    ]


def test_another_devices_accel_file_is_not_a_chips(tree):
    files = chip(1, "1da3:1020", "habanalabs") | chip(2, "8086:7d1d", "intel_vpu") | member("accel/accel0", 2)
    handle = npus(tree(files | {"/dev/accel/accel0": ""}))
    assert [[d.family for d in each] for each in (handle.devices, handle.hidden_devices)] == [
        ["intel-npu"],
        ["gaudi"],
    ]


def test_a_laptops_npu_of_an_unknown_model_is_integrated(tree):
    files = chip(2, "8086:ffff", "intel_vpu") | member("accel/accel0", 2) | {"/dev/accel/accel0": ""}
    assert [device.integrated for device in npus(tree(files)).devices] == [True]


def test_an_accel_entry_without_a_device_is_none(tree):
    assert npus(tree({"/sys/class/accel/accel0/address": "0000:01:00.0"})).status == "no_device"


def test_no_mask_hides_a_ranks_own_chip(tree):
    shares = detect_live(tree(gaudis(module_id="x"))).plan(4).ranks
    assert [share.environment.get(GAUDI) for share in shares] == [None, "3", "0", "1"]


def ascends():
    chips = {k: v for bus in range(1, 5) for k, v in chip(bus, "19e5:d802", "devdrv_device_driver").items()}
    return trees.server() | chips | {f"/dev/davinci{number}": "" for number in range(4)}


@pytest.mark.parametrize(
    ("files", "variable", "mask", "count"),
    [
        (ascends(), "ASCEND_RT_VISIBLE_DEVICES", "1, 3", 2),
        (ascends(), "ASCEND_RT_VISIBLE_DEVICES", "2,9", 1),
        (ascends(), "ASCEND_RT_VISIBLE_DEVICES", "7", 0),
        # A Trainium2 shows four cores.
        (trainiums(*range(4)), "NEURON_RT_VISIBLE_CORES", "0-1", 1),
        (trainiums(*range(4)), "NEURON_RT_VISIBLE_CORES", "3-8", 3),
        (trainiums(*range(4)), "NEURON_RT_NUM_CORES", "5", 2),
        (trainiums(*range(4)), "NEURON_RT_NUM_CORES", "0", 4),
    ],
)
def test_a_mask_that_names_no_known_chip_gives_its_count(tree, monkeypatch, files, variable, mask, count):
    unmasked = detect_live(root := tree(files))
    monkeypatch.setenv(variable, mask)
    masked = detect_live(root)
    handle = masked.device_types["npu"]
    assert (handle.count, len(handle.hidden_devices)) == (count, 4 - count)
    assert count == 4 or not any(device.pci_address or device.device_files for device in handle.devices)
    assert not any(finding.is_fault for finding in masked.diagnose())
    assert (masked.fingerprint, unmasked.diff(masked)) == (unmasked.fingerprint, ())


def test_under_a_mask_that_cannot_be_read_the_count_is_unknown(tree, monkeypatch):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "first")
    with pytest.raises(sysdetect.DetectionError, match="how many of the 4 ascend chips"):
        detect_live(tree(ascends())).get("npu.count")


def test_hailos_two_drivers_side_by_side(tree):
    files = chip(1, "1e60:2864", "hailo") | member("hailo_chardev/hailo0", 1) | {"/dev/hailo0": ""}
    for bus, number in ((2, 1), (3, 0)):
        files |= chip(bus, "1e60:45c4", "hailo1x") | member(f"hailo1x/h1x-{number}", bus)
        files[f"/dev/h1x-{number}"] = ""
    system = detect_live(tree(files))
    assert system.get("npu.*.device_files") == (("/dev/hailo0",), ("/dev/h1x-1",), ("/dev/h1x-0",))
    assert not any(finding.is_fault for finding in system.diagnose())


def on_the_soc(name, driver, compatible):
    folder, drivers = f"/sys/devices/platform/{name}", f"/sys/bus/platform/drivers/{driver}"
    files = {f"{folder}/uevent": f"OF_COMPATIBLE_0=rockchip,{compatible}", f"{drivers}/bind": ""}
    return files | {f"{folder}/driver": Path(drivers), f"{drivers}/{name}": Path(folder)}


def rockets():
    files = {"/sys/class/accel/accel0/device": Path("/sys/devices/platform/rknn"), "/dev/accel/accel0": ""}
    for core in "bcd":
        files |= on_the_soc(f"fda{core}0000.npu", "rocket", "rk3588-rknn-core")
    return files | {"/sys/devices/platform/rknn/uevent": ""}


RENDER_NODE = {"/sys/devices/platform/fde40000.npu/drm/renderD129/dev": "", "/dev/dri/renderD129": ""}


@pytest.mark.parametrize(
    ("files", "name", "core_count", "device_file"),
    [
        (on_the_soc("fde40000.npu", "RKNPU", "rk3568-rknpu") | RENDER_NODE, "RK3568", 1, "dri/renderD129"),
        (on_the_soc("27700000.npu", "RKNPU", "rk3576-rknpu") | {"/dev/rknpu": ""}, "RK3576", 2, "rknpu"),
        (rockets(), "RK3588", 3, "accel/accel0"),
    ],
)
def test_rockchips_npu_under_each_driver(tree, files, name, core_count, device_file):
    (device,) = npus(tree(files)).devices
    assert (device.name, device.core_count, device.integrated) == (f"{name} NPU", core_count, True)
    assert device.device_files == (f"/dev/{device_file}",)
    closed = npus(tree({k: v for k, v in files.items() if not k.startswith("/dev/")} | {"/dev/null": ""}))
    assert (closed.count, len(closed.hidden_devices)) == (0, 1)
