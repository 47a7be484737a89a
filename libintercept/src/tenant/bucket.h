/* A tenant's token bucket on one GPU. A token is a nanosecond of GPU time.
 *
 * It lives in the shared page and takes no lock, so a process killed at any point blocks nobody.
 * Both counts only grow: a spender's place in `spent` is its ticket, and tickets are served in
 * order, so a process with long kernels cannot starve beside one with short ones. All zeros is a
 * bucket that the first refill fills. */
#pragma once

#include "basics.h"

#define BUCKET_CAPACITY_NS (100 * MS)
#define BUCKET_MAX_DEBT_NS (600 * SECOND)

struct bucket {
    _Atomic uint64_t spent_ns, granted_ns, refilled_at_ns;
};

/* Negative in debt. */
int64_t bucket_tokens_ns(struct bucket *bucket);

void bucket_refill(struct bucket *bucket, int64_t rate_ppm, int64_t at_ns);

/* Adds tokens, up to the capacity. */
void bucket_give(struct bucket *bucket, int64_t tokens_ns);

/* Takes tokens, into debt if need be, and returns a ticket. */
uint64_t bucket_spend(struct bucket *bucket, int64_t tokens_ns);

/* Tokens that must yet arrive before the ticket's spending is paid for; 0 once it is. */
int64_t bucket_owed_ns(struct bucket *bucket, uint64_t ticket);

void bucket_empty(struct bucket *bucket);
