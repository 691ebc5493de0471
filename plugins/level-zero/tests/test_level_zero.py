"""The Level Zero plugin, through Debian's real loader. No Intel GPU has run it."""

import json
import os
import shutil
import struct
import sys
from glob import glob

import pytest

import sysdetect
from support import (
    COMMAND,
    RECORDINGS,
    cli,
    detect_live,
    level_zero as ze,
    opencl as icd,
    program,
    python,
    require,
    run,
    trees,
    windows,
)
from support.drivers import is_running, logged_processes
from support.level_zero import ARC_B580, MAX_1550, MIB, UHD_770, address_of
from sysdetect.testing import check_plugin, detect_with

MODULE = "sysdetect_level_zero"
MASK, HIERARCHY = "ZE_AFFINITY_MASK", "ZE_FLAT_DEVICE_HIERARCHY"
A, B, INTEGRATED = address_of(0), address_of(1), "0000:00:02.0"
HEALTHY, DEGRADED, FAILED, DISABLED = 1, 2, 3, 4


@pytest.fixture
def intel(tmp_path, monkeypatch):
    return lambda *cards, **table: ze.install(tmp_path, monkeypatch, *cards, **table)


def level_zero(files=None, timeout=30, **variables):
    return detect_with(MODULE, files or {}, environment=variables, timeout=timeout)


def on_bus(address, driver="i915", node=None, has_node=True, class_code=0x030000, **attributes):
    attributes |= {f"drm/renderD{node}/dev": f"226:{node}"} if node else {}
    files = trees.card(address, 0x8086, driver, class_code, **attributes)
    return files | ({f"/dev/dri/renderD{node}": ""} if node and has_node else {})


def published(name):
    path = RECORDINGS / f"level-zero/{name}.json"
    require(path.exists(), "the published figures in ../shared/machines")
    return [observation["values"] for observation in json.loads(path.read_text())["observations"]]


def places(handle):
    return [(device.pci_address, device.partition) for device in handle.devices]


def entries(handle):
    return [device.mask_names and device.mask_names[MASK] for device in handle.devices]


def in_pytorchs_words(device):
    return {
        "name": device.name,
        "device_id": f"0x{device.device_id:X}",
        "uuid_last_byte": int(device.uuid[-2:], 16),
        "total_memory": f"{device.memory_size // MIB}MB",
        "max_compute_units": device.compute_unit_count,
        "gpu_eu_count": device.compute_unit_count,
        "max_work_group_size": device.max_workgroup_size,
        "sub_group_sizes": list(device.subgroup_sizes),
        "has_fp16": device.supports_fp16,
        "has_fp64": device.supports_fp64,
        "has_atomic64": device.supports_int64_atomics,
    }


@pytest.mark.parametrize("observation", [0, 1])
def test_aurora_as_tiles_and_as_a_masked_card(intel, observation):
    theirs = published("max-1550-aurora")[observation]
    intel(*[MAX_1550] * 6)
    handle = level_zero(**theirs["environment"])
    ours = in_pytorchs_words(handle.devices[0])
    assert ours == {name: theirs[name] for name in ours}
    assert handle.count == theirs["device_count"]
    assert handle.devices[0].driver_version == theirs["driver_version"].partition("+")[0]


def test_the_other_max_1550(intel):
    theirs, more = published("max-1550")
    changes = {"deviceId": 0xBD5, "revision": 0x2F, "numTotalEUs": 512, "maxClockRate": 3200}
    intel(MAX_1550 | changes | {"maxSharedLocalMemory": 128 << 10, "cacheSize": 192 * MIB})
    tiles = level_zero().devices
    ours = in_pytorchs_words(tiles[0]) | {
        "uuids_of_devices_0_and_1": [tile.uuid for tile in tiles],
        "local_mem_size": f"{tiles[0].shared_memory_per_workgroup >> 10}KB",
        "memory_clock_rate": f"{tiles[0].memory_clock // 10**6}MHz",
        "last_level_cache_size": f"{tiles[0].last_level_cache_size >> 10}KB",
        "is_integrated_gpu": tiles[0].integrated,
    }
    del ours["uuid_last_byte"]
    assert ours == {name: (more | theirs)[name] for name in ours}
    # The bus width of 64 is not that of the memory.
    assert (tiles[0].memory_bus_width, tiles[0].peak_memory_bandwidth) == (
        None,
        pytest.approx(3.2768e12 / 2, 1e-3),
    )
    assert (tiles[0].max_workgroup_dim, tiles[0].max_group_count) == ((1, 2, 3), (4, 5, 2**32 - 1))
    # 16,384 lanes at 1.6 GHz, as Intel sells the card.
    assert sum(tile.peak_fp32_rate for tile in tiles) == pytest.approx(52e12, rel=0.01)


