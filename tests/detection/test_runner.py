"""A bad plugin costs only itself."""

import importlib
import json
import sys
import threading

import pytest

import sysdetect
from support import cli, run, trees, wait_until
from support.plugins import GOOD, described, detector


def test_a_new_type_needs_nothing_of_the_core(plugin):
    plugin("widget", GOOD)
    assert cli("get", "widget.size").stdout == "2048\n"
    assert "2 KiB" in cli("show", "widget").stdout
    assert "int | None, bytes" in cli("attrs", "widget").stdout
    assert "plugin_0_widget 1.0" in cli("plugins").stdout


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import nonesuch", "ModuleNotFoundError: No module named 'nonesuch'"),
        ("def broken(:", "SyntaxError"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("", "no hook sysdetect_detect"),
        (detector("raise RuntimeError('no luck')"), "RuntimeError: no luck"),
        (detector("raise KeyboardInterrupt"), "KeyboardInterrupt"),
        (detector("raise type('Odd', (Exception,), {'__str__': None})()"), "Odd"),
        (detector("raise Unavailable(Status.OK, 'fine')"), "ValueError"),
        (detector("raise Unavailable('failed', type('Odd', (), {'__str__': None})())"), "raised Unavailable"),
        (detector("raise type('Odd', (Unavailable,), {'__init__': lambda self: None})()"), "raised Odd"),
        (detector("e = Unavailable('failed', ''); e.status = 5; raise e"), "raised Unavailable"),
        (detector("raise ValueError('x' * 10**7)"), "xxx..."),
        (
            GOOD + "@record\nclass Widget(Device):\n    size: Attr[int | None] = attr('', unit=5)",
            "size.unit: expected str",
        ),
        (
            GOOD + "@record\nclass Widget(Device):\n    size: Attr[int | None] = attr('', scope='x')",
            "size.scope",
        ),
        (detector("return 5"), "returned int"),
        (detector("return None"), "returned NoneType"),
        (detector("return [{'name': 'x'}]"), "dict in the place of Widget"),
        (described("'widget'"), "not a Plugin"),
        (described("Plugin(record=int)"), "not a Device class"),
        (described("Plugin(record=Widget, vendor=5)"), "vendor: expected str"),
        (
            described("Plugin(record=Widget, interface=2)") + "@hookimpl\ndef sysdetect_new(): ...",
            "upgrade sysdetect from its repository",
        ),
        (described("Plugin(record=Widget, interface=2, colour=1)"), "'colour' of Plugin, which this"),
        (described("Plugin(record=Widget, colour=1)"), "Next: upgrade sysdetect from its repository"),
        ("attr('', colour=1)", "Next: upgrade sysdetect from its repository"),
        ("from sysdetect.plugin import Colour", "Next: upgrade sysdetect from its repository"),
        (GOOD + "@hookimpl\ndef sysdetect_diagnos(): ...", "sysdetect_diagnos"),
        (GOOD + "@record\nclass Widget(Device):\n    size: Attr[int] = attr('')", "with `| None`"),
        (GOOD + "@record\nclass Widget(Device):\n    size: int = 0", "declare Widget.size"),
        (
            GOOD + "@record\nclass Widget(Device):\n    size: Attr[set[int]] = attr('')",
            "cannot have the type",
        ),
    ],
)
def test_a_broken_plugin_fails_alone(plugin, tree, source, reason):
    plugin("widget", source)
    root = tree(trees.server())
    system = sysdetect.detect(sysroot=root)
    assert (system.device_types["widget"].status, system.cpu.thread_count) == ("failed", 16)
    assert reason in system.device_types["widget"].message


@pytest.mark.parametrize("source", ["import nonesuch", detector("raise RuntimeError('no luck')")])
def test_every_command_answers_beside_a_broken_plugin(plugin, tree, source):
    plugin("widget", source)
    root = tree(trees.server())
    for command in ([], ["--json"], ["show"], ["attrs"], ["plugins"], ["schema"], ["topology"]):
        cli("--sysroot", root, *command)


@pytest.mark.parametrize("source", ["time.sleep(3600)", detector("time.sleep(3600)")])
def test_a_plugin_that_hangs_holds_up_neither_the_others_nor_the_exit(plugin, source):
    plugin("widget", source)
    types = json.loads(run(sys.executable, "-m", "sysdetect", "--timeout", "1", "--json").stdout)[
        "device_types"
    ]
    assert (types["widget"]["status"], types["cpu"]["status"]) == ("timed_out", "ok")


def test_a_plugin_that_hangs_in_its_import_keeps_no_other_from_loading(plugin):
    plugin("a_widget", "time.sleep(3600)")
    lines = run(sys.executable, "-m", "sysdetect", "--timeout", "3", "attrs", status=None).stdout
    assert "did not load within 3 s" in lines
    assert lines.count("did not load") == 1
    assert "compute_capability" in lines


