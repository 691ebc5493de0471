"""No driver can crash, hang or alter the caller."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipapp
from functools import partial

import pytest

import sysdetect
from support import ROOT, program, python, require, run, wait_until
from support.drivers import install_nvidia, is_running, logged_processes
from support.plugins import detector

ASK = "import sysdetect; (handle,) = sysdetect.enum_dev_type('cuda'); print(handle.status, handle.message)"


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    return partial(install_nvidia, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("does", "status", "words"),
    [
        ("chatter", "ok", ""),
        ("teardown", "ok", ""),
        ("fork", "ok", ""),
        (
            "complain crash",
            "failed",
            "crashed with SIGSEGV (11); its last output: fatal: \x1b[31mbad firmware",
        ),
        ("fork crash", "failed", "SIGSEGV"),
        ("chatter crash", "failed", "SIGSEGV"),
        ("exit", "failed", "ended without a reply"),
        ("nonsense", "failed", "not plain data"),
        ("complain fork hang", "timed_out", "bad firmware"),
    ],
)
def test_a_misbehaving_driver_is_a_status_and_leaves_nothing(nvidia, capfd, does, status, words):
    log = nvidia({"cuInit.does": does})
    descriptors = os.listdir("/proc/self/fd")
    system = sysdetect.detect("cpu", "cuda", timeout=2)
    handle = system.device_types["cuda"]
    assert (handle.status, system.cpu.thread_count) == (status, os.cpu_count())
    assert words in handle.message
    assert len(handle.message) < 1000
    assert capfd.readouterr() == ("", "")
    assert os.listdir("/proc/self/fd") == descriptors
    assert not any(os.path.exists(f"/proc/{child}") for child in logged_processes(log, "cuInit"))
    wait_until(lambda: not any(map(is_running, logged_processes(log, "forked"))))


def test_hung_drivers_share_one_deadline(nvidia, plugin):
    """This is the deadline's contract, not a measure of speed."""
    nvidia({"cuInit.does": "hang", "nvmlInit_v2.does": "hang"})
    plugin(
        "widget",
        "@hookimpl\ndef sysdetect_detect(host): return host.probe(nap).result()\ndef nap(): time.sleep(99)",
    )
    start = time.monotonic()
    handles = sysdetect.enum_dev_type("cuda", "widget", timeout=2)
    assert time.monotonic() - start < 2 + 1
    assert [handle.status for handle in handles] == ["timed_out"] * 2


def test_a_crash_leaves_no_core_file(plugin):
    hook = "@hookimpl\ndef sysdetect_detect(host): raise Unavailable('no_device', host.probe(ask).result())"
    plugin(
        "widget",
        f"def ask():\n    import resource; return str(resource.getrlimit(resource.RLIMIT_CORE))\n{hook}",
    )
    assert sysdetect.enum_dev_type("widget")[0].message == "(0, 0)"


def test_an_ignored_sigchld_hides_no_crash(nvidia):
    nvidia({"cuInit.does": "crash"})
    assert python(f"import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); {ASK}").stdout.startswith(
        "failed"
    )


def test_modules_in_the_working_folder_do_not_reach_the_probe(nvidia, tmp_path, monkeypatch):
    nvidia()
    for name in ("json", "ctypes", "struct", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f".:{tmp_path}")
    assert sysdetect.enum_dev_type("cuda")[0].status == "ok"


