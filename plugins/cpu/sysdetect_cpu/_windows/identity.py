"""The processor's identity, and the hypervisor that it runs under."""

import re
from collections.abc import Sequence
from typing import Any

from sysdetect import CoreKind
from sysdetect.plugin import Host

from .._arm import VENDORS
from .._hypervisors import hypervisor_in, hypervisor_of_cloud
from .._microarchitecture import microarchitecture_of
from .._names import PAPI_VENDOR_IDS
from .details import Details
from .flags import flags_of, with_implied
from .kinds import design_of, read_midrs
from .records import CpuSet

# By IMAGE_FILE_MACHINE_*, and for systems without IsWow64Process2 by the identifier's first word.
_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "i686"}
_FIRST_WORDS = {"Intel64": "x86_64", "AMD64": "x86_64", "EM64T": "x86_64", "ARMv8": "aarch64"}
_ARM64_PROCESS = 12
_X86_IDENTIFIER = re.compile(r"Family (\d{1,4}) Model (\d{1,4}) Stepping (\d{1,4})\b")
_ARM_IDENTIFIER = re.compile(r"ARMv.* Family (\d)\b")


def read_identity(host: Host, details: Details, kinds: Sequence[CoreKind], online: CpuSet) -> dict[str, Any]:
    identifier = details.text("identifier") or ""
    architecture = _MACHINES.get(details.number("native_machine") or 0)
    architecture = architecture or _FIRST_WORDS.get(identifier.partition(" ")[0])
    hypervisor = _read_hypervisor(details)
    identity: dict[str, Any] = {
        "name": details.text("name"),
        "vendor": details.text("vendor"),
        "architecture": architecture,
        "flags": _read_flags(host, details, architecture),
        "base_clock": kinds[0].base_clock if kinds else None,
        # A guest can be given any names, so none proves bare metal.
        "virtualized": True if hypervisor else None,
        "hypervisor": hypervisor,
    }
    if architecture != "aarch64":
        identity |= _x86(identifier, details.text("vendor")) | {"microcode": _read_microcode(details)}
        return identity | {"microarchitecture": _generic_level(host, identity)}
    identity["microarchitecture"] = architecture
    identity["name"] = identity["name"] or " + ".join(kind.name for kind in kinds if kind.name) or None
    return identity | _arm(identifier, read_midrs(details, kinds[0].cpus, online) if kinds else [])


def _generic_level(host: Host, identity: dict[str, Any]) -> str | None:
    """Pick the generic x86 level. The vendor is left out, so that only the generic targets match."""
    flags = with_implied(identity["flags"] or (), identity.get("model"), bool(identity["virtualized"]))
    return microarchitecture_of(host, {"architecture": identity["architecture"], "flags": flags})


def _read_microcode(details: Details) -> str | None:
    """Read the microcode revision, which is in the upper half of Intel's register and the lower of AMD's."""
    register = details.number("update_revision")
    return hex(register >> 32 or register) if register else None


def _read_hypervisor(details: Details) -> str | None:
    maker, product = details.text("system_maker"), details.text("system_product")
    if (maker, product) == ("Microsoft Corporation", "Virtual Machine"):
        return "Hyper-V"
    return hypervisor_in(product or "") or hypervisor_in(maker or "") or hypervisor_of_cloud(maker, product)


def _x86(identifier: str, vendor: str | None) -> dict[str, Any]:
    facts = {"vendor_id": PAPI_VENDOR_IDS.get(vendor or "")}
    if match := _X86_IDENTIFIER.search(identifier):
        facts["family"], facts["model"], facts["stepping"] = map(int, match.groups())
    return facts


def _arm(identifier: str, midrs: list[int]) -> dict[str, Any]:
    """Return an Arm chip's vendor and numbers. As on Linux, they are those of the fastest design."""
    family = _ARM_IDENTIFIER.match(identifier)
    facts: dict[str, Any] = {"family": int(family[1]) if family else None}
    if midrs:
        midr = max(midrs, key=lambda midr: design_of(midr).speed_class or 0)
        design = design_of(midr)
        facts["vendor_id"] = design.implementer or None
        facts["model"] = design.part if design.name else None
        facts["stepping"] = midr & 0xF
        if design.implementer in VENDORS:
            facts["vendor"] = VENDORS[design.implementer]
    return facts


def _read_flags(host: Host, details: Details, architecture: str | None) -> tuple[str, ...] | None:
    if architecture == "aarch64" and details.number("process_architecture") not in (None, _ARM64_PROCESS):
        host.report(
            "the flags are unknown: this Python is emulated, and sees the emulator's features",
            "run a Python that is built for ARM64",
            explains="flags microarchitecture",
        )
        return None
    return flags_of(architecture, details.numbers("features") or ())
