/* What is charged, by the page's counters. */
#include "job.h"

#define KERNEL_NS (2 * MS)
#define LAUNCHES 10

static CUgraphExec capture_one(CUfunction kernel) {
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch(kernel, KERNEL_NS, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

#define CHECK_CHARGED(call)                                                                        \
    do {                                                                                           \
        struct page_gpu before = page_counts(0);                                                   \
        for (int i = 0; i < LAUNCHES; i++)                                                         \
            OK(call);                                                                              \
        OK(cuCtxSynchronize());                                                                    \
        page_await_tick(0);                                                                        \
        WAIT_FOR(page_counts(0).launches == before.launches + LAUNCHES);                           \
        WAIT_FOR(page_counts(0).finished_ns >= before.finished_ns + LAUNCHES * KERNEL_NS * 3 / 4); \
    } while (0)

TEST(every_way_to_launch_is_charged) {
    folder_grant(100, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    CUgraphExec graph = capture_one(kernel);
    void *length[] = {&(uint64_t){KERNEL_NS}};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = NULL};
    CHECK_CHARGED(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, length, NULL));
    CHECK_CHARGED(cuLaunchKernel_ptsz(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, length, NULL));
    CHECK_CHARGED(cuLaunchCooperativeKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, length));
    CHECK_CHARGED(cuLaunchCooperativeKernel_ptsz(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, length));
    CHECK_CHARGED(cuLaunchKernelEx(&config, kernel, length, NULL));
    CHECK_CHARGED(cuLaunchKernelEx_ptsz(&config, kernel, length, NULL));
    CHECK_CHARGED(cuGraphLaunch(graph, NULL));
    CHECK_CHARGED(cuGraphLaunch_ptsz(graph, NULL));
}

TEST(a_launch_that_the_driver_refuses_is_not_counted) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    for (int i = 0; i < LAUNCHES; i++)
        COMPARE(cuLaunchKernel(kernel, 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), ==,
                CUDA_ERROR_INVALID_VALUE);
    COMPARE(cuLaunchKernelEx(NULL, kernel, NULL, NULL), ==, CUDA_ERROR_INVALID_VALUE);
    page_await_tick(0);
    WAIT_FOR(page_counts(0).launches == 0);
}

TEST(a_modest_job_with_idle_gaps_is_never_throttled) {
    folder_grant(50, 1);
    open_context(0);
    CUfunction kernel = kernel_named("work");
    for (int i = 0; i < 200; i++) {
        OK(launch(kernel, 200 * US, NULL));
        nap(2 * MS);
    }
    WAIT_FOR(page_counts(0).launches == 200);
    COMPARE(page_counts(0).throttled_ns, ==, 0);
}

TEST(a_tenant_with_the_whole_gpu_is_never_throttled) {
    folder_grant(100, 1);
    open_context(0);
    work_for(WORK_NS);
    WAIT_FOR(page_counts(0).launches == WORK_NS / MS);
    COMPARE(page_counts(0).throttled_ns, ==, 0);
}

TEST(a_process_with_no_tenant_is_left_alone) {
    unsetenv("ALNAIR_TENANT_DIR");
    open_context(0);
    work_for(10 * MS);
    COMPARE(account_read().event_records, ==, 0);
    COMPARE(free_bytes(), >, CAP_BYTES);
}
