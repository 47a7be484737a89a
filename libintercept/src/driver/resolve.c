/* Hands out hooks through dlsym and cuGetProcAddress. Both ask the real resolver first and swap
 * its answer only if it is a function that we hook, so all else passes through untouched. */
#include "driver/driver.h"

#include <dlfcn.h>
#include <string.h>

static const struct hook {
    const char *symbol, *name;
    int version;
    cuuint64_t flags;
    void *function;
} hooks[] = {
#define HOOK(symbol, name, version)                                                                \
    [DRIVER_##symbol] = {#symbol, #name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, symbol},
#define HOOK_PTSZ(symbol, name, version)                                                           \
    [DRIVER_##symbol] = {#symbol, #name, version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,   \
                         symbol},
#define HOOK_NVML(symbol) [DRIVER_##symbol] = {#symbol, "nvml", 0, 0, symbol},
#include "driver/hooks.def"
};

static const struct hook *hook_exported_as(const char *symbol) {
    for (const struct hook *hook = hooks; hook < hooks + LENGTH(hooks); hook++)
        if (strcmp(hook->symbol, symbol) == 0)
            return hook;
    return NULL;
}

/* Volatile, because after a tail call RTLD_NEXT would be relative to the program, and find us. */
static void *after_this_library(const char *symbol) {
    void *volatile answer = real_dlsym()(RTLD_NEXT, symbol);
    return answer;
}

static void *hooked_dlsym(void *handle, const char *symbol) {
    const struct hook *hook = hook_exported_as(symbol);
    void *real = driver_function(hook - hooks);
    void *answer = real_dlsym()(handle, symbol);
    /* A program that probes for the driver must not find our export in its place. */
    if (answer == hook->function && !real)
        answer = after_this_library(symbol);
    return answer && answer == real ? hook->function : answer;
}

__attribute__((no_sanitize("address", "thread"))) dlsym_function dlsym_route(void *handle,
                                                                             const char *symbol) {
    bool maybe_nvidias =
        handle != RTLD_NEXT && symbol &&
        ((symbol[0] == 'c' && symbol[1] == 'u') || (symbol[0] == 'n' && symbol[1] == 'v'));
    return maybe_nvidias && hook_exported_as(symbol) ? hooked_dlsym : real_dlsym();
}

/* What the resolver gives for exactly this hook's version. It need not be the exported symbol. */
static void *resolved(const struct hook *hook) {
    void *function = NULL;
    if (!SUCCEEDS(cuGetProcAddress_v2, hook->name, &function, hook->version, hook->flags, NULL))
        CALL(cuGetProcAddress, hook->name, &function, hook->version, hook->flags);
    return function;
}

static void *swapped(const char *name, void *answer) {
    for (enum driver_id id = 0; id < LENGTH(hooks); id++)
        if (answer == hooks[id].function ||
            (strcmp(hooks[id].name, name) == 0 && answer == driver_function(id)))
            return hooks[id].function;
    for (enum driver_id id = 0; id < LENGTH(hooks); id++)
        if (strcmp(hooks[id].name, name) == 0 && answer == resolved(&hooks[id])) {
            if (!driver_function(id))
                driver_functions[id] = answer;
            return hooks[id].function;
        }
    return answer;
}

static CUresult swap(CUresult result, const char *name, void **function) {
    if (result == CUDA_SUCCESS && !driver_depth && name && function && *function)
        *function = swapped(name, *function);
    return result;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
    return swap(CALL(cuGetProcAddress, name, function, version, flags), name, function);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
    return swap(CALL(cuGetProcAddress_v2, name, function, version, flags, status), name, function);
}
