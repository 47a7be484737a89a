#include "memory/ledger.h"

#include "tenant/contexts.h"

#define CONTEXT_ESTIMATE_BYTES (INT64_C(320) << 20)
#define ESTIMATE_PATIENCE_NS SECOND /* how long a refusal waits for NVML's figure instead */
#define RACE_ATTEMPTS 4

static int64_t own_bytes(const struct gpu *gpu) {
    return gpu->ledger.allocated_bytes + gpu->ledger.context_bytes;
}

static void publish(struct gpu *gpu, struct page *page) {
    struct slot *slot = &gpu->tenant->slot;
    if (slot->index == NO_SLOT)
        slot_hold(slot, page);
    if (slot->index != NO_SLOT)
        page->memory_bytes[slot->index][gpu->index] = own_bytes(gpu);
}

void ledger_publish(struct gpu *gpu) {
    publish(gpu, page_get(&gpu->tenant->page));
}

static int64_t tenant_bytes(struct gpu *gpu, struct page *page) {
    int64_t total_bytes = own_bytes(gpu);
    for (int slot = least(page->slots_used, MAX_SLOTS); slot--;) {
        uint64_t size_bytes = page->memory_bytes[slot][gpu->index];
        if (slot != gpu->tenant->slot.index && size_bytes < MAX_MEMORY_BYTES)
            total_bytes += size_bytes;
    }
    return total_bytes;
}

/* Each process writes its claim before it adds up everyone's. Of two that race, at least one sees
 * the other's claim, so they never pass the cap together, and no lock is shared between them. */
static bool claim(struct gpu *gpu, struct page *page, int64_t size_bytes) {
    int64_t cap_bytes = PEEK(gpu->terms.memory_cap_bytes);
    if (tenant_bytes(gpu, page) + size_bytes > cap_bytes)
        return false; /* a hopeless claim, once written, could only make others fail */
    gpu->ledger.allocated_bytes += size_bytes;
    publish(gpu, page);
    if (tenant_bytes(gpu, page) <= cap_bytes) {
        gpu->ledger.epoch++;
        return true;
    }
    gpu->ledger.allocated_bytes -= size_bytes;
    publish(gpu, page);
    return false;
}

bool ledger_try_reserve(struct gpu *gpu, uint64_t size_bytes) {
    if (size_bytes >= MAX_MEMORY_BYTES)
        return false;
    gpu_use(gpu);
    pthread_mutex_lock(&gpu->tenant->lock);
    bool fits = size_bytes == 0 || claim(gpu, page_get(&gpu->tenant->page), size_bytes);
    pthread_mutex_unlock(&gpu->tenant->lock);
    return fits;
}

/* Returns whether the context's size is a fresh estimate, which may yet shrink. */
static bool make_room(struct gpu *gpu) {
    struct tenant *tenant = gpu->tenant;
    pthread_mutex_lock(&tenant->lock);
    slot_reap_others(&tenant->slot, page_get(&tenant->page));
    int64_t estimated_at_ns = gpu->ledger.estimated_at_ns;
    pthread_mutex_unlock(&tenant->lock);
    return estimated_at_ns && now_ns() - estimated_at_ns < ESTIMATE_PATIENCE_NS;
}

bool ledger_reserve(struct gpu *gpu, uint64_t size_bytes) {
    for (int attempt = 0; !ledger_try_reserve(gpu, size_bytes); attempt++) {
        bool may_ever_fit = size_bytes <= (uint64_t)PEEK(gpu->terms.memory_cap_bytes);
        bool is_estimated = make_room(gpu);
        if (!may_ever_fit || (attempt >= RACE_ATTEMPTS && !is_estimated)) {
            ADD(gpu_shared(gpu)->refusals, 1);
            return false;
        }
        /* Two that raced may both have stepped back: they return at different times. */
        nap(attempt < RACE_ATTEMPTS ? (int64_t)(scramble(now_ns()) % (100 * US)) : 10 * MS);
    }
    return true;
}

void ledger_adjust(struct gpu *gpu, int64_t change_bytes) {
    if (change_bytes == 0)
        return;
    pthread_mutex_lock(&gpu->tenant->lock);
    gpu->ledger.allocated_bytes += change_bytes;
    gpu->ledger.epoch++;
    ledger_publish(gpu);
    pthread_mutex_unlock(&gpu->tenant->lock);
}

int64_t ledger_tenant_bytes(struct gpu *gpu) {
    make_room(gpu);
    pthread_mutex_lock(&gpu->tenant->lock);
    int64_t total_bytes = tenant_bytes(gpu, page_get(&gpu->tenant->page));
    pthread_mutex_unlock(&gpu->tenant->lock);
    return least(total_bytes, PEEK(gpu->terms.memory_cap_bytes));
}

bool ledger_admit_context(struct gpu *gpu) {
    /* Other contexts' estimates may be what fills the cap, until NVML's figures come. */
    for (int64_t began_at_ns = now_ns(); now_ns() - began_at_ns < ESTIMATE_PATIENCE_NS;
         nap(10 * MS))
        if (ledger_tenant_bytes(gpu) < PEEK(gpu->terms.memory_cap_bytes))
            return true;
    ADD(gpu_shared(gpu)->refusals, 1);
    return false;
}

void ledger_add_context(struct gpu *gpu) {
    struct ledger *ledger = &gpu->ledger;
    /* Where NVML's figure never comes, the estimate must not use up a small cap by itself. */
    ledger->context_bytes += least(CONTEXT_ESTIMATE_BYTES, PEEK(gpu->terms.memory_cap_bytes) / 4);
    ledger->context_count++;
    ledger->estimated_at_ns = now_ns();
    ledger->contexts_epoch = ++ledger->epoch;
    ledger_publish(gpu);
}

void ledger_remove_context(struct gpu *gpu) {
    struct ledger *ledger = &gpu->ledger;
    ledger->context_bytes -= ledger->context_bytes / ledger->context_count--;
    ledger->contexts_epoch = ++ledger->epoch;
    ledger_publish(gpu);
}

void ledger_measure_contexts(struct gpu *gpu, uint64_t epoch, int64_t size_bytes) {
    /* The figure stays true while allocations come and go, but not once a context has. */
    if (epoch >= gpu->ledger.contexts_epoch && epoch <= gpu->ledger.epoch &&
        gpu->ledger.context_count > 0) {
        gpu->ledger.context_bytes = size_bytes;
        gpu->ledger.estimated_at_ns = 0;
    }
}
