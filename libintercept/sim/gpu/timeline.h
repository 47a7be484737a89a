/* Runs the devices: time slices between contexts, and kernels inside them. */
#pragma once

#include "gpu/queue.h"

/* Plays out everything up to `present_ns`, from one change to the next. The outcome depends only on
 * when work was submitted, not on when or how often this is called. */
void timeline_advance(struct state *state, uint64_t present_ns);

struct forecast {
    uint64_t earliest_ns;
    bool is_under_way; /* the device is on it and nothing stands in its way for now */
};

/* When unfinished work could be finished. */
struct forecast timeline_forecast(struct state *state, const struct awaited *awaited);
