"""`sysdetect run`, alone and under real and made-up launchers."""

import json
import os
import signal
import subprocess
import sys

import pytest

import sysdetect
from support import COMMAND, mpich, opencl, program, require, run, trees, wait_until
from support.drivers import CUDA, install_nvidia, logged_processes, nvidia_answers, write_table
from sysdetect._core.host.tree import Tree
from sysdetect._placement.planner.policy import Policy
from sysdetect._placement.rank import as_rank, detect_as_rank
from sysdetect._placement.threads import count_workers

# One write, so that two ranks' lines cannot mix.
TELL = (
    sys.executable,
    "-c",
    "import json, os; os.write(1, json.dumps([sorted(os.sched_getaffinity(0)),"
    " *map(os.getenv, ['OMP_NUM_THREADS', 'CUDA_VISIBLE_DEVICES'])]).encode() + b'\\n')",
)
RUN = (*COMMAND, "run")
FIRST, SECOND = "01"
STEP = {
    "SLURM_STEP_ID": "0",
    "SLURM_LOCALID": "1",
    "SLURM_STEP_TASKS_PER_NODE": "4(x2),2",
    "SLURM_NODEID": "2",
}
FLUX = {"FLUX_TASK_LOCAL_ID": "1", "FLUX_TASK_RANK": "4", "FLUX_JOB_ID": "f2"}
TORCH = {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}


@pytest.fixture(autouse=True)
def two_gpus(tmp_path, monkeypatch):
    require(len(sysdetect.detect("cpu").cpus(one_per_core=True)) >= 2, "two cores")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    return install_nvidia(tmp_path, monkeypatch, {"mask:0,1": "01", "mask:0": "0", "mask:1": "1"}, cards=2)


def told(*command, **variables):
    result = run(*command, "--", *TELL, env=os.environ | variables)
    return sorted(map(json.loads, result.stdout.splitlines())), result.stderr


def detected_by_run():
    with as_rank({}, None, None, Policy(), False, 15) as own:
        return detect_as_rank(own, 15, 0).device_types


def shares(ranks, masks):
    plan = sysdetect.detect("cpu").plan(ranks)
    return [[list(s.cpus), str(s.core_count), mask] for s, mask in zip(plan.ranks, masks, strict=True)]


def test_alone_it_is_rank_0_of_1():
    assert told(*RUN) == (shares(1, [None]), "")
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
        ([], {"PALS_LOCAL_RANKID": "1", "PALS_LOCAL_SIZE": "2"}, 1, SECOND),
        ([], {"PMI_LOCAL_RANK": "1", "PMI_LOCAL_SIZE": "2"}, 1, SECOND),
        ([], {"JSM_NAMESPACE_LOCAL_RANK": "1", "JSM_NAMESPACE_LOCAL_SIZE": "2"}, 1, SECOND),
        ([], {"MV2_COMM_WORLD_LOCAL_RANK": "1", "MV2_COMM_WORLD_LOCAL_SIZE": "2"}, 1, SECOND),
        ([], FLUX | {"FLUX_JOB_SIZE": "2", "FLUX_JOB_NNODES": "1"}, 1, SECOND),
        ([], {"LOCAL_RANK": "1", "LOCAL_SIZE": "2"}, 1, None),
        (
            [],
            TORCH | {"RANK": "3", "WORLD_SIZE": "4", "GROUP_WORLD_SIZE": "2", "CUDA_VISIBLE_DEVICES": "1"},
            1,
            "1",
        ),
        ([], TORCH | {"RANK": "3", "WORLD_SIZE": "5", "GROUP_WORLD_SIZE": "2"}, 0, None),
        ([], {"LOCAL_RANK": "1", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"}, 1, None),
    ],
)
def test_the_innermost_launcher_tells_the_rank(options, variables, rank, mask):
    assert told(*RUN, *options, **variables) == ([shares(2, [mask] * 2)[rank]], "")


