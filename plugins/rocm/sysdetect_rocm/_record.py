"""The record that follows from what the sources say of a GPU."""

import re

from sysdetect.plugin import Host, known, merged

from ._device import RocmDevice
from ._gpu import Gpu
from ._partitions import Peers, find_place
from ._targets import APU_DEVICE_IDS, TARGETS

_DEVICES = "/sys/bus/pci/devices"
_TARGET = re.compile(r"gfx(\d{1,2})([0-9a-f])[0-9a-f]")


def to_device(host: Host, gpu: Gpu, peers: Peers) -> RocmDevice:
    device = merged(gpu.device, RocmDevice(driver_version=host.read("/sys/module/amdgpu/version")))
    derived = from_target(device)
    if gpu.location is None or gpu.domain is None:
        return merged(
            device, derived, RocmDevice(name=device.gfx_target, peak_memory_bandwidth=peak_bandwidth(device))
        )
    place = find_place(host, gpu, derived.compute_capability, peers)
    address, bandwidth = str(place.address), peak_bandwidth(device)
    device = merged(device, derived, _from_sysfs(host, address))
    # The files count a whole card's VRAM.
    is_whole = place.partition is None and not device.integrated
    used = host.parse(f"{_DEVICES}/{address}/mem_info_vram_used", int) if is_whole else None
    if bandwidth and not place.part_count:
        host.report(
            "a partition's share of the memory bandwidth is unknown, as not all of its card is in sight",
            "detect outside the container or job to learn it",
            explains="peak_memory_bandwidth",
        )
    of_card = RocmDevice(
        name=device.gfx_target,
        product_name=host.product_name(address) if device.name in (None, device.gfx_target) else None,
        pci_address=address,
        partition=place.partition,
        papi_uid=gpu.domain << 32 | gpu.location,
        free_memory=max(device.vram_size - used, 0) if device.vram_size and used is not None else None,
        # Each partition repeats its whole card's bus width.
        peak_memory_bandwidth=bandwidth // place.part_count if bandwidth and place.part_count else None,
    )
    return merged(device, of_card)


def _from_sysfs(host: Host, address: str) -> RocmDevice:
    folder = f"{_DEVICES}/{address}"
    # Asking a sleeping card for its limit would wake it, or fail.
    is_awake = host.read(f"{folder}/power/runtime_status") != "suspended"
    monitors = host.numbered(f"{folder}/hwmon", "hwmon") if is_awake else []
    microwatts = host.parse(f"{folder}/hwmon/hwmon{monitors[-1]}/power1_cap", int) if monitors else None
    told = RocmDevice(
        name=(product_name := host.read(f"{folder}/product_name")),
        product_name=product_name,
        vram_size=host.parse(f"{folder}/mem_info_vram_total", int),
        gtt_size=host.parse(f"{folder}/mem_info_gtt_total", int),
        power_limit=(microwatts or 0) / 10**6,
    )
    return known(told)


def from_target(device: RocmDevice) -> RocmDevice:
    """Derive the capability, the architecture and the peak rates from a device's gfx target."""
    match = _TARGET.fullmatch(device.gfx_target or "")
    capability = (int(match[1]), int(match[2], 16)) if match else None
    if not (target := TARGETS.get(device.gfx_target or "")):
        return RocmDevice(compute_capability=capability, compiler_target=device.gfx_target)
    cycles = (device.compute_unit_count or 0) * (device.max_clock or 0)
    return RocmDevice(
        compute_capability=capability,
        compiler_target=device.gfx_target,
        architecture=target.architecture,
        integrated=target.is_apu or device.device_id in APU_DEVICE_IDS,
        peak_fp32_rate=cycles * target.fp32_rate or None,
        peak_fp64_rate=cycles * (target.fp64_rate or 0) or None,
    )


def peak_bandwidth(device: RocmDevice) -> int | None:
    """Compute the memory bandwidth of a device's whole card."""
    factor = TARGETS[device.gfx_target].memory_factor if device.gfx_target in TARGETS else None
    return (device.memory_clock or 0) * (device.memory_bus_width or 0) * (factor or 0) // 8 or None
