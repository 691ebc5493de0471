"""The cards in Windows's list of devices. This part runs on any system, for a capture's sake."""

import json
import re
import sys
from typing import Any

from ...model.pci import DISPLAY_CLASS, PciAddress, PciCard
from ..files import Files

_FILE = "/pci-devices.json"
_IDS = re.compile(r"VEN_([0-9A-F]{4})&DEV_([0-9A-F]{4})", re.IGNORECASE)
_CLASS_CODE = re.compile(r"CC_([0-9A-F]{6})", re.IGNORECASE)
_DISPLAY_ADAPTERS = "{4d36e968-e325-11ce-bfc1-08002be10318}"
# Under these, the description is Windows's own, such as "3D Video Controller".
_GENERIC_SERVICES = (None, "BasicDisplay")


def list_functions(files: Files) -> list[PciCard] | None:
    """List every PCI function, or give None if Windows does not."""
    if (data := files.ask(_FILE, _ask)) is None:
        return None
    try:
        rows = json.loads(data)
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise ValueError("it holds no list of devices")
        cards = [card for row in rows if (card := _card_of(row))]
    except (ValueError, RecursionError) as error:
        files.report(f"{_FILE} is garbled: {str(error)[:100]}")
        return None
    return sorted(cards, key=lambda card: card.pci_address or "")


def _ask() -> bytes:
    if sys.platform == "win32":
        from .device_list import ask_devices

        return ask_devices()
    raise OSError("only Windows has this list")


def _card_of(row: dict[str, Any]) -> PciCard | None:
    def field(name: str, kind: type) -> Any:
        if type(value := row.get(name)) is not kind and value is not None:
            raise ValueError(f"{name} is no {kind.__name__}")
        if isinstance(value, int) and not 0 <= value < 1 << 32:
            raise ValueError(f"{name} is out of range")
        return value

    ids = f"{field('hardware_ids', str)} {field('compatible_ids', str)}"
    is_display = (field("class", str) or "").lower() == _DISPLAY_ADAPTERS
    class_code = (
        int(code[1], 16) if (code := _CLASS_CODE.search(ids)) else DISPLAY_CLASS << 16 if is_display else 0
    )
    if not (match := _IDS.search(ids)):
        return None
    service = field("service", str)
    return PciCard(
        product_name=None if service in _GENERIC_SERVICES else field("description", str),
        pci_address=_address_of(field("bus", int), field("address", int)),
        vendor_id=int(match[1], 16),
        device_id=int(match[2], 16),
        class_code=class_code,
        driver=service,
        problem_code=field("problem", int),
    )


def _address_of(bus: int | None, place: int | None) -> str | None:
    """Unpack an address: `bus` also holds the domain, and `place` the device and function, or else -1."""
    if bus is None or place is None:
        return None
    device, function = divmod(place, 1 << 16)
    return str(PciAddress(*divmod(bus, 256), device, function)) if device < 32 and function < 8 else None
