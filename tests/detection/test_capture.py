"""Packing a machine's files for a bug report."""

import gzip
import os
import re
import socket
import tarfile

import pytest

import sysdetect
from support import cli, trees, unpacked
from support.plugins import detector
from sysdetect.testing import detect_with


def test_a_capture_holds_what_was_read_and_nothing_private(tree, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "n7.example.org")
    files = trees.server() | trees.kfd({}, {}) | trees.cgroup_v2("/n7_job", {"n7_job/cpu.max": "2 1"})
    files["/proc/cpuinfo"] += (
        "\nSerial\t\t: secret\nprocessor 0: version = FF,  identification = secret,  machine = 1"
    )
    files["/proc/mounts"] += "\nsecret:/export /home nfs rw 0 0"
    files["/proc/self/environ"] = "TOKEN=secret\0HIP_VISIBLE_DEVICES=1\0"
    files["/sys/class/dmi/id/product_serial"] = files["/etc/hostname"] = "secret"
    cli("--sysroot", tree(files), "capture", path := tmp_path / "c.tar.gz")
    with tarfile.open(path) as archive:
        contents = b"".join(archive.extractfile(member).read() for member in archive if member.isfile())
        assert not re.search("secret|n7", contents.decode() + " ".join(archive.getnames()))
        assert not [name for name in archive.getnames() if name.endswith("product_serial")]
    assert detect_with("sysdetect_cpu", path).devices[0].cpu_quota == 2
    assert [device.kfd_node for device in detect_with("sysdetect_rocm", path).devices] == [2]


def test_a_capture_of_this_machine(tmp_path):
    cli("capture", tmp_path / "c.tar.gz")
    live, replayed = sysdetect.detect("cpu"), sysdetect.detect("cpu", sysroot=unpacked(tmp_path / "c.tar.gz"))
    assert replayed.diff(live) == ()
    assert (replayed.cpu.allowed_cpus, replayed.cpu.memory_limit) == (
        live.cpu.allowed_cpus,
        live.cpu.memory_limit,
    )


@pytest.mark.parametrize(
    ("own_name", "recorded_name", "group", "is_renamed"),
    [
        ("node0", "", "node0", True),
        ("proc", "", "proc", True),
        ("gpu-07", "", "machine-gpu\\x2d07.scope", True),
        ("laptop", "Node17.example.org", "node17_slurmstepd.scope", True),
        ("0123456789ab", "", "docker-0123456789abcdef.scope", True),
        ("a", "", "machine.slice", False),
    ],
)
@pytest.mark.parametrize("mounts_only_the_group", [False, True])
def test_the_hosts_name_is_hidden_in_cgroups_and_nothing_else_is_renamed(
    tree, tmp_path, monkeypatch, own_name, recorded_name, group, is_renamed, mounts_only_the_group
):
    monkeypatch.setattr(socket, "gethostname", lambda: own_name)
    root = f"/{group}".replace("\\", "\\134") if mounts_only_the_group else ""
    files = trees.server(1, 1) | {
        "/proc/sys/kernel/hostname": recorded_name,
        "/proc/self/cgroup": f"0::/{group}",
        "/proc/self/mountinfo": f"30 20 0:29 {root or '/'} /sys/fs/cgroup{root} rw - cgroup2 cgroup2 rw",
        f"/sys/fs/cgroup/{group}/cpu.max": "1 2",
    }
    cli("--sysroot", original := tree(files), "capture", tmp_path / "c.tar.gz")
    capture = unpacked(tmp_path / "c.tar.gz")
    assert cli("--sysroot", capture, "--json").stdout == cli("--sysroot", original, "--json").stdout
    assert sysdetect.detect("cpu", sysroot=capture).cpu.cpu_quota == 0.5
    name = "group-0" if is_renamed else group
    assert (capture / "proc/self/cgroup").read_text() == f"0::/{name}\n"
    assert os.listdir(capture / "sys/fs/cgroup") == [name]


def test_the_hosts_name_is_hidden_in_a_cgroups_mount_point(tree, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "gpunode17")
    files = {"/proc/mounts": "none /lxc/gpunode17/cg cgroup2 rw 0 0", "/lxc/gpunode17/cg/cpu.max": "1 2"}
    cli("--sysroot", tree(trees.server(1, 1) | files), "capture", path := tmp_path / "c.tar.gz")
    assert b"gpunode17" not in gzip.decompress(path.read_bytes())
    assert detect_with("sysdetect_cpu", path).devices[0].cpu_quota == 0.5


def test_a_capture_says_which_plugin_did_not_finish(plugin, tmp_path):
    plugin("widget", detector("raise RuntimeError('no luck')"))
    assert "widget may be incomplete" in cli("capture", tmp_path / "c.tar.gz").stderr


def test_it_holds_no_mac_address_and_no_home_folder(tree, tmp_path):
    home, scratch = "/ccs/people/jdoe7", "/scratch/jdoe7"
    files = trees.server() | trees.on_bus("0000:03:00.0") | trees.on_bus("0000:04:00.0")
    files |= trees.port("net", "wlxa0b1c2d3e4f5", "0000:03:00.0") | trees.port(
        "net", "enx00e04c680001", "0000:04:00.0"
    )
    files[f"{home}/icd/a.icd"] = f"{scratch}/lib/liba.so"
    files["/proc/self/environ"] = (
        f"HOME={home}\0OCL_ICD_VENDORS={home}/icd\0OCL_ICD_FILENAMES=/home/other9/b.so\0"
    )
    cli("--sysroot", tree(files), "capture", archive := tmp_path / "c.tar.gz")
    data = gzip.decompress(archive.read_bytes())
    assert [word for word in (b"jdoe7", b"other9", b"a0b1c2", b"00e04c") if word in data] == []
    copy = sysdetect.detect(sysroot=unpacked(archive))
    assert (
        copy.device_types["net"].count,
        "/scratch/user/lib/liba.so" in copy.device_types["opencl"].message,
    ) == (2, True)


def test_it_replaces_only_a_capture(tree, tmp_path):
    root = tree(trees.server())
    for name, status in (("node.json", 2), ("node.json.gz", 2), ("old.tgz", 0)):
        (tmp_path / name).write_text("{}")
        cli("--sysroot", root, "capture", tmp_path / name, status=status)
        assert ((tmp_path / name).read_bytes() == b"{}") == bool(status)


def test_a_jobs_mask_counts_the_cards_that_it_could_open(tree, tmp_path):
    files = {"/closed-files.txt": "/dev/nvidia0\n", "/proc/self/environ": "CUDA_VISIBLE_DEVICES=0\0"}
    for minor, address in enumerate(("0000:01:00.0", "0000:02:00.0")):
        files |= trees.card(address) | {f"/dev/nvidia{minor}": ""}
        files[f"/proc/driver/nvidia/gpus/{address}/information"] = f"Model: A\nDevice Minor: {minor}"
    cli("--sysroot", tree(files), "capture", tmp_path / "job.tar.gz")
    cuda = sysdetect.detect("cuda", sysroot=unpacked(tmp_path / "job.tar.gz")).device_types["cuda"]
    assert [gpu.pci_address for gpu in (*cuda.devices, *cuda.hidden_devices)] == [
        "0000:02:00.0",
        "0000:01:00.0",
    ]
    assert cuda.count == 1
