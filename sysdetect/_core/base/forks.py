"""Keeping a fork in another thread from splitting our work.

A child that is forked in the middle of an import waits for that module for ever, and one that is forked
while a probe starts holds its pipes open. So `os.fork` waits, briefly, until our threads are between steps.
`import sysdetect` loads this module, which therefore imports nothing that costs time.
"""

import _thread
import os
import time

# A plugin may hang, and must not hold up the caller's forks for longer than this.
IMPORT_SECONDS = 5.0
HOOK_SECONDS = 1.0
_YIELD_SECONDS = 0.05

# The ends of our pipes, which no fork may keep.
own_descriptors: set[int] = set()

_gate = _thread.RLock()
_forking: set[int] = set()
# For each thread at work: how long forks wait for its step, and when that time ends.
_steps: dict[int, tuple[float, float]] = {}


class ForkDelay:
    """Forks wait for this block, for at most so many seconds. With 0, they pass in the midst of another."""

    def __init__(self, seconds: float = IMPORT_SECONDS) -> None:
        self._seconds = seconds

    def __enter__(self) -> None:
        self._outer_seconds = _steps.get(_thread.get_ident(), (0, 0))[0]
        _begin_step(self._seconds)

    def __exit__(self, *error: object) -> None:
        _begin_step(self._outer_seconds)


def close_own(descriptor: int) -> None:
    """In one step, or a fork in between would keep it."""
    with ForkDelay():
        own_descriptors.discard(descriptor)
        os.close(descriptor)


def _begin_step(seconds: float) -> None:
    thread = _thread.get_ident()
    if not seconds:
        _steps.pop(thread, None)
        return
    is_new = thread not in _steps
    # Busy threads would keep a fork waiting for ever; but no detection waits long for another's slow plugin.
    patience = time.monotonic() + _YIELD_SECONDS
    while is_new and _forking and time.monotonic() < patience:
        time.sleep(0.001)
    # Every wait here ends, so no order of locks can hang the caller.
    has_gate = is_new and _gate.acquire(timeout=HOOK_SECONDS)
    try:
        _steps[thread] = seconds, time.monotonic() + seconds
    finally:
        if has_gate:
            _gate.release()


def _before_fork() -> None:
    """Returns with the gate, so that no step begins until the fork is done."""
    own, patience = _thread.get_ident(), time.monotonic() + IMPORT_SECONDS
    _forking.add(own)
    try:
        while (now := time.monotonic()) < patience and _gate.acquire(timeout=patience - now):
            if not any(thread != own and now < end for thread, (_, end) in _steps.copy().items()):
                return
            _gate.release()
            time.sleep(0.001)
    except KeyboardInterrupt:  # Python drops what a fork's handler raises.
        _thread.start_new_thread(_interrupt_again, ())
    finally:
        _forking.discard(own)


def _interrupt_again() -> None:
    time.sleep(_YIELD_SECONDS)
    import signal

    # Only a real signal wakes a call that blocks, but without a handler it would kill.
    if callable(signal.getsignal(signal.SIGINT)):
        os.kill(os.getpid(), signal.SIGINT)


def _after_fork_in_parent() -> None:
    try:  # noqa: SIM105
        _gate.release()
    except RuntimeError:  # The wait for it had ended.
        pass


def _after_fork_in_child() -> None:
    global _gate
    _gate = _thread.RLock()
    _steps.clear()
    _forking.clear()
    while own_descriptors:
        os.close(own_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
    )
