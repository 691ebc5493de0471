"""Macs: recorded ones, made-up ones, damaged files, and the real calls against a stand-in library."""

import errno
import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import example, given, settings, strategies as st

import sysdetect
from support import RECORDINGS, SCRATCH, cli, drivers, python, recording_names, require, unpacked

every_mac = pytest.mark.parametrize("name", recording_names("macos"))

MAC_PRO = {
    "hw.model": "MacPro5,1",
    "hw.ncpu": 24,
    "hw.logicalcpu": 24,
    "hw.physicalcpu": 12,
    "hw.packages": 2,
    "hw.memsize": 96 << 30,
    "hw.cputype": 7,
    "hw.cpu64bit_capable": 1,
    "hw.cpufrequency": 3_060_000_000,
    "hw.cpufrequency_max": 3_060_000_000,
    "hw.cacheconfig": "24 2 2 12 0 0 0 0 0 0",
    "hw.cachelinesize": 64,
    "hw.l1icachesize": 32 << 10,
    "hw.l1dcachesize": 32 << 10,
    "hw.l2cachesize": 256 << 10,
    "hw.l3cachesize": 12 << 20,
    "machdep.cpu.vendor": "GenuineIntel",
    "machdep.cpu.brand_string": "Intel(R) Xeon(R) CPU X5675 @ 3.07GHz",
    "machdep.cpu.family": 6,
    "machdep.cpu.model": 44,
    "machdep.cpu.stepping": 0,
    "machdep.cpu.cores_per_package": 16,
    "machdep.cpu.features": "FPU SSE3 SSE4.2 SEGLIM64",
    "machdep.cpu.extfeatures": "XD EM64T",
}


def level(number, name, cores, l2_size, cpus_each):
    keys = {"name": name, "physicalcpu": cores, "logicalcpu": cores, "l1dcachesize": 128 << 10 >> number}
    keys |= {"l2cachesize": l2_size, "cpusperl2": cpus_each}
    return {f"hw.perflevel{number}.{key}": value for key, value in keys.items()}


HYBRID = {
    "hw.ncpu": 10,
    **level(0, "Fast", 8, 12 << 20, 4),
    **level(1, "Slow", 2, 4 << 20, 2),
    "hw.optional.arm64": 1,
    "hw.optional.arm.FEAT_LSE": 1,
    "hw.optional.arm.FEAT_SME": 0,
    "hw.logicalcpu": 10,
    "hw.physicalcpu": 10,
    "hw.packages": 1,
    "hw.memsize": 32 << 30,
    "hw.cacheconfig": "10 1 2 0 0 0 0 0 0 0",
    "hw.cachelinesize": 128,
    "hw.l2cachesize": 4 << 20,
    "hw.nperflevels": 2,
    "machdep.cpu.brand_string": "Apple M0",
}


def dump(keys):
    return "".join(f"{name}: {value}\n" for name, value in keys.items() if value is not None).encode()


def sysroot(data):
    root = Path(tempfile.mkdtemp(dir=SCRATCH))
    (root / "sysctl.txt").write_bytes(data if isinstance(data, bytes) else dump(data))
    return root


def detect(data):
    return sysdetect.detect("cpu", sysroot=sysroot(data))


def problems(system):
    return "\n".join(system.device_types["cpu"].problems)


def recorded(name):
    path = RECORDINGS / "macos" / f"{name}.txt"
    require(path.exists(), "the recorded machines in ../shared/machines")
    return path.read_bytes()


def sets(parts):
    return [list(part.cpus) for part in parts]


def caches(cpu, number):
    return [cache for cache in cpu.caches if cache.level == number]


def cache_shapes(cpu, judged):
    rank = {number: place for place, kind in enumerate(cpu.core_kinds) for number in kind.cpus}
    shapes = Counter(
        (c.level, c.kind, rank[c.cpus[0]], c.size, len(c.cpus), c.line_size, c.associativity)
        for c in cpu.caches
    )
    fields = ("level", "kind", "rank", "size", "cpus_each", "line_size", "associativity", "count")
    found = [dict(zip(fields, (*shape, count), strict=True)) for shape, count in sorted(shapes.items())]
    return [{key: shape[key] for key in keys} for shape, keys in zip(found, judged, strict=True)]


