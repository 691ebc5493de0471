"""Findings that explain why CPUs of the machine are isolated or offline."""

from collections.abc import Iterator

from sysdetect import Cpu, Finding
from sysdetect.plugin import Host, format_cpu_list, parse_cpu_list

from .topology import CPUS

_CPU_PARAMETERS = ("isolcpus", "maxcpus", "nr_cpus", "nosmt", "mitigations")
# The others can hold addresses, disk ids and keys, and a capture needs none.
_OTHER_PARAMETERS = rf"(?<!\S)(?!(?:{'|'.join(_CPU_PARAMETERS)})\b)\S+"


def diagnose(host: Host, cpu: Cpu) -> Iterator[Finding]:
    at_boot = host.parse(f"{CPUS}/isolated", parse_cpu_list) if cpu.isolated_cpus else None
    if at_boot:
        cause = _boot_parameter(host, "isolcpus") or "the boot parameter isolcpus"
        yield Finding.note(
            "some CPUs are isolated",
            f"{cause} keeps the scheduler off CPUs {format_cpu_list(at_boot)}",
            "pin one thread to each of them, or boot without isolcpus",
        )
    if in_partitions := set(cpu.isolated_cpus or ()).difference(at_boot or ()):
        yield Finding.note(
            "some CPUs are isolated",
            f"an isolated cpuset partition has CPUs {format_cpu_list(in_partitions)}, and balances no load",
            "pin one thread to each of them, or write `root` to that group's cpuset.cpus.partition",
        )
    if cpu.offline_cpus:
        cause, next_step = _why_offline(host, cpu.offline_cpus[0], cpu.thread_count)
        yield Finding.note(
            "some CPUs are offline",
            f"CPUs {format_cpu_list(cpu.offline_cpus)} are offline: {cause}",
            next_step,
        )


def _why_offline(host: Host, first: int, online_count: int | None) -> tuple[str, str]:
    for name in ("maxcpus", "nr_cpus"):
        # A limit that is not reached explains nothing. A limit of 0 leaves one CPU.
        if (limit := _boot_parameter(host, name)) and limit.endswith((f"={online_count}", "=0")):
            return f"{limit} limits their number", "boot without that parameter"
    smt = host.read(f"{CPUS}/smt/control") or ""
    if smt in ("off", "forceoff") or smt.isdecimal():  # POWER gives the threads that are left to a core.
        if parameter := _boot_parameter(host, "nosmt"):
            return f"{parameter} turns SMT off", "boot without that parameter"
        return f"SMT is limited (smt/control says {smt})", f"as root, write `on` to {CPUS}/smt/control"
    return (
        "they were switched off, by hand or by power management, or did not start",
        f"as root, write 1 to {CPUS}/cpu{first}/online; dmesg shows if one did not start",
    )


def _boot_parameter(host: Host, name: str) -> str | None:
    """Describe the boot parameter with this name, even inside a value as in `mitigations=auto,nosmt`."""
    words = (host.read("/proc/cmdline", omit=_OTHER_PARAMETERS) or "").split()
    found = (word for word in words if word.partition("=")[0] in _CPU_PARAMETERS and name in word)
    return next((f"the boot parameter {word[:100]}" for word in found), None)
