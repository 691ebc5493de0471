"""Many nodes: from snapshots, and under a real mpiexec."""

import json
import os
import select
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest

from support import COMMAND, cli, program, require, run, trees
from support.drivers import h200, install_nvidia, logged_processes
from support.systems import document_of, gpu, with_accelerators
from sysdetect.cluster import from_files


@pytest.fixture
def mpiexec():
    require(find_spec("mpi4py"), "mpi4py (the tools group)")
    return program("mpiexec", "the tools group")


@pytest.fixture
def node(tree, tmp_path):
    def save(name, gpus=2, driver="1", memory_kib=16 << 20, hostname=None):
        document = document_of(tree(trees.server(1, 1, memory_kib=memory_kib)))
        document["host"]["hostname"] = hostname
        devices = [gpu(uuid=f"{name}-{n}", driver_version=driver) for n in range(gpus)]
        with_accelerators(document, acme=devices).save(path := tmp_path / f"{name}.json")
        return path

    return save


def in_turn(*commands):
    """mpiexec's arguments for one rank of each command."""
    return [word for command in commands for word in (":", "-n", 1, *command)][1:]


def test_files_are_grouped_and_outliers_explained(node, tmp_path):
    files = [node("n09", gpus=1), *(node(f"n{n:02}", memory_kib=(16 << 20) - n) for n in (1, 2, 3, 5))]
    files += [node("n10", memory_kib=8 << 20), node("n11", driver="2")]
    assert cli("cluster", *files, status=1).stdout.split("\n\n") == [
        "7 nodes in 4 groups",
        "Majority  4 nodes: n[01-03,05]\n  Example CPU @ 2.50GHz, 2 threads, 16 GiB, 2 x GPU",
        "Outlier  1 node: n09\n  acme.count: 2 -> 1; gone: GPU",
        "Outlier  1 node: n10\n  cpu.memory_size: 16 GiB -> 8 GiB\n"
        "  cpu.numa_nodes.0.memory_size: 16 GiB -> 8 GiB",
        "Outlier  1 node: n11\n  acme.*.driver_version: 1 -> 2 (2 times); on GPU\n",
    ]
    assert len(json.loads(cli("cluster", "--json", *files[1:5]).stdout)["groups"]) == 1


def test_memory_is_grouped_by_nearness_and_not_by_rounding(node):
    sizes = {"a": (250 << 20) - 1024, "b": (250 << 20) + 1024, "c": 1511 << 20, "lost a DIMM": 1495 << 20}
    groups = from_files(node(name, memory_kib=size) for name, size in sizes.items()).groups
    assert [group.nodes for group in groups] == [("a", "b"), ("c",), ("lost a DIMM",)]


def test_host_names_serve_unless_they_repeat(node):
    for hostnames, names in ((("x", "y"), ("x", "y")), (("x", "x"), ("a", "b"))):
        assert (
            from_files(node(file, hostname=h) for file, h in zip("ab", hostnames, strict=True))
            .groups[0]
            .nodes
            == names
        )


def test_an_unreadable_file_is_a_row(node, tmp_path):
    (tmp_path / "dead.json").write_text("")
    result = cli("cluster", node("a"), tmp_path / "dead.json", status=2)
    assert "Alike  1 node: a" in result.stdout
    assert "Failed  dead" in result.stdout
    assert "dead.json: it is empty" in result.stderr


def test_without_mpi4py(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    message = cli("cluster", status=2).stderr
    assert (message.count("\n"), "pip install mpi4py" in message) == (1, True)


def test_mpi4py_without_a_library_is_refused_with_its_first_line(tmp_path):
    (tmp_path / "mpi4py.py").write_text(
        'raise RuntimeError("cannot load MPI library\\nlibmpi.so.12: no file")'
    )
    refusal = run(*COMMAND, "cluster", env=os.environ | {"PYTHONPATH": str(tmp_path)}, status=2).stderr
    assert "an MPI library (cannot load MPI library); run: pip install mpi4py" in refusal


def test_four_ranks_probe_their_node_once(mpiexec, tmp_path, monkeypatch):
    log = install_nvidia(tmp_path, monkeypatch)
    report = json.loads(run(mpiexec, "-n", 4, *COMMAND, "cluster", "--json").stdout)
    assert [group["nodes"] for group in report["groups"]] == [[os.uname().nodename]]
    assert [(gpu["name"], gpu["ranks"]) for gpu in report["gpus"]] == [("NVIDIA H200", [0, 1, 2, 3])]
    assert "ranks 0-3 share the cores" in report["findings"][0]["evidence"]
    assert len(logged_processes(log, "cuInit")) == 1


def test_a_planted_outlier_and_a_failed_node(mpiexec, tree, tmp_path):
    roots = [tree(trees.server() | trees.kfd(*[{}] * gpus)) for gpus in (2, 2, 1)] + [tmp_path / "gone"]
    commands = [(*COMMAND, "--sysroot", root, "cluster") for root in roots]
    output = run(mpiexec, *in_turn(*commands), status=1).stdout
    assert output.startswith("4 nodes in 2 groups, 4 ranks\n")
    assert f"Outlier  1 node: {roots[2].name}\n  rocm.count: 2 -> 1; gone: gfx90a at 0000:02:00.0\n" in output
    assert "Failed  gone\n  the sysroot" in output


def test_ranks_with_masks_and_bindings(mpiexec, tmp_path, monkeypatch):
    cpus = sorted(os.sched_getaffinity(0))
    require(len(cpus) > 1, "two CPUs")
    near_first = h200(1, **{"nvmlDeviceGetCpuAffinity(1)": 1 << cpus[0]}, cuDeviceGetPCIBusId="0000:FE:07.0")
    log = install_nvidia(tmp_path, monkeypatch, {"mask:0": "0", "mask:1": "1"} | near_first, cards=2)
    ranks = [
        ("env", f"CUDA_VISIBLE_DEVICES={mask}", "taskset", "-c", cpu, *COMMAND, "cluster", "--json")
        for mask, cpu in ((0, cpus[0]), (1, cpus[0]), (1, cpus[-1]))
    ]
    report = json.loads(run(mpiexec, *in_turn(*ranks)).stdout)
    assert "2 x NVIDIA H200" in report["groups"][0]["description"]
    assert [gpu["ranks"] for gpu in report["gpus"]] == [[0], [1, 2]]
    assert [rank["cpus"] for rank in report["ranks"]] == [cpus[:1], cpus[:1], cpus[-1:]]
    sharing, far = report["findings"]
    assert (sharing["summary"], "rank 2 runs on" in far["evidence"]) == ("ranks share cores", True)
    assert len(logged_processes(log, "cuInit")) == 1 + 2 * 2  # Under a mask it is also asked without.


def test_a_hung_probe_is_a_row_and_every_rank_gets_the_report(mpiexec, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "hang"})
    code = """if True:
        from mpi4py import MPI
        from sysdetect.cluster import gather
        report = gather(MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2), timeout=2)
        results = MPI.COMM_WORLD.gather((len(report.ranks), report.failures[0].device_type))
        results and print(results)
    """
    assert run(mpiexec, "-n", 4, sys.executable, "-c", code).stdout == f"{[(2, 'cuda')] * 4}\n"


