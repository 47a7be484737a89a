/* How much of one GPU's memory this process holds, and whether its tenant may hold more. */
#pragma once

#include "basics.h"

struct gpu;

/* Guarded by the tenant's lock. */
struct ledger {
    int64_t allocated_bytes;
    int64_t context_bytes; /* an estimate, until the scheduler passes on NVML's figure */
    int context_count;
    uint64_t epoch; /* grows with every change, so that a figure from NVML can be matched to it */
    uint64_t contexts_epoch; /* the last change that was a context beginning or ending */
    int64_t estimated_at_ns; /* 0 once that figure has come */
};

/* Counts `size_bytes` if they fit under the cap. */
bool ledger_try_reserve(struct gpu *gpu, uint64_t size_bytes);

/* The same, but it first does what might make room, and a failure is counted as a refusal. */
bool ledger_reserve(struct gpu *gpu, uint64_t size_bytes);

/* Counts what the driver has already taken, or given back. */
void ledger_adjust(struct gpu *gpu, int64_t change_bytes);

/* What all of the tenant's living processes hold, at most the cap. */
int64_t ledger_tenant_bytes(struct gpu *gpu);

/* Whether the tenant has any room left for a context, whose size is not known beforehand. */
bool ledger_admit_context(struct gpu *gpu);

/* For these the caller holds the tenant's lock. */
void ledger_publish(struct gpu *gpu);
void ledger_add_context(struct gpu *gpu);
void ledger_remove_context(struct gpu *gpu);
void ledger_measure_contexts(struct gpu *gpu, uint64_t epoch, int64_t size_bytes);
