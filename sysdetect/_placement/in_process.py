"""Placing a program that is already running, and whose libraries may have read their variables."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, SupportsIndex

import attrs

from .._core.base.errors import NoDeviceError
from .._core.base.forks import ForkDelay
from .._core.detection.loading import Loaded
from .._core.detection.registry import entries_named, load_each
from .._core.model.answers import Share
from .._queries.join import cpu_of
from .._system import System
from ..driver import Library
from .binding import bind_cpus, bind_memory
from .planner.gpus import Gpu, visible_gpus
from .planner.policy import read_policy
from .processes import publish_variables, threads_of
from .rank import as_rank, detect_as_rank, placement_of
from .share import Placement
from .variables import THREADS, share_variables

# The variable by which the user overrules OMP_NUM_THREADS for one library, by threadpoolctl's name for it.
_OWN_VARIABLES = {"openblas": "OPENBLAS_NUM_THREADS", "mkl": "MKL_NUM_THREADS", "blis": "BLIS_NUM_THREADS"}


def bind_this_process(
    rank: SupportsIndex | None,
    ranks: SupportsIndex | None,
    keep_gpus: bool,
    timeout: float,
    max_age: float | None,
    keywords: Mapping[str, object],
) -> Share:
    policy, other_threads = read_policy(keywords, os.environ), len(threads_of("self")) - 1
    with as_rank(dict(os.environ), rank, ranks, policy, keep_gpus, timeout) as own:
        system = detect_as_rank(own, timeout, max_age)
        placement = placement_of(own, system, policy)
    share = _for_started_runtimes(placement, system, timeout)
    variables = {**share.environment, **share_variables(share)}
    bind_memory(share)
    try:
        publish_variables(variables)
        bind_cpus(share.cpus, cpu_of(system))
    except OSError as error:
        raise NoDeviceError(f"cannot bind this process: {error.strerror}") from None
    os.environ.update(variables)
    pools, notes = _loaded_thread_pools(), list(share.notes)
    for pool in pools:
        if THREADS in variables and _OWN_VARIABLES.get(pool.internal_api, "") not in os.environ:
            pool.set_num_threads(int(variables[THREADS]))
    if policy.pin_threads and any(pool.user_api == "openmp" for pool in pools):
        notes.append("OpenMP was loaded before this call, and may have read OMP_PLACES already")
    if share.memory_policy and other_threads > 0:
        notes.append("the threads that were started before this call keep their memory policy")
    return attrs.evolve(share, notes=tuple(notes))


def _for_started_runtimes(placement: Placement, system: System, timeout: float) -> Share:
    """Leave the masks of a runtime that has read them, and number its GPUs as it does."""
    share, gpus = placement
    variables, visible = dict(share.environment), visible_gpus(system)
    started = dict(_started_runtimes(list(dict.fromkeys(gpu.type_name for gpu in visible)), timeout))
    for gpu in visible:
        for mask in (gpu.device.mask_names or ()) if gpu.type_name in started else ():
            variables.pop(mask, None)
    if not any(gpu.type_name in started for gpu in gpus):
        return attrs.evolve(share, environment=variables)
    planned = dict(zip(gpus, share.device_indices, strict=False))
    indices = (_index_in(started[g.type_name], g) if g.type_name in started else planned.get(g) for g in gpus)
    known = tuple(index for index in indices if index is not None)
    return attrs.evolve(share, environment=variables, device_indices=known)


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


def _loaded_thread_pools() -> list[Any]:
    """Find the OpenMP and BLAS libraries, which read OMP_NUM_THREADS as they loaded."""
    # Its import sets this variable, with which Intel's OpenMP dares to run beside another OpenMP.
    was_set = "KMP_DUPLICATE_LIB_OK" in os.environ
    with ForkDelay():
        import threadpoolctl
    if not was_set:
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
    with warnings.catch_warnings(action="ignore"):  # The library prints nothing.
        return list(threadpoolctl.ThreadpoolController().lib_controllers)
