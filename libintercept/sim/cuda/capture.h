/* Stream capture, and the rules on what else may happen meanwhile.
 *
 * Each capture_check_* function fails, and invalidates the captures concerned, if the call that it
 * describes is not allowed now. */
#pragma once

#include "cuda/streams.h"

/* Where in a capture an event was recorded. */
struct capture_point {
    uint64_t capture; /* the capture's id; 0 for none */
    CUstream stream;
    uint64_t captured;
};

/* A call such as cuMemAlloc, which a graph would not replay. The capture modes decide. */
CUresult capture_check_unsafe_call(void);

/* Giving work to the stream. */
CUresult capture_check_use(const struct stream *stream);

/* Querying or synchronising a stream, a context, or an event that was last recorded at `point`. */
CUresult capture_check_stream_wait(const struct stream *stream);
CUresult capture_check_context_wait(const struct context *context);
CUresult capture_check_point(struct capture_point point);

/* Returns `error`, for the caller to pass on. */
CUresult capture_invalidate(struct capture *capture, CUresult error);

CUresult capture_add(struct stream *stream, struct work kernel);
struct capture_point capture_mark(const struct stream *stream);

/* Makes the stream wait for a point, which draws it into that capture. */
CUresult capture_wait(struct stream *stream, struct capture_point point);

void capture_forget_stream(void *stream);
