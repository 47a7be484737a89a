/* Every way to launch. A kernel's parameters say what it does; its grid is only checked. */
#include <string.h>

#include "cuda/capture.h"
#include "cuda/graphs.h"
#include "cuda/modules.h"
#include "gpu/clock.h"
#include "gpu/journal.h"

enum { LENGTH_NS, RENDEZVOUS, RANKS, MOST_PARAMETERS };

static bool has_valid_shape(const CUlaunchConfig *config) {
    uint64_t threads = (uint64_t)config->blockDimX * config->blockDimY * config->blockDimZ;
    return config->gridDimX && config->gridDimY && config->gridDimZ && threads && threads <= 1024 &&
           config->gridDimX <= INT32_MAX && config->gridDimY <= 65535 && config->gridDimZ <= 65535;
}

static CUresult read_packed(void **extra, uint64_t *values, size_t count) {
    const void *buffer = NULL;
    const size_t *size_bytes = NULL;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size_bytes = extra[1];
    }
    REQUIRE(buffer && size_bytes && *size_bytes >= count * sizeof *values);
    memcpy(values, buffer, count * sizeof *values);
    return CUDA_SUCCESS;
}

/* A kernel with no parameters takes no time. */
static CUresult read_work(const struct function *function, void **parameters, void **extra,
                          struct work *work) {
    uint64_t values[MOST_PARAMETERS] = {0};
    size_t count = function->is_collective ? MOST_PARAMETERS : 1;
    REQUIRE(!parameters || !extra);
    if (extra)
        TRY(read_packed(extra, values, count));
    for (size_t i = 0; parameters && i < count; i++) {
        REQUIRE(parameters[i]);
        memcpy(&values[i], parameters[i], sizeof *values);
    }
    *work = (struct work){
        .length_ns = lesser(values[LENGTH_NS], LONGEST_KERNEL_NS),
        .rendezvous = values[RENDEZVOUS],
        .ranks = values[RANKS],
    };
    return CUDA_SUCCESS;
}

static void count_launch(void) {
    struct state *state = driver_gpu();
    ADD(state, state->calls.launches, 1);
    ADD(state, driver_process()->calls.launches, 1);
}

static CUresult launch(const CUlaunchConfig *config, CUfunction handle, void **parameters,
                       void **extra) {
    REQUIRE(config && has_valid_shape(config));
    struct stream *stream;
    TRY(stream_find_with_room(config->hStream, &stream));
    const struct function *function = function_find(handle);
    if (!function || (function->context && function->context != stream->context))
        return CUDA_ERROR_INVALID_HANDLE;
    struct work work;
    TRY(read_work(function, parameters, extra, &work));
    if (stream->capture)
        return capture_add(stream, work);
    stream_submit(stream, work);
    count_launch();
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    ENTER_AT_COST(COST_SUBMIT);
    return launch(config, function, parameters, extra);
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void **parameters, void **extra) {
    ENTER_AT_COST(COST_SUBMIT);
    CUlaunchConfig config = {grid_x,  grid_y,  grid_z,       block_x,
                             block_y, block_z, shared_bytes, .hStream = stream};
    return launch(&config, function, parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                                   unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                                   unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                                   void **parameters) {
    ENTER_AT_COST(COST_SUBMIT);
    CUlaunchConfig config = {grid_x,  grid_y,  grid_z,       block_x,
                             block_y, block_z, shared_bytes, .hStream = stream};
    return launch(&config, function, parameters, NULL);
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    ENTER_AT_COST(COST_SUBMIT);
    /* Each step may wait for room, so the graph is looked up afresh for each. */
    for (size_t step = 0;; step++) {
        struct stream *stream;
        TRY(stream_find_with_room(stream_handle, &stream));
        FIND(struct graph, graph, KIND_GRAPH_EXEC, handle);
        if (stream->capture)
            return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        if (step < graph->step_count)
            stream_submit(stream, graph->steps[step]);
        if (step + 1 >= graph->step_count)
            break;
        journal_commit(driver_gpu());
    }
    count_launch();
    return CUDA_SUCCESS;
}