def test_a_host_that_cannot_be_described_costs_no_plugin(monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(
        "sysdetect._core.detection.runner.describe_machine", lambda *_, **__: over.wait() and None
    )
    system = sysdetect.detect("cpu", timeout=1)
    over.set()
    assert (system.device_types["cpu"].status, system.host.os) == ("ok", None)


def test_a_plugin_that_hangs_does_not_cost_the_host(plugin):
    plugin("widget", detector("time.sleep(3600)"))
    output = run(
        sys.executable, "-m", "sysdetect", "--timeout", "1", "get", "host.os", "widget.status"
    ).stdout
    assert output == "Linux\ntimed_out\n"


def test_a_repeated_name(plugin):
    plugin("cuda", GOOD)
    types = sysdetect.detect().device_types
    assert types["cuda"].id == 1
    assert types["cuda@plugin_0_cuda"].status == "failed"
    assert "repeats the type name 'cuda' of sysdetect-cuda" in types["cuda@plugin_0_cuda"].message


def test_a_bad_attribute_or_finding_costs_only_itself(plugin):
    plugin(
        "widget",
        detector("yield Widget(name='one', size='2K')") + "@hookimpl\ndef sysdetect_diagnose(): 1 / 0",
    )
    (handle,) = sysdetect.enum_dev_type("widget")
    assert (handle.devices[0].name, handle.devices[0].size) == ("one", None)
    assert "size: expected int, found '2K'" in handle.problems[0]
    assert "ZeroDivisionError" in handle.problems[1]


def test_what_a_plugin_prints_stays_out_of_the_answer(plugin):
    plugin(
        "widget",
        "import os; print('loading')\n" + detector("os.system('echo looking'); return [Widget(size=1)]"),
    )
    result = run(sys.executable, "-m", "sysdetect", "get", "widget.size")
    assert (result.stdout, result.stderr) == ("1\n", "loading\nlooking\n")


@pytest.mark.parametrize(
    ("annotation", "given", "kept"),
    [
        ("tuple[int, int]", "[1, 2]", (1, 2)),
        ("tuple[int, int]", "(1, 2, 3)", None),
        ("tuple[int, int]", "(1,)", None),
        ("tuple[int, ...]", "(1, True)", None),
        ("Core", "{'cpus': [0]}", sysdetect.Core(cpus=(0,))),
        ("Core", "Core(cpus=['0'])", None),
        ("Status", "'ok'", sysdetect.Status.OK),
        ("Mapping[str, int]", "{1: 1}", None),
        ("Mapping[str, Any]", "{'a': [{'b': b''}]}", None),
        ("float", "float('nan')", None),
        ("int", "10**5000", None),
        ("tuple[int, ...]", "(10**5000,)", None),
        ("Mapping[str, Any]", "(lambda d: d.update(a=d) or d)({})", None),
        ("tuple[Any, ...]", "(lambda l: l.append(l) or l)([])", None),
    ],
)
def test_a_value_is_mended_or_dropped_and_never_coerced(plugin, annotation, given, kept):
    source = "from collections.abc import Mapping\nfrom typing import Any\n"
    source += f"@record\nclass Widget(Device):\n    field: Attr[{annotation} | None] = attr('')\n"
    plugin("widget", source + detector(f"return [Widget(field={given})]"))
    (handle,) = sysdetect.enum_dev_type("widget")
    assert (handle.devices[0].field, type(handle.devices[0].field)) == (kept, type(kept))
    assert len(handle.problems) == (kept is None)


def test_odd_values_raise_in_no_view(plugin, tmp_path):
    source = """
@record
class Widget(Accelerator):
    memory_size: Attr[str | None] = attr("", unit="bytes", headline="{0} {} %s")
    pci_address: Attr[int | None] = attr("")
    cpus: Attr[tuple[float, ...]] = attr("", unit="cpus", headline="{}")

@hookimpl
def sysdetect_plugin():
    return Plugin(record=Widget, id=-1, papi_report=(("a", "cpus.9"), ("b", "name.x"), ("c", "")))
"""
    values = "name='\\ud800\\0', memory_size='x', pci_address=5, cpus=(1e308,), numa_node=-1"
    plugin(
        "widget", source + detector(f"return [Widget({values}, local_cpus=(9**99, -1), max_clock=-9**999)]")
    )
    (tmp_path / "s").write_text(cli("--json").stdout)
    for command in ("", "show", "attrs", "topology", "topology -o -", "doctor", "select", "--format papi"):
        assert cli(*command.split()).stdout
    assert cli("cluster", tmp_path / "s").stdout


def test_after_its_deadline_a_plugin_is_cut_off(plugin):
    source = """
import threading
is_over, seen = threading.Event(), []

@hookimpl
def sysdetect_detect(host):
    is_over.wait()
    calls = (host.read, host.listdir, host.exists, host.link_name, host.getenv, host.denies, host.report)
    for call in (*calls, host.find_library, lambda _: host.pci_cards(), lambda _: host.probe(time.time)):
        try:
            call("/")
            seen.append("answered")
        except Unavailable as error:
            seen.append(error.status)
    try:
        while True:
            yield Widget()
    finally:
        seen.append("closed")
"""
    module = importlib.import_module(plugin("widget", source))
    assert sysdetect.enum_dev_type("widget", timeout=0.1)[0].status == "timed_out"
    module.is_over.set()
    wait_until(lambda: "closed" in module.seen)
    assert module.seen == ["timed_out"] * 10 + ["closed"]
