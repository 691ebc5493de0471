"""The record of a Level Zero device."""

from sysdetect import Accelerator, Attr
from sysdetect.plugin import attr, record

MASK, HIERARCHY = "ZE_AFFINITY_MASK", "ZE_FLAT_DEVICE_HIERARCHY"
BUS_ORDER = "ZE_ENABLE_PCI_ID_DEVICE_ORDER"
CHECK_CARD = "look for errors of i915 or xe in dmesg or the Event Viewer; the card may need a reset"


@record
class LevelZeroDevice(Accelerator):
    """A GPU, or one tile of it. Its index is its place among the GPUs that `zeDeviceGet` gives the caller."""

    compute_unit_count: Attr[int | None] = attr(
        "Execution units (EUs), which Intel also calls vector engines", headline="{} EUs"
    )
    device_id: Attr[int | None] = attr("PCI device id")
    tile_count: Attr[int | None] = attr("Tiles that it spans")
    slice_count: Attr[int | None] = attr("Slices, at the most")
    subslices_per_slice: Attr[int | None] = attr("Most sub-slices (Xe cores) in a slice")
    eus_per_subslice: Attr[int | None] = attr("Most EUs in a sub-slice")
    threads_per_eu: Attr[int | None] = attr("Hardware threads of an EU")
    simd_width: Attr[int | None] = attr("FP32 lanes of an EU")
    subgroup_sizes: Attr[tuple[int, ...] | None] = attr("Sizes that a sub-group may have")
    max_workgroup_size: Attr[int | None] = attr("Most work-items in a group")
    max_workgroup_dim: Attr[tuple[int, int, int] | None] = attr("Largest group, in x, y and z")
    max_group_count: Attr[tuple[int, int, int] | None] = attr("Most groups in a launch, in x, y and z")
    shared_memory_per_workgroup: Attr[int | None] = attr("Shared local memory of a group", unit="bytes")
    max_allocation_size: Attr[int | None] = attr("Largest allocation", unit="bytes", approximate=True)
    last_level_cache_size: Attr[int | None] = attr("Its largest cache", unit="bytes")
    supports_fp16: Attr[bool | None] = attr("Whether it computes in half precision")
    supports_int64_atomics: Attr[bool | None] = attr("Whether it has 64-bit atomic operations")
    ecc_enabled: Attr[bool | None] = attr("Whether its memory corrects errors", scope="software")
    max_pcie_generation: Attr[int | None] = attr("Newest PCIe generation that it supports")
    max_pcie_width: Attr[int | None] = attr("Most PCIe lanes that it supports")
    sources: Attr[tuple[str, ...]] = attr("Which of core, sysman and files answered", scope="process")
