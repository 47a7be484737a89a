/* Streams: where work enters a context's queue. */
#pragma once

#include "cuda/contexts.h"

struct stream {
    struct object object;
    struct context *context;
    struct lane lane;

    struct capture *capture; /* while set, work goes there and not to the device */
    uint64_t captured;       /* counts what it has given to captures */
    bool is_unjoined;        /* no other stream of its capture waits for its latest work */

    uint64_t thread; /* whose default stream it is; 0 for any other */
    struct stream *next_default;
};

/* Also resolves NULL, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD, in the current context. */
CUresult stream_find(CUstream handle, struct stream **stream);

/* Finds a stream that can take one operation. It waits while the queue is full, so look other
 * objects up only afterwards. */
CUresult stream_find_with_room(CUstream handle, struct stream **stream);

/* Queues work on a stream that has room and is not capturing. */
ticket_t stream_submit(struct stream *stream, struct work work);
