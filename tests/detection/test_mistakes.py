"""What a plugin's author is told about a mistake."""

import pytest

import sysdetect
from support import cli, trees
from support.plugins import GOOD, described, detector
from sysdetect.testing import check_plugin

HELPERS = """
def pick(answer):
    return answer["size"]

def ask():
    print("a word from the probe")
    return pick({})
"""


def message_of(plugin, source, **options):
    module = plugin("widget", source)
    return module, sysdetect.detect("widget", **options).device_types["widget"].message


@pytest.mark.parametrize("call", ["pick({})", "host.probe(ask).result()"])
def test_an_exception_has_its_place_and_its_traceback(call, plugin, monkeypatch, capsys):
    module, message = message_of(
        plugin, HELPERS + detector(f"return [Widget(size={call})] if host.is_live else []")
    )
    assert f"raised KeyError: 'size' ({module}.py:15, in pick)" in message
    with pytest.raises(AssertionError, match=r'(?s)Traceback.*line 15, in pick.*answer\["size"\]'):
        check_plugin(module)
    monkeypatch.setenv("SYSDETECT_TRACE", "1")
    sysdetect.detect("widget")
    assert 'answer["size"]' in capsys.readouterr().err


def test_the_place_is_the_plugins_and_not_a_librarys(plugin):
    assert ", in sysdetect_detect)" in message_of(plugin, detector("import json; json.loads('{')"))[1]


def test_the_trace_has_what_a_sound_probe_printed(plugin, monkeypatch, capsys):
    monkeypatch.setenv("SYSDETECT_TRACE", "1")
    probe = "def ask():\n    print('a word\\x1b[2J')\n    return 1\n"
    assert message_of(plugin, probe + detector("return [Widget(size=host.probe(ask).result())]"))[1] == ""
    assert "widget: | a word\\x1b[2J" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (
            "from sysdetect.plugin import hookimp",
            "sysdetect.plugin has no 'hookimp'; did you mean 'hookimpl'?",
        ),
        ("from sysdetect import Acelerator", "did you mean 'Accelerator'?"),
        (
            described("Plugin(record=Widget, libaries={})"),
            "Plugin has no 'libaries'; did you mean 'libraries'?",
        ),
        ("attr('', units='bytes')", "did you mean 'unit'?"),
        (detector("host.lisdir('/sys')"), "Host has no 'lisdir'; did you mean 'listdir'?"),
        (detector("host.listdir('/sys', prefx='a')"), "did you mean 'prefix'?"),
        (GOOD + "@hookimpl\ndef sysdetect_diagnos(): ...", "did you mean sysdetect_diagnose?"),
        (described("Plugin(record=Widget, libraries={'Linux': ()})"), "did you mean 'linux'?"),
    ],
)
def test_a_typo_is_called_one(source, advice, plugin):
    _, message = message_of(plugin, source)
    assert ("typo" in message, advice in message, "upgrade" in message) == (True, True, False), message


def test_a_hook_without_its_decorator_is_not_ignored(plugin):
    _, message = message_of(plugin, GOOD + "def sysdetect_diagnose(): ...")
    assert message == "the plugin's hook sysdetect_diagnose lacks the decorator @hookimpl"


def test_a_path_may_be_a_path(plugin, tree):
    plugin(
        "widget", "from pathlib import Path\n" + detector("return [Widget(name=host.read(Path('/sys/a')))]")
    )
    assert cli("--sysroot", tree({"/sys/a": "one"}), "get", "widget.name").stdout == "one\n"


def through_a_package(name, *, is_declared=True):
    probe = f"def ask():\n    import {name}\n    return {name}.__name__\n"
    declaration = (
        f"@hookimpl\ndef sysdetect_plugin():\n    return Plugin(record=Widget, packages=({name!r},))\n"
    )
    return probe + detector("return [Widget(name=host.probe(ask).result())]") + declaration * is_declared


def test_a_plugin_that_probes_through_a_package_needs_no_special_case(plugin, tree):
    module, message = message_of(plugin, through_a_package("pluggy"))
    assert message == ""
    system = sysdetect.detect(sysroot=tree(trees.server()))
    assert system.device_types["widget"].status == "no_device"
    assert not any(finding.is_fault for finding in system.diagnose())
    check_plugin(module)


def test_a_declared_package_that_is_missing_is_no_driver(plugin):
    plugin("widget", through_a_package("acme_sdk"))
    handle = sysdetect.detect("widget").device_types["widget"]
    assert (handle.status, handle.message) == (
        "no_driver",
        "the Python package acme_sdk is not installed. Next: install acme_sdk",
    )


def test_an_undeclared_one_names_the_declaration(plugin):
    assert "Plugin(packages=...)" in message_of(plugin, through_a_package("acme_sdk", is_declared=False))[1]


def test_a_hooks_wrong_argument_is_named(plugin):
    plugin("widget", "@hookimpl\ndef sysdetect_detect(h):\n    return []")
    (handle,) = sysdetect.enum_dev_type("widget")
    assert "has the argument h," in handle.message
    assert handle.message.endswith("these names: host")
