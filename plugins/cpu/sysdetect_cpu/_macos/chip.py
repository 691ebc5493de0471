"""The machine's instruction set, and whether Rosetta hides it."""

from typing import NamedTuple

from .answers import Answers
from .flags import ARM_KEYS

# Under macOS 11, Rosetta invents the name too.
ROSETTA_NAME = "VirtualApple"
# From mach/machine.h. A 64-bit Intel Mac also says CPU_TYPE_X86.
_TYPE_X86, _TYPE_X86_64, _TYPE_ARM64 = 7, 0x1000007, 0x100000C
_X86_ONLY_KEYS = ("machdep.cpu.family", "machdep.cpu.features", "hw.optional.x86_64")


class Chip(NamedTuple):
    architecture: str | None
    is_translated: bool = False

    @property
    def is_arm(self) -> bool:
        return self.architecture == "arm64"


def chip_of(answers: Answers) -> Chip:
    cpu_type = answers.number("hw.cputype", 1 << 32)
    name = answers.text("machdep.cpu.brand_string") or ""
    is_translated = answers.switch("sysctl.proc_translated")
    if (
        is_translated
        or cpu_type == _TYPE_ARM64
        or name.startswith(("Apple", ROSETTA_NAME))
        or answers.switch("hw.optional.arm64")
        or any(answers.switch(key) for key in ARM_KEYS if key.startswith("hw.optional.arm"))
    ):
        if is_translated is None:
            is_translated = (
                cpu_type in (_TYPE_X86, _TYPE_X86_64)
                or name.startswith(ROSETTA_NAME)
                or any(map(answers.has, _X86_ONLY_KEYS))
            )
        return Chip("arm64", is_translated)
    if cpu_type == _TYPE_X86_64 or answers.switch("hw.optional.x86_64"):
        return Chip("x86_64")
    if cpu_type == _TYPE_X86 and (is_wide := answers.switch("hw.cpu64bit_capable")) is not None:
        return Chip("x86_64" if is_wide else "i386")
    return Chip(None)
