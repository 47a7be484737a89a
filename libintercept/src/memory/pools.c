#include "memory/pools.h"

#include "compute/capture.h"
#include "memory/holdings.h"
#include "tenant/contexts.h"

#include <stdlib.h>

struct pool {
    struct pool *next;
    CUmemoryPool handle; /* NULL for the memory that a device keeps for graphs */
    CUdevice device;
    struct block *block; /* NULL for a pool on the host */
};

static struct pool **link_to(struct tenant *tenant, CUmemoryPool handle, CUdevice device) {
    struct pool **link = &tenant->pools;
    while (*link && ((*link)->handle != handle || (!handle && (*link)->device != device)))
        link = &(*link)->next;
    return link;
}

/* A device's default pool is made by the driver, so we first meet it in an allocation. */
static struct pool *find_or_add(struct tenant *tenant, CUmemoryPool handle, CUdevice device,
                                struct gpu *gpu) {
    struct pool **link = link_to(tenant, handle, device);
    if (!*link && (*link = malloc(sizeof **link))) {
        **link = (struct pool){.handle = handle, .device = device};
        block_reserve(&(*link)->block, gpu, 0, NULL);
    }
    return *link;
}

/* Both return -1 if the driver will not say. */
static int64_t attribute_bytes(CUmemoryPool pool, CUmemPool_attribute attribute) {
    cuuint64_t size_bytes;
    bool is_known = pool && SUCCEEDS(cuMemPoolGetAttribute, pool, attribute, &size_bytes);
    return is_known && size_bytes < MAX_MEMORY_BYTES ? (int64_t)size_bytes : -1;
}

