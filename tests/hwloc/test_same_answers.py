"""A machine and a file of it give the same answers, also where lstopo saw only a part."""

import gzip
import json
import re

import pytest

import sysdetect
from support import DATA, RECORDINGS, cli, detected, program, require, run, trees
from support.adapters import MACHINES, joined
from support.systems import document_of, gpu, with_accelerators
from sysdetect.cluster import from_files

RECORDED = sorted(
    (path.parent.name, path.name.removesuffix(".tar.xz"))
    for path in RECORDINGS.glob("*/*.tar.xz")
    if path.parent.name != "launchers"
)
POLICIES = {1: {}, 3: {}, 4: {"nic": "ucx,nccl,ofi"}, 5: {"cores_per_rank": 2}, 8: {"memory": "bind"}}


def plans_of(system):
    plans = []
    for ranks, policy in POLICIES.items():
        try:
            plans.append(system.plan(ranks, **policy))
        except sysdetect.SysdetectError as error:
            plans.append(type(error))
    return plans


def check_own_export(system, path):
    left_out = system.export_hwloc(path)
    exported = sysdetect.load(path)
    # Faulty firmware gives several nodes the same CPUs, which hwloc's tree cannot say.
    if not any("which it shares" in text for text in left_out):
        assert plans_of(exported) == plans_of(system)
        # Where the bus is hidden, the file still needs a PCI function for each GPU.
        expected = [] if system.host.pci_cards or not exported.host.pci_cards else ["host.pci_cards.count"]
        assert [difference.path for difference in system.diff(exported)] == expected


@pytest.mark.parametrize("name", MACHINES)
def test_each_rank_gets_the_same_adapters(name, tree, tmp_path):
    system = sysdetect.detect(sysroot=tree(joined(trees.server(), MACHINES[name][0])))
    assert any(share.nics for share in system.plan(4).ranks)
    check_own_export(system, tmp_path / "m.xml")


@pytest.mark.parametrize(
    ("kind", "name"),
    [pytest.param(*pair, marks=[pytest.mark.thorough] * bool(n % 6)) for n, pair in enumerate(RECORDED)],
)
def test_a_recording_gives_the_same_plans(kind, name, tmp_path):
    system = detected(kind, name)
    if system.device_types["cpu"].devices and system.cpu.online_cpus:
        check_own_export(system, tmp_path / "m.xml")
    else:
        with pytest.raises(sysdetect.NoDeviceError):
            system.export_hwloc(tmp_path / "m.xml")


def test_a_quota_and_npus_come_back(tree, tmp_path):
    limits = trees.cgroup_v2("/job", {"job/cpu.max": "400000 100000"})
    habana = trees.card("0000:19:00.0", 0x1DA3, "habanalabs", 0x120000, device="0x1020")
    system = sysdetect.detect(sysroot=tree(trees.server() | limits | habana))
    assert [(share.threads, share.gpus) for share in system.plan(1).ranks] == [(4, ("0000:19:00.0",))]
    check_own_export(system, tmp_path / "m.xml")


def test_hwloc_sees_a_link_end_at_the_gpus_own_package(tree, tmp_path):
    links = [{"kind": "nvlink", "peer_kind": "cpu", "bandwidth": 75 * 10**9}]
    gpus = [gpu(pci_address=f"0000:0{n}:00.0", numa_node=1 - n, links=links) for n in range(2)]
    with_accelerators(document_of(tree(trees.server())), cuda=gpus).export_hwloc(path := tmp_path / "m.xml")
    table = run(program("lstopo-no-graphics", "hwloc"), "-i", path, "--distances").stdout
    assert [line.split() for line in table.partition("NVLinkBandwidth")[2].splitlines()[1:3]] == [
        ["index", "cuda0", "Package:1", "cuda1", "Package:0"],
        ["cuda0", "0", "75000", "0", "0"],
    ]


