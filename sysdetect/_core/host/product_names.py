"""Names for cards that no runtime names: from the kernel's files, or else from the system's pci.ids."""

import re

from ..model.pci import VENDORS
from .files import Files
from .places import DEVICES, read_ids

_FOLDERS = ("/usr/share/hwdata", "/usr/share/misc", "/usr/share", "/run/current-system/sw/share")
# Comments and boards' subsystems are over half of the file, and a capture needs neither.
_UNUSED_LINES = r"^(?:#|\t\t).*\n"
_NEXT_VENDOR = re.compile(r"\n[^\t#\n]")
_IN_BRACKETS = re.compile(r"\[([^\[\]]+)\]$")


class ProductNames:
    """pci.ids has over a megabyte, so it is read at the first need, and once."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._database: str | None = None

    def at(self, address: str) -> str | None:
        if name := self._files.read(f"{DEVICES}/{address}/product_name"):
            return name
        vendor_id, device_id = read_ids(self._files, f"{DEVICES}/{address}")
        if vendor_id is None or device_id is None:
            return None
        if self._database is None:
            texts = (self._files.read(f"{folder}/pci.ids", omit=_UNUSED_LINES) for folder in _FOLDERS)
            self._database = "\n" + next(filter(None, texts), "")
        return _look_up(self._database, vendor_id, device_id)


def _look_up(database: str, vendor_id: int, device_id: int) -> str | None:
    section = _NEXT_VENDOR.split(database.partition(f"\n{vendor_id:04x}  ")[2], maxsplit=1)[0]
    device = _first_line(section.partition(f"\n\t{device_id:04x}  ")[2])
    if not device:
        return None
    # `GH100 [H100 SXM5 80GB]`: the chip, and then the product.
    product = match[1] if (match := _IN_BRACKETS.search(device)) else device
    maker = VENDORS[vendor_id].name if vendor_id in VENDORS else _first_line(section)
    return product if product.startswith(maker) else f"{maker} {product}"


def _first_line(text: str) -> str:
    return text[:200].partition("\n")[0].strip()
