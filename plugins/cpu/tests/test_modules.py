"""Memory modules from udev, EDAC and SMBIOS, and page sizes."""

import json
import os
import struct
import tarfile

import pytest
from hypothesis import given, strategies as st

import sysdetect
from support import cli, require, trees
from support.peaks import PEAKS, arm, x86
from sysdetect_cpu._modules import memory_of, parse_slots
from sysdetect_cpu._windows.smbios import list_memory_devices

UDEV = "/run/udev/data/+dmi:id"
EDAC = "/sys/devices/system/edac/mc"


def udev(*slots):
    usual = {"SIZE": 16 << 30, "TYPE": "DDR4", "DATA_WIDTH": 64, "CONFIGURED_SPEED_MTS": 3200}
    usual |= {"SERIAL_NUMBER": "S3CRET", "ASSET_TAG": "S3CRET"}
    fields = ((n, key, value) for n, slot in enumerate(slots) for key, value in (usual | slot).items())
    return {UDEV: "".join(f"E:MEMORY_DEVICE_{n}_{key}={value}\n" for n, key, value in fields)}


def edac(*places, kind="dimm"):
    files = {}
    for number, (controller, channel) in enumerate(places):
        values = {"size": "16384", "dimm_mem_type": "Registered-DDR4"}
        values["dimm_location"] = f"channel {channel} slot {number} "
        files |= {f"{EDAC}/mc{controller}/{kind}{number}/{name}": text for name, text in values.items()}
    return files


@pytest.fixture
def cpu_with(tree):
    return lambda files: sysdetect.detect("cpu", sysroot=tree(trees.server() | files)).cpu


