"""Settings, free memory and a guest's clock, on made-up files in the formats of the kernel's manual."""

from collections import Counter
from pathlib import Path

import psutil
import pytest

import sysdetect
from support import cli, recording, trees, unpacked
from support.trees import CPUS, NODES
from support.windows import desktop, sysroot, three_groups
from sysdetect._core.host.tree import Tree
from sysdetect.cluster import _shapes, from_files

DMI = "/sys/class/dmi/id"
THP = "/sys/kernel/mm/transparent_hugepage/enabled"
BALANCING = "/proc/sys/kernel/numa_balancing"
BOOST, NO_TURBO = f"{CPUS}/cpufreq/boost", f"{CPUS}/intel_pstate/no_turbo"
SMALL_POOL, LARGE_POOL = (f"/sys/kernel/mm/hugepages/hugepages-{size}kB" for size in (2048, 1048576))
FOUR_CPUS = trees.machine([[[0], [1], [2], [3]]])


def policies(**settings):
    """Two policies of two CPUs each. A setting is one value, or one for each policy."""
    files = {}
    for index, first in enumerate((0, 2)):
        own = {name: value[index] if type(value) is tuple else value for name, value in settings.items()}
        own["affected_cpus"] = f"{first} {first + 1}"
        files |= {f"{CPUS}/cpufreq/policy{first}/{name}": value for name, value in own.items()}
        files |= {f"{CPUS}/cpu{cpu}/cpufreq": Path(f"../cpufreq/policy{first}") for cpu in (first, first + 1)}
    return files


def cpuinfo(*lines):
    """One block for each CPU's own lines."""
    blocks = (f"processor\t: {cpu}\nmodel name\t: Example\n{own}\n" for cpu, own in enumerate(lines))
    return {"/proc/cpuinfo": "\n".join(blocks)}


def microcodes(*revisions):
    return cpuinfo(*(f"microcode\t: {revision}\nflags\t\t: fpu lm avx2" for revision in revisions))


@pytest.fixture
def detect(tree):
    return lambda files: sysdetect.detect("cpu", sysroot=tree(FOUR_CPUS | files))


def value_at(system, path):
    owner, name = path.split(".")
    return getattr(getattr(system, owner), name)


SETTINGS = [
    ("cpu.governor", policies(scaling_governor="schedutil"), "schedutil"),
    ("cpu.frequency_driver", policies(scaling_driver="amd-pstate-epp"), "amd-pstate-epp"),
    ("cpu.boost", {NO_TURBO: "0"}, True),
    ("cpu.boost", {NO_TURBO: "1"}, False),
    ("cpu.boost", {BOOST: "1"}, True),
    ("cpu.boost", {BOOST: "0"} | policies(boost="1"), False),
    ("cpu.boost", {BOOST: "1"} | policies(boost="0", scaling_driver="cppc_cpufreq"), False),
    ("cpu.boost", {BOOST: "1"} | policies(boost="0", scaling_driver="acpi-cpufreq"), True),
    ("cpu.boost", policies(boost="1"), True),
    ("cpu.boost", policies(cpb="0"), False),
    ("cpu.smt_control", {f"{CPUS}/smt/control": "forceoff"}, "forceoff"),
    ("cpu.microcode", microcodes(*["0x2b000603"] * 4), "0x2b000603"),
    ("cpu.transparent_huge_pages", {THP: "always [madvise] never"}, "madvise"),
    ("cpu.transparent_huge_pages", {THP: "always madvise [never]"}, "never"),
    ("cpu.reserved_huge_pages", {f"{SMALL_POOL}/nr_hugepages": "0"}, 0),
    (
        "cpu.reserved_huge_pages",
        {f"{SMALL_POOL}/nr_hugepages": "600", f"{SMALL_POOL}/surplus_hugepages": "88"}
        | {f"{LARGE_POOL}/nr_hugepages": "2"},
        3 << 30,
    ),
    ("cpu.numa_balancing", {BALANCING: "0"}, "off"),
    ("cpu.numa_balancing", {BALANCING: "1"}, "on"),
    ("cpu.numa_balancing", {BALANCING: "2"}, "tiering"),
    ("host.bios_version", {f"{DMI}/bios_version": "2.19.1"}, "2.19.1"),
    ("host.product", {f"{DMI}/product_name": "PowerEdge R650 "}, "PowerEdge R650"),
    ("host.product", {"/sys/firmware/devicetree/base/model": "Raspberry Pi 5\0"}, "Raspberry Pi 5"),
]


@pytest.mark.parametrize(("path", "files", "expected"), SETTINGS)
def test_a_setting_and_its_absence(path, files, expected, detect):
    system, bare = detect(files), detect({})
    assert (value_at(system, path), value_at(bare, path)) == (expected, None)
    assert system.cpu.mixed_settings == system.device_types["cpu"].problems == ()
    assert path in [difference.path for difference in system.diff(bare)]


