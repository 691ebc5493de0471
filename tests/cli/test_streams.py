"""The command's streams and its end, whatever the shell and the plugins do."""

import io
import json
import os
import signal
import subprocess
import tarfile
from functools import partial

import pytest

from support import COMMAND, run, wait_until
from support.plugins import detector
from support.systems import with_cpu


def shell(line, **options):
    return run("sh", "-c", f'"$@" {line}', "sh", *COMMAND, **options)


@pytest.mark.parametrize(
    ("line", "status", "stdout", "stderr"),
    [
        ("get widget.count <&- 2>&-", 0, "1\n", ""),
        ("get widget.count 2>/dev/full", 0, "1\n", ""),
        ("get cpu.nam 2>/dev/full", 2, "", ""),
        ("--nonesuch 2>/dev/full", 2, "", ""),
        ("get cpu.count >&-", 2, "", "sysdetect: cannot write the answer: Bad file descriptor\n"),
        ("show cpu >/dev/full", 2, "", "sysdetect: cannot write the answer: No space left on device\n"),
        ("--version >/dev/full", 2, "", "sysdetect: cannot write the answer: No space left on device\n"),
        ("--from - <&-", 2, "", "sysdetect: cannot read standard input: it is closed\n"),
        ("topology -o a.svg >&- 2>&-", 0, "", ""),
    ],
)
def test_closed_and_full_streams(plugin, tmp_path, line, status, stdout, stderr):
    plugin("widget", detector("print('looking'); return [Widget()]"))
    result = shell(line, status=status, cwd=tmp_path)
    assert (result.stdout, result.stderr) == (stdout, stderr)


@pytest.mark.parametrize("arguments", [["show", "cpu"], ["--help"], ["capture", "-"]])
def test_a_reader_that_has_left(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_slow_reader_of_a_non_blocking_pipe(plugin):
    plugin("widget", detector("return [Widget(name='x' * 500_000)]"))
    unblock = partial(os.set_blocking, 1, False)
    assert len(run(*COMMAND, "get", "widget.name", preexec_fn=unblock).stdout) == 500_001


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_a_picture_and_a_capture_on_stdout(path):
    assert run(*COMMAND, "topology", "-o", path).stdout.startswith("<svg")
    archive = subprocess.run([*COMMAND, "capture", path], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert "proc/cpuinfo" in tar.getnames()


@pytest.mark.parametrize(
    "body",
    [
        "import ctypes; ctypes.CDLL(None).printf(b'noise'); return []",
        "while True: print('noise'); print('noise', file=sys.__stdout__, flush=True); time.sleep(0.001)",
        "import atexit; atexit.register(print, 'noise'); sys.stdout = sys.stderr = None; return []",
        "from concurrent.futures import ThreadPoolExecutor as P; P().submit(time.sleep, 3600).result()",
    ],
)
def test_a_plugin_reaches_neither_the_answer_nor_the_exit(plugin, monkeypatch, body):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    plugin("widget", detector(body))
    assert "widget" in json.loads(run(*COMMAND, "--timeout", 0.5, "--json").stdout)["device_types"]


@pytest.mark.parametrize(
    "line", ["--from s get cpu.count", "diff s s", "cluster s s s", "plugins", "attrs", "schema"]
)
def test_the_timeout_bounds_every_import(plugin, tmp_path, line):
    """The plugin ends the process before the default timeout would pass."""
    plugin("widget", "import os; time.sleep(12); os._exit(9)")
    (tmp_path / "s").write_text(
        with_cpu().replace('"cpu":', '"widget": {"status": "ok", "devices": []}, "cpu":')
    )
    shell(f"--timeout 1 {line}", cwd=tmp_path)


def test_an_error_is_said_whatever_a_plugin_did_to_the_streams(plugin):
    plugin("widget", "sys.stdout.detach(); sys.stderr.detach()\n" + detector("return [Widget()]"))
    assert "did you mean 'size'" in shell("get widget.sizes", status=2).stderr


def test_ctrl_c(plugin, tmp_path):
    plugin("widget", detector("open('started', 'w').close(); time.sleep(3600)"))
    reset = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*COMMAND, "doctor"], stderr=subprocess.PIPE, preexec_fn=reset, cwd=tmp_path
    ) as process:
        wait_until((tmp_path / "started").exists)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=20)[1], process.returncode) == (b"", 130)


@pytest.mark.parametrize("words", ["topology -o /dev/fd/3", "diff /proc/self/fd/3", "cluster /dev/fd/3"])
def test_a_descriptor_that_the_caller_did_not_open(words):
    result = run(*COMMAND, *words.split(), status=2)
    assert (result.stdout, "No such file" in result.stderr) == ("", True)
