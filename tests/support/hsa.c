/* Stands in for libhsa-runtime64.so.1 and libamdhip64. The real headers give each attribute's number. */
#define TABLE_VARIABLE "HSA_STANDIN"
#include "standin.h"

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/syscall.h>

#define GIVE(type, value) return *(type *)out = (value), HSA_STATUS_SUCCESS
#define FROM_TABLE(type, key) \
    if (!lookup("%d." key, id)) return HSA_STATUS_ERROR_INVALID_ARGUMENT; \
    GIVE(type, number(lookup("%d." key, id)))
#define OF_ALL(key, usual) (lookup("%s", key) ? number(lookup("%s", key)) : (usual))
#define TEXT(key) return strcpy(out, lookup("%d." key, id)), HSA_STATUS_SUCCESS

/* rocminfo wants to open /dev/kfd before it asks anything. */
int open(const char *path, int flags, ...) {
    return syscall(SYS_openat, AT_FDCWD, strcmp(path, "/dev/kfd") ? path : "/dev/null", flags, 0666);
}

hsa_status_t hsa_init(void) { return behave("hsa_init"); }
hsa_status_t hsa_shut_down(void) { return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_status_string(hsa_status_t status, const char **out) { GIVE(const char *, "out of resources"); }
hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *out) { GIVE(uint16_t, 1); }
hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *out) {
    if (attribute != HSA_ISA_INFO_NAME) return HSA_STATUS_ERROR;
    const char *target = lookup("%d.target", (int)isa.handle), *modes = lookup("%s", "modes");
    return sprintf(out, "amdgcn-amd-amdhsa--%s%s", target, modes ? modes : ":sramecc+:xnack-"), HSA_STATUS_SUCCESS;
}
hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *), void *data) {
    return HSA_STATUS_SUCCESS;
}

/* The table says which agents there are under each mask, one digit each. Agent 0 is the CPU. */
hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    const char *mask = getenv("ROCR_VISIBLE_DEVICES");
    const char *agents = mask ? lookup("mask:%s", mask) : lookup("order");
    for (visit((hsa_agent_t){1ull << 40}, data); agents && *agents; agents++)
        visit((hsa_agent_t){(1ull << 40) + *agents - '0'}, data);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *out) {
    int id = agent.handle - (1ull << 40), is_cpu = id == 0;
    if (agent.handle >> 40 != 1) crash();
    if (is_cpu) id = 1;
    switch ((int)attribute) {
    case HSA_AGENT_INFO_DEVICE: GIVE(hsa_device_type_t, is_cpu ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_FEATURE: GIVE(hsa_agent_feature_t, is_cpu ? 0 : HSA_AGENT_FEATURE_KERNEL_DISPATCH);
    case HSA_AGENT_INFO_NAME: TEXT("target");
    case HSA_AGENT_INFO_ISA: GIVE(hsa_isa_t, ((hsa_isa_t){id}));
    case HSA_AGENT_INFO_VENDOR_NAME: return strcpy(out, "AMD"), HSA_STATUS_SUCCESS;
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: TEXT("product");
    case HSA_AMD_AGENT_INFO_UUID: TEXT("uuid");
    case HSA_AGENT_INFO_WAVEFRONT_SIZE: GIVE(uint32_t, 64);
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: GIVE(uint32_t, 1024);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: return memcpy(out, (uint16_t[]){1024, 512, 256}, 6), HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_GRID_MAX_DIM: GIVE(hsa_dim3_t, ((hsa_dim3_t){UINT32_MAX, 65535, 65534}));
    case HSA_AGENT_INFO_CACHE_SIZE: return memcpy(out, (uint32_t[]){16384, 8 << 20, 0, 0}, 16), HSA_STATUS_SUCCESS;
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE: GIVE(uint32_t, 128);
    case HSA_AMD_AGENT_INFO_CHIP_ID: GIVE(uint32_t, 0x740f);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: GIVE(uint32_t, OF_ALL("cus", 104));
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: GIVE(uint32_t, 4);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: GIVE(uint32_t, 32);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY: GIVE(uint32_t, OF_ALL("megahertz", 1700));
    case HSA_AMD_AGENT_INFO_DOMAIN: GIVE(uint32_t, number(lookup("%d.domain", id)));
    case HSA_AMD_AGENT_INFO_BDFID: FROM_TABLE(uint32_t, "location");
    case HSA_AMD_AGENT_INFO_MEMORY_WIDTH: FROM_TABLE(uint32_t, "bus_width");
    case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY: FROM_TABLE(uint32_t, "memory_mhz");
    case 0xA111: /* HSA_AMD_AGENT_INFO_NUM_XCC, which older headers lack. */
        FROM_TABLE(uint32_t, "xccs");
    case 0xA114: /* HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES, which older headers lack. */
        FROM_TABLE(uint8_t, "memory_properties");
    default: /* What only rocminfo asks is zero; what this version of the runtime lacks is refused. */
        if (attribute > HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
        GIVE(uint8_t, 0);
    }
}

/* The same memory as a fine-grained and a coarse-grained pool, and then the local data share. */
hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
    for (uint64_t pool = 1; pool <= 3; pool++) visit((hsa_amd_memory_pool_t){pool}, data);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void *out) {
    switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
        GIVE(hsa_amd_segment_t, pool.handle == 3 ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
        GIVE(uint32_t, pool.handle == 1 ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
                                        : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE: GIVE(size_t, pool.handle == 3 ? 65536 : OF_ALL("memory", 68702699520));
    default: GIVE(uint8_t, 0);
    }
}

#ifdef WITH_HIP
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

hipError_t hipDeviceGetAttribute(int *out, hipDeviceAttribute_t attribute, int ordinal) {
    behave("hipDeviceGetAttribute");
    if (attribute == hipDeviceAttributeMemoryBusWidth) return *out = 4096, hipSuccess;
    if (attribute == hipDeviceAttributeMemoryClockRate) return *out = 1600000, hipSuccess;
    return hipErrorInvalidValue;
}
#endif
