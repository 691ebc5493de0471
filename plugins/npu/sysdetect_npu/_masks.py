"""The makers' masks. Only Gaudi's and Tenstorrent's name what a file joins to a card."""

from collections.abc import Sequence
from math import ceil

from sysdetect import Status
from sysdetect.plugin import Host, Unavailable, merged, parse_cpu_list

from ._device import NpuDevice, any_of

_GAUDI_MASK, _TENSTORRENT_MASK = "HABANA_VISIBLE_MODULES", "TT_VISIBLE_DEVICES"
_NEURON_COUNT = "NEURON_RT_NUM_CORES"
# Each family's masks, of which the first that is set holds.
_MASKS_BY_FAMILY = {
    "gaudi": (_GAUDI_MASK,),
    "tenstorrent": (_TENSTORRENT_MASK,),
    "tpu": ("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES"),
    "neuron": ("NEURON_RT_VISIBLE_CORES", _NEURON_COUNT),
    "ascend": ("ASCEND_RT_VISIBLE_DEVICES",),
}
MASKS = tuple(mask for masks in _MASKS_BY_FAMILY.values() for mask in masks)


def apply_masks(host: Host, devices: Sequence[NpuDevice]) -> list[NpuDevice]:
    """Give each device its entry, and hide those that a mask leaves out. Takes them in the bus's order."""
    offered = []
    for family in dict.fromkeys(device.family for device in devices):
        chips = [device for device in devices if device.family == family]
        if family == "tenstorrent" and all(chip.pci_address for chip in chips):
            offered += _apply_tenstorrent_mask(host, chips)
        elif family == "gaudi" and any(chip.module_id is not None for chip in chips):
            offered += _apply_gaudi_mask(host, chips)
        elif mask := next(filter(host.getenv, _MASKS_BY_FAMILY.get(family or "", ())), None):
            offered += _apply_by_count(host, chips, mask)
        else:
            offered += chips
    return sorted(offered, key=lambda device: device.pci_address or "~")


def _apply_tenstorrent_mask(host: Host, chips: list[NpuDevice]) -> list[NpuDevice]:
    """A number is a position in the bus's order, and anything else a part of an address."""
    mask, offered = host.getenv(_TENSTORRENT_MASK), []
    words = [word.strip().lower() for word in (mask or "").split(",")]
    parts = [word for word in words if ":" in word or "." in word]
    for position, chip in enumerate(chips):
        address = str(chip.pci_address)
        named = merged(chip, NpuDevice(mask_names={_TENSTORRENT_MASK: address}))
        if mask is None or str(position) in words or any(part in address for part in parts):
            offered.append(named)
        else:
            host.add_hidden(named, _TENSTORRENT_MASK)
    return offered


def _apply_gaudi_mask(host: Host, chips: list[NpuDevice]) -> list[NpuDevice]:
    mask, offered = host.getenv(_GAUDI_MASK), []
    # An entry that no chip is known by may name one whose module id cannot be read.
    unclaimed = {entry.strip() for entry in (mask or "").split(",")} - {str(c.module_id) for c in chips}
    for chip in chips:
        if chip.module_id is None:
            named, is_shown = chip, bool(unclaimed)
        else:
            named = merged(chip, NpuDevice(mask_names={_GAUDI_MASK: str(chip.module_id)}))
            is_shown = str(chip.module_id) in map(str.strip, (mask or "").split(","))
        if is_shown or not mask:
            offered.append(named)
        else:
            host.add_hidden(named, _GAUDI_MASK)
    return offered


def _apply_by_count(host: Host, chips: list[NpuDevice], mask: str) -> list[NpuDevice]:
    """Offer as many chips as a mask names, where only the maker's runtime knows which they are."""
    value = host.getenv(mask) or ""
    try:
        count = _count_chips(mask, value, chips)
    except ValueError:
        reason = f"nothing shows how many of the {len(chips)} {chips[0].family} chips {mask}={value!r} leaves"
        raise Unavailable(Status.FAILED, reason, f"unset {mask}, or ask the vendor's runtime") from None
    if count == len(chips):
        return chips
    anonymous = any_of(chips)
    for _ in chips[count:]:
        host.add_hidden(anonymous, mask)
    return [anonymous] * count


def _count_chips(mask: str, value: str, chips: list[NpuDevice]) -> int:
    """Raises ValueError if the mask cannot be read, or counts cores and a chip's are unknown."""
    units_per_chip = chips[0].logical_core_count if chips[0].family == "neuron" else 1
    if not units_per_chip:
        raise ValueError(mask)
    if mask == _NEURON_COUNT:
        if int(value) < 0:
            raise ValueError(mask)
        return min(ceil(int(value) / units_per_chip), len(chips)) or len(chips)  # 0 asks for all.
    named = {unit // units_per_chip for unit in parse_cpu_list(value.replace(" ", ""))}
    return len(named.intersection(range(len(chips))))
