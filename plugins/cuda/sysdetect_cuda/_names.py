"""What the driver's texts are worth, and what a name tells."""

import re

from ._device import CudaDevice

# Jetson's NVML has no query for this, so NVIDIA's own container tools go by the first two names.
_INTEGRATED = r"\(nvgpu\)|\bNVIDIA (Thor|GB10)\b"


def readable(text: str | None) -> str | None:
    """Drop bytes that are not text, with which some drivers fill the buffer while they report success."""
    return text if text and text.isprintable() and "\N{REPLACEMENT CHARACTER}" not in text else None


def names_an_integrated_gpu(name: str | None) -> bool:
    return bool(name and re.search(_INTEGRATED, name))


def is_slice(device: CudaDevice) -> bool:
    return bool(device.mig_enabled) or " MIG " in (device.name or "")
