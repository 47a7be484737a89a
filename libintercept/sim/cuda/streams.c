#include "cuda/streams.h"

#include "cuda/capture.h"
#include "cuda/events.h"
#include "cuda/pools.h"
#include "gpu/clock.h"

static CUresult create(struct context *context, enum ordering ordering, struct stream **created) {
    CREATE(struct stream, stream, KIND_STREAM, context);
    stream->object.clean_up = capture_forget_stream;
    stream->context = context;
    stream->lane = (struct lane){.stream = (uintptr_t)stream->object.handle, .ordering = ordering};
    *created = stream;
    return CUDA_SUCCESS;
}

static bool is_default(CUstream handle) {
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

static CUresult find_default(uint64_t thread, struct stream **stream) {
    CURRENT_CONTEXT(context);
    for (*stream = context->default_streams; *stream; *stream = (*stream)->next_default)
        if ((*stream)->thread == thread)
            return CUDA_SUCCESS;
    TRY(create(context, thread ? ORDER_BLOCKING : ORDER_LEGACY, stream));
    (*stream)->thread = thread;
    (*stream)->next_default = context->default_streams;
    context->default_streams = *stream;
    return CUDA_SUCCESS;
}

CUresult stream_find(CUstream handle, struct stream **stream) {
    if (is_default(handle))
        return find_default(handle == CU_STREAM_PER_THREAD ? driver_thread() : 0, stream);
    *stream = object_find(KIND_STREAM, handle);
    return *stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult stream_find_with_room(CUstream handle, struct stream **stream) {
    for (;;) {
        TRY(stream_find(handle, stream));
        TRY(capture_check_use(*stream));
        if ((*stream)->capture)
            return CUDA_SUCCESS;
        driver_gpu();
        const struct queue *queue = (*stream)->context->queue;
        if (queue->pending < QUEUE_DEPTH)
            return CUDA_SUCCESS;
        /* Waking for each free slot would keep a CPU busy under a flood of short kernels. */
        TRY(driver_nap(lesser(queue->pending_ns / 8, 2 * MILLISECOND_NS)));
    }
}

ticket_t stream_submit(struct stream *stream, struct work work) {
    struct state *state = driver_gpu();
    struct operation *slot = queue_free_slot(state, stream->context->queue);
    event_keep_stamp(slot);
    return queue_submit(state, stream->context->queue, slot, &stream->lane, work);
}

CUresult cuStreamCreate(CUstream *handle, unsigned int flags) {
    ENTER();
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    CURRENT_CONTEXT(context);
    struct stream *stream;
    TRY(create(context, flags ? ORDER_NON_BLOCKING : ORDER_BLOCKING, &stream));
    *handle = stream->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned int flags, int priority) {
    (void)priority;
    TRY(driver_check(__func__));
    return cuStreamCreate(handle, flags);
}

/* Work that is already queued still runs. */
CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER();
    if (is_default(handle))
        return CUDA_ERROR_INVALID_HANDLE;
    FIND(struct stream, stream, KIND_STREAM, handle);
    object_destroy(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
    ENTER();
    REQUIRE(context);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    *context = stream->context->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice *device) {
    ENTER();
    REQUIRE(device);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    *device = stream->context->device;
    return CUDA_SUCCESS;
}

static CUresult find_submitted(CUstream handle, struct awaited *submitted) {
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    TRY(capture_check_stream_wait(stream));
    *submitted = (struct awaited){
        .queue = stream->context->queue,
        .up_to = ticket_latest(driver_gpu()),
        .stream = stream->lane.stream,
        .with_blocking = stream->lane.ordering == ORDER_LEGACY,
    };
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
    ENTER_AT_COST(COST_QUERY);
    struct awaited submitted;
    TRY(find_submitted(handle, &submitted));
    return awaited_is_finished(driver_gpu(), &submitted) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER_AT_COST(COST_QUERY);
    struct awaited submitted;
    TRY(find_submitted(handle, &submitted));
    TRY(driver_await(submitted));
    pools_release_spare();
    return CUDA_SUCCESS;
}
