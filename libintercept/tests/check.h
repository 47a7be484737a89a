/* Assertions, and the few lines with which every CUDA test program begins. */
#pragma once

#include "basics.h"
#include "driver/nvidia.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (INT64_C(1) << 20)

#define COMPARE(left, operator, right)                                                             \
    do {                                                                                           \
        long long left_ = (long long)(left), right_ = (long long)(right);                          \
        if (!(left_ operator right_)) {                                                            \
            fprintf(stderr, "%s:%d: %s is %lld, which is not %s %lld\n", __FILE__, __LINE__,       \
                    #left, left_, #operator, right_);                                              \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)
#define CHECK(condition) COMPARE(!!(condition), ==, true)
#define OK(call) COMPARE(call, ==, 0)

#define WAIT_FOR(condition)                                                                        \
    for (int64_t deadline_ = now_ns() + 20 * SECOND; !(condition); nap(MS))                        \
    CHECK(now_ns() < deadline_ || (condition))

static inline CUcontext open_context(CUdevice device) {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

static inline CUfunction kernel_named(const char *name) {
    CUmodule module;
    CUfunction kernel;
    OK(cuModuleLoadData(&module, ""));
    OK(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

static inline CUresult launch(CUfunction kernel, uint64_t length_ns, CUstream stream) {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&length_ns}, NULL);
}
