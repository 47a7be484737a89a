/* Each GPU has its own budget and cap, and is known by its UUID. */
#include "job.h"

static void check_that_cudas_first_is_the_grants_second(void) {
    open_context(0);
    allocate(1024 * MIB);
    work_for(10 * MS);
    WAIT_FOR(page_counts(1).launches == 10);
    COMPARE(page_counts(0).launches, ==, 0);
    COMPARE(tenant_bytes(1), >=, 1024 * MIB);
    COMPARE(tenant_bytes(0), ==, 0);
}

TEST(gpus_can_be_listed_in_reverse) {
    folder_grant(SHARE_PERCENT, 2);
    setenv("CUDA_VISIBLE_DEVICES", "1,0", true);
    check_that_cudas_first_is_the_grants_second();
}

TEST(gpus_can_be_listed_by_uuid) {
    folder_grant(SHARE_PERCENT, 2);
    setenv("CUDA_VISIBLE_DEVICES", gpu_uuid(1), true);
    check_that_cudas_first_is_the_grants_second();
}

TEST(each_gpu_has_its_own_budget) {
    folder_grant(SHARE_PERCENT, 2);
    open_context(0);
    check_share_holds(0);
    open_context(1);
    work_for(10 * MS);
    WAIT_FOR(page_counts(1).launches == 10);
    COMPARE(page_counts(1).throttled_ns, ==, 0);
}

TEST(charges_follow_the_context_stack) {
    folder_grant(100, 2);
    CUcontext second = open_context(1);
    open_context(0);
    work_for(20 * MS);
    OK(cuCtxPushCurrent_v2(second));
    work_for(7 * MS);
    OK(cuCtxPopCurrent_v2(NULL));
    work_for(3 * MS);
    WAIT_FOR(page_counts(0).launches == 23 && page_counts(1).launches == 7);
}

TEST(a_launch_is_charged_to_its_streams_gpu_whichever_is_current) {
    folder_grant(100, 2);
    open_context(1);
    CUfunction kernel = kernel_named("work");
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch(kernel, 5 * MS, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CUcontext first = open_context(0), afterwards;
    for (int i = 0; i < 4; i++)
        OK(cuGraphLaunch(executable, stream));
    WAIT_FOR(page_counts(1).launches == 4 && page_counts(1).finished_ns > 10 * MS);
    COMPARE(page_counts(0).launches, ==, 0);
    OK(cuCtxGetCurrent(&afterwards));
    CHECK(afterwards == first);
}

TEST(a_gpu_that_was_not_granted_is_refused) {
    folder_grant(SHARE_PERCENT, 1);
    CUcontext context = open_context(0);
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp memory = memory_at(CU_MEM_LOCATION_TYPE_DEVICE, 1);
    CUmemoryPool pool;
    CUmemPoolProps place = pool_at(CU_MEM_LOCATION_TYPE_DEVICE, 1);
    COMPARE(cuDevicePrimaryCtxRetain(&context, 1), ==, CUDA_ERROR_NOT_PERMITTED);
    COMPARE(cuCtxCreate_v2(&context, 0, 1), ==, CUDA_ERROR_NOT_PERMITTED);
    COMPARE(cuMemCreate(&handle, 2 * MIB, &memory, 0), ==, CUDA_ERROR_NOT_PERMITTED);
    COMPARE(cuMemPoolCreate(&pool, &place), ==, CUDA_ERROR_NOT_PERMITTED);
    COMPARE(cuDevicePrimaryCtxRetain(&context, 2), ==, CUDA_ERROR_INVALID_DEVICE);
}

TEST(the_default_pool_of_a_gpu_that_was_not_granted_is_refused) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    CUmemoryPool pool;
    CUdeviceptr address;
    OK(cuDeviceGetDefaultMemPool(&pool, 1));
    COMPARE(cuMemAllocFromPoolAsync(&address, MIB, pool, NULL), ==, CUDA_ERROR_NOT_PERMITTED);
}
