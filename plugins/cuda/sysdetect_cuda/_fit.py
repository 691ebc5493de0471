"""NVIDIA's rules of compatibility between a build, a GPU and its driver."""

import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from sysdetect.plugin import Binary, GpuCode, Judgement

from ._device import CudaDevice
from ._fatbin import LTO, PTX, SASS, Target, Unit, read_units

# Machine code is not promised to carry over to or from these.
_TEGRA = {32, 53, 62, 72, 87, 101, 110}
# Such as libcudart.so.12, libcudart-1581fefa.so.10.0, cublas64_12.dll and cudart64_110.dll.
_TOOLKIT_LIBRARY = re.compile(r"(?:lib)?(?:cudart|cublas)(?:-\w+)?(?:\.so\.|64_)(1\d|[2-9])", re.IGNORECASE)
# Any other version x.y of PTX came with CUDA (x + 4).y.
_CUDA_OF_PTX = {(8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9)}
_OLDEST_PTX_OF_THAT_RULE = (7, 0)
# A smaller build is unlikely to have separate source files for each generation of GPUs.
_FILES_OF_A_LIBRARY = 16
_FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}
# From each capability on, the releases whose usual builds include it.
_TOOLKITS = {
    30: "10.2",
    35: "11.8 or older",
    50: "12.6 or older",
    75: "10.0 or later",
    80: "11.0 or later",
    90: "11.8 or later",
    100: "12.8 or later",
    110: "13.0 or later",
    120: "12.8 or later",
}


class _Code(NamedTuple):
    units: Counter[Unit]
    # With -rdc, one of the units was linked from these.
    objects: Collection[Unit]
    targets: list[Target]
    cuda_major: int | None
    is_linked: bool


class _Shares(NamedTuple):
    """How many source files have machine code for a GPU, only PTX for it, or code for older GPUs only."""

    native: int
    jit: int
    stale: int
    total: int
    # The CUDA version that compiling the PTX takes.
    ptx_needs: tuple[int, int]


def read_code(binary: Binary) -> GpuCode | None:
    linked, relocatable = binary.sections_named(".nv_fatbin"), binary.sections_named("__nv_relfatbin")
    if not (linked or relocatable):
        return None
    releases = set[int]()
    units, objects = read_units(linked, releases), read_units(relocatable, releases)
    if not binary.is_linked:
        units, objects = units + objects, Counter()
    ptx = {target for unit in objects for target in unit if target.kind == PTX}
    targets = sorted(ptx.union(*units), key=lambda target: (target.kind != SASS, target))
    cuda_major = _cuda_major_of(binary.needed, targets) or max(releases, default=None)
    code = _Code(units, objects, targets, cuda_major, binary.is_linked)
    size = sum(section.size for section in linked + relocatable) if targets else 0
    return GpuCode(targets=_names_of(targets), size=size, judge=partial(_judge, code))


def _units_after_relinking(code: _Code, number: int) -> Counter[Unit]:
    """The driver links the objects again if each has code for the GPU, and compiles those that need it."""
    needed = []
    for unit in code.objects:
        if ptx := [target for target in unit if target.kind == PTX and _covers(target, number)]:
            needed.append(min(ptx))
        elif not any(_runs(target, number) for target in unit):
            return code.units
    if not needed:
        return code.units
    numbers = {target.number for unit in code.objects for target in unit}
    linked = (unit for unit in code.units if all(t.kind == SASS and t.number in numbers for t in unit))
    unit = max(linked, key=len, default=Unit())  # It is empty if an object has only PTX.
    return code.units - Counter([unit]) + Counter([unit | {max(needed, key=lambda target: target.version)}])


def _cuda_major_of(needed: Collection[str], targets: Collection[Target]) -> int | None:
    if majors := [int(match[1]) for match in map(_TOOLKIT_LIBRARY.match, needed) if match]:
        return max(majors)
    if versions := [target.version for target in targets if target.kind == PTX]:
        return _cuda_of_ptx(max(versions))[0]
    # CUDA 12 has this version of machine code only for Blackwell.
    older_gpus = (target for target in targets if target.kind == SASS and target.number < 100)
    return 13 if any(target.version >= (1, 8) for target in older_gpus) else None


def _cuda_of_ptx(version: tuple[int, int]) -> tuple[int, int]:
    if version < _OLDEST_PTX_OF_THAT_RULE:
        return (10, 0) if version >= (6, 3) else (0, 0)
    return _CUDA_OF_PTX.get(version, (version[0] + 4, version[1]))


def _names_of(targets: Collection[Target]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, targets)))


def _covers(target: Target, number: int) -> bool:
    if target.suffix == "a":
        return target.number == number
    is_same_major = target.number // 10 == number // 10
    return target.number <= number and (is_same_major or (target.kind != SASS and not target.suffix))


def _runs(target: Target, number: int) -> bool:
    is_promised = target.number == number or not _TEGRA & {target.number, number}
    return target.kind == SASS and _covers(target, number) and is_promised


