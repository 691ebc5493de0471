"""What Slurm's variables tell a task of its step."""

import re
from collections.abc import Mapping
from itertools import cycle, islice

Environment = Mapping[str, str]

# Above this, step ids stand for the batch script, the interactive shell and the like.
LAST_NORMAL_STEP = 0xFFFFFFF0
STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID")
_TASKS_OF_NODES = re.compile(r"(\d{1,9})(?:\(x(\d{1,9})\))?")
# Slurm spells its own masks so, and a user's without the prefix.
_OWN_MASKS = re.compile(r"0x[0-9A-Fa-f]+(,0x[0-9A-Fa-f]+)*")
_MASKS = re.compile(r"(0x)?[0-9A-Fa-f]+(,(0x)?[0-9A-Fa-f]+)*")


def is_step(environment: Environment) -> bool:
    """Tell a step from an sbatch script's own shell, which has the job's numbers too."""
    step = environment.get("SLURM_STEP_ID") or environment.get("SLURM_STEPID") or ""
    return step.isdecimal() and int(step) <= LAST_NORMAL_STEP


def step_of(environment: Environment) -> tuple[str | None, ...]:
    return tuple(map(environment.get, STEP_VARIABLES))


def local_size(environment: Environment) -> str | None:
    """Find this node's count in a list such as `4(x3),2`."""
    text = environment.get("SLURM_STEP_TASKS_PER_NODE") or environment.get("SLURM_TASKS_PER_NODE")
    node = number_in(environment, "SLURM_NODEID") or 0
    for tasks, repeats in _TASKS_OF_NODES.findall(text or ""):
        if (node := node - int(repeats or 1)) < 0:
            return str(tasks)
    return text


def number_in(environment: Environment, name: str) -> int | None:
    return int(text) if (text := environment.get(name, "")).isdecimal() and len(text) < 10 else None


def gpus_on_node(environment: Environment) -> int | None:
    """Count the GPUs that the job was given on this node."""
    return number_in(environment, "SLURM_GPUS_ON_NODE")


def cpu_masks(environment: Environment, ranks: int) -> list[tuple[int, ...]]:
    """List each task's CPUs. On a part of a node, --cpu-bind=none gives all tasks one mask."""
    text = environment.get("SLURM_CPU_BIND_LIST", "")
    if "mask_cpu" not in environment.get("SLURM_CPU_BIND_TYPE", "") or not _MASKS.fullmatch(text):
        return []
    return list(islice(cycle(_bits(int(mask, 16)) for mask in text.split(",")), ranks))


def step_cpus(environment: Environment) -> tuple[int, ...]:
    """List the CPUs of all of the step's tasks on this node, if their masks tell."""
    count = environment.get("SLURM_CPU_BIND_LIST", "").count(",") + 1
    return tuple(sorted(set[int]().union(*cpu_masks(environment, count))))


def job_cpus(environment: Environment, own: tuple[int, ...], cpuset: tuple[int, ...]) -> tuple[int, ...]:
    """List the CPUs that a process's job is known to have. Without a cgroup, the cpuset is the whole node."""
    if of_step := step_cpus(environment):
        return of_step
    count = number_in(environment, "SLURM_CPUS_ON_NODE")
    return own if count and count < len(cpuset) else cpuset


def cpus_on_each_node(environment: Environment) -> int | None:
    """Count the CPUs that the job has on its first node."""
    match = re.match(r"\d{1,9}", environment.get("SLURM_JOB_CPUS_PER_NODE", ""))
    return int(match[0]) if match else number_in(environment, "SLURM_CPUS_ON_NODE")


def node_count(environment: Environment) -> int | None:
    return number_in(environment, "SLURM_JOB_NUM_NODES") or number_in(environment, "SLURM_NNODES")


def threads_per_core(environment: Environment) -> int | None:
    """Read how many of each core's threads the job's steps may use."""
    is_hinted = "nomultithread" in environment.get("SLURM_HINT", "")
    return number_in(environment, "SLURM_THREADS_PER_CORE") or (1 if is_hinted else None)


def inherited_task_size(environment: Environment) -> str | None:
    """Name a variable from which srun would take its --cpus-per-task."""
    names = ("SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK")
    return next((name for name in names if re.search(r"^\d|cpu[=:]", environment.get(name, ""))), None)


def has_chosen_masks(environment: Environment) -> bool:
    """Whether it was Slurm that decided which task gets which mask, and no memory was bound to match."""
    is_own = _OWN_MASKS.fullmatch(environment.get("SLURM_CPU_BIND_LIST", ""))
    return bool(is_own) and environment.get("SLURM_MEM_BIND_TYPE", "none") == "none"


def gpu_binding(environment: Environment) -> str:
    """Read the kind of the step's own binding, such as `per_task`. SLURM_GPUS_PER_TASK may be the job's."""
    told = environment.get("SLURMD_TRES_BIND") or environment.get("SLURM_TRES_BIND") or ""
    if match := re.search(r"gpu[:=](?:verbose,)?(\w+)", told):
        return match[1]
    return "per_task" if environment.get("SLURM_GPUS_PER_TASK") else ""


def task_gpus(environment: Environment) -> list[str]:
    """List the task's GPUs by the node's numbers. Under a device cgroup, only their count is right."""
    text = environment.get("SLURM_STEP_GPUS", "")
    return text.split(",") if re.fullmatch(r"\d+(,\d+)*", text) else []


def has_terminal(environment: Environment) -> bool:
    """Tell a step of `srun --pty`."""
    return "SLURM_PTY_PORT" in environment


def _bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)
