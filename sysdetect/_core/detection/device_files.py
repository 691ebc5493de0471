"""Which cards this process cannot open, by their device files, and whether that is anybody's fault."""

import os
import stat
import sys

from ..host.host import Host
from ..host.places import DEVICES
from ..host.tree import Tree
from ..model.plugin import Plugin

# In these folders the kernel makes the files itself, and a card's folder in sysfs names its own.
_SYSFS_FOLDERS = {"/dev/dri": "drm", "/dev/accel": "accel"}
APPTAINER = "/.singularity.d"
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container", APPTAINER)
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")


def is_container(host: Host) -> bool:
    return any(map(host.exists, _CONTAINER_FILES)) or any(map(host.getenv, _CONTAINER_VARIABLES))


def shared_files(plugin: Plugin) -> list[str]:
    """List the device files that all of a runtime's cards need."""
    return [path for path in plugin.device_files if "*" not in path]


def denied_shared_file(host: Host, plugin: Plugin) -> str | None:
    return next(filter(host.denies, shared_files(plugin)), None)


def is_named_by_sysfs(pattern: str) -> bool:
    return pattern.rpartition("/")[0] in _SYSFS_FOLDERS


def closed_file(host: Host, pci_address: str, pattern: str) -> str | None:
    """Find a card's own device file, if sysfs names it and this process cannot open it or lacks it."""
    paths = own_files(host, pci_address, pattern)
    return next((path for path in paths if host.denies(path) or not host.exists(path)), None)


def own_files(host: Host, pci_address: str, pattern: str) -> tuple[str, ...]:
    """List a card's device files of one pattern, if sysfs names them."""
    if not is_named_by_sysfs(pattern):
        return ()
    folder, _, prefix = pattern.removesuffix("{}").rpartition("/")
    return tuple(
        map(pattern.format, host.numbered(f"{DEVICES}/{pci_address}/{_SYSFS_FOLDERS[folder]}", prefix))
    )


def files_like(host: Host, pattern: str) -> list[str]:
    folder, _, prefix = pattern.removesuffix("{}").rpartition("/")
    return [pattern.format(number) for number in host.numbered(folder, prefix)]


def refused_by_mode(host: Host, tree: Tree, plugin: Plugin) -> str | None:
    """Find a card's file whose mode keeps this user out. A scheduler closes files by a cgroup instead."""
    if sys.platform == "win32":
        return None
    patterns = sorted({claim.device_file for claim in plugin.claims if claim.device_file})
    for path in filter(host.denies, (path for pattern in patterns for path in files_like(host, pattern))):
        found = os.stat(tree.root + tree.resolve(path))
        is_member = found.st_gid in (os.getegid(), *os.getgroups())
        bit = stat.S_IWUSR if found.st_uid == os.geteuid() else stat.S_IWGRP if is_member else stat.S_IWOTH
        if not found.st_mode & bit:
            return path
    return None
