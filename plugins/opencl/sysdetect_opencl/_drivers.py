"""The drivers (ICDs) that are registered, found as the loaders find them."""

import glob
import os
import sys
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from typing import NamedTuple

from sysdetect import PciCard
from sysdetect.plugin import DependsOn, Host

_VENDORS_FOLDER = "/etc/OpenCL/vendors"
_NIXOS_FOLDER = f"/run/opengl-driver{_VENDORS_FOLDER}"


class _Maker(NamedTuple):
    in_driver_name: str
    masks: tuple[str, ...]
    how_to_get_driver: str


# By PCI vendor id.
_MAKERS = {
    0x10DE: _Maker(
        "nvidia", ("CUDA_VISIBLE_DEVICES",), f"write libnvidia-opencl.so.1 into {_VENDORS_FOLDER}/nvidia.icd"
    ),
    0x1002: _Maker(
        "amdocl", ("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"), "install ROCm's OpenCL runtime, or Mesa's"
    ),
    0x8086: _Maker("igdrcl", ("ZE_AFFINITY_MASK",), "install Intel's compute runtime (intel-opencl-icd)"),
}
MASKS = tuple(mask for maker in _MAKERS.values() for mask in maker.masks)


# fmt: off
_STEERING_PREFIXES = (
    "OCL", "OPENCL_", "CL_", "POCL_", "HWLOC_", "RUSTICL_", "MESA_", "CLVK_", "CUDA_", "NVIDIA_", "__NV",
    "HSA_", "ROCR_", "ROC_", "HIP_", "GPU_", "AMD_", "ZE_", "NEO", "IGC_",
)
# fmt: on
_DEVICE_FILES = ("/dev/nvidia*", "/dev/nvidia-caps/*", "/dev/kfd", "/dev/dri/*", "/dev/dxg", "/dev/mali*")


def registered_drivers(host: Host) -> list[str]:
    """Each driver's library, by name or path."""
    place = host.getenv("OCL_ICD_VENDORS") or host.getenv("OPENCL_VENDOR_PATH") or _VENDORS_FOLDER
    drivers = (host.getenv("OCL_ICD_FILENAMES") or "").split(":")
    if place.endswith(".icd"):
        is_bare = "/" not in place and host.exists(f"{_VENDORS_FOLDER}/{place}")
        drivers.append(_library_in(host, f"{_VENDORS_FOLDER}/{place}" if is_bare else os.path.abspath(place)))
    elif ".so" in os.path.basename(place):
        drivers.append(place)
    else:
        drivers += _libraries_in(host, os.path.abspath(place))
    if place == _VENDORS_FOLDER:
        drivers += _libraries_in(host, _NIXOS_FOLDER)
    if host.is_live and place == _VENDORS_FOLDER:
        drivers += _libraries_in(host, sys.prefix + _VENDORS_FOLDER)  # Where conda's loader looks.
    if host.is_live and (folder := _pyopencl_libraries()):
        # Drivers from wheels, such as pocl-binary-distribution, register inside pyopencl.
        drivers += [os.path.join(folder, library) for library in _libraries_in(host, folder)]
    return list(dict.fromkeys(filter(None, drivers)))


def find_loader(host: Host) -> str | None:
    """The system's loader, or else the one in pyopencl's wheel."""
    if loader := host.find_library("libOpenCL.so.1"):
        return loader
    folder = _pyopencl_libraries()
    return min(glob.glob(f"{glob.escape(folder)}/libOpenCL*.so*"), default=None) if folder else None


def depends_on(loader: str, driver: str) -> DependsOn:
    return DependsOn(
        libraries=(loader, driver),
        variables=_STEERING_PREFIXES,
        device_files=_DEVICE_FILES,
        keeps=("properties",),
    )


def cards_without_driver(host: Host, served_vendors: Collection[int | None]) -> Iterator[tuple[PciCard, str]]:
    """One card of each maker for which no driver is registered, and how to get one."""
    if host.system == "windows" and not host.is_live:  # No capture holds the registered drivers.
        return
    registered = " ".join(registered_drivers(host)).lower() if host.system != "windows" else ""
    # A card that its maker's kernel driver does not run has a finding of the core's.
    cards = host.pci_cards(bound_to=("nvidia", "amdgpu", "radeon", "i915", "xe"))
    for vendor_id, card in {card.vendor_id: card for card in reversed(cards)}.items():
        maker = _MAKERS.get(vendor_id or 0)
        if maker and vendor_id not in served_vendors and maker.in_driver_name not in registered:
            on_windows = f"install the {card.vendor} display driver, which brings one"
            yield card, on_windows if host.system == "windows" else maker.how_to_get_driver


def hiding_mask(host: Host, drivers: list[str]) -> str | None:
    """A variable that is set, and that a registered driver obeys for a card on the bus."""
    makers = [_MAKERS[card.vendor_id] for card in host.pci_cards() if card.vendor_id in _MAKERS]
    masks = [
        mask for maker in makers if maker.in_driver_name in " ".join(drivers).lower() for mask in maker.masks
    ]
    return next((mask for mask in masks if host.getenv(mask) is not None), None)


def _libraries_in(host: Host, folder: str) -> list[str]:
    return [_library_in(host, f"{folder}/{name}") for name in host.listdir(folder) if name.endswith(".icd")]


def _library_in(host: Host, icd_file: str) -> str:
    return (host.read(icd_file) or "").partition("\n")[0].strip()


def _pyopencl_libraries() -> str | None:
    """Find the wheel's libraries without importing pyopencl, which would cost more than the probe."""
    spec = find_spec("pyopencl")
    return os.path.join(os.path.dirname(spec.origin), ".libs") if spec and spec.origin else None
