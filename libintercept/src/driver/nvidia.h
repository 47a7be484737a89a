/* NVIDIA's declarations, with every version of a function under its own symbol's name. */
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvml.h>

/* Declares each hook with NVIDIA's type for its version, so a wrong signature does not compile. */
#define HOOK(symbol, name, version) extern __typeof__(*(PFN_##name##_v##version)0) symbol;
#define HOOK_PTSZ(symbol, name, version) HOOK(symbol, name, version##_ptsz)
#define HOOK_NVML(symbol)
#include "driver/hooks.def"
#pragma GCC visibility pop

/* What stream 0 means to a `_ptsz` function, in a form that every function takes. */
static inline CUstream per_thread(CUstream stream) {
    return stream ? stream : CU_STREAM_PER_THREAD;
}
