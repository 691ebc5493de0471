"""The NPU in Rockchip's chips, under Rockchip's own driver and under the mainline kernel's."""

import re
from collections.abc import Iterator

from sysdetect.plugin import Host

from ._chips import ACCEL_CLASS, ACCEL_FILE
from ._device import NpuDevice
from ._files import Entry, class_entries

_DRIVERS = "/sys/bus/platform/drivers"
_OWN_DRIVER, _MAINLINE_DRIVER = "RKNPU", "rocket"
# Built without DRM, Rockchip's driver makes this file in place of a render node.
_MISC_FILE = "/dev/rknpu"
_CHIP = re.compile(r"rockchip,(r[kv]\d{4}[a-z]?)\b")
_CORE_COUNTS = {"RK3588": 3, "RK3576": 2, "RK3568": 1, "RK3566": 1, "RK3562": 1}


def find_rockchip_npus(host: Host) -> Iterator[NpuDevice]:
    for folder in _bound_devices(host, _OWN_DRIVER):
        nodes = [f"/dev/dri/renderD{number}" for number in host.numbered(f"{folder}/drm", "renderD")]
        yield _describe(host, _OWN_DRIVER, folder, nodes[0] if nodes else _MISC_FILE)
    # rocket binds each core as a device of its own, and offers them all through one file.
    entry = next((each for each in class_entries(host, ACCEL_CLASS) if is_rockets(host, each)), None)
    if entry:
        core = next(iter(_bound_devices(host, _MAINLINE_DRIVER)), f"{entry.folder}/device")
        yield _describe(host, _MAINLINE_DRIVER, core, ACCEL_FILE.format(entry.number))


def is_rockets(host: Host, entry: Entry) -> bool:
    """Its entry belongs to a made-up device, rknn, which has no driver."""
    parent = f"{entry.folder}/device"
    return host.link_name(parent) == "rknn" or host.link_name(f"{parent}/driver") == _MAINLINE_DRIVER


def _bound_devices(host: Host, driver: str) -> list[str]:
    folders = (f"{_DRIVERS}/{driver}/{name}" for name in host.listdir(f"{_DRIVERS}/{driver}"))
    return [folder for folder in folders if host.link_name(f"{folder}/driver") == driver]


def _describe(host: Host, driver: str, folder: str, device_file: str) -> NpuDevice:
    match = _CHIP.search(host.read(f"{folder}/uevent") or host.read(f"{folder}/of_node/compatible") or "")
    chip = match[1].upper() if match else None
    return NpuDevice(
        name=f"{chip or 'Rockchip'} NPU",
        vendor="Rockchip",
        family="rockchip",
        driver=driver,
        integrated=True,
        core_count=_CORE_COUNTS.get(chip or ""),
        device_files=(device_file,),
    )
