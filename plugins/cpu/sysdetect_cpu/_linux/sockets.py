"""Sockets. What the kernel calls a package is a cluster on many Arm chips, and a core on POWER partitions."""

import re

from sysdetect import Core, CoreKind, NumaNode, Socket
from sysdetect.plugin import Host

from .._arm import Design
from .cpuinfo import CpuInfo

# It has no link to a second socket, and shows each of its four memory groups as a package.
_A64FX = Design(0x46, 0x001)
_ACPI_TABLES = "/sys/firmware/acpi/tables"
_MOST_CORES_IN_A_CLUSTER = 8
# From this release on, arm64 and RISC-V take only a device tree's sockets for packages.
_FIRST_KERNEL_WITH_SOCKETS = 6


def sockets_of(
    host: Host,
    packages: list[Socket],
    cpuinfo: CpuInfo,
    cores: list[Core],
    kinds: list[CoreKind],
    nodes: list[NumaNode],
) -> list[Socket]:
    """Derive the sockets from the kernel's packages. The list is empty where the files cannot tell."""
    if len(packages) < 2:
        return packages
    if "timebase" in cpuinfo.fields and len(packages) == len(cores) and packages[0].id is None:
        host.report(
            "sockets are unknown: in this POWER partition, the kernel calls each core a package",
            explains="*socket*",
        )
        return []
    if len(packages) == len(cores) and "control_d" in (host.read("/proc/xen/capabilities") or ""):
        host.report(
            "sockets are unknown: in Xen's control domain, the kernel calls each CPU a package",
            explains="*socket*",
        )
        return []
    if cpuinfo.is_arm or cpuinfo.is_riscv:
        return _tell_sockets_from_clusters(host, packages, cpuinfo, kinds, nodes)
    return packages


def _tell_sockets_from_clusters(
    host: Host, packages: list[Socket], cpuinfo: CpuInfo, kinds: list[CoreKind], nodes: list[NumaNode]
) -> list[Socket]:
    """On Arm and RISC-V, a package may be a socket, a cluster of cores or a NUMA node."""
    as_one = [Socket(cpus=tuple(sorted(cpu for package in packages for cpu in package.cpus)))]
    if cpuinfo.is_arm and cpuinfo.identity()["name"] == _A64FX.name:
        return as_one
    if _are_nodes(host, packages, nodes, cpuinfo):
        host.report("sockets are unknown: this kernel may call each NUMA node a package", explains="*socket*")
        return []
    if not _may_be_clusters(packages, nodes):
        return packages
    nodes_with_cpus = [node for node in nodes if node.cpus]
    if len(kinds) == 1 and _kernel_tells_sockets(host, cpuinfo):
        return packages
    # Sockets of one machine hold equal chips, and a machine with several has firmware tables.
    has_tables = host.exists("/sys/firmware/acpi") or host.exists("/sys/class/dmi/id/sys_vendor")
    if len(nodes_with_cpus) <= 1 and (len(kinds) > 1 or not has_tables):
        return as_one
    host.report(
        "sockets are unknown: this kernel's packages may be the clusters of one chip", explains="*socket*"
    )
    return []


def _are_nodes(host: Host, packages: list[Socket], nodes: list[NumaNode], cpuinfo: CpuInfo) -> bool:
    """Check whether the packages are just NUMA nodes, whose numbers stand in if firmware has no sockets."""
    if {(p.id, p.cpus) for p in packages} != {(node.id, node.cpus) for node in nodes if node.cpus}:
        return False
    if cpuinfo.is_riscv:  # Its kernels have ignored the table.
        return True
    # Containers hide all tables.
    return host.exists(f"{_ACPI_TABLES}/APIC") and not host.exists(f"{_ACPI_TABLES}/PPTT")


def _may_be_clusters(packages: list[Socket], nodes: list[NumaNode]) -> bool:
    """Check whether the packages look like clusters: all are small, and some share their memory."""
    node_of = {cpu: node.id for node in nodes for cpu in node.cpus}
    are_small = all(len(package.cpus) <= _MOST_CORES_IN_A_CLUSTER for package in packages)
    return are_small and len({node_of.get(package.cpus[0]) for package in packages}) < len(packages)


def _kernel_tells_sockets(host: Host, cpuinfo: CpuInfo) -> bool:
    major = re.match(r"\d{1,3}", host.read("/proc/sys/kernel/osrelease") or "")
    is_64_bit = cpuinfo.identity()["architecture"] in ("aarch64", "riscv64")
    return is_64_bit and major is not None and int(major[0]) >= _FIRST_KERNEL_WITH_SOCKETS
