"""`export slurm`, and the real slurmd on its lines."""

import re

import pytest

from support import BIN, cli, program, recording, require, run, trees
from support.drivers import install_nvidia
from support.fabric import with_nvml
from support.launchers import LAUNCHERS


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
    assert "has 14 of the 20 CPUs" in cli("--sysroot", tree(trees.hybrid()), "export", "slurm").stderr
    result = cli("--sysroot", recording("fabric", "xe8640-h100x4"), "export", "slurm")
    assert (settings(result.stdout, "File"), "Slurm needs a File=" in result.stderr) == ([], True)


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
