"""Whether a package or file holds code for each GPU. Plugins read and judge the code; this finds it."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import attrs

from ..._core.base.deadline import DEFAULT_TIMEOUT
from ..._core.base.errors import InputError, near_name
from ..._core.detection.loading import Loaded, check_value
from ..._core.detection.mistakes import as_unavailable
from ..._core.detection.registry import loaded_plugins
from ..._core.model.builds import Fit, GpuCode, Judgement, Verdict
from ..._core.model.devices import Accelerator, shown_name
from ..._core.model.status import Advice
from ..._system import System
from ..gpus import gpu_refs_of
from .binaries import NotBinaryError, open_binary
from .frameworks import compiles_at_run_time, is_cpu_build
from .packages import File, Package, installed_packages, normalised

# Compilers for GPUs name their sections so. It shows code whose plugin is not installed.
_FAT_BINARY = re.compile(r"fatbin$|^\.\w+_fatb?$")
_MISFITS = ("partial", "none", "old_driver")
_MOST_NAMED = 4


class _Found(NamedTuple):
    file: str
    code: GpuCode


@attrs.define
class _Build:
    """A subject's GPU code, by the type of the plugin that has read it."""

    name: str
    code: dict[str, list[_Found]] = attrs.Factory(dict)
    fat_sections: set[str] = attrs.Factory(set)
    compiles_at_run_time: bool = False
    is_cpu_only: bool = False
    damage: str | None = None

    @property
    def has_code(self) -> bool:
        return bool(self.code or self.fat_sections)


def fit_subject(
    system: System, subject: str | os.PathLike[str], python: str | os.PathLike[str] | None
) -> tuple[Fit, ...]:
    if not isinstance(subject, str | os.PathLike) or not (name := os.fspath(subject)) or "\0" in name:
        raise InputError(f"fit() takes the name of a package or a path, not {subject!r}")
    readers = _readers()
    if not isinstance(subject, str) or os.path.basename(name) != name or os.path.isfile(name):
        _read_file(File(os.path.basename(name), name), readers, build := _Build(name))
    else:
        installed = installed_packages(None if python is None else os.fspath(python))
        build = _read_package(_package_named(name, installed, python), installed, readers)
    return tuple(_fits_of(system, attrs.evolve(build, name=name), readers))


def fit_environment(system: System, python: str | None) -> tuple[Fit, ...]:
    """Judge each package that holds GPU code or is a framework's CPU build."""
    readers, installed, fits = _readers(), installed_packages(python), list[Fit]()
    for name, package in sorted(installed.items()):
        try:
            build = _read_package(package, installed, readers)
        except InputError as error:
            build = _Build(name, damage=str(error))
        if build.has_code or build.is_cpu_only or build.damage:
            fits += _fits_of(system, build, readers)
    return tuple(fits)


def is_good(fits: Iterable[Fit], *, may_be_unknown: bool) -> bool:
    verdicts = {fit.verdict for fit in fits}
    return bool(verdicts) and verdicts <= {"native", "jit", "unknown" if may_be_unknown else "native"}


def _readers() -> dict[str, Loaded]:
    plugins = loaded_plugins(DEFAULT_TIMEOUT).items()
    return {name: loaded for name, loaded in plugins if loaded.hooks.sysdetect_read_code.get_hookimpls()}


def _package_named(name: str, installed: Mapping[str, Package], python: object) -> Package:
    """Find a package by its own name, or by the one that it is imported by, as cupy for cupy-cuda12x."""
    if package := installed.get(normalised(name)):
        return package
    providers = sorted(key for key, package in installed.items() if package.provides(name))
    if len(providers) == 1:
        return installed[providers[0]]
    if providers:
        raise InputError(f"several packages provide {name}; name one of {', '.join(providers)}")
    near = near_name(name, installed)
    hint = f"did you mean {near}?" if near else "name another environment with --python"
    raise InputError(f"{name} is neither a file nor a package in {python or 'this environment'}; {hint}")


def _read_package(package: Package, installed: Collection[str], readers: Mapping[str, Loaded]) -> _Build:
    build = _Build(package.name, compiles_at_run_time=compiles_at_run_time(package))
    for file in package.files():
        with contextlib.suppress(NotBinaryError):  # Such as a linker script.
            _read_file(file, readers, build)
    build.is_cpu_only = not build.has_code and is_cpu_build(package, installed)
    return build


