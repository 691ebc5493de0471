"""The makers' masks. Only Gaudi's and Tenstorrent's name what a file joins to a card."""

from collections.abc import Iterator, Sequence

from sysdetect.plugin import Host, merged

from ._device import NpuDevice

GAUDI_MASK, TENSTORRENT_MASK = "HABANA_VISIBLE_MODULES", "TT_VISIBLE_DEVICES"
MASKS = (GAUDI_MASK, TENSTORRENT_MASK)
_OF_THE_RUNTIME_ALONE = {
    "tpu": "TPU_VISIBLE_CHIPS",
    "neuron": "NEURON_RT_VISIBLE_CORES",
    "ascend": "ASCEND_RT_VISIBLE_DEVICES",
    "gaudi": GAUDI_MASK,
}


def apply_masks(host: Host, devices: Sequence[NpuDevice]) -> Iterator[NpuDevice]:
    """Give each device its entry, and hide those that a mask leaves out."""
    for device in devices:
        variable, entry, is_shown = None, None, True
        if device.module_id is not None:
            variable, entry, mask = GAUDI_MASK, str(device.module_id), host.getenv(GAUDI_MASK)
            is_shown = not mask or entry in map(str.strip, mask.split(","))
        elif device.family == "tenstorrent" and device.pci_address:
            variable, entry, mask = TENSTORRENT_MASK, device.pci_address, host.getenv(TENSTORRENT_MASK)
            is_shown = mask is None or any(
                _selects(word.strip(), device, devices) for word in mask.split(",")
            )
        elif (unread := _OF_THE_RUNTIME_ALONE.get(device.family or "")) and host.getenv(unread):
            host.report(
                f"{unread}={host.getenv(unread)!r} is not applied, as no file tells which chips it names",
                "ask the maker's runtime which of the listed chips it offers",
            )
        named = merged(device, NpuDevice(mask_names={variable: entry})) if variable and entry else device
        if is_shown:
            yield named
        else:
            host.add_hidden(named, variable)


def _selects(word: str, device: NpuDevice, devices: Sequence[NpuDevice]) -> bool:
    """A number is a position among the device files, and anything else a part of an address."""
    if not word.isdecimal():
        return bool({":", "."} & {*word}) and word.lower() in str(device.pci_address)
    files = [each.device_files for each in devices if each.family == "tenstorrent" and each.device_files]
    files.sort(key=lambda own: (len(own[0]), own))
    return any(own == device.device_files for position, own in enumerate(files) if str(position) == word)
