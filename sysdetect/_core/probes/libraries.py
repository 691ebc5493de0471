"""Telling whether a shared library is installed, without loading it or starting a process."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

LOADER_CACHE = "/etc/ld.so.cache"
# WSL and NixOS keep GPUs' drivers off the usual path, where their programs find them all the same.
_DRIVER_FOLDERS = ("/usr/lib/wsl/lib", "/run/opengl-driver/lib")


def find_library(names: Iterable[str], folders: Iterable[str], environment: Mapping[str, str]) -> str | None:
    """A bare name where the dynamic loader will find it, so that its choice stands; else a full path."""
    names, folders = list(names), list(folders)
    if sys.platform == "win32":
        from ..base.windows import system_folder

        # Never a bare name, or a relative folder: the working folder may hold anybody's files.
        paths = (os.path.join(folder, name) for name in names for folder in (system_folder(), *folders))
        return next((path for path in paths if os.path.isabs(path) and os.path.isfile(path)), None)
    on_loader_path = _loader_folders(environment)
    # The last two serve conda and musl.
    elsewhere = [*_DRIVER_FOLDERS, *folders, f"{sys.prefix}/lib", "/usr/local/lib"]
    cache = _loader_cache()
    for name in names:
        if os.path.isabs(name):
            if os.path.exists(name):
                return name
            continue
        if f"/{name}\0".encode() in cache or any(os.path.exists(f"{f}/{name}") for f in on_loader_path):
            return name
        for folder in elsewhere:
            if os.path.exists(path := f"{folder}/{name}"):
                return path
    return None


def candidate_files(name: str, environment: Mapping[str, str]) -> list[str]:
    """Every file that the loader may open for a name, whether it is there or not."""
    if "/" in name:
        return [name]
    *before_each, _ = _loader_cache().split(b"/" + os.fsencode(name) + b"\0")
    cached = [os.fsdecode(text.rpartition(b"\0")[2]) for text in before_each]
    # Python's own run path comes first, and an empty entry is the working folder.
    folders = [f"{sys.base_prefix}/lib", *_loader_folders(environment), *cached, "/usr/local/lib", "."]
    return [f"{folder}/{name}" for folder in dict.fromkeys(folders)]


def is_on_library_path(library: str, environment: Mapping[str, str]) -> bool:
    return any(os.path.exists(f"{f}/{os.path.basename(library)}") for f in _library_path(environment))


def _library_path(environment: Mapping[str, str]) -> list[str]:
    return list(filter(None, environment.get("LD_LIBRARY_PATH", "").replace(";", ":").split(":")))


def _loader_folders(environment: Mapping[str, str]) -> list[str]:
    # sysconfig tells it too, but before Python 3.12 is not safe from threads, and remembers a failed start.
    multiarch = getattr(sys.implementation, "_multiarch", "")
    return [
        *_library_path(environment),
        *(f"{prefix}/{lib}" for prefix in ("", "/usr") for lib in ("lib", "lib64", f"lib/{multiarch}")),
    ]


def _loader_cache() -> bytes:
    try:
        return Path(LOADER_CACHE).read_bytes()
    except (FileNotFoundError, PermissionError):
        return b""
