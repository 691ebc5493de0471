"""The recipes in examples/, against the tools that they are for. Needs a package index."""

import json
import math
import os
import runpy
import shutil
import sys

import pytest

import sysdetect
from support import ROOT, program, recording, run, trees
from support.drivers import install_nvidia

pytestmark = [pytest.mark.installs, pytest.mark.xdist_group("recipes")]

EXAMPLES = ROOT / "examples"
# ReFrame's own reader, pointed at a recording; and then ours.
ON_A_RECORDING = """
import glob, json, runpy, sys, sysdetect
from reframe.utility import cpuinfo
settings, root = sys.argv[1:]
ours = runpy.run_path(settings)["processor"](sysdetect.detect("cpu", sysroot=root).cpu)
find = glob.glob
glob.glob = lambda pattern: find(root + pattern if pattern.startswith("/sys") else pattern)
print(json.dumps([cpuinfo._sysfs_topo(), ours]))
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """An environment of their own, as pytest-benchmark brings another module named cpuinfo."""
    folder, uv = tmp_path_factory.mktemp("tools"), program("uv", "uv")
    run(uv, "venv", "--python", sys.executable, folder)
    packages = ("-e", ROOT, "-e", ROOT / "plugins/cuda", "reframe-hpc>=4.10", "pytest-benchmark>=5.1")
    run(uv, "pip", "install", "--python", folder, *packages, cwd=folder)
    return folder / "bin"


def test_pytest_benchmark_finds_the_machine_unchanged(tools, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # pytest-benchmark measures nothing under it.
    shutil.copy(EXAMPLES / "benchmark_machine.py", tmp_path / "conftest.py")
    (tmp_path / "test_sum.py").write_text("def test_sum(benchmark): benchmark(sum, range(9))")

    def warns(*options, table=None):
        install_nvidia(tmp_path, monkeypatch, table)
        result = run(tools / "pytest", "--benchmark-max-time=0.01", *options, cwd=tmp_path)
        return "machine_info is different" in result.stdout + result.stderr

    warns("--benchmark-autosave")
    saved = json.loads(next(tmp_path.glob(".benchmarks/*/*.json")).read_text())["machine_info"]
    assert (saved["cpu"]["thread_count"], saved["gpus"][0]["name"]) == (os.cpu_count(), "NVIDIA H200")
    assert not warns("--benchmark-compare", table={"0.nvmlDeviceGetMemoryInfo.free": 1})
    assert warns("--benchmark-compare", table={"0.nvmlDeviceGetPowerManagementLimit": 500000})


def comparable(description):
    """A mask's leading zeros follow the kernel's limit on CPUs, and ReFrame lists caches as it meets them."""
    if isinstance(description, dict):
        return {name: comparable(value) for name, value in description.items()}
    if isinstance(description, list):
        return sorted(map(comparable, description), key=repr)
    return int(description, 16) if str(description).startswith("0x") else description


def test_reframe_accepts_what_it_would_detect(tools, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, cards=2)
    monkeypatch.setenv("HOME", str(tmp_path))
    reframe = (tools / "reframe", "-C", EXAMPLES / "reframe_settings.py")
    (partition,) = json.loads(run(*reframe, "--show-config=systems/0/partitions", cwd=tmp_path).stdout)
    theirs = json.loads(run(tools / "reframe", "--detect-host-topology", cwd=tmp_path).stdout)
    assert comparable(partition["processor"]) == comparable(theirs)
    assert partition["devices"] == [
        {"type": "gpu", "arch": "sm_90", "model": "NVIDIA H200", "num_devices": 2}
    ]


@pytest.mark.parametrize("name", ["x86_64-epyc_7451", "x86_64-64cpu"])
def test_reframe_agrees_on_a_larger_machine(name, tools):
    command = (
        tools / "python",
        "-c",
        ON_A_RECORDING,
        EXAMPLES / "reframe_settings.py",
        recording("cpu", name),
    )
    theirs, ours = map(comparable, json.loads(run(*command, cwd=tools).stdout))
    assert theirs["num_sockets"] > 1
    assert {name: ours[name] for name in theirs} == theirs


def test_a_pool_and_a_kernel_within_limits(tree):
    example = EXAMPLES / "blocked_kernel.py"
    text = run("taskset", "-c", max(os.sched_getaffinity(0)), sys.executable, example).stdout
    assert "workers=1," in text
    assert float(text.split()[-1]) < 1e-9
    limits = trees.cgroup_v2("/", {"cpu.max": "250000 100000", "memory.max": str(3 << 30)})
    sizes = runpy.run_path(example)["sizes_for"](
        sysdetect.detect("cpu", sysroot=tree(trees.server() | limits))
    )
    # Two threads share 1 MiB of L2, and three matrices fill half of the limit.
    assert sizes == (3, math.isqrt((512 << 10) // 24), 8192)
