"""FLOPs a cycle and peak rates, against the figures that makers and computing centres publish."""

import pytest

import sysdetect
from support import RECORDINGS, cli, detected, require
from support.peaks import arm, machine_of, matrix_rates_of, published, require_entry, x86

AVX2, AVX512 = "sse2 avx avx2 fma", "sse2 avx avx2 fma avx512f"


def rates_of(cpu):
    return [
        (kind.vector_bits, kind.fp64_flops_per_cycle, kind.fp32_flops_per_cycle) for kind in cpu.core_kinds
    ]


def expected_rates(entry):
    return [
        (
            kind["vector_bits"],
            fp64 := kind["fp64_flops_per_cycle"],
            kind.get("fp32_flops_per_cycle", 2 * fp64),
        )
        for kind in entry["core_kinds"]
    ]


@pytest.fixture
def cpu_of(tree):
    return lambda files: sysdetect.detect("cpu", sysroot=tree(files)).cpu


@pytest.mark.parametrize("entry", published("cpus.json", lambda e: {"family", "midr_implementer"} & e.keys()))
def test_each_published_cpu(entry, cpu_of):
    require_entry(entry)
    cpu = cpu_of(machine_of(entry))
    assert rates_of(cpu) == expected_rates(entry)
    assert cpu.peak_fp64_rate == entry.get("derived_fp64_at_base")
    if "published_node_fp64" in entry:
        assert cpu.peak_fp64_rate == pytest.approx(entry["published_node_fp64"], rel=0.03)
    kind = entry["core_kinds"][0]
    cycles = kind["cores"] * (kind["base_hz"] or 0)
    assert matrix_rates_of(cpu) == {
        name: n * cycles for name, n in kind.get("amx_per_cycle", {}).items() if cycles
    }


@pytest.mark.parametrize("entry", published("cpus.json", lambda entry: entry["recordings"]))
def test_the_recordings_of_each_published_cpu(entry):
    require_entry(entry)
    for name in entry["recordings"]:
        kind, _, machine = name.partition("/")
        system = sysdetect.load(RECORDINGS / f"{name}.xml.gz") if kind == "hwloc" else detected(kind, machine)
        assert rates_of(system.cpu) == expected_rates(entry), name
        is_whole = system.cpu.total_core_count == entry["cores"]
        if is_whole and system.cpu.peak_fp64_rate and "derived_fp64_at_base" in entry:
            assert system.cpu.peak_fp64_rate == entry["derived_fp64_at_base"], name


@pytest.mark.parametrize(
    ("name", "family", "model", "flags", "rates"),
    [
        ("Intel(R) Xeon(R) Gold 5120 CPU @ 2.20GHz", 6, 85, AVX512, (512, 16, 32)),
        ("Intel(R) Xeon(R) Gold 5122 CPU @ 3.60GHz", 6, 85, AVX512, (512, 32, 64)),
        ("INTEL(R) XEON(R) SILVER 4214", 6, 85, AVX512, (512, 16, 32)),
        ("Intel(R) Xeon(R) D-2146NT CPU @ 2.30GHz", 6, 85, AVX512, (512, 16, 32)),
        ("Intel(R) Xeon(R) W-2102 CPU @ 2.90GHz", 6, 85, AVX512, (512, 16, 32)),
        ("Intel(R) Xeon(R) W-2145 CPU @ 3.70GHz", 6, 85, AVX512, (512, 32, 64)),
        ("Intel(R) Xeon(R) Silver 4314 CPU @ 2.40GHz", 6, 106, AVX512, (512, 32, 64)),
        ("11th Gen Intel(R) Core(TM) i7-1165G7 @ 2.80GHz", 6, 140, AVX512, (512, 16, 32)),
        # A guest's generic names, and a hybrid chip whose kinds it hides.
        ("Intel(R) Xeon(R) CPU @ 2.80GHz", 6, 85, f"{AVX512} hypervisor", (512, None, None)),
        ("AMD EPYC Processor (with IBPB)", 23, 1, f"{AVX2} hypervisor", (256, None, None)),
        ("12th Gen Intel(R) Core(TM) i7-12700H", 6, 154, f"{AVX2} hypervisor", (256, None, None)),
        # Vectors that are switched off.
        ("Intel(R) Xeon(R) Platinum 8280 CPU @ 2.70GHz", 6, 85, AVX2, (256, 16, 32)),
        ("Intel(R) Pentium(R) CPU G4560 @ 3.50GHz", 6, 158, "sse2", (128, None, None)),
        ("AMD Eng Sample", 27, 1, AVX512, (512, None, None)),
    ],
)
def test_the_name_and_the_flags_decide_where_the_model_does_not(name, family, model, flags, rates, cpu_of):
    cpu = cpu_of(x86(name, family, model, flags))
    assert rates_of(cpu) == [rates]
    assert rates[1] or cpu.peak_fp64_rate is None


