/* The way to the real driver: `CALL(cuMemFree_v2, address)`. */
#pragma once

#include "basics.h"
#include "driver/nvidia.h"

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum driver_id {
#define HOOK(symbol, name, version) DRIVER_##symbol,
#define HOOK_PTSZ(symbol, name, version) DRIVER_##symbol,
#define HOOK_NVML(symbol) DRIVER_##symbol,
#include "driver/hooks.def"
#define CALLED(symbol) DRIVER_##symbol,
#include "driver/calls.def"
    DRIVER_IDS
};

typedef void *(*dlsym_function)(void *, const char *);

extern _Atomic(void *) driver_functions[DRIVER_IDS];

/* Above 0 while this thread is inside the driver. A hook reached from there accounts for nothing,
 * since the call that led to it already has. */
extern THREAD_LOCAL int driver_depth;

dlsym_function real_dlsym(void);
void *driver_look_up(enum driver_id id);

/* Returns NULL if the driver is not loaded, or lacks the function. It never loads the driver. */
static inline void *driver_function(enum driver_id id) {
    void *function = PEEK(driver_functions[id]);
    return function ? function : driver_look_up(id);
}

#define CALL_OR(absent, id, symbol, ...)                                                           \
    ({                                                                                             \
        __typeof__(&symbol) function_ = driver_function(id);                                       \
        driver_depth++;                                                                            \
        __auto_type result_ = function_ ? function_(__VA_ARGS__) : (absent);                       \
        driver_depth--;                                                                            \
        result_;                                                                                   \
    })
#define CALL(symbol, ...) CALL_OR(CUDA_ERROR_NOT_SUPPORTED, DRIVER_##symbol, symbol, __VA_ARGS__)
#define CALL_NVML(symbol, ...)                                                                     \
    CALL_OR(NVML_ERROR_FUNCTION_NOT_FOUND, DRIVER_##symbol, symbol, __VA_ARGS__)
#define SUCCEEDS(symbol, ...) (CALL(symbol, __VA_ARGS__) == CUDA_SUCCESS)
