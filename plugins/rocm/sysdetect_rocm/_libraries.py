"""Choosing among the ROCm installs of a machine."""

import glob
import os
import re
import sys

from sysdetect.plugin import Host

_HSA = "libhsa-runtime64.so.1"
# PyTorch's wheels bundle it without a version.
HSA_NAMES = (_HSA, "libhsa-runtime64.so")
# Version 4 numbers its attributes differently. The number does not follow ROCm's own.
_HIP_NAMES = [f"libamdhip64.so.{version}" for version in range(20, 4, -1)]
# Windows keeps them side by side, and each knows other generations of card.
HIP_LIBRARIES = ("amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll")
_OPT = "/opt"
_DISTRIBUTION_FOLDER = r"(/usr)?/lib(64|/\w+-linux-\w+)?"


def find_hsa(host: Host) -> str | None:
    """Find HSA. A distribution's comes last, as it is often older than the card."""
    if not host.is_live:
        return None
    paths = [f"{folder}/{name}" for folder in _folders_by_rank(host) for name in HSA_NAMES]
    return host.find_library(*paths, _HSA, is_needed=False)


def find_hip(host: Host, hsa: str) -> str | None:
    """Find the HIP beside an HSA, since another install may number the GPUs differently."""
    return host.find_library(
        *(os.path.join(os.path.dirname(hsa), name) for name in _HIP_NAMES), is_needed=False
    )


def _folders_by_rank(host: Host) -> list[str]:
    """List the folders that the user names, then what the Python environment brings, then AMD's packages."""
    named = [os.path.abspath(root) for root in map(host.getenv, ("ROCM_PATH", "ROCM_HOME")) if root]
    loader_path = [os.path.abspath(f) for f in re.split("[:;]", host.getenv("LD_LIBRARY_PATH") or "") if f]
    roots = []
    for site in (glob.escape(str(path)) for path in sys.path if str(path).endswith("-packages")):
        roots += _newest_first(f"{site}/_rocm_sdk_core*") + glob.glob(f"{site}/torch")
    roots += [sys.prefix, f"{_OPT}/rocm", f"{_OPT}/rocm/core"]
    roots += _newest_first(f"{_OPT}/rocm/core-*") + _newest_first(f"{_OPT}/rocm-*")
    # The system's own folders get onto LD_LIBRARY_PATH for the sake of other libraries.
    others = [f for f in loader_path + _library_folders(roots) if not re.fullmatch(_DISTRIBUTION_FOLDER, f)]
    return _library_folders(named) + others


def _newest_first(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern), key=lambda root: [*map(int, re.findall(r"\d+", root))], reverse=True)


def _library_folders(roots: list[str]) -> list[str]:
    return [f"{root}/{lib}" for root in roots for lib in ("lib", "lib64")]
