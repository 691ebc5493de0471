"""A device's matrix rates, and the other peaks that Level Zero does not tell."""

import re
from typing import Any

from sysdetect import PciCard
from sysdetect.plugin import Explain, known, matrix_rates, merged

from ._device import LevelZeroDevice
from ._parts import BY_DEVICE_ID, PARTS, Architecture, Part


def add_peaks(device: LevelZeroDevice, card: PciCard | None, explain: Explain) -> LevelZeroDevice:
    label = device.product_name or device.name or "this GPU"
    device_id = device.device_id or (card.device_id if card else None) or 0
    peaks: dict[str, Any] = {}
    if part := _find_part(device.name or "", device_id):
        peaks, gap = _of_known_part(device, part), ""
    elif architecture := BY_DEVICE_ID.get(device_id):
        if device.compute_unit_count and device.max_clock:
            peaks = _rates(device, architecture, device.compute_unit_count, device.max_clock)
        gap = f"the driver does not give the EUs and the clock of {label}"
    else:
        gap = f"{label} has no matrix units, or is no known part"
    explain("peak_matrix_*", f"no matrix rate in this precision is published for {label}" if peaks else gap)
    explain("peak_memory_bandwidth", f"Level Zero does not report the memory bandwidth of {label}")
    return merged(device, LevelZeroDevice(**known(peaks)))


def _find_part(name: str, device_id: int) -> Part | None:
    by_name = (part for part in PARTS if re.search(rf"\b{part.name}\b", name))
    by_id = (part for part in PARTS if device_id in part.device_ids)
    return next(by_name, None) or next(by_id, None)


def _of_known_part(device: LevelZeroDevice, part: Part) -> dict[str, Any]:
    is_tile = device.partition is not None or device.tile_count == 1
    share_count = part.tile_count if is_tile else 1
    # Some sites' cards have fewer EUs than the data sheet's, which hwloc's XML tells only as three factors.
    in_slices = (device.slice_count or 0) * (device.subslices_per_slice or 0) * (device.eus_per_subslice or 0)
    of_sheet = part.eu_count // share_count
    units = device.compute_unit_count or min(in_slices or of_sheet, of_sheet)
    peaks = _rates(device, part.architecture, units, part.megahertz * 10**6)
    return peaks | {"peak_memory_bandwidth": (part.gigabytes_a_second or 0) * 10**9 // share_count}


def _rates(device: LevelZeroDevice, architecture: Architecture, units: int, clock: int) -> dict[str, Any]:
    cycles = units * (device.max_clock or clock)
    return {
        **matrix_rates(architecture.matrix, units, clock),
        "peak_fp32_rate": (architecture.fp32 or 0) * cycles,
        "peak_fp64_rate": (architecture.fp64 or 0) * cycles,
    }
