"""The manual's outputs. Each `console` block is run in the scene that a comment above it names.

`python -m support.transcripts`, in the folder `tests`, rewrites the pages.
"""

import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

import sysdetect
from sysdetect.testing import write_tree

from . import BIN, RECORDINGS, ROOT, SCRATCH, program, require, run, trees
from .builds import CUDA_BIN, CUDA_SOURCE, cuda_tool

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")])
_BLOCK = re.compile(r"^(?:<!-- scene: (\S+) -->\n)?```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
_PROGRAM = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What stands before each subcommand. Without a scene, nothing does.
_SOURCES = {"nouveau": "--sysroot nouveau"}


@cache
def _files():
    """What the commands find in their working folder."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    write_tree(
        folder / "nouveau", trees.server() | trees.card("0000:4e:00.0", driver="nouveau", device="0x2335")
    )
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "solver.cu").write_text(CUDA_SOURCE)
    (folder / "gpu-node.txt").write_text(
        "host.kernel >= 6.8.0-51\ncpu.online_cpus == 0-127\n"
        "gpu.*.pcie_width = 16     # every GPU, and at least one\n"
        "8 x type=net speed>=400Gb/s\n0 x type=net is_up=no\n"
    )
    return folder


# In this scene the numbers differ from run to run.
_LIVE = "live"


def regenerated(page):
    text = page.read_text()

    def rerun(block):
        scene, before = block[1], block[2]
        folder = Path(shutil.copytree(_files(), Path(tempfile.mkdtemp(dir=SCRATCH), "f"), symlinks=True))
        (folder / "example.py").write_text("".join(_PROGRAM.findall(text[: block.start()])[-1:]))
        now = _transcript(scene, re.findall(r"^\$ (.*)", before, re.MULTILINE), folder)
        is_same = scene == _LIVE and _without_numbers(now) == _without_numbers(before)
        return block[0] if is_same else block[0].replace(before, now)

    return _BLOCK.sub(rerun, text)


def _transcript(scene, commands, folder):
    lines = [f'sysdetect() {{ command sysdetect {_SOURCES[scene]} "$@"; }}'] if scene in _SOURCES else []
    for number, command in enumerate(commands):
        lines += [f"cat command{number}", command]
        (folder / f"command{number}").write_text(f"$ {command}\n")
    shell = ["bash", "-c", "\n".join(["exec 2>&1", *lines, "jobs -p | xargs -r kill"])]
    variables = {"PATH": f"{folder}:{BIN}:{os.environ['PATH']}", "COLUMNS": "80", "LC_ALL": "C.UTF-8"}
    variables |= {"PYTHONPATH": str(ROOT / "examples/sysdetect-acme"), "VK_ICD_FILENAMES": os.devnull}
    if scene == "simulated":
        require(RECORDINGS.exists(), "the recorded machines in ../shared/machines")
        require(os.geteuid() == 0, "root, for the simulated server")
        (folder / "mpirun").symlink_to(program("mpirun.openmpi", "openmpi-bin"))
        variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        named = ["unshare", "--uts", "sh", "-c", 'echo n01 >/proc/sys/kernel/hostname && exec "$@"', "sh"]
        shell = [*named, RECORDINGS.parent / "launchers/big_node.sh", *shell]
    elif scene == "acme":
        (info := folder / "sysdetect_acme-0.1.0.dist-info").mkdir()
        (info / "entry_points.txt").write_text("[sysdetect]\nacme = sysdetect_acme\n")
        variables["PYTHONPATH"] += f":{folder}"
        program("cc", "gcc")
    elif scene == "builds":
        (folder / "nvcc").write_text(f'#!/bin/sh\nexec {cuda_tool("nvcc")} "$@"\n')
        (folder / "nvcc").chmod(0o755)
        variables["LIBRARY_PATH"] = f"{CUDA_BIN.parent}/lib"
    elif scene == _LIVE:
        cores = sysdetect.detect("cpu").cpus(one_per_core=True)
        require(0 in cores and len(cores) > 1, "CPU 0 and another core")
    return run(*shell, cwd=folder, env=variables, status=None).stdout


def _without_numbers(text):
    return re.sub(r"[\d.,-]*\d( [KMG]iB)?", "0", text).split()


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(regenerated(each))
