"""x86 designs by their model numbers, and the compilers' options for single features."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..._core.model.cpu import Cpu
from .compilers import Compiler


class _Option(NamedTuple):
    """What follows -m or -mno-, with the releases of GCC and of LLVM that take it."""

    word: str
    of_gcc: Collection[int]
    of_llvm: Collection[int]


def _since(word: str, gcc: int, llvm: int | None) -> _Option:
    return _Option(word, range(gcc, 1000), range(llvm, 1000) if llvm else ())


# By Linux's names. These are worth adding to a design that lacks them.
_VECTOR_OPTIONS = {
    **{name: _since(name, 4, 3) for name in ("sse3", "ssse3", "sse4a", "aes", "avx", "fma4", "xop")},
    **{name: _since(name, 5, 4) for name in ("f16c", "fma", "avx2", "avx512f", "avx512cd")},
    **{name: _since(name, 5, 4) for name in ("avx512bw", "avx512dq", "avx512vl", "avx512ifma", "avx512vbmi")},
    **{name: _since(name, 8, 6) for name in ("gfni", "vaes", "vpclmulqdq")},
    "3dnow": _since("3dnow", 4, None),
    "3dnowext": _since("3dnowa", 7, None),
    "sse4_1": _since("sse4.1", 4, 3),
    "sse4_2": _since("sse4.2", 4, 3),
    "pclmulqdq": _since("pclmul", 4, 3),
    "sha_ni": _since("sha", 5, 4),
    "avx512_vpopcntdq": _since("avx512vpopcntdq", 7, 5),
    "avx512_bitalg": _since("avx512bitalg", 8, 6),
    "avx512_vbmi2": _since("avx512vbmi2", 8, 6),
    "avx512_vnni": _since("avx512vnni", 8, 6),
    "avx512_bf16": _since("avx512bf16", 10, 9),
    "avx512_vp2intersect": _since("avx512vp2intersect", 10, 9),
    "avx512_fp16": _since("avx512fp16", 12, 14),
    "avx_vnni": _since("avxvnni", 11, 12),
    "amx_tile": _since("amx-tile", 11, 11),
    "amx_int8": _since("amx-int8", 11, 11),
    "amx_bf16": _since("amx-bf16", 11, 11),
    "amx_fp16": _since("amx-fp16", 13, 16),
    "avx512er": _Option("avx512er", range(5, 15), range(4, 18)),
    "avx512pf": _Option("avx512pf", range(5, 15), range(4, 18)),
    "avx512_4fmaps": _Option("avx5124fmaps", range(7, 14), ()),
    "avx512_4vnniw": _Option("avx5124vnniw", range(7, 14), ()),
}
_OTHER_OPTIONS = {
    **{name: _since(name, 5, 4) for name in ("adx", "bmi2", "clflushopt", "cx16", "fsgsbase", "popcnt")},
    **{name: _since(name, 5, 4) for name in ("rdseed", "tbm", "xsave", "xsavec", "xsaveopt", "xsaves")},
    **{name: _since(name, 6, 5) for name in ("clwb", "clzero", "lwp", "movbe", "mwaitx", "pku")},
    **{name: _since(name, 8, 7) for name in ("movdir64b", "movdiri", "pconfig", "rdpid", "sgx", "wbnoinvd")},
    **{name: _since(name, 9, 7) for name in ("cldemote", "waitpkg")},
    **{name: _since(name, 11, 11) for name in ("serialize", "tsxldtrk")},
    "3dnowprefetch": _since("prfchw", 5, 4),
    "abm": _since("lzcnt", 5, 4),
    "bmi1": _since("bmi", 5, 4),
    "enqcmd": _since("enqcmd", 10, 9),
    "hle": _since("hle", 5, None),
    "lahf_lm": _since("sahf", 5, 7),
    "rdpru": _Option("rdpru", (), range(15, 1000)),
    "rdrand": _since("rdrnd", 5, 4),
}
_OPTIONS = _VECTOR_OPTIONS | _OTHER_OPTIONS
# What compilers turn on from a design onwards, beyond archspec's list for it.
_UNLISTED = {
    "nocona": "cx16",
    "core2": "lahf_lm",
    "sandybridge": "xsave xsaveopt",
    "ivybridge": "fsgsbase",
    "haswell": "hle",
    "broadwell": "3dnowprefetch",
    "skylake": "sgx xsaves",
    "skylake_avx512": "pku",
    "cannonlake": "pku",
    "sapphirerapids": "avx512_fp16 avx512_vp2intersect avx_vnni enqcmd pconfig tsxldtrk wbnoinvd",
    "alderlake": "cldemote pconfig pku",
    "arrowlake": "enqcmd",
    "k10": "3dnowprefetch lahf_lm popcnt sse3",
    "bulldozer": "3dnowprefetch lwp",
    "steamroller": "xsaveopt",
    "excavator": "mwaitx rdrand",
    "zen": "3dnowprefetch adx mwaitx rdrand sha_ni xsaves",
    "zen2": "rdpid rdpru wbnoinvd",
}
# What archspec lists for a design, and some compilers leave out of it.
LEFT_OUT = {
    name: {"aes"} for name in ("westmere", "sandybridge", "ivybridge", "haswell", "broadwell", "mic_knl")
}
# The oldest LLVM under each major release of the compilers that are built on it.
_LLVM_RELEASES = {
    "aocc": {2: 8, 3: 12, 4: 14, 5: 17},
    "oneapi": {2021: 12, 2022: 14, 2023: 16, 2024: 17, 2025: 19},
    "apple-clang": {11: 8, 12: 10, 13: 12, 14: 14, 15: 16, 16: 17},
}
# Intel's family 6, by the nearest design that archspec has.
_INTEL_MODELS = {
    "nehalem": (0x1A, 0x1E, 0x1F, 0x2E),
    "westmere": (0x25, 0x2C, 0x2F),
    "sandybridge": (0x2A, 0x2D),
    "ivybridge": (0x3A, 0x3E),
    "haswell": (0x3C, 0x3F, 0x45, 0x46),
    "broadwell": (0x3D, 0x47, 0x4F, 0x56),
    "skylake": (0x4E, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6),
    "skylake_avx512": (0x55,),
    "icelake": (0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0xA7),
    "sapphirerapids": (0x8F, 0xCF, 0xAD, 0xAE),
    "alderlake": (0x97, 0x9A, 0xB7, 0xBA, 0xBE, 0xBF, 0xAA, 0xAC, 0xAF, 0xB5, 0xBD, 0xC5, 0xC6, 0xCC),
}
_FIRST_CASCADE_LAKE_STEPPING = 5


def design_of(cpu: Cpu) -> str | None:
    """Name the design that a chip's numbers stand for, whatever a hypervisor or the firmware hides of it."""
    model = cpu.model or 0
    if cpu.vendor == "GenuineIntel" and cpu.family == 6:
        if model == 0x55 and (cpu.stepping or 0) >= _FIRST_CASCADE_LAKE_STEPPING:
            return "cascadelake"
        return next((name for name, models in _INTEL_MODELS.items() if model in models), None)
    if cpu.vendor != "AuthenticAMD":
        return None
    if cpu.family == 0x17:
        return "zen" if model < 0x30 or 0x50 <= model < 0x60 else "zen2"
    if cpu.family == 0x19:
        return "zen4" if 0x10 <= model < 0x20 or model >= 0x60 else "zen3"
    return "zen5" if cpu.family == 0x1A else None


