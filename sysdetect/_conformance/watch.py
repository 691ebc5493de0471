"""Catching a plugin that reaches the machine other than through `host`."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_HARDWARE_PATH = re.compile(r"/(sys|proc|dev)(/|$)")
# Under a sysroot these belong to the other machine too.
_SYSTEM_PATH = re.compile(r"/(sys|proc|dev|etc|run|var)(/|$)")
_FILE_EVENTS = {"open", "os.listdir", "os.scandir"}
_PROCESS_EVENTS = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn"}
# These raise no audit event.
_FILE_CALLS = ("stat", "lstat", "access", "readlink")
_HOST_CALLS = ("uname", "cpu_count", "sched_getaffinity", "sysconf")


class Watch:
    """Watches this whole interpreter from its making on, which cannot be undone."""

    def __init__(self, module: str, breaches: list[str]) -> None:
        self._package, self._breaches = module.partition(".")[0], breaches
        self._phase: str | None = None
        self._is_sysroot = False
        sys.addaudithook(self._see)
        for name in (*_FILE_CALLS, *_HOST_CALLS):
            if hasattr(os, name):
                setattr(os, name, self._watched(f"os.{name}", getattr(os, name)))
        environ: Any = type(os.environ)
        environ.__getitem__ = self._watched("os.environ", environ.__getitem__)

    @contextlib.contextmanager
    def during(self, phase: str, *, is_sysroot: bool = False) -> Iterator[None]:
        self._phase, self._is_sysroot = phase, is_sysroot
        try:
            yield
        finally:
            self._phase = None

    def _watched(self, event: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            self._see(event, args[1:] if event == "os.environ" else args)
            return function(*args, **options)

        return call

    def _see(self, event: str, args: tuple[Any, ...]) -> None:
        if not (self._phase and self._is_forbidden(event, args)):
            return
        callers = list(_callers(sys._getframe(1)))
        # A variable that another library reads for itself is no fact of the machine.
        is_own = callers[:1] == [self._package] or (event != "os.environ" and callers[:1] != ["sysdetect"])
        if is_own and self._package in callers:
            self._breaches.append(f"{self._phase}: {event} {args[0] if args else ''}".strip())

    def _is_forbidden(self, event: str, args: tuple[Any, ...]) -> bool:
        name = event.removeprefix("os.")
        if event in _FILE_EVENTS or name in _FILE_CALLS:
            return bool((_SYSTEM_PATH if self._is_sysroot else _HARDWARE_PATH).match(str(args[0])))
        if event == "ctypes.dlopen":
            return bool(args[0])
        if event == "os.environ":
            # A variable such as ARCHSPEC_CPU_DIR only sets up a library that the plugin uses.
            library = str(args[0]).partition("_")[0].lower()
            return library not in sys.modules or library in (self._package, *sys.stdlib_module_names)
        return event in _PROCESS_EVENTS or (self._is_sysroot and name in _HOST_CALLS)


def _callers(frame: FrameType | None) -> Iterator[str]:
    """Name the packages on the stack, innermost first, but for Python's own. `host.ask` excuses all."""
    packages: list[str] = []
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module == "sysdetect._core.host.files" and frame.f_code.co_name == "ask":
            return
        if module.startswith("importlib") and not packages:  # Python's own search for a module.
            return
        if module != __name__ and module.partition(".")[0] not in sys.stdlib_module_names:
            packages.append(module.partition(".")[0])
        frame = frame.f_back
    yield from packages
