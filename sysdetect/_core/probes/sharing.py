"""Probes' replies, shared between the processes of one user on one Linux machine.

Two processes share a reply only if all that it depends on is equal. Whatever goes wrong here is a miss.
"""

import contextlib
import fcntl
import glob
import hashlib
import os
import resource
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any

from ..base.forks import ForkDelay, close_own, own_descriptors
from ..model.plugin import DependsOn
from ..model.status import Status
from .failures import ProbeError
from .libraries import candidate_files
from .wire import MAX_SIZE, pack, unpack

assert sys.platform == "linux"

_POLL_SECONDS = 0.01
# Counted after the name, which is the second field.
_START_FIELD = 19
# The holder may be stopped, or one of its probes may hang while the others answer. So a waiter keeps this
# share of its time to ask for itself, if that is enough for a driver to start.
_SHARE_KEPT = 0.25
_LEAST_SECONDS_KEPT = 1.0
_MOST_FILES = 256
_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK
_LOADER_PREFIXES = ("LD_", "GLIBC_")
# Probes call through that module, so a reply depends on its version too.
_DRIVER_HELPERS = str(resources.files("sysdetect") / "driver.py")
_CGROUPS = "/sys/fs/cgroup"
# Of both versions. An effective cpuset already holds what the groups above it allow.
_CPUSET_FILES = ("cpus.effective", "effective_cpus", "mems.effective", "effective_mems")
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


