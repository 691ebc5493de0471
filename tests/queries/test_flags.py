"""`sysdetect flags`, against the real compilers."""

import json
import shutil

import pytest

import sysdetect
from support import DATA, cli, detected, program, recording, recording_names, run, trees
from support.drivers import install_nvidia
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


@pytest.mark.parametrize("name", recording_names("cpu"))
def test_gcc_and_clang_accept_the_flags_of_a_recorded_x86_machine(name):
    architecture = detected("cpu", name).cpu.architecture or ""
    result = cli("--sysroot", recording("cpu", name), "flags", "gcc@12.2", status=None)
    assert result.exit_code == 0 or (architecture != "x86_64" and result.exit_code == 1), result.output
    for compiler in ("gcc", "clang") if architecture == sysdetect.detect("cpu").cpu.architecture else ():
        flags = cli("--sysroot", recording("cpu", name), "flags", program(compiler, compiler)).stdout.split()
        assert flags[0].startswith("-march=")
        run(compiler, *flags, "-Werror", "-fsyntax-only", "-xc", "-", input="int a;")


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
        ("true", ["zen3"], 2, "no compiler that is known"),
    ],
)
def test_what_has_no_answer(nodes, compiler, names, status, message):
    assert message in cli("flags", compiler, *nodes(*names), status=status).stderr
