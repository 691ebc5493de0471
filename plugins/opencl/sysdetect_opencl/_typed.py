"""The typed attributes that follow from a device's properties."""

import re
from collections.abc import Mapping
from typing import Any

from sysdetect.plugin import Host, PciAddress, known

from ._device import OpenCLDevice

Properties = Mapping[str, Any]

_AS_ANSWERED = {
    "name": "CL_DEVICE_NAME",
    "vendor": "CL_DEVICE_VENDOR",
    "vendor_id": "CL_DEVICE_VENDOR_ID",
    "platform_name": "CL_PLATFORM_NAME",
    "platform_vendor": "CL_PLATFORM_VENDOR",
    "platform_version": "CL_PLATFORM_VERSION",
    "available": "CL_DEVICE_AVAILABLE",
    "compiler_available": "CL_DEVICE_COMPILER_AVAILABLE",
    "driver_version": "CL_DRIVER_VERSION",
    "device_version": "CL_DEVICE_VERSION",
    "opencl_c_version": "CL_DEVICE_OPENCL_C_VERSION",
    "profile": "CL_DEVICE_PROFILE",
    "supports_images": "CL_DEVICE_IMAGE_SUPPORT",
    "compute_unit_count": "CL_DEVICE_MAX_COMPUTE_UNITS",
    "max_work_item_dimensions": "CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS",
    "max_work_item_sizes": "CL_DEVICE_MAX_WORK_ITEM_SIZES",
    "max_work_group_size": "CL_DEVICE_MAX_WORK_GROUP_SIZE",
    "memory_size": "CL_DEVICE_GLOBAL_MEM_SIZE",
    "max_allocation_size": "CL_DEVICE_MAX_MEM_ALLOC_SIZE",
    "local_memory_size": "CL_DEVICE_LOCAL_MEM_SIZE",
    "constant_buffer_size": "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE",
    "max_constant_args": "CL_DEVICE_MAX_CONSTANT_ARGS",
    "cache_size": "CL_DEVICE_GLOBAL_MEM_CACHE_SIZE",
    "cache_line_size": "CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE",
    "supports_ecc": "CL_DEVICE_ERROR_CORRECTION_SUPPORT",
    "unified_memory": "CL_DEVICE_HOST_UNIFIED_MEMORY",
    "integrated": "CL_DEVICE_HOST_UNIFIED_MEMORY",
    "timer_resolution": "CL_DEVICE_PROFILING_TIMER_RESOLUTION",
    "warp_size": "CL_DEVICE_WARP_SIZE_NV",
    "registers_per_block": "CL_DEVICE_REGISTERS_PER_BLOCK_NV",
    "board_name": "CL_DEVICE_BOARD_NAME_AMD",
    "profiling_timer_offset": "CL_DEVICE_PROFILING_TIMER_OFFSET_AMD",
    "simd_per_compute_unit": "CL_DEVICE_SIMD_PER_COMPUTE_UNIT_AMD",
    "simd_width": "CL_DEVICE_SIMD_WIDTH_AMD",
    "simd_instruction_width": "CL_DEVICE_SIMD_INSTRUCTION_WIDTH_AMD",
    "wavefront_width": "CL_DEVICE_WAVEFRONT_WIDTH_AMD",
    "memory_channels": "CL_DEVICE_GLOBAL_MEM_CHANNELS_AMD",
    "memory_banks_per_channel": "CL_DEVICE_GLOBAL_MEM_CHANNEL_BANKS_AMD",
    "memory_bank_width": "CL_DEVICE_GLOBAL_MEM_CHANNEL_BANK_WIDTH_AMD",
    "local_memory_per_compute_unit": "CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD",
    "local_memory_banks": "CL_DEVICE_LOCAL_MEM_BANKS_AMD",
}
# The name goes before the id, since PoCL gives Intel's id for an AMD CPU.
_VENDOR_PATTERNS = {
    "nvidia": r"nvidia",
    "amd": r"amd\b|advanced micro|\bati\b",
    "intel": r"intel",
    "arm": r"\barm\b",
    "ibm": r"\bibm\b",
    "fujitsu": r"fujitsu",
    "ti": r"texas instruments",
}
_VENDOR_IDS = {0x10DE: "nvidia", 0x1002: "amd", 0x1022: "amd", 0x8086: "intel", 0x13B5: "arm", 0x1014: "ibm"}
# Rusticl and Clover: "AMD Radeon RX 7900 XTX (radeonsi, navi31, LLVM 19.1.7, DRM 3.61, 6.14.0)".
_WITH_MESAS_VERSIONS = re.compile(r"(.+) \([^()]*\bDRM \d[^()]*\)")
_PCI_DEVICES = "/sys/bus/pci/devices"
_PCI_PREFIX = "PCI-E, "