class Replies:
    """Without a max age it serves a rank, which takes only what other ranks were told since its own start."""

    def __init__(self, environment: Mapping[str, str], max_age: float | None, deadline: float) -> None:
        self._folder = Folder(environment)
        self._max_age = max_age
        self._deadline = deadline
        self._process: object = None
        self._files = cache(describe_files)  # A type's probes mostly depend on the same files.
        # Named after the type's first probe, so that processes with other answers do not wait for each other.
        self._lock_name = ""
        self._has_had_its_turn = False
        self._held: list[int] = []
        self._fresh: dict[str, bytes] = {}
        # Of the oldest reply that was taken.
        self.age: float | None = None

    def key_of(
        self,
        function: Callable[..., object],
        args: tuple[object, ...],
        environment: Mapping[str, str | None],
        depends_on: DependsOn,
    ) -> str | None:
        try:
            self._process = self._process or (describe_process(), self._max_age is None)
            key = key_of(self._process, self._files, function, args, environment, depends_on)
        except (OSError, ValueError):
            return None
        self._lock_name = self._lock_name or f"{key}.lock"
        return key

    def find(self, key: str) -> tuple[Any] | None:
        """The reply, in a tuple."""
        try:
            data, file_age = self._folder.read(key)
            ((own_key, moment, reply),) = unpack(bytearray(data))
            # Neither clock is enough: one can be set, and the other differs between containers.
            ages = (now() - moment, file_age)
            max_age = now() - start_of("self") if self._max_age is None else self._max_age
        except (OSError, ValueError, TypeError, EOFError):
            return None
        if own_key != key or ages[0] < 0 or max(ages) > max_age:
            return None
        self.age = max(*ages, self.age or 0)
        return (reply,)

    def await_turn(self) -> None:
        """Take the type's lock, or else wait for its holder, and for no later one."""
        if self._has_had_its_turn:
            return
        self._has_had_its_turn = True
        with contextlib.suppress(OSError):
            with ForkDelay():
                descriptor = self._folder.open(self._lock_name, os.O_RDWR | os.O_CREAT)
                own_descriptors.add(descriptor)
            try:
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    self._held.append(descriptor)
                else:
                    self._wait_for(descriptor)
            finally:
                if descriptor not in self._held:
                    _close(descriptor)

    def note(self, key: str, reply: object) -> None:
        """Pack a reply at once, since the plugin may change the value."""
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            self._fresh[key] = pack((key, now(), reply))

    def keep(self) -> None:
        with contextlib.suppress(OSError):
            for key, data in self._fresh.copy().items():
                self._folder.write(key, data)

    def release(self) -> None:
        """The file goes first, so that a newcomer's lock is not the one that others wait for."""
        with contextlib.suppress(IndexError):  # The caller's thread may be here too, at the deadline.
            descriptor = self._held.pop()
            with contextlib.suppress(OSError):
                self._folder.remove(self._lock_name, descriptor)
            _close(descriptor)

    def _wait_for(self, descriptor: int) -> None:
        # A rank that has waited in vain detects again, with a deadline of its own.
        kept = 0 if self._max_age is None else (self._deadline - time.monotonic()) * _SHARE_KEPT
        with ForkDelay(0):
            while not _try_lock(descriptor, fcntl.LOCK_SH):
                left = self._deadline - time.monotonic()
                if kept >= _LEAST_SECONDS_KEPT and left < kept:
                    return
                if left < 0:
                    reason = "another process was still asking the driver at the deadline"
                    step = "allow a longer timeout, or set the max age to 0"
                    raise ProbeError(Status.TIMED_OUT, reason, step)
                time.sleep(_POLL_SECONDS)


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def start_of(pid: int | str) -> float:
    """Read when a process began, on the clock of `now`."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[_START_FIELD]) / os.sysconf("SC_CLK_TCK")


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _close(descriptor: int) -> None:
    with contextlib.suppress(OSError):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork in C may have a copy.
        finally:
            close_own(descriptor)


class Folder:
    """The private folder in which replies lie. Every call raises OSError if it cannot be used."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        runtime, temporary = environment.get("XDG_RUNTIME_DIR", ""), environment.get("TMPDIR", "")
        # A batch job inherits the variable from a login on another machine, and `sudo -E` from another user.
        if os.path.isabs(runtime) and _is_own(runtime):
            self._path = f"{runtime}/sysdetect"
        else:
            self._path = f"{temporary if os.path.isabs(temporary) else '/tmp'}/sysdetect-{os.geteuid()}"

    def open(self, name: str, flags: int) -> int:
        with self._opened() as folder:
            descriptor = os.open(name, flags | _FLAGS, 0o600, dir_fd=folder)
        found = os.fstat(descriptor)
        if not (stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077):
            os.close(descriptor)
            raise PermissionError(name)
        return descriptor

    def open_log(self, name: str) -> int:
        """Open or make a file to which several processes append. The oldest files make room."""
        with self._opened() as folder:
            _make_room(folder)
        return self.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND)

    def read(self, name: str) -> tuple[bytes, float]:
        """Its content, and the seconds since it was written."""
        with open(self.open(name, os.O_RDONLY), "rb") as file:
            found = os.fstat(file.fileno())
            return file.read(min(found.st_size, 2 * MAX_SIZE)), time.time() - found.st_mtime

    def write(self, name: str, data: bytes) -> None:
        """Whole or not at all. The oldest files make room."""
        draft = f"{name}.{os.getpid()}.{threading.get_ident()}"
        with self._opened() as folder:
            _make_room(folder)
            try:
                with open(self.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                    file.write(data)
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                _remove(folder, draft)

    def remove(self, name: str, descriptor: int) -> None:
        """Only if the name still stands for that file."""
        with self._opened() as folder:
            if os.path.samestat(os.lstat(name, dir_fd=folder), os.fstat(descriptor)):
                _remove(folder, name)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        """Checked by its descriptor, so that nobody can swap it after the check."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._path, 0o700)
        folder = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY | _FLAGS)
        try:
            found = os.fstat(folder)
            if found.st_uid != os.geteuid() or found.st_mode & 0o777 != 0o700:
                raise PermissionError(self._path)
            yield folder
        finally:
            os.close(folder)


def _is_own(path: str) -> bool:
    with contextlib.suppress(OSError):
        return os.stat(path).st_uid == os.geteuid() and os.access(path, os.W_OK)
    return False


def _make_room(folder: int) -> None:
    names = os.listdir(folder)
    if len(names) >= _MOST_FILES:
        for old in sorted(names, key=lambda name: _written(folder, name))[: -_MOST_FILES // 2]:
            _remove(folder, old)


def _written(folder: int, name: str) -> float:
    with contextlib.suppress(FileNotFoundError):
        return os.lstat(name, dir_fd=folder).st_mtime
    return 0


def _remove(folder: int, name: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(name, dir_fd=folder)


def describe_process() -> object:
    """Raises OSError where /proc does not tell."""
    return (
        Path("/proc/sys/kernel/random/boot_id").read_bytes(),
        (os.getuid(), os.geteuid(), os.getegid(), sorted(os.getgroups())),
        os.readlink("/proc/self/ns/mnt"),
        sorted(set(_cgroup_limits())),
        [resource.getrlimit(limit) for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA)],
        sys.implementation.cache_tag,
    )


def describe_files(libraries: tuple[str, ...], device_files: tuple[str, ...], library_path: str) -> object:
    found = (path for name in libraries for path in candidate_files(name, {"LD_LIBRARY_PATH": library_path}))
    devices = {path for pattern in device_files for path in glob.iglob(pattern)}
    return list(map(_version_of, (_DRIVER_HELPERS, *found))), list(map(_describe_device, sorted(devices)))


def key_of(
    process: object,
    files: Callable[[tuple[str, ...], tuple[str, ...], str], object],
    function: Callable[..., object],
    args: tuple[object, ...],
    environment: Mapping[str, str | None],
    depends_on: DependsOn,
) -> str:
    """`files` stands for `describe_files`. Raises OSError if the probe's code cannot be read."""
    module = sys.modules[function.__module__]
    code, read = getattr(module, "__file__", None), getattr(module.__loader__, "get_data", None)
    if not (code and read):
        raise OSError("the probe has no file")
    prefixes = (*_LOADER_PREFIXES, *depends_on.variables)
    variables = {n: value for n, value in environment.items() if n.startswith(prefixes) and value is not None}
    library_path = variables.get("LD_LIBRARY_PATH", "")
    versions = files(tuple(depends_on.libraries), tuple(depends_on.device_files), library_path)
    parts = (process, (function.__name__, args), sorted(variables.items()), versions)
    return hashlib.sha256(ascii(parts).encode() + read(code)).hexdigest()


def _describe_device(path: str) -> object:
    # Asking for access obeys the device cgroup. To open the file could wake the card.
    rights = os.access(path, os.R_OK | os.W_OK), os.access(path, os.R_OK)
    # A container may give any card any name, and an ended mount namespace's number is used again.
    try:
        return path, os.stat(path).st_rdev, rights
    except OSError:
        return path, None, rights


def _version_of(path: str) -> object:
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _cgroup_limits() -> Iterator[tuple[str, bytes]]:
    """The values, and not the groups' names: Slurm gives each rank a group of its own."""
    for line in os.fsdecode(Path("/proc/self/cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if {"", "cpuset", "memory"}.isdisjoint(controllers.split(",")):
            continue
        # A container's mount may begin anywhere on the way.
        steps = group.rstrip("/").split("/")
        folders = [f"{_CGROUPS}/{controllers}{'/'.join(steps[:end])}" for end in range(len(steps), 0, -1)]
        for name in _CPUSET_FILES:
            yield from islice(_read_each(folders, (f"cpuset.{name}",)), 1)
        yield from (size for size in _read_each(folders, _MEMORY_FILES) if size[1] != b"max\n")
        if not os.path.isdir(f"{_CGROUPS}/{controllers}") or ".." in group:  # Its limits are out of sight.
            yield controllers, os.fsencode(group)


def _read_each(folders: list[str], names: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    for folder in folders:
        for name in names:
            if os.access(path := f"{folder}/{name}", os.R_OK):
                yield name, Path(path).read_bytes()
