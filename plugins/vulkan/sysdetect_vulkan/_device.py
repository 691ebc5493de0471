"""The record of a Vulkan device."""

from sysdetect import Accelerator, Attr
from sysdetect.plugin import Record, attr, record


@record
class MemoryHeap(Record):
    """One heap of a Vulkan device."""

    size: Attr[int | None] = attr("Size", unit="bytes", approximate=True)
    is_device_local: Attr[bool | None] = attr("Whether it is the device's own memory")
    budget: Attr[int | None] = attr("How much of it a process could have now", unit="bytes", scope="live")


@record
class VulkanDevice(Accelerator):
    """One physical device, in the loader's order. A card appears once for each driver that serves it."""

    name: Attr[str | None] = attr("Vulkan's deviceName")
    device_type: Attr[str | None] = attr("discrete_gpu, integrated_gpu, virtual_gpu, cpu or other")
    vendor_id: Attr[int | None] = attr("PCI vendor id; above 0xffff, one of Khronos's")
    device_id: Attr[int | None] = attr("The vendor's id for the model")
    api_version: Attr[str | None] = attr("Newest version of Vulkan that it supports", scope="software")
    driver_name: Attr[str | None] = attr("Its driver, such as radv or NVIDIA", scope="software")
    driver_info: Attr[str | None] = attr("The driver's own words for its version", scope="software")
    memory_size: Attr[int | None] = attr(
        "Its device-local heaps together; unknown for a software device",
        unit="bytes",
        approximate=True,
        headline="{}",
    )
    free_memory: Attr[int | None] = attr("The budget of those heaps", unit="bytes", scope="live")
    memory_heaps: Attr[tuple[MemoryHeap, ...]] = attr("Every heap", scope="software")
    max_allocation_size: Attr[int | None] = attr("Largest allocation", unit="bytes", scope="software")
    max_storage_buffer_size: Attr[int | None] = attr("Largest storage buffer", unit="bytes", scope="software")
    shared_memory_per_workgroup: Attr[int | None] = attr("Shared memory of a workgroup", unit="bytes")
    max_workgroup_size: Attr[int | None] = attr("Most invocations in a workgroup")
    max_workgroup_dim: Attr[tuple[int, int, int] | None] = attr("Largest workgroup, in x, y and z")
    max_workgroup_count: Attr[tuple[int, int, int] | None] = attr("Most workgroups, in x, y and z")
    subgroup_size: Attr[int | None] = attr("Invocations in a subgroup, by default")
    min_subgroup_size: Attr[int | None] = attr("Smallest subgroup that a shader can ask for")
    max_subgroup_size: Attr[int | None] = attr("Largest subgroup that a shader can ask for")
    supports_fp16: Attr[bool | None] = attr("Whether shaders compute in half precision", scope="software")
    supports_int64: Attr[bool | None] = attr("Whether shaders have 64-bit integers", scope="software")
    supports_cooperative_matrix: Attr[bool | None] = attr(
        "Whether shaders have the matrices of VK_KHR_cooperative_matrix", scope="software"
    )
    extensions: Attr[tuple[str, ...] | None] = attr("Its extensions, sorted", scope="software")
