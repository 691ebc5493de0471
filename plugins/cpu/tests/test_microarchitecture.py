"""Our names, against archspec's own detection of the same machines."""

import io
import json
from pathlib import Path

import archspec
import pytest
from archspec.cpu import detect as theirs

import sysdetect
from support import (
    BIN,
    RECORDINGS,
    cli as command,
    python,
    recording,
    recording_names,
    require,
    run,
    trees,
    unpacked,
)
from support.windows import desktop, sysroot

ARCH = "/proc/sys/kernel/arch"
POWER9 = "processor\t: 0\ncpu\t\t: POWER9, altivec supported\n\ntimebase\t: 512000000\nplatform\t: PowerNV"
V2 = "lm cx16 lahf_lm mmx sse sse2 ssse3 sse4_1 sse4_2 popcnt"
V3 = f"{V2} avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"


def name_of(root):
    return sysdetect.detect("cpu", sysroot=root).cpu.microarchitecture


@pytest.fixture
def archspec_on(monkeypatch):
    """What `archspec cpu` would print on a Linux machine with this cpuinfo, or on a Mac with these keys."""

    def ask(machine, cpuinfo=None, sysctl=None):
        with monkeypatch.context() as patch:
            patch.setattr(theirs, "_machine", lambda: machine)
            patch.setattr(theirs, "open", lambda path: io.StringIO(cpuinfo), raising=False)
            if sysctl:
                require(hasattr(theirs, "_darwin_sysctl_data"), "a newer archspec")
                patch.setattr(theirs, "_darwin_sysctl_data", lambda: sysctl)
                patch.setattr(theirs.platform, "system", lambda: "Darwin")
            return getattr(theirs.host, "__wrapped__", theirs.host)().name

    return ask


def test_this_machine():
    assert sysdetect.detect("cpu").cpu.microarchitecture == run(BIN / "archspec", "cpu").stdout.strip()


@pytest.mark.parametrize("name", recording_names("cpu"))
def test_recorded_machines(name, archspec_on):
    root = recording("cpu", name)
    cpu = sysdetect.detect("cpu", sysroot=root).cpu
    notes = root / "proc/hwloc-nofile-info"
    is_little_endian = notes.exists() and "Architecture: ppc64le" in notes.read_text()
    machine = "ppc64le" if is_little_endian else cpu.architecture
    expected = archspec_on(machine, (root / "proc/cpuinfo").read_text())
    # Of a machine that is not in its table, archspec only repeats `uname -m`.
    assert cpu.microarchitecture == (expected if expected in archspec.cpu.TARGETS else None)


@pytest.mark.parametrize("name", recording_names("macos"))
def test_recorded_macs(name, archspec_on, tree):
    path = RECORDINGS / "macos" / f"{name}.txt"
    require(path.exists(), "the recorded machines in ../shared/machines")
    keys = dict(line.partition(": ")[::2] for line in path.read_text().splitlines())
    machine = "aarch64" if "Apple" in keys.get("machdep.cpu.brand_string", "") else "x86_64"
    is_told = machine == "aarch64" or "machdep.cpu.features" in keys
    expected = archspec_on(machine, sysctl=keys) if is_told else None
    assert name_of(tree({"/sysctl.txt": path.read_text()})) == expected


@pytest.mark.parametrize(
    "target", [t for t in archspec.cpu.TARGETS.values() if t.features and t.family.name != "x86"], ids=str
)
def test_a_chip_with_just_a_targets_features_and_one_without_aes(target, archspec_on, tree):
    table = archspec.cpu.schema.TARGETS_JSON["conversions"]["arm_vendors"]
    for features in (target.features, target.features - {"aes"}):
        if target.family.name == "x86_64":
            lines = f"vendor_id\t: {target.vendor}\nflags\t\t: lm {' '.join(features)}"
        else:
            implementer = next(code for code, vendor in table.items() if vendor == target.vendor)
            part = target.cpu_part if target.cpu_part.startswith("0x") else "0x0ff"
            lines = f"Features\t: {' '.join(features)}\nCPU implementer\t: {implementer}\nCPU part\t: {part}"
        text = f"processor\t: 0\n{lines}\n"
        assert name_of(tree({"/proc/cpuinfo": text})) == archspec_on(target.family.name, text)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({ARCH: "ppc64le"}, "power9le"),
        ({ARCH: "ppc64"}, "power9"),
        ({"/proc/sys/kernel/osrelease": "4.18.0-372.el8.ppc64le"}, "power9le"),
        ({"/proc/sys/kernel/osrelease": "6.0.0-1-powerpc64"}, "power9"),
        ({"/proc/sys/kernel/osrelease": "5.15.0-91-generic"}, None),
    ],
)
def test_power_needs_its_byte_order(files, expected, tree):
    assert name_of(tree({"/proc/cpuinfo": POWER9} | files)) == expected


