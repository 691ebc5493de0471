"""Real drivers and stand-ins, against the real clinfo."""

import os
import re
import struct
import sys
from functools import partial
from pathlib import Path

import pytest

import sysdetect
from support import DATA, ROOT, detect_live, opencl as icd, program, python, require, run, trees
from support.opencl import device, disagreements, header_numbers, parse_clinfo, uint, ulong
from sysdetect import NoDeviceError
from sysdetect._core.probes.libraries import find_library
from sysdetect.plugin import Host
from sysdetect_opencl import build_options, pick_device
from sysdetect_opencl._loader import only_drivers
from sysdetect_opencl._queries import DEVICE_QUERIES, PLATFORM_QUERIES

AMD_EXTENSION = "cl_amd_device_attribute_query cl_amd_fp64 cl_khr_fp16"
AMD_ANY = {
    "VENDOR": "Advanced Micro Devices, Inc.", "VENDOR_ID": uint(0x1002), "BOARD_NAME_AMD": "AMD Radeon VII",
    "TOPOLOGY_AMD": struct.pack("I17x3B", 1, 0x44, 0, 0),
    "PROFILING_TIMER_OFFSET_AMD": ulong(1_700_000_000 * 10**9),
}  # fmt: skip
AMD_GPU = {
    "GLOBAL_FREE_MEMORY_AMD": ulong(1000, 900), "SIMD_PER_COMPUTE_UNIT_AMD": uint(4),
    "SIMD_WIDTH_AMD": uint(16), "SIMD_INSTRUCTION_WIDTH_AMD": uint(1), "WAVEFRONT_WIDTH_AMD": uint(64),
    "GLOBAL_MEM_CHANNELS_AMD": uint(128), "GLOBAL_MEM_CHANNEL_BANKS_AMD": uint(8),
    "GLOBAL_MEM_CHANNEL_BANK_WIDTH_AMD": uint(256), "LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD": uint(65536),
    "LOCAL_MEM_BANKS_AMD": uint(32),
}  # fmt: skip


@pytest.fixture
def register(tmp_path, monkeypatch):
    return partial(icd.register, tmp_path, monkeypatch)


@pytest.fixture
def standin(tmp_path, monkeypatch):
    return partial(icd.standin, tmp_path, monkeypatch)


def opencl(**options):
    return sysdetect.detect("opencl", **options).device_types["opencl"]


