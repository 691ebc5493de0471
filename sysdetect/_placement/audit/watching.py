"""What Linux tells of a running process from outside. Nothing here stops or signals it."""

import contextlib
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ..._core.base.cpu_list import format_ranges, parse_cpu_list
from ..._core.base.errors import InputError, NoDeviceError
from ..planner.pools import CpuSet
from ..processes import marked_variables, threads_of

_SAMPLES, _SAMPLE_SECONDS = 10, 0.03
_PAGES_ON_NODE = re.compile(r" N(\d+)=(\d+)")
_PAGE_SIZE = re.compile(r" kernelpagesize_kB=(\d+)")
_CPUSET_FILES = ("/sys/fs/cgroup{}/cpuset.cpus.effective", "/sys/fs/cgroup/cpuset{}/cpuset.effective_cpus")


class Watched(NamedTuple):
    pid: int
    name: str
    cpus: CpuSet
    cpuset: CpuSet
    thread_count: int
    # The CPUs of each thread that was running, or waiting to, in most samples.
    busy: Sequence[CpuSet]
    # None where only its owner may read them.
    environment: Mapping[str, str] | None
    memory: Mapping[int, int] | None
    interleaved: Mapping[int, int]


def watch(pids: Sequence[int]) -> tuple[list[Watched], list[int]]:
    """Give the processes that still run, and the ids of the others. Raises if none runs."""
    if sys.platform != "linux":
        raise NoDeviceError("only Linux reports where another process's threads and memory are")
    leaders = list(dict.fromkeys(_leader_of(pid) for pid in pids))
    running = Counter[int]()
    for _ in range(_SAMPLES):
        threads = (thread for pid in leaders for thread in _read_threads(pid))
        running.update(thread["pid"] for thread in threads if thread["status"] == psutil.STATUS_RUNNING)
        time.sleep(_SAMPLE_SECONDS)
    busy = {thread for thread, count in running.items() if 2 * count >= _SAMPLES}
    described = {pid: _describe(pid, busy) for pid in leaders}
    ended = [pid for pid, process in described.items() if not process]
    if len(ended) == len(leaders):
        raise InputError(f"there is no process {format_ranges(ended, 8)}")
    return list(filter(None, described.values())), ended


def memory_of(numa_maps: str) -> tuple[dict[int, int], dict[int, int]]:
    """Sum up private memory by node; and apart from it, what the process interleaves on purpose."""
    plain, interleaved = Counter[int](), Counter[int]()
    for line in numa_maps.splitlines():
        if " anon=" in line and (page := _PAGE_SIZE.search(line)):
            sizes = interleaved if "interleave" in " ".join(line.split()[1:3]).partition("=")[0] else plain
            for node, pages in _PAGES_ON_NODE.findall(line):
                sizes[int(node)] += int(pages) * int(page[1]) * 1024
    return dict(plain), dict(interleaved)


def text_of(pid: int, name: str) -> str | None:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes())
    except OSError:
        return None


def _leader_of(pid: int) -> int:
    """A thread's id stands for its process."""
    match = re.search(r"^Tgid:\s*(\d+)", text_of(pid, "status") or "", re.MULTILINE)
    return int(match[1]) if match else pid


def _read_threads(pid: int) -> list[dict[str, Any]]:
    """Read the id, state and CPUs of each thread that has not ended. On Linux, psutil takes a thread's id."""
    threads = []
    for thread in threads_of(pid):
        with contextlib.suppress(psutil.Error):
            threads.append(psutil.Process(thread).as_dict(["pid", "status", "cpu_affinity"]))
    return [each for each in threads if each["status"] not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)]


def _describe(pid: int, busy: set[int]) -> Watched | None:
    masks = {each["pid"]: tuple(sorted(each["cpu_affinity"] or ())) for each in _read_threads(pid)}
    if not masks:
        return None
    try:
        told = psutil.Process(pid).as_dict(["name", "environ"])
    except psutil.NoSuchProcess:
        return None
    # A helper that sleeps may have been started before the process was bound.
    at_work = [cpus for tid, cpus in masks.items() if tid in busy or tid == pid] or list(masks.values())
    bound = [cpus for cpus in masks.values() if len(cpus) <= max(map(len, at_work))]
    numa_maps = text_of(pid, "numa_maps")
    memory, interleaved = memory_of(numa_maps or "")
    return Watched(
        pid=pid,
        name=told["name"] or "",
        cpus=tuple(sorted(set().union(*bound))),
        cpuset=_cpuset_of(pid),
        thread_count=len(masks),
        busy=[cpus for tid, cpus in masks.items() if tid in busy],
        environment=None if told["environ"] is None else told["environ"] | marked_variables(pid),
        memory=None if numa_maps is None else memory,
        interleaved=interleaved,
    )


def _cpuset_of(pid: int) -> CpuSet:
    for file in _CPUSET_FILES if (group := text_of(pid, "cpuset")) else ():
        with contextlib.suppress(OSError, ValueError):
            return parse_cpu_list(Path(file.format(str(group).strip())).read_text())
    return ()
