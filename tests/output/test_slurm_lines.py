"""`export slurm`, and the real slurmd on its lines."""

import json
import re

import pytest

from support import BIN, cli, program, recording, require, run, trees
from support.drivers import install_nvidia
from support.fabric import with_nvml
from support.launchers import LAUNCHERS
from support.systems import document_of, gpu


def settings(text, name):
    return re.findall(rf"\b{name}=(\S+)", text)


def test_the_node_line_is_slurmds_own():
    theirs = run(program("/usr/sbin/slurmd", "slurmd"), "-C").stdout.splitlines()[0]
    assert theirs in cli("export", "slurm").stdout


def test_files_cores_and_links_of_each_gpu(tmp_path, monkeypatch):
    minors = {f"{n}.nvmlDeviceGetMinorNumber": minor for n, minor in enumerate((3, 2, 1, 0, 5, 4))}
    with_nvml("summit-v100x6", tmp_path, monkeypatch, minors).save(tmp_path / "s.json")
    text = cli("--from", tmp_path / "s.json", "export", "slurm").stdout
    assert settings(text, "File") == [f"/dev/nvidia{minor}" for minor in minors.values()]
    assert settings(text, "Cores") == ["0-20"] * 3 + ["21-41"] * 3
    assert settings(text, "Links")[1::3] == ["2,-1,2,0,0,0", "0,0,0,2,-1,2"]
    assert settings(text, "Gres") == ["gpu:tesla_v100-sxm2-16gb:6"]


def test_a_mask_hides_no_gpu_from_slurm(tmp_path, monkeypatch):
    minors = {f"{n}.nvmlDeviceGetMinorNumber": n for n in range(2)}
    install_nvidia(tmp_path, monkeypatch, minors | {"mask:1": "1"}, cards=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert settings(cli("export", "slurm").stdout, "File") == ["/dev/nvidia0", "/dev/nvidia1"]


def test_amds_render_nodes_and_mask(tree):
    text = cli("--sysroot", tree(trees.server() | trees.kfd({}, {})), "export", "slurm").stdout
    assert settings(text, "File") == ["/dev/dri/renderD128", "/dev/dri/renderD129"]
    assert settings(text, "Flags") == ["amd_gpu_env"] * 2


def test_what_slurm_cannot_say_or_is_unknown_has_a_note(tree):
    uneven = trees.machine([[[0], [1], [2]], [[3], [4]]])
    assert "has 4 of the 5 CPUs" in cli("--sysroot", tree(uneven), "export", "slurm").stderr
    result = cli("--sysroot", recording("fabric", "xe8640-h100x4"), "export", "slurm")
    assert (settings(result.stdout, "File"), "Slurm needs a File=" in result.stderr) == ([], True)


def test_an_intel_chips_e_cores_are_left_out_as_slurmd_does(tree):
    files = trees.hybrid() | trees.kfd({}) | trees.numa({0: range(20)})
    text = cli("--sysroot", tree(files), "export", "slurm").stdout
    assert "CPUs=12 Boards=1 SocketsPerBoard=1 CoresPerSocket=6 ThreadsPerCore=2" in text
    assert settings(text, "Cores") == ["0-5"]
    of_amd = {"/proc/cpuinfo": files["/proc/cpuinfo"].replace("GenuineIntel", "AuthenticAMD")}
    assert "CoresPerSocket=14" in cli("--sysroot", tree(files | of_amd), "export", "slurm").stdout


@pytest.fixture
def save(tree, tmp_path):
    def save(name, *cards, memory_kib=16 << 20, hidden=()):
        document = document_of(tree(trees.server(memory_kib=memory_kib)))
        document["host"]["hostname"] = f"{name}.example"
        devices = [gpu(vendor_name="nvidia", **card) for card in cards]
        status = "ok" if cards else "no_device"
        document["device_types"]["cuda"] |= {"status": status, "devices": devices, "hidden_devices": hidden}
        document["host"]["pci_cards"] = [
            {
                "pci_address": each["pci_address"],
                "class_code": 0x30200,
                "driver": "nvidia",
                "vendor_id": 0x10DE,
            }
            for each in hidden
        ]
        (file := tmp_path / f"nodes/{name}.json").parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(document))
        return file

    return save


def card(bus, name="NVIDIA L4", **values):
    return {"name": name, "pci_address": f"0000:0{bus}:00.0", "device_files": [f"/dev/nvidia{bus}"], **values}


def test_alike_nodes_share_a_line_with_the_least_memory(save, tmp_path):
    for name, kib in {"n01": 16 << 20, "n02": (16 << 20) - 4096, "n04": 16 << 20, "n05": 8 << 20}.items():
        save(name, card(1), memory_kib=kib)
    save("login")
    text = cli("export", "slurm", tmp_path / "nodes").stdout
    assert re.findall(r"NodeName=(\S+) CPUs.*RealMemory=(\d+)", text) == [
        ("login", "16384"),
        ("n05", "8192"),
        ("n[01-02,04]", "16380"),
    ]
    assert "NodeName=n[01-02,04] Name=gpu Type=nvidia_l4 File=/dev/nvidia1" in text
    expanded = run(
        program("scontrol", "slurm-client"), "show", "hostnames", "n[01-02,04]", env=conf(tmp_path)
    )
    assert expanded.stdout.split() == ["n01", "n02", "n04"]


