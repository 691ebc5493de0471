"""What the error codes of libcuda and NVML mean, and what to try."""

from sysdetect import Status
from sysdetect.plugin import Host, Unavailable

from ._device import MASK, NVIDIA
from ._files import module_version
from ._libraries import REMOVE_STUB
from ._mask import repeats_an_entry

# CUresult and nvmlReturn_t.
_NO_DEVICE, _INVALID_DEVICE, _NOT_PERMITTED, _MISMATCH = 100, 101, 800, 803
NVML_NO_PERMISSION, _NVML_NOT_LOADED, _NVML_MISMATCH = 4, 9, 18
_DRIVER_ERRORS = {
    34: (
        "libcuda.so.1 is the toolkit's stub, not the driver",
        "take the stubs folder out of LD_LIBRARY_PATH, and install the driver if there is a card",
    ),
    802: ("the driver is not ready (error 802)", "on an NVSwitch machine, start nvidia-fabricmanager"),
    804: (
        "the forward-compatibility libcuda does not support this card (error 804)",
        "remove the cuda-compat package, or upgrade the driver",
    ),
}


def error_of(host: Host, cuda: int | None, nvml: int | None, has_cards: bool) -> Unavailable | None:
    """Explain the statuses of cuInit and nvmlInit, where no device came. None leaves it to the core."""
    if cuda in _DRIVER_ERRORS:
        return Unavailable(Status.NO_DRIVER, *_DRIVER_ERRORS[cuda])
    if cuda == _MISMATCH or nvml == _NVML_MISMATCH:
        return _mismatch(host)
    mask = host.getenv(MASK)
    if cuda == _INVALID_DEVICE and repeats_an_entry(mask or ""):
        return Unavailable(Status.HIDDEN, f"{MASK}={mask!r} names a device twice", "name each device once")
    if cuda in (None, 0, _NO_DEVICE) and nvml not in (NVML_NO_PERMISSION, _NVML_NOT_LOADED):
        return None
    by_bus = host.why_no_gpu()
    if by_bus.status is Status.NO_PERMISSION:
        return None
    if cuda == _NOT_PERMITTED or nvml == NVML_NO_PERMISSION:
        step = "join the group that owns /dev/nvidia* (often video)"
        return Unavailable(Status.NO_PERMISSION, "this user has no permission to open the GPUs", step)
    is_running = bool(host.pci_cards(NVIDIA, bound_to=("nvidia",)))
    if nvml == _NVML_NOT_LOADED and is_running:
        reason = "NVML finds no driver, as when /dev/nvidiactl is missing"
        return Unavailable(
            Status.NO_DRIVER, reason, "run nvidia-smi as root; start a container with --gpus all"
        )
    # Without NVML or a PCI bus, as on a Jetson, only libcuda's presence tells of a card.
    may_have_card = has_cards or is_running or (nvml is None and by_bus.status is Status.NO_DEVICE)
    if cuda in (None, 0, _NO_DEVICE) or not may_have_card:
        return None
    step = "run nvidia-smi"
    if host.system == "linux":
        step += ", and check that the nvidia_uvm module is loaded"
    return Unavailable(Status.FAILED, f"cuInit failed with error {cuda}", step)


def report_nvml_error(host: Host, status: int) -> None:
    """Say why NVML adds nothing to CUDA's devices."""
    if status == _NVML_MISMATCH:
        error = _mismatch(host)
        host.report(f"NVML's facts are missing: {error.reason}", error.next_step, is_fault=True)
    elif status == _NVML_NOT_LOADED and host.system != "windows":
        host.report(
            "NVML's facts are missing: it finds no driver though CUDA does, so libnvidia-ml.so.1 is a stub"
            " or belongs to another driver",
            REMOVE_STUB,
        )
    else:
        host.report(f"NVML's facts are missing: nvmlInit failed with error {status}", "run nvidia-smi")


def _mismatch(host: Host) -> Unavailable:
    version = module_version(host)
    restart = "reboot, or reload the nvidia modules," if host.system == "linux" else "reboot"
    return Unavailable(
        Status.NO_DRIVER,
        "driver/library version mismatch" + (f": the loaded kernel module is {version}" if version else ""),
        f"{restart} to finish the driver upgrade",
    )
