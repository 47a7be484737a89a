/* Properties of the token bucket, under random use and a clock that the test moves. */
#include "case.h"
#include "tenant/bucket.h"

#define STEPS 100000

TEST(the_balance_is_what_was_earned_less_what_was_spent_up_to_the_capacity) {
    struct bucket bucket = {0};
    int64_t at_ns = SECOND, expected_ns = BUCKET_CAPACITY_NS;
    bucket_refill(&bucket, 0, at_ns);
    for (int step = 0; step < STEPS; step++) {
        int64_t rate_ppm = random_below(WHOLE_PPM), elapsed_ns = random_below(20 * MS);
        int64_t cost_ns = random_below(expected_ns < -SECOND ? MS : 10 * MS);
        bucket_refill(&bucket, rate_ppm, at_ns += elapsed_ns);
        bucket_spend(&bucket, cost_ns);
        expected_ns += elapsed_ns * rate_ppm / WHOLE_PPM;
        expected_ns = least(expected_ns, BUCKET_CAPACITY_NS) - cost_ns;
        COMPARE(bucket_tokens_ns(&bucket), ==, expected_ns);
    }
}

TEST(tickets_are_served_in_order_even_as_the_counts_wrap) {
    struct bucket bucket = {.spent_ns = -SECOND, .granted_ns = -SECOND};
    for (int step = 0; step < STEPS; step++) {
        int64_t first_ns = 1 + random_below(SECOND), second_ns = 1 + random_below(SECOND);
        uint64_t first = bucket_spend(&bucket, first_ns), second = bucket_spend(&bucket, second_ns);
        COMPARE(bucket_owed_ns(&bucket, first), ==, first_ns);
        bucket_give(&bucket, first_ns);
        COMPARE(bucket_owed_ns(&bucket, first), ==, 0);
        COMPARE(bucket_owed_ns(&bucket, second), ==, second_ns);
        bucket_give(&bucket, second_ns);
    }
}

TEST(a_refill_that_lost_a_race_adds_nothing) {
    struct bucket bucket = {0};
    bucket_refill(&bucket, WHOLE_PPM, 10 * SECOND);
    bucket_empty(&bucket);
    bucket_refill(&bucket, WHOLE_PPM, 10 * SECOND - MS);
    bucket_refill(&bucket, WHOLE_PPM, 10 * SECOND);
    COMPARE(bucket_tokens_ns(&bucket), ==, 0);
}

TEST(any_damage_is_mended_by_two_refills) {
    for (int step = 0; step < STEPS; step++) {
        struct bucket bucket = {scramble(3 * step), scramble(3 * step + 1), scramble(3 * step + 2)};
        COMPARE(bucket_owed_ns(&bucket, scramble(step)), <=, BUCKET_MAX_DEBT_NS);
        bucket_refill(&bucket, WHOLE_PPM, 10 * SECOND);
        bucket_refill(&bucket, WHOLE_PPM, 11 * SECOND);
        COMPARE(bucket_tokens_ns(&bucket), ==, BUCKET_CAPACITY_NS);
    }
}

static void *spend_and_give(void *bucket) {
    for (int step = 0; step < STEPS; step++) {
        bucket_spend(bucket, 3 * US);
        bucket_give(bucket, 2 * US);
    }
    return NULL;
}

TEST(racing_threads_lose_no_token) {
    struct bucket bucket = {0};
    pthread_t other = thread_start(spend_and_give, &bucket);
    spend_and_give(&bucket);
    OK(pthread_join(other, NULL));
    COMPARE(bucket_tokens_ns(&bucket), ==, -2 * STEPS * US);
}
