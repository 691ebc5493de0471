"""A probe's process on Windows: in a job of its own, which ends with its caller."""

import _winapi
import contextlib
import msvcrt
import os
import subprocess
import sys
import time

assert sys.platform == "win32"

from ..base.windows import add_to_job, end_job, new_job, system_folder

_PIPE_SIZE = 1 << 20
_WAIT_SECONDS = 0.005
# From here on, an exit status is the code of an exception.
_FIRST_EXCEPTION = 0x80000000


class Child:
    """Its last argument is the handle for its reply. It does nothing until its request has come."""

    def __init__(self, arguments: list[str], environment: dict[str, str], request: bytes) -> None:
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as passing:
            ours.callback(_winapi.CloseHandle, job := new_job())
            # The pipe holds the whole request, so writing it waits for nobody.
            stdin, requests = _pipe(len(request) + _PIPE_SIZE, passing, passing)
            self._replies, reply_end = _pipe(_PIPE_SIZE, ours, passing)
            self._output, output_end = _pipe(_PIPE_SIZE, ours, passing)
            os.set_inheritable(reply_end, True)
            handle = msvcrt.get_osfhandle(reply_end)
            self._process = subprocess.Popen(
                # A virtual environment's python.exe would start the real one, outside the job.
                [getattr(sys, "_base_executable", sys.executable), *arguments, str(handle)],
                env=environment,
                cwd=system_folder(),  # A driver's own search for a library includes the working folder.
                stdin=stdin,
                stdout=output_end,
                stderr=output_end,
                startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
            ours.callback(self._process.kill)
            add_to_job(job, self._process._handle)  # type: ignore[attr-defined]
            ours.callback(end_job, job)
            os.write(requests, request)
            self._cleanup = ours.pop_all()

    def receive(self, reply: bytearray, output: bytearray) -> bool:
        """Wait a moment, and add what has come. Says whether the reply's pipe stirred."""
        of_reply, of_output = _read_waiting(self._replies), _read_waiting(self._output)
        reply += of_reply
        output += of_output
        if not (of_reply or of_output):
            time.sleep(_WAIT_SECONDS)
        return bool(of_reply)

    def describe_end(self) -> str | None:
        """None while it runs."""
        if (status := self._process.poll()) is None:
            return None
        if status >= _FIRST_EXCEPTION:
            return f"crashed with exception 0x{status:08X}"
        return f"ended without a reply (exit status {status})"

    def kill(self) -> None:
        """Even after a good reply: teardown can crash or hang, and a driver may have started a helper."""
        with contextlib.suppress(OSError):
            self._cleanup.close()

    def reap(self) -> None:
        self._process.wait()


def _pipe(size: int, reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> list[int]:
    """Each stack closes one end."""
    ends = []
    for handle, stack in zip(_winapi.CreatePipe(None, size), (reader, writer), strict=True):
        ends.append(msvcrt.open_osfhandle(handle, os.O_NOINHERIT))
        stack.callback(os.close, ends[-1])
    return ends


def _read_waiting(descriptor: int) -> bytes:
    try:
        size = _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0]
    except BrokenPipeError:
        return b""
    return os.read(descriptor, int(size)) if size else b""
