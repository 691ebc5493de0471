"""What the views of one device say together: each value from the first that knows it, and the best name."""

import re
from collections.abc import Sequence
from typing import Literal

import attrs

from .._core.base.record import Attr, copy_with, keys_of, merged
from .._core.model.answers import DeviceRef, PhysicalDevice
from .._core.model.devices import Accelerator, shown_name

# The forms of a name that does not give the model, from the least vague to the most.
_VAGUE_NAMES = (
    # pci.ids lists all the models of a chip: "Radeon RX 6800/6800 XT / 6900 XT".
    re.compile(r"/"),
    # A brand alone: "AMD Radeon(TM) Graphics".
    re.compile(r"^\D*\b(Graphics|GPU)$|\bUnknown\b"),
    # A compiler's target, or PCI ids: "gfx1151", "Intel(R) Graphics [0xe20b]".
    re.compile(r"^gfx[0-9a-f]+\b|\b[0-9a-f]{4}:[0-9a-f]{4}\b|\b0x[0-9a-f]{4}\b"),
)
# Mesa's drivers add the chip's code name, or their own versions: "Intel(R) Graphics (LNL)".
_DRIVERS_SUFFIX = re.compile(r" \([^()]*\)$")
# Some runtimes call these renderers GPUs.
_SOFTWARE = re.compile(r"Microsoft Basic Render Driver|llvmpipe|softpipe|SwiftShader")
# These describe a view's runtime, and not its card.
_OF_THE_RUNTIME = ("runtime_id", "runtime_name")


def combine(views: Sequence[DeviceRef[Accelerator]]) -> PhysicalDevice:
    devices = [view.device for view in views]
    # Of two runtimes that read one variable, the native one knows best.
    masks = {name: entry for device in reversed(devices) for name, entry in (device.mask_names or {}).items()}
    combined = merged(Accelerator(), *devices)
    # Where the names are as exact, a driver's own goes before one from the bus's database.
    named = min(devices, key=lambda device: (_vagueness(shown_name(device)), _vagueness(device.name)))
    product_name = named.product_name or (named.name if named.name != combined.name else None)
    combined = attrs.evolve(
        combined, kind=kind_of(combined), mask_names=masks or None, product_name=product_name
    )
    names = ("name", "uuid", "pci_address", "partition", "numa_node", "local_cpus")
    return PhysicalDevice(views=tuple(views), combined=combined, **{n: getattr(combined, n) for n in names})


def _vagueness(name: str | None) -> int:
    if not name:
        return len(_VAGUE_NAMES) + 1
    bare = _DRIVERS_SUFFIX.sub("", name)
    return max((rank for rank, form in enumerate(_VAGUE_NAMES, 1) if form.search(bare)), default=0)


def kind_of(device: Accelerator) -> Literal["gpu", "cpu", "other"] | None:
    return "cpu" if device.kind == "gpu" and _SOFTWARE.search(device.name or "") else device.kind


def completed_record(device: PhysicalDevice) -> Accelerator:
    """Give the record of a device's first view, with its best name and what only the other views know."""
    first, *others = (view.device for view in device.views)
    values = {}
    for name, key in keys_of(first).items():
        if getattr(first, name) is None and name not in _OF_THE_RUNTIME:
            told = (getattr(other, name) for other in others if _mean_the_same(key, keys_of(other).get(name)))
            if (value := next((value for value in told if value is not None), None)) is not None:
                values[name] = value
    values.pop("product_name", None)
    if (best := shown_name(device.combined)) != first.name:
        values |= {"name": best, "product_name": best}
    return copy_with(first, **values) if values else first


def _mean_the_same(key: Attr[object], other: Attr[object] | None) -> bool:
    """Two plugins' own attributes of one name agree only where they are facts of the hardware."""
    if other is None or (key.type, key.unit) != (other.type, other.unit):
        return False
    return key.name in keys_of(Accelerator) or key.scope == other.scope == "hardware"
