/* Every way to start work on the GPU, and what a launch goes through before it may. */
#include "compute/capture.h"
#include "compute/collectives.h"
#include "tenant/contexts.h"

#define QUEUE_TIMEOUT_NS (250 * MS)
#define FIRST_PATIENCE_NS (4 * MS)

/* Work in flight cannot be taken back, so it is bounded. But it may be waiting for work that this
 * thread has yet to launch: then the wait times out, and the bound grows, ever faster, until
 * something ends. */
static void wait_for_queue(struct gpu *gpu) {
    struct timing *timing = &gpu->timing;
    int64_t began_at_ns = 0;
    while (PEEK(timing->in_flight_ns) > PEEK(gpu->terms.queue_ns) + PEEK(timing->patience_ns)) {
        int64_t at_ns = now_ns();
        if (!began_at_ns) {
            began_at_ns = at_ns;
        } else if (at_ns - began_at_ns > QUEUE_TIMEOUT_NS) {
            ADD(timing->patience_ns, PEEK(timing->patience_ns) + FIRST_PATIENCE_NS);
            return;
        } else {
            POKE(gpu->purse.held_at_ns, at_ns);
            nap(clamp(at_ns - began_at_ns, 20 * US, 2 * MS));
        }
        timing_read(gpu, false);
    }
}

static inline bool pay_untimed(struct launch *launch, struct gpu *gpu, struct kind *kind) {
    int32_t untimed = kind ? PEEK(kind->untimed) : 0;
    if (untimed <= 0 || PEEK(gpu->timing.is_due))
        return false;
    POKE(kind->untimed, untimed - 1); /* threads that race lose a count, not a charge */
    launch->gpu = gpu;
    launch->cost_ns = PEEK(kind->price_ns);
    purse_pay(&gpu->purse, launch->cost_ns, 1);
    return true;
}

/* A graph, or a kernel that belongs to no context, runs in its stream's context, whichever is
 * current. These calls go through our own hooks, which keep `current` true. */
static bool push_context_of(CUstream stream) {
    CUcontext own = NULL, streams = NULL;
    return (uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD && SUCCEEDS(cuCtxGetCurrent, &own) &&
           SUCCEEDS(cuStreamGetCtx, stream, &streams) && streams && streams != own &&
           cuCtxPushCurrent_v2(streams) == CUDA_SUCCESS;
}

static __attribute__((noinline)) void admit_slowly(struct launch *launch, const void *function,
                                                   uint64_t shape, CUstream stream) {
    if (!function || !tenant_get() || is_capturing(stream))
        return;
    launch->has_pushed_context = push_context_of(stream);
    struct gpu *gpu = current_gpu();
    if (!gpu)
        return;
    struct kind *kind = costs_find(&gpu->costs, costs_key(function, shape));
    if (!(kind ? PEEK(kind->never_waits) : shape && is_collective((CUfunction)function))) {
        if (PEEK(gpu->terms.guarantee_ppm) < WHOLE_PPM)
            wait_for_queue(gpu);
        if (purse_tokens_ns(&gpu->purse) <= 0)
            purse_fill(gpu);
    }
    if (!pay_untimed(launch, gpu, kind)) {
        launch->gpu = gpu;
        timing_begin(launch, function, shape, stream);
    }
}

/* With tokens in hand and a known price, this is all that a launch adds. */
static inline __attribute__((always_inline)) struct launch admit(const void *function,
                                                                 uint64_t shape, CUstream stream) {
    struct launch launch = {0};
    struct gpu *gpu = current.gpu;
    if (!gpu || driver_depth || PEEK(capture_count) || purse_tokens_ns(&gpu->purse) <= 0 ||
        !pay_untimed(&launch, gpu, costs_find(&gpu->costs, costs_key(function, shape))))
        admit_slowly(&launch, function, shape, stream);
    return launch;
}

static inline CUresult finish(struct launch *launch, CUresult result) {
    if (result != CUDA_SUCCESS && launch->gpu)
        purse_pay(&launch->gpu->purse, -launch->cost_ns, -1);
    if (launch->pair)
        timing_end(launch, result == CUDA_SUCCESS);
    if (launch->has_pushed_context)
        cuCtxPopCurrent_v2(&(CUcontext){NULL});
    return result;
}

/* Never 0, which stands for a graph. */
static inline uint64_t shape_of(uint64_t grid_x, uint64_t grid_y, uint64_t grid_z, uint64_t block_x,
                                uint64_t block_y, uint64_t block_z) {
    uint64_t grid = grid_x | grid_y << 32 | grid_z << 48;
    return (scramble(grid) + (block_x << 1 | block_y << 17 | block_z << 33)) | 1;
}

static inline struct launch admit_configured(const CUlaunchConfig *config, CUfunction function,
                                             bool is_per_thread) {
    if (!config)
        return (struct launch){0};
    uint64_t shape = shape_of(config->gridDimX, config->gridDimY, config->gridDimZ,
                              config->blockDimX, config->blockDimY, config->blockDimZ);
    return admit(function, shape, is_per_thread ? per_thread(config->hStream) : config->hStream);
}

#define SHAPE_PARAMETERS                                                                           \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z
#define SHAPE grid_x, grid_y, grid_z, block_x, block_y, block_z

CUresult cuLaunchKernel(CUfunction function, SHAPE_PARAMETERS, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    struct launch launch = admit(function, shape_of(SHAPE), stream);
    return finish(&launch,
                  CALL(cuLaunchKernel, function, SHAPE, shared_bytes, stream, parameters, extra));
}

CUresult cuLaunchKernel_ptsz(CUfunction function, SHAPE_PARAMETERS, unsigned shared_bytes,
                             CUstream stream, void **parameters, void **extra) {
    struct launch launch = admit(function, shape_of(SHAPE), per_thread(stream));
    return finish(&launch, CALL(cuLaunchKernel_ptsz, function, SHAPE, shared_bytes, stream,
                                parameters, extra));
}

CUresult cuLaunchCooperativeKernel(CUfunction function, SHAPE_PARAMETERS, unsigned shared_bytes,
                                   CUstream stream, void **parameters) {
    struct launch launch = admit(function, shape_of(SHAPE), stream);
    return finish(&launch, CALL(cuLaunchCooperativeKernel, function, SHAPE, shared_bytes, stream,
                                parameters));
}

CUresult cuLaunchCooperativeKernel_ptsz(CUfunction function, SHAPE_PARAMETERS,
                                        unsigned shared_bytes, CUstream stream, void **parameters) {
    struct launch launch = admit(function, shape_of(SHAPE), per_thread(stream));
    return finish(&launch, CALL(cuLaunchCooperativeKernel_ptsz, function, SHAPE, shared_bytes,
                                stream, parameters));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    struct launch launch = admit_configured(config, function, false);
    return finish(&launch, CALL(cuLaunchKernelEx, config, function, parameters, extra));
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **parameters,
                               void **extra) {
    struct launch launch = admit_configured(config, function, true);
    return finish(&launch, CALL(cuLaunchKernelEx_ptsz, config, function, parameters, extra));
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    struct launch launch = admit(graph, 0, stream);
    return finish(&launch, CALL(cuGraphLaunch, graph, stream));
}

CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream) {
    struct launch launch = admit(graph, 0, per_thread(stream));
    return finish(&launch, CALL(cuGraphLaunch_ptsz, graph, stream));
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
    struct tenant *tenant = tenant_get();
    if (tenant)
        FOR_EACH_GPU_IN_USE (gpu, tenant)
            timing_forget(gpu, costs_key(graph, 0));
    return CALL(cuGraphExecDestroy, graph);
}
