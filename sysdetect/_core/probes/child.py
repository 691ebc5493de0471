"""The program that a probe's interpreter runs. Each import here is paid for by every probe."""

import faulthandler
import os
import sys
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader

from .wire import MAX_SIZE, pack, unpack

_CHUNK_SIZE = 65536
_SIGKILL = 9
# SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX and SEM_NOOPENFILEERRORBOX.
_NO_ERROR_DIALOGS = 0x8003


def main(own_pipe: int) -> None:
    """The reply is the function's value and None, or None and what `blame` gives."""
    received = bytearray()
    # Not up to the pipe's end, which a fork of the caller may hold off.
    while not (request := unpack(received, sys.maxsize)):
        if not (chunk := os.read(sys.stdin.fileno(), _CHUNK_SIZE)):
            os._exit(1)
        received += chunk
    module, path, function, args, search_path, seconds = request[0]
    reply_pipe = os.fdopen(_prepare(own_pipe), "wb")
    try:  # noqa: SIM105
        # For a caller that is stopped, or whose lifeline a fork in C has kept.
        faulthandler.dump_traceback_later(max(seconds, 0) + 2, exit=True)
    except RuntimeError:  # No thread is to be had.
        pass
    sys.path[-1:] = search_path
    # What goes wrong from here on may be the driver's doing. This also fails if the caller is already gone.
    os.write(reply_pipe.fileno(), b"\n")
    try:
        reply = pack((getattr(_load_alone(module, path), function)(*args), None))
        if len(reply) > MAX_SIZE:
            reply = pack((None, ("plugin", f"gave more than {MAX_SIZE >> 20} MiB", "")))
    except BaseException as error:
        reply = pack((None, blame(error)))
    try:  # noqa: SIM105
        sys.stdout.flush()  # For the trace.
    except Exception:  # The function may have closed or replaced it.
        pass
    reply_pipe.write(reply)
    reply_pipe.flush()
    os._exit(0)


def blame(error: BaseException) -> tuple[str, str, str]:
    """Who is at fault, a text and the traceback. A library is one of ctypes, or an extension module."""
    from ..base.tracebacks import place_of, traceback_of

    try:
        text = str(error)[:1000]
    except Exception:
        text = ""
    is_extension = isinstance(error, ImportError) and str(error.path).endswith(tuple(EXTENSION_SUFFIXES))
    if type(error).__module__ == "sysdetect.driver" or (is_extension and "cannot import name" not in text):
        return "library", text, ""
    if type(error) is OSError and text.startswith("exception: "):  # How ctypes tells of a crash on Windows.
        return "crash", text, ""
    culprit = "import" if isinstance(error, ModuleNotFoundError) else "plugin"
    return culprit, f"raised {type(error).__name__}: {text}{place_of(error)}", traceback_of(error)


if sys.platform == "win32":

    def _prepare(reply_handle: int) -> int:
        """The descriptor for the reply. The caller's job sees to the rest."""
        import msvcrt

        msvcrt.SetErrorMode(_NO_ERROR_DIALOGS)
        os.set_handle_inheritable(reply_handle, False)
        return msvcrt.open_osfhandle(reply_handle, os.O_NOINHERIT)

else:

    def _prepare(lifeline: int) -> int:
        """The descriptor for the reply. Whatever a driver prints joins stderr."""
        import resource

        reply_descriptor = os.dup(1)
        os.dup2(2, 1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A driver's crash must leave no core file.
        _end_with_the_caller(lifeline)
        return reply_descriptor

    def _end_with_the_caller(lifeline: int) -> None:
        import _thread
        import fcntl

        if sys.platform == "linux":
            # The kernel kills the whole group, even if a driver hangs while it holds Python's lock.
            try:
                fcntl.fcntl(lifeline, fcntl.F_SETSIG, _SIGKILL)
                fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
                fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
                return
            except OSError:  # A sandbox may lack these.
                pass
        _thread.start_new_thread(_await_the_end, (lifeline,))

    def _await_the_end(lifeline: int) -> None:
        os.read(lifeline, 1)
        os.killpg(0, _SIGKILL)


def _load_alone(name: str, path: str) -> object:
    """Import a module without the packages around it, which would bring in the whole stack."""
    if not (path.endswith(".py") and os.path.exists(path)):
        return import_module(name)
    module = sys.modules[name] = type(sys)(name)
    module.__file__, module.__package__ = path, name.rpartition(".")[0]
    SourceFileLoader(name, path).exec_module(module)
    return module
