#include "tenant/contexts.h"

#include "memory/holdings.h"
#include "monitor/monitor.h"

#include <stdio.h>
#include <stdlib.h>

THREAD_LOCAL struct context current;

struct gpu *gpu_of_device(struct tenant *tenant, CUdevice device) {
    CUuuid uuid;
    if (!SUCCEEDS(cuDeviceGetUuid_v2, &uuid, device) && !SUCCEEDS(cuDeviceGetUuid, &uuid, device))
        /* `alnair run` makes the grant's order CUDA's, which is the best guess left. */
        return device >= 0 && device < tenant->grant.gpu_count ? &tenant->gpus[device] : NULL;
    char text[UUID_SIZE] = "GPU", *end = text + 3;
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += sprintf(end, "%s%02x", starts_group ? "-" : "", (uint8_t)uuid.bytes[i]);
    }
    return tenant_gpu(tenant, text);
}

void gpu_use(struct gpu *gpu) {
    if (!gpu->in_use && !atomic_exchange(&gpu->in_use, true))
        monitor_start(gpu->tenant);
}

static struct context **link_to(struct tenant *tenant, CUcontext handle) {
    struct context **link = &tenant->contexts;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

/* Returns a copy, whose `gpu` is NULL if the context is unknown. */
static struct context find(struct tenant *tenant, CUcontext handle) {
    pthread_mutex_lock(&tenant->lock);
    struct context *known = *link_to(tenant, handle), found = known ? *known : (struct context){0};
    pthread_mutex_unlock(&tenant->lock);
    return found;
}

static struct context find_primary(struct tenant *tenant, CUdevice device) {
    struct gpu *gpu = gpu_of_device(tenant, device);
    return find(tenant, gpu ? gpu->primary : NULL);
}

static void remember(struct context context) {
    struct tenant *tenant = context.gpu->tenant;
    pthread_mutex_lock(&tenant->lock);
    struct context **link = link_to(tenant, context.handle);
    if (!*link && (*link = malloc(sizeof context))) {
        **link = context;
        ledger_add_context(context.gpu);
    }
    pthread_mutex_unlock(&tenant->lock);
    gpu_use(context.gpu);
}

static void forget(struct context context) {
    struct tenant *tenant = context.gpu->tenant;
    pthread_mutex_lock(&tenant->lock);
    struct context **link = link_to(tenant, context.handle), *known = *link;
    if (known) {
        *link = known->next;
        free(known);
        ledger_remove_context(context.gpu);
    }
    pthread_mutex_unlock(&tenant->lock);
    holdings_end_context(tenant, context.handle);
}

struct gpu *current_gpu(void) {
    struct tenant *tenant = tenant_get();
    CUcontext handle = NULL;
    if (!tenant || !SUCCEEDS(cuCtxGetCurrent, &handle) || !handle)
        return NULL;
    if (current.gpu && current.handle == handle && find(tenant, handle).gpu == current.gpu)
        return current.gpu;
    /* Not every context begins in a hook: a primary one comes back by itself after a reset. */
    current = (struct context){.handle = handle};
    if (SUCCEEDS(cuCtxGetDevice, &current.device))
        current.gpu = gpu_of_device(tenant, current.device);
    if (current.gpu)
        remember(current);
    return current.gpu;
}

/* Not by cuStreamGetDevice, which came with CUDA 12.8. */
bool device_of_stream(CUstream stream, CUdevice *device) {
    CUcontext context;
    bool has_current = current_gpu();
    if (!SUCCEEDS(cuStreamGetCtx, stream, &context) || (has_current && context == current.handle)) {
        *device = current.device;
        return has_current;
    }
    if (!SUCCEEDS(cuCtxPushCurrent_v2, context))
        return false;
    bool is_known = SUCCEEDS(cuCtxGetDevice, device);
    CALL(cuCtxPopCurrent_v2, &context);
    return is_known;
}

/* Using a GPU that was not granted would take from those to whom it was. */
bool may_use(CUdevice device, struct gpu **gpu) {
    struct tenant *tenant = tenant_get();
    size_t size_bytes;
    *gpu = tenant ? gpu_of_device(tenant, device) : NULL;
    if (!tenant || *gpu || !SUCCEEDS(cuDeviceTotalMem_v2, &size_bytes, device))
        return true; /* a bad device is for the driver to refuse */
    complain("this tenant has no share of CUDA device %d: leave CUDA_VISIBLE_DEVICES as it was set",
             device);
    return false;
}

bool may_locate(const CUmemLocation *location, struct gpu **gpu) {
    *gpu = NULL;
    return location->type != CU_MEM_LOCATION_TYPE_DEVICE || may_use(location->id, gpu);
}

#define BEGIN(call, context, device, is_primary)                                                   \
    struct gpu *gpu;                                                                               \
    if (!may_use(device, &gpu))                                                                    \
        return CUDA_ERROR_NOT_PERMITTED;                                                           \
    if (gpu && !(is_primary && find(gpu->tenant, gpu->primary).gpu) && !ledger_admit_context(gpu)) \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult result = call;                                                                        \
    if (gpu && result == CUDA_SUCCESS) {                                                           \
        remember((struct context){NULL, *context, device, gpu});                                   \
        if (is_primary)                                                                            \
            gpu->primary = *context;                                                               \
    }                                                                                              \
    context_switched();                                                                            \
    return result

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    BEGIN(CALL(cuDevicePrimaryCtxRetain, context, device), context, device, true);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    BEGIN(CALL(cuCtxCreate_v2, context, flags, device), context, device, false);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                        unsigned flags, CUdevice device) {
    BEGIN(CALL(cuCtxCreate_v3, context, affinities, count, flags, device), context, device, false);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *options, unsigned flags,
                        CUdevice device) {
    BEGIN(CALL(cuCtxCreate_v4, context, options, flags, device), context, device, false);
}

