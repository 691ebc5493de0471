"""Finding this process's cgroups, v1 or v2, through the mount table."""

import re
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, TypeVar

from sysdetect.plugin import Host

T = TypeVar("T")

# Other mounts name file servers and users, and a capture needs none of them.
_OTHER_MOUNTS = r"^(?!.* (cgroup2?|cpuset) ).*\n?"
_OCTAL_ESCAPE = r"\\([0-7]{3})"
_MEMBERSHIP = "/proc/self/cgroup"
_CONTROL_FILE = r"(cgroup|cpu|cpuset|cpuacct|memory|io|pids|hugetlb|rdma|misc)\.(?!slice$|scope$)"
_MAX_DEPTH = 64
_MOST_MOUNTS = 16
_MOST_SEARCHED = 4096


class _Mount(NamedTuple):
    point: str
    root: str
    file_system: str
    options: str


class Group(NamedTuple):
    """The cgroup folders that hold one controller's limits on this process."""

    # Its own folder and each parent's that it can see, nearest first; through each mount in turn.
    folders: list[str]
    # Whether its own was found, so that no limit there means none at all.
    is_found: bool


class Cgroups:
    def __init__(self, host: Host, process_id: int | None) -> None:
        self._host = host
        self._process_id = process_id
        self._mounts = _read_mounts(host)
        self._searches: dict[_Mount, list[str] | None] = {}
        # The group for each v1 controller, and under "" the v2 group.
        self._groups: dict[str, str] = {}
        for controllers, group in _parse_lines(host, _MEMBERSHIP, _parse_membership):
            self._groups.update(dict.fromkeys(controllers, group))
        self.is_member = bool(self._groups)
        if not self._groups and (group := host.read("/proc/self/cpuset") or ""):
            self._groups = {"cpuset": group, "": group}

    def group(self, controller: str) -> Group:
        mounts = [m for m in self._mounts if controller in (m.file_system, *m.options.split(","))]
        is_v1 = bool(mounts) or (self.is_member and controller in self._groups)
        if not is_v1:
            mounts = [mount for mount in self._mounts if mount.file_system == "cgroup2"]
        path = self._groups.get(controller if is_v1 else "")
        if path is None and not mounts:
            # No hierarchy has the controller. A sysroot, though, may merely lack the files.
            return Group(
                [], self.is_member or (self._host.is_live and self._host.exists("/proc/self/status"))
            )
        folders: list[str] = []
        is_found = False
        for mount in mounts[:_MOST_MOUNTS]:
            if (below := self._path_below(mount, _components(path or "/"))) is not None:
                own = ["/".join([mount.point, *below[:depth]]) for depth in range(len(below), -1, -1)]
                # Another mount may cover this one, or show the group at its top.
                if self._host.exists(own[0]) if below else self._host.listdir(own[0]):
                    folders, is_found = own + folders, path is not None
                else:
                    folders += own
        return Group(list(dict.fromkeys(folders)), is_found)

    def _path_below(self, mount: _Mount, steps: list[str]) -> list[str] | None:
        """Return the path components from a mount's top to the group, if it lies below that."""
        root = _components(mount.root)
        if steps[: len(root)] == root and ".." not in steps[len(root) :]:
            return steps[len(root) :][:_MAX_DEPTH]
        if ".." not in root:
            # Some sandboxes show the group as "/", and its real name as the mount's root.
            return None if steps else []
        # The mount was made above this process's cgroup namespace, whose own path is hidden from it.
        hidden_depth = len(root) - steps.count("..")
        if set(root) != {".."} or not 0 < hidden_depth <= _MAX_DEPTH:
            return None
        if mount not in self._searches:
            self._searches[mount] = self._search(mount.point, hidden_depth, steps[steps.count("..") :])
        return self._searches[mount]

    def _search(self, top: str, depth: int, rest: list[str]) -> list[str] | None:
        """The group that lists this process, among those whose path ends in `rest`."""
        paths: list[list[str]] = [[]]
        for _ in range(depth):
            below = ([*path, name] for path in paths for name in self._host.listdir("/".join([top, *path])))
            paths = list(
                islice((path for path in below if not re.match(_CONTROL_FILE, path[-1])), _MOST_SEARCHED)
            )
        for path in paths if self._process_id else ():
            members = self._host.read("/".join([top, *path, *rest, "cgroup.procs"])) or ""
            if str(self._process_id) in members.split():
                return [*path, *rest[:_MAX_DEPTH]]
        return None


def _components(path: str) -> list[str]:
    return [step for step in path.split("/") if step]


def _read_mounts(host: Host) -> list[_Mount]:
    mounts = _parse_lines(host, "/proc/self/mountinfo", _parse_mountinfo_line, _OTHER_MOUNTS)
    return [
        mount._replace(point=_unescape(mount.point), root=_unescape(mount.root))
        for mount in mounts or _parse_lines(host, "/proc/mounts", _parse_mounts_line, _OTHER_MOUNTS)
        if mount.file_system in ("cgroup", "cgroup2", "cpuset")
    ]


def _parse_lines(host: Host, path: str, parse: Callable[[str], T | None], omit: str | None = None) -> list[T]:
    """Parse each line of a file. A garbled line is reported and skipped, and the others still count."""
    rows = [parse(line) for line in (host.read(path, omit=omit) or "").split("\n") if line.strip()]
    if None in rows:
        host.report(f"{path} is garbled in line {rows.index(None) + 1}, so a limit may be missed")
    return [row for row in rows if row is not None]


def _parse_mountinfo_line(line: str) -> _Mount | None:
    # A mount's source may be empty, so single spaces part the fields.
    place, _, source = (part.split(" ") for part in line.partition(" - "))
    is_sound = len(place) >= 5 and len(source) >= 3 and place[0].isdecimal()
    return _Mount(place[4], place[3], source[0], source[2]) if is_sound else None


def _parse_mounts_line(line: str) -> _Mount | None:
    row = line.split(" ")
    return _Mount(row[1], "/", row[2], row[3]) if len(row) >= 4 and row[1].startswith("/") else None


def _parse_membership(line: str) -> tuple[list[str], str] | None:
    """The controllers of a hierarchy, and this process's group there."""
    fields = line.split(":", 2)
    return (fields[1].split(","), fields[2]) if len(fields) == 3 and fields[0].isdecimal() else None


def _unescape(path: str) -> str:
    return re.sub(_OCTAL_ESCAPE, lambda match: chr(int(match[1], 8)), path)