def test_an_unknown_rate_has_its_reason_and_is_no_problem(tree):
    root = tree(x86("Intel Xeon Processor (Cascadelake)", 6, 85, f"{AVX512} hypervisor"))
    for path in ("cpu.peak_fp64_rate", "cpu.core_kinds.0.fp64_flops_per_cycle"):
        assert "the hypervisor hides" in cli("--sysroot", root, "get", path, status=1).stderr
    assert sysdetect.detect("cpu", sysroot=root).device_types["cpu"].problems == ()


def test_amx_counts_only_where_the_system_offers_it(cpu_of):
    chip = ("Intel(R) Xeon(R) Platinum 8488C @ 2.40GHz", 6, 143)
    assert cpu_of(x86(*chip, f"{AVX512} amx_tile amx_bf16")).peak_matrix_bf16_rate == 2 * 1024 * 2.4e9
    assert matrix_rates_of(cpu_of(x86(*chip, AVX512))) == {}


@pytest.mark.parametrize(
    ("implementer", "part", "flags", "sve_bytes", "rates"),
    [
        ("0x41", "0xd40", "fp asimd", None, (128, 16, 32)),
        ("0x46", "0x001", "fp asimd", None, (128, None, None)),
        ("0x46", "0x001", "fp asimd sve", 32, (256, None, None)),
        ("0x41", "0xfff", "fp asimd sve", 64, (512, None, None)),
        ("0x41", "0xfff", "fp asimd sve", None, (None, None, None)),
        # The Kunpeng 920's part number, of another maker.
        ("0x41", "0xd01", "fp asimd", None, (128, None, None)),
    ],
)
def test_sves_length_is_the_systems(implementer, part, flags, sve_bytes, rates, cpu_of):
    length = {"/proc/sys/abi/sve_default_vector_length": str(sve_bytes)} if sve_bytes else {}
    assert rates_of(cpu_of(arm(implementer, [part] * 2, flags) | length)) == [rates]


def test_apples_kinds_of_core(cpu_of):
    keys = {
        "hw.ncpu": 12,
        "hw.logicalcpu": 12,
        "hw.physicalcpu": 12,
        "hw.optional.arm64": 1,
        "hw.nperflevels": 2,
    }
    keys["machdep.cpu.brand_string"] = "Apple M2 Max"
    for level, (name, cores) in enumerate((("Performance", 8), ("Efficiency", 4))):
        own = {"name": name, "physicalcpu": cores, "logicalcpu": cores}
        keys |= {f"hw.perflevel{level}.{key}": value for key, value in own.items()}
    cpu = cpu_of({"/sysctl.txt": "".join(f"{key}: {value}\n" for key, value in keys.items())})
    assert (rates_of(cpu), cpu.page_size) == ([(128, 16, 32), (128, 8, 16)], 16384)


def test_the_firmwares_ratings_add_up_only_over_whole_sockets():
    require((RECORDINGS / "hwloc").exists(), "the recorded machines in ../shared/machines")
    grace = sysdetect.load(RECORDINGS / "hwloc/gh200-single.xml.gz").cpu
    assert grace.peak_memory_bandwidth == pytest.approx(512e9, rel=0.05)
    # Its eight nodes are each rated at 275 GB/s, and its sixteen channels carry 614.
    assert sysdetect.load(RECORDINGS / "hwloc/xe8640-h100x4.xml.gz").cpu.peak_memory_bandwidth is None
