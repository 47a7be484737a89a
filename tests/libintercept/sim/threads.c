/* Many threads use the driver and NVML at once, and the process exits under them. It is meant for
 * the sanitizers. */
#include <cuda.h>
#include <nvml.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 8, ROUNDS = 800 };

static CUcontext primary;
static atomic_int rounds;

#define CHECK(call) check((int)(call), #call)

static void check(int result, const char *call) {
    while (result == CUDA_ERROR_DEINITIALIZED)
        pause();
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s gave %d\n", call, result);
        _exit(EXIT_FAILURE);
    }
}

static void launch(CUfunction function, CUstream stream) {
    uint64_t length_ns = 2000;
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&length_ns}, NULL));
}

static void replay(CUfunction function, CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    launch(function, stream);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuGraphExecDestroy(executable));
    CHECK(cuGraphDestroy(graph));
}

static void use_current_context(void) {
    CUmodule module;
    CUfunction function;
    CUstream stream;
    CUevent event;
    CUdeviceptr plain, pooled;
    CHECK(cuModuleLoadData(&module, "any image"));
    CHECK(cuModuleGetFunction(&function, module, "work"));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuEventCreate(&event, 0));
    CHECK(cuMemAlloc(&plain, 1000));
    CHECK(cuMemAllocAsync(&pooled, 1000, stream));
    for (int i = 0; i < 10; i++)
        launch(function, i % 2 ? CU_STREAM_PER_THREAD : NULL);
    CHECK(cuEventRecord(event, NULL));
    CHECK(cuStreamWaitEvent(stream, event, 0));
    replay(function, stream);
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuEventQuery(event));
    CHECK(cuMemFreeAsync(pooled, stream));
    CHECK(cuMemFree(plain));
    CHECK(cuStreamDestroy(stream));
}

static void *work(void *unused) {
    nvmlDevice_t device;
    nvmlUtilization_t utilization;
    CHECK(nvmlInit());
    CHECK(nvmlDeviceGetHandleByIndex(0, &device));
    CHECK(cuCtxSetCurrent(primary));
    for (;; rounds++) {
        CUcontext own;
        use_current_context();
        CHECK(cuCtxCreate(&own, NULL, 0, 0));
        use_current_context();
        CHECK(cuCtxDestroy(own));
        CHECK(nvmlDeviceGetUtilizationRates(device, &utilization));
    }
    return unused;
}

int main(void) {
    char state[] = "simulated-gpu-XXXXXX";
    CHECK(close(mkstemp(state)));
    setenv("SIMGPU_STATE", state, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    CHECK(cuInit(0));
    CHECK(nvmlInit());
    unlink(state);

    CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, work, NULL));
    }
    while (rounds < ROUNDS)
        usleep(1000);
    return EXIT_SUCCESS;
}
