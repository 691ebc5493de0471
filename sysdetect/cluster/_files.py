"""A cluster report from saved snapshots."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import attrs

from .._core.base.deadline import DEFAULT_TIMEOUT
from .._core.base.errors import InputError, NoDeviceError
from .._formats.snapshots.collected import Found
from .._formats.snapshots.declarations import InstalledDeclarations
from .._formats.snapshots.files import Origin, as_system, interpret, name_of, read_all
from .._queries.compare import changes, facts_of, is_about_equal
from .._queries.flags import Compiler, Target, targets_of
from .._system import System
from ._grouping import Grouping
from ._report import Report
from ._shapes import NodeReader, NodeSnapshot, Shape

_SUFFIXES = (".json", ".json.gz", ".xml", ".xml.gz")


class _Task(NamedTuple):
    """What is kept of a host's snapshot, to know the host's other tasks by."""

    position: int
    shape: Shape
    approximate: tuple[int, ...]

    def agrees_with(self, node: NodeSnapshot) -> bool:
        if self.shape.outline != node.shape.outline:  # Their masks differ.
            return not any(changes(facts_of(self.shape.example), facts_of(node.shape.example)))
        are_alike = all(map(is_about_equal, self.approximate, node.approximate))
        return self.shape.exact == node.shape.exact and are_alike


def from_files(paths: Iterable[str | os.PathLike[str]], *, timeout: float = DEFAULT_TIMEOUT) -> Report:
    """Group the nodes of snapshots: one in a file, many as pdsh prints them, or a folder of files.

    A node that cannot be read is a `Failure`, not an error. `timeout` is that of `load`.
    """
    return from_origins(paths, timeout)


def from_origins(origins: Iterable[Origin], timeout: float) -> Report:
    reader, grouping, passed_over = NodeReader(timeout), Grouping(), list[str]()
    # For each node, what it might be called, the best first.
    namings: list[tuple[str, str, str]] = []
    for origin, every in _contents_of(origins, passed_over, timeout):
        file, tasks = name_of(origin), defaultdict[object, list[_Task]](list)
        for found in every:
            short = name = found.label or Path(file.removesuffix(".gz")).stem
            try:
                node = interpret(origin, found, reader.read)
            except InputError as error:
                # A tool may name a host whose other tasks have answered.
                own = tasks.get((found.label, None))
                grouping.fail(own[0].position if own else len(namings), str(error))
                if own:
                    continue
            else:
                name = node.hostname or short
                # A number in the place of a prefix is a task's, while pdsh names each node.
                own = tasks[node.hostname, None if (found.label or "0").isdecimal() else found.label]
                if node.hostname and (same := next((task for task in own if task.agrees_with(node)), None)):
                    grouping.add_findings(same.position, node)
                    continue
                if node.hostname:
                    own.append(_Task(len(namings), node.shape, node.approximate))
                grouping.add(len(namings), node)
            namings.append((name, short, f"{file}:{found.label}" if found.label else file))
    return attrs.evolve(grouping.report(_distinct(namings)), passed_over=tuple(passed_over))


class Node(NamedTuple):
    origin: Origin
    # The prefix of its lines, if they have one.
    label: str | None
    system: System


def nodes_in(origins: Iterable[Origin], timeout: float) -> Iterator[Node]:
    """Give every node of these files and folders. Raises `InputError` for one that cannot be read."""
    declarations = InstalledDeclarations(timeout)
    for origin, every in _contents_of(origins, [], timeout):
        for found in every:
            yield Node(origin, found.label, as_system(origin, found, declarations))


def targets_in(origins: Iterable[Origin], compiler: Compiler, timeout: float) -> list[Target]:
    """List what a compiler must build for, so that its code runs on all nodes of these files."""
    targets = []
    for node in nodes_in(origins, timeout):
        try:
            targets += targets_of(node.system, compiler)
        except NoDeviceError as error:
            raise NoDeviceError(f"in {name_of(node.origin)}, {error}") from None
    return targets


def _contents_of(
    origins: Iterable[Origin], passed_over: list[str], timeout: float
) -> Iterator[tuple[Origin, Iterable[Found]]]:
    for origin in origins:
        if isinstance(origin, str | os.PathLike) and os.path.isdir(origin):
            yield from _contents_of_folder(origin, passed_over, timeout)
        else:
            yield origin, read_all(origin, passed_over, timeout)


def _contents_of_folder(
    origin: str | os.PathLike[str], passed_over: list[str], timeout: float
) -> Iterator[tuple[Origin, Iterable[Found]]]:
    try:
        entries = sorted(path for path in Path(origin).iterdir() if not path.name.startswith("."))
        # A link that leads nowhere is a lost node, while opening a named pipe would wait for ever.
        files = [path for path in entries if path.is_file() or not path.exists()]
    except OSError as error:
        yield origin, [Found(None, error=error.strerror)]
        return
    if not files:
        yield origin, [Found(None, error="the folder holds no file")]
    passed_over += [f"{path}: it is no file" for path in sorted({*entries} - {*files})]
    named = {path for path in files if path.name.lower().endswith(_SUFFIXES)}
    for path in files:
        # A log or a README beside the snapshots is no node.
        if path in named or not named or any(map(_is_snapshot, read_all(path, [], timeout))):
            yield path, read_all(path, passed_over, timeout)
        else:
            passed_over.append(f"{path}: it holds no snapshot")


def _is_snapshot(found: Found) -> bool:
    """Whether a snapshot was found, whole or cut."""
    if found.error is not None:
        return found.has_begun
    if isinstance(found.document, dict):
        return "device_types" in found.document
    return isinstance(found.document, System)


def _distinct(namings: list[tuple[str, str, str]]) -> list[str]:
    """Name nodes in the first way that tells them all apart."""
    for names in zip(*namings, strict=True):
        if len(set(names)) == len(namings):
            return list(names)
    uses = Counter(file for *_, file in namings)
    return [file if uses[file] == 1 else f"{file}#{n}" for n, (*_, file) in enumerate(namings, 1)]
