"""A system that a user builds from public records, and the integers that NumPy hands out."""

import copy
import pickle

import attrs
import numpy as np
import pytest

import sysdetect
from support import DATA, trees
from sysdetect import Accelerator, Core, Cpu, DeviceType, InputError, Machine, Status, System
from sysdetect.plugin import format_cpu_list

CPU = Cpu(name="Made up", online_cpus=(0, 1, 2, 3), cores=(Core(cpus=(0, 2)), Core(cpus=(1, 3))))
SMALL, LARGE = (Accelerator(name=f"GPU {n}", kind="gpu", memory_size=n << 30) for n in (8, 80))


def made_up(**devices):
    handles = {
        name: DeviceType(name=name, count=0, status=Status.OK, message="", devices=own)
        for name, own in devices.items()
    }
    return System(host=Machine(), device_types=handles)


def test_it_answers_and_is_saved_like_a_detected_one(tmp_path):
    system = made_up(cpu=(CPU,), acme=(SMALL, LARGE))
    assert (system.get("acme.count"), system.get("acme.*.name")) == (2, ("GPU 8", "GPU 80"))
    assert [str(ref) for ref in system.select("memory_size>16GiB")] == ["acme.1"]
    assert [(share.cpus, share.gpu_names) for share in system.plan(2).ranks] == [
        ((0, 2), ("acme.0",)),
        ((1, 3), ("acme.1",)),
    ]
    assert "Made up" in system.summary()
    system.save(tmp_path / "m.json")
    loaded = sysdetect.load(tmp_path / "m.json")
    assert (loaded, loaded.fingerprint) == (system, system.fingerprint)


def test_a_wrong_value_or_name_is_refused_with_its_place():
    with pytest.raises(InputError, match=r"device_types\.acme\.devices\.1\.memory_size: expected int"):
        made_up(acme=(SMALL, Accelerator(memory_size="large")))
    with pytest.raises(InputError, match=r"device_types\['other'\] must be a DeviceType of that name"):
        System(host=Machine(), device_types={"other": made_up(cpu=(CPU,)).device_types["cpu"]})


def test_the_host_is_checked_as_devices_are():
    host = Machine(pci_cards=[sysdetect.PciCard(class_code=np.int64(0x30000))])
    assert System(host=host, device_types={}).to_dict()["host"]["pci_cards"][0]["class_code"] == 0x30000
    with pytest.raises(InputError, match="host: expected"):
        System(host=None, device_types={})


def test_just_the_paths_that_are_listed_are_not_compared():
    before = attrs.evolve(made_up(acme=(SMALL,)), host=Machine(kernel="5"))
    after = attrs.evolve(made_up(acme=(Accelerator(name="Other", kind="gpu"),)), host=Machine(kernel="6"))
    lenient = attrs.evolve(after, not_compared=("host.kernel", "acme.name"))
    assert [difference.path for difference in before.diff(lenient)] == ["acme.memory_size"]
    assert len(before.diff(after)) == 3


def test_a_changed_copy_keeps_its_plugins_word_and_has_answers_of_its_own():
    system = sysdetect.load(DATA / "format-1/three-runtimes.json")
    cuda, before = system.device_types["cuda"], system.physical_devices
    renamed = attrs.evolve(cuda, devices=tuple(attrs.evolve(d, name="Renamed") for d in cuda.devices))
    # OpenCL comes first here, and still the native runtime names each card.
    changed = attrs.evolve(system, device_types={"opencl": system.device_types["opencl"], "cuda": renamed})
    assert {d.name for d in changed.physical_devices if "cuda" in d.indices} == {"Renamed"}
    assert system.physical_devices == before


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda system: pickle.loads(pickle.dumps(system))])
def test_a_clone_joins_its_own_devices(clone):
    system = made_up(cpu=(CPU,), acme=(attrs.evolve(SMALL, local_cpus=(1, 3)),))
    assert system.cpus(near="acme.0") == (1, 3)
    twin = clone(system)
    assert twin.physical_devices[0].views[0].device is twin.device_types["acme"].devices[0]


@pytest.mark.parametrize("integer", [np.int64, np.uint8, np.array])
def test_any_integer_is_taken(integer, tree):
    system, one, two = sysdetect.detect(sysroot=tree(trees.server())), integer(1), integer(2)
    assert system.cpu_place(one) == system.cpu_place(1)
    assert type(system.cpu_place(one).cpu) is int
    assert system.cpus(node=one) == system.cpus(socket=np.arange(1, 2)) == system.cpus(node=1)
    assert system.plan(two, cores_per_rank=one, reserve=np.arange(2)) == system.plan(
        2, cores_per_rank=1, reserve="0-1"
    )
    assert sysdetect.get_dev_attr(system.device_types["cpu"], integer(0), "socket_count") == 2
    assert format_cpu_list([one, two]) == "1-2"
    gpus = made_up(acme=(Accelerator(partition=one), Accelerator(partition=two)))
    assert [(type(ref.device.partition), ref.index) for ref in gpus.select(partition=two)] == [(int, 1)]


@pytest.mark.parametrize("wrong", [True, 1.0, np.float64(1), "1"])
def test_what_is_no_integer_is_refused(wrong):
    with pytest.raises(InputError):
        made_up(cpu=(CPU,)).cpu_place(wrong)
    with pytest.raises(InputError):
        made_up(cpu=(CPU,)).plan(wrong)
