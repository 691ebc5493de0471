"""The manual's code runs, its generated pages are fresh, and the examples work."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import sysdetect
from support import BIN, ROOT, opencl as icd, require, run
from support.drivers import install_hsa, install_nvidia
from support.transcripts import PAGES, regenerated
from sysdetect._cli import main
from sysdetect_cuda import CudaDevice


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=name_of)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples/sysdetect-acme"), prepend=":")
    if "opencl" in page.parts:
        icd.register(tmp_path, monkeypatch, pocl=True)
    for code in blocks(page, "python"):
        require("mpi4py" not in code or find_spec("mpi4py"), "mpi4py (the tools group)")
        if "from ._probe" not in code:  # That file of the example runs in its package.
            (tmp_path / "example.py").write_text(code)
            run(sys.executable, "example.py")
    # Installing is tested with the packaging.
    for line in "".join(blocks(page, "sh")).splitlines():
        if not line.startswith(("uv ", "pip ")):
            result = run("bash", "-c", line, status=None)
            assert result.returncode in (0, 1), line
            assert "Traceback" not in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], name


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=name_of)
def test_the_outputs_are_fresh(page):
    assert regenerated(page) == page.read_text(), "in tests, run: uv run python -m support.transcripts"


def test_every_subcommand_shows_its_output():
    commands = "".join(re.findall(r"^\$ .*\n", "".join(page.read_text() for page in PAGES), re.MULTILINE))
    shown = re.findall(r"sysdetect (?:--from \S+ )?(\w+)", commands)
    assert set(main.list_commands(None)) - set(shown) == set()


def test_generated_pages_are_fresh():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text() == text, "run: uv run python docs/generate.py"


def test_papis_header_has_just_the_names_that_we_map():
    header = Path("/usr/include/papi.h")
    require(header.exists(), "papi.h (libpapi-dev)")
    theirs, ours = (
        set(re.findall(r"PAPI_DEV_ATTR__\w+", page.read_text())) for page in (header, ROOT / "docs/papi.md")
    )
    assert (ours, len(ours)) == (theirs, 64)


def test_the_device_query_prints_all_of_papis_gpu_attributes(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    install_hsa(tmp_path, monkeypatch)
    _, _, cuda, rocm = run(sys.executable, ROOT / "examples/device_query.py").stdout.split("\n\n")
    mapped = re.findall(r"`(Cuda|Rocm)Device\.(\w+)", (ROOT / "docs/papi.md").read_text())
    assert len(mapped) > 30
    assert [name for kind, name in mapped if f"  {name} " not in {"Cuda": cuda, "Rocm": rocm}[kind]] == []


def test_the_tutorial_shows_the_example_plugin():
    for name in ("pyproject.toml", "sysdetect_acme/__init__.py", "sysdetect_acme/_probe.py"):
        assert (ROOT / "examples/sysdetect-acme" / name).read_text() in (ROOT / "docs/plugins.md").read_text()


@pytest.mark.parametrize(
    ("example", "lines"),
    [
        (
            "device_query",
            [r"NVIDIA \(1\): ok", r"compute_capability +\(9, 0\)", "gfx_target +gfx90a", "NUMA node 0"],
        ),
        (
            "roofline",
            ["FP32: 66.9 TFLOP/s, 4814 GB/s", "FP64: 22.6 TFLOP/s, 1638 GB/s", "BF16 matrix: 989.4"],
        ),
        (
            "openmp_interop",
            [r"runtime +1 \(cuda\)\n.*nvidia\n.*3201 MHz", r"7 \(hsa\)", "bus width +unavailable"],
        ),
    ],
)
def test_the_examples(example, lines, tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    install_hsa(tmp_path, monkeypatch)
    icd.register(tmp_path, monkeypatch, pocl=True)
    output = run(sys.executable, ROOT / f"examples/{example}.py").stdout
    for line in lines:
        assert re.search(line, output), output


def test_what_other_tools_calls_map_to_exists(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    system = sysdetect.detect()
    names = {"system": system, "cpu": system.cpu, "gpu": system.devices(CudaDevice)[0]}
    ours = re.findall(r"`((?:system|cpu|gpu)\.[^`]+)`", (ROOT / "docs/migrating.md").read_text())
    assert len(ours) > 40
    for expression in ours:
        eval(expression, {"CudaDevice": CudaDevice, "NetworkAdapter": sysdetect.NetworkAdapter, **names})
