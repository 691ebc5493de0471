"""What the error codes of libcuda and NVML mean, and what to try."""

from sysdetect import Status
from sysdetect.plugin import Host, Unavailable

from ._device import CHECK_CARD, MASK, NVIDIA
from ._files import module_version
from ._libraries import REMOVE_STUB
from ._mask import repeats_an_entry

# CUresult and nvmlReturn_t.
_NO_DEVICE, _INVALID_DEVICE, _NOT_PERMITTED, _MISMATCH = 100, 101, 800, 803
NVML_NO_PERMISSION, _NVML_NOT_LOADED, _NVML_MISMATCH = 4, 9, 18
# Both libraries have this number for it.
_UNKNOWN_ERROR = 999
_RELOAD_UVM = (
    "if the machine has been suspended, end all CUDA programs and reload the module as root"
    " (rmmod nvidia_uvm; modprobe nvidia_uvm), or reboot"
)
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
    if cuda in (None, 0, _NO_DEVICE) and nvml not in (NVML_NO_PERMISSION, _NVML_NOT_LOADED, _UNKNOWN_ERROR):
        return None
    if host.denies("/dev/nvidiactl"):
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
    if nvml == _UNKNOWN_ERROR and cuda in (None, _NO_DEVICE) and is_running:
        reason = "NVML fails with error 999, as in a running container that has lost its GPUs"
        return Unavailable(Status.NO_DRIVER, reason, f"in a container, restart it; else {CHECK_CARD}")
    # Without NVML or a PCI bus, as on a Jetson, only libcuda's presence tells of a card.
    may_have_card = has_cards or is_running or (nvml is None and host.why_no_gpu().status is Status.NO_DEVICE)
    if cuda in (None, 0, _NO_DEVICE) or not may_have_card:
        return None
    return Unavailable(Status.FAILED, f"cuInit failed with error {cuda}", _step_after_failure(host, cuda))


def _step_after_failure(host: Host, status: int | None) -> str:
    if host.system != "linux":
        return "reboot" if status == _UNKNOWN_ERROR else "run nvidia-smi"
    step = "run nvidia-smi, and check that the nvidia_uvm module is loaded"
    # After a suspend both of those look fine.
    return f"{_RELOAD_UVM}; else {step}" if status == _UNKNOWN_ERROR else step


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
