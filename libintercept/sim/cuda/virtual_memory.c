/* Physical memory, address ranges and the mappings between them, each managed apart.
 *
 * Memory lasts while it has a handle, and a handle while it has a reference or a mapping. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/memory.h"
#include "cuda/ranges.h"

#define GRANULE_BYTES (UINT64_C(2) << 20)

struct physical {
    size_t size_bytes;
    CUdevice device;
    CUmemAllocationProp properties;
    int export_fd; /* an empty file that stands for the memory; -1 until it is exported */
    size_t handles;
};

struct physical_handle {
    struct object object;
    struct physical *physical;
    size_t references;
    size_t mappings;
};

static struct ranges reservations = {.floor = UINT64_C(1) << 55, .ceiling = UINT64_C(1) << 56};
static struct ranges mappings;

static bool is_granular(uint64_t value) {
    return value % GRANULE_BYTES == 0;
}

static CUresult open_handle(struct physical *physical, CUmemGenericAllocationHandle *value) {
    CREATE(struct physical_handle, handle, KIND_PHYSICAL_HANDLE, NULL);
    handle->physical = physical;
    handle->references = 1;
    physical->handles++;
    *value = (uintptr_t)handle->object.handle;
    return CUDA_SUCCESS;
}

static void free_if_unused(struct physical *physical) {
    if (physical->handles)
        return;
    memory_return(physical->device, physical->size_bytes);
    if (physical->export_fd >= 0)
        close(physical->export_fd);
    free(physical);
}

static void close_if_unused(struct physical_handle *handle) {
    if (handle->references || handle->mappings)
        return;
    handle->physical->handles--;
    free_if_unused(handle->physical);
    object_destroy(handle);
}

static CUresult find(CUmemGenericAllocationHandle value, struct physical_handle **handle) {
    *handle = object_find(KIND_PHYSICAL_HANDLE, (void *)(uintptr_t)value);
    REQUIRE(*handle && (*handle)->references);
    return CUDA_SUCCESS;
}

/* Whether whole mappings, one after another, make up exactly this range. */
static bool is_mapped(CUdeviceptr start, size_t size_bytes) {
    CUdeviceptr address = start;
    while (address - start < size_bytes) {
        const struct range *mapping = ranges_containing(&mappings, address);
        if (!mapping || mapping->start != address)
            return false;
        address += mapping->size_bytes;
    }
    return size_bytes && address - start == size_bytes;
}

CUresult cuMemGetAllocationGranularity(size_t *granule_bytes, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
    ENTER();
    REQUIRE(granule_bytes && properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granule_bytes = GRANULE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *value, size_t size_bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER();
    REQUIRE(value && size_bytes && is_granular(size_bytes) && !flags);
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    CUdevice device;
    TRY(memory_locate(properties->location, &device));
    TRY(memory_take(device, size_bytes));
    struct physical *physical = malloc(sizeof *physical);
    if (!physical) {
        memory_return(device, size_bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *physical = (struct physical){size_bytes, device, *properties, .export_fd = -1};
    CUresult result = open_handle(physical, value);
    free_if_unused(physical);
    return result;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle value) {
    ENTER();
    struct physical_handle *handle;
    TRY(find(value, &handle));
    handle->references--;
    close_if_unused(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *value, void *address) {
    ENTER();
    const struct range *mapping = ranges_containing(&mappings, (uintptr_t)address);
    REQUIRE(value && mapping);
    struct physical_handle *handle = mapping->value;
    handle->references++;
    *value = (uintptr_t)handle->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle value) {
    ENTER();
    REQUIRE(properties);
    struct physical_handle *handle;
    TRY(find(value, &handle));
    *properties = handle->physical->properties;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size_bytes, size_t alignment,
                             CUdeviceptr hint, unsigned long long flags) {
    (void)hint;
    ENTER();
    REQUIRE(address && size_bytes && is_granular(size_bytes) && !(alignment & (alignment - 1)) &&
            !flags);
    return ranges_place(&reservations, size_bytes,
                        alignment > GRANULE_BYTES ? alignment : GRANULE_BYTES, NULL, address);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size_bytes) {
    ENTER();
    struct range *reservation = ranges_containing(&reservations, address);
    REQUIRE(reservation && reservation->start == address && reservation->size_bytes == size_bytes);
    REQUIRE(!ranges_overlap(&mappings, address, size_bytes));
    ranges_remove(&reservations, reservation);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size_bytes, size_t offset,
                  CUmemGenericAllocationHandle value, unsigned long long flags) {
    ENTER();
    struct physical_handle *handle;
    TRY(find(value, &handle));
    REQUIRE(size_bytes && is_granular(size_bytes) && is_granular(address) && !offset && !flags);
    REQUIRE(size_bytes <= handle->physical->size_bytes);
    const struct range *reservation = ranges_containing(&reservations, address);
    REQUIRE(reservation && size_bytes <= reservation->start + reservation->size_bytes - address);
    REQUIRE(!ranges_overlap(&mappings, address, size_bytes));
    TRY(ranges_insert(&mappings, (struct range){address, size_bytes, handle}));
    handle->mappings++;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size_bytes) {
    ENTER();
    REQUIRE(is_mapped(start, size_bytes));
    for (CUdeviceptr address = start; address < start + size_bytes;) {
        struct range *mapping = ranges_containing(&mappings, address);
        struct physical_handle *handle = mapping->value;
        address += mapping->size_bytes;
        ranges_remove(&mappings, mapping);
        handle->mappings--;
        close_if_unused(handle);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size_bytes, const CUmemAccessDesc *access,
                        size_t count) {
    ENTER();
    REQUIRE(access && count && is_mapped(start, size_bytes));
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle value,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
    ENTER();
    struct physical_handle *handle;
    TRY(find(value, &handle));
    struct physical *physical = handle->physical;
    REQUIRE(shared && !flags && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    REQUIRE(physical->properties.requestedHandleTypes & type);
    if (physical->export_fd < 0)
        physical->export_fd = memfd_create("simulated-gpu-memory", MFD_CLOEXEC);
    *(int *)shared = fcntl(physical->export_fd, F_DUPFD_CLOEXEC, 0);
    return *(int *)shared < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

static bool is_same_file(int one_fd, int other_fd) {
    struct stat one, other;
    return one_fd >= 0 && !fstat(one_fd, &one) && !fstat(other_fd, &other) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *value, void *shared,
                                        CUmemAllocationHandleType type) {
    ENTER();
    REQUIRE(value && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    const struct physical_handle *handle;
    for (size_t cursor = 0; (handle = object_next(KIND_PHYSICAL_HANDLE, &cursor));)
        if (is_same_file(handle->physical->export_fd, (int)(intptr_t)shared))
            return open_handle(handle->physical, value);
    return CUDA_ERROR_INVALID_VALUE;
}
