"""The processor's identity, and the hypervisor that it runs under."""

import os
import re
import sys
from collections.abc import Mapping

from sysdetect import CoreKind
from sysdetect.plugin import Host

from .._arm import Design
from .._microarchitecture import microarchitecture_of, power_generation
from .clocks import read_guest_clock
from .cpuinfo import CpuInfo, Identity
from .hypervisor import read_hypervisor
from .numbering import Numbering
from .topology import CPUS

_MACHINE = "/proc/sys/kernel/arch"
_FIRST_LITTLE_ENDIAN_POWER = 8
_OF_ONE_DESIGN = ("name", "vendor", "vendor_id", "model", "stepping")
# No chip with so few cores, of the time of those kernels, mixes designs.
_MOST_CORES_OF_ONE_CLUSTER = 4


def read_designs(host: Host, cpuinfo: CpuInfo, numbering: Numbering) -> dict[int, Design]:
    """Each Arm CPU's design: from /proc/cpuinfo, or where that cannot tell, from its own register."""
    if not cpuinfo.is_arm:
        return {}
    designs = cpuinfo.arm_designs()
    if designs and numbering.fits_cpuinfo:
        return designs
    paths = {cpu: f"{CPUS}/cpu{cpu}/regs/identification/midr_el1" for cpu in numbering.online}
    found = {cpu: host.parse(path, _parse_midr) for cpu, path in paths.items() if numbering.fits_folders}
    return {cpu: design for cpu, design in found.items() if design}


def read_identity(
    host: Host,
    cpuinfo: CpuInfo,
    kinds: tuple[CoreKind, ...],
    designs: Mapping[int, Design],
    numbering: Numbering,
) -> Identity:
    ranked = [designs[cpu] for kind in kinds for cpu in kind.cpus if cpu in designs]
    unplaced = sorted(
        cpuinfo.arm_designs().values(), key=lambda d: (d.speed_class or 0, d.part), reverse=True
    )
    distinct = list(dict.fromkeys(ranked or unplaced))
    identity = cpuinfo.identity(distinct[0] if distinct else None)
    identity["name"] = _name_chip(identity["name"], distinct, kinds)
    if (
        cpuinfo.is_arm
        and len(distinct) < 2
        and (
            (not ranked and _may_be_hybrid(kinds, distinct, len(numbering.online)))
            or _has_other_design_offline(host, numbering)
        )
    ):
        host.report(
            "the model is unknown: /proc/cpuinfo describes only some cores, and the others may differ",
            explains="name model stepping",
        )
        identity |= dict.fromkeys(_OF_ONE_DESIGN)
    elif cpuinfo.is_arm and not identity["name"]:
        host.report(
            "the model is unknown: /proc/cpuinfo gives no part number, as under some hypervisors",
            explains="name model stepping",
        )
    _fill_in_clocks(host, identity, cpuinfo, kinds, numbering)
    machine = _read_machine(host)
    identity["architecture"] = machine or identity.get("architecture")
    identity["virtualized"], identity["hypervisor"] = read_hypervisor(host, identity.get("virtualized"))
    identity["microarchitecture"] = _read_microarchitecture(host, cpuinfo, identity, machine)
    return identity


def _name_chip(stated: str | None, designs: list[Design], kinds: tuple[CoreKind, ...]) -> str | None:
    if designs:
        # The chip has no name but those of its cores.
        names = dict.fromkeys(design.name for design in designs)
        return None if None in names else " + ".join(filter(None, names))
    if len(kinds) > 1 and stated and stated in (kind.name for kind in kinds):
        return " + ".join(dict.fromkeys(kind.name for kind in kinds if kind.name))
    return stated


def _fill_in_clocks(
    host: Host, identity: Identity, cpuinfo: CpuInfo, kinds: tuple[CoreKind, ...], numbering: Numbering
) -> None:
    if kinds:
        identity["base_clock"] = kinds[0].base_clock or identity["base_clock"]
        identity["max_clock"] = kinds[0].max_clock
    if not identity["base_clock"]:
        identity["base_clock"] = read_guest_clock(host, numbering.online[0], cpuinfo.fields)


def _read_machine(host: Host) -> str | None:
    """Read the `uname -m` name. Before Linux 6.1 no file tells it, so a capture makes that file."""
    machine = host.read(_MACHINE)
    if sys.platform == "linux" and not machine:
        machine = (host.ask(_MACHINE, lambda: os.uname().machine.encode()) or b"").decode(errors="replace")
    return machine


def _read_microarchitecture(
    host: Host, cpuinfo: CpuInfo, identity: Identity, machine: str | None
) -> str | None:
    if not machine and power_generation(identity["name"] or "") >= _FIRST_LITTLE_ENDIAN_POWER:
        identity = identity | {"architecture": _read_power_family(host)}
    designs = [*cpuinfo.arm_designs().values()]
    if not designs and cpuinfo.is_arm and identity["vendor_id"]:
        designs = [Design(identity["vendor_id"], identity["model"] or 0)]
    return microarchitecture_of(host, identity, designs)


def _read_power_family(host: Host) -> str | None:
    """Tell ppc64 from ppc64le. The targets differ by byte order, of which /proc/cpuinfo says nothing."""
    # Red Hat and Debian name their kernels by it, and hwloc-gather-topology keeps uname's answer.
    texts = (
        host.read("/proc/sys/kernel/osrelease"),
        host.read("/proc/hwloc-nofile-info", omit=r"^(?!Architecture:).*\n?"),
    )
    match = re.search(r"(?:ppc|powerpc)64(le)?$", "\n".join(filter(None, texts)), re.MULTILINE)
    return f"ppc64{match[1] or ''}" if match else None


def _may_be_hybrid(kinds: tuple[CoreKind, ...], listed: list[Design], cpu_count: int) -> bool:
    has_clocks = any(kind.max_clock for kind in kinds)
    return len(kinds) > 1 or (not listed and not has_clocks and cpu_count > _MOST_CORES_OF_ONE_CLUSTER)


def _has_other_design_offline(host: Host, numbering: Numbering) -> bool:
    """Check whether an offline CPU has another design, as when a phone or board turns a cluster off."""
    if not numbering.offline:
        return False
    # Only the device tree still describes offline CPUs.
    ends = (numbering.online[0], numbering.offline[0], numbering.offline[-1])
    return len({host.read(f"{CPUS}/cpu{cpu}/of_node/compatible") for cpu in ends} - {None}) > 1


def _parse_midr(text: str) -> Design:
    register = int(text[:18], 16)
    return Design(register >> 24 & 0xFF, register >> 4 & 0xFFF)