def assert_consistent(cpu):
    online = list(cpu.online_cpus or ())
    assert (cpu.thread_count or 0) == (cpu.usable_cpu_count or 0) == len(online) <= 1024
    assert cpu.allowed_cpus == cpu.online_cpus
    for parts in (cpu.sockets, cpu.cores, cpu.core_kinds, cpu.numa_nodes):
        assert not parts or sorted(number for part in parts for number in part.cpus) == online
    assert not cpu.cores or len(cpu.cores) == cpu.total_core_count
    shares = [(cache.level, cache.kind, number) for cache in cpu.caches for number in cache.cpus]
    assert len(shares) == len(set(shares))
    assert all(any(set(c.cpus) <= set(kind.cpus) for kind in cpu.core_kinds) for c in cpu.caches)


@every_mac
def test_every_recorded_answer(name):
    system = detect(recorded(name))
    cpu, answers = system.cpu, json.loads((RECORDINGS / "macos" / f"{name}.json").read_text())
    derived = {
        "core_kind_counts": lambda: [kind.core_count for kind in cpu.core_kinds],
        "core_kind_names": lambda: [kind.name for kind in cpu.core_kinds],
        "cache_shapes": lambda: cache_shapes(cpu, answers["cache_shapes"]),
        "sockets": lambda: sets(cpu.sockets),
        "cores": lambda: sets(cpu.cores),
        "core_kinds": lambda: sets(cpu.core_kinds),
    }
    for key in answers.keys() - {"source", "note", "gpu", "translated"}:
        assert (derived[key]() if key in derived else getattr(cpu, key)) == answers[key], key
    for shape in reversed(answers.get("cache_shapes", [])):
        fastest = next(s for s in answers["cache_shapes"] if list(s.values())[:2] == list(shape.values())[:2])
        prefix = f"l{shape['level']}{shape['kind'][0]}".removesuffix("u")
        assert getattr(cpu, f"{prefix}_cache_size") == fastest["size"]
    assert ("Rosetta" in problems(system)) == answers.get("translated", False)
    assert "sysctl.txt" not in problems(system)
    assert_consistent(cpu)


@every_mac
def test_capture_snapshot_and_views(name, tmp_path):
    root = sysroot(recorded(name))
    cpu = sysdetect.detect("cpu", sysroot=root).cpu
    cli("--sysroot", root, "capture", tmp_path / "capture.tar.gz")
    assert sysdetect.detect("cpu", sysroot=unpacked(tmp_path / "capture.tar.gz")).cpu == cpu
    (snapshot := tmp_path / "snapshot.json").write_text(cli("--sysroot", root, "--json").stdout)
    assert sysdetect.load(snapshot).cpu == cpu
    for source in (("--sysroot", root), ("--from", snapshot)):
        for command in ((), ("show",), ("topology",)):
            text = cli(*source, *command).stdout
            assert text
            assert "None" not in text


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("intel-i5-8279u", "avx avx2 pni sse4_2 abm lm nx clflushopt fsgsbase", "sse3 osxsave avx512f"),
        ("m1", "fp asimd asimddp asimdhp atomics crc32 sha2 paca", "neon bf16 i8mm sme"),
        ("m4-max", "bf16 i8mm sme sme2 smef64f64", "sve mte"),
        ("m5-max", "mte cssc sme2p1", "mte3 sveb16b16"),
    ],
)
def test_flags_have_linuxs_spelling(name, present, absent):
    flags = set(detect(recorded(name)).cpu.flags)
    assert flags >= set(present.split())
    assert flags.isdisjoint(absent.split())


