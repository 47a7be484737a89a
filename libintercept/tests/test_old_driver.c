/* Drivers that lack functions which the library would like. */
#include "job.h"

TEST(the_limits_hold_with_only_the_essentials) {
    case_hide_functions("cuDeviceGetUuid,cuDevicePrimaryCtxGetState,cuFuncGetName,cuKernelGetName,"
                        "cuStreamIsCapturing,cuThreadExchangeStreamCaptureMode");
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    CUdeviceptr address;
    REFUSED(cuMemAlloc_v2(&address, CAP_BYTES + 1));
    check_share_holds(0);
}

TEST(no_capture_is_invalidated_without_the_relaxed_mode) {
    case_hide_functions("cuStreamIsCapturing,cuThreadExchangeStreamCaptureMode");
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    CUstream stream = new_stream();
    CUgraph graph;
    OK(launch(kernel, SECOND, new_stream()));
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch(kernel, MS, stream));
    page_await_tick(0);
    OK(cuStreamEndCapture(stream, &graph));
}

TEST(pools_count_by_size_if_the_driver_does_not_tell_what_they_reserve) {
    case_hide_functions("cuMemPoolGetAttribute,cuDeviceGetMemPool,cuStreamGetCtx");
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    int64_t room_bytes = free_bytes();
    CUdeviceptr address;
    REFUSED(cuMemAllocAsync(&address, CAP_BYTES + 1, NULL));
    OK(cuMemAllocAsync(&address, 5 * MIB, new_stream()));
    COMPARE(free_bytes(), ==, room_bytes - 5 * MIB);
    OK(cuMemFreeAsync(address, NULL));
    COMPARE(free_bytes(), ==, room_bytes);
}

static void check_that_a_job_runs_without(const char *functions) {
    case_hide_functions(functions);
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    work_for(20 * MS);
    WAIT_FOR(page_counts(0).launches == 20);
}

TEST(a_job_runs_without_events) {
    check_that_a_job_runs_without("cuEventCreate");
}

TEST(a_job_runs_without_elapsed_times) {
    check_that_a_job_runs_without("cuEventElapsedTime");
}

TEST(a_hidden_function_is_not_handed_out) {
    case_hide_functions("cuLaunchKernelEx");
    void *function;
    COMPARE(cuGetProcAddress("cuLaunchKernelEx", &function, 12000, 0), ==, CUDA_ERROR_NOT_FOUND);
    CHECK(!function);
}
