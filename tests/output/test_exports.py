"""Headers, modules and variables, read back by the real compilers, CMake and shell."""

import json
import os

import pytest
from hypothesis import given, settings, strategies as st
from prometheus_client.parser import text_string_to_metric_families

import sysdetect
from support import BIN, COMMAND, ROOT, cli, detected, program, recording, recording_names, run, trees
from support.drivers import install_nvidia
from support.systems import gpu, with_accelerators, with_cpu

C = ("-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Werror")
FORTRAN = ("-std=f2008", "-Wall", "-Wextra", "-pedantic", "-Werror")
NASTY = [
    "'",
    '"',
    "$(touch x)",
    "`",
    "*/",
    "/*",
    "\\",
    "\n",
    "\r\n",
    "??/",
    "${a}",
    "@a@",
    ";",
    "[",
    "]]",
    "&",
    "!",
]
NASTY += ["#", " ", "\x1b[2J", "é", "\u202e", "%s", "PARENT_SCOPE", "x" * 70]
TEXTS = st.lists(st.sampled_from(NASTY), min_size=1, max_size=8).map("".join)


def exported(folder, devices, form, *paths):
    with_accelerators(acme=devices).save(folder / "s.json")
    return cli("--from", folder / "s.json", "export", form, *paths).stdout


def in_c(folder, header, body, compiler=("gcc", "-std=c99", "-trigraphs")):
    (folder / "h.h").write_text(header)
    head = '#include <stdio.h>\n#include "h.h"\n#include "h.h"\n'
    (folder / "main.c").write_text(f"{head}int main(void) {{\n{body}\nreturn 0; }}\n")
    run(program(compiler[0], compiler[0]), *compiler[1:], *C, "main.c", cwd=folder)
    return output_of(folder, "./a.out")


def in_fortran(folder, module, body):
    (folder / "m.F90").write_text(f"{module}program p\nuse sysdetect\nimplicit none\n{body}\nend program\n")
    run(program("gfortran", "gfortran"), *FORTRAN, "-fbackslash", "m.F90", cwd=folder)
    return output_of(folder, "./a.out")


def in_cmake(folder, text, body):
    (folder / "v.cmake").write_text(f'set(a wrong)\n{text}file(WRITE out "{body}")\n')
    assert run(program("cmake", "cmake"), "-P", "v.cmake", cwd=folder).stderr == ""
    return (folder / "out").read_bytes().decode()


def in_shell(folder, text, body):
    (folder / "v.sh").write_text(f"{text}{body}\n")
    return output_of(folder, "sh v.sh")


def output_of(folder, command):
    run("sh", "-c", f"{command} >out", cwd=folder)
    return (folder / "out").read_bytes().decode()


@settings(max_examples=5)
@given(st.lists(TEXTS, min_size=12, max_size=12))
def test_any_name_passes_unharmed(tmp_path_factory, drawn):
    folder, names = tmp_path_factory.mktemp("names"), [*drawn, "".join(NASTY), "PARENT_SCOPE"]
    devices = [gpu(name, device_files=[name, "a"]) for name in names]
    each, expected = [f"SYSDETECT_ACME_{n}_NAME" for n in range(len(names))], "".join(f"{n}|" for n in names)
    texts = {
        form: exported(folder, devices, form, "acme.*.name", "acme.*.device_files")
        for form in ("c", "fortran", "cmake", "env")
    }
    assert all(line.isprintable() for text in texts.values() for line in text.split("\n"))
    assert in_c(folder, texts["c"], "".join(f'printf("%s|", {name});' for name in each)) == expected
    writes = "\n".join(f"write (*, '(2a)', advance='no') {name}, '|'" for name in each)
    assert in_fortran(folder, texts["fortran"], writes).removesuffix("\n") == expected
    assert in_cmake(folder, texts["cmake"], "".join(f"${{{name}}}|" for name in each)) == expected
    assert in_shell(folder, texts["env"], "".join(f'printf "%s|" "${name}"\n' for name in each)) == expected
    assert not (folder / "x").exists()
    families = text_string_to_metric_families(exported(folder, devices, "prometheus"))
    (info,) = (family for family in families if family.name == "sysdetect_acme_info")
    # That format has an escape for no control character but the newline.
    spelt = str.maketrans({"\r": r"\r", "\x1b": r"\x1b", "\u202e": r"\u202e"})
    assert [sample.labels["name"] for sample in info.samples] == [name.translate(spelt) for name in names]
    assert all(
        line.startswith(("#", "Name=", "NodeName=", "GresTypes=")) for line in slurm_of(folder, devices)
    )


