"""What the library does, and does not do, to the process that calls it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sysdetect
from support import opencl as icd, python, trees
from support.drivers import CUDA, install_nvidia
from support.plugins import GOOD, detector


def test_nested_loops_and_threads(tree):
    root = tree(trees.server())

    def pairs(_):
        return [
            (a.name, b.count)
            for a in sysdetect.enum_dev_type(sysroot=root)
            for b in sysdetect.enum_dev_type("cpu", sysroot=root)
        ]

    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(pairs, range(16)))
            == [
                [
                    ("cpu", 1),
                    ("cuda", 1),
                    ("level_zero", 1),
                    ("net", 1),
                    ("npu", 1),
                    ("opencl", 1),
                    ("rocm", 1),
                    ("vulkan", 1),
                ]
            ]
            * 16
        )


def test_importing_reads_nothing_and_detecting_leaves_the_process_alone():
    code = """if True:
        import os, signal, sys, threading
        opened = []
        sys.addaudithook(lambda event, args: event in ("open", "os.listdir") and opened.append(str(args[0])))
        import sysdetect
        assert not [path for path in opened if path.startswith(("/sys", "/proc", "/dev"))]

        def state():
            handlers = [signal.getsignal(number) for number in range(1, 32)]
            return dict(os.environ), os.getcwd(), os.listdir("/proc/self/fd"), handlers, threading.enumerate()

        before = state()
        sysdetect.detect()
        assert state() == before
        mapped = open("/proc/self/maps").read()
        assert not [name for name in ("libOpenCL", "libhsa", "libcuda") if name in mapped]
    """
    result = python(code)
    assert result.stdout + result.stderr == ""


def test_detection_while_the_interpreter_exits():
    code = "import atexit, sysdetect; atexit.register(lambda: print(sysdetect.enum_dev_type()[0].status))"
    assert python(code).stdout == "ok\n"


def modules_of(*words):
    code = "import os, sys\nfrom sysdetect._cli import main\n"
    code += "os.execvpe = lambda *_: (print(*sys.modules, file=sys.__stdout__, flush=True), os._exit(0))\n"
    code += f"main({list(words)}, standalone_mode=False); print(*sys.modules)"
    return set(python(code).stdout.split())


@pytest.mark.parametrize("words", [("get", "cpu.count"), ("cpus",)])
def test_a_cpu_question_imports_no_heavy_package(words):
    heavy = {"rich", "cattrs", "psutil", "cpuinfo", "numpy", "ctypes", "subprocess", "tarfile", "mpi4py"}
    heavy |= {"sysdetect_cuda", "sysdetect_rocm", "sysdetect_opencl"}
    assert heavy & modules_of(*words) == set()


def test_a_run_with_shared_replies_starts_no_probe_and_imports_no_heavy_package(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("SYSDETECT_MAX_AGE", "3600")
    cold, warm = (modules_of("run", "--", "true") for _ in range(2))
    assert "subprocess" in cold
    assert {"subprocess", "rich", "cattrs"} & warm == set()


def test_a_detection_whose_values_fit_imports_no_converter(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    icd.register(tmp_path, monkeypatch, pocl=True)
    code = "import sys, sysdetect; print(len(sysdetect.detect().physical_devices), 'cattrs' in sys.modules)"
    assert python(code).stdout == "2 False\n"


def test_a_fork_during_the_first_import_of_a_plugin(plugin):
    plugin("widget", "import __main__; __main__.is_importing.set(); time.sleep(0.5)\n" + GOOD)
    code = """if True:
        import os, threading, sysdetect
        is_importing = threading.Event()
        threading.Thread(target=lambda: sysdetect.detect("widget")).start()
        is_importing.wait()
        if not os.fork():
            print(sysdetect.enum_dev_type("widget", timeout=5)[0].status, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code).stdout == "ok\n"


def test_a_fork_keeps_none_of_our_pipes_and_waits_for_no_driver(tmp_path, monkeypatch):
    log = install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "hang"}, libraries=[CUDA])
    code = """if True:
        import os, sys, threading, time, sysdetect
        # Another thread may be reading a file just then, which holds nobody up.
        pipes = lambda: [entry.name for entry in os.scandir("/proc/self/fd") if "pipe:" in os.readlink(entry)]
        before = pipes()
        threading.Thread(target=lambda: sysdetect.detect("cuda", timeout=1000), daemon=True).start()
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.01)
        if not os.fork():
            print(pipes() == before, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code, log).stdout == "True\n"


def test_a_fork_in_c_that_keeps_our_pipes_stalls_no_probe(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch)
    code = """if True:
        import ctypes, os, subprocess, sysdetect
        caller_lives, own_end = os.pipe()
        def start_and_fork(*args, start=subprocess.Popen, **options):
            process = start(*args, **options)
            if not ctypes.PyDLL(None).fork():
                os.close(own_end)
                os._exit(len(os.read(caller_lives, 1)))
            return process
        subprocess.Popen = start_and_fork
        handle = sysdetect.detect("cuda", timeout=5).device_types["cuda"]
        print(handle.status, *handle.problems)
    """
    assert python(code).stdout == "ok\n"


def test_a_fork_waits_while_a_pipe_closes(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "hang"}, libraries=[CUDA])
    code = """if True:
        import os, stat, threading, time, sysdetect
        pipes = lambda: [entry.name for entry in os.scandir("/proc/self/fd") if "pipe:" in os.readlink(entry)]
        before, is_closing = pipes(), threading.Event()
        def close_slowly(descriptor, close=os.close, caller=os.getpid()):
            is_request = stat.S_ISFIFO(os.fstat(descriptor).st_mode) and not os.get_blocking(descriptor)
            if is_request and os.getpid() == caller:
                is_closing.set()
                time.sleep(0.5)
            close(descriptor)
        os.close = close_slowly
        threading.Thread(target=lambda: sysdetect.detect("cuda", timeout=1000), daemon=True).start()
        is_closing.wait()
        if not os.fork():
            print(pipes() == before, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code).stdout == "True\n"


