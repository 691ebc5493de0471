"""What the kernel module's files tell, which is all that a sysroot offers."""

import re
from collections.abc import Mapping
from typing import Any

from sysdetect import PciCard
from sysdetect.plugin import Host, merged

from ._device import NVIDIA, CudaDevice
from ._names import names_an_integrated_gpu, readable

_GPUS = "/proc/driver/nvidia/gpus"
_GB10 = 0x2E12
_NO_MODEL = (None, "Unknown")  # The module says so of a card that its own list lacks.
_VERSION = r"\s(\d+\.\d+(?:\.\d+)?)\s"
_FIELD = r"(?m)^(Model|GPU UUID):[ \t]*+(.*\S)"
_CAPABILITIES = "/proc/driver/nvidia/capabilities"
_MINOR = r"(?m)^Device ?(?:File)?Minor:[ \t]*+(\d{1,9})$"


def module_version(host: Host) -> str | None:
    # The rest of the file names the user and host that built the module.
    text = host.read("/proc/driver/nvidia/version", omit=r"\([^\s()@]++@[^\s()]++\)")
    return match[1] if (match := re.search(_VERSION, f"{text or ''}\n")) else None


def cards_in_files(host: Host) -> list[CudaDevice]:
    """List the cards that are bound to NVIDIA's module, in bus order."""
    on_bus = {card.pci_address: card for card in host.pci_cards(NVIDIA, bound_to=("nvidia",))}
    addresses = sorted({*filter(None, on_bus), *host.listdir(_GPUS)})
    return [describe_card(host, address, on_bus.get(address)) for address in addresses]


def drop_closed_cards(host: Host, cards: list[CudaDevice]) -> list[CudaDevice]:
    """Hide the cards that a capture's process could not open. CUDA and its mask count only the others."""
    has_files = any(host.exists(path) for card in cards for path in card.device_files or ())
    opened = []
    for card in cards:
        if has_files and any(host.denies(path) or not host.exists(path) for path in card.device_files or ()):
            host.add_hidden(card)
        else:
            opened.append(card)
    return opened


def describe_card(host: Host, address: str | None, on_bus: PciCard | None) -> CudaDevice:
    fields = dict(re.findall(_FIELD, host.read(f"{_GPUS}/{address}/information") or ""))
    model = readable(fields.get("Model"))
    uuid = readable(fields.get("GPU UUID")) or "?"  # Question marks, until something has opened the card.
    product_name = host.product_name(str(address)) if model in _NO_MODEL else None
    return CudaDevice(
        name=model or (on_bus.name if on_bus else "NVIDIA GPU"),
        product_name=(on_bus.product_name if on_bus else None) or product_name,
        pci_address=address,
        uuid=None if "?" in uuid else uuid,
        integrated=names_an_integrated_gpu(model) or (on_bus and on_bus.device_id == _GB10) or None,
        driver_version=module_version(host),
        device_files=card_files(host, address),
        sources=("files",),
    )


def card_files(host: Host, address: str | None) -> tuple[str, ...] | None:
    """The number in /dev/nvidiaN follows neither CUDA's order nor the bus's."""
    minor = _minor_in(host, f"{_GPUS}/{address}/information") if address and host.system == "linux" else None
    return None if minor is None else (f"/dev/nvidia{minor}",)


def with_slice_files(
    host: Host, device: CudaDevice, minor: int | None, answer: Mapping[str, Any]
) -> CudaDevice:
    """A MIG slice needs its card's file, and one each for its GPU instance and its compute instance."""
    instance = f"{_CAPABILITIES}/gpu{minor}/mig/gi{answer['gpu_instance']}"
    numbers = [
        _minor_in(host, f"{f}/access") for f in (instance, f"{instance}/ci{answer['compute_instance']}")
    ]
    files = (f"/dev/nvidia{minor}", *(f"/dev/nvidia-caps/nvidia-cap{number}" for number in numbers))
    return device if None in numbers else merged(device, CudaDevice(device_files=files))


def _minor_in(host: Host, path: str) -> str | None:
    return match[1] if (match := re.search(_MINOR, host.read(path) or "")) else None