def test_rosetta_shows_the_same_machine_without_its_inventions():
    native, translated = detect(recorded("m1-max")).cpu, detect(recorded("m1-max-rosetta")).cpu
    assert (translated.architecture, translated.flags) == ("arm64", native.flags)
    assert {translated.family, translated.base_clock, translated.l1d_cache_line_size} == {None}
    assert {cache.line_size for cache in translated.caches} == {None}


@pytest.mark.parametrize(
    "sign",
    [
        {"sysctl.proc_translated": 1},
        {"hw.cputype": 7},
        {"machdep.cpu.family": 6},
        {"machdep.cpu.brand_string": "VirtualApple @ 2.50GHz processor"},
    ],
)
def test_each_sign_of_rosetta_is_enough(sign):
    system = detect(HYBRID | {"hw.cpufrequency": 2_400_000_000} | sign)
    assert "Rosetta" in problems(system)
    assert {system.cpu.family, system.cpu.base_clock, system.cpu.l2_cache_line_size} == {None}
    assert system.cpu.name in ("Apple M0", None)


def test_the_slowest_kind_has_the_first_numbers():
    system = detect(HYBRID)
    cpu = system.cpu
    assert sets(cpu.core_kinds) == [[2, 3, 4, 5, 6, 7, 8, 9], [0, 1]]
    assert sets(caches(cpu, 2)) == [[0, 1], [2, 3, 4, 5], [6, 7, 8, 9]]
    assert (cpu.l2_cache_size, cpu.l2_cache_line_count) == (12 << 20, 98304)
    assert (cpu.vendor, cpu.vendor_id, cpu.flags, cpu.virtualized) == ("Apple", 0x61, ("atomics",), None)
    assert not problems(system)


ONE_LEVEL = {
    "hw.nperflevels": 1,
    "hw.perflevel0.physicalcpu": 12,
    "hw.perflevel0.logicalcpu": 24,
    "hw.perflevel0.cpusperl2": 2,
    "hw.perflevel0.cpusperl3": 12,
    "hw.cacheconfig": None,
}


@pytest.mark.parametrize("levels", [{}, ONE_LEVEL])
def test_a_mac_pro_of_two_sockets(levels):
    system = detect(MAC_PRO | levels)
    cpu = system.cpu
    assert sets(cpu.sockets) == sets(caches(cpu, 3)) == [list(range(12)), list(range(12, 24))]
    assert sets(cpu.cores) == sets(caches(cpu, 2)) == [[n, n + 1] for n in range(0, 24, 2)]
    assert (cpu.cores_per_socket, cpu.threads_per_core, cpu.numa_count) == (6, 2, 1)
    assert (cpu.vendor_id, cpu.stepping, cpu.base_clock, cpu.max_clock) == (1, 0, 3_060_000_000, None)
    assert (cpu.flags, cpu.virtualized) == (("fpu", "lm", "nx", "pni", "sse4_2"), False)
    assert (cpu.usable_cpu_count, cpu.unset_limits) == (24, ("cpuset", "cpu_quota", "memory_limit"))
    assert not problems(system)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (MAC_PRO | {"machdep.cpu.features": "FPU VMM"}, (True, None)),
        (MAC_PRO | {"hw.model": "VMware7,1"}, (True, "VMware")),
        (HYBRID | {"hw.model": "VirtualMac2,1"}, (True, "Apple Virtualization")),
        (HYBRID | {"machdep.cpu.brand_string": "Apple M0 (Virtual)"}, (True, None)),
        (HYBRID | {"kern.hv_vmm_present": 1}, (True, None)),
        (HYBRID | {"kern.hv_vmm_present": 0}, (False, None)),
    ],
)
def test_guests(keys, expected):
    cpu = detect(keys).cpu
    assert (cpu.virtualized, cpu.hypervisor) == expected


