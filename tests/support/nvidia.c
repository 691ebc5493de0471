/* Stands in for libcuda.so.1 and libnvidia-ml.so.1. A device's keys begin with its number in the table. */
#define TABLE_VARIABLE "NVIDIA_STANDIN"
#include "standin.h"

enum { INVALID = 1, NOT_SUPPORTED = 3, NOT_INITIALIZED = 3, NOT_FOUND = 6, NO_ROOM = 7, NO_DEVICE = 100, INVALID_DEVICE = 101 };

/* The table says which devices CUDA shows under each mask, one hexadecimal digit each. */
static const char *at_start;
static const char *visible(void) {
    if (at_start) return at_start;
    const char *mask = getenv("CUDA_VISIBLE_DEVICES"), *order = getenv("CUDA_DEVICE_ORDER");
    const char *devices = mask ? lookup("mask:%s", mask) : order ? lookup("order:%s", order) : lookup("order");
    return devices ? devices : "";
}

static int copy(const char *text, char *out, int size, int error) {
    return text ? snprintf(out, size, "%s", text), 0 : error;
}

int cuInit(unsigned flags) {
    int status = behave("cuInit");
    if (!status && lookup("needs_init")) at_start = strdup(visible());
    return status ? status : *visible() ? 0 : NO_DEVICE;
}
int cuDriverGetVersion(int *out) { return *out = number(lookup("cuDriverGetVersion")), 0; }
int cuDeviceGetCount(int *out) {
    return lookup("needs_init") && !at_start ? NOT_INITIALIZED : (*out = strlen(visible()), 0);
}
int cuDeviceGet(int *out, int ordinal) {
    *out = strtol((char[]){visible()[ordinal], 0}, NULL, 16);
    return lookup("%d.lost", *out) ? INVALID_DEVICE : 0;
}
int cuDeviceGetName(char *out, int size, int d) { return copy(lookup("%d.cuDeviceGetName", d), out, size, INVALID); }
int cuDeviceGetPCIBusId(char *out, int size, int d) {
    return copy(lookup("%d.cuDeviceGetPCIBusId", d), out, size, INVALID);
}
int cuDeviceGetUuid_v2(void *out, int d) { return unhex(lookup("%d.cuDeviceGetUuid_v2", d), out), 0; }
int cuDeviceGetLuid(char *out, unsigned *node_mask, int d) {
    return lookup("%d.luid", d) ? unhex(lookup("%d.luid", d), out), *node_mask = 1, 0 : 801;
}
int cuDeviceTotalMem_v2(size_t *out, int d) { return *out = number(lookup("%d.cuDeviceTotalMem_v2", d)), 0; }
int cuDeviceGetAttribute(int *out, int attribute, int d) {
    const char *text = lookup("%d.attribute.%d", d, attribute);
    return text ? *out = number(text), 0 : INVALID;
}

/* A handle is wider than an int, as a real one is, so that a truncated one is noticed. */
#define BASE 0x7f0000000000
#define DEVICE(handle) ((uintptr_t)(handle) >= BASE ? (int)((uintptr_t)(handle) - BASE) : (crash(), 0))
#define ANSWER(handle) lookup("%d.%s", DEVICE(handle), __func__)
#define ONE_NUMBER(name) \
    int name(void *handle, unsigned *out) { return ANSWER(handle) ? *out = number(ANSWER(handle)), 0 : NOT_SUPPORTED; }
#define TWO_NUMBERS(name) \
    int name(void *handle, unsigned *first, unsigned *second) { \
        return ANSWER(handle) ? sscanf(ANSWER(handle), "%u %u", first, second), 0 : NOT_SUPPORTED; \
    }

