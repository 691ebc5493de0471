"""The name that archspec would give a processor, from facts that need not be the running machine's."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sysdetect.plugin import Host

from ._arm import Design
from ._targets import Table, Target, load_table, with_sse3

_GENERIC = "generic"
_RISCV_TARGETS = {"sifive u74-mc": "u74mc", "spacemit x60": "x60", "spacemit(r) x60": "x60"}


def microarchitecture_of(
    host: Host, identity: Mapping[str, Any], designs: Sequence[Design] = ()
) -> str | None:
    """Pick the archspec target from `Cpu` attributes and, on Arm, the design of each CPU in turn."""
    if not (table := _table(host)):
        return None
    family, name = identity.get("architecture") or "", identity.get("name") or ""
    members = [t for t in table.targets.values() if family == t.name or family in t.ancestors]
    flags = with_sse3(frozenset(identity.get("flags") or ()))
    if family == "x86_64":
        return _best(_by_features(members, identity.get("vendor"), flags))
    if family == "aarch64":
        return _best_of_arm(table, members, flags, designs)
    if family in ("ppc64", "ppc64le"):
        generation = power_generation(name)
        return _best([target for target in members if name and target.generation <= generation])
    if family == "riscv64":
        own = _RISCV_TARGETS.get(name.lower())
        return _best([target for target in members if target.name == own or target.vendor == _GENERIC])
    return family if members else None


def apple_microarchitecture(host: Host, name: str | None) -> str | None:
    """Match the name to the newest chip that archspec knows, as archspec does: macOS hides features."""
    if not (name and (table := _table(host))):
        return None
    if name.lower() == "apple processor":  # The M1's name in the first releases of macOS 11.
        return "m1"
    match = re.search(r"apple\s+m(\d{1,3})", name.lower())
    chips = (f"m{number}" for number in range(int(match[1]) if match else 0, 0, -1))
    return next((chip for chip in chips if chip in table.targets), "aarch64")


def power_generation(name: str) -> int:
    match = re.search(r"POWER(\d{1,3})", name, re.IGNORECASE)
    return int(match[1]) if match else 0


def _table(host: Host) -> Table | None:
    try:
        return load_table()
    except (ImportError, FileNotFoundError, PermissionError, ValueError, LookupError, TypeError) as error:
        host.report(
            f"the microarchitecture is unknown: archspec's table cannot be read ({str(error)[:200]})",
            "install archspec with its data files",
            explains="microarchitecture",
        )
        return None


def _by_features(targets: list[Target], vendor: str | None, flags: frozenset[str]) -> list[Target]:
    return [t for t in targets if flags and t.vendor in (vendor, _GENERIC) and flags.issuperset(t.features)]


def _best_of_arm(
    table: Table, members: list[Target], flags: frozenset[str], designs: Sequence[Design]
) -> str | None:
    # Versions such as armv8.2a list no features, so nothing would rule them out.
    testable = [target for target in members if target.vendor != _GENERIC or not target.ancestors]
    vendor = table.arm_vendors.get(f"{designs[0].implementer:#04x}") if designs else None
    return _best(_by_features(testable, vendor, flags), {f"{design.part:#05x}" for design in designs})


def _best(usable: list[Target], parts: Collection[str] = ()) -> str | None:
    level = max((target for target in usable if target.vendor == _GENERIC), key=_rank, default=None)
    if level is None:
        return None
    usable = [target for target in usable if target.part in parts] or usable
    # Where firmware has switched one feature off, the generic level beats a much older chip's name.
    return max((target for target in usable if level.name in target.ancestors), key=_rank, default=level).name


def _rank(target: Target) -> tuple[int, int]:
    return len(target.ancestors), len(with_sse3(frozenset(target.features)))