def test_arc_b580(intel):
    (theirs,) = published("arc-b580")
    intel(ARC_B580)
    (gpu,) = level_zero().devices
    ours = {
        "Device Name": gpu.name,
        "PCI Device ID": hex(gpu.device_id),
        "Core Clock Rate": f"{gpu.max_clock // 10**6} MHz",
        "PCI BDF Address": gpu.pci_address,
        "PCIe Generation": gpu.max_pcie_generation,
        "PCIe Max Link Width": gpu.max_pcie_width,
        "Memory Physical Size": f"{gpu.memory_size / MIB:.2f} MiB",
        "Max Mem Alloc Size": f"{gpu.max_allocation_size / MIB:.2f} MiB",
        "ECC State": {False: "disabled"}[gpu.ecc_enabled],
        "Number of EUs": gpu.compute_unit_count,
        "Number of Tiles": gpu.tile_count,
        "Number of Slices": gpu.slice_count,
        "Number of Sub Slices per Slice": gpu.subslices_per_slice,
        "Number of Threads per EU": gpu.threads_per_eu,
        "Physical EU SIMD Width": gpu.simd_width,
    }
    assert ours == {name: theirs[name] for name in ours}
    assert (gpu.partition, gpu.links, gpu.supports_fp64, gpu.runtime_id) == (None, (), None, 6)


def test_arc_a770(intel):
    sycl, smi = published("arc-a770")
    card = {"name": sycl["Name"], "deviceId": 0x56A0, "coreClockRate": 2400, "numTotalEUs": 512}
    card |= {"totalSize": 16225243136, "maxTotalGroupSize": 1024, "minSubGroupSize": 8}
    intel(card | {"physicalEUSimdWidth": 8, "fp16": 1})
    (gpu,) = level_zero().devices
    ours = (
        gpu.name,
        gpu.compute_unit_count,
        gpu.max_workgroup_size,
        max(gpu.subgroup_sizes),
        gpu.memory_size,
    )
    assert ours == tuple(sycl.values())
    assert (gpu.name, hex(gpu.device_id), f"{gpu.max_clock // 10**6} MHz") == tuple(smi.values())
    assert (gpu.supports_fp16, gpu.supports_fp64, gpu.max_pcie_width) == (True, False, None)


def test_uhd_770(intel):
    (theirs,) = published("uhd-770")
    log = intel(UHD_770)
    (gpu,) = level_zero().devices
    ours = {
        "modelName": gpu.name,
        "deviceId": gpu.device_id,
        "flags": gpu.integrated,
        "coreClockRate": gpu.max_clock / 10**6,
        "numThreadsPerEU": gpu.threads_per_eu,
        "numEUsPerSubslice": gpu.eus_per_subslice,
        "numSubslicesPerSlice": gpu.subslices_per_slice,
    }
    assert ours == {name: theirs[name] for name in ours}
    assert (gpu.memory_size, gpu.slice_count, len(logged_processes(log, "zeInit"))) == (None, None, 1)


def test_eus_are_counted_and_never_multiplied(intel):
    fields, kernel = published("iris-pro-p580")
    intel(fields | {"numTotalEUs": 72}, fields)
    handle = level_zero()
    assert [gpu.compute_unit_count for gpu in handle.devices] == [kernel["Available EU Total"], None]
    assert "does not count the EUs" in handle.problems[0]


