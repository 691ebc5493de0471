"""CUDA says which devices the caller gets, and NVML adds to them. Either alone lists devices."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from sysdetect import Status
from sysdetect.plugin import Host, Unavailable, merged

from ._answers import Card, as_slice_of, fp64_ratio, from_cuda, from_nvml, has_answered
from ._device import CHECK_CARD, MASK, CudaDevice
from ._errors import NVML_NO_PERMISSION, error_of, report_nvml_error
from ._files import card_files, cards_in_files, drop_closed_cards, module_version, with_slice_files
from ._libraries import Answer
from ._links import links_of
from ._mask import apply_mask, is_uuid, mask_entries
from ._names import is_slice, readable
from ._rates import with_rates


def detect(host: Host, cuda: Answer, unmasked: Answer, nvml: Answer) -> list[CudaDevice]:
    mask = host.getenv(MASK)
    cards = (
        _nvml_cards(host, nvml)
        if host.is_live
        else list(map(Card, drop_closed_cards(host, cards_in_files(host))))
    )
    _report_silent_library(host, cuda, nvml, mask, cards)
    common = _read_versions(host, cuda, nvml)

    def complete(device: CudaDevice, ratio: int | None = None) -> CudaDevice:
        return _add_derived_facts(host, merged(device, common), ratio)

    def of_cuda(answer: Answer) -> list[CudaDevice]:
        return [complete(_join_with_nvml(told, cards), fp64_ratio(told)) for told in answer.devices]

    devices = list(map(complete, apply_mask(mask, cards))) if cuda.status is None else of_cuda(cuda)
    error = None if any(map(has_answered, devices)) else error_of(host, cuda.status, nvml.status, bool(cards))
    if error:
        raise error
    # CUDA tells more of a hidden card than NVML, but offers only one MIG slice.
    whole_machine = {_identity(device): device for device in of_cuda(unmasked) if has_answered(device)}
    cards = cards or list(map(Card, whole_machine.values()))
    offered = set(map(_identity, devices))
    left_out = [d for d in apply_mask(None, cards) if has_answered(d) and _identity(d) not in offered]
    _account_for(host, [whole_machine.get(_identity(d)) or complete(d) for d in left_out], cards, devices)
    entries = mask_entries(mask, devices, is_cudas_order=cuda.status is not None)
    return [
        merged(device, CudaDevice(mask_names={MASK: entry} if entry else None))
        for device, entry in zip(devices, entries, strict=True)
    ]


def _report_silent_library(
    host: Host, cuda: Answer, nvml: Answer, mask: str | None, cards: list[Card]
) -> None:
    """Report that only one of the two libraries answered."""
    if host.is_live and cuda.status is None and any(map(has_answered, apply_mask(mask, cards))):
        problem = "no libcuda answered, so devices are in NVML's order and CUDA's limits are unknown"
        host.report(problem, "install the driver's compute libraries")
    elif cuda.devices and nvml.status:
        report_nvml_error(host, nvml.status)


def _read_versions(host: Host, cuda: Answer, nvml: Answer) -> CudaDevice:
    version = cuda.version or nvml.version
    return CudaDevice(
        driver_version=readable(nvml.driver_version) or module_version(host),
        cuda_version=f"{version // 1000}.{version % 1000 // 10}" if version else None,
    )


def _nvml_cards(host: Host, nvml: Answer) -> list[Card]:
    cards = []
    for index, card in enumerate(nvml.devices):
        if card["status"] == 0:
            more = merged(CudaDevice(nvml_index=index), links_of(host, card, nvml.devices))
            whole, slices = from_nvml(card, more)
            told = zip(slices, card["slices"].values(), strict=True)
            cards.append(Card(whole, [with_slice_files(host, s, card["minor"], a) for s, a in told]))
        elif card["status"] == NVML_NO_PERMISSION:
            host.add_hidden(CudaDevice())
        else:
            host.add_lost(f"NVML cannot open its GPU {index}", f"error {card['status']}")
            cards.append(Card(CudaDevice(nvml_index=index, available=False)))  # It keeps its place in a mask.
    return cards


def _join_with_nvml(answer: Mapping[str, Any] | None, cards: Sequence[Card]) -> CudaDevice:
    """Add NVML's facts to CUDA's. A device that does not answer keeps its place among the ordinals."""
    if not answer or not has_answered(device := from_cuda(answer)):
        return CudaDevice(available=False, sources=("cuda",))
    # The libraries number cards differently, and CUDA's UUID does not say whether it is a slice's.
    every = (twin for card in cards for twin in (card.whole, *card.slices))
    twin = next((twin for twin in every if device.uuid and (twin.uuid or "")[4:] == device.uuid[4:]), None)
    if twin is None:
        return device
    # Before driver 470, CUDA gives a slice its card's UUID.
    of_nvml = as_slice_of(twin) if twin.mig_enabled and twin.partition is None else twin
    return merged(CudaDevice(uuid=twin.uuid, sources=("cuda", "nvml")), device, of_nvml)


def _account_for(
    host: Host, left_out: list[CudaDevice], cards: list[Card], devices: list[CudaDevice]
) -> None:
    """Tell the core why the working devices that the caller does not get are left out."""
    mask = host.getenv(MASK)
    chosen, listed = apply_mask(mask, cards), apply_mask(None, cards)
    if not devices:
        _fail_if_given_gpus_are_lost(mask, chosen, cards)
    is_split = any(card.whole.mig_enabled for card in cards)
    if is_split and devices:
        left_out = _set_spares_aside(host, left_out, chosen, len(listed))
    if mask is not None and (len(chosen) < len(listed) or not devices):
        for device in left_out:
            host.add_hidden(device, MASK)
    elif not devices and cards:
        reason = "the machine has an NVIDIA card, but the driver shows none to this process"
        raise Unavailable(Status.NO_DRIVER, reason, "in MIG mode, create an instance; else run nvidia-smi")
    elif is_split:
        _hide_cards_without_slices(host, cards)
    elif all(map(has_answered, devices)):
        for device in left_out:
            host.add_lost(f"CUDA does not list {device.name or 'a GPU'}")


def _fail_if_given_gpus_are_lost(mask: str | None, chosen: Sequence[CudaDevice], cards: list[Card]) -> None:
    # Nothing tells a lost card's UUID.
    may_be_lost = chosen or (is_uuid(mask or "") and not all(has_answered(card.whole) for card in cards))
    if may_be_lost and not any(map(has_answered, chosen)):
        raise Unavailable(Status.FAILED, "no GPU that this process was given answers", CHECK_CARD)


def _set_spares_aside(
    host: Host, left_out: list[CudaDevice], chosen: Sequence[CudaDevice], gpu_count: int
) -> list[CudaDevice]:
    """Hide what the mask allows but CUDA does not offer, and return the rest of what is left out."""
    # CUDA may offer a process only one MIG slice. Other ranks can still be given the rest.
    spares = [device for device in left_out if _identity(device) in map(_identity, chosen)]
    for device in spares:
        host.add_hidden(merged(CudaDevice(is_spare=True, mask_names={MASK: str(device.uuid)}), device))
    if spares:
        problem = f"CUDA does not list {len(spares)} of {gpu_count} GPUs, as a card is in MIG mode"
        host.report(problem, f"name the slice that you want in {MASK}")
    return [device for device in left_out if device not in spares]


def _hide_cards_without_slices(host: Host, cards: list[Card]) -> None:
    for card in cards:
        if not card.devices:
            host.add_hidden(merged(CudaDevice(available=False), card.whole))


def _identity(device: CudaDevice) -> object:
    return device.uuid or device.pci_address


def _add_derived_facts(host: Host, device: CudaDevice, ratio: int | None) -> CudaDevice:
    if not device.name and has_answered(device):
        which = device.pci_address or "a GPU"
        host.report(f"the driver gives no readable name for {which}", "upgrade the driver")
    derived = CudaDevice(
        available=None if device.compute_mode is None else device.compute_mode != "prohibited",
        supports_fp64=device.compute_capability >= (1, 3) if device.compute_capability else None,
        papi_uid=_papi_uid(device.uuid),
        compiler_target="sm_{}{}".format(*device.compute_capability) if device.compute_capability else None,
        # Without NVML, only the module's files tell. A slice needs more files than its card's.
        device_files=None
        if is_slice(device) or device.device_files
        else card_files(host, device.pci_address),
    )
    return merged(with_rates(host, device, ratio), derived)


def _papi_uid(uuid: str | None) -> int | None:
    """Hash a UUID with djb2, in 64 bits."""
    return reduce(lambda value, byte: (value * 33 + byte) % 2**64, uuid.encode(), 5381) if uuid else None
