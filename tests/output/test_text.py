"""What people read: it fits the screen, and text stays text."""

import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest

from support import COMMAND, DATA, cli, detected, recording_names, run, trees
from support.systems import document_of, gpu, with_accelerators

HOSTILE = "[bold]x[/] \x1b[2J\x1b]0;title\x07\x9b\u202e <b>&{0} \u00e9"


def assert_one_screen(text):
    lines = text.splitlines()
    assert 0 < len(lines) < 24
    assert max(map(len, lines)) <= 80


def test_the_summary(tree):
    files = trees.server() | trees.cgroup_v2("/", {"cpu.max": "250000 100000"}) | trees.kfd({}, {})
    assert cli("--sysroot", tree(files)).stdout == (
        "CPU     Example CPU @ 2.50GHz\n"
        "        x86_64 cascadelake, AVX2, 2.5 GHz base\n"
        "Cores   2 sockets, 8 cores, 16 threads (CPUs 0-15)\n"
        "Caches  L1d 8 x 32 KiB, L1i 8 x 32 KiB\n"
        "        L2  8 x 1 MiB\n"
        "        L3  2 x 16 MiB, each shared by 8 CPUs\n"
        "Memory  16 GiB, 2 NUMA nodes\n"
        "        NUMA node 0: 8 GiB, CPUs 0-3,8-11\n"
        "        NUMA node 1: 8 GiB, CPUs 4-7,12-15\n"
        "Usable  3 of 16 CPUs: quota 2.5\n"
        "GPU     2 x gfx90a (rocm.0-1, NUMA node 0)\n"
        "          each: 104 CUs, 64 GiB, 1.638 TB/s, 22.63 TFLOP/s FP32\n"
    )


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in ("cpu", "rocm") for name in recording_names(kind)]
)
def test_every_view_of_every_recording(kind, name, tmp_path):
    detected(kind, name).save(saved := tmp_path / "s.json")
    assert_one_screen(cli("--from", saved).stdout)
    for command in (["show"], ["topology"], ["doctor"], ["--format", "papi"]):
        assert "None" not in cli("--from", saved, *command).stdout
    cli("--from", saved, "topology", "--output", tmp_path / "picture.svg")
    assert int(ElementTree.parse(tmp_path / "picture.svg").getroot().get("width")) < 1200


def test_one_screen_whatever_the_machine(tree, tmp_path):
    document = document_of(tree(trees.hybrid() | trees.numa({n: range(n) for n in range(20)})))
    document["device_types"] |= {
        f"t{n}": {"status": "failed", "message": "why " * 99, "devices": []} for n in range(30)
    }
    with_accelerators(document, many=[gpu(f"model {n} " * 20, memory_size=n) for n in range(99)]).save(
        tmp_path / "s"
    )
    assert_one_screen(cli("--from", tmp_path / "s").stdout)


def test_hostile_text_stays_text(tree, tmp_path):
    document = document_of(tree(trees.server()))
    document["device_types"]["cpu"]["devices"][0]["name"] = HOSTILE
    document["device_types"][HOSTILE] = {"status": "failed", "message": HOSTILE, "devices": []}
    with_accelerators(document, odd=[gpu(HOSTILE, **{HOSTILE: HOSTILE})]).save(path := tmp_path / "s.json")
    picture = tmp_path / "picture.svg"
    cli("--from", path, "topology", "--output", picture)
    outputs = ["".join(ElementTree.parse(picture).getroot().itertext())]
    commands = ("", "show", "attrs", "topology", "select", "get cpu.name", "--format papi")
    outputs += [cli("--from", path, *command.split()).stdout for command in commands]
    outputs += [cli("--from", path, "doctor", status=1).stdout, cli("cluster", path, status=1).stdout]
    for output in outputs:
        assert "[bold]x[/] \\x1b[2J" in output
        assert output.replace("\n", "").isprintable()
    for variables in ({"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}):
        drawing = run(*COMMAND, "--from", path, "topology", env=os.environ | variables).stdout
        assert drawing.replace("\u00e9", "").isascii()


@pytest.mark.parametrize(("variables", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(tree, variables, has_colour):
    reader, terminal = pty.openpty()
    command = [*COMMAND, "--sysroot", tree(trees.server())]
    subprocess.run(command, stdout=terminal, env=os.environ | {"TERM": "xterm"} | variables, check=True)
    assert (b"\x1b[" in os.read(reader, 65536)) == has_colour
    os.close(reader)
    os.close(terminal)


def test_a_long_name_keeps_its_place():
    lines = cli("--from", DATA / "format-1/0.2-two-makers.json").stdout.splitlines()
    (row,) = [number for number, line in enumerate(lines) if line.endswith("Max 1550 in 2 partitions")]
    assert lines[row + 1].split() == ["level_zero.0-1,", "0000:1a:00.0"]
