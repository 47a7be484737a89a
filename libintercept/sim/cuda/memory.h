/* Device memory: addresses and a count of bytes, with no data behind them. */
#pragma once

#include "cuda/handles.h"

/* Stands for the device of memory that lies on the host, which is not counted. */
enum { ON_HOST = -1 };

struct allocation {
    struct object object;
    CUdeviceptr address; /* 0 for an array */
    size_t size_bytes;
    CUdevice device;
    struct pool *pool; /* where the bytes come from, if not straight from the device */
};

CUresult memory_locate(CUmemLocation location, CUdevice *device);
CUresult memory_take(CUdevice device, size_t size_bytes);
void memory_return(CUdevice device, size_t size_bytes);

/* Allocates in the current context, which then owns the allocation. */
CUresult allocation_create(enum kind kind, size_t size_bytes, struct allocation **allocation);
CUresult allocation_create_in_pool(struct pool *pool, size_t size_bytes, CUdeviceptr *address);

/* The allocation that starts at `address`, or NULL. */
struct allocation *allocation_at(CUdeviceptr address);