def test_what_is_not_told_is_not_guessed():
    cpu = detect({"hw.physicalcpu": 4, "hw.packages": 1, "hw.l2cachesize": 1 << 20}).cpu
    assert (cpu.total_core_count, cpu.socket_count, cpu.l2_cache_size) == (4, 1, 1 << 20)
    assert (cpu.thread_count, cpu.architecture, cpu.cores, cpu.caches) == (None, None, (), ())


def test_apple_silicon_without_levels_does_not_pass_for_its_slowest_cores():
    system = detect({key: value for key, value in HYBRID.items() if "perflevel" not in key})
    assert (len(system.cpu.cores), system.cpu.core_kinds, system.cpu.l2_cache_size) == (10, (), None)
    assert "no performance levels" in problems(system)


def test_the_fastest_kind_borrows_nothing_from_the_keys_of_the_slowest():
    assert detect(HYBRID | {"hw.perflevel0.l2cachesize": None}).cpu.l2_cache_size is None
    assert sets(caches(detect(HYBRID | {"hw.perflevel0.cpusperl2": None}).cpu, 2)) == [[0, 1]]


@pytest.mark.parametrize(
    ("changes", "attribute", "value"),
    [
        ({"machdep.cpu.cache.L2_associativity": 8}, "l2_cache_associativity", 8),
        ({"machdep.cpu.cache.L2_associativity": 0xFFFF}, "l2_cache_associativity", None),
        ({"hw.cpu64bit_capable": 0}, "architecture", "i386"),
        ({"hw.cpufrequency": None}, "base_clock", 3_070_000_000),
    ],
)
def test_odd_intel_macs(changes, attribute, value):
    assert getattr(detect(MAC_PRO | changes).cpu, attribute) == value


@pytest.mark.parametrize(
    "changes", [{"hw.logicalcpu": 12}, {"hw.cacheconfig": "24 2 2 3"}], ids=["offline", "half a core"]
)
def test_a_doubtful_sharing_lists_no_cache(changes):
    system = detect(MAC_PRO | changes)
    assert not caches(system.cpu, 3)
    assert "L3 caches are not listed" in problems(system)


WHOLE_DUMP = b"kern.version: Darwin\n  goes on\nkern.msgbuf: \xff\n\nid: 4\n%b" % dump(MAC_PRO)


@pytest.mark.parametrize(
    "data",
    [
        WHOLE_DUMP,
        dump(MAC_PRO).replace(b"\n", b"\r\n"),
        dump(MAC_PRO).decode().encode("utf-8-sig"),
        dump(MAC_PRO).decode().encode("utf-16"),
        dump(MAC_PRO).replace(b": ", b" = "),
        b"hw.cpufrequency = -1234967296\n" + dump(MAC_PRO),
        dump(MAC_PRO) + b"sysctl: unknown oid 'hw.nperflevels'\n",
    ],
    ids=["whole", "crlf", "bom", "utf-16", "old", "both", "unknown key"],
)
def test_other_forms_of_the_file(data):
    system = detect(data)
    assert (system.cpu, problems(system)) == (detect(MAC_PRO).cpu, "")


@pytest.mark.parametrize("keys", [MAC_PRO, HYBRID], ids=["intel", "arm"])
def test_any_line_may_be_the_last_and_lack_its_end(keys):
    expected = detect(keys).cpu
    for last, value in keys.items():
        system = detect(dump(keys | {last: None}) + f"{last}: {value}".encode())
        assert (system.cpu, problems(system)) == (expected, ""), last


