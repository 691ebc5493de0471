"""The lines of slurm.conf and gres.conf for some nodes. Nodes that are alike share theirs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import InputError, NoDeviceError
from ..._core.base.groups import alike
from ..._core.base.host_list import fold_host_names
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Accelerator
from ..._queries.compare import is_about_equal
from ..._queries.completeness import require_all
from ..._queries.cpus import logical_cores
from ..._queries.join import cpu_of
from ..._queries.machine_devices import whole_machine
from ..._system import System
from .gres import PLAIN, Cores, gres_lines, resources_of

_NAMELESS = "DEFAULT"


class SlurmNode(NamedTuple):
    name: str
    cpu_words: str
    memory_mib: int | None
    # Such as `gpu:nvidia_h200:4`.
    resources: tuple[str, ...]
    gres_lines: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def likeness(self) -> object:
        return self.cpu_words, self.resources, self.gres_lines


def describe_node(system: System, label: str | None = None, memory_size: int | None = None) -> SlurmNode:
    """`label` names a node that has no host name, and `memory_size` is what slurmd will find, if known."""
    require_all(system, Cpu, Accelerator)
    system, notes = whole_machine(system), list[str]()
    cpu = cpu_of(system)
    name = (system.host.hostname or label or "").partition(".")[0]
    if not PLAIN.fullmatch(name) or name.isdecimal():  # srun's prefix is a task's number.
        name = _NAMELESS
        notes.append(f"the node's name is unknown; put it in the place of {_NAMELESS}")
    cores = _cores_of_slurmd(cpu, notes)
    cpu_words = _count_cpus(cpu, cores, notes)
    if not (size := min(filter(None, (cpu.memory_size, memory_size)), default=0)):
        notes.append("the size of the memory is unknown; add RealMemory=")
    resources = resources_of(system, notes)
    counts = Counter(":".join(filter(None, (each.name, each.model))) for each in resources)
    kinds = tuple(f"{kind}:{count}" for kind, count in counts.items())
    lines = tuple(gres_lines(system, resources, cores, notes))
    return SlurmNode(name, cpu_words, size >> 20 or None, kinds, lines, tuple(notes))


def write_slurm_lines(nodes: Iterable[SlurmNode]) -> tuple[str, list[str]]:
    """Give the text of both files, and notes for the administrator."""
    groups = list(_group(_one_for_each_name(list(nodes))))
    node_lines, gres, notes = list[str](), list[str](), list[str]()
    for group in groups:
        first, names = group[0], _host_list(node.name for node in group)
        words = [f"NodeName={names}", first.cpu_words]
        if first.memory_mib:  # Slurm drains a node on which it finds less than the line says.
            words.append(f"RealMemory={first.memory_mib}")
        if first.resources:
            words.append(f"Gres={','.join(first.resources)}")
        node_lines.append(" ".join(words))
        gres += [line if names == _NAMELESS else f"NodeName={names} {line}" for line in first.gres_lines]
        own = dict.fromkeys(note for node in group for note in node.notes)
        notes += [f"{names}: {note}" if groups[1:] else note for note in own]
    kinds = dict.fromkeys(each.partition(":")[0] for group in groups for each in group[0].resources)
    lines = ["# slurm.conf", *node_lines]
    if kinds:
        lines = ["# slurm.conf", f"GresTypes={','.join(kinds)}", *node_lines, "", "# gres.conf", *gres]
    return "".join(f"{line}\n" for line in lines), notes


def _one_for_each_name(nodes: list[SlurmNode]) -> Iterator[SlurmNode]:
    for same in alike(nodes, lambda node: node.name):
        if same[0].name == _NAMELESS and len(nodes) > 1:
            raise InputError("one of the snapshots holds no host name; export it by itself")
        if any(node.likeness != same[0].likeness for node in same):
            raise InputError(f"the snapshots of {same[0].name} differ; name only one of them")
        yield min(same, key=lambda node: node.memory_mib or 0)


def _group(nodes: Iterable[SlurmNode]) -> Iterator[list[SlurmNode]]:
    """Group the nodes that are alike. The first of a group has the least memory."""
    for same in alike(nodes, lambda node: node.likeness):
        group: list[SlurmNode] = []
        for node in sorted(same, key=lambda node: node.memory_mib or 0):
            if group and not is_about_equal(group[0].memory_mib or 0, node.memory_mib or 0):
                yield group
                group = []
            group.append(node)
        yield group


def _host_list(names: Iterable[str]) -> str:
    """Older releases of Slurm take a range only at the end of a name."""
    listed = sorted(names)
    numbered = [name for name in listed if re.search(r"\d$", name)]
    return ",".join([*fold_host_names(numbered), *(name for name in listed if not name[-1].isdecimal())])


def _cores_of_slurmd(cpu: Cpu, notes: list[str]) -> Cores:
    """List the cores in Slurm's order. Since 23.02, slurmd leaves out those of an Intel chip's E-cores."""
    if not (cpu.sockets and cpu.cores):
        raise NoDeviceError("Slurm needs the numbers of sockets and cores, and this machine's are unknown")
    if cpu.vendor != "GenuineIntel" or len(cpu.core_kinds) < 2:
        return logical_cores(cpu)
    named = [kind for kind in cpu.core_kinds if kind.name == "P-core"]
    # A chip with only E-cores has two kinds of them, and slurmd keeps both.
    if not named and all(kind.name for kind in cpu.core_kinds):
        return logical_cores(cpu)
    notes.append("the E-cores are left out, as slurmd does unless SlurmdParameters has allow_ecores")
    return logical_cores(cpu, [number for kind in named or cpu.core_kinds[:1] for number in kind.cpus])


def _count_cpus(cpu: Cpu, cores: Cores, notes: list[str]) -> str:
    sockets, threads = len(cpu.sockets), min(map(len, cores))
    per_socket = min(
        sum(core[0] in own for core in cores) for own in (set(each.cpus) for each in cpu.sockets)
    )
    count, online = sockets * per_socket * threads, sum(map(len, cores))
    if count != online:
        notes.append(
            f"Slurm knows only equal sockets and cores, so the line has {count} of the {online} CPUs"
        )
    if offline := format_ranges(cpu.offline_cpus or (), 8):
        notes.append(f"CPUs {offline} are not counted, as they were offline or hidden")
    layout = f"SocketsPerBoard={sockets} CoresPerSocket={per_socket} ThreadsPerCore={threads}"
    return f"CPUs={count} Boards=1 {layout}"
