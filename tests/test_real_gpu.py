"""A real NVIDIA GPU, against nvidia-smi, PyTorch, CuPy and clinfo. Everything here skips without one."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import sysdetect
from support import COMMAND, ROOT, cli, python, run
from support.builds import nvcc
from support.opencl import disagreements, parse_clinfo
from support.vulkan import check_against_vulkaninfo
from sysdetect.plugin import format_cpu_list, parse_cpu_list
from sysdetect.testing import check_plugin

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
]

# Bytes a second, and FP32 and FP64 operations a second, from NVIDIA's data sheets for the SXM parts.
DATA_SHEETS = {"NVIDIA H100 80GB HBM3": (3.35e12, 67e12, 34e12), "NVIDIA H200": (4.8e12, 67e12, 34e12)}
RUNTIME_PROPERTIES = {
    "name": "name", "memory_size": "totalGlobalMem", "compute_unit_count": "multiProcessorCount",
    "warp_size": "warpSize", "max_threads_per_block": "maxThreadsPerBlock", "max_pitch": "memPitch",
    "max_threads_per_sm": "maxThreadsPerMultiProcessor", "max_blocks_per_sm": "maxBlocksPerMultiProcessor",
    "max_block_dim": "maxThreadsDim", "max_grid_dim": "maxGridSize", "registers_per_block": "regsPerBlock",
    "registers_per_sm": "regsPerMultiprocessor", "l2_cache_size": "l2CacheSize",
    "constant_memory_size": "totalConstMem", "shared_memory_per_block": "sharedMemPerBlock",
    "shared_memory_per_block_optin": "sharedMemPerBlockOptin", "memory_bus_width": "memoryBusWidth",
    "shared_memory_per_sm": "sharedMemPerMultiprocessor", "texture_alignment": "textureAlignment",
    "surface_alignment": "surfaceAlignment", "max_texture_1d": "maxTexture1D",
    "max_texture_2d": "maxTexture2D", "max_texture_3d": "maxTexture3D",
    "max_layered_texture_1d": "maxTexture1DLayered", "max_layered_texture_2d": "maxTexture2DLayered",
    "copy_engine_count": "asyncEngineCount", "concurrent_kernels": "concurrentKernels",
    "can_map_host_memory": "canMapHostMemory", "unified_addressing": "unifiedAddressing",
    "managed_memory": "managedMemory", "integrated": "integrated",
    "compute_preemption": "computePreemptionSupported", "cooperative_launch": "cooperativeLaunch",
    "ecc_enabled": "ECCEnabled",
}  # fmt: skip


def needs(module):
    if not find_spec(module):
        pytest.skip(f"needs {module}")


@pytest.fixture(scope="module")
def system():
    return sysdetect.detect()


@pytest.fixture(scope="module")
def gpu(system):
    return system.device_types["cuda"].devices[0]


def test_nvidia_smi_agrees(gpu):
    expected = {
        "name": gpu.name,
        "index": gpu.nvml_index,
        "pci.bus_id": gpu.pci_address.upper().zfill(16),
        "driver_version": gpu.driver_version,
        "memory.total": round(gpu.total_memory_size / 2**20),
        "clocks.max.sm": gpu.max_clock // 10**6,
        "clocks.max.memory": gpu.memory_clock // 10**6,
        "compute_cap": "{}.{}".format(*gpu.compute_capability),
        "compute_mode": gpu.compute_mode.title(),
        "persistence_mode": "Enabled" if gpu.persistence_mode else "Disabled",
        "power.limit": f"{gpu.power_limit:.2f}",
        "pcie.link.gen.max": gpu.max_pcie_generation,
        "pcie.link.width.max": gpu.max_pcie_width,
        "pcie.link.width.current": gpu.pcie_width,
        "ecc.mode.current": {True: "Enabled", False: "Disabled", None: "[N/A]"}[gpu.ecc_enabled],
        "mig.mode.current": {True: "Enabled", False: "Disabled", None: "[N/A]"}[gpu.mig_enabled],
    }
    query = (
        "nvidia-smi",
        f"--id={gpu.uuid}",
        f"--query-gpu={','.join(expected)}",
        "--format=csv,noheader,nounits",
    )
    assert run(*query).stdout.strip().split(", ") == list(map(str, expected.values()))
    assert f"CUDA Version: {gpu.cuda_version} " in run("nvidia-smi").stdout
    row = re.search(rf"^GPU{gpu.nvml_index}\t.*", run("nvidia-smi", "topo", "-m").stdout, re.MULTILINE)[0]
    assert parse_cpu_list(re.search(r"\t(\d[\d,-]*)\t", row)[1]) == gpu.local_cpus


_MATRIX_PRODUCTS = """
import json, torch
from torch.utils.benchmark import Timer

