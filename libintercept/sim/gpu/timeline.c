#include "gpu/timeline.h"

#include "gpu/clock.h"
#include "gpu/journal.h"
#include "gpu/usage.h"

/* Counts the kernels that spin at `rendezvous`, preempted ones included, and can release them. */
static uint64_t gather(struct state *state, uint64_t rendezvous, bool release) {
    uint64_t arrived = 0;
    for (uint64_t device = 0; device < state->settings.devices; device++) {
        FOR_EACH(state, struct queue, queue, state->devices[device].turns) {
            struct operation *kernel = at(state, queue->started);
            if (!kernel || !kernel->left.ranks || kernel->left.rendezvous != rendezvous)
                continue;
            arrived++;
            if (release)
                PUT(state, kernel->left.ranks, 0);
        }
    }
    return arrived;
}

static void start_operation(struct state *state, struct queue *queue) {
    struct operation *operation = queue_next_ready(state, queue);
    const struct work *work = &operation->left;
    PUT(state, queue->started, ref_to(state, operation));
    if (work->ranks && gather(state, work->rendezvous, false) >= work->ranks)
        gather(state, work->rendezvous, true);
}

static void start_next_slice(struct state *state, struct device *device) {
    struct queue *previous = at(state, device->running);
    if (previous) {
        journal_unlink(state, &device->turns, previous);
        journal_append(state, &device->turns, previous);
        PUT(state, device->running, 0);
    }
    FOR_EACH(state, struct queue, queue, device->turns) {
        if (!queue_next_ready(state, queue))
            continue;
        bool switches = device->resident && device->resident != ref_to(state, queue);
        PUT(state, device->running, ref_to(state, queue));
        PUT(state, device->resident, device->running);
        PUT(state, device->switch_end_ns,
            state->clock_ns + (switches ? state->settings.switch_ns : 0));
        PUT(state, device->slice_end_ns, device->switch_end_ns + state->settings.slice_ns);
        return;
    }
}

/* Decides what the device does from now on. */
static void dispatch(struct state *state, struct device *device) {
    struct queue *queue = at(state, device->running);
    if (!queue || state->clock_ns >= device->slice_end_ns || !queue_next_ready(state, queue))
        start_next_slice(state, device);
    queue = at(state, device->running);
    if (queue && !queue->started && state->clock_ns >= device->switch_end_ns)
        start_operation(state, queue);
}

/* NULL while the device is idle or switching. */
static struct operation *executing(struct state *state, const struct device *device) {
    struct queue *queue = at(state, device->running);
    return queue && state->clock_ns >= device->switch_end_ns ? at(state, queue->started) : NULL;
}

static uint64_t next_change_ns(struct state *state, const struct device *device) {
    const struct operation *operation = executing(state, device);
    if (!operation)
        return device->running ? device->switch_end_ns : UINT64_MAX;
    uint64_t change_ns = lesser(device->slice_end_ns, window_end_ns(state, window_now(state)));
    if (operation->left.ranks)
        return change_ns;
    return lesser(change_ns, state->clock_ns + operation->left.length_ns);
}

static void run(struct state *state, struct device *device, uint64_t span_ns) {
    struct operation *operation = executing(state, device);
    if (!operation)
        return;
    struct queue *queue = at(state, device->running);
    struct process *process = at(state, queue->process);
    usage_add(state, &device->usage, span_ns);
    usage_add(state, &process->usage[queue->device], span_ns);
    if (operation->left.ranks)
        return;
    SUBTRACT(state, operation->left.length_ns, span_ns);
    SUBTRACT(state, queue->pending_ns, span_ns);
    if (!operation->left.length_ns)
        queue_finish_started(state, queue, state->clock_ns + span_ns);
}

/* The devices move in step, because work on one can wait for work on another. */
void timeline_advance(struct state *state, uint64_t present_ns) {
    struct device *const first = state->devices, *const end = first + state->settings.devices;
    present_ns = greater(present_ns, state->clock_ns);
    uint64_t change_ns;
    do {
        change_ns = UINT64_MAX;
        for (struct device *device = first; device < end; device++)
            dispatch(state, device);
        for (struct device *device = first; device < end; device++)
            change_ns = lesser(change_ns, next_change_ns(state, device));
        uint64_t span_ns = lesser(change_ns, present_ns) - state->clock_ns;
        for (struct device *device = first; device < end; device++)
            run(state, device, span_ns);
        ADD(state, state->clock_ns, span_ns);
        journal_commit(state);
    } while (change_ns <= present_ns);
}

struct forecast timeline_forecast(struct state *state, const struct awaited *awaited) {
    const struct device *device = &state->devices[awaited->queue->device];
    const struct queue *running = at(state, device->running);
    uint64_t start_ns = greater(state->clock_ns, device->switch_end_ns);
    uint64_t length_ns = awaited_length_ns(state, awaited);
    if (running && running != awaited->queue)
        start_ns = lesser(device->slice_end_ns, start_ns + running->pending_ns);

    const struct operation *next = queue_next_ready(state, awaited->queue);
    bool is_next = awaited_includes(awaited, next);
    if (next && !is_next)
        length_ns += next->left.length_ns;
    return (struct forecast){
        .earliest_ns = start_ns + length_ns,
        .is_under_way = running == awaited->queue && is_next && !next->left.ranks,
    };
}
