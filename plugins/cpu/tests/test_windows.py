"""The Windows reader, through sysroots."""

import random
import struct

import pytest

import sysdetect
from support import cli, python, unpacked
from support.windows import (
    DETAILS,
    PACKAGES,
    RECORDS,
    cache,
    core,
    desktop,
    groups,
    node,
    package,
    record,
    recorded,
    recorded_names,
    sysroot,
    three_groups,
)

ALL_144 = PACKAGES[0] + PACKAGES[1]
FULL_MASK = (1 << 64) - 1
INTEL = {
    "name": "Intel(R) Xeon(R) Gold 6140 CPU @ 2.30GHz   ",
    "vendor": "GenuineIntel",
    "identifier": "Intel64 Family 6 Model 85 Stepping 4",
    "boot_megahertz": 2295,
    "midrs": [],
    "nominal_megahertz": [2301] * 8,
    "system_maker": "VMware, Inc.",
    "system_product": "VMware7,1",
    "native_machine": 0x8664,
    "process_architecture": 9,
    "features": [6, 10, 13, 23, 38, 40, 41, 127],
    "memory_size": 16 << 30,
    "affinity_mask": FULL_MASK,
    "process_groups": [0, 1, 2],
    "thread_group": 0,
    "default_cpu_sets": [],
    "is_in_job": True,
    "job_cpus": [],
    "job_cpu_rate": [5, 2500],
    "job_memory": [0x200, 0, 4 << 30],
    "failures": {},
}
ARM = {
    "name": "Snapdragon (TM) 8cx Gen 3",
    "vendor": "Qualcomm Technologies Inc",
    "identifier": "ARMv8 (64-bit) Family 8 Model D4B Revision   0",
    "midrs": [0x410FD4B0] * 2 + [0x411FD4C2] * 2,
    "nominal_megahertz": [2438] * 2 + [2995] * 2,
    "native_machine": 0xAA64,
    "process_architecture": 12,
    "features": [2, 12, 19, 30, 34],
}


def read(root):
    """The CPU or None, and all problems as one text."""
    [found] = sysdetect.enum_dev_type("cpu", sysroot=root)
    assert found.status in ("ok", "no_device"), found.message
    return next(iter(found.devices), None), "\n".join(map(str, found.problems))


@pytest.fixture
def detect(tmp_path):
    return lambda records, **details: read(sysroot(tmp_path, records, **details))


@pytest.fixture
def sound(detect):
    def without_problems(records, **details):
        cpu, problems = detect(records, **details)
        assert not problems
        return cpu

    return without_problems


def cpus_of(parts):
    return [part.cpus for part in parts]


def assert_adds_up(cpu):
    for parts in (cpu.sockets, cpu.cores, cpu.core_kinds, cpu.numa_nodes):
        assert not parts or sorted(n for part in parts for n in part.cpus) == list(cpu.online_cpus)
    assert all(part.cpus and set(part.cpus) <= set(cpu.online_cpus) for part in cpu.caches)
    assert 1 <= cpu.usable_cpu_count <= cpu.thread_count


@pytest.mark.parametrize("name", recorded_names())
def test_every_recorded_machine(name, sound):
    machine = recorded(name)
    assert machine.stated_size in (None, sum(map(len, machine.records)))
    cpu = sound(machine.records)
    assert_adds_up(cpu)
    assert cpus_of(cpu.sockets) == sorted(machine.packages)
    assert cpus_of(cpu.cores) == sorted(cpus for cpus, _ in machine.cores)
    assert [(part.id, part.cpus) for part in cpu.numa_nodes] == sorted(machine.nodes)
    found = [(c.level, c.kind, c.cpus, c.size, c.line_size, c.associativity) for c in cpu.caches]
    assert found == sorted(machine.caches)
    classes = sorted({number for _, number in machine.cores}, reverse=True)
    kinds = [[cpus for cpus, number in machine.cores if number == own] for own in classes]
    assert [(list(k.cpus), k.core_count) for k in cpu.core_kinds] == [
        (sorted(n for cpus in cores for n in cpus), len(cores)) for cores in kinds
    ]
    fastest = kinds[0][0][0]
    assert [cpu.l2_cache_size] == [c[3] for c in machine.caches if c[0] == 2 and fastest in c[2]]


