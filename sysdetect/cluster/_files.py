"""A cluster report from saved snapshots."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._base.deadline import DEFAULT_TIMEOUT
from .._base.errors import InputError
from .._snapshots.collected import Found
from .._snapshots.files import Origin, interpret, name_of, read_all
from ._grouping import Grouping
from ._report import Report
from ._shapes import NodeReader

_SUFFIXES = (".json", ".json.gz")


def from_files(paths: Iterable[str | os.PathLike[str]], *, timeout: float = DEFAULT_TIMEOUT) -> Report:
    """Group the nodes of snapshots: one in a file, many as pdsh prints them, or a folder of files.

    A node that cannot be read is a `Failure`, not an error. `timeout` is that of `load`.
    """
    return from_origins(paths, timeout)


def from_origins(origins: Iterable[Origin], timeout: float) -> Report:
    reader, grouping = NodeReader(timeout), Grouping()
    # For each node, what it might be called, the best first.
    namings: list[tuple[str, str, str]] = []
    for origin, every in (entry for given in origins for entry in _contents(given)):
        file = name_of(origin)
        for found in every:
            short = name = found.label or Path(file.removesuffix(".gz")).stem
            try:
                node = interpret(origin, found, reader.read)
            except InputError as error:
                grouping.fail(len(namings), str(error))
            else:
                grouping.add(len(namings), node)
                name = node.hostname or short
            namings.append((name, short, f"{file}:{found.label}" if found.label else file))
    return grouping.report(_distinct(namings))


def _contents(origin: Origin) -> Iterator[tuple[Origin, Iterable[Found]]]:
    if not (isinstance(origin, str | os.PathLike) and os.path.isdir(origin)):
        yield origin, read_all(origin)
        return
    try:
        # A link that leads nowhere is a lost node, while opening a named pipe would wait for ever.
        entries = (path for path in Path(origin).iterdir() if path.is_file() or not path.exists())
        files = sorted(path for path in entries if not path.name.startswith("."))
    except OSError as error:
        yield origin, [Found(None, error=error.strerror)]
        return
    if not files:
        yield origin, [Found(None, error="the folder holds no file")]
    named = {path for path in files if path.name.lower().endswith(_SUFFIXES)}
    for path in files:
        # A log or a README beside the snapshots is no node.
        if path in named or not named or any(map(_is_snapshot, read_all(path))):
            yield path, read_all(path)


def _is_snapshot(found: Found) -> bool:
    """Whether a snapshot was found, whole or cut."""
    if found.error is not None:
        return found.has_begun
    return isinstance(found.document, dict) and "device_types" in found.document


def _distinct(namings: list[tuple[str, str, str]]) -> list[str]:
    """Name nodes in the first way that tells them all apart."""
    for names in zip(*namings, strict=True):
        if len(set(names)) == len(namings):
            return list(names)
    uses = Counter(file for *_, file in namings)
    return [file if uses[file] == 1 else f"{file}#{n}" for n, (*_, file) in enumerate(namings, 1)]
