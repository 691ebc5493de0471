"""Everyday launch lines, under a real Slurm, Open MPI and torchrun on a simulated server with four GPUs."""

import json

import pytest

from support.launchers import XE8640, check, slurm_on_the_big_node, tasks_in, torch_folder

pytestmark = [pytest.mark.installs, pytest.mark.xdist_group("torch")]

ALL, RANK = range(4), "OMPI_COMM_WORLD_RANK"
SBATCH = "sbatch -QW -o out -N1 --exclusive {} --wrap '{}'; cat out"
TORCHRUN = "torchrun --master-addr 127.0.0.1 --no-python"
# On a real node mpirun starts the ranks itself. Here the host is not named as Slurm's node, so it is told to.
IN_A_TERMINAL = (
    "OMPI_MCA_ras=^slurm script -qec 'srun -N1 -n4 -c56 --gres=gpu:4 --pty sh' /dev/null"
    r" | tr -d '\r' | grep -o '\[\[.*\|sysdetect: .*'"
)
# The line, in which W is the task; its GPUs; each task's cores; and whether they can be near the GPUs.
# None: they can only be on their GPUs' sockets, which is worth no note.
LINES = [
    ("srun -N1 -n4 -c56 --gres=gpu:4 W", ALL, 28, True),
    ("srun -N1 -n8 -c28 --gres=gpu:4 W", ALL, 14, True),
    ("srun -N1 -n2 -c112 --gres=gpu:4 W", ALL, 56, True),
    ("srun -N1 -n4 -c56 --gres=gpu:4 --cpu-bind=none W", ALL, 28, True),
    ("srun -N1 -n4 -c8 --gres=gpu:4 --cpu-bind=none W", ALL, 4, None),
    ("srun -N1 -n4 -c56 --gpus-per-task=1 W", ALL, 28, True),
    ("srun -N1 -n4 -c56 --gpus-per-task=1 --cpu-bind=none W", ALL, 28, True),
    ("srun -N1 -n2 -c112 --gpus-per-task=2 W", ALL, 56, True),
    ("srun -N1 -n2 -c112 --gpus-per-task=2 --cpu-bind=none W", ALL, 56, True),
    ("srun -N1 -n2 -c112 --gpus-per-task=1 --cpu-bind=none W", [0, 1], 28, True),
    ("srun -N1 -n8 -c28 --ntasks-per-gpu=2 W", ALL, 14, True),
    ("srun -N1 -n8 -c28 --ntasks-per-gpu=2 --cpu-bind=none W", ALL, 14, True),
    ("srun -N1 -n4 -c56 --gres=gpu:4 --gpu-bind=map_gpu:3,2,1,0 W", ALL, 28, True),
    ("srun -N1 -n8 -c28 --gres=gpu:4 --gpu-bind=map_gpu:3,2,1,0 --cpu-bind=none W", ALL, 14, True),
    ("srun -N1 -n4 -c56 --gres=gpu:4 --gpu-bind=closest W", ALL, 28, True),
    ("srun -N1 -n4 -c56 --gres=gpu:4 --gpu-bind=closest --cpu-bind=none W", ALL, 28, True),
    ("srun -N1 -n4 -c56 --gpus-per-task=1 --gpu-bind=none W", ALL, 28, True),
    ("srun -N1 -n4 -c56 --gres=gpu:4 sh -c 'LOCAL_RANK=$SLURM_LOCALID W'", ALL, 28, True),
    ("srun -N1 -n4 -c56 --gres=gpu:4 --cpu-bind=none sysdetect run W", ALL, 28, True),
    (SBATCH.format("-n4 --gpus-per-task=1", "srun --cpu-bind=none W"), ALL, 28, True),
    (SBATCH.format("-n2 --gpus-per-task=2", "srun -n4 -c56 --gpus-per-task=1 W"), ALL, 28, True),
    (SBATCH.format("-n4 --gpus-per-task=1", "srun --gpu-bind=none --cpu-bind=none W"), ALL, 28, True),
    (SBATCH.format("-n4 --gres=gpu:4", "mpirun W"), ALL, 28, True),
    ("mpirun -n 2 W", ALL, 56, True),
    ("mpirun -n 4 W", ALL, 28, True),
    ("mpirun -n 4 --map-by ppr:4:node W", ALL, 28, True),
    ("mpirun -n 4 --map-by ppr:2:socket:PE=28 W", ALL, 28, True),
    ("mpirun -n 4 --map-by socket --bind-to socket W", ALL, 28, True),
    ("mpirun -n 2 -x CUDA_VISIBLE_DEVICES=2,3 W", [2, 3], 28, True),
    ("mpirun -n 4 sh -c 'CUDA_VISIBLE_DEVICES=$((3 - OMPI_COMM_WORLD_RANK)) exec W'", ALL, 28, True),
    ("mpirun -n 4 -x CUDA_VISIBLE_DEVICES=3 W", [3], 14, True),
    ("mpirun -n 4 taskset -c 0-27 W", ALL, 7, False),
    (f"mpirun -n 2 sh -c 'sysdetect run --rank $((1 - {RANK})) --ranks 2 tell'", ALL, 56, True),
    (
        "for r in 0 1 2 3; do CUDA_VISIBLE_DEVICES=$r sysdetect run --rank $r --ranks 4 tell; done",
        ALL,
        28,
        True,
    ),
    ("taskset -c 0-27,112-139 mpirun -n 4 --map-by ppr:2:socket:PE=28 W", ALL, 28, True),
    ("taskset -c 0-27,112-139 mpirun -n 4 W", ALL, 14, False),
    (f"echo ' W; exit' | {IN_A_TERMINAL}", ALL, 112, True),
    (f"echo 'mpirun -n 4 W; exit' | {IN_A_TERMINAL}", ALL, 28, True),
    (f"echo 'mpirun -n 4 --map-by ppr:2:socket:PE=28 W; exit' | {IN_A_TERMINAL}", ALL, 28, True),
    (
        f"echo 'for r in 0 1 2 3; do sysdetect run --rank $r --ranks 4 tell; done; exit' | {IN_A_TERMINAL}",
        ALL,
        28,
        True,
    ),
    (f"echo ' W; exit' | {IN_A_TERMINAL.replace('--pty sh', '--pty sh -o vi')}", ALL, 112, True),
    (f"mpirun -n 4 sh -c '[ ${RANK} = 0 ] && sysdetect run true; W; :'", ALL, 28, True),
    ("srun -N1 -n4 -c56 --gpus-per-task=1 sh -c 'sysdetect run true; W'", ALL, 28, True),
    (f"mpirun -n 2 {TORCHRUN} --standalone --nproc-per-node=2 W", ALL, 28, True),
    (f"srun -N1 -n1 -c224 --gres=gpu:4 {TORCHRUN} --virtual-local-rank --nproc-per-node=4 W", ALL, 28, True),
    (
        "for r in 0 1; do CUDA_VISIBLE_DEVICES=0,1 PALS_LOCAL_RANKID=$r PALS_LOCAL_SIZE=2 W & done; wait",
        [0, 1],
        28,
        True,
    ),
    (
        f"LINGER=2 mpirun -n 4 sh -c 'sleep $(({RANK} / 3 * 2)); CUDA_VISIBLE_DEVICES=$((3 - {RANK})) W; :'",
        ALL,
        28,
        True,
    ),
    (
        f"CUDA_VISIBLE_DEVICES=0,1 mpirun -n 2 "
        f"sh -c 'CUDA_VISIBLE_DEVICES=$((2 * {RANK})),$((2 * {RANK} + 1)) W; :'",
        ALL,
        56,
        True,
    ),
    (f"srun -N1 -n1 -c224 --gres=gpu:4 {TORCHRUN} --nproc-per-node=4 W", ALL, 28, True),
    (f"srun -N1 -n1 -c224 --gres=gpu:4 sysdetect run {TORCHRUN} --nproc-per-node=4 W", ALL, 28, True),
    (f"mpirun -n 1 {TORCHRUN} --nproc-per-node=4 W", ALL, 28, True),
    (
        "srun -N1 -n2 -c112 --gres=gpu:4 sh -c"
        f" '{TORCHRUN} --master-port $((29600 + SLURM_LOCALID)) --nproc-per-node=2 W'",
        ALL,
        28,
        True,
    ),
]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    def launch(line):
        line = line.replace(" W", " sysdetect run -- tell")
        result = shell(line.replace("torchrun", f"{torch_folder()}/torchrun") if "torchrun" in line else line)
        return tasks_in(result.stdout), result.stdout + result.stderr

    with slurm_on_the_big_node(tmp_path_factory.mktemp("slurm")) as shell:
        yield launch