def rate(size, dtype, statement="a @ b"):
    a, b = (torch.zeros(size, size, device="cuda").to(dtype) for _ in "ab")
    names = {"a": a, "b": b.t(), "one": torch.ones((), device="cuda"), "torch": torch}
    return 2 * size**3 / min(Timer(statement, globals=names).timeit(10).mean for _ in range(5))

rates = {"fp64": rate(8192, torch.float64), "bf16": rate(8192, torch.bfloat16)}
torch.backends.cuda.matmul.allow_tf32 = True
rates["tf32"] = rate(8192, torch.float32)
scaled = "torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)"
print(json.dumps(rates | {"fp8": rate(16384, torch.float8_e4m3fn, scaled)}))
"""


def test_matrix_products_come_near_the_peaks_and_stay_below(gpu):
    """This judges the table, and not our speed. Zeros draw so little power that the clock stays up."""
    needs("torch")
    rates = json.loads(python(_MATRIX_PRODUCTS).stdout)
    shares = {name: rate / getattr(gpu, f"peak_matrix_{name}_rate") for name, rate in rates.items()}
    print(gpu.name, rates, shares)
    assert all(0.7 <= share <= 1.02 for share in shares.values()), shares


def test_the_example_tells_a_steps_share_of_the_peak():
    needs("torch")
    output = run(sys.executable, ROOT / "examples/torch_utilization.py").stdout
    print(output)
    assert 20 <= int(re.search(r"bfloat16, (\d+)% of its peak", output)[1]) <= 100


def test_cupy_agrees(gpu):
    needs("cupy")
    code = "import cupy, json; d = cupy.cuda.Device(0); p = cupy.cuda.runtime.getDeviceProperties(0)\n"
    code += "print(json.dumps([p, d.attributes], default=lambda data: data.decode('latin-1')))"
    properties, attributes = json.loads(python(code).stdout)
    # CuPy leaves these out of the properties, though CUDA's structure has them.
    properties = {"memPitch": attributes["MaxPitch"]} | properties
    ours = json.loads(json.dumps({name: getattr(gpu, name) for name in RUNTIME_PROPERTIES}))
    assert ours == {name: properties.get(theirs) for name, theirs in RUNTIME_PROPERTIES.items()}
    assert (gpu.max_clock, gpu.memory_clock) == (
        attributes["ClockRate"] * 1000,
        attributes["MemoryClockRate"] * 1000,
    )
    assert (gpu.can_overlap_copies, gpu.kernel_time_limit) == (
        attributes["GpuOverlap"],
        attributes["KernelExecTimeout"],
    )


def test_pytorch_agrees(gpu):
    needs("torch")
    code = "import torch; p = torch.cuda.get_device_properties(0)\n"
    code += "print(p.uuid, p.total_memory, p.major, p.minor)"
    assert python(code).stdout.split() == [
        gpu.uuid[4:],
        *map(str, (gpu.memory_size, *gpu.compute_capability)),
    ]


def test_nvcc_builds_a_kernel_that_runs_with_our_flags(gpu, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    kernel = '__global__ void tell() {\n#ifdef __CUDA_ARCH__\nprintf("%d", __CUDA_ARCH__);\n#endif\n}'
    (tmp_path / "k.cu").write_text(
        f"#include <cstdio>\n{kernel}\nint main() {{ tell<<<1, 1>>>(); cudaDeviceReset(); }}"
    )
    run("nvcc", *cli("flags", "nvcc").stdout.split(), "k.cu", cwd=tmp_path)
    assert f"sm_{run(tmp_path / 'a.out').stdout}" == f"{gpu.compiler_target}0"


def test_the_device_file_is_the_one_that_nvidia_smi_names(gpu):
    minor = re.search(r"Minor Number +: (\d+)", run("nvidia-smi", "-q", f"--id={gpu.uuid}").stdout)[1]
    assert (gpu.device_files, os.path.exists(gpu.device_files[0])) == ((f"/dev/nvidia{minor}",), True)


def test_vulkaninfo_agrees_and_the_card_is_one(system, gpu):
    if not (shutil.which("vulkaninfo") and system.device_types["vulkan"].devices):
        pytest.skip("needs vulkaninfo, and NVIDIA's Vulkan driver")
    devices = system.device_types["vulkan"].devices
    # vulkaninfo prints no SM count. Debian's lacks cooperative matrices, and misreads the version.
    check_against_vulkaninfo(
        devices,
        compute_unit_count=gpu.compute_unit_count,
        supports_cooperative_matrix="VK_KHR_cooperative_matrix" in devices[0].extensions,
        driver_version=".".join(str(int(part)) for part in f"{gpu.driver_version}.0.0".split(".")[:4]),
    )
    assert system.physical_devices[0].indices.keys() == {"cuda", "opencl", "vulkan"}


def test_the_data_sheet_agrees(gpu):
    if gpu.name not in DATA_SHEETS:
        pytest.skip(f"no data sheet is listed for {gpu.name}")
    rates = (gpu.peak_memory_bandwidth, gpu.peak_fp32_rate, gpu.peak_fp64_rate)
    assert rates == pytest.approx(DATA_SHEETS[gpu.name], rel=0.02)


def test_nvml_alone_gives_the_rates_that_cuda_gives(gpu, tmp_path, monkeypatch):
    if gpu.name not in DATA_SHEETS:
        pytest.skip(f"{gpu.name} may have no rates without CUDA")
    (tmp_path / "libcuda.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}")
    handle = sysdetect.detect("cuda").device_types["cuda"]
    (twin,) = (device for device in handle.devices if device.uuid == gpu.uuid)
    assert (twin.sources, handle.findings[0].is_fault) == (("nvml",), True)
    assert (twin.peak_fp32_rate, twin.peak_fp64_rate) == (gpu.peak_fp32_rate, gpu.peak_fp64_rate)


def test_the_caller_is_untouched_and_its_fork_can_use_cuda():
    code = """if True:
        import ctypes, os, sysdetect
        assert sysdetect.detect().device_types["cuda"].count
        assert "libcuda" not in open("/proc/self/maps").read()
        if os.fork() == 0:
            cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
            os._exit(
                cuda.cuInit(0)
                or cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0)
                or cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(1024))
            )
        print(os.wait()[1])
    """
    assert python(code).stdout == "0\n"


def test_clinfo_agrees(system):
    if not shutil.which("clinfo"):
        pytest.skip("needs clinfo")
    theirs = parse_clinfo(run("clinfo", "--raw").stdout)
    devices = system.device_types["opencl"].devices
    assert sorted(theirs) == sorted((device.platform_name, device.index_in_platform) for device in devices)
    for device in devices:
        lines = theirs[device.platform_name, device.index_in_platform]
        shared = lines.keys() & device.properties.keys()
        print(f"{device.name}: {len(shared)} of {len(lines)}; not asked: {lines.keys() - shared}")
        assert len(shared) >= 0.95 * len(lines)
        # The LUID is whatever lay in memory, where the driver says that it is not valid.
        assert disagreements(device.properties, lines).keys() <= {"CL_DEVICE_LUID_KHR"}


def test_the_opencl_example_runs_on_the_gpu(gpu):
    assert run(sys.executable, ROOT / "examples/opencl_kernel.py").stdout.startswith(f"{gpu.name}: correct")


def test_one_physical_device_in_two_runtimes(system, gpu):
    (device,) = (device for device in system.physical_devices if device.pci_address == gpu.pci_address)
    assert device.indices.keys() - {"vulkan"} == {"cuda", "opencl"}


def test_doctor(monkeypatch):
    assert cli("doctor").stdout.endswith("No fault found.\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "unset CUDA_VISIBLE_DEVICES" in cli("doctor").stdout


@pytest.mark.parametrize("name", ["cuda", "opencl"])
def test_the_plugins_conform_on_real_drivers(name):
    check_plugin(f"sysdetect_{name}")


def test_two_ranks_share_the_gpu(gpu, monkeypatch):
    needs("mpi4py")
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    report = json.loads(
        run("mpiexec", "-n", 2, sys.executable, "-m", "sysdetect", "cluster", "--json").stdout
    )
    assert [used["ranks"] for used in report["gpus"] if used["id"] == gpu.uuid] == [[0, 1]]


def test_paths_agree_with_nvidia_smi():
    theirs = re.sub(r"\x1b\[\d*m", "", run("nvidia-smi", "topo", "-m").stdout).splitlines()
    ours = cli("paths").stdout.splitlines()
    count = sum(line.startswith("GPU") for line in theirs)
    assert count
    cells = [[line.split()[1 : count + 1] for line in lines[1 : count + 1]] for lines in (ours, theirs)]
    assert cells[0] == cells[1]
    (cuda,) = sysdetect.enum_dev_type("cuda")
    assert cuda.problems == ()
    up = re.findall(r"Link \d+: [\d.]+ GB/s", run("nvidia-smi", "nvlink", "--status", status=None).stdout)
    assert sum(link.count for device in cuda.devices for link in device.links or ()) == len(up)


def test_a_rank_allocates_on_its_planned_card(system):
    needs("torch")
    code = "import torch; torch.ones(9, device='cuda'); print(torch.cuda.get_device_properties(0).uuid)"
    ranks = system.device_types["cuda"].count
    for share in system.plan(ranks).ranks:
        text = run(*COMMAND, "run", "--rank", share.rank, "--ranks", ranks, sys.executable, "-c", code).stdout
        assert [device.uuid for device in system.device_types["cuda"].devices].index(
            f"GPU-{text.strip()}"
        ) == share.rank


@pytest.mark.parametrize(
    "launcher", ["mpiexec -n 2", "torchrun --master-addr=127.0.0.1 --nproc-per-node=2 --no-python"]
)
def test_pytorch_has_its_device_cores_and_threads(system, gpu, launcher, monkeypatch):
    needs("torch")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    code = """import json, os, torch
