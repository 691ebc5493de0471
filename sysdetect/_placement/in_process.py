"""Placing a program that is already running, and whose libraries may have read their variables."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, SupportsIndex

import attrs

from .._core.base.errors import InputError, NoDeviceError
from .._core.base.forks import ForkDelay
from .._core.detection.loading import Loaded
from .._core.detection.registry import entries_named, load_each
from .._core.model.answers import Share
from .._queries.join import cpu_of
from .._system import System, load, redirection
from ..driver import Library
from .binding import bind_cpus, bind_memory
from .launchers import innermost_rank
from .planner.gpus import Gpu, visible_gpus
from .planner.policy import Policy, read_policy
from .processes import lineage, publish_variables, threads_of
from .rank import Rank, as_rank, detect_as_rank, fit_to_this_machine, placement_of
from .share import Placement
from .variables import THREADS, share_variables

# The variable by which the user overrules OMP_NUM_THREADS for one library, by threadpoolctl's name for it.
_OWN_VARIABLES = {"openblas": "OPENBLAS_NUM_THREADS", "mkl": "MKL_NUM_THREADS", "blis": "BLIS_NUM_THREADS"}
# Those of the loops that the workers of multiprocessing, concurrent.futures and loky run.
_MODULES_OF_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")
# By process id, since a forked child has a copy.
shares_of_workers: dict[int, Share] = {}


def bind_this_process(
    rank: SupportsIndex | None,
    ranks: SupportsIndex | None,
    keep_gpus: bool,
    timeout: float,
    max_age: float | None,
    keywords: Mapping[str, object],
) -> Share:
    policy, is_told = read_policy(keywords, os.environ), rank is not None or ranks is not None
    if not is_told and (share := shares_of_workers.get(os.getpid())):
        if keywords or keep_gpus:
            raise InputError("this worker has its share; give the options to `pool_initializer`")
        return share
    if not is_told and _is_worker_without_a_rank():
        advice = (
            "start the pool with `initializer=sysdetect.pool_initializer(workers)`, or give rank and ranks"
        )
        raise InputError(f"bind() cannot tell the workers of a pool apart; {advice}")
    had_threads = has_other_threads()
    with as_rank(dict(os.environ), rank, ranks, policy, keep_gpus, timeout) as own:
        system = machine_to_bind_on(own, timeout, max_age)
        placement = placement_of(own, system, policy)
    return take_share(placement, system, policy, timeout, had_threads=had_threads)


def has_other_threads() -> bool:
    return len(threads_of("self")) > 1


def _is_worker_without_a_rank() -> bool:
    """A rank that the worker has only inherited is that of all its fellows too."""
    processes = sys.modules.get("multiprocessing.process")
    loop = getattr(processes.current_process(), "_target", None) if processes else None
    if not str(getattr(loop, "__module__", "")).endswith(_MODULES_OF_POOLS):
        return False
    place = innermost_rank(lineage(dict(os.environ), is_rank=False))
    return place is None or place.depth > 1


def machine_to_bind_on(rank: Rank, timeout: float, max_age: float | None) -> System:
    if source := redirection():
        return fit_to_this_machine(load(source, timeout=timeout), rank, timeout)
    return detect_as_rank(rank, timeout, max_age)


def take_share(
    placement: Placement, system: System, policy: Policy, timeout: float, *, had_threads: bool
) -> Share:
    """Bind this process, and set its variables and thread pools."""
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
    if share.memory_policy and had_threads:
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
