/* Stands in for libvulkan.so.1, by the real header. A device's keys begin with its number in the table. */
#define TABLE_VARIABLE "VULKAN_STANDIN"
#include "standin.h"
#include <vulkan/vulkan_core.h>

#define BASE 0x7f0000000000
#define TEXT(key) (lookup("%d." key, (int)((uintptr_t)device - BASE)) ?: "")
#define NUMBER(key) number(TEXT(key))
#define CASE(kind, Type) break; case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##kind: { VkPhysicalDevice##Type *it = (void *)link;
/* VK_KHR_cooperative_matrix is newer than Debian's header, and has the layout of NVIDIA's. */
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MATRICES 1000506000

static VkResult list(const char *text, uint32_t *count, VkExtensionProperties *out) {
    VkExtensionProperties one;
    int length;
    for (*count = 0; text && sscanf(text, "%255s%n", one.extensionName, &length) == 1; text += length, ++*count)
        if (out) out[*count] = one;
    return VK_SUCCESS;
}

VkResult vkEnumerateInstanceExtensionProperties(const char *layer, uint32_t *count, VkExtensionProperties *out) {
    return list(lookup("extensions"), count, out);
}
VkResult vkCreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *unused, VkInstance *out) {
    int is_asked = info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR && info->enabledExtensionCount == 1
        && !strcmp(info->ppEnabledExtensionNames[0], VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    if (info->sType != VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO || info->pApplicationInfo->apiVersion < VK_API_VERSION_1_1)
        crash();
    return lookup("extensions") && !is_asked ? VK_ERROR_INCOMPATIBLE_DRIVER : behave("vkCreateInstance");
}
VkResult vkEnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *out) {
    *count = number(lookup("count"));
    for (uintptr_t n = 0; out && n < *count; n++) out[n] = (VkPhysicalDevice)(BASE + n);
    return number(lookup("%s.status", __func__));
}
VkResult vkEnumerateDeviceExtensionProperties(
    VkPhysicalDevice device, const char *layer, uint32_t *count, VkExtensionProperties *out) {
    return list(TEXT("extensions"), count, out);
}
void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *out) {
    *out = (VkPhysicalDeviceProperties){
        NUMBER("apiVersion"), NUMBER("driverVersion"), NUMBER("vendorID"), NUMBER("deviceID"), NUMBER("deviceType")};
    strcpy(out->deviceName, TEXT("deviceName"));
    out->limits.maxComputeSharedMemorySize = NUMBER("maxComputeSharedMemorySize");
}
void vkGetPhysicalDeviceFeatures(VkPhysicalDevice device, VkPhysicalDeviceFeatures *out) {
    *out = (VkPhysicalDeviceFeatures){.shaderFloat64 = NUMBER("shaderFloat64")};
}
void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *out) {
    /* Each heap is its MiB, and a negative number for one of the host's. */
    const char *text = *TEXT("heaps") ? TEXT("heaps") : "256 -65536 12288";
    long long mib;
    int length;
    *out = (VkPhysicalDeviceMemoryProperties){0};
    for (; sscanf(text, "%lld%n", &mib, &length) == 1; text += length)
        out->memoryHeaps[out->memoryHeapCount++] =
            (VkMemoryHeap){llabs(mib) << 20, mib > 0 ? VK_MEMORY_HEAP_DEVICE_LOCAL_BIT : 0};
}

static void fill(VkPhysicalDevice device, VkBaseOutStructure *link) {
    if (NUMBER("apiVersion") < VK_API_VERSION_1_1) crash();
    for (; link; link = link->pNext)
        switch ((int)link->sType) {
        default:
        CASE(ID_PROPERTIES, IDProperties) unhex(TEXT("uuid"), it->deviceUUID);
            it->deviceLUIDValid = unhex(TEXT("luid"), it->deviceLUID) && !NUMBER("luid_is_invalid"); }
        CASE(SUBGROUP_PROPERTIES, SubgroupProperties) it->subgroupSize = NUMBER("subgroupSize"); }
        CASE(MAINTENANCE_3_PROPERTIES, Maintenance3Properties)
            it->maxMemoryAllocationSize = NUMBER("maxMemoryAllocationSize"); }
        CASE(DRIVER_PROPERTIES, DriverProperties)
            it->driverID = NUMBER("driverID"), strcpy(it->driverName, TEXT("driverName")); }
        CASE(PCI_BUS_INFO_PROPERTIES_EXT, PCIBusInfoPropertiesEXT) it->pciBus = NUMBER("pciBus");
            it->pciDevice = NUMBER("pciDevice"); }
        CASE(SHADER_SM_BUILTINS_PROPERTIES_NV, ShaderSMBuiltinsPropertiesNV) it->shaderSMCount = NUMBER("shaderSMCount"); }
        CASE(SHADER_CORE_PROPERTIES_2_AMD, ShaderCoreProperties2AMD)
            it->activeComputeUnitCount = NUMBER("activeComputeUnitCount"); }
        CASE(MATRICES, CooperativeMatrixFeaturesNV) it->cooperativeMatrix = VK_TRUE; }
        CASE(MEMORY_BUDGET_PROPERTIES_EXT, MemoryBudgetPropertiesEXT)
            VkPhysicalDeviceMemoryProperties memory;
            vkGetPhysicalDeviceMemoryProperties(device, &memory);
            for (int n = 0; n < memory.memoryHeapCount; n++) it->heapBudget[n] = memory.memoryHeaps[n].size / 4 * 3; }
        }
}
void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *out) {
    vkGetPhysicalDeviceProperties(device, &out->properties), fill(device, out->pNext);
}
void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *out) {
    vkGetPhysicalDeviceFeatures(device, &out->features), fill(device, out->pNext);
}
void vkGetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *out) {
    vkGetPhysicalDeviceMemoryProperties(device, &out->memoryProperties), fill(device, out->pNext);
}
