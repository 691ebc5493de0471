"""Plans without Python at launch: the script under real shells, and the launchers' own forms."""

import json
import os

import pytest

import sysdetect
from support import RECORDINGS, cli, mpich, program, require, run, trees
from support.drivers import install_nvidia
from support.systems import document_of, gpu, with_accelerators

TELL = ("sh", "-c", 'echo "$(taskset -pc $$ | cut -d: -f2)" "$OMP_NUM_THREADS" "${CUDA_VISIBLE_DEVICES-all}"')
STEP = {
    "SLURM_STEP_ID": "0",
    "SLURM_LOCALID": "1",
    "SLURM_STEP_TASKS_PER_NODE": "4(x2),2,3",
    "SLURM_NODEID": "2",
}
FLUX = {"FLUX_TASK_LOCAL_ID": "1", "FLUX_JOB_SIZE": "6", "FLUX_JOB_NNODES": "3"}
TORCH = {"LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "x", "OMP_NUM_THREADS": "1"}


def written(folder, *words):
    (path := folder / "place.sh").write_text(cli(*words, "--format", "sh").stdout)
    path.chmod(0o755)
    return path


@pytest.fixture
def script(tmp_path, monkeypatch):
    require(len(cores := sysdetect.detect("cpu").cpus(one_per_core=True)) >= 2, "two cores")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    install_nvidia(tmp_path, monkeypatch, cards=2)
    reserve = ",".join(map(str, cores[2:])) or "none"
    return written(tmp_path, "plan", 2, "--threads-per-core=1", f"--reserve={reserve}"), cores


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_the_rank_comes_from_any_launcher(script, shell):
    pairs = ("OMPI_COMM_WORLD", "MV2_COMM_WORLD", "JSM_NAMESPACE", "PMI")
    launches = [{f"{name}_LOCAL_RANK": "1", f"{name}_LOCAL_SIZE": "2"} for name in pairs]
    launches += [
        STEP,
        STEP | {"CUDA_VISIBLE_DEVICES": "0,1"},
        FLUX,
        {"PALS_LOCAL_RANKID": "1", "PALS_LOCAL_SIZE": "2"},
    ]
    launches += [STEP | {"SLURM_LOCALID": "0", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"}]
    (path, cores), shell = script, program(shell, shell)

    def told(*words, **variables):
        return run(shell, path, *words, *TELL, env=os.environ | variables).stdout.split()

    for variables in launches:
        assert told(**variables) == [str(cores[1]), "1", "1"], variables
    assert told("--rank", 0, "--ranks", 2, "--", OMP_NUM_THREADS="7") == [str(cores[0]), "7", "0"]
    assert told(**TORCH) == told(**STEP, LOCAL_RANK="1") == [str(cores[1]), "1", "all"]


def test_it_gives_what_run_gives_under_mpich(script, tmp_path):
    show = ("sh", "-c", 'echo $(env | grep -e _SHARE_ -e ^CUDA -e ^OMP_ | sort) "$@"', "sh", "a  'b")
    wrappers = ([written(tmp_path, "plan", 2)], [program("sysdetect", "this package"), "run"])
    of_script, of_run = (sorted(run(mpich(), "-n", 2, *w, *show).stdout.splitlines()) for w in wrappers)
    assert (of_script, len(of_run)) == (of_run, 2)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "made for 2 ranks on a node, and not for 1"),
        (STEP | {"SLURM_NODEID": "1"}, "not for 4"),
        (STEP | {"SLURM_STEP_ID": "4294967291"}, "not for 1"),
        (FLUX | {"FLUX_JOB_SIZE": "7"}, "not for 7 on 3 nodes"),
        (STEP | {"SLURM_JOB_CPUS_PER_NODE": "1(x3)"}, "needs 2 cores of each node, and the job has 1 CPUs"),
        (STEP | {"SLURM_LOCALID": "2"}, "no rank 2 among 2"),
        (STEP | {"CUDA_VISIBLE_DEVICES": "0"}, "needs GPU 1, and has CUDA_VISIBLE_DEVICES=0"),
    ],
)
def test_another_launch_is_refused(script, variables, message):
    result = run(script[0], "echo", "ran", env=os.environ | variables, status=2)
    assert (result.stdout, message in result.stderr) == ("", True)


