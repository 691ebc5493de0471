"""Whether a build holds code for each GPU: each plugin judges its files, and this joins the verdicts."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from ..._core.base.installation import how_to_install
from ..._core.base.text import listed
from ..._core.detection.loading import Loaded, check_value
from ..._core.detection.registry import installed
from ..._core.model.builds import Fit, GpuCode, Judgement, Verdict
from ..._core.model.devices import Accelerator, shown_name
from ..._core.model.pci import KNOWN_TYPES
from ..._core.model.status import Advice
from ..._system import System
from ..gpus import gpu_refs_of
from .reading import Build, Found, judge_failure, readers_of_code

_MISFITS = ("partial", "none", "old_driver")
_MOST_NAMED = 4


def fits_of(system: System, build: Build) -> Iterator[Fit]:
    readers = readers_of_code()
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


def is_good(fits: Iterable[Fit], *, may_be_unknown: bool) -> bool:
    verdicts = {fit.verdict for fit in fits}
    accepted = {"native", "jit", "unknown"} if may_be_unknown else {"native", "jit"}
    return bool(verdicts) and verdicts <= accepted


def _judge_files(build: Build, found: list[Found], gpu: Accelerator) -> Judgement:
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
        reason += f". Other files do not fit: {listed(lacking, _MOST_NAMED)}"
    return attrs.evolve(main, reason=reason)


def _numberless(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _judge_code(code: GpuCode, gpu: Accelerator) -> Judgement:
    try:
        judgement = code.judge(gpu)
        check_value(judgement.verdict, Verdict, "verdict")
    except Exception as error:
        return judge_failure(error)
    return judgement


def _judge_absence(build: Build, type_name: str, readers: Mapping[str, Loaded], system: System) -> Judgement:
    if build.damage:
        return Judgement("unknown", build.damage, "install the package again")
    titles = {name: reader.plugin.title or name for name, reader in readers.items()}
    title = titles.get(type_name, type_name)
    # On a Mac, the frameworks' only builds reach the GPU through Metal.
    if build.is_cpu_only and system.host.os != "Darwin":
        return Judgement("none", "it is a build for CPUs only", f"install its build for {title}")
    if type_name not in readers:
        step = how_to_install(type_name) if type_name in KNOWN_TYPES - installed().keys() else None
        return Judgement("unknown", f"no installed plugin reads the GPU code of {type_name} devices", step)
    if build.has_code:
        others = [titles[name] for name in build.code]
        held = f"for {' and '.join(others)}" if others else f"in {min(build.fat_sections)}"
        reason = f"it holds GPU code {held}, and none for {title}"
        return Judgement("none", reason, f"install or make a build for {title}")
    if build.compiles_at_run_time:
        return Judgement("unknown", "it compiles kernels at run time, so the compiler that it finds decides")
    reason = f"it has no fat binary for {title}, but may hold its code in another form, or load or compile it"
    return Judgement("unknown", reason, "name the library or package that holds its kernels")
