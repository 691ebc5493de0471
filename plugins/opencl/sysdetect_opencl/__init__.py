"""OpenCL devices of every platform, and the step from one of them to a running kernel."""

from collections.abc import Iterator

from sysdetect import Finding
from sysdetect.plugin import Host, HwlocBackend, Plugin, hookimpl

from ._device import OpenCLDevice
from ._drivers import MASKS, cards_without_driver
from ._use import BuildError, build_options, build_program, open_queue, pick_device, to_pyopencl

__all__ = [
    "BuildError",
    "OpenCLDevice",
    "build_options",
    "build_program",
    "open_queue",
    "pick_device",
    "to_pyopencl",
]


@hookimpl
def sysdetect_plugin() -> Plugin:
    infos = {
        "GPUModel": "name",
        "GPUVendor": "vendor",
        "OpenCLDeviceType": "kind",
        "OpenCLPlatformName": "platform_name",
        "OpenCLPlatformDeviceIndex": "index_in_platform",
        "OpenCLComputeUnits": "compute_unit_count",
        "OpenCLGlobalMemorySize": "memory_size",
    }
    backend = HwlocBackend(name="opencl#d#", subtype="OpenCL", infos=infos)
    return Plugin(record=OpenCLDevice, id=3, masks=MASKS, hwloc=(backend,))


@hookimpl
def sysdetect_detect(host: Host) -> list[OpenCLDevice]:
    from ._detect import detect

    return detect(host)


@hookimpl
def sysdetect_diagnose(host: Host, devices: tuple[OpenCLDevice, ...]) -> Iterator[Finding]:
    for card, next_step in cards_without_driver(
        host, {device.vendor_id for device in devices if device.kind == "gpu"}
    ):
        place = f" at {card.pci_address}" if card.pci_address else ""
        yield Finding.note(
            "a GPU has no OpenCL driver registered",
            f"no registered driver serves the {card.vendor} card{place}",
            f"to use it through OpenCL, {next_step}",
        )