def test_another_node_is_refused(tmp_path, tree):
    cpu = sysdetect.detect("cpu").cpu
    cores = [[*core.cpus] for core in cpu.cores]
    same = trees.machine([cores], nodes={node.id: node.cpus for node in cpu.numa_nodes})
    card = trees.card("0000:fe:1e.0", vendor=0x1002, driver="amdgpu", class_code=0x038000)
    for files, message in (
        (trees.server(9, 99), "with CPUs 0-1781"),
        (trees.machine([cores], nodes={77: cpu.online_cpus, 78: []}), "NUMA node 77"),
        (same | card | trees.kfd({"location_id": 0xFEF0}), "a GPU at 0000:fe:1e.0"),
    ):
        assert message in run(written(tmp_path, "--sysroot", tree(files), "plan", 1), "true", status=2).stderr
    run(written(tmp_path, "--sysroot", tree(same), "plan", 1), "true")


def test_a_plugins_text_stays_text(tmp_path, tree):
    text = "'\"$(touch x)`touch x` \\\n*"
    sysdetect.detect("cpu").save(file := tmp_path / "s.json")
    document = json.loads(file.read_text())
    with_accelerators(document, acme=[gpu(mask_names={"M": text}), gpu(mask_names={"M": "1"})]).save(file)
    script = written(tmp_path, "--from", file, "plan", 2)
    assert run(script, "--rank", 0, "--ranks", 2, "printenv", "M", cwd=tmp_path).stdout == f"{text}\n"
    assert not (tmp_path / "x").exists()


def test_a_script_names_whole_cards_by_number_for_other_nodes(tmp_path, tree):
    system = ("--sysroot", tree(trees.server() | trees.kfd({}, {})), "plan", 2)
    assert "GPU-abc" in cli(*system, "--json").stdout
    text = written(tmp_path, *system).read_text()
    assert ("GPU-abc" in text, "ROCR_VISIBLE_DEVICES=1\n" in text) == (False, True)


def test_shellcheck_finds_nothing(tmp_path):
    require((xml := RECORDINGS / "hwloc/xe8640-h100x4.xml.gz").exists(), "the machines in ../shared")
    script = written(tmp_path, "--from", xml, "plan", 8, "--nic=nccl", "--memory=prefer")
    run(program("shellcheck", "shellcheck"), "--shell=sh", script)


