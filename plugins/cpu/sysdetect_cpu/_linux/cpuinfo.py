"""The identity in /proc/cpuinfo, whose layout is each architecture's own."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from sysdetect.plugin import MAX_CPUS

from .._arm import VENDORS, Design
from .._names import PAPI_VENDOR_IDS, S390_MACHINES, clock_in_name

Fields = Mapping[str, str]
Identity = dict[str, Any]

# What a capture leaves out: a board's serial number, and the one inside s390's CPU ids.
PRIVATE = r"(?i)^serial\s*:.*\n?|identification\s*[=:] *\w+,? *"
_PROCESSOR = r"\nprocessor[ \t]*+:? *+(\d{1,9})\b"
_ARM_IMPLEMENTER = r"CPU implementer\s*+: *+(0x[0-9a-f]{1,8})\b"
_ARM_PART = r"CPU part\s*+: *+(0x[0-9a-f]{1,8})\b"
_RISCV_DESIGN = r"\nuarch\s*: *(.+)"
_MICROCODE = r"\nmicrocode\t*+ *+: *+(\w{1,20})"
# The first CPU's block is at the top, and POWER's lines about the whole machine are at the bottom.
_EDGE_SIZE = 8192
_NUMBER = re.compile(r"[0-9]{1,18}|0x[0-9a-fA-F]{1,16}")


class CpuInfo:
    def __init__(self, text: str) -> None:
        self._text = text
        self._blocks: dict[int, str] | None = None
        self.fields: dict[str, str] = {}
        edges = f"{text[:_EDGE_SIZE]}\n{text[max(_EDGE_SIZE, len(text) - _EDGE_SIZE) :]}"
        for line in dict.fromkeys(edges.splitlines()):  # Most lines repeat for each CPU.
            name, colon, value = line.partition(":")
            if colon and value.strip():
                self.fields.setdefault(name.strip(), value.strip())
        self._identity = _identity_in(self.fields)

    def damage(self) -> str | None:
        """Describe the sign that the file is garbled, if there is one. Its sound lines still count."""
        if "\ufffd" in self._text or "\0" in self._text:
            return "it holds bytes that are no text"
        if not (self.is_arm or self.identity()["name"]):
            return "it names no processor, or has a layout that is not known"
        return None

    def blocks(self) -> dict[int, str]:
        """Each listed CPU's lines."""
        if self._blocks is None:
            parts = re.split(_PROCESSOR, "\n" + self._text)
            pairs = zip(map(int, parts[1::2]), parts[2::2], strict=True)
            self._blocks = {cpu: block for cpu, block in pairs if cpu < MAX_CPUS}
        return self._blocks

    @property
    def is_arm(self) -> bool:
        return "CPU part" in self.fields

    @property
    def is_riscv(self) -> bool:
        return "hart" in self.fields

    def cpus(self) -> tuple[int, ...]:
        """Return the listed CPUs, or CPU 0 for an Arm kernel that is built for one CPU and numbers none."""
        return tuple(sorted(self.blocks())) or ((0,) if self.is_arm else ())

    def arm_designs(self) -> dict[int, Design]:
        """Map CPUs to designs. Empty if an old kernel's last lines describe only the core reading them."""
        blocks, designs = self.blocks() if self.is_arm else {}, {}
        for cpu, block in blocks.items():
            if (maker := re.search(_ARM_IMPLEMENTER, block)) and (part := re.search(_ARM_PART, block)):
                designs[cpu] = Design(int(maker[1], 16), int(part[1], 16))
        return {} if len(blocks) > 1 and [*designs] == [*blocks][-1:] else designs

    def riscv_designs(self) -> dict[int, str]:
        blocks = self.blocks() if "uarch" in self.fields else {}
        return {
            cpu: _riscv_name(m[1]) for cpu, block in blocks.items() if (m := re.search(_RISCV_DESIGN, block))
        }

    def microcodes(self) -> dict[int, str]:
        """Each CPU's revision; or, if they all agree, that of just one."""
        distinct = set(re.findall(_MICROCODE, self._text)) if "microcode" in self.fields else set()
        if len(distinct) < 2:
            return dict(enumerate(distinct))
        return {cpu: m[1] for cpu, block in self.blocks().items() if (m := re.search(_MICROCODE, block))}

    def identity(self, design: Design | None = None) -> Identity:
        """The `Cpu` attributes that the file tells. On a hybrid Arm chip, they are those of this design."""
        if listed := [cpu for cpu, own in self.arm_designs().items() if own == design] if design else []:
            return _identity_in(self.fields | CpuInfo(self.blocks()[listed[0]]).fields)
        return dict(self._identity)


