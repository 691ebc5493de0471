"""Choosing devices by their attributes."""

import json

import pytest

from support import cli, trees
from support.systems import document_of, gpu, with_accelerators
from sysdetect import InputError, NoDeviceError, UnknownNameError


@pytest.fixture
def mixed(tree):
    devices = [
        {"name": "Host", "kind": "cpu", "memory_size": 512 << 30, "supports_fp64": True},
        gpu("APU", integrated=True, memory_size=96 << 30, vendor_name="amd", supports_fp64=False),
        gpu(
            "Old",
            memory_size=32 << 30,
            peak_fp32_rate=10**13,
            local_cpus=[0, 1],
            level=[7, 5],
            tags=["a", "b"],
        ),
        gpu(
            "New",
            memory_size=16 << 30,
            peak_fp32_rate=10**14,
            numa_node=1,
            level=[10, 0],
            driver_version="580.9",
        ),
    ]
    return with_accelerators(document_of(tree(trees.server())), acme=devices)


@pytest.mark.parametrize(
    ("conditions", "names"),
    [
        ("", "New Old APU Host"),
        ("supports_fp64=true", "Host"),
        ("memory_size>=16GiB kind=gpu", "New Old APU"),
        ("memory_size>16GiB memory_size<0.1TB", "Old"),
        ("peak_fp32_rate>=50TFLOP/s", "New"),
        ("vendor_name=AMD", "APU"),
        ("kind!=gpu type=ACME", "Host"),
        ("name~ol", "Old"),
        ("level>=8.0", "New"),
        ("level=7.5", "Old"),
        ("driver_version>=580.10 ", ""),
        ("driver_version>=95", "New"),
        ("tags=b", "Old"),
        ("near_cpu=1", "Old"),
        ("near_node=0", "Old"),
        ("near_node=1", "New"),
        ("name=__import__('os').abort()", ""),
    ],
)
def test_select(mixed, conditions, names):
    if names:
        assert [ref.device.name for ref in mixed.select(*conditions.split())] == names.split()
    else:
        with pytest.raises(NoDeviceError):
            mixed.select(*conditions.split())


def test_select_by_keyword_and_an_unknown_rate_is_not_a_low_one():
    system = with_accelerators(
        acme=[gpu("Rated", peak_fp32_rate=1, memory_size=1), gpu("Newer", memory_size=2)]
    )
    assert [str(ref) for ref in system.select(kind="gpu")] == ["acme.1", "acme.0"]


@pytest.mark.parametrize(
    ("condition", "error", "words"),
    [
        ("memory_size", InputError, "quote < and >"),
        ("memory_size=>1", InputError, "cannot read"),
        ("memory_size>=16GHz", InputError, "such as 16GiB"),
        ("memory_size>=1e999999", InputError, "such as 16GiB"),
        ("supports_fp64=maybe", InputError, "true or false"),
        ("name>a", InputError, "no order"),
        ("near_cpu>1", InputError, "near_cpu=NUMBER"),
        ("name=" + "x" * 1000, InputError, "limit of 1000"),
        ("memroy_size>1", UnknownNameError, "'memory_size'"),
        ("type=acne", UnknownNameError, "'acme'"),
    ],
)
def test_a_wrong_condition(mixed, condition, error, words):
    with pytest.raises(error, match=words):
        mixed.select(condition)


def test_the_command_says_why_nothing_matched(mixed, tmp_path):
    mixed.save(path := tmp_path / "s.json")
    reasons = cli("--from", path, "select", "memory_size>1TiB", status=1).stderr
    assert "acme.3 (New): memory_size is 16 GiB, which does not meet memory_size>1TiB" in reasons
    assert "cuda: no NVIDIA GPU" in reasons
    assert json.loads(cli("--from", path, "select", "--json", "name=New").stdout)[0]["index"] == 3