def to_device(
    host: Host, properties: Properties, index: int, loader_drivers: tuple[str, ...] | None
) -> OpenCLDevice:
    facts = {name: properties.get(query) for name, query in _AS_ANSWERED.items()}
    facts |= _identity(host, properties) | _abilities(properties)
    if match := _WITH_MESAS_VERSIONS.fullmatch(facts["name"] or ""):
        facts["product_name"] = match[1]
    elif facts["vendor_name"] == "amd" and facts["kind"] == "gpu":
        facts["product_name"] = _amd_product_name(host, facts)
        # ROCm's name for it is its target, with features after a colon.
        facts["compiler_target"] = (match := re.match(r"gfx[0-9a-f]+\b", facts["name"] or "")) and match[0]
    elif facts["compute_capability"]:
        facts["compiler_target"] = "sm_{}{}".format(*facts["compute_capability"])
    if facts["vendor"] == "Apple":  # Its own GPUs all share the host's memory.
        facts["integrated"] = True
    facts["max_clock"] = properties.get("CL_DEVICE_MAX_CLOCK_FREQUENCY", 0) * 10**6
    free_kib = properties.get("CL_DEVICE_GLOBAL_FREE_MEMORY_AMD")
    return OpenCLDevice(
        runtime_id=3,
        runtime_name="opencl",
        index_in_platform=index,
        properties=dict(properties),
        mask_names=_mask_names(host, facts),
        free_memory=free_kib[0] << 10 if free_kib else None,
        loader_drivers=loader_drivers,
        **known(facts),
    )


def _identity(host: Host, properties: Properties) -> dict[str, Any]:
    vendor = properties.get("CL_DEVICE_VENDOR", "").lower()
    by_name = (name for name, pattern in _VENDOR_PATTERNS.items() if re.search(pattern, vendor))
    topology = properties.get("CL_DEVICE_TOPOLOGY_AMD", "")
    topology = topology.partition(":")[2] if topology.startswith(_PCI_PREFIX) else None
    luid = properties.get("CL_DEVICE_LUID_KHR") if properties.get("CL_DEVICE_LUID_VALID_KHR") else None
    return {
        "luid": luid and luid.replace("-", ""),
        "vendor_name": next(by_name, _VENDOR_IDS.get(properties.get("CL_DEVICE_VENDOR_ID", 0))),
        "uuid": _uuid(properties.get("CL_DEVICE_UUID_KHR", "")),
        "topology": topology,
        "pci_address": _pci_address(host, properties, topology),
    }


def _mask_names(host: Host, facts: Properties) -> dict[str, str] | None:
    """Name a device in its native runtime's mask, which NVIDIA's and AMD's own drivers obey."""
    uuid = facts["uuid"] or ""
    if uuid and facts["platform_name"] == "NVIDIA CUDA":
        return {"CUDA_VISIBLE_DEVICES": f"{'MIG' if ' MIG ' in (facts['name'] or '') else 'GPU'}-{uuid}"}
    if uuid.startswith("GPU-") and host.system == "linux":
        later = {} if host.getenv("GPU_DEVICE_ORDINAL") is None else {"GPU_DEVICE_ORDINAL": "{position}"}
        return {"ROCR_VISIBLE_DEVICES": uuid, **later}
    return None


