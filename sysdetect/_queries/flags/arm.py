"""Arm designs by their part numbers, and the compilers' modifiers that turn single features off."""

from collections.abc import Collection

from ..._core.model.cpu import Cpu
from .compilers import Compiler

# By implementer and part, as archspec names them.
_DESIGNS = {
    (0x41, 0xD0C): "neoverse_n1",
    (0x41, 0xD40): "neoverse_v1",
    (0x41, 0xD49): "neoverse_n2",
    (0x41, 0xD4F): "neoverse_v2",
    (0x46, 0x001): "a64fx",
}
# What follows "+no", for each of Linux's names.
# fmt: off
_MODIFIERS = {
    "aes": "aes", "pmull": "aes", "sha1": "sha2", "sha2": "sha2", "sha3": "sha3", "sha512": "sha3",
    "sm3": "sm4", "sm4": "sm4", "rng": "rng", "ssbs": "ssbs", "sb": "sb", "crc32": "crc", "sve": "sve",
    "sve2": "sve2", "i8mm": "i8mm", "bf16": "bf16", "asimddp": "dotprod", "asimdfhm": "fp16fml",
}
# fmt: on
# No compiler emits these unasked. Those of SVE go with SVE itself, or with their namesakes above.
_NEVER_EMITTED = {"evtstrm", "cpuid", "dit", "dgh", "dcpop", "dcpodp", "uscat", "paca", "pacg", "bti"}
_OF_SVE = {"svei8mm": "i8mm", "svebf16": "bf16"}
# The first releases that know all of those modifiers.
_FIRST_RELEASES = {"gcc": 10, "clang": 14}


def design_of(cpu: Cpu) -> str | None:
    """Name the design of a chip whose cores are all alike, whatever is hidden of its features."""
    return _DESIGNS.get((cpu.vendor_id or 0, cpu.model or 0)) if len(cpu.core_kinds) < 2 else None


def can_restrict(compiler: Compiler, missing: Collection[str]) -> bool:
    emitted = set(missing) - _NEVER_EMITTED
    emitted -= {name for name, namesake in _OF_SVE.items() if {"sve", namesake} & emitted}
    knows_modifiers = compiler.version[0] >= _FIRST_RELEASES.get(compiler.name, 1000)
    return not emitted or (knows_modifiers and not compiler.is_llvm_fortran and emitted <= _MODIFIERS.keys())


def restricted(flags: str, missing: Collection[str]) -> str:
    modifiers = "".join(dict.fromkeys(f"+no{word}" for name, word in _MODIFIERS.items() if name in missing))
    words = (word + modifiers if word.startswith(("-mcpu=", "-march=")) else word for word in flags.split())
    return " ".join(words)
