"""The variables that hide AMD GPUs. ROCr's filters first, and HIP's indexes what is left."""

import re
from collections.abc import Sequence

from sysdetect.plugin import Host

from ._device import CUDA_MASK, HIP_MASK, HIP_MASKS, RocmDevice
from ._gpu import NO_UUID, Gpu

_OPENCL_MASK = "GPU_DEVICE_ORDINAL"
_NVIDIA = 0x10DE
_QUOTED = r'(?s) *"(.*)" *'


def read_hip_mask(host: Host) -> tuple[str, str | None]:
    """Find the variable that HIP obeys, and its list. HIP reads CUDA's where its own is not set."""
    for name in HIP_MASKS:
        mask = host.getenv(name)
        if quoted := re.fullmatch(_QUOTED, mask or ""):
            mask = quoted[1] or None  # An empty value hides every GPU, but empty quotes count as unset.
        if mask is not None:
            return name, mask
    return HIP_MASK, None


def apply_hip_mask(mask: str | None, devices: Sequence[RocmDevice]) -> list[int]:
    """List the indices that a mask selects. It ends at an invalid item, and takes a UUID's first match."""
    if mask is None:
        return list(range(len(devices)))
    chosen = []
    for item in mask.split(","):
        is_uuid = item.startswith("GPU-")
        matches = [
            n
            for n, d in enumerate(devices)
            if item == str(n) or (is_uuid and (d.uuid or NO_UUID).startswith(item))
        ]
        if not matches:
            break
        chosen.append(matches[0])
    return list(dict.fromkeys(chosen))


def rocr_entries(nodes: Sequence[Gpu]) -> list[str]:
    """Find what selects each GPU in a new mask. Partitions may share a UUID, and some cards have none."""
    uuids = [node.device.uuid for node in nodes]
    return [uuid if uuid and uuids.count(uuid) == 1 else str(index) for index, uuid in enumerate(uuids)]


def entry_at(mask: str | None, ordinal: int) -> str:
    return dict(enumerate(dict.fromkeys(mask.split(",")) if mask else ())).get(ordinal, str(ordinal))


def later_masks(host: Host) -> dict[str, str]:
    """Name the variables that index what ROCr leaves, and so would pick wrongly after a new mask of its.

    HIP's always comes with ROCr's, as Ray refuses to find that alone.
    """
    has_nvidia = any(card.vendor_id == _NVIDIA for card in host.pci_cards())  # CUDA's mask will be set.
    needed = {
        HIP_MASK: True,
        CUDA_MASK: not has_nvidia and host.getenv(CUDA_MASK) is not None,
        _OPENCL_MASK: host.getenv(_OPENCL_MASK) is not None,
    }
    return {name: "{position}" for name, is_needed in needed.items() if is_needed}
