"""Intel GPUs, through Level Zero."""

from sysdetect import PciCard, Status
from sysdetect.plugin import Claim, Explain, Host, HwlocBackend, LinkKind, Plugin, hookimpl, merged

from ._device import BUS_ORDER, CHECK_CARD, HIERARCHY, MASK, LevelZeroDevice

__all__ = ["LevelZeroDevice"]

_INTEL = 0x8086
_INTEGRATED_SLOT = "0000:00:02"
# The second serves the GPUs before Tiger Lake.
_DRIVERS = ("libze_intel_gpu.so.1", "libze_intel_gpu_legacy1.so.1")


@hookimpl
def sysdetect_plugin() -> Plugin:
    # Intel's NPUs are of another class.
    gpus = Claim(
        vendor_id=_INTEL, classes=(0x03,), kernel_drivers=("i915", "xe"), device_file="/dev/dri/renderD{}"
    )
    return Plugin(
        record=LevelZeroDevice,
        vendor="Intel",
        vendor_id=_INTEL,
        title="Level Zero",
        common=LevelZeroDevice(
            vendor="Intel", kind="gpu", runtime_id=6, runtime_name="level_zero", vendor_name="intel"
        ),
        # Most machines that have an integrated GPU never compute on it.
        claims=(merged(Claim(slot=_INTEGRATED_SLOT, is_optional=True), gpus), gpus),
        libraries={"linux": ("libze_loader.so.1",), "windows": ("ze_loader.dll",)},
        device_files=("/dev/dri/card*", "/dev/dxg"),
        masks=(MASK, HIERARCHY, BUS_ORDER),
        variables=("ZE_", "ZES_", "ZET_", "ZEX_", "ZEL_", "NEO", "OverrideDefaultFP64Settings"),
        links=(LinkKind(kind="xelink", name="Xe Link", symbol="XE"),),
        hwloc=(
            HwlocBackend(
                name="ze#",
                subtype="LevelZero",
                mask_names={MASK: "#"},
                infos={
                    "LevelZeroModel": "name",
                    "LevelZeroUUID": "uuid",
                    "LevelZeroSubdevices": "tile_count",
                    "LevelZeroNumSlices": "slice_count",
                    "LevelZeroNumSubslicesPerSlice": "subslices_per_slice",
                    "LevelZeroNumEUsPerSubslice": "eus_per_subslice",
                    "LevelZeroHBMSize": "memory_size",
                    "LevelZeroDDRSize": "memory_size",
                    "LevelZeroMemorySize": "memory_size",
                },
                matrix="XeLink",
            ),
        ),
        next_steps={
            Status.NO_DRIVER: "install the Level Zero loader and Intel's compute runtime (libze1 and"
            " libze-intel-gpu1); on Windows, update the Intel display driver",
            Status.NO_PERMISSION: "join the render group and log in again;"
            " start a container with --device /dev/dri",
            Status.FAILED: f"install a compute runtime that supports the card; {CHECK_CARD}",
        },
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[LevelZeroDevice]:
    if not (loader := host.find_library()):
        return []
    # The loader gives one error for no driver and for no card, so files must tell.
    if host.system == "linux":
        named = list(filter(None, (host.getenv("ZE_ENABLE_ALT_DRIVERS") or "").split(",")))
        host.find_library(*named or _DRIVERS)
    if not host.may_have_cards():
        return []
    from ._detect import detect

    return detect(host, loader)


@hookimpl
def sysdetect_describe_card(card: PciCard) -> LevelZeroDevice:
    is_integrated = card.pci_address.startswith(_INTEGRATED_SLOT) if card.pci_address else None
    return LevelZeroDevice(device_id=card.device_id, integrated=is_integrated, sources=("files",))


@hookimpl
def sysdetect_add_peaks(device: LevelZeroDevice, card: PciCard | None, explain: Explain) -> LevelZeroDevice:
    from ._peaks import add_peaks

    return add_peaks(device, card, explain)
