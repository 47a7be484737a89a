/* Makes and maps the state file. It is sparse: only the records in use take up space. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpu/clock.h"
#include "gpu/gpu.h"

#define MAGIC UINT64_C(0x31555047204d4953) /* "SIM GPU1"; a new layout takes a new digit */

typedef char boot_id_t[sizeof((struct state *)0)->boot_id];

static enum opening refuse(const char *path, const char *reason) {
    fprintf(stderr, "simulated GPU: cannot use %s: %s\n", path, reason);
    return UNUSABLE;
}

/* Times and locks mean nothing after a reboot, so a file from an earlier boot is made afresh. */
static void read_boot_id(boot_id_t boot_id) {
    memset(boot_id, 0, sizeof(boot_id_t));
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (read(fd, boot_id, sizeof(boot_id_t) - 1) < 0)
        boot_id[0] = '\0';
    close(fd);
}

static bool is_current(const struct state *state) {
    boot_id_t boot_id;
    read_boot_id(boot_id);
    bool comparable = boot_id[0] && state->boot_id[0];
    return state->magic == MAGIC &&
           !(comparable && memcmp(boot_id, state->boot_id, sizeof boot_id));
}

static void make_lock(pthread_mutex_t *lock) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static enum opening make(struct gpu *gpu, const char *path) {
    struct state *state = gpu->state;
    if (ftruncate(gpu->fd, 0) || ftruncate(gpu->fd, sizeof *state))
        return refuse(path, strerror(errno));
    if (!settings_read(&state->settings))
        return UNUSABLE;
    for (int device = 0; device < MAX_DEVICES; device++)
        if (getrandom(state->devices[device].uuid, UUID_BYTES, 0) != UUID_BYTES)
            return refuse(path, strerror(errno));
    read_boot_id(state->boot_id);
    make_lock(&state->lock);
    state->origin_ns = state->clock_ns = state->next_roll_call_ns = now_ns();
    state->origin_epoch_us = clock_read_ns(CLOCK_REALTIME) / MICROSECOND_NS;
    /* Last, so that a file whose maker was killed is made again. */
    __atomic_store_n(&state->magic, MAGIC, __ATOMIC_RELEASE);
    return OPENED;
}

static enum opening map(struct gpu *gpu, const char *path, bool may_make) {
    struct stat file;
    void *mapping =
        mmap(NULL, sizeof(struct state), PROT_READ | PROT_WRITE, MAP_SHARED, gpu->fd, 0);
    if (mapping == MAP_FAILED)
        return refuse(path, strerror(errno));
    gpu->state = mapping;
    madvise(mapping, sizeof(struct state), MADV_RANDOM); /* reading ahead would fetch only holes */
    if (fstat(gpu->fd, &file))
        return refuse(path, strerror(errno));
    if (file.st_size) {
        if (file.st_size != sizeof(struct state) ||
            (gpu->state->magic && gpu->state->magic != MAGIC))
            return refuse(path,
                          "it is not a state file of this version; remove it or name another");
        if (is_current(gpu->state))
            return OPENED;
    }
    return may_make ? make(gpu, path) : NOT_MADE_YET;
}

static enum opening open_file(struct gpu *gpu, const char *path, bool may_make) {
    *gpu = (struct gpu){.fd = open(path, O_RDWR | O_CLOEXEC | (may_make ? O_CREAT : 0), 0666)};
    if (gpu->fd < 0)
        return errno == ENOENT && !may_make ? NOT_MADE_YET : refuse(path, strerror(errno));
    while (flock(gpu->fd, LOCK_EX) && errno == EINTR) {
    }
    enum opening opening = map(gpu, path, may_make);
    flock(gpu->fd, LOCK_UN);
    if (opening != OPENED)
        gpu_close(gpu);
    return opening;
}

enum opening gpu_open_or_make(struct gpu *gpu, const char *path) {
    return open_file(gpu, path, true);
}

enum opening gpu_open(struct gpu *gpu, const char *path) {
    return open_file(gpu, path, false);
}

void gpu_close(struct gpu *gpu) {
    if (gpu->state)
        munmap(gpu->state, sizeof(struct state));
    close(gpu->fd);
    *gpu = (struct gpu){.fd = -1};
}