def test_ranks_with_one_mask_but_other_device_files_each_ask(mpiexec, tmp_path, monkeypatch):
    log = install_nvidia(tmp_path, monkeypatch, {"mask:0": "0"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    code = """if True:
        import os
        from mpi4py import MPI
        from sysdetect.cluster import gather
        may_open = os.access  # Root is never refused.
        if MPI.COMM_WORLD.rank == 1:
            os.access = lambda path, mode: path != "/dev/zero" and may_open(path, mode)
        gather(MPI.COMM_WORLD)
    """
    run(mpiexec, "-n", 3, sys.executable, "-c", code)
    assert len(logged_processes(log, "cuInit")) == 1 + 2 * 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('"$@" --timeout 0 cluster', "rank 1: the timeout"),
        ('mkdir gone; cd gone; rmdir ../gone; "$@" --sysroot ../r cluster', "a folder that is gone"),
        ('"$@" cluster --nonesuch 5', "No such option"),
        ('"$@" --from x cluster', "not with --from"),
        ('"$@" --nonesuch cluster', "No such option"),
        ('echo raise ImportError > mpi4py.py; "$@" cluster', "needs mpi4py"),
    ],
)
def test_an_error_on_one_rank_ends_the_job(mpiexec, tmp_path, line, words):
    ranks = in_turn((*COMMAND, "cluster"), ("sh", "-c", f"mkdir own; cd own; {line}", "sh", *COMMAND))
    assert words in run("timeout", 60, mpiexec, *ranks, cwd=tmp_path, status=2).stderr


def test_a_rank_ends_the_job_only_once_the_launcher_has_its_error(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError")
    launcher, its_end = socket.socketpair()
    variables = os.environ | {"PMI_SIZE": "2", "PMI_FD": str(its_end.fileno())}
    options = {"cwd": tmp_path, "env": variables, "pass_fds": [its_end.fileno()], "stderr": subprocess.PIPE}
    with launcher, its_end, subprocess.Popen([*COMMAND, "cluster"], **options) as rank:
        select.select([rank.stderr], [], [], 60)
        assert select.select([launcher], [], [], 0.3)[0] == []
        assert b"needs mpi4py" in rank.stderr.read()
        assert launcher.recv(100, socket.MSG_DONTWAIT) == b"cmd=abort exitcode=2\n"


@pytest.mark.parametrize(
    ("variables", "status"),
    [
        ("OMPI_COMM_WORLD_SIZE=4", 2),
        ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4", 2),
        ("SLURM_NTASKS=4 SLURM_PROCID=0", 0),
        ("SLURM_STEP_ID=4294967290 SLURM_NTASKS=4", 0),
        ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=4", 0),
    ],
)
def test_a_world_of_one_under_another_mpis_launcher(mpiexec, variables, status):
    result = run("env", *variables.split(), *COMMAND, "cluster", status=status)
    assert ("a world of one" in result.stderr, "1 node" in result.stdout) == (status == 2, status == 0)


def test_nodes_that_lack_different_cards_each_name_their_own(tmp_path):
    for name, buses in {"a": "123", "b": "123", "c": "123", "d": "13", "e": "23", "f": "13"}.items():
        cards = [gpu("G", pci_address=f"0000:0{bus}:00.0") for bus in buses]
        with_accelerators(acme=cards).save(tmp_path / f"{name}.json")
    groups = json.loads(cli("cluster", "--json", tmp_path, status=1).stdout)["groups"][1:]
    assert [(group["nodes"], group["differences"][0]["gone"]) for group in groups] == [
        (["d", "f"], ["G at 0000:02:00.0"]),
        (["e"], ["G at 0000:01:00.0"]),
    ]
