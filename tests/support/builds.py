"""Binaries with GPU code: built by the real compilers, or packed from headers alone."""

import re
import shutil
import struct
import sysconfig
import tempfile
from pathlib import Path

from sysdetect import DeviceType, Machine, Status, System
from sysdetect.testing import write_tree
from sysdetect_cuda import CudaDevice
from sysdetect_rocm import RocmDevice

from . import SCRATCH, program, require, run

CUDA_BIN = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")
CUDA_SOURCE = """
#include <stdio.h>
__global__ void answer(int *out) { *out = 42; }
int main() {
    int *on_gpu, value = 0;
    cudaMalloc(&on_gpu, sizeof value);
    answer<<<1, 1>>>(on_gpu);
    puts(cudaGetErrorName(cudaGetLastError()));
    cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost);
    return value != 42;
}
"""
# Without HIP's headers, the compiler wants the launch function declared.
_HIP_SOURCE = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
__attribute__((global)) void answer(int *out) { *out = 42; }
"""
_KINDS = {"compute": 1, "sm": 2, "lto": 8, "other": 64}


def new_folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


def cuda_tool(name):
    path = shutil.which(name, path=CUDA_BIN) or shutil.which(name)
    require(path, f"{name} (the tools group)")
    return path


def nvcc(*options, source=CUDA_SOURCE):
    folder = new_folder()
    (folder / "answer.cu").write_text(source)
    run(cuda_tool("nvcc"), f"-L{CUDA_BIN.parent}/lib", *options, "answer.cu", "-o", "answer", cwd=folder)
    return folder / "answer"


def targets_by_cuobjdump(path):
    """Its listings of files omit the suffix f, which the plain one has."""
    listing = run(cuda_tool("cuobjdump"), "-all", path).stdout
    entries = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", listing)
    return {f"{'sm' if kind == 'elf' else 'compute'}_{target}" for kind, target in entries}


def hip_object(*options):
    folder = new_folder()
    (folder / "answer.hip").write_text(_HIP_SOURCE)
    alone = ("-nogpuinc", "-nogpulib", "-fPIC", "-mcode-object-version=6")
    run(program("clang-19", "clang-19"), *alone, *options, "-c", "answer.hip", cwd=folder)
    return folder / "answer.o"


def targets_by_bundler(path):
    bundle = new_folder() / "bundle"
    run("objcopy", "-O", "binary", "--only-section=.hip_fatbin", path, bundle)
    bundler = program("clang-offload-bundler-19", "clang-tools-19")
    entries = run(bundler, "--list", "--type=bc", f"--input={bundle}").stdout.split()
    return {entry.partition("--")[2] for entry in entries if not entry.startswith("host")}


def cuda_unit(targets, *, ptx_version=(8, 0)):
    """One source file's headers, for targets such as "sm_90a compute_90"."""
    body = b""
    for kind, number, suffix in re.findall(r"([a-z]+)_(\d+)([af]?)", targets):
        major, minor = ptx_version if kind == "compute" else (1, 7)
        flags = {"": 0, "a": 0x100000, "f": 0x200000}[suffix]
        body += struct.pack("<H2xIQ8xHHI8xQ16x", _KINDS[kind], 64, 16, minor, major, int(number), flags)
        body += b".text.f .entry f"
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def hip_bundle(targets):
    names = [b"host-x86_64-unknown-linux-gnu-"]
    names += [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets.split()]
    start = 32 + sum(24 + len(name) for name in names)
    entries = b"".join(struct.pack("<QQQ", start, 4, len(name)) + name for name in names)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + entries + b"code"


def linked(sections, *options, compiler="gcc"):
    """A shared library that holds these sections; with -c, an object file."""
    folder, source = new_folder(), ""
    for number, (name, data) in enumerate(sections.items()):
        (folder / f"{number}.bin").write_bytes(data)
        source += f'.section {name},"a"\n.incbin "{number}.bin"\n'
    (folder / "code.s").write_text(source)
    run(program(compiler, compiler), "-shared", "-nostdlib", "code.s", *options, "-o", "code.so", cwd=folder)
    return folder / "code.so"


def cuda_library(*units, **options):
    return linked({".nv_fatbin": b"".join(cuda_unit(unit, **options) for unit in units)})


def install(site, name, files, version="1.0"):
    """Install a package, whose files are texts or copies of binaries."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    write_tree(site, {f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"})
    for path, content in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(content.read_bytes() if isinstance(content, Path) else content.encode())
    (site / info / "RECORD").write_text("".join(f"{p},,{(site / p).stat().st_size}\n" for p in files))


def system_of(name, *devices):
    handle = DeviceType(name=name, count=len(devices), status=Status.OK, message="", devices=devices)
    return System(host=Machine(os="Linux"), device_types={name: handle})


def nvidia(capability, cuda_version="13.5"):
    pair = capability and tuple(map(int, capability.split(".")))
    return system_of("cuda", CudaDevice(kind="gpu", compute_capability=pair, cuda_version=cuda_version))


def amd(target, target_id=None):
    return system_of("rocm", RocmDevice(kind="gpu", gfx_target=target, target_id=target_id))


def fit_of(system, subject, **options):
    (fit,) = system.fit(subject, **options)
    return fit
