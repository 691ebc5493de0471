"""Windows's own Python, under Wine."""

import json
import os
import shutil
from xml.etree import ElementTree

import psutil
import pytest

import sysdetect
from support import level_zero, unpacked
from support.drivers import H200, logged_processes, nvidia_answers
from support.systems import loaded
from support.windows import sysroot, three_groups
from support.wine import Wine

pytestmark = [pytest.mark.installs, pytest.mark.xdist_group("wine")]

# Asks for one type, and then looks for the driver's processes while their caller is still alive.
_DETECT = """
import json, os, sys, time, psutil, sysdetect
(handle,) = sysdetect.enum_dev_type(sys.argv[1], timeout=float(sys.argv[2]))
def others():
    logged = open("/log").read().split()[1::2] if os.path.exists("/log") else []
    return list(set(map(int, logged)) & set(psutil.pids()))
end = time.monotonic() + 10
while others() and time.monotonic() < end:
    time.sleep(0.1)
names = [device.name for device in handle.devices]
print(json.dumps({"status": handle.status, "message": handle.message, "names": names, "left": others()}))
"""

# Wine has one group and no limits in a job, so these stand in, by the real header's layouts.
_LIMITED_KERNEL = """
#include <windows.h>
BOOL ourIsProcessInJob(HANDLE process, HANDLE job, BOOL *out) { return *out = TRUE; }
BOOL ourGetProcessGroupAffinity(HANDLE process, USHORT *count, USHORT *groups) {
    return groups[0] = 1, groups[1] = 2, *count = 2, TRUE;
}
BOOL ourGetNumaAvailableMemoryNodeEx(USHORT node, ULONGLONG *out) { return *out = 5ull << 32, TRUE; }
BOOL ourGetThreadGroupAffinity(HANDLE thread, GROUP_AFFINITY *out) { return out->Group = 2, TRUE; }
BOOL ourQueryInformationJobObject(HANDLE job, JOBOBJECTINFOCLASS class, void *out, DWORD size, DWORD *used) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION *limits = out;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION *rate = out;
    GROUP_AFFINITY *groups = out;
    if (class == JobObjectExtendedLimitInformation && size == sizeof *limits) {
        limits->BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_JOB_MEMORY;
        return limits->ProcessMemoryLimit = 1ull << 33, limits->JobMemoryLimit = 1ull << 34, TRUE;
    }
    if (class == JobObjectCpuRateControlInformation && size == sizeof *rate) {
        rate->ControlFlags = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
        return rate->CpuRate = 2500, TRUE;
    }
    /* JobObjectMemoryUsageInformation, which MinGW's header lacks: the usage now, and its peak. */
    if (class == 28 && size == 2 * sizeof(ULONG64)) return *(ULONG64 *)out = 3ull << 32, TRUE;
    if (class != JobObjectGroupInformationEx || size % sizeof *groups) return FALSE;
    return groups[0] = (GROUP_AFFINITY){6, 1}, groups[1] = (GROUP_AFFINITY){1, 2}, TRUE;
}
"""
_ASK_LIMITED_KERNEL = """
import ctypes, os
from sysdetect_cpu._windows import calls
real, ours = calls._function, ctypes.WinDLL(os.path.abspath("limited.dll"))
def function(name, *library):
    found = real(name, *library)
    if own := getattr(ours, "our" + name, None):
        own.argtypes = found.argtypes
    return own or found
calls._function = function
print(calls.ask_details().decode())
"""


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    wine = Wine(folder := tmp_path_factory.mktemp("wine"))
    try:
        wine.set_up()
        wine.build("nvidia.c", wine.drive / "nvidia.dll")
        yield wine
    finally:
        wine.stop()
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def snapshot(wine):
    return wine.sysdetect("--json").stdout


@pytest.fixture
def nvidia(wine):
    """Installs the driver, and gives the variable for a table of its answers."""
    libraries = [
        shutil.copy(wine.drive / "nvidia.dll", wine.system32 / name) for name in ("nvcuda.dll", "nvml.dll")
    ]
    yield lambda table: {"NVIDIA_STANDIN": wine.table(nvidia_answers() | table)}
    for library in libraries:
        os.unlink(library)


@pytest.fixture
def bare_card(wine):
    """An RTX 4090 as Windows lists it before its driver is installed."""
    key = r"HKLM\SYSTEM\CurrentControlSet\Enum\PCI\VEN_10DE&DEV_2684"
    values = {
        "HardwareID": ("REG_MULTI_SZ", r"PCI\VEN_10DE&DEV_2684\0PCI\VEN_10DE&DEV_2684&CC_030000"),
        "ClassGUID": ("REG_SZ", "{4d36e968-e325-11ce-bfc1-08002be10318}"),
        "Service": ("REG_SZ", "BasicDisplay"),
    }
    for name, (kind, value) in values.items():
        wine.run("reg", "add", rf"{key}\1", "/v", name, "/t", kind, "/d", value, "/f")
    yield
    wine.run("reg", "delete", key, "/f")