def test_two_packages_share_the_middle_of_three_groups(sound):
    cpu = sound(three_groups())
    assert cpu.online_cpus == (*range(80), *range(128, 192))
    assert (cpu.thread_count, cpu.total_core_count, cpu.cores_per_socket) == (144, 72, 36)
    assert cpus_of(cpu.sockets) == cpus_of(cpu.numa_nodes) == cpus_of(cpu.caches[-2:]) == list(PACKAGES)


def test_the_records_alone_leave_the_rest_unknown(sound):
    cpu = sound(desktop())
    assert {cpu.name, cpu.architecture, cpu.flags, cpu.memory_size, cpu.base_clock, cpu.affinity} == {None}
    assert (cpu.unset_limits, cpu.usable_cpu_count, cpu.threads_per_core) == ((), 8, 2)


def test_the_order_of_records_and_unknown_ones_do_not_matter(sound):
    extra = [record(99, b"new"), cache(1, "trace", [0]), cache(3, "unified", range(8), 8 << 20)]
    assert sound([*extra, *desktop()[::-1]]) == sound(desktop())


def test_nodes_of_several_records_and_without_cpus(sound):
    nodes = [node(7, []), node(0, range(64), is_old=True), node(0, range(64, 72), is_old=True)]
    records = [*three_groups()[:-3], *nodes, node(2, PACKAGES[1], relation=6), groups(ALL_144)]
    found = [(n.id, n.cpus, n.memory_size) for n in sound(records, memory_size=1 << 40).numa_nodes]
    assert found == [(0, PACKAGES[0], None), (2, PACKAGES[1], None), (7, (), None)]


def test_the_group_of_an_empty_mask_is_not_read(sound):
    cpu = sound([patched(node(1, []), 40, "<H", 0xFFFF), *desktop()])
    assert cpus_of(cpu.numa_nodes) == [tuple(range(8)), ()]


def test_odd_cache_figures(sound):
    extra = [cache(2, "unified", [0, 1], 4096, ways=0xFF), cache(4, "unified", [0, 1], 0, 0, 0)]
    cpu = sound([*extra, *desktop()])
    last = cpu.caches[-1]
    assert cpu.l2_cache_associativity == cpu.l2_cache_line_count == 64
    assert {last.size, last.line_size, last.line_count, last.associativity} == {None}


def test_x86_identity(sound):
    cpu = sound(desktop(), **INTEL)
    assert (cpu.name, cpu.vendor, cpu.vendor_id) == (INTEL["name"].strip(), "GenuineIntel", 1)
    assert (cpu.architecture, cpu.family, cpu.model, cpu.stepping) == ("x86_64", 6, 85, 4)
    assert cpu.flags == ("avx2", "avx512f", "pni", "sse", "sse2", "sse4_2")
    assert (cpu.base_clock, cpu.max_clock, cpu.core_kinds[0].name) == (2_300_000_000, None, None)
    assert cpu.memory_size == cpu.numa_nodes[0].memory_size == 16 << 30


def test_an_old_system_tells_less(sound):
    cpu = sound(desktop(), identifier="AMD64 Family 23 Model 8 Stepping 2", boot_megahertz=3700)
    assert (cpu.architecture, cpu.family, cpu.base_clock) == ("x86_64", 23, 3_700_000_000)


def test_the_highest_efficiency_class_leads(sound):
    details = INTEL | {"name": "Core", "nominal_megahertz": [2800] * 4 + [3700] * 2}
    cpu = sound(desktop((0, 0, 1)), **details)
    found = [(kind.name, kind.cpus, kind.base_clock) for kind in cpu.core_kinds]
    assert found == [("P-core", (4, 5), 3_700_000_000), ("E-core", (0, 1, 2, 3), 2_800_000_000)]
    assert (cpu.l1d_cache_size, cpu.base_clock) == (48 << 10, 3_700_000_000)
    cpu = sound(desktop((0, 0, 1)), **details | {"nominal_megahertz": None})
    assert [kind.base_clock for kind in cpu.core_kinds] == [None, None]


def test_the_clock_in_the_name_is_only_the_fastest_kinds(sound):
    cpu = sound(desktop((0, 1)), name="Core @ 3.00GHz", nominal_megahertz=[1400, 1400, 2995, 2995])
    assert [kind.base_clock for kind in cpu.core_kinds] == [3_000_000_000, 1_400_000_000]


