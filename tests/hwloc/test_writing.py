"""What we write, in hwloc's own tools; and what those write, in ours."""

import json
import os

import pytest

import sysdetect
from support import (
    DATA,
    RECORDINGS,
    cli,
    detected,
    program,
    recording,
    recording_names,
    require,
    run,
    trees,
    windows,
)
from support.fabric import NAMES, with_nvml
from support.systems import document_of, loaded
from sysdetect import Accelerator, NetworkAdapter

LINUX = sorted(
    (path.parent.name, path.name.removesuffix(".tar.xz")) for path in RECORDINGS.glob("*/*.tar.xz")
)
MACHINES = [pytest.param(*pair, marks=[pytest.mark.thorough] * bool(n % 8)) for n, pair in enumerate(LINUX)]


def in_hwloc(path):
    """Count objects as hwloc does. Both of its parsers must take the file, and its checks too."""
    for parser in "01":
        environment = os.environ | {
            "HWLOC_LIBXML": parser,
            "HWLOC_XML_VERBOSE": "1",
            "HWLOC_DEBUG_CHECK": "1",
        }
        assert run(program("lstopo-no-graphics", "hwloc"), "-i", path, env=environment).stderr == ""
    counts = (
        run("hwloc-calc", "--disallowed", "-i", path, "-N", kind, "all", status=None).stdout
        for kind in ("package", "core", "pu")
    )
    return [int(text or 0) for text in counts]


def topology_of(system):
    cpu = system.cpu
    return {
        "cpus": (cpu.online_cpus, cpu.offline_cpus or ()),
        "parts": [[part.cpus for part in parts] for parts in (cpu.sockets, cpu.cores, cpu.core_kinds)],
        "caches": sorted((c.level, c.kind, c.cpus, c.size or 0, c.line_size or 0) for c in cpu.caches),
        "nodes": [
            (n.id, n.cpus, n.memory_size or 0, n.kind, n.memory_side_cache_size) for n in cpu.numa_nodes
        ],
        "distances": [node.distances for node in cpu.numa_nodes] if cpu.numa_nodes[1:] else [],
        "ports": sorted(
            (p.name, p.pci_address or "", p.rdma_name or "", p.pci_path or (), p.speed or 0)
            for p in system.devices(NetworkAdapter)
        ),
        "gpus": [
            (gpu.name, gpu.pci_address, gpu.pci_path or ())
            for gpu in system.devices(Accelerator)
            if gpu.kind != "other"
        ],
    }


def check_round_trip(system, path):
    left_out, cpu = system.export_hwloc(path), system.cpu
    counts, ours, theirs = in_hwloc(path), topology_of(system), topology_of(sysdetect.load(path))
    if not any("nest" in text or "no type" in text or "shares" in text for text in left_out):
        assert counts == [len(cpu.sockets), len(cpu.cores), cpu.thread_count]
        assert theirs == ours | ({} if cpu.numa_nodes else {"nodes": theirs["nodes"]})
    assert (counts[2], theirs["cpus"]) == (cpu.thread_count, ours["cpus"])


@pytest.mark.parametrize(
    ("kind", "name"),
    MACHINES,
)
def test_hwloc_loads_a_recording_and_we_read_it_back(kind, name, tmp_path):
    system = detected(kind, name)
    if system.device_types["cpu"].devices and system.cpu.online_cpus:
        check_round_trip(system, tmp_path / "m.xml")
    else:
        assert "CPUs" in cli("--sysroot", recording(kind, name), "export", "hwloc", status=1).stderr


@pytest.mark.parametrize("name", ["xe8640-h100x4", "dgx2h-v100x16", "summit-v100x6"])
def test_links_survive(name, tmp_path, monkeypatch):
    system = with_nvml(name, tmp_path, monkeypatch, {f"{n}.field.90.0": 25000 for n in range(16)})
    check_round_trip(system, path := tmp_path / "m.xml")
    assert "NVLinkBandwidth" in run("lstopo-no-graphics", "-i", path, "--distances").stdout
    rates = [
        [sum(link.bandwidth for link in gpu.links) for gpu in each.devices(Accelerator)]
        for each in (system, sysdetect.load(path))
    ]
    assert rates[0] == rates[1]


