"""`sysdetect flags`, against the real compilers."""

import json
import platform
import re
import shutil
from functools import cache

import pytest

from support import DATA, cli, program, recording, recording_names, run, trees
from support.drivers import install_nvidia
from support.peaks import arm
from support.systems import gpu, with_accelerators, with_cpu


@pytest.fixture
def nodes(tmp_path):
    def nodes(*names, targets=()):
        for number, name in enumerate(names):
            gpus = [gpu(compiler_target=target) for target in targets[number :: len(names)]]
            document = json.loads(with_cpu(microarchitecture=name))
            with_accelerators(document, acme=gpus).save(tmp_path / f"{number}.json")
        return [tmp_path / f"{number}.json" for number in range(len(names))]

    return nodes


# Linux's name for each macro that has another. The rest are the macro's, in lower case.
FLAG_OF_MACRO = {
    "SSE3": "pni", "PCLMUL": "pclmulqdq", "SHA": "sha_ni", "BMI": "bmi1", "LZCNT": "abm", "RDRND": "rdrand",
    "PRFCHW": "3dnowprefetch", "LAHF_SAHF": "lahf_lm", "3dNOW_A": "3dnowext", "AVXVNNI": "avx_vnni",
    "AMXTILE": "amx_tile", "AMXINT8": "amx_int8", "AMXBF16": "amx_bf16",
    "CRC32": "sse4_2", "GCC_HAVE_SYNC_COMPARE_AND_SWAP_16": "cx16",
    **{f"AVX512{name}": f"avx512_{name.lower()}" for name in ["VNNI", "BF16", "FP16", "BITALG", "VBMI2"]},
    **{f"AVX512{name}": f"avx512_{name.lower()}" for name in ["VPOPCNTDQ", "VP2INTERSECT"]},
}  # fmt: skip
# Linux lists none of these, and no compiler emits them unasked.
UNLISTED = {"ptwrite", "uintr", "hreset", "kl", "widekl", "invpcid", "shstk"}
VECTOR = re.compile(r"pni|ssse3|sse4|avx|amx|fma|f16c|xop|3dnow(ext)?$|gfni|vaes|vpclmul|aes|pclmul|sha_ni")
RECORDED = [(kind, name) for kind in ("cpu", "fabric", "accelerators") for name in recording_names(kind)]


def macros_under(compiler, *flags):
    text = run(compiler, "-Werror", *flags, "-dM", "-E", "-", input="").stdout
    return set(re.findall(r"#define __(\w+?)(?:__)? 1\n", text))


def features_under(compiler, *flags):
    """What a real compiler's macros say beyond those of plain x86-64, by Linux's names."""
    macros = macros_under(compiler, *flags) - macros_under(compiler, "-march=x86-64")
    features = {m for m in macros if m.replace("3d", "").isupper() and not m.startswith(("FP_", "FLT"))}
    return {FLAG_OF_MACRO.get(macro, macro.lower()) for macro in features} - UNLISTED


@cache
def known_to(compiler):
    designs = ("sapphirerapids", "tigerlake", "bdver4", "amdfam10", "knl")
    return set().union(*(features_under(compiler, f"-march={design}") for design in designs))


def check_flags(compiler, present, *source):
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86 compiler")
    flags = cli(*source, "flags", program(compiler, compiler)).stdout.split()
    enabled = features_under(compiler, *flags)
    assert enabled <= present
    assert set(filter(VECTOR.match, present & known_to(compiler))) <= enabled
    return flags