def test_clocks_are_not_given_to_kinds_across_groups(sound):
    cpu = sound(desktop((0,) * 32 + (1,)), nominal_megahertz=[2000] * 64 + [3000] * 2)
    assert [kind.base_clock for kind in cpu.core_kinds] == [None, None]


def test_the_fastest_design_of_one_class_gives_the_model(sound):
    assert sound(desktop((0, 0)), **ARM).model == 0xD4C


def test_arm_identity(sound):
    cpu = sound(desktop((0, 1)), **ARM)
    assert [kind.name for kind in cpu.core_kinds] == ["Arm Cortex-X1C", "Arm Cortex-A78C"]
    assert (cpu.name, cpu.vendor, cpu.vendor_id, cpu.architecture) == (ARM["name"], "Arm", 0x41, "aarch64")
    assert (cpu.family, cpu.model, cpu.stepping, cpu.base_clock) == (8, 0xD4C, 2, 2_995_000_000)
    assert cpu.flags == ("aes", "asimd", "atomics", "pmull", "sha1", "sha2")


def test_an_emulated_process_gives_the_machines_architecture_and_no_flags(detect):
    cpu, problems = detect(desktop((0, 1)), **ARM | {"process_architecture": 9, "features": [6, 10, 19]})
    assert (cpu.architecture, cpu.model, cpu.flags) == ("aarch64", 0xD4C, None)
    assert "emulated" in problems


@pytest.mark.parametrize(
    ("maker", "product", "hypervisor"),
    [
        ("Microsoft Corporation", "Virtual Machine", "Hyper-V"),
        ("Microsoft Corporation", "Surface Pro 9", None),
        ("QEMU", "Standard PC (Q35 + ICH9, 2009)", "QEMU"),
        ("Google", "Google Compute Engine", "KVM"),
        ("innotek GmbH", "VirtualBox", "VirtualBox"),
        ("Amazon EC2", "m5.large", "Nitro"),
        ("Amazon EC2", "m5.metal", None),
        ("Amazon EC2", None, None),
    ],
)
def test_hypervisors(sound, maker, product, hypervisor):
    cpu = sound(desktop(), system_maker=maker, system_product=product)
    assert (cpu.virtualized, cpu.hypervisor) == (True if hypervisor else None, hypervisor)


@pytest.mark.parametrize(
    ("mask", "in_groups", "own", "of_job", "expected"),
    [
        pytest.param(0xFFFF, [0, 1, 2], 1, [], ALL_144, id="windows 11"),
        pytest.param(FULL_MASK, [2], 2, [], range(128, 192), id="windows 10"),
        pytest.param(0b101, [1], None, [], [64, 66], id="pinned"),
        pytest.param(0, [0, 1], 0, [], range(80), id="threads in two groups"),
        pytest.param(0b11, [1, 2], 2, [64, 128, 129, 130], [64, 128, 129], id="a job across groups"),
    ],
)
def test_affinity_across_groups(sound, mask, in_groups, own, of_job, expected):
    details = {"affinity_mask": mask, "process_groups": in_groups, "thread_group": own, "job_cpus": of_job}
    cpu = sound(three_groups(), is_in_job=True, **details)
    assert cpu.affinity == cpu.allowed_cpus == tuple(expected)
    assert cpu.usable_cpu_count == len(expected)


def test_a_failed_call_matters_only_where_it_is_needed(sound, detect):
    details = INTEL | {"affinity_mask": 6, "process_groups": None, "failures": {"process_groups": "error 5"}}
    assert sound(desktop(), **details).affinity == (1, 2)
    cpu, problems = detect(three_groups(), **details)
    assert (cpu.affinity, cpu.allowed_cpus, cpu.cpu_quota, cpu.model) == (None, ALL_144, 36, 85)
    assert "process_groups: error 5" in problems


def test_default_cpu_sets_narrow_the_affinity_unless_they_conflict(sound, detect):
    cpu = sound(desktop(), affinity_mask=0xF, default_cpu_sets=[2, 3, 4])
    assert (cpu.cpuset, cpu.allowed_cpus, cpu.usable_cpu_count) == ((2, 3, 4), (2, 3), 2)
    cpu, problems = detect(desktop(), affinity_mask=0x3, default_cpu_sets=[4])
    assert cpu.allowed_cpus == (0, 1)
    assert "not applied" in problems


