"""HIP code against clang-offload-bundler, and against LLVM's rules. The verdicts are model-labelled."""

import struct
import zlib

import pytest

import sysdetect
from support import run
from support.builds import amd, fit_of, hip_bundle, hip_object, linked, new_folder, targets_by_bundler
from support.drivers import install_hsa


@pytest.mark.parametrize("compression", [[], ["--offload-compress"]])
def test_what_clang_builds(compression):
    targets = ("gfx90a:xnack-", "gfx942", "gfx10-3-generic")
    first = hip_object(*compression, *(f"--offload-arch={target}" for target in targets))
    second = hip_object(*compression, "--offload-arch=gfx1100")
    assert set(fit_of(amd("gfx942"), first).targets) == targets_by_bundler(first) == set(targets)
    both = new_folder() / "both.so"
    run("gcc", "-shared", "-Wl,--allow-multiple-definition", first, second, "-o", both)
    fits = [fit_of(amd(target), both) for target in ("gfx942", "gfx1031", "gfx1100", "gfx90a", "gfx1201")]
    assert [fit.verdict for fit in fits] == ["partial", "partial", "partial", "unknown", "none"]
    assert fit_of(amd("gfx1031"), first).verdict == "native"
    assert "1 of its 2 source files" in fits[0].reason
    assert "ROCm 6.4 or later that includes this GPU, or build with --offload-arch=gfx1201" in fits[4].reason


@pytest.mark.parametrize(
    ("targets", "own", "target_id", "verdict"),
    [
        ("gfx90a", "gfx90a", "gfx90a:sramecc+:xnack-", "native"),
        ("gfx90a:xnack+", "gfx90a", "gfx90a:sramecc+:xnack-", "none"),
        ("gfx90a:sramecc+:xnack-", "gfx90a", "gfx90a:sramecc+:xnack-", "native"),
        ("gfx906:sramecc-", "gfx906", "gfx906:sramecc+:xnack-", "none"),
        ("gfx90a:xnack+ gfx90a:xnack-", "gfx90a", None, "native"),
        ("gfx9-4-generic", "gfx950", None, "native"),
        ("gfx9-generic", "gfx908", None, "none"),
        ("gfx1030", "gfx1031", "gfx1030", "unknown"),
        ("gfx1031", "gfx1031", "gfx1030", "none"),
        ("gfx942 amdgcnspirv", "gfx1201", None, "jit"),
        ("gfx942", None, None, "unknown"),
    ],
)
def test_the_rules(targets, own, target_id, verdict):
    assert fit_of(amd(own, target_id), linked({".hip_fatbin": hip_bundle(targets)})).verdict == verdict


@pytest.mark.parametrize(("version", "verdict"), [(3, "native"), (4, "unknown")])
def test_later_versions_of_compressed_bundles(version, verdict):
    bundle = hip_bundle("gfx942")
    packed = zlib.compress(bundle)
    header = b"CCOB" + struct.pack("<HHQQ8x", version, 0, 32 + len(packed), len(bundle))
    assert fit_of(amd("gfx942"), linked({".hip_fatbin": header + packed})).verdict == verdict


def test_a_split_library_is_unknown(tmp_path):
    (tmp_path / "split.s").write_text('.section .hip_fatbin,"a",@nobits\n.zero 1000000\n')
    fit = fit_of(amd("gfx942"), linked({}, tmp_path / "split.s"))
    assert (fit.verdict, ".kpack" in fit.reason) == ("unknown", True)


@pytest.mark.parametrize(("mode", "verdict"), [("xnack-", "native"), ("xnack+", "none")])
def test_the_modes_come_from_hsa(mode, verdict, tmp_path, monkeypatch):
    install_hsa(tmp_path, monkeypatch)
    fits = sysdetect.detect("rocm").fit(linked({".hip_fatbin": hip_bundle(f"gfx90a:{mode}")}))
    assert {fit.verdict for fit in fits} == {verdict}
    assert "the GPU is gfx90a:sramecc+:xnack-" in fits[0].reason
