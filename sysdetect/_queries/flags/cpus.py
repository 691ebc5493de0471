"""The flags for CPUs: archspec's for the newest design that all share, corrected by what they really have."""

import re
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

from ..._core.base.errors import InputError, NoDeviceError
from ..._core.model.cpu import Cpu
from ..._system import System
from ..completeness import require_all
from ..join import cpu_of
from ..values import reason_for
from . import arm, x86
from .compilers import Compiler

# archspec's record of a design. It has no types.
_Design = Any


class Target(NamedTuple):
    # archspec's name for a design, or a GPU's target.
    name: str
    # Linux's names for the features of an x86 or Arm CPU, if they are known.
    features: frozenset[str] | None = None


def cpu_target(system: System) -> Target:
    require_all(system, Cpu)
    cpu = cpu_of(system)
    if not cpu.microarchitecture:
        reason = "cpu" in system.device_types and reason_for(system.device_types["cpu"], "microarchitecture")
        raise NoDeviceError(f"the CPU's microarchitecture is unknown{f', as {reason}' if reason else ''}")
    # Windows tells of few features, so there an absent one proves nothing.
    if not cpu.flags or system.host.os == "Windows":
        return Target(cpu.microarchitecture)
    # The microarchitecture is the best design of which no feature is missing, and may be much older.
    if cpu.architecture == "x86_64":
        name, features = x86.design_of(cpu), x86.features_of(cpu)
    elif cpu.architecture == "aarch64" and (name := arm.design_of(cpu)):
        features = frozenset(cpu.flags)
    else:
        return Target(cpu.microarchitecture)
    if not name or name not in _designs() or name in _line_of(cpu.microarchitecture):
        name = cpu.microarchitecture
    return Target(name, features)


def flags_for_cpus(compiler: Compiler, targets: Collection[Target]) -> tuple[str, list[str]]:
    designs = _common_designs(sorted({target.name for target in targets}))
    best, family = designs[0], designs[0].family.name
    if compiler.architecture not in (None, family):
        advice = f"name a cross compiler, or give only its kind and version, as in {compiler.name}@12.2"
        raise InputError(
            f"{compiler} builds for {compiler.architecture}, and the machine is {family}; {advice}"
        )
    known = [target.features for target in targets if target.features is not None]
    features = frozenset.intersection(*known) if len(known) == len(targets) else None
    if features is not None:
        can_restrict = arm.can_restrict if family == "aarch64" else x86.can_restrict
        designs = [each for each in designs if can_restrict(compiler, each.features - features)]
    for design in designs:
        if (found := _ask_archspec(compiler, design)) is None:
            continue
        flags, notes = found
        if design is not best:
            lack = "does not know" if best in designs else "cannot leave out the hidden features of"
            notes.append(f"{compiler} {lack} {best.name}, so these flags are for {design.name}")
        if not flags:
            notes.append(
                f"archspec knows no flags of {compiler.name} for {design.name}, so its defaults must do"
            )
        elif features is not None and family == "aarch64":
            flags = arm.restricted(flags, design.features - features)
        elif features is not None:
            flags = " ".join([flags, *_correct(compiler, design, flags, features)])
        return flags, notes
    raise NoDeviceError(f"archspec knows no flags of {compiler} for {best.name}")


def _designs() -> dict[str, _Design]:
    import archspec.cpu

    return dict(archspec.cpu.TARGETS)


def _line_of(name: str) -> set[str]:
    """Name a design and all that it descends from."""
    if name not in _designs():
        raise NoDeviceError(f"this version of archspec does not know {name!r}; upgrade it")
    return {name, *(ancestor.name for ancestor in _designs()[name].ancestors)}


def _common_designs(names: list[str]) -> list[_Design]:
    """List the designs whose code runs on all of these, the best first. Wide vectors count most."""
    shared = [_designs()[name] for name in set.intersection(*map(_line_of, names))]
    if not shared:
        raise NoDeviceError(
            f"no code runs on all of {', '.join(names)}, which have different instruction sets"
        )

    def merit(design: _Design) -> tuple[object, ...]:
        return "avx512f" in design.features, len(design.ancestors), len(design.features), design.name

    return sorted(shared, key=merit, reverse=True)


def _ask_archspec(compiler: Compiler, design: _Design) -> tuple[str, list[str]] | None:
    """Give a design's flags and archspec's warnings, or None if the compiler is too old for it."""
    import archspec.cpu

    # A range that ends in 12.2 is meant to hold 12.2.0, which archspec would take for later.
    for length in (3, 2):
        version = ".".join(map(str, (*compiler.version, 0, 0)[:length]))
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            try:
                flags = design.optimization_flags(compiler.name, version)
            except archspec.cpu.UnsupportedMicroarchitecture:
                continue
        return flags, [str(warning.message) for warning in told]
    return None


def _correct(compiler: Compiler, design: _Design, flags: str, features: frozenset[str]) -> list[str]:
    """List the options that add the vector features which these flags omit, and take away what is missing."""
    # For a compiler that does not know a design, archspec names an older one and adds some of the rest.
    line = (design, *design.ancestors)
    answers = ((each, _ask_archspec(compiler, each)) for each in line)
    named = [each for each, found in answers if found and _march_in(found[0]) == _march_in(flags)]
    base = min(named, key=lambda each: len(each.ancestors))
    certain = x86.enabled_by(_line_of(base.name), base.features) - x86.LEFT_OUT.get(base.name, set())
    possible = x86.enabled_by(_line_of(design.name), design.features)
    options = x86.options_for(compiler, add=features - certain, remove=possible - features)
    return [option for option in options if option not in flags.split()]


def _march_in(flags: str) -> list[str]:
    return re.findall(r"-march=\S+", flags)
