"""A node's lines for slurm.conf and gres.conf."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import psutil

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import NoDeviceError
from ..._core.base.groups import grouped
from ..._core.model.cpu import Cpu
from ..._core.model.devices import Accelerator, has_answered
from ..._queries.combined import completed_record
from ..._queries.completeness import require_all
from ..._queries.cpus import logical_cores
from ..._queries.fabric import path_between
from ..._queries.join import accelerators_of, cpu_of, cpus_near, unlisted_cards_of
from ..._queries.machine_devices import whole_machine
from ..._system import System

# Without one, Slurm sets the masks of all makers, and ROCm obeys CUDA's too.
_FLAGS = {"nvidia": "nvidia_gpu_env", "amd": "amd_gpu_env", "intel": "intel_gpu_env"}
_Cores = Sequence[tuple[int, ...]]
_PLAIN = re.compile(r"[\w./-]+", re.ASCII)


class _Gres(NamedTuple):
    name: str
    model: str
    device: Accelerator


def write_slurm_lines(system: System, *, is_here: bool) -> tuple[list[str], list[str]]:
    """Return a node's slurm.conf and gres.conf lines, and notes for the administrator."""
    require_all(system, Cpu, Accelerator)
    system = whole_machine(system)
    notes, resources = list[str](), _resources(system)
    if not _PLAIN.fullmatch(node := (system.host.hostname or "").partition(".")[0]):
        node = "DEFAULT"
        notes.append("the node's name is unknown; put it in the place of DEFAULT")
    words = [f"NodeName={node}", *_cpu_words(cpu_of(system), is_here, notes)]
    if bare := [str(card.device.pci_address) for card in unlisted_cards_of(system) if not card.hidden_by]:
        notes.append(f"the cards at {', '.join(bare)} are left out, as no runtime lists them")
    if not resources:
        return ["# slurm.conf", " ".join(words)], notes
    counts = Counter(":".join(filter(None, (each.name, each.model))) for each in resources)
    words.append("Gres=" + ",".join(f"{kind}:{count}" for kind, count in counts.items()))
    by_name = grouped(resources, lambda each: each.name)
    lines = ["# slurm.conf", f"GresTypes={','.join(by_name)}", " ".join(words), "", "# gres.conf"]
    named = "" if node == "DEFAULT" else f"NodeName={node} "
    cores = logical_cores(cpu_of(system))
    for alike in by_name.values():
        fellows = [each.device for each in alike]
        lines += [named + " ".join(_gres_words(system, each, fellows, cores)) for each in alike]
    if unknown := [each.device.pci_address or each.model for each in resources if not _files_of(each.device)]:
        notes.append(f"the device files of {', '.join(unknown)} are unknown; Slurm needs a File= for each")
    return lines, notes


def _cpu_words(cpu: Cpu, is_here: bool, notes: list[str]) -> Iterator[str]:
    if not (cpu.sockets and cpu.cores):
        raise NoDeviceError("Slurm needs the numbers of sockets and cores, and this machine's are unknown")
    sockets, threads = len(cpu.sockets), min(len(core.cpus) for core in cpu.cores)
    cores = min(sum(core.cpus[0] in socket.cpus for core in cpu.cores) for socket in cpu.sockets)
    count, online = sockets * cores * threads, len(cpu.online_cpus or ())
    if count != online:
        share = f"{count} of the {online} CPUs"
        notes.append(f"Slurm knows only equal sockets and cores, so the line has {share}")
    if offline := format_ranges(cpu.offline_cpus or (), 8):
        notes.append(f"CPUs {offline} are not counted, as they were offline or hidden")
    yield f"CPUs={count} Boards=1 SocketsPerBoard={sockets} CoresPerSocket={cores} ThreadsPerCore={threads}"
    if cpu.memory_size:
        # Slurm drains a node on which it finds less than the line says.
        yield f"RealMemory={min(cpu.memory_size, psutil.virtual_memory().total if is_here else inf) // 2**20}"
    else:
        notes.append("the size of the memory is unknown; add RealMemory=")


def _resources(system: System) -> list[_Gres]:
    """List the machine's accelerators in the bus's order, as Slurm numbers them."""
    found = [
        (each.views[0].type_name, device)
        for each in accelerators_of(system)
        if has_answered(device := completed_record(each)) and (device.kind == "gpu" or device.pci_address)
    ]
    discrete = [pair for pair in found if not pair[1].integrated]
    found = discrete or [pair for pair in found if pair[1].kind == "gpu"]
    return [
        _Gres("gpu" if device.kind == "gpu" else _word(type_name), _word(device.name or ""), device)
        for type_name, device in found
    ]


def _gres_words(system: System, gres: _Gres, fellows: Sequence[Accelerator], cores: _Cores) -> Iterator[str]:
    device = gres.device
    yield f"Name={gres.name}" + (f" Type={gres.model}" if gres.model else "")
    if files := _files_of(device):
        yield f"{'MultipleFiles' if files[1:] else 'File'}={','.join(files)}"
    if beside := _cores_beside(system, device, cores):
        yield f"Cores={format_ranges(beside)}"
    if len(fellows) > 1 and any(fellow.links for fellow in fellows):
        yield f"Links={','.join(map(str, _count_links(system, device, fellows)))}"
    if gres.name == "gpu":
        yield f"Flags={_FLAGS.get(device.vendor_name or '', 'no_gpu_env')}"


def _cores_beside(system: System, device: Accelerator, cores: _Cores) -> list[int]:
    """Slurm schedules by sockets, and since 24.11 refuses cores that are a part of one."""
    cpu, near = cpu_of(system), set(cpus_near(system, device))
    of_sockets = {n for socket in cpu.sockets if not near.isdisjoint(socket.cpus) for n in socket.cpus}
    return [n for n, core in enumerate(cores) if core[0] in of_sockets]


def _count_links(system: System, device: Accelerator, fellows: Sequence[Accelerator]) -> Iterator[int]:
    """hwloc's XML tells no number of links, but their bandwidths keep the proportions."""
    least = min(filter(None, (link.bandwidth for each in fellows for link in each.links or ())), default=0)
    for fellow in fellows:
        path = path_between(system, device, fellow)
        if fellow is device:
            yield -1
        elif path.link_count or not path.link:
            yield path.link_count or 0
        else:
            yield round(path.bandwidth / least) if least and path.bandwidth else 1


def _files_of(device: Accelerator) -> Sequence[str]:
    files = device.device_files or ()
    return files if all(map(_PLAIN.fullmatch, files)) else ()


def _word(text: str) -> str:
    """Spell a model as Slurm's own detection does, and without the signs that its files would read."""
    return re.sub(r"[^a-z0-9.-]+", "_", text.lower()).strip("_")
