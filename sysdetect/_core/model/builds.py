"""What a plugin gets and gives when it judges the GPU code in a program or library."""

import struct
from collections.abc import Callable, Mapping
from typing import IO, Any, Literal

import attrs

from ..base.errors import InputError

Verdict = Literal["native", "jit", "partial", "none", "old_driver", "unknown"]

# These bound time and memory. cuBLASLt 13.1, with 1,700 source files, takes 11,000 steps.
_MOST_STEPS = 400_000
_BYTES_IN_A_STEP = 1024
_LONGEST_READ = 16 << 20
_LONGEST_PADDING = 8192


@attrs.define
class OpenFile:
    """A file of which only a bounded amount is read."""

    name: str
    stream: IO[bytes]
    steps: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise InputError(f"{self.name} has too many headers to be read")


@attrs.frozen
class Section:
    """A range of bytes in a file. A read outside it raises `InputError`, which calls the file damaged."""

    file: OpenFile
    start: int
    size: int

    def damaged(self, why: str) -> InputError:
        return InputError(f"{self.file.name} is cut short or damaged: {why}")

    def part(self, offset: int, size: int) -> "Section":
        if min(offset, size) < 0 or offset + size > self.size:
            end = self.start + self.size
            raise self.damaged(f"{size} bytes at offset {self.start + offset} do not end by {end}")
        return Section(self.file, self.start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        start = self.part(offset, size).start
        if size > _LONGEST_READ:
            raise InputError(f"{self.file.name} has a table of more than {_LONGEST_READ >> 20} MiB")
        self.file.spend(1 + size // _BYTES_IN_A_STEP)
        self.file.stream.seek(start)
        data = self.file.stream.read(size)
        if len(data) < size:
            raise self.damaged("it shrank while it was read")
        return data

    def read_up_to(self, offset: int, size: int) -> bytes:
        return self.read(offset, min(size, self.size - offset))

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Read the fields of a layout in the notation of the module `struct`."""
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def skip_padding(self, offset: int) -> int:
        """Give the offset of the next byte that is not zero, or the section's size."""
        if any(self.read_up_to(offset, 1)):
            return offset
        ahead = self.read_up_to(offset, _LONGEST_PADDING)
        zeros = len(ahead) - len(ahead.lstrip(b"\0"))
        if zeros == _LONGEST_PADDING:
            raise self.damaged(f"it has only zeros at offset {self.start + offset}")
        return offset + zeros


@attrs.frozen(kw_only=True)
class Binary:
    """A program, library or object file.

    needed: the names of the shared libraries that it links to.
    is_linked: False for an object file or a static library.
    """

    sections: Mapping[str, list[Section]]
    needed: tuple[str, ...] = ()
    is_linked: bool = True

    def sections_named(self, name: str) -> list[Section]:
        """Give the sections of a name. Windows's linker keeps only its first eight characters."""
        return self.sections.get(name) or self.sections.get(name[:8], [])


@attrs.frozen
class Judgement:
    """A verdict on one file and one GPU. The reason follows the file's name, as in "holds code for"."""

    verdict: Verdict
    reason: str
    next_step: str | None = None


@attrs.frozen(kw_only=True)
class GpuCode:
    """One runtime's code in one file.

    targets: what it was compiled for, such as sm_90.
    size: its bytes. The file with most code speaks for a package.
    judge: gives the verdict for one of the plugin's devices. The file is closed by then.
    """

    targets: tuple[str, ...]
    size: int
    judge: Callable[[Any], Judgement]


@attrs.frozen(kw_only=True)
class Fit:
    """Whether a package or file holds code for one GPU.

    device: the GPU's type and index, such as cuda.0.
    reason: what the subject holds, what the GPU needs, and the next step.
    file, targets: the file that decided, and what its code for this GPU's runtime was compiled for.
    """

    subject: str
    device: str
    device_name: str | None
    verdict: Verdict
    reason: str
    file: str | None = None
    targets: tuple[str, ...] = ()
