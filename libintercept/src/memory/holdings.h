/* What the program holds, by the names under which it will give it back.
 *
 * A block of memory counts for as long as anything names it: an address, an array, a handle, a
 * mapping of that handle, or, for a pool's block, the pool and each allocation from it. */
#pragma once

#include "tenant/tenant.h"

struct block {
    struct gpu *gpu;
    CUcontext context; /* whose end frees it; NULL if it outlives contexts */
    _Atomic int64_t size_bytes;
    atomic_int references;
};

enum name_kind { ADDRESS, ARRAY, MIPMAPPED_ARRAY, HANDLE, MAPPING };

struct name {
    enum name_kind kind;
    uint64_t start, size; /* only a mapping has a size above 1 */
};

static inline struct name named(enum name_kind kind, uint64_t id) {
    return (struct name){kind, id, 1};
}

/* Returns false if the size would pass the cap. With no `gpu`, `*block` is NULL, and every
 * function here takes that as nothing to account for. */
bool block_reserve(struct block **block, struct gpu *gpu, uint64_t size_bytes, CUcontext context);
void block_release(struct block *block);

/* Gives the caller's reference to the name if the driver succeeded, else releases it. */
CUresult holdings_add(CUresult result, struct name name, struct block *block);

/* Returns a new reference to the block behind a name, or behind the mapping that covers it. */
struct block *holdings_share(struct name name);

/* A name is taken out before the driver frees it, since another thread may be given the same one
 * at once; and put back if the driver refuses. */
struct holding {
    struct name name;
    struct block *block;
};

struct holding holdings_take(struct name name);
CUresult holdings_settle(CUresult result, struct holding taken);

void holdings_end_context(struct tenant *tenant, CUcontext context);
