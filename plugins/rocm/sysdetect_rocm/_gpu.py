"""One GPU as a source describes it."""

from typing import NamedTuple

from sysdetect.plugin import PciAddress

from ._device import RocmDevice

# What HSA gives as the UUID of a card that has none.
NO_UUID = "GPU-XX"


class Gpu(NamedTuple):
    domain: int | None
    location: int | None
    device: RocmDevice

    @property
    def address(self) -> PciAddress:
        return address_of(self.domain, self.location)


def address_of(domain: int | None, location: int | None) -> PciAddress:
    """Unpack a location, in which the function may be a partition's index. An unknown part is zero."""
    packed = location or 0
    return PciAddress(domain or 0, packed >> 8 & 0xFF, packed >> 3 & 0x1F, packed & 7)
