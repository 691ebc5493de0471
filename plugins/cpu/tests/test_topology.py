"""The hard cases, on small trees of our own."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import sysdetect
from support import detect_live, trees
from support.trees import CPUS, NODES
from sysdetect.plugin import parse_cpu_list
from sysdetect.testing import detect_with
from sysdetect_cpu._linux.parsers import parse_mask


def handle_of(files):
    return detect_with("sysdetect_cpu", files)


def cpu_of(files):
    return handle_of(files).devices[0]


def sets(parts):
    return [list(part.cpus) for part in parts]


def clocks(*megahertz):
    return {f"{CPUS}/cpu{n}/cpufreq/cpuinfo_max_freq": str(value * 1000) for n, value in enumerate(megahertz)}


@given(st.sets(st.integers(0, 3000)))
def test_both_notations_give_back_the_set(cpus):
    assert parse_mask(trees.mask(cpus)) == parse_cpu_list(trees.cpu_list(cpus)) == tuple(sorted(cpus))


@given(st.text("0123456789abcf,- \n", max_size=14))
def test_parsers_give_a_sorted_set_or_a_value_error(text):
    for parse in (parse_mask, parse_cpu_list):
        try:
            cpus = parse(text)
        except ValueError:
            continue
        assert list(cpus) == sorted(set(cpus))
        assert all(0 <= cpu < 65536 for cpu in cpus)


@st.composite
def layouts(draw):
    """Uneven sockets of uneven cores, numbered in any order and with gaps."""
    shape = draw(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=4), min_size=1, max_size=3))
    count = sum(map(sum, shape))
    numbers = iter(draw(st.lists(st.integers(0, 300), min_size=count, max_size=count, unique=True)))
    return [[sorted(next(numbers) for _ in range(threads)) for threads in socket] for socket in shape]


@settings(max_examples=40)
@given(layouts(), st.data())
def test_any_topology_with_any_cpus_offline(layout, data):
    cores = [core for socket in layout for core in socket]
    packages = [sorted(cpu for core in socket for cpu in core) for socket in layout]
    online = data.draw(st.sets(st.sampled_from(sum(cores, [])), min_size=1))  # noqa: RUF017
    files = trees.machine(
        layout, [(2, "Unified", "512K", core) for core in cores] + [(3, "Unified", "4M", p) for p in packages]
    )
    del files[f"{CPUS}/online"]
    files |= {f"{CPUS}/cpu{cpu}/online": "0" for core in cores for cpu in core if cpu not in online}

    def left(groups):
        return sorted(filter(None, ([cpu for cpu in group if cpu in online] for group in groups)))

    cpu = cpu_of(files)
    assert (sets(cpu.cores), sets(cpu.sockets)) == (left(cores), left(packages))
    assert sets(cpu.caches) == left(cores) + left(packages)
    assert (cpu.thread_count, len(cpu.core_kinds)) == (len(online), 1)


def test_a_plain_server():
    cpu = cpu_of(trees.server())
    assert (cpu.socket_count, cpu.total_core_count, cpu.cores_per_socket, cpu.thread_count) == (2, 8, 4, 16)
    assert (cpu.family, cpu.model, cpu.stepping, cpu.flags) == (6, 85, 7, ("avx2", "fpu", "lm"))
    assert (cpu.base_clock, cpu.max_clock, cpu.virtualized) == (2_500_000_000, None, False)
    assert (cpu.l3_cache_size, cpu.l3_cache_line_count, cpu.l3_cache_associativity) == (16 << 20, 262144, 8)
    assert [(node.memory_size, node.distances) for node in cpu.numa_nodes] == [
        (8 << 30, (10, 21)),
        (8 << 30, (21, 10)),
    ]


def test_hybrid_cores():
    cpu = cpu_of(trees.hybrid())
    assert (cpu.total_core_count, cpu.thread_count, cpu.l2_cache_size) == (14, 20, 1280 << 10)
    assert sets(cpu.core_kinds) == [list(range(12)), list(range(12, 20))]


def test_intel_names_its_kinds():
    files = trees.hybrid() | {"/sys/devices/cpu_core/cpus": "0-11", "/sys/devices/cpu_atom/cpus": "12-19"}
    assert [kind.name for kind in cpu_of(files).core_kinds] == ["P-core", "E-core"]


@pytest.mark.parametrize(
    ("megahertz", "kinds"),
    [
        ((5000, 5200, 5250, 5750), [[0, 1, 2, 3]]),
        ((3500, 4900, 3500, 4900), [[1, 3], [0, 2]]),
        ((3000, 3570, 3570, 4320), [[3], [0, 1, 2]]),  # Gaps of 19% and 21%.
        ((3500, 3500), [[0, 1, 2, 3]]),
    ],
)
def test_only_a_wide_gap_in_clocks_makes_a_kind(megahertz, kinds):
    assert sets(cpu_of(trees.machine([[[0], [1], [2], [3]]]) | clocks(*megahertz)).core_kinds) == kinds


def test_capacity_makes_a_kind_and_stacked_l3_does_not():
    files = trees.machine([[[0], [1], [2]]], [(3, "Unified", "96M", [0, 1]), (3, "Unified", "32M", [2])])
    files |= {f"{CPUS}/cpu{n}/cpu_capacity": value for n, value in enumerate(("446", "1024", "1024"))}
    assert sets(cpu_of(files).core_kinds) == [[1, 2], [0]]


@pytest.mark.parametrize(
    ("name", "text"), [("cpufreq/base_frequency", "2100000"), ("acpi_cppc/nominal_freq", "2100")]
)
def test_the_kernels_base_clock_goes_before_the_one_in_the_name(name, text):
    assert cpu_of(trees.machine([[[0]]]) | {f"{CPUS}/cpu0/{name}": text}).base_clock == 2_100_000_000


def test_the_two_first_level_caches_stay_apart():
    cpu = cpu_of(trees.machine([[[0]]], [(1, "Data", "48K", [0]), (1, "Instruction", "32K", [0])]))
    assert (cpu.l1d_cache_size, cpu.l1i_cache_size) == (48 << 10, 32 << 10)


@pytest.mark.parametrize(
    ("flags", "product", "architecture", "hypervisor"),
    [
        ("lm hypervisor", "Virtual Machine", "x86_64", "Hyper-V"),
        ("lm hypervisor", "VMware Virtual Platform", "x86_64", "VMware"),
        ("hypervisor", "VirtualBox", "i686", "VirtualBox"),
        ("lm", "Virtual Machine", "x86_64", None),
    ],
)
def test_the_firmware_names_a_hypervisor_only_in_a_guest(flags, product, architecture, hypervisor):
    cpu = cpu_of(
        {"/proc/cpuinfo": f"processor: 0\nflags: {flags}", "/sys/class/dmi/id/product_name": product}
    )
    assert (cpu.architecture, cpu.hypervisor, cpu.virtualized) == (architecture, hypervisor, bool(hypervisor))


def test_an_index_is_not_the_same_cache_on_every_cpu():
    caches = [(2, "Unified", "512K", [1]), (3, "Unified", "4096K", [0, 1])]
    found = cpu_of(trees.machine([[[0], [1]]], caches)).caches
    assert [(cache.level, cache.cpus) for cache in found] == [(2, (1,)), (3, (0, 1))]


def test_uneven_sockets_have_no_cores_per_socket():
    assert cpu_of(trees.machine([[[0], [1]], [[2]]])).cores_per_socket is None


def test_sparse_nodes_without_cpus_or_memory():
    files = trees.machine([[[0], [1]]], nodes={0: [0, 1], 4: [], 250: []})
    del files[f"{NODES}/node4/meminfo"]
    nodes = cpu_of(files).numa_nodes
    assert [(n.id, n.cpus, n.memory_size is None) for n in nodes] == [
        (0, (0, 1), False),
        (4, (), True),
        (250, (), False),
    ]


def test_masks_that_end_in_a_nul():
    files = {path: f"{text}\n\0" if "siblings" in path else text for path, text in trees.server().items()}
    assert handle_of(files).problems == ()


def test_an_arm_host_with_nothing_but_cpuinfo():
    block = "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"
    handle = handle_of({"/proc/cpuinfo": "\n".join(map(block.format, range(2)))})
    (cpu,) = handle.devices
    assert (cpu.name, cpu.thread_count, cpu.usable_cpu_count) == ("Arm Neoverse-N1", 2, 2)
    assert (cpu.socket_count, cpu.total_core_count, cpu.numa_count, cpu.memory_size) == (None,) * 4
    assert "unknown" in handle.problems[0]


def test_a_live_host_without_any_file(tree):
    cpu = detect_live(tree({}), "cpu").cpu
    assert cpu.allowed_cpus == tuple(sorted(os.sched_getaffinity(0)))
    assert cpu.memory_size == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert cpu.socket_count is None


@pytest.mark.parametrize("garbage", ["", "\x00\xff?", "-1", "0-4000000000", "9" * 20000])
def test_a_garbled_file_costs_only_its_own_facts(garbage):
    files = (
        trees.server(1, 2) | trees.cgroup_v2("/", {"cpu.max": "max 1", "memory.max": "max"}) | clocks(1, 1)
    )
    for path in [
        path for path in files if "/cpu1/" not in path and "/cpu3/" not in path and "/cpu2/" not in path
    ]:
        handle = handle_of(files | {path: garbage})
        (cpu,) = handle.devices
        assert (cpu.thread_count, cpu.total_core_count, cpu.socket_count) == (4, 2, 1), path
        assert (cpu.l2_cache_size, cpu.l3_cache_size, len(cpu.core_kinds)) == (1 << 20, 16 << 20, 1), path


def test_limits_are_stated(tree):
    root = tree(trees.server() | {f"{CPUS}/online": "0-4000000000"})
    os.truncate(root / "proc/meminfo", 1 << 40)
    (handle,) = sysdetect.enum_dev_type("cpu", sysroot=root)
    assert "limit of 32 MiB" in handle.problems[0]
    assert "limit of 65536 CPUs" in handle.problems[1]
    assert handle.devices[0].thread_count == 16


def test_a_sysroot_cannot_lead_to_this_host_or_block(tree):
    links = {"/proc/cpuinfo": Path("/proc/cpuinfo"), "/proc/meminfo": Path("../" * 20 + "proc/meminfo")}
    root = tree(trees.machine([[[0]]]) | links | {"/proc/self": Path("/proc/self")})
    os.mkfifo(root / "proc/mounts")
    cpu = sysdetect.detect("cpu", sysroot=root).cpu
    assert (cpu.name, cpu.memory_size, cpu.affinity, cpu.architecture) == (None,) * 4


def test_equal_sized_caches_of_a_hybrid_keep_their_own_ways():
    """Lion Cove's and Skymont's L1 instruction caches both hold 64 KiB."""
    files = trees.machine([[[0], [1]]], [(1, "Instruction", "64K", [cpu]) for cpu in (0, 1)])
    cpu = cpu_of(files | {f"{CPUS}/cpu0/cache/index0/ways_of_associativity": "16"})
    assert [cache.associativity for cache in cpu.caches] == [16, 8]


@pytest.mark.parametrize("level", [2, 3])
def test_each_caches_size_is_read_on_amd(level):
    """As on a Ryzen with stacked cache on one die."""
    files = trees.machine(
        [[[0], [1]]], [(level, "Unified", "98304K", [0]), (level, "Unified", "32768K", [1])]
    )
    files["/proc/cpuinfo"] = files["/proc/cpuinfo"].replace("GenuineIntel", "AuthenticAMD")
    assert [cache.size for cache in cpu_of(files).caches] == [96 << 20, 32 << 20]


@pytest.mark.parametrize("lost", ["shared_cpu_map", "ways_of_associativity"])
def test_a_cache_with_a_missing_file_still_tells_its_line_size_to_the_next(lost):
    files = trees.machine([[[0], [1]]], [(2, "Unified", "1024K", [cpu]) for cpu in (0, 1)])
    del files[f"{CPUS}/cpu0/cache/index0/{lost}"], files[f"{CPUS}/cpu1/cache/index0/coherency_line_size"]
    assert cpu_of(files).caches[-1].line_size == 64