def detect(wine, name, timeout=60, **options):
    result = wine.python("-c", _DETECT, name, timeout, **options)
    # Wine itself remarks on a crash.
    assert [line for line in result.stderr.splitlines() if not line.startswith("wine: ")] == []
    answer = json.loads(result.stdout)
    assert answer.pop("left") == []
    return answer


def test_the_summary(wine, snapshot):
    summary = wine.sysdetect().stdout
    assert " ".join(loaded(snapshot).cpu.name.split()) in summary
    assert "Caches" in summary
    assert "none found" in summary


def test_the_cpu_agrees_with_hwloc(wine, snapshot):
    export = wine.run(
        r"C:\py\Library\bin\lstopo-no-graphics.exe", "--of", "xml", HWLOC_COMPONENTS="-x86"
    ).stdout
    parts = list(ElementTree.fromstring(export).iter("object"))

    def cpus(part):
        mask = int("".join(word[2:].zfill(8) for word in part.get("cpuset").split(",")), 16)
        return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)

    system = loaded(snapshot)
    cpu = system.cpu
    assert system.host.os == "Windows"
    for kind, ours in (("Package", cpu.sockets), ("Core", cpu.cores), ("NUMANode", cpu.numa_nodes)):
        assert sorted(part.cpus for part in ours) == sorted(cpus(p) for p in parts if p.get("type") == kind)
    caches = [
        (int(part.get("depth")), cpus(part), int(part.get("cache_size")), int(part.get("cache_linesize")))
        for part in parts
        if part.get("type").endswith("Cache")
    ]
    assert caches
    assert sorted((c.level, c.cpus, c.size, c.line_size) for c in cpu.caches) == sorted(caches)


def test_flags_and_identity_are_those_that_linux_sees(snapshot):
    windows, linux = loaded(snapshot).cpu, sysdetect.detect("cpu").cpu
    assert "sse2" in windows.flags
    assert set(windows.flags) <= set(linux.flags)
    assert (windows.vendor, windows.architecture) == (linux.vendor, linux.architecture)
    assert windows.memory_size == pytest.approx(psutil.virtual_memory().total, rel=0.01)
    assert windows.base_clock > 10**8
    assert windows.microarchitecture in ("x86_64", "x86_64_v2", "x86_64_v3", "x86_64_v4")
    assert 0 < windows.free_memory <= windows.memory_size


def test_a_capture_reads_back_on_linux(wine, snapshot):
    wine.sysdetect("capture", r"C:\capture.tar.gz")
    there, here = loaded(snapshot), sysdetect.detect(sysroot=unpacked(wine.drive / "capture.tar.gz"))
    assert here.cpu == there.cpu
    assert (here.host.os, here.host.kernel) == ("Windows", there.host.kernel)


def test_the_affinity_is_obeyed(wine):
    code = "import psutil, sysdetect; psutil.Process().cpu_affinity([0])\n"
    code += "print(sysdetect.detect('cpu').cpu.allowed_cpus)"
    assert wine.python("-c", code).stdout.strip() == "(0,)"


def test_the_limits_of_a_job_across_groups(wine, tmp_path):
    (source := tmp_path / "limited.c").write_text(_LIMITED_KERNEL)
    wine.build(source, wine.drive / "limited.dll")
    details = json.loads(wine.python("-c", _ASK_LIMITED_KERNEL).stdout)
    assert (details["failures"], details["thread_group"]) == ({}, 2)
    root = sysroot(tmp_path, three_groups(), **details | {"affinity_mask": 3})
    cpu = sysdetect.detect("cpu", sysroot=root).cpu
    assert (cpu.affinity, cpu.cpu_quota, cpu.memory_limit) == ((65, 66, 128), 36, 1 << 34)
    assert cpu.numa_nodes[0].free_memory == 5 << 32
    assert details["job_memory_usage"] == 3 << 32


def test_cuda_and_nvml_answer(wine, nvidia):
    (device,) = loaded(wine.sysdetect("--json", **nvidia({})).stdout).device_types["cuda"].devices
    assert device.name == H200["cuDeviceGetName"]
    assert device.memory_size == H200["cuDeviceTotalMem_v2"]
    assert device.driver_version == H200["nvml"]["nvmlSystemGetDriverVersion"]


@pytest.mark.parametrize(
    ("does", "status", "words"),
    [
        ("chatter fork dialog teardown", "ok", ""),
        ("complain crash", "failed", "access violation"),
        ("thread", "failed", "0xC0000005"),
        ("abort", "failed", "exit status 3"),
        ("fork hang", "timed_out", "deadline"),
    ],
)
def test_a_bad_driver_is_a_status_and_leaves_no_process(wine, nvidia, does, status, words):
    table = nvidia({"cuInit.does": does, "nvmlInit_v2.status": 9})
    answer = detect(wine, "cuda", 8 if "hang" in does else 60, **table)
    assert answer["status"] == status
    assert words in answer["message"]
    assert len(logged_processes(wine.drive / "log", "forked")) == ("fork" in does)


