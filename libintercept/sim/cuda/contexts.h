/* Contexts, and each thread's stack of them. */
#pragma once

#include "cuda/handles.h"

struct context {
    struct object object;
    CUdevice device;
    struct queue *queue; /* NULL while a primary context is inactive */
    unsigned long long id;
    unsigned flags;
    unsigned retains;
    struct stream *default_streams; /* the legacy stream and each thread's own, made on first use */
};

CUresult context_current(struct context **context);

/* Waits for all that the context has been given so far. It may be gone afterwards. */
CUresult context_await(const struct context *context);

/* Declares `variable` as the calling thread's context, or fails the call. */
#define CURRENT_CONTEXT(variable)                                                                  \
    struct context *variable;                                                                      \
    TRY(context_current(&variable))
