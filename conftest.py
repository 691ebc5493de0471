"""Fixtures for the tests of every package."""

import os
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sysdetect._core.detection import registry
from sysdetect.testing import write_tree

# Hundreds of tests start an interpreter, and each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    max_examples=100 if os.environ.get("CI") else 30,
)
settings.load_profile("seeded")

_PLUGIN_HEADER = """
import sys, time
from sysdetect import *
from sysdetect.plugin import *

@record
class Widget(Device):
    size: Attr[int | None] = attr("Size", unit="bytes", headline="{}")

@hookimpl
def sysdetect_plugin():
    return Plugin(record=Widget)
"""


@pytest.fixture(autouse=True)
def plain_environment(request, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("run")))
    if not request.node.get_closest_marker("gpu"):
        for name in os.environ:
            if name.startswith(
                (
                    "CUDA_",
                    "ROCR_",
                    "HIP_",
                    "HSA_",
                    "OCL_ICD_",
                    "OPENCL_",
                    "ZE_",
                    "ZES_",
                    "NO_COLOR",
                    "SYSDETECT_",
                )
            ):
                monkeypatch.delenv(name)
        # A bare detection starts none of this machine's own OpenCL or Vulkan drivers.
        monkeypatch.setenv("OCL_ICD_VENDORS", os.environ["XDG_RUNTIME_DIR"])
        monkeypatch.setenv("VK_ICD_FILENAMES", os.devnull)


@pytest.fixture
def tree(tmp_path):
    """Writes files into a new sysroot."""
    return lambda files: write_tree(tempfile.mkdtemp(dir=tmp_path), files)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Installs a plugin, for this process and its children. Its source follows that of a type of widgets."""
    modules = []

    def install(name, source):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        modules.append(module := f"plugin_{len(modules)}_{name}")
        (folder / f"{module}.py").write_text(_PLUGIN_HEADER + textwrap.dedent(source))
        (info := folder / f"{module}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[sysdetect]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
        return module

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def uninstall_plugins(monkeypatch):
    """Leaves only the named plugins installed."""

    def uninstall(*kept):
        entries = {name: entry for name, entry in registry.installed().items() if name in kept}
        monkeypatch.setattr(registry, "_scan", lambda: entries)
        monkeypatch.setattr(registry, "_scans", {})

    return uninstall


@pytest.fixture
def without_hsa(monkeypatch):
    """The ROCm plugin then knows only what KFD's files tell, whichever runtime this machine has."""
    monkeypatch.setattr("sysdetect_rocm.find_hsa", lambda host: None)