def slurm_of(folder, devices):
    sysdetect.detect("cpu").save(folder / "s.json")
    with_accelerators(json.loads((folder / "s.json").read_text()), acme=devices).save(folder / "s.json")
    return filter(None, cli("--from", folder / "s.json", "export", "slurm").stdout.split("\n"))


NUMBERS = {"small": -7, "large": 1 << 40, "huge": (1 << 64) - 1, "vast": 10**40, "real": 2.5e-9, "flag": True}
LISTS = {
    "cpus": [*range(1024)],
    "none": [],
    "words": ["a", "bc"],
    "spaced": ["a b", "c;d"],
    "gaps": [1, None],
}


def test_numbers_and_lists_have_types_that_hold_them(tmp_path):
    def text(form):
        return exported(tmp_path, [gpu(**NUMBERS, **LISTS)], form).replace("SYSDETECT_ACME_", "X_")

    body = """printf("%d %lld %llu %g %d", X_SMALL, X_LARGE, X_HUGE, X_REAL, X_FLAG);
printf(" %d %zu %d %s %d", X_CPUS[1023], sizeof X_CPUS / sizeof *X_CPUS, X_NONE_COUNT, X_WORDS[1], X_GAPS_0);
#if defined X_VAST || defined X_GAPS_1 || defined X_MEMORY_SIZE || !defined X_CPUS || X_LARGE < 1 << 30
#error
#endif"""
    expected = f"-7 {1 << 40} {(1 << 64) - 1} 2.5e-09 1 1023 1024 0 bc 1"
    for compiler in (("gcc", "-std=c99"), ("clang", "-xc++")):
        assert in_c(tmp_path, text("c"), body, compiler) == expected
    body = "print *, x_small, x_large, x_huge, x_real > 2.4d-9, x_flag\n"
    body += "print *, x_cpus(1024), size(x_cpus), size(x_none), x_words(2), x_gaps_0"
    assert in_fortran(tmp_path, text("fortran"), body).split() == expected.replace("2.5e-09 1", "T T").split()
    names = ("HUGE", "FLAG", "WORDS", "SPACED_1", "VAST", "MEMORY_SIZE")
    body = " ".join(f"${{X_{name}}}" for name in names)
    assert in_cmake(tmp_path, text("cmake"), body) == f"{(1 << 64) - 1} TRUE a;bc c;d {10**40} "
    assert in_shell(tmp_path, text("env"), f'echo "{body}"') == f"{(1 << 64) - 1} true a bc c;d {10**40} \n"


def test_an_unknown_value_has_its_reason_and_a_wrong_name_is_refused(tmp_path, monkeypatch):
    lines = cli("export", "c", "cuda.name", "cuda.count", "cpu.cores.99999.id").stdout.splitlines()[3:-1]
    assert lines[0].startswith("/* SYSDETECT_CUDA_NAME is unknown: no cuda device: ")
    assert (lines[1], "has no index 99999" in lines[2]) == ("#define SYSDETECT_CUDA_COUNT 0", True)
    for path in ("cuda.nmae", "cuda.*.links.*.pere", "cpu"):
        cli("export", "env", path, status=2)
    install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "crash"})
    assert "# SYSDETECT_CUDA_COUNT is unknown" in cli("export", "env", "cuda.count", status=1).stdout


def test_the_usual_set_is_steady_and_has_a_third_partys_values(plugin, tmp_path, monkeypatch):
    plugin("widget", "@hookimpl\ndef sysdetect_detect():\n    return [Widget(size=1), Widget(size=2)]")
    install_nvidia(tmp_path, monkeypatch)
    cli("export", "c", "-o", header := tmp_path / "s.h")
    for line in (
        "WIDGET_1_SIZE 2LL",
        "WIDGET_SIZE 1LL",
        'CUDA_0_COMPILER_TARGET "sm_90"',
        "CPU_SOCKET_COUNT ",
    ):
        assert f"#define SYSDETECT_{line}" in header.read_text()
    os.utime(header, (0, 0))
    install_nvidia(tmp_path, monkeypatch, {"0.nvmlDeviceGetMemoryInfo.free": 5})
    cli("export", "c", "-o", header)
    assert header.stat().st_mtime == 0
    in_c(tmp_path, header.read_text(), "")
    in_fortran(tmp_path, cli("export", "fortran").stdout, "")


def test_two_paths_with_one_name(tmp_path):
    with_accelerators(acme=[gpu(m={"a-b": 1, "a_b": 2})]).save(tmp_path / "s.json")
    result = cli("--from", tmp_path / "s.json", "export", "env", "acme.m")
    assert (result.stdout.count("export SYS"), "left out acme.m.a_b" in result.stderr) == (1, True)