def conf(folder):
    (folder / "slurm.conf").write_text("ClusterName=a\nSlurmctldHost=localhost\n")
    return {"SLURM_CONF": str(folder / "slurm.conf")}


def test_two_different_snapshots_of_one_node_are_refused(save, tmp_path):
    old = save("n1", card(1)).rename(tmp_path / "old.json")
    assert "snapshots of n1 differ" in cli("export", "slurm", old, save("n1"), status=2).stderr


def test_mig_slices_are_left_to_slurms_own_detection(save):
    names = ("NVIDIA A100-SXM4-40GB MIG 3g.20gb", "NVIDIA A100-SXM4-40GB MIG 1c.2g.10gb")
    slices = [card(1, name, partition=n, device_files=None) for n, name in enumerate(names)]
    text = cli("export", "slurm", save("n1", *slices, card(2))).stdout
    assert settings(text, "Gres") == ["gpu:3g.20gb:1,gpu:2g.10gb:1,gpu:nvidia_l4:1"]
    assert text.endswith("# gres.conf\nNodeName=n1 AutoDetect=nvml\n")
    empty = save("n2", *slices, hidden=[gpu(**card(2, available=False))])
    assert "without slices" in cli("export", "slurm", empty, status=1).stderr


def test_no_device_file_stands_twice(save):
    tiles = [card(1, partition=number) for number in (0, 1)]
    closed = [gpu(pci_address="0000:03:00.0", name="NVIDIA L4", vendor_name="nvidia")]
    assert settings(cli("export", "slurm", save("n1", *tiles)).stdout, "File") == ["/dev/nvidia1"]
    text = cli("export", "slurm", save("n2", card(1, memory_size=1), hidden=closed)).stdout
    assert (settings(text, "File"), settings(text, "Gres")) == (["/dev/nvidia1"], ["gpu:nvidia_l4:2"])


@pytest.mark.parametrize(("vendor", "driver"), [(0x10DE, "nvidia"), (0x1002, "amdgpu"), (0x8086, "xe")])
def test_a_gpu_node_is_not_written_without_its_gpus(tree, uninstall_plugins, vendor, driver):
    uninstall_plugins("cpu")
    root = tree(trees.server() | trees.card("0000:01:00.0", vendor, driver))
    result = cli("--sysroot", root, "export", "slurm", status=1)
    assert (result.stdout, "/plugins/" in result.stderr) == ("", True)


@pytest.mark.installs
def test_slurmd_starts_on_our_lines_and_schedules_by_them(tmp_path):
    """The simulated server gains the module's files, in which the minor numbers run against the bus."""
    require(LAUNCHERS.exists(), "the launchers' scripts in ../shared/launchers")
    for minor, bus in enumerate(("db", "cb", "5f", "4e")):
        (folder := tmp_path / f"driver/nvidia/gpus/0000:{bus}:00.0").mkdir(parents=True)
        (folder / "information").write_text(f"Model: \t\t NVIDIA H100\nDevice Minor: \t {minor}\n")
    (tmp_path / "inside.sh").write_text(f"""set -e
        mount --bind driver /proc/driver
        {BIN}/sysdetect export slurm >ours; slurmd -C >theirs
        kill $(cat s/slurmd-n1.pid s/slurmctld.pid); sleep 3
        sed -n '/^# gres.conf/,$p' ours >s/gres.conf
        sed -i "s,NodeName=[^ ]*,NodeName=n1,; s,/dev/nvidia,$PWD/s/dev/gpu," s/gres.conf
        node=$(sed -n '/ CPUs=/s/^[^ ]* //p' ours)
        sed -i "/^NodeName/s/ CPUs=.*/ $node/; /config_overrides/d" s/slurm.conf
        slurmctld -c; slurmd -c -N n1; trap 'kill $(cat s/slurmd-n1.pid s/slurmctld.pid)' EXIT
        until [ "$(sinfo -h -o %t)" = idle ]; do sleep .2; done
        sinfo -h -o %G; srun -n1 --gres=gpu:nvidia_h200:4 printenv CUDA_VISIBLE_DEVICES""")
    start = (LAUNCHERS / "big_node.sh", LAUNCHERS / "slurm_up.sh", "s", "timeout", 60, "sh", "inside.sh")
    *_, resources, mask = run(
        *start, cwd=tmp_path, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, status=None
    ).stdout.split()
    ours = (tmp_path / "ours").read_text()
    assert (tmp_path / "theirs").read_text().splitlines()[0] in ours
    assert settings(ours, "File") == [f"/dev/nvidia{minor}" for minor in (3, 2, 1, 0)]
    assert (resources, mask) == ("gpu:nvidia_h200:4(S:0-1)", "0,1,2,3")