@pytest.mark.parametrize(
    ("data", "cause", "attribute", "value"),
    [
        (b"hw.ncpu: 2\nhw.mem", "cut off in line 2", "thread_count", 2),
        (b"hw.ncpu: 2\nhw.memsize: ", "cut off in line 2", "memory_size", None),
        (b"hw.ncpu: 2\nhw.l2cachesize: 26214", "cut off in line 2", "l2_cache_size", None),
        (b"hw.ncpu: 16\nhw.logicalcpu: 1", "cut off in line 2", "thread_count", 16),
        (b"hw.ncpu: 2\nhw.memsize: 1717", "cut off in line 2", "memory_size", None),
        (b"hw.ncpu: 2\n\0\0\n", "line 2 is not", "thread_count", 2),
        (dump(MAC_PRO) + b"hw.memsize: 4096\n", "several values", "memory_size", None),
        (MAC_PRO | {"hw.logicalcpu": 1 << 40}, "hw.logicalcpu holds", "thread_count", 24),
        (MAC_PRO | {"hw.logicalcpu": 240}, "240 online CPUs of only 24", "thread_count", 24),
        (MAC_PRO | {"hw.logicalcpu": 12}, "12 of 24 CPUs are offline", "offline_cpus", None),
        (MAC_PRO | {"hw.physicalcpu": 0}, "hw.physicalcpu is 0", "cores", ()),
        (MAC_PRO | {"hw.physicalcpu": 48}, "48 cores for 24", "total_core_count", None),
        (MAC_PRO | {"hw.physicalcpu": 10}, "unevenly", "total_core_count", 10),
        (MAC_PRO | {"hw.packages": 8}, "hw.packages is 8", "socket_count", None),
        (MAC_PRO | {"hw.memsize": "9" * 5000}, "hw.memsize is", "memory_size", None),
        (MAC_PRO | {"hw.cacheconfig": None}, "L3 caches are not listed", "l3_cache_size", 12 << 20),
        (MAC_PRO | {"machdep.cpu.brand_string": "\x1b[2J"}, "brand_string is", "name", None),
        (HYBRID | {"hw.nperflevels": 10**9}, "hw.nperflevels holds", "l2_cache_size", 12 << 20),
        (HYBRID | {"hw.nperflevels": 3}, "hw.perflevel2", "core_kinds", ()),
        (HYBRID | {"hw.nperflevels": 1}, "have 8 CPUs", "core_kinds", ()),
        (HYBRID | {"hw.perflevel0.cpusperl2": 3}, "does not fit", "l2_cache_size", 12 << 20),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_and_costs_only_its_own_facts(data, cause, attribute, value):
    system = detect(data)
    assert cause in problems(system)
    assert getattr(system.cpu, attribute) == value
    assert_consistent(system.cpu)


@pytest.mark.parametrize("data", [b"", b"\xff\xfe\0", b"junk\n" * 200_000], ids=["empty", "cut", "long"])
def test_a_file_without_facts_is_no_cpu(data):
    found = detect(data).device_types["cpu"]
    assert found.status == sysdetect.Status.NO_DEVICE
    assert 0 < len(found.problems) < 10


@st.composite
def damaged_files(draw):
    keys = draw(st.sampled_from([MAC_PRO, MAC_PRO | ONE_LEVEL, HYBRID]))
    values = st.none() | st.integers(-1, 30) | st.sampled_from([1024, 1 << 31, 1 << 64]) | st.text(max_size=5)
    data = dump(keys | draw(st.dictionaries(st.sampled_from(list(keys)), values, max_size=12)))
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.sampled_from([0, 9, 9999])) :]


@settings(max_examples=300)
@given(damaged_files())
@example(b"hw.ncpu: 10\nhw.perflevel0.name: Fast\nhw.perflevel0.physicalcpu: 8\n")
def test_any_damage_gives_a_consistent_answer_or_a_cause(data):
    found = detect(data).device_types["cpu"]
    if found.devices:
        assert_consistent(found.devices[0])
    else:
        assert found.status == sysdetect.Status.NO_DEVICE
        assert found.problems


def test_a_sysroot_needs_no_ctypes():
    code = "import sys, sysdetect; print(sysdetect.detect('cpu', sysroot=sys.argv[1]).cpu.thread_count, "
    assert python(code + "'ctypes' in sys.modules)", sysroot(HYBRID)).stdout == "10 False\n"


