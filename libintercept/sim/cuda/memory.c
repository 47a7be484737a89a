#include "cuda/memory.h"

#include "cuda/capture.h"
#include "cuda/devices.h"
#include "cuda/pools.h"
#include "cuda/ranges.h"
#include "gpu/journal.h"
#include "gpu/processes.h"

enum { ALIGNMENT_BYTES = 512 };

static struct ranges addresses = {.floor = UINT64_C(1) << 46, .ceiling = UINT64_C(1) << 55};

CUresult memory_locate(CUmemLocation location, CUdevice *device) {
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        return device_check(*device = location.id);
    REQUIRE(location.type == CU_MEM_LOCATION_TYPE_HOST ||
            location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA);
    *device = ON_HOST;
    return CUDA_SUCCESS;
}

/* These two commit as they go, because a context may free more than the journal can hold. */
CUresult memory_take(CUdevice device, size_t size_bytes) {
    if (device == ON_HOST)
        return CUDA_SUCCESS;
    if (!process_take_memory(driver_gpu(), driver_process(), device_index(device), size_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    journal_commit(driver_gpu());
    return CUDA_SUCCESS;
}

void memory_return(CUdevice device, size_t size_bytes) {
    if (device == ON_HOST)
        return;
    process_return_memory(driver_gpu(), driver_process(), device_index(device), size_bytes);
    journal_commit(driver_gpu());
}

static void give_back(void *any) {
    struct allocation *allocation = any;
    if (allocation->address)
        ranges_remove(&addresses, ranges_containing(&addresses, allocation->address));
    if (allocation->pool)
        pool_return(allocation->pool, allocation->size_bytes);
    else
        memory_return(allocation->device, allocation->size_bytes);
}

/* Gives a new allocation its bytes and its address, or destroys it. */
static CUresult fill(struct allocation *allocation, size_t size_bytes) {
    CUresult result = allocation->pool ? pool_take(allocation->pool, size_bytes)
                                       : memory_take(allocation->device, size_bytes);
    if (result == CUDA_SUCCESS) {
        allocation->size_bytes = size_bytes;
        allocation->object.clean_up = give_back;
        if (allocation->object.kind == KIND_ALLOCATION)
            result = ranges_place(&addresses, size_bytes, ALIGNMENT_BYTES, allocation,
                                  &allocation->address);
    }
    if (result != CUDA_SUCCESS)
        object_destroy(allocation);
    return result;
}

CUresult allocation_create(enum kind kind, size_t size_bytes, struct allocation **created) {
    REQUIRE(size_bytes);
    CURRENT_CONTEXT(context);
    TRY(capture_check_unsafe_call());
    CREATE(struct allocation, allocation, kind, context);
    allocation->device = context->device;
    TRY(fill(allocation, size_bytes));
    *created = allocation;
    return CUDA_SUCCESS;
}

CUresult allocation_create_in_pool(struct pool *pool, size_t size_bytes, CUdeviceptr *address) {
    CREATE(struct allocation, allocation, KIND_ALLOCATION, NULL);
    allocation->pool = pool;
    TRY(fill(allocation, size_bytes));
    *address = allocation->address;
    return CUDA_SUCCESS;
}

struct allocation *allocation_at(CUdeviceptr address) {
    const struct range *range = ranges_containing(&addresses, address);
    return range && range->start == address ? range->value : NULL;
}

static CUresult allocate(CUdeviceptr *address, size_t size_bytes) {
    REQUIRE(address);
    struct allocation *allocation;
    TRY(allocation_create(KIND_ALLOCATION, size_bytes, &allocation));
    *address = allocation->address;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size_bytes) {
    ENTER();
    return allocate(address, size_bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size_bytes, unsigned int flags) {
    ENTER();
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate(address, size_bytes);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch_bytes, size_t width_bytes,
                            size_t height, unsigned int element_bytes) {
    ENTER();
    REQUIRE(pitch_bytes && (element_bytes == 4 || element_bytes == 8 || element_bytes == 16));
    size_t pitch = round_up(width_bytes, ALIGNMENT_BYTES), size_bytes;
    if (__builtin_mul_overflow(pitch, height, &size_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(allocate(address, size_bytes));
    *pitch_bytes = pitch;
    return CUDA_SUCCESS;
}

/* Unless the memory is a pool's, this first waits for the context's work, as the real call does. */
CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER();
    if (!address)
        return CUDA_SUCCESS;
    struct allocation *allocation = allocation_at(address);
    REQUIRE(allocation);
    TRY(capture_check_unsafe_call());
    if (!allocation->pool) {
        void *handle = allocation->object.handle;
        TRY(context_await((struct context *)allocation->object.owner));
        REQUIRE(object_peek(KIND_ALLOCATION, handle));
    }
    object_destroy(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER();
    CURRENT_CONTEXT(context);
    uint64_t used_bytes = driver_gpu()->devices[device_index(context->device)].used_bytes;
    if (free_bytes)
        *free_bytes = driver_settings()->memory_bytes - used_bytes;
    if (total_bytes)
        *total_bytes = driver_settings()->memory_bytes;
    return CUDA_SUCCESS;
}