def test_no_setting_changes_the_fingerprint(detect):
    base = microcodes(*["0x1"] * 4)
    assert {detect(base | files).fingerprint for _, files, _ in SETTINGS} == {detect(base).fingerprint}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("governor", policies(scaling_governor="\x1b[31m")),
        ("boost", {NO_TURBO: "yes"}),
        ("smt_control", {f"{CPUS}/smt/control": ""}),
        ("transparent_huge_pages", {THP: "always madvise never"}),
        ("reserved_huge_pages", {f"{SMALL_POOL}/nr_hugepages": "-1", f"{LARGE_POOL}/nr_hugepages": "2"}),
        ("numa_balancing", {BALANCING: "on"}),
    ],
)
def test_a_garbled_setting_is_unknown(name, files, detect):
    system = detect(files)
    assert getattr(system.cpu, name) is None
    assert "garbled" in system.device_types["cpu"].problems[0]


def test_settings_that_differ_between_cpus_say_so(detect):
    files = policies(scaling_governor=("performance", "powersave"), boost=("1", "0"))
    cpu = detect(files | {BOOST: "1"} | microcodes("0x2", "0x1", "0x2", "0x2")).cpu
    assert cpu.governor == "mixed: performance (0-1), powersave (2-3)"
    assert cpu.microcode == "mixed: 0x2 (0,2-3), 0x1 (1)"
    assert (cpu.boost, cpu.mixed_settings) == (None, ("governor", "boost", "microcode"))


def test_the_governor_of_offline_cpus_does_not_count(detect):
    offline = {f"{CPUS}/online": "0-1", f"{CPUS}/cpu2/online": "0", f"{CPUS}/cpu3/online": "0"}
    cpu = detect(policies(scaling_governor=("performance", "powersave")) | offline).cpu
    assert (cpu.governor, cpu.mixed_settings) == ("performance", ())


OLD_POLICIES = {
    f"{CPUS}/cpu0/cpufreq/scaling_governor": "ondemand",
    f"{CPUS}/cpu1/cpufreq": Path("../cpu0/cpufreq"),
    f"{CPUS}/cpu2/cpufreq/scaling_governor": "userspace",
    f"{CPUS}/cpu3/cpufreq": Path("../cpu2/cpufreq"),
}


@pytest.mark.parametrize("files", [OLD_POLICIES, policies(scaling_governor=("ondemand", "userspace"))])
def test_each_policy_is_read_once_and_no_clock_of_the_moment(files, detect, monkeypatch):
    names, read = Counter(), Tree.read

    def counting(tree, path, omit=None):
        names[path.rpartition("/")[2]] += 1
        return read(tree, path, omit)

    monkeypatch.setattr(Tree, "read", counting)
    assert detect(files).cpu.governor == "mixed: ondemand (0-1), userspace (2-3)"
    assert (names["scaling_governor"], [name for name in names if "cur_freq" in name]) == (2, [])


def test_a_recorded_machines_settings():
    cpu = sysdetect.detect("cpu", sysroot=recording("cpu", "x86_64-epyc_7451")).cpu
    assert (cpu.frequency_driver, cpu.boost, cpu.smt_control) == ("acpi-cpufreq", True, "on")
    assert cpu.microcode == "0x8001227"


def test_a_makers_placeholder_is_no_product(detect):
    assert detect({f"{DMI}/product_name": "To Be Filled By O.E.M."}).host.product is None


def test_a_capture_has_the_settings_and_no_serial_number(tree, tmp_path):
    files = FOUR_CPUS | {f"{DMI}/{name}": "SECRET" for name in ("product_serial", "product_uuid")}
    for _, own, _ in SETTINGS:
        files |= own
    cli("--sysroot", root := tree(files), "capture", archive := tmp_path / "capture.tar.gz")
    assert sysdetect.detect(sysroot=unpacked(archive)) == sysdetect.detect(sysroot=root)
    assert not [path for path in unpacked(archive).rglob("*") if path.name.endswith(("serial", "uuid"))]


def memory(available, *unused):
    files = {"/proc/meminfo": f"MemTotal: 8000 kB\nMemFree:   700 kB\nMemAvailable:   {available} kB"}
    for node, size in enumerate(unused):
        files[f"{NODES}/node{node}/meminfo"] = (
            f"Node {node} MemTotal: 4000 kB\nNode {node} MemFree: {size} kB"
        )
    return files


def free_memory(cpu):
    return cpu.free_memory, [node.free_memory for node in cpu.numa_nodes]


def test_free_memory(detect):
    assert free_memory(detect(trees.server(2, 1) | memory(5000, 700, 0)).cpu) == (5000 << 10, [700 << 10, 0])
    assert free_memory(detect(memory(5000)).cpu) == (5000 << 10, [700 << 10])
    assert free_memory(detect(trees.server(2, 1)).cpu) == (None, [None, None])


def test_a_gpus_node_is_not_the_hosts_free_memory(detect):
    files = trees.numa({0: range(4), 1: []}) | memory(5000, 700, 3000)
    cpu = detect(files | {"/proc/driver/nvidia/gpus/0009:01:00.0/numa_status": "Node: 1"}).cpu
    assert free_memory(cpu) == (2000 << 10, [700 << 10, 3000 << 10])


