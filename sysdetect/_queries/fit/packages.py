"""The installed packages of an environment and their binaries, found without running anything of it."""

import contextlib
import csv
import os
import re
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from ..._core.base.errors import InputError
from ..._core.base.installation import normalised, origin_of

_SITE_FOLDERS = ("lib*/{}/site-packages", "local/lib/{}/dist-packages", "lib/python3/dist-packages")
_BINARY_NAME = re.compile(r"\.(so(\.\d[\w.]*)?|pyd|dll|exe|a|lib)$|(^|/)bin/[^./]+$")
_LARGE, _SHORTEST_HEADER = 1 << 20, 8


class File(NamedTuple):
    """A file that may be a binary, with its name within its package."""

    name: str
    path: str


class Package(NamedTuple):
    name: str
    distribution: Distribution

    def files(self) -> Iterator[File]:
        for name, _, size in self._record():
            if _BINARY_NAME.search(name):
                path = str(self.distribution.locate_file(name))
                if _is_lost(path, int(size[:20]) if size.isdecimal() else 0):
                    raise InputError(f"{path} is missing or empty; install {self.name} again")
                if os.path.isfile(path):
                    yield File(name, path)
        for folder in self._unlisted_folders():
            paths = sorted(path for path in folder.rglob("*") if _BINARY_NAME.search(path.name))
            yield from (File(path.relative_to(folder.parent).as_posix(), str(path)) for path in paths)

    def provides(self, module: str) -> bool:
        return any(name.startswith((f"{module}/", f"{module}.")) for name, _, _ in self._record())

    def _record(self) -> list[list[str]]:
        """Read the list of files. `Distribution.files` is slower, and hides missing ones."""
        try:
            rows = csv.reader((self.distribution.read_text("RECORD") or "").splitlines())
            return [row for row in rows if len(row) == 3 and "\0" not in row[0]]
        except (csv.Error, OSError, ValueError) as error:
            raise InputError(f"the list of files of {self.name} is damaged: {error}") from None

    def _unlisted_folders(self) -> list[Path]:
        """Find the modules of an editable install, or of one without a list of files, such as Debian's."""
        origin = origin_of(self.distribution)
        if origin.is_editable and origin.path:
            roots = [origin.path, origin.path / "src"]
        elif self.distribution.read_text("RECORD") is None:
            roots = [Path(str(self.distribution.locate_file("")))]
        else:
            return []
        modules = self.distribution.read_text("top_level.txt") or self.name.replace("-", "_")
        return [root / module for root in roots for module in modules.split() if module.isidentifier()]


def _is_lost(path: str, listed_size: int) -> bool:
    """A lost shared library would let a lesser file decide. Slim images delete static and small ones."""
    if not os.path.isfile(path):
        return listed_size > _LARGE and not path.endswith((".a", ".lib"))
    return os.path.getsize(path) < min(listed_size, _SHORTEST_HEADER)


def active_environment() -> str | None:
    """Give the environment that the shell has activated, unless we run in it. uvx and pipx use their own."""
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    is_another = prefix and os.path.isdir(prefix) and not os.path.samefile(prefix, sys.prefix)
    return prefix if is_another else None


def installed_packages(python: str | None, only: str | None = None) -> dict[str, Package]:
    """List another environment's packages by their normalised names, or for None this interpreter's."""
    packages: dict[str, Package] = {}
    for distribution in distributions(
        name=only, path=sys.path if python is None else _search_path_of(python)
    ):
        with contextlib.suppress(OSError, ValueError):
            # Parsing all of the metadata would take longer than judging the package.
            header = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
            if match := re.search(r"^Name: *(\S+)", header, re.MULTILINE):
                name = normalised(match[1])
                packages.setdefault(name, Package(name, distribution))
    return packages


def _search_path_of(python: str) -> list[str]:
    """Go by the layout of folders, as the interpreter may be built for the compute nodes' CPUs."""
    path = Path(python if os.path.exists(python) else shutil.which(python) or python).absolute()
    if not path.exists():
        raise InputError(f"there is no interpreter or environment {python}")
    folders = _site_folders_of(path) or _site_folders_of(path.resolve())
    if not folders:
        raise InputError(f"{python} has no site-packages; name an environment or its interpreter")
    for listing in [file for folder in folders for file in sorted(folder.glob("*.pth"))]:
        lines = _lines_of(listing)
        folders += [listing.parent / line for line in lines if line and os.path.isdir(listing.parent / line)]
    return [str(folder) for folder in folders]


def _site_folders_of(path: Path, *, may_inherit: bool = True) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    prefix = folder.parent if folder.name in ("bin", "Scripts") else folder
    own_name = path.resolve().name
    version = own_name if re.fullmatch(r"python3\.\d+t?", own_name) else "python3*"
    patterns = (*(pattern.format(version) for pattern in _SITE_FOLDERS), "Lib/site-packages")
    found = [site for pattern in patterns for site in sorted(prefix.glob(pattern))]
    pairs = (line.partition("=") for line in _lines_of(prefix / "pyvenv.cfg"))
    settings = {key.strip(): value.strip() for key, _, value in pairs}
    if may_inherit and settings.get("include-system-site-packages") == "true" and "home" in settings:
        found += _site_folders_of(Path(settings["home"], own_name), may_inherit=False)
    return found or ([path] if path.is_dir() and any(path.glob("*.dist-info")) else [])


def _lines_of(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return []
