"""Kernels whose files mislead: Arm boards and phones, POWER partitions, hybrids and guests."""

import re

import pytest

from support import cli, program, run, trees
from support.trees import CPUS
from sysdetect.testing import detect_with
from sysdetect_cpu._arm import Design

A53, A55, A73, A76, X1 = 0xD03, 0xD05, 0xD09, 0xD0B, 0xD44
DMI = "/sys/class/dmi/id"


def detect(files):
    handle = detect_with("sysdetect_cpu", files)
    return handle.devices[0], " ".join(handle.problems)


def arm_lines(part, implementer=0x41):
    return f"Features : asimd\nCPU implementer : {implementer:#04x}\nCPU part : {part:#05x}\n"


def arm(*packages, implementer=0x41, **options):
    """Each package lists the part number of each of its cores."""
    numbers = iter(range(999))
    files = trees.machine([[[next(numbers)] for _ in parts] for parts in packages], **options)
    parts = enumerate(part for parts in packages for part in parts)
    return files | {
        "/proc/cpuinfo": "\n".join(f"processor : {n}\n{arm_lines(p, implementer)}" for n, p in parts)
    }


def clocks(*megahertz):
    return {f"{CPUS}/cpu{n}/cpufreq/cpuinfo_max_freq": f"{value}000" for n, value in enumerate(megahertz)}


def kinds(files):
    return [list(kind.cpus) for kind in detect(files)[0].core_kinds]


@pytest.mark.parametrize(
    ("files", "count"),
    [
        (arm([A53] * 4, [A73] * 4), 1),
        (arm([A53] * 4, [A53] * 4), 1),
        (arm([A53] * 4, [A73] * 4) | {"/proc/sys/kernel/osrelease": "6.1.0"}, 1),
        (arm([A73] * 4, [A73] * 4) | {f"{DMI}/sys_vendor": "Example"}, None),
        (arm(*[[A73] * 4] * 4, nodes={0: range(8), 1: range(8, 16)}), None),
        (arm([A73] * 4, [A73] * 4) | {"/proc/sys/kernel/osrelease": "6.1.0"}, 2),
        (arm([A73] * 4, [A73] * 4, nodes={0: range(4), 1: range(4, 8)}), 2),
        (arm([A73] * 32, [A73] * 32), 2),
    ],
    ids=["hybrid", "phone", "new hybrid", "old server", "old NUMA", "new guest", "a node each", "large"],
)
def test_arm_clusters_are_no_sockets(files, count):
    cpu, problems = detect(files)
    assert (cpu.socket_count, "sockets are unknown" in problems) == (count, count is None)


@pytest.mark.parametrize(("package_id", "count"), [("-1", None), ("0", 2)])
def test_power_cores_are_no_sockets(package_id, count):
    files = trees.machine([[[0, 1]], [[2, 3]]]) | {
        "/proc/cpuinfo": "cpu : POWER9\ntimebase : 1\nplatform : pSeries"
    }
    cpu, _ = detect(files | {f"{CPUS}/cpu0/topology/physical_package_id": package_id})
    assert (cpu.socket_count, cpu.total_core_count) == (count, 2)


def test_the_systems_own_ids_are_shown(tree):
    files = trees.machine([[[0], [1]], [[2]]])
    for cpu, (package, core) in enumerate([(36, 0), (36, 4), (8442, 20)]):
        folder = f"{CPUS}/cpu{cpu}/topology"
        files |= {f"{folder}/physical_package_id": str(package), f"{folder}/core_id": str(core)}
    cpu, _ = detect(files)
    assert ([s.id for s in cpu.sockets], [c.id for c in cpu.cores]) == ([36, 8442], [0, 4, 20])
    text = cli("--sysroot", tree(files), "topology").stdout
    # Core ids would be taken for CPU numbers.
    assert re.findall(r"(?:Socket|Core) [(\d,)]+", text) == ["Socket 36", "Socket 8442"]
    assert ">Core 20<" not in cli("--sysroot", tree(files), "topology", "-o", "-").stdout


@pytest.mark.parametrize(
    ("masks", "ids", "shares", "words"),
    [
        ([[0, 1], [2], [3]], "0011", [(0, 1), (2, 3)], "the ids are used"),
        ([[0, 1, 2, 3]], "0011", [(0, 1), (2, 3)], "the ids are used"),
        ([[0, 1], [2, 3]], "0000", [(0, 1), (2, 3)], "may be wrong"),
        ([[0], [1, 2, 3]], "0111", [(0,), (1, 2, 3)], ""),
    ],
)
def test_cache_masks_that_contradict_the_ids(masks, ids, shares, words):
    files = trees.machine([[[0], [1], [2], [3]]], [(3, "Unified", "8M", cpus) for cpus in masks])
    cpu, problems = detect(files | {f"{CPUS}/cpu{n}/cache/index0/id": id for n, id in enumerate(ids)})
    assert ([cache.cpus for cache in cpu.caches], cpu.l3_cache_size) == (shares, 8 << 20)
    assert (words in problems, "L3" in problems) == (True, bool(words))


