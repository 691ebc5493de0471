"""A real kernel and a real Slurm with cgroups, on an emulated server. Only the GPUs' driver is a stand-in.

The guest has 2 sockets of 2 NUMA nodes. Node N has CPUs 4N to 4N+3, and each two CPUs are one core.
"""

import os
import re

import pytest

from support import BIN, program, require, run
from support.launchers import LAUNCHERS
from sysdetect.plugin import parse_cpu_list

pytestmark = pytest.mark.installs

# Python starts slowly there, so a shell tells a task's CPUs, the cards that it can open, and its mask.
TELL = r"""#!/bin/sh
while read -r name value; do [ "$name" != Cpus_allowed_list: ] || cpus=$value; done </proc/self/status
for n in 0 1 2 3; do ! { true </dev/nvidia$n; } 2>/dev/null || cards=$cards$n; done
echo "task $cpus $cards $CUDA_VISIBLE_DEVICES"
"""
SYSDETECT = "sysdetect --timeout 300"
NODE_OF_GPU = {0: "4-7", 1: "0-3", 2: "12-15", 3: "8-11"}
EACH_BESIDE_ITS_GPU = [(cpus, [gpu]) for gpu, cpus in NODE_OF_GPU.items()]
# srun's options, in which W is the task; and each task's CPUs and GPUs.
ON_A_FREE_NODE = {
    "-n4 -c4 --gres=gpu:4 W": EACH_BESIDE_ITS_GPU,
    "-n4 -c4 --gpus-per-task=1 W": EACH_BESIDE_ITS_GPU,
    "-n4 -c4 --gpus-per-task=1 --cpu-bind=none W": EACH_BESIDE_ITS_GPU,
    "-n4 -c4 --gres=gpu:4 --gpu-bind=map_gpu:1,3,0,2 W": EACH_BESIDE_ITS_GPU,
    "-n4 -c4 --gres=gpu:4 --gpu-bind=closest W": EACH_BESIDE_ITS_GPU,
    "-n2 -c8 --gpus-per-task=2 W": [("0-7", [0, 1]), ("8-15", [2, 3])],
    "-n2 -c4 --gpus-per-task=1 W": EACH_BESIDE_ITS_GPU[:2],
    "-n2 -c4 --gpus-per-task=1 --multi-prog tasks": [("0-3", [0]), ("4-7", [1])],
    "-n4 -c4 --gres=gpu:4 --pty sh": [("0-15", [0, 1, 2, 3])],
}
# The other job has CPUs 0-1 and GPU 0.
BESIDE_ANOTHER_JOB = {
    "-n2 -c4 --gpus-per-task=1 --cpu-bind=none W": EACH_BESIDE_ITS_GPU[2:],
    "-n2 -c4 --gres=gpu:2 W": EACH_BESIDE_ITS_GPU[2:],
}
LINES = [*ON_A_FREE_NODE.items(), *BESIDE_ANOTHER_JOB.items()]
# dd fills a buffer of 32 MiB, and then waits at its pipe while the reader looks at its pages.
TOUCH = """sh -c 'echo $$ >pid; exec dd if=/dev/zero bs=32M count=1' |
{ head -c1 >/dev/null; grep 'anon=81[0-9][0-9] ' /proc/$(cat pid)/numa_maps; }
"""
# What it holds before it asks must count as used. Going past the answer then meets the real limit.
FILL = """import sysdetect
held = b"x" * (100 << 20)
usable = sysdetect.detect("cpu", timeout=300).cpu.usable_memory
most = b"x" * (usable * 9 // 10)
print("touched", len(most) >> 20, flush=True)
beyond = b"x" * (usable // 2)
print("survived")
"""


