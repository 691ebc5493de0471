"""The handle API."""

import re
from pathlib import Path

import pytest

import sysdetect
from support import cli, require, trees
from sysdetect import Accelerator, Cpu, DeviceType, get_dev_attr, get_dev_type_attr

PAPI = "PAPI_DEV_ATTR__CPU_"


@pytest.fixture
def cpu(tree):
    files = {path: text for path, text in trees.server().items() if "/node/" not in path}
    (handle,) = sysdetect.enum_dev_type(
        "cpu", sysroot=tree(files | trees.numa({0: range(4), 8: range(4, 16)}))
    )
    return handle


def test_type_attributes(cpu):
    names = ("name", "id", "vendor", "vendor_id", "count", "status", "message")
    assert [get_dev_type_attr(cpu, name) for name in names] == ["cpu", 0, "GenuineIntel", 1, 1, "ok", ""]
    assert get_dev_type_attr(cpu, DeviceType.count) == 1


def test_three_ways_to_ask(cpu):
    keys = (Cpu.l1d_cache_size, "l1d_cache_size", PAPI + "UINT_L1D_CACHE_SIZE")
    assert [get_dev_attr(cpu, 0, key) for key in keys] == [32768] * 3


def test_all_27_papi_names(cpu):
    numbers = {"FAMILY": 6, "MODEL": 85, "STEPPING": 7, "SOCKET_COUNT": 2, "NUMA_COUNT": 2}
    numbers |= {"THREAD_COUNT": 16, "CORE_COUNT": 4}
    for cache, size in {"L1I": 32 << 10, "L1D": 32 << 10, "L2U": 1 << 20, "L3U": 16 << 20}.items():
        figures = {"SIZE": size, "LINE_SIZE": 64, "LINE_COUNT": size // 64, "ASSOC": 8}
        numbers |= {f"{cache}_CACHE_{name}": value for name, value in figures.items()}
    expected = {"CHAR_NAME": ["Example CPU @ 2.50GHz"]} | {f"UINT_{k}": [v] for k, v in numbers.items()}
    expected |= {"UINT_NUMA_MEM_SIZE": [8192, 8192], "UINT_THR_PER_NUMA": [4, 12]}
    expected |= {"UINT_THR_NUMA_AFFINITY": [0] * 4 + [8] * 12}
    assert len(expected) == 27
    for name, values in expected.items():
        assert [get_dev_attr(cpu, index, PAPI + name) for index in range(len(values))] == values
        with pytest.raises(sysdetect.DeviceIndexError):
            get_dev_attr(cpu, len(values), PAPI + name)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda cpu: sysdetect.enum_dev_type("cuad"), "did you mean 'cuda'"),
        (lambda cpu: get_dev_attr(cpu, 0, "sockt_count"), "did you mean 'socket_count'"),
        (lambda cpu: get_dev_attr(cpu, 0, PAPI + "UINT_L2_CACHE_SIZE"), "L2U_CACHE_SIZE"),
        (lambda cpu: get_dev_attr(cpu, 0, "__class__"), "unknown cpu attribute"),
        (lambda cpu: get_dev_attr(cpu, 0, Accelerator.memory_size), "not a key of Cpu"),
        (lambda cpu: get_dev_type_attr(cpu, "cont"), "did you mean 'count'"),
        (lambda cpu: get_dev_attr(cpu, 1, Cpu.name), "the only index is 0"),
        (lambda cpu: get_dev_attr(cpu, -1, "name"), "no index -1"),
        (lambda cpu: get_dev_attr(cpu, "0", "name"), "no index '0'"),
        (lambda cpu: sysdetect.detect("rocm").cpu, "not asked for"),
        (lambda cpu: sysdetect.detect(timeout=float("nan")), "timeout must be above 0"),
    ],
)
def test_a_wrong_question_gets_the_right_one(cpu, ask, message):
    with pytest.raises(sysdetect.SysdetectError, match=message):
        ask(cpu)


def test_papis_names_for_types_and_their_attributes(cpu):
    header = Path("/usr/include/papi.h")
    require(header.exists(), "papi.h (libpapi-dev)")
    names = set(re.findall(r"PAPI_DEV_TYPE_(\w+__\w+)", header.read_text())) - {"ID__MAX_NUM"}
    system = sysdetect.detect("PAPI_DEV_TYPE_ENUM__ALL")
    answers = {
        name: get_dev_type_attr(cpu, f"PAPI_DEV_TYPE_{name}")
        if name.startswith("ATTR")
        else " ".join(handle.name for handle in system.enum_dev_type(f"PAPI_DEV_TYPE_{name}"))
        for name in names
    }
    assert answers == {
        "ATTR__INT_PAPI_ID": 0, "ATTR__INT_VENDOR_ID": 1, "ATTR__CHAR_NAME": "GenuineIntel",
        "ATTR__INT_COUNT": 1,
        "ATTR__CHAR_STATUS": "Device Initialized",
        "ENUM__ALL": "cpu cuda level_zero net npu opencl rocm vulkan", "ENUM__FIRST": "cpu",
        "ENUM__CPU": "cpu", "ENUM__CUDA": "cuda", "ENUM__ROCM": "rocm",
        "ID__CPU": "cpu", "ID__CUDA": "cuda", "ID__ROCM": "rocm",
    }  # fmt: skip
    assert [h.name for h in sysdetect.enum_dev_type("PAPI_DEV_TYPE_ENUM__ROCM", "rocm")] == ["rocm"]
    assert cli("get", "cpu.PAPI_DEV_TYPE_ATTR__INT_COUNT").stdout == "1\n"
