"""Reading the answers of ROCm's libraries."""

from collections.abc import Mapping
from typing import Any

from sysdetect.plugin import Host, known, merged

from ._device import ROCR_MASK, RocmDevice
from ._gpu import NO_UUID, Gpu
from ._libraries import find_hip
from ._record import peak_bandwidth

_GLOBAL_SEGMENT, _GROUP_SEGMENT, _COARSE_GRAINED = 0, 3, 4
_IS_APU = 2


def ask_hsa(host: Host, library: str) -> tuple[int | None, list[Gpu], list[Gpu]]:
    """Give hsa_init's status, the GPUs under ROCr's mask, and those without it if that can be told."""
    from . import _probe

    probe, unmasked_probe = host.probe(_probe.ask_hsa, library), host.probe_unmasked(_probe.ask_hsa, library)
    answer = probe.result()
    agents = every = list(map(_from_agent, answer["gpus"]))
    if host.getenv(ROCR_MASK) is not None:
        unmasked = host.result_of(unmasked_probe, f"HSA fails without {ROCR_MASK}")
        every = list(map(_from_agent, unmasked["gpus"])) if unmasked else []
    return answer["status"], agents, every


def complete_from_hip(host: Host, hsa: str, devices: list[RocmDevice]) -> list[RocmDevice]:
    """Fill in the memory figures that are still unknown. `devices` are in the order of HIP's ordinals."""
    if all(d.memory_bus_width and d.memory_clock for d in devices) or not (library := find_hip(host, hsa)):
        return devices
    from . import _probe

    probe = host.probe(_probe.ask_hip, library, len(devices))
    if not (answers := host.result_of(probe, "HIP did not report the memory clock and bus width")):
        return devices
    completed = []
    for device, (width, kilohertz) in zip(devices, answers, strict=True):
        told = merged(device, known(RocmDevice(memory_bus_width=width, memory_clock=(kilohertz or 0) * 1000)))
        bandwidth = peak_bandwidth(told) if told.partition is None else None
        more = RocmDevice(sources=(*device.sources, "hip"), peak_memory_bandwidth=bandwidth)
        completed.append(device if told == device else merged(more, told))
    return completed


def _from_agent(agent: Mapping[str, Any]) -> Gpu:
    pools = agent["pools"]
    # Up to three pools show the same memory, so they are never added.
    memory = [
        p["size"] for p in pools if p["segment"] == _GLOBAL_SEGMENT and (p["flags"] or 0) & _COARSE_GRAINED
    ]
    shared = [p["size"] for p in pools if p["segment"] == _GROUP_SEGMENT]
    l1, l2, l3, _ = agent["cache_sizes"] or (0, 0, 0, 0)
    device = RocmDevice(
        sources=("hsa",),
        name=agent["product_name"],
        rocm_version=agent["release"],
        gfx_target=agent["target"],
        target_id=(agent["isa"] or "").partition("--")[2],
        uuid=agent["uuid"] if agent["uuid"] != NO_UUID else None,
        device_id=agent["device_id"],
        xcc_count=agent["xccs"],
        compute_unit_count=agent["compute_units"],
        simd_per_compute_unit=agent["simds"],
        wavefront_size=agent["wavefront_size"],
        max_waves_per_compute_unit=agent["waves"],
        max_workgroup_size=agent["workgroup_size"],
        max_workgroup_dim=agent["workgroup_dim"],
        max_grid_dim=agent["grid_dim"],
        shared_memory_per_workgroup=shared[0] if shared else None,
        max_clock=(agent["mhz"] or 0) * 10**6,
        memory_size=memory[0] if memory else None,
        memory_bus_width=agent["bus_width"],
        memory_clock=(agent["memory_mhz"] or 0) * 10**6,
        integrated=bool(agent["memory_properties"] and agent["memory_properties"][0] & _IS_APU) or None,
        l1_cache_size=l1,
        # Newer runtimes add up the L2 caches of all dies.
        l2_cache_size=l2 if (agent["xccs"] or 1) == 1 else None,
        l3_cache_size=l3,
    )
    return Gpu(agent["domain"], agent["location"], known(device))
