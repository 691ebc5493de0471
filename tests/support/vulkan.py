"""`vulkaninfo`'s account of each device, in our names."""

import re

import attrs

from . import program, run

_NUMBERS = {
    "vendor_id": "vendorID",
    "device_id": "deviceID",
    "max_allocation_size": "maxMemoryAllocationSize",
    "max_storage_buffer_size": "maxStorageBufferRange",
    "shared_memory_per_workgroup": "maxComputeSharedMemorySize",
    "max_workgroup_size": "maxComputeWorkGroupInvocations",
    "subgroup_size": "subgroupSize",
    "min_subgroup_size": "minSubgroupSize",
    "max_subgroup_size": "maxSubgroupSize",
    "compute_unit_count": "(?:shaderSMCount|activeComputeUnitCount)",
}
_TEXTS = {
    "name": "deviceName",
    "driver_name": "driverName",
    "driver_info": "driverInfo",
    "uuid": "deviceUUID",
}
_TRUTHS = {
    "supports_fp16": "shaderFloat16",
    "supports_fp64": "shaderFloat64",
    "supports_int64": "shaderInt64",
}


def vulkaninfo():
    text = run(program("vulkaninfo", "vulkan-tools")).stdout.partition("Device Properties and Extensions")[2]
    return [_device(part) for part in re.split(r"^GPU\d+:$", text, flags=re.MULTILINE)[1:]]


def _device(text):
    def value(name):
        return (match := re.search(rf"^\s*{name}\s*= (.*)", text, re.MULTILINE)) and match[1].strip()

    def triple(name):
        return tuple(map(int, re.search(rf"{name}: count = 3\s+(\d+)\s+(\d+)\s+(\d+)", text).groups()))

    extensions = re.search(r"Device Extensions: count = \d+\n(.*?)\n\n", text, re.DOTALL)[1]
    heaps = re.search(r"memoryHeaps: count(.*?)memoryTypes", text, re.DOTALL)[1].split("memoryHeaps[")[1:]
    place = [value(f"pci{part}") for part in ("Domain", "Bus", "Device", "Function")]
    return {
        **{ours: (value(theirs) and int(value(theirs), 0)) or None for ours, theirs in _NUMBERS.items()},
        **{ours: value(theirs) for ours, theirs in _TEXTS.items()},
        **{ours: value(theirs) == "true" for ours, theirs in _TRUTHS.items()},
        "device_type": value("deviceType").removeprefix("PHYSICAL_DEVICE_TYPE_").lower(),
        "api_version": re.search(r"\d+\.[\d.]+", value("apiVersion"))[0],
        "driver_version": re.search(r"\d+\.[\d.]+", value("driverVersion"))[0],
        "pci_address": place[0] and "{:04x}:{:02x}:{:02x}.{}".format(*map(int, place)),
        "max_workgroup_dim": triple("maxComputeWorkGroupSize"),
        "max_workgroup_count": triple("maxComputeWorkGroupCount"),
        "extensions": tuple(names := sorted(re.findall(r"VK_\w+", extensions))),
        "supports_cooperative_matrix": "VK_KHR_cooperative_matrix" in names
        and value("cooperativeMatrix") == "true",
        "memory_heaps": [
            (int(re.search(r"size +=\s*(\d+)", heap)[1]), "DEVICE_LOCAL" in heap, budget and int(budget[1]))
            for heap in heaps
            for budget in [re.search(r"budget +=\s*(\d+)", heap)]
        ],
    }


def check_against_vulkaninfo(devices, **known_otherwise):
    for device, theirs in zip(devices, vulkaninfo(), strict=True):
        for heap, (size, is_local, budget) in zip(
            device.memory_heaps, theirs.pop("memory_heaps"), strict=True
        ):
            assert (heap.size, heap.is_device_local) == (size, is_local)
            assert heap.budget == budget or abs(heap.budget - budget) < size / 100
        assert {name: getattr(device, name) for name in theirs} == theirs | known_otherwise
        # What is left follows from those.
        own = {field.name for field in attrs.fields(type(device)) if not field.inherited}
        assert own - theirs.keys() == {"memory_heaps", "memory_size", "free_memory"}
