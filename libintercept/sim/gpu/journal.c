#include "gpu/journal.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A kill stops a thread between two instructions, as a signal does, so only the compiler's
 * reordering needs to be prevented. */
static void keep_order(void) {
    atomic_signal_fence(memory_order_seq_cst);
}

static void set_length(struct journal *journal, uint64_t length) {
    keep_order();
    journal->length = length;
    keep_order();
}

void journal_put(struct state *state, uint64_t *word, uint64_t value) {
    struct journal *journal = &state->journal;
    if (*word == value)
        return;
    if (journal->length == JOURNAL_ENTRIES)
        abort(); /* the largest change, closing a full queue, takes about a quarter of them */
    journal->entries[journal->length] = (struct journal_entry){ref_to(state, word), *word};
    set_length(journal, journal->length + 1);
    *word = value;
}

void journal_copy(struct state *state, void *record, const void *source, size_t size_bytes) {
    for (size_t offset = 0; offset < size_bytes; offset += sizeof(uint64_t)) {
        uint64_t value;
        memcpy(&value, (const char *)source + offset, sizeof value);
        journal_put(state, (uint64_t *)((char *)record + offset), value);
    }
}

/* A record begins with its link, so a reference to one is also a reference to the other. */
static ref_t *link_to(struct state *state, ref_t *link, ref_t wanted) {
    while (*link != wanted)
        link = at(state, *link);
    return link;
}

void journal_append(struct state *state, ref_t *list, void *record) {
    journal_put(state, record, 0);
    journal_put(state, link_to(state, list, 0), ref_to(state, record));
}

void journal_unlink(struct state *state, ref_t *list, void *record) {
    journal_put(state, link_to(state, list, ref_to(state, record)), *(ref_t *)record);
}

void journal_commit(struct state *state) {
    set_length(&state->journal, 0);
}

void journal_roll_back(struct state *state) {
    struct journal *journal = &state->journal;
    while (journal->length) {
        const struct journal_entry *entry = &journal->entries[journal->length - 1];
        *(uint64_t *)((char *)state + entry->word) = entry->old_value;
        set_length(journal, journal->length - 1);
    }
}
