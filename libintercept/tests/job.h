/* What the cases do on the GPU, as any program might. */
#pragma once

#include "account.h"
#include "case.h"
#include "folder.h"

static inline CUstream new_stream(void) {
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

/* Launches kernels of 1 ms on a stream of their own, and waits for them. */
static inline void work_for(int64_t work_ns) {
    CUfunction kernel = kernel_named("work");
    CUstream stream = new_stream();
    for (; work_ns > 0; work_ns -= MS)
        OK(launch(kernel, MS, stream));
    OK(cuStreamSynchronize(stream));
}

static inline void check_share_holds(int device) {
    struct meter meter = meter_start(device);
    work_for(WORK_NS);
    meter_check_share(meter);
}

/* A kernel that spins until another with the same `rendezvous` has started. */
static inline void launch_rank(CUfunction kernel, uint64_t length_ns, uint64_t rendezvous) {
    void *parameters[] = {&length_ns, &rendezvous, &(uint64_t){2}};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
}

static inline int64_t free_bytes(void) {
    size_t free, total;
    OK(cuMemGetInfo_v2(&free, &total));
    return free;
}

/* What the whole tenant holds. Unlike `free_bytes`, it needs no context. */
static inline int64_t tenant_bytes(int device) {
    nvmlDevice_t handle;
    nvmlMemory_t memory;
    OK(nvmlDeviceGetHandleByIndex_v2(device, &handle));
    OK(nvmlDeviceGetMemoryInfo(handle, &memory));
    return memory.used;
}

static inline CUdeviceptr allocate(size_t size_bytes) {
    CUdeviceptr address;
    OK(cuMemAlloc_v2(&address, size_bytes));
    return address;
}

#define REFUSED(call) COMPARE(call, ==, CUDA_ERROR_OUT_OF_MEMORY)

static inline CUmemAllocationProp memory_at(CUmemLocationType type, int id) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = type, .id = id}};
}

static inline CUmemPoolProps pool_at(CUmemLocationType type, int id) {
    return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {.type = type, .id = id}};
}