def _read_file(file: File, readers: Mapping[str, Loaded], build: _Build) -> None:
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
                code = _unread_code(_failure(error))
            if code:
                build.code.setdefault(type_name, []).append(_Found(file.name, code))


def _unread_code(failure: Judgement) -> GpuCode:
    """Stand for code of any size, so that no other file speaks for the package."""
    return GpuCode(targets=(), size=2**63, judge=lambda device: failure)


def _failure(error: Exception) -> Judgement:
    return Judgement("unknown", f"could not be checked: {as_unavailable(error).reason}")


def _fits_of(system: System, build: _Build, readers: Mapping[str, Loaded]) -> Iterator[Fit]:
    for ref in gpu_refs_of(system):
        if found := sorted(build.code.get(ref.type_name, ()), key=lambda each: -each.code.size):
            judgement = _judge_files(build, found, ref.device)
        else:
            judgement = _judge_absence(build, ref.type_name, readers, system)
        yield Fit(
            subject=build.name,
            device=str(ref),
            device_name=shown_name(ref.device),
            verdict=judgement.verdict,
            reason=str(Advice.of(judgement.reason, judgement.next_step)),
            file=found[0].file if found else None,
            targets=found[0].code.targets if found else (),
        )


def _judge_files(build: _Build, found: list[_Found], gpu: Accelerator) -> Judgement:
    """Let the file with most code decide. Lesser ones often hold targets that the package has dropped."""
    judged = {each.file: _judge_code(each.code, gpu) for each in found}
    main_file, main = next(iter(judged.items()))
    reason = f"{os.path.basename(main_file)} {main.reason}"
    if build.compiles_at_run_time:
        why = "it compiles kernels at run time, so the compiler that it finds then decides"
        return Judgement("unknown", f"{why}. Apart from those, {reason}")
    # Such as libbitsandbytes_cuda124.so and libbitsandbytes_cuda130.so.
    rivals = {file: each for file, each in judged.items() if _numberless(file) == _numberless(main_file)}
    if len({each.verdict for each in rivals.values()}) > 1:
        verdicts = ", ".join(f"{os.path.basename(file)} {rivals[file].verdict}" for file in sorted(rivals))
        why = f"it picks among libraries that disagree: {verdicts}"
        return Judgement("unknown", why, "name the library that it loads")
    misfits = {file: each.verdict for file, each in judged.items() if each.verdict in _MISFITS}
    lacking = [f"{os.path.basename(file)} ({verdict})" for file, verdict in misfits.items()]
    if lacking and main_file not in misfits:
        more = f" and {len(lacking) - _MOST_NAMED} more" if len(lacking) > _MOST_NAMED else ""
        reason += f". Other files do not fit: {', '.join(lacking[:_MOST_NAMED])}{more}"
    return attrs.evolve(main, reason=reason)


def _numberless(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _judge_code(code: GpuCode, gpu: Accelerator) -> Judgement:
    try:
        judgement = code.judge(gpu)
        check_value(judgement.verdict, Verdict, "verdict")
    except Exception as error:
        return _failure(error)
    return judgement


def _judge_absence(build: _Build, type_name: str, readers: Mapping[str, Loaded], system: System) -> Judgement:
    if build.damage:
        return Judgement("unknown", build.damage, "install the package again")
    # On a Mac, the frameworks' only builds reach the GPU through Metal.
    if build.is_cpu_only and system.host.os != "Darwin":
        return Judgement("none", "it is a build for CPUs only", "install its build for this GPU's runtime")
    if type_name not in readers:
        return Judgement("unknown", f"no installed plugin reads the GPU code of {type_name} devices")
    title = readers[type_name].plugin.title or type_name
    if build.has_code:
        others = [readers[name].plugin.title or name for name in build.code]
        held = f"for {' and '.join(others)}" if others else f"in {min(build.fat_sections)}"
        reason = f"it holds GPU code {held}, and none for {title}"
        return Judgement("none", reason, f"install or make a build for {title}")
    if build.compiles_at_run_time:
        return Judgement("unknown", "it compiles kernels at run time, so the compiler that it finds decides")
    reason = f"it has no section of {title} code, but may load code from elsewhere or compile it at run time"
    return Judgement("unknown", reason, "name the library or package that holds its kernels")
