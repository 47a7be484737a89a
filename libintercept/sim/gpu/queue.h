/* A context's pending work, and the order in which its streams allow it to run.
 *
 * A stream has no record of its own here: it is a chain of operations, which exists while any of
 * them is pending. */
#pragma once

#include "gpu/state.h"

/* The submitting process's side of a stream. */
struct lane {
    uint64_t stream; /* unique in its context, and not 0 */
    enum ordering ordering;
    ticket_t last;
};

/* A part of a queue's work that somebody waits for. */
struct awaited {
    struct queue *queue;
    ticket_t up_to;
    uint64_t stream;    /* 0 for every stream */
    bool with_blocking; /* also the blocking streams, which the legacy stream follows */
};

/* Returns NULL when every record is in use. */
struct queue *queue_open(struct state *state, struct process *process, uint64_t device);
void queue_close(struct state *state, struct queue *queue);

/* The slot to submit to next, which still holds an old operation. The queue must not be full. */
struct operation *queue_free_slot(struct state *state, struct queue *queue);
ticket_t queue_submit(struct state *state, struct queue *queue, struct operation *slot,
                      struct lane *lane, struct work work);

/* The operation that the context would run now, or NULL if all must wait. */
struct operation *queue_next_ready(struct state *state, const struct queue *queue);
void queue_finish_started(struct state *state, struct queue *queue, uint64_t finished_ns);

/* NULL once the slot has been reused, which only happens to finished operations. */
struct operation *ticket_operation(struct state *state, ticket_t ticket);

/* No less than every ticket issued so far, and less than all to come. */
ticket_t ticket_latest(const struct state *state);

bool awaited_includes(const struct awaited *awaited, const struct operation *operation);
bool awaited_is_finished(struct state *state, const struct awaited *awaited);
uint64_t awaited_length_ns(struct state *state, const struct awaited *awaited);
