"""Launches that were recorded under Slurm's device cgroups, replayed on a capture of their machine."""

import re
from functools import cache

import attrs
import pytest

import sysdetect
from support import require, unpacked
from support.launchers import LAUNCHERS, place_all
from sysdetect import Accelerator, DeviceType, PciCard
from sysdetect._placement.launch import read_launch
from sysdetect._placement.launchers import Process
from sysdetect.plugin import format_cpu_list, parse_cpu_list

MASK = "CUDA_VISIBLE_DEVICES"
NODES = (1, 0, 3, 2)
ADDRESSES = [f"0000:{bus}:00.0" for bus in (23, 43, 63, 83)]
# Each launch's tasks, as CPUs:GPUs, model-labelled. GPUs 0-3 are nearest to CPUs 4-7, 0-3, 12-15 and 8-11.
BESIDE = "4-7:0 0-3:1 12-15:2 8-11:3"
RIGHT = {
    "whole": BESIDE,
    "none": BESIDE,
    "pernode": "0-3:1 8-11:3 4-7:0 12-15:2",
    "map": "0-3:1 8-11:3 4-7:0 12-15:2",
    "closest": "0-3:1 8-11:3 4-7:0 12-15:2",
    "single": "4-5:0 12-13:2 0-1:1 8-9:3 6-7:0 14-15:2 2-3:1 10-11:3",
    "nomt": "4,6:0 0,2:1 12,14:2 8,10:3",
    "two": "0-7:01 8-15:23",
    "half": "4-7:0 0-3:1",
    "nogpu": "2-3: 4-5:",
    "second2": "12-15:2 8-11:3",
    "second2none": "12-15:2 8-11:3",
    "second3": "2-5:1 6-7,12-13:2 8-11:3",
    "second3none": "2-7:1 12-13:2 8-11:3",
    "secondgres": "2-5:1 8-11:3 6-7,12-13:2",
    "spec": "0-1:01 0-1:23",
    "specb": "0-5:01 8-13:23",
    "specexcl": "0:0 1:1 2:2 3:3",
    "specnomt": "0-1: 2-3:",
    "specnone2": "0-1:01 2-3:23",
}
# These steps have too few cores on the second socket.
NOTED = {"second3none", "spec", "specexcl", "specnone2"}


@cache
def recordings():
    require(LAUNCHERS.exists(), "the recorded launches in ../shared/launchers")
    machine = sysdetect.detect("cpu", sysroot=unpacked(LAUNCHERS / "guest-captures/server.tar.gz"))
    return machine, unpacked(LAUNCHERS / "slurm-cgroup-launches.tar.xz") / "launches"


def read_task(machine, text):
    """Give the system that a task would detect, and its launch."""
    facts = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', text))
    opened, cpuset = [int(n) for n in re.findall(r"OPEN=(\d)", text)], parse_cpu_list(facts["CPUSET"])
    cards = [
        Accelerator(kind="gpu", pci_address=a, numa_node=n) for a, n in zip(ADDRESSES, NODES, strict=True)
    ]
    own = [attrs.evolve(cards[card], mask_names={MASK: str(n)}) for n, card in enumerate(opened)]
    closed = [card for n, card in enumerate(cards) if n not in opened]
    cpu = attrs.evolve(machine.cpu, cpuset=cpuset)
    types = {
        "cpu": attrs.evolve(machine.device_types["cpu"], devices=(cpu,)),
        "gpus": DeviceType(name="gpus", count=0, status="ok", message="", devices=own, hidden_devices=closed),
    }
    on_bus = [
        PciCard(class_code=0x30200, pci_address=c.pci_address, numa_node=c.numa_node, claimed_by=("gpus",))
        for c in cards
    ]
    system = sysdetect.System(host=sysdetect.Machine(pci_cards=on_bus), device_types=types)
    process = Process(facts, parse_cpu_list(re.search(r"cpus (\S+)", text)[1]))
    # An ordinary user cannot read slurmstepd's variables.
    stepd = Process({}, parse_cpu_list(facts["PARENT"]), ("slurmstepd:",), 9)
    return system, read_launch([process, stepd], [MASK])


def replay(name, groups=None):
    machine, folder = recordings()
    ranks = [read_task(machine, path.read_text()) for path in sorted(folder.glob(f"{name}.[0-9]"))]
    return ranks, place_all(ranks, groups)


def test_every_recording_has_its_answer():
    assert {path.stem for path in recordings()[1].glob("*.cmd")} == RIGHT.keys()


@pytest.mark.parametrize("name", RIGHT)
def test_a_recorded_launch(name):
    _, shares = replay(name)
    gpus = ("".join(str(ADDRESSES.index(address)) for address in share.gpus) for share in shares)
    found = [f"{format_cpu_list(share.cpus)}:{own}" for share, own in zip(shares, gpus, strict=True)]
    assert " ".join(found) == RIGHT[name]
    assert bool(shares[0].notes) == (name in NOTED)


@pytest.mark.parametrize("name", RIGHT)
def test_tasks_that_cannot_meet_keep_within_their_cpus(name):
    ranks, shares = replay(name, groups=[])
    given = [launch.cpus for _, launch in ranks]
    assert all(set(share.cpus) <= set(cpus) for share, cpus in zip(shares, given, strict=True))
    moved = [
        cpu for share, cpus in zip(shares, given, strict=True) if share.cpus != cpus for cpu in share.cpus
    ]
    assert len(moved) == len(set(moved))
