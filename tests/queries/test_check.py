"""`sysdetect check`, paths with stars, and the same from Python."""

import json
import os
import pydoc

import pytest
from hypothesis import given, strategies as st

import sysdetect
from support import BIN, cli, detect_live, program, require, run, trees
from support.drivers import install_nvidia
from support.launchers import LAUNCHERS
from support.systems import document_of, gpu, with_accelerators
from sysdetect import Accelerator, NetworkAdapter
from sysdetect._core.base.record import keys_of
from sysdetect._queries.conditions import Condition
from sysdetect._queries.versions import version_key


@pytest.fixture
def system(tree):
    cards = [
        gpu("Big one", pci_address=f"0000:0{n}:00.0", numa_node=0, pcie_width=width, memory_size=80 << 30)
        | {"peak_memory_bandwidth": 10**11}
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
        "missed acme.*.pcie_width=16: acme.1.pcie_width (Big one, 0000:01:00.0) is 8",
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
        ("0 x type=net", 1),
        ("0 x kind=gpu pcie_width<16", 1),
        ("0 x kind=gpu name~Small pcie_width<1", 0),
        ("0 x kind=gpu pcie_width<8", 1),
        # Nothing is known of the firmware, and no accelerator has a port.
        ("0 x type=net firmware_version<28.39", 1),
        ("0 x is_up=no", 2),
        ("0 x type=acme is_up=no", 2),
        ("net.2.speed=200Gb/s", 0),
        ("net.2.speed=25GB/s", 0),
        ("net.2.speed>200Gbps", 1),
        ("acme.peak_memory_bandwidth=800Gb/s", 0),
        ("acme.peak_memory_bandwidth=100GB/s", 0),
        ("acme.peak_memory_bandwidth=100gb/s", 0),
        ("cpu.online_cpus=0-7", 0),
        ("cpu.online_cpus==0-7", 1),
        ("cpu.online_cpus==0-7,8-15", 0),
        ("cpu.online_cpus=none", 1),
        ("cpu.online_cpus!=none", 0),
        ("cpu.offline_cpus=none", 0),
        ("cpu.online_cpus=all", 2),
        ("cpu.flags=avx2,lm", 0),
        ("cpu.flags!=amx_tile,avx2", 1),
        ("acme.name!=\u201cBig one\u201d", 1),
        ("acme.name!=Big*", 2),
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
        cli("--from", file, "check", "cuda.*.pcie_width=16", "1 x type=cuda", status=1).stdout.count(
            "missed  "
        )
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


@pytest.mark.parametrize(
    ("value", "condition", "holds"),
    [
        ("4.18.0-80.el8.x86_64", ">=4.18.0-553", False),
        ("6.8.0-100-generic", ">6.8.0-99-generic", True),
        ("580.178.04", ">580", True),
        ("535.54.03", "<535.104", True),
        ("OpenCL 3.0 CUDA", ">=2.1", True),
        ("OpenCL C 1.2 PoCL", "<=1.2", True),
        ("v2.76", ">=2.8", True),
        ("U46", ">=2.10", False),
        ("U46", "<2.10", False),
        ("U46", ">=U9", True),
        ((8, 6), ">8", True),
        ((8, 0), "<=8", True),
        ((8, 6), "=8", True),
    ],
)
def test_versions_are_ordered_whole(value, condition, holds):
    assert Condition.parse(f"version{condition}").holds(value, None) == holds


@given(st.lists(st.from_regex(r"[0-9A-C][0-9a-c.~_+-]{0,9}", fullmatch=True), min_size=2, max_size=30))
def test_versions_are_in_the_order_of_sort(versions):
    lines = "".join(f"{version}\n" for version in versions)
    theirs = run(program("sort", "coreutils"), "-V", input=lines, env={"LC_ALL": "C"}).stdout.split()
    assert sorted(map(version_key, versions)) == list(map(version_key, theirs))


@pytest.mark.parametrize("mask", ["1", "", "NoDevFiles"])
def test_it_judges_the_node_whatever_the_mask(tmp_path, monkeypatch, mask):
    install_nvidia(tmp_path, monkeypatch, {"mask:1": "1"}, cards=3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    sysdetect.detect().save(tmp_path / "job.json")
    for source in ((), ("--from", tmp_path / "job.json")):
        cli(*source, "check", "3 x type=cuda", "cuda.count=3", "gpu.count=3", "gpu.*.memory_size>=128GiB")
        cli(*source, "check", "cuda.count=3")
        cli(*source, "check", "4 x kind=gpu", status=1)
    assert cli("get", "gpu.count").stdout == f"{int(mask == '1')}\n"


def test_a_card_that_does_not_answer_is_not_counted_as_present(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"1.lost": 15}, cards=2)
    for requirement in ("cuda.count=2", "gpu.count=2", "2 x type=cuda", "cuda.*.warp_size=32"):
        cli("check", requirement, status=1)


@pytest.mark.parametrize(("files", "status"), [({"/dev/nvidia1": ""}, 0), ({"/.dockerenv": ""}, 0), ({}, 1)])
def test_a_card_that_cuda_lacks_counts_only_where_it_is_seen_to_be_withheld(
    tree, tmp_path, monkeypatch, files, status
):
    install_nvidia(tmp_path, monkeypatch)
    allowed = os.access
    monkeypatch.setattr(
        "os.access", lambda path, how: not str(path).endswith("nvidia1") and allowed(path, how)
    )
    cards = trees.card("0000:00:06.0") | trees.card("0000:00:07.0") | {"/dev/nvidia0": ""}
    detect_live(tree(trees.server() | cards | files)).save(tmp_path / "node.json")
    cli("--from", tmp_path / "node.json", "check", "2 x type=cuda", status=status)


def test_a_missing_plugin_is_named(tree, uninstall_plugins):
    uninstall_plugins("cpu")
    root = tree(trees.server() | trees.card("0000:01:00.0"))
    assert "the cuda plugin" in cli("--sysroot", root, "check", "1 x kind=gpu", status=1).stdout


def test_the_last_line_stays_short(ask):
    line = ask("check", f"cpu.name={'x' * 900}", status=1).stdout.splitlines()[-1]
    assert (line.startswith("missed cpu.name=xx"), len(line)) == (True, 100)


@pytest.mark.installs
def test_as_slurms_prolog_it_drains_only_a_node_that_has_lost_a_card(tmp_path):
    require(LAUNCHERS.exists(), "the launchers' scripts in ../shared/launchers")
    # slurmd gives a prolog none of its own variables, and so not those of the simulated server.
    (prolog := tmp_path / "prolog").write_text(f"""#!/bin/sh
        . {tmp_path}/server; echo "$CUDA_VISIBLE_DEVICES" >>{tmp_path}/masks
        report=$({BIN}/sysdetect check '4 x type=cuda' 'gpu.count=4') && exit
        scontrol update nodename=n1 state=drain reason="$(echo "$report" | tail -1)"; exit 1""")
    prolog.chmod(0o755)
    (tmp_path / "inside.sh").write_text("""
        export -p | grep -E ' (LD_|CUDA_STANDIN|OCL_|SLURM_CONF|PATH)' >server
        srun --gres=gpu:1 echo ran; sinfo -h -o %E
        echo CUDA_STANDIN_BUSES=0000:4e,0000:cb,0000:db >>server
        srun --gres=gpu:1 echo ran again; sinfo -h -o %t; sinfo -h -o %E""")
    start = (LAUNCHERS / "big_node.sh", LAUNCHERS / "slurm_up.sh", "s", "timeout", 120, "sh", "inside.sh")
    variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "EXTRA": f"Prolog={prolog}"}
    *healthy, state, reason = run(*start, cwd=tmp_path, env=variables, status=None).stdout.splitlines()
    assert (tmp_path / "masks").read_text().split() == ["0", "0"]
    assert (healthy, state in ("drain", "drng")) == (["ran", "none"], True)
    assert reason.startswith("missed 4 x type=cuda: found 3")


def test_cards_that_no_runtime_describes_do_not_pass_for_none(tree):
    root = tree(trees.server() | trees.card("0000:4e:00.0", driver="nouveau"))
    assert (
        "no runtime describes"
        in cli("--sysroot", root, "check", "0 x type=gpu pcie_width<16", status=1).stdout
    )
