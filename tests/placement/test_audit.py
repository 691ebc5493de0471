"""`sysdetect audit` on real processes, and its checks on made-up ones."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

import sysdetect
from support import cli, require, trees
from support.drivers import install_nvidia
from support.systems import document_of, gpu, with_accelerators
from sysdetect._placement.audit.checks import AuditScope, Running, check_placement
from sysdetect._placement.audit.watching import memory_of

# Hashing lets go of the interpreter's lock, so these threads really run.
PROGRAM = """import hashlib, sys, threading, time, sysdetect
def spin():
    while True: hashlib.sha256(bytes(1 << 26)).digest()
for work in [spin] * {busy} + [lambda: time.sleep(99)] * 5:
    threading.Thread(target=work, daemon=True).start()
{code}
print(flush=True); sys.stdin.read()"""


@pytest.fixture
def start(monkeypatch):
    require({0, 1} <= {*sysdetect.detect("cpu").cpus(one_per_core=True)}, "CPUs 0 and 1, as two cores")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def start(cpus, busy=0, code="", **variables):
        command = ["taskset", "-c", cpus, sys.executable, "-c", PROGRAM.format(busy=busy, code=code)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(command, env=os.environ | variables, **pipes))
        stack.callback(process.kill)
        process.stdout.readline()
        return process.pid

    with contextlib.ExitStack() as stack:
        yield start


def audited(*pids, before=()):
    result = cli(*before, "audit", *pids, "--json", status=None)
    found = json.loads(result.stdout)
    faults = [finding["summary"] for finding in found["findings"] if finding["is_fault"]]
    assert result.exit_code == bool(faults)
    return found["processes"], faults


def test_shared_cores_are_a_fault_only_beside_idle_ones(start):
    first, second, third = start("0"), start("1"), start("0")
    processes, faults = audited(first, second, first)
    assert ([(p["cpus"], p["thread_count"], p["busy_thread_count"]) for p in processes], faults) == (
        [([0], 6, 0), ([1], 6, 0)],
        [],
    )
    assert sum(processes[0]["memory"].values()) > 1 << 20
    assert audited(first, third)[1] == ["processes share cores while others are idle"]
    assert f"{first}  " in cli("audit", first, third, status=1).stdout


def test_only_threads_that_work_or_are_asked_for_count(start):
    crowded = ["processes have more threads than CPUs"]
    assert audited(start("0", OMP_NUM_THREADS="4"))[1] == crowded
    assert audited(start("1", busy=1))[1] == []
    assert audited(start("0", busy=3))[1] == crowded


def test_processes_that_crowd_their_cpus_only_together(start):
    pids = [start("0,1", busy=2) for _ in range(2)]
    assert (audited(pids[0])[1], audited(*pids)[1]) == ([], ["processes have more threads than CPUs"])


def test_cpus_that_slurm_did_not_give_the_job_are_not_idle(start):
    for step in (
        {"SLURM_CPU_BIND_TYPE": "mask_cpu:", "SLURM_CPU_BIND_LIST": "0x1"},
        {"SLURM_CPUS_ON_NODE": "1"},
    ):
        assert audited(start("0", **step), start("0", **step))[1] == []


def test_under_a_device_cgroup_only_run_tells_a_tasks_gpu(start, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, cards=2)
    step = {"CUDA_VISIBLE_DEVICES": "0", "SLURM_STEP_GPUS": "0", "SLURM_GPUS_ON_NODE": "2"}
    pids = start("0", **step), start("1", **step, SYSDETECT_SHARE_GPUS="0000:00:07.0")
    processes, faults = audited(*pids)
    assert ([process["gpus"] for process in processes], faults) == ([None, ["cuda.1"]], [])
    without_cgroup = start("1", **step | {"CUDA_VISIBLE_DEVICES": "1", "SLURM_STEP_GPUS": "1"})
    assert [process["gpus"] for process in audited(pids[0], without_cgroup)[0]] == [["cuda.0"], ["cuda.1"]]


def test_a_process_that_has_ended_costs_only_its_row(start):
    found = json.loads(cli("audit", (1 << 31) - 1, pid := start("0"), "--json").stdout)
    assert [process["pid"] for process in found["processes"]] == [pid]
    assert [finding["evidence"] for finding in found["findings"]] == ["there is no process 2147483647"]


def test_a_job_without_cpus_on_its_gpus_socket_is_not_to_blame(tree):
    scope = AuditScope(sysdetect.detect("cpu", sysroot=tree(trees.server())).cpu, {"a": (4,)}, ())
    for cpuset, is_fault in (((0, 1), False), ((0, 4), True)):
        (finding,) = check_placement(scope, [Running(0, (0,), cpuset, ("a",))])
        assert finding.is_fault == is_fault


def test_gpus_follow_from_masks_ranks_and_bind(start, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"mask:0": "0", "mask:1": "1"}, cards=2)
    first, second = (start(cpu, CUDA_VISIBLE_DEVICES="0") for cpu in "01")
    others = [
        start("1", LOCAL_RANK="1"),
        start("0,1", code="sysdetect.bind(rank=1, ranks=2)"),
        start("1", CUDA_VISIBLE_DEVICES="0", SLURM_STEP_GPUS="1"),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # The auditor's own mask hides nothing from it.
    assert audited(first, second)[1] == ["processes share a GPU while others are idle"]
    assert [process["gpus"] for process in audited(first, *others)[0]] == [["cuda.0"], *[["cuda.1"]] * 3]
    of_one_gpu = [start(cpu, CUDA_VISIBLE_DEVICES="0", SLURM_GPUS_ON_NODE="1") for cpu in "01"]
    assert audited(*of_one_gpu)[1] == []


def test_a_mask_within_its_steps_gpus_counts_the_nodes(start, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, cards=3)
    (process,), _ = audited(start("0", CUDA_VISIBLE_DEVICES="1", SLURM_STEP_GPUS="1,2"))
    assert process["gpus"] == ["cuda.1"]


def test_the_driver_tells_where_processes_without_a_mask_compute(start, tmp_path, monkeypatch):
    pids = start("0"), start("1")
    install_nvidia(tmp_path, monkeypatch, cards=2)
    assert audited(*pids)[1] == []
    install_nvidia(tmp_path, monkeypatch, {"1.processes": f"{pids[0]} {pids[1]}"}, cards=2)
    processes, faults = audited(*pids)
    assert ([p["gpus"] for p in processes], len(faults)) == ([["cuda.1"]] * 2, 1)


def test_a_gpu_and_memory_on_another_socket(start, tree, tmp_path):
    """Real processes, judged as if each of two CPUs were a socket."""
    require(len(sysdetect.detect("cpu").cpu.numa_nodes) == 1, "all memory on node 0")
    files = trees.machine([[[0]], [[1]]], nodes={0: [0], 1: [1]})
    gpus = [gpu(numa_node=node, mask_names={"M": str(node)}) for node in (0, 1)]
    with_accelerators(document_of(tree(files)), acme=gpus).save(tmp_path / "s.json")
    before = ("--from", tmp_path / "s.json")
    assert audited(start("0", M="0"), before=before)[1] == []
    assert audited(start("0", M="1"), before=before)[1] == ["processes have their GPUs on another socket"]
    assert audited(start("1", M="1"), before=before)[1] == ["processes have their memory on another socket"]


def test_a_process_that_is_not_there():
    assert "there is no process 2147483647" in cli("audit", (1 << 31) - 1, status=2).stderr


def test_only_private_memory_counts_in_pages_of_any_size():
    text = """00400000 default file=/bin/a mapped=9 N1=9 kernelpagesize_kB=4
