"""The record of a CUDA device."""

from sysdetect import Accelerator, Attr
from sysdetect.plugin import attr, record

NVIDIA = 0x10DE
MASK = "CUDA_VISIBLE_DEVICES"
CHECK_CARD = "look for Xid errors in dmesg or the Event Viewer; the card may need a reset"
_PAPI = "PAPI_DEV_ATTR__CUDA_"


@record
class CudaDevice(Accelerator):
    """A GPU, or a MIG slice of one. Its index is the caller's CUDA ordinal."""

    name: Attr[str | None] = attr("Product name", papi=_PAPI + "CHAR_DEVICE_NAME")
    compute_unit_count: Attr[int | None] = attr(
        "Streaming multiprocessors (SMs)", headline="{} SMs", papi=_PAPI + "UINT_SM_COUNT"
    )
    architecture: Attr[str | None] = attr("Architecture name, such as Hopper", derived=True)
    compute_capability: Attr[tuple[int, int] | None] = attr(
        "Major and minor compute capability",
        papi=(_PAPI + "UINT_COMP_CAP_MAJOR", _PAPI + "UINT_COMP_CAP_MINOR"),
    )
    core_count: Attr[int | None] = attr("FP32 cores in all SMs", derived=True)
    warp_size: Attr[int | None] = attr("Threads in a warp", papi=_PAPI + "UINT_WARP_SIZE")
    max_threads_per_block: Attr[int | None] = attr("Most threads in a block", papi=_PAPI + "UINT_THR_PER_BLK")
    max_threads_per_sm: Attr[int | None] = attr("Most threads resident on an SM")
    max_blocks_per_sm: Attr[int | None] = attr(
        "Most blocks resident on an SM", papi=_PAPI + "UINT_BLK_PER_SM"
    )
    max_block_dim: Attr[tuple[int, int, int] | None] = attr(
        "Largest block, in x, y and z", papi=tuple(f"{_PAPI}UINT_BLK_DIM_{axis}" for axis in "XYZ")
    )
    max_grid_dim: Attr[tuple[int, int, int] | None] = attr(
        "Largest grid, in x, y and z", papi=tuple(f"{_PAPI}UINT_GRD_DIM_{axis}" for axis in "XYZ")
    )
    registers_per_block: Attr[int | None] = attr("32-bit registers that a block may use")
    registers_per_sm: Attr[int | None] = attr("32-bit registers in an SM")

    total_memory_size: Attr[int | None] = attr(
        "Memory with the driver's reserve, as nvidia-smi gives it", unit="bytes", approximate=True
    )
    l2_cache_size: Attr[int | None] = attr("L2 cache", unit="bytes")
    constant_memory_size: Attr[int | None] = attr("Constant memory", unit="bytes")
    shared_memory_per_block: Attr[int | None] = attr(
        "Shared memory that a block gets by default", unit="bytes", papi=_PAPI + "UINT_SHM_PER_BLK"
    )
    shared_memory_per_block_optin: Attr[int | None] = attr(
        "Shared memory that a block can opt in to", unit="bytes"
    )
    shared_memory_per_sm: Attr[int | None] = attr(
        "Shared memory in an SM", unit="bytes", papi=_PAPI + "UINT_SHM_PER_SM"
    )
    max_pitch: Attr[int | None] = attr("Largest pitch of a memory copy", unit="bytes")
    texture_alignment: Attr[int | None] = attr("Alignment of textures", unit="bytes")
    surface_alignment: Attr[int | None] = attr("Alignment of surfaces", unit="bytes")
    max_texture_1d: Attr[int | None] = attr("Largest 1D texture")
    max_texture_2d: Attr[tuple[int, int] | None] = attr("Largest 2D texture")
    max_texture_3d: Attr[tuple[int, int, int] | None] = attr("Largest 3D texture")
    max_layered_texture_1d: Attr[tuple[int, int] | None] = attr("Width and layers of a layered 1D texture")
    max_layered_texture_2d: Attr[tuple[int, int, int] | None] = attr(
        "Size and layers of a layered 2D texture"
    )

    copy_engine_count: Attr[int | None] = attr("Asynchronous copy engines")
    concurrent_kernels: Attr[bool | None] = attr(
        "Whether kernels of one context can run at once", papi=_PAPI + "UINT_MULTI_KERNEL"
    )
    can_map_host_memory: Attr[bool | None] = attr(
        "Whether it can map host memory", papi=_PAPI + "UINT_MAP_HOST_MEM"
    )
    can_overlap_copies: Attr[bool | None] = attr(
        "Whether it can copy while it computes", papi=_PAPI + "UINT_MEMCPY_OVERLAP"
    )
    unified_addressing: Attr[bool | None] = attr(
        "Whether it shares the host's address space", papi=_PAPI + "UINT_UNIFIED_ADDR"
    )
    managed_memory: Attr[bool | None] = attr(
        "Whether it supports managed memory", papi=_PAPI + "UINT_MANAGED_MEM"
    )
    compute_preemption: Attr[bool | None] = attr("Whether kernels can be preempted")
    cooperative_launch: Attr[bool | None] = attr("Whether it supports cooperative launches")

    kernel_time_limit: Attr[bool | None] = attr("Whether a watchdog ends long kernels", scope="software")
    ecc_enabled: Attr[bool | None] = attr("Whether ECC is on", scope="software")
    compute_mode: Attr[str | None] = attr("default, prohibited or exclusive_process", scope="software")
    persistence_mode: Attr[bool | None] = attr(
        "Whether the driver stays started while no program uses it", scope="software"
    )
    mig_enabled: Attr[bool | None] = attr("Whether its card is in MIG mode", scope="software", optional=True)
    power_limit: Attr[float | None] = attr("Power limit of its card", unit="watts", scope="software")
    cuda_version: Attr[str | None] = attr(
        "Newest CUDA version that the driver supports", scope="software", headline="CUDA {}"
    )
    max_pcie_generation: Attr[int | None] = attr("Highest PCIe generation of card and slot together")
    max_pcie_width: Attr[int | None] = attr("Most PCIe lanes of card and slot together")

    nvml_index: Attr[int | None] = attr("Its card's index in NVML and nvidia-smi", scope="identity")
    parent_uuid: Attr[str | None] = attr(
        "For a MIG slice, the UUID of its card", scope="identity", optional=True
    )
    papi_uid: Attr[int | None] = attr("PAPI's hash of the UUID", scope="identity", papi=_PAPI + "ULONG_UID")
    sources: Attr[tuple[str, ...]] = attr("Which of cuda, nvml and files answered", scope="process")


PAPI_REPORT = (
    ("UID", "papi_uid"),
    ("Name", "name"),
    ("Warp size", "warp_size"),
    ("Max threads per block", "max_threads_per_block"),
    ("Max blocks per multiprocessor", "max_blocks_per_sm"),
    ("Max shared memory per block", "shared_memory_per_block"),
    ("Max shared memory per multiprocessor", "shared_memory_per_sm"),
    *((f"Max block dim {axis}", f"max_block_dim.{index}") for index, axis in enumerate("xyz")),
    *((f"Max grid dim {axis}", f"max_grid_dim.{index}") for index, axis in enumerate("xyz")),
    ("Multiprocessor count", "compute_unit_count"),
    ("Multiple kernels per context", "concurrent_kernels"),
    ("Can map host memory", "can_map_host_memory"),
    ("Can overlap compute and data transfer", "can_overlap_copies"),
    ("Has unified addressing", "unified_addressing"),
    ("Has managed memory", "managed_memory"),
    ("Compute capability", "compute_capability"),
)
