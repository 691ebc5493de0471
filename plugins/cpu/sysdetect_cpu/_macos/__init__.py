"""One `Cpu` from what sysctl tells."""

from typing import Any

from sysdetect import Cpu
from sysdetect.plugin import Host

from .answers import Answers
from .chip import chip_of
from .counts import read_counts
from .identity import read_identity, read_microarchitecture
from .memory import PAGE_SIZES, read_free_memory
from .topology import read_layout

_MOST_MEMORY = 1 << 50


def detect(host: Host) -> Cpu | None:
    data = host.ask("/sysctl.txt", _ask)
    if data is None:
        return None
    answers = Answers(data, host.report)
    chip = chip_of(answers)
    counts = read_counts(answers, chip)
    identity = read_identity(answers, chip)
    memory_size = answers.amount("hw.memsize", _MOST_MEMORY)
    if not counts.threads:
        host.report("the number of CPUs is unknown: sysctl gives no usable hw.logicalcpu")
        # On the machine itself, the fallback may still count them.
        if host.is_live or not (counts.cores or identity["name"] or memory_size):
            return None
    if chip.is_translated:
        host.report(
            "the process runs under Rosetta, whose x86 type, family, clock, line size and flags are invented "
            "and left out; the Arm flags are the machine's, and x86 code cannot use them",
            "run an arm64 Python",
        )
    online = tuple(range(counts.threads)) if counts.threads else None
    memory: dict[str, Any] = {"memory_size": memory_size, "free_memory": read_free_memory(answers, chip)}
    return Cpu(
        microarchitecture=read_microarchitecture(host, chip, identity),
        page_size=PAGE_SIZES.get(chip.architecture or ""),
        usable_memory=memory["free_memory"],
        thread_count=counts.threads,
        online_cpus=online,
        offline_cpus=() if counts.all_online else None,
        # macOS cannot bind a process to CPUs, and has no cgroups.
        allowed_cpus=online,
        usable_cpu_count=counts.threads,
        unset_limits=("cpuset", "cpu_quota", "memory_limit"),
        **read_layout(answers, chip, counts, memory, identity["base_clock"]),
        **memory,
        **identity,
    )


def _ask() -> bytes:
    from .sysctl import ask  # A sysroot needs no ctypes.

    return ask()
