"""What Slurm's variables tell a task of its step."""

import re
from collections.abc import Mapping
from itertools import cycle, islice

Environment = Mapping[str, str]

# Above this, step ids stand for the batch script, the interactive shell and the like.
LAST_NORMAL_STEP = 0xFFFFFFF0
_TASKS_OF_NODES = re.compile(r"(\d{1,9})(?:\(x(\d{1,9})\))?")
# Slurm spells its own masks so, and a user's without the prefix.
_OWN_MASKS = re.compile(r"0x[0-9A-Fa-f]+(,0x[0-9A-Fa-f]+)*")
_MASKS = re.compile(r"(0x)?[0-9A-Fa-f]+(,(0x)?[0-9A-Fa-f]+)*")
_GPU_BINDING = re.compile(r"gpu[:=](?:verbose,)?(\w+):?([^+;]*)")
_LIST_ENTRY = re.compile(r"(?i)(0x[0-9a-f]{1,64}|[0-9a-f]{1,64})(?:\*(\d{1,5}))?")


def is_step(environment: Environment) -> bool:
    """Tell a step from an sbatch script's own shell, which has the job's numbers too."""
    step = environment.get("SLURM_STEP_ID") or environment.get("SLURM_STEPID") or ""
    return step.isdecimal() and int(step) <= LAST_NORMAL_STEP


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


def has_chosen_masks(environment: Environment) -> bool:
    """Whether it was Slurm that decided which task gets which mask, and no memory was bound to match."""
    is_own = _OWN_MASKS.fullmatch(environment.get("SLURM_CPU_BIND_LIST", ""))
    return bool(is_own) and environment.get("SLURM_MEM_BIND_TYPE", "none") == "none"


def gpu_binding(environment: Environment) -> tuple[str, str]:
    """Read the step's own binding, such as `per_task` and `2`. SLURM_GPUS_PER_TASK may be the job's."""
    told = environment.get("SLURMD_TRES_BIND") or environment.get("SLURM_TRES_BIND") or ""
    if match := _GPU_BINDING.search(told):
        return match[1], match[2]
    per_task = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]
    return ("per_task", per_task) if per_task else ("", "")


def gpus_of_tasks(kind: str, value: str, ranks: int, gpu_count: int) -> list[tuple[int, ...]]:
    """Work out which of the step's GPUs a binding gives to each task."""
    if kind in ("per_task", "single") and value.isdecimal() and (each := int(value[:9])) and gpu_count:
        if kind == "single":
            return [(rank // each % gpu_count,) for rank in range(ranks)]
        return [
            tuple((rank * each + n) % gpu_count for n in range(min(each, gpu_count))) for rank in range(ranks)
        ]
    if kind not in ("map_gpu", "mask_gpu"):
        return []
    entries = []
    for text, repeats in _LIST_ENTRY.findall(value):
        number = int(text, 10 if kind == "map_gpu" and text.isdecimal() else 16)
        entries += [(number,) if kind == "map_gpu" else _bits(number)] * int(repeats or 1)
    return list(islice(cycle(entries), ranks))


def _bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)
