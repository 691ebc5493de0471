"""A device's matrix rates; and for a known part that no driver describes, its other peaks too."""

import re
from collections.abc import Mapping
from typing import Any

from sysdetect import PciCard
from sysdetect.plugin import Explain, known, matrix_rates, merged

from ._architectures import ARCHITECTURES
from ._device import CudaDevice
from ._names import is_slice
from ._parts import BY_CAPABILITY, EXCEPTIONS, OF_GEFORCE, PARTS, Part
from ._rates import fp64_ratio_of

_FIRST_WITH_TENSOR_CORES = (7, 0)
_RATES = "peak_matrix_*"


def add_peaks(device: CudaDevice, card: PciCard | None, explain: Explain) -> CudaDevice:
    label = device.product_name or device.name or "this GPU"
    if part := _find_part(device, card):
        peaks = _of_known_part(device, part)
        gap = "the source does not report the SMs of a MIG slice"
    elif per_cycle := _per_cycle_by_architecture(device):
        units, clock = device.compute_unit_count, device.max_clock
        peaks = matrix_rates(per_cycle, units, clock) if units and clock else {}
        gap = f"the driver does not give the SMs and the rated clock of {label}"
    elif device.compute_capability and device.compute_capability < _FIRST_WITH_TENSOR_CORES:
        peaks, gap = {}, f"{label} has no tensor cores"
    else:
        peaks, gap = {}, f"{label} is no known part, and its architecture does not settle its matrix rates"
    explain(_RATES, f"no matrix rate in this precision is published for {label}" if peaks else gap)
    return merged(device, CudaDevice(**peaks))


def _find_part(device: CudaDevice, card: PciCard | None) -> Part | None:
    """Go by the driver's name. A device id may be shared by variants, so it serves only without that."""
    name = (device.name or "").removeprefix("NVIDIA ").partition(" MIG ")[0]
    if part := next((part for part in PARTS if name in part.names), None):
        return part
    if card and (device.name in (None, "Unknown", card.name, card.product_name) or "[" in name):
        return next((part for part in PARTS if card.device_id in part.device_ids), None)
    return None


def _of_known_part(device: CudaDevice, part: Part) -> dict[str, Any]:
    is_whole = not is_slice(device) and device.partition is None
    units = device.compute_unit_count or (part.sm_count if is_whole else None)
    if not units:
        return {}
    top_clock = (part.top_megahertz or part.megahertz) * 10**6
    peaks = matrix_rates(part.per_cycle, units, part.megahertz * 10**6)
    peaks["peak_matrix_fp64_rate"] = part.per_cycle.get("fp64", 0) * units * top_clock
    if not device.compute_capability:
        peaks["peak_fp32_rate"] = 2 * (ARCHITECTURES[part.capability].fp32_units or 0) * units * top_clock
        ratio = fp64_ratio_of(part.capability, part.names[0])
        peaks["peak_fp64_rate"] = ratio and peaks["peak_fp32_rate"] // ratio
        if is_whole and units == part.sm_count:
            peaks["peak_memory_bandwidth"] = (part.gigabytes_a_second or 0) * 10**9
    return known(peaks)


def _per_cycle_by_architecture(device: CudaDevice) -> Mapping[str, int] | None:
    name = device.name or ""
    if not device.compute_capability or re.search(EXCEPTIONS, name):
        return None
    # A GeForce GTX or MX may share a capability with the RTX cards, and lack their tensor cores.
    return (OF_GEFORCE if "GeForce RTX" in name else BY_CAPABILITY).get(device.compute_capability)
