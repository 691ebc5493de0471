"""What the tests of all packages share."""

import atexit
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

import sysdetect
from sysdetect._cli import main
from sysdetect._core.detection.runner import Request
from sysdetect._core.host.tree import Tree
from sysdetect._system import detect_in

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
RECORDINGS = ROOT.parent / "shared/machines"
COMMAND = (sys.executable, "-m", "sysdetect")
BIN = Path(sys.executable).parent

SCRATCH = Path(tempfile.mkdtemp(prefix="sysdetect-tests-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
_KEPT = ROOT / ".pytest_cache/recordings"


def require(is_there, what):
    """Users may lack it. CI may not."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name, package):
    path = shutil.which(name, path=f"{BIN}:{os.environ['PATH']}")
    require(path, f"{name} ({package})")
    return path


def recording_names(kind):
    return sorted(path.stem for path in (RECORDINGS / kind).glob("*.json")) or ["absent"]


@cache
def recording(kind, name):
    """The sysroot of a recorded machine."""
    archive = DATA / "h200.tar.xz" if kind == "cuda" else RECORDINGS / kind / f"{name}.tar.xz"
    require(archive.exists(), "the recorded machines in ../shared/machines")
    # Unpacking them all takes longer than most tests, so they are kept between runs.
    folder = _KEPT / hashlib.sha256(archive.read_bytes()).hexdigest()[:16]
    _KEPT.mkdir(parents=True, exist_ok=True)
    with open(archive) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unpacked(archive, _KEPT).rename(folder)
    return folder


@cache
def detected(kind, name):
    """All types of a recorded machine."""
    return sysdetect.detect(sysroot=recording(kind, name))


def unpacked(archive, parent=SCRATCH):
    folder = tempfile.mkdtemp(dir=parent)
    run("tar", "--no-same-owner", "-xf", archive, "-C", folder)
    return Path(folder)


@cache
def committed_source():
    """The files that git would keep, as a repository of their own."""
    require((ROOT / ".git").exists(), "a git checkout")
    require(find_spec("pip"), "pip (the tools group)")
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    names = run(program("git", "git"), "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout
    for name in names.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ("-c", "user.name=tests", "-c", "user.email=tests@example.org", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


def detect_live(root, *names, timeout=15.0):
    """Real probes and this environment, with a made-up /sys, /proc and /dev."""
    return detect_in(Tree(root), Request.of_types(*names, environment=dict(os.environ), timeout=timeout))


def cli(*args, status=0):
    """The command, run in this process."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    assert status is None or result.exit_code == status, result.output
    return result


def run(*command, status=0, timeout=600, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def python(code, *args, **options):
    return run(sys.executable, "-c", code, *args, **options)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def mpich():
    """Its launcher. The one on the PATH may be another MPI's."""
    require((BIN / "mpiexec").exists(), "MPICH and mpi4py (the tools group)")
    return BIN / "mpiexec"
