"""The record of a ROCm device."""

from sysdetect import Accelerator, Attr
from sysdetect.plugin import attr, record

ROCR_MASK = "ROCR_VISIBLE_DEVICES"
HIP_MASK = "HIP_VISIBLE_DEVICES"
CUDA_MASK = "CUDA_VISIBLE_DEVICES"
HIP_MASKS = (HIP_MASK, CUDA_MASK)
_PAPI = "PAPI_DEV_ATTR__ROCM_"


@record
class RocmDevice(Accelerator):
    """A GPU, or a partition of one. Its index is the caller's HIP ordinal."""

    name: Attr[str | None] = attr("Product name; where that is unknown, the gfx target")
    compute_unit_count: Attr[int | None] = attr(
        "Compute units (CUs); on RDNA, two make a workgroup processor",
        headline="{} CUs",
        papi=_PAPI + "UINT_CU_COUNT",
    )
    gfx_target: Attr[str | None] = attr("Compiler target, such as gfx90a", papi=_PAPI + "CHAR_DEVICE_NAME")
    target_id: Attr[str | None] = attr(
        "The target and modes that HSA loads code for, such as gfx90a:sramecc+:xnack-", scope="process"
    )
    architecture: Attr[str | None] = attr("Architecture name, such as CDNA 3", derived=True)
    compute_capability: Attr[tuple[int, int] | None] = attr(
        "The target's major and minor version, as HIP gives them",
        papi=(_PAPI + "UINT_COMP_CAP_MAJOR", _PAPI + "UINT_COMP_CAP_MINOR"),
    )
    device_id: Attr[int | None] = attr("PCI device id")
    xcc_count: Attr[int | None] = attr("Accelerator dies that it spans")
    simd_per_compute_unit: Attr[int | None] = attr("SIMDs in a compute unit", papi=_PAPI + "UINT_SIMD_PER_CU")
    wavefront_size: Attr[int | None] = attr("Work-items in a wavefront", papi=_PAPI + "UINT_WAVEFRONT_SIZE")
    max_waves_per_compute_unit: Attr[int | None] = attr(
        "Most wavefronts resident on a compute unit", papi=_PAPI + "UINT_WAVE_PER_CU"
    )
    max_workgroup_size: Attr[int | None] = attr(
        "Most work-items in a workgroup", papi=_PAPI + "UINT_WORKGROUP_SIZE"
    )
    max_workgroup_dim: Attr[tuple[int, int, int] | None] = attr(
        "Largest workgroup, in x, y and z", papi=tuple(f"{_PAPI}UINT_WG_DIM_{axis}" for axis in "XYZ")
    )
    max_grid_dim: Attr[tuple[int, int, int] | None] = attr(
        "Largest grid, in x, y and z", papi=tuple(f"{_PAPI}UINT_GRD_DIM_{axis}" for axis in "XYZ")
    )
    shared_memory_per_workgroup: Attr[int | None] = attr(
        "Local data share of a workgroup", unit="bytes", papi=_PAPI + "UINT_SHM_PER_WG"
    )
    l1_cache_size: Attr[int | None] = attr("First vector cache of one compute unit", unit="bytes")
    l2_cache_size: Attr[int | None] = attr("One L2 cache", unit="bytes")
    l3_cache_size: Attr[int | None] = attr("Infinity Cache", unit="bytes", optional=True)
    cache_line_size: Attr[int | None] = attr("Line size of the first vector cache", unit="bytes")
    vram_size: Attr[int | None] = attr(
        "The whole card's own memory; on an APU, the firmware's carve-out", unit="bytes"
    )
    gtt_size: Attr[int | None] = attr(
        "Host memory that it may share (GTT), an APU's main pool", unit="bytes", approximate=True
    )
    ecc_enabled: Attr[bool | None] = attr("Whether the kernel has ECC on for its memory", scope="software")
    power_limit: Attr[float | None] = attr("Power limit of its card", unit="watts", scope="software")
    rocm_version: Attr[str | None] = attr(
        "Version of the ROCm install whose runtime answered", scope="software", headline="ROCm {}"
    )
    kfd_node: Attr[int | None] = attr("Its node in the kernel's KFD topology", scope="identity")
    papi_uid: Attr[int | None] = attr(
        "PCI domain and location, packed as PAPI does", scope="identity", papi=_PAPI + "ULONG_UID"
    )
    sources: Attr[tuple[str, ...]] = attr("Which of kfd, hsa and hip answered", scope="process")


PAPI_REPORT = (
    ("Name", "gfx_target"),
    ("Wavefront size", "wavefront_size"),
    ("SIMD per compute unit", "simd_per_compute_unit"),
    ("Max threads per workgroup", "max_workgroup_size"),
    ("Max waves per compute unit", "max_waves_per_compute_unit"),
    ("Max shared memory per workgroup", "shared_memory_per_workgroup"),
    *((f"Max workgroup dim {axis}", f"max_workgroup_dim.{index}") for index, axis in enumerate("xyz")),
    *((f"Max grid dim {axis}", f"max_grid_dim.{index}") for index, axis in enumerate("xyz")),
    ("Compute unit count", "compute_unit_count"),
    ("Compute capability", "compute_capability"),
)
