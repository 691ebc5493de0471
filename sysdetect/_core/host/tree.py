"""Files below a root. No link or `..` leads out of it, so a sysroot never shows this host's files."""

import errno
import os
import stat
import sys
from collections.abc import Callable

from ..base.errors import InputError
from ..model.status import Shortage

# /proc/cpuinfo of the largest machines is about 8 MiB.
MAX_FILE_SIZE = 32 << 20
_MAX_LINKS = 40
_MAX_PATH_LENGTH = 4096
_DOTS = ("", ".", "..")
# sysfs gives up to a page in one read, so below that a second read would be wasted. Python has
# buffers of this size at hand.
_SHORT_SYSFS_FILE = 448
if sys.platform == "win32":
    _OPEN_FLAGS = os.O_RDONLY | os.O_BINARY
else:  # A FIFO in a sysroot must not block the reader.
    _OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
# Windows cannot be told not to follow a link, and does not call a junction one.
_HAS_PLAIN_LINKS = sys.platform != "win32"
CLOSED_FILES = "/closed-files.txt"
# Either file alone makes a sysroot of its system.
_SYSTEM_FILES = {"sysctl.txt": "macos", "processor-information.bin": "windows"}


class Tree:
    """A file system, as one detection meets it. Paths are absolute, as on the machine itself."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = "" if root is None else _checked_root(os.fspath(root))
        self.is_live = root is None
        # Each link that was followed, with its target as it is written.
        self.links: dict[str, str] = {}
        self.system = _live_system() if root is None else _system_of(self.root)
        self._resolved = {"": ""}
        self._environment: dict[str, str] | None = None

    def read(self, path: str, omit: str | None = None) -> bytes:
        """A file's bytes. `omit` matters only to a capture."""
        folder, _, name = (path if _HAS_PLAIN_LINKS else self.resolve(path)).rpartition("/")
        place = self._resolved.get(folder) or self._safe_path(folder)
        try:
            descriptor = os.open(f"{self.root}{place}/{name}", _OPEN_FLAGS)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            descriptor = os.open(self.root + self.resolve(path), _OPEN_FLAGS)
        try:
            data = os.read(descriptor, _SHORT_SYSFS_FILE)
            if len(data) < _SHORT_SYSFS_FILE and path.startswith("/sys/"):
                return data
            # /proc hands out a record at a time, so only an empty read marks the end.
            whole = bytearray(data)
            while chunk := os.read(descriptor, 65536):
                whole += chunk
                if len(whole) > MAX_FILE_SIZE:
                    raise OSError(errno.EFBIG, f"larger than the limit of {MAX_FILE_SIZE >> 20} MiB")
            return bytes(whole)
        finally:
            os.close(descriptor)

    def answer(self, path: str, ask: Callable[[], bytes]) -> bytes:
        """Ask the live system. A capture keeps that as a file, which a sysroot then gives."""
        return ask() if self.is_live else self.read(path)

    def list(self, path: str, prefix: str) -> list[str]:
        folder, names = self._safe_path(path), []
        with os.scandir(self.root + folder) as listing:
            for entry in listing:
                if (name := entry.name).startswith(prefix):
                    names.append(name)
                    # The listing tells this for free, which saves asking later.
                    if _HAS_PLAIN_LINKS and not (self.is_live or entry.is_symlink()):
                        self._resolved[f"{path}/{name}"] = f"{folder}/{name}"
        return names

    def exists(self, path: str) -> bool:
        return os.path.exists(self.root + self._safe_path(path))

    def was_closed(self, path: str) -> bool:
        """Tell whether the process that the tree was recorded from could not open a device file."""
        try:
            return os.fsencode(path) in Tree.read(self, CLOSED_FILES).split(b"\n")
        except OSError:
            return False

    def real_path(self, path: str) -> str | None:
        folder, _, name = path.rpartition("/")
        target = self.resolve(path)
        # A sysroot may hold a link without its target.
        is_there = f"{self.resolve(folder)}/{name}" in self.links or self.exists(path)
        return target if is_there else None

    def getenv(self, name: str) -> str | None:
        """A variable of the process that the tree was recorded from."""
        if self._environment is None:
            try:
                entries = Tree.read(self, "/proc/self/environ").decode(errors="replace").split("\0")
            except FileNotFoundError:
                entries = []
            except OSError:
                return None
            self._environment = {name: value for name, _, value in (e.partition("=") for e in entries)}
        return self._environment.get(name)

    def resolve(self, path: str) -> str:
        """Name the same place without links. As in the kernel, one path may pass at most 40."""
        if self.is_live and self.system == "windows":  # There /sys is a folder that any user can make.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        if len(path) > _MAX_PATH_LENGTH:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        known, names = path, []
        while known not in self._resolved:
            known, _, name = known.rpartition("/")
            names.append(name)
        place, links_followed = self._resolved[known], 0
        for own_name in reversed(names):
            pending = [own_name]
            while pending:
                place, target = self._step(place, pending.pop())
                if target is not None:
                    if (links_followed := links_followed + 1) > _MAX_LINKS:
                        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                    pending += reversed(target.split("/"))
            self._resolved[known := f"{known}/{own_name}"] = place
        return place

    def _safe_path(self, path: str) -> str:
        """Spell a path so that the kernel stays below the root. Most lead to no link, in a known folder."""
        if not (_HAS_PLAIN_LINKS and path.startswith("/")):
            return self.resolve(path)
        if self.is_live:  # There is no root to leave.
            return path
        parent, _, name = path.rpartition("/")
        above = None if path in self._resolved or name in _DOTS else self._resolved.get(parent)
        if above and not os.path.islink(f"{self.root}{above}/{name}"):
            self._resolved[path] = f"{above}/{name}"
        return self._resolved.get(path) or self.resolve(path)

    def _step(self, folder: str, name: str) -> tuple[str, str | None]:
        """The place that a name leads to; or, for a link, where its target starts and that target."""
        if name in _DOTS:
            return folder.rpartition("/")[0] if name == ".." else folder, None
        if len(place := f"{folder}/{name}") > _MAX_PATH_LENGTH:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        if place not in self.links and self._resolved.get(place) != place:
            try:
                self.links[place] = os.readlink(self.root + place).replace(os.sep, "/")
            except OSError:
                self._resolved[place] = place
        if (target := self.links.get(place)) is None:
            return place, None
        return "" if target.startswith("/") else folder, target


def _checked_root(root: str) -> str:
    try:
        if not stat.S_ISDIR(os.stat(root).st_mode):
            raise InputError(f"the sysroot {root!r} is not a folder; unpack it first")
        _check_filled(root)
        return os.path.abspath(root).rstrip(os.sep)
    except FileNotFoundError:
        raise InputError(f"the sysroot {root!r} does not exist") from None
    except OSError as error:
        raise InputError(f"the sysroot {root!r} is unreadable: {error.strerror}") from error


def _live_system() -> str:
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform.rstrip("0123456789"))


def _system_of(root: str) -> str:
    systems = (system for name, system in _SYSTEM_FILES.items() if os.path.lexists(f"{root}/{name}"))
    return next(systems, "linux")


def _check_filled(root: str) -> None:
    if _system_of(root) != "linux":
        return
    errors = []
    for name in ("sys", "proc"):
        try:
            if os.listdir(os.path.join(root, name)):
                return
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            if Shortage.from_error(error):
                return  # Each type will say so.
            errors.append(error)
    empty = InputError(f"the sysroot {root!r} is empty: it has no sys, proc, {' or '.join(_SYSTEM_FILES)}")
    raise errors[0] if errors else empty
