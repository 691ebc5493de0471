"""Which compiler a name such as `gcc@12.2` or `/usr/bin/mpicc` stands for."""

import os
import re
import shutil
import subprocess

from .._core.base.errors import InputError, unknown_name
from .._queries.flags import GPU_COMPILERS, Compiler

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
