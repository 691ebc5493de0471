"""Differences and fingerprints."""

import json

import pytest

import sysdetect
from support import cli, trees
from support.systems import document_of, gpu, with_accelerators


def test_live_readings_and_limits_are_no_difference(tree):
    live = {
        "/proc/meminfo": f"MemTotal: {16 << 20} kB\nMemFree: 7 kB",
        f"{trees.CPUS}/cpu0/cpufreq/scaling_cur_freq": "9",
    }
    live["/proc/cpuinfo"] = trees.server()["/proc/cpuinfo"].replace("1234.5", "3000")
    limited = trees.cgroup_v2("/", {"cpu.max": "1 1", "cpuset.cpus.effective": "0"})
    first, second = (sysdetect.detect(sysroot=tree(trees.server() | files)) for files in ({}, live | limited))
    assert (first, first.fingerprint, first.diff(second)) == (second, second.fingerprint, ())


def test_the_fingerprint_follows_the_hardware_alone(tree):
    def system(hostname="a", memory_kib=263_700_000, **changes):
        document = document_of(tree(trees.server(memory_kib=memory_kib)))
        document["host"]["hostname"] = hostname
        return with_accelerators(document, acme=[gpu(**{"uuid": "1", "driver_version": "1", **changes})])

    usual = system()
    twin = system("b", 263_710_000, uuid="2", pci_address="0000:01:00.0")
    assert (twin.fingerprint, usual.diff(twin)) == (usual.fingerprint, ())
    upgraded = system(driver_version="2")
    assert upgraded.fingerprint == usual.fingerprint
    assert [difference.path for difference in usual.diff(upgraded)] == ["acme.driver_version"]
    smaller = system(memory_kib=263_700_000 - (8 << 20))
    assert (smaller.fingerprint, usual.diff(smaller)[0].path) == (usual.fingerprint, "cpu.memory_size")
    others = (usual, system(name="Other"), system(compute_unit_count=1))
    assert len({other.fingerprint for other in others}) == 3


def test_diff(tree, tmp_path):
    changed = {
        path: text.replace("1024K", "512K").replace("avx2", "sse") for path, text in trees.server().items()
    }
    for name, files in {"a": trees.server() | trees.kfd({}, {}), "b": changed | trees.kfd({})}.items():
        sysdetect.detect(sysroot=tree(files)).save(tmp_path / name)
    assert cli("diff", tmp_path / "a", tmp_path / "a").stdout == ""
    assert cli("diff", tmp_path / "a", tmp_path / "b", status=1).stdout.splitlines() == [
        "cpu.flags: -avx2 +sse",
        "cpu.l2_cache_size: 1 MiB -> 512 KiB",
        "cpu.l2_cache_line_count: 16384 -> 8192",
        "cpu.caches.*.size: 1 MiB -> 512 KiB (8 times)",
        "cpu.caches.*.line_count: 16384 -> 8192 (8 times)",
        "rocm.count: 2 -> 1; gone: gfx90a at 0000:02:00.0",
    ]
    last = json.loads(cli("diff", "--json", tmp_path / "a", tmp_path / "b", status=1).stdout)[-1]
    devices = {"device": None, "gone": ["gfx90a at 0000:02:00.0"], "new": []}
    assert last == {"path": "rocm.count", "before": 2, "after": 1, "unit": None, **devices}


def test_a_card_that_left_the_bus_is_a_difference_without_its_plugin(tree):
    roots = [
        tree(trees.server() | files) for files in (trees.card("0000:01:00.0", 0x1DA3, "x", 0x120000), {})
    ]
    with_card, without = (sysdetect.detect(sysroot=root) for root in roots)
    assert [(d.path, d.before, d.after) for d in with_card.diff(without)] == [("host.pci_cards.count", 1, 0)]
    assert with_card.diff(sysdetect.detect("cpu", sysroot=roots[0])) == ()


