#include "gpu/queue.h"

#include "gpu/journal.h"

/* A ticket is a serial number times this, plus the index of the operation's slot. */
#define ALL_SLOTS ((uint64_t)MAX_CONTEXTS * QUEUE_DEPTH)

static bool is_pending(const struct operation *operation) {
    return operation && operation->ticket && !operation->finished_ns;
}

struct operation *ticket_operation(struct state *state, ticket_t ticket) {
    uint64_t index = ticket % ALL_SLOTS;
    struct operation *operation = &state->operations[index / QUEUE_DEPTH][index % QUEUE_DEPTH];
    return ticket && operation->ticket == ticket ? operation : NULL;
}

ticket_t ticket_latest(const struct state *state) {
    return (state->operations_issued + 1) * ALL_SLOTS - 1;
}

struct queue *queue_open(struct state *state, struct process *process, uint64_t device) {
    for (struct queue *queue = state->queues; queue < state->queues + MAX_CONTEXTS; queue++) {
        if (queue->process)
            continue;
        struct queue empty = {.process = ref_to(state, process), .device = device};
        journal_copy(state, queue, &empty, sizeof empty);
        ADD(state, process->contexts[device], 1);
        return queue;
    }
    return NULL;
}

void queue_close(struct state *state, struct queue *queue) {
    struct device *device = &state->devices[queue->device];
    struct process *process = at(state, queue->process);
    FOR_EACH(state, struct operation, head, queue->heads) {
        for (struct operation *dropped = head; dropped;
             dropped = at(state, dropped->next_in_stream))
            PUT(state, dropped->finished_ns, state->clock_ns);
    }
    if (queue->pending)
        journal_unlink(state, &device->turns, queue);
    if (device->running == ref_to(state, queue))
        PUT(state, device->running, 0);
    if (device->resident == ref_to(state, queue))
        PUT(state, device->resident, 0);
    SUBTRACT(state, process->contexts[queue->device], 1);
    journal_copy(state, queue, &(struct queue){0}, sizeof *queue);
}

struct operation *queue_free_slot(struct state *state, struct queue *queue) {
    struct operation *slots = state->operations[queue - state->queues];
    uint64_t slot = queue->next_slot;
    while (is_pending(&slots[slot]))
        slot = (slot + 1) % QUEUE_DEPTH;
    return &slots[slot];
}

ticket_t queue_submit(struct state *state, struct queue *queue, struct operation *slot,
                      struct lane *lane, struct work work) {
    uint64_t queue_index = (uint64_t)(queue - state->queues);
    uint64_t slot_index = (uint64_t)(slot - state->operations[queue_index]);
    ADD(state, state->operations_issued, 1);
    struct operation operation = {
        .ticket = state->operations_issued * ALL_SLOTS + queue_index * QUEUE_DEPTH + slot_index,
        .stream = lane->stream,
        .ordering = lane->ordering,
        .left = work,
    };
    journal_copy(state, slot, &operation, sizeof operation);

    struct operation *previous = ticket_operation(state, lane->last);
    if (is_pending(previous))
        PUT(state, previous->next_in_stream, ref_to(state, slot));
    else
        journal_append(state, &queue->heads, slot);
    if (!queue->pending)
        journal_append(state, &state->devices[queue->device].turns, queue);
    ADD(state, queue->pending, 1);
    ADD(state, queue->pending_ns, work.length_ns);
    PUT(state, queue->next_slot, (slot_index + 1) % QUEUE_DEPTH);
    return lane->last = operation.ticket;
}

/* The legacy stream and the blocking streams each wait for the other's earlier work. */
static bool is_ready(struct state *state, const struct queue *queue, const struct operation *head) {
    if (is_pending(ticket_operation(state, head->left.after)))
        return false;
    if (head->ordering == ORDER_NON_BLOCKING)
        return true;
    uint64_t rival = head->ordering == ORDER_LEGACY ? ORDER_BLOCKING : ORDER_LEGACY;
    FOR_EACH(state, struct operation, other, queue->heads) {
        if (other->ordering == rival && other->ticket < head->ticket)
            return false;
    }
    return true;
}

struct operation *queue_next_ready(struct state *state, const struct queue *queue) {
    if (queue->started)
        return at(state, queue->started);
    FOR_EACH(state, struct operation, head, queue->heads) {
        if (is_ready(state, queue, head))
            return head;
    }
    return NULL;
}

void queue_finish_started(struct state *state, struct queue *queue, uint64_t finished_ns) {
    struct operation *operation = at(state, queue->started);
    PUT(state, operation->finished_ns, finished_ns);
    PUT(state, queue->started, 0);
    journal_unlink(state, &queue->heads, operation);
    if (operation->next_in_stream)
        journal_append(state, &queue->heads, at(state, operation->next_in_stream));
    SUBTRACT(state, queue->pending, 1);
    if (!queue->pending) {
        struct device *device = &state->devices[queue->device];
        journal_unlink(state, &device->turns, queue);
        PUT(state, device->running, 0);
    }
}

bool awaited_includes(const struct awaited *awaited, const struct operation *operation) {
    return operation && operation->ticket <= awaited->up_to &&
           (!awaited->stream || operation->stream == awaited->stream ||
            (awaited->with_blocking && operation->ordering == ORDER_BLOCKING));
}

bool awaited_is_finished(struct state *state, const struct awaited *awaited) {
    FOR_EACH(state, struct operation, head, awaited->queue->heads) {
        if (awaited_includes(awaited, head))
            return false;
    }
    return true;
}

uint64_t awaited_length_ns(struct state *state, const struct awaited *awaited) {
    uint64_t length_ns = 0;
    FOR_EACH(state, struct operation, head, awaited->queue->heads) {
        for (struct operation *operation = head; awaited_includes(awaited, operation);
             operation = at(state, operation->next_in_stream))
            length_ns += operation->left.length_ns;
    }
    return length_ns;
}
