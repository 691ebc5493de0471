"""No write loses a file."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import sysdetect
from support import cli, run
from support.systems import SAMPLES
from sysdetect import InputError

TEXT = cli("--from", SAMPLES[0], "--json").stdout


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "s.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        sysdetect.load(SAMPLES[0]).save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_save_keeps_a_link_and_the_mode(tmp_path):
    (target := tmp_path / "target.json").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(target.name)
    sysdetect.load(SAMPLES[0]).save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)
    assert sysdetect.load(target) == sysdetect.load(SAMPLES[0])


SAVE = f"import os, sys, sysdetect; system = sysdetect.load({str(SAMPLES[0])!r})\n"


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"])
@pytest.mark.parametrize("redirection", [">>", ">"])
def test_a_descriptor_is_written_through_in_order(tmp_path, monkeypatch, path, redirection):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = SAVE + f"print('before'); system.save({path!r}); print('after')"
    run("sh", "-c", f'(echo first; "$@") {redirection} log', "sh", sys.executable, "-c", code, cwd=tmp_path)
    assert (tmp_path / "log").read_text() == f"first\nbefore\n{TEXT}after\n"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        text = pool.submit(path.read_text)
        sysdetect.load(SAMPLES[0]).save(path)
    assert (text.result(), path.is_fifo()) == (TEXT, True)


def test_a_write_protected_file_is_refused_even_to_root(tmp_path):
    (path := tmp_path / "gold.json").write_text("gold")
    path.chmod(0o444)
    with pytest.raises(InputError, match="write-protected"):
        sysdetect.load(SAMPLES[0]).save(path)
    assert path.read_text() == "gold"


def test_the_owner_is_kept_where_the_process_may(tmp_path):
    (path := tmp_path / "s.json").write_text("old")
    owner = (54321, 54322) if os.getuid() == 0 else (os.getuid(), max(os.getgroups(), default=os.getgid()))
    os.chown(path, *owner)
    sysdetect.load(SAMPLES[0]).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == owner