@pytest.mark.parametrize(
    ("control", "quota", "usable"),
    [
        ([0x5, 3125], 2.5, 3),
        ([0x5, 1], 0.0008, 1),
        ([0x11, 5000 << 16 | 1000], 4, 4),
        ([0x5, 10_000], None, 8),
        ([0x7, 5], None, 8),
        ([0x1, 2500], None, 8),
        ([0x4, 2500], None, 8),
    ],
)
def test_a_jobs_cpu_rate(sound, control, quota, usable):
    cpu = sound(desktop(), is_in_job=True, job_cpu_rate=control)
    assert (cpu.cpu_quota, cpu.usable_cpu_count) == (quota, usable)
    assert cpu.unset_limits == (() if quota else ("cpu_quota",))


@pytest.mark.parametrize(("flags", "limit"), [(0x100, 5), (0x200, 3), (0x2300, 3), (0x2000, None)])
def test_a_jobs_memory_limits(sound, flags, limit):
    cpu = sound(desktop(), is_in_job=True, job_memory=[flags, 5, 3])
    assert (cpu.memory_limit, cpu.unset_limits) == (limit, () if limit else ("memory_limit",))


def test_the_job_of_pythons_launcher_hides_the_limits(detect):
    cpu, problems = detect(desktop(), is_in_job=True, job_cpu_rate=[0, 0], job_memory=[0x3400, 0, 0])
    assert ({"cpu_quota", "memory_limit"} & {*cpu.unset_limits}, "launcher" in problems) == (set(), True)


def test_outside_a_job_no_limit_is_set(sound):
    cpu = sound(desktop(), is_in_job=False, default_cpu_sets=[])
    assert cpu.unset_limits == ("cpuset", "cpu_quota", "memory_limit")