@pytest.mark.parametrize(
    ("kind", "name"), [each for each in RECORDED if not re.search("vulkan|nvml", each[1])]
)
def test_gccs_macros_are_the_features_of_a_recorded_x86_machine(kind, name):
    root = recording(kind, name)
    cpuinfo = (root / "proc/cpuinfo").read_text() if (root / "proc/cpuinfo").exists() else ""
    if flags := re.search(r"(?m)^flags\s*: (.* lm\b.*)", cpuinfo):
        check_flags("gcc", set(flags[1].split()), "--sysroot", root)
    else:
        assert cli("--sysroot", root, "flags", "gcc@12.2", status=None).exit_code in (0, 1)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("chip", "march", "hidden"),
    [
        (("GenuineIntel", 6, 207, 2), "sapphirerapids", "waitpkg avx512_vp2intersect"),
        (("GenuineIntel", 6, 143, 8), "sapphirerapids", "amx_tile amx_int8 amx_bf16 avx512_vp2intersect"),
        (("GenuineIntel", 6, 106, 6), "icelake-client", "sha_ni rdpid"),
        (("GenuineIntel", 6, 85, 7), "cascadelake", "clwb xsavec pku"),
        (("GenuineIntel", 6, 154, 3), "alderlake", "waitpkg serialize"),
        (("GenuineIntel", 6, 60, 3), "haswell", "movbe bmi2"),
        (("AuthenticAMD", 25, 1, 1), "znver3", "vaes vpclmulqdq"),
        (("AuthenticAMD", 23, 49, 0), "znver2", "clwb clzero abm"),
    ],
)
def test_a_guest_keeps_its_design_without_what_is_hidden(tree, compiler, chip, march, hidden):
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86 compiler")
    present = (features_under(program("gcc", "gcc"), f"-march={march}") | {"lm", "mmx", "sse", "sse2"}) - {
        *hidden.split()
    }
    fields = zip(
        ("vendor_id", "cpu family", "model", "stepping", "flags"), (*chip, " ".join(present)), strict=True
    )
    cpuinfo = "processor\t: 0\n" + "".join(f"{name}\t: {value}\n" for name, value in fields)
    root = tree(trees.machine([[[0]]]) | {"/proc/cpuinfo": cpuinfo})
    assert check_flags(compiler, present, "--sysroot", root)[0] == f"-march={march}"


@pytest.mark.parametrize(
    ("compiler", "start", "rest"),
    [
        ("gcc@14.2", "-march=znver5 ", "-mno-rdseed"),
        ("amdclang@19.1", "-march=znver5 ", "-mno-rdseed"),
        ("amdclang@6.2", "-march=znver4 ", "-mavxvnni"),
        ("flang@19.1", "-march=x86-64-v4 ", ""),
    ],
)
def test_a_zen_5_without_rdseed(compiler, start, rest):
    flags = cli("--sysroot", recording("accelerators", "amd-xdna-krackan"), "flags", compiler).stdout
    assert (flags.startswith(start), rest in flags, "-mno-" in flags) == (True, True, bool(rest))


def test_a_compiler_for_another_architecture_is_refused(nodes):
    other = "power9le" if platform.machine() == "aarch64" else "neoverse_n1"
    for compiler in (
        program("gcc", "gcc"),
        program("clang", "clang"),
        "riscv64-linux-gnu-gcc@12",
        "icx@2024",
    ):
        assert "builds for" in cli("flags", compiler, *nodes(other), status=2).stderr
    assert cli("flags", "aarch64-linux-gnu-gcc@12", *nodes("neoverse_n1")).stdout == "-mcpu=neoverse-n1\n"


@pytest.mark.parametrize(
    ("version", "target", "code"),
    [
        ("13.4", "sm_107", "sm_107"),
        ("13.3", "sm_107", "compute_103"),
        ("12.8", "sm_107", "compute_100"),
        ("13.0", "sm_101", "sm_110"),
        ("12.9", "sm_110", "sm_101"),
        ("13.5", "sm_130", "compute_121"),
    ],
)
def test_nvcc_gets_only_targets_that_it_lists(nodes, version, target, code):
    assert cli("flags", f"nvcc@{version}", *nodes("zen", targets=[target])).stdout.endswith(f"code={code}\n")


def test_an_nvcc_at_hand_is_asked_for_its_list(nodes, tmp_path):
    answers = "Cuda compilation tools, release 14.0, V14.0.1", "sm_90\nsm_130"
    (nvcc := tmp_path / "nvcc").write_text(
        '#!/bin/sh\n[ $1 = --version ] && echo "{}" || echo "{}"'.format(*answers)
    )
    nvcc.chmod(0o755)
    assert cli("flags", nvcc, *nodes("zen", targets=["sm_130"])).stdout.endswith("code=sm_130\n")
    assert "no longer" in cli("flags", nvcc, *nodes("zen", targets=["sm_80"]), status=1).stderr


@pytest.mark.parametrize(
    ("compiler", "names", "start", "note"),
    [
        ("gcc@12.3", ["zen4"], "-march=znver4 ", ""),
        ("gcc@12.2.0", ["zen4"], "-march=znver3 -mtune=znver3 -mavx512f", ""),
        ("/opt/gcc@1/bin/x86_64-linux-gnu-gfortran-12@12", ["skylake_avx512"], "-march=skylake-avx512 ", ""),
        ("gcc@9", ["sapphirerapids"], "-march=icelake-client ", "gcc 9 does not know sapphirerapids"),
        ("GNU@12.2", ["zen3", "icelake"], "-march=x86-64-v3 ", ""),
        ("clang@17", ["zen4", "sapphirerapids"], "-march=x86-64-v4 ", ""),
        ("g++@13", ["icelake", "cascadelake", "icelake"], "-march=cascadelake ", ""),
        ("gcc@13", ["neoverse_v2", "neoverse_v1"], "-mcpu=neoverse-n1", ""),
    ],
)
def test_the_flags_run_on_every_node(nodes, compiler, names, start, note):
    result = cli("flags", compiler, *nodes(*names))
    assert (result.stdout.startswith(start), note in result.stderr, bool(result.stderr)) == (
        True,
        True,
        bool(note),
    )


