"""The standard streams and the exit status. The answer has a descriptor that no plugin can reach."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn, TextIO

import click

from .._core.base.errors import InputError, NoDeviceError
from .._core.base.text import printable
from .._core.model.status import Shortage
from .._formats.writing import is_written_through, own_descriptor, write_all, write_file

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
_INPUTS = "sysdetect.inputs"
# Our own streams, which stay whatever a plugin does to those in `sys`.
_answer: TextIO | None = None
_diagnostics: TextIO | None = None
# What the process must do as it ends, given its exit status.
last_steps: list[Callable[[int], None]] = []


class _Descriptor(io.RawIOBase):
    """A stream without a buffer, so that nothing is left to fail or to wait for a lock at the exit."""

    def __init__(self, number: int, *, may_fail: bool) -> None:
        self._number = number
        self._may_fail = may_fail

    def write(self, data: "ReadableBuffer") -> int:
        try:
            write_all(self._number, whole := bytes(data))
        except OSError as error:
            if self._may_fail and sys.platform == "win32" and error.errno == errno.EINVAL:
                raise BrokenPipeError from None  # So Windows tells of a reader that has left.
            if self._may_fail:
                raise
        return len(whole)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def close(self) -> None:
        """Ignore the call, which may be a plugin's."""


def take_over_streams() -> None:
    """Point descriptor 1 at stderr for the rest of the process. A closed or full stderr stops nothing."""
    global _answer, _diagnostics
    # Using a closed stream still fails, but no file of ours can get its number.
    for number, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)
    sys.stdout = _answer = _text_stream(os.dup(1), sys.stdout, may_fail=True)
    sys.stderr = _diagnostics = _text_stream(2, sys.stderr)
    os.dup2(2, 1)


def give_back_streams() -> None:
    """Point descriptor 1 at stdout again, for a program that takes our place."""
    if _answer:
        os.dup2(_answer.fileno(), 1)


def quiet_plugins() -> None:
    """Send every later `print` to stderr. Until now, click may have printed its help."""
    if _answer:
        sys.stdout, sys.stderr = (_text_stream(number, _diagnostics) for number in (1, 2))


def answer() -> TextIO:
    return _answer or sys.stdout


def echo_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(printable, lines)), answer())


def echo_json(value: object) -> None:
    from .._formats.snapshots.document import dump

    click.echo(dump(value), answer(), nl=False)


def warn(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)), _diagnostics, err=True)


def tell(*notes: str) -> None:
    for note in notes:
        warn(f"sysdetect: {note}")


def as_input(path: str) -> str | IO[bytes]:
    if path != "-":
        _check_not_ours(path, "read")
        if not os.path.isdir(path):  # An earlier output may lie beside a folder's snapshots.
            note_input(path)
        return path
    if sys.stdin is None:
        raise InputError("cannot read standard input: it is closed")
    note_input("/dev/stdin")
    return sys.stdin.buffer


def note_input(*paths: str | os.PathLike[str]) -> None:
    """Keep this command from writing to these files, or to any in these folders."""
    click.get_current_context().meta.setdefault(_INPUTS, []).extend(paths)


def _check_not_an_input(path: str) -> None:
    if is_written_through(path) or not os.path.isfile(path):
        return
    places = [target := Path(path).resolve(), *target.parents]
    for source in filter(os.path.exists, click.get_current_context().meta.get(_INPUTS, ())):
        if any(place.samefile(source) for place in places):
            raise InputError(f"cannot write {path}: it is this command's input; name another file")


def is_stdout(path: str) -> bool:
    with contextlib.suppress(OSError):
        return path == "-" or own_descriptor(path) == 1
    return False


def write_output(path: str, data: bytes) -> None:
    if is_stdout(path):
        answer().buffer.write(data)
        answer().flush()
    else:
        _check_not_ours(path, "write")
        _check_not_an_input(path)
        write_file(path, data)


def check_picture_name(path: str | None) -> None:
    if path is not None and not (path.lower().endswith(".svg") or path == "-" or is_written_through(path)):
        raise InputError(f"the picture is an SVG file, so its name must end in .svg: {path!r}")


def _check_not_ours(path: str, verb: str) -> None:
    """Refuse a path such as /dev/fd/3 where the caller opened no such descriptor, and we have."""
    with contextlib.suppress(OSError):
        if _answer and own_descriptor(path) == _answer.fileno():
            raise InputError(f"cannot {verb} {path}: {os.strerror(errno.ENOENT)}")


def _text_stream(number: int, original: TextIO | None, *, may_fail: bool = False) -> TextIO:
    if sys.platform == "win32" and os.isatty(number):
        # Python writes to a console by other calls, which know every character.
        return open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)
    raw: Any = _Descriptor(number, may_fail=may_fail)
    encoding = original.encoding if original else None
    return io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True)


def failure_status(error: BaseException) -> int:
    """Say what went wrong. Ctrl-C and a closed pipe end quietly, as a shell reports their signals."""
    if isinstance(error, KeyboardInterrupt):
        return 130
    if isinstance(error.__cause__ or error, BrokenPipeError):
        return 141
    if isinstance(error, OSError):
        warn(f"sysdetect: {Shortage.from_error(error) or f'cannot write the answer: {error.strerror}'}")
    else:
        warn(f"sysdetect: {'out of memory' if isinstance(error, MemoryError) else error}")
    return 1 if isinstance(error, NoDeviceError) else 2


def end_with(is_negative: object) -> NoReturn:
    """End the subcommand, with the status 1 if its answer is negative."""
    click.get_current_context().exit(1 if is_negative else 0)
