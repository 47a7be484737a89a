/* The objects behind the driver's handles.
 *
 * A handle is a table index and a generation, never a pointer. So a stale one, which would be
 * undefined behaviour on a real GPU, is caught here and counted as a fault. */
#pragma once

#include "cuda/driver.h"

enum kind {
    KIND_ALLOCATION,
    KIND_ARRAY,
    KIND_CONTEXT,
    KIND_EVENT,
    KIND_FUNCTION,
    KIND_GRAPH,
    KIND_GRAPH_EXEC,
    KIND_KERNEL,
    KIND_LIBRARY,
    KIND_MIPMAPPED_ARRAY,
    KIND_MODULE,
    KIND_PHYSICAL_HANDLE,
    KIND_POOL,
    KIND_STREAM,
};

/* The first member of everything that has a handle. */
struct object {
    enum kind kind;
    void *handle;
    struct object *owner; /* destroying it destroys this */
    size_t owned;
    void (*clean_up)(void *object); /* optional; runs before the object is freed */
};

/* A zeroed object of `size_bytes` with a new handle, or NULL if the host is out of memory. */
void *object_create(enum kind kind, size_t size_bytes, void *owner);
void object_destroy(void *object);
void object_destroy_owned(void *owner);

/* The object behind a handle that the program gave, or NULL. A stale handle counts as a fault. */
void *object_find(enum kind kind, const void *handle);

/* The same for a handle that the driver itself kept, and which may rightly have gone stale. */
void *object_peek(enum kind kind, const void *handle);

/* Walks the objects of a kind; start with *cursor at 0. Returns NULL after the last. */
void *object_next(enum kind kind, size_t *cursor);

/* Declares `variable` as the object behind `handle`, or fails the call. */
#define FIND(type, variable, kind, handle)                                                         \
    type *variable = object_find(kind, handle);                                                    \
    TRY(variable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE)

/* Declares `variable` as a new object, or fails the call. */
#define CREATE(type, variable, kind, owner)                                                        \
    type *variable = object_create(kind, sizeof(type), owner);                                     \
    TRY(variable ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY)