def _amd_product_name(host: Host, facts: Properties) -> str | None:
    """Name a device that AMD's runtime calls by its gfx target. The kernel's name goes first, as in ROCm."""
    address = PciAddress.parse(facts["pci_address"])
    # A partition has its index in the place of the function.
    places = (address, address.slot) if address else ()
    card = next((str(p) for p in places if host.read(f"{_PCI_DEVICES}/{p}/vendor") == "0x1002"), None)
    if name := (card and host.read(f"{_PCI_DEVICES}/{card}/product_name")) or facts["board_name"]:
        return str(name)
    return host.product_name(card) if card and (facts["name"] or "").startswith("gfx") else None


def _abilities(properties: Properties) -> dict[str, Any]:
    types = tuple(name.rpartition("_")[2].lower() for name in properties.get("CL_DEVICE_TYPE", ()))
    queue = properties.get("CL_DEVICE_QUEUE_ON_HOST_PROPERTIES", properties.get("CL_DEVICE_QUEUE_PROPERTIES"))
    capability = tuple(
        properties.get(f"CL_DEVICE_COMPUTE_CAPABILITY_{part}_NV") for part in ("MAJOR", "MINOR")
    )
    facts = {
        "device_types": types,
        # What claims to be a CPU and a GPU at once, as Oclgrind does, is a simulator on the CPU.
        "kind": next((kind for kind in ("cpu", "gpu") if kind in types), "other") if types else None,
        "supports_profiling": None if queue is None else "CL_QUEUE_PROFILING_ENABLE" in queue,
        "compute_capability": None if None in capability else capability,
        "preferred_vector_widths": _by_suffix(properties, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_"),
        "native_vector_widths": _by_suffix(properties, "CL_DEVICE_NATIVE_VECTOR_WIDTH_"),
    }
    if "CL_DEVICE_EXTENSIONS" in properties:
        extensions = tuple(properties["CL_DEVICE_EXTENSIONS"].split())
        by_extension = {"cl_khr_fp64", "cl_amd_fp64"}.intersection(extensions)
        has_doubles = properties.get("CL_DEVICE_DOUBLE_FP_CONFIG") or by_extension
        facts |= {
            "extensions": extensions,
            "supports_fp64": bool(has_doubles),
            "supports_fp16": "cl_khr_fp16" in extensions,
        }
    return facts


def _by_suffix(properties: Properties, prefix: str) -> dict[str, int]:
    return {
        name[len(prefix) :].lower(): value for name, value in properties.items() if name.startswith(prefix)
    }


def _uuid(dashed: str) -> str | None:
    octets = bytes.fromhex(dashed.replace("-", ""))
    # AMD's runtime fills the 16 bytes with the digits of the UUID that HSA gives.
    if re.fullmatch(rb"[0-9a-f]{16}", octets):
        return f"GPU-{octets.decode()}"
    return dashed if any(octets) else None


def _pci_address(host: Host, properties: Properties, topology: str | None) -> str | None:
    if info := properties.get("CL_DEVICE_PCI_BUS_INFO_KHR"):
        return str(info).removeprefix(_PCI_PREFIX)
    bus, slot, domain = (properties.get(f"CL_DEVICE_PCI_{part}_ID_NV") for part in ("BUS", "SLOT", "DOMAIN"))
    if bus is not None and slot is not None:
        # The slot is documented as device * 8 + function, but driver 580 gives the device alone.
        places = [(bus, slot >> 3, slot & 7), (bus, slot, 0)]
    elif without_domain := PciAddress.parse(topology):
        places = [without_domain[1:]]
    else:
        return None
    # Neither form need hold the domain, so the bus settles it.
    addresses = filter(None, (PciAddress.parse(card.pci_address) for card in host.pci_cards()))
    found = [address for address in addresses if domain in (None, address.domain) and address[1:] in places]
    if len(found) > 1:
        return None
    return str(found[0] if found else PciAddress(domain or 0, *places[0]))
