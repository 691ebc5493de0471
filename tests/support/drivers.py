"""Building the stand-in drivers, and filling the tables that they answer from."""

import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

from . import DATA, SCRATCH, program, require, run

H200 = json.loads((DATA / "h200-driver.json").read_text())
CUDA, NVML = "libcuda.so.1", "libnvidia-ml.so.1"


@cache
def build(source, *flags):
    library = Path(tempfile.mkdtemp(dir=SCRATCH), "standin.so")
    run(program("cc", "gcc"), "-shared", "-fPIC", "-o", library, Path(__file__).parent / source, *flags)
    return library


def require_header(header, package):
    require(Path("/usr/include", header).exists(), f"{header} ({package})")


def write_table(path, table):
    path.write_text("".join(f"{key}={value}\n" for key, value in table.items() if value is not None))
    return str(path)


def uuid_of(number):
    return f"{number:x}{H200['nvml']['nvmlDeviceGetUUID'][5:]}"


def h200(number, **changes):
    """The recorded card as the table's device `number`, with a UUID and PCI slot of its own."""
    answers = {name: value for name, value in H200.items() if name.startswith("cuDevice")}
    answers |= {
        f"attribute.{key}": row.get("value") for key, row in answers.pop("cuDeviceGetAttribute").items()
    }
    for name, value in H200["nvml"].items():
        answers[name] = " ".join(map(str, value)) if isinstance(value, list) else value
        if isinstance(value, dict):
            answers[name] = value.get("total")
    answers |= {
        "nvmlDeviceGetMemoryInfo.free": H200["nvml"]["nvmlDeviceGetMemoryInfo"]["free"],
        "cuDeviceGetUuid_v2": uuid_of(number).replace("-", ""),
        "nvmlDeviceGetUUID": f"GPU-{uuid_of(number)}",
        "cuDeviceGetPCIBusId": f"0000:00:{6 + number:02X}.0",
        "nvmlDeviceGetPciInfo_v3": f"00000000:00:{6 + number:02X}.0",
    }
    return {f"{number}.{name}": value for name, value in (answers | changes).items()}


def nvidia_answers(cards=1):
    return {
        "order": "0123456789abcdef"[:cards],
        "nvmlDeviceGetCount": cards,
        "cuDriverGetVersion": H200["cuDriverGetVersion"],
        **{name: value for name, value in H200["nvml"].items() if name.startswith("nvmlSystem")},
        **{key: value for number in range(cards) for key, value in h200(number).items()},
    }


def install_nvidia(folder, monkeypatch, table=None, cards=1, libraries=(CUDA, NVML)):
    """Returns the log, in which each initialisation leaves its name and process id."""
    for name in libraries:
        shutil.copy(build("nvidia.c"), folder / name)
    answers = {"log": folder / "log", **nvidia_answers(cards)}
    monkeypatch.setenv("NVIDIA_STANDIN", write_table(folder / "nvidia.table", answers | (table or {})))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return folder / "log"


def install_hsa(folder, monkeypatch, table=None, gpus=1, with_hip=False):
    """The GPUs are those of `trees.kfd`."""
    require_header("hsa/hsa.h", "libhsa-runtime-dev")
    (versions := SCRATCH / "versions").write_text("ROCR_1 { global: hsa_*; };")
    shutil.copy(build("hsa.c", f"-Wl,--version-script={versions}"), folder / "libhsa-runtime64.so.1")
    if with_hip:
        require_header("hip/hip_runtime_api.h", "libamdhip64-dev")
        shutil.copy(build("hsa.c", "-DWITH_HIP"), folder / "libamdhip64.so.6")
    answers = {"log": folder / "log", "order": "123456789"[:gpus]}
    for number in range(1, max(gpus, 1) + 1):
        agent = {"target": "gfx90a", "product": "AMD Instinct MI210", "uuid": f"GPU-abc{number}000000000000"}
        agent |= {"location": number << 8, "bus_width": 4096, "memory_mhz": 1600}
        answers |= {f"{number}.{name}": value for name, value in agent.items()}
    monkeypatch.setenv("HSA_STANDIN", write_table(folder / "hsa.table", answers | (table or {})))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return folder / "log"


def install_vulkan(folder, monkeypatch, *devices, **table):
    require_header("vulkan/vulkan_core.h", "libvulkan-dev")
    shutil.copy(build("vulkan.c"), folder / "libvulkan.so.1")
    table |= {f"{n}.{key}": value for n, device in enumerate(devices) for key, value in device.items()}
    monkeypatch.setenv("VULKAN_STANDIN", write_table(folder / "vk", table | {"count": len(devices)}))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))


def logged_processes(log, function):
    lines = log.read_text().splitlines() if log.exists() else []
    return [int(line.split()[1]) for line in lines if line.startswith(f"{function} ")]


def is_running(process):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{process}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