def test_low_power_cores_are_told_by_their_caches():
    caches = [(2, "Unified", "2M", cpus) for cpus in ([0, 1], [2, 3], [4, 5])] + [
        (3, "Unified", "9M", range(4))
    ]
    files = trees.machine([[[0, 1], [2], [3], [4], [5]]], caches) | clocks(4800, 4800, 3700, 3700, 3800, 3800)
    cpu, _ = detect(files | {"/sys/devices/cpu_core/cpus": "0-1", "/sys/devices/cpu_atom/cpus": "2-5"})
    assert [(kind.name, kind.cpus) for kind in cpu.core_kinds] == [
        ("P-core", (0, 1)),
        ("E-core", (2, 3)),
        ("low-power E-core", (4, 5)),
    ]


def test_low_power_cores_need_no_other_e_cores():
    caches = [(2, "Unified", "2M", cpus) for cpus in ([0], [1], [2, 3])] + [(3, "Unified", "9M", [0, 1])]
    units = {"/sys/devices/cpu_core/cpus": "0-1", "/sys/devices/cpu_atom/cpus": "2-3"}
    cpu, _ = detect(trees.machine([[[0], [1], [2], [3]]], caches) | units)
    assert [kind.name for kind in cpu.core_kinds] == ["P-core", "low-power E-core"]


@pytest.mark.parametrize("parts", [(A53, A73), (A55, A76, X1), (0xD80, 0xD81), (0xD46, 0xD47, 0xD4D, 0xD4E)])
def test_designs_rank_by_what_they_are_when_their_clocks_tie(parts):
    assert kinds(arm(parts) | clocks(*[2000] * len(parts))) == [[n] for n in reversed(range(len(parts)))]


@pytest.mark.parametrize("garbage", ["?", "0", "1", "9" * 15])
def test_one_garbled_clock_merges_no_kinds(garbage):
    files = trees.machine([[[n] for n in range(6)]]) | clocks(3000, 5000, 3000, 5000, 3000, 5000)
    files[f"{CPUS}/cpu3/cpufreq/cpuinfo_max_freq"] = garbage
    assert kinds(files | {f"{CPUS}/cpu3/cpufreq/related_cpus": "1 3 5"}) == [[1, 3, 5], [0, 2, 4]]
    assert (len(kinds(files)), "do not report its kind" in detect(files)[1]) == (2, True)


@pytest.mark.parametrize(
    ("listed", "steps", "boost", "base", "top"),
    [
        (2300, "2300000 1800000", "1", 2300, None),
        (2300, "2300000 1800000", "0", 2300, 2300),
        (3200, "2300000 1800000", "1", 2300, 3200),
        (2301, "2301000 2300000 1800000", None, 2300, None),
        (2301, "2301000 2300000 1800000", "0", 2300, 2300),
        (2300, "2300000 1800000", None, 2300, 2300),
    ],
)
def test_acpi_cpufreq_leaves_boost_out(listed, steps, boost, base, top):
    files = trees.machine([[[0]]]) | clocks(listed) | {"/proc/cpuinfo": "model name : Example\nflags : lm"}
    folder = f"{CPUS}/cpu0/cpufreq"
    files |= {f"{folder}/scaling_driver": "acpi-cpufreq", f"{folder}/scaling_available_frequencies": steps}
    cpu, problems = detect(files | ({f"{CPUS}/cpufreq/boost": boost} if boost else {}))
    assert (cpu.base_clock, cpu.max_clock, "boost" in problems) == (
        base * 10**6,
        top and top * 10**6,
        not top,
    )


def model_names(root):
    """Each CPU's. Releases without this column list the designs in the order of their CPUs."""
    lscpu = (program("lscpu", "util-linux"), "--sysroot", root)
    rows = run(*lscpu, "--parse=cpu,modelname", status=None).stdout
    listing = run(*lscpu, env={"LC_ALL": "C"}).stdout
    return re.findall(r"(?m)^\d+,(.*)", rows) or re.findall(r"(?m)^ *Model name: +(.*)", listing)