@pytest.mark.parametrize(
    ("hierarchy", "mask", "expected", "names", "hidden"),
    [
        ("FLAT", None, [(A, 0), (A, 1), (B, 0), (B, 1)], ["0", "1", "2", "3"], None),
        ("COMBINED", "", [(A, 0), (A, 1), (B, 0), (B, 1)], ["0", "1", "2", "3"], None),
        ("COMPOSITE", "default", [(A, None), (B, None)], ["0", "1"], None),
        ("composite", "3", [(B, 1)], ["3"], "3 of 4"),
        ("FLAT", "2,9,1", [(A, 1), (B, 0)], ["1", "2"], "2 of 4"),
        ("COMBINED", "0.1,2,3", [(B, 0), (B, 1)], ["2", "3"], "2 of 4"),
        ("COMPOSITE", "1", [(B, None)], ["1"], "1 of 2"),
        ("COMPOSITE", "1.1,0.0,0.1", [(A, None), (B, 1)], ["0", "1.1"], "1 of 3"),
        ("COMPOSITE", "1,0", [(A, None), (B, None)], ["0", "1"], None),
    ],
)
def test_hierarchies_and_masks(intel, hierarchy, mask, expected, names, hidden):
    intel(MAX_1550, MAX_1550)
    handle = level_zero(**{HIERARCHY: hierarchy}, **({} if mask is None else {MASK: mask}))
    assert (places(handle), entries(handle)) == (expected, names)
    assert [f"hides {hidden} GPUs" in problem for problem in handle.problems] == [True] * bool(hidden)
    assert [gpu.tile_count for gpu in handle.devices] == [2 if tile is None else 1 for _, tile in expected]


@pytest.mark.parametrize(
    ("hierarchy", "mask", "expected"),
    [
        ("FLAT", "1,2", [(A, 0, 448, "0"), (B, 1, 448, "3")]),
        ("COMPOSITE", "1.0", [(A, None, 896, "0"), (B, 1, 448, "1.1")]),
        ("COMPOSITE", "-1", [(A, None, 896, "0"), (B, None, 896, "1")]),
    ],
)
def test_what_a_mask_hides_is_listed(intel, hierarchy, mask, expected):
    intel(MAX_1550, MAX_1550)
    hidden = level_zero(
        on_bus(A, node=128) | on_bus(B, node=129), **{HIERARCHY: hierarchy, MASK: mask}
    ).hidden_devices
    assert [
        (d.pci_address, d.partition, d.compute_unit_count, d.mask_names[MASK]) for d in hidden
    ] == expected


def test_closed_cards_are_listed_as_hidden(intel):
    intel()
    handle = level_zero(on_bus(A, node=128, has_node=False))
    assert (handle.status, [gpu.pci_address for gpu in handle.hidden_devices]) == ("no_permission", [A])


@pytest.mark.parametrize(
    ("variables", "free_mib"),
    [({}, [65420, 65220, None, None]), ({MASK: "1"}, [65220]), ({HIERARCHY: "COMPOSITE"}, [130640, None])],
)
def test_free_memory_unless_all_is_called_free(intel, variables, free_mib):
    intel(MAX_1550 | {"used.0": 100 * MIB, "used.1": 300 * MIB}, MAX_1550)
    assert [gpu.free_memory and gpu.free_memory / MIB for gpu in level_zero(**variables).devices] == free_mib


def test_a_part_of_a_card_with_four_tiles(intel):
    intel(MAX_1550 | {"tiles": 4})
    assert entries(level_zero(**{HIERARCHY: "COMPOSITE", MASK: "0.3,0.1"})) == ["0.1,0.3"]


def test_a_card_whose_uuid_ends_in_1_is_no_tile(intel):
    intel(*[ARC_B580 | {"uuid_end": 1, "bus": bus} for bus in (0x1A, 0x1B)])
    assert places(level_zero()) == [(A, None), (B, None)]


def test_a_driver_that_tells_no_address(intel):
    intel(MAX_1550, MAX_1550, no_pci=1)
    handle = level_zero(on_bus(A) | on_bus(B), **{MASK: "3"})
    assert (places(handle), entries(handle), handle.findings) == ([(None, 1)], ["3"], ())


def test_an_npu_is_left_out_but_counts_in_the_mask(intel):
    intel({"name": "NPU", "type": 5}, ARC_B580)
    assert entries(level_zero()) == ["1"]


def test_no_index_selects_one_gpu_of_two_drivers(intel):
    intel(ARC_B580)
    handle = level_zero(ZE_ENABLE_ALT_DRIVERS=f"{ze.driver()},{ze.driver('-O1')}")
    assert entries(handle) == [None, None]