@pytest.mark.parametrize("has_snapshot", [False, True])
def test_the_cmake_example_builds_and_runs(tmp_path, tree, has_snapshot):
    system = sysdetect.detect("cpu", sysroot=tree(trees.server()) if has_snapshot else None)
    system.save(tmp_path / "node.json")
    program("gfortran", "gfortran")
    options = [f"-DCMAKE_C_FLAGS={' '.join(C)}", f"-DCMAKE_Fortran_FLAGS={' '.join(FORTRAN)}"]
    options += [f"-DNODE={tmp_path}/node.json"] * has_snapshot
    cmake = program("cmake", "cmake")
    run(cmake, "-S", ROOT / "examples/cmake", "-B", tmp_path, f"-DSYSDETECT={BIN}/sysdetect", *options)
    commands = run(cmake, "--build", tmp_path, "--verbose").stdout
    flags = cli("flags", "gcc", tmp_path / "node.json").stdout.strip()
    assert [flags in line for line in commands.splitlines() if " -c " in line] == [True] * 3
    for name in ("tiled_c", "tiled_fortran"):
        assert run(tmp_path / name).stdout == f"tiles of {system.cpu.l1d_cache_size // 128} rows\n"


def samples(*words):
    text = cli(*words, "export", "prometheus").stdout
    run(program("promtool", "prometheus"), "check", "metrics", input=text)
    families = text_string_to_metric_families(text)
    return {
        (s.name.removeprefix("sysdetect_"), *s.labels.values()): s.value for f in families for s in f.samples
    }


@pytest.mark.parametrize("name", [name for name in recording_names("fabric") if "." not in name])
def test_prometheus_accepts_the_metrics_of_a_recording(name):
    found = samples("--sysroot", recording("fabric", name))
    for handle in detected("fabric", name).device_types.values():
        assert found["devices", handle.name] == handle.count


def test_metrics_are_in_base_units_and_hold_the_faults(tmp_path, monkeypatch, tree):
    install_nvidia(tmp_path, monkeypatch)
    monkeypatch.delenv("OCL_ICD_VENDORS")
    live = samples()
    assert (live["cuda_memory_bus_width_bytes", "0", "0000:00:06.0"], live["devices", "cuda"]) == (
        6016 / 8,
        1,
    )
    made_up = samples(
        "--sysroot", tree(trees.server() | trees.network() | trees.card("0000:01:00.0", driver=None))
    )
    assert made_up["cpu_l2_cache_size_bytes",] == 1 << 20
    assert made_up["net_speed_bytes_per_second", "0", "0000:3b:00.0"] == 25e9 / 8
    assert made_up["faults",] == sum(name == "fault_info" for name, *_ in made_up) == 1


def test_metrics_hold_the_cards_that_a_mask_hides(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"mask:1": "1"}, cards=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    sysdetect.detect().save(tmp_path / "job.json")
    for found in (samples(), samples("--from", tmp_path / "job.json")):
        assert found["devices", "cuda"] == found["devices", "gpu"] == 2
        assert found["gpu_compute_units", "0", "0000:00:06.0"] == 132


@pytest.mark.parametrize(
    "line",
    [
        "--from nodes/n1.svg export c -o nodes/n1.svg",
        "--from nodes/n1.svg export hwloc -o link.svg",
        "--from link.svg topology -o nodes/../nodes/n1.svg",
        "--from nodes/n1.svg plan 1 -o nodes/n1.svg",
        "export slurm nodes -o nodes/n1.svg",
        "--sysroot . export prometheus -o proc/cpuinfo",
    ],
)
def test_no_command_overwrites_its_input(line, tree, monkeypatch):
    monkeypatch.chdir(root := tree(trees.server()))
    (root / "nodes").mkdir()
    sysdetect.detect(sysroot=root).save("nodes/n1.svg")
    (root / "link.svg").symlink_to("nodes/n1.svg")
    before = (root / line.split()[-1]).read_bytes()
    assert "this command's input" in cli(*line.split(), status=2).stderr
    assert (root / line.split()[-1]).read_bytes() == before


def test_standard_input_is_not_overwritten_either(tmp_path):
    sysdetect.detect("cpu").save(file := tmp_path / "node.json")
    with open(file) as stdin:
        run(*COMMAND, "--from", "-", "export", "c", "-o", file, stdin=stdin, status=2)
    assert sysdetect.load(file).cpu


def test_a_float_that_json_wrote_as_an_integer_stays_a_float(tmp_path):
    (tmp_path / "s.json").write_text(with_cpu(cpu_quota=3))
    header = cli("--from", tmp_path / "s.json", "export", "c", "cpu.cpu_quota").stdout
    assert in_c(tmp_path, header, 'printf("%g", SYSDETECT_CPU_CPU_QUOTA / 2);') == "1.5"
