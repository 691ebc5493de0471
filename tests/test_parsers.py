"""Every parser of ours: any text gives a value or a clear refusal, in time linear in its length."""

import contextlib
import struct

import pytest
from hypothesis import given, settings, strategies as st

from support import COMMAND, run, trees
from support.systems import gpu, with_accelerators
from sysdetect import InputError, NoDeviceError, UnknownNameError
from sysdetect._core.base.cpu_list import format_ranges
from sysdetect._core.base.text import humanize
from sysdetect._queries.conditions import parse_quantity
from sysdetect.plugin import PciAddress, parse_cpu_list
from sysdetect.testing import detect_with
from sysdetect_opencl._queries import DEVICE_QUERIES, PLATFORM_QUERIES

A = "0000:01:00.0"
MOUNT = "30 20 0:29 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw"
ARM = "processor : 0\nFeatures : asimd\nCPU implementer : 0x41\nCPU architecture: 8\nCPU part : 0xd0c\n"
LIMITS = {"cpu.max": "1 1", "memory.max": "4096", "cpuset.cpus.effective": "0", "memory.stat": "a 1"}
SAMPLES = {
    "cpu": trees.server(1, 1)
    | trees.cgroup_v2("/", LIMITS)
    | {"/proc/self/mountinfo": MOUNT, "/proc/cpuinfo": ARM, "/proc/self/status": "Cpus_allowed_list: 0"},
    "cuda": trees.card(A, numa_node=0, local_cpulist="0", current_link_width=16)
    | {
        "/proc/driver/nvidia/version": "NVRM version: Module  550.54.15  (builder@host)",
        f"/proc/driver/nvidia/gpus/{A}/information": "Model: Example\nGPU UUID: GPU-12",
        "/proc/self/environ": "CUDA_VISIBLE_DEVICES=0,GPU-12\0",
    },
    "rocm": trees.kfd({}) | {"/proc/self/environ": "ROCR_VISIBLE_DEVICES=0\0HIP_VISIBLE_DEVICES=GPU-abc1\0"},
    "opencl": {"/etc/OpenCL/vendors/a.icd": "liba.so"},
}
pieces = st.sampled_from(["-", ",", ":", " ", "\n", "0", "9" * 30, "0x", "max", "\0"]) | st.text(max_size=2)


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=80)
@given(data=st.data())
def test_a_file_that_is_damaged_anywhere_fails_no_plugin(name, data):
    files = SAMPLES[name]
    path = data.draw(st.sampled_from([path for path, text in files.items() if isinstance(text, str)]))
    start, end = sorted(data.draw(st.integers(0, len(files[path]))) for _ in range(2))
    text = files[path][:start] + "".join(data.draw(st.lists(pieces, max_size=3))) + files[path][end:]
    handle = detect_with(f"sysdetect_{name}", files | {path: text})
    assert handle.status not in ("failed", "timed_out"), handle.message
    assert not [problem for problem in handle.problems if "wrong type" in problem]


@pytest.mark.parametrize("run_of", [" ", "\n", "(@", "1", "Model:\t", "CPU implementer : 0x41 ", "a/"])
@pytest.mark.thorough
def test_huge_lines_meet_the_deadline(tree, tmp_path, run_of):
    """The deadline's contract, and no measure of speed: a quadratic parser would take hours."""
    tail = run_of * (1_000_000 // len(run_of))
    files = SAMPLES["cpu"] | SAMPLES["rocm"] | SAMPLES["cuda"]
    for path in [path for path in files if path.startswith("/proc") or path.endswith("properties")]:
        files[path] += f"{tail}\nprocessor{tail}x\nModel:{tail}"
    run("timeout", 60, *COMMAND, "--sysroot", tree(files), "capture", tmp_path / "c.tar.gz")
    assert detect_with("sysdetect_cpu", files).status == "ok"


@pytest.mark.parametrize(
    "path", ["/proc/cpuinfo", "/proc/mounts", "/proc/self/mountinfo", "/proc/self/cgroup"]
)
@pytest.mark.parametrize("garbage", ["garbage", "a: \0\0"])
def test_a_garbled_table_is_named(path, garbage):
    handle = detect_with("sysdetect_cpu", trees.server(1, 1) | {path: garbage})
    assert [problem for problem in handle.problems if f"{path} is garbled" in problem]


@given(st.sets(st.integers(0, 300)))
def test_cpu_lists_round_trip(cpus):
    assert parse_cpu_list(format_ranges(cpus)) == tuple(sorted(cpus))


@given(st.tuples(*(st.integers(0, most) for most in (0xFFFFF, 0xFF, 0x1F, 7))), st.text())
def test_pci_addresses_round_trip(numbers, text):
    assert PciAddress.parse(str(PciAddress(*numbers)).upper()) == numbers
    assert PciAddress.parse(f"{text}!") is None


@given(st.integers(1, 10**17), st.sampled_from(["bytes", "hertz", "bytes/s", "flop/s"]))
def test_a_quantity_reads_back_as_it_is_shown(value, unit):
    assert parse_quantity(humanize(value, unit), unit) == pytest.approx(value, rel=1e-3)


@given(
    st.sampled_from(
        ["name", "memory_size", "local_cpus", "driver_version", "integrated", "near_cpu", "level"]
    ),
    st.sampled_from(["=", "!=", "<", ">=", "~", ""]),
    st.lists(pieces, max_size=4).map("".join),
)
def test_any_condition_is_answered_or_refused(name, relation, value):
    device = gpu(memory_size=1, local_cpus=[0], driver_version="1.0", integrated=False, level=[1, 0])
    with contextlib.suppress(InputError, NoDeviceError, UnknownNameError):
        assert len(with_accelerators(acme=[device]).select(name + relation + value)) == 1


@given(
    st.binary(max_size=70)
    | st.sampled_from([4, 8, 16, 24, 68]).flatmap(lambda n: st.binary(min_size=n, max_size=n))
)
def test_any_opencl_answer_is_plain_data_or_refused(data):
    tables = (*PLATFORM_QUERIES.values(), *DEVICE_QUERIES.values())
    for decode in {decode for rows in tables for _, decode in rows.values()}:
        with contextlib.suppress(ValueError, struct.error):
            assert isinstance(decode(data), str | int | tuple)
