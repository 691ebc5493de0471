"""The differences that come only from what hwloc's XML leaves out, or says in other words."""

import re
from collections.abc import Sequence

from .._core.model.answers import Difference
from .._core.model.cpu import Cpu
from .._system import System, devices_of

# What hwloc takes from other sources. It also calls a whole hive linked, and evens out a kind's clocks.
_IN_OTHER_WORDS = re.compile(
    r"(?!cpu\.|host\.)[\w-]+(\.\d+)?\.(name|vendor|links\..*)"
    r"|cpu\.(memory_size|numa_nodes\.\d+\.local_cpus|(core_kinds\.\d+\.)?max_clock)"
)
_OF_THE_MODEL = re.compile(r"cpu\.(name|vendor|architecture|family|model|stepping)")


def is_untold(difference: Difference, sides: Sequence[System]) -> bool:
    path, values = difference.path, (difference.before, difference.after)
    cpus = [cpu for side in sides for cpu in devices_of(side, Cpu)]
    of_files = [cpu for side in sides if side.host.origin for cpu in devices_of(side, Cpu)]
    if None in values or _IN_OTHER_WORDS.fullmatch(path):
        return True
    if _OF_THE_MODEL.fullmatch(path):  # Only x86 processors tell a name of their own.
        return path == "cpu.name" and not all(cpu.vendor for cpu in cpus)
    # Inside a job, lstopo drops all parts that are outside it, as if their CPUs were offline.
    is_cut = any(cpu.offline_cpus for cpu in of_files) and len({cpu.online_cpus for cpu in cpus}) > 1
    if (
        is_cut
        and len({frozenset((*(cpu.online_cpus or ()), *(cpu.offline_cpus or ()))) for cpu in cpus}) == 1
    ):
        return path.startswith("cpu.") or path.endswith((".local_cpus", ".numa_node"))
    # Programs that use hwloc see no instruction caches, unless they ask.
    if (
        path == "cpu.caches.count"
        and len({sum(c.kind != "instruction" for c in cpu.caches) for cpu in cpus}) == 1
    ):
        return not all(any(cache.kind == "instruction" for cache in cpu.caches) for cpu in of_files)
    return path.startswith("cpu.") and path.endswith(".count") and 0 in values
