#include "memory/holdings.h"

#include "memory/pools.h"

#include <search.h>
#include <stdlib.h>

struct held {
    struct holding holding; /* first, so that an entry compares as its name */
    int count;              /* a handle can be retained more than once */
    struct held *next, **link;
};

/* Names that overlap are equal, so an address finds the mapping that covers it. */
static int compare(const void *left, const void *right) {
    const struct name *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->start < b->start)
        return b->start - a->start >= a->size ? -1 : 0;
    return a->start - b->start >= b->size;
}

static struct held *find(struct tenant *tenant, struct name name) {
    struct held **node = tfind(&name, &tenant->holdings, compare);
    return node ? *node : NULL;
}

static bool insert(struct tenant *tenant, struct holding holding) {
    struct held *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    *entry = (struct held){holding, 1, tenant->entries, &tenant->entries};
    if (!tsearch(entry, &tenant->holdings, compare)) {
        free(entry);
        return false;
    }
    if (entry->next)
        entry->next->link = &entry->next;
    tenant->entries = entry;
    return true;
}

static void erase(struct tenant *tenant, struct held *entry) {
    tdelete(entry, &tenant->holdings, compare);
    if ((*entry->link = entry->next))
        entry->next->link = entry->link;
}

bool block_reserve(struct block **block, struct gpu *gpu, uint64_t size_bytes, CUcontext context) {
    *block = NULL;
    if (!gpu)
        return true;
    if (size_bytes && !ledger_try_reserve(gpu, size_bytes)) {
        pools_measure(gpu->tenant); /* a pool gives memory back without a call that we see */
        if (!ledger_reserve(gpu, size_bytes))
            return false;
    }
    if (!(*block = malloc(sizeof **block))) {
        ledger_adjust(gpu, -(int64_t)size_bytes);
        return false;
    }
    **block = (struct block){gpu, context, size_bytes, 1};
    return true;
}

void block_release(struct block *block) {
    if (block && --block->references == 0) {
        ledger_adjust(block->gpu, -block->size_bytes);
        free(block);
    }
}

CUresult holdings_add(CUresult result, struct name name, struct block *block) {
    if (!block || result != CUDA_SUCCESS) {
        block_release(block);
        return result;
    }
    struct tenant *tenant = block->gpu->tenant;
    struct block *unnamed = NULL;
    pthread_mutex_lock(&tenant->lock);
    struct held *entry = find(tenant, name);
    if (entry && entry->holding.block == block && name.kind == HANDLE) {
        entry->count++;
        unnamed = block; /* the entry holds one reference for all its counts */
    } else {
        if (entry) { /* the driver has reused the name, so it was freed where we did not see */
            unnamed = entry->holding.block;
            erase(tenant, entry);
            free(entry);
        }
        insert(tenant, (struct holding){name, block}); /* if it fails, the block counts for ever */
    }
    pthread_mutex_unlock(&tenant->lock);
    block_release(unnamed);
    return result;
}

struct block *holdings_share(struct name name) {
    struct tenant *tenant = tenant_get();
    if (!tenant)
        return NULL;
    pthread_mutex_lock(&tenant->lock);
    struct held *entry = find(tenant, name);
    struct block *block = entry ? entry->holding.block : NULL;
    if (block)
        block->references++;
    pthread_mutex_unlock(&tenant->lock);
    return block;
}

struct holding holdings_take(struct name name) {
    struct tenant *tenant = tenant_get();
    struct holding taken = {0};
    if (!tenant)
        return taken;
    pthread_mutex_lock(&tenant->lock);
    struct held *entry = find(tenant, name);
    if (entry) {
        taken = entry->holding;
        if (--entry->count > 0) {
            taken.block->references++;
        } else {
            erase(tenant, entry);
            free(entry);
        }
    }
    pthread_mutex_unlock(&tenant->lock);
    return taken;
}

CUresult holdings_settle(CUresult result, struct holding taken) {
    if (result == CUDA_SUCCESS)
        block_release(taken.block);
    else
        holdings_add(CUDA_SUCCESS, taken.name, taken.block);
    return result;
}

void holdings_end_context(struct tenant *tenant, CUcontext context) {
    struct held *ended = NULL;
    pthread_mutex_lock(&tenant->lock);
    for (struct held *entry = tenant->entries, *next; entry; entry = next) {
        next = entry->next;
        if (entry->holding.block->context == context) {
            erase(tenant, entry);
            entry->next = ended;
            ended = entry;
        }
    }
    pthread_mutex_unlock(&tenant->lock);
    for (struct held *next; ended; ended = next) {
        next = ended->next;
        block_release(ended->holding.block);
        free(ended);
    }
}