@pytest.mark.parametrize(
    ("before", "option", "mask"),
    [("0,1", "-2", SECOND), (None, "-2", SECOND), (None, "2", "0,1"), ("0,1,2,3", "-2", SECOND)],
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
    assert told(*RUN, **STEP | {"SLURM_STEP_ID": "4294967291"})[0] == shares(1, [None])


def test_a_crays_copies_of_slurms_numbers_start_no_ranks():
    cpus = sorted(os.sched_getaffinity(0))
    step = STEP | {
        "SLURM_CPU_BIND_TYPE": "mask_cpu:",
        "SLURM_CPU_BIND_LIST": f"{1 << cpus[-1]:x},{1 << cpus[0]:x}",
    }
    step |= {"PALS_LOCAL_RANKID": "1", "PMI_LOCAL_RANK": "1", "PMI_LOCAL_SIZE": "2"}
    # Only Slurm's masks tell that the other task has the later CPU, and so the later GPU.
    assert told("taskset", "-c", cpus[0], *RUN, **step) == ([[[cpus[0]], "1", FIRST]], "")


def test_ranks_of_a_task_farm_keep_a_binding_of_their_own():
    line = (
        'for r in 0 1; do taskset -c $((1 - r)) "$0" -m sysdetect run --rank $r --ranks 2 "$@" & done; wait'
    )
    assert told("sh", "-c", line, sys.executable)[0] == [[[0], "1", SECOND], [[1], "1", FIRST]]


@pytest.mark.parametrize(
    ("words", "is_divided"),
    [(["torchrun", "--nproc_per_node", "2"], True), (["/usr/bin/mpirun", "-n", "2"], False)],
)
def test_a_launchers_workers_do_not_each_get_all_threads(words, is_divided):
    cores = sysdetect.detect("cpu").plan(1).ranks[0].core_count
    found = run(*RUN, *RUN, "sh", "-c", 'echo "${OMP_NUM_THREADS-unset}"', *words).stdout
    assert found == (f"{cores // 2}\n" if is_divided else "unset\n")


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("prog --model flux --steps 4", 1),
        ("prog data/parallel out", 1),
        ("prog --mode parallel --backend deepspeed -v", 1),
        ("/usr/bin/parallel prog ::: a b", None),
        ("env A=1 deepspeed --num_gpus 4 train.py", 4),
        ("flux run -n4 prog", None),
        ("accelerate launch train.py", None),
    ],
)
def test_an_ordinary_word_is_a_launcher_only_as_a_command(line, count):
    assert count_workers(line.split()) == count


def test_a_rank_that_was_bound_keeps_its_cpus_and_says_nothing():
    last = max(os.sched_getaffinity(0))
    assert told("taskset", "-c", last, *RUN, **STEP | {"SLURM_LOCALID": "0"}) == ([[[last], "1", FIRST]], "")


@pytest.mark.parametrize(
    "variables",
    [
        {"PALS_LOCAL_RANKID": "1"},
        {"LOCAL_RANK": "1", "WORLD_SIZE": "2"},
        TORCH | {"LOCAL_RANK": "2"},
        TORCH | {"LOCAL_WORLD_SIZE": "9" * 5000},
        FLUX | {"FLUX_TASK_LOCAL_ID": "0", "FLUX_JOB_SIZE": "5", "FLUX_JOB_NNODES": "2"},
    ],
)
def test_one_of_several_whose_place_is_unknown_is_refused(variables):
    refusal = run(*RUN, "echo", "ran", env=os.environ | variables, status=2)
    assert (refusal.stdout, "pass --rank and --ranks" in refusal.stderr) == ("", True)
    # A program that takes the device of LOCAL_RANK must still see it.
    mask = None if variables.get("LOCAL_RANK") == "1" else SECOND
    assert told(*RUN, "--rank", 1, "--ranks", 2, **variables)[0] == shares(2, [mask] * 2)[1:]


def test_a_world_size_alone_is_one_rank_here():
    for variables in (
        {"WORLD_SIZE": "8", "RANK": "3", "LOCAL_RANK": "0"},
        {"PMI_SIZE": "8", "PMI_RANK": "3"},
    ):
        assert told(*RUN, **variables) == (shares(1, [None]), "")


def test_fluxs_task_map_tells_the_local_size(tmp_path):
    # Three tasks on the first node, and two on the second.
    (tmp_path / "flux").write_text('#!/bin/sh\n[ "$*" = "job taskmap f2" ] && echo [[0,1,3,1],[1,1,2,1]]')
    (tmp_path / "flux").chmod(0o755)
    job = FLUX | {"FLUX_JOB_SIZE": "5", "FLUX_JOB_NNODES": "2", "PATH": str(tmp_path)}
    assert told(*RUN, **job) == (shares(2, [FIRST, SECOND])[1:], "")


def test_a_launcher_inside_another():
    outer = {"OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}
    assert told(mpich(), "-n", 2, *RUN, **outer) == (shares(2, [FIRST, SECOND]), "")


def test_only_the_users_own_number_of_threads_stands():
    inner = (*RUN, "--", *RUN, "--rank", 0, "--ranks", 2)
    assert told(*inner)[0] == shares(2, [FIRST, SECOND])[:1]
    assert told(*inner, OMP_NUM_THREADS="7")[0][0][1] == "7"


def test_mvapich_is_kept_from_binding_again():
    variables = os.environ | {"MV2_COMM_WORLD_LOCAL_RANK": "0", "MV2_COMM_WORLD_LOCAL_SIZE": "2"}
    assert run(*RUN, "printenv", "MV2_ENABLE_AFFINITY", env=variables).stdout == "0\n"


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
    ],
)
def test_after_a_failure_the_command_runs_unchanged(options, variables, cause):
    found, text = told(*COMMAND, *options, "run", **variables)
    assert found == [[sorted(os.sched_getaffinity(0)), None, None]]
    assert cause in text.partition("the command runs without placement")[2]


