#include "cuda/capture.h"

#include <stdlib.h>

#include "cuda/graphs.h"

struct capture {
    struct capture *next;
    uint64_t id;
    struct stream *origin;
    uint64_t thread;
    CUstreamCaptureMode mode;
    bool is_invalidated;
    struct graph *graph;
};

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult capture_invalidate(struct capture *capture, CUresult error) {
    capture->is_invalidated = true;
    return error;
}

static bool forbids_unsafe_calls(const struct capture *capture) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capture->thread == driver_thread())
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* Work on the legacy stream would have to wait for a blocking stream that is being captured. */
static bool blocks_stream(const struct capture *capture, const struct stream *stream) {
    return stream->lane.ordering == ORDER_LEGACY && capture->origin->context == stream->context &&
           capture->origin->lane.ordering == ORDER_BLOCKING;
}

static struct capture *capture_at(struct capture_point point) {
    struct capture *capture = captures;
    while (capture && capture->id != point.capture)
        capture = capture->next;
    return capture;
}

CUresult capture_check_unsafe_call(void) {
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (forbids_unsafe_calls(capture))
            result = capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult capture_check_use(const struct stream *stream) {
    if (stream->capture && stream->capture->is_invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (blocks_stream(capture, stream))
            result = capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return result;
}

CUresult capture_check_stream_wait(const struct stream *stream) {
    if (stream->capture)
        return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(capture_check_use(stream));
    return capture_check_unsafe_call();
}

CUresult capture_check_context_wait(const struct context *context) {
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (capture->origin->context == context)
            result = capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult capture_check_point(struct capture_point point) {
    if (!point.capture)
        return CUDA_SUCCESS;
    struct capture *capture = capture_at(point);
    return capture ? capture_invalidate(capture, CUDA_ERROR_CAPTURED_EVENT)
                   : CUDA_ERROR_CAPTURED_EVENT;
}

CUresult capture_add(struct stream *stream, struct work kernel) {
    TRY(graph_append(stream->capture->graph, kernel));
    stream->captured++;
    stream->is_unjoined = true;
    return CUDA_SUCCESS;
}

struct capture_point capture_mark(const struct stream *stream) {
    return (struct capture_point){stream->capture->id, stream->object.handle, stream->captured};
}

CUresult capture_wait(struct stream *stream, struct capture_point point) {
    struct capture *capture = capture_at(point);
    if (!capture)
        return CUDA_ERROR_CAPTURED_EVENT;
    if (stream->lane.ordering == ORDER_LEGACY)
        return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture)
        return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    stream->capture = capture;

    /* The duty to rejoin the origin passes from the stream that is waited for to the one that
     * waits. */
    struct stream *source = object_peek(KIND_STREAM, point.stream);
    if (source && source != capture->origin && source->is_unjoined &&
        source->captured == point.captured) {
        source->is_unjoined = false;
        stream->is_unjoined = true;
    }
    return CUDA_SUCCESS;
}

/* Ends a capture. Its graph is kept only if the result is success. */
static CUresult finish(struct capture *capture) {
    CUresult result =
        capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
    struct stream *stream;
    for (size_t cursor = 0; (stream = object_next(KIND_STREAM, &cursor));) {
        if (stream->capture != capture)
            continue;
        if (result == CUDA_SUCCESS && stream != capture->origin && stream->is_unjoined)
            result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
        stream->capture = NULL;
        stream->is_unjoined = false;
    }
    struct capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    if (result != CUDA_SUCCESS)
        object_destroy(capture->graph);
    free(capture);
    return result;
}

void capture_forget_stream(void *any) {
    struct stream *stream = any;
    if (stream->capture && stream->capture->origin == stream) {
        stream->capture->is_invalidated = true;
        finish(stream->capture);
    }
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
    static uint64_t captures_begun;
    ENTER();
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->lane.ordering == ORDER_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = malloc(sizeof *capture);
    struct graph *graph = capture ? graph_create(KIND_GRAPH, NULL) : NULL;
    if (!graph) {
        free(capture);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *capture = (struct capture){
        .next = captures,
        .id = ++captures_begun,
        .origin = stream,
        .thread = driver_thread(),
        .mode = mode,
        .graph = graph,
    };
    stream->capture = captures = capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
    ENTER();
    REQUIRE(graph);
    *graph = NULL;
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    struct capture *capture = stream->capture;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != driver_thread())
        return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUgraph captured = capture->graph->object.handle;
    TRY(finish(capture));
    *graph = captured;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    ENTER();
    REQUIRE(status);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    for (const struct capture *capture = captures; capture; capture = capture->next)
        if (blocks_stream(capture, stream))
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (!stream->capture)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (stream->capture->is_invalidated)
        *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    TRY(driver_check(__func__));
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
