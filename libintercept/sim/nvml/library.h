/* What every NVML function starts from. */
#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#pragma GCC visibility push(default)
#include <nvml.h>
#pragma GCC visibility pop

#include "gpu/gpu.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        nvmlReturn_t failure = (call);                                                             \
        if (failure != NVML_SUCCESS)                                                               \
            return failure;                                                                        \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT)

/* Usable once library_check or device_check has passed. */
extern struct gpu library_gpu;

nvmlReturn_t library_check(void);
nvmlReturn_t device_check(nvmlDevice_t device, unsigned *index);

nvmlReturn_t copy_text(char *buffer, unsigned size_bytes, const char *text);

/* The simulator has no memory traffic, but programs expect the figure to follow the load. */
static inline unsigned memory_activity_percent(unsigned busy_percent) {
    return busy_percent / 2;
}
