"""Hiding the host's name in a capture. Docker, LXC, systemd and Slurm name cgroups after it."""

import contextlib
import os
import re
import socket
from collections.abc import Mapping

from .._host.tree import Tree

_NAME_FILES = ("/proc/sys/kernel/hostname", "/etc/hostname")
# A shorter name counts only as a whole word, or a host called "a" would rename every group.
_SHORT_NAME = 3
_USUAL_POINT = re.compile(
    r"/sys/fs/cgroup(/(?:cpu|cpuset|cpuacct|memory|unified|systemd|pids|devices)(?=/|$))?"
)
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")
_SYSTEMD_ESCAPE = re.compile(r"\\x([0-9a-f]{2})")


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