def test_no_library_comes_from_the_working_folder(wine):
    (folder := wine.drive / "downloads").mkdir()
    for name in ("nvcuda.dll", "nvml.dll"):
        shutil.copy(wine.drive / "nvidia.dll", folder / name)
    answer = detect(wine, "cuda", folder="downloads", NVIDIA_STANDIN=wine.table(nvidia_answers()))
    assert answer["status"] == "no_device"
    assert not (wine.drive / "log").exists()


def test_hip_answers(wine):
    wine.build("hip.c", library := wine.system32 / "amdhip64_6.dll")
    try:
        snapshot = wine.sysdetect("--json", HIP_STANDIN=wine.table({})).stdout
    finally:
        library.unlink()
    (device,) = loaded(snapshot).device_types["rocm"].devices
    # AMD's data sheet: 96 compute units, 24 GB and 960 GB/s.
    assert (device.name, device.gfx_target) == ("AMD Radeon RX 7900 XTX", "gfx1100")
    assert (device.compute_unit_count, device.memory_size) == (96, 24 << 30)
    assert device.peak_memory_bandwidth == 960 * 10**9
    assert (device.max_workgroup_dim, device.max_grid_dim) == ((1, 2, 3), (4, 5, 6))


def test_level_zero_answers(wine):
    """The stand-in plays the loader."""
    wine.build("ze.c", library := wine.system32 / "ze_loader.dll")
    table = level_zero.answers(level_zero.ARC_B580 | {"bus": 2}, level_zero.ARC_B580)
    try:
        snapshot = wine.sysdetect("--json", ZE_STANDIN=wine.table(table), ZE_AFFINITY_MASK="1").stdout
        crashed = detect(wine, "level_zero", ZE_STANDIN=wine.table(table | {"zeInit.does": "crash"}))
    finally:
        library.unlink()
    (device,) = loaded(snapshot).device_types["level_zero"].devices
    assert (device.pci_address, device.compute_unit_count) == ("0000:03:00.0", 160)
    assert (device.mask_names, device.sources) == ({"ZE_AFFINITY_MASK": "1"}, ("core", "sysman"))
    assert (crashed["status"], "access violation" in crashed["message"]) == ("failed", True)
    assert loaded(wine.sysdetect("--json").stdout).device_types["level_zero"].status == "no_device"


def test_opencl_reaches_the_devices_that_linux_has(snapshot, monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS")
    there, here = (system.device_types["opencl"] for system in (loaded(snapshot), sysdetect.detect("opencl")))
    assert {device.name for device in there.devices} == {device.name for device in here.devices}


@pytest.mark.usefixtures("bare_card")
def test_doctor_names_the_missing_driver_also_from_a_capture(wine):
    findings = json.loads(wine.sysdetect("doctor", "--json", status=1).stdout)
    assert any("10de:2684 runs as a Microsoft Basic Display Adapter" in f["evidence"] for f in findings)
    assert any(f["next_step"] == "install the NVIDIA display driver" for f in findings)
    wine.sysdetect("capture", "card.tar.gz")
    system = sysdetect.detect(sysroot=unpacked(wine.drive / "card.tar.gz"))
    assert system.device_types["cuda"].status == "no_driver"


def test_a_tree_in_a_pipe_is_ascii(wine):
    tree = wine.sysdetect("topology").stdout
    assert "`-- " in tree
    assert tree.isascii()


def test_a_tree_in_a_console_has_its_lines(wine):
    assert "└─" in wine.in_console("topology")


def test_a_picture_reaches_a_console(wine):
    assert "</svg>" in wine.in_console("topology", "-o", "-")


def test_cluster_expands_a_pattern_and_reads_what_powershell_saves(wine, snapshot):
    (folder := wine.drive / "my nodes").mkdir()
    for name, encoding in (("a", "utf-8"), ("b", "utf-16"), ("c", "utf-8-sig")):
        document = json.loads(snapshot)
        document["host"]["hostname"] = name
        (folder / f"{name}.json").write_text(json.dumps(document, indent=1), encoding, newline="\r\n")
    (group,) = json.loads(wine.sysdetect("cluster", "--json", r"C:\my nodes\*.json").stdout)["groups"]
    assert group["nodes"] == ["a", "b", "c"]


def test_a_save_over_an_open_file(wine):
    (wine.drive / "open.json").write_text("x" * 10**6)
    wine.python("-c", "import sysdetect; held = open('open.json'); sysdetect.detect('cpu').save('open.json')")
    assert sysdetect.load(wine.drive / "open.json").cpu.thread_count
    assert "xxx" not in (wine.drive / "open.json").read_text()  # `load` would skip such a rest.
    assert not list(wine.drive.glob(".sysdetect-*"))
