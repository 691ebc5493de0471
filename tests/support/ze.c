/* Stands in for Intel's Level Zero driver below a real loader, or for the loader itself.
   The table describes cards. Tiles, hierarchies and the mask follow the rules of Intel's driver. */
#define TABLE_VARIABLE "ZE_STANDIN"
#include "standin.h"

#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>

#define MOST 16
#define OK ZE_RESULT_SUCCESS
#define NO ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
/* A caller must set these two, in every element of a list. */
#define EXPECT(out, type) if ((out)->stype != (type) || (out)->pNext) abort()

/* A device, a memory or a port. Its `part` is the tile or the port, or -1 for a whole card. */
struct thing { int card, part; };
static struct thing things[MOST][MOST + 1];
static unsigned allowed[MOST]; /* The tiles that the mask leaves of each card. */
static int drivers[MOST], is_composite, is_flat, has_sysman, is_started;

static void *thing(int card, int part) { return things[card][part + 1] = (struct thing){card, part}, &things[card][part + 1]; }
static const char *text(const void *of, const char *key) { return lookup("%d.%s", ((struct thing *)of)->card, key); }
static long long value(const void *of, const char *key) { return number(text(of, key)); }
static int part(const void *of) { return ((struct thing *)of)->part; }
static int card(const void *of) { return ((struct thing *)of)->card; }
static int cards(void) { return number(lookup("cards")); }
static int tiles(int card) { return number(lookup("%d.tiles", card)) ?: 1; }
static int span(const void *of) { return part(of) < 0 ? __builtin_popcount(allowed[card(of)]) : 1; }

static ze_result_t give(void **all, uint32_t found, uint32_t *count, void *out) {
    if (!*count || *count > found) *count = found;
    if (out) memcpy(out, all, *count * sizeof *all);
    return OK;
}

static void apply_mask(void) {
    const char *mask = getenv("ZE_AFFINITY_MASK");
    if (!mask || !*mask || !strcmp(mask, "default")) {
        for (int c = 0; c < cards(); c++) allowed[c] = (1u << tiles(c)) - 1;
        return;
    }
    for (char *entry = strtok(strdup(mask), ","), *end; entry; entry = strtok(NULL, ",")) {
        uint32_t index = strtoull(entry, &end, 0), counted = 0;
        if (end == entry) abort(); /* An exception that nobody catches. */
        for (int c = 0; c < cards(); c++)
            for (int t = 0; t < tiles(c); t++, counted++)
                if (is_composite ? index == c && (*end != '.' || atoi(end + 1) == t) : index == counted && *end != '.')
                    allowed[c] |= 1u << t;
    }
}

ze_result_t zeInit(ze_init_flags_t flags) {
    if (is_started) return OK;
    ze_result_t status = behave("zeInit");
    const char *hierarchy = getenv("ZE_FLAT_DEVICE_HIERARCHY") ?: "", *sysman = getenv("ZES_ENABLE_SYSMAN") ?: "";
    if (strcmp(hierarchy, "COMPOSITE") && strcmp(hierarchy, "FLAT") && strcmp(hierarchy, "COMBINED"))
        hierarchy = lookup("hierarchy") ?: "COMPOSITE";
    is_composite = !strcmp(hierarchy, "COMPOSITE"), is_flat = !strcmp(hierarchy, "FLAT");
    has_sysman = !strcmp(sysman, "1") && is_composite;
    apply_mask();
    for (int c = 0; c < cards(); c++) is_started |= !status && allowed[c];
    return status ?: is_started ? OK : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *out) {
    if (!is_started) crash();
    /* A handle for each family that the mask leaves. */
    void *all[MOST];
    int found = 0;
    for (int family = 0; family < MOST; family++)
        for (int c = 0; c < cards(); c++)
            if (allowed[c] && number(lookup("%d.family", c)) == family) {
                all[found++] = drivers + family;
                break;
            }
    return give(all, found, count, out);
}

