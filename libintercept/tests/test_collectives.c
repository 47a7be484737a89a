/* Kernels that wait for their peers on another GPU. A deadlock fails by the case's time limit. */
#include "job.h"

#define NCCL_KERNEL "_Z27ncclDevKernel_AllReduce_Sum"

/* All of one rank's kernels are queued before any of the other's, as one thread would do it. */
static void run_ranks_in_turn(const char *name, int steps) {
    for (int device = 0; device < 2; device++) {
        open_context(device);
        CUfunction kernel = kernel_named(name);
        for (int step = 1; step <= steps; step++)
            launch_rank(kernel, 100 * US, step);
    }
    OK(cuCtxSynchronize());
    COMPARE(account_read().launches, ==, 2 * steps);
}

TEST(nccls_ranks_do_not_deadlock_on_the_work_in_flight) {
    folder_grant(SHARE_PERCENT, 2);
    run_ranks_in_turn(NCCL_KERNEL, 100);
}

TEST(the_wait_for_work_in_flight_times_out_for_other_ranks) {
    folder_grant(90, 2);
    run_ranks_in_turn("homemadeAllReduce", 6);
}

static void check_that_a_collective_runs_in_debt(void) {
    folder_grant(1, 1);
    open_context(0);
    OK(launch(kernel_named("work"), 2 * BUCKET_CAPACITY_NS, NULL)); /* ten seconds of debt */
    WAIT_FOR(page_counts(0).finished_ns > BUCKET_CAPACITY_NS);
    CUfunction kernel = kernel_named(NCCL_KERNEL);
    for (int step = 1; step <= 20; step++)
        launch_rank(kernel, MS, step);
    COMPARE(page_counts(0).throttled_ns, ==, 0);
}

TEST(a_collective_never_waits_for_tokens) {
    check_that_a_collective_runs_in_debt();
}

TEST(a_collective_is_known_on_a_driver_that_cannot_name_kernels) {
    case_hide_functions("cuFuncGetName,cuKernelGetName");
    check_that_a_collective_runs_in_debt();
}

TEST(a_collectives_debt_falls_on_the_next_launch) {
    folder_grant(SHARE_PERCENT, 2);
    struct meter meter = meter_start(1);
    for (int device = 0; device < 2; device++) {
        open_context(device);
        launch_rank(kernel_named(NCCL_KERNEL), WORK_NS, 1);
    }
    OK(cuCtxSynchronize());
    page_await_tick(1);
    work_for(MS);
    meter_check_share(meter);
}
