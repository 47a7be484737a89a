/* The library is a guest in a process that forks, execs, exits, and has signals and descriptors of
 * its own. */
#include "job.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* Errors are ignored, since the driver gives them once the process is exiting. */
static void *launch_for_ever(void *context) {
    OK(cuCtxSetCurrent(context));
    for (CUfunction kernel = kernel_named("work");; cuMemGetInfo_v2(NULL, NULL))
        launch(kernel, 200 * US, NULL);
    return NULL;
}

static void start_launching(void) {
    uint64_t before = account_read().launches;
    OK(pthread_detach(thread_start(launch_for_ever, open_context(0))));
    WAIT_FOR(account_read().launches > before + 20);
}

static int64_t parents_bytes;

static void use_hooks_in_a_child(void) {
    CUdeviceptr address;
    COMPARE(cuMemAlloc_v2(&address, MIB), ==, CUDA_ERROR_NOT_INITIALIZED);
    COMPARE(launch(NULL, MS, NULL), ==, CUDA_ERROR_NOT_INITIALIZED);
    COMPARE(tenant_bytes(0), ==, parents_bytes);
    _exit(0); /* a leak check would blame the child for the parent's threads */
}

TEST(a_forked_child_neither_hangs_nor_is_billed_its_parents_memory) {
    folder_grant(100, 1);
    start_launching(); /* so that some forks come while our locks are held */
    allocate(1024 * MIB);
    parents_bytes = tenant_bytes(0);
    for (int i = 0; i < 30; i++)
        child_await_success(child_start(use_hooks_in_a_child));
    COMPARE(tenant_bytes(0), ==, parents_bytes);
}

static atomic_bool *has_allocated;

static void allocate_and_exec(void) {
    open_context(0);
    allocate(1024 * MIB);
    *has_allocated = true;
    OK(execlp("sleep", "sleep", "60", NULL));
}

TEST(memory_does_not_count_after_an_exec) {
    folder_grant(SHARE_PERCENT, 1);
    has_allocated = shared_with_children(sizeof *has_allocated);
    pid_t child = child_start(allocate_and_exec);
    WAIT_FOR(*has_allocated && tenant_bytes(0) == 0);
    child_kill(child);
}

static void *exit_soon(void *unused) {
    nap(scramble(getpid()) % (10 * MS));
    exit(0);
    return unused;
}

static void exit_from_a_thread(void) {
    start_launching();
    CUfunction kernel = kernel_named("work");
    OK(pthread_detach(thread_start(exit_soon, NULL)));
    for (;;)
        launch(kernel, 200 * US, NULL);
}

TEST(exit_from_any_thread_during_launches_is_clean) {
    folder_grant(100, 1);
    for (int i = 0; i < 5; i++)
        child_await_success(child_start(exit_from_a_thread));
}

TEST(signal_handlers_and_masks_are_left_alone) {
    struct sigaction before[SIGSYS + 1], after;
    sigset_t mask;
    for (int number = 1; number <= SIGSYS; number++)
        OK(sigaction(number, NULL, &before[number]));
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    OK(pthread_sigmask(SIG_SETMASK, &mask, NULL));
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    page_await_tick(0);

    OK(pthread_sigmask(SIG_SETMASK, NULL, &mask));
    for (int number = 1; number <= SIGSYS; number++) {
        OK(sigaction(number, NULL, &after));
        CHECK(after.sa_handler == before[number].sa_handler);
        COMPARE(sigismember(&mask, number), ==, number == SIGUSR2);
    }
}

/* If the monitor could take the signal, its default action would end the process. */
TEST(a_signal_that_the_program_blocks_waits_for_it) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    OK(pthread_sigmask(SIG_BLOCK, &mask, NULL));
    OK(kill(getpid(), SIGUSR1));
    page_await_tick(0);
    OK(sigpending(&mask));
    CHECK(sigismember(&mask, SIGUSR1));
}

static bool is_in_the_shared_folder(int descriptor) {
    char link[32], target[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, target, sizeof target - 1) > 0 && strstr(target, "/shared/");
}

static void check_that_the_parent_holds_a_slot(void) {
    struct flock any = {.l_type = F_WRLCK};
    OK(fcntl(open(folder_path("shared/locks"), O_RDWR), F_GETLK, &any));
    COMPARE(any.l_pid, ==, getppid());
    _exit(0);
}

/* The simulator's descriptors are spared: without them it takes the process for dead. */
TEST(descriptors_that_the_program_closes_and_reuses_are_left_to_it) {
    folder_grant(SHARE_PERCENT, 1);
    open_context(0);
    int own = creat(folder_path("own"), 0666), ours[8], count = 0;
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (is_in_the_shared_folder(descriptor))
            ours[count++] = descriptor;
    COMPARE(count, ==, 2);
    for (int i = 0; i < count; i++)
        COMPARE(dup2(own, ours[i]), ==, ours[i]);

    check_share_holds(0);
    page_await_tick(0);
    child_await_success(child_start(check_that_the_parent_holds_a_slot));
    for (int i = 0; i < count; i++) {
        struct stat status;
        OK(fstat(ours[i], &status));
        CHECK(status.st_size == 0 && !is_in_the_shared_folder(ours[i]));
    }
}

TEST(a_closed_standard_stream_does_not_become_one_of_our_files) {
    folder_grant(SHARE_PERCENT, 1);
    OK(cuInit(0));
    OK(close(STDOUT_FILENO));
    open_context(0);
    CHECK(!is_in_the_shared_folder(STDOUT_FILENO));
}
