"""What runs in the child interpreters. It only asks: it creates no context, and takes no GPU memory."""

from __future__ import annotations

from ctypes import (
    CDLL,
    Structure,
    c_char,
    c_char_p,
    c_int,
    c_size_t,
    c_ubyte,
    c_uint,
    c_ulong,
    c_ulonglong,
    c_void_p,
)

from sysdetect.driver import Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TEXT_SIZE = 96
_LAST_ATTRIBUTE = 106
_MOST_DEVICES = 1024
_AFFINITY_WORDS = 128
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_GPU_IS_LOST = 15
_MOST_LINKS = 36
# NVML_FI_DEV_NVLINK_GET_STATE, and the count, status and megabytes a second of the links to a Grace CPU.
_LINK_STATE, _C2C_COUNT, _C2C_STATUS, _C2C_SPEED = 165, 170, 171, 172
# NVML_FI_DEV_NVLINK_GET_SPEED, and NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON of older drivers.
_LINK_SPEED, _COMMON_SPEED = 164, 90
_TRAFFIC_DISABLED = 3


class _PciInfo(Structure):
    _fields_ = (("legacy_bus_id", c_char * 16), ("numbers", c_uint * 5), ("bus_id", c_char * 32))


class _SliceAttributes(Structure):
    _fields_ = (("sm_count", c_uint), ("engines_and_slices", c_uint * 7), ("memory_mib", c_ulonglong))


class _ProcessInfo(Structure):
    _fields_ = (("pid", c_uint), ("memory", c_ulonglong), ("instances", c_uint * 2))


class _FieldValue(Structure):
    _fields_ = (
        *(("field", c_uint), ("scope", c_uint), ("times", c_ulonglong * 2)),
        *(("type", c_uint), ("status", c_uint), ("value", c_uint), ("upper_half", c_uint)),
    )


# Each function's arguments after the device handle.
_CARD_QUERIES: dict[str, tuple[Any, ...]] = {
    "uuid": ("nvmlDeviceGetUUID", c_char * _TEXT_SIZE, _TEXT_SIZE),
    "name": ("nvmlDeviceGetName", c_char * _TEXT_SIZE, _TEXT_SIZE),
    "minor": ("nvmlDeviceGetMinorNumber", c_uint),
    "brand": ("nvmlDeviceGetBrand", c_uint),
    "pci": ("nvmlDeviceGetPciInfo_v3", _PciInfo),
    "memory": ("nvmlDeviceGetMemoryInfo", c_ulonglong * 3),
    "bus_width": ("nvmlDeviceGetMemoryBusWidth", c_uint),
    "capability": ("nvmlDeviceGetCudaComputeCapability", c_int, c_int),
    "cores": ("nvmlDeviceGetNumGpuCores", c_uint),
    "sm_mhz": ("nvmlDeviceGetMaxClockInfo", _SM_CLOCK, c_uint),
    "memory_mhz": ("nvmlDeviceGetMaxClockInfo", _MEMORY_CLOCK, c_uint),
    "mig_mode": ("nvmlDeviceGetMigMode", c_uint, c_uint),
    "ecc_mode": ("nvmlDeviceGetEccMode", c_uint, c_uint),
    "compute_mode": ("nvmlDeviceGetComputeMode", c_uint),
    "persistence_mode": ("nvmlDeviceGetPersistenceMode", c_uint),
    "performance_state": ("nvmlDeviceGetPerformanceState", c_uint),
    "milliwatts": ("nvmlDeviceGetPowerManagementLimit", c_uint),
    "pcie_generation": ("nvmlDeviceGetCurrPcieLinkGeneration", c_uint),
    "pcie_width": ("nvmlDeviceGetCurrPcieLinkWidth", c_uint),
    "max_pcie_generation": ("nvmlDeviceGetMaxPcieLinkGeneration", c_uint),
    "max_pcie_width": ("nvmlDeviceGetMaxPcieLinkWidth", c_uint),
    "affinity": ("nvmlDeviceGetCpuAffinity", _AFFINITY_WORDS, c_ulong * _AFFINITY_WORDS),
}
_SLICE_QUERIES: dict[str, tuple[Any, ...]] = {
    **{name: _CARD_QUERIES[name] for name in ("uuid", "name", "memory")},
    "attributes": ("nvmlDeviceGetAttributes_v2", _SliceAttributes),
    "gpu_instance": ("nvmlDeviceGetGpuInstanceId", c_uint),
    "compute_instance": ("nvmlDeviceGetComputeInstanceId", c_uint),
}


def ask_cuda(library: str) -> dict[str, Any]:
    cuda = Library(library)
    status = cuda.call("cuInit", 0)
    count = cuda.get("cuDeviceGetCount", c_int) if status == 0 else None
    return {
        "status": status,
        "version": cuda.get("cuDriverGetVersion", c_int),
        "devices": [_cuda_device(cuda, ordinal) for ordinal in _indices(count)],
    }


def started_bus_ids() -> list[str | None]:
    """Runs in the caller of `bind`. Before cuInit, counting the devices fails and starts nothing."""
    if not (cuda := Library.if_loaded("libcuda.so.1", "nvcuda.dll")):
        return []
    devices = (cuda.get("cuDeviceGet", c_int, n) for n in _indices(cuda.get("cuDeviceGetCount", c_int)))
    return [cuda.get("cuDeviceGetPCIBusId", c_char * 32, 32, device) for device in devices]