ze_result_t zeDriverGetApiVersion(ze_driver_handle_t handle, ze_api_version_t *out) { return *out = ZE_MAKE_VERSION(1, 6), OK; }

ze_result_t zeDriverGetProperties(ze_driver_handle_t handle, ze_driver_properties_t *out) {
    if (out->stype != ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES) abort();
    return out->driverVersion = 0x01030000 + 33578, OK;
}

ze_result_t zeDeviceGet(ze_driver_handle_t handle, uint32_t *count, ze_device_handle_t *out) {
    void *all[MOST * MOST];
    int found = 0;
    if ((int *)handle < drivers || (int *)handle >= drivers + MOST) crash();
    for (int c = 0; c < cards(); c++) {
        if (number(lookup("%d.family", c)) != (int *)handle - drivers) continue;
        int is_whole = tiles(c) == 1 || (is_composite && __builtin_popcount(allowed[c]) > 1);
        if (is_whole && allowed[c]) all[found++] = thing(c, -1);
        for (int t = 0; !is_whole && t < tiles(c); t++)
            if (allowed[c] >> t & 1) all[found++] = thing(c, t);
    }
    return behave("zeDeviceGet") ?: give(all, found, count, out);
}

ze_result_t zeDeviceGetSubDevices(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *out) {
    void *all[MOST];
    int found = 0;
    for (int t = 0; span(device) > 1 && t < tiles(card(device)); t++)
        if (allowed[card(device)] >> t & 1) all[found++] = thing(card(device), t);
    return give(all, found, count, out);
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *out) {
    if (out->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES) abort();
    if (value(device, "status")) return value(device, "status");
    /* A tile that the mask leaves alone stands in its card's place, and only its UUID gives it away. */
    int is_subdevice = part(device) >= 0 && __builtin_popcount(allowed[card(device)]) > 1;
    out->type = value(device, "type") ?: ZE_DEVICE_TYPE_GPU;
    out->vendorId = 0x8086;
    out->flags = value(device, "flags") | (is_subdevice && !is_flat ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0);
    out->subdeviceId = is_subdevice ? part(device) : 0;
#define COPY(field) out->field = value(device, #field)
    COPY(deviceId), COPY(coreClockRate), COPY(maxMemAllocSize), COPY(numThreadsPerEU), COPY(physicalEUSimdWidth);
    COPY(numEUsPerSubslice), COPY(numSubslicesPerSlice), COPY(numSlices) * span(device);
    strcpy(out->name, text(device, "name"));
    /* Vendor, device, revision, domain, bus, five bytes more, and the tile. */
    uint16_t words[8] = {0x8086, out->deviceId, value(device, "revision"), 0, value(device, "bus")};
    memcpy(out->uuid.id, words, sizeof words);
    out->uuid.id[15] = part(device) + 1 + value(device, "uuid_end");
    for (ze_eu_count_ext_t *next = out->pNext; next; next = (void *)next->pNext)
        if (next->stype == ZE_STRUCTURE_TYPE_EU_COUNT_EXT) next->numTotalEUs = value(device, "numTotalEUs") * span(device);
    return OK;
}

ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t device, ze_device_compute_properties_t *out) {
    EXPECT(out, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
    if (!text(device, "maxTotalGroupSize")) return NO;
    COPY(maxTotalGroupSize), COPY(maxSharedLocalMemory);
    out->maxGroupSizeX = 1, out->maxGroupSizeY = 2, out->maxGroupSizeZ = 3;
    out->maxGroupCountX = 4, out->maxGroupCountY = 5, out->maxGroupCountZ = UINT32_MAX;
    out->numSubGroupSizes = 0;
    for (uint32_t size = value(device, "minSubGroupSize"); size && size <= 32; size *= 2)
        out->subGroupSizes[out->numSubGroupSizes++] = size;
    return OK;
}

ze_result_t zeDeviceGetModuleProperties(ze_device_handle_t device, ze_device_module_properties_t *out) {
    EXPECT(out, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
    if (!text(device, "fp16")) return NO;
    out->flags = value(device, "fp16") * ZE_DEVICE_MODULE_FLAG_FP16 | value(device, "fp64") * ZE_DEVICE_MODULE_FLAG_FP64 |
                 value(device, "atomics") * ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS;
    return OK;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *count, ze_device_memory_properties_t *out) {
    *count = 1;
    if (!out) return OK;
    EXPECT(out, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    COPY(maxClockRate), COPY(totalSize) * span(device), out->maxBusWidth = 64;
    return OK;
}

ze_result_t zeDeviceGetCacheProperties(ze_device_handle_t device, uint32_t *count, ze_device_cache_properties_t *out) {
    *count = text(device, "cacheSize") ? 2 : 0;
    for (int i = 0; out && i < *count; i++) {
        EXPECT(out + i, ZE_STRUCTURE_TYPE_DEVICE_CACHE_PROPERTIES);
        out[i].cacheSize = i ? value(device, "cacheSize") * span(device) : 1024;
    }
    return OK;
}

ze_result_t zeDevicePciGetPropertiesExt(ze_device_handle_t device, ze_pci_ext_properties_t *out) {
    EXPECT(out, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES);
    if (lookup("no_pci")) return NO;
    out->address = (ze_pci_address_ext_t){0, value(device, "bus"), value(device, "slot"), 0};
    out->maxSpeed = (ze_pci_speed_ext_t){value(device, "genVersion") ?: -1, value(device, "width") ?: -1, -1};
    return OK;
}

/* These three are newer than Debian's header. */
ZE_DLLEXPORT ze_result_t zesInit(uint32_t flags) {
    if (lookup("no_zesInit")) return NO;
    if (getenv("ZES_ENABLE_SYSMAN")) abort();
    return has_sysman = 1, behave("zesInit");
}

ZE_DLLEXPORT ze_result_t zesDriverGet(uint32_t *count, void **out) { return give((void *[]){drivers}, 1, count, out); }

ZE_DLLEXPORT ze_result_t zesDeviceGet(void *handle, uint32_t *count, void **out) {
    void *all[MOST];
    for (int c = 0; c < cards(); c++) all[c] = thing(cards() - 1 - c, -1);
    return give(all, cards(), count, out);
}

ze_result_t zesDevicePciGetProperties(zes_device_handle_t device, zes_pci_properties_t *out) {
    EXPECT(out, ZES_STRUCTURE_TYPE_PCI_PROPERTIES);
    if (!has_sysman) return ZE_RESULT_ERROR_UNINITIALIZED;
    out->address = (zes_pci_address_t){0, value(device, "bus"), value(device, "slot"), 0};
    return behave("zesDevicePciGetProperties");
}

ze_result_t zesDeviceGetEccState(zes_device_handle_t device, zes_device_ecc_properties_t *out) {
    EXPECT(out, ZES_STRUCTURE_TYPE_DEVICE_ECC_PROPERTIES);
    return out->currentState = value(device, "ecc"), text(device, "ecc") ? OK : NO;
}

ze_result_t zesDeviceEnumMemoryModules(zes_device_handle_t device, uint32_t *count, zes_mem_handle_t *out) {
    void *all[MOST];
    for (int t = 0; t < tiles(card(device)); t++) all[t] = thing(card(device), t);
    return give(all, tiles(card(device)), count, out);
}

ze_result_t zesMemoryGetProperties(zes_mem_handle_t memory, zes_mem_properties_t *out) {
    EXPECT(out, ZES_STRUCTURE_TYPE_MEM_PROPERTIES);
    out->onSubdevice = tiles(card(memory)) > 1, out->subdeviceId = part(memory);
    out->location = value(memory, "flags") & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED ? ZES_MEM_LOC_SYSTEM : ZES_MEM_LOC_DEVICE;
    return OK;
}

ze_result_t zesMemoryGetState(zes_mem_handle_t memory, zes_mem_state_t *out) {
    EXPECT(out, ZES_STRUCTURE_TYPE_MEM_STATE);
    out->size = value(memory, "totalSize");
    out->free = out->size - number(lookup("%d.used.%d", card(memory), part(memory)));
    return OK;
}

/* "CARD.port.N" holds the port's status and the card at its other end. */
static const char *port_row(const void *port) { return lookup("%d.port.%d", card(port), part(port)); }

ze_result_t zesDeviceEnumFabricPorts(zes_device_handle_t device, uint32_t *count, zes_fabric_port_handle_t *out) {
    void *all[MOST];
    int found = 0;
    while (found < MOST && port_row(all[found] = thing(card(device), found))) found++;
    return give(all, found, count, out);
}

ze_result_t zesFabricPortGetProperties(zes_fabric_port_handle_t port, zes_fabric_port_properties_t *out) {
    EXPECT(out, ZES_STRUCTURE_TYPE_FABRIC_PORT_PROPERTIES);
    strcpy(out->model, "XeLink");
    return out->portId = (zes_fabric_port_id_t){0x10000 + card(port), part(port) % 2, part(port) + 1}, OK;
}

ze_result_t zesFabricPortGetState(zes_fabric_port_handle_t port, zes_fabric_port_state_t *out) {
    int status, peer;
    EXPECT(out, ZES_STRUCTURE_TYPE_FABRIC_PORT_STATE);
    if (sscanf(port_row(port), "%d %d", &status, &peer) != 2) return ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS;
    out->status = status, out->remotePortId.fabricId = 0x10000 + peer;
    out->rxSpeed = out->txSpeed = (zes_fabric_port_speed_t){53125000000, status == ZES_FABRIC_PORT_STATUS_DEGRADED ? 2 : 4};
    return OK;
}

#ifdef BELOW_A_LOADER
#define TABLE(api, name, type) ze_result_t api##Get##name##ProcAddrTable(ze_api_version_t version, api##_##type##_dditable_t *t)
/* A newer loader's tables go on where this header's end. */
#define APPEND(function) if (version >= ZE_MAKE_VERSION(1, 5)) *(void **)(t + 1) = function

TABLE(ze, Global, global) { return t->pfnInit = zeInit, OK; }

TABLE(ze, Driver, driver) {
    t->pfnGet = zeDriverGet, t->pfnGetApiVersion = zeDriverGetApiVersion, t->pfnGetProperties = zeDriverGetProperties;
    return OK;
}

TABLE(ze, Device, device) {
    t->pfnGet = zeDeviceGet, t->pfnGetSubDevices = zeDeviceGetSubDevices, t->pfnGetProperties = zeDeviceGetProperties;
    t->pfnGetComputeProperties = zeDeviceGetComputeProperties, t->pfnGetModuleProperties = zeDeviceGetModuleProperties;
    t->pfnGetMemoryProperties = zeDeviceGetMemoryProperties, t->pfnGetCacheProperties = zeDeviceGetCacheProperties;
    return t->pfnPciGetPropertiesExt = zeDevicePciGetPropertiesExt, OK;
}

ZE_DLLEXPORT ze_result_t zesGetGlobalProcAddrTable(ze_api_version_t version, void **t) { return *t = zesInit, OK; }

TABLE(zes, Driver, driver) {
    APPEND(zesDriverGet);
    return OK;
}

TABLE(zes, Device, device) {
    if (lookup("no_sysman")) return OK;
    APPEND(zesDeviceGet);
    t->pfnGetEccState = zesDeviceGetEccState;
    t->pfnPciGetProperties = zesDevicePciGetProperties, t->pfnEnumMemoryModules = zesDeviceEnumMemoryModules;
    return t->pfnEnumFabricPorts = zesDeviceEnumFabricPorts, OK;
}

TABLE(zes, Memory, memory) { return t->pfnGetProperties = zesMemoryGetProperties, t->pfnGetState = zesMemoryGetState, OK; }

TABLE(zes, FabricPort, fabric_port) {
    return t->pfnGetProperties = zesFabricPortGetProperties, t->pfnGetState = zesFabricPortGetState, OK;
}
#endif