def patched(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "without the record of processor groups"),
        ([*desktop(), b"\0\0\0"], "within the header"),
        ([patched(core([0]), 4, "<I", 0), *desktop()], "size as 0"),
        ([patched(core([0]), 4, "<I", 1 << 31), *desktop()], "size as 2147483648"),
        ([record(0, bytes(8)), *desktop()], "too few"),
        ([patched(core([0]), 30, "<H", 2), *desktop()], "counts 2 groups"),
        ([patched(core([0]), 40, "<H", 0xFFFF), *desktop()], "group 65535"),
        ([*desktop()[:-1], patched(groups(range(8)), 72, "<Q", 0xF)], "counts 8 CPUs in group 0"),
        ([*three_groups()[:-1], patched(groups(ALL_144), 10, "<H", 2)], "add up to the 80 CPUs"),
        ([*desktop(), groups(range(8))], "twice"),
        ([groups([])], "no CPU"),
        ([record(99, bytes(3 << 20))], "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_garbled_buffer_is_refused_with_its_cause(detect, records, cause):
    cpu, problems = detect(records)
    assert cpu is None
    assert RECORDS in problems
    assert cause in problems


@pytest.mark.parametrize(
    ("extra", "lost", "cause"),
    [
        (core([1, 2]), "total_core_count", "cores are unknown: in Windows's records, CPU 1 is in two"),
        (core([]), "total_core_count", "has no CPU"),
        (package([64]), "socket_count", "CPU 64 is in no group"),
        (node(1, [0]), "numa_count", "CPU 0 is in two"),
        (cache(3, "unified", [0, 1]), "l3_cache_size", "L3 unified caches are unknown"),
        (cache(1, "instruction", [0, 1]), "l1i_cache_size", "CPU 2 is in none"),
        (cache(2, 77, [0, 1]), "l2_cache_size", "level or type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parts_that_do_not_add_up_cost_only_themselves(detect, extra, lost, cause):
    cpu, problems = detect([extra, *desktop()])
    counts = {"thread_count": 8, "total_core_count": 4, "socket_count": 1, "numa_count": 1, lost: None}
    assert {name: getattr(cpu, name) for name in counts} == counts
    assert cause in problems


def test_a_cut_between_records_gives_no_count(detect):
    records = three_groups()
    for count in (1, 110, len(records) - 3, len(records) - 1):
        cpu, problems = detect(records[:count])
        assert cpu is None
        assert "cut" in problems


@pytest.mark.parametrize("seed", range(4))
def test_no_damage_gives_a_wrong_count(detect, seed):
    chance = random.Random(seed)
    whole = b"".join(three_groups() if seed % 2 else desktop((0, 0, 1)))
    names = ("thread_count", "total_core_count", "socket_count")
    truth, _ = detect(whole)
    for _ in range(150):
        data, start = bytearray(whole), chance.randrange(len(whole))
        end = start + chance.choice([1, 1, 2, 4, 8, 48, 56, len(whole)])
        size = len(data[start:end])
        data[start:end] = chance.choice([b"", bytes(size), b"\xff" * size, chance.randbytes(size)])
        cpu, problems = detect(bytes(data))
        for name in names:
            count = cpu and getattr(cpu, name)
            assert count == getattr(truth, name) or (count is None and problems), (start, end)
        if cpu:
            assert_adds_up(cpu)


@pytest.mark.parametrize(
    "data",
    [b"", b'{"name": "In', b"[]", b"\xff\xfe\xfd", b"[" * 100_000, b'{"memory_size": ' + b"9" * 5000 + b"}"],
    ids=["empty", "cut", "list", "no text", "deep", "long number"],
)
def test_garbled_details_leave_the_layout(tmp_path, data):
    (sysroot(tmp_path, desktop()) / DETAILS).write_bytes(data)
    cpu, problems = read(tmp_path)
    assert (cpu.total_core_count, cpu.name, cpu.unset_limits) == (4, None, ())
    assert f"{DETAILS} is garbled" in problems


@pytest.mark.parametrize("key", INTEL)
def test_a_value_of_the_wrong_type_is_named(detect, key):
    # The fallbacks are read only where what comes before them is missing.
    details = INTEL | {"name": "Xeon", "nominal_megahertz": []}
    records = three_groups()
    if key == "process_architecture":
        details |= ARM
    for value in (-1, 1.5, 1 << 64, "\ud800", [True], [[0]], {"a": 1}):
        cpu, problems = detect(records, **details | {key: value})
        assert cpu.thread_count == 144
        assert f"{key} is not" in problems


@pytest.mark.parametrize(
    "details",
    [
        {"job_cpu_rate": [5, 0]},
        {"job_cpu_rate": [5, 10_001]},
        {"job_cpu_rate": [5]},
        {"job_memory": [256, 0, 0]},
    ],
)
def test_an_impossible_limit_is_unknown_and_not_unset(detect, details):
    cpu, problems = detect(desktop(), is_in_job=True, **details)
    assert (cpu.cpu_quota, cpu.memory_limit, cpu.unset_limits) == (None, None, ())
    assert "garbled" in problems


def test_a_capture_and_a_snapshot_give_the_same_machine(tmp_path):
    root = sysroot(tmp_path / "root", three_groups(), **INTEL)
    cli("--sysroot", root, "capture", tmp_path / "capture.tar.gz")
    captured = unpacked(tmp_path / "capture.tar.gz")
    assert all((captured / name).read_bytes() == (root / name).read_bytes() for name in (RECORDS, DETAILS))
    snapshot = tmp_path / "snapshot.json"
    snapshot.write_text(cli("--sysroot", captured, "--json").stdout)
    assert sysdetect.load(snapshot).cpu == read(captured)[0] == read(root)[0]
    for source in (("--sysroot", root), ("--from", snapshot)):
        assert "Gold 6140" in cli(*source).stdout
        assert "72-79,128-191" in cli(*source, "topology").stdout
        assert "<svg" in cli(*source, "topology", "-o", "-").stdout
        assert cli(*source, "get", "cpu.usable_cpu_count").stdout == "36\n"


def test_a_sysroot_does_not_import_the_calls(tmp_path):
    code = "import sys, sysdetect; sysdetect.detect('cpu', sysroot=sys.argv[1]).cpu; print(*sys.modules)"
    modules = python(code, sysroot(tmp_path, desktop(), **INTEL)).stdout
    assert "_windows.records" in modules
    assert "_windows.calls" not in modules
