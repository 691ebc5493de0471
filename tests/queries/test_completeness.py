"""A type that failed never passes for one without devices."""

import pytest

import sysdetect
from support import COMMAND, cli, detect_live, run, trees
from support.drivers import install_nvidia
from support.plugins import detector
from support.systems import document_of, with_accelerators
from sysdetect import Accelerator, DetectionError, NetworkAdapter

QUESTIONS = {
    "plan": lambda system: system.plan(2),
    "select": lambda system: system.select(),
    "fingerprint": lambda system: system.fingerprint,
    "cards": lambda system: system.physical_devices,
    "accelerators": lambda system: system.devices(Accelerator),
    "adapters": lambda system: system.devices(NetworkAdapter),
    "cpus": lambda system: system.cpus(node=0),
}
OF_CARDS = {"plan", "select", "fingerprint", "cards", "accelerators"}


def refused(system):
    names = set()
    for name, ask in QUESTIONS.items():
        try:
            ask(system)
        except DetectionError as error:
            assert "it broke" in str(error)  # noqa: PT017
            names.add(name)
    return names


@pytest.mark.parametrize("status", ["failed", "timed_out"])
@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("cuda", {}, OF_CARDS),
        ("rocm", {}, set()),
        ("rocm", trees.card("0000:02:00.0", 0x1002, "amdgpu"), OF_CARDS),
        ("opencl", {}, set()),
        ("opencl", trees.card("0000:02:00.0", 0x1F00, "other", 0x120000), OF_CARDS),
        ("net", {}, {"plan", "adapters"}),
        ("cpu", {}, {"plan", "fingerprint", "cpus"}),
        ("disks", {}, {"fingerprint"}),
    ],
)
def test_which_answers_rest_on_a_type(tree, name, files, expected, status):
    document = document_of(tree(trees.server() | trees.card("0000:01:00.0") | files))
    document["device_types"][name] = {"status": status, "message": "it broke", "devices": []}
    assert refused(with_accelerators(document)) == expected


def test_the_commands_after_a_crash(tmp_path, monkeypatch):
    install_nvidia(tmp_path, monkeypatch, {"cuInit.does": "crash"})
    sysdetect.detect().save(saved := tmp_path / "s.json")
    for words in (
        "plan 2",
        "select",
        "paths",
        "topology",
        "get fingerprint",
        "get cuda.count",
        f"diff {saved}",
    ):
        result = cli("--from", saved, *words.split(), status=1)
        assert (result.stdout, "crashed" in result.stderr) == ("", True), words
    for words in ("", "show", "--json", "get cuda.status cpu.thread_count", "cpus"):
        cli("--from", saved, *words.split())
    result = run(*COMMAND, "run", "--rank=0", "--ranks=2", "printenv", "OMP_NUM_THREADS", status=1)
    assert "runs without placement: cuda was not detected" in result.stderr


@pytest.mark.parametrize("files", [trees.card("0000:01:00.0", numa_node=-1, local_cpulist="4-7"), None])
def test_an_unknown_place_stays_unknown(tree, files):
    amd = trees.kfd({}) | trees.card("0000:01:00.0", 0x1002, "amdgpu", numa_node=-1, local_cpulist="0-15")
    system = sysdetect.detect(sysroot=tree(trees.server() | (files or amd)))
    (gpu,) = system.devices(Accelerator)
    assert (gpu.numa_node, gpu.local_cpus, len(system.plan(1).ranks[0].cpus)) == (None, None, 16)
    with pytest.raises(sysdetect.NoDeviceError, match="does not report"):
        system.cpus(near=gpu)


@pytest.mark.parametrize(
    "condition", ["kind!=GPUs", "type!=rocm,cuda", "type!=level-zero", "integrated!=maybe"]
)
def test_a_negated_value_must_exist(tree, condition):
    system = detect_live(tree(trees.server()), "cpu")
    with pytest.raises((sysdetect.InputError, sysdetect.UnknownNameError)):
        system.select(condition)
    with pytest.raises(sysdetect.NoDeviceError, match=r"have no accelerators \(cpu\)"):
        system.select("type!=rocm")


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.devices("cuda"),
        lambda s: s.diff("a.json"),
        lambda s: s.select(3),
        lambda s: s.enum_dev_type(["cpu"]),
    ],
)
def test_an_argument_of_the_wrong_kind(tree, call):
    with pytest.raises(sysdetect.InputError):
        call(sysdetect.detect("cpu", sysroot=tree(trees.server())))


def test_a_reason_is_given_only_for_the_values_that_it_explains(plugin):
    plugin("box", detector("host.report('no ruler', explains='si*'); return [Widget()]"))
    assert "no ruler" in cli("get", "box.size", status=1).stderr
    assert "no ruler" not in cli("get", "box.name", status=1).stderr


@pytest.mark.parametrize(("vendor", "faults"), [(0x1AE0, 0), (0x10DE, 1)])
@pytest.mark.parametrize("driver", ["vfio-pci", None])
def test_advice_is_only_for_cards_that_are_known(tree, vendor, driver, faults):
    card = trees.card("0000:01:00.0", vendor, driver, 0x030200 if faults else 0x120000)
    (finding,) = sysdetect.detect(sysroot=tree(trees.server() | card)).diagnose()
    assert (finding.is_fault, "driver" in finding.next_step) == (bool(faults), bool(faults))
