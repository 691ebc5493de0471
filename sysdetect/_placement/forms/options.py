"""A plan in a launcher's own terms: srun's and PALS's options, and Open MPI's rankfile."""

import re
from collections.abc import Iterable, Sequence

from ..._core.base.cpu_list import format_cpu_list, format_ranges
from ..._core.base.errors import InputError, NoDeviceError
from ..._core.model.answers import Share
from ..._core.model.cpu import Cpu
from ..._core.model.devices import POSITION
from ..._queries.cpus import logical_cores
from .. import slurm
from ..planner import Assignment
from ..planner.gpus import Gpu
from ..variables import THREADS

# The text, and the parts of the plan that it cannot hold.
Written = tuple[str, list[str]]


def write_srun_options(
    assignment: Assignment, cpu: Cpu, node_count: int | None, environment: slurm.Environment
) -> Written:
    """The environment is that of the job in which srun will run, if there is one."""
    shares, missing = assignment.plan.ranks, []
    words = [f"--ntasks-per-node={len(shares)}"]
    if node_count:
        words.append(f"--nodes={node_count}")
    # A job's own number of tasks would win over the number for each node.
    if node_count := node_count or slurm.node_count(environment):
        words.append(f"--ntasks={len(shares) * node_count}")
    if size := _choose_task_size(shares, cpu, environment):
        words.append(f"--cpus-per-task={size}")
    # `run` tells a user's masks from Slurm's own by the missing 0x.
    words.append(f"--cpu-bind=mask_cpu:{_masks(share.cpus for share in shares)}")
    if binding := _srun_gpu_binding(assignment):
        words.append(f"--gpu-bind={binding}")
    elif assignment.visible:
        missing.append("these GPUs")
    policy, nodes = shares[0].memory_policy, [share.memory_nodes for share in shares]
    if policy == "bind":
        words.append(f"--mem-bind=mask_mem:{_masks(nodes, '0x')}")
    elif policy == "prefer" and all(len(own) == 1 for own in nodes):
        words.append(f"--mem-bind=prefer,mask_mem:{_masks(nodes, '0x')}")
    elif policy:
        missing.append("this memory policy")
    common, differing = _variables(assignment)
    return " ".join([*words, ",".join(["--export=ALL", *common])]), missing + differing


def _choose_task_size(shares: Sequence[Share], cpu: Cpu, environment: slurm.Environment) -> int | None:
    """Make the step take the whole node. Of a part, Slurm would pick other CPUs than those of the masks."""
    count = len(cpu.online_cpus or ())
    if threads := slurm.threads_per_core(environment):
        count = min(count, len(cpu.cores) * threads or count)
    count = min(count, slurm.cpus_on_each_node(environment) or count)
    size, rest = divmod(count, len(shares))
    if not (inherited := slurm.inherited_task_size(environment)):
        # In a job, a step without the option has everything.
        return size if not rest and all(len(share.cpus) == size for share in shares) else None
    if rest:
        reason = f"{len(shares)} ranks do not divide the node's {count} CPUs, so no -c covers them"
        raise InputError(f"{reason}, and srun would take the job's own; unset {inherited}")
    return size


def _srun_gpu_binding(assignment: Assignment) -> str | None:
    if not (entries := _gpu_entries(assignment, r"\d+")):
        return None
    if all(len(own) == 1 for own in entries):
        return f"map_gpu:{','.join(own[0] for own in entries)}"
    return f"mask_gpu:{_masks((map(int, own) for own in entries), '0x')}"


def write_pals_options(assignment: Assignment) -> Written:
    shares, missing = assignment.plan.ranks, []
    words = [f"--ppn {len(shares)}", f"--cpu-bind=list:{':'.join(format_cpu_list(s.cpus) for s in shares)}"]
    # Aurora's mpiexec takes only CARD.TILE, and no other is known to take the option at all.
    if entries := _gpu_entries(assignment, r"\d+\.\d+"):
        words.append(f"--gpu-bind=list:{':'.join(map(','.join, entries))}")
    elif assignment.visible:
        missing.append("these GPUs")
    if shares[0].memory_policy == "bind":
        words.append(f"--mem-bind=list:{':'.join(format_ranges(s.memory_nodes) for s in shares)}")
    elif shares[0].memory_policy:
        missing.append("this memory policy")
    common, differing = _variables(assignment)
    return " ".join([*words, *(f"--env {setting}" for setting in common)]), missing + differing


def write_rankfile(assignment: Assignment, cpu: Cpu, node_count: int | None) -> Written:
    """Open MPI takes relative hosts only from a scheduler or a hostfile."""
    hosts = [f"+n{node}" for node in range(node_count)] if node_count else ["localhost"]
    shares, cores = assignment.plan.ranks, logical_cores(cpu, cpu.cpuset)
    position_of = {number: position for position, core in enumerate(cores) for number in core}
    if not all(number in position_of for share in shares for number in share.cpus):
        raise NoDeviceError("a rankfile names cores, and this machine's are unknown")
    slots = [{position_of[number] for number in share.cpus} for share in shares]
    lines = (
        f"rank {node * len(shares) + rank}={host} slot={format_ranges(own)}"
        for node, host in enumerate(hosts)
        for rank, own in enumerate(slots)
    )
    thread_counts = [sum(len(cores[n]) for n in own) for own in slots]
    has_whole_cores = thread_counts == [len(share.cpus) for share in shares]
    missing = {
        "single threads of a core": not has_whole_cores,
        "GPUs": assignment.visible,
        "a memory policy": shares[0].memory_policy,
        **dict.fromkeys(_other_variables(assignment, shares[0]), True),
    }
    return "\n".join(lines), [what for what, is_missing in missing.items() if is_missing]


def _masks(sets: Iterable[Iterable[int]], prefix: str = "") -> str:
    return ",".join(f"{prefix}{sum(1 << number for number in set(numbers)):x}" for numbers in sets)


def _gpu_entries(assignment: Assignment, form: str) -> Sequence[Sequence[str]]:
    """Name each rank's GPUs for a launcher, which knows one runtime's, by entries of this form."""

    def entry_of(gpu: Gpu) -> str:
        entries = (entry for entry in (gpu.device.mask_names or {}).values() if entry != POSITION)
        return next(entries, "") if gpu.device.kind == "gpu" else ""

    entries = [list(map(entry_of, own)) for own in assignment.owned]
    is_one_runtime = len({gpu.type_name for own in assignment.owned for gpu in own}) == 1
    fits = all(own and all(re.fullmatch(form, entry) for entry in own) for own in entries)
    return entries if is_one_runtime and fits else []


def _variables(assignment: Assignment) -> tuple[list[str], list[str]]:
    """Find the settings that one plain word gives all ranks, and the names of the rest."""
    tables = [{THREADS: str(s.threads), **_other_variables(assignment, s)} for s in assignment.plan.ranks]
    common = {
        name: value
        for name, value in tables[0].items()
        if re.fullmatch(r"[\w.:=-]+", value) and all(table.get(name) == value for table in tables)
    }
    rest = dict.fromkeys(name for table in tables for name in table if name not in common)
    return [f"{name}={value}" for name, value in common.items()], [f"each rank's {name}" for name in rest]


def _other_variables(assignment: Assignment, share: Share) -> dict[str, str]:
    masks = {name for gpu in assignment.visible for name in gpu.device.mask_names or ()}
    return {name: value for name, value in share.environment.items() if name not in masks}
