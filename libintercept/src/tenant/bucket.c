#include "tenant/bucket.h"

/* A balance that no spending explains is damage, and reads as an empty bucket. */
static bool is_sane(int64_t tokens_ns) {
    return tokens_ns >= -BUCKET_MAX_DEBT_NS && tokens_ns <= 2 * BUCKET_CAPACITY_NS;
}

int64_t bucket_tokens_ns(struct bucket *bucket) {
    uint64_t granted_ns = bucket->granted_ns;
    int64_t tokens_ns = (int64_t)(granted_ns - bucket->spent_ns);
    return is_sane(tokens_ns) ? tokens_ns : 0;
}

void bucket_give(struct bucket *bucket, int64_t tokens_ns) {
    uint64_t granted_ns = bucket->granted_ns, wanted_ns;
    do {
        uint64_t spent_ns = bucket->spent_ns;
        int64_t balance_ns = (int64_t)(granted_ns - spent_ns);
        balance_ns = is_sane(balance_ns) ? balance_ns : 0;
        wanted_ns = spent_ns + (uint64_t)least(balance_ns + tokens_ns, BUCKET_CAPACITY_NS);
    } while (!atomic_compare_exchange_weak(&bucket->granted_ns, &granted_ns, wanted_ns));
}

void bucket_refill(struct bucket *bucket, int64_t rate_ppm, int64_t at_ns) {
    uint64_t before_ns = bucket->refilled_at_ns;
    int64_t elapsed_ns = (int64_t)((uint64_t)at_ns - before_ns);
    if (elapsed_ns <= 0 && elapsed_ns > -SECOND) /* a racing refill read the clock after us */
        return;
    if (!atomic_compare_exchange_strong(&bucket->refilled_at_ns, &before_ns, (uint64_t)at_ns))
        return;
    int64_t tokens_ns = clamp(elapsed_ns, 0, 60 * SECOND) * rate_ppm / WHOLE_PPM;
    bucket_give(bucket, before_ns ? tokens_ns : BUCKET_CAPACITY_NS);
}

uint64_t bucket_spend(struct bucket *bucket, int64_t tokens_ns) {
    uint64_t spent_ns = (uint64_t)least(tokens_ns, BUCKET_MAX_DEBT_NS / 2);
    return atomic_fetch_add(&bucket->spent_ns, spent_ns) + spent_ns;
}

int64_t bucket_owed_ns(struct bucket *bucket, uint64_t ticket) {
    /* No ticket is owed more than the whole debt, even one from before the page was wiped. */
    return most(0, least((int64_t)(ticket - bucket->granted_ns), -bucket_tokens_ns(bucket)));
}

void bucket_empty(struct bucket *bucket) {
    bucket_spend(bucket, most(0, bucket_tokens_ns(bucket)));
}
