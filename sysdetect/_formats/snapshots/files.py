"""Snapshots from files and streams."""

import contextlib
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import IO, Any, TypeVar

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import InputError, Mismatch
from ..._core.base.forks import ForkDelay
from ..._core.base.typed import MAX_DEPTH
from ..._system import System
from .collected import MAX_SIZE, XML_END, Found, Reader
from .declarations import InstalledDeclarations
from .document import to_system
from .samples import NAMES, PREFIX, is_sample, open_sample

T = TypeVar("T")
# A path, or the command's standard input.
Origin = str | os.PathLike[str] | IO[bytes]

_MAX_FILE_SIZE = 1 << 30
_HEAD_SIZE = 1 << 20
_XML = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|topology|[\w:]+ [\w:]+=)")
_GZIP_MAGIC = b"\x1f\x8b"


class _Rejoined(io.RawIOBase):
    """A stream whose first bytes have been read already, as a pipe cannot be wound back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest, self._size = io.BytesIO(head), rest, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._head.readinto(buffer) or self._rest.readinto(buffer)
        self._size += count
        _check_size(self._size)
        return count


def read_one(origin: Origin, declarations: InstalledDeclarations) -> System:
    every = read_all(origin, [], declarations.timeout)
    first = next(every)
    # Beside one snapshot, a line that merely has the look of another node's is noise.
    found, *others = [*islice((each for each in chain([first], every) if each.has_begun), 2)] or [first]
    if damaged := [each for each in (found, *others) if each.error]:
        found = damaged[0]
    elif others:
        kind = "several snapshots" if found.label is None else "several nodes' lines, each with its prefix"
        raise InputError(f"cannot read {name_of(origin)}: it holds {kind}; `sysdetect cluster` reads those")
    return as_system(origin, found, declarations)


def read_mapping(document: Mapping[str, Any], declarations: InstalledDeclarations) -> System:
    try:
        # A copy, since a migration changes it in place.
        return to_system(json.loads(json.dumps(dict(document))), declarations)
    except (Mismatch, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"cannot read the dict: {error}") from None


def as_system(origin: Origin, found: Found, declarations: InstalledDeclarations) -> System:
    if isinstance(found.document, System):
        return found.document
    return interpret(origin, found, lambda document: to_system(document, declarations))


def read_all(origin: Origin, passed_over: list[str], timeout: float) -> Iterator[Found]:
    """Give at least one `Found`. A description of each line that is passed over is added to the list."""
    try:
        with contextlib.ExitStack() as stack:
            file: Any = origin
            if is_sample(origin):
                file = stack.enter_context(open_sample(str(origin)))
            elif isinstance(origin, str | bytes | os.PathLike):
                file = stack.enter_context(open(origin, "rb"))
                _check_size(os.fstat(file.fileno()).st_size)
            if (head := file.read(_HEAD_SIZE)).startswith(_GZIP_MAGIC):
                file = gzip.GzipFile(fileobj=_Rejoined(head, file))
                head = file.read(_HEAD_SIZE)
            if len(head) < _HEAD_SIZE and (whole := _as_one_document(head)):
                yield whole  # The usual file, which needs no search.
                return
            encoding = json.detect_encoding(head)
            if _XML.match(head[:4096].decode(encoding, "replace")):
                rest = islice(iter(lambda: file.read(_HEAD_SIZE), b""), MAX_SIZE // _HEAD_SIZE)
                head = b"".join([head, *rest])
                xml = head.decode(encoding, "surrogateescape")
                _, _, trailer = xml.partition(XML_END)
                if not trailer.strip():  # The usual file, with nothing after its one machine.
                    yield Found(None, _from_hwloc(xml, timeout))
                    return
            reader = Reader(encoding, lambda xml: _from_hwloc(xml, timeout))
            # A stray byte in a banner is harmless.
            text = io.TextIOWrapper(io.BufferedReader(_Rejoined(head, file)), encoding, "surrogateescape")
            yield from reader.find(iter(lambda: text.readline(MAX_SIZE + 1), ""))
        for line, numbers in reader.passed_over.items():
            place = f"{'lines' if len(numbers) > 1 else 'line'} {format_ranges(numbers, most=4)}"
            passed_over.append(f"{place} of {name_of(origin)}: {line or 'and others'}")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        yield Found(None, error=f"the gzip data is cut, damaged or followed by other text ({error})")
    except (OSError, ValueError, Mismatch) as error:
        is_pattern = sys.platform == "win32" and not {"*", "?"}.isdisjoint(str(origin))
        reason = getattr(error, "strerror", None) or str(error)
        if isinstance(error, FileNotFoundError) and error.filename in NAMES:
            reason += f"; did you mean {PREFIX}{error.filename}?"
        yield Found(None, error="no file matches" if is_pattern else reason)


def interpret(origin: Origin, found: Found, read: Callable[[Any], T]) -> T:
    """What `read` makes of a document. Raises `InputError`, naming the file and the place in it."""
    reason = found.error
    if reason is None:
        try:
            return read(found.document)
        except Mismatch as error:
            reason = str(error)
        except RecursionError:
            reason = f"nested deeper than the limit of {MAX_DEPTH} levels"
    lines = "" if found.label is None else f", in the lines with the prefix {found.label}"
    raise InputError(f"cannot read {name_of(origin)}{lines}: {reason}")


def name_of(origin: Origin) -> str:
    return os.fsdecode(origin) if isinstance(origin, str | bytes | os.PathLike) else "standard input"


def _from_hwloc(text: str, timeout: float) -> System:
    with ForkDelay():
        from ..hwloc.reading import read_xml

    if len(text) > MAX_SIZE:
        raise ValueError(f"larger than the limit of {MAX_SIZE >> 20} MiB")
    return read_xml(text, timeout)


def _as_one_document(data: bytes) -> Found | None:
    with contextlib.suppress(ValueError, RecursionError):
        return Found(None, json.loads(data))
    return None


def _check_size(size: int) -> None:
    if size > _MAX_FILE_SIZE:
        raise ValueError(f"larger than the limit of {_MAX_FILE_SIZE >> 30} GiB")
