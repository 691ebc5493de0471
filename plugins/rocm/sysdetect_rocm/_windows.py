"""AMD GPUs on Windows, where HIP is the only source."""

from typing import Any

from sysdetect import Status
from sysdetect.plugin import Host, PciAddress, Unavailable, known, merged

from ._device import HIP_MASK, HIP_MASKS, RocmDevice
from ._libraries import HIP_LIBRARIES
from ._masks import entry_at, read_hip_mask
from ._record import from_target, peak_bandwidth

_FIRST_RDNA_CAPABILITY = (10, 0)


def detect(host: Host) -> list[RocmDevice]:
    if not host.find_library():
        return []
    from ._probe import list_hip_devices

    paths = {name: path for name in HIP_LIBRARIES if (path := host.find_library(name, is_needed=False))}
    answers = _ask_libraries(host, paths)
    name, gpus = max(answers.items(), key=lambda item: len(item[1]))
    offered = {gpu["bus_id"] for gpu in gpus}
    for library, others in answers.items():
        if unoffered := [str(gpu["name"]) for gpu in others if gpu["bus_id"] not in offered]:
            reason = f"the devices are those of {name}; {library} also lists {', '.join(unoffered)}"
            host.report(reason, "use a program that is built for that version of HIP")
    variable, mask = read_hip_mask(host)
    if mask is not None:
        unmasked = host.probe(list_hip_devices, paths[name], environment=dict.fromkeys(HIP_MASKS))
        for index, gpu in enumerate(host.result_of(unmasked, f"HIP fails without {variable}") or ()):
            if gpu["bus_id"] not in offered:
                host.add_hidden(_to_device(host, gpu, str(index)), variable)
    elif not gpus and host.pci_cards(0x1002, bound_to=("amdgpu",)):
        raise Unavailable(Status.NO_DEVICE, "HIP is installed, but supports no AMD card of this machine")
    return [_to_device(host, gpu, entry_at(mask, ordinal)) for ordinal, gpu in enumerate(gpus)]


def _ask_libraries(host: Host, paths: dict[str, str]) -> dict[str, list[dict[str, Any]]]:
    """List the GPUs of each version of HIP. One that fails is only reported, if another offers a GPU."""
    from ._probe import list_hip_devices

    probes = {name: host.probe(list_hip_devices, path) for name, path in paths.items()}
    answers, failures = {}, {}
    for name, probe in probes.items():
        try:
            answers[name] = probe.result()
        except Unavailable as error:
            failures[name] = error
    if failures and not any(answers.values()):
        raise next(iter(failures.values()))
    for library, failure in failures.items():
        host.report(f"{library} gave no answer: {failure.reason}", failure.next_step, is_fault=True)
    return answers


def _to_device(host: Host, gpu: dict[str, Any], mask_entry: str) -> RocmDevice:
    """Read HIP's answer. The numbers are those of hipDeviceAttribute_t."""
    values, address = gpu["attributes"], PciAddress.parse(gpu["bus_id"])
    workgroup_dim, grid_dim = ((values[n], values[n + 1], values[n + 2]) for n in (26, 29))
    # On RDNA, HIP counts workgroup processors unless it is told not to. Without a target, that is unknown.
    capability = from_target(RocmDevice(gfx_target=gpu["target"])).compute_capability
    is_paired = (capability or ()) >= _FIRST_RDNA_CAPABILITY and host.getenv("GPU_ENABLE_WGP_MODE") != "0"
    told = RocmDevice(
        name=gpu["name"],
        gfx_target=gpu["target"],
        memory_size=gpu["memory"],
        pci_address=str(address) if address else None,
        max_clock=(values[5] or 0) * 1000,
        integrated=None if values[16] is None else bool(values[16]),
        l2_cache_size=values[19],
        max_workgroup_dim=workgroup_dim if all(workgroup_dim) else None,
        max_grid_dim=grid_dim if all(grid_dim) else None,
        max_workgroup_size=values[56],
        memory_bus_width=values[59],
        memory_clock=(values[60] or 0) * 1000,
        compute_unit_count=(values[63] or 0) * (2 if is_paired else 1) if capability else None,
        shared_memory_per_workgroup=values[74],
        wavefront_size=values[87],
        runtime_id=5,
        runtime_name="hip",
        sources=("hip",),
        mask_names={HIP_MASK: mask_entry},
    )
    return merged(known(told), from_target(told), RocmDevice(peak_memory_bandwidth=peak_bandwidth(told)))
