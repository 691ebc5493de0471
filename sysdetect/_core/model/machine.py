"""What belongs to no device type, and the records that a plugin's own may extend."""

from ..base.record import Attr, Record, attr, record
from .cpu import Cpu
from .device_type import Declaration
from .devices import Accelerator, Device, NetworkAdapter, Peripheral
from .pci import PciCard

SAMPLE = "sample"
# The records that a plugin's can extend, the most specific first.
CORE_RECORDS = {cls.__name__: cls for cls in (Cpu, Accelerator, NetworkAdapter, Peripheral, Device)}


@record
class Machine(Record):
    """What belongs to no device type."""

    hostname: Attr[str | None] = attr("Host name; unknown for a sysroot", scope="identity")
    os: Attr[str | None] = attr("Operating system", scope="software")
    distribution: Attr[str | None] = attr(
        "The Linux distribution, such as Debian GNU/Linux 12 (bookworm)", scope="software", optional=True
    )
    kernel: Attr[str | None] = attr("Kernel release", scope="software")
    product: Attr[str | None] = attr("The machine's product name, as its firmware gives it", scope="software")
    bios_version: Attr[str | None] = attr("Version of the BIOS or UEFI firmware", scope="software")
    origin: Attr[str | None] = attr(
        "`hwloc` if it was read from hwloc's XML, which holds less, and `sample` if it is made up",
        scope="identity",
        optional=True,
    )
    pci_cards: Attr[tuple[PciCard, ...] | None] = attr(
        "GPUs and other accelerators on the bus; read when no type is named", scope="software"
    )


HOST_DECLARATION = Declaration.of(Machine)


def core_record_of(record: type[Record]) -> type[Device]:
    return next(cls for cls in CORE_RECORDS.values() if issubclass(record, cls))
