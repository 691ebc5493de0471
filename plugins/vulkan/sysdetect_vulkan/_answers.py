"""The loader's answers as devices."""

import re
from collections.abc import Mapping
from typing import Any

from sysdetect.plugin import PciAddress, format_uuid, known

from ._device import VulkanDevice
from ._memory import read_heaps, sum_own_heaps

_TYPES = dict(enumerate(("other", "integrated_gpu", "discrete_gpu", "virtual_gpu", "cpu")))
_NVIDIA = 0x10DE
# With OpenMP's name for the maker, where it has one.
_VENDORS = {
    _NVIDIA: ("NVIDIA", "nvidia"),
    0x1002: ("AMD", "amd"),
    0x8086: ("Intel", "intel"),
    0x13B5: ("Arm", "arm"),
    0x106B: ("Apple", None),
    0x5143: ("Qualcomm", None),
    0x1010: ("Imagination", None),
    0x14E4: ("Broadcom", None),
    0x10005: ("Mesa", None),
}
# By VkDriverId.
_NVIDIA_DRIVER, _INTEL_ON_WINDOWS, _MOLTENVK = 4, 5, 14
_OVER_DIRECT3D = re.compile(r"Microsoft Direct3D12 \((.+)\)")
_WITH_MESAS_DRIVER = re.compile(r"(.+) \((?:RADV|NVK) [\w ]+\)")


def device_of(answer: Mapping[str, Any]) -> VulkanDevice:
    properties, driver = answer["properties"], answer["driver"] or {}
    limits, device_type = properties["limits"], _TYPES.get(properties["type"], "other")
    vendor, vendor_name = _VENDORS.get(properties["vendor_id"], (None, None))
    heaps, is_gpu = read_heaps(answer), device_type.endswith("_gpu")
    memory = sum_own_heaps(() if device_type == "cpu" else heaps, properties["vendor_id"])
    ids = answer["ids"]

    def word(key: str, index: int = 0) -> Any:
        return answer[key] and answer[key][index]

    device = VulkanDevice(
        name=properties["name"],
        product_name=_product_name(properties["name"]),
        vendor=vendor,
        vendor_name=vendor_name,
        kind="gpu" if is_gpu else "cpu" if device_type == "cpu" else "other",
        device_type=device_type,
        integrated={"integrated_gpu": True, "cpu": True, "discrete_gpu": False}.get(device_type),
        vendor_id=properties["vendor_id"],
        device_id=properties["device_id"],
        uuid=format_uuid(ids["uuid"]) if ids and any(ids["uuid"]) else None,
        luid=bytes(ids["luid"]).hex() if ids and ids["has_luid"] else None,
        pci_address=str(PciAddress(*answer["pci"])) if answer["pci"] and any(answer["pci"]) else None,
        api_version=_fields(properties["api"] & (1 << 29) - 1, 10, 12),
        driver_version=_driver_version(properties, driver.get("id")),
        driver_name=driver.get("name"),
        driver_info=driver.get("info"),
        compute_unit_count=word("sms") or word("compute_units", 1),
        memory_size=memory.size,
        free_memory=memory.budget,
        memory_heaps=heaps,
        max_allocation_size=word("allocation", 1),
        max_storage_buffer_size=limits["storage_buffer_range"],
        shared_memory_per_workgroup=limits["shared_memory"],
        max_workgroup_size=limits["invocations"],
        max_workgroup_dim=limits["workgroup_size"],
        max_workgroup_count=limits["workgroup_count"],
        subgroup_size=word("subgroup"),
        min_subgroup_size=word("subgroup_range"),
        max_subgroup_size=word("subgroup_range", 1),
        supports_fp16=bool(word("fp16")),
        supports_fp64=bool(answer["features"]["fp64"]),
        supports_int64=bool(answer["features"]["int64"]),
        supports_cooperative_matrix=bool(word("matrices")),
        extensions=tuple(answer["extensions"]),
    )
    return known(device)


def _product_name(name: str) -> str | None:
    """Take the driver's own words out of a device's name, if it has any."""
    match = _OVER_DIRECT3D.fullmatch(name) or _WITH_MESAS_DRIVER.fullmatch(name)
    return match[1] if match else None


def _driver_version(properties: Mapping[str, Any], driver_id: int | None) -> str:
    """Each maker packs it in a way of its own."""
    number = properties["driver_version"]
    if driver_id == _NVIDIA_DRIVER or (driver_id is None and properties["vendor_id"] == _NVIDIA):
        return _fields(number, 8, 8, 6)
    if driver_id == _MOLTENVK:
        return f"{number // 10000}.{number // 100 % 100}.{number % 100}"
    return _fields(number, 14) if driver_id == _INTEL_ON_WINDOWS else _fields(number, 10, 12)


def _fields(number: int, *widths: int) -> str:
    """Spell a packed version, given the bits of each field but the first."""
    parts = []
    for width in reversed(widths):
        number, part = divmod(number, 1 << width)
        parts.append(part)
    return ".".join(map(str, (number, *reversed(parts))))
