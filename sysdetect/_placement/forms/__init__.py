"""A plan's masks for other nodes of the same kind, whose GPUs have other UUIDs."""

from collections.abc import Collection

import attrs

from ..._queries.hardware import Hardware
from ..planner.gpus import Gpu, visible_gpus


def numbered_gpus(hardware: Hardware, set_variables: Collection[str]) -> list[Gpu]:
    """List the GPUs, with numbers for UUIDs in their masks. Only the node's own numbers of whole cards do."""

    def numbered(gpu: Gpu) -> Gpu:
        device, masks = gpu.device, gpu.device.mask_names or {}
        is_masked = hardware.types[gpu.type_name].hidden_devices or not masks.keys().isdisjoint(set_variables)
        if is_masked or device.partition is not None or device.uuid not in masks.values():
            return gpu
        entries = {name: str(gpu.index) if entry == device.uuid else entry for name, entry in masks.items()}
        return attrs.evolve(gpu, device=attrs.evolve(device, mask_names=entries))

    return list(map(numbered, visible_gpus(hardware)))
