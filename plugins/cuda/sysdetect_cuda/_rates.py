"""A device's architecture, cores and peak rates, as far as they follow from its facts."""

import re

from sysdetect.plugin import Host, known, merged

from ._architectures import ARCHITECTURES
from ._device import CudaDevice

# Export parts share this capability with the H100, and have a small fraction of its FP64 rate.
_HOPPER = (9, 0)
_FULL_HOPPER = r"\bG?H[12]00\b"
_CUT_HOPPER = r"\b(H20|H800)\b"


def with_rates(host: Host, device: CudaDevice, told_ratio: int | None) -> CudaDevice:
    # The memory clock of an integrated GPU is not half of its data rate.
    bits = 0 if device.integrated else 2 * (device.memory_clock or 0) * (device.memory_bus_width or 0)
    return merged(
        device,
        known(_arithmetic(host, device, told_ratio or 0)),
        CudaDevice(peak_memory_bandwidth=bits // 8 or None),
    )


def _arithmetic(host: Host, device: CudaDevice, told_ratio: int) -> CudaDevice:
    if not (capability := device.compute_capability):
        return CudaDevice()
    architecture = ARCHITECTURES.get(capability)
    if architecture is None or architecture.fp32_units is None:
        problem = f"cores and peak rates are unknown for compute capability {capability[0]}.{capability[1]}"
        host.report(problem, "upgrade sysdetect from its repository-cuda", explains="core_count peak_fp*")
        return CudaDevice(architecture=architecture.name if architecture else None)
    cores = (device.compute_unit_count or 0) * architecture.fp32_units
    fp32_rate = 2 * cores * (device.max_clock or 0)
    ratio = fp64_ratio_of(capability, device.name or "", told_ratio)
    label = device.name or "a GPU"
    if not device.max_clock:
        problem = f"the top clock and peak rates of {label} are unknown, as CUDA did not give its rated clock"
        host.report(problem, "see its data sheet", explains="max_clock peak_fp*")
    elif ratio is None:
        problem = f"the FP64 rate of {label} is unknown, as CUDA gave no credible FP32 to FP64 ratio"
        host.report(problem, "see its data sheet", explains="peak_fp64_rate")
    return CudaDevice(
        architecture=architecture.name,
        core_count=cores,
        peak_fp32_rate=fp32_rate,
        peak_fp64_rate=ratio and fp32_rate // ratio,
    )


def fp64_ratio_of(capability: tuple[int, int], name: str, told: int = 0) -> int | None:
    """Decide how many times slower FP64 is than FP32. `told` is the driver's figure."""
    _, fp32_units, fp64_units = ARCHITECTURES[capability]
    by_design = fp32_units // fp64_units if fp32_units and fp64_units else None
    if told > (by_design or 0):  # A part can be slower than its design, but never faster.
        return told
    if capability != _HOPPER:
        return by_design
    is_full = not re.search(_CUT_HOPPER, name) if told > 0 else re.search(_FULL_HOPPER, name)
    return by_design if is_full else None
