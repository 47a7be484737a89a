/* Modules and libraries. No image is read, so each has a kernel of every name. */
#pragma once

#include "cuda/contexts.h"

/* A CUfunction, which belongs to a context, or a CUkernel, which runs in any. */
struct function {
    struct object object;
    struct context *context; /* NULL for a CUkernel */
    bool is_collective;
    char name[];
};

/* Takes either kind of handle, as a launch does. */
struct function *function_find(CUfunction handle);