00600000 bind:0-1 heap anon=3 dirty=3 N0=1 N1=2 kernelpagesize_kB=4
7f000000 prefer (many):0-1 file=/anon_hugepage\\040(deleted) huge anon=1 N1=1 kernelpagesize_kB=2048
7f200000 interleave:0-1 anon=2 dirty=2 N0=1 N1=1 kernelpagesize_kB=4
7f400000 default"""
    assert memory_of(text) == ({0: 4096, 1: 8192 + (2 << 20)}, {0: 4096, 1: 4096})


@pytest.mark.parametrize(
    ("cpus", "cpuset", "faults"),
    [((0, 1), (), []), ((0, 4), (), [True]), ((0, 4), (0, 4), [False])],
)
def test_smt_siblings_are_one_core_and_other_jobs_cores_are_not_idle(tree, cpus, cpuset, faults):
    cpu = sysdetect.detect("cpu", sysroot=tree(trees.server(1, 4))).cpu
    running = [Running(number, (number,), cpuset) for number in cpus]
    assert [finding.is_fault for finding in check_placement(AuditScope(cpu, {}, ()), running)] == faults


def test_a_neighbouring_node_will_do_once_the_gpus_own_is_taken(tree):
    files = trees.machine([[[0], [1]]], nodes={0: [0], 1: [1]})
    node = AuditScope(sysdetect.detect("cpu", sysroot=tree(files)).cpu, {"a": (0,)}, ["a"])
    near, far = (Running(number, (number,), gpus=("a",)) for number in (0, 1))
    assert list(check_placement(node, [near, far])) == []
    assert [finding.summary for finding in check_placement(node, [far])] == [
        "processes sit far from their GPUs"
    ]


@pytest.mark.parametrize(
    ("first", "second", "is_far"), [((1,), (2,), True), ((0,), (1,), False), ((), (1,), False)]
)
def test_a_process_is_far_only_if_each_of_its_gpus_is_known_to_be(first, second, is_far):
    node = AuditScope(sysdetect.Cpu(), {"a": first, "b": second}, ())
    assert any(check_placement(node, [Running(0, (0,), gpus=("a", "b"))])) == is_far
