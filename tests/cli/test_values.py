"""`show` and `get` as people type them, and the hints for what they mistype."""

import json
import os
import re

import pytest

import sysdetect
from support import BIN, cli, recording, run, trees
from support.systems import gpu, with_accelerators


@pytest.fixture
def ask(tree):
    root = tree(trees.server(2, 16) | trees.kfd(*[{}] * 8) | {"/proc/sys/kernel/osrelease": "6.1.0"})
    return lambda *words, status=0: cli("--sysroot", root, *words, status=status)


def test_show_takes_a_device_or_the_host(ask):
    text = ask("show", "rocm.2", "host").stdout
    assert re.findall(r"^\S+", text, re.MULTILINE) == ["rocm.2", "host"]
    assert re.findall(r"pci_address +(\S+)", text) == ["0000:03:00.0"]
    assert re.search(r"kernel +6\.1\.0", text)
    assert "use 0 to 7" in ask("show", "rocm.8", status=2).stderr
    assert "use `get`" in ask("show", "cpu.name", status=2).stderr


def test_show_in_json(ask):
    whole, snapshot = (json.loads(ask(*words).stdout) for words in (("show", "--json"), ("--json",)))
    assert whole["host"] == snapshot["host"]
    assert whole["rocm"]["devices"] == snapshot["device_types"]["rocm"]["devices"]
    assert json.loads(ask("--json", "show", "rocm.1").stdout) == {"rocm.1": whole["rocm"]["devices"][1]}


def test_what_is_alike_stands_once(ask):
    folded, unfolded = (ask("show", "rocm", *option).stdout for option in ((), ("--unfold",)))
    assert (folded.count("gfx_target"), unfolded.count("gfx_target")) == (1, 8)
    assert len(folded.splitlines()) < len(unfolded.splitlines()) / 4
    assert all(f"0000:0{number}:00.0" in folded for number in range(1, 9))
    rows = [line.split() for line in ask("show", "cpu").stdout.splitlines()]
    assert ["0-31", "unknown", "0-63", "(2", "each)"] in rows
    assert any(row[-2:] == ["0-15,32-47;", "16-31,48-63"] for row in rows)


@pytest.mark.parametrize("width", [40, 60, 80])
def test_no_word_is_split(width, monkeypatch):
    def words(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        text = cli("--sysroot", recording("fabric", "xe8640-h100x4"), "show").stdout
        assert max(map(len, text.splitlines())) <= columns
        return set(re.split(r"[\s,]+", text))

    assert words(width) == words(500)


def test_a_word_wider_than_the_terminal_stays_whole(tmp_path):
    with_accelerators(acme=[gpu("x" * 100 + " \x1b[2J")]).save(tmp_path / "s.json")
    text = cli("--from", tmp_path / "s.json", "show").stdout
    assert ("x" * 100 in text, "\x1b" in text) == (True, False)


def test_get_takes_several_paths(ask, tmp_path):
    (tmp_path / "s.json").write_text(ask("--json").stdout)
    fingerprint = sysdetect.load(tmp_path / "s.json").fingerprint
    assert ask("get", "fingerprint").stdout == f"{fingerprint}\n"
    assert ask("get", "cpu.socket_count", "rocm.count", "host.kernel").stdout == "2\n8\n6.1.0\n"
    partly = ask("get", "cuda.name", "cpu.socket_count", status=1)
    assert (partly.stdout, "no cuda device" in partly.stderr) == ("\n2\n", True)
    assert json.loads(ask("get", "--json", "cuda.name", "rocm.count", status=1).stdout) == {
        "cuda.name": None,
        "rocm.count": 8,
    }
    assert ask("get", "cpu.name", "cpu.nmae", status=2).stdout == ""


@pytest.mark.parametrize(
    ("path", "ending"),
    [
        ("cpu.soket_count", "did you mean 'socket_count'?"),
        ("cpu.l3", "did you mean 'l3_cache_size'?"),
        ("cpu.banana", "unknown cpu attribute 'banana'"),
        ("host.banana", "pci_cards"),
    ],
)
def test_a_suggestion_is_near(path, ending, ask):
    assert ending in ask("get", path, status=2).stderr
    assert "banana" not in path or "did you mean" not in ask("get", path, status=2).stderr


def test_a_kind_that_there_is_not(ask):
    assert "there is no kind 'gpuu'; there are gpu, cpu, other" in ask("select", "kind=gpuu", status=2).stderr
    assert "no device matches" in ask("select", "kind=CPU", status=1).stderr
    with pytest.raises(sysdetect.InputError):
        with_accelerators(acme=[gpu()]).select(kind="gpuu")


def test_completion_in_bash():
    script = """eval "$(_SYSDETECT_COMPLETE=bash_source sysdetect)"
        COMP_WORDS=(sysdetect "$@"); COMP_CWORD=$#; _sysdetect_completion sysdetect; echo ${COMPREPLY[@]}"""
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    for typed, offered in (("doc", "doctor"), ("show ho", "host"), ("get cpu.socket_", "cpu.socket_count")):
        assert run("bash", "-c", script, "bash", *typed.split(), env=environment).stdout.strip() == offered


def rows_of(tmp_path, *devices):
    with_accelerators(acme=list(devices)).save(tmp_path / "s.json")
    return cli("--from", tmp_path / "s.json", "show", "acme").stdout.splitlines()


def test_folding_loses_no_value(tmp_path):
    first = gpu(mode=1, ports=[{"lanes": 4}], fans={"front": 900})
    rows = [row.split() for row in rows_of(tmp_path, first, gpu(mode=True, ports="broken", fans=0))]
    assert rows[-2:] == [["0", "1", "(lanes", "4)", "(front", "900)"], ["1", "yes", "broken", "0"]]


def test_wide_characters_keep_the_columns(tmp_path):
    rows = rows_of(tmp_path, gpu(board="昇腾九一零", slot=7, 温度=3), gpu(board="ab", slot=8, 温度=3))
    assert rows[-3:] == ["     board       slot", "  0  昇腾九一零  7", "  1  ab          8"]
    name, warmth = (next(row for row in rows if word in row) for word in ("GPU", "温度"))
    assert name.index("GPU") == warmth.index("3") + 2


def test_cpus_that_parts_share_stand_once():
    text = cli("--sysroot", recording("fabric", "dgx2h-v100x16"), "show", "host").stdout
    assert re.search(r"8-15 +1 +24-25 +0000:ae", text)


def test_show_takes_its_own_headings(ask):
    assert ask("show", "rocm.0-7").stdout in ask("show", "rocm").stdout
    unfolded = ask("show", "--unfold", "rocm.1-2,6").stdout
    assert re.findall(r"^\S+", unfolded, re.MULTILINE) == ["rocm.1", "rocm.2", "rocm.6"]
    assert list(json.loads(ask("show", "--json", "rocm.1-2").stdout)) == ["rocm.1", "rocm.2"]
    for name, hint in {"rocm.6-8": "use 0 to 7", "rocm.": "TYPE.INDEX", "host.0": "no index"}.items():
        assert hint in ask("show", name, status=2).stderr


def test_each_model_has_its_own_sheet(tmp_path):
    rows = rows_of(tmp_path, gpu("Small"), gpu("Large"), gpu("Small"))
    assert [row for row in rows if row.startswith("acme.")] == ["acme.0,2", "acme.1"]


def test_unfold_gives_each_core_a_row(ask):
    assert ["31", "unknown", "31,63"] in map(str.split, ask("show", "--unfold", "cpu").stdout.splitlines())
