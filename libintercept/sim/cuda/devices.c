#include "cuda/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_DEVICE = -1 };

static int visible[MAX_DEVICES];
static int visible_count;

/* An entry is an index, or the start of exactly one device's UUID. */
static int parse_entry(const struct state *state, const char *entry, size_t length) {
    int count = (int)state->settings.devices, match = NO_DEVICE;
    if (strncmp(entry, "GPU-", 4) != 0) {
        char *end;
        long index = strtol(entry, &end, 10);
        return length && end == entry + length && index >= 0 && index < count ? (int)index
                                                                              : NO_DEVICE;
    }
    for (int index = 0; index < count; index++) {
        char uuid[UUID_TEXT_BYTES];
        gpu_uuid_text(&state->devices[index], uuid);
        if (strncmp(uuid, entry, length) != 0)
            continue;
        if (match != NO_DEVICE)
            return NO_DEVICE;
        match = index;
    }
    return match;
}

/* As on the real driver, the list ends at its first bad entry, and a repeated one is an error. */
static CUresult parse_list(const struct state *state, const char *list) {
    while (*list) {
        size_t length = strcspn(list, ",");
        int index = parse_entry(state, list, length);
        if (index == NO_DEVICE)
            break;
        for (int earlier = 0; earlier < visible_count; earlier++)
            if (visible[earlier] == index)
                return CUDA_ERROR_INVALID_DEVICE;
        visible[visible_count++] = index;
        list += length + (list[length] == ',');
    }
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult devices_discover(const struct state *state) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    visible_count = 0;
    if (list)
        return parse_list(state, list);
    for (; visible_count < (int)state->settings.devices; visible_count++)
        visible[visible_count] = visible_count;
    return CUDA_SUCCESS;
}

CUresult device_check(CUdevice device) {
    return device >= 0 && device < visible_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

uint64_t device_index(CUdevice device) {
    return (uint64_t)visible[device];
}

static int pci_bus(CUdevice device) {
    return visible[device] + 1;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    REQUIRE(count);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER();
    REQUIRE(device);
    TRY(device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ENTER();
    REQUIRE(name && length > 0);
    TRY(device_check(device));
    snprintf(name, (size_t)length, "%s", DEVICE_NAME);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER();
    REQUIRE(uuid);
    TRY(device_check(device));
    memcpy(uuid->bytes, driver_gpu()->devices[device_index(device)].uuid, UUID_BYTES);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *bus_id, int length, CUdevice device) {
    ENTER();
    REQUIRE(bus_id && length > 0);
    TRY(device_check(device));
    snprintf(bus_id, (size_t)length, "0000:%02X:00.0", pci_bus(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *size_bytes, CUdevice device) {
    ENTER();
    REQUIRE(size_bytes);
    TRY(device_check(device));
    *size_bytes = driver_settings()->memory_bytes;
    return CUDA_SUCCESS;
}

/* An attribute that is not listed is 0, which for a feature means "absent". */
static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 108,
    [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 49152,
    [CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = 1,
    [CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
};

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER();
    REQUIRE(value && attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    TRY(device_check(device));
    *value = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? pci_bus(device) : attributes[attribute];
    return CUDA_SUCCESS;
}
