/* What each kind of launch costs: a running mean for each (function, grid, block), or graph.
 *
 * The table is bounded, and read without a lock. A launch that races with an eviction is charged
 * another kind's price once, which the next timing settles. Writers hold the timing's lock. */
#pragma once

#include "basics.h"

#define COSTS_SIZE 8192
#define COSTS_WAYS 4

struct kind {
    _Atomic uint64_t key;     /* 0 for an empty place */
    _Atomic int64_t price_ns; /* fixed between timings, so that we know what was charged */
    _Atomic int32_t untimed;  /* launches left before the next one is timed */
    atomic_bool never_waits;  /* a collective: its peers would spin, and be billed for it */
    bool had_outlier, is_sometimes_long;
    int32_t planned;     /* what `untimed` started from */
    int32_t timings;     /* read so far; it stops growing */
    int32_t watched;     /* launches that are all to be timed, after an outlier */
    int64_t own_turn_ns; /* work that would still fit in the turn that began at that outlier */
    int64_t mean_ns, deviation_ns, shortest_ns, timed_at_ns;
};

struct costs {
    struct kind kinds[COSTS_SIZE];
};

/* A shape of 0 names the function as a whole, whose mean is the first guess for a new shape. */
static inline uint64_t costs_key(const void *function, uint64_t shape) {
    return scramble((uintptr_t)function + shape * UINT64_C(0xd6e8feb86659fd93)) | 1;
}

static inline struct kind *costs_ways(struct costs *costs, uint64_t key) {
    return &costs->kinds[(key >> 32) % (COSTS_SIZE / COSTS_WAYS) * COSTS_WAYS];
}

static inline struct kind *costs_find(struct costs *costs, uint64_t key) {
    struct kind *ways = costs_ways(costs, key);
    for (int way = 0; way < COSTS_WAYS; way++)
        if (PEEK(ways[way].key) == key)
            return &ways[way];
    return NULL;
}

/* Makes room for a new kind, in place of the one that was timed longest ago. */
struct kind *costs_add(struct costs *costs, uint64_t key);

/* The launches of one kind that a timing stands for: itself, and the untimed ones before it. */
struct batch {
    int32_t launches;
    int64_t charged_ns, since_ns;
};

/* Ends the kind's run of untimed launches with a timed one, and plans the next run. */
struct batch kind_begin_timing(struct kind *kind, bool has_time, int64_t at_ns);

struct settlement {
    int64_t owed_ns;     /* beyond what the batch was charged; negative for a refund */
    int64_t doubtful_ns; /* how much of its cost may be other contexts' time slices */
};

struct settlement kind_settle(struct kind *kind, struct batch batch, int64_t measured_ns,
                              bool is_contended, int64_t at_ns);

void kind_learn(struct kind *kind, int64_t measured_ns);
