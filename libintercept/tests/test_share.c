/* The share holds, by the device's own account. */
#include "job.h"

static struct meter begin(void) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    return meter_start(0);
}

TEST(it_holds_for_a_flood_of_short_kernels) {
    struct meter meter = begin();
    CUfunction kernel = kernel_named("work");
    for (int64_t work_ns = 0; work_ns < WORK_NS; work_ns += 50 * US)
        OK(launch(kernel, 50 * US, NULL));
    OK(cuCtxSynchronize());
    meter_check_share(meter);
}

TEST(it_holds_whatever_the_grid) {
    struct meter meter = begin();
    CUfunction kernel = kernel_named("work");
    for (int64_t work_ns = 0; work_ns < WORK_NS; work_ns += MS)
        OK(cuLaunchKernel(kernel, 1 + random_below(1 << random_below(30)), 1, 1, 32, 1, 1, 0, NULL,
                          (void *[]){&(uint64_t){MS}}, NULL));
    OK(cuCtxSynchronize());
    meter_check_share(meter);
}

TEST(it_holds_when_a_kernels_length_varies) {
    struct meter meter = begin();
    CUfunction kernel = kernel_named("work");
    for (int64_t work_ns = 0, length_ns; work_ns < WORK_NS; work_ns += length_ns)
        OK(launch(kernel, length_ns = 100 * US + random_below(3 * MS), NULL));
    OK(cuCtxSynchronize());
    meter_check_share(meter);
}

TEST(a_kernel_far_longer_than_the_bucket_runs_and_is_paid_off) {
    struct meter meter = begin();
    OK(launch(kernel_named("long"), 3 * BUCKET_CAPACITY_NS, NULL));
    OK(cuCtxSynchronize());
    page_await_tick(0);
    work_for(MS);
    meter_check_share(meter);
}

static void *work_a_quarter(void *context) {
    OK(cuCtxSetCurrent(context));
    work_for(WORK_NS / 4);
    return NULL;
}

TEST(threads_and_their_streams_share_one_budget) {
    struct meter meter = begin();
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = thread_start(work_a_quarter, open_context(0));
    for (size_t i = 0; i < LENGTH(threads); i++)
        OK(pthread_join(threads[i], NULL));
    meter_check_share(meter);
}

static void work_half(void) {
    open_context(0);
    work_for(WORK_NS / 2);
}

TEST(processes_share_one_budget) {
    folder_grant(SHARE_PERCENT, 1);
    struct meter meter = meter_start(0);
    pid_t first = child_start(work_half), second = child_start(work_half);
    child_await_success(first);
    child_await_success(second);
    meter_check_share(meter);
}

static void run_one_kernel(void) {
    open_context(0);
    OK(launch(kernel_named("work"), WORK_NS / 10, NULL));
    OK(cuCtxSynchronize());
}

TEST(a_process_that_exits_leaves_its_debt_to_the_next) {
    folder_grant(SHARE_PERCENT, 1);
    struct meter meter = meter_start(0);
    for (int i = 0; i < 10; i++)
        child_await_success(child_start(run_one_kernel));
    meter_check_share(meter);
}

TEST(a_kernel_is_billed_while_it_runs) {
    begin();
    OK(launch(kernel_named("endless"), 600 * SECOND, NULL));
    WAIT_FOR(page_counts(0).bucket.spent_ns > BUCKET_CAPACITY_NS);
    _Exit(0); /* without waiting for it */
}

TEST(a_refund_lets_no_launch_ahead_of_the_debt) {
    struct meter meter = begin();
    CUfunction kernel = kernel_named("shrinking");
    for (int i = 0; i < 14; i++) {
        OK(launch(kernel, (30 - i) * MS, NULL));
        OK(cuCtxSynchronize());
        nap(15 * MS);
    }
    meter_check_share(meter);
}