@pytest.mark.parametrize("mask", ["-1", "4", "0.0"])
def test_a_mask_that_hides_all(intel, mask):
    intel(MAX_1550, MAX_1550)
    handle = level_zero(**{MASK: mask})
    assert (handle.status, handle.message.startswith(f"{MASK}={mask!r} hides every GPU")) == ("hidden", True)


def test_a_mask_is_not_blamed_where_there_is_no_card(intel):
    intel()
    assert level_zero(**{MASK: "-1"}).status == "no_device"


def test_a_mask_of_uuids_is_blamed_for_the_crash(intel):
    intel(ARC_B580)
    handle = level_zero(**{MASK: "GPU-8680"})
    assert (handle.status, "is no list of indices" in handle.message) == ("failed", True)


def test_without_isolation_no_index_is_guessed(intel, monkeypatch):
    intel(MAX_1550, MAX_1550)
    monkeypatch.setenv(MASK, "3")
    code = "import sysdetect; (h,) = sysdetect.detect('level_zero', isolate=False).device_types.values()\n"
    assert python(code + "print([gpu.mask_names for gpu in h.devices])").stdout == "[None]\n"


@pytest.mark.parametrize(
    ("hierarchy", "mask", "ranks"),
    [("FLAT", "", 6), ("FLAT", "5,1,2", 3), ("COMBINED", "2,3,4,5", 2), ("COMPOSITE", "2,1.1", 2)],
)
def test_each_rank_of_a_plan_sees_just_its_share(intel, tree, monkeypatch, hierarchy, mask, ranks):
    intel(*[MAX_1550] * 3)
    monkeypatch.setenv(HIERARCHY, hierarchy)
    monkeypatch.setenv(MASK, mask)
    system = detect_live(tree(trees.server()), "cpu", "level_zero")
    devices = system.device_types["level_zero"].devices
    seen = [[gpu.uuid for gpu in level_zero(**rank.environment).devices] for rank in system.plan(ranks).ranks]
    size = len(devices) // ranks
    assert seen == [[gpu.uuid for gpu in devices[n : n + size]] for n in range(0, len(devices), size)]


def test_run_sets_the_mask(intel, tmp_path, monkeypatch):
    intel(MAX_1550)
    icd.register(tmp_path, monkeypatch)
    command = (sys.executable, "-c", f"import os; print(os.environ['{MASK}'])")
    assert run(*COMMAND, "run", "--rank", 1, "--ranks", 2, "--", *command).stdout == "1\n"


@pytest.mark.parametrize(
    ("table", "status", "words"),
    [
        ({"zeInit.does": "complain crash"}, "failed", "SIGSEGV"),
        ({"zeDeviceGet.does": "crash"}, "failed", "SIGSEGV"),
        ({"zeInit.does": "fork hang"}, "timed_out", "deadline"),
        ({"zeInit.does": "chatter teardown"}, "ok", ""),
        ({"zeDeviceGet.status": 0x70000001}, "failed", "answers"),
        ({"0.status": 0x70000001}, "failed", "answers"),
    ],
)
def test_a_bad_driver_is_a_status_and_leaves_nothing(intel, capfd, table, status, words):
    log = intel(ARC_B580, **table)
    handle = level_zero(timeout=2 if status == "timed_out" else 30)
    assert (handle.status, words in handle.message, capfd.readouterr()) == (status, True, ("", ""))
    assert not any(map(is_running, logged_processes(log, "zeInit") + logged_processes(log, "forked")))


def test_a_lost_device_keeps_its_place(intel):
    intel(ARC_B580 | {"status": 0x70000001}, ARC_B580)
    handle = level_zero()
    assert ([gpu.name for gpu in handle.devices], entries(handle)) == ([None, ARC_B580["name"]], ["0", "1"])
    assert [(f.evidence, f.is_fault) for f in handle.findings] == [
        ("Level Zero's device 0 does not answer", True)
    ]


@pytest.mark.parametrize("does", ["crash", "hang"])
def test_a_broken_sysman_costs_only_its_own_facts(intel, does):
    intel(ARC_B580, **{"zesDevicePciGetProperties.does": does})
    handle = level_zero(timeout=2)
    assert [(gpu.compute_unit_count, gpu.links, gpu.sources) for gpu in handle.devices] == [
        (160, None, ("core",))
    ]
    assert handle.problems[0].startswith("Sysman's facts are missing")


