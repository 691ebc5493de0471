"""Shared replies, with stand-in drivers that count their starts."""

import fnmatch
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import sysdetect
from support import cli, opencl as icd, python, wait_until
from support.drivers import CUDA, install_hsa, install_nvidia, logged_processes
from support.plugins import detector
from sysdetect._core.probes import libraries, sharing
from sysdetect._core.probes.sharing import Folder
from sysdetect.plugin import DependsOn

# Each begins at the same moment, once its stdin closes.
_ASK = """
import sys, sysdetect, sysdetect_cuda
detect = sysdetect.enum_dev_type
print(flush=True), sys.stdin.read()
print(detect("cuda", max_age=600, timeout=float(sys.argv[1]))[0].status)
"""


@pytest.fixture
def folder():
    return Path(os.environ["XDG_RUNTIME_DIR"], "sysdetect")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Installs it, and gives the function that counts its starts."""

    def install(table=None, **options):
        log = install_nvidia(tmp_path, monkeypatch, table, **options)
        return lambda function="cuInit": len(logged_processes(log, function))

    return install


def ask(name="cuda", **options):
    return sysdetect.enum_dev_type(name, **{"max_age": 600, **options})[0]


def start(count, timeout=120):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", _ASK, str(timeout)], env={**os.environ, "RANK": str(n)}, **pipes
        )
        for n in range(count)
    ]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    return ranks


def statuses(ranks):
    found = []
    for rank in ranks:
        with rank:
            found.append(rank.stdout.read().strip())
    return found


def test_several_processes_start_the_driver_once(driver, folder):
    starts = driver({"cuInit.does": "slow"})
    assert statuses(start(5)) == ["ok"] * 5
    assert (starts(), starts("nvmlInit_v2")) == (1, 1)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [
        0o700,
        0o600,
        0o600,
    ]


def test_processes_all_get_a_failure_and_do_not_take_turns(driver, folder):
    starts = driver({"cuInit.does": "slow crash"}, libraries=[CUDA])
    # In turn they would take 12 seconds.
    assert statuses(start(6, timeout=10)) == ["failed"] * 6
    assert (starts(), list(folder.iterdir())) == (6, [])


def test_waiters_go_on_when_the_asker_is_killed_and_keep_their_deadline_while_it_hangs(driver):
    starts = driver({"cuInit.does": "hang"})
    (asker,) = start(1)
    wait_until(starts)
    late = ask(timeout=0.3)
    assert (late.status, "another process" in late.message, starts()) == ("timed_out", True, 1)
    table = Path(os.environ["NVIDIA_STANDIN"])
    table.write_text(table.read_text().replace("=hang", "=slow"))
    waiters = start(3)
    asker.send_signal(signal.SIGKILL)
    assert statuses([asker, *waiters]) == ["", "ok", "ok", "ok"]


def test_a_waiter_that_is_held_up_asks_in_time_for_what_still_answers(driver):
    starts = driver({"nvmlInit_v2.does": "hang"})
    (asker,) = start(1)
    try:
        wait_until(starts)
        asker.send_signal(signal.SIGSTOP)
        waiter = ask(timeout=4.5)
    finally:
        asker.kill()
        statuses([asker])
    assert (waiter.status, waiter.count, starts()) == ("ok", 1, 2)


def test_a_waiter_s_time_out_is_raised_by_the_result(acme, plugin, monkeypatch):
    code = """
    from acme_probe import ask

    @hookimpl
    def sysdetect_detect(host):
        probe = host.probe(ask, 1, depends_on=DependsOn())
        try:
            probe.result()
        except Unavailable as error:
            return [Widget(name=error.reason)]
    """
    plugin("patient", code)
    monkeypatch.setattr(sharing, "_try_lock", lambda *_: False)
    assert "another process" in ask("patient", timeout=1).devices[0].name


def holder(argument=0):
    """Has the lock, or raises if another has."""
    own = sharing.Replies(os.environ, 600, deadline=0)
    own.key_of(cut, (argument,), {}, DependsOn())
    own.await_turn()
    return own


def test_processes_with_other_answers_do_not_wait_for_each_other():
    for own in (holder(0), holder(1)):
        own.release()


def test_a_holder_leaves_the_lock_that_took_the_place_of_its_own(folder):
    first = holder()
    shutil.rmtree(folder)
    second = holder()
    first.release()
    assert len(list(folder.iterdir())) == 1
    second.release()


def test_a_fork_inherits_no_lock(driver):
    starts = driver({"cuInit.does": "slow"})
    code = """
