"""Placing a program that is already running, and whose libraries may have read their variables."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import attrs

from .._core.base.errors import NoDeviceError
from .._core.detection.loading import Loaded
from .._core.detection.registry import entries_named, load_each
from .._core.model.answers import Share
from .._queries.hardware import Hardware
from ..driver import Library
from .binding import bind_cpus, bind_memory
from .planner.gpus import Gpu, visible_gpus
from .planner.policy import policy_of
from .processes import leave_mark, own_name_kept, threads_of
from .rank import detect_as_rank, placement_of, read_rank
from .share import Placement
from .variables import THREADS, share_variables

# Libraries that read OMP_NUM_THREADS as they load: their files, the function that sets it later, and the
# variable that overrules it. NumPy's and SciPy's builds of OpenBLAS rename its functions.
_OPENMP = r"lib[gi]?omp\d*[-.]"
_THREAD_POOLS = (
    (_OPENMP, "omp_set_num_threads", ""),
    *(
        (r"lib\w*openblas", f"{prefix}openblas_set_num_threads{suffix}", "OPENBLAS_NUM_THREADS")
        for prefix in ("", "scipy_")
        for suffix in ("", "64_")
    ),
)


def bind_this_process(
    rank: int | None,
    ranks: int | None,
    keep_gpus: bool,
    timeout: float,
    max_age: float | None,
    keywords: Mapping[str, object],
) -> Share:
    policy, other_threads = policy_of(keywords, os.environ), len(threads_of("self")) - 1
    with own_name_kept():
        own = read_rank(dict(os.environ), rank, ranks, keep_gpus, timeout)
        hardware = Hardware(detect_as_rank(own, timeout, max_age))
        share = _for_started_runtimes(placement_of(own, hardware, policy), hardware, timeout)
        variables = {**share.environment, **share_variables(share)}
        bind_memory(share)
        try:
            leave_mark(variables)
            bind_cpus(share.cpus, hardware.cpu)
        except OSError as error:
            raise NoDeviceError(f"cannot bind this process: {error.strerror}") from None
    os.environ.update(variables)
    libraries, notes = _loaded_libraries(), list(share.notes)
    if THREADS in variables:
        _resize_thread_pools(libraries, int(variables[THREADS]))
    if policy.pin_threads and any(re.match(_OPENMP, os.path.basename(path)) for path in libraries):
        notes.append("OpenMP was loaded before this call, and may have read OMP_PLACES already")
    if share.memory_policy and other_threads > 0:
        notes.append("the threads that were started before this call keep their memory policy")
    return attrs.evolve(share, notes=tuple(notes))


def _for_started_runtimes(placement: Placement, hardware: Hardware, timeout: float) -> Share:
    """Leave the masks of a runtime that has read them, and number its GPUs as it does."""
    share, gpus = placement
    variables, visible = dict(share.environment), visible_gpus(hardware)
    started = dict(_started_runtimes(list(dict.fromkeys(gpu.type_name for gpu in visible)), timeout))
    for gpu in visible:
        for mask in (gpu.device.mask_names or ()) if gpu.type_name in started else ():
            variables.pop(mask, None)
    if not any(gpu.type_name in started for gpu in gpus):
        return attrs.evolve(share, environment=variables)
    planned = dict(zip(gpus, share.device_indices, strict=False))
    indices = (_index_in(started[g.type_name], g) if g.type_name in started else planned.get(g) for g in gpus)
    return attrs.evolve(
        share, environment=variables, device_indices=tuple(n for n in indices if n is not None)
    )


def _started_runtimes(names: list[str], timeout: float) -> Iterator[tuple[str, Sequence[str]]]:
    for name, loaded in load_each(entries_named(names), timeout).items() if names else ():
        if not isinstance(loaded, Loaded):
            continue
        # Unless its plugin knows better, a loaded runtime has started. The index is right either way.
        addresses: Sequence[str] | None = ()
        if loaded.hooks.sysdetect_started_devices.get_hookimpls():
            with contextlib.suppress(Exception):
                addresses = loaded.hooks.sysdetect_started_devices()
        elif not Library.if_loaded(*chain.from_iterable((loaded.plugin.libraries or {}).values())):
            addresses = None
        if addresses is not None:
            yield name, addresses


def _index_in(addresses: Sequence[str], gpu: Gpu) -> int:
    """The runtime's own list counts, as the program may have changed a mask since it started."""
    places = [n for n, address in enumerate(addresses) if address == gpu.device.pci_address]
    if gpu.index is not None and (gpu.index in places or not (addresses and gpu.device.pci_address)):
        return gpu.index
    if gpu.index is None or not places:
        raise NoDeviceError(f"{gpu.type_name} has started without this rank's GPU; call bind() before it")
    return places[0]


def _loaded_libraries() -> set[str]:
    with contextlib.suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        return {line[line.index("/") :] for line in lines if ".so" in line and "/" in line}
    return set()


def _resize_thread_pools(libraries: set[str], count: int) -> None:
    for path in libraries:
        for pattern, function, own_variable in _THREAD_POOLS:
            if (
                re.match(pattern, os.path.basename(path))
                and own_variable not in os.environ
                and Library.if_loaded(path)
            ):
                with contextlib.suppress(AttributeError):
                    getattr(ctypes.CDLL(path), function)(count)