@pytest.mark.parametrize("name", [name for name in NAMES if name != "mi210-x8-xgmi"])  # It has no CPUs.
def test_lstopos_file_of_a_recording_reads_as_the_recording(name, tmp_path):
    system, path = detected("fabric", name), tmp_path / "m.xml"
    environment = os.environ | {
        "HWLOC_FSROOT": str(recording("fabric", name)),
        "HWLOC_COMPONENTS": "linux,stop",
        "HWLOC_KEEP_NVIDIA_GPU_NUMA_NODES": "1",
    }
    run(
        program("lstopo-no-graphics", "hwloc"),
        "--disallowed",
        "--filter",
        "icache:all",
        path,
        env=environment,
    )
    ours, theirs = topology_of(system), topology_of(sysdetect.load(path))
    # Under another root, hwloc still tells this host's architecture and kernel.
    differences = {difference.path for difference in system.diff(sysdetect.load(path))}
    assert differences <= {"cpu.architecture", "host.kernel"}
    for part in ("cpus", "caches", "distances"):
        assert theirs[part] == ours[part]
    assert (theirs["parts"][:2], [n[:3] for n in theirs["nodes"]]) == (
        ours["parts"][:2],
        [n[:3] for n in ours["nodes"]],
    )


@pytest.mark.parametrize("options", [[], ["--disallowed", "--no-icaches"]], ids=["in a job", "filtered"])
def test_what_lstopo_leaves_out_is_no_difference(options, tmp_path):
    name, path = "32amd64-4s2n4c-cgroup2", tmp_path / "m.xml"
    environment = os.environ | {"HWLOC_FSROOT": str(recording("cpu", name)), "HWLOC_COMPONENTS": "linux,stop"}
    run(program("lstopo-no-graphics", "hwloc"), *options, path, env=environment)
    differences = sysdetect.load(path).diff(detected("cpu", name))
    assert {difference.path for difference in differences} <= {"cpu.architecture", "host.kernel"}


@pytest.mark.parametrize("sample", sorted((DATA / "format-1").glob("*.json")), ids=lambda path: path.stem)
def test_any_snapshot_with_cpus_is_written(sample, tmp_path):
    if cli("--from", sample, "export", "hwloc", "-o", tmp_path / "m.xml", status=None).exit_code == 0:
        assert in_hwloc(tmp_path / "m.xml")[2] == sysdetect.load(sample).cpu.thread_count
    else:
        assert not (tmp_path / "m.xml").exists()


@pytest.mark.parametrize("name", recording_names("macos"))
def test_a_mac(name, tree, tmp_path):
    require((path := RECORDINGS / "macos" / f"{name}.txt").exists(), "the recorded Macs")
    system = sysdetect.detect("cpu", sysroot=tree({"/sysctl.txt": path.read_text()}))
    if system.cpu.online_cpus:
        check_round_trip(system, tmp_path / "m.xml")
    else:
        with pytest.raises(sysdetect.NoDeviceError):
            system.export_hwloc(tmp_path / "m.xml")


@pytest.mark.parametrize(
    "records", [windows.desktop((1, 1, 0, 0)), windows.three_groups()], ids=["hybrid", "groups"]
)
def test_windows(records, tmp_path):
    system = sysdetect.detect("cpu", sysroot=windows.sysroot(tmp_path / "root", records))
    check_round_trip(system, tmp_path / "m.xml")


def test_text_stays_text_and_what_does_not_nest_is_named(tree, tmp_path):
    document = document_of(tree(trees.server()))
    cpu = document["device_types"]["cpu"]["devices"][0]
    cpu["name"] = '"/><object type="PU"/> & \u00e9\x1b\uffff'
    cpu["caches"].append({"level": 4, "kind": "unified", "cpus": [3, 4]})
    left_out = loaded(json.dumps(document)).export_hwloc(path := tmp_path / "m.xml")
    assert left_out == ("the L4Cache of CPUs 3-4, which does not nest",)
    assert in_hwloc(path)[2] == len(cpu["online_cpus"])
    assert sysdetect.load(path).cpu.name.startswith(cpu["name"][:-2])


def test_open_mpi_maps_ranks_on_our_file(tmp_path):
    detected("fabric", "xe8640-h100x4").export_hwloc(path := tmp_path / "m.xml")
    mpirun = (program("mpirun.openmpi", "openmpi-bin"), "--allow-run-as-root", "--bind-to", "none")
    for unit, ranks in (("socket", 2), ("numa", 8)):
        options = ("--mca", "hwloc_base_topo_file", path, "--display-map", "--map-by", f"ppr:1:{unit}")
        # One rank more than the file has such parts cannot be mapped.
        assert (
            "more processes than the ppr" in run(*mpirun, *options, "-n", ranks + 1, "true", status=1).stderr
        )
        assert (
            f"Num slots: 112\tMax slots: 0\tNum procs: {ranks}\n"
            in run(*mpirun, *options, "-n", ranks, "true").stdout
        )
