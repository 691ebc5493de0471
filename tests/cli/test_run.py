"""`sysdetect run`, alone and under real and made-up launchers."""

import json
import os
import signal
import subprocess
import sys

import pytest

import sysdetect
from support import COMMAND, mpich, program, run
from support.drivers import install_nvidia, logged_processes, uuid_of

# One write, so that two ranks' lines cannot mix.
TELL = (
    sys.executable,
    "-c",
    "import json, os; os.write(1, json.dumps([sorted(os.sched_getaffinity(0)),"
    " *map(os.getenv, ['OMP_NUM_THREADS', 'CUDA_VISIBLE_DEVICES'])]).encode() + b'\\n')",
)
RUN = (*COMMAND, "run")
FIRST, SECOND = (f"GPU-{uuid_of(number)}" for number in range(2))
STEP = {
    "SLURM_STEP_ID": "0",
    "SLURM_LOCALID": "1",
    "SLURM_STEP_TASKS_PER_NODE": "4(x2),2",
    "SLURM_NODEID": "2",
}
TORCH = {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}


@pytest.fixture(autouse=True)
def two_gpus(tmp_path, monkeypatch):
    if len(sysdetect.detect("cpu").cpus(one_per_core=True)) < 2:
        pytest.skip("needs two cores")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    return install_nvidia(tmp_path, monkeypatch, {"mask:0,1": "01", "mask:0": "0"}, cards=2)


def told(*command, **variables):
    result = run(*command, "--", *TELL, env=os.environ | variables)
    return sorted(map(json.loads, result.stdout.splitlines())), result.stderr


def shares(ranks, masks):
    plan = sysdetect.detect("cpu").plan(ranks)
    return [[list(s.cpus), str(s.core_count), mask] for s, mask in zip(plan.ranks, masks, strict=True)]


def test_alone_it_is_rank_0_of_1():
    assert told(*RUN) == (shares(1, [f"{FIRST},{SECOND}"]), "")
    assert told(*RUN, "--keep-gpus", OMP_NUM_THREADS="7")[0][0][1:] == ["7", None]


