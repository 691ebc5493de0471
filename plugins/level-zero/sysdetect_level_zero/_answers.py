"""From the core API's answers to attributes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sysdetect.plugin import PciAddress, format_uuid, known

from ._device import LevelZeroDevice

Answer = Mapping[str, Any]

_GPU = 1
_INTEGRATED, _SUBDEVICE = 1, 2
_FP16, _FP64, _INT64_ATOMICS = 1, 2, 4
# Intel's driver adds its build number to this.
_FIRST_VERSION = 0x01030000


class Gpu(NamedTuple):
    """A device of one of the loader's drivers."""

    driver: int
    # Its place in the answer, as a mask spells it: `1`, or `1.0` for a sub-device.
    entry: str
    device: LevelZeroDevice
    tiles: "tuple[Gpu, ...]" = ()
    subdevice_id: int | None = None

    @property
    def identity(self) -> tuple[str | None, str | None]:
        return self.device.uuid, self.device.pci_address

    @property
    def has_answered(self) -> bool:
        return self.device.available is not False


def gpus_in(answer: Answer, *, is_bus_order: bool) -> list[Gpu]:
    """List the GPUs, and leave out the NPUs that the loader finds too."""
    gpus = []
    for number, driver in enumerate(answer["drivers"]):
        for index, device in enumerate(driver["devices"] or ()):
            if not device["properties"]:
                gpus.append(Gpu(number, str(index), LevelZeroDevice(available=False)))
            elif device["properties"]["type"] == _GPU:
                gpus.append(_gpu(number, str(index), device, _version(driver)))
    return _as_one_library(gpus, is_bus_order) if len({gpu.driver for gpu in gpus}) > 1 else gpus


def _as_one_library(gpus: list[Gpu], is_bus_order: bool) -> list[Gpu]:
    """Number the GPUs of one library that has a handle for each family. Its mask counts them all together."""
    addresses = [gpu.device.pci_address for gpu in gpus]
    is_one = len({gpu.device.driver_version for gpu in gpus}) == 1
    if not (is_one and all(addresses) and len({gpu.identity for gpu in gpus}) == len(gpus)):
        return gpus
    order = sorted(
        range(len(gpus)), key=lambda n: (not is_bus_order and bool(gpus[n].device.integrated), addresses[n])
    )

    def renumber(gpu: Gpu, entry: str) -> Gpu:
        tiles = tuple(renumber(tile, f"{entry}.{tile.entry.rpartition('.')[2]}") for tile in gpu.tiles)
        return gpu._replace(driver=0, entry=entry, tiles=tiles)

    return [renumber(gpu, str(order.index(n))) for n, gpu in enumerate(gpus)]


def tile_of(gpu: Gpu, others: Sequence[Gpu]) -> int | None:
    """Number a tile. Under FLAT or a mask only the UUID's last byte tells: 0 for a card, from 1 for tiles."""
    uuid, address = gpu.identity
    if uuid and not gpu.tiles and (last_byte := int(uuid[-2:], 16)):
        # Drivers of 2022 also end the UUID of a card without tiles in 1.
        on_card = {other.identity[0] or uuid for other in others if other.identity[1] == address}
        if any(other != uuid and other[:-2] == uuid[:-2] for other in on_card):
            return last_byte - 1
    return gpu.subdevice_id


def address_in(pci: Answer | None) -> str | None:
    """Read a PCI address. A driver that does not know it gives zeros or all ones."""
    address = PciAddress.parse(str(PciAddress(*pci["address"]))) if pci else None
    return str(address) if address and any(address) else None


def _gpu(driver: int, entry: str, device: Answer, version: str | None) -> Gpu:
    own = device["properties"]
    tiles = tuple(
        _gpu(driver, f"{entry}.{number}", tile, version)
        for number, tile in enumerate(device["tiles"])
        if tile["properties"]
    )
    subdevice_id = own["subdevice_id"] if own["flags"] & _SUBDEVICE else None
    return Gpu(driver, entry, known(_device(device, version)), tiles, subdevice_id)


def _device(device: Answer, version: str | None) -> LevelZeroDevice:
    own, pci, memories = device["properties"], device["pci"], device["memories"] or ()
    compute, module = device["compute"], device["module"]
    # The slices' counts are maxima, whose product may be wrong.
    eus, clock = own["eus"]["total"], own["mhz"] * 10**6
    return LevelZeroDevice(
        name=own["name"],
        device_id=own["device_id"],
        driver_version=version,
        uuid=format_uuid(own["uuid"]) if any(own["uuid"]) else None,
        pci_address=address_in(pci),
        integrated=bool(own["flags"] & _INTEGRATED),
        compute_unit_count=eus,
        tile_count=len(device["tiles"]) or 1,
        slice_count=own["slice_count"],
        subslices_per_slice=own["subslices_per_slice"],
        eus_per_subslice=own["eus_per_subslice"],
        threads_per_eu=own["threads_per_eu"],
        simd_width=own["simd_width"],
        max_clock=clock,
        peak_fp32_rate=2 * eus * own["simd_width"] * clock,
        # No bus width, and so no bandwidth: Intel gives the width of an address there.
        memory_size=sum(memory["size"] for memory in memories),
        memory_clock=max((memory["mhz"] for memory in memories), default=0) * 10**6,
        max_allocation_size=own["max_allocation_size"],
        last_level_cache_size=max((cache["size"] for cache in device["caches"] or ()), default=0),
        max_pcie_generation=pci and max(pci["generation"], 0),
        max_pcie_width=pci and max(pci["width"], 0),
        max_workgroup_size=compute and compute["group_size"],
        max_workgroup_dim=compute["group_dim"] if compute and all(compute["group_dim"]) else None,
        max_group_count=compute["group_count"] if compute and all(compute["group_count"]) else None,
        shared_memory_per_workgroup=compute and compute["shared_memory"],
        subgroup_sizes=compute and compute["subgroup_sizes"][: compute["subgroup_size_count"]],
        supports_fp16=module and bool(module["flags"] & _FP16),
        supports_fp64=module and bool(module["flags"] & _FP64),
        supports_int64_atomics=module and bool(module["flags"] & _INT64_ATOMICS),
    )


def _version(driver: Answer) -> str | None:
    """Spell a driver's version as Intel does: the version of the API, and the build."""
    number, api = (driver["properties"] or {}).get("version"), driver["api_version"]
    if number and api and number >= _FIRST_VERSION:
        return f"{api >> 16}.{api & 0xFFFF}.{number - _FIRST_VERSION}"
    return f"{number >> 24}.{number >> 16 & 0xFF}.{number & 0xFFFF}" if number else None
