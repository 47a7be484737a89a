/* Properties of the cost table, under random launches and a clock that the test moves. */
#include "case.h"
#include "compute/costs.h"

static struct costs costs;

struct bill {
    int64_t used_ns, charged_ns, timings;
};

/* Pays for launches as launch.c and timing.c do, on a GPU that runs each at once. */
static struct bill run(uint64_t key, int launches, int64_t min_ns, int64_t max_ns) {
    struct kind *kind = costs_find(&costs, key);
    kind = kind ? kind : costs_add(&costs, key);
    struct bill bill = {0};
    for (int64_t at_ns = kind->timed_at_ns; launches--; at_ns += 2 * max_ns) {
        int64_t length_ns = min_ns + random_below(max_ns - min_ns + 1);
        bill.used_ns += length_ns;
        if (kind->untimed > 0) {
            kind->untimed--;
            bill.charged_ns += kind->price_ns;
            continue;
        }
        struct batch batch = kind_begin_timing(kind, true, at_ns);
        bill.charged_ns += kind->price_ns;
        bill.charged_ns += kind_settle(kind, batch, length_ns, false, at_ns + length_ns).owed_ns;
        bill.timings++;
    }
    return bill;
}

static void check_within_percent(struct bill bill, int percent) {
    COMPARE(llabs(bill.charged_ns - bill.used_ns), <=, bill.used_ns * percent / 100);
}

TEST(steady_kernels_are_charged_their_length) {
    for (int shape = 1; shape <= 50; shape++) {
        int64_t length_ns = 5 * US + random_below(20 * MS >> random_below(12));
        check_within_percent(run(costs_key(run, shape), 5000, length_ns, length_ns), 1);
    }
}

TEST(varying_kernels_are_charged_their_mean) {
    for (int shape = 1; shape <= 20; shape++)
        check_within_percent(run(costs_key(run, shape), 50000, 20 * US, shape * 100 * US), 3);
}

TEST(a_kernel_that_grows_is_soon_charged_more) {
    run(costs_key(run, 1), 5000, 20 * US, 20 * US);
    check_within_percent(run(costs_key(run, 1), 5000, 2 * MS, 2 * MS), 5);
}

/* Beside a rival, launches of 20 us are timed at 2 ms more: each at random with a chance of one in
 * `one_in`, or else at the end of every 2 ms of work. Returns the mean charge. */
static int64_t charge_beside_a_rival(int one_in) {
    struct kind *kind = costs_add(&costs, costs_key(run, one_in));
    int64_t charged_ns = 0, at_ns = kind->timed_at_ns, launches = 200000;
    for (int i = 1; i <= launches; i++, at_ns += 10 * MS) {
        bool is_long = one_in ? random_below(one_in) == 0 : i % 100 == 0;
        if (kind->untimed > 0) {
            kind->untimed--;
        } else {
            struct batch batch = kind_begin_timing(kind, true, at_ns);
            charged_ns += kind_settle(kind, batch, 20 * US + is_long * 2 * MS, true, at_ns).owed_ns;
        }
        charged_ns += kind->price_ns;
    }
    return charged_ns / launches;
}

TEST(a_rivals_turns_are_not_billed_but_a_kernels_own_long_runs_are) {
    COMPARE(charge_beside_a_rival(0), <=, 21 * US);
    COMPARE(llabs(charge_beside_a_rival(20) - 120 * US), <=, 6 * US);
}

TEST(few_short_kernels_are_timed) {
    COMPARE(run(costs_key(run, 1), 50000, 10 * US, 10 * US).timings, <, 50000 / 50);
}

TEST(a_full_table_takes_new_kinds_and_keeps_one_in_use) {
    struct kind *in_use = costs_add(&costs, costs_key(run, 0));
    in_use->timed_at_ns = INT64_MAX;
    for (int shape = 1; shape < 10 * COSTS_SIZE; shape++) {
        uint64_t key = costs_key(run, shape);
        CHECK(!costs_find(&costs, key));
        struct kind *kind = costs_add(&costs, key);
        CHECK(costs_find(&costs, key) == kind && kind->timings == 0 && kind->mean_ns == 0);
        kind_learn(kind, MS);
    }
    CHECK(costs_find(&costs, costs_key(run, 0)) == in_use);
}
