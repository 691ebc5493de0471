"""AMD GPUs, through the kernel's KFD topology and the HSA runtime."""

from collections.abc import Iterator

from sysdetect import Finding, PciCard, Status
from sysdetect.plugin import (
    Binary,
    Claim,
    Explain,
    GpuCode,
    Host,
    HwlocBackend,
    LinkKind,
    Plugin,
    hookimpl,
    merged,
)

from ._device import HIP_MASK, HIP_MASKS, PAPI_REPORT, ROCR_MASK, RocmDevice
from ._libraries import HIP_LIBRARIES, HSA_NAMES, find_hsa
from ._targets import DEVICE_IDS_WITHOUT_KFD

__all__ = ["RocmDevice"]

_AMD = 0x1002


@hookimpl
def sysdetect_plugin() -> Plugin:
    # Vega 10's own switch has the vendor id of AMD's processors.
    card = Claim(
        vendor_id=_AMD, classes=(0x03, 0x12), own_switches=2, switch_ids=((0x1022, 0x1470), (0x1022, 0x1471))
    )
    return Plugin(
        record=RocmDevice,
        id=2,
        vendor="AMD/ATI",
        vendor_id=_AMD,
        title="ROCm",
        common=RocmDevice(
            vendor="AMD", kind="gpu", supports_fp64=True, runtime_id=7, runtime_name="hsa", vendor_name="amd"
        ),
        claims=(
            # The first two are too old for ROCm.
            merged(Claim(bound_to="radeon", is_optional=True), card),
            merged(Claim(device_ids=DEVICE_IDS_WITHOUT_KFD, is_optional=True), card),
            merged(Claim(kernel_drivers=("amdgpu",), device_file="/dev/dri/renderD{}"), card),
        ),
        # On Linux the kernel alone lists the GPUs.
        libraries={"linux": (), "windows": HIP_LIBRARIES},
        device_files=("/dev/kfd", "/dev/dxg"),
        masks=(ROCR_MASK, *HIP_MASKS),
        variables=("HSA_", "ROCR_", "ROCM_", "ROC_", "HIP_", "GPU_", "AMD_"),
        links=(LinkKind(kind="xgmi", name="xGMI link", symbol="XG"),),
        hwloc=(
            HwlocBackend(
                name="rsmi#",
                subtype="RSMI",
                is_monitor=True,
                mask_names={ROCR_MASK: "#", HIP_MASK: "{position}"},
                infos={"GPUModel": "name", "AMDUUID": "uuid", "RSMIVRAMSize": "memory_size"},
                matrix="XGMI",
            ),
        ),
        next_steps={
            Status.NO_DRIVER: "install a ROCm release or display driver that supports it, if there is one",
            Status.NO_PERMISSION: "join the render group and log in again; ask the scheduler for a GPU;"
            " start a container with --device /dev/kfd --device /dev/dri",
            Status.FAILED: "`dmesg | grep -e amdgpu -e kfd` shows why KFD lacks it; load an amdgpu module"
            " that supports it, reset the card or reboot, and check that its slot has PCIe atomics",
        },
        papi_report=PAPI_REPORT,
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[RocmDevice]:
    if host.system == "windows":
        from . import _windows

        return _windows.detect(host)
    hsa = find_hsa(host)
    # The kernel's list is asked in any case, as a container may show it without the bus.
    if not (host.exists("/sys/class/kfd") or host.may_have_cards()) and host.is_live:
        return []
    from ._detect import detect

    return detect(host, hsa)


@hookimpl
def sysdetect_describe_card(card: PciCard) -> RocmDevice:
    return RocmDevice(device_id=card.device_id)


@hookimpl
def sysdetect_add_peaks(
    device: RocmDevice, card: PciCard | None, partition_count: int, explain: Explain
) -> RocmDevice:
    from ._peaks import add_peaks

    return add_peaks(device, card, partition_count, explain)


@hookimpl
def sysdetect_read_code(binary: Binary) -> GpuCode | None:
    if not (sections := binary.sections_named(".hip_fatbin")):
        return None
    from ._fit import read_code

    return read_code(sections)


@hookimpl
def sysdetect_started_devices() -> tuple[()] | None:
    from ctypes import c_uint16

    from sysdetect.driver import Library

    # Any call of HIP's would start it. HSA refuses to tell its version before that.
    if hsa := Library.if_loaded(*HSA_NAMES):
        return None if hsa.get("hsa_system_get_info", 0, c_uint16) is None else ()
    return () if Library.if_loaded(*HIP_LIBRARIES) else None


@hookimpl
def sysdetect_diagnose(host: Host, devices: tuple[RocmDevice, ...]) -> Iterator[Finding]:
    if devices and (version := host.getenv("HSA_OVERRIDE_GFX_VERSION")):
        yield Finding.note(
            "ROCm is set to treat the GPUs as another model",
            f"HSA_OVERRIDE_GFX_VERSION={version!r}, and device 0 is {devices[0].gfx_target}",
            "unset it if kernels crash or give wrong results",
        )
    if host.is_live and devices and devices[0].sources == ("kfd",):
        yield Finding.note(
            "no ROCm runtime lists the GPUs",
            "the GPUs are known from the kernel alone, without product names and launch limits",
            "install ROCm to compute on them, or point ROCM_PATH at it",
        )
