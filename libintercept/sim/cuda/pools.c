#include "cuda/pools.h"

#include "cuda/capture.h"
#include "cuda/devices.h"
#include "cuda/memory.h"
#include "cuda/ranges.h"
#include "gpu/clock.h"

#define STEP_BYTES (UINT64_C(32) << 20)
#define LARGEST_BYTES (UINT64_C(1) << 50)

struct pool {
    struct object object;
    struct pool *next;
    CUdevice device;
    uint64_t used_bytes;
    uint64_t reserved_bytes;
    uint64_t most_bytes;
    uint64_t release_threshold_bytes;
    bool is_destroyed; /* it lingers until its last allocation is freed */
};

static struct pool *pools;
static struct pool *default_pools[MAX_DEVICES];
static struct pool *chosen_pools[MAX_DEVICES];

static CUresult create(CUdevice device, uint64_t most_bytes, struct pool **created) {
    CREATE(struct pool, pool, KIND_POOL, NULL);
    pool->device = device;
    pool->most_bytes = most_bytes ? lesser(most_bytes, LARGEST_BYTES) : LARGEST_BYTES;
    pool->next = pools;
    *created = pools = pool;
    return CUDA_SUCCESS;
}

static void trim(struct pool *pool, uint64_t keep_bytes) {
    if (keep_bytes >= pool->reserved_bytes)
        return;
    uint64_t kept_bytes = round_up(greater(keep_bytes, pool->used_bytes), STEP_BYTES);
    if (kept_bytes < pool->reserved_bytes)
        memory_return(pool->device, pool->reserved_bytes - kept_bytes);
    pool->reserved_bytes = kept_bytes;
}

static void remove_if_finished(struct pool *pool) {
    if (!pool->is_destroyed || pool->used_bytes)
        return;
    trim(pool, 0);
    struct pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
    object_destroy(pool);
}

CUresult pool_take(struct pool *pool, size_t size_bytes) {
    if (size_bytes > pool->most_bytes - pool->used_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t needed_bytes = round_up(pool->used_bytes + size_bytes, STEP_BYTES);
    if (needed_bytes > pool->reserved_bytes) {
        TRY(memory_take(pool->device, needed_bytes - pool->reserved_bytes));
        pool->reserved_bytes = needed_bytes;
    }
    pool->used_bytes += size_bytes;
    return CUDA_SUCCESS;
}

void pool_return(struct pool *pool, size_t size_bytes) {
    pool->used_bytes -= size_bytes;
    remove_if_finished(pool);
}

void pools_release_spare(void) {
    for (struct pool *pool = pools; pool; pool = pool->next)
        trim(pool, pool->release_threshold_bytes);
}

static CUresult find(CUmemoryPool handle, struct pool **pool) {
    *pool = object_find(KIND_POOL, handle);
    REQUIRE(*pool && !(*pool)->is_destroyed);
    return CUDA_SUCCESS;
}

static CUresult find_default(CUdevice device, struct pool **pool) {
    TRY(device_check(device));
    if (!default_pools[device])
        TRY(create(device, 0, &default_pools[device]));
    *pool = default_pools[device];
    return CUDA_SUCCESS;
}

static CUresult find_current(CUdevice device, struct pool **pool) {
    TRY(find_default(device, pool));
    if (chosen_pools[device])
        *pool = chosen_pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *handle, CUdevice device) {
    ENTER();
    REQUIRE(handle);
    struct pool *pool;
    TRY(find_default(device, &pool));
    *handle = pool->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *handle, CUdevice device) {
    ENTER();
    REQUIRE(handle);
    struct pool *pool;
    TRY(find_current(device, &pool));
    *handle = pool->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
    ENTER();
    TRY(device_check(device));
    struct pool *pool;
    TRY(find(handle, &pool));
    REQUIRE(pool->device == device);
    chosen_pools[device] = pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties) {
    ENTER();
    REQUIRE(handle && properties && properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
    CUdevice device;
    TRY(memory_locate(properties->location, &device));
    struct pool *pool;
    TRY(create(device, properties->maxSize, &pool));
    *handle = pool->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
    ENTER();
    struct pool *pool;
    TRY(find(handle, &pool));
    if (pool->device != ON_HOST) {
        REQUIRE(pool != default_pools[pool->device]);
        if (pool == chosen_pools[pool->device])
            chosen_pools[pool->device] = NULL;
    }
    pool->is_destroyed = true;
    remove_if_finished(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t keep_bytes) {
    ENTER();
    struct pool *pool;
    TRY(find(handle, &pool));
    trim(pool, keep_bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER();
    REQUIRE(value);
    struct pool *pool;
    TRY(find(handle, &pool));
    if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
        *(cuuint64_t *)value = pool->reserved_bytes;
    else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        *(cuuint64_t *)value = pool->used_bytes;
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        *(cuuint64_t *)value = pool->release_threshold_bytes;
    else
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER();
    REQUIRE(value);
    REQUIRE(attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT &&
            attribute != CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    struct pool *pool;
    TRY(find(handle, &pool));
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->release_threshold_bytes = *(cuuint64_t *)value;
    return CUDA_SUCCESS;
}

static CUresult allocate(struct pool *pool, size_t size_bytes, const struct stream *stream,
                         CUdeviceptr *address) {
    REQUIRE(address);
    TRY(capture_check_use(stream));
    *address = 0;
    return size_bytes ? allocation_create_in_pool(pool, size_bytes, address) : CUDA_SUCCESS;
}

/* The pool is that of the stream's device, which need not be the current context's. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size_bytes, CUstream stream_handle) {
    ENTER();
    struct stream *stream;
    TRY(stream_find(stream_handle, &stream));
    struct pool *pool;
    TRY(find_current(stream->context->device, &pool));
    return allocate(pool, size_bytes, stream, address);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size_bytes, CUmemoryPool handle,
                                 CUstream stream_handle) {
    ENTER();
    struct stream *stream;
    TRY(stream_find(stream_handle, &stream));
    struct pool *pool;
    TRY(find(handle, &pool));
    return allocate(pool, size_bytes, stream, address);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream_handle) {
    ENTER();
    struct stream *stream;
    TRY(stream_find(stream_handle, &stream));
    TRY(capture_check_use(stream));
    if (!address)
        return CUDA_SUCCESS;
    struct allocation *allocation = allocation_at(address);
    REQUIRE(allocation);
    object_destroy(allocation);
    return CUDA_SUCCESS;
}
