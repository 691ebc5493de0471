"""`sysdetect.bind`, and the policy and reports of `run`, on this machine."""

import json
import os
import re
import sys

import pytest

import sysdetect
from support import COMMAND, mpich, program, python, require, run
from support.drivers import build, install_nvidia

RUN = (*COMMAND, "run")
SECOND = {"MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"}
TORCH = {"LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}
HEAD = "import ctypes, json, os, sys, threading, time, sysdetect\n"


@pytest.fixture(autouse=True)
def plan(tmp_path, monkeypatch):
    require(len(sysdetect.detect("cpu").cpus(one_per_core=True)) >= 2, "two cores")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    masks = {"mask:0,1": "01", "mask:0": "0", "mask:1": "1", "needs_init": 1}
    install_nvidia(tmp_path, monkeypatch, masks, cards=2)
    return sysdetect.detect("cpu").plan(2).ranks


def answer(code, before=(), **variables):
    return json.loads(run(*before, sys.executable, "-c", HEAD + code, env=os.environ | variables).stdout)


def test_every_thread_is_bound_and_the_process_keeps_its_name(plan):
    code = """
name = open("/proc/self/comm").read()
thread = threading.Thread(target=time.sleep, args=[60], daemon=True)
thread.start()
share, again = sysdetect.bind(), sysdetect.bind()
assert name == open("/proc/self/comm").read()
assert (again.cpus, again.rank, again.device_indices) == (share.cpus, 1, (0,))
variables = map(os.getenv, ["CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "SYSDETECT_SHARE_RANK"])
print(json.dumps([share.cpus, sorted(os.sched_getaffinity(thread.native_id)), *variables]))"""
    assert answer(code, **SECOND) == [[*plan[1].cpus]] * 2 + ["1", str(plan[1].core_count), "1"]


def test_it_sets_no_variable_but_its_own_and_takes_numpys_integers():
    code = """
import numpy
before = set(os.environ)
sysdetect.bind(rank=numpy.int64(1), ranks=numpy.int64(2))
print(json.dumps(sorted(name for name in set(os.environ) - before if not name.startswith("SYSDETECT_"))))"""
    assert answer(code) == ["CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"]


CUDA = "cuda = ctypes.CDLL('libcuda.so.1')"


@pytest.mark.parametrize(
    ("before", "variables", "mask", "index"),
    [
        ("", SECOND, "1", 0),
        (CUDA, SECOND, "1", 0),
        (f"{CUDA}; cuda.cuInit(0)", SECOND, None, 1),
        (f"{CUDA}; cuda.cuInit(0); os.environ['CUDA_VISIBLE_DEVICES'] = '1'", SECOND, "1", 1),
        ("", TORCH, None, 1),
    ],
)
def test_the_index_is_the_one_that_the_runtime_uses(before, variables, mask, index):
    code = f"""{before}
share = sysdetect.bind()
{CUDA}; cuda.cuInit(0)
cuda.cuDeviceGet(ctypes.byref(device := ctypes.c_int()), share.device_index)
print(json.dumps([os.getenv("CUDA_VISIBLE_DEVICES"), share.device_index, device.value]))"""
    assert answer(code, **variables) == [mask, index, 1]


def test_a_started_runtime_without_the_ranks_gpu_is_refused():
    code = f"{CUDA}; cuda.cuInit(0); del os.environ['CUDA_VISIBLE_DEVICES']; sysdetect.bind()"
    result = python(HEAD + code, env=os.environ | SECOND | {"CUDA_VISIBLE_DEVICES": "0"}, status=1)
    assert "NoDeviceError: cuda has started without this rank's GPU" in result.stderr


def test_a_second_call_with_the_same_rank_cuts_nothing():
    code = "a, b = (sysdetect.bind(rank=1, ranks=2) for _ in 'ab')\n"
    code += "print(json.dumps([a.cpus == b.cpus, b.notes]))"
    assert answer(code) == [True, []]


def test_inside_run_it_tells_the_same_share(plan):
    code = "s = sysdetect.bind(); print(json.dumps([s.rank, s.cpus, s.device_index, s.gpu_names]))"
    assert answer(code, RUN, **TORCH) == [1, [*plan[1].cpus], 1, ["cuda.1"]]


def test_a_loaded_openmp_gets_the_number_of_threads(plan):
    build("sysctl.c")  # GCC brings libgomp.
    code = "omp = ctypes.CDLL('libgomp.so.1'); sysdetect.bind(); print(omp.omp_get_max_threads())"
    assert answer(code, **SECOND) == plan[1].core_count
    assert answer(code, **SECOND, OMP_NUM_THREADS="7") == 7


@pytest.mark.parametrize(("policy", "shown"), [("bind",) * 2, ("prefer", "preferred"), ("interleave",) * 2])
def test_numactl_shows_the_memory_policy(policy, shown, tmp_path):
    show = (program("numactl", "numactl"), "--show")
    require(
        run(show[0], "--localalloc", "true", status=None).returncode == 0, "the right to set a memory policy"
    )
    code = f"{HEAD}sysdetect.bind(memory={policy!r}, cores_per_rank=1); os.execv(sys.argv[1], sys.argv[1:])"
    options = ("--memory", policy, "--cores-per-rank", 1)
    (script := tmp_path / "place.sh").write_text(run(*COMMAND, "plan", 1, *options, "--format=sh").stdout)
    for wrapper in ((*RUN, *options), (sys.executable, "-c", code), ("sh", script)):
        assert run(*wrapper, *show).stdout.startswith(f"policy: {shown}\n")
    assert run(*RUN, *show).stdout.startswith("policy: default\n")


def test_ucx_accepts_the_adapters(tmp_path):
    """The loopback interface stands in for an adapter, as every machine has one."""
    here = sysdetect.detect("cpu")
    port = sysdetect.NetworkAdapter(name="lo", interface="lo", pci_address="0000:01:00.0", is_up=True)
    handle = sysdetect.DeviceType(name="net", devices=(port,), count=1, status="ok", message="")
    sysdetect.System(host=here.host, device_types={**here.device_types, "net": handle}).save(tmp_path / "s")
    ask = (program("ucx_info", "ucx-utils"), "-p", "-u", "t")
    ours = run(*COMMAND, "--from", tmp_path / "s", "run", "--strict", "--nic=ucx", *ask)
    wrong = run("env", "UCX_NET_DEVICES=mlx5_99:1", *ask, status=None)
    assert set(re.findall(r"tcp/(\w+)", ours.stdout)) == {"lo"}
    assert "not available" not in ours.stdout + ours.stderr
    assert "not available" in wrong.stdout + wrong.stderr


def test_openmp_pins_each_thread_where_asked():
    build("sysctl.c")
    code = "print(ctypes.CDLL('libgomp.so.1').omp_get_num_places())"
    cores = len(sysdetect.detect("cpu").cpus(one_per_core=True))
    assert (answer(code, (*RUN, "--pin-threads")), answer(code, RUN)) == (cores, 0)


def test_each_rank_reports_on_stderr(plan):
    result = run(mpich(), "-n", 2, *RUN, "--report", "printenv", "SYSDETECT_SHARE_GPU_NAMES")
    assert sorted(result.stdout.split()) == ["cuda.0", "cuda.1"]
    for share, line in zip(plan, sorted(result.stderr.splitlines()), strict=True):
        assert line.startswith(f"sysdetect: {os.uname().nodename} local rank {share.rank} of 2 ")
        assert f"cores {share.core_count} (CPUs " in line
        assert f"GPUs cuda.{share.rank} 0000:00:0{6 + share.rank}.0; adapters " in line


def test_run_refuses_what_it_cannot_do():
    late = (*COMMAND, "--timeout=0.001", "run")
    assert run(*late, "echo", "ran").stdout == "ran\n"
    strict = run(*late, "--strict", "echo", "ran", status=1)
    assert (strict.stdout, "is not run" in strict.stderr) == ("", True)
    unmet = run(*RUN, "echo", "ran", env=os.environ | {"SYSDETECT_GPUS_PER_RANK": "3"}, status=2)
    assert (unmet.stdout, "need 3, and 2 can be used" in unmet.stderr) == ("", True)


def test_it_leaves_its_mark_in_a_python_without_memfd_create():
    code = "import os, sysdetect; vars(os).pop('memfd_create', None); sysdetect.bind()\n"
    code += "from sysdetect._placement.processes import marked_variables as of; print(of(os.getpid()))"
    assert "SYSDETECT_SHARE_CPUS" in run(sys.executable, "-c", code).stdout


@pytest.mark.parametrize(("policy", "shown"), [("bind", "bind:0"), ("prefer", "prefer (many):0")])
def test_the_kernel_gets_the_right_mode_for_several_nodes(policy, shown):
    """It drops the nodes that this machine lacks."""
    code = f"""from sysdetect._placement.binding import bind_memory
bind_memory(sysdetect.Share(
    rank=0, core_count=1, environment={{}}, memory_policy={policy!r}, memory_nodes=(0, 63)
))
print(json.dumps(open("/proc/self/numa_maps").readline()))"""
    assert f" {shown} " in answer(code)
