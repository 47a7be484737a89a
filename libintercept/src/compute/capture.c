#include "compute/capture.h"

#include "tenant/tenant.h"

atomic_int capture_count;

bool is_capturing(CUstream stream) {
    CUstreamCaptureStatus status;
    CUresult result = CALL(cuStreamIsCapturing, stream, &status);
    if (result == CUDA_SUCCESS)
        return status != CU_STREAM_CAPTURE_STATUS_NONE;
    return capture_count > 0; /* the driver will not say, so assume the worst */
}

bool capture_relax(struct relaxation *relaxation) {
    relaxation->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    relaxation->is_exchanged = SUCCEEDS(cuThreadExchangeStreamCaptureMode, &relaxation->mode);
    return relaxation->is_exchanged || capture_count == 0;
}

void capture_restore(struct relaxation *relaxation) {
    if (relaxation->is_exchanged)
        CALL(cuThreadExchangeStreamCaptureMode, &relaxation->mode);
}

/* Waits out any thread that is reading events in the belief that nothing is being captured. */
static bool announce(void) {
    struct tenant *tenant = tenant_get();
    if (!tenant)
        return false;
    capture_count++;
    FOR_EACH_GPU_IN_USE (gpu, tenant) {
        timing_pause(gpu);
        timing_resume(gpu, NULL);
    }
    return true;
}

#define BEGIN(symbol, ...)                                                                         \
    bool is_counted = announce();                                                                  \
    CUresult result = CALL(symbol, __VA_ARGS__);                                                   \
    capture_count -= is_counted && result != CUDA_SUCCESS;                                         \
    return result

CUresult cuStreamBeginCapture(CUstream stream) {
    BEGIN(cuStreamBeginCapture, stream);
}

CUresult cuStreamBeginCapture_ptsz(CUstream stream) {
    BEGIN(cuStreamBeginCapture_ptsz, stream);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    BEGIN(cuStreamBeginCapture_v2, stream, mode);
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode) {
    BEGIN(cuStreamBeginCapture_v2_ptsz, stream, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count,
                                     CUstreamCaptureMode mode) {
    BEGIN(cuStreamBeginCaptureToGraph, stream, graph, after, edges, count, mode);
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                          const CUgraphEdgeData *edges, size_t count,
                                          CUstreamCaptureMode mode) {
    BEGIN(cuStreamBeginCaptureToGraph_ptsz, stream, graph, after, edges, count, mode);
}

/* A capture that failed ends too, unless it was the call itself that was wrong. */
static CUresult ended(CUresult result) {
    bool has_ended = result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                     result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    int count = capture_count;
    while (has_ended && count > 0 && !driver_depth &&
           !atomic_compare_exchange_weak(&capture_count, &count, count - 1))
        ;
    return result;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    return ended(CALL(cuStreamEndCapture, stream, graph));
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
    return ended(CALL(cuStreamEndCapture_ptsz, stream, graph));
}
