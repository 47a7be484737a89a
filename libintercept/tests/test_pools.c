/* A pool counts by what it reserves, against the GPU on which it lies. */
#include "job.h"

#define STEP_BYTES (32 * MIB) /* by which the simulator's pools grow */

static int64_t begin(void) {
    folder_grant(100, 2);
    open_context(0);
    return free_bytes();
}

static CUmemoryPool new_pool(CUmemLocationType type) {
    CUmemoryPool pool;
    CUmemPoolProps place = pool_at(type, 0);
    OK(cuMemPoolCreate(&pool, &place));
    return pool;
}

static CUdeviceptr allocate_from(CUmemoryPool pool, size_t size_bytes) {
    CUdeviceptr address;
    OK(cuMemAllocFromPoolAsync(&address, size_bytes, pool, NULL));
    return address;
}

TEST(a_pool_counts_until_it_is_trimmed) {
    int64_t room_bytes = begin();
    CUmemoryPool pool = new_pool(CU_MEM_LOCATION_TYPE_DEVICE);
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){UINT64_MAX}));
    OK(cuMemFreeAsync(allocate_from(pool, MIB), NULL));
    OK(cuCtxSynchronize());
    COMPARE(free_bytes(), ==, room_bytes - STEP_BYTES);
    OK(cuMemPoolTrimTo(pool, 0));
    allocate(room_bytes);
}

TEST(what_a_pool_has_reserved_can_be_used_at_the_cap) {
    int64_t room_bytes = begin();
    CUmemoryPool pool = new_pool(CU_MEM_LOCATION_TYPE_DEVICE);
    allocate_from(pool, MIB);
    allocate(room_bytes - STEP_BYTES);
    allocate_from(pool, STEP_BYTES - MIB);
    COMPARE(free_bytes(), ==, 0);
}

TEST(a_destroyed_pool_counts_until_its_last_allocation_is_freed) {
    int64_t room_bytes = begin();
    CUmemoryPool pool = new_pool(CU_MEM_LOCATION_TYPE_DEVICE);
    CUdeviceptr address = allocate_from(pool, STEP_BYTES);
    OK(cuMemPoolDestroy(pool));
    COMPARE(free_bytes(), ==, room_bytes - STEP_BYTES);
    OK(cuMemFreeAsync(address, NULL));
    COMPARE(free_bytes(), ==, room_bytes);
}

TEST(a_pool_on_the_host_does_not_count) {
    int64_t room_bytes = begin();
    allocate_from(new_pool(CU_MEM_LOCATION_TYPE_HOST_NUMA), 2 * CAP_BYTES);
    COMPARE(free_bytes(), ==, room_bytes);
}

TEST(an_allocation_counts_on_its_streams_gpu) {
    int64_t room_bytes = begin();
    CUstream stream = new_stream();
    CUdeviceptr address;
    open_context(1);
    OK(cuMemAllocAsync(&address, STEP_BYTES, stream));
    COMPARE(free_bytes(), ==, room_bytes);
    OK(cuCtxSetCurrent(NULL));
    OK(cuMemAllocAsync(&address, STEP_BYTES, stream));
    REFUSED(cuMemAllocAsync(&address, 2 * CAP_BYTES, stream));
    COMPARE(tenant_bytes(0), ==, CAP_BYTES - room_bytes + 2 * STEP_BYTES);
}

TEST(another_gpus_default_pool_counts_on_that_gpu) {
    int64_t room_bytes = begin();
    CUmemoryPool pool;
    OK(cuDeviceGetDefaultMemPool(&pool, 1));
    allocate_from(pool, STEP_BYTES);
    COMPARE(free_bytes(), ==, room_bytes);
    COMPARE(tenant_bytes(1), ==, STEP_BYTES);
}

static void *pass_the_cap_by_a_step(void *context) {
    CUdeviceptr address;
    OK(cuCtxSetCurrent(context));
    REFUSED(cuMemAllocAsync(&address, MIB, NULL));
    return NULL;
}

/* Undoing the step waits for the stream, which here waits for the other GPU. */
TEST(a_step_past_the_cap_is_undone_and_holds_up_nobody) {
    allocate(begin() - STEP_BYTES / 2);
    launch_rank(kernel_named("ncclAllReduce"), MS, 1);
    pthread_t refused = thread_start(pass_the_cap_by_a_step, open_context(0));
    WAIT_FOR(page_counts(0).refusals == 1);
    page_await_tick(0);

    CUdeviceptr address;
    open_context(1);
    OK(cuMemAllocAsync(&address, MIB, NULL));
    launch_rank(kernel_named("ncclAllReduce"), MS, 1);
    OK(pthread_join(refused, NULL));
    COMPARE(tenant_bytes(0), ==, CAP_BYTES - STEP_BYTES / 2);
}

TEST(a_captured_allocation_is_capped_and_spoils_no_capture) {
    begin();
    CUstream stream = new_stream();
    CUdeviceptr address;
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    REFUSED(cuMemAllocAsync(&address, 2 * CAP_BYTES, stream));
    OK(cuMemAllocAsync(&address, MIB, stream));
    page_await_tick(0);
    OK(cuStreamEndCapture(stream, &graph));
}
