"""Recorded launches of real launchers, replayed through the functions that `run` calls."""

import json
import shutil
from functools import cache

import pytest

from support import SCRATCH, recording, require, trees, unpacked
from support.drivers import build
from support.launchers import LAUNCHERS, TIOGA, XE8640, Server, Task, check, place_all
from sysdetect._core.detection.runner import Request
from sysdetect._core.host.tree import Tree
from sysdetect._placement.launch import read_launch
from sysdetect._placement.launchers import Process
from sysdetect._placement.threads import has_users_threads
from sysdetect._system import detect_in
from sysdetect.testing import write_tree

ARCHIVE = LAUNCHERS / "launches.tar.xz"
MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
TWO_CORES = Server(2, 2, [range(2)] * 2)
# By default a launch has all of its server's cores and GPUs, and can be near them. These are the others:
# the step's CPUs are on too few nodes, or the user has bound the ranks, or has asked for fewer GPUs.
OTHERS = {
    "default-exclusive": {"cores": 1, "is_near": False, "shares_cores": True},
    "default-exclusive-3": {"cores": 1, "is_near": False, "shares_cores": True},
    "manual-line": {"cores": 1, "is_near": False, "shares_cores": True},
    "none-exclusive": {"cores": 1, "is_near": False, "shares_cores": True},
    "hydra-bind-core": {"cores": 1, "is_near": False},
    "nomultithread": {"cores": 1, "is_near": False},
    "threads-per-core": {"cores": 1, "is_near": False},
    "none-c8": {"cores": 4, "is_near": False},
    "sbatch-exclusive-c8": {"cores": 4, "is_near": False},
    "sbatch-gpus-per-task-one-step": {"cores": 14, "gpus": [0]},
    "ompi-torchrun": {"cores": 28, "gpus": [0, 1]},
    "ompi-default-torchrun": {"cores": 28, "gpus": [0, 1]},
    "core-spec": {"cores": 7},
}


@cache
def launches():
    """The tasks of each recorded step on each node."""
    steps = {}
    for path in sorted((folder := unpacked(ARCHIVE)).rglob("*.json")) if ARCHIVE.exists() else ():
        task, (machine, case, *_) = json.loads(path.read_text()), path.relative_to(folder).parts
        step = [task["environment"].get(name, "") for name in ("SLURMD_NODENAME", "SLURM_STEP_ID")]
        steps.setdefault("/".join([machine, case, *step]), []).append(task)
    return steps


@cache
def root_of(server):
    if server == "two":
        return write_tree(SCRATCH / "two-cores", trees.machine([[(0,), (1,)]]))
    if server == "xe8640":
        return recording("fabric", "xe8640-h100x4")
    shutil.copytree(recording("fabric", "tioga-mi250x"), root := SCRATCH / "tioga", symlinks=True)
    buses = (0xC1, 0xC6, 0xC9, 0xCE, 0xD1, 0xD6, 0xD9, 0xDE)
    return write_tree(root, trees.kfd(*({"location_id": bus << 8, "unique_id": 0} for bus in buses)))


@cache
def hardware_of(server, masks):
    folder = build(LAUNCHERS / "cuda.c", "-w").parent
    shutil.copy(folder / "standin.so", folder / "libcuda.so.1")
    buses = "0000:4e,0000:5f" + ",0000:cb,0000:db" * (server == "xe8640")
    environment = {"LD_LIBRARY_PATH": str(folder), "CUDA_STANDIN_BUSES": buses, **dict(masks)}
    request = Request.of_types("cpu", "rocm" if server == "tioga" else "cuda", environment=environment)
    return detect_in(Tree(root_of(server)), request._replace(reads_bus=True))


def lineage_of(task):
    ancestors = (
        Process(a["environment"], tuple(a["cpus"]), tuple(a["command"].split())) for a in task["ancestors"]
    )
    return [Process(task["environment"], tuple(task["cpus"])), *ancestors]


def replay(server, tasks, *, can_meet):
    def rank_of(number, task):
        environment = task["environment"]
        told = (number, len(tasks)) if "--rank" in task["command"] else None
        hardware = hardware_of(server, tuple((n, environment[n]) for n in MASKS if n in environment))
        return hardware, read_launch(lineage_of(task), MASKS, told)

    shares = place_all([rank_of(*pair) for pair in enumerate(tasks)], None if can_meet else [])
    for task, share in zip(tasks, shares, strict=True):
        after = task["environment"] | dict(share.environment)
        mask = after.get("ROCR_VISIBLE_DEVICES" if server == "tioga" else MASKS[0])
        count = {"two": 2, "xe8640": 4, "tioga": 8}[server]
        gpus = (
            [int(e[5] if e.startswith("GPU-") else e) for e in mask.split(",")] if mask else [*range(count)]
        )
        yield Task(
            share.cpus, [gpus[int(after["LOCAL_RANK"])]] if "LOCAL_RANK" in after else gpus, share.threads
        )


@pytest.mark.parametrize("name", launches() or ["absent"])
def test_a_recorded_launch(name, monkeypatch, without_hsa):
    require(ARCHIVE.exists(), "the recorded launches in ../shared/launchers")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(224))
    (machine, case, *_), recorded = name.split("/"), launches()[name]
    key = machine.partition("-")[0]
    server = {"two": TWO_CORES, "xe8640": XE8640, "tioga": TIOGA}[key]
    tasks, first = list(replay(key, recorded, can_meet=True)), recorded[0]
    of_step = {cpu for task in recorded for cpu in task["cpus"]}
    is_default = "default" in case and "ompi" in case
    assert {cpu for task in tasks for cpu in task.cpus} <= ({*range(224)} if is_default else of_step)
    cores = len({cpu % server.core_count for cpu in of_step}) if not is_default else server.core_count
    has_part = first["environment"].get("SLURM_GPUS_ON_NODE") in ("1", "2")
    gpus = first["environment"]["CUDA_VISIBLE_DEVICES"] if has_part and len(server.near) > 2 else None
    expected = {"cores": cores // len(tasks), "gpus": range(len(server.near))}
    if gpus or "one-of-two" in case:
        expected["gpus"] = [int(n) for n in (gpus or "0").split(",")]
    expected |= OTHERS.get(case, {})
    if case == "srun-pty-like":  # Only the first of four tasks was recorded.
        expected = {"cores": 28, "gpus": [0]}
    if expected.pop("shares_cores", False):
        assert (sorted(gpu for task in tasks for gpu in task.gpus), {t.threads for t in tasks}) == (
            [0, 1, 2, 3],
            {1},
        )
    elif case == "uneven" and len(tasks) == 3:
        assert sorted(gpu for task in tasks for gpu in task.gpus) == [0, 1, 2, 3]
        assert sum(len(task.cpus) for task in tasks) == len(of_step)
    else:
        check(server, tasks, **expected | ({"is_near": False} if case == "uneven" else {}))


@pytest.mark.parametrize(
    ("case", "is_users"), [("torchrun", False), ("srun-torchrun", False), ("ompi-omp-inherited", True)]
)
def test_whose_number_of_threads_it_is(case, is_users):
    require(ARCHIVE.exists(), "the recorded launches in ../shared/launchers")
    task = next(tasks[0] for name, tasks in launches().items() if name.split("/")[1] == case)
    own, launcher, *others = lineage_of(task)
    assert has_users_threads([own, launcher, *others]) == is_users
    assert has_users_threads([own, Process({**launcher.environment, "OMP_NUM_THREADS": "1"})])
