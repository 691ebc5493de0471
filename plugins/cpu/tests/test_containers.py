"""Containers and odd cgroup mounts: the right limits, or the reason why they are unknown."""

import pytest

import sysdetect
from support import cli, trees, unpacked
from support.trees import CPUS
from sysdetect.testing import detect_with

TOP = "/sys/fs/cgroup"
EIGHT = trees.machine([[[n] for n in range(8)]], nodes={0: range(8)})


def detect(files):
    handle = detect_with("sysdetect_cpu", files)
    return handle.devices[0], " ".join(handle.problems)


def confined(cpus):
    files = trees.cgroup_v2("/", {"cpuset.cpus.effective": cpus})
    return files | {"/proc/self/status": f"Cpus_allowed_list:\t{cpus}"}


def mounted(group, *mounts):
    lines = [f"{n} 1 0:29 {root} {point} rw - cgroup2 cgroup2 rw" for n, (root, point) in enumerate(mounts)]
    return {"/proc/self/cgroup": f"0::{group}", "/proc/self/mountinfo": "\n".join(lines)}


@pytest.mark.parametrize(("cpuset", "allowed"), [("1-4", (1, 2, 3, 4)), ("7", (7,)), ("0-1", (0, 1))])
def test_lxcfs_renumbers_online_but_not_the_folders(cpuset, allowed):
    shown = trees.machine([[[n] for n in range(len(allowed))]], memory_kib=1024)
    virtual = {path: shown[path] for path in (f"{CPUS}/online", "/proc/cpuinfo", "/proc/meminfo")}
    cpu, problems = detect(EIGHT | virtual | confined(cpuset))
    assert (cpu.allowed_cpus, cpu.usable_cpu_count, cpu.offline_cpus) == (allowed, len(allowed), ())
    assert (cpu.thread_count, cpu.total_core_count, cpu.memory_size) == (8, 8, 16 << 30)
    assert "lxcfs" in problems


def test_lxcfs_renumbers_the_folders_too():
    cpu, problems = detect(trees.machine([[[0], [1]]]) | confined("1,24"))
    assert (cpu.allowed_cpus, cpu.online_cpus, cpu.usable_cpu_count, cpu.cores) == ((1, 24), (1, 24), 2, ())
    assert "affinity mask names CPUs" in problems


def test_a_renumbered_cpuinfo_names_no_cpus_design():
    cpuinfo = "processor : 0\nCPU implementer : 0x41\nCPU part : 0xd0b\n"
    files = trees.machine([[[0], [1]]]) | {"/proc/cpuinfo": cpuinfo, f"{CPUS}/online": "0"} | confined("1")
    files |= {
        f"{CPUS}/cpu{n}/regs/identification/midr_el1": m for n, m in enumerate(("0x412fd050", "0x414fd0b0"))
    }
    kinds = detect(files)[0].core_kinds
    assert [(kind.name, kind.cpus) for kind in kinds] == [("Arm Cortex-A76", (1,)), ("Arm Cortex-A55", (0,))]


@pytest.mark.parametrize("mask", ["0-255", "6-8"])
def test_a_mask_that_names_offline_cpus_is_no_renumbering(mask):
    cpu, problems = detect(
        EIGHT | {f"{CPUS}/offline": "8-63", "/proc/self/status": f"Cpus_allowed_list: {mask}"}
    )
    assert (cpu.allowed_cpus[-1], cpu.thread_count, problems) == (7, 8, "")


def test_memory_high_is_a_limit():
    assert (
        detect(EIGHT | trees.cgroup_v2("/", {"memory.max": "8192", "memory.high": "4096"}))[0].memory_limit
        == 4096
    )


@pytest.mark.parametrize(
    ("group", "own"), [("/", "a/mine"), ("/inner", "a/mine/inner"), ("/../mine", "a/mine")]
)
def test_a_mount_above_the_namespace(group, own):
    files = EIGHT | mounted(group, ("/../..", TOP)) | {"/proc/self/status": "Pid:\t900\nNSpid:\t900\t7"}
    files |= {
        f"{TOP}/a/mine/cpu.max": "2 1",
        f"{TOP}/{own}/cgroup.procs": "6\n7",
        f"{TOP}/a/memory.max": "4096",
    }
    files |= {f"{TOP}/a/another/cpu.max": "1 1", f"{TOP}/a/another/cgroup.procs": "77\n900"}
    cpu, problems = detect(files)
    assert (cpu.cpu_quota, cpu.memory_limit, problems) == (2, 4096, "")


@pytest.mark.parametrize("first", [("/", "/covered"), ("/elsewhere", "/other"), ("/../..", "/above")])
def test_each_mount_is_tried(first):
    cpu, problems = detect(EIGHT | mounted("/job", first, ("/job", TOP)) | {f"{TOP}/cpu.max": "3 1"})
    assert (cpu.cpu_quota, problems) == (3, "")


