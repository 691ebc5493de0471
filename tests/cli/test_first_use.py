"""What a new user meets: the help, natural guesses, completion, and values as people write them."""

import os
import re

import pytest

import sysdetect
from support import BIN, cli, run, trees
from support.drivers import install_nvidia
from sysdetect._cli import main

LAPTOP = ("--from", "sample:laptop")


def test_the_help_has_examples_and_every_command_whole():
    text = cli("--help").stdout
    assert text.index("Examples:") < text.index("doctor    ") < text.index("Options:")
    assert set(main.list_commands(None)) == set(re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)) - {
        "sysdetect"
    }
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"\w\.\.\.$", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("guess", "call"),
    [
        ("help", "--help"),
        ("help fit", "fit --help"),
        ("gpu", "show gpu"),
        ("gpus --json", "show gpu --json"),
        ("cuda.0", "show cuda.0"),
        ("show memory", "show cpu"),
    ],
)
def test_a_natural_guess_works(guess, call):
    assert cli(*LAPTOP, *guess.split()).stdout == cli(*LAPTOP, *call.split()).stdout


@pytest.mark.parametrize(("guess", "words"), [("info", "`sysdetect` alone"), ("version", "--version")])
def test_or_names_the_right_call(guess, words):
    assert words in cli(guess, status=2).stderr


def test_the_source_may_follow_the_command():
    assert cli("get", "host.hostname", *LAPTOP).stdout == "laptop\n"
    assert "exclude each other" in cli(*LAPTOP, "doctor", "--sysroot", "/", status=2).stderr
    assert run(BIN / "sysdetect", "run", "echo", "--from", "x").stdout == "--from x\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("doctor --from nod", "file,nod"),
        ("--from sample:l", "plain,laptop"),
        ("--from sample : gp", "plain,gpu-server"),
        ("--from sample : laptop doc", "plain,doctor"),
        ("export slurm nod", "file,nod"),
        ("run -- ./nod", "file,./nod"),
        ("get cuda.0.memory_s", "plain,cuda.0.memory_size"),
        ("check cuda.*.pcie_w", "plain,cuda.*.pcie_width"),
        ("export env cpu.socket_", "plain,cpu.socket_count"),
        ("select supports_fp6", "plain,supports_fp64"),
    ],
)
def test_completion(typed, offered):
    variables = {"COMP_WORDS": f"sysdetect {typed}", "COMP_CWORD": str(len(typed.split()))}
    variables["_SYSDETECT_COMPLETE"] = "bash_complete"
    assert run(BIN / "sysdetect", env=os.environ | variables).stdout.split() == [offered]


def test_values_read_as_people_write_them():
    text = cli(*LAPTOP, "show", "cuda", "host").stdout
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in text.splitlines() if line.strip()}
    assert (rows["compute_capability"], rows["max_block_dim"]) == ("8.9", "1024 x 1024 x 64")
    assert {"0x10de", "0x28a0", "0x030200"} <= set(text.split())
    assert not {"partition", "parent_uuid", "is_spare"} & rows.keys()
    assert rows["power_limit"] == "unknown"
    assert cli(*LAPTOP, "get", "cuda.compute_capability").stdout == "8 9\n"


def test_a_job_with_one_gpu_is_not_sent_to_doctor(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"mask:1": "1"}, cards=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    summary = sysdetect.detect("cuda").summary()
    assert "NVIDIA H200 (cuda.0" in summary
    assert "CUDA_VISIBLE_DEVICES" in summary
    assert "doctor" not in summary


@pytest.mark.parametrize("path", ["/etc/os-release", "/usr/lib/os-release"])
@pytest.mark.parametrize("line", ['"Rocky Linux 9.4 (Blue Onyx)"', "'Rocky Linux 9.4 (Blue Onyx)'\r"])
def test_the_distribution_is_read_and_captured_alone(path, line, tree, tmp_path):
    root = tree(trees.server() | {path: f'NAME="Rocky"\nPRETTY_NAME={line}\nIMAGE_ID=secret'})
    assert sysdetect.detect(sysroot=root).host.distribution == "Rocky Linux 9.4 (Blue Onyx)"
    cli("--sysroot", root, "capture", archive := tmp_path / "c.tar.gz")
    captured = run("tar", "-xOf", archive).stdout
    assert ("Blue Onyx" in captured, "secret" in captured) == (True, False)


def test_a_gpus_unknown_value_is_explained_by_its_own_runtime():
    assert "NVIDIA" not in cli(*LAPTOP, "get", "gpu.1.peak_matrix_fp16_rate", status=1).stderr
    assert "NVIDIA" not in cli(*LAPTOP, "roofline").stdout.partition("level_zero.0")[2] != ""


def test_gpu_has_attributes_and_a_bare_sample_a_hint():
    assert "peak_matrix_bf16_rate" in cli("attrs", "gpu").stdout
    assert "did you mean sample:laptop?" in cli("--from", "laptop", status=2).stderr


def test_a_missing_plugins_command_is_named_and_never_wrapped(tree, uninstall_plugins, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    uninstall_plugins("cpu")
    root = tree(trees.server() | trees.card("0000:01:00.0"))
    for words in (["gpu"], ["doctor"], ["get", "gpu.count"]):
        assert re.search(r"pip install .*plugins/cuda", cli("--sysroot", root, *words).output)
