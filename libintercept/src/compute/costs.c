#include "compute/costs.h"

#include <stdlib.h>

#define FIRST_TIMINGS 4 /* a new kind is timed at every launch until it has this many */
#define SHORT_MEMORY 8  /* timings that a steady kind's mean remembers */
#define LONG_MEMORY 128 /* the same where lengths vary, so that rare long ones stay in it */
#define MAX_COUNT 1000
#define SPARSE_WORK_NS (2 * MS)  /* work between timings, as a rule */
#define DENSE_WORK_NS (150 * US) /* the same where lengths vary, if the caller has time */
#define MIN_PRICE_NS US

/* Contexts take turns of a few milliseconds, so a much shorter timing holds nobody else's. */
#define UNBROKEN_NS (600 * US)
#define SLICE_NS (1500 * US)
#define OTHERS_TURNS_NS (10 * MS)
#define WATCHED_LAUNCHES 200

struct kind *costs_add(struct costs *costs, uint64_t key) {
    struct kind *ways = costs_ways(costs, key), *kind = ways;
    for (int way = 1; way < COSTS_WAYS; way++)
        if (ways[way].timed_at_ns < kind->timed_at_ns)
            kind = &ways[way];
    POKE(kind->untimed, 0);
    POKE(kind->price_ns, 0);
    POKE(kind->never_waits, false);
    kind->had_outlier = kind->is_sometimes_long = false;
    kind->planned = kind->timings = kind->watched = 0;
    kind->mean_ns = kind->deviation_ns = kind->shortest_ns = kind->own_turn_ns = 0;
    kind->timed_at_ns = now_ns();
    POKE(kind->key, key);
    return kind;
}

static bool varies(const struct kind *kind) {
    return kind->deviation_ns > kind->mean_ns / 8;
}

/* A timing costs the caller a few microseconds, which matters only if the GPU is waiting for it.
 * So a caller that has time is timed as often as its lengths vary, and trusted more slowly. */
static int32_t plan_untimed(const struct kind *kind, bool has_time, int64_t at_ns) {
    if (kind->timings < FIRST_TIMINGS || kind->watched > 0)
        return 0;
    bool is_dense = has_time && varies(kind);
    int64_t work_ns = is_dense ? DENSE_WORK_NS : SPARSE_WORK_NS;
    int64_t each_ns = most(kind->mean_ns + is_dense * 2 * kind->deviation_ns, MIN_PRICE_NS);
    int64_t timings = kind->timings;
    int64_t trusted = has_time ? timings / 8 : timings * timings * timings / 16;
    int64_t untimed = least(work_ns / each_ns, trusted);
    /* Without jitter, a job whose lengths repeat could have only its short launches timed. */
    return untimed / 2 + scramble(at_ns) % (untimed + 1);
}

struct batch kind_begin_timing(struct kind *kind, bool has_time, int64_t at_ns) {
    int32_t untimed = clamp(kind->planned - PEEK(kind->untimed), 0, kind->planned);
    int64_t price_ns = most(kind->mean_ns, MIN_PRICE_NS);
    struct batch batch = {untimed + 1, untimed * PEEK(kind->price_ns) + price_ns,
                          kind->timed_at_ns};
    kind->timed_at_ns = at_ns;
    kind->watched -= kind->watched > 0;
    kind->planned = plan_untimed(kind, has_time, at_ns);
    POKE(kind->price_ns, price_ns);
    POKE(kind->untimed, kind->planned);
    return batch;
}

void kind_learn(struct kind *kind, int64_t measured_ns) {
    kind->timings += kind->timings < MAX_COUNT;
    int64_t weight = least(kind->timings, varies(kind) ? LONG_MEMORY : SHORT_MEMORY);
    int64_t error_ns = measured_ns - kind->mean_ns;
    kind->mean_ns += error_ns / weight;
    if (kind->timings > 1)
        kind->deviation_ns +=
            (llabs(error_ns) - kind->deviation_ns) / least(kind->timings - 1, LONG_MEMORY);
    /* It creeps up, so that it follows a kernel that has become longer. */
    kind->shortest_ns = kind->timings == 1
                            ? measured_ns
                            : least(measured_ns, kind->shortest_ns + kind->shortest_ns / 64);
}

/* Now and then a short kernel's timing spans another context's turn. Billing its whole batch at
 * that length would be right on average, but wild in any one second, so it is let pass. Two in a
 * row are believed. And since our own turn follows a preemption, two outliers with less work than
 * that between them show that the kernel itself is sometimes long: then all are believed. */
static bool is_preempted(struct kind *kind, struct batch batch, int64_t measured_ns) {
    bool is_outlier = kind->timings > 0 && !kind->is_sometimes_long &&
                      measured_ns > 3 * kind->mean_ns + 6 * kind->deviation_ns + 100 * US;
    bool follows_one = kind->had_outlier;
    kind->had_outlier = is_outlier;
    kind->own_turn_ns = most(0, kind->own_turn_ns - batch.launches * kind->mean_ns);
    if (!is_outlier)
        return false;
    kind->is_sometimes_long = kind->own_turn_ns > 0 || measured_ns > OTHERS_TURNS_NS;
    kind->own_turn_ns = UNBROKEN_NS;
    if (batch.launches > 1)
        kind->watched = WATCHED_LAUNCHES;
    return !follows_one && !kind->is_sometimes_long;
}

struct settlement kind_settle(struct kind *kind, struct batch batch, int64_t measured_ns,
                              bool is_contended, int64_t at_ns) {
    if (is_contended && is_preempted(kind, batch, measured_ns))
        return (struct settlement){0};
    kind_learn(kind, measured_ns);
    /* However long this launch was, the batch fits in the time since the one before it. */
    int64_t cost_ns =
        least(batch.launches * measured_ns, most(at_ns - batch.since_ns, measured_ns));
    int64_t certain_ns = measured_ns < UNBROKEN_NS      ? measured_ns
                         : kind->shortest_ns < SLICE_NS ? kind->shortest_ns
                                                        : 0;
    return (struct settlement){
        .owed_ns = cost_ns - batch.charged_ns,
        .doubtful_ns = most(0, cost_ns - batch.launches * certain_ns),
    };
}
