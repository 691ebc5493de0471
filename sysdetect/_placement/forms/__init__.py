"""A plan in the forms that need no Python at launch: a launcher's options, a rankfile, or a script."""

import os
from collections.abc import Collection

import attrs

from ..._core.base.text import printable
from ..._core.model.cpu import Cpu
from ..._system import System
from .. import slurm
from ..planner import assign
from ..planner.gpus import Gpu, visible_gpus
from ..planner.policy import Policy, UnmetPolicyError
from .options import write_pals_options, write_rankfile, write_srun_options
from .script import write_script

LAUNCH_FORMS = ("srun", "pals", "rankfile", "sh")


def write_launch_form(
    form: str, system: System, ranks: int, policy: Policy, node_count: int | None, *, is_here: bool
) -> tuple[str, list[str]]:
    """Give the text of one form, and notes. `is_here` says that the system was detected by this process."""
    gpus = [_name_by_number(system, gpu, os.environ if is_here else ()) for gpu in visible_gpus(system)]
    if form == "srun":
        policy = _fit_to_the_job(policy, system.cpu)
    assignment = assign(system, ranks, policy, gpus)
    notes = list(assignment.plan.notes)
    if form == "sh":
        return write_script(assignment, system), notes
    if form == "srun":
        text, missing = write_srun_options(assignment, system.cpu, node_count, os.environ)
    elif form == "pals":
        text, missing = write_pals_options(assignment)
    else:
        text, missing = write_rankfile(assignment, system.cpu, node_count)
    if missing:
        notes.append(f"the {form} form cannot set {', '.join(missing)}; --format sh sets the whole plan")
    return "".join(f"{printable(line)}\n" for line in text.splitlines()), notes


def _fit_to_the_job(policy: Policy, cpu: Cpu) -> Policy:
    """srun refuses masks that hold more threads of a core than its job was given."""
    most = slurm.threads_per_core(os.environ)
    if not most or most >= (cpu.threads_per_core or 1):
        return policy
    if (policy.threads_per_core or 0) > most:
        raise UnmetPolicyError(
            f"cannot bind {policy.threads_per_core} threads of each core: the job has {most}"
        )
    return policy._replace(threads_per_core=policy.threads_per_core or most)


def _name_by_number(system: System, gpu: Gpu, set_variables: Collection[str]) -> Gpu:
    """Nodes of one kind have other UUIDs, but the same numbers for their whole, unmasked cards."""
    device, masks = gpu.device, gpu.device.mask_names or {}
    is_masked = system.device_types[gpu.type_name].hidden_devices or masks.keys() & set_variables
    if is_masked or device.partition is not None or device.uuid not in masks.values():
        return gpu
    entries = {name: str(gpu.index) if entry == device.uuid else entry for name, entry in masks.items()}
    return attrs.evolve(gpu, device=attrs.evolve(device, mask_names=entries))
