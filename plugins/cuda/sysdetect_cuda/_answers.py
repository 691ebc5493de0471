"""The two libraries' answers as devices, in base units."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sysdetect.plugin import PciAddress, format_uuid, known, merged

from ._architectures import ARCHITECTURES
from ._device import CudaDevice
from ._names import names_an_integrated_gpu, readable

_COMPUTE_MODES = {0: "default", 2: "prohibited", 3: "exclusive_process"}
_NVML_NOT_SUPPORTED = 3
# nvmlBrandType_t's Tesla and NVIDIA. On other cards NVML's top clock is a ceiling far above the rated boost.
_DATA_CENTRE_BRANDS = (2, 14)
# P5 to P15 save power. The next number of nvmlPstates_t stands for an unknown state.
_IDLE_STATES = range(5, 16)


class Card(NamedTuple):
    whole: CudaDevice
    slices: Sequence[CudaDevice] = ()

    @property
    def devices(self) -> Sequence[CudaDevice]:
        """What it can offer. In MIG mode that is only its slices, of which there may be none."""
        return self.slices if self.whole.mig_enabled else [self.whole]


def from_cuda(answer: Mapping[str, Any]) -> CudaDevice:
    """Read CUDA's answer. The numbers are those of CUdevice_attribute."""
    values: list[int | None] = answer["attributes"]

    def flag(number: int) -> bool | None:
        return None if values[number] is None else bool(values[number])

    def row(*numbers: int) -> Any:
        items = tuple(values[number] for number in numbers)
        return items if items[0] and None not in items else None

    device = CudaDevice(
        name=readable(answer["name"]),
        uuid=_uuid(answer["uuid"]),
        luid=bytes(answer["luid"][0]).hex() if answer["luid"] and any(answer["luid"][0]) else None,
        pci_address=_pci_address(answer["bus_id"]),
        memory_size=answer["memory"],
        max_threads_per_block=values[1],
        max_block_dim=row(2, 3, 4),
        max_grid_dim=row(5, 6, 7),
        shared_memory_per_block=values[8],
        constant_memory_size=values[9],
        warp_size=values[10],
        max_pitch=values[11],
        registers_per_block=values[12],
        max_clock=(values[13] or 0) * 1000,
        texture_alignment=values[14],
        can_overlap_copies=flag(15),
        compute_unit_count=values[16],
        kernel_time_limit=flag(17),
        integrated=flag(18),
        can_map_host_memory=flag(19),
        compute_mode=None if values[20] is None else _COMPUTE_MODES.get(values[20]),
        max_texture_1d=values[21],
        max_texture_2d=row(22, 23),
        max_texture_3d=row(24, 25, 26),
        max_layered_texture_2d=row(27, 28, 29),
        surface_alignment=values[30],
        concurrent_kernels=flag(31),
        ecc_enabled=flag(32),
        memory_clock=(values[36] or 0) * 1000,
        memory_bus_width=values[37],
        l2_cache_size=values[38],
        max_threads_per_sm=values[39],
        copy_engine_count=values[40],
        unified_addressing=flag(41),
        max_layered_texture_1d=row(42, 43),
        compute_capability=row(75, 76),
        shared_memory_per_sm=values[81],
        registers_per_sm=values[82],
        managed_memory=flag(83),
        compute_preemption=flag(90),
        cooperative_launch=flag(95),
        shared_memory_per_block_optin=values[97],
        max_blocks_per_sm=values[106],
        sources=("cuda",),
    )
    return known(device)


def fp64_ratio(answer: Mapping[str, Any] | None) -> int | None:
    """How many times slower FP64 is than FP32, by CUDA's word."""
    return answer["attributes"][87] if answer else None


