"""The core API says which devices the caller gets, and Sysman adds to them."""

from collections.abc import Sequence
from typing import Any

from sysdetect import Status
from sysdetect.plugin import Host, Probe, Unavailable, merged

from ._answers import Answer, Gpu, gpus_in, tile_of
from ._device import BUS_ORDER, CHECK_CARD, HIERARCHY, MASK, LevelZeroDevice
from ._mask import entry_for, hidden_by_mask, hides_nothing, is_list_of_indices
from ._probe import ask_core, ask_sysman
from ._sysman import with_sysman

# ze_result_t.
_NO_PERMISSION, _NO_DEPENDENCY, _UNINITIALIZED = 0x70010000, 0x70020000, 0x78000001


def detect(host: Host, loader: str) -> list[LevelZeroDevice]:
    mask, probe = host.getenv(MASK), host.probe(ask_core, loader)
    unmasked_probe = None if hides_nothing(mask) else host.probe_unmasked(ask_core, loader)
    answer = _result(host, probe, mask)
    is_bus_order = host.getenv(BUS_ORDER) == "1"
    gpus = unmasked = gpus_in(answer, is_bus_order=is_bus_order)
    if not hides_nothing(mask):
        whole = host.result_of(unmasked_probe, f"what {MASK} hides is unknown")
        unmasked = gpus_in(whole, is_bus_order=is_bus_order) if whole else []
    # A device that does not answer cannot be told from a hidden one.
    hidden = list(hidden_by_mask(gpus, unmasked)) if all(gpu.has_answered for gpu in gpus) else []
    if not (gpus or hidden):
        _raise_own_error(host, answer)
    if any(gpu.has_answered and not gpu.device.compute_unit_count for gpu in gpus):
        host.report(
            "the driver does not count the EUs, so rates are unknown",
            "upgrade the compute runtime",
            explains="compute_unit_count peak_fp*",
        )
    cards = _sysman_cards(host, loader, [*gpus, *hidden])
    for gpu in hidden:
        host.add_hidden(with_sysman(_place_in_mask(gpu, unmasked), cards), MASK)
    return [with_sysman(_place_in_mask(gpu, unmasked, gpus), cards) for gpu in gpus]


def _result(host: Host, probe: "Probe[dict[str, Any]]", mask: str | None) -> Answer:
    try:
        return probe.result()
    except Unavailable as error:
        # A loader that does not load is no fault where there is nothing to compute on.
        if error.status is Status.NO_DRIVER and (why := host.why_no_gpu()).status is Status.NO_DEVICE:
            host.report(error.reason, error.next_step)
            raise why from None
        if error.status is not Status.FAILED or hides_nothing(mask) or is_list_of_indices(mask or ""):
            raise
        reason = f"{MASK}={mask!r} is no list of indices, which ends any Level Zero program: {error.reason}"
        raise Unavailable(Status.FAILED, reason, "name devices by their indices, such as 0,1") from None


def _raise_own_error(host: Host, answer: Answer) -> None:
    """Raise what zeInit says, if it says more than that there is no GPU."""
    status = answer["status"]
    if any(driver["devices"] is None for driver in answer["drivers"]):
        raise Unavailable(Status.FAILED, "Level Zero starts, but no GPU answers", CHECK_CARD)
    if status == _NO_PERMISSION:
        raise Unavailable(Status.NO_PERMISSION, "this process cannot open the GPUs", "join the render group")
    if status == _NO_DEPENDENCY:
        # An integrated GPU alone need not be served.
        if not (host.pci_cards(0x8086) and host.why_no_gpu().status is Status.NO_DEVICE):
            reason = f"Intel's driver lacks something that it depends on (error {status:#x})"
            raise Unavailable(
                Status.NO_DRIVER, reason, "reinstall the compute runtime; right after a boot, retry"
            )
    elif status not in (None, 0, _UNINITIALIZED):
        raise Unavailable(Status.FAILED, f"zeInit failed with error {status:#x}", CHECK_CARD)


def _sysman_cards(host: Host, loader: str, gpus: Sequence[Gpu]) -> Sequence[Answer]:
    """Ask Sysman, in a process of its own. An integrated GPU has neither links nor memory of its own."""
    if all(gpu.device.integrated or not gpu.has_answered for gpu in gpus):
        return ()
    # Loaders and drivers without zesInit take the variable, and then need whole cards.
    for old_way in (None, "1"):
        variables = {"ZES_ENABLE_SYSMAN": old_way, MASK: None, HIERARCHY: "COMPOSITE"}
        probe = host.probe(ask_sysman, loader, environment=variables)
        if (cards := host.result_of(probe, "Sysman's facts are missing", is_fault=True)) != []:
            return cards or ()
    return ()


def _place_in_mask(gpu: Gpu, unmasked: Sequence[Gpu], visible: Sequence[Gpu] = ()) -> LevelZeroDevice:
    entry, tile = entry_for(gpu, unmasked), tile_of(gpu, unmasked or visible)
    tiles = [own for part in gpu.tiles if (own := entry_for(part, unmasked))] if entry else []
    place = LevelZeroDevice(
        partition=tile,
        mask_names={MASK: entry} if entry else None,
        tile_mask_names=tuple(tiles) if len(tiles) == len(gpu.tiles) > 1 else None,
        sources=("core",),
    )
    return merged(gpu.device, place)
