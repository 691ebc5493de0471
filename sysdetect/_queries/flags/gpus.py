"""The flags of nvcc and hipcc for some machines' GPUs."""

import re
from collections.abc import Collection

from ..._core.base.errors import NoDeviceError
from ..._core.model.devices import Accelerator, has_answered, shown_name
from ..._core.model.pci import placed_name
from ..._system import System, hidden_devices_of
from ..completeness import require_all
from ..join import accelerators_of, unlisted_cards_of
from .compilers import Compiler

# For each compiler of GPUs: their maker, and how its targets begin.
GPU_COMPILERS = {"nvcc": ("nvidia", "sm_"), "hipcc": ("amd", "gfx")}
# The targets that each release of nvcc adds, and those that it drops.
_NVCC_ADDS = {
    (0, 0): (30, 32, 35, 37, 50, 52, 53),
    (8, 0): (60, 61, 62),
    (9, 0): (70, 72),
    (10, 0): (75,),
    (11, 0): (80,),
    (11, 1): (86,),
    (11, 4): (87,),
    (11, 8): (89, 90),
    (12, 8): (100, 101, 120),
    (12, 9): (103, 121),
    (13, 0): (88, 110),
    (13, 4): (107,),
}
_NVCC_DROPS = {(11, 0): (30, 32), (12, 0): (35, 37), (13, 0): (50, 52, 53, 60, 61, 62, 70, 72, 101)}
# CUDA 13 gave Thor another number.
_RENAMED = {101: 110, 110: 101}


def gpu_targets(system: System, maker: str, prefix: str) -> list[str]:
    require_all(system, Accelerator)
    gpus = [each.views[0].device for each in accelerators_of(system)]
    gpus += filter(has_answered, hidden_devices_of(system, Accelerator))
    _require_targets(system, gpus, maker)
    form = re.compile(rf"{prefix}\d[0-9a-z]{{,8}}")
    if targets := list(filter(form.fullmatch, map(_target_of, gpus))):
        return targets
    for card in (each.device for each in unlisted_cards_of(system)):
        if (card.vendor or "").lower() == maker:
            raise NoDeviceError(f"the target of {placed_name(card)} is unknown, as no runtime lists it")
    return []


def _require_targets(system: System, gpus: list[Accelerator], maker: str) -> None:
    """A card that is closed to this process has the target of an open one of its model."""
    models = {card.pci_address: card.device_id for card in system.host.pci_cards or ()}
    told = {models.get(gpu.pci_address) for gpu in gpus if _target_of(gpu)} - {None}
    for gpu in gpus:
        if gpu.vendor_name == maker and not _target_of(gpu) and models.get(gpu.pci_address) not in told:
            name = shown_name(gpu) or "a GPU"
            raise NoDeviceError(f"the target of {name} is unknown; only its driver reports it")


def _target_of(gpu: Accelerator) -> str:
    """A snapshot before 0.3 has only what the target follows from."""
    capability = getattr(gpu, "compute_capability", None) if gpu.vendor_name == "nvidia" else None
    older = "sm_" + "".join(map(str, capability)) if capability else getattr(gpu, "gfx_target", None)
    return str(gpu.compiler_target or older or "")


def flags_for_gpus(compiler: Compiler, targets: Collection[str]) -> tuple[str, list[str]]:
    if not targets:
        raise NoDeviceError(f"there is no GPU that {compiler.name} builds for")
    ordered = sorted(targets, key=lambda target: (len(target), target))
    if compiler.name == "hipcc":
        return " ".join(f"--offload-arch={target}" for target in ordered), []
    return _for_nvcc(compiler, [int(re.sub(r"\D", "", target)) for target in ordered])


def _for_nvcc(nvcc: Compiler, numbers: list[int]) -> tuple[str, list[str]]:
    known, flags, notes = _targets_of_nvcc(nvcc) or numbers, [], []
    for number in numbers:
        if own := next((each for each in (number, _RENAMED.get(number)) if each in known), None):
            flags.append(f"-gencode=arch=compute_{own},code=sm_{own}")
            continue
        if number < min(known):
            raise NoDeviceError(f"{nvcc} no longer builds for sm_{number}; use an older release")
        older = max(each for each in known if each < number and each not in _RENAMED)
        flags.append(f"-gencode=arch=compute_{older},code=compute_{older}")
        notes.append(f"{nvcc} does not know sm_{number}, so the driver must compile its PTX at run time")
    return " ".join(dict.fromkeys(flags)), notes


def _targets_of_nvcc(nvcc: Compiler) -> Collection[int]:
    """List what `nvcc --list-gpu-code` does. That is empty where even its version is unknown."""
    if nvcc.listed_targets or not nvcc.version:
        return nvcc.listed_targets
    version = (*nvcc.version, 0)[:2]
    dropped = {number for since, numbers in _NVCC_DROPS.items() if since <= version for number in numbers}
    added = {number for since, numbers in _NVCC_ADDS.items() if since <= version for number in numbers}
    return added - dropped