def _judge(code: _Code, gpu: CudaDevice) -> Judgement:
    if not code.targets:
        return Judgement("unknown", "was built by nvcc, but keeps its kernels elsewhere or has none")
    held = f"holds code for {' '.join(_names_of(code.targets))}"
    if not gpu.compute_capability:
        reason = f"{held}; the GPU's compute capability is unknown"
        return Judgement("unknown", reason, "take a snapshot on its machine")
    number = gpu.compute_capability[0] * 10 + gpu.compute_capability[1]
    held += f"; the GPU is sm_{number}"
    shares = _shares_of(_units_after_relinking(code, number), number)
    if not shares.native + shares.jit:
        return _judge_misfit(code, number, held)
    is_mostly_ptx = shares.jit > shares.native
    needs = max((code.cuda_major or 0, 0), shares.ptx_needs if is_mostly_ptx else (0, 0))
    driver = tuple(map(int, re.findall(r"\d{1,9}", gpu.cuda_version or "")))
    if driver and driver < needs:
        return _judge_old_driver(gpu, needs, number, held)
    if shares.jit and driver and driver < shares.ptx_needs:
        reason = f"{held}. The PTX that {shares.jit} of its source files need is too new for the driver"
        return Judgement("partial", reason, f"update the driver to one for CUDA {_dotted(shares.ptx_needs)}")
    if shares.stale and shares.total < _FILES_OF_A_LIBRARY:
        reason = f"{held}. {shares.stale} of its {shares.total} source files were built for older GPUs only"
        return Judgement("partial", reason, f"build all of them with {_flag_for(number)}")
    if not driver and needs[0]:
        held += f", and its driver must support CUDA {_dotted(needs)}"
    elif not needs[0] and number >= 100:
        held += ". Its CUDA version is unknown, so the driver was not checked"
    return _judge_shares(shares, number, held)


def _shares_of(units: Counter[Unit], number: int) -> _Shares:
    native, jit, stale, ptx_needs = 0, 0, 0, (0, 0)
    for unit, count in units.items():
        if any(_runs(target, number) for target in unit):
            native += count
        elif ptx := [target.version for target in unit if target.kind == PTX and _covers(target, number)]:
            jit += count
            ptx_needs = max(ptx_needs, _cuda_of_ptx(min(ptx)))
        elif all(target.number < number and not target.suffix for target in unit):
            stale += count
    return _Shares(native, jit, stale, units.total(), ptx_needs)


def _judge_shares(shares: _Shares, number: int, held: str) -> Judgement:
    covered, total = shares.native + shares.jit, shares.total
    if shares.jit <= shares.native:
        # Libraries such as cuBLAS have other source files for each generation.
        share = f". {covered} of its {total} source files have code for it" if covered < total else ""
        return Judgement("native", held + share)
    if covered < total:
        reason = (
            f"{held}. Only {covered} of its {total} source files have PTX for it, and the others will fail"
        )
        return Judgement("partial", reason, _how_to_build(number))
    reason = f"{held}. The driver compiles the PTX at the first launch, which can take minutes"
    return Judgement("jit", reason)


def _judge_misfit(code: _Code, number: int, held: str) -> Judgement:
    for target in code.targets:
        if target.kind == SASS and _covers(target, number):
            reason = f"{held}. NVIDIA does not promise that {target} runs on it, as one of the two is a Tegra"
            return Judgement("unknown", reason, _how_to_build(number))
        if target.kind == LTO and _covers(target, number) and not code.is_linked:
            reason = f"{held}. Its link step will choose the targets"
            return Judgement("unknown", reason, "name the linked file")
        if target.kind not in (PTX, SASS, LTO) and _covers(target, number):
            return Judgement("unknown", f"{held}. {target} is a kind of code that sysdetect does not know")
    return Judgement("none", f"{held}, which none of these fits", _how_to_build(number))


def _judge_old_driver(gpu: CudaDevice, needs: tuple[int, int], number: int, held: str) -> Judgement:
    reason = f"{held}. It needs a driver for CUDA {_dotted(needs)}, and this one supports {gpu.cuda_version}"
    if needs[1]:
        step = f"update the driver, or build with {_flag_for(number)}"
    else:
        release = f" to {_FIRST_DRIVERS[needs[0]]} or later" if needs[0] in _FIRST_DRIVERS else ""
        step = f"update the driver{release}, or install a build for CUDA {gpu.cuda_version} or older"
    return Judgement("old_driver", reason, step)


def _how_to_build(number: int) -> str:
    first = max((first for first in _TOOLKITS if first <= number), default=min(_TOOLKITS))
    toolkit = _TOOLKITS[first] if number < 130 else "of the newest release"
    return f"install a build for CUDA {toolkit} that includes this GPU, or build with {_flag_for(number)}"


def _flag_for(number: int) -> str:
    return f"-gencode=arch=compute_{number},code=sm_{number}"


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