@pytest.mark.parametrize(
    "files",
    [
        {"/proc/self/cgroup": "0::/job"},
        mounted("/job", ("/", TOP)) | {f"{TOP}/cpu.max": "max 1"},
        mounted("/", ("/../..", TOP)) | {f"{TOP}/cpu.max": "max 1"},
        mounted("/\n3:cpu:/job", ("/", TOP)) | {f"{TOP}/cgroup.procs": ""},
        mounted("/", ("/", TOP)) | {f"{TOP}/cpu.max": "?"},
    ],
    ids=["no mount", "no folder", "not found", "no v1 mount", "garbled"],
)
def test_a_limit_that_cannot_be_looked_up_is_unknown(tree, files):
    cpu, problems = detect(EIGHT | files)
    assert (cpu.cpu_quota, "cpu_quota" in cpu.unset_limits, "cgroup" in problems) == (None, False, True)
    said = cli("--sysroot", tree(EIGHT | files), "get", "cpu.cpu_quota", status=1).stderr
    assert "cpu_quota is unknown" in said
    assert ("own cgroup" in said) is ("?" not in files.values())


def test_no_limit_is_unknown_in_no_view(tree):
    root = tree(EIGHT | trees.cgroup_v2("/job", {"job/cpu.max": "max 100000"}))
    rows = {
        line.split()[0]: line for line in cli("--sysroot", root, "show", "cpu").stdout.splitlines() if line
    }
    for name in ("cpu_quota", "memory_limit", "cpuset"):
        assert rows[name].endswith("no limit")
        assert "there is no such limit" in cli("--sysroot", root, "get", f"cpu.{name}", status=1).stderr


def doctor(tree, files):
    return " ".join(cli("--sysroot", tree(EIGHT | files), "doctor").stdout.split())


@pytest.mark.parametrize(("mask", "blames_taskset"), [("0-1", False), ("0", True)])
def test_isolated_cpus_are_not_blamed_on_taskset(tree, mask, blames_taskset):
    files = {f"{CPUS}/isolated": "2-7", "/proc/cmdline": "root=/dev/a isolcpus=domain,2-7"}
    text = doctor(tree, files | {"/proc/self/status": f"Cpus_allowed_list: {mask}"})
    assert "isolcpus=domain,2-7 keeps the scheduler off CPUs 2-7" in text
    assert ("taskset" in text) == blames_taskset


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "they were switched off"),
        ({f"{CPUS}/smt/control": "off"}, "SMT is limited"),
        (
            {f"{CPUS}/smt/control": "off", "/proc/cmdline": "mitigations=auto,nosmt"},
            "the boot parameter mitigations",
        ),
        ({"/proc/cmdline": "quiet maxcpus=6"}, "the boot parameter maxcpus=6"),
        ({f"{CPUS}/smt/control": "off", "/proc/cmdline": "nr_cpus=64 nosmt"}, "the boot parameter nosmt"),
        ({"/proc/cmdline": "maxcpus=16"}, "they were switched off"),
    ],
)
def test_offline_cpus_are_named_with_their_cause(tree, files, cause):
    files = files | {f"{CPUS}/online": "0-5", f"{CPUS}/offline": "6-255"}
    text = doctor(tree, files | {"/proc/self/status": "Cpus_allowed_list: 0-255"})
    assert f"CPUs 6-7 are offline: {cause}" in text
    assert "taskset" not in text


def test_a_capture_keeps_only_the_boot_parameters_about_cpus(tree, tmp_path):
    root = tree(EIGHT | {f"{CPUS}/isolated": "7", "/proc/cmdline": "key=secret isolcpus=7 ip=secret"})
    cli("--sysroot", root, "capture", tmp_path / "c.tar.gz")
    assert (unpacked(tmp_path / "c.tar.gz") / "proc/cmdline").read_text().split() == ["isolcpus=7"]


def test_a_cpuinfo_with_as_many_cpus_may_still_be_renumbered():
    block = "processor : {}\nCPU implementer : 0x41\nCPU part : {}\n"
    files = trees.machine([[[1], [2]]]) | {
        "/proc/cpuinfo": block.format(0, "0xd05") + block.format(1, "0xd0b")
    }
    files |= {
        f"{CPUS}/cpu{n}/regs/identification/midr_el1": m for n, m in ((1, "0x412fd050"), (2, "0x414fd0b0"))
    }
    assert [(kind.name, kind.cpus) for kind in detect(files)[0].core_kinds] == [
        ("Arm Cortex-A76", (2,)),
        ("Arm Cortex-A55", (1,)),
    ]


@pytest.mark.parametrize(("listed", "size"), [(2, 16), (14, 14)], ids=["lxcfs", "reserved memory"])
def test_meminfo_alone_may_show_the_containers_limit(listed, size):
    cpu, problems = detect(EIGHT | {"/proc/meminfo": f"MemTotal: {listed << 20} kB"})
    assert (cpu.memory_size, "lxcfs" in problems) == (size << 30, listed != size)


@pytest.mark.parametrize(
    "files", [{"cpuset.cpus.isolated": "4-5"}, {"job/cpuset.cpus.partition": "isolated"}], ids=["6.8", "6.1"]
)
def test_an_isolated_partition_counts_beside_isolcpus(tree, files):
    limits = trees.cgroup_v2("/job", {"job/cpuset.cpus.effective": "4-5", **files})
    system = sysdetect.detect("cpu", sysroot=tree(EIGHT | limits | {f"{CPUS}/isolated": "7"}))
    assert system.cpu.isolated_cpus == (4, 5, 7)
    assert [f.evidence for f in system.diagnose() if "isolated" in f.summary] == [
        "the boot parameter isolcpus keeps the scheduler off CPUs 7",
        "an isolated cpuset partition has CPUs 4-5, and balances no load",
    ]
