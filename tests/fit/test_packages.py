"""`fit` on installed packages and environments. The verdicts are model-labelled, except on real wheels."""

import json
import os
import sys
import zipfile

import pytest

import sysdetect
from support import RECORDINGS, cli, require, run
from support.builds import amd, cuda_library, fit_of, hip_bundle, install, linked, nvidia, system_of
from sysdetect import Accelerator, InputError

SERVER = ("--from", "sample:gpu-server")
TRAP = "raise SystemExit('the subject was imported')"


@pytest.fixture
def env(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    return tmp_path / "env"


@pytest.fixture
def site(env):
    return next(env.glob("lib/*/site-packages"))


def hip_library():
    return linked({".hip_fatbin": hip_bundle("gfx942")})


def test_the_file_with_most_code_decides(site, env):
    files = {"x/main.so": cuda_library(*["sm_70 sm_80"] * 3), "x/side.so.2": cuda_library("sm_60 sm_80")}
    install(site, "My_Solver", {"x/__init__.py": TRAP, "x/script.so": "INPUT(main.so)", **files})
    assert fit_of(nvidia("6.1"), "my-solver", python=env).verdict == "none"
    fit = fit_of(nvidia("7.0"), "x", python=env / "bin/python")
    assert (fit.verdict, fit.file, fit.subject) == ("native", "x/main.so", "x")
    assert fit.reason.endswith("do not fit: side.so.2 (none)")
    install(site, "another", {"x/other.py": ""})
    with pytest.raises(InputError, match="name one of another, my-solver"):
        nvidia("7.0").fit("x", python=env)


def test_an_editable_install_is_read_from_its_source(site, env, tmp_path):
    install(project := tmp_path / "my project", "unused", {"src/my_ext/_C.so": cuda_library("sm_80")})
    install(site, "my-ext", {})
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (site / "my_ext-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    assert fit_of(nvidia("9.0"), "my-ext", python=env).verdict == "none"


def test_libraries_that_are_picked_from_must_agree(site, env):
    install(
        site, "bits", {"b/cuda118.so": cuda_library("sm_60 sm_80"), "b/cuda130.so": cuda_library("sm_80")}
    )
    assert fit_of(nvidia("8.0"), "bits", python=env).verdict == "native"
    fit = fit_of(nvidia("6.1"), "bits", python=env)
    assert (fit.verdict, "cuda118.so native, cuda130.so none" in fit.reason) == ("unknown", True)


def test_a_compiler_is_unknown_unless_it_is_for_another_runtime(site, env):
    install(site, "cupy-cuda12x", {"cupy/thrust.so": cuda_library("sm_90")})
    assert fit_of(nvidia("9.0"), "cupy", python=env).verdict == "unknown"
    assert fit_of(amd("gfx942"), "cupy", python=env).verdict == "none"


@pytest.mark.parametrize(
    ("name", "version", "files", "verdict"),
    [
        ("torch", "2.8.0+cpu", {}, "none"),
        ("torch", "2.8.0", {"torch/version.py": "cuda: Optional[str] = None\nhip = None\n"}, "none"),
        ("torch", "2.8.0", {"torch/version.py": "cuda: Optional[str] = '12.8'\nhip = None\n"}, "unknown"),
        ("onnxruntime", "1.22.0", {}, "none"),
        ("jaxlib", "0.10.2", {}, "none"),
        ("numpy", "2.3.0", {}, "unknown"),
    ],
)
def test_no_section_proves_nothing_but_for_a_known_cpu_build(name, version, files, verdict, site, env):
    install(site, name, {"lib.so": linked({}), **files}, version)
    assert fit_of(nvidia("9.0"), name, python=env).verdict == verdict


def test_jax_with_a_plugin_is_no_cpu_build(site, env):
    install(site, "jaxlib", {})
    install(site, "jax-cuda12-pjrt", {})
    assert fit_of(nvidia("9.0"), "jaxlib", python=env).verdict == "unknown"


def test_another_runtimes_build_is_known_without_its_plugin(uninstall_plugins):
    uninstall_plugins("cpu", "cuda")
    assert fit_of(nvidia("9.0"), hip_library()).verdict == "none"
    assert fit_of(system_of("vulkan", Accelerator(kind="gpu")), hip_library()).verdict == "unknown"


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 0)])
def test_a_lost_library_lets_no_lesser_one_decide(damage, site, env):
    main = linked({".nv_fatbin": b"", ".filling": bytes(2 << 20)})
    install(site, "x", {"main.so": main, "side.so": cuda_library("sm_90")})
    damage(site / "main.so")
    with pytest.raises(InputError, match=r"main\.so"):
        nvidia("9.0").fit("x", python=env)
    (first, *_) = json.loads(cli(*SERVER, "fit", "--json", "--python", env).stdout)
    assert first["verdict"] == "unknown"


