"""Finding the vector units of each kind of core, as far as this system lets programs use them."""

import re
from collections.abc import Sequence

from sysdetect import CoreKind, Cpu

from ._arm import Design
from ._designs import (
    ARM_DESIGNS,
    FULL_256,
    HALF_256,
    POWER_DESIGNS,
    X86_DESIGNS,
    NamedDesign,
    Pipes,
    X86Design,
)
from ._names import INTEL_KINDS

# A flag for each width, widest first. SVE's length is no flag.
_WIDTHS = {"avx512f": 512, "avx": 256, "sse2": 128, "asimd": 128, "neon": 128}
_NEON_BITS = 128


def x86_design_of(cpu: Cpu) -> X86Design | None:
    rows = (row for row in X86_DESIGNS.get(cpu.vendor or "", ()) if row.family == cpu.family)
    fitting = (row for row in rows if cpu.model in row.models)
    return next((row for row in fitting if re.search(row.named, cpu.name or "", re.IGNORECASE)), None)


def width_by_flags(cpu: Cpu) -> int | None:
    flags = cpu.flags or ()
    if "sve" in flags:
        return cpu.vector_bits
    return next((bits for flag, bits in _WIDTHS.items() if flag in flags), None)


def pipes_of(cpu: Cpu, rank: int, kind: CoreKind) -> Pipes | None:
    """Find the units of the kind at a place in `core_kinds`, which is empty where the kinds are unknown."""
    if design := x86_design_of(cpu):
        pipes = _of_x86_kind(cpu, design.pipes, rank, kind)
        return pipes and _within_x86_flags(pipes, cpu.flags)
    if (cpu.name or "").upper().startswith("POWER"):
        return _find(POWER_DESIGNS, f"{cpu.name} SMT{cpu.threads_per_core}")
    # A 32-bit Arm system has no vectors of doubles.
    if cpu.architecture in (None, "aarch64", "arm64"):
        pipes = _find(ARM_DESIGNS, _arm_name(cpu, kind))
        return pipes and _within_sve_length(pipes, width_by_flags(cpu))
    return None


def _find(designs: Sequence[NamedDesign], name: str) -> Pipes | None:
    return next((design.pipes for design in designs if re.fullmatch(design.name, name)), None)


def _of_x86_kind(cpu: Cpu, choices: tuple[Pipes, ...], rank: int, kind: CoreKind) -> Pipes | None:
    if len(choices) == 1:
        return choices[0]
    count = len(cpu.core_kinds)
    # A guest shows the cores of a hybrid chip as all alike.
    if not count or (count == 1 and cpu.virtualized):
        return None
    role = INTEL_KINDS.index(kind.name) if kind.name in INTEL_KINDS else rank
    # Some systems take two designs of E-core for one.
    if role and count < len(choices):
        return None
    return choices[min(role, len(choices) - 1)]


def _within_x86_flags(pipes: Pipes, flags: Sequence[str] | None) -> Pipes | None:
    """Allow for a hypervisor, a firmware or a cheap part that has switched the widest vectors off."""
    if flags is None or pipes.vector_bits == 128 or "avx512f" in flags:
        return pipes
    if "avx2" in flags:
        return FULL_256 if pipes.vector_bits == 512 else pipes
    return pipes if pipes == HALF_256 and "avx" in flags else None


def _arm_name(cpu: Cpu, kind: CoreKind) -> str:
    if kind.name in ("Performance", "Efficiency"):
        return f"{cpu.name} {kind.name}"
    part = kind.model or (cpu.model if len(cpu.core_kinds) < 2 else None)
    return kind.name or (Design(cpu.vendor_id, part).name if cpu.vendor_id and part else None) or ""


def _within_sve_length(pipes: Pipes, bits: int | None) -> Pipes | None:
    """A core with four NEON pipes is as fast without SVE. One with wider SVE is not."""
    if not bits or bits == pipes.vector_bits:
        return pipes
    return pipes._replace(vector_bits=bits) if pipes.fp64 <= 16 and bits == _NEON_BITS else None
