"""Which answers rest on a type that failed or timed out. Such a failure must never pass for an absence."""

from collections.abc import Iterable

from .._core.base.errors import DetectionError
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, NetworkAdapter
from .._core.model.pci import VENDORS
from .._core.model.status import UNFINISHED
from .._system import System
from .join import Card, cards_of, unlisted_cards_of

_RECORDS_BY_NAME: dict[str, type[Device]] = {"cpu": Cpu, "net": NetworkAdapter}
_RECORDS_BY_NAME |= {vendor.plugin: Accelerator for vendor in VENDORS.values()}


def require_finished(handles: Iterable[DeviceType]) -> None:
    for handle in handles:
        if handle.status in UNFINISHED:
            raise DetectionError(f"{handle.name} was not detected ({handle.status}): {handle.message}")


def require_all(system: System, *records: type[Device]) -> None:
    """Refuse a question about all devices of these records, if some may be missing."""
    failed = [handle for handle in system.device_types.values() if handle.status in UNFINISHED]
    require_finished(h for h in failed if any(_may_have(system, h, record) for record in records))


def require_all_but_adapters(system: System) -> None:
    failed = (handle for handle in system.device_types.values() if handle.status in UNFINISHED)
    others = (handle for handle in failed if not lists_adapters(handle))
    require_finished(handle for handle in others if _may_have(system, handle, Device))


def lists_adapters(handle: DeviceType) -> bool:
    """Release 0.1 saved our own adapters as plain peripherals, so the name counts too."""
    return handle.name == "net" or issubclass(_record_of(handle), NetworkAdapter)


def _record_of(handle: DeviceType) -> type[Device]:
    """Tell what a type lists. Of a plugin that did not load, only the name may tell."""
    record = declaration_of(handle).record
    if issubclass(record, Device) and record is not Device:
        return record
    return _RECORDS_BY_NAME.get(handle.name, Device)


def _may_have(system: System, failed: DeviceType, record: type[Device]) -> bool:
    """Tell whether a type that failed might have added a device of this record."""
    own, asks_for_all_accelerators = _record_of(failed), issubclass(Accelerator, record)
    if own is Device:
        has_strange_card = any(not card.runtimes for card in _unexplained_cards(system))
        return record is Device or (asks_for_all_accelerators and has_strange_card)
    if not issubclass(own, record):
        return False
    if issubclass(own, Accelerator) and asks_for_all_accelerators:
        return _may_have_a_further_card(system, failed)
    return True


def _may_have_a_further_card(system: System, failed: DeviceType) -> bool:
    filled = (handle for handle in system.device_types.values() if handle.devices or handle.hidden_devices)
    native = {handle.name for handle in filled if declaration_of(handle).is_native}
    if declaration_of(failed).is_native or failed.name in _RECORDS_BY_NAME:
        # A bus that shows the other runtimes' cards would show this one's too.
        claimants = {runtime.name for card in cards_of(system) for runtime in card.runtimes}
        return failed.name in claimants or native.isdisjoint(claimants)
    # A runtime such as OpenCL matters only for cards that have none of their own.
    return bool(_unexplained_cards(system)) or (system.host.pci_cards is None and not native)


def _unexplained_cards(system: System) -> list[Card]:
    return [card for card in unlisted_cards_of(system) if not card.hidden_by]
