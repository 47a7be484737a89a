/* A libcuda.so.1 that has every hooked function, which the simulator does not, and does nothing.
 * Like NVIDIA's, its resolver may answer with entry points that are not the exported symbols. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { PER_THREAD_FLAG = 2, NOT_FOUND = 500 };

/* Each returns a number of its own, so that the compiler folds no two into one. */
#define HOOK(symbol, name, version)                                                                \
    static int private_##symbol(void) {                                                            \
        return __COUNTER__;                                                                        \
    }
#define HOOK_PTSZ HOOK
#define HOOK_NVML(symbol)
#include "driver/hooks.def"

static const struct entry_point {
    const char *name;
    int version;
    bool is_per_thread;
    void *function;
} entry_points[] = {
#define HOOK(symbol, name, version) {#name, version, false, private_##symbol},
#define HOOK_PTSZ(symbol, name, version) {#name, version, true, private_##symbol},
#define HOOK_NVML(symbol)
#include "driver/hooks.def"
};

/* A name's rows go from old to new, and then its per-thread twins do, so the last match is best. */
static int resolve(const char *name, void **function, int version, uint64_t flags) {
    *function = NULL;
    for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points; i++)
        if (strcmp(entry_points[i].name, name) == 0 && entry_points[i].version <= version &&
            (!entry_points[i].is_per_thread || flags == PER_THREAD_FLAG))
            *function = entry_points[i].function;
    return *function ? 0 : NOT_FOUND;
}

/* Only the resolvers are ever called, so every export can pass its arguments on as they do. */
#define HOOK(symbol, unused_name, unused_version)                                                  \
    __attribute__((visibility("default"))) int symbol(const char *name, void **function,           \
                                                      int version, uint64_t flags) {               \
        return resolve(name, function, version, flags);                                            \
    }
#define HOOK_PTSZ HOOK
#define HOOK_NVML(symbol)
#include "driver/hooks.def"