# The types that XNU declares. Every other key is an int.
STRINGS = re.compile(r"hw\.model|.*\.(name|vendor|brand_string)|machdep\.cpu\.\w*features")
QUADS = re.compile(r"hw\.(memsize|cpufrequency|cacheconfig|cachelinesize|l\w+cachesize)")


@pytest.fixture
def live_mac(tmp_path, monkeypatch):
    """Makes this machine a Mac with these keys. `raw` holds entries as the stand-in reads them."""

    def install(keys, raw=None, library=None):
        types = {key: "A" if STRINGS.fullmatch(key) else "Q" if QUADS.fullmatch(key) else "I" for key in keys}
        table = {key: f"{types[key]} {value}" for key, value in keys.items()} | (raw or {})
        monkeypatch.setenv("SYSCTL_STANDIN", drivers.write_table(tmp_path / "sysctl.table", table))
        monkeypatch.setattr("sysdetect._core.host.tree._live_system", lambda: "macos")
        monkeypatch.setattr("sysdetect_cpu._macos.sysctl._LIBRARY", str(library or drivers.build("sysctl.c")))
        # py-cpuinfo takes a second, and has its own tests.
        monkeypatch.setattr(sys, "frozen", True, raising=False)
        return sysdetect.detect("cpu")

    return install


@every_mac
def test_the_calls_ask_for_all_that_is_read(name, live_mac):
    data = recorded(name)
    expected = detect(data)
    live = live_mac(dict(re.findall(r"^(\S+): (.*)", data.decode(), re.MULTILINE)))
    if expected.cpu.thread_count:
        assert (live.cpu, problems(live)) == (expected.cpu, problems(expected))
    else:
        assert "psutil" in problems(live)


def test_the_calls_ask_for_what_no_recording_has(live_mac):
    live = live_mac(HYBRID | {"kern.hv_vmm_present": 1, "sysctl.proc_translated": 1})
    assert live.cpu.virtualized
    assert "Rosetta" in problems(live)


def test_a_live_capture_reads_back_and_names_nobody(live_mac, tmp_path):
    raw = {"kern.hostname": "A secret", "kern.uuid": "A secret", "hw.packages": f"E {errno.EPERM}"}
    live = live_mac(MAC_PRO, raw | {"hw.perflevel0.l3cachesize": f"E {errno.EINVAL}"})
    assert problems(live) == "sysctl did not answer for hw.packages: Operation not permitted"
    cli("capture", tmp_path / "capture.tar.gz")
    root = unpacked(tmp_path / "capture.tar.gz")
    text = (root / "sysctl.txt").read_text()
    assert {"hw.ncpu: 24", "hw.memsize: 103079215104", "hw.cacheconfig: 24 2 2 12 0 0 0 0 0 0"} < set(
        text.splitlines()
    )
    assert "secret" not in text
    assert "perflevel" not in text
    again = sysdetect.detect("cpu", sysroot=root)
    assert (again.cpu, problems(again)) == (live.cpu, problems(live))


def test_an_answer_of_the_wrong_size_costs_only_itself(live_mac):
    live = live_mac(MAC_PRO, {"hw.memsize": "A ab", "machdep.cpu.brand_string": "A " + "x" * 5000})
    assert (live.cpu.memory_size, live.cpu.name, live.cpu.socket_count) == (None, None, 2)
    assert "hw.memsize: 3 bytes are no number" in problems(live)


@pytest.mark.parametrize(
    ("raw", "library", "cause"),
    [
        ({"*": f"E {errno.EPERM}"}, None, "sysctlbyname failed: Operation not permitted"),
        ({}, None, "it knows none of the keys"),
        ({"hw.model": "A Mac"}, None, "the number of CPUs is unknown"),
        ({}, "libm.so.6", "has no sysctlbyname"),
        ({}, "libabsent.so", "libabsent.so"),
    ],
)
def test_the_fallback_answers_when_the_calls_fail(live_mac, raw, library, cause):
    live = live_mac({}, raw, library)
    assert cause in problems(live)
    assert "psutil" in problems(live)
    assert live.cpu.thread_count
