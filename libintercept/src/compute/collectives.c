#include "compute/collectives.h"

#include <string.h>

/* Drivers before 12.3 cannot name a function, so its name is noted when it is looked up. */
static _Atomic(CUfunction) noted[4096];
static atomic_uint noted_count;

static bool is_nccl(const char *name) {
    return name && strstr(name, "nccl"); /* anywhere, since the name may be mangled */
}

bool is_collective(CUfunction function) {
    const char *name;
    if (SUCCEEDS(cuFuncGetName, &name, function) ||
        SUCCEEDS(cuKernelGetName, &name, (CUkernel)function))
        return is_nccl(name);
    for (int i = least(noted_count, LENGTH(noted)); i--;)
        if (noted[i] == function)
            return true;
    return false;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    CUresult result = CALL(cuModuleGetFunction, function, module, name);
    if (result == CUDA_SUCCESS && is_nccl(name))
        noted[noted_count++ % LENGTH(noted)] = *function;
    return result;
}
