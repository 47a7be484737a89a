#include "cuda/events.h"

#include "cuda/capture.h"
#include "cuda/pools.h"
#include "gpu/clock.h"
#include "gpu/journal.h"

struct event {
    struct object object;
    struct context *context;
    bool is_timed;
    /* The latest record went to the device, or to a capture, or there has been none. */
    struct record {
        ticket_t ticket;
        uint64_t stream;
        uint64_t stamp_ns; /* 0 until known */
        struct capture_point point;
    } record;
};

void event_keep_stamp(const struct operation *slot) {
    struct event *event = object_peek(KIND_EVENT, (void *)(uintptr_t)slot->left.event);
    if (event && event->record.ticket == slot->ticket)
        event->record.stamp_ns = slot->finished_ns;
}

static bool is_pending(struct event *event) {
    if (event->record.ticket && !event->record.stamp_ns)
        event_keep_stamp(ticket_operation(driver_gpu(), event->record.ticket));
    return event->record.ticket && !event->record.stamp_ns;
}

CUresult cuEventCreate(CUevent *handle, unsigned int flags) {
    ENTER();
    REQUIRE(handle);
    REQUIRE(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    CURRENT_CONTEXT(context);
    CREATE(struct event, event, KIND_EVENT, context);
    event->context = context;
    event->is_timed = !(flags & CU_EVENT_DISABLE_TIMING);
    *handle = event->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER();
    FIND(struct event, event, KIND_EVENT, handle);
    object_destroy(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
    ENTER_AT_COST(COST_SUBMIT);
    struct stream *stream;
    TRY(stream_find_with_room(stream_handle, &stream));
    FIND(struct event, event, KIND_EVENT, handle);
    if (event->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
        event->record = (struct record){.point = capture_mark(stream)};
        return CUDA_SUCCESS;
    }
    struct work work = {.length_ns = driver_settings()->event_ns, .event = (uintptr_t)handle};
    ticket_t ticket = stream_submit(stream, work);
    event->record = (struct record){.ticket = ticket, .stream = stream->lane.stream};
    struct state *state = driver_gpu();
    ADD(state, state->calls.event_records, 1);
    ADD(state, driver_process()->calls.event_records, 1);
    return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned int flags) {
    TRY(driver_check(__func__));
    REQUIRE(flags <= CU_EVENT_RECORD_EXTERNAL);
    return cuEventRecord(handle, stream);
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned int flags) {
    ENTER_AT_COST(COST_QUERY);
    REQUIRE(flags <= CU_EVENT_WAIT_EXTERNAL);
    struct stream *stream;
    TRY(stream_find_with_room(stream_handle, &stream));
    FIND(struct event, event, KIND_EVENT, handle);
    if (event->record.point.capture)
        return capture_wait(stream, event->record.point);
    if (stream->capture) {
        bool crosses = event->record.ticket && flags != CU_EVENT_WAIT_EXTERNAL;
        return crosses ? capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                       : CUDA_SUCCESS;
    }
    if (is_pending(event))
        stream_submit(stream, (struct work){.after = event->record.ticket});
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
    ENTER_AT_COST(COST_QUERY);
    FIND(struct event, event, KIND_EVENT, handle);
    TRY(capture_check_point(event->record.point));
    TRY(capture_check_unsafe_call());
    return is_pending(event) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER_AT_COST(COST_QUERY);
    FIND(struct event, event, KIND_EVENT, handle);
    TRY(capture_check_point(event->record.point));
    TRY(capture_check_unsafe_call());
    if (is_pending(event))
        TRY(driver_await((struct awaited){event->context->queue, .up_to = event->record.ticket,
                                          .stream = event->record.stream}));
    pools_release_spare();
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *elapsed_ms, CUevent start_handle, CUevent end_handle) {
    ENTER_AT_COST(COST_QUERY);
    REQUIRE(elapsed_ms);
    FIND(struct event, start, KIND_EVENT, start_handle);
    FIND(struct event, end, KIND_EVENT, end_handle);
    TRY(capture_check_point(start->record.point));
    TRY(capture_check_point(end->record.point));
    bool are_recorded = start->record.ticket && end->record.ticket;
    if (!are_recorded || !start->is_timed || !end->is_timed || start->context != end->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (is_pending(start) || is_pending(end))
        return CUDA_ERROR_NOT_READY;
    int64_t elapsed_ns = (int64_t)end->record.stamp_ns - (int64_t)start->record.stamp_ns;
    *elapsed_ms = (float)((double)elapsed_ns / MILLISECOND_NS);
    return CUDA_SUCCESS;
}
