"""LLVM's rules of which code objects an AMD GPU loads."""

from collections import Counter
from collections.abc import Collection
from functools import partial

from sysdetect.plugin import GpuCode, Judgement, Section

from ._bundles import UnknownFormatError, bundles_in
from ._device import RocmDevice

_PORTABLE = "amdgcnspirv"
_MOST_TARGETS = 256
# A smaller build is unlikely to have separate source files for each generation of GPUs.
_FILES_OF_A_LIBRARY = 16
_GENERIC = {
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx940", "gfx941", "gfx942", "gfx950"),
    "gfx10-1-generic": ("gfx1010", "gfx1011", "gfx1012", "gfx1013"),
    "gfx10-3-generic": ("gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"),
    "gfx11-generic": ("gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"),
    "gfx12-generic": ("gfx1200", "gfx1201"),
}
# The releases from which the usual builds include a target.
_RELEASES = {"gfx942": "6.0", "gfx950": "7.0", "gfx1200": "6.4", "gfx1201": "6.4"}

_Bundles = Counter[frozenset[str]]


def read_code(sections: list[Section]) -> GpuCode:
    size, bundles, targets = sum(section.size for section in sections), _Bundles(), set[str]()
    try:
        for section in sections:
            for bundle in filter(None, bundles_in(section)):
                bundles[bundle] += 1
                targets |= bundle
                if len(targets) > _MOST_TARGETS:
                    raise section.damaged(f"it names more than {_MOST_TARGETS} AMD targets")
    except UnknownFormatError as error:
        return _unread(size, f"holds HIP code in a form of compression that sysdetect does not know: {error}")
    if not bundles:
        # TheRock's builds leave the section empty.
        return _unread(size, "is built for HIP, but keeps its code elsewhere, such as in .kpack archives")
    ordered = tuple(sorted(targets, key=lambda target: (len(target.partition(":")[0]), target)))
    return GpuCode(targets=ordered, size=size, judge=partial(_judge, bundles, ordered))


def _unread(size: int, reason: str) -> GpuCode:
    return GpuCode(targets=(), size=size, judge=lambda gpu: Judgement("unknown", reason))


def _judge(bundles: _Bundles, targets: tuple[str, ...], gpu: RocmDevice) -> Judgement:
    held = f"holds code for {' '.join(targets)}"
    if not (own := gpu.target_id or gpu.gfx_target):
        return Judgement("unknown", f"{held}; the GPU's target is unknown", "take a snapshot on its machine")
    held += f"; the GPU is {own}"
    processor = own.partition(":")[0]
    native_count = jit_count = unsure_count = 0
    for bundle, count in bundles.items():
        if (is_loaded := _is_loaded(bundle, own, are_modes_known=gpu.target_id is not None)) is None:
            unsure_count += count
        elif is_loaded:
            native_count += count
        elif _PORTABLE in bundle:
            jit_count += count
    covered, total = native_count + jit_count, bundles.total()
    if gpu.gfx_target not in (None, processor):
        held += f" only by HSA_OVERRIDE_GFX_VERSION, and really {gpu.gfx_target}"
        verdict = Judgement("unknown", f"{held}. Code for another model may crash or give wrong results")
        return verdict if covered else Judgement("none", held, "unset that variable, and ask again")
    if unsure_count > covered:
        reason = f"{held}. The code needs one mode of xnack or sramecc, and the GPU's mode is unknown"
        return Judgement("unknown", reason, "take a snapshot on its machine, with ROCm installed")
    if not covered:
        return Judgement("none", f"{held}, which none of these fits", _how_to_build(processor))
    share = f". {covered} of its {total} source files have code for it" if covered < total else ""
    if native_count >= jit_count and (covered == total or total >= _FILES_OF_A_LIBRARY):
        return Judgement("native", held + share)
    if share:
        return Judgement("partial", held + share, _how_to_build(processor))
    return Judgement("jit", f"{held}. A ROCm that supports SPIR-V compiles it at the first launch")


def _is_loaded(bundle: Collection[str], own: str, *, are_modes_known: bool) -> bool | None:
    """Tell whether a bundle has an entry for a GPU. An entry that omits a mode fits either setting."""
    processor, *modes = own.split(":")
    entries = [target.split(":") for target in bundle]
    needs = [set(needed) for name, *needed in entries if processor in (name, *_GENERIC.get(name, ()))]
    if are_modes_known or not needs:
        return any(needed <= set(modes) for needed in needs)
    settings = ({f"xnack{xnack}", f"sramecc{sramecc}"} for xnack in "+-" for sramecc in "+-")
    return all(any(needed <= setting for needed in needs) for setting in settings) or None


def _how_to_build(processor: str) -> str:
    release = f" for ROCm {_RELEASES[processor]} or later" if processor in _RELEASES else ""
    return f"install a build{release} that includes this GPU, or build with --offload-arch={processor}"