def from_nvml(card: Mapping[str, Any], more: CudaDevice) -> Card:
    capability = card["capability"] if card["capability"] and card["capability"][0] else None
    cores_per_sm = ARCHITECTURES[capability].fp32_units if capability in ARCHITECTURES else None
    told = CudaDevice(
        pci_address=card["pci"] and _pci_address(card["pci"]["bus_id"]),
        local_cpus=_cpus(card["affinity"]),
        compute_capability=capability,
        compute_unit_count=cores_per_sm and (card["cores"] or 0) // cores_per_sm,
        max_clock=(card["sm_mhz"] or 0) * 10**6 if card["brand"] in _DATA_CENTRE_BRANDS else None,
        memory_clock=(card["memory_mhz"] or 0) * 10**6,
        memory_bus_width=card["bus_width"],
        integrated=_is_integrated(card),
        ecc_enabled=card["ecc_mode"] and bool(card["ecc_mode"][0]),
        mig_enabled=card["mig_mode"] and bool(card["mig_mode"][0]),
        compute_mode=_COMPUTE_MODES.get(card["compute_mode"]),
        persistence_mode=None if card["persistence_mode"] is None else bool(card["persistence_mode"]),
        power_limit=(card["milliwatts"] or 0) / 1000,
        pcie_generation=card["pcie_generation"],
        pcie_width=card["pcie_width"],
        is_link_idle=_is_link_idle(card),
        max_pcie_generation=card["max_pcie_generation"],
        max_pcie_width=card["max_pcie_width"],
        device_files=None if card["minor"] is None else (f"/dev/nvidia{card['minor']}",),
        sources=("nvml",),
    )
    whole = merged(more, _of_card_or_slice(card), known(told))
    slices = card["slices"].items()
    return Card(
        whole, [merged(CudaDevice(partition=n), _of_card_or_slice(s), as_slice_of(whole)) for n, s in slices]
    )


def as_slice_of(card: CudaDevice) -> CudaDevice:
    """Keep what a card's facts tell about any MIG slice of it."""
    own = CudaDevice
    of_the_whole = (own.uuid, own.memory_bus_width, own.total_memory_size, own.memory_size, own.free_memory)
    unknown: dict[str, Any] = {
        key.name: None for key in (*of_the_whole, own.compute_unit_count, own.process_ids, own.device_files)
    }
    return merged(CudaDevice(parent_uuid=card.uuid), CudaDevice(**vars(card) | unknown))


def has_answered(device: CudaDevice) -> bool:
    """Whether a device has more than its place in the list, which is all that a lost card has."""
    return bool(device.name or device.uuid or device.pci_address)


def _of_card_or_slice(answer: Mapping[str, Any]) -> CudaDevice:
    memory, free, _ = answer["memory"] or (0, 0, 0)
    return CudaDevice(
        name=readable(answer["name"]),
        uuid=_nvml_uuid(answer["uuid"]),
        compute_unit_count=(answer.get("attributes") or {}).get("sm_count") or None,
        memory_size=memory or None,
        total_memory_size=memory or None,
        free_memory=free if memory else None,
        process_ids=None if answer["pids"] is None else tuple(sorted(set(answer["pids"]))),
    )


def _is_integrated(card: Mapping[str, Any]) -> bool | None:
    if names_an_integrated_gpu(card["name"]):
        return True
    # A GPU that uses the host's memory has none for NVML to describe.
    return {None: False, _NVML_NOT_SUPPORTED: True}.get(card.get("memory_status"))


def _is_link_idle(card: Mapping[str, Any]) -> bool | None:
    if card["performance_state"] is None:
        return None
    # A data centre's card slows its idle link, and keeps its lanes.
    return card["performance_state"] in _IDLE_STATES and card["brand"] not in _DATA_CENTRE_BRANDS


def _nvml_uuid(text: str | None) -> str | None:
    """Read a UUID, whose prefix Jetson's NVML leaves out."""
    uuid = readable(text)
    return uuid if uuid is None or uuid.startswith(("GPU-", "MIG-")) else f"GPU-{uuid}"


def _uuid(octets: tuple[int, ...] | None) -> str | None:
    return f"GPU-{format_uuid(octets)}" if octets and any(octets) else None


def _pci_address(bus_id: str | None) -> str | None:
    address = PciAddress.parse(bus_id)
    return str(address) if address and any(address) else None  # A Jetson's GPU is on no bus, and says zeros.


def _cpus(words: tuple[int, ...] | None) -> tuple[int, ...] | None:
    width = 8 * struct.calcsize("L")
    set_words = [(place, word) for place, word in enumerate(words or ()) if word]
    return (
        tuple(place * width + bit for place, word in set_words for bit in range(width) if word >> bit & 1)
        or None
    )
