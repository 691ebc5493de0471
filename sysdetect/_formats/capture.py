"""Packing what detection reads as a sysroot, without MAC addresses, home folders or the host's name."""

import contextlib
import gzip
import io
import os
import posixpath
import re
import socket
import tarfile
from collections.abc import Callable, Iterable, Mapping

from .._core.detection.runner import Request
from .._core.host.tree import CLOSED_FILES, Tree
from .._system import System, detect_in

# udev names an adapter that has no place on a bus after its MAC address.
_MAC_NAME = re.compile(r"(?<=en|wl|ww)x([0-9a-f]{12})")
_USUAL_HOME = r"(?:/home\w*|/[Uu]sers|\\Users)[/\\][^/\\\0:;\n]+"
_OWN_FOLDERS = ("/sys/", "/proc/", "/dev/")
_NAME_FILES = ("/proc/sys/kernel/hostname", "/etc/hostname")
# A shorter name counts only as a whole word, or a host called "a" would rename every group.
_SHORT_NAME = 3
_USUAL_POINT = re.compile(
    r"/sys/fs/cgroup(/(?:cpu|cpuset|cpuacct|memory|unified|systemd|pids|devices)(?=/|$))?"
)
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")
_SYSTEMD_ESCAPE = re.compile(r"\\x([0-9a-f]{2})")


class _RecordingTree(Tree):
    """A tree that keeps what is read from it, so that the list of files cannot fall behind the detectors."""

    def __init__(self, root: str | None) -> None:
        super().__init__(root)
        self.files: dict[str, bytes] = {}
        self.seen: set[str] = set()
        self.variables: dict[str, str] = {}
        self._closed: set[str] = set()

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

    def was_closed(self, path: str) -> bool:
        """Asking for access obeys a device cgroup."""
        is_closed = not os.access(path, os.R_OK | os.W_OK) if self.is_live else super().was_closed(path)
        if is_closed:
            self._closed.add(path)
            self.files[CLOSED_FILES] = os.fsencode("".join(f"{each}\n" for each in sorted(self._closed)))
        return is_closed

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
                target = renamed(links[place]) or "/"
                member.linkname = posixpath.relpath(target, posixpath.dirname(renamed(place)))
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


class Anonymiser:
    def __init__(self, tree: Tree, places: Iterable[str]) -> None:
        # In their order, since interfaces are listed by name.
        addresses = sorted({address for place in places for address in _MAC_NAME.findall(place)})
        self._aliases = {address: f"x02{number:010x}" for number, address in enumerate(addresses)}
        homes, users = _values(tree, ("HOME", "USERPROFILE")), _values(tree, ("USER", "LOGNAME", "USERNAME"))
        homes = {home.rstrip("/") for home in homes} - {""}
        users = (users | {os.path.basename(home) for home in homes}) - {"root"}
        own = [rf"(?<![\w.-]){re.escape(home)}(?![\w.-])" for home in sorted(homes, reverse=True)]
        self._home = re.compile("|".join([*own, _USUAL_HOME]))
        # Scratch and project folders are named after their users too.
        folders = [rf"(?<=[/\\]){re.escape(name)}(?![\w-])" for name in users]
        self._user = re.compile("|".join(folders) or "(?!)")

    def place(self, place: str) -> str:
        is_of_the_kernel = f"{place}/".startswith(_OWN_FOLDERS)
        return self._without_macs(place if is_of_the_kernel else self._without_users(place))

    def content(self, place: str, data: bytes) -> bytes:
        if place.endswith(".bin"):
            return data
        text = self._without_macs(os.fsdecode(data))
        is_users = place.endswith("/environ") or not place.startswith(_OWN_FOLDERS)
        return os.fsencode(self._without_users(text) if is_users else text)

    def _without_macs(self, text: str) -> str:
        return _MAC_NAME.sub(lambda match: self._aliases.get(match[1], "x020000000000"), text)

    def _without_users(self, text: str) -> str:
        return self._user.sub("user", self._home.sub("/home/user", text))


def _values(tree: Tree, names: Iterable[str]) -> set[str]:
    """Read variables of this process and of the sysroot's, without adding them to the capture."""
    return {value for name in names for value in (os.environ.get(name), Tree.getenv(tree, name)) if value}


class CgroupRenamer:
    """Renames the groups that hold the host's name, in the process's files and below the mounts."""

    def __init__(self, tree: Tree, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._host_name = _host_name_pattern(tree)
        self._aliases: dict[str, str] = {}
        self._contents: dict[str, bytes] = {}
        # Each cgroup mount's place, and what it becomes.
        self._points: dict[str, str] = {"/sys/fs/cgroup": "/sys/fs/cgroup"}
        rewrites = {
            "/proc/self/cgroup": self._membership,
            "/proc/self/cpuset": self._groups,
            "/proc/self/mountinfo": self._mountinfo_line,
            "/proc/mounts": self._mounts_line,
        }
        for path, rewrite in rewrites.items():
            with contextlib.suppress(OSError, KeyError):
                lines = os.fsdecode(files[place := tree.resolve(path)]).split("\n")
                self._contents[place] = os.fsencode("\n".join(map(rewrite, lines)))

    def content(self, place: str) -> bytes:
        return self._contents.get(place, self._files[place])

    def place(self, place: str) -> str:
        """Rename the groups in a path. A group's own files, such as `cpu.max`, keep their names."""
        point = end = place.rpartition("/")[0] if place in self._files else place
        while point and point not in self._points:
            point = point.rpartition("/")[0]
        if not point:
            return place
        return self._points[point] + self._groups(end[len(point) :]) + place[len(end) :]

    def _groups(self, path: str) -> str:
        return "/".join(map(self._alias, path.split("/")))

    def _alias(self, group: str) -> str:
        if not self._host_name.search(_SYSTEMD_ESCAPE.sub(lambda match: chr(int(match[1], 16)), group)):
            return group
        return self._aliases.setdefault(group, f"group-{len(self._aliases)}")

    def _membership(self, line: str) -> str:
        *before, path = line.split(":", 2)
        return ":".join([*before, self._groups(path)])

    def _mountinfo_line(self, line: str) -> str:
        fields = line.split(" ")
        if len(fields) > 4:
            fields[3:5] = self._escaped_groups(fields[3]), self._mount_point(fields[4])
        return " ".join(fields)

    def _mounts_line(self, line: str) -> str:
        fields = line.split(" ")
        fields[1:2] = map(self._mount_point, fields[1:2])
        return " ".join(fields)

    def _mount_point(self, field: str) -> str:
        """Rename a mount point, which may be named after its container too."""
        usual = match[0] if (match := _USUAL_POINT.match(field)) else ""
        point = usual + self._escaped_groups(field[len(usual) :])
        self._points[_unescaped(field)] = _unescaped(point)
        return point

    def _escaped_groups(self, field: str) -> str:
        return "/".join(map(self._escaped_alias, field.split("/")))

    def _escaped_alias(self, group: str) -> str:
        alias = self._alias(plain := _unescaped(group))
        return group if alias == plain else alias


def _host_name_pattern(tree: Tree) -> re.Pattern[str]:
    """Match this host's name, and that of the host in a sysroot's files."""
    names = [socket.gethostname()]
    for path in _NAME_FILES:
        with contextlib.suppress(OSError):
            names.append(Tree.read(tree, path)[:255].decode(errors="replace"))
    short_names = filter(None, {name.strip().partition(".")[0] for name in names})
    patterns = [
        re.escape(name) if len(name) > _SHORT_NAME else f"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"
        for name in short_names
    ]
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _unescaped(field: str) -> str:
    return _OCTAL_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field)
