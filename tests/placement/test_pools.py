"""Real pools of processes, under each start method."""

import json
import os
import re
import sys

import pytest

import sysdetect
from support import ROOT, require, run
from support.drivers import install_nvidia
from support.launchers import LAUNCHERS, XE8640
from sysdetect.plugin import parse_cpu_list

PROGRAM = """
import json, multiprocessing, os, sys, time
from concurrent.futures import ProcessPoolExecutor
import sysdetect

def tell(_):
    share = sysdetect.bind()
    time.sleep(0.05)
    assert set(share.cpus) == os.sched_getaffinity(0)
    return os.getpid(), [share.rank, share.cpus, os.environ["CUDA_VISIBLE_DEVICES"], share.device_index]

def until_both_have_answered(run):
    told = {}
    while len({rank for rank, *_ in told.values()}) < 2:
        told.update(run(tell, range(6)))
    return list(told.values())

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    %s
"""
POOLS = {
    "multiprocessing": "pool = context.Pool(2, sysdetect.pool_initializer(2), maxtasksperchild=1)",
    "futures": "pool = ProcessPoolExecutor(2, context, sysdetect.pool_initializer(2))",
    "loky": "import loky; pool = loky.get_reusable_executor(2, initializer=sysdetect.pool_initializer(2))",
}
ASK = "print(json.dumps(until_both_have_answered(pool.map)))"


@pytest.fixture
def shares(tmp_path, monkeypatch):
    require(len(sysdetect.detect("cpu").cpus(one_per_core=True)) >= 2, "two cores")
    install_nvidia(tmp_path, monkeypatch, {"mask:1,0": "10"}, cards=2)
    return sysdetect.detect("cpu").plan(2).ranks


@pytest.fixture
def program(tmp_path):
    def start(method, *lines, **options):
        (path := tmp_path / "program.py").write_text(PROGRAM % "; ".join(lines))
        return run(sys.executable, path, method, timeout=120, **options)

    return start


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("loky", "spawn"),
        *((kind, m) for kind in ("multiprocessing", "futures") for m in ("fork", "forkserver", "spawn")),
    ],
)
def test_each_worker_and_its_replacements_have_one_share(kind, method, shares, program):
    told = json.loads(program(method, POOLS[kind], ASK).stdout)
    expected = [[rank, list(share.cpus), str(rank), 0] for rank, share in enumerate(shares)]
    assert [each for each in told if each not in expected] == []
    assert len(told) > 2 or kind != "multiprocessing"


def test_the_workers_divide_the_mask_that_the_parent_has_set(shares, program):
    mask = "os.environ['CUDA_VISIBLE_DEVICES'] = '1,0'"
    told = json.loads(program("forkserver", mask, POOLS["futures"], ASK).stdout)
    assert sorted(entry for _, _, entry, _ in told) == ["0", "1"]


@pytest.mark.parametrize("variables", [{}, {"MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "1"}])
@pytest.mark.parametrize("pool", ["context.Pool(2)", "ProcessPoolExecutor(2, context)"])
def test_bind_is_refused_in_a_worker_without_a_rank_of_its_own(pool, variables, shares, program):
    result = program("fork", f"pool = {pool}", ASK, status=1, env=os.environ | variables)
    assert "initializer=sysdetect.pool_initializer(workers)" in result.stderr


def test_a_plain_child_process_may_still_bind(shares, program):
    program(
        "fork",
        "child = context.Process(target=sysdetect.bind)",
        "child.start()",
        "child.join()",
        "sys.exit(child.exitcode)",
    )


def test_a_wrong_call_fails_in_the_parent_and_leaves_no_file(shares, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for workers, policy, text in (
        (0, {}, "1 to"),
        (2, {"gpus_per_rank": 2}, "GPU"),
        (2, {"cores": 1}, "cores"),
    ):
        with pytest.raises((sysdetect.SysdetectError, TypeError), match=text):
            sysdetect.pool_initializer(workers, **policy)
    with pytest.raises(sysdetect.InputError, match="threads"):
        sysdetect.pool_initializer(2)()
    assert list(tmp_path.glob("sysdetect-pool-*")) == []


def test_the_example(shares):
    assert re.findall(r"GPUs (.*)", run(sys.executable, ROOT / "examples/gpu_pool.py").stdout) == [
        "cuda.0",
        "cuda.1",
    ]


@pytest.mark.installs
def test_the_example_on_the_simulated_server():
    require(LAUNCHERS.exists() and os.geteuid() == 0, "root, and the scripts in ../shared/launchers")
    command = (LAUNCHERS / "big_node.sh", sys.executable, ROOT / "examples/gpu_pool.py")
    output = run(*command, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}).stdout
    workers = [
        (parse_cpu_list(cpus), int(gpu)) for cpus, gpu in re.findall(r"CPUs (\S+), GPUs cuda.(\d)", output)
    ]
    assert sorted(gpu for _, gpu in workers) == [0, 1, 2, 3]
    assert sorted(cpu for cpus, _ in workers for cpu in cpus) == list(range(224))
    assert all(set(XE8640.near[gpu]) <= set(cpus) for cpus, gpu in workers), output
