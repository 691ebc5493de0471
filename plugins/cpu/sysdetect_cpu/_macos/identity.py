"""The processor's identity, and the hypervisor that it runs under."""

from typing import Any

from sysdetect.plugin import Host

from .._arm import VENDORS
from .._hypervisors import hypervisor_in
from .._microarchitecture import apple_microarchitecture, microarchitecture_of
from .._names import PAPI_VENDOR_IDS, clock_in_name
from .answers import Answers
from .chip import ROSETTA_NAME, Chip
from .flags import arm_flags, x86_flags

_APPLE = 0x61
_HIGHEST_CLOCK = 10**11


def read_identity(answers: Answers, chip: Chip) -> dict[str, Any]:
    name = answers.text("machdep.cpu.brand_string") or ""
    # A guest may also pose as a real Mac.
    hypervisor = hypervisor_in(answers.text("hw.model") or "")
    return {
        "name": name if name and not name.startswith(ROSETTA_NAME) else None,
        "architecture": chip.architecture,
        "virtualized": True if hypervisor else _is_guest(answers, chip, name),
        "hypervisor": hypervisor,
        **(_arm_identity(answers) if chip.is_arm else _x86_identity(answers, name)),
    }


def read_microarchitecture(host: Host, chip: Chip, identity: dict[str, Any]) -> str | None:
    if chip.is_arm:
        return apple_microarchitecture(host, identity["name"])
    flags = identity["flags"] or ()
    # macOS lists neither of these. As in archspec, the other flags decide.
    unlisted = ("xsavec", "xsaveopt") if "xsave" in flags else ()
    return microarchitecture_of(host, identity | {"flags": flags + unlisted})


def _arm_identity(answers: Answers) -> dict[str, Any]:
    """Return an Arm Mac's identity. Its kernel tells no part or clock: any family or clock is Rosetta's."""
    return {"vendor": VENDORS[_APPLE], "vendor_id": _APPLE, "flags": arm_flags(answers), "base_clock": None}


def _x86_identity(answers: Answers, name: str) -> dict[str, Any]:
    vendor = answers.text("machdep.cpu.vendor")
    microcode = answers.amount("machdep.cpu.microcode_version", 1 << 32)
    return {
        "microcode": hex(microcode) if microcode else None,
        "vendor": vendor,
        "vendor_id": PAPI_VENDOR_IDS.get(vendor or ""),
        **{part: answers.number(f"machdep.cpu.{part}", 0xFF) for part in ("family", "model", "stepping")},
        "flags": x86_flags(answers),
        # hw.cpufrequency_max repeats this and knows no turbo, so the top clock stays unknown.
        "base_clock": answers.amount("hw.cpufrequency", _HIGHEST_CLOCK) or clock_in_name(name),
    }


def _is_guest(answers: Answers, chip: Chip, name: str) -> bool | None:
    features = None if chip.is_arm else answers.text("machdep.cpu.features")
    if name.endswith("(Virtual)") or (features and "VMM" in features.split()):
        return True
    is_guest = answers.switch("kern.hv_vmm_present")
    return False if is_guest is None and features else is_guest
