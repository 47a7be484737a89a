/* The case's tenant folder, made as the scheduler makes it. No scheduler listens in it. */
#pragma once

#include "check.h"
#include "tenant/page.h"

#include <stddef.h>

#define CAP_BYTES (4096 * MIB)

/* Valid until the next call. */
const char *folder_path(const char *name);

/* Grants `percent` and CAP_BYTES of each of the first `gpu_count` simulated GPUs. */
void folder_grant(int percent, int gpu_count);

/* Valid until the next call. */
const char *gpu_uuid(int device);

/* A copy of what the page holds for one GPU, or zeros. */
struct page_gpu page_counts(int gpu);

/* Returns once a monitor has been through a whole tick. */
void page_await_tick(int gpu);
