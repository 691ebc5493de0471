"""The manual's outputs. Each `console` block is run in the scene that a comment above it names.

`python -m support.transcripts`, in the folder `tests`, rewrites the pages.
"""

import gzip
import json
import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

import sysdetect
from sysdetect.testing import write_tree

from . import BIN, DATA, RECORDINGS, ROOT, SCRATCH, program, require, run, trees
from .builds import CUDA_BIN, CUDA_SOURCE, cuda_tool

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")])
_BLOCK = re.compile(r"^(?:<!-- scene: (\S+) -->\n)?```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
_PROGRAM = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
_H200 = DATA / "format-1/0.3-h200.json"
# What stands before each subcommand. Without a scene, nothing does.
_SOURCES = {
    "xe8640": "--from xe8640.xml",
    "h200": f"--from {_H200}",
    "nouveau": "--sysroot nouveau",
    "n02": "--from nodes/n02.json",
}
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
        (folder / "answer.cu").write_text(CUDA_SOURCE)
        (folder / "nvcc").write_text(f'#!/bin/sh\nexec {cuda_tool("nvcc")} "$@"\n')
        (folder / "nvcc").chmod(0o755)
        variables["LIBRARY_PATH"] = f"{CUDA_BIN.parent}/lib"
    elif scene == _LIVE:
        cores = sysdetect.detect("cpu").cpus(one_per_core=True)
        require(0 in cores and len(cores) > 1, "CPU 0 and another core")
    output = run(*shell, cwd=folder, env=variables, status=None).stdout
    # Ranks report in any order.
    return re.sub(
        r"(?m)(^sysdetect: n01 local rank .*\n)+", lambda m: "".join(sorted(m[0].splitlines(True))), output
    )


def _without_numbers(text):
    return re.sub(r"[\d.,-]*\d( [KMG]iB)?", "0", text).split()


@cache
def _files():
    """What the commands find in their working folder."""
    require(RECORDINGS.exists(), "the recorded machines in ../shared/machines")
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    for name in ("xe8640-h100x4", "tioga-mi250x"):
        packed = (RECORDINGS / f"hwloc/{name}.xml.gz").read_bytes()
        (folder / f"{name.partition('-')[0]}.xml").write_bytes(gzip.decompress(packed))
    write_tree(
        folder / "nouveau", trees.server() | trees.card("0000:4e:00.0", driver="nouveau", device="0x2335")
    )
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "solver").symlink_to(shutil.which("true"))
    (folder / "gpu-node.txt").write_text(
        "cpu.total_core_count >= 16\ncuda.*.pcie_width = 16     # every GPU, and at least one\n"
        "1 x type=cuda memory_size>=128GiB\n"
    )
    (folder / "nodes").mkdir()
    for number in range(1, 8):
        (folder / f"nodes/n0{number}.json").write_text(json.dumps(_node(number)))
    return folder


def _node(number):
    """The H200's machine as a node of a cluster, in which n02 has a narrow link and n06 an older kernel."""
    document = json.loads(_H200.read_text())
    document["host"]["hostname"] = f"n0{number}"
    document["host"]["pci_cards"][0]["slot_link_width"] = 16
    if number == 2:
        document["host"]["pci_cards"][0]["link_width"] = 8
        document["device_types"]["cuda"]["devices"][0]["pcie_width"] = 8
    if number == 6:
        document["host"]["kernel"] = "5.15.0"
    return document


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(regenerated(each))