def test_without_flags_it_is_unknown(tree):
    assert name_of(tree({"/proc/cpuinfo": "processor\t: 0\nmodel name\t: Example", ARCH: "x86_64"})) is None


def test_a_capture_keeps_the_architecture_where_the_kernel_has_no_file_for_it(tmp_path, monkeypatch):
    read = sysdetect._core.host.tree.Tree.read
    monkeypatch.setattr(
        sysdetect._core.host.tree.Tree,
        "read",
        lambda tree, path, omit=None: read(tree, "/proc/absent" if path == ARCH else path, omit),
    )
    command("capture", archive := tmp_path / "capture.tar.gz")
    assert (unpacked(archive) / ARCH[1:]).read_text() == run("uname", "-m").stdout.strip()


SSE4 = [3, 6, 10, 13, 14, 36, 37, 38]
AVX2 = [*SSE4, 17, 39, 40]


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"features": [3, 6, 10, 13, 14]}, "x86_64"),
        ({"features": SSE4}, "x86_64_v2"),
        ({"features": AVX2}, "x86_64_v3"),
        ({"features": AVX2, "system_product": "VirtualBox"}, "x86_64_v2"),
        ({"features": [*AVX2, 60], "system_product": "VirtualBox"}, "x86_64_v3"),
        ({"features": [*AVX2, 41]}, "x86_64_v4"),
        ({"features": [*AVX2, 41], "identifier": "Intel64 Family 6 Model 87 Stepping 1"}, "x86_64_v3"),
        ({"features": [18, 19], "native_machine": 0xAA64}, "aarch64"),
        ({}, None),
    ],
)
def test_windows_gives_a_generic_level(details, expected, tmp_path):
    details = {"native_machine": 0x8664, "vendor": "GenuineIntel"} | details
    assert name_of(sysroot(tmp_path, desktop(), **details)) == expected


def test_it_is_a_difference_but_no_part_of_the_fingerprint(tree):
    files = trees.machine([[[0]]])
    old, new = (
        sysdetect.detect(sysroot=tree(files | {"/proc/cpuinfo": f"processor\t: 0\nflags\t: {flags}"}))
        for flags in (V2, V3)
    )
    assert "cpu.microarchitecture" in [difference.path for difference in old.diff(new)]
    assert old.fingerprint == new.fingerprint


ASK = "import sys, sysdetect; (h,) = sysdetect.enum_dev_type('cpu', sysroot=sys.argv[1])\n"
ASK += "print(h.devices[0].microarchitecture, *h.problems)"


def test_a_sites_own_targets_count(tree, tmp_path, monkeypatch):
    own = {"from": ["x86_64"], "vendor": "GenuineIntel", "features": ["avx2"]}
    (tmp_path / "microarchitectures.json").write_text(json.dumps({"microarchitectures": {"ours": own}}))
    monkeypatch.setenv("ARCHSPEC_EXTENSION_CPU_DIR", str(tmp_path))
    assert python(ASK, tree(trees.server())).stdout == "ours\n"


def test_a_missing_table_costs_only_the_name(tree, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", str(tree({"/archspec/__init__.py": Path(archspec.__file__).read_text()}))
    )
    assert python(ASK, tree(trees.server())).stdout.startswith("None the microarchitecture is unknown")
