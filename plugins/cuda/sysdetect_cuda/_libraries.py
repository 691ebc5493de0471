"""Finding libcuda and NVML, asking them, and saying what is wrong with one that gives no answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sysdetect import Status
from sysdetect.plugin import Host, Probe, Unavailable

from ._device import MASK

REMOVE_STUB = "take the toolkit's stubs out of LD_LIBRARY_PATH and the loader's folders"
# GKE mounts the driver here, and leaves it to the image to tell the loader.
GKE_FOLDER = "/usr/local/nvidia/lib64"


class Answer(NamedTuple):
    """What one library said. Without a status, it did not answer."""

    status: int | None = None
    devices: Sequence[Any] = ()
    version: int | None = None
    driver_version: str | None = None
    is_stub: bool = False


def ask_libraries(host: Host) -> tuple[Answer, Answer, Answer]:
    """Ask CUDA, CUDA without the mask, and NVML. Each has a process, so a broken one costs only its facts."""
    folders, nvml_name = [GKE_FOLDER], "libnvidia-ml.so.1"
    if host.system == "windows":  # Older drivers keep NVML beside nvidia-smi.
        programs, nvml_name = host.getenv("PROGRAMFILES"), "nvml.dll"
        folders = [rf"{programs}\NVIDIA Corporation\NVSMI"] if programs else []
    libcuda = host.find_library(folders=folders)
    libnvml = host.find_library(nvml_name, folders=folders, is_needed=False)
    if not (libcuda or libnvml):
        return Answer(), Answer(), Answer()
    from ._probe import ask_cuda, ask_nvml

    cuda_probe = host.probe(ask_cuda, libcuda) if libcuda else None
    unmasked_probe = host.probe_unmasked(ask_cuda, libcuda) if libcuda else None
    nvml_probe = host.probe(ask_nvml, libnvml) if libnvml else None
    # No CUDA program starts without libcuda, whereas most do without NVML.
    cuda = _answer_of(host, cuda_probe, libcuda, is_needed=True)
    if cuda.devices and libcuda == f"{GKE_FOLDER}/libcuda.so.1":
        problem = f"the driver is in {GKE_FOLDER}, where CUDA programs will not find it"
        host.report(problem, f"add {GKE_FOLDER} to LD_LIBRARY_PATH", is_fault=True)
    unmasked = None if cuda.status is None else host.result_of(unmasked_probe, f"CUDA fails without {MASK}")
    try:
        nvml = _answer_of(host, nvml_probe, libnvml, is_needed=False)
    except Unavailable as error:
        if cuda.status is None:
            raise
        host.report(f"NVML's facts are missing: {error.reason}", error.next_step, is_fault=True)
        nvml = Answer()
    return cuda, Answer(**unmasked or {}), nvml


def _answer_of(
    host: Host, probe: "Probe[dict[str, Any]] | None", library: str | None, *, is_needed: bool
) -> Answer:
    if probe is None:
        return Answer()
    try:
        answer = Answer(**probe.result())
    except Unavailable as error:
        if error.status is not Status.NO_DRIVER:
            raise
        host.report(error.reason, error.next_step, is_fault=is_needed)
        return Answer()
    if answer.status is None:
        host.report(f"{library} lacks the driver's functions", "reinstall the driver", is_fault=is_needed)
    elif answer.is_stub:
        host.report(f"{library} is the toolkit's stub, not the driver's", REMOVE_STUB, is_fault=is_needed)
        return Answer()
    return answer