def test_only_the_ranks_of_one_launch_share_a_probe(two_gpus):
    for launches in (1, 2):
        told(mpich(), "-n", 2, *RUN)
        assert len(logged_processes(two_gpus, "cuInit")) == launches


def test_a_rank_that_waits_in_vain_detects_for_itself(tmp_path, monkeypatch):
    log = install_nvidia(tmp_path, monkeypatch, cards=2, libraries=[CUDA], table={"cuInit.does": "hang"})
    first = subprocess.Popen([*COMMAND, "--timeout=60", "run", "--rank=0", "--ranks=2", "true"])
    try:
        wait_until(lambda: logged_processes(log, "cuInit"))
        write_table(tmp_path / "nvidia.table", nvidia_answers(2))
        found = told(*COMMAND, "--timeout", 2, "run", "--rank", 1, "--ranks", 2)
    finally:
        first.kill()
        first.wait()
    assert found == (shares(2, [FIRST, SECOND])[1:], "")


def test_under_mpich():
    mpiexec = (mpich(), "-n", 2)
    assert told(*mpiexec, *RUN) == (shares(2, [FIRST, SECOND]), "")
    alone, placed = (run(*mpiexec, *wrapper, *COMMAND, "cluster").stdout for wrapper in ((), RUN))
    assert ("sysdetect run" in " ".join(alone.split()), "share" in placed) == (True, False)


def test_under_open_mpi():
    mpiexec = (program("mpiexec.openmpi", "openmpi-bin"), "--allow-run-as-root", "-n", 2)
    assert told(*mpiexec, "--bind-to", "none", *RUN) == (shares(2, [FIRST, SECOND]), "")
    assert told(*mpiexec, "sh", "-c", '"$@"; true', "sh", *RUN) == (shares(2, [FIRST, SECOND]), "")


@pytest.mark.installs
def test_under_open_mpi_5(tmp_path):
    run(
        program("micromamba", "micromamba"),
        "create",
        "-y",
        "-p",
        tmp_path / "mpi",
        "-c",
        "conda-forge",
        "openmpi=5",
    )
    mpiexec = (tmp_path / "mpi/bin/mpiexec", "--allow-run-as-root", "-n", 1)
    assert told(*mpiexec, *RUN) == (shares(1, [None]), "")
    assert told(*mpiexec, "--bind-to", "core", *RUN)[0][0][1] == "1"


def test_a_snapshot_serves_only_the_machine_that_it_is_of(tmp_path, tree):
    sysdetect.detect("cpu").save(own := tmp_path / "own.json")
    assert told(*COMMAND, "--from", own, "run", "--rank=1", "--ranks=2") == (shares(2, [None] * 2)[1:], "")
    sysdetect.detect().save(with_gpus := tmp_path / "gpus.json")
    for source, cause in (
        (("--sysroot", tree(trees.server(3))), "other cores"),
        (("--from", with_gpus), "a GPU at"),
    ):
        found, text = told(*COMMAND, *source, "run", "--rank=1", "--ranks=2")
        assert (found, cause in text) == ([[sorted(os.sched_getaffinity(0)), None, None]], True)


@pytest.mark.parametrize("has_render_node", [False, True])
def test_opencl_is_asked_only_for_a_gpu_that_no_native_runtime_has(has_render_node, tmp_path, monkeypatch):
    opencl.register(tmp_path, monkeypatch, mali=opencl.standin(tmp_path, monkeypatch, opencl.device("Mali")))
    monkeypatch.setattr(
        "sysdetect._placement.rank._FILES_OF_GPUS_OFF_THE_BUS", [str(tmp_path)] * has_render_node
    )
    assert "opencl" not in detected_by_run()
    monkeypatch.delenv("LD_LIBRARY_PATH")
    if sysdetect.detect().host.pci_cards == ():
        types = detected_by_run()
        assert ("opencl" in types and types["opencl"].devices[0].name == "Mali") == has_render_node


@pytest.mark.parametrize("class_code", [0x030000, 0x030200])
def test_opencl_is_asked_for_the_card_of_a_maker_without_a_plugin(class_code, tree, monkeypatch):
    root = tree(
        trees.server() | trees.card("0000:00:06.0") | trees.card("0000:03:00.0", 0x1ED5, "mtgpu", class_code)
    )
    monkeypatch.setattr("sysdetect._placement.rank.Tree", lambda: Tree(root))
    assert "opencl" in detected_by_run()