def boot(launcher, steps):
    """Run each step in one guest, and give the output of each by its name."""
    require(LAUNCHERS.exists(), "the launchers' scripts in ../shared/launchers")
    for name, package in {"qemu-system-x86_64": "qemu-system-x86", "cpio": "cpio"}.items():
        program(name, package)
    files = {
        "tell": TELL,
        "touch.sh": TOUCH,
        "fill.py": FILL,
        "tasks": f"0 ./tell\n1 {SYSDETECT} run ./tell\n",
    }
    files["steps"] = "\n".join(f"echo '=== {name}'; {{ {step}\n}} 2>&1" for name, step in steps.items())
    script = "".join(f"cat >{name} <<'END'\n{text}\nEND\n" for name, text in files.items())
    script = f"cd /tmp\n{script}chmod +x tell; sh steps </dev/null; true"
    environment = {"PATH": f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": os.path.expanduser("~")}
    output = run(
        *launcher, "sh", "-c", script, env=environment | {"GUEST_TIMEOUT": "1500"}, timeout=1600
    ).stdout
    return dict(part.split("\n", 1) for part in output.replace("\r", "").split("=== ")[1:])


@pytest.fixture(scope="module")
def under_slurm():
    def launch(options):
        if "--pty" in options:
            return f"echo '{SYSDETECT} run ./tell; exit' | script -qec 'srun {options}' /dev/null"
        return f"srun {options.replace('W', f'{SYSDETECT} run ./tell')}"

    steps = {number: launch(options) for number, (options, _) in enumerate(LINES)}
    other_job = (
        'srun -c2 --gres=gpu:1 sleep 9999 >/dev/null & until [ "$(squeue -ho %t)" = R ]; do sleep 1; done'
    )
    steps[len(ON_A_FREE_NODE)] = f"{other_job}; {steps[len(ON_A_FREE_NODE)]}"
    ask = "get cuda.count cuda.pci_address"
    steps[
        "capture"
    ] = f"""srun -c2 --gres=gpu:1 sh -c '{SYSDETECT} {ask}; {SYSDETECT} capture job.tar.gz 2>&-'
        mkdir job; tar -xf job.tar.gz -C job; {SYSDETECT} --sysroot job {ask}"""
    return boot([LAUNCHERS / "guest-slurm.sh"], steps)


@pytest.fixture(scope="module")
def as_root():
    steps = {"drivers": "rm -rf /etc/OpenCL/vendors /usr/share/vulkan/icd.d"}
    for policy in ("bind", "prefer", "interleave"):
        steps[policy] = f"{SYSDETECT} run --rank 1 --ranks 2 --memory {policy} sh touch.sh"
    steps["memory"] = """(cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir small small/step
        echo 300M >small/memory.max; sh -c 'echo $$ >small/step/cgroup.procs; python /tmp/fill.py')"""
    steps["doctor"] = f"""cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir job apart
        echo 12-15 >apart/cpuset.cpus; echo isolated >apart/cpuset.cpus.partition
        echo 2 >job/cpuset.mems; echo $$ >job/cgroup.procs; COLUMNS=200 {SYSDETECT} doctor"""
    return boot([LAUNCHERS / "guest.sh", "numa"], steps)


@pytest.mark.xdist_group("guest")
@pytest.mark.parametrize("number", range(len(LINES)), ids=[options for options, _ in LINES])
def test_each_task_has_cores_of_its_own_beside_its_gpus(under_slurm, number):
    output = under_slurm[str(number)]
    tasks = [
        (parse_cpu_list(cpus), [int(cards[int(entry)]) for entry in mask.split(",")])
        for cpus, cards, mask in re.findall(r"task (\S+) (\d+) (\S+)", output)
    ]
    assert sorted(tasks) == sorted((parse_cpu_list(cpus), gpus) for cpus, gpus in LINES[number][1]), output
    assert "sysdetect:" not in output


@pytest.mark.xdist_group("guest")
def test_a_jobs_capture_replays_its_own_gpu(under_slurm):
    """Its mask is 0, and the other job has the machine's first card."""
    count, address, *replayed = under_slurm["capture"].split()
    assert (replayed, count, address == "0000:23:00.0") == ([count, address], "1", False)


@pytest.mark.xdist_group("torch")
@pytest.mark.parametrize(
    ("policy", "shown"),
    [("bind", "bind:2-3"), ("prefer", "prefer (many):2-3"), ("interleave", "interleave:2-3")],
)
def test_pages_land_on_the_ranks_nodes(as_root, policy, shown):
    pages = {int(node): int(count) for node, count in re.findall(r" N(\d)=(\d+)", as_root[policy])}
    assert (f" {shown} " in as_root[policy], pages.keys() <= {2, 3}) == (True, True)
    assert sum(pages.values()) >= 8192
    assert policy != "interleave" or min(pages[2], pages[3]) > 3000


@pytest.mark.xdist_group("torch")
def test_doctor_tells_of_memory_nodes_and_an_isolated_partition(as_root):
    assert "the memory of 1 of 4 NUMA nodes\n  seen  its cpuset.mems allows 2\n" in as_root["doctor"]
    assert "an isolated cpuset partition has CPUs 12-15" in as_root["doctor"]


@pytest.mark.xdist_group("guest")
def test_a_process_can_touch_nine_tenths_of_its_usable_memory(as_root):
    touched = re.search(r"touched (\d+)", as_root["memory"])
    assert 120 < int(touched[1] if touched else 0) <= 180, as_root["memory"]
    assert "survived" not in as_root["memory"]
