"""Placing the ranks of a job: launchers, shares, binding, and what needs no Python at launch."""

from collections.abc import Callable
from typing import SupportsIndex, Unpack

from .._core.base.deadline import DEFAULT_TIMEOUT
from .._core.base.forks import ForkDelay
from .._core.model.answers import PolicyKeywords, Share


def bind(
    *,
    rank: SupportsIndex | None = None,
    ranks: SupportsIndex | None = None,
    keep_gpus: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    max_age: float | None = None,
    **policy: Unpack[PolicyKeywords],
) -> Share:
    """Place this process as `sysdetect run` would, and return its share. Use the GPU at its `device_index`.

    This is the one call that alters its caller: the CPUs of all of its threads, its environment, the size of
    the thread pools that it has loaded, and the memory policy if one is asked for. The keywords are the
    options of `run`. Where `run --strict` would fail, it raises a `SysdetectError`.
    """
    with ForkDelay():
        from .in_process import bind_this_process

    return bind_this_process(rank, ranks, keep_gpus, timeout, max_age, policy)


def pool_initializer(
    workers: SupportsIndex, *, timeout: float = DEFAULT_TIMEOUT, **policy: Unpack[PolicyKeywords]
) -> Callable[[], None]:
    """Make the `initializer` of a pool of so many processes, which binds each to a share of its own.

    The workers divide this process's CPUs and GPUs, and one that replaces another takes its share. In a
    worker, `bind()` returns that share. The keywords are the options of `run`.
    """
    with ForkDelay():
        from .pools import PoolInitializer

    return PoolInitializer(workers, timeout, policy)
