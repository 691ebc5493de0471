"""Files that are wrong, or saved in another way."""

import pytest

import sysdetect
from support import cli
from support.systems import SAMPLES, with_cpu
from sysdetect import InputError
from sysdetect._formats.snapshots.document import to_json


def with_gpu(**attributes):
    return with_cpu(**attributes).replace('"cpu"', '"cuda"')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        (with_cpu(name="cut")[:-7], "the JSON ends early at line 1"),
        ("{\n'format': 1}", "not JSON.* at line 1"),
        ("[]", "not a sysdetect snapshot"),
        ('{"format": 2}', "format 2 is newer .* upgrade sysdetect from its repository"),
        ('{"format": true}', "format: expected int"),
        ('{"format": 1}', "device_types: expected an object"),
        (with_cpu(socket_count="2"), "device_types.cpu.devices.0.socket_count: expected int, found '2'"),
        (with_cpu(socket_count=3.9), "socket_count: expected int"),
        (with_cpu(virtualized="false"), "virtualized: expected bool"),
        (with_cpu(flags="sse"), "flags: expected a list"),
        (with_cpu(cpu_quota=float("nan")), "cpu_quota: expected float"),
        (with_cpu(cores=[{"cpus": [0, True]}]), r"cores\.0\.cpus\.1: expected int"),
        (with_cpu(name=5), "name: expected str"),
        (with_cpu(cores=[5]), r"cores\.0: expected an object \(Core"),
        (with_cpu(new={"a": [0, float("inf")]}), r"new\.a\.1: expected plain data"),
        (with_gpu(compute_capability=[9]), "compute_capability: expected a list of 2"),
        (with_gpu(compute_capability=[9, 0, 1]), "compute_capability: expected a list of 2"),
        (with_gpu(kind="gpuu"), "kind: expected one of gpu, cpu, other"),
        (with_cpu(caches=[{"level": 1}]), r"caches\.0: 'kind' is missing"),
        (with_cpu().replace('"ok"', '"fine"'), "cpu.status: expected one of ok, no_device"),
        (with_cpu(deep="X").replace('"X"', "[" * 40 + "]" * 40), "deep: nested deeper than the limit of 32"),
        ("[" * 1_000_000, "not JSON at line 1"),
        ('{"format": ' + "[" * 1_000_000, "nested deeper than the limit of 32"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_names_the_place(tmp_path, text, words):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=f"bad.json: .*({words})"):
        sysdetect.load(path)


def test_an_endless_or_missing_file():
    assert "but binary" in cli("--from", "/dev/zero", status=2).stderr
    assert "No such file" in cli("--from", "nonesuch.json", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_saved_again_by_an_editor(tmp_path, encoding):
    (tmp_path / "s.json").write_text(SAMPLES[0].read_text(), encoding=encoding, newline="\r\n")
    assert to_json(sysdetect.load(tmp_path / "s.json")) == to_json(sysdetect.load(SAMPLES[0]))
