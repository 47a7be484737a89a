/* Memory pools. A pool reserves more than is allocated from it, and the reserve is what the device
 * loses. Pools and their allocations belong to no context. */
#pragma once

#include "cuda/driver.h"

struct pool;

CUresult pool_take(struct pool *pool, size_t size_bytes);
void pool_return(struct pool *pool, size_t size_bytes);

/* Shrinks every pool to its release threshold, as each synchronisation does. */
void pools_release_spare(void);