def test_an_unguarded_script_runs_once_even_without_standard_streams(nvidia, tmp_path):
    nvidia()
    script = "import os, sysdetect\nfor fd in range(3): os.close(fd)\n"
    script += "count = sysdetect.enum_dev_type('cuda')[0].count\n"
    (tmp_path / "script.py").write_text(script + "with open('out', 'a') as out: print(count, file=out)")
    run(sys.executable, "script.py", cwd=tmp_path)
    assert (tmp_path / "out").read_text() == "1\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_neither_a_probe_nor_its_helper_outlives_the_caller(nvidia, stop):
    """The caller's own fork lives on, and must not keep them alive."""
    log = nvidia({"cuInit.does": "fork hang"})
    code = """if True:
        import os, signal, sys, threading, sysdetect
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def fork():
            os.read(0, 1)
            os.fork() or os._exit(os.write(1, b"forked\\n") and len(os.read(0, 1)))
        threading.Thread(target=fork, daemon=True).start()
        sysdetect.detect("cuda", timeout=1000)
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], bufsize=0, **pipes) as caller:
        wait_until(lambda: logged_processes(log, "forked"))
        caller.stdin.write(b"x")
        caller.stdout.readline()
        caller.send_signal(stop)
        processes = logged_processes(log, "cuInit") + logged_processes(log, "forked")
        wait_until(lambda: not any(map(is_running, processes)))


@pytest.mark.parametrize(
    ("name", "frozen", "reason"), [("python3", True, "frozen"), ("blender", False, "embedded")]
)
def test_a_frozen_or_embedding_host_is_never_relaunched(nvidia, tmp_path, monkeypatch, name, frozen, reason):
    nvidia()
    (host := tmp_path / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    host.chmod(0o755)
    monkeypatch.setattr(sys, "frozen", frozen, raising=False)
    monkeypatch.setattr(sys, "executable", str(host))
    (handle,) = sysdetect.enum_dev_type("cuda")
    assert reason in handle.message
    assert "isolate=False" in handle.message
    assert not (tmp_path / "started").exists()


def test_in_process_is_an_explicit_option(nvidia):
    log = nvidia()
    code = "import os, sysdetect; (h,) = sysdetect.enum_dev_type('cuda', isolate=False)\n"
    code += "print(os.getpid(), h.problems)"
    process, problems = python(code).stdout.split(" ", 1)
    assert logged_processes(log, "cuInit") == [int(process)]
    assert "loaded into this process" in problems


@pytest.mark.installs
def test_a_real_pyinstaller_build(nvidia, tmp_path):
    (tmp_path / "app.py").write_text(
        "import sysdetect\nprint('started')\nfor isolate in (True, False):\n"
        "    print(*[h.status for h in sysdetect.enum_dev_type('cpu', 'cuda', isolate=isolate)])"
        "\nassert all(getattr(sysdetect, name) for name in sysdetect.__all__)"
    )
    options = [
        f"--{kind}=sysdetect_{name}"
        for kind in ("copy-metadata", "hidden-import")
        for name in ("cpu", "cuda")
    ]
    options += [f"--exclude-module={name}" for name in ("rich", "mpi4py", "numpy", "setuptools")]
    build = run(program("pyinstaller", "the tools group"), *options, "app.py", cwd=tmp_path, status=None)
    require("Python shared library (" not in build.stderr, "a Python with a shared libpython")
    assert build.returncode == 0, build.stderr
    nvidia()
    assert run(tmp_path / "dist/app/app").stdout == "started\nok failed\nok ok\n"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("import attrs; return attrs.__name__ + text", "no_device", "attrs!"),
        ("raise OSError(text)", "failed", "raised OSError: !"),
        ("return object()", "failed", "not plain data"),
        ("import ctypes; return [ctypes.c_int(1)]", "failed", "c_int is not plain data"),
        ("import nonesuch", "failed", "the plugin's probe raised ModuleNotFoundError"),
        ("from os import nonesuch", "failed", "report this to its authors"),
        ("raise ImportError('pip install acme')", "failed", "report this to its authors"),
        ("raise SystemExit(3)", "failed", "the plugin's probe raised SystemExit"),
        ("from sysdetect.driver import Library; Library('libnonesuch.so')", "no_driver", "does not load"),
        ("return text * 20_000_000", "failed", "more than 16 MiB"),
    ],
)
def test_a_third_partys_probe(plugin, body, status, words):
    hook = (
        "@hookimpl\ndef sysdetect_detect(host): raise Unavailable('no_device', host.probe(ask, '!').result())"
    )
    plugin("widget", f"def ask(text):\n    {body}\n{hook}")
    (handle,) = sysdetect.enum_dev_type("widget")
    assert handle.status == status
    assert words in handle.message


def test_an_error_in_a_probes_own_code_is_no_fault_of_the_driver(plugin):
    body = "try: host.probe(ask).result()\n    except Unavailable as e: host.report(e.reason, is_fault=True)"
    plugin("widget", "def ask(): return {}[0]\n" + detector(f"{body}\n    return [Widget()]"))
    (finding,) = sysdetect.detect("widget").diagnose()
    assert "driver" not in repr(finding)


def test_a_long_request_and_a_long_reply(plugin, monkeypatch):
    body = "return [Widget(size=len(host.probe(echo, b'x' * 5_000_000).result()))]"
    plugin("widget", "def echo(data): return [0] * (len(data) // 2)\n" + detector(body))
    monkeypatch.setattr(sys, "path", [*sys.path, *(f"/{'d' * 200}/{n}" for n in range(1000))])
    assert sysdetect.enum_dev_type("widget")[0].devices[0].size == 2_500_000


def test_from_a_zipapp(nvidia, tmp_path):
    nvidia()
    for package in ("sysdetect", "plugins/cuda/sysdetect_cuda"):
        shutil.copytree(ROOT / package, tmp_path / "app" / os.path.basename(package))
    (tmp_path / "app/__main__.py").write_text(f"{ASK}; import sysdetect_cuda; print(sysdetect_cuda.__file__)")
    zipapp.create_archive(tmp_path / "app")
    status, origin = run(sys.executable, "app.pyz", cwd=tmp_path).stdout.split()
    assert (status, "app.pyz" in origin) == ("ok", True)


def test_an_interpreter_that_does_not_start_is_not_blamed_on_the_driver(nvidia, monkeypatch):
    nvidia()
    monkeypatch.setenv("PYTHONHOME", "/nonesuch")
    (handle,) = sysdetect.enum_dev_type("cuda")
    assert handle.message.startswith("the probe could not be started: its interpreter")
    assert "driver" not in handle.message