def test_psutil_agrees_on_free_memory():
    total, available = psutil.virtual_memory()[:2]
    assert sysdetect.detect("cpu").cpu.free_memory == pytest.approx(available, abs=total / 10)


def test_nodes_that_differ_in_free_memory_are_converted_once(detect, tmp_path, monkeypatch):
    files = [tmp_path / f"{number}.json" for number in range(5)]
    for number, path in enumerate(files):
        detect(trees.server(2, 1) | memory(5000 >> number, 700 >> number, number)).save(path)
    calls, to_system = [], _shapes.to_system
    monkeypatch.setattr(_shapes, "to_system", lambda *args: calls.append(args) or to_system(*args))
    # Once for the shape, and once for the node that stands for the group.
    assert (len(from_files(files).groups), len(calls)) == (1, 2)


GUEST = "flags\t\t: lm hypervisor"


@pytest.mark.parametrize(
    ("lines", "files", "megahertz"),
    [
        (f"cpu MHz\t\t: 2596.132\n{GUEST}", {}, 2600),
        (f"cpu MHz\t\t: 2445.426\n{GUEST}", {}, 2450),
        (f"cpu MHz\t\t: 2666.760\n{GUEST}", {}, 2670),
        (f"cpu MHz\t\t: 3599.1\nbogomips\t: 5299.99\n{GUEST} aperfmperf tsc_known_freq", {}, 2650),
        (f"cpu MHz\t\t: 3599.1\nbogomips\t: 5299.99\n{GUEST} aperfmperf", {}, None),
        (f"cpu MHz\t\t: 2596.132\n{GUEST}", policies(), None),
        (f"cpu MHz\t\t: nan\n{GUEST}", {}, None),
        ("cpu MHz\t\t: 2596.132\nflags\t\t: lm", {}, None),
        ("clock\t\t: 3864.000000MHz\ntimebase\t: 512000000\nplatform\t: pSeries", {}, 3864),
        ("clock\t\t: 3864.000000MHz\ntimebase\t: 512000000\nplatform\t: PowerNV", {}, None),
    ],
)
def test_a_guests_nominal_clock(lines, files, megahertz, detect):
    assert detect(cpuinfo(*[lines] * 4) | files).cpu.base_clock == (megahertz and megahertz * 10**6)


def test_a_guests_clock_upsets_neither_an_old_baseline_nor_the_next_boot(detect):
    old, new, rebooted = (
        detect(cpuinfo(*[f"cpu MHz\t\t: {clock}\n{GUEST}"] * 4)) for clock in ("", "2594.9", "2596.1")
    )
    assert (old.cpu.base_clock, new.cpu.base_clock) == (None, 2_600_000_000)
    assert not old.diff(new)
    assert new.fingerprint == rebooted.fingerprint


def test_a_mac(tree):
    keys = "hw.model: Mac14,2\nhw.ncpu: 1\nhw.logicalcpu: 1\nvm.page_free_count: 100\n"
    pages = "vm.page_pageable_external_count: 20\nvm.page_purgeable_count: 3\nhw.pagesize: 4096\n"
    arm, intel, bare = (
        sysdetect.detect("cpu", sysroot=tree({"/sysctl.txt": keys + own}))
        for own in (
            f"{pages}hw.optional.arm64: 1\n",
            f"{pages}hw.optional.x86_64: 1\nmachdep.cpu.microcode_version: 202\n",
            "hw.optional.x86_64: 1\n",
        )
    )
    assert (free_memory(arm.cpu), arm.host.product) == ((123 << 14, [123 << 14]), "Mac14,2")
    assert (intel.cpu.free_memory, intel.cpu.microcode) == (123 << 12, "0xca")
    assert (bare.cpu.free_memory, bare.cpu.microcode) == (None, None)


@pytest.mark.parametrize(
    ("register", "expected"), [(0xF0 << 32, "0xf0"), (0xA20120A, "0xa20120a"), (0, None)]
)
def test_windows(register, expected, tmp_path):
    root = sysroot(tmp_path, desktop(), free_memory=5 << 30, update_revision=register)
    (root / "product-name.txt").write_text("Precision 3660")
    (root / "bios-version.txt").write_text("2.8.1")
    system = sysdetect.detect("cpu", sysroot=root)
    assert (free_memory(system.cpu), system.cpu.microcode) == ((5 << 30, [5 << 30]), expected)
    assert (system.host.product, system.host.bios_version) == ("Precision 3660", "2.8.1")


def test_windows_with_several_nodes(tmp_path):
    root = sysroot(tmp_path, three_groups(), free_memory_of_nodes=[100, 101, 102, 103])
    nodes = sysdetect.detect("cpu", sysroot=root).cpu.numa_nodes
    assert len(nodes) > 1
    assert [node.free_memory for node in nodes] == [100 + node.id for node in nodes]
