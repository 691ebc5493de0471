"""Giving in-process code, such as a plugin's, a deadline."""

import threading
import time
from collections.abc import Callable, Iterable

from .errors import InputError

DEFAULT_TIMEOUT = 15.0
_MAX_TIMEOUT = 86400
_TURN_SECONDS = 0.25


def deadline_after(timeout: float) -> float:
    if not 0 < timeout <= _MAX_TIMEOUT:
        raise InputError(f"the timeout must be above 0 and at most {_MAX_TIMEOUT} seconds, not {timeout}")
    return time.monotonic() + timeout


def start_thread(job: Callable[[], None]) -> threading.Thread | None:
    """A daemon, since a job that never ends must not hold up the caller's exit.

    Where no thread is to be had, as while the interpreter exits, the job runs here.
    """
    thread = threading.Thread(target=job, name="sysdetect", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        job()
        return None
    return thread


def run_together(jobs: Iterable[Callable[[], None]], deadline: float, head_start: float = 0) -> None:
    """Each job starts when the iterable gives it, and the one before it has ended or had its head start."""
    threads = []
    for thread in filter(None, map(start_thread, jobs)):
        threads.append(thread)
        thread.join(head_start)
    for thread in threads:
        # In steps, since on Windows Ctrl-C does not end a wait.
        while thread.is_alive() and (seconds := deadline - time.monotonic()) > 0:
            thread.join(min(seconds, 0.2))


def head_start_of(job_count: int, timeout: float) -> float:
    """Threads that read files at once spend half their time passing Python's lock, so they take turns."""
    return min(_TURN_SECONDS, timeout / 10 / max(job_count, 1))
