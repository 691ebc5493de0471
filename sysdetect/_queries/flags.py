"""The flags with which a compiler builds for some machines."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._core.base.errors import NoDeviceError
from .._core.model.cpu import Cpu
from .._core.model.devices import Accelerator, has_answered, shown_name
from .._core.model.pci import placed_name
from .._system import System, hidden_devices_of
from .completeness import require_all
from .join import accelerators_of, cpu_of, unlisted_cards_of
from .values import reason_for

# For each compiler of GPUs: their maker, and how its targets begin.
GPU_COMPILERS = {"nvcc": ("nvidia", "sm_"), "hipcc": ("amd", "gfx")}
# The first release of nvcc that builds for a target, and the oldest target from a release on.
_NVCC_SINCE = {
    70: (9, 0),
    72: (9, 0),
    75: (10, 0),
    80: (11, 0),
    86: (11, 1),
    87: (11, 4),
    89: (11, 8),
    90: (11, 8),
    100: (12, 8),
    101: (12, 8),
    120: (12, 8),
    103: (12, 9),
    121: (12, 9),
    88: (13, 0),
    110: (13, 0),
}
_NVCC_OLDEST = {(11, 0): 35, (12, 0): 50, (13, 0): 75}


class Compiler(NamedTuple):
    # As archspec names it, or one of GPU_COMPILERS.
    name: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name} {'.'.join(map(str, self.version))}"


def targets_of(system: System, compiler: Compiler) -> list[str]:
    """List a machine's microarchitecture, or its GPUs' targets, those that a mask hides too."""
    if compiler.name in GPU_COMPILERS:
        return _gpu_targets(system, *GPU_COMPILERS[compiler.name])
    require_all(system, Cpu)
    if microarchitecture := cpu_of(system).microarchitecture:
        return [microarchitecture]
    reason = "cpu" in system.device_types and reason_for(system.device_types["cpu"], "microarchitecture")
    raise NoDeviceError(f"the CPU's microarchitecture is unknown{f', as {reason}' if reason else ''}")


def _gpu_targets(system: System, maker: str, prefix: str) -> list[str]:
    require_all(system, Accelerator)
    gpus = [each.views[0].device for each in accelerators_of(system)]
    gpus += filter(has_answered, hidden_devices_of(system, Accelerator))
    _require_targets(system, gpus, maker)
    if targets := [
        each for each in map(_target_of, gpus) if re.fullmatch(rf"{prefix}\d[0-9a-z]{{,8}}", each)
    ]:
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
            raise NoDeviceError(f"the target of {name} is unknown; only its driver tells it")


def _target_of(gpu: Accelerator) -> str:
    """A snapshot before 0.3 has only what the target follows from."""
    capability = getattr(gpu, "compute_capability", None) if gpu.vendor_name == "nvidia" else None
    older = "sm_" + "".join(map(str, capability)) if capability else getattr(gpu, "gfx_target", None)
    return str(gpu.compiler_target or older or "")


def flags_for(compiler: Compiler, targets: Iterable[str]) -> tuple[str, list[str]]:
    """Gives flags whose code runs on all of these targets, and notes."""
    distinct = sorted(set(targets), key=lambda target: (len(target), target))
    if compiler.name not in GPU_COMPILERS:
        return _for_cpus(compiler, distinct)
    if not distinct:
        raise NoDeviceError(f"there is no GPU that {compiler.name} builds for")
    if compiler.name == "hipcc":
        return " ".join(f"--offload-arch={target}" for target in distinct), []
    return _for_nvcc(compiler, [int(re.sub(r"\D", "", target)) for target in distinct])


def _for_nvcc(nvcc: Compiler, numbers: list[int]) -> tuple[str, list[str]]:
    version, flags, notes = (*nvcc.version, 0)[:2] if nvcc.version else None, [], []
    for number in numbers:
        if version and any(version >= since and number < oldest for since, oldest in _NVCC_OLDEST.items()):
            raise NoDeviceError(f"{nvcc} no longer builds for sm_{number}; use an older release")
        if version and version < _NVCC_SINCE.get(number, ()):
            older = max(
                (n for n, since in _NVCC_SINCE.items() if since <= version and n < number), default=60
            )
            flags.append(f"-gencode=arch=compute_{older},code=compute_{older}")
            notes.append(f"{nvcc} does not know sm_{number}, so the driver must compile its PTX at run time")
        else:
            flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
    return " ".join(dict.fromkeys(flags)), notes


def _for_cpus(compiler: Compiler, names: list[str]) -> tuple[str, list[str]]:
    import archspec.cpu

    table: Mapping[str, Any] = archspec.cpu.TARGETS
    if unknown := [name for name in names if name not in table]:
        raise NoDeviceError(f"this version of archspec does not know {unknown[0]!r}; upgrade it")
    lines = [{target.name for target in (table[name], *table[name].ancestors)} for name in names]
    common = sorted(
        set.intersection(*lines), key=lambda n: (len(table[n].ancestors), len(table[n].features), n)
    )
    if not common:
        raise NoDeviceError(
            f"no code runs on all of {', '.join(names)}, which have different instruction sets"
        )
    # A range that ends in 12.2 is meant to hold 12.2.0, which archspec would take for later.
    versions = [".".join(map(str, (*compiler.version, 0, 0)[:length])) for length in (3, 2)]
    for name in reversed(common):
        for version in versions:
            with warnings.catch_warnings(record=True) as told:
                warnings.simplefilter("always")
                try:
                    flags = table[name].optimization_flags(compiler.name, version)
                except archspec.cpu.UnsupportedMicroarchitecture:
                    continue
            notes = [str(warning.message) for warning in told]
            if name != common[-1]:
                notes.append(f"{compiler} does not know {common[-1]}, so these flags are for {name}")
            if not flags:
                notes.append(
                    f"archspec knows no flags of {compiler.name} for {name}, so its defaults must do"
                )
            return flags, notes
    raise NoDeviceError(f"archspec knows no flags of {compiler} for {common[-1]}")