def test_a_driver_without_sysman_is_no_problem(intel):
    intel(ARC_B580, no_sysman=1)
    handle = level_zero()
    assert (handle.devices[0].sources, handle.devices[0].links, handle.problems) == (("core",), None, ())


def test_intels_real_driver_without_a_card_is_silent():
    ze.require_library("libze_loader.so.1", "libze1")
    ze.require_library("libze_intel_gpu.so.1", "intel-opencl-icd")
    if os.path.exists("/dev/dri"):
        pytest.skip("this machine has a GPU")
    result = python(
        "import sysdetect; print(sysdetect.detect('level_zero').device_types['level_zero'].status)"
    )
    assert (result.stdout, result.stderr) == ("no_device\n", "")


NO_DRIVER = {"ZE_ENABLE_ALT_DRIVERS": "/nonesuch/libze_intel_gpu.so.1"}


@pytest.mark.parametrize(
    ("files", "variables", "status", "words", "is_fault"),
    [
        ({}, NO_DRIVER, "no_device", "no Intel GPU", False),
        (on_bus("0000:00:0b.0", "intel_vpu", class_code=0x120000), {}, "no_device", "no Intel GPU", False),
        (on_bus(A) | on_bus(INTEGRATED), NO_DRIVER, "no_driver", f"so.1 for the Intel GPU at {A}", True),
        (on_bus(A, "xe", 128), {}, "no_driver", f"does not list the Intel GPU at {A}", True),
        (on_bus(A, "vfio-pci"), {}, "no_driver", "is bound to vfio-pci", True),
        (on_bus(A, node=128, has_node=False), {}, "no_permission", "/dev/dri/renderD128", False),
        (on_bus(INTEGRATED, node=128, has_node=False), NO_DRIVER, "no_device", "there is no", False),
        (
            on_bus(INTEGRATED, node=128),
            {},
            "no_device",
            f"does not list the Intel GPU at {INTEGRATED}",
            False,
        ),
    ],
)
def test_the_bus_tells_why_there_is_no_device(
    intel, tree, monkeypatch, files, variables, status, words, is_fault
):
    intel()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    system = detect_live(tree(files), "level_zero")
    handle = system.device_types["level_zero"]
    assert (handle.status, words in handle.message) == (status, True)
    assert any(finding.is_fault for finding in system.diagnose()) is is_fault


def test_an_integrated_gpu_without_a_driver_gets_one_note(intel, tree, monkeypatch):
    intel()
    monkeypatch.setenv("ZE_ENABLE_ALT_DRIVERS", NO_DRIVER["ZE_ENABLE_ALT_DRIVERS"])
    findings = detect_live(tree(trees.server() | on_bus(INTEGRATED))).diagnose()
    assert [
        (f.summary, f.is_fault) for f in findings if INTEGRATED in f.evidence and "OpenCL" not in f.summary
    ] == [("level_zero: a GPU is not listed", False)]


@pytest.mark.parametrize(
    ("code", "status"), [(0x70010000, "no_permission"), (0x70020000, "no_driver"), (0x70000002, "failed")]
)
def test_the_errors_of_a_start(intel, tmp_path, code, status):
    """Loaders may put their own error in the place of a driver's, so here the stand-in is the loader."""
    intel(ARC_B580, **{"zeInit.status": code})
    shutil.copy(ze.driver(), tmp_path / "libze_loader.so.1")
    assert level_zero(LD_LIBRARY_PATH=str(tmp_path)).status == status


@pytest.mark.parametrize(("address", "status"), [(A, "no_driver"), (INTEGRATED, "no_device")])
def test_a_loader_that_does_not_load(tmp_path, address, status):
    (tmp_path / "libze_loader.so.1").write_text("not a library")
    handle = level_zero(on_bus(address), LD_LIBRARY_PATH=str(tmp_path))
    assert (handle.status, "does not load" in str((handle.message, handle.problems))) == (status, True)


