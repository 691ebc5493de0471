"""Which compiler a name such as `gcc@12.2` stands for, and its flags for some machines."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._core.base.errors import InputError, NoDeviceError, unknown_name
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
_NVCC_SINCE = {70: (9, 0), 72: (9, 0), 75: (10, 0)}
_NVCC_SINCE |= {80: (11, 0), 86: (11, 1), 87: (11, 4), 89: (11, 8), 90: (11, 8)}
_NVCC_SINCE |= {100: (12, 8), 101: (12, 8), 120: (12, 8), 103: (12, 9), 121: (12, 9)}
_NVCC_SINCE |= {88: (13, 0), 110: (13, 0)}
_NVCC_OLDEST = {(11, 0): 35, (12, 0): 50, (13, 0): 75}
_NUMBERS = r"(\d{1,9}(?:\.\d{1,9})*)"
# For each compiler: its programs and CMake's name for it, and its `--version`. The first match counts.
_COMPILERS = {
    "nvcc": ("nvidia", rf"Cuda compilation tools, release {_NUMBERS}"),
    "hipcc": ("", rf"HIP version: {_NUMBERS}"),
    "apple-clang": ("appleclang", rf"Apple (?:clang|LLVM) version {_NUMBERS}"),
    "aocc": ("", rf"AOCC[_.]{_NUMBERS}"),
    "arm": ("armclang armclang++ armflang", rf"Arm C/C\+\+/Fortran Compiler version {_NUMBERS}"),
    "oneapi": ("icx icpx ifx intelllvm dpcpp", rf"(?:oneAPI DPC\+\+/C\+\+ Compiler|ifx \(\w+\)) {_NUMBERS}"),
    "intel": ("icc icpc ifort", rf"\((?:ICC|IFORT)\) {_NUMBERS}"),
    "nvhpc": ("nvc nvc++ nvfortran", rf"^nv(?:c|c\+\+|fortran) {_NUMBERS}"),
    "clang": ("clang++ flang llvmflang", rf"(?:clang|flang(?:-new)?) version {_NUMBERS}"),
    "gcc": ("g++ gfortran gnu", rf"^(?:\S*(?:cc|\+\+)\S*|GNU Fortran) \(.*\) {_NUMBERS}.*\n.*Free Software"),
}
_NAMES = {word: name for name, (words, _) in _COMPILERS.items() for word in (name, *words.split())}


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
            known = (n for n, since in _NVCC_SINCE.items() if since <= version and n < number)
            older = max(known, default=60)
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
    shared = set.intersection(*lines)
    common = sorted(shared, key=lambda name: (len(table[name].ancestors), len(table[name].features), name))
    if not common:
        listed = ", ".join(names)
        raise NoDeviceError(f"no code runs on all of {listed}, which have different instruction sets")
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
                lack = f"archspec knows no flags of {compiler.name} for {name}"
                notes.append(f"{lack}, so its defaults must do")
            return flags, notes
    raise NoDeviceError(f"archspec knows no flags of {compiler} for {common[-1]}")


def compiler_named(text: str, timeout: float) -> Compiler:
    # A folder's name may hold an @, as Spack's and Homebrew's do.
    program, version = text.rsplit("@", 1) if "@" in os.path.basename(text) else (text, None)
    word = re.sub(r"(-[\d.]+)?(\.exe)?$", "", os.path.basename(program).lower(), count=1)
    name = _NAMES.get(word) or _NAMES.get(word.rpartition("-")[2])
    if version is not None:
        if not name:
            raise unknown_name("compiler", program, _NAMES)
        if not re.fullmatch(_NUMBERS, version):
            raise InputError(f"write a version as in {name}@12.2, not as {version!r}")
        return Compiler(name, tuple(map(int, version.split("."))))
    # A GPU's target needs no version, and hipcc would look for GPUs if it were asked.
    if name == "hipcc" or (name in GPU_COMPILERS and not shutil.which(program)):
        return Compiler(str(name), ())
    return _asked(program, timeout)


def _asked(program: str, timeout: float) -> Compiler:
    advice = "name a compiler with its version, as in gcc@12.2"
    try:
        answer = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"LC_ALL": "C"},
            timeout=timeout,
            errors="replace",
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise InputError(f"cannot ask {program!r}: {getattr(error, 'strerror', error)}; {advice}") from None
    for name, (_, banner) in _COMPILERS.items():
        if match := re.search(banner, answer.stdout[:4096], re.MULTILINE):
            return Compiler(name, tuple(map(int, match[1].split("."))))
    raise InputError(f"`{program} --version` tells of no compiler that is known; {advice}")