import glob, os, sys, threading, time, sysdetect
thread = threading.Thread(target=lambda: sysdetect.detect("cuda", max_age=600))
thread.start()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
locks = lambda: sum(os.path.realpath(path).endswith(".lock") for path in glob.glob("/proc/self/fd/*"))
if not (child := os.fork()):
    os._exit(locks())
print(locks(), os.waitpid(child, 0)[1])
thread.join()
print(locks())
"""
    assert python(code, Path(os.environ["NVIDIA_STANDIN"]).with_name("log")).stdout == "1 0\n0\n"
    assert starts() == 1


@pytest.mark.parametrize("options", [{"max_age": None}, {"max_age": 0}])
def test_without_the_option_nothing_is_written_or_taken(driver, folder, options):
    starts = driver()
    assert (ask(**options).age, folder.exists()) == (0, False)
    ask()
    assert (ask(**options).age, starts()) == (0, 3)


def test_a_shared_result_is_equal_but_for_its_age_and_what_wavers(driver, monkeypatch):
    starts = driver()
    monkeypatch.setenv("SYSDETECT_MAX_AGE", "600")
    fresh, shared = ask(max_age=None), ask(max_age=None)
    assert (fresh, fresh.age, starts()) == (shared, 0, 1)
    assert 0 < shared.age < 600
    assert (fresh.devices[0].pcie_width, shared.devices[0].pcie_width) == (16, None)
    assert "the results of cuda are up to" in cli().stdout
    assert ask(max_age=0).age == 0


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


def swap(first, second):
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)


def replace_with(make):
    return lambda path: (path.unlink(), make(path))


@pytest.mark.parametrize(
    "damage",
    [
        cut,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes().replace(b"H200", b"H100")),
        lambda path: path.chmod(0o644),
        lambda path: os.utime(path, (0, time.time() - 601)),
        replace_with(os.mkfifo),
        replace_with(Path.mkdir),
        replace_with(lambda path: path.symlink_to("/dev/zero")),
    ],
)
def test_a_bad_file_is_a_miss(driver, folder, damage):
    starts = driver()
    first = ask()
    for path in list(folder.iterdir()):
        damage(path)
    assert (ask(), starts()) == (first, 2)


def test_an_old_or_misplaced_reply_is_a_miss(driver, folder):
    starts = driver()
    first = ask()
    swap(*folder.iterdir())
    assert (ask(), starts()) == (first, 2)
    time.sleep(0.1)
    for path in folder.iterdir():
        path.touch()
    assert (ask(max_age=0.09).age, starts()) == (0, 3)


@pytest.mark.parametrize("state", ["open", "read-only", "foreign", "a link", "a file", "full"])
def test_a_bad_folder_is_a_miss(driver, folder, state, tmp_path, monkeypatch):
    starts = driver()
    folder.mkdir(0o700)
    if state in ("open", "read-only"):
        folder.chmod(0o755 if state == "open" else 0o500)
    elif state == "foreign":
        monkeypatch.setattr("sysdetect._core.probes.sharing._is_own", lambda _: True)
        monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    elif state == "full":
        monkeypatch.setattr("os.replace", lambda *_, **__: Path("/dev/full").write_text("x"))
    else:
        folder.rename(tmp_path / "elsewhere")
        folder.symlink_to(tmp_path / "elsewhere") if state == "a link" else folder.touch()
    assert [(handle.status, handle.problems) for handle in (ask(), ask())] == [("ok", ())] * 2
    assert starts() == 2
    assert folder.is_file() or not list(folder.iterdir())


def test_another_user_s_file_is_refused(monkeypatch):
    (folder := Folder(os.environ)).write("reply", b"")
    users = iter([os.geteuid(), os.geteuid() + 1])  # For the folder, and then for the file.
    with monkeypatch.context() as patch:
        patch.setattr("os.geteuid", lambda: next(users))
        with pytest.raises(PermissionError, match=r"^reply$"):
            folder.read("reply")


def test_a_reply_from_the_future_is_a_miss(driver, monkeypatch):
    starts = driver()
    ask()
    monkeypatch.setattr(sharing, "now", lambda: 0)
    assert (ask().age, starts()) == (0, 2)


def test_the_age_is_the_oldest_reply_s(driver, folder):
    driver()
    ask()
    for path in list(folder.iterdir()):
        os.utime(path, (0, time.time() - 300))
        assert ask().age >= 300
        path.touch()


def test_the_temporary_folder_serves_without_a_runtime_folder(driver, tmp_path, monkeypatch):
    driver()
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "absent"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert [ask().age > 0 for _ in range(2)] == [False, True]
    assert len(list((tmp_path / f"sysdetect-{os.geteuid()}").iterdir())) == 2


def test_another_user_s_runtime_folder_is_left_alone(driver, folder, tmp_path, monkeypatch):
    """As under `sudo -E`: a folder of root's there would end its owner's sharing."""
    driver()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    assert (ask().status, folder.exists()) == ("ok", False)


def test_the_oldest_files_make_room(driver, folder):
    starts = driver()
    folder.mkdir(0o700)
    for number in range(300):
        (folder / str(number)).touch()
        os.utime(folder / str(number), (0, number))
    ask(), ask()
    assert (starts(), (folder / "0").exists(), (folder / "299").exists()) == (1, False, True)
    assert len(list(folder.iterdir())) <= 256


@pytest.mark.parametrize(
    "variable",
    ["CUDA_VISIBLE_DEVICES=1", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "LD_BIND_NOW=1", "GLIBC_X=1", "NVIDIA_X=1"],
)
def test_another_variable_gives_another_reply(driver, variable, monkeypatch):
    starts = driver({"mask:1": "1", "order:PCI_BUS_ID": "10"}, cards=2)
    usual = ask()
    with monkeypatch.context() as patch:
        patch.setenv(*variable.split("="))
        assert ask() == ask() == ask(max_age=0)
    # Without a max age, the driver is also asked what a mask hides.
    assert (ask(), starts()) == (usual, 3 + ("VISIBLE_DEVICES=" in variable and variable.startswith("CUDA")))


def test_another_driver_file_gives_another_reply(driver, tmp_path):
    starts = driver()
    ask()
    with open(tmp_path / CUDA, "ab") as library:
        library.write(b"\0")
    assert (ask().age, starts()) == (0, 2)
    os.utime(tmp_path / CUDA, (0, 0))
    assert (ask().age, starts()) == (0, 3)


def test_the_files_in_the_loader_s_cache_are_candidates(tmp_path, monkeypatch):
    (cache := tmp_path / "ld.so.cache").write_bytes(b"glibc\0/opt/a/libx.so.1\0/opt/b/libx.so.12\0")
    monkeypatch.setattr(libraries, "LOADER_CACHE", str(cache))
    found = libraries.candidate_files("libx.so.1", {})
    assert [path for path in found if path.startswith(("/opt/a/", "/opt/b/"))] == ["/opt/a/libx.so.1"]


@pytest.mark.parametrize(
    ("name", "node"),
    [
        ("cuda", "/dev/nvidia1"),
        ("rocm", "/dev/kfd"),
        ("rocm", "/dev/dri/renderD129"),
        ("opencl", "/dev/nvidia1"),
    ],
)
def test_each_type_depends_on_its_device_files(driver, name, node, tmp_path, monkeypatch):
    driver()
    install_hsa(tmp_path, monkeypatch)
    icd.register(tmp_path, monkeypatch, standin=icd.standin(tmp_path, monkeypatch, icd.device("One")))
    assert [ask(name).age > 0 for _ in range(2)] == [False, True]
    listed = SimpleNamespace(glob=lambda pattern: fnmatch.filter([node], pattern))
    monkeypatch.setattr(sharing, "glob", listed)
    assert ask(name).age == 0


@pytest.mark.parametrize("name", ["rocm", "opencl"])
def test_rocm_and_opencl_depend_on_their_variables_and_driver_file(name, tmp_path, monkeypatch):
    install_hsa(tmp_path, monkeypatch, {"mask:0": "1"})
    library = shutil.copy(icd.standin(tmp_path, monkeypatch, icd.device("One")), tmp_path / "libicd.so")
    icd.register(tmp_path, monkeypatch, standin=library)
    assert [ask(name).age > 0 for _ in range(2)] == [False, True]
    monkeypatch.setenv("HSA_ENABLE_SDMA", "0")
    assert [ask(name).age > 0 for _ in range(2)] == [False, True]
    os.utime(library if name == "opencl" else tmp_path / "libhsa-runtime64.so.1", (0, 0))
    assert ask(name).age == 0


@pytest.mark.parametrize("table", [{"cuInit.status": 803}, {"nvmlInit_v2.does": "crash"}, {"0.lost": 15}])
def test_a_failure_or_a_fault_is_not_kept(driver, folder, table):
    starts = driver(table, cards=2)
    ask(), ask()
    assert (starts(), list(folder.iterdir())) == (2, [])


ACME = """
import os
from acme_probe import ask

