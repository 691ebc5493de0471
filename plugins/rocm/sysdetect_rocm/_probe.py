"""What runs in the child interpreters."""

from __future__ import annotations

import os
from ctypes import CFUNCTYPE, c_char, c_int, c_size_t, c_ubyte, c_uint16, c_uint32, c_uint64, c_void_p

from sysdetect.driver import Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEVICE_KIND, _GPU = 17, 1
_AGENT_ISA, _ISA_NAME = 19, 1
# hsa_agent_info_t and hsa_amd_agent_info_t. No call takes a buffer size, so each type must be right.
# The cache line size (0xA001) is not asked: it is the L2's or a constant 64, never the vector cache's.
_AGENT_QUERIES: dict[str, tuple[int, type]] = {
    "target": (0, c_char * 64),
    "wavefront_size": (6, c_uint32),
    "workgroup_dim": (7, c_uint16 * 3),
    "workgroup_size": (8, c_uint32),
    "grid_dim": (9, c_uint32 * 3),
    "cache_sizes": (18, c_uint32 * 4),
    "device_id": (0xA000, c_uint32),
    "compute_units": (0xA002, c_uint32),
    "mhz": (0xA003, c_uint32),
    "location": (0xA006, c_uint32),
    "bus_width": (0xA007, c_uint32),
    "memory_mhz": (0xA008, c_uint32),
    "product_name": (0xA009, c_char * 64),
    "waves": (0xA00A, c_uint32),
    "simds": (0xA00B, c_uint32),
    "domain": (0xA00F, c_uint32),
    "uuid": (0xA011, c_char * 64),
    "xccs": (0xA111, c_uint32),
    "memory_properties": (0xA114, c_ubyte * 8),
}
# hsa_amd_memory_pool_info_t.
_POOL_QUERIES: dict[str, tuple[int, type]] = {
    "segment": (0, c_uint32),
    "flags": (1, c_uint32),
    "size": (2, c_size_t),
}
# hipDeviceAttribute_t, from version 5 on.
_HIP_BUS_WIDTH, _HIP_MEMORY_KHZ = 59, 60
_HIP_ATTRIBUTES = (5, 16, 19, *range(26, 32), 56, 59, 60, 63, 74, 87)
# hipDeviceProp_t starts with the name. The buffer leaves it room to grow.
_NAME_SIZE, _PROPERTIES_SIZE = 256, 8192
_MOST_DEVICES = 1024

_Visitor = CFUNCTYPE(c_int, c_uint64, c_void_p)


def ask_hsa(library: str) -> dict[str, Any]:
    hsa = Library(library)
    status = hsa.call("hsa_init")
    agents = _handles(hsa, "hsa_iterate_agents") if status == 0 else []
    gpus = [agent for agent in agents if hsa.get("hsa_agent_get_info", agent, _DEVICE_KIND, c_uint32) == _GPU]
    release = {"release": _release_of(library)}
    return {"status": status, "gpus": [_describe(hsa, agent) | release for agent in gpus]}


def _release_of(library: str) -> str | None:
    """Read the install's own file, as HSA reports only the version of its specification."""
    root = os.path.dirname(os.path.dirname(os.path.realpath(library)))
    try:
        with open(f"{root}/.info/version", errors="replace") as file:
            return file.read(40).partition("-")[0].strip()
    except OSError:
        return None


def ask_hip(library: str, count: int) -> list[tuple[int | None, int | None]]:
    """Ask for each ordinal's memory bus width and memory clock."""
    hip = Library(library)
    return [
        (
            hip.get("hipDeviceGetAttribute", c_int, _HIP_BUS_WIDTH, ordinal),
            hip.get("hipDeviceGetAttribute", c_int, _HIP_MEMORY_KHZ, ordinal),
        )
        for ordinal in range(count)
    ]


def list_hip_devices(library: str) -> list[dict[str, Any]]:
    hip = Library(library)
    return [
        {
            "name": hip.get("hipDeviceGetName", c_char * 256, 256, ordinal),
            "bus_id": hip.get("hipDeviceGetPCIBusId", c_char * 32, 32, ordinal),
            "memory": hip.get("hipDeviceTotalMem", c_size_t, ordinal),
            "target": _hip_target(hip, ordinal),
            "attributes": {n: hip.get("hipDeviceGetAttribute", c_int, n, ordinal) for n in _HIP_ATTRIBUTES},
        }
        for ordinal in range(min(hip.get("hipGetDeviceCount", c_int) or 0, _MOST_DEVICES))
    ]


def _hip_target(hip: Library, ordinal: int) -> str | None:
    """Find the gfx target in the structure of properties, at a place that moves between versions."""
    functions = ("hipGetDevicePropertiesR0600", "hipGetDeviceProperties")
    properties = next(
        filter(None, (hip.get(name, c_ubyte * _PROPERTIES_SIZE, ordinal) for name in functions)), ()
    )
    _, prefix, rest = bytes(properties[_NAME_SIZE:]).partition(b"gfx")
    return (prefix + rest.partition(b"\0")[0].partition(b":")[0]).decode(errors="replace") or None


def _describe(hsa: Library, agent: c_uint64) -> dict[str, Any]:
    pools = [
        {name: hsa.get("hsa_amd_memory_pool_get_info", pool, *query) for name, query in _POOL_QUERIES.items()}
        for pool in _handles(hsa, "hsa_amd_agent_iterate_memory_pools", agent)
    ]
    answers = {name: hsa.get("hsa_agent_get_info", agent, *query) for name, query in _AGENT_QUERIES.items()}
    isa = hsa.get("hsa_agent_get_info", agent, _AGENT_ISA, c_uint64)
    isa_name = hsa.get("hsa_isa_get_info_alt", c_uint64(isa), _ISA_NAME, c_char * 256) if isa else None
    return answers | {"pools": pools, "isa": isa_name}


def _handles(hsa: Library, iterate: str, *owner: c_uint64) -> list[c_uint64]:
    handles = []

    def visit(handle: int, _: object) -> int:
        handles.append(c_uint64(handle))
        return 0

    hsa.call(iterate, *owner, _Visitor(visit), None)
    return handles
