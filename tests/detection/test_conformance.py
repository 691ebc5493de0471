"""The kit tells a plugin's author what is wrong."""

import contextlib

import pytest

from support import ROOT, recording, trees
from support.drivers import install_hsa, install_nvidia
from support.plugins import GOOD, detector
from sysdetect.testing import check_plugin, detect_with


@pytest.mark.parametrize("name", ["cpu", "cuda", "rocm", "opencl"])
def test_our_plugins_conform(name, tmp_path, monkeypatch):
    if name == "cuda":
        install_nvidia(tmp_path, monkeypatch, cards=2)
    if name == "rocm":
        install_hsa(tmp_path, monkeypatch, gpus=2)
    check_plugin(f"sysdetect_{name}", trees.hybrid() | trees.kfd({}, {}), recording("cuda", "h200"))


def with_field(declaration, value):
    source = f"@record\nclass Widget(Device):\n    field: {declaration}\n"
    return source + detector(f"return [Widget(field={value})] if host.is_live else []")


@pytest.mark.parametrize(
    ("source", "breach"),
    [
        (with_field("Attr[int | None] = attr('')", "'5'"), "wrong type: field"),
        (with_field("Attr[int | None] = attr('', unit='MHz')", "5"), "wrong unit: field is declared in MHz"),
        (with_field("Attr[int | None] = attr('', unit='bytes')", "-1"), "wrong unit: field is -1"),
        (with_field("Attr[tuple[int, ...]] = attr('', unit='cpus')", "(2, 1)"), "not a sorted set"),
        (with_field("Attr[tuple[int, ...]] = attr('')", "[1, 2]"), "JSON round trip: field"),
        (
            detector("return [Widget(name=n) for n in set('abcdefgh')] if host.is_live else []"),
            "unstable order",
        ),
        (detector("return [Widget(size=int(host.read('/proc/sys/kernel/pid_max')))]"), "absent hardware"),
        (detector("return [Widget(name='made up')]"), "absent hardware"),
        (detector("print('hello'); return []"), "printed: 'hello"),
        ("import os\n" + detector("os.write(2, b'from C'); return []"), "printed: 'from C"),
        (GOOD + "open('/proc/cpuinfo').close()", "probed at import: open /proc/cpuinfo"),
        (GOOD + "import ctypes; ctypes.CDLL('libm.so.6')", "probed at import: ctypes.dlopen"),
        (GOOD + "@hookimpl\ndef sysdetect_diagnose(): return ['text']", "expected an object \\(Finding"),
        ("import nonesuch", "could not be checked"),
    ],
)
def test_the_conformance_check_fails_each_breach(plugin, source, breach):
    with pytest.raises(AssertionError, match=breach):
        check_plugin(plugin("widget", source))


def test_the_example_plugin(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/sysdetect-nvme")
    check_plugin("sysdetect_nvme", trees.nvme())
    (drive,) = detect_with("sysdetect_nvme", trees.nvme()).devices
    assert (drive.name, drive.capacity, drive.numa_node) == ("Example SSD", 1 << 40, 1)


SOUND = """
import os, subprocess
MASK = "ACME_VISIBLE_DEVICES"

@hookimpl
def sysdetect_plugin():
    return Plugin(record=Accelerator, vendor="Acme", masks=(MASK,))

@hookimpl
def sysdetect_detect(host):
    folders = [f"/sys/class/accel/accel{n}" for n in host.numbered("/sys/class/accel", "accel")]
    devices = [
        Accelerator(name="A1", uuid=host.read(f"{f}/uuid"), pci_address=host.read(f"{f}/address"))
        for f in folders
    ]
    return host.apply_mask(devices)
"""
TWO_CARDS = trees.card("0000:01:00.0") | trees.card("0000:02:00.0")
for number in (0, 1):
    TWO_CARDS |= trees.port(
        "accel", f"accel{number}", None, uuid=f"ACME-{number}", address=f"0000:0{number + 1}:00.0"
    )


@pytest.mark.parametrize(
    ("right", "wrong", "breach"),
    [
        ("", "", None),
        ("host.apply_mask(devices)", "devices", "ignores its mask"),
        ('name="A1"', "mask_names={MASK: str(1 - int(f[-1]))}", "does not select just the device"),
        ('name="A1"', 'mask_names={MASK: "0"}', "one mask name: ACME_VISIBLE_DEVICES=0"),
        ('name="A1"', 'mask_names={"OTHER": f}', "undeclared mask: OTHER"),
        ('host.read(f"{f}/uuid")', '"ACME-0"', "one UUID: ACME-0"),
        ('host.read(f"{f}/address")', "f[-6:]", "is not a PCI address"),
        ('host.read(f"{f}/address")', 'f"0000:7{f[-1]}:00.0"', "0000:70:00.0 is not on the bus"),
        ('"A1"', 'str(os.path.exists("/dev/acme0"))', "around host: os.stat /dev/acme0"),
        ('"A1"', 'open("/etc/passwd").read(1)', "around host: open /etc/passwd"),
        ('"A1"', "os.uname().release", "around host: os.uname"),
        ('"A1"', 'os.getenv("ACME_NAME")', "around host: os.environ ACME_NAME"),
        ("import os,", 'import os; NAME = os.environ.get("ACME_NAME"); import', "at import: os.environ"),
        ('"A1"', 'subprocess.getoutput("true")', "around host: subprocess.Popen"),
        ('"A1"', 'str(bool(__import__("ctypes").CDLL("libm.so.6")))', "around host: ctypes.dlopen libm"),
        (
            'host.read(f"{f}/uuid")',
            'host.read(f"{f}/uuid").upper()',
            "breaks without /sys/class/accel/accel1/uuid",
        ),
    ],
)
def test_each_mistake_in_an_accelerators_plugin(plugin, right, wrong, breach):
    module = plugin("acme", SOUND.replace(right, wrong) if breach else SOUND)
    with pytest.raises(AssertionError, match=breach) if breach else contextlib.nullcontext():
        check_plugin(module, TWO_CARDS)
