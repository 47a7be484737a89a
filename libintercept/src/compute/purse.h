/* Tokens that a process has drawn from its tenant's bucket, a millisecond's worth at a time. A
 * launch pays from here, and so needs no system call and no memory that other processes write. */
#pragma once

#include "basics.h"

struct gpu;

struct purse {
    _Atomic int64_t launched_ns; /* the estimated cost of every launch so far */
    _Atomic int64_t credit_ns;   /* tokens drawn, less what timings have since added to the bill */
    _Atomic uint64_t launches;
    _Atomic uint64_t throttled_ns, throttled_until_ns;
    _Atomic int64_t held_at_ns; /* when a launch last waited, for tokens or for the queue */
};

static inline int64_t purse_tokens_ns(struct purse *purse) {
    return PEEK(purse->credit_ns) - PEEK(purse->launched_ns);
}

/* A kernel that costs more than is there runs all the same, and the next launch pays it off. */
static inline void purse_pay(struct purse *purse, int64_t cost_ns, int64_t launches) {
    ADD(purse->launched_ns, cost_ns);
    ADD(purse->launches, launches);
}

/* Returns once the purse holds tokens, having slept off any debt. */
void purse_fill(struct gpu *gpu);

/* Adds to the bill, or refunds if `owed_ns` is negative. */
void purse_settle(struct gpu *gpu, int64_t owed_ns);

/* Refills the bucket, and moves a debt or a large refund there, for the whole tenant to share. */
void purse_balance(struct gpu *gpu);

/* Whether a launch had to wait in the last `span_ns`. */
bool purse_was_held(struct purse *purse, int64_t span_ns);