def test_each_distinct_gpus_target(nodes, tmp_path):
    files = nodes("zen3", "zen3", targets=("sm_90", "sm_100", "gfx942", "sm_90", "gfx90a"))
    expected = "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_100,code=sm_100\n"
    assert cli("flags", "nvcc@12.8", tmp_path).stdout == expected
    assert cli("flags", "hipcc", *files).stdout == "--offload-arch=gfx90a --offload-arch=gfx942\n"
    old = cli("flags", "nvcc@11.4", *files)
    assert (old.stdout.split()[0], "PTX" in old.stderr) == ("-gencode=arch=compute_87,code=compute_87", True)
    assert (
        "no longer builds for sm_70"
        in cli("flags", "nvcc@13", *nodes("zen", targets=["sm_70"]), status=1).stderr
    )


def test_targets_come_from_drivers_kfd_and_released_snapshots(tmp_path, monkeypatch, tree):
    assert cli("--sysroot", tree(trees.kfd({})), "flags", "hipcc").stdout == "--offload-arch=gfx90a\n"
    assert "no GPU" in cli("flags", "nvcc@13", status=1).stderr
    assert (
        "only its driver"
        in cli("--sysroot", tree(trees.card("0000:01:00.0")), "flags", "nvcc", status=1).stderr
    )
    bare = ("--sysroot", tree(trees.server() | trees.card("0000:01:00.0", driver=None)))
    assert "no runtime lists it" in cli(*bare, "flags", "nvcc", status=1).stderr
    assert "0000:01:00.0 are left out" in cli(*bare, "export", "slurm").stderr
    assert "sm_90" in cli("flags", "nvcc", DATA / "format-1/three-runtimes.json").stdout
    install_nvidia(tmp_path, monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    flags = cli("flags", "nvcc").stdout.split()
    assert flags == ["-gencode=arch=compute_90,code=sm_90"]
    if shutil.which("nvcc"):
        run("nvcc", *flags, "--dryrun", "-x", "cu", "-c", "/dev/null")


@pytest.mark.parametrize(
    ("compiler", "names", "status", "message"),
    [
        ("gcc@12", ["zen3", "neoverse_n1"], 1, "different instruction sets"),
        ("gcc@12", ["zen3", None], 1, "1.json, the CPU's microarchitecture is unknown"),
        ("gcc@12", ["zen99"], 1, "does not know 'zen99'"),
        ("gcc@new", ["zen3"], 2, "write a version"),
        ("gccc@12", ["zen3"], 2, "did you mean 'gcc'"),
        ("no-such-compiler", ["zen3"], 2, "cannot ask"),
        ("true", ["zen3"], 2, "no known compiler"),
    ],
)
def test_what_has_no_answer(nodes, compiler, names, status, message):
    assert message in cli("flags", compiler, *nodes(*names), status=status).stderr


GRAVITON3 = (
    "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma lrcpc dcpop"
    " sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs paca pacg dcpodp svei8mm svebf16"
    " i8mm bf16 dgh rng"
)


@pytest.mark.parametrize(
    ("hidden", "lost"), [("evtstrm", set()), ("rng", {"RNG"}), ("sha3", {"SHA3", "SHA512"})]
)
def test_a_hidden_feature_costs_an_arm_chip_only_itself(hidden, lost, tree):
    def macros(features):
        root = tree(arm("0x41", ["0xd40"] * 2, features) | {"/proc/sys/kernel/arch": "aarch64"})
        flags = cli("--sysroot", root, "flags", "clang@14").stdout.split()
        command = (program("clang", "clang"), "--target=aarch64-linux-gnu", "-dM", "-E", "-xc", "/dev/null")
        return set(re.findall(r"__ARM_FEATURE_(\w+)", run(*command, *flags).stdout))

    whole, rest = macros(GRAVITON3), macros(GRAVITON3.replace(f" {hidden}", ""))
    assert "SVE" in rest
    assert whole - rest <= lost | {"CRYPTO"}
    assert rest.isdisjoint(lost)