def test_the_command_lists_an_environment(site, env, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(env))
    assert "no package in" in cli(*SERVER, "fit", status=1).stderr
    (site / "trap.pth").write_text("import os; os.abort()")
    install(site, "plain", {"plain.so": linked({})})
    install(site, "solver", {"solver.so": cuda_library("sm_90")})
    install(site, "cupy", {"cupy.so": cuda_library("sm_90")})
    fits = json.loads(cli(*SERVER, "fit", "--json").stdout)
    expected = [(s, f"cuda.{n}", v) for s, v in (("cupy", "unknown"), ("solver", "native")) for n in range(8)]
    assert [(fit["subject"], fit["device"], fit["verdict"]) for fit in fits] == expected
    cli(*SERVER, "fit", "solver")
    cli(*SERVER, "fit", "solver", "cupy", status=1)
    assert "did you mean solver?" in cli(*SERVER, "fit", "solvre", status=2).stderr
    install(site, "torch", {}, "2.8.0+cpu")
    assert "CPUs only" in cli(*SERVER, "fit", status=1).stdout


def test_an_environment_includes_what_it_inherits(site, env, tmp_path):
    install(tmp_path / "base/lib" / site.parent.name / "site-packages", "a", {"a.so": cuda_library("sm_90")})
    install(tmp_path / "added", "b", {"b.so": cuda_library("sm_90")})
    (site / "added.pth").write_text(f"{tmp_path}/added\n")
    (env / "pyvenv.cfg").write_text(f"home = {tmp_path}/base/bin\ninclude-system-site-packages = true\n")
    assert [fit_of(nvidia("9.0"), name, python=env).verdict for name in "ab"] == ["native"] * 2


def test_without_a_gpu_there_is_nothing_to_judge(tmp_path):
    system_of("cuda").save(tmp_path / "none.json")
    result = cli("--from", tmp_path / "none.json", "fit", "--json", cuda_library("sm_90"), status=1)
    assert (json.loads(result.stdout), "no GPU" in result.stderr) == ([], True)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("GpuCode(targets=('z1',), size=1, judge=lambda gpu: Judgement('jit', gpu.name))", "jit"),
        ("GpuCode(targets=(), size=1, judge=lambda gpu: Judgement('works', ''))", "unknown"),
        ("1 / 0", "unknown"),
        ("'code'", "unknown"),
    ],
)
def test_a_third_party_judges_its_own_code(answer, verdict, plugin):
    source = f"""
        @hookimpl(specname="sysdetect_plugin")
        def sysdetect_plugin():
            return Plugin(record=Accelerator, vendor="Zed")

        @hookimpl
        def sysdetect_detect():
            return [Accelerator(kind="gpu", name="Z1")]

        @hookimpl
        def sysdetect_read_code(binary):
            return {answer} if binary.sections_named(".zed") else None
    """
    plugin("zed", source)
    system = sysdetect.detect("zed")
    assert fit_of(system, linked({".zed": b"z1"})).verdict == verdict
    assert fit_of(system, cuda_library("sm_90")).verdict == "none"


@pytest.mark.installs
@pytest.mark.parametrize(
    "wheel",
    [
        "bitsandbytes-0.51.0-py3-none-manylinux_2_24_x86_64.whl",
        "bitsandbytes-0.51.0-py3-none-win_amd64.whl",
        "jax_cuda12_plugin-0.10.2-cp311-cp311-manylinux_2_27_x86_64.whl",
        "jax_rocm7_plugin-0.10.2-cp311-cp311-manylinux_2_27_x86_64.whl",
        "nvidia_nccl_cu13-2.30.7-py3-none-manylinux_2_18_x86_64.whl",
        "onnxruntime_gpu-1.23.0-cp311-cp311-win_amd64.whl",
    ],
)
def test_real_wheels(wheel, tmp_path):
    """Their list has the targets that cuobjdump shows, and the verdicts that follow by NVIDIA's rules."""
    require((listing := RECORDINGS / "gpu-code/wheels.json").exists(), "the list in ../shared/machines")
    known = json.loads(listing.read_text())
    package = next(package for package in known["packages"] if package["wheel"] == wheel)
    options = ("--no-deps", "--python-version=3.11", f"--platform={wheel[:-4].rpartition('-')[2]}")
    name = f"{package['package']}=={package['version']}"
    run(sys.executable, "-m", "pip", "download", "--quiet", *options, name, cwd=tmp_path)
    with zipfile.ZipFile(tmp_path / wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    ours = {"some native": "native", "some jit": "partial"}
    for gpu, verdict in package["verdict"].items():
        fit = fit_of(nvidia(known["gpus"][gpu]), package["package"], python=site)
        assert fit.verdict == ours.get(verdict, verdict), gpu
    for file in package["files"]:
        system = amd("gfx942") if "amd_targets" in file else nvidia("9.0")
        relinkable = [name for name in file.get("relocatable_targets", ()) if name.startswith("compute")]
        expected = {*file.get("amd_targets", ()), *file.get("targets", ()), *relinkable}
        assert set(fit_of(system, site / file["file"]).targets) == expected