static int64_t reserved_bytes(const struct pool *pool) {
    if (pool->handle)
        return attribute_bytes(pool->handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    cuuint64_t size_bytes;
    bool is_known = SUCCEEDS(cuDeviceGetGraphMemAttribute, pool->device,
                             CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &size_bytes);
    return is_known && size_bytes < MAX_MEMORY_BYTES ? (int64_t)size_bytes : -1;
}

static bool refresh(struct pool *pool) {
    int64_t size_bytes = pool->block ? reserved_bytes(pool) : -1;
    if (size_bytes >= 0)
        ledger_adjust(pool->block->gpu,
                      size_bytes - atomic_exchange(&pool->block->size_bytes, size_bytes));
    return size_bytes >= 0;
}

static void refresh_all(struct tenant *tenant) {
    struct relaxation relaxation;
    if (!tenant->pools || !capture_relax(&relaxation))
        return;
    for (struct pool *pool = tenant->pools; pool; pool = pool->next)
        refresh(pool);
    capture_restore(&relaxation);
}

void pools_measure(struct tenant *tenant) {
    pthread_mutex_lock(&tenant->pools_lock);
    refresh_all(tenant);
    pthread_mutex_unlock(&tenant->pools_lock);
}

void pools_refresh(struct tenant *tenant) {
    if (pthread_mutex_trylock(&tenant->pools_lock) == 0) {
        refresh_all(tenant);
        pthread_mutex_unlock(&tenant->pools_lock);
    }
}

struct request {
    CUdeviceptr *address;
    size_t size_bytes;
    CUmemoryPool pool; /* NULL for the device's current one */
    CUstream stream;
    bool is_per_thread;
};

static CUresult ask_driver(const struct request *request) {
    CUdeviceptr *address = request->address;
    size_t size_bytes = request->size_bytes;
    if (request->is_per_thread)
        return request->pool ? CALL(cuMemAllocFromPoolAsync_ptsz, address, size_bytes,
                                    request->pool, request->stream)
                             : CALL(cuMemAllocAsync_ptsz, address, size_bytes, request->stream);
    return request->pool
               ? CALL(cuMemAllocFromPoolAsync, address, size_bytes, request->pool, request->stream)
               : CALL(cuMemAllocAsync, address, size_bytes, request->stream);
}

static CUstream stream_of(const struct request *request) {
    return request->is_per_thread ? per_thread(request->stream) : request->stream;
}

static bool grow(struct block *block, int64_t by_bytes) {
    bool fits = by_bytes <= 0 || ledger_reserve(block->gpu, by_bytes);
    block->size_bytes += fits ? most(0, by_bytes) : 0;
    return fits;
}

/* A pool can give memory back only once the stream has reached the free. The stream may be waiting
 * for another thread, which must be able to allocate meanwhile. */
static void undo(struct pool *pool, const struct request *request, int64_t keep_bytes) {
    pthread_mutex_t *lock = &pool->block->gpu->tenant->pools_lock;
    CALL(cuMemFreeAsync, *request->address, stream_of(request));
    pthread_mutex_unlock(lock);
    CALL(cuStreamSynchronize, stream_of(request));
    pthread_mutex_lock(lock);
    CALL(cuMemPoolTrimTo, pool->handle, keep_bytes);
}

/* The least that the pool must grow by is reserved beforehand. It grows in steps of its own
 * choosing, though, and if one passes the cap, the allocation is undone. */
static CUresult allocate_from(struct pool *pool, const struct request *request) {
    struct block *block = pool->block;
    int64_t before_bytes = block->size_bytes;
    int64_t used_bytes = most(0, attribute_bytes(pool->handle, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
    int64_t size_bytes =
        request->size_bytes < MAX_MEMORY_BYTES ? request->size_bytes : MAX_MEMORY_BYTES;
    if (!grow(block, used_bytes + size_bytes - before_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = ask_driver(request);
    if (result == CUDA_SUCCESS && !grow(block, reserved_bytes(pool) - block->size_bytes)) {
        undo(pool, request, before_bytes);
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    refresh(pool);
    if (result != CUDA_SUCCESS)
        return result;
    block->references++;
    return holdings_add(result, named(ADDRESS, *request->address), block);
}

/* A captured allocation takes memory only when its graph runs, and counts from then. */
static CUresult allocate_in_graph(struct gpu *gpu, CUdevice device, const struct request *request) {
    find_or_add(gpu->tenant, NULL, device, gpu);
    if (!ledger_reserve(gpu, request->size_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    ledger_adjust(gpu, -(int64_t)request->size_bytes);
    return ask_driver(request);
}

/* For a driver that does not tell what its pools reserve. */
static CUresult allocate_by_size(struct gpu *gpu, const struct request *request) {
    struct block *block;
    if (!block_reserve(&block, gpu, request->size_bytes, NULL))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = ask_driver(request);
    return holdings_add(result, named(ADDRESS, result == CUDA_SUCCESS ? *request->address : 0),
                        block);
}

static bool is_default_of(CUdevice device, CUmemoryPool handle) {
    CUmemoryPool default_pool;
    return SUCCEEDS(cuDeviceGetDefaultMemPool, &default_pool, device) && default_pool == handle;
}

/* A pool that we did not see made is some device's default, most likely the stream's. */
static CUdevice device_of_pool(struct tenant *tenant, CUmemoryPool handle, CUdevice of_stream) {
    pthread_mutex_lock(&tenant->pools_lock);
    struct pool *known = *link_to(tenant, handle, of_stream);
    CUdevice device = known && known->block ? known->device : of_stream;
    pthread_mutex_unlock(&tenant->pools_lock);
    if (!known && !is_default_of(of_stream, handle))
        for (CUdevice other = 0; other < MAX_GPUS; other++)
            if (is_default_of(other, handle))
                return other;
    return device;
}

static CUresult allocate(struct request request) {
    struct tenant *tenant = tenant_get();
    CUdevice device;
    if (!tenant || !device_of_stream(stream_of(&request), &device))
        return ask_driver(&request);
    CUmemoryPool handle = request.pool;
    if (handle)
        device = device_of_pool(tenant, handle, device);
    else
        CALL(cuDeviceGetMemPool, &handle, device);
    struct gpu *gpu;
    if (!may_use(device, &gpu) || !gpu)
        return CUDA_ERROR_NOT_PERMITTED;
    CUresult result = CUDA_SUCCESS;
    bool is_measured = true;
    pthread_mutex_lock(&tenant->pools_lock);
    refresh_all(tenant);
    struct pool *pool = handle ? find_or_add(tenant, handle, device, gpu) : NULL;
    if (pool && !pool->block)
        result = ask_driver(&request);
    else if (is_capturing(stream_of(&request)))
        result = allocate_in_graph(gpu, device, &request);
    else if ((is_measured = pool && refresh(pool)))
        result = allocate_from(pool, &request);
    pthread_mutex_unlock(&tenant->pools_lock);
    return is_measured ? result : allocate_by_size(gpu, &request);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size_bytes, CUstream stream) {
    return allocate((struct request){address, size_bytes, NULL, stream, false});
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t size_bytes, CUstream stream) {
    return allocate((struct request){address, size_bytes, NULL, stream, true});
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size_bytes, CUmemoryPool pool,
                                 CUstream stream) {
    return pool ? allocate((struct request){address, size_bytes, pool, stream, false})
                : CALL(cuMemAllocFromPoolAsync, address, size_bytes, pool, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t size_bytes, CUmemoryPool pool,
                                      CUstream stream) {
    return pool ? allocate((struct request){address, size_bytes, pool, stream, true})
                : CALL(cuMemAllocFromPoolAsync_ptsz, address, size_bytes, pool, stream);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    struct tenant *tenant = tenant_get();
    struct gpu *gpu = NULL;
    if (properties && !may_locate(&properties->location, &gpu))
        return CUDA_ERROR_NOT_PERMITTED;
    CUresult result = CALL(cuMemPoolCreate, pool, properties);
    if (tenant && result == CUDA_SUCCESS) {
        pthread_mutex_lock(&tenant->pools_lock);
        find_or_add(tenant, *pool, properties->location.id, gpu);
        pthread_mutex_unlock(&tenant->pools_lock);
    }
    return result;
}

/* Its block goes on counting until the last allocation from it is freed. */
CUresult cuMemPoolDestroy(CUmemoryPool handle) {
    struct tenant *tenant = handle ? tenant_get() : NULL;
    if (!tenant)
        return CALL(cuMemPoolDestroy, handle);
    pthread_mutex_lock(&tenant->pools_lock);
    CUresult result = CALL(cuMemPoolDestroy, handle);
    struct pool **link = link_to(tenant, handle, 0), *pool = *link;
    if (pool && result == CUDA_SUCCESS) {
        *link = pool->next;
        block_release(pool->block);
        free(pool);
    }
    pthread_mutex_unlock(&tenant->pools_lock);
    return result;
}
