"""A device's matrix rates; and for a known part that no driver describes, its other peaks too."""

import re
from typing import Any

from sysdetect import PciCard
from sysdetect.plugin import Explain, known, matrix_rates, merged

from ._device import RocmDevice
from ._parts import EXPORT_DEVICE_IDS, EXPORT_NAME, PARTS, PER_CYCLE, SHARED_DEVICE_IDS, Part
from ._targets import TARGETS

# What may follow a part's name: a form factor, a virtual function, or pci.ids's bracket.
_SUFFIX = re.compile(r"( OAM| VF| HF|\])+$")
_CUS_OF_A_DIE = (38, 32)


def add_peaks(device: RocmDevice, card: PciCard | None, partition_count: int, explain: Explain) -> RocmDevice:
    label, target = device.product_name or device.name or "this GPU", device.gfx_target or ""
    device_id = device.device_id or (card.device_id if card else None)
    peaks: dict[str, Any] = {}
    if EXPORT_NAME in label or device_id in EXPORT_DEVICE_IDS:
        gap = f"{label} is an export part, for which AMD publishes no matrix rate"
    elif part := _find_part(device, device_id):
        peaks = _of_known_part(device, part, partition_count)
        gap = "the source does not report a partition's share of its card"
    elif target in PER_CYCLE:
        units, clock = device.compute_unit_count, device.max_clock
        peaks = matrix_rates(PER_CYCLE[target], units, clock) if units and clock else {}
        gap = f"the driver does not give the CUs and the clock of {label}"
    else:
        gap = f"{label} has no matrix units" if target in TARGETS else f"{label} is no known part"
    explain("peak_matrix_*", f"no matrix rate in this precision is published for {label}" if peaks else gap)
    return merged(device, RocmDevice(**peaks))


def _find_part(device: RocmDevice, device_id: int | None) -> Part | None:
    parts = [part for part in PARTS if device.gfx_target in (None, part.target)]
    # A name with a slash lists several parts.
    name = "" if "/" in (device.name or "") else _SUFFIX.sub("", device.name or "")
    by_name = (part for part in parts if name.endswith(part.name))
    by_id = (part for part in parts if device_id in part.device_ids)
    if device_id in SHARED_DEVICE_IDS:
        by_id = (part for part in by_id if part.cu_count == device.compute_unit_count)
    return next(by_name, None) or next(by_id, None)


def _of_known_part(device: RocmDevice, part: Part, partition_count: int) -> dict[str, Any]:
    share_count = 1 if device.partition is None else partition_count
    units = device.compute_unit_count or part.cu_count // share_count
    # Fewer partitions than dies may be only those of one job, out of more.
    if device.partition is not None and not device.compute_unit_count and units not in _CUS_OF_A_DIE:
        return {}
    clock, target = part.megahertz * 10**6, TARGETS[part.target]
    peaks = matrix_rates(PER_CYCLE[part.target], units, clock)
    if not device.gfx_target:
        peaks["peak_fp32_rate"] = target.fp32_rate * units * clock
        peaks["peak_fp64_rate"] = (target.fp64_rate or 0) * units * clock
        peaks["peak_memory_bandwidth"] = part.gigabytes_a_second * 10**9 // share_count
    return known(peaks)
