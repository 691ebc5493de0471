"""The command, as scripts meet it."""

import json
from importlib.metadata import version

import pytest

from support import COMMAND, cli, run, trees


@pytest.mark.parametrize(
    ("path", "output"),
    [
        ("cpu.socket_count", "2"),
        ("cpu.0.name", "Example CPU @ 2.50GHz"),
        ("cpu.name", "Example CPU @ 2.50GHz"),
        ("cpu.virtualized", "false"),
        ("cpu.numa_nodes.1.cpus", "4 5 6 7 12 13 14 15"),
        ("cpu.caches.count", "26"),
        ("cpu.1.PAPI_DEV_ATTR__CPU_UINT_NUMA_MEM_SIZE", "8192"),
        ("rocm.1.pci_address", "0000:02:00.0"),
        ("cuda.count", "0"),
        ("cuda.vendor", "NVIDIA"),
        ("host.pci_cards.count", "0"),
        ("cuda.status", "no_device"),
    ],
)
def test_get(tree, path, output):
    assert cli("--sysroot", tree(trees.server() | trees.kfd({}, {})), "get", path).stdout == output + "\n"


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("get cpu.max_clock", 1, "cpu.max_clock is unknown"),
        ("get cuda.name", 1, "no NVIDIA GPU"),
        ("get cpu.sockets_count", 2, "did you mean 'socket_count'"),
        ("get cuda.nmae", 2, "did you mean 'name'"),
        ("get cpu.cuont", 2, "did you mean 'count'"),
        ("get cpu.1.name", 2, "no index 1"),
        ("get cpu.-1.name", 2, "no index -1"),
        ("get cpu.numa_nodes.9.cpus", 2, "use 0 to 1"),
        ("get cpu", 2, "names no attribute"),
        ("show disks", 2, "there are cpu, cuda"),
        ("attrs disks", 2, "there are cpu, cuda"),
        ("--timeout 0", 2, "timeout"),
        ("--timeout inf plugins", 2, "timeout"),
        ("--timeout 0 schema", 2, "timeout"),
        ("topology --output picture.png", 2, "must end in .svg"),
        ("topology --output /nonesuch/picture.svg", 2, "cannot write"),
    ],
)
def test_one_clear_line_and_the_exit_status(tree, command, status, words):
    result = cli("--sysroot", tree(trees.server()), *command.split(), status=status)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert words in result.stderr


def test_a_wrong_sysroot(tmp_path):
    cases = {
        tmp_path / "nonesuch": "does not exist",
        tmp_path: "is empty",
        __file__: "not a folder",
        "": "does not exist",
    }
    for root, words in cases.items():
        assert words in cli("--sysroot", root, status=2).stderr


def test_options_that_exclude_each_other():
    for command in ("--sysroot / --from x", "--json --format papi", "--format papi show", "--json topology"):
        assert "Error: " in cli(*command.split(), status=2).stderr


def test_version():
    assert cli("--version").stdout == f"sysdetect {version('sysdetect')}\n"


def test_the_snapshot_has_the_promised_shape_and_is_stable(tree):
    root = tree(trees.server())
    text = cli("--sysroot", root, "--json").stdout
    assert text == run(*COMMAND, "--sysroot", root, "--json").stdout
    document = json.loads(text)
    assert list(document) == ["format", "host", "device_types"]
    assert {"status": "ok", "message": "", "problems": []}.items() <= document["device_types"]["cpu"].items()
    assert document["host"]["hostname"] is None
