"""Vulkan's physical devices, through its loader."""

from sysdetect import Status
from sysdetect.plugin import Host, Plugin, Unavailable, hookimpl

from ._device import MemoryHeap, VulkanDevice

__all__ = ["MemoryHeap", "VulkanDevice"]

# VK_ERROR_INCOMPATIBLE_DRIVER from creating the instance; VK_ERROR_INITIALIZATION_FAILED or an empty list.
_ABSENCES = {-9: "no Vulkan driver is installed", **dict.fromkeys((-3, 0), "no Vulkan driver has a device")}
# Homebrew's folder is not among those that macOS searches.
_FOLDERS = {"macos": ("/opt/homebrew/lib",)}


@hookimpl
def sysdetect_plugin() -> Plugin:
    on_unix = ("libvulkan.so.1",)
    return Plugin(
        record=VulkanDevice,
        title="Vulkan",
        libraries={
            "linux": on_unix,
            "freebsd": on_unix,
            "windows": ("vulkan-1.dll",),
            "macos": ("libvulkan.1.dylib", "libMoltenVK.dylib"),
        },
        device_files=("/dev/dri/*", "/dev/nvidia*"),
        variables=("VK_", "MESA_", "DRI_", "RADV_", "AMD_", "__NV", "__VK", "XDG_CONFIG_", "XDG_DATA_"),
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[VulkanDevice]:
    library = host.find_library(folders=_FOLDERS.get(host.system, ()), is_needed=False)
    if library is None:
        reason = "there is no Vulkan loader" if host.is_live else "no driver is loaded under a sysroot"
        raise Unavailable(Status.NO_DEVICE, reason)
    from ._probe import ask

    probe = host.probe(ask, library)
    from ._answers import device_of

    answer = probe.result()
    if answer["devices"]:
        return list(map(device_of, answer["devices"]))
    status = answer["status"]
    if status in _ABSENCES:
        raise Unavailable(Status.NO_DEVICE, _ABSENCES[status])
    reason = f"{library} lacks Vulkan's functions" if status is None else f"Vulkan's error is {status}"
    raise Unavailable(Status.FAILED, reason, "run `VK_LOADER_DEBUG=error,warn vulkaninfo --summary`")