def test_what_a_form_cannot_hold_goes_to_stderr(tmp_path, tree):
    gpus = [
        gpu(numa_node=n // 2, mask_names={"M": str(n)}, tile_mask_names=[f"{n}.0", f"{n}.1"])
        for n in range(4)
    ]
    with_accelerators(document_of(tree(trees.server())), acme=gpus).save(file := tmp_path / "s.json")

    def printed(ranks, form, *policy):
        result = cli("--from", file, "plan", ranks, "--format", form, *policy)
        return result.stdout.strip(), result.stderr

    assert printed(2, "srun", "--memory=prefer") == (
        "--ntasks-per-node=2 --cpus-per-task=8 --cpu-bind=mask_cpu:f0f,f0f0 --gpu-bind=mask_gpu:0x3,0xc"
        " --mem-bind=prefer,mask_mem:0x1,0x2 --export=ALL,OMP_NUM_THREADS=4",
        "",
    )
    assert printed(8, "pals", "--threads-per-core=1", "--memory=bind") == (
        "--ppn 8 --cpu-bind=list:0:1:2:3:4:5:6:7 --gpu-bind=list:0.0:0.1:1.0:1.1:2.0:2.1:3.0:3.1"
        " --mem-bind=list:0:0:0:0:1:1:1:1 --env OMP_NUM_THREADS=1",
        "",
    )
    assert "--gpu-bind" not in printed(4, "pals")[0]
    assert "cannot set these GPUs, this memory policy" in printed(8, "srun", "--memory=interleave")[1]
    text, notes = printed(2, "rankfile", "--nodes=2")
    assert (text.splitlines()[-1], "cannot set GPUs" in notes) == ("rank 3=+n1 slot=4-7", True)
    assert "exclude each other" in cli("plan", 1, "--json", "--format=sh", status=2).stderr


def test_a_rankfile_counts_cores_as_hwloc_does(tree):
    """This server numbers its CPUs round the sockets."""
    sockets = [[[n, n + 8] for n in range(first, 8, 2)] for first in (0, 1)]
    root = tree(
        trees.machine(
            sockets, nodes={n: [c for core in cores for c in core] for n, cores in enumerate(sockets)}
        )
    )
    lines = cli("--sysroot", root, "plan", 4, "--format=rankfile").stdout.splitlines()
    for share, line in zip(sysdetect.detect(sysroot=root).plan(4).ranks, lines, strict=True):
        ask = ("--input", root, "--physical-output", "--intersect", "pu", f"core:{line.rpartition('=')[2]}")
        assert sorted(map(int, run(program("hwloc-calc", "hwloc"), *ask).stdout.split(","))) == [*share.cpus]


def test_a_launchers_options_hold_only_the_variables_that_all_ranks_share(tree):
    result = cli("--sysroot", tree(trees.server(1, 4)), "plan", 3, "--format=srun")
    assert ("OMP_NUM_THREADS" in result.stdout, "each rank's OMP_NUM_THREADS" in result.stderr) == (
        False,
        True,
    )


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_the_script_runs_under_a_strict_shell(script, shell):
    path, cores = script
    strict = (program(shell, shell), "-eu", path, "--rank", 1, "--ranks", 2)
    assert run(*strict, *TELL).stdout.split() == [str(cores[1]), "1", "1"]
    options = run("env", "SHELLOPTS=nounset", "bash", path, *strict[3:], "printenv", "SHELLOPTS").stdout
    assert "nounset" in options


def test_the_script_tells_torchruns_virtual_ranks_apart(script):
    path, cores = script
    worker = TORCH | {"LOCAL_RANK": "0", "RANK": "3", "WORLD_SIZE": "4", "GROUP_WORLD_SIZE": "2"}
    found = run(path, *TELL, env=os.environ | worker | {"CUDA_VISIBLE_DEVICES": "1"}).stdout
    assert found.split() == [str(cores[1]), "1", "1"]


@pytest.mark.parametrize(
    ("job", "words", "start"),
    [
        ({}, [], "--ntasks-per-node=2 --cpu-bind"),
        ({}, ["--nodes=3"], "--ntasks-per-node=2 --nodes=3 --ntasks=6 --cpu-bind"),
        ({"SLURM_JOB_NUM_NODES": "4"}, [], "--ntasks-per-node=2 --ntasks=8 --cpu-bind"),
        (
            {"SLURM_CPUS_PER_TASK": "2"},
            [],
            "--ntasks-per-node=2 --cpus-per-task=8 --cpu-bind=mask_cpu:101,1010",
        ),
        (
            {"SLURM_TRES_PER_TASK": "cpu=2", "SLURM_JOB_CPUS_PER_NODE": "12(x2)"},
            [],
            "--ntasks-per-node=2 --cpus-per-task=6",
        ),
        ({"SLURM_HINT": "nomultithread"}, [], "--ntasks-per-node=2 --cpu-bind=mask_cpu:1,10 "),
    ],
)
def test_sruns_options_fit_the_job_that_prints_them(job, words, start, tree, monkeypatch):
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    plan = ("--sysroot", tree(trees.server()), "plan", 2, "--cores-per-rank=1", "--format=srun")
    assert cli(*plan, *words).stdout.startswith(start)


def test_options_that_srun_would_refuse_are_not_printed(tree, monkeypatch):
    plan = ("--sysroot", tree(trees.server()), "plan", 3, "--format=srun")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert "unset SLURM_CPUS_PER_TASK" in cli(*plan, status=2).stderr
    monkeypatch.setenv("SLURM_THREADS_PER_CORE", "1")
    assert "the job has 1" in cli(*plan, "--threads-per-core=2", status=2).stderr
