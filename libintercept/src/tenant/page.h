/* What a tenant's processes share: the file `shared/page` in its folder.
 *
 * Any of them can scribble on it or truncate it, so nothing read from it is trusted as an index,
 * no limit is kept in it, and the launch path never touches it. All zeros is a valid page. */
#pragma once

#include "tenant/bucket.h"
#include "tenant/descriptor.h"

#include <pthread.h>

#define MAX_GPUS 16
#define MAX_SLOTS 1024

#define PAGE_MAGIC UINT32_C(0x524e4c41) /* "ALNR" */
#define PAGE_VERSION 1

struct page_gpu {
    struct bucket bucket;
    _Atomic uint64_t launches, refusals, finished_ns, throttled_ns, throttled_until_ns;
};

struct page {
    _Atomic uint32_t magic, version;
    _Atomic uint32_t slots_used;
    struct page_gpu gpus[MAX_GPUS];
    /* Each process writes only its own slot, so one that is killed leaves no total wrong. */
    _Atomic uint64_t memory_bytes[MAX_SLOTS][MAX_GPUS];
};

/* One process's hold on the page. */
struct page_file {
    pthread_mutex_t lock;
    const char *folder;
    struct descriptor descriptor;
    struct page *shared; /* NULL if the file cannot be used */
    struct page own;     /* stands in for it then: the limits hold for each process by itself */
};

/* Returns false if the process must make do with a page of its own. */
bool page_open(struct page_file *file, const char *folder);

/* Returns a page that is safe to touch now, mending the file if it was damaged. */
struct page *page_get(struct page_file *file);
