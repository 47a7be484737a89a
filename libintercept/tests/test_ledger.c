/* One cap for many processes, which race and are killed. */
#include "job.h"

#include <unistd.h>

#define RACERS 4
#define CROWD 64
#define RACED_BYTES (1536 * MIB) /* beside the racers' contexts, only one fits */

static struct {
    atomic_int ready, holders, wins;
} *shared;

static void begin(void) {
    folder_grant(100, 1);
    shared = shared_with_children(sizeof *shared);
}

static void race(void) {
    open_context(0);
    shared->ready++;
    WAIT_FOR(shared->ready == RACERS);
    while (shared->wins < 300) {
        CUdeviceptr address;
        if (cuMemAlloc_v2(&address, RACED_BYTES) != CUDA_SUCCESS)
            continue;
        COMPARE(++shared->holders, ==, 1);
        nap(100 * US);
        shared->wins++;
        shared->holders--;
        OK(cuMemFree_v2(address));
    }
    shared->ready++;
    WAIT_FOR(shared->ready == 2 * RACERS); /* an exit would make room for a second holder */
}

TEST(racing_processes_never_pass_the_cap_together) {
    begin();
    pid_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = child_start(race);
    for (int i = 0; i < RACERS; i++)
        child_await_success(racers[i]);
}

static void *fill_the_cap(void *context) {
    OK(cuCtxSetCurrent(context));
    for (CUdeviceptr address; cuMemAlloc_v2(&address, MIB) == CUDA_SUCCESS;)
        shared->wins++;
    return NULL;
}

TEST(racing_threads_fill_the_cap_exactly) {
    begin();
    CUcontext context = open_context(0);
    int64_t room_bytes = free_bytes();
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = thread_start(fill_the_cap, context);
    for (int i = 0; i < RACERS; i++)
        OK(pthread_join(racers[i], NULL));
    COMPARE(shared->wins * MIB, ==, room_bytes);
}

static void stay_inside_hooks(void) {
    open_context(0);
    CUfunction kernel = kernel_named("work");
    allocate(2048 * MIB);
    for (shared->ready++;; free_bytes()) {
        OK(launch(kernel, US, NULL));
        OK(cuMemFree_v2(allocate(MIB)));
    }
}

/* Each could not have allocated if its predecessor's memory still counted. */
TEST(a_process_killed_inside_a_hook_frees_its_memory_and_blocks_nobody) {
    begin();
    for (int victims = 1; victims <= 6; victims++) {
        pid_t victim = child_start(stay_inside_hooks);
        WAIT_FOR(shared->ready == victims);
        nap(random_below(5 * MS));
        child_kill(victim);
    }
    WAIT_FOR(tenant_bytes(0) == 0); /* the device itself takes a moment to notice */
}

static void hold_half_the_cap(void) {
    open_context(0);
    allocate(CAP_BYTES / 2);
    shared->ready++;
    pause();
}

TEST(a_survivor_can_have_the_memory_of_a_killed_process_at_once) {
    begin();
    pid_t victim = child_start(hold_half_the_cap);
    WAIT_FOR(shared->ready);
    open_context(0);
    COMPARE(free_bytes(), <, CAP_BYTES / 2);
    child_kill(victim);
    allocate(CAP_BYTES / 2);
}

/* It needs no context, so that the cap has room for all of them. */
static void join_the_crowd(void) {
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp memory = memory_at(CU_MEM_LOCATION_TYPE_DEVICE, 0);
    OK(cuInit(0));
    OK(cuMemCreate(&handle, 2 * MIB, &memory, 0));
    shared->ready++;
    pause();
}

TEST(sixty_four_processes_start_at_once_and_are_all_counted) {
    begin();
    pid_t crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = child_start(join_the_crowd);
    WAIT_FOR(shared->ready == CROWD);
    COMPARE(tenant_bytes(0), ==, CROWD * 2 * MIB);
    for (int i = 0; i < CROWD; i++)
        child_kill(crowd[i]);
    COMPARE(tenant_bytes(0), ==, 0);
}