def test_cards_that_the_driver_leaves_out(intel):
    intel(MAX_1550)
    files = on_bus(A, node=128) | on_bus(B, node=129) | on_bus(address_of(2), node=130, has_node=False)
    handle = level_zero(files | on_bus(INTEGRATED))
    assert [finding.evidence for finding in handle.findings if finding.is_fault] == [
        f"Level Zero does not list the Intel GPU at {B}"
    ]
    assert ["renderD130" in problem for problem in handle.problems] == [False, True]
    assert [gpu.pci_address for gpu in handle.hidden_devices] == [address_of(2)]


def test_a_sysroot_lists_the_cards_of_i915_and_xe():
    files = on_bus(A, "xe", device="0xe20b") | on_bus(B, "vfio-pci") | on_bus(INTEGRATED)
    handle = detect_with(MODULE, files | {"/proc/self/environ": f"{MASK}=1\0"})
    assert [(gpu.pci_address, gpu.device_id, gpu.integrated, gpu.mask_names) for gpu in handle.devices] == [
        (INTEGRATED, 0x1234, True, None),
        (A, 0xE20B, False, None),
    ]
    assert f"{MASK}='1' is not applied" in handle.problems[1]
    check_plugin(MODULE, files)


@pytest.mark.parametrize(("service", "status"), [("igfxn", "ok"), ("BasicDisplay", "no_driver")])
def test_a_sysroot_of_windows(tmp_path, service, status):
    root = windows.sysroot(tmp_path / "root", windows.desktop())
    card = {"hardware_ids": r"PCI\VEN_8086&DEV_E20B&CC_030000", "service": service, "bus": 3, "address": 0}
    (root / "pci-devices.json").write_text(json.dumps([card]))
    assert detect_with(MODULE, root).status == status


def test_macos_has_none():
    assert detect_with(MODULE, {"/sysctl.txt": "hw.ncpu: 8"}).message == "Level Zero does not run on macos"


def test_it_conforms_with_a_driver(intel):
    intel(MAX_1550, ARC_B580)
    check_plugin(MODULE)


def test_opencls_tiles_are_the_same_physical_devices(intel, tmp_path, monkeypatch):
    intel(UHD_770, MAX_1550 | {"bus": 0x1A, "deviceId": 0xBD5, "revision": 0x2F})
    tiles = [
        icd.device(
            MAX_1550["name"],
            extensions="cl_khr_device_uuid cl_khr_pci_bus_info",
            UUID_KHR=bytes.fromhex(f"8680d50b2f0000001a000000000000{end}"),
            PCI_BUS_INFO_KHR=struct.pack("4I", 0, 0x1A, 0, 0),
        )
        for end in ("02", "01")
    ]
    icd.register(tmp_path, monkeypatch, intel=icd.standin(tmp_path, monkeypatch, *tiles))
    system = sysdetect.detect("opencl", "level_zero")
    views = sorted([str(view) for view in physical.views] for physical in system.physical_devices)
    assert views == [["level_zero.0"], ["level_zero.1", "opencl.1"], ["level_zero.2", "opencl.0"]]
    assert [ref.type_name for ref in system.select("integrated=false")] == ["level_zero"] * 2
    assert system.select()[-1].device.name == UHD_770["name"]
    assert "Max 1550 in 2 partitions" in cli("topology").stdout


LINKED = [
    MAX_1550 | {f"port.{n}": f"{status} {peer}" for n, (status, peer) in enumerate(ports)}
    for ports in (
        [(HEALTHY, 1), (HEALTHY, 1), (DEGRADED, 2), (FAILED, 2), (DISABLED, 0), (HEALTHY, 0)],
        [(HEALTHY, 0), (HEALTHY, 0)],
        [(DEGRADED, 0), (FAILED, 0)],
    )
]


