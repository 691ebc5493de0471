"""CUDA code against cuobjdump, and against the rules in NVIDIA's guides. The verdicts are model-labelled."""

import pytest

from support import run
from support.builds import cuda_library, cuda_unit, fit_of, linked, nvcc, nvidia, targets_by_cuobjdump


def gencode(*pairs):
    return [f"-gencode=arch=compute_{pair.split(':')[0]},code={pair.split(':')[1]}" for pair in pairs]


@pytest.mark.parametrize(
    ("options", "verdicts"),
    [
        (gencode("80:sm_80"), "none native none none none"),
        (["-arch=sm_80"], "none native jit jit jit"),
        (gencode("75:compute_75"), "jit jit jit jit jit"),
        (gencode("90a:sm_90a", "90a:compute_90a", "100f:sm_100f"), "none none native native none"),
        ([*gencode("100f:compute_100f"), "-Xfatbin=-compress-all"], "none none none jit none"),
        ([*gencode("80:sm_80", "90:compute_90"), "--compress-mode=speed"], "none native jit jit jit"),
        (["-arch=sm_86", "-rdc=true"], "none native jit jit jit"),
        (["-arch=sm_90", "-rdc=true", "-c"], "none none native jit jit"),
        (["-arch=sm_120", "-lib"], "none none none none native"),
        (["-arch=sm_75", "-shared", "-Xcompiler=-fPIC"], "native jit jit jit jit"),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_what_nvcc_builds(options, verdicts):
    path = nvcc(*options)
    fits = [fit_of(nvidia(capability), path) for capability in ("7.5", "8.9", "9.0", "10.3", "12.1")]
    assert set(fits[0].targets) == targets_by_cuobjdump(path)
    assert [fit.verdict for fit in fits] == verdicts.split()


@pytest.mark.parametrize("options", [[], ["-Xfatbin=-compress-all"]])
def test_a_source_file_without_kernels_does_not_speak_for_the_program(options):
    empty = nvcc("-arch=sm_75", *options, "-c", source="int unused() { return 1; }")
    assert fit_of(nvidia("9.0"), empty).verdict == "unknown"
    path = nvcc(*gencode("90:sm_90"), empty.rename(empty.with_suffix(".o")))
    assert "sm_75" in targets_by_cuobjdump(path)
    assert fit_of(nvidia("7.5"), path).verdict == "none"


@pytest.mark.parametrize(("capability", "targets"), [("9.0", "90:sm_90"), ("12.0", "120:sm_120")])
def test_a_build_for_cuda_13_needs_its_driver(capability, targets):
    fit = fit_of(nvidia(capability, "12.8"), nvcc(*gencode(targets)))
    assert fit.verdict == "old_driver"
    assert "580 or later, or install a build for CUDA 12.8 or older" in fit.reason


@pytest.mark.parametrize(
    ("units", "capability", "verdict"),
    [
        (["sm_86"], "8.0", "none"),
        (["sm_120a"], "12.1", "none"),
        (["sm_120f"], "12.1", "native"),
        (["sm_80"], "8.7", "unknown"),
        (["sm_87"], "8.7", "native"),
        (["sm_80 compute_80"], "8.7", "jit"),
        (["sm_90 other_120"], "12.0", "unknown"),
        (["sm_80 lto_80"], "9.0", "none"),
        (["sm_80", "sm_90a", "sm_90a"], "8.0", "native"),
        (["sm_50 compute_50", "sm_50"], "8.6", "partial"),
        (["sm_80", "sm_90"], "9.0", "partial"),
        (["sm_80", "sm_90"] * 20, "9.0", "native"),
        (["sm_90"], None, "unknown"),
    ],
)
def test_the_rules(units, capability, verdict):
    assert fit_of(nvidia(capability), cuda_library(*units)).verdict == verdict


@pytest.mark.parametrize(
    ("ptx_version", "driver", "capability", "verdict"),
    [
        ((8, 6), "12.6", "9.0", "old_driver"),
        ((8, 6), "12.7", "9.0", "jit"),
        ((8, 8), "12.0", "8.0", "native"),
        ((8, 0), "11.8", "8.0", "old_driver"),
        ((9, 1), "13.0", "9.0", "old_driver"),
        ((6, 3), "11.6", "9.0", "jit"),
    ],
)
def test_only_ptx_needs_a_driver_of_its_own_minor_version(ptx_version, driver, capability, verdict):
    path = cuda_library("sm_80 compute_80", ptx_version=ptx_version)
    assert fit_of(nvidia(capability, driver), path).verdict == verdict


def test_the_needed_runtime_names_the_toolkit():
    runtime = linked({}, "-Wl,-soname,libcudart-1581fefa.so.12.4")
    path = linked({".nv_fatbin": cuda_unit("sm_80")}, "-Wl,--no-as-needed", runtime)
    assert fit_of(nvidia("8.0", "11.8"), path).verdict == "old_driver"
    assert "must support CUDA 12.0" in fit_of(nvidia("8.0", None), path).reason


def test_a_dll_names_its_toolkit_too(tmp_path):
    mingw = "x86_64-w64-mingw32-gcc"
    (tmp_path / "rt.c").write_text("__declspec(dllexport) void launch(void) {}")
    (tmp_path / "use.c").write_text("void launch(void); void use(void) { launch(); }")
    runtime = linked({}, tmp_path / "rt.c", compiler=mingw)
    run(mingw, "-shared", tmp_path / "rt.c", "-o", runtime := runtime.with_name("cudart64_12.dll"))
    path = linked({".nv_fatb": cuda_unit("sm_80")}, tmp_path / "use.c", runtime, compiler=mingw)
    assert [fit_of(nvidia("8.0", driver), path).verdict for driver in ("11.8", "12.0")] == [
        "old_driver",
        "native",
    ]


def test_the_objects_ptx_belongs_to_the_unit_that_was_linked_from_them():
    objects = cuda_unit("sm_90 sm_100 sm_120 compute_120", ptx_version=(9, 3))
    units = cuda_unit("sm_100f") + cuda_unit("sm_90 sm_100 sm_120")
    path = linked({".nv_fatbin": units, "__nv_relfatbin": objects})
    assert fit_of(nvidia("12.0", "13.0"), path).verdict == "native"


def test_objects_with_only_ptx_are_linked_with_the_device_runtime():
    path = nvcc(*gencode("80:compute_80"), "-rdc=true")
    assert [fit_of(nvidia(capability), path).verdict for capability in ("7.5", "9.0")] == ["none", "jit"]


def test_the_driver_relinks_only_if_every_object_has_ptx():
    objects = cuda_unit("sm_80 compute_80") + cuda_unit("sm_80")
    path = linked({".nv_fatbin": cuda_unit("sm_80"), "__nv_relfatbin": objects})
    assert fit_of(nvidia("9.0"), path).verdict == "none"


@pytest.mark.parametrize(("capability", "toolkit"), [("6.1", "12.6 or older"), ("12.0", "12.8 or later")])
def test_the_next_step_names_a_toolkit_and_flags(capability, toolkit):
    number = capability.replace(".", "")
    reason = fit_of(nvidia(capability), cuda_library("sm_75 sm_90")).reason
    assert f"holds code for sm_75 sm_90; the GPU is sm_{number}" in reason
    assert f"CUDA {toolkit}" in reason
    assert reason.endswith(f"-gencode=arch=compute_{number},code=sm_{number}")
