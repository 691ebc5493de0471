"""What runs in the child interpreter. It creates an instance, and no device."""

from __future__ import annotations

from ctypes import Structure, addressof, byref, c_char, c_char_p, c_ubyte, c_uint32, c_uint64, c_void_p

from sysdetect.driver import Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VERSION_1_1, _VERSION_1_2, _VERSION_1_3 = (1 << 22 | minor << 12 for minor in (1, 2, 3))
# Without this extension and flag, the loader passes over MoltenVK.
_PORTABILITY, _ENUMERATE_PORTABILITY = "VK_KHR_portability_enumeration", 1
_TEXT = c_char * 256


def _structure(**fields: Any) -> Any:
    return type("Fields", (Structure,), {"_fields_": tuple(fields.items())})


_Extension = _structure(name=_TEXT, version=c_uint32)
_Application = _structure(
    type=c_uint32,
    next=c_void_p,
    name=c_char_p,
    version=c_uint32,
    engine=c_char_p,
    engine_version=c_uint32,
    api=c_uint32,
)
_InstanceInfo = _structure(
    type=c_uint32,
    next=c_void_p,
    flags=c_uint32,
    application=c_void_p,
    layer_count=c_uint32,
    layers=c_void_p,
    extension_count=c_uint32,
    extensions=c_void_p,
)
# The limits begin on an 8-byte boundary, and those for compute shaders lie in their midst.
_Limits = _structure(
    images_and_buffers=c_uint32 * 7,
    storage_buffer_range=c_uint32,
    descriptors_and_stages=c_uint64 * 23,
    shared_memory=c_uint32,
    workgroup_count=c_uint32 * 3,
    invocations=c_uint32,
    workgroup_size=c_uint32 * 3,
    of_graphics=c_uint64 * 32,
)
_Properties = _structure(
    api=c_uint32,
    driver_version=c_uint32,
    vendor_id=c_uint32,
    device_id=c_uint32,
    type=c_uint32,
    name=_TEXT,
    cache_uuid=c_ubyte * 16,
    limits=_Limits,
    sparse=c_uint32 * 5,
)
_Features = _structure(earlier=c_uint32 * 39, fp64=c_uint32, int64=c_uint32, later=c_uint32 * 14)
# Each heap is two words: its size, and then its flags.
_Memory = _structure(type_count=c_uint32, types=c_uint32 * 64, heap_count=c_uint32, heaps=c_uint64 * 32)
_Ids = _structure(
    uuid=c_ubyte * 16, driver_uuid=c_ubyte * 16, luid=c_ubyte * 8, node_mask=c_uint32, has_luid=c_uint32
)

# The three calls that take a chain, with the type number and the contents of its head.
_PROPERTIES = ("vkGetPhysicalDeviceProperties2", 1000059001, _Properties)
_FEATURES = ("vkGetPhysicalDeviceFeatures2", 1000059000, _Features)
_MEMORY = ("vkGetPhysicalDeviceMemoryProperties2", 1000059006, _Memory)
_TWO, _FOUR = c_uint32 * 2, c_uint32 * 4
# For each further structure: its call, type number and contents, and the version or extension that brings it.
_CHAINED: dict[str, tuple[Any, int, Any, int | None, str]] = {
    "ids": (_PROPERTIES, 1000071004, _Ids, _VERSION_1_1, ""),
    "subgroup": (_PROPERTIES, 1000094000, _FOUR, _VERSION_1_1, ""),
    "allocation": (_PROPERTIES, 1000168000, c_uint64 * 2, _VERSION_1_1, ""),
    "driver": (
        _PROPERTIES,
        1000196000,
        _structure(id=c_uint32, name=_TEXT, info=_TEXT, conformance=c_uint32),
        _VERSION_1_2,
        "VK_KHR_driver_properties",
    ),
    "subgroup_range": (_PROPERTIES, 1000225000, _FOUR, _VERSION_1_3, "VK_EXT_subgroup_size_control"),
    "pci": (_PROPERTIES, 1000212000, _FOUR, None, "VK_EXT_pci_bus_info"),
    "sms": (_PROPERTIES, 1000154001, _TWO, None, "VK_NV_shader_sm_builtins"),
    "compute_units": (_PROPERTIES, 1000227000, _TWO, None, "VK_AMD_shader_core_properties2"),
    "fp16": (_FEATURES, 1000082000, _TWO, _VERSION_1_2, "VK_KHR_shader_float16_int8"),
    "matrices": (_FEATURES, 1000506000, _TWO, None, "VK_KHR_cooperative_matrix"),
    "budget": (_MEMORY, 1000237000, c_uint64 * 32, None, "VK_EXT_memory_budget"),
}


def ask(library: str) -> dict[str, Any]:
    vulkan, instance = Library(library), c_void_p()
    application, extension = _Application(api=_VERSION_1_3), c_char_p(_PORTABILITY.encode())
    info = _InstanceInfo(type=1, application=addressof(application))
    if _PORTABILITY in _names(vulkan.get_list("vkEnumerateInstanceExtensionProperties", None, of=_Extension)):
        info.flags, info.extension_count = _ENUMERATE_PORTABILITY, 1
        info.extensions = addressof(extension)
    if (status := vulkan.call("vkCreateInstance", byref(info), None, byref(instance))) != 0:
        return {"status": status, "devices": []}
    handles = vulkan.get_list("vkEnumeratePhysicalDevices", instance, of=c_void_p)
    if handles is None:
        status = vulkan.call("vkEnumeratePhysicalDevices", instance, byref(c_uint32()), None)
    devices = [_device(vulkan, c_void_p(handle)) for handle in handles or ()]
    vulkan.call("vkDestroyInstance", instance, None)
    return {"status": status, "devices": devices}


def _device(vulkan: Library, handle: c_void_p) -> dict[str, Any]:
    names = _names(vulkan.get_list("vkEnumerateDeviceExtensionProperties", handle, None, of=_Extension))
    answers = {
        "extensions": names,
        "properties": vulkan.fill("vkGetPhysicalDeviceProperties", handle, _Properties),
        "features": vulkan.fill("vkGetPhysicalDeviceFeatures", handle, _Features),
        "memory": vulkan.fill("vkGetPhysicalDeviceMemoryProperties", handle, _Memory),
    }
    api = answers["properties"]["api"]
    for key, (call, number, contents, version, extension) in _CHAINED.items():
        # Before 1.1 those calls need an extension of the instance, and a driver may crash on them.
        is_there = api >= _VERSION_1_1 and (api >= (version or 1 << 32) or extension in names)
        answers[key] = _ask_through_chain(vulkan, handle, call, number, contents) if is_there else None
    return answers


def _ask_through_chain(vulkan: Library, handle: c_void_p, call: Any, number: int, contents: Any) -> Any:
    function, head_number, head = call
    link = _structure(type=c_uint32, next=c_void_p, contents=contents)

    class Chain(Structure):
        _fields_ = (("type", c_uint32), ("next", c_void_p), ("head", head), ("link", link))

        def __init__(self) -> None:
            self.type, self.next, self.link.type = head_number, addressof(self.link), number

    chain = vulkan.fill(function, handle, Chain)
    return chain and chain["link"]["contents"]


def _names(extensions: list[dict[str, Any]] | None) -> list[str]:
    return sorted(extension["name"] for extension in extensions or ())