@hookimpl
def sysdetect_detect(host):
    depends_on = DependsOn(device_files=(os.environ["NODES"],)) if "NODES" in os.environ else None
    answer = host.probe(ask, host.getenv("ARGUMENT"), depends_on=depends_on).result()
    return [Widget(size=answer.pop())]
"""


@pytest.fixture
def acme(plugin, tmp_path, monkeypatch):
    """Gives the function that says whether its probe ran again. The probe tells its process id."""
    (tmp_path / "acme_probe.py").write_text(
        "import os\ndef ask(argument): return [os.getpid()]\ndef getenv(name): return os.getenv(name)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NODES", str(tmp_path / "acme[0-9]"))
    plugin("acme", ACME)
    seen = set()

    def is_new():
        count = len(seen)
        seen.add(ask("acme").devices[0].size)
        return len(seen) > count

    yield is_new
    del sys.modules["acme_probe"]


def test_a_plugin_that_does_not_say_takes_no_part(acme, folder, monkeypatch):
    monkeypatch.delenv("NODES")
    assert (acme(), acme(), folder.exists()) == (True, True, False)


def test_code_arguments_and_device_files_are_in_the_key(acme, tmp_path, monkeypatch):
    assert (acme(), acme()) == (True, False)
    monkeypatch.setenv("ARGUMENT", "1")
    assert acme()
    with open(tmp_path / "acme_probe.py", "a") as code:
        code.write("# edited\n")
    assert acme()
    (tmp_path / "acme0").touch()
    assert (acme(), acme()) == (True, False)
    # As under a device cgroup, which binds root too.
    allowed = os.access
    monkeypatch.setattr(
        "os.access", lambda path, mode: not str(path).endswith("acme0") and allowed(path, mode)
    )
    assert acme()


def test_another_device_under_the_same_name_gives_another_reply(acme, tmp_path):
    """As in a later container, which can get the number of an ended mount namespace."""
    (node := tmp_path / "acme0").symlink_to("/dev/null")
    assert (acme(), acme()) == (True, False)
    node.unlink()
    node.symlink_to("/dev/zero")
    assert acme()


def test_a_probe_without_a_file_answers_and_is_not_shared(plugin, folder):
    body = "return [Widget(size=host.probe(time.time_ns, depends_on=DependsOn()).result())]"
    plugin("acme", detector(body))
    assert (ask("acme").status, folder.exists()) == ("ok", False)


@pytest.mark.parametrize("field", ["libraries", "variables", "device_files", "keeps"])
def test_a_text_in_the_place_of_a_tuple_is_the_plugin_s_error(plugin, field):
    plugin("acme", detector(f"host.probe(time.time, depends_on=DependsOn({field}=('acme')))"))
    assert "DependsOn takes tuples" in ask("acme", max_age=0).message


def test_a_lock_ends_with_its_type_and_not_with_the_detection(acme, plugin, folder):
    code = f"""
    import glob

    @hookimpl
    def sysdetect_detect(host):
        while glob.glob("{folder}/*.lock") or not glob.glob("{folder}/*"):
            host.getenv("PATH"), time.sleep(0.01)
        return [Widget()]
    """
    plugin("slow", code)
    assert sysdetect.enum_dev_type("acme", "slow", max_age=600)[1].status == "ok"


def test_a_plugin_that_hangs_keeps_no_lock_past_the_deadline(acme, plugin, folder, monkeypatch):
    code = """
    from acme_probe import ask

    @hookimpl
    def sysdetect_detect(host):
        host.probe(ask, 1, depends_on=DependsOn())
        sys.test_is_over.wait()
    """
    monkeypatch.setattr(sys, "test_is_over", over := threading.Event(), raising=False)
    plugin("stuck", code)
    try:
        assert (ask("stuck", timeout=0.5).status, list(folder.iterdir())) == ("timed_out", [])
    finally:
        over.set()


def test_the_variables_that_a_plugin_sets_are_in_the_key(acme, plugin):
    code = """
    from acme_probe import getenv as ask

    @hookimpl
    def sysdetect_detect(host):
        modes = ("a", "b", None)
        probes = [host.probe(ask, "MODE", environment={"MODE": m}, depends_on=DependsOn()) for m in modes]
        return [Widget(name=probe.result()) for probe in probes]
    """
    plugin("modes", code)
    fresh, shared = ask("modes"), ask("modes")
    assert [device.name for device in fresh.devices + shared.devices] == ["a", "b", None] * 2
    assert shared.age > 0


@pytest.fixture
def describe(tree, monkeypatch):
    def describe(group="/job/task_0", changes=None, namespace="mnt:[1]"):
        files = {"/proc/self/cgroup": f"0::{group}", "/proc/sys/kernel/random/boot_id": "a"}
        files |= {
            "/cg/job/cpuset.cpus.effective": "0-3",
            "/cg/job/cpuset.mems.effective": "0",
            "/cg/job/memory.max": "4096",
            f"/cg{group}/memory.max": "max",
        }
        root = tree(files | (changes or {}))
        monkeypatch.setattr(sharing, "_CGROUPS", f"{root}/cg")
        monkeypatch.setattr(
            sharing, "Path", lambda path: Path(f"{root}{path}" if path.startswith("/proc") else path)
        )
        with monkeypatch.context() as patch:
            patch.setattr("os.readlink", lambda _: namespace)
            return repr(sharing.describe_process())

    return describe


def test_the_process_is_told_by_its_limits_and_not_by_its_group(describe):
    assert describe() == describe("/job/task_1")
    changes = {
        "/cg/job/cpuset.cpus.effective": "4-7",
        "/cg/job/cpuset.mems.effective": "1",
        "/cg/job/memory.max": "8192",
        "/proc/sys/kernel/random/boot_id": "b",
    }
    others = [describe(changes={path: text}) for path, text in changes.items()]
    assert len({describe(), describe(namespace="mnt:[2]"), *others}) == 6


@pytest.mark.parametrize("controllers", ["cpuset,memory", "cpu,cpuset,memory"])
@pytest.mark.parametrize("name", ["cpuset.effective_cpus", "cpuset.effective_mems", "memory.limit_in_bytes"])
def test_the_limits_of_controllers_that_are_mounted_together_count(describe, controllers, name):
    groups = {"/proc/self/cgroup": f"3:{controllers}:/job"}
    first, second = (describe(changes=groups | {f"/cg/{controllers}/job/{name}": text}) for text in "12")
    assert first != second


def test_a_group_whose_limits_are_out_of_sight_is_told_by_its_name(describe):
    first, second = (describe(changes={"/proc/self/cgroup": f"4:memory:/{job}"}) for job in "ab")
    assert first != second


@pytest.mark.parametrize("call", ["os.getuid", "os.getegid", "os.getgroups", "resource.getrlimit"])
def test_the_user_and_the_process_s_own_limits_count(call, monkeypatch):
    usual = sharing.describe_process()
    with monkeypatch.context() as patch:
        patch.setattr(call, lambda *_: (54321,))
        assert sharing.describe_process() != usual


def test_two_functions_of_one_module_have_their_own_replies():
    assert (
        len(
            {
                sharing.key_of(None, sharing.describe_files, function, (), {}, DependsOn())
                for function in (cut, swap)
            }
        )
        == 2
    )


def test_rocm_and_opencl_take_part(tmp_path, monkeypatch):
    log = install_hsa(tmp_path, monkeypatch)
    icd.register(tmp_path, monkeypatch, pocl=True)
    for name in ("rocm", "opencl"):
        fresh, shared = ask(name), ask(name)
        assert (shared.age > 0, shared.devices) == (True, fresh.devices)
    assert len(logged_processes(log, "hsa_init")) == 1
    assert shared.devices[0].properties == fresh.devices[0].properties is not None


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("get cuda.name", False),
        ("select name~H200", False),
        ("--json", False),
        ("get cuda.pcie_width", True),
        ("select pcie_width=16", True),
        ("doctor", True),
        ("diff s.json", True),
    ],
)
def test_which_commands_ask_afresh(driver, command, asks, tmp_path, monkeypatch):
    starts = driver()
    monkeypatch.chdir(tmp_path)
    Path("s.json").write_text(cli("--max-age", 600, "--json").stdout)
    cli("--max-age", 600, *command.split())
    assert starts() == 1 + asks


@pytest.mark.parametrize("value", ["soon", "-1", "nan"])
def test_a_wrong_age_is_refused(value, monkeypatch):
    assert "--max-age" in cli("--max-age", "soon", status=2).stderr
    monkeypatch.setenv("SYSDETECT_MAX_AGE", value)
    with pytest.raises(
        sysdetect.InputError, match=f"SYSDETECT_MAX_AGE must be 0 or more seconds, not '{value}'"
    ):
        sysdetect.detect("cpu")