def test_every_part_that_lscpu_names_has_a_name(tree):
    """One machine holds them all; lscpu shows each design that it knows."""
    parts = [*range(0x40), *range(0x4D, 0x70), *range(0xA0, 0xC0), *range(0xC00, 0xC30), *range(0xD00, 0xDA0)]
    parts += [
        0x100,
        0x131,
        0x201,
        0x205,
        0x211,
        0x303,
        0x516,
        0x581,
        0x584,
        *range(0x660, 0x665),
        *range(0x800, 0x811),
    ]
    named = set()
    for implementer in (0x41, 0x42, 0x43, 0x46, 0x48, 0x4E, 0x50, 0x51, 0x53, 0x56, 0x61, 0x70, 0xC0):
        blocks = (f"processor : {n}\n{arm_lines(part, implementer)}" for n, part in enumerate(parts))
        files = {f"{CPUS}/{name}": f"0-{len(parts) - 1}" for name in ("possible", "present", "online")}
        root = tree(files | {"/proc/cpuinfo": "\n".join(blocks)})
        names = zip(parts, model_names(root), strict=True)
        named |= {
            Design(implementer, part) for part, name in names if name and not name.startswith(("-", "0x"))
        }
    assert len(named) > 80
    assert [design for design in named - {Design(0x61, 0)} if "0x" in (design.name or "0x")] == []


@pytest.mark.parametrize(("implementer", "vendor"), [(0, None), (0x61, "Apple"), (0x41, "Arm")])
def test_nothing_is_named_after_a_zero(implementer, vendor):
    cpu, problems = detect(arm([0, 0], implementer=implementer))
    assert (cpu.name, cpu.core_kinds[0].name, cpu.model, cpu.vendor) == (None, None, None, vendor)
    assert "the model is unknown" in problems


def test_a_hybrid_is_never_named_after_one_of_its_designs():
    assert (
        detect({"/proc/cpuinfo": arm([A53, A73])["/proc/cpuinfo"]})[0].name
        == "Arm Cortex-A73 + Arm Cortex-A53"
    )
    old = {"/proc/cpuinfo": "".join(f"processor : {n}\n" for n in range(8)) + arm_lines(A53)}
    assert detect(arm([A53] * 8) | old | clocks(*[1500] * 8))[0].name == "Arm Cortex-A53"
    for files in (arm([A53] * 8) | old | clocks(*[1500] * 4, *[2100] * 4), old):
        cpu, problems = detect(files)
        assert (cpu.name, cpu.model, "only some cores" in problems) == (None, None, True)


@pytest.mark.parametrize("files", [{}, {f"{CPUS}/cpu0/uevent": ""}])
def test_a_uniprocessor_kernel(files):
    cpu, _ = detect(files | {"/proc/cpuinfo": "Processor : ARMv7 Processor rev 2 (v7l)\n" + arm_lines(0xC08)})
    assert (cpu.name, cpu.thread_count, cpu.total_core_count) == ("Arm Cortex-A8", 1, 1 if files else None)


@pytest.mark.parametrize(
    ("vendor", "product", "virtualized", "hypervisor"),
    [
        ("Amazon EC2", "m6g.large", True, "Nitro"),
        ("Amazon EC2", "m6g.metal", False, None),
        ("Amazon EC2", "c8g.metal-24xl", False, None),
        ("QEMU", "QEMU Virtual Machine", True, "QEMU"),
        ("QEMU", "KVM Virtual Machine", True, "KVM"),
        ("Parallels International GmbH.", "Parallels ARM Virtual Machine", True, "Parallels"),
        ("Microsoft Corporation", "Virtual Machine", True, "Hyper-V"),
        ("Microsoft Corporation", "Surface Pro X", None, None),
        ("Xenon Systems", "Server", None, None),
    ],
)
def test_an_arm_guest(vendor, product, virtualized, hypervisor):
    cpu, _ = detect(arm([A76]) | {f"{DMI}/sys_vendor": vendor, f"{DMI}/product_name": product})
    assert (cpu.virtualized, cpu.hypervisor) == (virtualized, hypervisor)


@pytest.mark.parametrize(("release", "count"), [("5.10.4", 1), ("6.1.0", 2)])
def test_riscv_clusters_are_no_sockets(release, count):
    files = trees.machine([[[0], [1]], [[2], [3]]]) | {"/proc/sys/kernel/osrelease": release}
    files["/proc/cpuinfo"] = "".join(f"processor : {n}\nhart : {n}\nisa : rv64imafdc\n" for n in range(4))
    assert detect(files)[0].socket_count == count


@pytest.mark.parametrize(("offline", "name"), [("a73", None), ("a53", "Arm Cortex-A53")])
def test_a_hybrid_whose_big_cores_are_offline(offline, name):
    designs = enumerate(["a53", "a53", offline, offline])
    files = arm([A53] * 2) | {f"{CPUS}/cpu{n}/of_node/compatible": f"arm,cortex-{d}\0" for n, d in designs}
    cpu, problems = detect(files)
    assert (cpu.name, "only some cores" in problems) == (name, name is None)


def test_a_hybrid_with_one_hidden_design():
    cpu, problems = detect(arm([A53, 0]))
    assert (cpu.name, "the model is unknown" in problems) == (None, True)