def _identity_in(fields: Fields) -> Identity:
    identity = _generic(fields)
    if read := next((read for sign, read in _LAYOUTS.items() if sign in fields), None):
        identity |= read(fields)
    identity.setdefault("vendor_id", PAPI_VENDOR_IDS.get(identity["vendor"]))
    return identity


def _generic(fields: Fields) -> Identity:
    name = fields.get("model name") or fields.get("cpu model") or fields.get("cpu")
    return {
        "name": name,
        "vendor": fields.get("vendor_id") or fields.get("vendor"),
        "family": _number(fields.get("cpu family") or fields.get("family")),
        "model": _number(fields.get("model")),
        "stepping": _number(fields.get("stepping") or fields.get("revision")),
        "flags": _words(fields.get("flags") or fields.get("Features") or fields.get("features")),
        # "cpu MHz" is the clock of the moment, save in some guests.
        "base_clock": clock_in_name((name or "")[:200]),
    }


def _x86(fields: Fields) -> Identity:
    flags = fields["flags"].split()
    return {"architecture": "x86_64" if "lm" in flags else "i686", "virtualized": "hypervisor" in flags}


def _arm(fields: Fields) -> Identity:
    implementer, part = _number(fields.get("CPU implementer")), _number(fields["CPU part"])
    version = fields.get("CPU architecture", "")
    is_64_bit = "asimd" in fields.get("Features", "").split()
    return {
        "name": None if implementer is None or part is None else Design(implementer, part).name,
        "vendor": VENDORS.get(implementer or 0),
        "vendor_id": implementer or None,
        "architecture": "aarch64" if is_64_bit else "arm",
        "family": 8 if version == "AArch64" else _number(version[:1]),
        "model": part if part or (implementer and Design(implementer, 0).name) else None,
        "stepping": _number(fields.get("CPU revision")),
    }


def _power(fields: Fields) -> Identity:
    name, *remarks = fields.get("cpu", "").split(", ")
    is_ibm = name.upper().startswith("POWER")
    return {
        "name": name.removesuffix(" (architected)").removesuffix(" (raw)") or None,
        "vendor": "IBM" if is_ibm else None,
        "architecture": "ppc64" if is_ibm else "powerpc",
        "model": None,  # The "model" line names the machine.
        "flags": ("altivec",) if "altivec supported" in remarks else None,
        "virtualized": {"pSeries": True, "PowerNV": False}.get(fields.get("platform", "")),
    }


def _s390(fields: Fields) -> Identity:
    first = next((value for name, value in fields.items() if name.startswith("processor ")), "")
    machine = fields.get("machine") or first.rpartition("machine = ")[2]
    megahertz = _number(fields.get("cpu MHz static"))
    return {
        "name": f"IBM {S390_MACHINES.get(machine, 'Z')} (type {machine})" if machine else None,
        "architecture": "s390x",
        "base_clock": megahertz and megahertz * 10**6,
    }


def _riscv(fields: Fields) -> Identity:
    base, *extensions = fields.get("isa", "").split("_")
    return {
        "name": fields.get("model name") or _riscv_name(fields.get("uarch") or f"RISC-V,{base}"),
        "vendor": fields["uarch"].partition(",")[0] if "uarch" in fields else None,
        "architecture": "riscv" + base[2:4],
        "flags": _words(" ".join([*base[4:], *extensions])),
    }


def _loongarch(fields: Fields) -> Identity:
    is_64_bit = "loongarch64" in fields.get("ISA", "")
    return {
        "name": fields.get("Model Name"),
        "vendor": fields["CPU Family"].partition("-")[0],
        "architecture": "loongarch64" if is_64_bit else "loongarch32",
        "stepping": _number(fields.get("CPU Revision")),
    }


def _itanium(fields: Fields) -> Identity:
    features = tuple(sorted(fields["features"].split(", "))) if "features" in fields else None
    return {"name": fields.get("model name", "Itanium"), "architecture": "ia64", "flags": features}


def _sparc(fields: Fields) -> Identity:
    return {"architecture": "sparc64", "flags": _words(fields["cpucaps"].replace(",", " "))}


# A field that only one architecture has, and that architecture's reader.
_LAYOUTS: dict[str, Callable[[Fields], Identity]] = {
    "CPU part": _arm,
    "flags": _x86,
    "timebase": _power,
    "# processors": _s390,
    "CPU Family": _loongarch,
    "archrev": _itanium,
    "cpucaps": _sparc,
    "hart": _riscv,
}


def _riscv_name(design: str) -> str:
    return design.strip().replace(",", " ")


def _number(text: str | None) -> int | None:
    return int(text, 0 if text.startswith("0x") else 10) if text and _NUMBER.fullmatch(text) else None


def _words(text: str | None) -> tuple[str, ...] | None:
    return tuple(sorted(set(text.split()))) if text else None
