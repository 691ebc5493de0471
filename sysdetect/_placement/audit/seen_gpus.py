"""Which GPUs a running process uses, or else sees."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..._core.base.groups import grouped
from ..._core.model.devices import parse_mask
from ..._core.model.plugin import Plugin
from .. import slurm
from ..launchers import TORCHRUN
from ..planner.gpus import Gpu
from ..variables import SHARE_GPUS
from .watching import Watched


def gpus_of(
    process: Watched, fellows: Iterable[Watched], gpus: Sequence[Gpu], plugins: Mapping[str, Plugin]
) -> tuple[str, ...] | None:
    """Name a process's GPUs, or give None if they are unknown."""
    if in_use := tuple(gpu.name for gpu in gpus if process.pid in (gpu.device.process_ids or ())):
        return in_use
    if (environment := process.environment) is None:
        return None if gpus else ()
    of_share = [gpu for gpu in gpus if gpu.device.pci_address in environment.get(SHARE_GPUS, "").split(",")]
    if gpus and _may_be_renumbered(environment, fellows):
        return tuple(gpu.name for gpu in of_share) or None
    by_type = grouped(gpus, lambda gpu: gpu.type_name).items()
    seen = [gpu for name, own in by_type for gpu in _shown(own, plugins.get(name), environment)]
    if shared := [gpu for gpu in seen if gpu in of_share]:
        seen = shared
    elif seen and (rank := slurm.number_in(environment, TORCHRUN.local_rank)) is not None:
        seen = [seen[rank % len(seen)]]
    return tuple(gpu.name for gpu in seen)


def _may_be_renumbered(environment: Mapping[str, str], fellows: Iterable[Watched]) -> bool:
    """Under a device cgroup, Slurm tells every task that has a part of its step's GPUs the same numbers."""
    own, step = slurm.task_gpus(environment), slurm.step_of(environment)
    others = (each.environment or {} for each in fellows)
    are_alike = all(slurm.task_gpus(other) == own for other in others if slurm.step_of(other) == step)
    return 0 < len(own) < (slurm.gpus_on_node(environment) or 0) and are_alike


def _shown(gpus: list[Gpu], plugin: Plugin | None, environment: Mapping[str, str]) -> list[Gpu]:
    """Apply a runtime's main mask, and then the first of its others that is set to a list."""
    variables = [*(gpus[0].device.mask_names or ())]
    if not gpus[0].has_runtime_order:  # Its masks name devices by their entries alone.
        return [gpu for gpu in gpus if all(_is_named(gpu, name, environment.get(name)) for name in variables)]
    main, *others = plugin.masks if plugin and plugin.masks else variables or [""]
    if (mask := environment.get(main)) is not None:
        # In a cgroup of Slurm's, a mask counts only the GPUs that the step may open.
        if (of_step := slurm.task_gpus(environment)) and not {*mask.split(",")} <= {*of_step}:
            gpus = _apply_mask(gpus, ",".join(of_step))
        gpus = _apply_mask(gpus, mask)
    lists = [environment[name] for name in others if re.search(r"\d", environment.get(name, ""))]
    return _apply_mask(gpus, lists[0]) if lists else gpus


def _apply_mask(gpus: list[Gpu], mask: str) -> list[Gpu]:
    """An entry for a tile, such as 0.1, stands for its card."""
    cards = dict.fromkeys(re.sub(r"^(\d+)\.\d+$", r"\1", entry) for entry in mask.split(","))
    named = {entry: gpu for gpu in gpus for entry in (gpu.device.mask_names or {}).values()}
    if all(entry in named and not entry.isdecimal() for entry in cards):
        return [named[entry] for entry in cards]
    return [gpus[n] for n in parse_mask(",".join(cards), [gpu.device for gpu in gpus])]


def _is_named(gpu: Gpu, variable: str, mask: str | None) -> bool:
    return mask is None or (gpu.device.mask_names or {}).get(variable) in mask.split(",")
