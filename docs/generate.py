"""Rewrites the generated part of each page, which is all that follows its marker, and the pictures."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sysdetect import (
    Accelerator,
    Cache,
    Core,
    CoreKind,
    Cpu,
    CpuPlace,
    Device,
    DevicePath,
    DeviceType,
    Link,
    Machine,
    NetworkAdapter,
    NumaNode,
    PciCard,
    PcieLink,
    Peripheral,
    Plan,
    Share,
    Socket,
)
from sysdetect._core.base.record import Record, keys_of, type_name
from sysdetect.plugin import Claim, HwlocBackend, LinkKind
from sysdetect_cuda import CudaDevice
from sysdetect_level_zero import LevelZeroDevice
from sysdetect_net import Adapter
from sysdetect_npu import NpuDevice
from sysdetect_opencl import OpenCLDevice
from sysdetect_rocm import RocmDevice
from sysdetect_vulkan import MemoryHeap, VulkanDevice

MARKER = "<!-- generated -->\n"
RECORDS: list[type[Record]] = [
    *(DeviceType, Device, Cpu, Socket, Core, CoreKind, Cache, NumaNode),
    *(Peripheral, PcieLink, Accelerator, Link, CudaDevice, RocmDevice, LevelZeroDevice, OpenCLDevice),
    *(VulkanDevice, MemoryHeap, NpuDevice, NetworkAdapter, Adapter),
    *(Machine, PciCard, DevicePath, CpuPlace, Plan, Share, Claim, HwlocBackend, LinkKind),
]


def attribute_tables() -> Iterator[str]:
    for record in RECORDS:
        base = record.__bases__[0]
        inherits = "" if base is Record else f" It also has the attributes of `{base.__name__}`."
        yield from ("", f"## {record.__name__}", "", f"{record.__doc__}{inherits}", "")
        yield from ("| Name | Type | Unit | Scope | Meaning |", "|---|---|---|---|---|")
        for key in keys_of(record).values():
            if key.owner is record:
                scope = "derived" if key.derived else "" if key.scope == "hardware" else key.scope
                type_text = type_name(key.type).replace("|", "\\|")
                yield f"| `{key.name}` | `{type_text}` | {key.unit or ''} | {scope} | {key.meaning} |"


def papi_table() -> Iterator[str]:
    yield from ("", "| PAPI | sysdetect |", "|---|---|")
    for record in (Cpu, CudaDevice, RocmDevice):
        for key in keys_of(record).values():
            for index, name in enumerate(key.papi):
                ours = f"{record.__name__}.{key.name}"
                if key.name == "numa_nodes":
                    yield f"| `{name}` | derived from `{ours}` |"
                else:
                    yield f"| `{name}` | `{ours}{f'[{index}]' if key.papi[1:] else ''}` |"


def draw(subcommand: str) -> str:
    command = [sys.executable, "-m", "sysdetect", "--from", "sample:gpu-server", subcommand, "--output", "-"]
    return subprocess.check_output(command, text=True)


def pages() -> dict[Path, str]:
    parts = {"attributes.md": attribute_tables(), "papi.md": papi_table()}
    paths = {Path(__file__).with_name(name): lines for name, lines in parts.items()}
    texts = {
        path: path.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"
        for path, lines in paths.items()
    }
    return texts | {Path(__file__).with_name(f"{name}.svg"): draw(name) for name in ("topology", "roofline")}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
