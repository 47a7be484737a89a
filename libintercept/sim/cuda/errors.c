/* Names and descriptions of the results that the simulator gives. */
#include "cuda/driver.h"

#define RESULT(code, description) {code, #code, description}

static const struct result {
    CUresult code;
    const char *name;
    const char *description;
} results[] = {
    RESULT(CUDA_SUCCESS, "no error"),
    RESULT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    RESULT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    RESULT(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    RESULT(CUDA_ERROR_DEINITIALIZED, "the driver is shutting down"),
    RESULT(CUDA_ERROR_NO_DEVICE, "no device is available"),
    RESULT(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    RESULT(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    RESULT(CUDA_ERROR_OPERATING_SYSTEM, "a system call failed"),
    RESULT(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    RESULT(CUDA_ERROR_ILLEGAL_STATE, "not possible in the present state"),
    RESULT(CUDA_ERROR_NOT_FOUND, "no such symbol"),
    RESULT(CUDA_ERROR_NOT_READY, "the work has not finished"),
    RESULT(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context is destroyed"),
    RESULT(CUDA_ERROR_NOT_PERMITTED, "not permitted"),
    RESULT(CUDA_ERROR_NOT_SUPPORTED, "not supported"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted during a capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would merge"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "the capture has a fork that was not joined"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "the capture would depend on work outside it"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    RESULT(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    RESULT(CUDA_ERROR_UNKNOWN, "unknown error"),
};

static struct result describe(CUresult code) {
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        if (results[i].code == code)
            return results[i];
    return (struct result){.code = code};
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    REQUIRE(name);
    *name = describe(code).name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **description) {
    REQUIRE(description);
    *description = describe(code).description;
    return *description ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