int nvmlInit_v2(void) { return behave("nvmlInit_v2"); }
const char *nvmlErrorString(int status) { return lookup(__func__); }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return copy(lookup(__func__), out, size, NOT_SUPPORTED); }
int nvmlSystemGetCudaDriverVersion(int *out) { return *out = number(lookup(__func__)), 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { return *out = number(lookup("nvmlDeviceGetCount")), 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *out) {
    return *out = BASE + index, number(lookup("%u.lost", index));
}
int nvmlDeviceGetName(void *handle, char *out, unsigned size) { return copy(ANSWER(handle), out, size, NOT_SUPPORTED); }
int nvmlDeviceGetUUID(void *handle, char *out, unsigned size) { return copy(ANSWER(handle), out, size, NOT_SUPPORTED); }
int nvmlDeviceGetPciInfo_v3(void *handle, char *out) { return copy(ANSWER(handle), out + 36, 32, NOT_SUPPORTED); }
int nvmlDeviceGetMemoryInfo(void *handle, unsigned long long *out) {
    const char *status = lookup("%d.%s.status", DEVICE(handle), __func__);
    const char *unused = lookup("%d.%s.free", DEVICE(handle), __func__);
    if (status) return number(status);
    out[1] = unused ? number(unused) : 0;
    return ANSWER(handle) ? *out = number(ANSWER(handle)), 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetAttributes_v2(void *handle, unsigned *out) {
    return ANSWER(handle) ? *out = number(ANSWER(handle)), 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetMaxClockInfo(void *handle, int clock, unsigned *out) {
    const char *text = lookup("%d.%s(%d)", DEVICE(handle), __func__, clock);
    return text ? *out = number(text), 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetCpuAffinity(void *handle, unsigned words, unsigned long *out) {
    const char *text = lookup("%d.%s(1)", DEVICE(handle), __func__);
    return text ? *out = number(text), 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned index, uintptr_t *out) {
    const char *text = lookup("%d.slice.%u", DEVICE(handle), index);
    return text ? *out = BASE + number(text), 0 : NOT_FOUND;
}
struct process { unsigned pid; unsigned long long memory; unsigned gpu_instance, compute_instance; };
int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, struct process *out) {
    const char *text = lookup("%d.processes", DEVICE(handle));
    unsigned room = *count, pid;
    int length;
    for (*count = 0; text && sscanf(text, "%u%n", &pid, &length) == 1; text += length, ++*count)
        if (*count < room) out[*count].pid = pid;
    return *count > room ? NO_ROOM : 0;
}
#define OF_A_LINK(handle, link) lookup("%d.%s(%u)", DEVICE(handle), __func__, link)
#define LINK_NUMBER(name) \
    int name(void *handle, unsigned link, unsigned *out) { \
        return OF_A_LINK(handle, link) ? *out = number(OF_A_LINK(handle, link)), 0 : NOT_SUPPORTED; \
    }
LINK_NUMBER(nvmlDeviceGetNvLinkState)
LINK_NUMBER(nvmlDeviceGetNvLinkVersion)
LINK_NUMBER(nvmlDeviceGetNvLinkRemoteDeviceType)
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void *handle, unsigned link, char *out) {
    return copy(OF_A_LINK(handle, link), out + 36, 32, NOT_SUPPORTED);
}
struct field { unsigned id, scope; long long timestamp, latency; int type, status; unsigned long long value; };
int nvmlDeviceGetFieldValues(void *handle, int count, struct field *fields) {
    for (struct field *field = fields; field < fields + count; field++) {
        const char *text = lookup("%d.field.%u.%u", DEVICE(handle), field->id, field->scope);
        field->status = text ? 0 : NOT_SUPPORTED, field->value = text ? number(text) : 77;
    }
    return 0;
}
ONE_NUMBER(nvmlDeviceGetBrand)
ONE_NUMBER(nvmlDeviceGetPerformanceState)
ONE_NUMBER(nvmlDeviceGetMinorNumber)
ONE_NUMBER(nvmlDeviceGetGpuInstanceId)
ONE_NUMBER(nvmlDeviceGetComputeInstanceId)
ONE_NUMBER(nvmlDeviceGetMemoryBusWidth)
ONE_NUMBER(nvmlDeviceGetNumGpuCores)
ONE_NUMBER(nvmlDeviceGetComputeMode)
ONE_NUMBER(nvmlDeviceGetPersistenceMode)
ONE_NUMBER(nvmlDeviceGetPowerManagementLimit)
ONE_NUMBER(nvmlDeviceGetCurrPcieLinkGeneration)
ONE_NUMBER(nvmlDeviceGetCurrPcieLinkWidth)
ONE_NUMBER(nvmlDeviceGetMaxPcieLinkGeneration)
ONE_NUMBER(nvmlDeviceGetMaxPcieLinkWidth)
ONE_NUMBER(nvmlDeviceGetMaxMigDeviceCount)
TWO_NUMBERS(nvmlDeviceGetCudaComputeCapability)
TWO_NUMBERS(nvmlDeviceGetMigMode)
TWO_NUMBERS(nvmlDeviceGetEccMode)
