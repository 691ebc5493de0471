"""Published files against hwloc's own answers, and bad files."""

import gzip
import json
from collections import Counter

import pytest

import sysdetect
from support import RECORDINGS, cli, require, trees
from sysdetect import Accelerator, InputError, NetworkAdapter
from sysdetect.cluster import from_files
from sysdetect.plugin import parse_cpu_list

FOLDER = RECORDINGS / "hwloc"
NAMES = sorted(path.name.removesuffix(".xml.gz") for path in FOLDER.glob("*.xml.gz")) or ["missing"]
TYPES = {"cuda": "cuda", "nvml": "cuda", "rsmi": "rocm", "ze": "level_zero", "opencl": "opencl"}
SMALL = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" cpuset="0x3" complete_cpuset="0x7" allowed_cpuset="0x1">
<info name="CPUModel" value="NAME"/>
<object type="NUMANode" os_index="0" cpuset="0x3" local_memory="1024"/>
<object type="NUMANode" os_index="1" cpuset="0x3" subtype="MCDRAM" local_memory="512"/>
INSIDE</object>
</topology>
"""


def published(name):
    require((FOLDER / f"{name}.xml.gz").exists(), f"the files of {FOLDER}")
    return FOLDER / f"{name}.xml.gz"


@pytest.mark.parametrize("name", NAMES)
def test_a_published_file_agrees_with_hwlocs_answers(name):
    system, answers = sysdetect.load(published(name)), json.loads((FOLDER / f"{name}.json").read_text())
    cpu = system.cpu
    assert (cpu.socket_count, cpu.total_core_count) == (answers["packages"], answers.get("cores") or None)
    assert (cpu.online_cpus, cpu.allowed_cpus) == tuple(
        parse_cpu_list(answers[n]) for n in ("cpuset", "allowed_cpuset")
    )
    assert {*cpu.online_cpus, *cpu.offline_cpus} == {*parse_cpu_list(answers["complete_cpuset"])}
    assert [
        (n.id, n.memory_size or None, n.local_cpus or (), n.memory_side_cache_size) for n in cpu.numa_nodes
    ] == sorted(
        (n["id"], n.get("bytes") or None, parse_cpu_list(n["local_cpus"]), n.get("memory_side_cache"))
        for n in answers["numa_nodes"]
    )
    if table := answers.get("numa_distances"):
        ours = {
            (a.id, b.id): d for a in cpu.numa_nodes for b, d in zip(cpu.numa_nodes, a.distances, strict=True)
        }
        assert [[ours[a, b] for b in table["ids"]] for a in table["ids"]] == table["rows"]
    assert Counter((c.level, c.kind, c.size or 0, c.line_size or 0) for c in cpu.caches) == {
        (c["level"], c["type"], c["bytes"], c["line"]): c["count"] for c in answers.get("caches", ())
    }

    cards = {card.pci_address: card for card in system.host.pci_cards or ()}
    for gpu in answers.get("gpus", ()):
        device = cards[gpu["pci"]]
        if gpu["backend"]:
            device = system.device_types[TYPES[gpu["backend"]]].devices[
                int(str(gpu["index"]).rpartition("d")[2])
            ]
        place = (gpu["pci"], parse_cpu_list(gpu["local_cpus"]), gpu.get("numa_node"), gpu.get("host_bridge"))
        assert (device.pci_address, device.local_cpus, device.numa_node, device.pci_host_bridge) == place
    assert len([d for d in system.physical_devices if d.pci_address]) == sum(
        bool(g["backend"]) for g in answers.get("gpus", ())
    )
    ports = {port.rdma_name or port.interface: port for port in reversed(system.devices(NetworkAdapter))}
    for nic in answers.get("nics", ()):
        port = ports[nic["name"]]
        assert (port.pci_address, port.local_cpus, port.is_up) == (
            nic["pci"],
            parse_cpu_list(nic["local_cpus"]),
            nic["active"],
        )


@pytest.mark.parametrize("name", NAMES)
def test_every_command_answers_and_a_snapshot_keeps_the_file(name, tmp_path):
    path = published(name)
    for command in ([], ["topology"], ["paths"], ["doctor"], ["plan", 2], ["export", "hwloc"]):
        cli("--from", path, *command)
    (saved := tmp_path / "s.json").write_text(cli("--from", path, "--json").stdout)
    assert sysdetect.load(saved).device_types == sysdetect.load(path).device_types
    assert "2 nodes in 1 group" in cli("cluster", path, saved).stdout


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("gh200-single", [72]), ("dgx-spark-gb10-v3", [10, 10]), ("raptorlake-laptop-v3", [6, 8])],
)
def test_a_few_megahertz_make_no_kind(name, kinds):
    assert [kind.core_count for kind in sysdetect.load(published(name)).cpu.core_kinds] == kinds


def test_a_plan_says_that_it_cannot_deal_out_bare_cards():
    path = published("ray-p100x4-v1")
    assert "4 cards" in sysdetect.load(path).plan(4).notes[-1]
    assert "install" not in cli("--from", path).stdout + cli("--from", path, "doctor").stdout


def test_links_partitions_and_masks():
    def gpus(name):
        return [device.combined for device in sysdetect.load(published(name)).physical_devices]

    assert [link.bandwidth for link in gpus("xe8640-h100x4")[0].links] == [150 * 10**9] * 3
    assert [link.peer_kind for link in gpus("dgx2-v100x16-v3")[0].links] == ["switch"] * 6
    split = gpus("tuolumne-mi300a-cpx")
    assert ([gpu.partition for gpu in split], len({gpu.name for gpu in split})) == ([*range(6)] * 4, 1)
    share = sysdetect.load(published("tioga-mi250x")).plan(8).ranks[4]
    assert (share.environment["ROCR_VISIBLE_DEVICES"], share.nic_names) == ("4", ("hsi2",))


def small(tmp_path, text=SMALL, encoding="utf-8", inside=""):
    (path := tmp_path / "m.xml").write_bytes(text.replace("INSIDE", inside).encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_users_save_it(encoding, tmp_path):
    text = "\n" + SMALL.replace("NAME", "Z\u00e9 &lt;1&gt;").replace("\n", "\r\n")
    cpu = sysdetect.load(small(tmp_path, text, encoding)).cpu
    assert (cpu.name, cpu.offline_cpus, cpu.allowed_cpus) == ("Z\u00e9 <1>", (2,), (0,))
    assert [(node.cpus, node.local_cpus, node.kind) for node in cpu.numa_nodes] == [
        ((0, 1), (0, 1), None),
        ((), (0, 1), "hbm"),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SMALL[:-30], "line 7: the XML ends early"),
        (SMALL.replace('"2.0"', '"4.0"'), "line 3: hwloc's XML 4.0 is newer"),
        ('<?xml version="1.0"?>\n<system version="1"/>', "line 2: it is XML, but begins with <system>"),
        (SMALL.replace("0x7", "seven"), "line 4: complete_cpuset='seven' cannot be read"),
        (SMALL.replace("0x7", "0x1" + "," * 9000), "line 4: .* beyond the limit"),
        (SMALL.replace('"512"', '"-1"'), "line 7: local_memory"),
        (SMALL.replace('dtd">', 'dtd" [<!ENTITY a "b">]>'), "line 2: it declares entities"),
        (SMALL.replace("NAME", "&secret;"), "line 5: the entity &secret; is not expanded"),
        (SMALL.replace("INSIDE", "<object>" * 200), "line 8: beyond the limit of 128 levels"),
        (SMALL.replace('os_index="1"', 'os_index="0"'), "line 7: there are two NUMA nodes 0"),
        (SMALL.replace("INSIDE", '<object type="Core"/>'), "line 8: a Core has no cpuset"),
        (
            SMALL.replace("INSIDE", '<object type="Core" cpuset="0x1"/>' * 2),
            "line 8: a Core has CPUs of another",
        ),
        (SMALL * 2, "it holds several snapshots"),
        ("<topology/>", "line 1: the topology has no object with CPUs"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_with_its_line_and_cause(text, words, tmp_path):
    with pytest.raises(InputError, match=words):
        sysdetect.load(small(tmp_path, text))


def test_an_endless_file_is_refused(tmp_path):
    (tmp_path / "m.xml.gz").write_bytes(gzip.compress(b"<topology>" + b" " * (66 << 20), 1))
    assert "limit of 64 MiB" in cli("--from", tmp_path / "m.xml.gz", status=2).stderr


def with_prefix(prefix, text):
    return "".join(prefix + line for line in text.splitlines(True))


@pytest.mark.parametrize(
    "collect",
    [
        lambda xml: f"Welcome to <n01>\nLast login: today\n{xml}",
        lambda xml: f"{xml}\nConnection to n01 closed.\n",
        lambda xml: "srun: job 7 has been allocated resources\n" + with_prefix("0: ", xml),
        lambda xml: with_prefix("n01: ", f"motd\n{xml}").replace("\n", "\r\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_reads_as_it_was_collected(collect, encoding, tmp_path):
    clean = sysdetect.load(small(tmp_path, SMALL))
    assert sysdetect.load(small(tmp_path, collect(SMALL), encoding)) == clean


def test_several_nodes_xml_in_one_file_and_a_cut_one(tmp_path):
    whole, cut = with_prefix("a: ", SMALL.strip() + "\n"), with_prefix("c: ", SMALL[:-30])
    lines = zip(whole.splitlines(True), whole.replace("a: ", "b: ").splitlines(True), strict=True)
    report = from_files([small(tmp_path, "".join(line for pair in lines for line in pair) + cut)])
    assert [group.nodes for group in report.groups] == [("a", "b")]
    assert [(failure.node, "ends early" in failure.reason) for failure in report.failures] == [("c", True)]


def test_a_third_partys_devices_are_read_and_written(plugin, tmp_path):
    source = """
    from sysdetect.plugin import HwlocBackend

    @hookimpl
    def sysdetect_plugin():
        backend = HwlocBackend(name="ve#", infos={"VESize": "memory_size"}, mask_names={"VE": "#"})
        return Plugin(record=Accelerator, vendor="NEC", hwloc=(backend,))

    @hookimpl
    def sysdetect_detect():
        return []
    """
    plugin("vector", source)
    inside = """<object type="PCIDev" pci_busid="0000:3b:00.0" pci_type="0b40 [1bcf:001c] [0000:0000] 01">
    <object type="OSDev" name="ve0" osdev_type="5"><info name="VESize" value="2"/></object></object>"""
    sysdetect.load(small(tmp_path, inside=inside)).export_hwloc(tmp_path / "again.xml")
    for name in ("m.xml", "again.xml"):
        (device,) = sysdetect.load(tmp_path / name).devices(Accelerator)
        assert (device.pci_address, device.memory_size, device.mask_names) == (
            "0000:3b:00.0",
            2048,
            {"VE": "0"},
        )


def test_diff_passes_over_what_a_file_does_not_tell_and_finds_the_rest(tree, tmp_path):
    root = tree(trees.server() | trees.network())
    sysdetect.detect("cpu", sysroot=root).export_hwloc(path := tmp_path / "m.xml")
    whole, read = sysdetect.detect(sysroot=root), sysdetect.load(path)
    assert whole.diff(read) == read.diff(whole) == ()
    smaller = sysdetect.detect(sysroot=tree(trees.server(cores=2)))
    assert "cpu.total_core_count" in [difference.path for difference in read.diff(smaller)]