@pytest.fixture
def usual_folder(monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS")


def platforms(handle):
    return [device.platform_name for device in handle.devices]


def assert_clinfo_agrees(devices):
    theirs = parse_clinfo(run(program("clinfo", "clinfo"), "--raw").stdout)
    assert list(theirs) == [(device.platform_name, device.index_in_platform) for device in devices]
    for ours, lines in zip(devices, theirs.values(), strict=True):
        assert len(lines.keys() & ours.properties.keys()) >= 0.95 * len(lines)
        assert disagreements(ours.properties, lines) == {}


def test_pocl_and_oclgrind_agree_with_clinfo(register, monkeypatch):
    register(pocl=True, oclgrind=True)
    monkeypatch.setenv("POCL_DEVICES", "basic pthread")
    devices = opencl().devices
    assert_clinfo_agrees(devices)
    simulator, _, pocl = devices
    assert (simulator.device_types, simulator.kind) == (("default", "cpu", "gpu", "accelerator"), "cpu")
    assert (simulator.max_clock, simulator.memory_size, simulator.max_work_item_sizes) == (
        10**6,
        128 << 20,
        (1024,) * 3,
    )
    assert (pocl.supports_fp64, pocl.supports_profiling, pocl.runtime_id, pocl.runtime_name) == (
        True,
        True,
        3,
        "opencl",
    )
    assert pocl.native_vector_widths["float"] == pocl.properties["CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT"]


def test_query_numbers_are_those_of_the_headers():
    ours = {
        name: row[0]
        for table in (PLATFORM_QUERIES, DEVICE_QUERIES)
        for rows in table.values()
        for name, row in rows.items()
    }
    assert {name: header_numbers().get(name, number) for name, number in ours.items()} == ours
    recorded = parse_clinfo((DATA / "h200-clinfo-raw.txt").read_text())["NVIDIA CUDA", 0]
    assert recorded.keys() - ours.keys() == {"CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE"}


def test_the_recorded_h200s_answers_become_attributes(register, standin):
    lines = parse_clinfo((DATA / "h200-clinfo-raw.txt").read_text())["NVIDIA CUDA", 0]
    sources = {
        "memory_size": "GLOBAL_MEM_SIZE", "max_allocation_size": "MAX_MEM_ALLOC_SIZE",
        "local_memory_size": "LOCAL_MEM_SIZE", "constant_buffer_size": "MAX_CONSTANT_BUFFER_SIZE",
        "max_constant_args": "MAX_CONSTANT_ARGS", "cache_size": "GLOBAL_MEM_CACHE_SIZE",
        "cache_line_size": "GLOBAL_MEM_CACHELINE_SIZE", "timer_resolution": "PROFILING_TIMER_RESOLUTION",
        "compute_unit_count": "MAX_COMPUTE_UNITS", "max_work_group_size": "MAX_WORK_GROUP_SIZE",
        "max_work_item_dimensions": "MAX_WORK_ITEM_DIMENSIONS", "warp_size": "WARP_SIZE_NV",
    }  # fmt: skip
    asked = [*sources.values(), "COMPUTE_CAPABILITY_MAJOR_NV", "COMPUTE_CAPABILITY_MINOR_NV"]
    answers = {query: ulong(int(lines[f"CL_DEVICE_{query}"])) for query in asked}
    register(gpu=standin(device("H200", 4, lines["CL_DEVICE_EXTENSIONS"], **answers)))
    (gpu,) = opencl().devices
    expected = {name: int(lines[f"CL_DEVICE_{query}"]) for name, query in sources.items()}
    assert {name: getattr(gpu, name) for name in sources} == expected
    assert gpu.compute_capability == (9, 0)


def test_a_vendor_is_known_by_its_name_or_else_its_id(register, standin):
    answers = [
        {"VENDOR": "AuthenticAMD", "VENDOR_ID": uint(0x8086)},
        {"VENDOR": "Intel(R) Corporation"},
        {"VENDOR_ID": uint(0x13B5)},
        {"VENDOR": "Imagination Technologies"},
    ]
    register(gpus=standin(*(device("GPU", **answer) for answer in answers)))
    assert [gpu.vendor_name for gpu in opencl().devices] == ["amd", "intel", "arm", None]


def test_doubles_without_the_extension_a_blank_uuid_and_two_vector_widths(register, standin):
    widths = {"PREFERRED_VECTOR_WIDTH_FLOAT": uint(1), "NATIVE_VECTOR_WIDTH_FLOAT": uint(8)}
    answers = device("GPU", 4, "cl_khr_device_uuid", UUID_KHR=bytes(16), DOUBLE_FP_CONFIG=ulong(63), **widths)
    register(gpu=standin(answers))
    (gpu,) = opencl().devices
    assert (gpu.supports_fp64, gpu.uuid) == (True, None)
    assert (gpu.preferred_vector_widths, gpu.native_vector_widths) == ({"float": 1}, {"float": 8})


def test_amds_extension_as_a_gpu_and_as_a_cpu(register, standin):
    # The CPU crashes if it is asked what only GPUs may be asked.
    cpu = device("Ryzen", 2, AMD_EXTENSION, **AMD_ANY, **dict.fromkeys(AMD_GPU, ...))
    register(amd=standin(device("gfx906", 4, AMD_EXTENSION, **AMD_ANY, **AMD_GPU), cpu))
    gpu, cpu = opencl().devices
    assert_clinfo_agrees([gpu, cpu])
    expected = {
        "board_name": "AMD Radeon VII", "topology": "44:00.0", "pci_address": "0000:44:00.0",
        "vendor_name": "amd", "profiling_timer_offset": 17 * 10**17, "supports_fp64": True,
        "supports_fp16": True,
    }  # fmt: skip
    gpu_only = {
        "free_memory": 1000 << 10, "simd_per_compute_unit": 4, "simd_width": 16, "simd_instruction_width": 1,
        "wavefront_width": 64, "memory_channels": 128, "memory_banks_per_channel": 8,
        "memory_bank_width": 256, "local_memory_per_compute_unit": 65536, "local_memory_banks": 32,
    }  # fmt: skip
    assert {name: getattr(gpu, name) for name in expected | gpu_only} == expected | gpu_only
    assert {name: getattr(cpu, name) for name in expected | gpu_only} == expected | dict.fromkeys(gpu_only)


@pytest.mark.parametrize(
    ("extension", "answers", "on_bus", "address"),
    [
        ("cl_khr_pci_bus_info", {"CL_DEVICE_PCI_BUS_INFO_KHR": uint(1, 0xC4, 2, 3)}, None, "0001:c4:02.3"),
        ("cl_nv_device_attribute_query", {0x4008: uint(0x3B), 0x4009: uint(17)}, None, "0000:3b:02.1"),
        (
            "cl_nv_device_attribute_query",
            {0x4008: uint(0), 0x4009: uint(6), 0x400A: uint(0)},
            "0000:00:06.0",
            "0000:00:06.0",
        ),
        (
            AMD_EXTENSION,
            {"CL_DEVICE_TOPOLOGY_AMD": struct.pack("I17x3B", 1, 0xC4, 0, 0)},
            "0002:c4:00.0",
            "0002:c4:00.0",
        ),
    ],
)
def test_the_three_forms_of_pci_address(
    register, standin, tree, tmp_path, extension, answers, on_bus, address
):
    register(gpu=(library := standin(device("GPU", 4, extension) | answers)))
    files = {f"{tmp_path}/vendors/gpu.icd": str(library)} | (
        trees.card(on_bus, numa_node=1) if on_bus else {}
    )
    (gpu,) = detect_live(tree(files), "opencl").device_types["opencl"].devices
    assert (gpu.pci_address, gpu.numa_node) == (address, 1 if on_bus else None)


@pytest.mark.parametrize(
    ("name", "board", "by_kernel", "product_name"),
    [
        ("gfx942:sramecc+:xnack-", "Board", "", "Board"),
        ("gfx942", "AMD Radeon Graphics", "Kernel's", "Kernel's"),
        ("gfx942", "", "", "AMD Instinct MI300X"),
        ("Named by Mesa", "", "", None),
    ],
)
def test_an_amd_gpus_product_name(standin, tree, monkeypatch, name, board, by_kernel, product_name):
    partition = {"BOARD_NAME_AMD": board, "TOPOLOGY_AMD": struct.pack("I17x3B", 1, 0x44, 0, 3)}
    monkeypatch.setenv(
        "OCL_ICD_FILENAMES", str(standin(device(name, 4, AMD_EXTENSION, **AMD_ANY | partition)))
    )
    files = trees.card("0000:44:00.0", 0x1002, "amdgpu", device="0x74a1", product_name=by_kernel)
    files["/usr/share/misc/pci.ids"] = "1002  AMD\n\t74a1  Aqua Vanjaram [Instinct MI300X]\n"
    (gpu,) = detect_live(tree(files), "opencl").device_types["opencl"].devices
    assert (gpu.name, gpu.product_name) == (name, product_name)


def test_an_address_that_fits_cards_in_two_domains_is_unknown(standin, tree, monkeypatch):
    library = standin(device("GPU", 4, AMD_EXTENSION, **AMD_ANY))
    monkeypatch.setenv("OCL_ICD_FILENAMES", str(library))
    root = tree(trees.card("0000:44:00.0", 0x1002, "amdgpu") | trees.card("0001:44:00.0", 0x1002, "amdgpu"))
    (gpu,) = detect_live(root, "opencl").device_types["opencl"].devices
    assert (gpu.topology, gpu.pci_address) == ("44:00.0", None)


@pytest.mark.usefixtures("usual_folder")
def test_drivers_under_opencl_vendor_path(standin, tmp_path, monkeypatch):
    (tmp_path / "own.icd").write_text(str(standin(device("GPU"))))
    monkeypatch.setenv("OPENCL_VENDOR_PATH", str(tmp_path))
    assert platforms(opencl()) == ["Standin"]


def test_odd_answers_cost_only_themselves(register, standin):
    extensions = "cl_khr_fp64_not_really cl_khr_device_uuid " + "cl_filler " * 500
    odd = device("Odd", 16, extensions, MAX_COMPUTE_UNITS=b"abc", UUID_KHR=b"1901ead3a2ecd4a6")
    register(odd=standin(odd))
    handle = opencl()
    (found,) = handle.devices
    assert (found.device_types, found.kind, found.supports_fp64) == (("custom",), "other", False)
    assert (found.compute_unit_count, len(found.extensions), found.uuid) == (
        None,
        502,
        "GPU-1901ead3a2ecd4a6",
    )
    assert "CL_DEVICE_MAX_COMPUTE_UNITS" in handle.problems[0]


def test_a_driver_that_is_registered_twice_counts_once(register, standin, tmp_path, monkeypatch):
    library = standin(device("Twin"), device("Twin"))
    (tmp_path / "copy.so").write_bytes(library.read_bytes())
    register(first=library, again=library)
    monkeypatch.setenv("OCL_ICD_FILENAMES", str(tmp_path / "copy.so"))
    assert opencl().count == 2


@pytest.mark.parametrize(("does", "status"), [("crash", "failed"), ("hang", "timed_out")])
def test_a_bad_driver_is_named_and_the_others_are_listed(register, standin, does, status):
    register(bad=(library := standin(does=does)))
    alone = opencl(timeout=1)
    assert alone.status == status
    assert str(library) in alone.message
    register(pocl=True)
    handle = opencl(timeout=4)
    assert platforms(handle) == ["Portable Computing Language"]
    assert str(library) in handle.problems[0]
    assert handle.findings[0].is_fault


def test_no_platform_and_no_device_are_ordinary(register, standin):
    register()
    assert opencl().status == "no_device"
    register(empty=standin())
    assert (opencl().status, opencl().problems) == ("no_device", ())
    register(pocl=True, gone="libgone.so.1")
    handle = opencl()
    assert platforms(handle) == ["Portable Computing Language"]
    assert "libgone.so.1: cannot open" in handle.problems[0]


def test_with_a_card_a_missing_library_or_a_mask_is_the_status(
    register, standin, tree, tmp_path, monkeypatch
):
    def status(library):
        register(gpu=library)
        files = {f"{tmp_path}/vendors/gpu.icd": str(library)} | trees.card("0000:00:06.0")
        return detect_live(tree(files), "opencl").device_types["opencl"].status

    (empty := tmp_path / "libnvidia-standin.so").write_bytes(standin().read_bytes())
    assert (status("libnvidia-gone.so"), status(empty)) == ("no_driver", "no_device")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert status(empty) == "hidden"


def test_a_broken_loader_is_not_blamed_on_a_driver(register, tmp_path, monkeypatch):
    register(pocl=True)
    (tmp_path / "libOpenCL.so.1").write_text("an empty mount")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert (opencl().status, "install an OpenCL loader" in opencl().message) == ("no_driver", True)


@pytest.mark.usefixtures("usual_folder")
def test_drivers_of_a_conda_environment(standin, tmp_path, monkeypatch):
    (vendors := tmp_path / "etc/OpenCL/vendors").mkdir(parents=True)
    (vendors / "own.icd").write_text(str(standin(device("Conda's"))))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert "Standin" in platforms(opencl())


def test_without_a_driver_no_child_starts_and_numpy_is_not_imported(register):
    register()
    code = "import sys, sysdetect; (handle,) = sysdetect.enum_dev_type('opencl')\n"
    code += "print(handle.status, {'numpy', 'subprocess'} & {*sys.modules})"
    assert python(code).stdout == "no_device set()\n"


def test_pyopencls_loader_serves_where_the_system_has_none(register, monkeypatch):
    register(pocl=True)
    monkeypatch.setattr(Host, "find_library", lambda *_, **__: None)
    assert platforms(opencl()) == ["Portable Computing Language"]


@pytest.mark.parametrize(
    ("vendor", "library"),
    [(0x10DE, "libnvidia-opencl.so.1"), (0x1002, "libamdocl64.so"), (0x8086, "libigdrcl.so")],
)
def test_a_gpu_without_a_registered_driver_is_a_finding(tree, vendor, library):
    card = trees.card("0000:00:06.0", vendor)
    (handle,) = sysdetect.enum_dev_type("opencl", sysroot=tree(card))
    assert " card at 0000:00:06.0" in handle.findings[0].evidence
    registered = card | {"/etc/OpenCL/vendors/gpu.icd": library}
    assert sysdetect.enum_dev_type("opencl", sysroot=tree(registered))[0].findings == ()


def test_picking_and_options(register, standin):
    small = device("Small GPU", 4, VENDOR="NVIDIA Corporation", GLOBAL_MEM_SIZE=ulong(1 << 20))
    register(
        pocl=True,
        gpus=standin(
            device("Busy GPU", AVAILABLE=uint(0)), small, device("Mute", COMPILER_AVAILABLE=uint(0))
        ),
    )
    best = pick_device()
    assert (best.name, build_options(best)) == (
        "Small GPU",
        ["-DVENDOR_NVIDIA=1", "-cl-single-precision-constant"],
    )
    assert "-DHAS_FP64=1" in build_options(pick_device(require_fp64=True))
    with pytest.raises(
        NoDeviceError, match=r"(?s)Busy GPU\): available is no.*Small GPU\): supports_fp64 is no"
    ):
        pick_device("kind=gpu", require_fp64=True)


def test_the_very_same_device_comes_back_from_pyopencl(register, standin):
    twins = [
        device("Twin", 4, "cl_khr_device_uuid", UUID_KHR=bytes([n] * 16), GLOBAL_MEM_SIZE=ulong(n))
        for n in (1, 2)
    ]
    register(twins=standin(*twins), pocl=True)
    code = "from sysdetect_opencl import *; print(to_pyopencl(pick_device()).global_mem_size)"
    assert python(code).stdout == "2\n"


REACH_ALL = """
import os, sys, tempfile, pyopencl, sysdetect
from sysdetect_opencl import to_pyopencl
devices = sysdetect.detect("opencl").device_types["opencl"].devices
os.environ["PYOPENCL_HOME"], tempfile.tempdir = sys.argv[1:]
before = dict(os.environ)
names = sorted(to_pyopencl(device).name for device in devices)
print(names, len(pyopencl.get_platforms()), os.environ == before)
"""


@pytest.mark.parametrize("loader", ["pyopencl's", "the system's"])
@pytest.mark.parametrize("has_bad_driver", [True, False])
def test_every_good_driver_is_reachable(
    register, standin, tree, tmp_path, monkeypatch, loader, has_bad_driver
):
    first, second = (standin(device(name), name=name) for name in ("First", "Second"))
    bad = {"bad": standin(name="Bad", does="crash")} if has_bad_driver else {}
    register(first=first, **bad)
    monkeypatch.setenv("OCL_ICD_FILENAMES", ":".join(map(str, [second, *bad.values()])))
    if loader == "the system's":  # As in a pyopencl that a distribution built.
        require(find_library(["libOpenCL.so.1"], (), {}), "libOpenCL.so.1 (ocl-icd-libopencl1)")
        monkeypatch.setenv("LD_PRELOAD", "libOpenCL.so.1")
    wheel = tree({f"/.libs/{name}.icd": str(library) for name, library in bad.items()})
    (scratch := tmp_path / "scratch").mkdir()
    assert python(REACH_ALL, wheel, scratch).stdout == "['First', 'Second'] 2 True\n"
    assert list(scratch.iterdir()) == []


def test_the_folder_suits_an_old_khronos_loader():
    with only_drivers(["liba.so", "libb.so"]):
        folder = os.environ["OCL_ICD_VENDORS"]
        # It joins the folder and a name with nothing between them.
        assert {Path(folder + name).read_text() for name in os.listdir(folder)} == {"liba.so\n", "libb.so\n"}


def test_a_bad_driver_is_avoided_where_nothing_is_writable(register, standin, tmp_path):
    register(good=standin(device("Good")), bad=standin(name="Bad", does="crash"))
    assert re.fullmatch(r"\['Good'\] \d True\n", python(REACH_ALL, tmp_path, tmp_path / "missing").stdout)


@pytest.mark.parametrize("drivers", ["pocl", "oclgrind", "pocl beside a crashing one"])
def test_the_example_runs_a_kernel(register, standin, drivers):
    register(
        **{drivers.split()[0]: True}, **({"bad": standin(does="crash")} if "crashing" in drivers else {})
    )
    assert ": correct, in " in run(sys.executable, ROOT / "examples/opencl_kernel.py").stdout


def test_a_failed_build_shows_its_log(register):
    register(pocl=True)
    code = "from sysdetect_opencl import *\n"
    code += "build_program(open_queue(pick_device()), '\\nint x = nonesuch;', header='\\n' * 9)"
    error = python(code, status=1).stderr.rpartition("BuildError")[2]
    assert ":2:9" in error
    assert "nonesuch" in error


def test_nixos_registers_its_drivers_in_another_folder(tree, standin, usual_folder):
    files = {"/run/opengl-driver/etc/OpenCL/vendors/made-up.icd": str(standin(device("On NixOS", 4)))}
    assert [each.name for each in detect_live(tree(files), "opencl").device_types["opencl"].devices] == [
        "On NixOS"
    ]


@pytest.mark.parametrize(("is_valid", "luid"), [(1, "a1b2000000000000"), (0, None)])
def test_a_luid_is_spelt_as_the_other_runtimes_spell_it(register, standin, is_valid, luid):
    answers = {"LUID_KHR": b"\xa1\xb2" + bytes(6), "LUID_VALID_KHR": uint(is_valid)}
    register(own=standin(device("G", 4, "cl_khr_device_uuid", **answers)))
    assert opencl().devices[0].luid == luid


def test_a_listed_device_opens_under_a_loader_that_reads_another_folder(tmp_path, usual_folder):
    """As conda's does, which reads only its own prefix."""
    require(list(Path("/etc/OpenCL/vendors").glob("pocl*")), "PoCL (pocl-opencl-icd)")
    code = (
        "import os, sys; from sysdetect_opencl import *; device = pick_device();"
        "os.environ['OCL_ICD_VENDORS'] = sys.argv[1]; print(open_queue(device).device.name == device.name)"
    )
    assert python(code, tmp_path).stdout == "True\n"
