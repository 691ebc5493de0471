"""A probe's process on POSIX systems: in a session of its own, and joined to its caller by four pipes."""

import contextlib
import fcntl
import os
import selectors
import signal
import subprocess
import sys

from ..base.forks import close_own, own_descriptors

assert sys.platform != "win32"

_CHUNK_SIZE = 65536
_WAIT_SECONDS = 0.02


class Child:
    """Its last argument is its end of the lifeline, a pipe that stirs only when the caller is gone."""

    def __init__(self, arguments: list[str], environment: dict[str, str], request: bytes) -> None:
        self._unsent = memoryview(request)
        self._descriptors: set[int] = set()
        try:
            stdin, self._requests = self._pipe()
            self._replies, stdout = self._pipe()
            output, stderr = self._pipe()
            lifeline, _ = self._pipe()
            self._process = subprocess.Popen(
                [sys.executable, *arguments, str(lifeline)],
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[lifeline],
                start_new_session=True,
            )
        except BaseException:
            self._close(*self._descriptors)
            raise
        # `stdin` stays open here too, or a child's early end would send this process SIGPIPE.
        self._close(stdout, stderr, lifeline)
        os.set_blocking(self._requests, False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._requests, selectors.EVENT_WRITE)
        self._selector.register(self._replies, selectors.EVENT_READ)
        self._selector.register(output, selectors.EVENT_READ)

    def receive(self, reply: bytearray, output: bytearray) -> bool:
        """Wait a moment, and add what has come. Says whether the reply's pipe stirred."""
        ready = [key.fd for key, _ in self._selector.select(_WAIT_SECONDS)]
        for descriptor in ready:
            if descriptor == self._requests:
                is_open = self._send()
            else:
                chunk = os.read(descriptor, _CHUNK_SIZE)
                (reply if descriptor == self._replies else output).extend(chunk)
                is_open = bool(chunk)
            if not is_open:
                self._selector.unregister(descriptor)
                self._close(descriptor)
        return self._replies in ready

    def describe_end(self) -> str | None:
        """None while it runs."""
        if (status := self._process.poll()) is None:
            return None
        if status >= 0:
            return f"ended without a reply (exit status {status})"
        names = {number.value: number.name for number in signal.Signals}
        return f"crashed with {names.get(-status, 'signal')} ({-status})"

    def kill(self) -> None:
        """Even after a good reply: teardown can crash or hang, and a driver may have forked."""
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._close(*self._descriptors)

    def reap(self) -> None:
        self._process.wait()

    def _pipe(self) -> list[int]:
        """Never in the place of a closed standard stream, where the caller's prints would reach it."""
        ends, lifted = os.pipe(), []
        try:
            for end in ends:
                lifted.append(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3))
                self._descriptors.add(lifted[-1])
                own_descriptors.add(lifted[-1])
        finally:
            for end in ends:
                os.close(end)
        return lifted

    def _send(self) -> bool:
        """Whether there is more to send."""
        with contextlib.suppress(BlockingIOError):
            self._unsent = self._unsent[os.write(self._requests, self._unsent[:_CHUNK_SIZE]) :]
        return bool(self._unsent)

    def _close(self, *descriptors: int) -> None:
        for descriptor in descriptors:
            self._descriptors.remove(descriptor)
            with contextlib.suppress(OSError):
                close_own(descriptor)