@pytest.mark.parametrize(("line", "gpus", "cores", "is_near"), LINES)
def test_each_rank_has_cores_of_its_own_beside_its_gpus(launch, line, gpus, cores, is_near):
    (tasks,), text = launch(line)
    check(XE8640, tasks, gpus=gpus, cores=cores, is_near=is_near)
    assert ("sysdetect:" in text) == (is_near is False)


def test_a_heterogeneous_step(launch):
    step = "srun -N1 -n2 -c112 --gpus-per-task=2 W : -N1 -n4 -c56 --gres=gpu:4 W"
    nodes, _ = launch(SBATCH.format("--gres=gpu:4", step).replace("-N1", "-N2", 1))
    assert sorted(map(len, nodes)) == [2, 4]
    for tasks in nodes:
        check(XE8640, tasks, gpus=ALL, cores=112 // len(tasks))


def test_the_users_own_masks_stand(launch):
    (tasks,), text = launch(
        "srun -N1 -n2 -c112 --gpus-per-task=2 --cpu-bind=mask_cpu:0x300000000000000,0xf W"
    )
    assert sorted(task[:2] for task in tasks) == [([0, 1, 2, 3], [2, 3]), ([56, 57], [0, 1])]
    assert "far from a GPU" in text


def test_a_task_whose_gpu_is_missing_keeps_cores_of_its_own(launch):
    (tasks,), _ = launch("CUDA_STANDIN_BUSES=0000:4e,0000:5f,0000:cb srun -N1 -n4 -c56 --gpus-per-task=1 W")
    assert sorted(cpu for task in tasks for cpu in task.cpus) == [*range(224)]


def test_cores_that_the_launcher_has_split_have_a_note(launch):
    assert "ranks 0-1 share cores" in launch("srun -N1 -n2 -c1 -m block:block W")[1]


POLICY = "--reserve=0,56 --cores-per-rank=5 --threads-per-core=1"


@pytest.mark.parametrize(
    ("ranks", "policy", "line"),
    [
        (4, POLICY, SBATCH.format("--gres=gpu:4", "srun $(PLAN srun) tell")),
        (8, "", "srun -N1 --gres=gpu:4 $(PLAN srun) tell"),
        (2, "", SBATCH.format("--gres=gpu:4", "srun $(PLAN srun) tell")),
        (4, "", SBATCH.format("--gres=gpu:4 --ntasks-per-node=8", "srun $(PLAN srun) tell")),
        (
            4,
            POLICY,
            SBATCH.format("--gres=gpu:4 -n4", "export SRUN_CPUS_PER_TASK=16; srun $(PLAN srun) tell"),
        ),
        (4, POLICY, "PLAN sh >place.sh; srun -N1 -n4 --exclusive --gres=gpu:4 sh place.sh tell"),
        (8, "", "PLAN sh >place.sh; mpirun -n 8 sh place.sh tell"),
        (4, "", f"PLAN sh >place.sh; {TORCHRUN} --nproc-per-node=4 sh place.sh tell"),
        (4, "--reserve=0,56 --cores-per-rank=5", "PLAN rankfile >ranks; mpirun --rankfile ranks W"),
        (4, "", SBATCH.format("--gres=gpu:4", "PLAN rankfile --nodes=1 >ranks; mpirun -n 4 -rf ranks W")),
        (4, POLICY, f"srun -N1 -n4 -c56 --gres=gpu:4 --cpu-bind=none sysdetect run {POLICY} tell"),
        (4, POLICY, f"srun -N1 -n4 -c56 --gpus-per-task=1 sysdetect run {POLICY} tell"),
        (4, POLICY, f"mpirun -n 4 sysdetect run {POLICY} tell"),
    ],
)
def test_a_printed_plan_is_what_the_ranks_get(launch, ranks, policy, line):
    plan = f"sysdetect plan {ranks} {policy}"
    shares = json.loads(launch(f"{plan} --json")[1])["ranks"]
    (tasks,), _ = launch(line.replace("PLAN", f"{plan} --format"))
    gpus = [[int(name[5:]) for name in share["gpu_names"]] for share in shares]
    assert sorted(tasks) == sorted(
        (s["cpus"], own, s["threads"]) for s, own in zip(shares, gpus, strict=True)
    )


@pytest.mark.parametrize("options", ["-n2", "--hint=nomultithread", "--hint=nomultithread -c4"])
def test_sruns_options_start_the_plan_on_each_node_of_their_job(launch, options):
    step = "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; " if "-c4" in options else ""
    step += "srun $(sysdetect plan 4 --format srun) tell"
    nodes, text = launch(SBATCH.format(f"--gres=gpu:4 {options}", step).replace("-N1", "-N2"))
    assert list(map(len, nodes)) == [4, 4], text
    for tasks in nodes:
        check(XE8640, tasks, gpus=ALL, cores=28)
        assert {len(task.cpus) for task in tasks} == {28 if "nomulti" in options else 56}


@pytest.mark.parametrize(
    "line",
    [
        "printf '0 tell\\n1-3 W\\n' >tasks; srun -N1 -n4 -c56 --gpus-per-task=1 --multi-prog tasks",
        "mpirun -n 1 tell : -n 4 W",
    ],
)
def test_no_rank_moves_onto_a_task_that_does_not_use_run(launch, line):
    (tasks,), _ = launch(line)
    cpus = [cpu for task in tasks for cpu in task.cpus]
    assert len(cpus) == len(set(cpus))
    placed = [gpu for task in tasks if task.threads for gpu in task.gpus]
    assert len(set(placed)) == len(placed) == len(tasks) - 1


def test_the_workers_of_a_launcher_under_run_divide_its_threads(launch):
    (tasks,), _ = launch(f"sysdetect run {TORCHRUN} --nproc-per-node=4 tell")
    assert [task.threads for task in tasks] == [28] * 4
    (tasks,), _ = launch("sysdetect run mpirun -n 4 tell")
    assert [task.threads for task in tasks] == [0] * 4


def test_torchruns_ranks_that_share_gpus_are_beside_theirs(launch):
    line = "sysdetect plan 8 --format sh >place.sh; for r in 0 1 2 3 4 5 6 7; do"
    tasks = launch(f"{line} LOCAL_RANK=$r LOCAL_WORLD_SIZE=8 sh place.sh tell; done")[0][0]
    check(XE8640, tasks, gpus=ALL, cores=14)


def test_gpus_for_each_rank_among_those_that_the_launcher_gave(launch):
    (tasks,), text = launch("srun -N1 -n2 -c56 --gpus-per-task=2 sysdetect run --gpus-per-rank=1 tell")
    assert (sorted(task.gpus for task in tasks), "sysdetect:" in text) == ([[1], [3]], False)
    line = "srun -N1 -n8 -c28 --ntasks-per-gpu=2 sysdetect run --gpus-per-rank=1 tell; true"
    assert "8 ranks of 1 GPU need 8, and 4 can be used" in launch(line)[1]


def test_a_policy_that_the_launchers_cores_cannot_meet(launch):
    line = "srun -N1 -n4 -c8 --gres=gpu:4 sysdetect run --cores-per-rank=5 tell; true"
    tasks, text = launch(line)
    assert (tasks, "each rank needs 5 cores, and the launcher left rank 0 4 cores" in text) == ([], True)
