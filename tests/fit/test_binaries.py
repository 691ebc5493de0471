"""The formats of files, whole and damaged."""

import os
import struct
from functools import cache

import pytest
from hypothesis import given, strategies as st

from support import SCRATCH, program, run
from support.builds import amd, cuda_unit, fit_of, hip_bundle, hip_object, linked, new_folder, nvidia
from sysdetect import InputError

MINGW = "x86_64-w64-mingw32-gcc"
CODE = {".nv_fatbin": cuda_unit("sm_80 compute_80") * 2}


def archive_of(*objects):
    path = new_folder() / "libcode.a"
    run(program("ar", "binutils"), "qS", path, *objects)
    return path


BUILDERS = {
    "library": lambda: linked(CODE),
    "object": lambda: linked(CODE, "-c"),
    "archive": lambda: archive_of(linked({}, "-c"), linked(CODE, "-c")),
    "dll": lambda: linked(CODE, "-s", compiler=MINGW),
    "windows archive": lambda: archive_of(linked(CODE, "-c", compiler=MINGW)),
    "big windows object": lambda: archive_of(linked(CODE, "-c", "-Wa,-mbig-obj", compiler=MINGW)),
}
HIP_BUILDERS = {
    "hip": lambda: linked({".hip_fatbin": hip_bundle("gfx942") * 2}, "-c"),
    "compressed hip": lambda: hip_object("--offload-compress", "--offload-arch=gfx942"),
}


@cache
def bytes_of(kind):
    return (BUILDERS | HIP_BUILDERS)[kind]().read_bytes()


def verdict_on(data, system):
    path = SCRATCH / f"subject-{os.getpid()}"
    path.write_bytes(data)
    try:
        fit = fit_of(system, path)
    except InputError as error:
        return "refused" if str(path) in str(error) else str(error)
    assert "could not be checked" not in fit.reason
    return fit.verdict


@pytest.mark.parametrize("kind", BUILDERS)
def test_each_format_is_read(kind):
    assert [verdict_on(bytes_of(kind), nvidia(each)) for each in ("7.0", "8.6")] == ["none", "native"]


def test_an_object_with_more_sections_than_16_bits_count(tmp_path):
    (tmp_path / "many.s").write_text("".join(f".section .text.f{n}\n" for n in range(66000)))
    run("gcc", "-c", "many.s", cwd=tmp_path)
    run("ld", "-r", "many.o", linked(CODE, "-c"), "-o", "all.o", cwd=tmp_path)
    assert fit_of(nvidia("8.0"), tmp_path / "all.o").verdict == "native"


@given(st.sampled_from(list(BUILDERS)), st.floats(0, 1, exclude_max=True))
def test_a_cut_file_is_never_native(kind, share):
    data = bytes_of(kind)
    assert verdict_on(data[: int(len(data) * share)], nvidia("8.0")) in ("refused", "unknown")


@given(st.sampled_from([*BUILDERS, *HIP_BUILDERS]), st.randoms(use_true_random=False))
def test_changed_bytes_give_a_verdict_or_a_clear_error(kind, random):
    data = bytearray(bytes_of(kind))
    places = [place for place, byte in enumerate(data) if byte]
    for place in random.sample(places, 8):
        data[place] = random.choice([0, 1, 0x7F, 0xFF])
    verdict = verdict_on(data, amd("gfx942") if "hip" in kind else nvidia("8.0"))
    assert verdict in ("refused", "native", "jit", "partial", "none", "old_driver", "unknown")


@pytest.mark.parametrize(
    "sections",
    [
        {".nv_fatbin": cuda_unit("sm_80") + cuda_unit("sm_80")[:-1]},
        {".nv_fatbin": cuda_unit("sm_80") + b"rubbish" * 9},
        {".nv_fatbin": cuda_unit("sm_80") + bytes(1 << 16) + cuda_unit("sm_80")},
        {".nv_fatbin": struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 64) + bytes(64)},
        {".hip_fatbin": hip_bundle("gfx942")[:-1]},
        {".hip_fatbin": b"CCOB" + struct.pack("<HHII8x", 2, 1, 64, 1 << 30) + b"no zstd." * 5},
    ],
)
def test_damaged_code_is_refused(sections):
    with pytest.raises(InputError, match="cut short or damaged"):
        nvidia("8.0").fit(linked(sections))


def test_code_may_not_reach_past_its_section():
    unit = cuda_unit("sm_80")
    longer = unit[:8] + struct.pack("<Q", 2 * len(unit[16:])) + unit[16:]
    with pytest.raises(InputError, match="160 bytes at offset"):
        nvidia("8.0").fit(linked({".nv_fatbin": longer, ".next": unit[16:]}, "-c"))


def test_a_file_of_endless_headers_is_refused():
    with pytest.raises(InputError, match="too many headers"):
        nvidia("8.0").fit(linked({".nv_fatbin": cuda_unit("") * 250_000}, "-c"))


@pytest.mark.parametrize(("content", "words"), [(b"", "is no program"), (b"PK\3\4", "unpack it first")])
def test_other_files_are_named_for_what_they_are(content, words, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=words):
        nvidia("8.0").fit(tmp_path / "file")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        nvidia("8.0").fit(tmp_path / "pipe")