@pytest.mark.parametrize("is_warm", [False, True])
def test_few_descriptors_are_named_and_forgotten(tmp_path, monkeypatch, is_warm):
    install_nvidia(tmp_path, monkeypatch)
    code = """if True:
        import contextlib, os, resource, sys
        from sysdetect import detect
        sys.argv[1] == "True" and detect("cpu", "cuda")
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        held = []
        with contextlib.suppress(OSError):
            while True:
                held.append(os.open(os.devnull, os.O_RDONLY))
        for _ in range(22):
            system = detect("cpu", "cuda")
            for handle in system.device_types.values():
                print(handle.name, handle.status, handle.message, *handle.problems)
            os.close(held.pop())
        print(*detect().device_types)
    """
    result = python(code, is_warm)
    *lines, types = result.stdout.splitlines()
    assert (types, lines[-2:], result.stderr) == (
        "cpu cuda level_zero net npu opencl rocm vulkan",
        ["cpu ok ", "cuda ok "],
        "",
    )
    assert "descriptor" in lines[0]
    assert [
        line for line in lines if not line.endswith(" ok ") and "many open files" not in line.lower()
    ] == []


def test_without_threads(plugin, tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    install_nvidia(tmp_path, monkeypatch)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert [handle.status for handle in sysdetect.enum_dev_type("cpu", "cuda")] == ["ok", "ok"]
    plugin("widget", detector("raise KeyboardInterrupt"))
    with pytest.raises(KeyboardInterrupt):
        sysdetect.detect("widget")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"[console_scripts]\nfoo\n", None),
        (b"[console_scripts]\nfoo\nx = y:z [sysdetect]\n", None),
        (b"\xff\xfe", None),
        (b"[sysdetect]\nfoo\n", "the entry points of other are damaged. Next: reinstall it"),
    ],
)
def test_damaged_entry_points_cost_only_their_package(tmp_path, monkeypatch, text, message):
    (info := tmp_path / "other-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: other\nVersion: 1\n")
    (info / "entry_points.txt").write_bytes(text)
    monkeypatch.syspath_prepend(tmp_path)
    types = sysdetect.detect().device_types
    assert (types["cpu"].status, "other" in types and types["other"].message) == ("ok", message or False)


def test_a_waiting_fork_holds_up_no_other_detection_and_loses_no_ctrl_c(plugin):
    plugin("widget", "import __main__; __main__.is_importing.set(); time.sleep(60)")
    code = """if True:
        import os, signal, threading, time, sysdetect
        signal.signal(signal.SIGINT, signal.default_int_handler)
        is_importing = threading.Event()
        def detect_and_interrupt():
            time.sleep(0.2)
            print(sysdetect.enum_dev_type("cpu", timeout=2)[0].status, flush=True)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=lambda: sysdetect.detect("widget"), daemon=True).start()
        is_importing.wait()
        threading.Thread(target=detect_and_interrupt).start()
        try:
            os.fork() or os._exit(0)
            time.sleep(1000)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert python(code).stdout == "ok\ninterrupted\n"


def test_a_waiting_fork_sends_no_ctrl_c_that_would_kill(plugin):
    plugin("widget", "import __main__; __main__.is_importing.set(); time.sleep(60)")
    code = """if True:
        import os, signal, threading, time, sysdetect
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        is_importing = threading.Event()
        threading.Thread(target=lambda: sysdetect.detect("widget"), daemon=True).start()
        is_importing.wait()
        signal.alarm(1)
        os.fork() or os._exit(0)
        time.sleep(0.5)
        print("alive")
    """
    assert python(code).stdout == "alive\n"


def test_a_shadowed_copy_of_a_plugin_is_passed_over(tmp_path, monkeypatch):
    (info := tmp_path / "sysdetect_cuda-0.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: Sysdetect_CUDA\nVersion: 0.0\n")
    (info / "entry_points.txt").write_text("[sysdetect]\ncuda = older\ngone = older\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert list(sysdetect.detect().device_types) == [
        "cpu",
        "cuda",
        "level_zero",
        "net",
        "npu",
        "opencl",
        "rocm",
        "vulkan",
    ]
