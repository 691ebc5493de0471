"""The private folder in which replies lie. Every call raises OSError if it cannot be used."""

import contextlib
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator, Mapping

from ..wire import MAX_SIZE

assert sys.platform == "linux"

_MOST_FILES = 256
_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


class Folder:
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

    def read(self, name: str) -> tuple[bytes, float]:
        """Its content, and the seconds since it was written."""
        with open(self.open(name, os.O_RDONLY), "rb") as file:
            found = os.fstat(file.fileno())
            return file.read(min(found.st_size, 2 * MAX_SIZE)), time.time() - found.st_mtime

    def write(self, name: str, data: bytes) -> None:
        """Whole or not at all. The oldest files make room."""
        draft = f"{name}.{os.getpid()}.{threading.get_ident()}"
        with self._opened() as folder:
            names = os.listdir(folder)
            if len(names) >= _MOST_FILES:
                for old in sorted(names, key=lambda name: _written(folder, name))[: -_MOST_FILES // 2]:
                    _remove(folder, old)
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


def _written(folder: int, name: str) -> float:
    with contextlib.suppress(FileNotFoundError):
        return os.lstat(name, dir_fd=folder).st_mtime
    return 0


def _remove(folder: int, name: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(name, dir_fd=folder)