def ask_nvml(library: str) -> dict[str, Any]:
    nvml = Library(library)
    if (status := nvml.call("nvmlInit_v2")) != 0:
        return {"status": status, "devices": [], "is_stub": _is_nvml_stub(library)}
    return {
        "status": status,
        "version": nvml.get("nvmlSystemGetCudaDriverVersion", c_int),
        "driver_version": nvml.get("nvmlSystemGetDriverVersion", c_char * _TEXT_SIZE, _TEXT_SIZE),
        "devices": [_nvml_card(nvml, index) for index in _indices(nvml.get("nvmlDeviceGetCount_v2", c_uint))],
    }


def _is_nvml_stub(library: str) -> bool:
    """Tell the stub, which fails as an unloaded driver does, by its text for every error code."""
    error_text = getattr(CDLL(library), "nvmlErrorString", None)
    if error_text is None:
        return False
    error_text.restype = c_char_p
    return b"stub library" in (error_text(0) or b"")


def _indices(count: int | None) -> range:
    if count and not 0 < count <= _MOST_DEVICES:
        raise ValueError(f"the driver claims {count} devices")
    return range(count or 0)


def _cuda_device(cuda: Library, ordinal: int) -> dict[str, Any] | None:
    if (device := cuda.get("cuDeviceGet", c_int, ordinal)) is None:
        return None
    return {
        "name": cuda.get("cuDeviceGetName", c_char * 256, 256, device),
        # Only the second version gives a MIG slice its own UUID.
        "uuid": cuda.get("cuDeviceGetUuid_v2", c_ubyte * 16, device)
        or cuda.get("cuDeviceGetUuid", c_ubyte * 16, device),
        # With its node mask. Only Windows and WSL have one.
        "luid": cuda.get("cuDeviceGetLuid", c_ubyte * 8, c_uint, device),
        "bus_id": cuda.get("cuDeviceGetPCIBusId", c_char * 32, 32, device),
        "memory": cuda.get("cuDeviceTotalMem_v2", c_size_t, device),
        "attributes": [
            cuda.get("cuDeviceGetAttribute", c_int, n, device) for n in range(_LAST_ATTRIBUTE + 1)
        ],
    }


def _nvml_card(nvml: Library, index: int) -> dict[str, Any]:
    """Ask about one card. One that cannot be opened has only its status."""
    slot = (c_void_p * 1)()
    if (status := nvml.call("nvmlDeviceGetHandleByIndex_v2", index, slot)) != 0:
        return {"status": status}
    card = _ask(nvml, slot[0], _CARD_QUERIES)
    if card["memory"] is None:
        card["memory_status"] = nvml.call("nvmlDeviceGetMemoryInfo", slot[0], (c_ulonglong * 3)())
        if card["memory_status"] == _GPU_IS_LOST:  # NVML may still hand out a lost card's handle.
            return {"status": _GPU_IS_LOST}
    is_split = card["mig_mode"] and card["mig_mode"][0]
    places = _indices(nvml.get("nvmlDeviceGetMaxMigDeviceCount", slot[0], c_uint) if is_split else 0)
    handles = {n: nvml.get("nvmlDeviceGetMigDeviceHandleByIndex", slot[0], n, c_void_p) for n in places}
    slices = {number: _ask(nvml, handle, _SLICE_QUERIES) for number, handle in handles.items() if handle}
    return {**card, "status": 0, "slices": slices, **_links(nvml, slot[0])}


def _links(nvml: Library, handle: int | None) -> dict[str, Any]:
    """List each link whose state is told, with None for one that is down."""
    links: list[dict[str, Any] | None] = []
    for link in range(_MOST_LINKS):
        if (state := nvml.get("nvmlDeviceGetNvLinkState", handle, link, c_uint)) is None:
            continue
        # Only the field tells a link that sleeps to save power, or that may carry nothing.
        states = state, _field(nvml, handle, _LINK_STATE, link)
        is_up = any(states) and _TRAFFIC_DISABLED not in states
        remote = nvml.get("nvmlDeviceGetNvLinkRemotePciInfo_v2", handle, link, _PciInfo)
        answers = {
            "bus_id": remote and remote["bus_id"],
            "type": nvml.get("nvmlDeviceGetNvLinkRemoteDeviceType", handle, link, c_uint),
            "version": nvml.get("nvmlDeviceGetNvLinkVersion", handle, link, c_uint),
            "megabytes": _field(nvml, handle, _LINK_SPEED, link) or _field(nvml, handle, _COMMON_SPEED),
        }
        links.append(answers if is_up else None)
    to_cpu = [
        (_field(nvml, handle, _C2C_STATUS, link), _field(nvml, handle, _C2C_SPEED, link))
        for link in range(min(_field(nvml, handle, _C2C_COUNT) or 0, _MOST_LINKS))
    ]
    return {"nvlinks": links, "c2c_links": to_cpu}


def _field(nvml: Library, handle: int | None, number: int, scope: int = 0) -> int | None:
    fields = (_FieldValue * 1)(_FieldValue(number, scope))
    has_failed = nvml.call("nvmlDeviceGetFieldValues", handle, 1, fields) != 0 or fields[0].status
    return None if has_failed else int(fields[0].value)


def _ask(nvml: Library, handle: int | None, queries: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
    answers = {name: nvml.get(function, handle, *args) for name, (function, *args) in queries.items()}
    processes = nvml.get_list("nvmlDeviceGetComputeRunningProcesses_v3", handle, of=_ProcessInfo)
    return {**answers, "pids": processes and [process["pid"] for process in processes]}
