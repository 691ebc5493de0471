"""What the planner is asked to share out. A plan is the job whose ranks may each have everything."""

from collections.abc import Sequence
from typing import NamedTuple

from .gpus import Gpu
from .pools import CpuSet


class Given(NamedTuple):
    """The CPUs and GPUs that one rank's share must come from. Ranks that have the same ones divide them."""

    cpus: CpuSet
    gpus: tuple[Gpu, ...]
    # Whether it keeps all of those GPUs, even if other ranks have them too.
    keeps_gpus: bool = False


class Job(NamedTuple):
    """The ranks of one node."""

    ranks: Sequence[Given]
    # Whether a launcher has started them, and so has chosen which CPUs they have together.
    is_launched: bool = False
    # Whether their CPUs are a binding that stands. If not, all have the same, and some may stay idle.
    is_bound: bool = False
    may_trade_cpus: bool = False
    # How many of those CPUs they may use, where no mask tells which.
    cpu_count: int | None = None


class Layout(NamedTuple):
    """Each rank's CPUs and GPUs, and the rules that those break."""

    cpu_sets: Sequence[CpuSet]
    owned: Sequence[Sequence[Gpu]]
    notes: tuple[str, ...] = ()