@pytest.mark.parametrize(
    ("options", "variables", "rank", "mask"),
    [
        (["--rank", 1, "--ranks", 2], TORCH, 1, SECOND),
        ([], STEP, 1, SECOND),
        ([], STEP | {"MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "2"}, 0, FIRST),
        ([], TORCH | {"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 0, None),
        ([], STEP | {"CUDA_VISIBLE_DEVICES": "0,1"}, 1, SECOND),
        ([], STEP | {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_GPUS_PER_TASK": "2"}, 1, "0,1"),
        ([], STEP | {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_TRES_BIND": "gres/gpu:none"}, 1, SECOND),
        ([], STEP | {"CUDA_VISIBLE_DEVICES": "0"}, 1, "0"),
        ([], STEP | {"CUDA_VISIBLE_DEVICES": "0", "SLURM_GPUS_ON_NODE": "1"}, 1, FIRST),
    ],
)
def test_the_innermost_launcher_tells_the_rank(options, variables, rank, mask):
    assert told(*RUN, *options, **variables) == ([shares(2, [mask] * 2)[rank]], "")


@pytest.mark.parametrize(
    ("before", "option", "mask"),
    [("0,1", "-2", SECOND), (None, "-2", SECOND), (None, "2", "0,1"), ("0,1,2,3", "-2", "0,1")],
)
def test_whose_mask_it_is(before, option, mask):
    script = 'shift 2; CUDA_VISIBLE_DEVICES=0,1 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 "$@"; true'
    proxy = ("sh", "-c", script, "hydra_pmi_proxy", "--gpus-per-proc", option)
    assert told(*proxy, *RUN, **({"CUDA_VISIBLE_DEVICES": before} if before else {}))[0][0][2] == mask


def test_only_the_jobs_first_rank_speaks():
    last, step = max(os.sched_getaffinity(0)), STEP | {"SLURM_LOCALID": "0", "SLURM_PROCID": "8"}
    assert told("taskset", "-c", last, *RUN, **step)[1] == ""


def test_a_lone_rank_plans_with_the_gpu_that_it_was_given():
    assert told(*RUN, CUDA_VISIBLE_DEVICES="0")[0] == shares(1, [FIRST])


def test_a_batch_shell_is_no_step():
    assert told(*RUN, **STEP | {"SLURM_STEP_ID": "4294967291"})[0] == shares(1, [f"{FIRST},{SECOND}"])


def test_a_rank_that_was_bound_keeps_its_cpus():
    last = max(os.sched_getaffinity(0))
    found, text = told("taskset", "-c", last, *RUN, **STEP | {"SLURM_LOCALID": "0"})
    assert (found, "pass --cpu-bind=none" in text) == ([[[last], "1", FIRST]], True)
    assert told("taskset", "-c", last, *RUN, **STEP) == ([[[last], "1", SECOND]], "")
    for kind in ("none", "threads,none"):  # The job's own CPUs, which its ranks must divide.
        _, text = told("taskset", "-c", last, *RUN, **STEP | {"SLURM_LOCALID": "0"}, SLURM_CPU_BIND_TYPE=kind)
        assert "share cores" in text


def test_it_becomes_the_command(tmp_path):
    process = subprocess.Popen([*RUN, "sh", "-c", "echo $$; exec sleep 60"], stdout=subprocess.PIPE)
    with process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    show = ("sh", "-c", "grep SigIgn /proc/self/status; ls /proc/self/fd; cat; exit 7")
    assert run(*RUN, *show, input="in", status=7).stdout == run(*show, input="in", status=7).stdout
    for missing in ("no-such-program", ""):
        assert "cannot run" in run(*RUN, missing, status=127).stderr
    assert "Permission denied" in run(*RUN, tmp_path, status=126).stderr
    assert "give both" in run(*RUN, "--rank", 2, "--ranks", 2, "true", status=2).stderr


def test_a_script_needs_no_first_line(tmp_path):
    (script := tmp_path / "script").write_text('echo "$1"; exit 3')
    script.chmod(0o755)
    assert run(*RUN, script, "a b", status=3).stdout == "a b\n"


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_command_keeps_its_locale(locale):
    others = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    assert run(*RUN, "printenv", "LC_CTYPE", env=others | locale, status=None).stdout.split() == [
        *locale.values()
    ]


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        (["--sysroot", "/no/such/folder"], TORCH, "/no/such/folder"),
        (["--timeout", "0.001"], TORCH, "was not detected"),
        ([], TORCH | {"LOCAL_RANK": "2"}, "rank 2 of 2"),
    ],
)
def test_after_a_failure_the_command_runs_unchanged(options, variables, cause):
    found, text = told(*COMMAND, *options, "run", **variables)
    assert found == [[sorted(os.sched_getaffinity(0)), None, None]]
    assert cause in text.partition("the command runs unplaced")[2]


def test_ranks_share_one_probe(two_gpus):
    for rank in range(2):
        told(*RUN, "--rank", rank, "--ranks", 2)
    assert len(logged_processes(two_gpus, "cuInit")) == 1


def test_under_mpich():
    mpiexec = (mpich(), "-n", 2)
    assert told(*mpiexec, *RUN) == (shares(2, [FIRST, SECOND]), "")
    alone, placed = (run(*mpiexec, *wrapper, *COMMAND, "cluster").stdout for wrapper in ((), RUN))
    assert ("sysdetect run" in " ".join(alone.split()), "share" in placed) == (True, False)


def test_under_open_mpi():
    mpiexec = (program("mpiexec.openmpi", "openmpi-bin"), "--allow-run-as-root", "-n", 2)
    assert told(*mpiexec, "--bind-to", "none", *RUN) == (shares(2, [FIRST, SECOND]), "")
    bound, _ = told(*mpiexec, "env")
    found, text = told(*mpiexec, "sh", "-c", '"$@"; true', "sh", *RUN)
    assert found == [[cpus, "1", mask] for (cpus, *_), mask in zip(bound, (FIRST, SECOND), strict=True)]
    assert set(found[0][0]).isdisjoint(found[1][0])
    assert text.count("pass --bind-to none") == 1


@pytest.mark.installs
def test_under_torchrun(tmp_path):
    conda = program("micromamba", "micromamba")
    run(conda, "create", "-y", "-p", tmp_path / "torch", "-c", "conda-forge", "pytorch-cpu", "nomkl")
    torchrun = (tmp_path / "torch/bin/torchrun", "--standalone", "--local-addr=127.0.0.1", "--no-python")
    found, _ = told(*torchrun, "--nproc-per-node=2", *RUN)
    assert found == [[cpus, "1", None] for cpus, *_ in shares(2, [None] * 2)]