/* No thread polls the context's events while the driver may be destroying them. */
#define END(lookup, call, has_ended)                                                               \
    struct tenant *tenant = tenant_get();                                                          \
    struct context ending = tenant ? lookup : (struct context){0};                                 \
    context_switched();                                                                            \
    if (!ending.gpu)                                                                               \
        return call;                                                                               \
    timing_pause(ending.gpu);                                                                      \
    CUresult result = call;                                                                        \
    bool ended = result == CUDA_SUCCESS && has_ended;                                              \
    timing_resume(ending.gpu, ended ? ending.handle : NULL);                                       \
    if (ended)                                                                                     \
        forget(ending);                                                                            \
    return result

static bool is_inactive(CUdevice device) {
    unsigned flags;
    int active;
    return !SUCCEEDS(cuDevicePrimaryCtxGetState, device, &flags, &active) || !active;
}

CUresult cuCtxDestroy(CUcontext context) {
    END(find(tenant, context), CALL(cuCtxDestroy, context), true);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    END(find(tenant, context), CALL(cuCtxDestroy_v2, context), true);
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
    CUcontext context = NULL;
    CALL(cuCtxFromGreenCtx, &context, green);
    END(find(tenant, context), CALL(cuGreenCtxDestroy, green), true);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    END(find_primary(tenant, device), CALL(cuDevicePrimaryCtxRelease, device), is_inactive(device));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    END(find_primary(tenant, device), CALL(cuDevicePrimaryCtxRelease_v2, device),
        is_inactive(device));
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    END(find_primary(tenant, device), CALL(cuDevicePrimaryCtxReset, device), true);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    END(find_primary(tenant, device), CALL(cuDevicePrimaryCtxReset_v2, device), true);
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (context != current.handle)
        context_switched();
    return CALL(cuCtxSetCurrent, context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    context_switched();
    return CALL(cuCtxPushCurrent_v2, context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    context_switched();
    return CALL(cuCtxPopCurrent_v2, context);
}