def features_of(cpu: Cpu) -> frozenset[str]:
    features = set(cpu.flags or ())
    if features & {"pni", "ssse3"}:  # Linux calls it pni.
        features.add("sse3")
    if "avx" in features:  # Xen hides it from Linux, and -mno-xsave would turn AVX off.
        features.add("xsave")
    return frozenset(features)


def enabled_by(line: Collection[str], listed: Collection[str]) -> frozenset[str]:
    """Give the features of a design's -march, from its line of ancestors and archspec's list."""
    return frozenset(listed).union(*(_UNLISTED.get(name, "").split() for name in line))


def can_restrict(compiler: Compiler, missing: Collection[str]) -> bool:
    """Tell whether a compiler can turn these off. For a feature without an option it emits no code."""
    return all(_takes(compiler, _OPTIONS[name]) for name in missing if name in _OPTIONS)


def options_for(compiler: Compiler, *, add: Collection[str], remove: Collection[str]) -> Iterator[str]:
    for name, option in _VECTOR_OPTIONS.items():
        if name in add and _takes(compiler, option):
            yield f"-m{option.word}"
    for name, option in _OPTIONS.items():
        if name in remove and _takes(compiler, option):
            yield f"-mno-{option.word}"
    if "abm" in remove and compiler.name == "gcc":  # On AMD's designs it has a second name.
        yield "-mno-abm"


def _takes(compiler: Compiler, option: _Option) -> bool:
    major = compiler.version[0]
    if compiler.name == "gcc":
        return major in option.of_gcc
    if compiler.name != "clang":
        releases = _LLVM_RELEASES.get(compiler.name, {})
        major = max((llvm for own, llvm in releases.items() if own <= major), default=0)
    return major in option.of_llvm and not compiler.is_llvm_fortran
