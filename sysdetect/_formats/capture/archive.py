"""Packing the files that detection reads, so that another machine can use them as a sysroot."""

import contextlib
import gzip
import io
import posixpath
import re
import tarfile
from collections.abc import Callable

from ..._core.detection.runner import Request
from ..._core.host.tree import Tree
from ..._system import System, detect_in
from .private_names import Anonymiser, CgroupRenamer


class _RecordingTree(Tree):
    """A tree that keeps what is read from it, so that the list of files cannot fall behind the detectors."""

    def __init__(self, root: str | None) -> None:
        super().__init__(root)
        self.files: dict[str, bytes] = {}
        self.seen: set[str] = set()
        self.variables: dict[str, str] = {}

    def read(self, path: str, omit: str | None = None) -> bytes:
        data = super().read(path)
        if omit:
            data = re.sub(omit.encode(), b"", data, flags=re.MULTILINE)
        self.files[self.resolve(path)] = data
        return data

    def answer(self, path: str, ask: Callable[[], bytes]) -> bytes:
        data = self.files[path] = super().answer(path, ask)
        return data

    def list(self, path: str, prefix: str) -> list[str]:
        names = super().list(path, prefix)
        self.seen.update(f"{self.resolve(path)}/{name}" for name in names)
        self.seen.add(self.resolve(path))
        return names

    def exists(self, path: str) -> bool:
        if found := super().exists(path):
            self.seen.add(self.resolve(path))
        return found

    def real_path(self, path: str) -> str | None:
        if place := super().real_path(path):
            self.seen.add(place)
        return place

    def getenv(self, name: str) -> str | None:
        if (value := super().getenv(name)) is not None:
            self.variables[name] = value
            entries = "".join(f"{name}={value}\0" for name, value in sorted(self.variables.items()))
            self.files[self.resolve("/proc/self/environ")] = entries.encode()
        return value


def pack_capture(sysroot: str | None, timeout: float) -> tuple[bytes, int, System]:
    """The archive, its number of files, and what was detected from them. No driver is loaded."""
    tree = _RecordingTree(sysroot)
    system = detect_in(tree, Request.of_types(timeout=timeout))
    # Copies, since a plugin that timed out may still be reading.
    files, links = dict(tree.files), _final_targets(tree)
    # Of an entry that was only listed, just the name is known; a folder stands for it.
    folders = set(tree.seen) - files.keys() - links.keys() - {""}
    renamer, anonymiser = CgroupRenamer(tree, files), Anonymiser(tree, (*folders, *files, *links))

    def renamed(place: str) -> str:
        return anonymiser.place(renamer.place(place))

    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w") as archive,
    ):
        for place in sorted({*folders, *files, *links}):
            member, data = tarfile.TarInfo(renamed(place).lstrip("/")), b""
            if place in links:
                member.type = tarfile.SYMTYPE
                member.linkname = posixpath.relpath(
                    renamed(links[place]) or "/", posixpath.dirname(renamed(place))
                )
            elif place in files:
                data = anonymiser.content(place, renamer.content(place))
                member.size = len(data)
            else:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue(), len(files), system


def _final_targets(tree: Tree) -> dict[str, str]:
    """Find where each link that was followed ends. One that loops is left out."""
    targets = {}
    for link in tree.links.copy():
        with contextlib.suppress(OSError):
            targets[link] = tree.resolve(link)
    return targets
