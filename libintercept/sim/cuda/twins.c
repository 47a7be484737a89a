/* Functions that are another function under a second name: later versions, and the _ptsz twins in
 * which the NULL stream is the calling thread's own. */
#include "cuda/driver.h"

/* The check lets SIMGPU_HIDE hide a twin and leave the original. */
#define SAME_AS(call) (driver_hides(__func__) ? CUDA_ERROR_NOT_SUPPORTED : (call))

static CUstream per_thread(CUstream stream) {
    return stream ? stream : CU_STREAM_PER_THREAD;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    return SAME_AS(cuDeviceGetUuid(uuid, device));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    return SAME_AS(cuDevicePrimaryCtxRelease(device));
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    return SAME_AS(cuDevicePrimaryCtxReset(device));
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    return SAME_AS(cuCtxDestroy(context));
}

CUresult cuEventElapsedTime_v2(float *elapsed_ms, CUevent start, CUevent end) {
    return SAME_AS(cuEventElapsedTime(elapsed_ms, start, end));
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                        unsigned int flags, CUdevice device) {
    (void)affinities, (void)count;
    return SAME_AS(cuCtxCreate_v2(context, flags, device));
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned int flags,
                        CUdevice device) {
    (void)parameters;
    return SAME_AS(cuCtxCreate_v2(context, flags, device));
}

CUresult cuGraphInstantiate_v2(CUgraphExec *executable, CUgraph graph, CUgraphNode *bad_node,
                               char *log, size_t log_bytes) {
    (void)bad_node, (void)log, (void)log_bytes;
    return SAME_AS(cuGraphInstantiateWithFlags(executable, graph, 0));
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green_context) {
    if (green_context)
        *green_context = NULL;
    return SAME_AS(cuStreamGetCtx(stream, context));
}

CUresult cuStreamGetCtx_ptsz(CUstream stream, CUcontext *context) {
    return SAME_AS(cuStreamGetCtx(per_thread(stream), context));
}

CUresult cuStreamGetCtx_v2_ptsz(CUstream stream, CUcontext *context, CUgreenCtx *green_context) {
    return SAME_AS(cuStreamGetCtx_v2(per_thread(stream), context, green_context));
}

CUresult cuStreamGetDevice_ptsz(CUstream stream, CUdevice *device) {
    return SAME_AS(cuStreamGetDevice(per_thread(stream), device));
}

CUresult cuStreamQuery_ptsz(CUstream stream) {
    return SAME_AS(cuStreamQuery(per_thread(stream)));
}

CUresult cuStreamSynchronize_ptsz(CUstream stream) {
    return SAME_AS(cuStreamSynchronize(per_thread(stream)));
}

CUresult cuStreamWaitEvent_ptsz(CUstream stream, CUevent event, unsigned int flags) {
    return SAME_AS(cuStreamWaitEvent(per_thread(stream), event, flags));
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode) {
    return SAME_AS(cuStreamBeginCapture_v2(per_thread(stream), mode));
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
    return SAME_AS(cuStreamEndCapture(per_thread(stream), graph));
}

CUresult cuStreamIsCapturing_ptsz(CUstream stream, CUstreamCaptureStatus *status) {
    return SAME_AS(cuStreamIsCapturing(per_thread(stream), status));
}

CUresult cuEventRecord_ptsz(CUevent event, CUstream stream) {
    return SAME_AS(cuEventRecord(event, per_thread(stream)));
}

CUresult cuEventRecordWithFlags_ptsz(CUevent event, CUstream stream, unsigned int flags) {
    return SAME_AS(cuEventRecordWithFlags(event, per_thread(stream), flags));
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t size_bytes, CUstream stream) {
    return SAME_AS(cuMemAllocAsync(address, size_bytes, per_thread(stream)));
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t size_bytes, CUmemoryPool pool,
                                      CUstream stream) {
    return SAME_AS(cuMemAllocFromPoolAsync(address, size_bytes, pool, per_thread(stream)));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
    return SAME_AS(cuMemFreeAsync(address, per_thread(stream)));
}

CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream) {
    return SAME_AS(cuGraphLaunch(graph, per_thread(stream)));
}

CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                             unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                             unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                             void **parameters, void **extra) {
    return SAME_AS(cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                  shared_bytes, per_thread(stream), parameters, extra));
}

CUresult cuLaunchCooperativeKernel_ptsz(CUfunction function, unsigned int grid_x,
                                        unsigned int grid_y, unsigned int grid_z,
                                        unsigned int block_x, unsigned int block_y,
                                        unsigned int block_z, unsigned int shared_bytes,
                                        CUstream stream, void **parameters) {
    return SAME_AS(cuLaunchCooperativeKernel(function, grid_x, grid_y, grid_z, block_x, block_y,
                                             block_z, shared_bytes, per_thread(stream),
                                             parameters));
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **parameters,
                               void **extra) {
    REQUIRE(config);
    CUlaunchConfig own = *config;
    own.hStream = per_thread(config->hStream);
    return SAME_AS(cuLaunchKernelEx(&own, function, parameters, extra));
}