uuid = str(torch.cuda.get_device_properties(torch.ones(9, device="cuda").device).uuid)
os.write(1, json.dumps([sorted(os.sched_getaffinity(0)), torch.get_num_threads(), uuid]).encode() + b"\\n")"""
    text = run(*launcher.split(), *COMMAND, "run", "--", sys.executable, "-c", code).stdout
    expected = [[list(share.cpus), share.core_count, gpu.uuid[4:]] for share in system.plan(2).ranks]
    print(launcher, text)
    assert sorted(map(json.loads, text.splitlines())) == sorted(expected)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_example_of_bind_trains_under_torchrun(system, ranks, monkeypatch):
    needs("torch")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    torchrun = ("torchrun", "--master-addr=127.0.0.1", f"--nproc-per-node={ranks}")
    lines = sorted(
        re.findall("^rank .*", run(*torchrun, ROOT / "examples/torch_bind.py").stdout, re.MULTILINE)
    )
    print(*lines, sep="\n")
    for share, line in zip(system.plan(ranks).ranks, lines, strict=True):
        index = share.rank % system.device_types["cuda"].count
        place = f"CPUs {format_cpu_list(share.cpus)}, {share.threads} threads, cuda:{index}"
        assert line == f"rank {share.rank}: {place}, loss 0.000"


@pytest.mark.parametrize(
    ("before", "mask"), [("torch.cuda.device_count()", "-1"), ("torch.cuda.init()", "None")]
)
def test_bind_knows_whether_cuda_has_started(before, mask):
    needs("torch")
    code = f"""import os, sysdetect, torch
{before}
sysdetect.bind(gpus_per_rank=0)
print(os.getenv("CUDA_VISIBLE_DEVICES"), torch.cuda.is_available())"""
    unmasked = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    assert python(code, env=unmasked).stdout.split() == [mask, str(mask == "None")]


def test_sixteen_ranks_start_the_driver_as_often_as_one(tmp_path):
    def starts(count):
        (folder := tmp_path / str(count)).mkdir(mode=0o700)
        traced = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{folder}/loader", "XDG_RUNTIME_DIR": str(folder)}
        commands = [(*COMMAND, "run", f"--rank={rank}", f"--ranks={count}", "true") for rank in range(count)]
        ranks = [subprocess.Popen(command, env=os.environ | traced) for command in commands]
        assert [rank.wait() for rank in ranks] == [0] * count
        logs = (path.read_text() for path in folder.glob("loader.*"))
        return sum(bool(re.search(r"calling init: \S*libcuda\.so", log)) for log in logs)

    # CUDA, NVML and OpenCL each load it in a probe of their own.
    assert 0 < starts(16) == starts(1) <= 3


def test_an_allocation_shows_in_free_memory_and_in_no_difference(system, gpu):
    needs("torch")
    code = "import torch; held = torch.ones(1 << 30, device='cuda'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as program:
        program.stdout.readline()
        during = sysdetect.detect()
        query = ("nvidia-smi", f"--id={gpu.uuid}", "--query-gpu=memory.free", "--format=csv,noheader,nounits")
        theirs = int(run(*query).stdout)
        pids = run(
            "nvidia-smi", f"--id={gpu.uuid}", "--query-compute-apps=pid", "--format=csv,noheader"
        ).stdout
        program.communicate(b"\n")
    free = during.device_types["cuda"].devices[0].free_memory
    assert free / 2**20 == pytest.approx(theirs, abs=2)
    assert gpu.free_memory - free > 4 << 30
    assert during.device_types["cuda"].devices[0].process_ids == tuple(sorted(set(map(int, pids.split()))))
    assert system.diff(during) == during.diff(system) == ()


def test_the_readmes_example_prints_each_gpu_once():
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    names = run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").stdout.splitlines()
    lines = python(example).stdout.splitlines()
    assert len(lines) == len(names)
    assert all(line.startswith(name) for line, name in zip(sorted(lines), sorted(names), strict=True))


def test_a_mask_hides_the_gpu_in_all_its_views(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert sysdetect.detect().gpus == ()
    cli("select", "kind=gpu", status=1)


@pytest.mark.parametrize(
    "options",
    [
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_90a,code=compute_90a",
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_89,code=sm_89 -gencode=arch=compute_100,code=sm_100",
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80",
        "-gencode=arch=compute_75,code=compute_75",
        "-gencode=arch=compute_100,code=compute_100",
        "-gencode=arch=compute_80,code=sm_90",
        "-gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_90,code=sm_90 -Xfatbin=-compress-all",
        "-rdc=true -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80",
        "-rdc=true -gencode=arch=compute_80,code=sm_80",
        "-rdc=true -gencode=arch=compute_80,code=compute_80",
    ],
)
def test_a_build_fares_as_fit_says(options, system):
    path = nvcc(*options.split())

    def runs(**variables):
        return (
            run(path, env=os.environ | {"CUDA_CACHE_DISABLE": "1"} | variables, status=None).returncode == 0
        )

    outcome = "native" if runs(CUDA_DISABLE_PTX_JIT="1") else "jit" if runs() else "none"
    print(f"{outcome}: {options}")
    assert system.fit(path)[0].verdict == outcome


def test_fit_reads_the_targets_that_pytorch_lists(system):
    needs("torch")
    listed = python("import torch; print(*torch.cuda.get_arch_list())").stdout.split()
    fit = system.fit("torch")[0]
    assert fit.verdict == "native"
    assert set(listed) <= set(fit.targets)
