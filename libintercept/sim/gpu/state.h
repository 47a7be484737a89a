/* The layout of the state file: all that processes sharing a simulated GPU have in common.
 *
 * Each process maps the file at its own address, so records name one another by offset. Every field
 * that changes is a 64-bit word, written with PUT (see journal.h) while holding `lock`. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#include "gpu/settings.h"

enum {
    MAX_PROCESSES = 4096, /* living and ended; the oldest ended record is reused */
    MAX_CONTEXTS = 1024,
    QUEUE_DEPTH = 1024,
    WINDOWS_KEPT = 32,
    JOURNAL_ENTRIES = 4096,
    UUID_BYTES = 16,
};

/* A record's offset in the file; 0 is none. */
typedef uint64_t ref_t;

/* Names one operation for good, even after its slot is reused. Later work has greater tickets, and
 * 0 names nothing. */
typedef uint64_t ticket_t;

/* How a stream is ordered against its context's other streams. */
enum ordering { ORDER_LEGACY, ORDER_BLOCKING, ORDER_NON_BLOCKING };

/* A kernel, an event record or a wait for one. */
struct work {
    uint64_t length_ns;
    uint64_t rendezvous;
    uint64_t ranks; /* if not 0, spin until this many kernels have reached the rendezvous */
    ticket_t after; /* cannot start until this has finished */
    uint64_t
        event; /* the handle of the event being recorded; it means something to its owner only */
};

struct operation {
    ref_t next; /* in its context's `heads` */
    ref_t next_in_stream;
    ticket_t ticket;
    uint64_t stream;
    uint64_t ordering;
    struct work left; /* counts down as the operation runs */
    uint64_t finished_ns;
};

/* A context's pending work. */
struct queue {
    ref_t next;    /* in its device's `turns` */
    ref_t process; /* 0 while the record is free */
    uint64_t device;
    ref_t heads;   /* each busy stream's oldest operation, in the order of their turns */
    ref_t started; /* the head that the context is part-way through */
    uint64_t pending;
    uint64_t pending_ns;
    uint64_t next_slot;
};

/* Busy time in all, and in each of the latest windows. */
struct usage {
    uint64_t busy_ns;
    struct window {
        uint64_t number;
        uint64_t busy_ns;
    } windows[WINDOWS_KEPT];
};

struct device {
    uint8_t uuid[UUID_BYTES];
    ref_t turns;    /* queues with pending work, in the order of their slices */
    ref_t running;  /* the queue whose slice it is */
    ref_t resident; /* the queue that ran last, and can run again without a switch */
    uint64_t switch_end_ns;
    uint64_t slice_end_ns;
    uint64_t used_bytes;
    struct usage usage;
};

struct calls {
    uint64_t launches;
    uint64_t event_records;
};

struct process {
    ref_t next; /* in `living` */
    uint64_t pid;
    uint64_t alive;
    uint64_t started_ns;
    struct calls calls;
    uint64_t contexts[MAX_DEVICES];
    uint64_t used_bytes[MAX_DEVICES];
    struct usage usage[MAX_DEVICES];
};

struct journal {
    uint64_t length;
    struct journal_entry {
        ref_t word;
        uint64_t old_value;
    } entries[JOURNAL_ENTRIES];
};

struct state {
    uint64_t magic;
    char boot_id[40];
    struct settings settings;
    uint64_t origin_ns; /* when window 0 began */
    uint64_t origin_epoch_us;
    pthread_mutex_t lock;

    uint64_t clock_ns; /* everything below is true as of this moment */
    uint64_t next_roll_call_ns;
    uint64_t operations_issued;
    uint64_t processes_issued;
    uint64_t faults;
    struct calls calls;
    ref_t living;

    struct journal journal;
    struct device devices[MAX_DEVICES];
    struct queue queues[MAX_CONTEXTS];
    struct process processes[MAX_PROCESSES];
    struct operation operations[MAX_CONTEXTS][QUEUE_DEPTH];
};

static inline void *at(struct state *state, ref_t ref) {
    return ref ? (char *)state + ref : NULL;
}

static inline ref_t ref_to(const struct state *state, const void *record) {
    return record ? (ref_t)((const char *)record - (const char *)state) : 0;
}

/* Walks a list of records that are linked by their first field, `next`. */
#define FOR_EACH(state, type, record, list)                                                        \
    for (type *record = at(state, list); record; record = at(state, record->next))
