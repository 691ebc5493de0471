"""All that a reply depends on, as one digest. Two processes share a reply only if theirs are equal."""

import glob
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from itertools import islice
from pathlib import Path

from ..libraries import candidate_files
from ..probe import DependsOn

assert sys.platform == "linux"

_LOADER_PREFIXES = ("LD_", "GLIBC_")
# Probes call through that module, so a reply depends on its version too.
_DRIVER_HELPERS = str(resources.files("sysdetect") / "driver.py")
_CGROUPS = "/sys/fs/cgroup"
# Of both versions. An effective cpuset already holds what the groups above it allow.
_CPUSET_FILES = (
    "cpuset.cpus.effective",
    "cpuset.effective_cpus",
    "cpuset.mems.effective",
    "cpuset.effective_mems",
)
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def describe_process() -> object:
    """Raises OSError where /proc does not tell."""
    import resource

    return (
        Path("/proc/sys/kernel/random/boot_id").read_bytes(),
        (os.getuid(), os.geteuid(), os.getegid(), sorted(os.getgroups())),
        os.readlink("/proc/self/ns/mnt"),
        sorted(set(_cgroup_limits())),
        [resource.getrlimit(limit) for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA)],
        sys.implementation.cache_tag,
    )


def describe_files(libraries: tuple[str, ...], device_files: tuple[str, ...], library_path: str) -> object:
    found = (path for name in libraries for path in candidate_files(name, {"LD_LIBRARY_PATH": library_path}))
    devices = {path for pattern in device_files for path in glob.iglob(pattern)}
    return list(map(_version_of, (_DRIVER_HELPERS, *found))), list(map(_describe_device, sorted(devices)))


def key_of(
    process: object,
    files: Callable[[tuple[str, ...], tuple[str, ...], str], object],
    function: Callable[..., object],
    args: tuple[object, ...],
    environment: Mapping[str, str | None],
    depends_on: DependsOn,
) -> str:
    """`files` stands for `describe_files`. Raises OSError if the probe's code cannot be read."""
    module = sys.modules[function.__module__]
    if not (
        (code := getattr(module, "__file__", None)) and (read := getattr(module.__loader__, "get_data", None))
    ):
        raise OSError("the probe has no file")
    prefixes = (*_LOADER_PREFIXES, *depends_on.variables)
    variables = {n: value for n, value in environment.items() if n.startswith(prefixes) and value is not None}
    parts = (
        process,
        (function.__name__, args),
        sorted(variables.items()),
        files(
            tuple(depends_on.libraries), tuple(depends_on.device_files), variables.get("LD_LIBRARY_PATH", "")
        ),
    )
    return hashlib.sha256(ascii(parts).encode() + read(code)).hexdigest()


def _describe_device(path: str) -> object:
    # Asking for access obeys the device cgroup. To open the file could wake the card.
    rights = os.access(path, os.R_OK | os.W_OK), os.access(path, os.R_OK)
    # A container may give any card any name, and an ended mount namespace's number is used again.
    try:
        return path, os.stat(path).st_rdev, rights
    except OSError:
        return path, None, rights


def _version_of(path: str) -> object:
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _cgroup_limits() -> Iterator[tuple[str, bytes]]:
    """The values, and not the groups' names: Slurm gives each rank a group of its own."""
    for line in os.fsdecode(Path("/proc/self/cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if {"", "cpuset", "memory"}.isdisjoint(controllers.split(",")):
            continue
        # A container's mount may begin anywhere on the way.
        steps = group.rstrip("/").split("/")
        folders = [f"{_CGROUPS}/{controllers}{'/'.join(steps[:end])}" for end in range(len(steps), 0, -1)]
        for name in _CPUSET_FILES:
            yield from islice(_read_each(folders, (name,)), 1)
        yield from (size for size in _read_each(folders, _MEMORY_FILES) if size[1] != b"max\n")
        if not os.path.isdir(f"{_CGROUPS}/{controllers}") or ".." in group:  # Its limits are out of sight.
            yield controllers, os.fsencode(group)


def _read_each(folders: list[str], names: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    for folder in folders:
        for name in names:
            if os.access(path := f"{folder}/{name}", os.R_OK):
                yield name, Path(path).read_bytes()
