#include "compute/purse.h"

#include "tenant/tenant.h"

#define DRAW_NS MS
/* In debt we draw more: fewer sleeps, and bursts long enough to keep the GPU's queue full. */
#define THROTTLED_DRAW_NS (6 * MS)
#define MAX_NAP_NS (10 * MS) /* the rate may change while we sleep */

static struct bucket *refilled(struct gpu *gpu, struct page_gpu *shared) {
    bucket_refill(&shared->bucket, PEEK(gpu->terms.refill_ppm), now_ns());
    if (PEEK(gpu->terms.share_ppm) >= WHOLE_PPM)
        bucket_give(&shared->bucket, BUCKET_MAX_DEBT_NS);
    return &shared->bucket;
}

/* Brings the purse within 0 and `max_ns`, and returns what that added. */
static int64_t level(struct purse *purse, int64_t max_ns) {
    int64_t credit_ns = purse->credit_ns, added_ns;
    do {
        int64_t tokens_ns = credit_ns - purse->launched_ns;
        added_ns = clamp(tokens_ns, 0, max_ns) - tokens_ns;
    } while (!atomic_compare_exchange_weak(&purse->credit_ns, &credit_ns, credit_ns + added_ns));
    return added_ns;
}

/* Counts time that several sleepers overlap in only once. */
static void count_once(_Atomic uint64_t *total_ns, _Atomic uint64_t *until_ns, int64_t from_ns,
                       int64_t to_ns) {
    int64_t counted_ns = (int64_t)*until_ns;
    if (counted_ns >= to_ns && counted_ns < to_ns + SECOND)
        return;
    counted_ns = (int64_t)atomic_exchange(until_ns, to_ns);
    ADD(*total_ns, to_ns - clamp(counted_ns, from_ns, to_ns));
}

static void sleep_off(struct gpu *gpu, uint64_t ticket) {
    struct purse *purse = &gpu->purse;
    struct page_gpu *shared = gpu_shared(gpu);
    int64_t from_ns = now_ns(), owed_ns;
    while ((owed_ns = bucket_owed_ns(refilled(gpu, shared), ticket)) > 0) {
        POKE(purse->held_at_ns, from_ns);
        nap(least(owed_ns * WHOLE_PPM / PEEK(gpu->terms.refill_ppm) + US, MAX_NAP_NS));
        int64_t to_ns = now_ns();
        shared = gpu_shared(gpu);
        count_once(&purse->throttled_ns, &purse->throttled_until_ns, from_ns, to_ns);
        count_once(&shared->throttled_ns, &shared->throttled_until_ns, from_ns, to_ns);
        from_ns = to_ns;
    }
}

void purse_fill(struct gpu *gpu) {
    struct bucket *bucket = refilled(gpu, gpu_shared(gpu));
    int64_t debt_ns = level(&gpu->purse, INT64_MAX);
    bool can_pay = bucket_tokens_ns(bucket) >= debt_ns + DRAW_NS;
    /* A small share would take too long to earn a whole burst. */
    int64_t earned_ns = PEEK(gpu->terms.refill_ppm) * (50 * MS / WHOLE_PPM);
    int64_t draw_ns = can_pay ? DRAW_NS : clamp(earned_ns, DRAW_NS, THROTTLED_DRAW_NS);
    uint64_t ticket = bucket_spend(bucket, debt_ns + draw_ns);
    if (!can_pay)
        sleep_off(gpu, ticket);
    ADD(gpu->purse.credit_ns, draw_ns);
}

void purse_settle(struct gpu *gpu, int64_t owed_ns) {
    /* In the purse, the least refund would let a launch go ahead of the tenant's debt. */
    struct bucket *bucket = owed_ns < 0 ? &gpu_shared(gpu)->bucket : NULL;
    if (bucket && bucket_tokens_ns(bucket) < 0)
        bucket_give(bucket, -owed_ns);
    else
        ADD(gpu->purse.credit_ns, -owed_ns);
}

void purse_balance(struct gpu *gpu) {
    struct bucket *bucket = refilled(gpu, gpu_shared(gpu));
    int64_t added_ns = level(&gpu->purse, 2 * THROTTLED_DRAW_NS);
    if (added_ns > 0)
        bucket_spend(bucket, added_ns);
    else if (added_ns < 0)
        bucket_give(bucket, -added_ns);
}

bool purse_was_held(struct purse *purse, int64_t span_ns) {
    int64_t held_at_ns = PEEK(purse->held_at_ns);
    return held_at_ns && now_ns() - held_at_ns < span_ns;
}