@pytest.mark.parametrize(
    ("before", "after", "paths"),
    [
        ([gpu(tags=[])], [gpu(tags=None)], []),
        ([gpu(lanes=None)], [gpu(lanes=[{"peer": 1}])], []),
        ([gpu(lanes=[{"peer": 1}])], [gpu(lanes=None)], ["acme.lanes.count"]),
        ([gpu(compute_unit_count=1000)], [gpu(compute_unit_count=1001)], ["acme.compute_unit_count"]),
        ([gpu("A"), gpu("B")], [gpu("B")], ["acme.count", "acme.0.name"]),
    ],
)
def test_which_paths_differ(before, after, paths):
    found = with_accelerators(acme=before).diff(with_accelerators(acme=after))
    assert [difference.path for difference in found] == paths


def test_an_empty_list_leaves_the_fingerprint_as_it_is():
    assert with_accelerators(acme=[gpu(tags=[])]).fingerprint == with_accelerators(acme=[gpu()]).fingerprint


def test_sizes_that_read_alike_are_shown_in_full(tmp_path):
    for name, size in (("a", 1 << 30), ("b", (1 << 30) + 1)):
        cpu = {"status": "ok", "devices": [{"l2_cache_size": size}]}
        (tmp_path / name).write_text(json.dumps({"format": 1, "device_types": {"cpu": cpu}}))
    result = cli("diff", tmp_path / "a", tmp_path / "b", status=1)
    assert result.stdout == "cpu.l2_cache_size: 1073741824 -> 1073741825\n"


def test_a_lost_card_does_not_make_its_siblings_differ():
    cards = [gpu(pci_address=f"0000:0{n}:00.0", numa_node=n) for n in range(3)]
    before, after = (
        with_accelerators(acme=cards),
        with_accelerators(acme=[cards[1], cards[2] | {"name": "New"}]),
    )
    assert [difference.path for difference in before.diff(after)] == ["acme.count", "acme.2.name"]


def card(bus, uuid=None, name="G", **values):
    return gpu(name, pci_address=f"0000:0{bus}:00.0", uuid=uuid, **values)


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        ([card(1), card(2)], [card(1), card(2), card(5, name="H")], "count: 2 -> 3; new: H at 0000:05:00.0"),
        pytest.param(
            [card(1, "a"), card(2, "b")], [card(1, "b")], "; gone: G at 0000:01:00.0", id="a renumbered bus"
        ),
        pytest.param(
            [card(1, "a"), card(2, "b")],
            [card(2, "b"), card(3, "c")],
            "count: 2 -> 2; gone: G at 0000:01:00.0; new: G at 0000:03:00.0",
            id="one is back and another gone",
        ),
        pytest.param([card(1), card(2, name="H")], [card(7)], "; gone: H", id="other addresses"),
        (
            [card(1, max_clock=1), card(2, max_clock=1)],
            [card(1, max_clock=1), card(2, max_clock=2)],
            "acme.1.max_clock: 1 Hz -> 2 Hz; on G at 0000:02:00.0",
        ),
    ],
)
def test_a_difference_names_its_device(before, after, line, tmp_path):
    for name, cards in (("a", before), ("b", after)):
        with_accelerators(acme=cards).save(tmp_path / name)
    assert cli("diff", tmp_path / "a", tmp_path / "b", status=1).stdout.endswith(f"{line}\n")


def test_an_adapters_firmware_is_compared(tree):
    def system(version):
        files = trees.server() | trees.network() | {"/sys/class/infiniband/mlx5_0/fw_ver": version}
        return sysdetect.detect(sysroot=tree(files))

    assert system("0.0.0.0").get("net.*.firmware_version") == (None,) * 3
    (difference,) = system("28.39.1002").diff(system("28.36.1010"))
    assert (difference.after, difference.device) == ("28.36.1010", "mlx5_0:1 at 0000:5e:00.0")
