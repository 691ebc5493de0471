"""NVIDIA GPUs, through the CUDA driver and NVML."""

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
    PciAddress,
    Plugin,
    hookimpl,
)

from ._device import CHECK_CARD, MASK, NVIDIA, PAPI_REPORT, CudaDevice
from ._libraries import Answer, ask_libraries

__all__ = ["CudaDevice"]


@hookimpl
def sysdetect_plugin() -> Plugin:
    return Plugin(
        record=CudaDevice,
        id=1,
        vendor="NVIDIA",
        vendor_id=NVIDIA,
        title="CUDA",
        common=CudaDevice(
            vendor="NVIDIA", kind="gpu", runtime_id=1, runtime_name="cuda", vendor_name="nvidia"
        ),
        claims=(
            Claim(vendor_id=NVIDIA, classes=(0x03,), kernel_drivers=("nvidia",), device_file="/dev/nvidia{}"),
        ),
        libraries={"linux": ("libcuda.so.1",), "freebsd": ("libcuda.so.1",), "windows": ("nvcuda.dll",)},
        # The last two are WSL's and a Jetson's.
        device_files=("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-caps/*", "/dev/dxg", "/dev/nvmap"),
        masks=(MASK, "CUDA_DEVICE_ORDER"),
        variables=("CUDA_", "NVIDIA_", "NVML_", "__NV"),
        links=(LinkKind(kind="nvlink", name="NVLink", symbol="NV", switches="NVSwitches"),),
        hwloc=(
            HwlocBackend(
                name="cuda#",
                subtype="CUDA",
                mask_names={MASK: "#"},
                infos={
                    "GPUModel": "name",
                    "CUDAGlobalMemorySize": "memory_size",
                    "CUDAMultiProcessors": "compute_unit_count",
                },
            ),
            HwlocBackend(
                name="nvml#",
                subtype="NVML",
                is_monitor=True,
                mask_names={MASK: "#"},
                infos={"GPUModel": "name", "NVIDIAUUID": "uuid"},
                matrix="NVLink",
            ),
        ),
        next_steps={
            Status.NO_DRIVER: "install the driver's libraries; start a container with --gpus all",
            Status.NO_PERMISSION: "request a GPU from the scheduler, start a container with --gpus all,"
            " or join the group that owns /dev/nvidia* (often video)",
            Status.FAILED: CHECK_CARD,
        },
        papi_report=PAPI_REPORT,
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[CudaDevice]:
    answers = ask_libraries(host)
    if host.is_live and all(answer == Answer() for answer in answers):
        return []
    from ._detect import detect

    return detect(host, *answers)


@hookimpl
def sysdetect_describe_card(host: Host, card: PciCard) -> CudaDevice:
    from ._files import describe_card

    return describe_card(host, card.pci_address, card)


@hookimpl
def sysdetect_add_peaks(device: CudaDevice, card: PciCard | None, explain: Explain) -> CudaDevice:
    from ._peaks import add_peaks

    return add_peaks(device, card, explain)


@hookimpl
def sysdetect_read_code(binary: Binary) -> GpuCode | None:
    from ._fit import read_code

    return read_code(binary)


@hookimpl
def sysdetect_started_devices() -> list[str] | None:
    from ._probe import started_bus_ids

    return [str(PciAddress.parse(bus_id)) for bus_id in started_bus_ids()] or None


@hookimpl
def sysdetect_diagnose(devices: tuple[CudaDevice, ...]) -> Iterator[Finding]:
    for index, device in enumerate(devices):
        if device.compute_mode == "prohibited":
            yield Finding.note(
                "a GPU refuses all CUDA programs",
                f"the compute mode of device {index} is prohibited",
                "as root, run `nvidia-smi --compute-mode=DEFAULT`",
            )
