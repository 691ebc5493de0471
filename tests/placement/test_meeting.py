"""Real processes that meet, on this machine. Each prints the holdings of those that took part."""

import json
import os
import subprocess
import sys

import pytest

from support import wait_until

RANK = """import json, os, sys, time
from sysdetect._placement import meeting
from sysdetect._placement.planner.policy import Policy
from sysdetect._placement.rank import as_rank

meeting._PATIENCE_SECONDS = float(os.environ["PATIENCE"])
with as_rank(os.environ, None, None, Policy(), False, float(os.environ["TIMEOUT"])) as rank:
    print("checked in", flush=True)
    sys.stdin.readline()  # This stands for its detection.
    holds = os.environ["HOLDS"].format(is_mixed=rank.is_mixed())
    print(json.dumps(rank.meet(rank.launch, holds)), flush=True)
"""


@pytest.fixture
def start():
    started = []

    def start(rank, holds="x", *, is_ready=True, patience=60, timeout=60, script='exec "$@"', **variables):
        variables |= {"MPI_LOCALRANKID": str(rank), "MPI_LOCALNRANKS": "3", "HOLDS": holds}
        variables |= {"PATIENCE": str(patience), "TIMEOUT": str(timeout)}
        command = ["sh", "-c", script, "sh", sys.executable, "-c", RANK]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(process := subprocess.Popen(command, env=os.environ | variables, **pipes))
        assert process.stdout.readline() == "checked in\n"
        if is_ready:
            go_on(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def go_on(process):
    process.stdin.write("\n")
    process.stdin.flush()


def heard_by(*processes):
    return [json.loads(process.stdout.readline()) for process in processes]


def log():
    folder = f"{os.environ['XDG_RUNTIME_DIR']}/sysdetect"
    (name,) = os.listdir(folder)
    return open(f"{folder}/{name}", "r+")


def await_holdings(count):
    def have_told():
        with log() as file:
            return file.read().count("holding") >= count

    wait_until(have_told)


def test_all_hear_the_same_and_no_later_launch_hears_it_again(start):
    for holds in ("abc", "xyz"):
        ranks = [start(rank, holds[rank]) for rank in range(3)]
        assert heard_by(*ranks) == [dict(zip("012", holds, strict=True))] * 3


def test_a_rank_that_has_checked_in_is_awaited_beyond_the_patience(start):
    slow = start(2, "c", is_ready=False)
    quick = [start(0, "a", is_ready=False, patience=0), start(1, "b", patience=0)]
    go_on(quick[0])
    await_holdings(2)
    go_on(slow)
    assert heard_by(*quick, slow) == [{"0": "a", "1": "b", "2": "c"}] * 3


def test_but_only_until_the_timeout(start):
    stuck, second = start(2, is_ready=False, patience=0), start(1, "b")
    await_holdings(1)
    assert heard_by(start(0, "a", timeout=0.5), second) == [{"0": "a", "1": "b"}] * 2
    go_on(stuck)
    assert heard_by(stuck) == [{"2": "x"}]


def test_a_launch_without_one_rank_does_not_spoil_the_next(start):
    second = start(1, "b")
    assert heard_by(start(2, "c", patience=0), second) == [{"1": "b", "2": "c"}] * 2
    assert heard_by(*(start(rank) for rank in range(3))) == [dict.fromkeys("012", "x")] * 3


def test_what_a_killed_launch_told_is_void(start):
    killed = [start(rank, "old") for rank in (0, 1)]
    await_holdings(2)
    for process in killed:
        process.kill()
        process.wait()
    assert heard_by(*(start(rank, "new") for rank in (2, 1, 0))) == [dict.fromkeys("012", "new")] * 3


def test_a_late_rank_of_a_script_does_not_meet_the_others_at_their_next_command(start):
    twice = 'HOLDS=first "$@"; HOLDS=second PATIENCE=60 "$@"'
    late = start(0, is_ready=False, script=f"echo checked in; read go; {twice}")
    others = [start(rank, is_ready=False, patience=0, script=twice) for rank in (1, 2)]
    for process in others:
        go_on(process)
    assert heard_by(*others) == [{"1": "first", "2": "first"}] * 2
    go_on(late)
    for process in (*others, late):
        assert process.stdout.readline() == "checked in\n"
        go_on(process)
    assert heard_by(late) == [{"0": "first"}]
    assert late.stdout.readline() == "checked in\n"
    go_on(late)
    assert heard_by(late, *others) == [dict.fromkeys("012", "second")] * 3


def test_a_scripts_next_command_alone_follows_what_all_decided_before(start):
    twice = start(0, "a", script='"$@"; PATIENCE=0 "$@"; HOLDS=changed PATIENCE=0 "$@"')
    everything = {"0": "a", "1": "b", "2": "c"}
    assert heard_by(start(1, "b"), start(2, "c"), twice) == [everything] * 3
    for expected in (everything, {"0": "changed"}):
        assert twice.stdout.readline() == "checked in\n"
        go_on(twice)
        assert heard_by(twice) == [expected]
    assert heard_by(start(0, "a", patience=0)) == [{"0": "a"}]


@pytest.mark.parametrize(("masks", "is_mixed"), [({}, "False"), ({"CUDA_VISIBLE_DEVICES": ""}, "True")])
def test_a_rank_learns_that_another_has_checked_in_with_other_masks(start, masks, is_mixed):
    ranks = [start(0, **masks), start(1, "{is_mixed}"), start(2)]
    assert heard_by(*ranks)[0]["1"] == is_mixed


def test_a_rank_is_alone_at_once_where_the_folder_or_file_is_unusable(start, tmp_path):
    (tmp_path / "sysdetect").mkdir(mode=0o755)
    assert heard_by(start(0, XDG_RUNTIME_DIR=str(tmp_path))) == [{"0": "x"}]
    rank = start(0, is_ready=False)
    with log() as file:
        file.write("[damaged")
    go_on(rank)
    assert heard_by(rank) == [{"0": "x"}]


def test_a_long_file_is_emptied_between_launches(start):
    first = start(0, "x" * 100_000, patience=0)
    heard_by(first)
    first.wait()
    with log() as file:
        file.write(file.read() * 11)
    assert heard_by(*(start(rank) for rank in range(3))) == [dict.fromkeys("012", "x")] * 3
    with log() as file:
        assert len(file.read()) < 1000
