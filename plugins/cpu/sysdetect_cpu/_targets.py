"""archspec's table of compilation targets."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

# With these, a site replaces or extends the table.
_SITE_VARIABLES = ("ARCHSPEC_CPU_DIR", "ARCHSPEC_EXTENSION_CPU_DIR")


class Target(NamedTuple):
    name: str
    vendor: str
    features: list[str]
    ancestors: frozenset[str]
    # Of POWER, and of Arm.
    generation: int
    part: str


class Table(NamedTuple):
    # Parents come first. Among equally good targets, the earlier wins.
    targets: Mapping[str, Target]
    arm_vendors: Mapping[str, str]


@cache
def load_table() -> Table:
    document = _load_document()
    rows = document["microarchitectures"]
    targets: dict[str, Target] = {}

    def add(name: str) -> Target:
        if name not in targets:
            row = rows[name]
            ancestors = frozenset(row["from"]).union(*(add(parent).ancestors for parent in row["from"]))
            generation, part = row.get("generation", 0), row.get("cpupart", "")
            targets[name] = Target(name, row["vendor"], row["features"], ancestors, generation, part)
        return targets[name]

    for name in rows:
        add(name)
    return Table(targets, document["conversions"]["arm_vendors"])


def with_sse3(features: frozenset[str]) -> frozenset[str]:
    """Add `sse3` where `ssse3` is present, as archspec does, because Linux lists no `sse3`."""
    return features | {"sse3"} if "ssse3" in features else features


def _load_document() -> Any:
    """Load archspec's JSON, if possible without `archspec.cpu`, whose import costs more than the rest."""
    import archspec

    if not any(name in os.environ for name in _SITE_VARIABLES):
        path = os.path.join(os.path.dirname(archspec.__file__), "json", "cpu", "microarchitectures.json")
        loader: Any = archspec.__spec__.loader  # It also reads inside a zipapp.
        return json.loads(loader.get_data(path))
    from archspec.cpu.schema import TARGETS_JSON  # This also imports ctypes and subprocess.

    return TARGETS_JSON
