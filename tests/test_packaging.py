"""Installing with pip into fresh environments outside the checkout. Needs a package index."""

import json
import os
import shutil
import sys
import zipfile
from importlib import import_module

import pytest

from support import ROOT, committed_source, program, recording, run, trees
from support.surface import MODULES
from sysdetect.testing import write_tree

# One worker builds the wheels for them all.
pytestmark = [pytest.mark.installs, pytest.mark.xdist_group("packaging")]

PLUGINS = ("cpu", "cuda", "level_zero", "net", "npu", "opencl", "rocm", "vulkan")


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, "-m", "venv", "--without-pip", folder)

    def pip(self, *arguments):
        options = ["--no-compile"] if arguments[0] == "install" else []
        run(sys.executable, "-m", "pip", "--python", self.folder, *arguments, *options, cwd=self.folder)

    def sysdetect(self, *arguments, status=0):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return run(
            self.folder / "bin/sysdetect", *arguments, status=status, cwd=self.folder, env=variables
        ).stdout

    def modules(self):
        return [line.split()[3] for line in self.sysdetect("plugins").splitlines()[1:]]


@pytest.fixture(scope="module")
def source():
    return committed_source()


@pytest.fixture(scope="module")
def wheels(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    # Each wheel is built from its sdist, which checks that too.
    run(program("uv", "uv"), "build", "--all-packages", "--out-dir", folder, cwd=source)
    return {path.name.partition("-")[0]: path for path in folder.glob("*.whl")}


@pytest.fixture(scope="module")
def bare(wheels, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("bare"))
    environment.pip("install", wheels["sysdetect"])
    return environment


def test_each_wheel_is_typed_and_owns_its_own_files(wheels):
    names = []
    for package, path in wheels.items():
        with zipfile.ZipFile(path) as wheel:
            assert f"{package}/py.typed" in wheel.namelist()
            names += wheel.namelist()
    assert (len(wheels), len(names)) == (len(PLUGINS) + 1, len(set(names)))


def test_the_root_wheel_alone_and_the_cpu_plugin_beside_it(bare, wheels):
    assert f"{os.cpu_count()} thread" in bare.sysdetect()
    bare.pip("install", "--no-deps", wheels["sysdetect_cpu"])
    assert (bare.modules(), bare.sysdetect("get", "cpu.count")) == (["sysdetect_cpu"], "1\n")
    bare.pip("uninstall", "--yes", "sysdetect-cpu")
    assert (bare.modules(), bare.sysdetect("get", "cpu.count")) == (["_sysdetect_default_cpu"], "1\n")


def test_the_root_wheel_alone_names_a_card(bare):
    for command in ([], ["doctor"]):
        output = bare.sysdetect("--sysroot", recording("cuda", "h200"), *command)
        assert "NVIDIA card 10de:2335 at 0000:00:06.0" in output
        assert "the cuda plugin" in output


def test_the_example_plugin_comes_and_goes(bare, source, tmp_path):
    roots = {"new": trees.server() | trees.nvme("2.0"), "old": trees.server() | trees.nvme("1.0")}
    new, old = (("--sysroot", write_tree(tmp_path / name, tree)) for name, tree in roots.items())
    bare.pip("install", "--no-deps", source / "examples/sysdetect-nvme")
    for name, sysroot in (("new.json", new), ("old.json", old)):
        (tmp_path / name).write_text(bare.sysdetect(*sysroot, "--json"))
    assert "Size of its namespaces" in bare.sysdetect("attrs", "nvme")
    assert "nvme" in json.loads(bare.sysdetect("schema"))["properties"]["device_types"]["properties"]

    def assert_every_view_shows_it(*origin):
        for command in ([], ["show", "nvme"], ["topology"]):
            assert "1 TiB" in bare.sysdetect(*origin, *command)
        assert bare.sysdetect(*origin, "get", "nvme.0.capacity") == f"{1 << 40}\n"
        difference = bare.sysdetect("diff", tmp_path / "new.json", tmp_path / "old.json", status=1)
        assert difference == "nvme.firmware: 2.0 -> 1.0; on Example SSD at 0000:7e:00.0\n"

    assert_every_view_shows_it(*new)
    bare.pip("uninstall", "--yes", "sysdetect-nvme")
    assert "TiB" not in bare.sysdetect(*new)
    assert_every_view_shows_it("--from", tmp_path / "new.json")
    assert bare.sysdetect("--from", tmp_path / "new.json", "--json") == (tmp_path / "new.json").read_text()


@pytest.fixture(scope="module")
def full(wheels, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("full"))
    plugins = (wheels[f"sysdetect_{name}"] for name in PLUGINS[1:])
    environment.pip("install", f"{wheels['sysdetect']}[all]", *plugins)
    return environment


def test_everything_from_wheels(full):
    assert full.modules() == ["_sysdetect_default_cpu", *(f"sysdetect_{name}" for name in PLUGINS[1:])]
    assert "failed" not in full.sysdetect()


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_users_program_type_checks_against_the_wheels(checker, full, tmp_path):
    names = (f"{module}.{name}" for module in MODULES for name in import_module(module).__all__)
    (tmp_path / "names.py").write_text(f"import {', '.join(MODULES)}\nprint({', '.join(names)})\n")
    shutil.copy(ROOT / "tests/static_types.py", tmp_path)
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PYRIGHT_PYTHON_IGNORE_WARNINGS"] = "1"  # Or it looks for a newer release.
    options = ["--strict", "--python-executable"] if checker == "mypy" else ["--pythonpath"]
    command = (program(checker, "the tools group"), *options, full.folder / "bin/python", ".")
    assert run(*command, cwd=tmp_path, env=variables).stdout.startswith(("Success", "0 errors"))
