"""`sysdetect check`, paths with stars, and the same from Python."""

import json
import pydoc

import pytest

import sysdetect
from support import cli, trees
from support.drivers import install_nvidia
from support.systems import document_of, gpu, with_accelerators
from sysdetect import Accelerator, NetworkAdapter
from sysdetect._core.base.record import keys_of


@pytest.fixture
def system(tree):
    cards = [
        gpu("Big one", pci_address=f"0000:0{n}:00.0", numa_node=0, pcie_width=width, memory_size=80 << 30)
        for n, width in enumerate((16, 8, None))
    ]
    return with_accelerators(document_of(tree(trees.server() | trees.network())), acme=cards)


@pytest.fixture
def ask(system, tmp_path):
    system.save(tmp_path / "s.json")
    return lambda *words, status=0: cli("--from", tmp_path / "s.json", *words, status=status)


def test_each_miss_names_its_device_and_value(ask):
    assert ask("check", "acme.*.pcie_width=16", "cpu.socket_count>=2", status=1).stdout.splitlines() == [
        "missed  acme.*.pcie_width=16",
        "  acme.1.pcie_width (Big one, 0000:01:00.0) is 8",
        "  acme.2.pcie_width (Big one, 0000:02:00.0) is unknown",
        "1 of 2 requirements met.",
    ]
    (verdict,) = json.loads(ask("check", "2 x type=net speed>=100Gbit/s", "--json", status=1).stdout)
    assert (verdict["found"][0], "speed is 25 Gbit/s" in verdict["found"][1]) == ("found 1: net.2", True)


@pytest.mark.parametrize(
    ("requirement", "status"),
    [
        ("acme.*.memory_size >= 80GiB", 0),
        ("acme.*.memory_size>80GiB", 1),
        ("acme.*.name=big one", 0),
        ("acme.count=3", 0),
        ("cpu.flags=avx2", 0),
        ("cpu.numa_nodes.*.memory_size>=8GiB", 0),
        ("cpu.numa_nodes.count=2", 0),
        ("3 x name = Big one memory_size>=1GB", 0),
        ('3x name="Big one"', 0),
        ("4 x kind=gpu", 1),
        ("acme.2.pcie_width!=16", 1),
        ("acme.7.name~one", 1),
        ("cuda.*.pcie_width=16", 1),
        ("cuda.name~H100", 1),
        ("acme.*.links.*.count=1", 1),
        ("cuda.*.pcie_widht=16", 2),
        ("cuda.*.pcie_width=wide", 2),
        ("cuda.*.kind!=gpuu", 2),
        ("cuda.*.links.*.cuont=1", 2),
        ("cdua.count=1", 2),
        ("2 x type=net is_pu=true", 2),
        ("cpu.name>3", 2),
        ("cpu.name", 2),
        ("cpu.name!=x cpu.socket_count=9", 2),
        ("1 x name!=x cuda.memory_size>=900GiB", 2),
        ("1 x name!=Big one, kind=gpu", 2),
        ("1 x name!='a b=c'", 0),
        ("2", 2),
    ],
)
def test_a_requirement(ask, requirement, status):
    ask("check", requirement, status=status)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_with_comments(ask, tmp_path, encoding):
    text = "# Für alle Knoten\r\n\r\n  acme.count = 3  # all\r\nacme.name != 'a # b'\r\n"
    (file := tmp_path / "needs").write_bytes(text.encode(encoding))
    assert ask("check", "--file", file, "cpu.socket_count=2").stdout == "3 of 3 requirements met.\n"
    file.write_bytes(f"{text}acme.cuont=1".encode(encoding))
    assert "line 5: unknown acme attribute" in ask("check", "--file", file, status=2).stderr


def test_nothing_to_check_is_no_pass(ask, tmp_path):
    (file := tmp_path / "needs").write_text("# none\n")
    assert "no requirement" in ask("check", "--file", file, status=2).stderr
    file.write_text("#" * (2 << 20))
    assert "limit" in ask("check", "--file", file, status=2).stderr


def test_a_type_that_a_file_lacks_is_a_miss_and_no_wrong_call(tmp_path):
    sysdetect.detect("cpu").save(file := tmp_path / "s.json")
    assert (
        cli("--from", file, "check", "cuda.*.pcie_width=16", "1 x type=cuda", status=1).stdout.count("missed")
        == 2
    )
    assert "unset SYSDETECT_CUDA_COUNT" in cli("--from", file, "export", "env", "cuda.count").stdout


def test_a_crashed_driver_is_a_miss(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "crash"})
    assert "cuda was not detected" in cli("check", "cuda.count=0", status=1).stdout


def test_a_star_gives_a_line_for_each(ask):
    assert ask("get", "cpu.numa_nodes.*.id", "net.*.name").stdout.split() == [
        "0",
        "1",
        "eth0",
        "eth1",
        "mlx5_0:1",
    ]
    result = ask("get", "acme.*.pcie_width", status=1)
    assert (result.stdout, "acme.2.pcie_width is unknown" in result.stderr) == ("16\n8\n\n", True)
    assert json.loads(ask("get", "acme.*.pcie_width", "--json", status=1).stdout) == [16, 8, None]
    assert "no cuda device" in ask("get", "cuda.*.name", status=1).stderr


def test_the_same_from_python(system, ask):
    assert (system.get("acme.*.pcie_width"), system.get("cuda.*.name")) == ((16, 8, None), ())
    assert (system.get("cpu.l2_cache_size"), system.get("acme.2.pcie_width")) == (1 << 20, None)
    assert system.to_dict() == json.loads(ask("--json").stdout)
    assert f"{system.summary()}\n" == ask().stdout
    assert (len(repr(system)) < 200, "acme: 3" in repr(system)) == (True, True)
    (port,) = system.select(NetworkAdapter, "speed>=100Gbit/s")
    assert system.path("acme.0", port) == system.path(system.physical_devices[0], "0000:5e:00.0")
    assert system.hidden_devices(Accelerator) == ()


def test_help_shows_each_meaning_and_unit():
    text = pydoc.plain(pydoc.render_doc(sysdetect.Cpu))
    assert "Size of one L2 cache [bytes]" in text
    assert all(key.meaning in text for key in keys_of(sysdetect.Cpu).values())