def check_links(system):
    first, *_ = tiles = system.device_types["level_zero"].devices
    # Four lanes of 53.125 Gbit/s make a link, in each direction.
    assert [(link.peer, link.count, link.bandwidth // 10**8) for link in first.links] == [
        (B, 2, 531),
        (address_of(2), 1, 132),
    ]
    path = system.path(first, tiles[-1])
    assert (path.link, path.link_count, first.down_link_count) == ("xelink", 2, 1)
    # The card at the other end is hidden, and has lost that link too.
    (fault,) = (finding for finding in system.diagnose() if finding.is_fault)
    assert fault.evidence.split("; ") == [
        f"{MAX_1550['name']} at {at} has 1 Xe Link down, and {up} up"
        for at, up in ((A, 3), (address_of(2), 1))
    ]


def test_xe_links_by_sysmans_old_way(intel, monkeypatch):
    intel(*LINKED)
    monkeypatch.setenv(MASK, "1,2")
    check_links(sysdetect.detect("level_zero"))
    assert "XE2" in cli("paths").stdout


@pytest.fixture(scope="module")
def new_loader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    conda = program("micromamba", "micromamba")
    run(conda, "create", "-y", "-p", folder / "env", "-c", "conda-forge", "level-zero=1.33")
    return folder / "env/lib"


@pytest.mark.installs
@pytest.mark.xdist_group("new-loader")
@pytest.mark.parametrize("table", [{}, {"no_zesInit": 1}])
def test_xe_links_through_a_loader_that_has_zesinit(intel, monkeypatch, new_loader, table):
    log = intel(*LINKED, **table)
    monkeypatch.setenv(MASK, "1,2")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(new_loader))
    check_links(sysdetect.detect("level_zero"))
    assert bool(logged_processes(log, "zesInit")) is not bool(table)


def test_links_are_unknown_if_a_port_does_not_answer(intel):
    intel(MAX_1550 | {"port.0": "1 1", "port.1": "denied"})
    assert [(gpu.links, gpu.down_link_count) for gpu in level_zero().devices] == [(None, None)] * 2


def test_replies_are_shared_only_under_the_same_mask_and_hierarchy(intel, monkeypatch):
    log = intel(MAX_1550, MAX_1550)

    def starts_for(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        log.unlink(missing_ok=True)
        handle = sysdetect.detect("level_zero", max_age=60).device_types["level_zero"]
        return entries(handle), len(set(logged_processes(log, "zeInit")))

    assert starts_for(**{MASK: "1"}) == (["1"], 3)
    assert starts_for() == (["1"], 0)
    assert starts_for(**{MASK: "2"}) == (["2"], 1)
    assert starts_for(**{MASK: "1", HIERARCHY: "COMPOSITE"})[0] == ["1"]
    assert places(sysdetect.detect("level_zero", max_age=60).device_types["level_zero"]) == [(B, None)]


@pytest.mark.parametrize(("state", "expected"), [(1, True), (2, False), (0, None), (None, None)])
def test_ecc_is_sysmans_word(intel, state, expected):
    intel(ARC_B580 | {"ecc": state})
    assert level_zero().devices[0].ecc_enabled is expected


def test_the_mask_counts_across_the_handles_of_families(intel):
    # The stand-in counts in the order of its table, and gives the newest family first.
    intel(ARC_B580 | {"bus": 3, "family": 1}, ARC_B580 | {"bus": 7}, UHD_770 | {"family": 2})
    devices = level_zero().devices
    assert [device.mask_names[MASK] for device in devices] == ["1", "0", "2"]
    for device in devices:
        assert [shown.pci_address for shown in level_zero(**device.mask_names).devices] == [
            device.pci_address
        ]


OTHER_CARD = trees.card("0000:01:00.0", 0x10DE, "nvidia")


@pytest.mark.parametrize(
    ("files", "variables", "is_asked"),
    [
        (OTHER_CARD, {}, False),
        ({}, {}, True),
        (on_bus(A), {}, True),
        (OTHER_CARD | {"/dev/dxg": ""}, {}, True),
        (OTHER_CARD, {"ZE_ENABLE_NULL_DRIVER": "0"}, True),
        (
            OTHER_CARD,
            {"LD_LIBRARY_PATH": os.path.dirname(next(iter(glob("/usr/lib/*/libze_loader.so.1")), ""))},
            True,
        ),
    ],
    ids=["another maker", "no bus", "its card", "WSL", "a variable", "LD_LIBRARY_PATH"],
)
def test_the_driver_is_spared_only_where_it_can_have_no_card(files, variables, is_asked, capsys, monkeypatch):
    require(glob("/usr/lib/*/libze_loader.so.1"), "Level Zero's loader (libze1)")
    monkeypatch.setenv("SYSDETECT_TRACE", "1")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    level_zero(files, **variables)
    assert ("probe ask_core" in capsys.readouterr().err) == is_asked
