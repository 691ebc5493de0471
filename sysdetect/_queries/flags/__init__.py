"""A compiler's flags for some machines."""

from collections.abc import Iterable

from ..._system import System
from .compilers import Compiler, compiler_named
from .cpus import Target, cpu_target, flags_for_cpus
from .gpus import GPU_COMPILERS, flags_for_gpus, gpu_targets

__all__ = ["GPU_COMPILERS", "Compiler", "Target", "compiler_named", "flags_for", "targets_of"]


def targets_of(system: System, compiler: Compiler) -> list[Target]:
    """List a machine's CPU, or its GPUs, those that a mask hides too."""
    if compiler.name in GPU_COMPILERS:
        return list(map(Target, gpu_targets(system, *GPU_COMPILERS[compiler.name])))
    return [cpu_target(system)]


def flags_for(compiler: Compiler, targets: Iterable[Target]) -> tuple[str, list[str]]:
    """Gives flags whose code runs on all of these targets, and notes."""
    if compiler.name in GPU_COMPILERS:
        return flags_for_gpus(compiler, {target.name for target in targets})
    return flags_for_cpus(compiler, set(targets))
