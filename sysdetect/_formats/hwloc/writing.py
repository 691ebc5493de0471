"""Any system as hwloc's XML of version 2.0, which hwloc 2 and 3 both load."""

from ..._core.base.errors import NoDeviceError
from ..._core.detection.registry import usable_plugins
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Accelerator, NetworkAdapter, Peripheral
from ..._queries.completeness import require_all
from ..._queries.join import cpu_of, cpus_near, place_of
from ..._system import System, devices_of
from .infos import OF_LIMITS, write_infos
from .objects import XmlObject
from .write_cpu import CpuTree
from .write_devices import DeviceTree

# hwloc's own parser wants each of these on its own line, and no comment.
_PREAMBLE = ('<?xml version="1.0" encoding="UTF-8"?>', '<!DOCTYPE topology SYSTEM "hwloc2.dtd">')


def to_xml(system: System, timeout: float) -> tuple[str, tuple[str, ...]]:
    """Give the text, and what hwloc's tree could not hold."""
    require_all(system, Cpu, Accelerator, NetworkAdapter)
    cpu, host, left_out = cpu_of(system), system.host, list[str]()
    if not cpu.online_cpus:
        raise NoDeviceError("hwloc's XML needs the machine's CPUs, and none are known")
    places = [*(host.pci_cards or ()), *(place_of(system, each) for each in devices_of(system, Peripheral))]
    tree = CpuTree(cpu, (cpus_near(system, place) for place in places), left_out)
    devices = DeviceTree(system, tree, usable_plugins(timeout), left_out)
    tree.root.infos = {
        "DMIProductName": host.product,
        "DMIBIOSVersion": host.bios_version,
        "OSName": host.os,
        "OSRelease": host.kernel,
        "HostName": host.hostname,
        "Architecture": cpu.architecture,
        "CPUModel": None if cpu.sockets else cpu.name,
        "ProcessName": "sysdetect",
    }
    for number, part in enumerate(tree.root.walk(), 1):
        part.attributes["gp_index"] = number
    if cpu.cpu_quota or cpu.memory_limit:
        tree.root.infos |= write_infos(cpu, OF_LIMITS)
        left_out.append("this process's CPU quota and memory limit")
    top = XmlObject("topology", version="2.0")
    top.children = [tree.root, *devices.tables(), *tree.tables()]
    return "\n".join([*_PREAMBLE, *top.lines(), ""]), tuple(dict.fromkeys(left_out))
