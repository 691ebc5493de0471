"""Giving in-process code, such as a plugin's, a deadline."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from .errors import InputError

DEFAULT_TIMEOUT = 15.0
_MAX_TIMEOUT = 86400
_TURN_SECONDS = 0.25


class Job(NamedTuple):
    run: Callable[[], None]
    # Set once it only waits, so that the next job may begin. Its end sets it too.
    is_idle: threading.Event


def deadline_after(timeout: float) -> float:
    if not 0 < float(timeout) <= _MAX_TIMEOUT:
        raise InputError(f"the timeout must be above 0 and at most {_MAX_TIMEOUT} seconds, not {timeout}")
    return time.monotonic() + float(timeout)


def start_thread(run: Callable[[], None]) -> threading.Thread | None:
    """Start a daemon, since a job that never ends must not hold up the caller's exit.

    Where no thread is to be had, as while the interpreter exits or in a subinterpreter, the job runs here.
    """
    try:
        thread = threading.Thread(target=run, name="sysdetect", daemon=True)
        thread.start()
    except RuntimeError:
        run()
        return None
    return thread


def run_in_turns(jobs: Sequence[Job], deadline: float) -> None:
    """Run each job in a thread of its own, and wait for them all until the deadline.

    Threads that read files at once spend half their time passing Python's lock, so each has a head start.
    """
    threads, seconds = [], deadline - time.monotonic()
    for job in jobs:
        threads.append(start_thread(partial(_run_job, job)))
        if job is not jobs[-1]:
            job.is_idle.wait(min(_TURN_SECONDS, seconds / 10 / len(jobs)))
    for thread in filter(None, threads):
        # In steps, since on Windows Ctrl-C does not end a wait.
        while thread.is_alive() and (seconds := deadline - time.monotonic()) > 0:
            thread.join(min(seconds, 0.2))


def _run_job(job: Job) -> None:
    try:
        job.run()
    finally:
        job.is_idle.set()
