"""A real Slurm on a simulated GPU server, and what makes a placement right."""

import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from typing import NamedTuple

from sysdetect._placement.planner.policy import Policy, UnmetPolicyError
from sysdetect._placement.share import place

from . import BIN, RECORDINGS, SCRATCH, program, require, run

LAUNCHERS = RECORDINGS.parent / "launchers"
# One short write, so that two ranks' lines cannot mix.
_TELL = """import json, os, time
names = {"CUDA_VISIBLE_DEVICES", "LOCAL_RANK", "OMP_NUM_THREADS", "SLURMD_NODENAME"}
told = {name: os.environ[name] for name in names & os.environ.keys()}
os.write(1, json.dumps([sorted(os.sched_getaffinity(0)), told]).encode() + b"\\n")
time.sleep(int(os.getenv("LINGER", 0)))"""


class Server(NamedTuple):
    """By hwloc's account of it. A core's second thread is its first plus the number of cores."""

    core_count: int
    socket_size: int
    # For each GPU, the cores of its NUMA node.
    near: list[range]


XE8640 = Server(112, 56, [range(first, first + 14) for first in (42, 14, 98, 70)])
TIOGA = Server(64, 64, [range(16 * node, 16 * node + 16) for node in (3, 3, 1, 1, 0, 0, 2, 2)])


class Task(NamedTuple):
    cpus: list[int]
    gpus: list[int]
    threads: int


def check(server, tasks, *, gpus, cores, is_near=True):
    """The tasks of one node have this many cores each, to themselves, and use these GPUs evenly."""
    owned = [{cpu % server.core_count for cpu in task.cpus} for task in tasks]
    assert [len(own) for own in owned] == [task.threads for task in tasks] == [cores] * len(tasks)
    assert len(set().union(*owned)) == cores * len(tasks)
    uses = Counter(gpu for task in tasks for gpu in task.gpus)
    assert (sorted(uses), len(set(uses.values())) <= 1) == (list(gpus), True)
    assert uses.total() == max(len(tasks), len(gpus)) or not gpus
    for task, own in zip(tasks, owned, strict=True) if is_near else ():
        for near in (server.near[gpu] for gpu in task.gpus):
            if uses[task.gpus[0]] > 1:
                assert {core // server.socket_size for core in own} == {near[0] // server.socket_size}
            else:
                assert own.intersection(near)


def tasks_in(output):
    """Each node's tasks, by the lines that they have printed."""
    nodes = {}
    for cpus, environment in (json.loads(line) for line in output.splitlines() if line.startswith("[[")):
        gpus = [int(entry) for entry in environment.get("CUDA_VISIBLE_DEVICES", "0,1,2,3").split(",")]
        if "LOCAL_RANK" in environment:
            gpus = [gpus[int(environment["LOCAL_RANK"]) % len(gpus)]]
        task = Task(cpus, gpus, int(environment.get("OMP_NUM_THREADS", 0)))
        nodes.setdefault(environment.get("SLURMD_NODENAME"), []).append(task)
    return list(nodes.values())


@contextlib.contextmanager
def slurm_on_the_big_node(folder):
    """Gives the function that runs a line of shell there. In it, `tell` prints what a task has."""
    require(LAUNCHERS.exists(), "the launchers' scripts in ../shared/launchers")
    require(os.geteuid() == 0, "root, for Slurm's namespaces")
    for name, package in {
        "srun": "slurm-client",
        "slurmd": "slurmd",
        "munged": "munge",
        "ip": "iproute2",
    }.items():
        program(name, package)
    (tools := folder / "bin").mkdir()
    (tools / "tell").write_text(f"#!{sys.executable} -S\n{_TELL}\n")
    (tools / "tell").chmod(0o755)
    (tools / "sysdetect").symlink_to(BIN / "sysdetect")
    (tools / "mpirun").symlink_to(program("mpirun.openmpi", "openmpi-bin"))
    path = f"{tools}:/usr/sbin:/usr/bin:/sbin:/bin"
    variables = {"PATH": path, "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    start = [LAUNCHERS / "big_node.sh", LAUNCHERS / "slurm_up.sh", folder]
    with subprocess.Popen(start, env=variables | {"NODES": "2"}, stdout=subprocess.PIPE, text=True) as slurm:
        assert slurm.stdout.readline() == "ready\n"
        # What the scripts have set up for their command.
        pid = (folder / "slurmctld.pid").read_text().strip()
        with open(f"/proc/{pid}/environ") as file:
            inside = [entry for entry in file.read().split("\0") if entry]
        try:
            yield lambda line: run(
                folder / "enter",
                "timeout",
                120,
                "env",
                "-i",
                *inside,
                "sh",
                "-c",
                line,
                cwd=folder,
                env=variables,
            )
        finally:
            run(folder / "stop")


@cache
def torch_folder():
    """The programs of an environment with PyTorch."""
    conda = program("micromamba", "micromamba")
    run(conda, "create", "-y", "-p", SCRATCH / "torch", "-c", "conda-forge", "pytorch-cpu", "nomkl")
    return SCRATCH / "torch/bin"


def place_all(ranks, groups=None, **policy):
    """Place (system, launch) pairs as `run` does. Each group lists ranks that meet, and by default all do."""
    groups = [range(len(ranks))] if groups is None else groups
    told = [{} for _ in ranks]

    def place_one(number):
        def meet(launch, holding):
            told[number][launch.id] = launch.rank, json.loads(json.dumps(holding))
            group = next((group for group in groups if number in group), [number])
            return dict(told[other][launch.id] for other in group if launch.id in told[other])

        return place(*ranks[number], Policy(**policy), meet).share

    # In the earlier rounds, each rank tells what it holds: to an outer launch, and then to its own.
    for _ in range(1 + any(launch.outer for _, launch in ranks)):
        for number in range(len(ranks)):
            with contextlib.suppress(UnmetPolicyError):
                place_one(number)
    return [place_one(number) for number in range(len(ranks))]