@pytest.fixture
def lstopo(tmp_path):
    """Rewrites a published file, with each list of options in turn."""

    def rewrite(name, *passes):
        require((packed := RECORDINGS / f"hwloc/{name}.xml.gz").exists(), "the published files of hwloc")
        (path := tmp_path / f"{name}.xml").write_bytes(gzip.decompress(packed.read_bytes()))
        for options in passes:
            text = run(
                program("lstopo-no-graphics", "hwloc"), "-i", path, *options, "--of", "xml", "-"
            ).stdout
            (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.xml").write_text(text)
        return path

    return rewrite


def in_job(cpus):
    return ["--disallowed", "--allow", cpus], []


def test_in_a_jobs_file_gpus_stay_on_their_own_nodes(lstopo):
    assert sysdetect.load(lstopo("xe8640-h100x4", *in_job("0x3fff"))).get("cuda.*.numa_node") == (3, 1, 7, 5)


def test_so_they_do_where_the_job_has_only_one_nodes_memory(lstopo, tmp_path):
    first, second = in_job("0x3fff")
    text = re.sub(
        r'allowed_nodeset="\w+"', 'allowed_nodeset="0x1"', lstopo("xe8640-h100x4", first).read_text()
    )
    (tmp_path / "all.xml").write_text(text)
    run("lstopo-no-graphics", "-i", tmp_path / "all.xml", *second, tmp_path / "job.xml")
    system = sysdetect.load(tmp_path / "job.xml")
    assert (system.cpu.numa_count, system.get("cuda.*.numa_node")) == (1, (3, 1, 7, 5))


def test_a_file_without_pci_objects_knows_slingshot_by_its_subtype(lstopo):
    system = sysdetect.load(lstopo("tuolumne-mi300a-spx", ["--filter", "pci:none"]))
    assert [ref.device.name for ref in system.select(type="net", link_layer="Slingshot")][:1] == ["hsi0"]


def test_a_restricted_file_puts_no_gpu_on_a_wrong_node(lstopo):
    path = lstopo("xe8640-h100x4", ["--restrict", "0x3fff", "--restrict-flags", "4"])
    nodes = sysdetect.load(path).get("cuda.*.numa_node")
    assert all(node in (None, true) for node, true in zip(nodes, (3, 1, 7, 5), strict=True))


def test_two_jobs_files_of_one_node_are_alike(lstopo):
    files = [lstopo("xe8640-h100x4", *in_job(cpus)) for cpus in ("0x3fff", "0xfffc000")]
    assert len(from_files(files).groups) == 1


def test_a_file_without_pci_objects_keeps_each_gpu_once(lstopo):
    system = sysdetect.load(lstopo("xe8640-h100x4", ["--filter", "pci:none"]))
    assert [(gpu.numa_node, gpu.pci_address) for gpu in system.physical_devices] == [
        (node, None) for node in (3, 1, 7, 5)
    ]


def test_intels_tiles_are_dealt_to_more_ranks_than_cards(lstopo):
    system = sysdetect.load(lstopo("max1550-x4-handmade"))
    masks = [share.environment["ZE_AFFINITY_MASK"] for share in system.plan(8).ranks]
    assert sorted(masks) == [f"{card}.{tile}" for card in range(4) for tile in range(2)]


def test_a_matrix_that_lacks_a_node_gives_no_distances(lstopo):
    path = lstopo("quartz-broadwell", [])
    assert sysdetect.load(path).cpu.numa_nodes[0].distances == (10, 21)
    path.write_text(path.read_text().replace(">0 1 </indexes>", ">0 7 </indexes>"))
    assert [node.distances for node in sysdetect.load(path).cpu.numa_nodes] == [None, None]


def test_a_snapshot_that_0_3_made_of_a_file_is_still_compared_leniently(lstopo, tmp_path):
    document = json.loads(cli("--from", lstopo("xe8640-h100x4"), "--json").stdout)
    uncompared = document.pop("not_compared")
    (old := tmp_path / "old.json").write_text(json.dumps(document))
    assert "cuda.name" in uncompared
    assert sysdetect.load(old).not_compared == tuple(uncompared)
    assert sysdetect.load(DATA / "format-1/0.3-h200.json").not_compared == ()
