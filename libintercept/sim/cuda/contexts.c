#include "cuda/contexts.h"

#include "cuda/capture.h"
#include "cuda/devices.h"
#include "cuda/memory.h"
#include "cuda/pools.h"

enum { STACK_DEPTH = 64 };

static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

/* A primary context keeps its handle through a reset, as a real one does. */
static struct context *primaries[MAX_DEVICES];

static CUcontext top(void) {
    return depth ? stack[depth - 1] : NULL;
}

static CUresult activate(struct context *context) {
    static unsigned long long activations;
    TRY(memory_take(context->device, driver_settings()->context_bytes));
    context->queue = queue_open(driver_gpu(), driver_process(), device_index(context->device));
    if (!context->queue) {
        memory_return(context->device, driver_settings()->context_bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    context->id = ++activations;
    return CUDA_SUCCESS;
}

static void deactivate(struct context *context) {
    if (!context->queue)
        return;
    object_destroy_owned(context);
    queue_close(driver_gpu(), context->queue);
    memory_return(context->device, driver_settings()->context_bytes);
    context->queue = NULL;
    context->default_streams = NULL;
}

/* NULL stands for the current context. */
static CUresult find_active(CUcontext handle, struct context **context) {
    *context = handle ? object_find(KIND_CONTEXT, handle) : object_peek(KIND_CONTEXT, top());
    if (*context && (*context)->queue)
        return CUDA_SUCCESS;
    return *context || (!handle && top()) ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                          : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult context_current(struct context **context) {
    return find_active(NULL, context);
}

CUresult context_await(const struct context *context) {
    return driver_await((struct awaited){context->queue, .up_to = ticket_latest(driver_gpu())});
}

static CUresult find_primary(CUdevice device, struct context **primary) {
    TRY(device_check(device));
    if (!primaries[device]) {
        CREATE(struct context, context, KIND_CONTEXT, NULL);
        context->device = device;
        primaries[device] = context;
    }
    *primary = primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
    ENTER();
    REQUIRE(handle);
    struct context *primary;
    TRY(find_primary(device, &primary));
    if (!primary->queue)
        TRY(activate(primary));
    primary->retains++;
    *handle = primary->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER();
    struct context *primary;
    TRY(find_primary(device, &primary));
    if (!primary->retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary->retains == 0)
        deactivate(primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER();
    struct context *primary;
    TRY(find_primary(device, &primary));
    deactivate(primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned int flags) {
    ENTER();
    struct context *primary;
    TRY(find_primary(device, &primary));
    primary->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active) {
    ENTER();
    REQUIRE(flags && active);
    struct context *primary;
    TRY(find_primary(device, &primary));
    *flags = primary->flags;
    *active = primary->queue != NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *handle, unsigned int flags, CUdevice device) {
    ENTER();
    REQUIRE(handle && depth < STACK_DEPTH);
    TRY(device_check(device));
    CREATE(struct context, context, KIND_CONTEXT, NULL);
    context->device = device;
    context->flags = flags;
    CUresult result = activate(context);
    if (result == CUDA_SUCCESS)
        *handle = stack[depth++] = context->object.handle;
    else
        object_destroy(context);
    return result;
}

CUresult cuCtxDestroy(CUcontext handle) {
    ENTER();
    REQUIRE(handle);
    struct context *context = object_find(KIND_CONTEXT, handle);
    if (!context || context == primaries[context->device])
        return CUDA_ERROR_INVALID_CONTEXT;
    deactivate(context);
    object_destroy(context);
    if (top() == handle)
        depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
    ENTER();
    REQUIRE(handle && depth < STACK_DEPTH);
    if (!object_find(KIND_CONTEXT, handle))
        return CUDA_ERROR_INVALID_CONTEXT;
    stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
    ENTER();
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (handle)
        *handle = top();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
    ENTER();
    if (handle && !object_find(KIND_CONTEXT, handle))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth)
        depth--;
    if (handle)
        stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
    TRY(driver_check(__func__));
    REQUIRE(handle);
    *handle = top();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long *id) {
    ENTER();
    REQUIRE(id);
    struct context *context;
    TRY(find_active(handle, &context));
    *id = context->id;
    return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, CUcontext handle) {
    REQUIRE(device);
    struct context *context;
    TRY(find_active(handle, &context));
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER();
    return get_device(device, NULL);
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext handle) {
    ENTER();
    return get_device(device, handle);
}

static CUresult synchronize(CUcontext handle) {
    struct context *context;
    TRY(find_active(handle, &context));
    TRY(capture_check_context_wait(context));
    TRY(context_await(context));
    pools_release_spare();
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER_AT_COST(COST_QUERY);
    return synchronize(NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
    ENTER_AT_COST(COST_QUERY);
    return synchronize(handle);
}
