"""What well-known packages do that their binaries do not show."""

import re
from pathlib import Path

from .packages import Package, installed_packages

_COMPILERS = re.compile(
    r"jax|jaxlib|jax-.+-(pjrt|plugin)|cupy(-.+)?|(pytorch-)?triton(-rocm|-xpu|-windows)?|numba(-cuda|-hip)?"
    r"|pycuda|taichi|warp-lang"
)
_CPU_BUILDS = {"tensorflow-cpu", "onnxruntime", "paddlepaddle", "faiss-cpu", "xgboost-cpu", "mxnet"}
_JAX_PLUGIN = re.compile(r"jax-.+-(pjrt|plugin)|jax-metal|intel-extension-for-openxla")
_TORCH_BACKEND = re.compile(r"^(?:cuda|hip|xpu)\b.*= *(\S+)", re.MULTILINE)


def compiles_at_run_time(package: Package) -> bool:
    return bool(_COMPILERS.fullmatch(package.name))


def is_cpu_build(package: Package, python: str | None) -> bool:
    """Tell whether a package that shows no GPU code is the CPU build of a framework that has others."""
    if package.name in ("jax", "jaxlib"):
        has_plugin = any(map(_JAX_PLUGIN.fullmatch, installed_packages(python)))
        return "+" not in package.distribution.version and not has_plugin
    if package.name == "torch":
        # The default builds for Windows and conda's have no +cpu in their versions.
        source = Path(str(package.distribution.locate_file("torch/version.py")))
        if source.is_file() and (backends := _TORCH_BACKEND.findall(source.read_text(errors="replace"))):
            return set(backends) == {"None"}
    if package.name.startswith("torch"):
        return "+cpu" in package.distribution.version
    return package.name in _CPU_BUILDS
