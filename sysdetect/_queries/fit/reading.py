"""Finding a subject's files, and having each plugin read its own kind of code in them."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from ..._core.base.deadline import DEFAULT_TIMEOUT
from ..._core.base.errors import InputError, near_name
from ..._core.base.installation import normalised
from ..._core.detection.loading import Loaded
from ..._core.detection.mistakes import as_unavailable
from ..._core.detection.registry import loaded_plugins
from ..._core.model.builds import GpuCode, Judgement
from .binaries import NotBinaryError, open_binary
from .frameworks import compiles_at_run_time, is_cpu_build
from .packages import File, Package, installed_packages

# Compilers for GPUs name their sections so. It shows code whose plugin is not installed.
_FAT_BINARY = re.compile(r"fatbin$|^\.\w+_fatb?$")


class Found(NamedTuple):
    file: str
    code: GpuCode


@attrs.define
class Build:
    """A subject's GPU code, by the type of the plugin that has read it."""

    name: str
    code: dict[str, list[Found]] = attrs.Factory(dict)
    fat_sections: set[str] = attrs.Factory(set)
    compiles_at_run_time: bool = False
    is_cpu_only: bool = False
    damage: str | None = None

    @property
    def has_code(self) -> bool:
        return bool(self.code or self.fat_sections)


def read_subject(subject: str | os.PathLike[str], python: str | os.PathLike[str] | None) -> Build:
    if not isinstance(subject, str | os.PathLike) or not (name := os.fspath(subject)) or "\0" in name:
        raise InputError(f"fit() takes the name of a package or a path, not {subject!r}")
    if not isinstance(subject, str) or os.path.basename(name) != name or os.path.isfile(name):
        build = Build(name)
        _read_file(File(os.path.basename(name), name), readers_of_code(), build)
        return build
    environment = None if python is None else os.fspath(python)
    return attrs.evolve(_read_package(_package_named(name, environment), environment), name=name)


def read_environment(python: str | None) -> list[Build]:
    """Read each package that holds GPU code or is a framework's CPU build."""
    builds = []
    for name, package in sorted(installed_packages(python).items()):
        try:
            builds.append(_read_package(package, python))
        except InputError as error:
            builds.append(Build(name, damage=str(error)))
    return [build for build in builds if build.has_code or build.is_cpu_only or build.damage]


def readers_of_code() -> dict[str, Loaded]:
    plugins = loaded_plugins(DEFAULT_TIMEOUT).items()
    return {name: loaded for name, loaded in plugins if loaded.hooks.sysdetect_read_code.get_hookimpls()}


def _package_named(name: str, python: str | None) -> Package:
    """Find a package by its own name, or by the one that it is imported by, as cupy for cupy-cuda12x."""
    if package := installed_packages(python, name).get(normalised(name)):
        return package
    installed = installed_packages(python)
    providers = sorted(key for key, package in installed.items() if package.provides(name))
    if len(providers) == 1:
        return installed[providers[0]]
    if providers:
        raise InputError(f"several packages provide {name}; name one of {', '.join(providers)}")
    near = near_name(name, installed)
    hint = f"did you mean {near}?" if near else "name another environment with --python"
    raise InputError(f"{name} is neither a file nor a package in {python or 'this environment'}; {hint}")


def _read_package(package: Package, python: str | None) -> Build:
    build = Build(package.name, compiles_at_run_time=compiles_at_run_time(package))
    readers = readers_of_code()
    for file in package.files():
        with contextlib.suppress(NotBinaryError):  # Such as a linker script.
            _read_file(file, readers, build)
    build.is_cpu_only = not build.has_code and is_cpu_build(package, python)
    return build


def _read_file(file: File, readers: Mapping[str, Loaded], build: Build) -> None:
    with open_binary(file.path) as binary:
        build.fat_sections.update(filter(_FAT_BINARY.search, binary.sections))
        for type_name, reader in readers.items():
            try:
                code = reader.hooks.sysdetect_read_code(binary=binary)
                if not isinstance(code, GpuCode | None):
                    raise TypeError(f"sysdetect_read_code gave {type(code).__name__}, not GpuCode")
            except (InputError, OSError):
                raise
            except Exception as error:
                code = _unread_code(judge_failure(error))
            if code:
                build.code.setdefault(type_name, []).append(Found(file.name, code))


def _unread_code(failure: Judgement) -> GpuCode:
    """Stand for code of any size, so that no other file speaks for the package."""
    return GpuCode(targets=(), size=2**63, judge=lambda device: failure)


def judge_failure(error: Exception) -> Judgement:
    return Judgement("unknown", f"could not be checked: {as_unavailable(error).reason}")
