"""The package's samples, as the real plugins detect them on made-up files and stand-in drivers.

`python -m support.samples`, run in tests/, writes them anew.
"""

import re
import tempfile
from pathlib import Path

import attrs
import pytest

import sysdetect
from sysdetect._formats.snapshots.document import to_json
from sysdetect.testing import write_tree

from . import ROOT, SCRATCH, adapters, detect_live, level_zero, trees
from .drivers import h200, install_hsa, install_nvidia

FOLDER = ROOT / "sysdetect/_samples"
_TYPES = ("cpu", "cuda", "level_zero", "net", "npu", "rocm")
_GPU_BUSES = range(0x10, 0x90, 0x10)
_AVX2 = "fpu lm mmx sse sse2 pni ssse3 sse4_1 sse4_2 popcnt cx16 lahf_lm aes pclmulqdq avx f16c fma avx2"
_AVX2 += (
    " bmi1 bmi2 abm movbe xsave xsavec xsaveopt rdrand rdseed adx clflushopt clwb sha_ni gfni vaes"
    " vpclmulqdq rdpid"
)
_AVX512 = f"{_AVX2} avx512f avx512cd avx512bw avx512dq avx512vl avx512ifma avx512vbmi avx512_vbmi2"
_AVX512 += " avx512_vnni avx512_bitalg avx512_vpopcntdq avx512_bf16 pku"
_GOLDEN_COVE = "cldemote movdir64b movdiri pdcm serialize waitpkg avx_vnni"
_XEON = f"{_AVX512} {_GOLDEN_COVE} avx512_fp16 amx_tile amx_bf16 amx_int8"
_EPYC = f"{_AVX512} sse4a clzero fsgsbase flush_l1d"


def _identity(cpus, vendor, family, model, name, flags):
    fields = {"vendor_id": vendor, "cpu family": family, "model": model, "model name": name, "stepping": 1}
    text = "".join(f"{key}\t: {value}\n" for key, value in (fields | {"flags": flags}).items())
    return {"/proc/cpuinfo": "\n".join(f"processor\t: {cpu}\n{text}" for cpu in cpus)}


def _clocks(cpus, base, top):
    megahertz = {"base_frequency": base, "cpuinfo_max_freq": top}
    return {
        f"{trees.CPUS}/cpu{n}/cpufreq/{name}": str(1000 * m) for n in cpus for name, m in megahertz.items()
    }


def _memory(locators, gibibytes, speed):
    fields = {"SIZE": gibibytes << 30, "TYPE": "DDR5", "DATA_WIDTH": 64, "CONFIGURED_SPEED_MTS": speed}
    lines = (
        f"E:MEMORY_DEVICE_{number}_{key}={value}"
        for number, locator in enumerate(locators)
        for key, value in (fields | {"SPEED_MTS": speed, "LOCATOR": locator}).items()
    )
    total = len(locators) * gibibytes << 20
    meminfo = f"MemTotal: {total} kB\nMemFree: {total // 2} kB\nMemAvailable: {total // 8 * 7} kB"
    return {"/run/udev/data/+dmi:id": "\n".join(lines), "/proc/meminfo": meminfo}


def _linux(product):
    kernel = {"ostype": "Linux", "osrelease": "6.8.0", "arch": "x86_64"}
    files = {f"/proc/sys/kernel/{name}": value for name, value in kernel.items()}
    files |= {f"/sys/kernel/mm/hugepages/hugepages-{size}kB/nr_hugepages": "0" for size in (2048, 1 << 20)}
    files["/etc/os-release"] = 'PRETTY_NAME="Ubuntu 24.04.2 LTS"'
    return files | {"/sys/class/dmi/id/product_name": product} | trees.cgroup_v2("/", {"cgroup.procs": "1"})


def _two_sockets(own_caches, l3_size, cores_per_l3, channels):
    """64 cores of two threads, with a NUMA node for each socket and 64 GiB on each channel."""
    cores = [[number, number + 64] for number in range(64)]
    caches = [(*cache, core) for cache in own_caches for core in cores]
    groups = (cores[first : first + cores_per_l3] for first in range(0, 64, cores_per_l3))
    caches += [(3, "Unified", l3_size, [cpu for core in group for cpu in core]) for group in groups]
    sockets = [cores[:32], cores[32:]]
    nodes = {number: [cpu for core in socket for cpu in core] for number, socket in enumerate(sockets)}
    files = trees.machine(sockets, caches, nodes, memory_kib=2 * channels * 64 << 20)
    slots = [f"P{socket} CHANNEL {chr(65 + channel)}" for socket in (0, 1) for channel in range(channels)]
    return files | _memory(slots, 64, 4800)


