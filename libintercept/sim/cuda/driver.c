#include "cuda/driver.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/devices.h"
#include "gpu/clock.h"
#include "gpu/processes.h"
#include "gpu/timeline.h"

/* Linux ends a sleep about 50 us late, so a wait spins for as long instead. */
#define SPIN_NS (60 * MICROSECOND_NS)
#define SHORTEST_SLEEP_NS (30 * MICROSECOND_NS)
/* Work can also end early, when its context is destroyed. */
#define LONGEST_SLEEP_NS (20 * MILLISECOND_NS)

static pthread_mutex_t objects_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic CUresult status = CUDA_ERROR_NOT_INITIALIZED;
static bool is_forked;
static bool holds_gpu;
static struct gpu gpu;
static struct process *process;
static int life_fd = -1;

static const char *hidden_functions;

__attribute__((constructor)) static void read_hidden_functions(void) {
    const char *names = getenv("SIMGPU_HIDE");
    hidden_functions = names && *names ? strdup(names) : NULL;
}

/* A name also hides its _v2 and _ptsz twins. */
bool driver_hides(const char *function) {
    for (const char *name = hidden_functions; name && *name; name += strspn(name, ",")) {
        size_t length = strcspn(name, ",");
        if (strncmp(name, function, length) == 0 && (!function[length] || function[length] == '_'))
            return true;
        name += length;
    }
    return false;
}

CUresult driver_check(const char *function) {
    return driver_hides(function) ? CUDA_ERROR_NOT_SUPPORTED : status;
}

static CUresult lock(void) {
    pthread_mutex_lock(&objects_lock);
    return status;
}

static void unlock(void) {
    if (holds_gpu)
        gpu_unlock(&gpu);
    holds_gpu = false;
    pthread_mutex_unlock(&objects_lock);
}

CUresult driver_enter(enum cost cost) {
    if (cost != COST_NONE && driver_settings()->call_ns)
        spin_until(now_ns() + driver_settings()->call_ns / (cost == COST_QUERY ? 4 : 1));
    return lock();
}

void driver_leave(const CUresult *entry) {
    (void)entry;
    unlock();
}

struct state *driver_gpu(void) {
    if (!holds_gpu)
        gpu_lock(&gpu);
    holds_gpu = true;
    return gpu.state;
}

struct process *driver_process(void) {
    return process;
}

const struct settings *driver_settings(void) {
    return &gpu.state->settings;
}

uint64_t driver_thread(void) {
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t thread;
    if (!thread)
        thread = ++threads;
    return thread;
}

CUresult driver_nap(uint64_t length_ns) {
    unlock();
    sleep_until(now_ns() + lesser(greater(length_ns, SHORTEST_SLEEP_NS), LONGEST_SLEEP_NS));
    return lock();
}

CUresult driver_await(struct awaited awaited) {
    while (!awaited_is_finished(driver_gpu(), &awaited)) {
        struct forecast forecast = timeline_forecast(gpu.state, &awaited);
        uint64_t left_ns = forecast.earliest_ns - gpu.state->clock_ns;
        if (!forecast.is_under_way) {
            TRY(driver_nap(left_ns));
        } else if (left_ns > SPIN_NS) {
            TRY(driver_nap(left_ns - SPIN_NS));
        } else {
            unlock();
            spin_until(forecast.earliest_ns);
            TRY(lock());
        }
    }
    return CUDA_SUCCESS;
}

/* The child shares the parent's lock on the state file, and would keep the parent alive with it. */
static void disown_parent(void) {
    is_forked = true;
    status = CUDA_ERROR_NOT_INITIALIZED;
    close(life_fd);
    life_fd = -1;
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, disown_parent);
}

static CUresult join(const char *path) {
    if (!gpu.state && gpu_open_or_make(&gpu, path) != OPENED)
        return CUDA_ERROR_NO_DEVICE;
    TRY(devices_discover(gpu.state));
    if (life_fd < 0)
        life_fd = open(path, O_RDWR | O_CLOEXEC);
    if (life_fd < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    process = process_join(driver_gpu(), life_fd);
    if (!process)
        return CUDA_ERROR_OUT_OF_MEMORY;
    return status = CUDA_SUCCESS;
}

CUresult cuInit(unsigned int flags) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    REQUIRE(flags == 0);
    pthread_once(&watching, watch_for_forks);
    if (is_forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    const char *path = getenv("SIMGPU_STATE");
    CUresult result = lock();
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        result = path && *path ? join(path) : CUDA_ERROR_NO_DEVICE;
    unlock();
    return result;
}

/* Frees nothing, since other threads may be in a call. The wait is bounded because exit() may come
 * from a signal handler that interrupted one; the next roll call then does this job. */
__attribute__((destructor)) static void leave_at_exit(void) {
    struct timespec deadline = to_timespec(clock_read_ns(CLOCK_REALTIME) + 100 * MILLISECOND_NS);
    if (status != CUDA_SUCCESS)
        return;
    status = CUDA_ERROR_DEINITIALIZED;
    if (pthread_mutex_timedlock(&objects_lock, &deadline))
        return;
    struct state *state = driver_gpu();
    if (process->alive)
        process_leave(state, process);
    unlock();
}

CUresult cuDriverGetVersion(int *version) {
    REQUIRE(version);
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}
