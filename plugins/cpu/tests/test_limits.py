"""What the process may use."""

import os

import pytest

from support import cli, python, trees
from sysdetect.testing import detect_with


def cpu_with(files):
    return detect_with("sysdetect_cpu", trees.server() | files).devices[0]


def test_no_limit():
    cpu = cpu_with(trees.cgroup_v2("/job", {"job/cpu.max": "max 100000", "job/memory.max": "max"}))
    assert (cpu.cpu_quota, cpu.memory_limit, cpu.usable_cpu_count) == (None, None, 16)


@pytest.mark.parametrize("huge", ["9223372036854771712", "8796093018112"], ids=["64 bits", "32 bits"])
def test_v1_writes_no_memory_limit_as_a_huge_one(huge):
    files = {"/proc/mounts": "none /mem cgroup rw,memory 0 0", "/proc/self/cgroup": "1:memory:/"}
    assert cpu_with(files | {"/mem/memory.limit_in_bytes": huge}).memory_limit is None


def test_the_lowest_limit_on_the_way_to_the_top_of_v2():
    limits = {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "800000 100000"}
    limits |= {"a/b/memory.max": "4096", "a/memory.max": "8192", "a/cpuset.cpus.effective": "0-5"}
    cpu = cpu_with(trees.cgroup_v2("/a/b", limits))
    assert (cpu.cpu_quota, cpu.memory_limit, cpu.usable_cpu_count) == (2.5, 4096, 3)
    assert (cpu.allowed_cpus, cpu.thread_count) == ((0, 1, 2, 3, 4, 5), 16)


def test_v1_beside_v2_under_odd_mount_points():
    cpu = cpu_with(
        {
            "/proc/mounts": "none /v2 cgroup2 rw 0 0\nnone /my\\040cpu cgroup rw,cpuacct,cpu 0 0\n"
            "none /sets cgroup rw,cpuset,noprefix 0 0\nnone /mem cgroup rw,memory 0 0",
            "/proc/self/cgroup": "3:cpuacct,cpu:/a/b\n2:cpuset:/c\n1:memory:/d:e\n0::/",
            "/my cpu/a/b/cpu.cfs_quota_us": "-1",
            "/my cpu/a/cpu.cfs_quota_us": "25000",
            "/my cpu/a/cpu.cfs_period_us": "50000",
            "/sets/c/cpus": "2-3",
            "/mem/d:e/memory.limit_in_bytes": "9223372036854771712",
            "/mem/d:e/memory.stat": "cache 1\nhierarchical_memory_limit 1048576",
        }
    )
    assert (cpu.cpu_quota, cpu.cpuset, cpu.memory_limit, cpu.usable_cpu_count) == (0.5, (2, 3), 1 << 20, 1)


@pytest.mark.parametrize(
    ("group", "quota"), [("/docker/abc/inner", 1.0), ("/docker/abc", 2.0), ("/other", None)]
)
def test_a_container_that_mounts_only_its_own_group(group, quota):
    files = trees.cgroup_v2(group, {"cpu.max": "2 1", "inner/cpu.max": "1 1"})
    files["/proc/self/mountinfo"] = "30 20 0:26 /docker/abc /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
    assert cpu_with(files).cpu_quota == quota


def test_affinity_and_cpuset_stay_apart():
    files = trees.cgroup_v2("/", {"cpuset.cpus.effective": "0-7"})
    cpu = cpu_with(files | {"/proc/self/status": "Name:\tx\nCpus_allowed_list:\t6-9"})
    assert (cpu.affinity, cpu.cpuset, cpu.allowed_cpus) == ((6, 7, 8, 9), tuple(range(8)), (6, 7))


def test_the_cpuset_in_effect_goes_before_the_one_asked_for():
    files = trees.cgroup_v2("/", {"cpuset.cpus": "0-7", "cpuset.cpus.effective": "2-3"})
    assert cpu_with(files).cpuset == (2, 3)


def test_a_mask_that_leaves_no_cpu_is_not_believed():
    cpu = cpu_with(trees.cgroup_v2("/", {"cpuset.cpus.effective": "64-65"}))
    assert (cpu.cpuset, cpu.usable_cpu_count) == ((64, 65), 16)


def test_a_pinned_process():
    last = max(os.sched_getaffinity(0))
    code = f"import os, sysdetect; os.sched_setaffinity(0, [{last}]); c = sysdetect.detect('cpu').cpu"
    output = python(f"{code}; print(c.allowed_cpus, c.usable_cpu_count, c.thread_count)").stdout
    assert output == f"({last},) 1 {os.cpu_count()}\n"


MIB = 1 << 20
FREE = {"/proc/meminfo": "MemTotal: 16777216 kB\nMemFree: 1024 kB\nMemAvailable: 1048576 kB"}


def group(name, limit, usage, cache=0):
    values = {"max": limit * MIB, "current": usage * MIB, "stat": f"anon 1\ninactive_file {cache * MIB}"}
    return {f"{name}/memory.{file}": str(value) for file, value in values.items()}


@pytest.mark.parametrize(
    ("limits", "mebibytes"),
    [
        ({"a/b/memory.max": "max"}, 1024),
        (group("a/b", 500, 200, cache=50), 350),
        # The parent has the higher limit, and its other children have used most of it.
        (group("a/b", 500, 100) | group("a", 800, 700), 100),
        (group("a/b", 4096, 100), 1024),
        (group("a/b", 500, 200) | {"a/b/memory.high": str(100 * MIB)}, 0),
        ({"a/b/memory.max": str(500 * MIB)}, None),
    ],
)
def test_usable_memory_is_the_least_room(limits, mebibytes):
    cpu = cpu_with(FREE | trees.cgroup_v2("/a/b", limits))
    assert cpu.usable_memory == (mebibytes and mebibytes * MIB)


def test_usable_memory_under_v1():
    files = {"/proc/mounts": "none /mem cgroup rw,memory 0 0", "/proc/self/cgroup": "1:memory:/"}
    files |= {"/mem/memory.limit_in_bytes": str(500 * MIB), "/mem/memory.usage_in_bytes": str(200 * MIB)}
    files["/mem/memory.stat"] = f"inactive_file 1\ntotal_inactive_file {50 * MIB}"
    assert cpu_with(FREE | files).usable_memory == 350 * MIB


def test_the_summary_shows_usable_memory_where_a_limit_holds(tree):
    limited = tree(trees.server() | FREE | trees.cgroup_v2("/a", group("a", 500, 200)))
    assert "300 MiB of memory can still be taken" in cli("--sysroot", limited).stdout
    assert "can still" not in cli("--sysroot", tree(trees.server() | FREE)).stdout
