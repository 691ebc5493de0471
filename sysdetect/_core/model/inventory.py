"""All that was detected of one machine."""

from collections.abc import Mapping
from typing import Any, TypeVar

import attrs

from ..base.record import Attr, FrozenDict, Record, attr, record
from .cpu import Cpu
from .device_type import Declaration, DeviceType
from .devices import Accelerator, Device, NetworkAdapter, Peripheral
from .pci import PciCard

D = TypeVar("D", bound=Device)

# The records that a plugin's can extend, the most specific first.
CORE_RECORDS = {cls.__name__: cls for cls in (Cpu, Accelerator, NetworkAdapter, Peripheral, Device)}


@record
class Machine(Record):
    """What belongs to no device type."""

    hostname: Attr[str | None] = attr("Host name; unknown for a sysroot", scope="identity")
    os: Attr[str | None] = attr("Operating system", scope="software")
    kernel: Attr[str | None] = attr("Kernel release", scope="software")
    product: Attr[str | None] = attr("The machine's product name, as its firmware gives it", scope="software")
    bios_version: Attr[str | None] = attr("Version of the BIOS or UEFI firmware", scope="software")
    origin: Attr[str | None] = attr(
        "`hwloc` if it was read from hwloc's XML, which tells less", scope="identity"
    )
    pci_cards: Attr[tuple[PciCard, ...] | None] = attr(
        "GPUs and other accelerators on the bus; read when no type is named", scope="software"
    )


HOST_DECLARATION = Declaration.of(Machine)


@attrs.frozen(kw_only=True, slots=False)
class Inventory:
    """The facts alone. `System` adds the queries as methods."""

    host: Machine
    device_types: Mapping[str, DeviceType]

    def __attrs_post_init__(self) -> None:
        vars(self)["device_types"] = FrozenDict(self.device_types)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `System` has worked out, which knows devices by their `id`."""
        return {name: value for name, value in vars(self).items() if name != "_hardware"}


def devices_of(inventory: Inventory, record: type[D]) -> tuple[D, ...]:
    handles = inventory.device_types.values()
    return tuple(device for handle in handles for device in handle.devices if isinstance(device, record))


def core_record_of(record: type[Record]) -> type[Device]:
    return next(cls for cls in CORE_RECORDS.values() if issubclass(record, cls))