def _gpus_beside_adapters(ids, driver, kind, layer):
    """Eight PCIe switches, four on each socket, each with a GPU and an adapter."""
    files = adapters.adapter(0xA0, "Ethernet", 25, ids="8086:159b", driver="ice")
    near = ("0-31,64-95", "32-63,96-127")
    for number, bus in enumerate(_GPU_BUSES):
        above = (f"0000:00:1e.{number}", adapters.address(bus - 1))
        files |= trees.on_bus(above[0], **adapters.link())
        files |= trees.on_bus(*above, vendor="0x1000", **adapters.link())
        files |= adapters.function(bus, ids, driver, kind=kind, node=number // 4, above=above)
        own = adapters.adapter(bus + 1, layer, 400, node=number // 4, above=above)
        names = {f"hca{bus + 1}f0": f"mlx5_{number}", f"eth{bus + 1}f0": f"eth{number + 1}"}
        files |= {_renamed(path, names): text for path, text in own.items()}
    nodes = {path: int(text) for path, text in files.items() if path.endswith("/numa_node")}
    files |= {path.replace("numa_node", "local_cpulist"): near[node] for path, node in nodes.items()}
    return {
        _own_bridge(_renamed(path, {f"eth{0xA0}f0": "eth0"})): _own_bridge(to) for path, to in files.items()
    }


def _own_bridge(path):
    """Put each switch below a host bridge of its own."""
    return type(path)(re.sub(r"pci0000:00(?=/0000:00:1e\.(\d))", r"pci0000:\1e", str(path)))


def _renamed(path, names):
    return "/".join(names.get(part, part) for part in path.split("/"))


def _nvidia_card(number, bus, **changes):
    uuid = f"{number + 1:08x}-0000-4000-8000-{bus:012x}"
    own = {"cuDeviceGetUuid_v2": uuid.replace("-", ""), "nvmlDeviceGetUUID": f"GPU-{uuid}"}
    own |= {
        "cuDeviceGetPCIBusId": adapters.address(bus),
        "nvmlDeviceGetPciInfo_v3": f"0000{adapters.address(bus)}",
    }
    own |= {"nvmlDeviceGetMinorNumber": number, "nvmlDeviceGetCpuAffinity(1)": None}
    return h200(number, **own | changes)


def _gpu_server(folder, monkeypatch):
    files = _two_sockets(
        [(1, "Data", "48K"), (1, "Instruction", "32K"), (2, "Unified", "2048K")], "61440K", 32, 8
    )
    files |= _identity(range(128), "GenuineIntel", 6, 143, "Intel(R) Xeon(R) Platinum 8462Y+", _XEON)
    files |= _clocks(range(128), 2800, 4100) | _linux("Made-up GPU server")
    files |= _gpus_beside_adapters("10de:2335", "nvidia", "0x030200", "InfiniBand")
    files |= dict.fromkeys(("/dev/nvidiactl", *(f"/dev/nvidia{number}" for number in range(8))), "")
    # Eighteen links of the fourth generation, all to NVSwitches.
    answers = {"State": 1, "Version": 6, "RemoteDeviceType": 2}
    links = {f"nvmlDeviceGetNvLink{name}({n})": value for name, value in answers.items() for n in range(18)}
    table = adapters.joined(*(_nvidia_card(number, bus, **links) for number, bus in enumerate(_GPU_BUSES)))
    install_nvidia(folder, monkeypatch, table, cards=8)
    return files, ["cuda"]


def _amd_server(folder, monkeypatch):
    files = _two_sockets(
        [(1, "Data", "32K"), (1, "Instruction", "32K"), (2, "Unified", "1024K")], "32768K", 4, 12
    )
    files |= _identity(range(128), "AuthenticAMD", 25, 17, "AMD EPYC 9354 32-Core Processor", _EPYC)
    files |= _clocks(range(128), 3250, 3800) | _linux("Made-up AMD server")
    files |= _gpus_beside_adapters("1002:74a1", "amdgpu", "0x120000", "RoCE")
    mi300x = {
        "gfx_target_version": 90402,
        "device_id": 0x74A1,
        "simd_count": 1216,
        "num_xcc": 8,
        "hive_id": 1,
    }
    files |= trees.kfd(
        *(mi300x | {"max_engine_clk_fcompute": 2100, "location_id": b << 8} for b in _GPU_BUSES)
    )
    files["/sys/module/amdgpu/version"], table = "6.10.5", {}
    for node, bus in enumerate(_GPU_BUSES, 1):
        own = f"/sys/class/kfd/kfd/topology/nodes/{node}"
        files[f"{own}/mem_banks/0/properties"] = (
            f"heap_type 1\nsize_in_bytes {192 << 30}\nwidth 8192\nmem_clk_max 1300"
        )
        for number, peer in enumerate(sorted({*range(1, 9)} - {node}), 1):
            link = f"type 11\nnode_from {node}\nnode_to {peer}\nweight 15\nmax_bandwidth 64000"
            files[f"{own}/io_links/{number}/properties"] = f"{link}\nmin_bandwidth 64000"
        agent = {"target": "gfx942", "product": "AMD Instinct MI300X", "location": bus << 8}
        table |= {
            f"{node}.{key}": value for key, value in (agent | {"bus_width": 8192, "memory_mhz": 1300}).items()
        }
    write_tree(folder, {"/.info/version": "6.4.1-83", "/lib/README": ""})
    install_hsa(
        folder / "lib", monkeypatch, table | {"cus": 304, "megahertz": 2100, "memory": 192 << 30}, gpus=8
    )
    return files, ["rocm"]


def _laptop(folder, monkeypatch):
    """Six P-cores, eight E-cores, and two low-power ones outside the L3."""
    big, small = [[n, n + 1] for n in range(0, 12, 2)], [[n] for n in range(12, 22)]
    caches = [(1, "Data", "48K" if core in big else "32K", core) for core in big + small]
    caches += [(1, "Instruction", "64K", core) for core in big + small]
    caches += [(2, "Unified", "2048K", cpus) for cpus in (*big, range(12, 16), range(16, 20), range(20, 22))]
    files = trees.machine(
        [big + small], [*caches, (3, "Unified", "24576K", range(20))], {0: range(22)}, 32 << 20
    )
    files |= _identity(
        range(22), "GenuineIntel", 6, 170, "Intel(R) Core(TM) Ultra 7 155H", f"{_AVX2} {_GOLDEN_COVE} pku"
    )
    files |= _clocks(range(12), 1400, 4800) | _clocks(range(12, 20), 900, 3800) | _clocks((20, 21), 700, 2500)
    files |= {"/sys/devices/cpu_core/cpus": "0-11", "/sys/devices/cpu_atom/cpus": "12-21"}
    files |= _memory([f"Controller{number}-ChannelA-DIMM0" for number in (0, 1)], 16, 5600) | _linux(
        "Made-up laptop"
    )
    for address, device, kind, driver in (
        ("02", "0x7d55", "0x030000", "i915"),
        ("0b", "0x7d1d", "0x120000", "intel_vpu"),
    ):
        files |= trees.on_bus(f"0000:00:{address}.0", vendor="0x8086", device=device, **{"class": kind})
        files[f"/sys/devices/pci0000:00/0000:00:{address}.0/driver"] = Path(
            f"../../../bus/pci/drivers/{driver}"
        )
    files |= trees.port("accel", "accel0", "0000:00:0b.0") | adapters.gpu(
        1, "10de:28a0", pcie=adapters.link(4, 8)
    )
    cards = [path.removesuffix("/vendor") for path in files if path.endswith("/vendor")]
    files |= {f"{card}/local_cpulist": "0-21" for card in cards}
    files |= dict.fromkeys(("/dev/accel/accel0", "/dev/nvidiactl", "/dev/nvidia0"), "")

    name, size = "NVIDIA GeForce RTX 4060 Laptop GPU", 8 << 30
    numbers = {
        13: 1890_000,
        16: 24,
        36: 8001_000,
        37: 128,
        38: 32 << 20,
        39: 1536,
        32: 0,
        75: 8,
        76: 9,
        87: 64,
    }
    numbers |= {81: 100 << 10, 97: 99 << 10, 106: 24}
    geforce = {key.removeprefix("0."): None for key in h200(0) if key.startswith("0.nvml")}
    geforce |= {f"attribute.{number}": value for number, value in numbers.items()}
    geforce |= {"cuDeviceGetName": name, "nvmlDeviceGetName": name, "cuDeviceTotalMem_v2": size}
    geforce |= {"nvmlDeviceGetMemoryInfo": size, "nvmlDeviceGetMemoryInfo.free": size // 8 * 7}
    for key in ("nvmlDeviceGetUUID", "nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetMinorNumber"):
        geforce.pop(key, None)
    install_nvidia(folder, monkeypatch, _nvidia_card(0, 1, **geforce))
    arc = {"name": "Intel(R) Arc(TM) Graphics", "deviceId": 0x7D55, "coreClockRate": 2250, "numTotalEUs": 128}
    arc |= {"numSubslicesPerSlice": 8, "numThreadsPerEU": 8, "physicalEUSimdWidth": 8, "totalSize": 28 << 30}
    level_zero.install(folder, monkeypatch, level_zero.UHD_770 | arc)
    return files, ["cuda", "level_zero"]


MAKERS = {"gpu-server": _gpu_server, "amd-server": _amd_server, "laptop": _laptop}


def make_sample(name):
    """Files give all that they can, as a live detection would take this process's own limits."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    with pytest.MonkeyPatch.context() as monkeypatch:
        files, driven_types = MAKERS[name](folder, monkeypatch)
        root = write_tree(folder / "root", files)
        system, driven = sysdetect.detect(sysroot=root), detect_live(root, *driven_types)
    handles = {name: (system.device_types | driven.device_types)[name] for name in _TYPES}
    host = attrs.evolve(system.host, hostname=name, origin="sample")
    return to_json(attrs.evolve(system, host=host, device_types=handles))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for each in MAKERS:
        (FOLDER / f"{each}.json").write_text(make_sample(each))
