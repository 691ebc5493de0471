"""The record of an OpenCL device."""

from collections.abc import Mapping
from typing import Any

from sysdetect import Accelerator, Attr
from sysdetect.plugin import attr, record


@record
class OpenCLDevice(Accelerator):
    """A device of any type. Platforms with more GPUs come first, and each keeps its own order."""

    platform_name: Attr[str | None] = attr("Name of its platform")
    platform_vendor: Attr[str | None] = attr("Vendor of its platform")
    platform_version: Attr[str | None] = attr("Version of its platform", scope="software")
    index_in_platform: Attr[int | None] = attr("Its place among its platform's devices", scope="identity")
    device_types: Attr[tuple[str, ...] | None] = attr(
        "Which of cpu, gpu, accelerator, custom and default it claims"
    )
    vendor_id: Attr[int | None] = attr("Vendor id, as its driver gives it")
    compiler_available: Attr[bool | None] = attr("Whether it builds programs from source", scope="software")
    device_version: Attr[str | None] = attr("OpenCL version that it supports", scope="software")
    opencl_c_version: Attr[str | None] = attr("OpenCL C version that it compiles", scope="software")
    profile: Attr[str | None] = attr("FULL_PROFILE or EMBEDDED_PROFILE")
    extensions: Attr[tuple[str, ...] | None] = attr("Extensions that it supports", scope="software")
    supports_fp16: Attr[bool | None] = attr("Whether it computes in half precision", scope="software")
    supports_images: Attr[bool | None] = attr("Whether it supports images", scope="software")

    max_work_item_dimensions: Attr[int | None] = attr("Dimensions of an index space")
    max_work_item_sizes: Attr[tuple[int, ...] | None] = attr("Most work-items of a group in each dimension")
    max_work_group_size: Attr[int | None] = attr("Most work-items in a group")
    preferred_vector_widths: Attr[Mapping[str, int] | None] = attr(
        "Preferred vector width for each scalar type"
    )
    native_vector_widths: Attr[Mapping[str, int] | None] = attr("Native vector width for each scalar type")

    max_allocation_size: Attr[int | None] = attr("Largest buffer", unit="bytes", approximate=True)
    local_memory_size: Attr[int | None] = attr("Local memory of a work-group", unit="bytes")
    constant_buffer_size: Attr[int | None] = attr("Largest constant buffer", unit="bytes")
    max_constant_args: Attr[int | None] = attr("Most constant arguments of a kernel")
    cache_size: Attr[int | None] = attr("Cache of global memory", unit="bytes")
    cache_line_size: Attr[int | None] = attr("Line size of that cache", unit="bytes")
    supports_ecc: Attr[bool | None] = attr("Whether its memory has error correction", scope="software")
    unified_memory: Attr[bool | None] = attr("Whether it and the host share one memory")
    timer_resolution: Attr[int | None] = attr("Resolution of its profiling timer", unit="nanoseconds")
    supports_profiling: Attr[bool | None] = attr("Whether its queues can profile")

    compute_capability: Attr[tuple[int, int] | None] = attr("NVIDIA: major and minor compute capability")
    warp_size: Attr[int | None] = attr("NVIDIA: work-items in a warp")
    registers_per_block: Attr[int | None] = attr("NVIDIA: 32-bit registers that a work-group may use")

    board_name: Attr[str | None] = attr("AMD: product name")
    topology: Attr[str | None] = attr("AMD: PCI bus, device and function", scope="identity")
    profiling_timer_offset: Attr[int | None] = attr(
        "AMD: start of its profiling timer, since 1970", unit="nanoseconds", scope="live"
    )
    simd_per_compute_unit: Attr[int | None] = attr("AMD GPUs: SIMDs in a compute unit")
    simd_width: Attr[int | None] = attr("AMD GPUs: lanes of a SIMD")
    simd_instruction_width: Attr[int | None] = attr("AMD GPUs: operations in a SIMD instruction")
    wavefront_width: Attr[int | None] = attr("AMD GPUs: work-items in a wavefront")
    memory_channels: Attr[int | None] = attr("AMD GPUs: memory channels")
    memory_banks_per_channel: Attr[int | None] = attr("AMD GPUs: banks in a memory channel")
    memory_bank_width: Attr[int | None] = attr("AMD GPUs: width of a memory bank", unit="bytes")
    local_memory_per_compute_unit: Attr[int | None] = attr(
        "AMD GPUs: local memory of a compute unit", unit="bytes"
    )
    local_memory_banks: Attr[int | None] = attr("AMD GPUs: banks of local memory")

    loader_drivers: Attr[tuple[str, ...] | None] = attr(
        "The drivers to give a loader, which might otherwise open a bad one or miss a good one",
        scope="process",
    )
    properties: Attr[Mapping[str, Any] | None] = attr(
        "Every answer of the device and its platform, by its CL_ name and in OpenCL's units", scope="live"
    )
