#include "gpu/gpu.h"

#include <errno.h>
#include <stdio.h>

#include "gpu/clock.h"
#include "gpu/journal.h"
#include "gpu/processes.h"
#include "gpu/timeline.h"

#define ROLL_CALL_PERIOD_NS (40 * MILLISECOND_NS)

struct state *gpu_lock(const struct gpu *gpu) {
    struct state *state = gpu->state;
    if (pthread_mutex_lock(&state->lock) == EOWNERDEAD) {
        journal_roll_back(state);
        pthread_mutex_consistent(&state->lock);
    }
    uint64_t present_ns = now_ns();
    if (present_ns >= state->next_roll_call_ns) {
        /* Nobody knows when a killed process died. Take it to be when the roll call fell due, so
         * that its work does not run on for as long as nobody happened to look. */
        timeline_advance(state, state->next_roll_call_ns);
        processes_call_roll(state, gpu->fd);
        PUT(state, state->next_roll_call_ns, present_ns + ROLL_CALL_PERIOD_NS);
    }
    timeline_advance(state, present_ns);
    return state;
}

void gpu_unlock(const struct gpu *gpu) {
    journal_commit(gpu->state);
    pthread_mutex_unlock(&gpu->state->lock);
}

void gpu_uuid_text(const struct device *device, char text[UUID_TEXT_BYTES]) {
    text += sprintf(text, "GPU");
    for (int i = 0; i < UUID_BYTES; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, starts_group ? "-%02x" : "%02x", device->uuid[i]);
    }
}
