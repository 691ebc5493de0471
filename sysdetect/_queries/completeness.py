"""Which answers rest on a type that failed or timed out. Such a failure must never pass for an absence."""

from collections.abc import Iterable

from .._core.base.errors import DetectionError
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, NetworkAdapter
from .._core.model.pci import VENDORS
from .._core.model.status import UNFINISHED
from .hardware import Hardware


def require_finished(handles: Iterable[DeviceType]) -> None:
    for handle in handles:
        if handle.status in UNFINISHED:
            raise DetectionError(f"{handle.name} was not detected ({handle.status}): {handle.message}")


def require_all(hardware: Hardware, *records: type[Device]) -> None:
    """Refuse a question about all devices of these records, if some may be missing."""
    failed = [handle for handle in hardware.types.values() if handle.status in UNFINISHED]
    require_finished(h for h in failed if any(_may_have(hardware, h, record) for record in records))


def require_all_but_adapters(hardware: Hardware) -> None:
    failed = (handle for handle in hardware.types.values() if handle.status in UNFINISHED)
    others = (handle for handle in failed if not issubclass(_record_of(handle), NetworkAdapter))
    require_finished(handle for handle in others if _may_have(hardware, handle, Device))


def _record_of(handle: DeviceType) -> type[Device]:
    """Tell what a type lists. Of a plugin that did not load, only the name may tell."""
    record = declaration_of(handle).record
    known = {"cpu": Cpu, "net": NetworkAdapter, **{vendor.plugin: Accelerator for vendor in VENDORS.values()}}
    return record if issubclass(record, Device) and record is not Device else known.get(handle.name, Device)


def _may_have(hardware: Hardware, handle: DeviceType, record: type[Device]) -> bool:
    own = _record_of(handle)
    unexplained = [card for card in hardware.unlisted_cards if not card.hidden_by]
    if own is Device:
        return record is Device or (
            issubclass(Accelerator, record) and any(not c.runtimes for c in unexplained)
        )
    if not issubclass(own, record):
        return False
    if not issubclass(own, Accelerator) or not issubclass(Accelerator, record):
        return True
    native = [
        h for h in hardware.types.values() if declaration_of(h).is_native and (h.devices or h.hidden_devices)
    ]
    if declaration_of(handle).is_native or handle.name in (vendor.plugin for vendor in VENDORS.values()):
        # A bus that shows the other runtimes' cards would show this one's too.
        claims = {runtime.name for card in hardware.cards if card.on_bus for runtime in card.runtimes}
        return handle.name in claims or not any(other.name in claims for other in native)
    # Such as OpenCL, which matters only for cards that have no runtime of their own.
    return bool(unexplained) or (hardware.inventory.host.pci_cards is None and not native)
