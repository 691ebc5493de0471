"""Writing a file whole or not at all, and never replacing what is no plain file."""

import contextlib
import errno
import os
import re
import stat
import sys
from pathlib import Path

from .._core.base.errors import InputError

_DESCRIPTOR_PATH = re.compile(r"(?:/proc/(\d+)(?:/task/\d+)?|/dev)/fd/(\d{1,9})")
_MAX_LINKS = 40


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    name = os.fspath(path)
    try:
        if (descriptor := own_descriptor(name)) is not None:
            _flush_stream_of(descriptor)
            write_all(descriptor, data)
        elif is_written_through(name) or name.endswith(os.sep):
            with open(name, "ab") as file:
                file.write(data)
        else:
            _replace(Path(os.path.realpath(name)), data)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {name}: {getattr(error, 'strerror', error)}") from error


def is_written_through(path: str) -> bool:
    """A device, a pipe, or a descriptor's path such as /dev/stdout, which may lead to somebody's log."""
    return bool(_descriptor_behind(path)) or (os.path.exists(path) and not os.path.isfile(path))


def own_descriptor(path: str) -> int | None:
    match = _descriptor_behind(path)
    is_own = match and (match[1] is None or f"/proc/{match[1]}" == os.path.realpath("/proc/self"))
    return int(match[2]) if match and is_own else None


def write_all(descriptor: int, data: bytes) -> None:
    """Waits for a full pipe even if another process has made it non-blocking, as ssh and Node do."""
    unwritten = memoryview(data)
    while unwritten:
        try:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        except BlockingIOError:
            import select

            select.select([], [descriptor], [])


def _descriptor_behind(path: str) -> re.Match[str] | None:
    """realpath would follow the descriptor's own link too."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if (match := _DESCRIPTOR_PATH.fullmatch(path)) or not os.path.islink(path):
            return match
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _flush_stream_of(descriptor: int) -> None:
    """What the caller printed before stays before."""
    if stream := {1: sys.stdout, 2: sys.stderr}.get(descriptor):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def _replace(target: Path, data: bytes) -> None:
    import shutil  # Here, since every command imports this module.

    old = target.stat() if target.exists() else None
    if old:
        # Renaming asks only the folder, and root is never refused.
        if not old.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(errno.EACCES, "Permission denied: the file is write-protected")
        os.close(os.open(target, os.O_WRONLY))
    draft = target.with_name(f".sysdetect-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            if old:
                _keep_owner(draft, old)
                shutil.copystat(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(target)
        except PermissionError:
            if sys.platform != "win32" or not old:
                raise
            # Windows renames nothing over a file that is open, as in a viewer, but may let it be written.
            with open(target, "r+b") as file:
                file.write(data)
                file.truncate()
    finally:
        draft.unlink(missing_ok=True)


def _keep_owner(draft: Path, old: os.stat_result) -> None:
    """One at a time, since a user may set the group but not the owner."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
