/* Contexts that end with our events pending. Any later use of those is a fault, and fails a case.
 */
#include "job.h"

static void leave_work_and_memory(void) {
    allocate(1024 * MIB);
    OK(launch(kernel_named("work"), 60 * SECOND, NULL));
}

static void check_all_is_forgotten(void) {
    page_await_tick(0);
    COMPARE(tenant_bytes(0), ==, 0);
}

static void check_destroying_with(CUresult (*destroy)(CUcontext)) {
    folder_grant(SHARE_PERCENT, 1);
    OK(cuInit(0));
    for (int i = 0; i < 5; i++) {
        CUcontext context;
        OK(cuCtxCreate_v4(&context, NULL, 0, 0));
        leave_work_and_memory();
        OK(destroy(context));
        check_all_is_forgotten();
    }
}

TEST(a_destroyed_context_is_forgotten) {
    check_destroying_with(cuCtxDestroy_v2);
}

/* Programs that use ctypes tend to leave off the suffix. */
TEST(one_destroyed_by_the_oldest_call_is_forgotten) {
    check_destroying_with(cuCtxDestroy);
}

TEST(a_primary_context_ends_only_with_its_last_release) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    open_context(0);
    leave_work_and_memory();
    OK(cuDevicePrimaryCtxRelease_v2(0));
    COMPARE(tenant_bytes(0), >, 1024 * MIB);
    OK(cuDevicePrimaryCtxRelease(0));
    check_all_is_forgotten();
}

TEST(the_share_holds_after_a_reset) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    leave_work_and_memory();
    OK(cuDevicePrimaryCtxReset_v2(0));
    check_all_is_forgotten();
    open_context(0);
    check_share_holds(0);
}

static void *make_and_destroy_contexts(void *unused) {
    for (int i = 0; i < 50; i++) {
        CUcontext context;
        OK(cuCtxCreate_v2(&context, 0, 0));
        allocate(MIB);
        OK(launch(kernel_named("work"), 100 * US, NULL));
        OK(cuCtxDestroy_v2(context));
    }
    return unused;
}

TEST(contexts_come_and_go_in_several_threads) {
    folder_grant(100, 1);
    OK(cuInit(0));
    pthread_t threads[3];
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = thread_start(make_and_destroy_contexts, NULL);
    for (size_t i = 0; i < LENGTH(threads); i++)
        OK(pthread_join(threads[i], NULL));
    check_all_is_forgotten();
}