@pytest.mark.parametrize("name", sorted(path.stem for path in PEAKS.glob("memory/*.json")) or ["absent"])
def test_each_recorded_database(name, cpu_with):
    require((PEAKS / "memory").exists(), "the samples in ../shared/machines/peaks")
    expected = json.loads((PEAKS / f"memory/{name}.json").read_text())
    cpu = cpu_with({UDEV: (PEAKS / f"memory/{name}.txt").read_text()})
    modules = cpu.memory_modules
    assert (len(modules), sum(module.size for module in modules)) == (expected["modules"], expected["size"])
    assert {(m.type, m.speed) for m in modules} == {(expected["type"], expected["configured_mts"] * 10**6)}
    assert sorted({module.rated_speed // 10**6 for module in modules}) == expected["rated_mts"]
    assert cpu.peak_memory_bandwidth == expected["peak_bandwidth"]


@pytest.mark.parametrize(
    ("slots", "bandwidth"),
    [
        ([{"LOCATOR": "ChannelA-DIMM0"}, {"LOCATOR": "ChannelB-DIMM0"}], 51.2e9),
        ([{"LOCATOR": "ChannelA-DIMM0"}, {"LOCATOR": "ChannelA-DIMM1"}], 25.6e9),
        ([{"LOCATOR": f"Controller{n}-ChannelA"} for n in (0, 1)], 51.2e9),
        ([{"LOCATOR": "ChannelA-DIMM0"}, {"LOCATOR": "BIOS", "TYPE": "Flash"}], 25.6e9),
        ([{"LOCATOR": "ChannelA-DIMM0"}, {"LOCATOR": "CPU0 DIMM1"}], None),
        ([{"LOCATOR": "ChannelA-DIMM0", "CONFIGURED_SPEED_MTS": "", "SPEED_MTS": 3200}], None),
        ([{"LOCATOR": "ChannelA", "DATA_WIDTH": 72}], 25.6e9),
        ([{"LOCATOR": "ChannelA", "CONFIGURED_SPEED_MTS": 1600, "SPEED_MTS": 3200}], None),
        ([{"LOCATOR": f"Controller0-Channel{name}", "TYPE": "<OUT OF SPEC>"} for name in "ABCD"], None),
        # Two sockets whose slots have the same names.
        ([{"LOCATOR": "ChannelA-DIMM0"}] * 2, None),
        ([{"LOCATOR": f"Channel{name}", "TYPE": "LPDDR5"} for name in "ABCD"], None),
    ],
)
def test_the_bandwidth_follows_only_from_known_channels(slots, bandwidth, cpu_with):
    assert cpu_with(udev(*slots)).peak_memory_bandwidth == bandwidth


def test_a_guests_modules_are_invented(cpu_with):
    assert cpu_with(udev({"TYPE": "RAM", "LOCATOR": "DIMM 0"})).memory_modules is None
    guest = x86("AMD EPYC", 25, 1, "sse2 hypervisor")
    assert cpu_with(guest | udev({"LOCATOR": "RAM slot #0"})).memory_modules is None


def test_edac_gives_modules_without_speeds_and_lends_its_channels(cpu_with):
    controllers = edac((0, 0), (0, 0), (1, 0))
    alone = cpu_with(controllers)
    assert [(m.size, m.type, m.speed) for m in alone.memory_modules] == [(16 << 30, "DDR4", None)] * 3
    assert alone.peak_memory_bandwidth is None
    named_by_dell = udev({"LOCATOR": "A1"}, {"LOCATOR": "A5"}, {"LOCATOR": "B1"})
    assert cpu_with(controllers | named_by_dell).peak_memory_bandwidth == 51.2e9
    assert cpu_with(edac((0, 0), (0, 1), kind="rank")).memory_modules is None


def test_no_serial_number_enters_a_snapshot_or_a_capture(tree, tmp_path):
    root = tree(trees.server() | udev({"LOCATOR": "ChannelA-DIMM0"}))
    assert "S3CRET" not in cli("--sysroot", root, "--json").stdout
    cli("--sysroot", root, "capture", archive := tmp_path / "machine.tar.gz")
    with tarfile.open(archive) as capture:
        [kept] = [capture.extractfile(each).read() for each in capture if each.name.endswith("+dmi:id")]
    assert b"S3CRET" not in kept
    assert b"CONFIGURED_SPEED_MTS=3200" in kept


def test_modules_are_compared_and_stay_out_of_the_fingerprint(tree):
    slots = ({"LOCATOR": "ChannelA", "CONFIGURED_SPEED_MTS": speed} for speed in (3200, 2933))
    fast, slow = (sysdetect.detect(sysroot=tree(trees.server() | udev(slot))) for slot in slots)
    assert [difference.path for difference in fast.diff(slow)] == ["cpu.memory_modules.0.speed"]
    assert fast.fingerprint == slow.fingerprint == sysdetect.detect(sysroot=tree(trees.server())).fingerprint


def memory_device(size, length=0x5C, **words):
    """A structure of type 17, with its fields at the offsets of the SMBIOS specification."""
    body = bytearray(0x5C)
    body[:2], body[0x10:0x13], body[0x18] = (17, length), (1, 2, 0x22), 3
    for offset, value in {"0A": 64, "0C": size, "15": 5600, "20": 4800, **words}.items():
        struct.pack_into("<I" if offset in ("1C", "58") else "<H", body, int(offset, 16), value)
    return bytes(body[:length]) + b"DIMM 1\0P0 CHANNEL %c\0S3CRET\0\0" % (65 + size % 26)


def test_windows_firmware_table():
    system = b"\x01\x08\0\0\x01\0\0\0S3CRET\0\0"
    devices = [
        memory_device(16384),
        memory_device(0),
        memory_device(0x7FFF, **{"1C": 65536, "20": 0xFFFF, "58": 70000}),
    ]
    text = list_memory_devices(bytes(8) + system + b"".join(devices) + b"\x7f\x04\0\0\0\0")
    memory = memory_of(parse_slots(text), is_guest=False)
    found = [(m.size, m.type, m.speed, m.rated_speed) for m in memory["memory_modules"]]
    assert found == [(16 << 30, "DDR5", 4.8e9, 5.6e9), (64 << 30, "DDR5", 70e9, 5.6e9)]
    assert (memory["peak_memory_bandwidth"], "S3CRET" in text) == (8 * 74.8e9, False)
    # SMBIOS 2.3 has no configured speed.
    assert "CONFIGURED" not in list_memory_devices(bytes(8) + memory_device(512, length=0x1B))


@given(st.integers(0, 130), st.binary(max_size=40))
def test_a_damaged_firmware_table_ends_the_list(cut, noise):
    whole = bytes(8) + memory_device(16384)
    assert len(parse_slots(list_memory_devices(whole[:cut] + noise))) <= 2


def test_page_sizes(cpu_with):
    pools = {f"/sys/kernel/mm/hugepages/hugepages-{size}kB/nr_hugepages": "0" for size in (524288, 2048)}
    cpu = cpu_with(arm("0x41", ["0xd4f"] * 16) | pools | {"/proc/page_size": "65536"})
    assert (cpu.page_size, cpu.huge_page_sizes) == (65536, (2 << 20, 512 << 20))
    assert sysdetect.detect("cpu").cpu.page_size == os.sysconf("SC_PAGESIZE")
