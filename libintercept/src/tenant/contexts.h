/* Which of the tenant's GPUs a device, a context or the calling thread means. */
#pragma once

#include "driver/driver.h"
#include "tenant/tenant.h"

struct context {
    struct context *next;
    CUcontext handle;
    CUdevice device;
    struct gpu *gpu;
};

/* The calling thread's context as last asked of the driver, so that a launch need not ask. Its
 * `gpu` is NULL when that is not known. */
extern THREAD_LOCAL struct context current;

static inline void context_switched(void) {
    current.gpu = NULL;
}

/* Asks the driver, and updates `current`. Returns NULL if there is nothing to account for. */
struct gpu *current_gpu(void);

/* A stream need not belong to the current context. Returns false if its device is unknown. */
bool device_of_stream(CUstream stream, CUdevice *device);

/* Returns NULL if the tenant has no share of the device. */
struct gpu *gpu_of_device(struct tenant *tenant, CUdevice device);

/* Both return false for a GPU of which the tenant has no share. `*gpu` is NULL for the host. */
bool may_use(CUdevice device, struct gpu **gpu);
bool may_locate(const CUmemLocation *location, struct gpu **gpu);

/* Starts accounting for this GPU, if this is the process's first use of it. */
void gpu_use(struct gpu *gpu);
