"""TPUs, Trainium, Gaudi, Ascend, Tenstorrent, Hailo and laptops' NPUs, from Linux's files alone."""

from collections.abc import Iterator

from sysdetect import Finding, Status
from sysdetect.plugin import Claim, Host, Plugin, hookimpl

from ._chips import FAMILIES
from ._detect import detect
from ._device import NpuDevice
from ._masks import MASKS

__all__ = ["NpuDevice"]


@hookimpl
def sysdetect_plugin() -> Plugin:
    return Plugin(
        record=NpuDevice,
        title="sysdetect-npu",
        noun="NPU",
        common=NpuDevice(kind="other"),
        claims=tuple(
            Claim(
                vendor_id=family.vendor_id,
                device_ids=tuple(family.chips),
                classes=family.pci_classes,
                vendor=family.vendor,
                kernel_drivers=family.drivers,
                device_file=family.device_file,
            )
            for family in FAMILIES
        ),
        libraries={"linux": ()},
        masks=MASKS,
        has_runtime_order=False,
        next_steps={
            Status.NO_PERMISSION: "join the group that owns its device file (often render), or ask the"
            " scheduler or container for the device"
        },
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[NpuDevice]:
    return detect(host)


@hookimpl
def sysdetect_diagnose(devices: tuple[NpuDevice, ...]) -> Iterator[Finding]:
    for device in devices:
        if device.available is False:
            yield Finding.fault(
                "an NPU refuses programs",
                f"the driver says that the {device.name} at {device.pci_address} is {device.state!r}",
                "dmesg shows why; the card may need a reset",
            )
