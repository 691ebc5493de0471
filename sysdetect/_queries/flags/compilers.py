"""Which compiler a name such as `gcc@12.2` or `mpif90` stands for."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from ..._core.base.errors import InputError, unknown_name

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
    "clang": (
        "clang++ flang llvmflang amdclang amdclang++ amdflang",
        rf"(?:clang|flang(?:-new)?) version {_NUMBERS}",
    ),
    "gcc": ("g++ gfortran gnu", rf"^(?:\S*(?:cc|\+\+)\S*|GNU Fortran) \(.*\) {_NUMBERS}.*\n.*Free Software"),
}
_NAMES = {word: name for name, (words, _) in _COMPILERS.items() for word in (name, *words.split())}
# CMake's IntelLLVM may be ifx.
_LLVM_FORTRAN = re.compile(r"flang|ifx|intelllvm")
# amdclang tells LLVM's version, but is packaged under ROCm's.
_LLVM_OF_ROCM = {4: 12, 5: 14, 6: 17, 7: 20}
# By archspec's names for instruction sets.
_ONLY_ARCHITECTURES = {"aocc": "x86_64", "intel": "x86_64", "oneapi": "x86_64", "arm": "aarch64"}
_TRIPLES = {
    "x86_64": r"x86[_-]64|amd64|i[3-6]86",
    "aarch64": r"aarch64|arm64",
    "arm": r"arm(v\w+)?",
    "ppc64le": r"(powerpc|ppc)64le",
    "ppc64": r"(powerpc|ppc)64",
    "riscv64": r"riscv64",
    "s390x": r"s390x",
    "sparc64": r"sparc64",
    "loongarch64": r"loongarch64",
}
_ADVICE = "name a compiler with its version, as in gcc@12.2"


class Compiler(NamedTuple):
    # As archspec names it, or nvcc or hipcc.
    name: str
    version: tuple[int, ...]
    # The instruction set that it builds for, if that is known.
    architecture: str | None = None
    # LLVM's Fortran compilers take no options for single features.
    is_llvm_fortran: bool = False
    # The targets that an nvcc lists itself, if it was asked and could tell.
    listed_targets: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} {'.'.join(map(str, self.version))}"


def compiler_named(text: str, timeout: float) -> Compiler:
    # A folder's name may hold an @, as Spack's and Homebrew's do.
    program, version = text.rsplit("@", 1) if "@" in os.path.basename(text) else (text, None)
    word = re.sub(r"(-[\d.]+)?(\.exe)?$", "", os.path.basename(program).lower(), count=1)
    name = _NAMES.get(word) or _NAMES.get(word.rpartition("-")[2])
    if version is None:
        # A GPU's target needs no version, and hipcc would look for GPUs if it were asked.
        if name == "hipcc" or (name == "nvcc" and not shutil.which(program)):
            return Compiler(str(name), ())
        return _identify(program, timeout)
    if not name:
        raise unknown_name("compiler", program, _NAMES)
    if not re.fullmatch(_NUMBERS, version):
        raise InputError(f"write a version as in {name}@12.2, not as {version!r}")
    numbers = tuple(map(int, version.split(".")))
    if word.startswith("amd") and name == "clang" and numbers[0] in _LLVM_OF_ROCM:
        numbers = (_LLVM_OF_ROCM[numbers[0]],)
    architecture = _ONLY_ARCHITECTURES.get(name) or _architecture_in(word)
    return Compiler(name, numbers, architecture, bool(_LLVM_FORTRAN.search(word)))


def _identify(program: str, timeout: float) -> Compiler:
    banner = _ask(program, "--version", timeout)
    for name, (_, pattern) in _COMPILERS.items():
        if match := re.search(pattern, banner, re.MULTILINE):
            version = tuple(map(int, match[1].split(".")))
            if name == "nvcc":
                listed = re.findall(r"(?m)^sm_(\d{2,3})$", _ask(program, "--list-gpu-code", timeout))
                return Compiler(name, version, listed_targets=tuple(map(int, listed)))
            architecture = _ONLY_ARCHITECTURES.get(name) or _ask_architecture(program, banner, timeout)
            return Compiler(name, version, architecture, bool(_LLVM_FORTRAN.search(match[0])))
    raise InputError(f"`{program} --version` names no known compiler; {_ADVICE}")


def _ask_architecture(program: str, banner: str, timeout: float) -> str | None:
    if match := re.search(r"(?:^Target:|target on) (\S+)", banner, re.MULTILINE):
        return _architecture_in(f"{match[1]}-")
    return _architecture_in(_ask(program, "-dumpmachine", timeout))


def _architecture_in(triple: str) -> str | None:
    return next((name for name, pattern in _TRIPLES.items() if re.match(rf"({pattern})-", triple)), None)


def _ask(program: str, option: str, timeout: float) -> str:
    try:
        answer = subprocess.run(
            [program, option],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"LC_ALL": "C"},
            timeout=timeout,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise InputError(f"cannot ask {program!r}: {getattr(error, 'strerror', error)}; {_ADVICE}") from None
    return answer.stdout[:4096]
