"""The samples, and the variable that puts a snapshot in the place of this machine."""

import os
import pickle
import re
import sys
from xml.etree import ElementTree

import pytest

import sysdetect
from support import ROOT, cli, python, require, run, trees
from support.samples import FOLDER, MAKERS, make_sample
from sysdetect import InputError, papi
from sysdetect.testing import use_machine


@pytest.mark.parametrize("name", MAKERS)
def test_a_sample_is_what_the_plugins_detect_and_has_no_fault(name):
    assert (FOLDER / f"{name}.json").read_text() == make_sample(name), (
        "run python -m support.samples in tests/"
    )
    system = sysdetect.load(f"sample:{name}")
    assert (system.host.origin, system.diagnose()) == ("sample", ())
    assert f"sample:{name}, a made-up machine" in system.summary()


def test_a_sample_goes_wherever_a_snapshot_does():
    assert "cuda.count" in cli("diff", "sample:gpu-server", "sample:laptop", status=1).stdout
    assert "-march=znver" in cli("flags", "gcc@13.2", "sample:amd-server").stdout
    assert "Gres=gpu:nvidia_h200:8" in cli("export", "slurm", "sample:gpu-server").stdout
    assert "laptop" in cli("cluster", "sample:gpu-server", "sample:laptop", status=1).stdout
    assert "did you mean 'laptop'" in cli("--from", "sample:labtop", status=2).stderr


def test_the_block_redirects_calls_and_children_and_then_ends(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    sysdetect.load("sample:amd-server").save("amd.json")
    with use_machine("sample:laptop"):
        with use_machine("amd.json") as system:
            assert sysdetect.detect() == system
            assert python("import sysdetect; print(len(sysdetect.detect().gpus))", cwd="/").stdout == "8\n"
            assert "SYSDETECT_FROM=/" in pickle.loads(pickle.dumps(sysdetect.detect())).summary()
        assert [(handle.name, handle.count) for handle in sysdetect.enum_dev_type("cuda", "opencl")] == [
            ("cuda", 1),
            ("opencl", 0),
        ]
        assert "SYSDETECT_FROM=sample:laptop" in cli().stdout
    assert "SYSDETECT_FROM" not in os.environ


def test_an_explicit_source_wins(tree):
    root = tree(trees.server())
    with use_machine("sample:laptop"):
        assert sysdetect.detect(sysroot=root).cpu.thread_count == 16
        assert cli("--sysroot", root, "get", "cpu.thread_count").stdout == "16\n"
        assert cli("--from", "sample:amd-server", "check", "gpu.count=8").stdout
        assert "amd-server" in cli("export", "slurm", "sample:amd-server").stdout


@pytest.mark.parametrize("words", ["check gpu.count=8", "audit 1", "export prometheus", "capture -"])
def test_a_leftover_variable_judges_no_live_node(words):
    with use_machine("sample:gpu-server"):
        assert "SYSDETECT_FROM is set" in cli(*words.split(), status=2).stderr


def test_nothing_is_bound_by_a_sample():
    with use_machine("sample:laptop"):
        for call in (sysdetect.bind, lambda: sysdetect.pool_initializer(2)):
            with pytest.raises(InputError, match="made-up sample"):
                call()
        assert (
            "made-up sample"
            in run(sys.executable, "-m", "sysdetect", "run", "--strict", "true", status=1).stderr
        )


def test_a_missing_file_names_the_variable(monkeypatch):
    monkeypatch.setenv("SYSDETECT_FROM", "/nowhere.json")
    with pytest.raises(InputError, match=r"SYSDETECT_FROM is set: cannot read /nowhere\.json"):
        sysdetect.detect()


def test_a_dict_loads_and_stays_the_callers():
    system = sysdetect.load("sample:laptop")
    document = system.to_dict()
    assert (sysdetect.load(document), document) == (system, system.to_dict())
    document["device_types"]["cuda"]["devices"][0]["memory_size"] = "much"
    with pytest.raises(InputError, match=r"cuda\.devices\.0\.memory_size"):
        sysdetect.load(document)


def test_the_example_tools_suite_passes(tmp_path):
    (settings := tmp_path / "pytest.ini").touch()
    options = ("-c", settings, "-p", "no:cacheprovider", "--noconftest")
    assert "4 passed" in run(sys.executable, "-m", "pytest", *options, ROOT / "examples/job_sizer").stdout


def test_a_notebook_shows_the_summary_and_the_picture():
    document = sysdetect.load("sample:laptop").to_dict()
    document["device_types"]["cpu"]["devices"][0]["name"] = "<script>"
    page = ElementTree.fromstring(f"<body>{sysdetect.load(document)._repr_html_()}</body>")
    assert "<script>" in page.find("pre").text
    assert page.find("div/{*}svg") is not None
    assert "<pre>" in sysdetect.detect("net")._repr_html_()


def test_the_version_is_the_commands():
    assert cli("--version").stdout == f"sysdetect {sysdetect.__version__}\n"


def test_papis_constants_are_those_of_its_header(tmp_path):
    require(os.path.exists("/usr/include/papi.h"), "papi.h (libpapi-dev)")
    with open("/usr/include/papi.h") as header:
        names = set(re.findall(r"^ +(PAPI_DEV_\w+__\w+)", header.read(), re.MULTILINE))
    assert set(papi.__all__) == names
    numbers = sorted(name for name in names if "_ID__" in name or "_ENUM__" in name)
    calls = "".join(f'printf("%d ", {name});' for name in numbers)
    run(
        "cc",
        "-xc",
        "-",
        "-o",
        tmp_path / "tell",
        input=f"#include <papi.h>\n#include <stdio.h>\nint main() {{ {calls} }}",
    )
    assert [int(getattr(papi, name)) for name in numbers] == list(
        map(int, run(tmp_path / "tell").stdout.split())
    )


def test_papis_masks_and_names_work_also_without_the_plugins(uninstall_plugins):
    with use_machine("sample:gpu-server"):
        handles = sysdetect.enum_dev_type(papi.PAPI_DEV_TYPE_ENUM__CPU | papi.PAPI_DEV_TYPE_ENUM__CUDA)
    assert [handle.id for handle in handles] == [papi.PAPI_DEV_TYPE_ID__CPU, papi.PAPI_DEV_TYPE_ID__CUDA]
    assert not hasattr(papi, "PAPI_DEV_ATTR__CUDA_UINT_SM_CUONT")
    uninstall_plugins()
    assert sysdetect.get_dev_attr(handles[1], 0, papi.PAPI_DEV_ATTR__CUDA_UINT_SM_COUNT) == 132
